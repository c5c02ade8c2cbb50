"""Formats cells and lists of cells for notes and error messages."""

from collections.abc import Iterable

_MAX_CELL_LENGTH = 60


def quote_cell(cell: object) -> str:
    """Return `cell` in single quotes, truncated, with spaces in place of control characters."""
    text = "".join(character if character.isprintable() else " " for character in str(cell)[: _MAX_CELL_LENGTH + 1])
    return f"'{text}'" if len(text) <= _MAX_CELL_LENGTH else f"'{text[: _MAX_CELL_LENGTH - 3]}...'"


def format_list(items: Iterable[object], max_item_count: int = 6) -> str:
    """Join the first `max_item_count` items with commas, and append the count of the remaining items."""
    texts = [str(item) for item in items]
    omitted_count = len(texts) - max_item_count
    return ", ".join(texts[:max_item_count]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
