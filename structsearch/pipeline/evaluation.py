"""Builds the documents of a finished study: its models, their scores, and each row's prediction."""

from dataclasses import replace

import numpy as np

from structsearch.data.splits import Split
from structsearch.data.timeseries.spec import TimeSeriesSpec
from structsearch.metrics import compute_consistency
from structsearch.model.importance import compute_importance
from structsearch.model.input_selection import remove_unused_inputs
from structsearch.model.model import Model
from structsearch.model.serialization import model_to_dict
from structsearch.model.support import Support
from structsearch.model.timeseries.model import TimeSeriesModel
from structsearch.pipeline.calibration import build_calibrated_model
from structsearch.pipeline.model_evaluation import ModelEvaluation
from structsearch.pipeline.response_surfaces import is_designed_surface, name_aliased_terms
from structsearch.pipeline.row_scores import score_rows, score_test_rows
from structsearch.pipeline.timeseries.calibration import calibrate_series_model
from structsearch.pipeline.timeseries.evaluation import compute_interval_scales, evaluate_series, find_previous_readings
from structsearch.pipeline.timeseries.regression_baseline import predict_hst
from structsearch.preparation.problem import Problem
from structsearch.selection.limits import find_source_column
from structsearch.selection.rules import MODEL_NAMES
from structsearch.stored_keys import SerializedDict

SERIES_INTERVAL_LEVEL = 0.9  # of the stored intervals along a series
MAX_CONSISTENCY_ROWS = 5000
REFIT_PROBE_ROWS = 20
ROLE_NAMES = ("train", "check", "forecast", "test")


def build_result_documents(
    problem: Problem,
    screening_split: Split,
    evaluations: dict[str, ModelEvaluation],
    support: Support,
    removes_unused_inputs: bool = False,
) -> dict[str, SerializedDict]:
    """Return the documents "result" and "rows", and "model/NAME" and "predictions/NAME" for each model."""
    schema, best = problem.schema, evaluations["best"]
    models = {
        evaluation: replace(build_calibrated_model(problem, evaluation), support=support)
        for evaluation in dict.fromkeys(evaluations.values())
    }
    best_model = models[best]
    summaries = {  # each model's schema has its own decision rule
        evaluation: _summarize_model(replace(problem, schema=model.schema), evaluation)
        for evaluation, model in models.items()
    }
    result: SerializedDict = {name: summaries[evaluations[name]] for name in MODEL_NAMES}
    result["pareto_front"] = _list_front(problem, evaluations, summaries)
    result["refit"] = _was_refitted(problem, best)
    result["importance"] = compute_importance(schema, best_model.predictor, problem.search_dataset.x)
    result["consistency"] = _compute_split_consistency(problem, screening_split)
    result["series"] = schema.series_spec and evaluate_series(problem, schema.series_spec, best_model, best)
    if schema.series_spec and not schema.targets.classes:
        result["baselines"] = _score_series_baselines(problem, schema.series_spec, best)
    documents = {"result": result, "rows": _collect_row_predictions(problem, screening_split, best, best_model)}
    if removes_unused_inputs:
        models = {key: remove_unused_inputs(model, problem.full_dataset) for key, model in models.items()}
    for name, evaluation in evaluations.items():
        documents[f"model/{name}"] = model_to_dict(models[evaluation])
        documents[f"predictions/{name}"] = {
            "validation_row_indices": evaluation.fold_row_indices,
            "validation": evaluation.fold_predictions,
            "test_row_indices": evaluation.test_row_indices,
            "test": evaluation.test_predictions,
        }
    return documents


def _list_front(
    problem: Problem, evaluations: dict[str, ModelEvaluation], summaries: dict[ModelEvaluation, SerializedDict]
) -> list[SerializedDict]:
    """Return the Pareto front by ascending size. A network that has several names is listed under each."""
    points = []
    for name, evaluation in sorted(
        evaluations.items(), key=lambda item: (item[1].predictor.network.parameter_count, item[0] == "best")
    ):
        sources = {find_source_column(problem.full_dataset, column) for column in evaluation.predictor.encoding.columns}
        inputs = [column.name for index, column in enumerate(problem.schema.inputs) if index in sources]
        point = {"name": name, "inputs": inputs, "validation_error": evaluation.errors.validation}
        points.append(point | summaries[evaluation])
    return points


