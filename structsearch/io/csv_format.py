"""The CSV dialect of an output file, derived from the input file."""

from typing import NamedTuple, Self


class CsvFormat(NamedTuple):
    """The delimiter, the decimal mark and the encoding of a CSV file to write."""

    delimiter: str = ","
    decimal_mark: str = "."
    encoding: str = "utf-8"

    @classmethod
    def from_input(cls, delimiter: str | None, decimal_mark: str | None, encoding: str | None) -> Self:
        """Return the format that follows an input file. An argument is None where the input does not determine it."""
        # Spaces cannot delimit an empty cell, and no spreadsheet splits at a full-width comma.
        if delimiter is None or delimiter not in ("\t", *map(chr, range(0x21, 0x7F))):
            delimiter = ";" if decimal_mark == "," else ","
        # Excel's "Unicode text" is UTF-16 with tabs. A legacy code page may lack the letters of the model's labels,
        # and Excel reads UTF-8 with a byte order mark in every locale.
        is_unicode_text = delimiter == "\t" and (encoding or "").startswith("utf-16")
        return cls(
            delimiter, decimal_mark or ("," if delimiter == ";" else "."), "utf-16" if is_unicode_text else "utf-8"
        )
