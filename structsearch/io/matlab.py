"""Reads the variables of a MATLAB file as one table."""

import contextlib
import io
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse

from structsearch.errors import InputError, make_unknown_name_error
from structsearch.io import limits
from structsearch.io.cell_kinds import clean_name
from structsearch.io.grid import read_grid
from structsearch.io.message_text import format_list, quote_cell
from structsearch.io.options import ReadOptions
from structsearch.io.raw import RawTable, deduplicate_names

type ArraysByPath = dict[str, np.ndarray]  # two-dimensional; a path is 'x', or 'data.x' for a field of a struct

_SAVE_AS_V7_HINT = "In MATLAB or Octave, save it again with save(FILE, '-v7')."


def read_matlab(data: bytes, source: str, options: ReadOptions) -> RawTable:
    """Join the vectors and matrices that have one element, row or column for each sample."""
    variables = _select_variables(_load_variables(data, source), source, options.sheet)
    leaves = dict(leaf for name, value in variables.items() for leaf in _flatten_variable(name, value, source))
    arrays = {path: array for path, array in leaves.items() if array is not None and array.size}
    if not any(array.size > 1 for array in arrays.values()) and (not arrays or len(arrays) < len(leaves)):
        raise InputError(
            f"{source} has no real vector or matrix. A table, string, datetime or categorical variable can only be "
            "read by MATLAB: write it with writetable(T, 'table.csv')."
        )
    largest_path = max(arrays, key=lambda path: arrays[path].size)
    if _has_header_row(arrays[largest_path]):
        raw_table, used_paths = read_grid(arrays[largest_path], source, options, []), [largest_path]
    else:
        raw_table, used_paths = _join_arrays(arrays, source, options)
    raw_table.notes.insert(0, f"MATLAB variables {format_list(map(quote_cell, used_paths))}")
    if unused_paths := [path for path in leaves if path not in used_paths]:
        raw_table.notes.append(
            f"Variables of another size or type left out: {format_list(map(quote_cell, unused_paths))}"
        )
    raw_table.missing_column_hint = "Choose variables with --sheet X,y. If each sample is a column, give --transpose."
    return raw_table


def _load_variables(data: bytes, source: str) -> dict[str, Any]:
    if data.startswith((b"MATLAB 7.3", b"\x89HDF")):
        raise InputError(f"{source} is a version 7.3 MAT-file (HDF5), which is not supported. {_SAVE_AS_V7_HINT}")
    if data.startswith(b"# Created by Octave"):
        raise InputError(f"{source} is in Octave's text format, which is not supported. {_SAVE_AS_V7_HINT}")
    try:
        with contextlib.suppress(TypeError):  # whosmat cannot describe a MATLAB object
            for _, shape, _ in scipy.io.whosmat(io.BytesIO(data)):
                limits.check_cell_count(source, math.prod(shape))
        variables = scipy.io.loadmat(io.BytesIO(data), spmatrix=False)
    except InputError:
        raise
    except Exception as error:  # the parser raises a dozen unrelated types for damaged input
        raise InputError(f"{source} cannot be read as a MAT-file ({error}). {_SAVE_AS_V7_HINT}") from None
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _select_variables(variables: dict[str, Any], source: str, selection: str | None) -> dict[str, Any]:
    names = [name.strip() for name in selection.split(",")] if selection else list(variables)
    for name in names:
        if name not in variables:
            raise make_unknown_name_error("variable", name, variables, source)
    return {name: variables[name] for name in names}


def _flatten_variable(path: str, value: Any, source: str) -> Iterator[tuple[str, np.ndarray | None]]:
    """Yield each array in a variable with its path, and None for one that cannot be part of a table."""
    if scipy.sparse.issparse(value):
        limits.check_cell_count(source, value.shape[0] * value.shape[1])
        value = value.toarray()
    if type(value) is not np.ndarray or value.ndim > 2 or value.dtype.kind == "c":
        yield path, None  # SciPy returns MATLAB objects and function handles as subclasses of ndarray
    elif value.dtype.names:
        for field in value.dtype.names:
            yield from _flatten_variable(
                f"{path}.{field}", value[field].item() if value.size == 1 else value[field].reshape(-1, 1), source
            )
    elif value.dtype.kind == "U":  # a character matrix has one padded string for each row
        yield path, np.strings.rstrip(value).astype(object).reshape(-1, 1)
    elif value.dtype == object:
        yield path, _unwrap_cells(value)
    else:
        yield path, value.astype(value.dtype.newbyteorder("="), copy=False)