def _summarize_model(problem: Problem, evaluation: ModelEvaluation) -> SerializedDict:
    network, errors, validation_scores = evaluation.predictor.network, evaluation.errors, None
    if not len(evaluation.test_row_indices):
        row_indices, first_indices = np.unique(evaluation.fold_row_indices, return_index=True)
        validation_scores = score_rows(problem, row_indices, evaluation.fold_predictions[first_indices])
    return {
        "trial": evaluation.trial.number,
        "structure": evaluation.predictor.structure,
        "hidden": list(network.hidden_layer_sizes),
        "weights": network.parameter_count,
        "train": errors.train,
        "check": errors.check,
        "forecast": errors.forecast,
        "E": errors.composite,
        "test": score_test_rows(problem, evaluation.test_row_indices, evaluation.test_predictions),
        "validation": validation_scores,
        "decision_weights": list(problem.schema.targets.decision_weights) or None,
        "random_split": evaluation.random_split and score_rows(problem, *evaluation.random_split),
        "distilled": evaluation.is_student,
        "merged_by_gauge": evaluation.forward_predictions is not None,
        "leave_one_out": not evaluation.is_student
        and is_designed_surface(problem.search_dataset, evaluation.trial.config),
        "aliased_terms": name_aliased_terms(problem.schema, problem.search_dataset, evaluation),
    }


def _score_series_baselines(problem: Problem, spec: TimeSeriesSpec, evaluation: ModelEvaluation) -> SerializedDict:
    """Return the scores of the HST regression and of the previous reading on the test rows, if there are any."""
    row_indices = np.sort(evaluation.test_row_indices)
    if not len(row_indices):
        return {}
    return {
        "hst": score_test_rows(problem, row_indices, predict_hst(problem, row_indices)),
        "previous_reading": score_test_rows(problem, row_indices, find_previous_readings(problem, spec, row_indices)),
    }


def _was_refitted(problem: Problem, evaluation: ModelEvaluation) -> bool:
    """Whether the final weights differ from the scored ones. A time limit or a failed refit leaves them unchanged."""
    if evaluation.scored_predictor is None:
        return False
    x = problem.full_dataset.x[evaluation.test_row_indices[:REFIT_PROBE_ROWS]]
    return not np.array_equal(evaluation.scored_predictor.predict(x), evaluation.predictor.predict(x))


def _collect_row_predictions(
    problem: Problem, screening_split: Split, evaluation: ModelEvaluation, model: Model
) -> SerializedDict:
    """Return each row's role in the screening split, and its out-of-sample prediction where there is one."""
    dataset = problem.full_dataset
    roles = np.full(len(dataset), ROLE_NAMES.index("train"), np.int8)
    roles[screening_split.check_indices] = ROLE_NAMES.index("check")
    roles[screening_split.forecast_indices] = ROLE_NAMES.index("forecast")
    roles[problem.search_row_count :] = ROLE_NAMES.index("test")
    predicted, is_out_of_sample = np.empty_like(dataset.y), np.zeros(len(dataset), bool)
    for row_indices, values in (
        (evaluation.fold_row_indices, evaluation.fold_predictions),
        (evaluation.test_row_indices, evaluation.test_predictions),
    ):
        predicted[row_indices], is_out_of_sample[row_indices] = values, True
    predicted[~is_out_of_sample] = evaluation.predictor.predict(dataset.x[~is_out_of_sample], np.float32)
    document = {"role_names": list(ROLE_NAMES), "roles": roles, "predicted": predicted, "unseen": is_out_of_sample}
    if isinstance(model, TimeSeriesModel) and model.intervals:
        model = calibrate_series_model(problem, evaluation, model, may_use_holdout=False)  # so that the band tests them
        assert model.intervals is not None
        half_widths = model.intervals.compute_half_widths(dataset.x, predicted, SERIES_INTERVAL_LEVEL)
        half_widths = half_widths * compute_interval_scales(problem, model)
        document |= {"level": SERIES_INTERVAL_LEVEL, "half_widths": half_widths}
    return document


def _compute_split_consistency(problem: Problem, split: Split) -> dict[str, dict[str, float]]:
    """Compare the parts of `split` on the user's own columns, without the features that a series derives."""
    dataset, input_count = problem.search_dataset, len(problem.schema.inputs)
    parts = (split.training_indices, split.check_indices, split.forecast_indices)
    subsamples = (indices[:: 1 + len(indices) // MAX_CONSISTENCY_ROWS] for indices in parts)
    training, check, forecast = (
        np.hstack([dataset.x[indices, :input_count], dataset.y[indices]]) for indices in subsamples
    )
    return {"check": compute_consistency(training, check), "forecast": compute_consistency(training, forecast)}
