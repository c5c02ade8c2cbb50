"""The report's summary in prose: the picked model's structure, its test error, and why it was selected."""

import math
from collections.abc import Iterator
from operator import itemgetter

from structsearch.formatting import format_count
from structsearch.messages import translate_message
from structsearch.pipeline.timeseries.baselines import list_baselines
from structsearch.report.data import ReportData
from structsearch.report.formatting import format_fixed, format_list, format_percent, format_significant, truncate_text
from structsearch.selection.rules import COMPACT_MAX_PARAMETERS, MAX_MARGIN, NEGLIGIBLE_ERROR
from structsearch.stored_keys import SerializedDict
from structsearch.study.headline import build_headline
from structsearch.study.messages import describe_level_steps
from structsearch.study.records import StudyState
from structsearch.study.summary import get_split, select_provisional_trials

EQUAL_ERROR_TOLERANCE = 0.01  # relative
FAR_BELOW_FACTOR, FAR_ABOVE_FACTOR = 20, 3  # beyond these ratios of two errors, no percentage is given
MAX_LISTED_LAYERS = 20
MAX_ERROR_MESSAGE_WIDTH = 500


def describe_task(data: ReportData) -> str:
    """Return text such as "y from 3 inputs"."""
    schema = data.schema
    sources = [format_count(len(schema.inputs), "input")] * bool(schema.inputs)
    if schema.series_spec:
        sources.append("its own past" if schema.series_spec.horizon else "the time")
    return f"{format_list(schema.targets.names)} from {format_list(sources)}"


def _describe_structure(data: ReportData, model_name: str) -> str:
    model_result, config = data.model_results[model_name], data.get_config(model_name)
    structure, layer_sizes = model_result.structure, model_result.hidden_layer_sizes
    size = format_count(model_result.parameter_count, "weight")
    if model_result.is_merged_by_gauge:
        return f"{'a ' * data.is_ensemble(model_name)}{structure}, with {size}, merged from each gauge’s own networks"
    if config and config.response_surface:
        return f"a response surface, stored as the network {structure} with {size}"
    if data.is_ensemble(model_name):
        return f"a {structure} networks, whose answers are averaged, with {size} in all"
    if not layer_sizes:
        return f"{structure}, with {size} and no hidden unit"
    if model_result.is_student:
        size += ", distilled from a larger model,"
    if config and config.cascade:
        return f"{structure}, with {size} and a cascade of {format_count(len(layer_sizes), 'hidden unit')}"
    if len(layer_sizes) == 1:
        return f"{structure}, with {size} and one hidden layer of {format_count(layer_sizes[0], 'unit')}"
    unit_counts = format_list(map(str, layer_sizes), MAX_LISTED_LAYERS)
    return f"{structure}, with {size} and hidden layers of {unit_counts} units"


def describe_picked_model(data: ReportData) -> str:
    noun = "model" if data.is_ensemble(data.pick) else "network"
    return f"The {data.pick} {noun} is {_describe_structure(data, data.pick)}."


def _describe_test_rows(data: ReportData) -> str:
    scoring, test_rows = data.metadata["scoring"], format_count(data.metadata["rows"]["test"], "row")
    if scoring == "folds":
        return "In repeats of the whole search, each scored on rows that it never saw,"
    if scoring == "test":
        return f"On the {test_rows} of the test table,"
    return {
        "time": f"On the latest {test_rows}, which the search never saw,",
        "group": f"On {test_rows} from groups that the search never saw,",
        "random": f"On {test_rows} that the search never saw,",
    }[get_split(data.storage)["kind"]]


def _compare_errors(error: float, baseline_error: float) -> str:
    if abs(error - baseline_error) <= EQUAL_ERROR_TOLERANCE * baseline_error:
        return "about the same as"
    direction = "below" if error < baseline_error else "above"
    if FAR_BELOW_FACTOR * error < baseline_error or FAR_ABOVE_FACTOR * baseline_error < error:
        return f"far {direction}"
    return f"{format_percent(abs(error / baseline_error - 1), 0)} {direction}"


def _describe_accuracy(data: ReportData, scores: SerializedDict, linear_scores: SerializedDict | None) -> str:
    majority_class = data.metadata["commonest"]
    baselines = [f"{format_percent(linear_scores['accuracy'])} for the linear network"] if linear_scores else []
    baselines.append(f"{format_percent(majority_class['accuracy'])} for always guessing “{majority_class['class']}”")
    accuracy = format_percent(scores["accuracy"])
    return f"it names the right class {accuracy} of the time, against {format_list(baselines)}."


