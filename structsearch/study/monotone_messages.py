"""The summary messages on monotone inputs."""

from collections.abc import Iterator
from typing import Any


def describe_monotone_columns(summary: dict[str, Any]) -> Iterator[str]:
    """Yield what every returned network guarantees, and then each constraint that the rows contradict."""
    entries, classes = summary.get("monotone"), summary["classes"]
    if not entries:
        return
    subject = f"the probability of '{classes[1]}'" if classes else "the prediction"
    directions = ", ".join(f"{entry['direction']} in '{entry['input']}'" for entry in entries)
    yield f"Monotone by construction: {subject} is {directions}."
    for entry in entries:
        if entry["contradicted"]:
            yield (
                f"The rows contradict the constraint that {subject} is {entry['direction']} in '{entry['input']}': "
                f"it makes the validation error {entry['error_ratio']:.2f} times that of a network without it. "
                "Check the direction and the rows."
            )
    if entries[0]["contradicted"] is None:
        yield "The monotone constraints were not tested against the rows: no time was left, or the training failed."
