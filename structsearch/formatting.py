"""Formats numbers for display."""


def format_number(value: float | None, digits: int = 3) -> str:
    """Return `value` with `digits` significant digits, but never round its integer part below 1e9. None gives "-"."""
    if value is None:
        return "-"
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".") if value else "0"


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, which takes an "s" unless `count` is 1."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