def _describe_rmse(scores: SerializedDict, linear_scores: SerializedDict | None) -> str:
    has_several_targets = "by_target" in scores
    unit = " standard deviations of the targets" * has_several_targets
    subject = f"it has {_format_score(scores)}. Over all targets, its" if has_several_targets else "its"
    lower, upper = map(format_significant, scores["rmse_range"])
    r2_text = "" if scores["r2"] is None else f"; R²\u00a0{format_fixed(scores['r2'])}"
    text = f"{subject} RMS error is {format_significant(scores['rmse'])}{unit} (95% range {lower} to {upper}{r2_text})"
    if linear_scores is None:
        return f"{text}."
    comparison = _compare_errors(scores["rmse"], linear_scores["rmse"])
    return f"{text}, {comparison} the linear network’s {format_significant(linear_scores['rmse'])}."


def _describe_test_score(data: ReportData) -> str:
    picked, linear = data.picked_result, data.model_results["linear"]
    if picked.test_scores is None:
        return (
            "No rows were held out, so there is no independent score. The errors below took part in the choice, "
            "and may flatter it."
        )
    linear_scores = None if linear == picked else linear.test_scores
    if "accuracy" in picked.test_scores:
        return f"{_describe_test_rows(data)} {_describe_accuracy(data, picked.test_scores, linear_scores)}"
    return f"{_describe_test_rows(data)} {_describe_rmse(picked.test_scores, linear_scores)}"


def _format_score(scores: SerializedDict) -> str:
    if "accuracy" in scores:
        return f"an accuracy of {format_percent(scores['accuracy'])}"
    if by_target := scores.get("by_target"):
        errors = (
            f"{format_significant(target_scores['rmse'])} for {name}" for name, target_scores in by_target.items()
        )
        return f"an RMS error of {format_list(errors)}"
    return f"an RMS error of {format_significant(scores['rmse'])}"


def _describe_split(data: ReportData) -> Iterator[str]:
    """Yield why the rows of a table were not split at random, and the optimistic score of a random split."""
    split = get_split(data.storage)
    if split["kind"] == "random" or data.schema.series_spec:
        return
    yield f"The rows were split by {split['kind']}: {translate_message(split['reason'])}."
    if optimistic_scores := data.picked_result.random_split_scores:
        scope = "more rows of known groups" if split["kind"] == "group" else "rows between known ones"
        yield f"Validated on a random split it has {_format_score(optimistic_scores)}, which holds only for {scope}."


def describe_target_ranges(data: ReportData) -> Iterator[str]:
    targets = data.schema.targets
    for index, (name, (lower, upper)) in enumerate(zip(targets.names, targets.bounds, strict=False)):
        if index in targets.circular_indices:
            yield f"{name} is an angle, which wraps around from {upper:g} to {lower:g}."
        elif lower is not None and upper is not None:
            yield f"Predictions of {name} stay between {lower:g} and {upper:g}."
        elif lower is not None or upper is not None:
            yield f"Predictions of {name} are never {f'above {upper:g}' if lower is None else f'below {lower:g}'}."


def _describe_series_scores(series_result: SerializedDict) -> Iterator[str]:
    horizon = series_result["horizon"]
    if horizon:
        yield f"It is judged {format_count(horizon, 'step')} of {series_result['step']} ahead."
    comparison = "beats" if series_result["beats_persistence"] else "does not clearly beat"
    (name, scores), *other_baselines = list_baselines(series_result)
    yield f"It {comparison} {name}, which has {_format_score(scores)}."
    for name, scores in other_baselines:
        yield f"{name.capitalize()} has {_format_score(scores)}."
    yield from describe_level_steps(series_result)
    if series_result["one_step"] and horizon > 1:
        yield f"One step ahead it has {_format_score(series_result['one_step'])}."
    if recursive_scores := series_result["free_run"]:
        steps = format_count(recursive_scores["steps"], "step")
        caveat = "" if recursive_scores["held_out"] else ", on rows that it was trained on"
        yield f"Running {steps} on its own output it has {_format_score(recursive_scores)}{caveat}."


def _is_large_sample_only(data: ReportData) -> bool:
    """Whether the large-sample method selected the model, instead of the validation error."""
    return set(data.settings["strategy"]) == {"large-sample"}


def _describe_special_selection(data: ReportData, model_name: str) -> str | None:
    """Return the predicate that says how a model was selected, or None if `selection.rules` alone selected it."""
    config = data.get_config(model_name)
    if data.provenance.get("source_study"):
        return f"keeps the structure that the study “{data.provenance['source_study']}” selected"
    if _is_large_sample_only(data):
        return "is the answer of the large-sample method"
    if data.model_results[model_name].is_merged_by_gauge:
        return "was selected gauge by gauge, by the validation error on each gauge’s own rows"
    if config and config.response_surface:
        return "was selected because no network validated clearly better"
    return None


