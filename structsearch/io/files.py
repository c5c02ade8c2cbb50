"""Opens a file and detects its format from its first bytes, since an extension such as .xls is often wrong."""

from collections.abc import Collection
from pathlib import Path

import pyarrow as pa

from structsearch.errors import InputError
from structsearch.io import limits
from structsearch.io.options import ReadOptions
from structsearch.io.raw import RawTable

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MATLAB_SIGNATURES = (b"MATLAB 5.0 MAT-file", b"MATLAB 7.3 MAT-file", b"\x89HDF", b"# Created by Octave")


def read_file(file_path: str, options: ReadOptions, label_columns: Collection[str]) -> RawTable:
    """Read delimited text, a workbook, a Parquet file or a MATLAB file."""
    name = Path(file_path).name
    data = _read_bytes(file_path)
    signature = data[:20].to_pybytes()
    if signature.startswith(_WORKBOOK_SIGNATURES):
        from structsearch.io.workbook import read_workbook

        return read_workbook(data.to_pybytes(), name, options)
    if signature.startswith(b"PAR1\x15"):
        from structsearch.io.parquet import read_parquet

        return read_parquet(data, name, options.transpose)
    # A version 4 MAT-file has no signature. It starts with a small 32-bit integer.
    if signature.startswith(_MATLAB_SIGNATURES) or (name.lower().endswith(".mat") and signature[:4].count(0) >= 2):
        from structsearch.io.matlab import read_matlab

        return read_matlab(data.to_pybytes(), name, options)
    from structsearch.io.text.delimited import read_delimited

    return read_delimited(data, name, options, label_columns)


def _read_bytes(file_path: str) -> pa.Buffer:
    if "://" in file_path:
        raise InputError(f"'{file_path}' is a URL, and only files are read. Download it first.")
    try:
        path = Path(file_path).expanduser()
        if path.is_dir():
            raise InputError(f"'{file_path}' is a directory. Give the path of the file that contains the table.")
        byte_count = path.stat().st_size
        limits.check_byte_count(path.name, byte_count)
        with path.open("rb") as file:
            if byte_count:
                data = pa.allocate_buffer(byte_count)  # four times faster to fill than a bytes object
                return data[: file.readinto(data)]
            piped_bytes = file.read(limits.MAX_BYTES + 1) if file.peek(1) else b""  # a pipe has size 0
    except FileNotFoundError:
        raise InputError(f"There is no file '{file_path}'.") from None
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"'{file_path}' cannot be opened: {getattr(error, 'strerror', error)}.") from None
    limits.check_byte_count(path.name, len(piped_bytes))
    return pa.py_buffer(piped_bytes)
