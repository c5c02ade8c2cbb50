"""A study's status, limits and results, and the text that describes them."""

from structsearch.study.baselines import list_baseline_scores
from structsearch.study.large_sample_text import describe_merges, describe_setup, tabulate_sizes
from structsearch.study.messages import (
    Summary,
    build_summary_messages,
    format_test_score,
    is_random_split_optimistic,
    lead_with_metric,
)
from structsearch.study.records import (
    ModelResult,
    Scores,
    StudyLimits,
    StudyState,
    StudyStatus,
    get_limits,
    get_status,
    sort_by_size,
)
from structsearch.study.summary import (
    BASELINE_MODEL_NAME,
    TRIAL_FIELDS,
    get_model_results,
    list_trial_records,
    select_provisional_trials,
)

__all__ = [
    "BASELINE_MODEL_NAME",
    "TRIAL_FIELDS",
    "ModelResult",
    "Scores",
    "StudyLimits",
    "StudyState",
    "StudyStatus",
    "Summary",
    "build_summary_messages",
    "describe_merges",
    "describe_setup",
    "format_test_score",
    "get_limits",
    "get_model_results",
    "get_status",
    "is_random_split_optimistic",
    "lead_with_metric",
    "list_baseline_scores",
    "list_trial_records",
    "select_provisional_trials",
    "sort_by_size",
    "tabulate_sizes",
]
