import pytest

from structsearch.storage.base import InMemoryStorage
from structsearch.study.records import ModelResult, StudyLimits, StudyStatus
from structsearch.study.summary import get_model_results

STATUS = {"state": "failed", "seconds": 2.5, "error": "disk error", "stage": "screening", "done": 0.25}
INITIAL_LIMITS = {"trials": 8, "time": None, "work_before": 0.0, "time_before": 0.0}
FIRST_EXTENSION = {"trials": 8, "time_limit": None}
EXTENDED_LIMITS = {
    "trials": 9,
    "time": 60.0,
    "work_before": 1.5,
    "time_before": 2.5,
    "grants": [FIRST_EXTENSION, {"trials": None, "time_limit": 60.0, "finish": True}],
    "finish": True,
}
MODEL_ENTRY = {
    "trial": 3,
    "structure": "2-4-1",
    "hidden": (4,),
    "weights": 17,
    "train": 0.1,
    "check": 0.2,
    "forecast": 0.3,
    "E": 0.216,
    "test": {"rmse": 0.25},
    "random_split": None,
    "distilled": False,
    "merged_by_gauge": False,
    "leave_one_out": False,
    "aliased_terms": (),
    "validation_error": 0.255,
}


@pytest.mark.parametrize(
    ("record_class", "document"),
    [
        (StudyStatus, STATUS),
        (StudyLimits, INITIAL_LIMITS | {"grants": [FIRST_EXTENSION]}),
        (StudyLimits, EXTENDED_LIMITS),
        (ModelResult, MODEL_ENTRY),
    ],
)
def test_a_record_writes_the_document_that_it_was_read_from(record_class, document):
    assert record_class.from_dict(document).to_dict() == document


def test_model_names_come_from_the_stored_result():
    storage = InMemoryStorage("study")
    entries = {"best": MODEL_ENTRY, "compact": None, "linear": None}
    entries["pareto_front"] = [MODEL_ENTRY | {"name": "size-17", "trial": 5}]
    storage.write({"result": entries | {"refit": True, "importance": {"trial": 1.0}, "consistency": None}})
    trial_numbers = {name: result.trial_number for name, result in get_model_results(storage).items()}
    assert trial_numbers == {"best": 3, "size-17": 5}
