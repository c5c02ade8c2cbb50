"""The elapsed and the remaining time of a study."""

from typing import Any

from structsearch.api.studies import StudyStorage
from structsearch.api.summaries import StudyState, get_limits, get_status

MIN_FRACTION_FOR_ESTIMATE = 0.1  # before this fraction of the search, start-up dominates the elapsed time


def measure_progress(storage: StudyStorage) -> dict[str, Any]:
    """Without a time limit, `remaining_seconds` is extrapolated from the fraction done, or else None."""
    status, limits = get_status(storage), get_limits(storage)
    seconds_since_extension = status.seconds - limits.prior_seconds
    if status.state == StudyState.FINISHED:
        remaining_seconds = 0.0
    elif limits.time_limit:
        remaining_seconds = max(limits.time_limit - seconds_since_extension, 0.0)
    elif status.fraction_done >= MIN_FRACTION_FOR_ESTIMATE:
        remaining_seconds = seconds_since_extension * (1 - status.fraction_done) / status.fraction_done
    else:
        remaining_seconds = None
    return {
        "elapsed_seconds": status.seconds,
        "remaining_seconds": remaining_seconds,
        "has_time_limit": bool(limits.time_limit),
        "trial_limit": limits.max_trials,
    }