def _describe_selection(data: ReportData) -> Iterator[str]:
    shortlist, margin = data.cross_validation["finalists"], data.settings.get("margin")
    yield (
        f"The search tried {format_count(len(data.trials), 'candidate')}, and compared "
        f"{len(shortlist)} of them by cross-validation."
    )
    lowest_error = min(candidate["tested"] for candidate in shortlist)
    best, subject = data.model_results["best"], "This one" if data.pick == "best" else "The best model"
    if predicate := _describe_special_selection(data, "best"):
        yield f"{subject} {predicate}."
    elif lowest_error <= NEGLIGIBLE_ERROR * data.schema.targets.target_scale:
        yield f"{subject} is the smallest of those whose error is only rounding."
    elif margin is not None and math.isinf(margin):
        yield f"{subject} had the lowest combined error, E."
    elif not best.is_student and min(shortlist, key=itemgetter("tested"))["trial"] == best.trial_number:
        yield f"{subject} had the lowest validation error."
    else:
        margin_text = (
            f"one standard error (at most {format_percent(MAX_MARGIN, 0)})" if margin is None else f"{100 * margin:g}%"
        )
        within_margin = f"within {margin_text} of the lowest validation error"
        if best.is_student and margin is None:
            yield f"{subject} is the smallest distilled network {within_margin}."
        else:
            prefers_single = margin is None and "pareto_front" in data.result  # format 1 had no such preference
            rivals = "the directly trained networks" if prefers_single and not data.is_ensemble("best") else "those"
            yield f"{subject} had the lowest combined error, E, of {rivals} {within_margin}."
    if data.cross_validation["used_up"]:
        yield "The search ran out of structures to try."


def _describe_compact_model(data: ReportData) -> str:
    compact = data.model_results["compact"]
    size_limit = f" of up to {COMPACT_MAX_PARAMETERS:,} weights" * (compact.parameter_count <= COMPACT_MAX_PARAMETERS)
    rule = f"Among the single networks{size_limit}, it is the smallest whose estimated error is close to the lowest."
    rules = [] if _describe_special_selection(data, "compact") else [rule]
    if compact != data.picked_result:
        return " ".join([_describe_other_model(data, "compact"), *rules])
    sentences = ["It is also the compact network."] * (data.pick != "compact")
    return " ".join(sentences + rules)


def _describe_other_model(data: ReportData, model_name: str) -> str:
    test_scores = data.model_results[model_name].test_scores
    noun = "model" if data.is_ensemble(model_name) else "network"
    score = f" On the test rows it has {_format_score(test_scores)}." if test_scores else ""
    return f"The {model_name} {noun} is {_describe_structure(data, model_name)}.{score}"


def describe_result(data: ReportData) -> list[str]:
    """Return the paragraphs on the test score, the selection and the compact model."""
    score_sentences = [_describe_test_score(data), *_describe_split(data)]
    is_best = "best" in data.list_aliases(data.pick)
    if is_best and (series_result := data.result.get("series")):  # only `best` has these scores
        score_sentences += _describe_series_scores(series_result)
    selection = " ".join([*_describe_selection(data), *([] if is_best else [_describe_other_model(data, "best")])])
    paragraphs = [_describe_compact_model(data), selection]
    entry = next((point for point in data.result.get("pareto_front", ()) if point["name"] == data.pick), None)
    headline = " ".join(build_headline(data.pick, entry, data.metadata, data.settings))
    other_paragraphs = reversed(paragraphs) if data.pick == "best" else paragraphs
    return list(filter(None, [headline, " ".join(score_sentences), *other_paragraphs]))


def describe_unfinished_state(data: ReportData) -> str | None:
    """Return the state and progress of the study, or None if it is finished."""
    status, trials_text = data.status, format_count(len(data.trials), "trial")
    if status.state == StudyState.FINISHED:
        return None
    error_message = truncate_text(translate_message(status.error or ""), MAX_ERROR_MESSAGE_WIDTH).rstrip(".")
    text = {
        StudyState.RUNNING: f"This study is still running, with {trials_text} so far.",
        StudyState.STOPPED: f"This study is stopped, after {trials_text}.",
        StudyState.FAILED: f"This study failed after {trials_text}: {error_message}.",
    }[status.state]
    if data.result:
        return f"{text} The result below is from when it last finished."
    text += " No network has been chosen, or scored on held-out rows."
    if (best_trial := select_provisional_trials(data.storage).get("best")) is not None:
        validation_error = format_significant(best_trial.validation_error)
        text += f" The best trial so far is {best_trial.structure}, with a validation error of {validation_error}."
    return text


def describe_study(data: ReportData) -> list[str]:
    """Return the complete summary as paragraphs of plain text."""
    result_paragraphs = [describe_picked_model(data), *describe_result(data)] if data.result else []
    return list(filter(None, [describe_unfinished_state(data), *result_paragraphs]))
