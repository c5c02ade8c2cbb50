"""Escapes text that a spreadsheet would evaluate when it opens a CSV file, and reverses that on reading."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from structsearch.io.label_normalization import transform_matching
from structsearch.io.numbers import has_substring_in_buffer, try_cast_floats
from structsearch.io.tokens import CURRENCY_PATTERN, UNIT_PATTERN

# A spreadsheet splits lines at the list separator of its locale, which need not be the file's delimiter. Quotes do
# not protect a cell then, so a formula can also start after any of these characters.
_SEPARATORS = ",;\t\r\n"
_SIGNED_NUMBER_PATTERN = (
    rf"[-+]{CURRENCY_PATTERN}?[.,]?\d(?:[.,' ]?\d)*[.,]?(?:[eEdD][-+]?\d+)?"
    rf"(?: ?(?:{UNIT_PATTERN}|{CURRENCY_PATTERN}))?"
)
_LITERAL_PATTERN = rf"(?:{_SIGNED_NUMBER_PATTERN}|[-+]+)\s*"
_FORMULA_AT_START = rf"\A(?=\s*(?!{_LITERAL_PATTERN}\Z)[-+=@][\s\S])"
_FORMULA_INSIDE = rf"(?=(?!{_LITERAL_PATTERN}(?:[{_SEPARATORS}]|\Z))[-+=@])"
_ESCAPE_PATTERN = rf"""(^|[{_SEPARATORS}]"*)'(\s*[-+=@])"""


def escape_formulas(texts: pa.Array, delimiter: str) -> pa.Array:
    """Insert an apostrophe before each formula in the cells of a file with `delimiter`. Signed numbers are kept."""
    if not has_substring_in_buffer(texts, "n", "N") and try_cast_floats(texts) is not None:
        return texts  # plain numbers; '-inf' and '-nan' would be formulas
    other_separators = _SEPARATORS.replace(delimiter, "")
    formula_regex = re.compile(rf'{_FORMULA_AT_START}|[{other_separators}]"*{_FORMULA_INSIDE}')
    # Arrow selects the candidates, so that a column of negative numbers never reaches Python.
    candidate_pattern = r"^\s*(?:[=@]|[-+][\d.,]*[^\d.,])"
    if has_substring_in_buffer(texts, *other_separators):
        candidate_pattern += rf'|[{other_separators}]"*[-+=@]'
    return transform_matching(texts, candidate_pattern, lambda text: formula_regex.sub(r"\g<0>'", text))


def unescape_formulas(texts: pa.Array) -> pa.Array:
    """Remove the apostrophes that `escape_formulas` inserts, so that written predictions can be read again."""
    return pc.replace_substring_regex(texts, _ESCAPE_PATTERN, r"\1\2") if has_substring_in_buffer(texts, "'") else texts
