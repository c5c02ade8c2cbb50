"""The column layout and the formulas of a workbook's sheet Predict.

In a formula, ROW_PLACEHOLDER is replaced by the row number of each case.
"""

import math
import re
from collections.abc import Callable
from itertools import batched

from structsearch.data.schema import Column
from structsearch.export.formulas import ACTIVATION_FORMULAS, FEATURE_FORMULAS, build_clip_formula, translate_formula
from structsearch.export.ir import ExportModel
from structsearch.export.labels import (
    INTEGER_PATTERN,
    PADDING_CHARACTERS,
    build_character_folds,
    build_folded_spellings,
    build_spellings,
)
from structsearch.io.tokens import fold_to_ascii

ROW_PLACEHOLDER = "#"
UNIX_EPOCH_SERIAL = 25_569  # the spreadsheet's serial number of 1970-01-01
MAX_SUBSTITUTIONS = 50  # in one formula; Excel nests at most 64 functions
LABEL_COLUMN_COUNT = 4  # on the sheet Labels, for each categorical input: labels, codes, folded labels, codes
FIRST_WEIGHT_COLUMN = 3  # on the sheet Weights, after the unit's name, activation and bias


def build_cell_spellings(column: Column) -> dict[str, int]:
    """Return `build_spellings`, with the spellings of spreadsheets: LibreOffice stores TRUE and FALSE as 1 and 0."""
    codes = build_spellings(column)
    if column.categories and set(column.categories) <= {"True", "False"}:
        codes |= {"1" if label == "True" else "0": codes[label] for label in column.categories}
    return codes | {f"{text}.00": code for text, code in codes.items() if re.fullmatch(INTEGER_PATTERN, text)}


def _build_substitutions(column: Column) -> dict[str, str]:
    """Return the replacements that remain after LOWER. Padding becomes a space, for TRIM to remove."""
    padding = {character: " " for character in PADDING_CHARACTERS if character > " " or character in "\t\r\n"}
    folds = build_character_folds([column])
    return padding | {character: folded for character, folded in folds.items() if character == character.lower()}


def _translate_to_excel(formula: str, argument: str) -> str:
    return translate_formula(formula.replace(" ", ""), argument, lambda name: "LN" if name == "log" else name.upper())


