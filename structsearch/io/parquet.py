"""Reads a Parquet file."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from structsearch.errors import InputError
from structsearch.io import limits
from structsearch.io.cell_kinds import clean_name
from structsearch.io.orientation import TRANSPOSED_NOTE, transpose_frame
from structsearch.io.raw import RawTable, deduplicate_names


def read_parquet(data: pa.Buffer, source: str, transpose: bool) -> RawTable:
    """Read every stored column, including a named pandas index."""
    notes = ["Parquet"]
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
        limits.check_shape(source, file.metadata.num_rows, file.metadata.num_columns)
        row_groups = map(file.metadata.row_group, range(file.num_row_groups))
        limits.check_byte_count(f"{source}, unpacked,", sum(group.total_byte_size for group in row_groups))
        table = file.read()
        table = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
        names = [clean_name(name) or f"column {number}" for number, name in enumerate(table.column_names, 1)]
        table = table.rename_columns(deduplicate_names(names, notes))
        cells = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} cannot be read as Parquet ({str(error).strip()}). Save it again.") from None
    if cells.empty:
        raise InputError(f"{source} has no rows.")
    if transpose:
        cells = transpose_frame(cells).reset_index(drop=True)
        limits.check_shape(source, *cells.shape)
        notes.append(TRANSPOSED_NOTE)
        cells.columns = pd.Index(deduplicate_names(list(map(clean_name, cells.columns)), notes))
    return RawTable(cells, source, notes)
