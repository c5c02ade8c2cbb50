"""The results file: one JSON line for each model, table and split. A later line replaces an earlier one."""

import json
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def read_rows(path: Path, max_rows: int | None = None) -> list[Row]:
    """Return the results that were obtained with this limit on the training rows."""
    rows = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return list(
        {(row["model"], row["table"], row["split"]): row for row in rows if row.get("max_rows") == max_rows}.values()
    )


def append_rows(path: Path, rows: list[Row]) -> None:
    with path.open("a") as file:
        file.write("".join(json.dumps(row) + "\n" for row in rows))
