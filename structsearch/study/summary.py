"""A study's result, trials and models, as functions of its storage.

Until a study has finished once, its models are provisional: selected from the trials by their screening errors.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from structsearch.errors import InputError
from structsearch.selection.rules import MAX_MARGIN, MODEL_NAMES, select_best, select_compact
from structsearch.selection.trial import LINEAR_TRIAL_NUMBER, Trial
from structsearch.selection.validation import ValidationResult
from structsearch.storage.base import StudyStateError, StudyStorage
from structsearch.stored_keys import SerializedDict
from structsearch.study.headline import build_headline
from structsearch.study.messages import Summary, build_summary_messages
from structsearch.study.records import ModelResult, get_status

if TYPE_CHECKING:
    from structsearch.model.model import Model

BASELINE_MODEL_NAME = "linear"
TRIAL_FIELDS = (
    *("number", "strategy", "parent", "state", "structure", "hidden", "weights", "trainer"),
    *("train", "check", "forecast", "E", "seconds", "activation", "encoding", "outcome"),
)
MAX_TRIAL_NUMBER_DIGITS = 12  # checked first, because int() raises on thousands of digits


def to_json_value(value: Any) -> Any:
    """Convert `value` to JSON types. A number that is not finite becomes None."""
    if isinstance(value, np.ndarray | np.generic):
        return to_json_value(value.tolist())
    if isinstance(value, dict):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _build_trial_record(trial: Trial) -> SerializedDict:
    config, errors = trial.config, trial.errors
    return {
        "number": trial.number,
        "strategy": trial.strategy,
        "parent": trial.parent,
        "state": str(trial.state),
        "structure": trial.structure,
        "hidden": trial.hidden_layer_sizes,
        "weights": trial.parameter_count,
        "trainer": config and config.trainer,
        "train": errors and errors.train,
        "check": errors and errors.check,
        "forecast": errors and errors.forecast,
        "E": errors and errors.composite,
        "seconds": trial.seconds,
        "activation": config and config.activation,
        "encoding": config and config.encoding,
        "outcome": str(trial.stop_reason),
    }


def list_trial_records(storage: StudyStorage) -> list[SerializedDict]:
    """Return the TRIAL_FIELDS of every trial, sorted by composite error, with the failed trials last."""
    trials = sorted(storage.trials, key=lambda trial: trial.errors.composite if trial.errors else math.inf)
    return to_json_value([_build_trial_record(trial) for trial in trials])


def select_provisional_trials(storage: StudyStorage) -> dict[str, Trial]:
    """Select a trial for each model name by its screening errors. The result is empty until a trial is complete."""
    trials, no_residuals = list(storage.trials), np.empty((0, 0))
    results = [
        ValidationResult(trial.number, trial.parameter_count, trial.errors, no_residuals, trial.config is not None)
        for trial in trials
        if trial.errors and trial.state == "complete" and not trial.is_teacher_only
    ]
    if not results:
        return {}
    margin = storage["settings"]["margin"]
    selected_trials = {
        "best": trials[select_best(results, MAX_MARGIN if margin is None else margin, 0.0).number],
        "compact": trials[select_compact(results, 0.0).number],
    }
    if trials[LINEAR_TRIAL_NUMBER].errors:
        selected_trials[BASELINE_MODEL_NAME] = trials[LINEAR_TRIAL_NUMBER]
    return selected_trials


def get_result(storage: StudyStorage) -> SerializedDict:
    """Return the document "result", or a provisional one in which a model that does not exist yet is None."""
    if stored_result := storage.get("result"):
        return stored_result
    entries = {
        name: ModelResult(
            trial_number=trial.number,
            structure=trial.structure,
            hidden_layer_sizes=trial.hidden_layer_sizes,
            parameter_count=trial.parameter_count,
            train_error=trial.errors.train,
            check_error=trial.errors.check,
            forecast_error=trial.errors.forecast,
            composite_error=trial.errors.composite,
            validation_error=trial.errors.validation,
        ).to_dict()
        for name, trial in select_provisional_trials(storage).items()
        if trial.errors
    }
    return dict.fromkeys(MODEL_NAMES) | entries | {"importance": {}, "consistency": None, "series": None}


def _get_model_entries(result: SerializedDict) -> dict[str, SerializedDict | None]:
    """Return the entries of MODEL_NAMES, then those of the other points of the Pareto front, by name."""
    points = {point["name"]: point for point in result.get("pareto_front", ())}
    return {name: result[name] for name in MODEL_NAMES} | points


def get_model_results(storage: StudyStorage) -> dict[str, ModelResult]:
    """Return the result of each selected model that exists, by name. A score that is not finite is None."""
    entries = _get_model_entries(get_result(storage))
    return {name: ModelResult.from_dict(to_json_value(entry)) for name, entry in entries.items() if entry}


def get_model_result(storage: StudyStorage, name: str) -> ModelResult:
    """Return the result of a point of the Pareto front. The study must have finished at least once."""
    if not storage.get("result"):
        raise StudyStateError(
            f"The study '{storage.name}' has no predictions until it is finished. Wait, or resume it."
        )
    results = get_model_results(storage)
    if name not in results:
        raise InputError(f"--pick cannot be '{name}' here. Choose a point of the Pareto front: {', '.join(results)}.")
    return results[name]


def get_large_sample_record(storage: StudyStorage) -> SerializedDict | None:
    records = (trial.attributes["large_sample"] for trial in storage.trials if "large_sample" in trial.attributes)
    return next(records, None)


def get_split(storage: StudyStorage) -> SerializedDict:
    """Return the "kind" of the study's split and the "reason" for it. In format 1 the settings alone decided."""
    if split := storage["outline"].get("split"):
        return split
    settings = storage["settings"]
    if settings["time_column"]:
        return {"kind": "time", "reason": f"--time-column '{settings['time_column']}'"}
    if settings["group"]:
        return {"kind": "group", "reason": f"--group '{settings['group']}'"}
    return {"kind": "random", "reason": "the rows were taken to be independent"}