class PredictionLayout:
    """The sheet's columns are the inputs, the results, the category codes, the nodes, and the folded labels."""

    def __init__(self, ir: ExportModel, format_column: Callable[[int], str]) -> None:
        self.ir = ir
        self.format_column = format_column  # converts a zero-based column index to its letters
        self.categorical_indices = [index for index, column in enumerate(ir.inputs) if column.categories]
        self.result_names = [f"{name}_predicted" for name in ir.targets.names]
        self.result_names += [f"{ir.targets.names[0]}_p_{label}" for label in ir.targets.classes or ()]
        self.first_result_column = len(ir.inputs)
        self.first_code_column = self.first_result_column + len(self.result_names)
        self.first_node_column = self.first_code_column + len(self.categorical_indices)
        self.first_fold_column = self.first_node_column + ir.node_count
        self.substitutions = [_build_substitutions(ir.inputs[index]) for index in self.categorical_indices]
        self.fold_formulas, self._folded_label_expressions = self._build_fold_formulas()
        self.column_count = self.first_fold_column + len(self.fold_formulas)

    def build_formulas(self) -> list[str]:
        """Return the formula of each column after the inputs."""
        return [
            *self._build_result_formulas(),
            *self._build_code_formulas(),
            *self._build_node_formulas(),
            *self.fold_formulas,
        ]

    def format_label_range(self, column_index: int, label_count: int) -> str:
        letters = self.format_column(column_index)
        return f"Labels!${letters}$2:${letters}${label_count + 1}"

    def _format_cell(self, column_index: int) -> str:
        return self.format_column(column_index) + ROW_PLACEHOLDER

    def _format_range(self, start: int, stop: int) -> str:
        return f"{self._format_cell(start)}:{self._format_cell(stop - 1)}"

    def _build_result_formulas(self) -> list[str]:
        ir = self.ir
        first_output_column = self.first_node_column + ir.layers[-1].start
        outputs = [self._format_cell(index) for index in range(first_output_column, self.first_fold_column)]
        if ir.targets.classes:
            logits = self._format_range(first_output_column, self.first_fold_column)
            labels = self.format_label_range(LABEL_COLUMN_COUNT * len(self.categorical_indices), len(outputs))
            class_number = f"MATCH(MAX({logits}),{logits},0)"
            if weights := ir.targets.decision_weights:  # SUMPRODUCT evaluates its argument as an array formula
                scores = f"{logits}+{{{','.join(f'{math.log(weight):.15f}' for weight in weights)}}}"
                class_number = f"SUMPRODUCT(MATCH(MAX({scores}),{scores},0))"
            formulas = [f"INDEX({labels},{class_number})"]
            formulas += [f"EXP({logit}-MAX({logits}))/SUMPRODUCT(EXP({logits}-MAX({logits})))" for logit in outputs]
        else:
            rows = enumerate(outputs, len(ir.features) + 4)  # after a header, the features, an empty row and a header
            formulas = [f"Encoding!$D${row}+Encoding!$E${row}*{output}" for row, output in rows]
            for index, low, high in ir.clipped_targets:
                formulas[index] = build_clip_formula("{}", low, high).upper().replace(" ", "").format(formulas[index])
            for angle in ir.targets.angles:
                value = f"{angle.radius!r}*ATAN2({formulas[angle.cosine_output]},{formulas[angle.sine_output]})"
                formulas[angle.sine_output] = f"MOD({value}+{0.0 - angle.start!r},{angle.period!r})+({angle.start!r})"
            formulas = formulas[: ir.result_count]
        inputs = self._format_range(0, self.first_result_column)
        return [f'IF(COUNTA({inputs})=0,"",{formula})' for formula in formulas]

    def _build_code_formulas(self) -> list[str]:
        """Return the lookup of each category code. It uses EXACT, since MATCH ignores case and has wildcards."""
        formulas = []
        for position, input_index in enumerate(self.categorical_indices):
            column, cell = self.ir.inputs[input_index], self._format_cell(input_index)
            spellings = build_cell_spellings(column)
            label = cell if any("  " in spelling for spelling in spellings) else f"TRIM({cell})"
            if "True" in spellings or "False" in spellings:  # a Boolean converts to text in the spreadsheet's language
                label = f'IF(ISLOGICAL({cell}),IF({cell},"True","False"),{label})'
            formula, first_column = '""', LABEL_COLUMN_COUNT * position
            lookups = [(first_column, len(spellings), label)]
            if folded_count := len(build_folded_spellings(column)):
                lookups.append((first_column + 2, folded_count, self._folded_label_expressions[position]))
            for label_column, label_count, text in reversed(lookups):
                matches = f"EXACT({self.format_label_range(label_column, label_count)},{text})"
                codes = self.format_label_range(label_column + 1, label_count)
                formula = f"IF(SUMPRODUCT(1*{matches})=0,{formula},SUMPRODUCT({matches}*{codes}))"
            formulas.append(formula)
        return formulas

    def _build_fold_formulas(self) -> tuple[list[str], list[str]]:
        """Return the formulas that fold the labels, and the expression of each categorical input's trimmed result."""
        formulas: list[str] = []
        results, first_row = [], 2
        for index, substitutions in zip(self.categorical_indices, self.substitutions, strict=True):
            text = f"LOWER({self._format_cell(index)})"
            for rows in batched(range(first_row, first_row + len(substitutions)), MAX_SUBSTITUTIONS, strict=False):
                for row in rows:
                    text = f"SUBSTITUTE({text},Characters!$A${row},Characters!$B${row})"
                formulas.append(text)
                text = self._format_cell(self.first_fold_column + len(formulas) - 1)
            has_double_space = any("  " in fold_to_ascii(label) for label in self.ir.inputs[index].categories or ())
            results.append(text if has_double_space else f"TRIM({text})")
            first_row += len(substitutions)
        return formulas, results

    def _build_node_formulas(self) -> list[str]:
        ir = self.ir
        code_columns = {index: column for column, index in enumerate(self.categorical_indices, self.first_code_column)}
        formulas = []
        for row, feature in enumerate(ir.features, 2):
            cell = self._format_cell(code_columns.get(feature.column, feature.column))
            center, width, gain, offset, missing = (f"Encoding!${letter}${row}" for letter in "DEFGH")
            column = ir.inputs[feature.column]
            value = f"{cell}-{UNIX_EPOCH_SERIAL}" if column.is_date else cell
            transformed = _translate_to_excel(FEATURE_FORMULAS[feature.kind], f"(({value}-{center})/{width})")
            conditions = [f'{cell}=""', *(f"{cell}={float(sentinel)!r}" for sentinel in column.sentinels)]
            is_missing = f"OR({','.join(conditions)})" if column.sentinels else conditions[0]
            formulas.append(f"IF({is_missing},{missing},{gain}*{transformed}+{offset})")
        for layer in ir.layers:
            source_bounds = first_source, last_source = layer.sources[[0, -1]].tolist()
            sources = self._format_range(
                self.first_node_column + first_source, self.first_node_column + last_source + 1
            )
            left, right = (self.format_column(FIRST_WEIGHT_COLUMN + source) for source in source_bounds)
            for node in range(layer.start, layer.stop):
                row = node - len(ir.features) + 2
                weighted_sum = f"(Weights!$C${row}+SUMPRODUCT(Weights!${left}${row}:${right}${row},{sources}))"
                formulas.append(_translate_to_excel(ACTIVATION_FORMULAS[layer.activation], weighted_sum))
        return formulas
