"""Converts the bytes of a file to UTF-8."""

import codecs
import re

import chardet
import numpy as np
import pyarrow as pa

from structsearch.errors import InputError

# A table has too few letters to distinguish dozens of code pages, so detection is limited to the common ones.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "big5", "cp932", "euc-kr", "cp1251", "cp1252"),
)
# The detector scores prose. Units such as °C and µm resemble no language, and a few Chinese words can resemble Korean.
_PRIOR_WEIGHTS: dict[str | None, float] = {"Windows-1252": 10, "EUC-KR": 0.4}
_DETECTION_BYTE_COUNT = 500_000
# A table is mostly numbers, which outweigh its few words. So the detector gets the distinct cells between these runs.
_ASCII_CELLS = re.compile(rb"[,;\t\r\n](?:[\t\r\n -~]*[,;\t\r\n])?")
ENCODING_EXAMPLES = "utf-8, gbk, big5, cp932, cp949, cp1251 or cp1252"


def to_utf8(data: pa.Buffer, source: str, encoding: str | None) -> tuple[pa.Buffer, str]:
    """Return `data` as UTF-8, and the name of its original encoding, which is detected if `encoding` is None."""
    encoding = encoding or _detect_encoding(data)
    if encoding == "ascii":
        encoding = "utf-8"  # a superset, since only the head was examined
    if encoding is None:
        raise InputError(
            f"{source} is not a table. Unpack it if it is compressed, or save it as delimited text, an Excel "
            "workbook, Parquet or a MAT-file."
        )
    if codecs.lookup(encoding).name.startswith("utf-8") and _is_utf8(data):
        return data, encoding  # copying a large file twice would take half as long as parsing it
    try:
        return pa.py_buffer(str(data, encoding).encode()), encoding
    except UnicodeError as error:
        line_number = data[: getattr(error, "start", 0)].to_pybytes().count(b"\n") + 1
        raise InputError(
            f"Line {line_number} of {source} is not {encoding} text. Give the file's encoding with --encoding, "
            f"such as {ENCODING_EXAMPLES}."
        ) from None


def _detect_encoding(data: pa.Buffer) -> str | None:
    sample = b" ".join(dict.fromkeys(_ASCII_CELLS.split(data[:_DETECTION_BYTE_COUNT].to_pybytes())))
    candidates = chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=_DETECTION_BYTE_COUNT, include_encodings=_ENCODINGS
    )
    return max(candidates, key=lambda item: item["confidence"] * _PRIOR_WEIGHTS.get(item["encoding"], 1))["encoding"]


def _is_utf8(data: pa.Buffer) -> bool:
    try:
        pa.LargeStringArray.from_buffers(1, pa.py_buffer(np.array([0, len(data)])), data).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