def _unwrap_cells(cells: np.ndarray) -> np.ndarray | None:
    """Convert a cell array of scalars and strings, or a vector of cells with equally long numeric vectors."""
    contents = cells.ravel().tolist()
    if not all(type(cell) is np.ndarray and cell.dtype.kind in "biufU" for cell in contents):
        return None
    if all(cell.size <= 1 for cell in contents):
        return np.array([cell.item() if cell.size else None for cell in contents], object).reshape(cells.shape)
    is_vector = 1 in cells.shape and all(cell.dtype.kind != "U" and 1 in cell.shape for cell in contents)
    if is_vector and len({cell.size for cell in contents}) == 1:
        return np.array([cell.ravel() for cell in contents])
    return None


def _has_header_row(array: np.ndarray) -> bool:
    """Return whether a cell matrix is laid out as a sheet, with only text in its first row and numbers below."""
    if array.dtype != object or min(array.shape) < 2:
        return False
    is_number = [isinstance(cell, int | float) and not np.isnan(cell) for cell in array.ravel()]
    number_counts = np.reshape(is_number, array.shape).sum(axis=1)
    return number_counts[0] == 0 < number_counts.max()


def _join_arrays(arrays: ArraysByPath, source: str, options: ReadOptions) -> tuple[RawTable, list[str]]:
    """Return the table, and the paths of the arrays that it uses."""
    name_lists = _find_name_lists(arrays)
    data_arrays = {path: array for path, array in arrays.items() if path not in name_lists}
    sample_count, sample_axis = _find_sample_dimension(data_arrays, name_lists, options.transpose)
    matrices = {
        path: array
        if array.shape[0] == sample_count and (sample_axis == 0 or array.shape[1] != sample_count)
        else array.T
        for path, array in data_arrays.items()
        if sample_count in array.shape
    }
    limits.check_shape(source, sample_count, sum(matrix.shape[1] for matrix in matrices.values()))
    field_counts = Counter(path.rpartition(".")[2] for path in matrices)
    names, used_paths = [], list(matrices)
    for path, matrix in matrices.items():
        field, column_count = path.rpartition(".")[2], matrix.shape[1]
        stem = field if field_counts[field] == 1 else path
        candidates = [list_path for list_path, texts in name_lists.items() if len(texts) == column_count]
        if candidates:
            names += name_lists.pop(candidates[0])
            used_paths.append(candidates[0])
        else:
            names += [stem] if column_count == 1 else [f"{stem}_{index + 1}" for index in range(column_count)]
    notes = ["Each column of the variables is a sample"] if sample_axis == 1 else []
    columns = (column for matrix in matrices.values() for column in matrix.T)
    cells = pd.DataFrame(dict(zip(deduplicate_names(names, notes), columns, strict=True)))
    is_orientation_assumed = len(used_paths) == 1 and not options.transpose and options.header_row is None
    return RawTable(cells, source, notes, is_orientation_assumed=is_orientation_assumed), used_paths


def _find_name_lists(arrays: ArraysByPath) -> dict[str, list[str]]:
    """Find the vectors of distinct strings that have one string for each variable of a matrix, not for each sample."""
    matrix_shapes = [array.shape for array in arrays.values() if min(array.shape) > 1]
    numeric_lengths = {array.size for array in arrays.values() if 1 in array.shape and array.dtype != object}
    name_lists = {}
    for path, array in arrays.items():
        if array.dtype == object and 1 in array.shape and all(isinstance(cell, str) for cell in array.flat):
            names = [clean_name(cell) for cell in array.flat]
            fits_matrix = any(
                len(names) == min(shape) or (len(names) == shape[1] and shape[0] in numeric_lengths)
                for shape in matrix_shapes
            )
            if fits_matrix and len(names) not in numeric_lengths and len(set(names) - {""}) == len(names):
                name_lists[path] = names
    return name_lists


def _find_sample_dimension(arrays: ArraysByPath, name_lists: dict[str, list[str]], transpose: bool) -> tuple[int, int]:
    """Return the number of samples, and the axis of the largest matrix along which they lie."""
    length_counts = Counter(length for array in arrays.values() for length in set(array.shape) - {1})
    matrices = [array for array in arrays.values() if min(array.shape) > 1]
    if not matrices:
        return max(length_counts, key=lambda length: (length_counts[length], length), default=1), 0
    row_count, column_count = max(matrices, key=np.size).shape
    has_named_rows = any(len(names) == row_count for names in name_lists.values())
    has_shared_columns = length_counts[column_count] > length_counts[row_count]
    if transpose or (column_count > row_count and (has_named_rows or has_shared_columns)):
        return column_count, 1
    return row_count, 0
