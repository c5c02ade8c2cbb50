"""A measured time with its limit, and the Markdown table of all measurements."""

from collections.abc import Iterable
from typing import NamedTuple

HEADINGS = ("feature", "interface", "input", "time", "limit", "× baseline", "fraction of limit")


class LimitTerm(NamedTuple):
    """A part of a limit: a fixed time, or a multiple of a baseline that has a name."""

    seconds: float
    name: str = ""
    factor: float = 1.0

    def __str__(self) -> str:
        duration = format_duration(self.seconds)
        return f"{self.factor:g} × {self.name} ({duration})" if self.name else duration


class Measurement(NamedTuple):
    feature: str
    interface: str
    seconds: float
    limit: list[LimitTerm]
    size: str = ""

    @property
    def limit_fraction(self) -> float:
        """The time over the limit; above 1, the limit is exceeded."""
        return self.seconds / sum(term.factor * term.seconds for term in self.limit)

    def format_cells(self) -> list[str]:
        baseline = sum(term.seconds for term in self.limit if term.name)
        multiple = f"{self.seconds / baseline:.2f}" if baseline else ""
        limit = " + ".join(map(str, self.limit))
        return [
            self.feature,
            self.interface,
            self.size,
            format_duration(self.seconds),
            limit,
            multiple,
            f"{self.limit_fraction:.2f}",
        ]


def format_duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds > 0.999 else (1e3, "ms") if seconds > 0.999e-3 else (1e6, "µs")
    return f"{scale * seconds:.3g} {unit}"


def format_markdown(measurements: Iterable[Measurement]) -> str:
    """Return the table, sorted by descending `limit_fraction`."""
    ranked = sorted(measurements, key=lambda measurement: measurement.limit_fraction, reverse=True)
    lines = [HEADINGS, ["---"] * len(HEADINGS), *(measurement.format_cells() for measurement in ranked)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
