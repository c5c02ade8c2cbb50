"""Numbers and names as display text."""

import re
import unicodedata
from collections.abc import Iterable

from structsearch.formatting import format_number

MISSING_VALUE_TEXT = "–"
_UNPRINTABLE_PATTERN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def format_significant(value: float | None, digits: int = 3) -> str:
    """Format `value` as the command line does, but with the Unicode minus sign."""
    return MISSING_VALUE_TEXT if value is None else format_number(value, digits).replace("-", "−")


def format_fixed(value: float | None, decimals: int = 3) -> str:
    return MISSING_VALUE_TEXT if value is None else f"{value:,.{decimals}f}".replace("-", "−")


def format_percent(fraction: float | None, decimals: int = 1) -> str:
    return MISSING_VALUE_TEXT if fraction is None else f"{fraction:.{decimals}%}"


def format_list(names: Iterable[str], max_items: int = 6) -> str:
    """Return text such as "a, b and c". Beyond `max_items`, the last item counts the omitted names."""
    items = list(names)
    if len(items) > max_items:
        items[max_items - 1 :] = [f"{len(items) - max_items + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def replace_unprintable(text: str) -> str:
    """Replace the characters that XML forbids, and the bidirectional controls that would reorder adjacent text."""
    return _UNPRINTABLE_PATTERN.sub("\ufffd", text)


def get_display_width(text: str) -> int:
    """Return the width of `text` in Latin characters. A wide East Asian character counts as two."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def truncate_text(text: str, max_width: int) -> str:
    """Return `text` on one line of at most `max_width`. The middle is elided: similar names differ at their ends."""
    text = replace_unprintable(" ".join(text.split()))
    if get_display_width(text) <= max_width:
        return text
    head, tail = text[: 2 * max_width // 3], text[-(max_width // 3) :]
    while get_display_width(head + tail) >= max_width:
        head, tail = (head[:-1], tail) if len(head) > len(tail) else (head, tail[1:])
    return f"{head}…{tail}"