def build_overview(storage: StudyStorage) -> SerializedDict:
    """Return a study's entry in `list --json`. For a finished study, this loads no trial."""
    metadata, status = storage["outline"], get_status(storage)
    overview = {
        "name": storage.name,
        "state": status.state.value,
        "task": metadata["task"],
        "targets": metadata["schema"]["targets"]["names"],
        "rows": metadata["rows"],
        "trials": storage.trial_count,
        "seconds": status.seconds,
        "created": storage["origin"]["created"],
        "progress": {"stage": status.stage, "done": status.fraction_done},
        "best": get_result(storage)["best"],
    }
    return to_json_value(overview)


def build_summary(storage: StudyStorage) -> Summary:
    """Return the document that `show --json` prints."""
    metadata, settings, stored_result = storage["outline"], storage["settings"], storage.get("result")
    details = {
        "inputs": [column["name"] for column in metadata["schema"]["inputs"]],
        "ignored": metadata["ignored"],
        "large_sample": get_large_sample_record(storage),
        "classes": metadata["schema"]["targets"]["classes"],
        "commonest": metadata["commonest"],
        "scoring": metadata["scoring"],
        "split": get_split(storage),
        "outliers": metadata.get("outliers", []),
        "refit": (stored_result or {}).get("refit", settings["refit"]) and metadata["scoring"] == "holdout",
        "strategies": settings["strategy"],
        "provisional": stored_result is None,
        "used_up": (storage.get("finals") or {}).get("used_up", False),
        "error": get_status(storage).error,
        "source": metadata["source"],
        "notes": metadata["notes"],
        "metric": settings.get("metric"),
        "headline": build_headline("best", to_json_value((stored_result or {}).get("best")), metadata, settings),
    }
    summary = to_json_value(
        {"pareto_front": [], "baselines": {}} | build_overview(storage) | get_result(storage) | details
    )
    return summary | {"remarks": build_summary_messages(summary)}


def get_trial(storage: StudyStorage, pick: str | int) -> Trial:
    """Return the trial that `pick` identifies: the name of a selected model, or a trial number."""
    entries, pick, trial_count = _get_model_entries(get_result(storage)), str(pick), len(storage.trials)
    if pick in entries:
        if (entry := entries[pick]) is None:
            raise StudyStateError(f"The study '{storage.name}' has no network yet. Wait for it, or resume it.")
        return storage.trials[ModelResult.from_dict(entry).trial_number]
    if not pick.isdecimal() or len(pick) > MAX_TRIAL_NUMBER_DIGITS or int(pick) >= trial_count:
        numbers = f"a trial's number from 0 to {trial_count - 1}" if trial_count else "a trial's number"
        raise InputError(f"--pick cannot be '{pick}'. Choose {', '.join(entries)}, or {numbers}.")
    return storage.trials[int(pick)]


def load_model(storage: StudyStorage, pick: str | int = "best") -> Model:
    """Load a selected model with its final weights, or a trial's network with its weights from screening."""
    from structsearch.data.schema import Schema
    from structsearch.model.factory import build_model
    from structsearch.model.serialization import model_from_dict

    if (result := storage.get("result")) and pick in _get_model_entries(result):
        return model_from_dict(storage[f"model/{pick}"])
    trial = get_trial(storage, pick)
    predictor = storage.load_predictor(trial.number)
    if predictor is None:
        raise InputError(f"Trial {trial.number} has no network, because it failed: {trial.stop_reason}")
    return build_model(Schema.from_dict(storage["outline"]["schema"]), predictor)
