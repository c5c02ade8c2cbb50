"""Converts a trial for Optuna: the composite error E is its value, and its config's stored keys are the parameters."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from structsearch.data.encoding import ENCODINGS
from structsearch.network.activations import HIDDEN_ACTIVATIONS
from structsearch.selection.trial import Trial
from structsearch.strategies import STRATEGY_NAMES
from structsearch.training.initializers import INITIALIZERS
from structsearch.training.trainers import TRAINERS

NUMBER_ATTRIBUTE = "structsearch_trial"
TRIAL_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
PARAMETER_CHOICES: dict[str, tuple[Any, ...]] = {
    "strategy": ("linear", *STRATEGY_NAMES),
    "trainer": tuple(TRAINERS),
    "activation": tuple(HIDDEN_ACTIVATIONS),
    "init": tuple(INITIALIZERS),
    "encoding": tuple(ENCODINGS),
    **dict.fromkeys(("direct", "cascade", "log_target"), (False, True)),
}
PARAMETER_RANGES: dict[str, tuple[float, float, bool]] = {  # low, high, and whether the scale is logarithmic
    "layers": (0, 8, False),
    "hidden_units": (0, 2048, False),
    "epochs": (1, 100_000, True),
    "rate": (1e-5, 1.0, True),
    "decay": (1e-8, 1000.0, True),
    "dropout": (0.0, 1.0, False),
    "noise": (0.0, 1.0, False),
    "bins": (1, 256, True),
    "components": (1, 1024, True),
    "inputs": (1, 1024, True),
    "keep": (1, 100_000, True),
}
COUNT_PARAMETERS = ("layers", "hidden_units")  # for any other parameter, zero means that it is not used


def get_source_number(copy: FrozenTrial) -> int | None:
    """Return the number of the trial that `copy` was made from; None for a trial that Optuna's own tools added."""
    is_format_1_copy = "structure" in copy.user_attrs and "strategy" in copy.params
    return copy.user_attrs.get(NUMBER_ATTRIBUTE, copy.number if is_format_1_copy else None)


def build_frozen_trial(trial: Trial, completed_at: float, existing: Mapping[str, BaseDistribution]) -> FrozenTrial:
    """Return Optuna's form of `trial`, which ended at the POSIX time `completed_at`.

    Optuna refuses to change a parameter's choices or scale within a study. A value that does not suit the study's
    `existing` distribution of that name is stored as a user attribute instead.
    """
    attributes: dict[str, Any] = {NUMBER_ATTRIBUTE: trial.number, "structure": trial.structure}
    attributes["weights"] = int(trial.parameter_count)
    if trial.errors:
        attributes |= {
            "train": float(trial.errors.train),
            "check": float(trial.errors.check),
            "forecast": float(trial.errors.forecast),
        }
    else:
        attributes["error"] = trial.stop_reason
    parameters, distributions = {}, {}
    for name, value, distribution in _iterate_parameters(trial):
        if compatible := _make_compatible(distribution, existing.get(name, distribution), value):
            parameters[name], distributions[name] = value, compatible
        else:
            attributes[name] = value
    copy = create_trial(
        state=TRIAL_STATES[trial.state],
        value=trial.errors.composite if trial.errors else None,
        params=parameters,
        distributions=distributions,
        user_attrs=attributes,
    )
    copy.datetime_complete = datetime.fromtimestamp(completed_at)  # Optuna takes local time, and stores UTC
    copy.datetime_start = datetime.fromtimestamp(completed_at - trial.seconds)
    return copy


def _iterate_parameters(trial: Trial) -> Iterator[tuple[str, Any, BaseDistribution]]:
    values: dict[str, Any] = {
        "strategy": trial.strategy,
        "layers": len(trial.hidden_layer_sizes),
        "hidden_units": sum(trial.hidden_layer_sizes),
    }
    values |= trial.config.to_dict() if trial.config else {}
    for name, choices in PARAMETER_CHOICES.items():
        if values.get(name) in choices:
            yield name, choices[choices.index(values[name])], CategoricalDistribution(tuple(dict.fromkeys(choices)))
    for name, (low, high, log) in PARAMETER_RANGES.items():
        if values.get(name) or name in COUNT_PARAMETERS:
            number_type: Any = type(low)
            value = number_type(values[name])
            distribution_type: Any = IntDistribution if number_type is int else FloatDistribution
            yield name, value, distribution_type(min(low, value), max(high, value), log=log)


def _make_compatible(distribution: Any, existing: Any, value: Any) -> BaseDistribution | None:
    if isinstance(existing, CategoricalDistribution):
        return existing if value in existing.choices else None
    return distribution if type(existing) is type(distribution) and existing.log == distribution.log else None
