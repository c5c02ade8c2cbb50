"""The names of a series' naive baselines, shared by the terminal and the report."""

from typing import Any

from structsearch.formatting import format_count


def list_baselines(series: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Return each baseline's name and scores from a summary's "series". `beats_persistence` refers to the first."""
    if series["horizon"]:
        return [(f"the reading {format_count(series['horizon'], 'step')} before", series["persistence"])]
    baselines = [("the last training value, held", series["persistence"])]
    if previous_reading := series.get("previous_reading"):  # absent in format 1
        baselines.append(("the previous reading", previous_reading))
    return baselines
