"""The scores of the reference models that are not networks of the study."""

from structsearch.pipeline.timeseries.baselines import list_baselines
from structsearch.stored_keys import SerializedDict
from structsearch.study.records import Scores


def list_baseline_scores(result: SerializedDict) -> list[tuple[str, str, Scores]]:
    """Return each baseline's name, subset ("test" or "validation") and scores, from a result or a summary."""
    series = result.get("series")
    named_scores = [pair for pair in (result.get("baselines") or {}).items() if pair[0] != "previous_reading"]
    subset = "validation" if series and series["scored_on"] != "test" else "test"
    if series:  # these include the previous reading, or with a horizon the latest one that a model may read
        named_scores = [*list_baselines(series), *named_scores]
    return [(name, subset, scores) for name, scores in named_scores if scores]
