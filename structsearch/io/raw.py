"""A table whose rows and columns are known, but whose column types are not inferred yet."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from structsearch.io.message_text import format_list, quote_cell

_SAMPLE_CELL_COUNT = 10_000
_MIN_SAMPLE_ROW_COUNT = 5


@dataclass
class RawTable:
    """The common output of the readers of all formats, and the input of type inference."""

    cells: pd.DataFrame  # has unique column names and a RangeIndex
    source: str
    notes: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    row_numbers: np.ndarray | None = None  # the 1-based number of each row in the file
    delimiter: str | None = None
    encoding: str | None = None
    missing_column_hint: str = ""
    is_orientation_assumed: bool = False  # neither column names nor an option confirm that each row is a sample
    # Set only if numbers were parsed directly from a large file: the text of its first cells, and a loader for all.
    leading_texts: list[str] = field(default_factory=list)
    text_loader: Callable[[], pd.DataFrame] | None = None

    def sample_texts(self) -> list[str]:
        """Return a sample of the text cells of every column."""
        if self.leading_texts:
            return self.leading_texts
        row_count = max(_MIN_SAMPLE_ROW_COUNT, _SAMPLE_CELL_COUNT // self.cells.shape[1])
        row_indices = np.linspace(0, len(self.cells) - 1, min(row_count, len(self.cells))).astype(int)
        return [cell for cell in self.cells.take(row_indices).to_numpy(object).ravel() if isinstance(cell, str)]

    def describe_location(self, name: str, row_index: int) -> str:
        """Return the location of a cell for a message: its column `name`, the source and its row number there."""
        row_number = row_index + 1 if self.row_numbers is None else self.row_numbers[row_index]
        return f"Column '{name}' of {self.source}, row {row_number}"


def deduplicate_names(names: Sequence[str], notes: list[str]) -> list[str]:
    """Return `names` with a number appended to each repetition, and report the new names in `notes`."""
    original_names = set(names)
    if len(original_names) == len(names):
        return list(names)
    name_counts: Counter[str] = Counter()
    new_names = []
    for name in names:
        name_counts[name] += 1
        while name_counts[name] > 1 and f"{name} ({name_counts[name]})" in original_names:
            name_counts[name] += 1
        new_names.append(name if name_counts[name] == 1 else f"{name} ({name_counts[name]})")
    numbered_names = format_list(quote_cell(name) for name in new_names if name not in original_names)
    notes.append(f"Repeated column names were numbered: {numbered_names}")
    return new_names
