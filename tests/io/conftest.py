import pytest

from structsearch.io import ReadOptions, read_table
from structsearch.io.text import delimited


@pytest.fixture
def read_content(tmp_path, monkeypatch):
    """Read text or bytes as the file lab.csv, and assert that the parser for large files gives the same table."""

    def write_and_read(content, *, label_columns=(), numeric_columns=(), **options):
        path = tmp_path / "lab.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = read_table(path, ReadOptions(**options), label_columns=label_columns, numeric_columns=numeric_columns)
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "LARGE_FILE_BYTES", 0)
            large_table = read_table(
                path, ReadOptions(**options), label_columns=label_columns, numeric_columns=numeric_columns
            )
        assert large_table.frame.equals(table.frame)
        assert large_table.load_original_frame().equals(table.load_original_frame())
        assert large_table.column_errors.keys() == table.column_errors.keys()
        return table

    return write_and_read


@pytest.fixture
def read_column(read_content):
    """Read cells as the column x, beside a column that does not determine the decimal mark."""

    def read_cells(cells, name="x", delimiter="\t", **options):
        return read_content(f"n{delimiter}{name}\n" + "".join(f"7{delimiter}{cell}\n" for cell in cells), **options)

    return read_cells
