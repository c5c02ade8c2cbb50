"""Selects the rows and columns below a header that contain data."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from structsearch.errors import InputError
from structsearch.formatting import format_count
from structsearch.io.cell_kinds import VALUE_KINDS, CellKind, classify_cell, clean_name
from structsearch.io.header import Header
from structsearch.io.label_normalization import PADDING_CHARACTERS
from structsearch.io.message_text import format_list
from structsearch.io.raw import RawTable, deduplicate_names
from structsearch.io.tokens import AGGREGATE_LABEL_REGEX, FOOTNOTE_REGEX, SUBTOTAL_LABELS, fold_to_ascii

_MAX_FOOTER_ROW_COUNT = 20
_MAX_FOOTER_COLUMN_COUNT = 40
_MAX_COMPARED_NAME_COUNT = 20  # the columns that are compared to detect a repeated header
_PRECHECK_ROW_COUNT = 100  # a column with a cell among this many rows needs no full scan


def build_raw_table(columns: list[pd.Series], header: Header, source: str, notes: list[str]) -> RawTable:
    """Name `columns`, and drop empty rows and columns, repeated headers, totals and footnotes."""
    row_count = len(columns[0]) if columns else 0
    columns = columns + [pd.Series(None, range(row_count), "str") for _ in header.names[len(columns) :]]
    header_names = header.names + [""] * (len(columns) - len(header.names))
    notes = notes + header.notes
    is_empty = _find_empty_rows(columns, row_count)
    is_data = ~is_empty
    if is_data.any():
        first_column = next(
            index
            for index, column in enumerate(columns)
            if not (is_blank(column.iloc[:_PRECHECK_ROW_COUNT]).all() and is_blank(column).all())
        )
        non_data_rows = _find_non_data_rows(columns[first_column:], header_names[first_column:], is_data)
        for description, rows in (
            ("Repeated header", non_data_rows.repeated_headers),
            ("Totals", non_data_rows.totals),
            ("Remarks below the table", non_data_rows.footnotes),
        ):
            if rows:
                is_data[rows] = False
                row_numbers = format_list(header.data_start + row + 1 for row in sorted(rows))
                notes.append(f"{description} left out: row {row_numbers}")
    if not is_data.any():
        raise InputError(f"{source} has a header but no rows.")
    data_rows = np.flatnonzero(is_data)
    if interior_empty_count := int(is_empty[: data_rows[-1]].sum()):
        notes.append(f"{format_count(interior_empty_count, 'empty row')} left out")
    column_indices = [
        index for index, name in enumerate(header_names) if name or not is_blank(columns[index][is_data]).all()
    ]
    names = deduplicate_names(
        [header_names[index] or f"column {index - column_indices[0] + 1}" for index in column_indices], notes
    )
    arrays = (
        column.to_numpy() if column.dtype == float else column for column in map(columns.__getitem__, column_indices)
    )
    # Arrays are passed because aligning thousands of Series is slow.
    cells = pd.DataFrame(dict(zip(names, arrays, strict=True)), copy=False)
    if not is_data.all():
        cells = cells.take(data_rows).reset_index(drop=True)
    units = {
        name: unit
        for name, index in zip(names, column_indices, strict=True)
        for unit in header.units[index : index + 1]
        if unit
    }
    return RawTable(
        cells,
        source,
        notes,
        units,
        header.data_start + data_rows + 1,
        is_orientation_assumed=header.is_orientation_assumed,
    )


def is_blank(column: pd.Series) -> np.ndarray:
    """Return a boolean mask of the cells that are null or contain only padding."""
    if column.dtype == float:
        return np.isnan(column.to_numpy())
    if column.dtype == object:
        return np.array(
            [cell is None or (isinstance(cell, str) and not cell.strip(PADDING_CHARACTERS)) for cell in column], bool
        )
    return (column.isna() | (column.str.strip(PADDING_CHARACTERS) == "")).to_numpy()


def _find_empty_rows(columns: list[pd.Series], row_count: int) -> np.ndarray:
    columns = sorted(columns, key=lambda column: column.dtype != float)  # float columns are the fastest to scan
    candidates = np.flatnonzero(is_blank(columns[0])) if columns else np.arange(row_count)
    for column in columns[1:]:
        if not len(candidates):
            break
        candidates = candidates[is_blank(column.take(candidates))]
    is_empty = np.zeros(row_count, bool)
    is_empty[candidates] = True
    return is_empty


class _NonDataRows(NamedTuple):
    """The indices of the nonempty rows below the header that are not samples."""

    repeated_headers: list[int]
    totals: list[int]
    footnotes: list[int]


def _find_non_data_rows(columns: list[pd.Series], names: list[str], is_nonempty: np.ndarray) -> _NonDataRows:
    """Find repeated headers, totals and footnotes. `columns` must start at the first nonempty column."""
    candidate_rows = []
    if columns[0].dtype != float:
        candidate_rows = np.flatnonzero(columns[0].isin([names[0], *SUBTOTAL_LABELS]).to_numpy() & is_nonempty).tolist()
    repeated_headers = [
        row
        for row in candidate_rows
        if len(names) > 1
        and _get_row_cells(columns[:_MAX_COMPARED_NAME_COUNT], row) == names[:_MAX_COMPARED_NAME_COUNT]
    ]
    subtotals = (
        [row for row in candidate_rows if columns[0].iloc[row] in SUBTOTAL_LABELS]
        if 3 * len(candidate_rows) <= is_nonempty.sum()
        else []
    )
    totals, footnotes = _find_footer_rows(columns[:_MAX_FOOTER_COLUMN_COUNT], np.flatnonzero(is_nonempty))
    return _NonDataRows(repeated_headers, list({*subtotals, *totals}), footnotes)


def _get_row_cells(columns: list[pd.Series], row: int) -> list[str]:
    return [clean_name(column.iloc[row]) for column in columns]


def _find_footer_rows(columns: list[pd.Series], nonempty_rows: np.ndarray) -> tuple[list[int], list[int]]:
    """Return the indices of the total rows and of the footnote rows at the end of a table."""
    totals: list[int] = []
    footnotes: list[int] = []
    for position in range(len(nonempty_rows) - 1, max(0, len(nonempty_rows) - _MAX_FOOTER_ROW_COUNT), -1):
        row, cells = int(nonempty_rows[position]), _get_row_cells(columns, int(nonempty_rows[position]))
        if _is_total_row(cells, columns, row):
            totals.append(row)
        elif _is_footnote_row(
            cells, _get_row_cells(columns, nonempty_rows[0]), follows_empty_row=nonempty_rows[position - 1] < row - 1
        ):
            footnotes.append(row)
        else:
            break
    return totals, footnotes


def _is_total_row(cells: list[str], columns: list[pd.Series], row: int) -> bool:
    """Return whether every text in `cells` is an aggregate name such as 'Total', and not a category of its column."""
    text_indices = [index for index, cell in enumerate(cells) if classify_cell(cell) == CellKind.TEXT]
    if not text_indices or not all(
        AGGREGATE_LABEL_REGEX.fullmatch(fold_to_ascii(cells[index])) for index in text_indices
    ):
        return False
    column = columns[text_indices[0]]
    follows_values = any(classify_cell(cell) in VALUE_KINDS for cell in cells[: text_indices[0]])
    is_text_column = classify_cell(clean_name(column.iloc[0])) == CellKind.TEXT
    if AGGREGATE_LABEL_REGEX.fullmatch(clean_name(column.iloc[0])) or (
        follows_values and is_text_column and not _is_sum_label(cells[text_indices[0]])
    ):
        return False
    return not column.iloc[:row].isin([column.iloc[row]]).any() or cells[text_indices[0]] in SUBTOTAL_LABELS


def _is_sum_label(label: str) -> bool:
    return label.lower() in ("total", "合计", "总计")


def _is_footnote_row(cells: list[str], data_cells: list[str], follows_empty_row: bool) -> bool:
    """Return whether the row `cells` is prose. `data_cells` is a data row for comparison."""
    nonempty_indices = [index for index, cell in enumerate(cells) if cell]
    value_indices = [index for index, cell in enumerate(data_cells) if classify_cell(cell) in VALUE_KINDS]
    if (
        not nonempty_indices
        or not value_indices
        or classify_cell(first_cell := cells[nonempty_indices[0]]) != CellKind.TEXT
        or len(cells) < 2
    ):
        return False
    if fold_to_ascii(first_cell).endswith(":"):
        return True
    if any(classify_cell(cells[index]) in (*VALUE_KINDS, CellKind.MISSING) for index in value_indices):
        return False
    is_sentence = len(nonempty_indices) == 1 and (
        follows_empty_row or (nonempty_indices[0] in value_indices and (" " in first_cell or len(first_cell) > 8))
    )
    return is_sentence or bool(FOOTNOTE_REGEX.match(fold_to_ascii(first_cell)))
