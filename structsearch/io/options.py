"""The options that override what is detected from a file."""

import codecs
from dataclasses import dataclass
from typing import Literal

from structsearch.errors import InputError

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """The reading options. Each field that is None is detected from the file."""

    sheet: str | None = None
    header_row: int | None = None  # 1-based, as in the file; 0 means that there is no header
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    delimiter: str | None = None
    date_format: str | None = None
    first_data_row: int | None = None  # 1-based, as in the file
    transpose: bool = False

    def __post_init__(self) -> None:
        if self.header_row is not None and self.header_row < 0:
            raise InputError(f"--header-row is {self.header_row}, but must be at least 1, or 0 for no header.")
        if self.first_data_row is not None and self.first_data_row <= (self.header_row or 0):
            raise InputError(
                f"--first-data-row is {self.first_data_row}, but must be at least 1 and greater than --header-row."
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is '.' or ',', not '{self.decimal}'.")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise InputError(f"--date-order is dmy, mdy or ymd, not '{self.date_order}'.")
        if self.delimiter_character is not None and (
            len(self.delimiter_character) != 1 or self.delimiter_character in '"\r\n\0'
        ):
            raise InputError(f"--delimiter is one character, 'tab' or 'space', not {self.delimiter!r}.")
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except LookupError, ValueError:
                raise InputError(
                    f"--encoding '{self.encoding}' is not a text encoding. Try utf-8, gbk, utf-16 or cp1252."
                ) from None

    @property
    def preamble_line_count(self) -> int:
        """The number of lines above the table according to the options. Dialect detection skips them."""
        if self.transpose:
            return 0
        return max(0, self.header_row - 1 if self.header_row else (self.first_data_row or 0) - 2)

    @property
    def delimiter_character(self) -> str | None:
        """The character that `delimiter` denotes, such as a tab for 'tab'."""
        return None if self.delimiter is None else _DELIMITER_NAMES.get(self.delimiter.lower(), self.delimiter)
