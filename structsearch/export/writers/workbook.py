"""A workbook of live formulas.

On the sheet Predict a row is one case: its inputs, its prediction, and then a column for each node. The sheet Weights
has a row for each unit and a column for each node, empty where there is no connection. So a unit is one short
SUMPRODUCT of two ranges, however large the network is, and filling a row down adds cases.
"""

import io
from collections.abc import Iterable
from typing import Any

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.errors import import_extra
from structsearch.export.codegen import build_node_names, describe_model, format_training_range
from structsearch.export.ir import FEATURE_CONSTANT_NAMES, ExportModel, UnsupportedModelError
from structsearch.export.labels import build_folded_spellings
from structsearch.export.writers.workbook_formulas import (
    FIRST_WEIGHT_COLUMN,
    LABEL_COLUMN_COUNT,
    ROW_PLACEHOLDER,
    UNIX_EPOCH_SERIAL,
    PredictionLayout,
    build_cell_spellings,
)
from structsearch.network.propagation import compute_node_values

MAX_COLUMNS = 16_384  # Excel's limit
MAX_CASES = 100
FORMULA_BUDGET = 5_000  # over all cases, so that a large network still opens quickly
MIN_COLUMN_WIDTH, MAX_COLUMN_WIDTH = 12, 40  # in characters
_INSTRUCTIONS = (
    "Type the inputs in the yellow cells of the sheet Predict, one case to a row, and read the prediction beside them.",
    "For more cases, select the last whole row and fill it down. The grey columns hold intermediate values.",
    "An empty cell is a missing value. A cell turns red if its value is outside the training range.",
)


def render(ir: ExportModel) -> list[bytes]:
    buffer = io.BytesIO()
    _WorkbookWriter(ir, buffer).write()
    return [buffer.getvalue()]


def _write_texts(sheet: Any, row: int, texts: Iterable[str], style: Any = None, first_column: int = 0) -> None:
    for column_index, text in enumerate(texts, first_column):
        sheet.write_string(row, column_index, text, style)


class _WorkbookWriter:
    """Writes user text only through `write_string`, so that it never becomes a formula or a link."""

    def __init__(self, ir: ExportModel, buffer: io.BytesIO) -> None:
        xlsxwriter = import_extra("xlsxwriter", "export")
        self.ir = ir
        self.layout = PredictionLayout(ir, xlsxwriter.utility.xl_col_to_name)
        if self.layout.column_count + FIRST_WEIGHT_COLUMN > MAX_COLUMNS:
            raise UnsupportedModelError(
                f"it needs {self.layout.column_count:,} columns, and a sheet has {MAX_COLUMNS:,}; "
                "--pick compact needs far fewer"
            )
        self.node_names = build_node_names(ir)
        self.workbook = xlsxwriter.Workbook(buffer, {"in_memory": True})
        self.header_style = self.workbook.add_format({"bold": True})
        self.intermediate_style = self.workbook.add_format({"font_color": "#808080"})

    def write(self) -> None:
        self._write_cases(self.workbook.add_worksheet("Predict"))
        self._write_description(self.workbook.add_worksheet("About"))
        self._write_encoding(self.workbook.add_worksheet("Encoding"))
        self._write_weights(self.workbook.add_worksheet("Weights"))
        if self.ir.targets.classes or self.ir.has_categories:
            self._write_labels(self.workbook.add_worksheet("Labels"))
        if self.ir.has_categories:
            self._write_substitutions(self.workbook.add_worksheet("Characters"))
        self.workbook.close()

    def _write_cases(self, sheet: Any) -> None:
        ir, layout = self.ir, self.layout
        headers = [*(column.name for column in ir.inputs), *layout.result_names]
        code_headers = [f"code of {ir.inputs[index].name}" for index in layout.categorical_indices]
        intermediate_headers = [*code_headers, *self.node_names, *["folded label"] * len(layout.fold_formulas)]
        _write_texts(sheet, 0, headers, self.header_style)
        _write_texts(sheet, 0, intermediate_headers, self.intermediate_style, layout.first_code_column)
        for column_index, header in enumerate(headers):
            sheet.set_column(column_index, column_index, min(max(len(header) + 3, MIN_COLUMN_WIDTH), MAX_COLUMN_WIDTH))
        sheet.freeze_panes(1, 0)

        formulas = layout.build_formulas()
        case_count = min(max(FORMULA_BUDGET // len(formulas), 1), MAX_CASES)
        example_values = self._compute_cached_values(ir.example_row)
        empty_row_values = self._compute_cached_values(np.full(len(ir.inputs), np.nan))
        empty_row_values[: len(layout.result_names)] = [""] * len(layout.result_names)
        result_style = self.workbook.add_format({"bold": True, "bg_color": "#E2EFDA"})
        for row in range(1, case_count + 1):
            cells = zip(formulas, example_values if row == 1 else empty_row_values, strict=True)
            for column_index, (formula, value) in enumerate(cells, layout.first_result_column):
                style = result_style if column_index < layout.first_code_column else self.intermediate_style
                row_formula = "=" + formula.replace(ROW_PLACEHOLDER, str(row + 1))
                sheet.write_formula(row, column_index, row_formula, style, value)
        self._write_input_cells(sheet, case_count)

    def _write_input_cells(self, sheet: Any, case_count: int) -> None:
        layout, properties = self.layout, {"bg_color": "#FFF2CC", "border": 1, "border_color": "#D9D9D9"}
        number_style = self.workbook.add_format(properties)
        text_style = self.workbook.add_format(properties | {"num_format": "@"})
        date_style = self.workbook.add_format(properties | {"num_format": "yyyy-mm-dd"})
        warning_style = self.workbook.add_format({"bg_color": "#F8CBAD"})
        for index, column in enumerate(self.ir.inputs):
            cell = f"{layout.format_column(index)}2"
            style = text_style if column.categories else date_style if column.is_date else number_style
            sheet.write_column(2, index, [None] * (case_count - 1), style)
            if column.categories:
                sheet.write_string(1, index, column.categories[int(column.median_or_mode)], style)
                position = layout.categorical_indices.index(index)
                choices = "=" + layout.format_label_range(LABEL_COLUMN_COUNT * position, len(column.categories))
                validation = {"validate": "list", "source": choices, "show_error": False}
                sheet.data_validation(1, index, case_count, index, validation)
                is_out_of_range = f'{layout.format_column(layout.first_code_column + position)}2=""'
            else:
                offset = UNIX_EPOCH_SERIAL * column.is_date
                sheet.write_number(1, index, column.median_or_mode + offset, style)
                minimum, maximum = float(column.minimum + offset), float(column.maximum + offset)
                is_out_of_range = f"OR({cell}<{minimum!r},{cell}>{maximum!r})"
            rule = {"type": "formula", "criteria": f'=AND({cell}<>"",{is_out_of_range})', "format": warning_style}
            sheet.conditional_format(1, index, case_count, index, rule)

    def _compute_cached_values(self, inputs: FloatArray) -> list[Any]:
        """Return the values of a row's formulas. Viewers display these until the workbook is recalculated."""
        ir, layout = self.ir, self.layout
        results = ir.compute_results(inputs[None])[0]
        label = [ir.targets.label_texts[(results * ir.decision_weights).argmax()]] if ir.targets.classes else []
        codes = ["" if np.isnan(inputs[index]) else inputs.item(index) for index in layout.categorical_indices]
        nodes = compute_node_values(ir.network, ir.model.predictor.encoding.apply(inputs[None]))
        return [*label, *results.tolist(), *codes, *nodes[:, 0].tolist(), *[""] * len(layout.fold_formulas)]

    def _write_description(self, sheet: Any) -> None:
        lines = [*describe_model(self.ir), "", *_INSTRUCTIONS, ""]
        for row, line in enumerate(lines):
            sheet.write_string(row, 0, line)
        _write_texts(sheet, len(lines), ["input", "seen in training"], self.header_style)
        for row, column in enumerate(self.ir.inputs, len(lines) + 1):
            domain = "the labels on the sheet Labels" if column.categories else format_training_range(column)
            _write_texts(sheet, row, [column.name, domain])
        sheet.set_column(0, 1, 32)

    def _write_encoding(self, sheet: Any) -> None:
        ir, targets = self.ir, self.ir.targets
        _write_texts(sheet, 0, ["feature", "input", "kind", *FEATURE_CONSTANT_NAMES], self.header_style)
        for group in ir.feature_groups:
            features = zip(group.input_indices, group.constants.tolist(), strict=True)
            for node, (index, constants) in enumerate(features, group.start):
                _write_texts(sheet, node + 1, [self.node_names[node], ir.inputs[index].name, group.kind])
                sheet.write_row(node + 1, 3, constants)
        if not targets.classes:
            header_row = len(ir.features) + 2
            _write_texts(sheet, header_row, ["output", "target", "", "center", "scale"], self.header_style)
            for index, name in enumerate(targets.output_names):
                _write_texts(sheet, header_row + 1 + index, [self.node_names[ir.layers[-1].start + index], name])
                sheet.write_row(header_row + 1 + index, 3, [targets.centers[index], targets.scales[index]])
        sheet.set_column(1, 7, 14)

    def _write_weights(self, sheet: Any) -> None:
        ir = self.ir
        headers = ["unit", "activation", "bias", *self.node_names[: ir.layers[-1].start]]
        _write_texts(sheet, 0, headers, self.header_style)
        sheet.freeze_panes(1, 1)
        for layer in ir.layers:
            column_indices = (layer.sources + FIRST_WEIGHT_COLUMN).tolist()
            units = zip(layer.bias.tolist(), layer.weights.tolist(), strict=True)
            for node, (bias, weights) in enumerate(units, layer.start):
                row = node - len(ir.features) + 1
                _write_texts(sheet, row, [self.node_names[node], layer.activation])
                sheet.write_number(row, 2, bias)
                for column_index, weight in zip(column_indices, weights, strict=True):
                    if weight:
                        sheet.write_number(row, column_index, weight)

    def _write_labels(self, sheet: Any) -> None:
        """Write LABEL_COLUMN_COUNT columns for each categorical input, and then a column of the classes."""
        targets, categorical_indices = self.ir.targets, self.layout.categorical_indices
        for position, index in enumerate(categorical_indices):
            column, first_column = self.ir.inputs[index], LABEL_COLUMN_COUNT * position
            _write_texts(sheet, 0, [column.name, "code", "folded", "code"], self.header_style, first_column)
            for offset, codes in ((0, build_cell_spellings(column)), (2, build_folded_spellings(column))):
                for row, (label, code) in enumerate(codes.items(), 1):
                    sheet.write_string(row, first_column + offset, label)
                    sheet.write_number(row, first_column + offset + 1, code)
        if targets.classes:
            class_column = LABEL_COLUMN_COUNT * len(categorical_indices)
            for row, text in enumerate([*targets.names, *targets.label_texts]):
                sheet.write_string(row, class_column, text, None if row else self.header_style)

    def _write_substitutions(self, sheet: Any) -> None:
        _write_texts(sheet, 0, ["character", "read as"], self.header_style)
        pairs = (pair for substitutions in self.layout.substitutions for pair in substitutions.items())
        for row, pair in enumerate(pairs, 1):
            _write_texts(sheet, row, pair)
