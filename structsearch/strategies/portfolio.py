"""`starters`: a fixed portfolio of configurations, taken first from the list with the lowest error on this table.

It also proposes variants of the best trials: whitened, scaled up, and with `log_target` toggled.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from structsearch.fitting.config import CandidateConfig
from structsearch.selection.rules import COMPACT_MAX_PARAMETERS
from structsearch.selection.trial import LINEAR_TRIAL_NUMBER, Trial
from structsearch.strategies.base import ProposalContext
from structsearch.strategies.config_factory import (
    LARGE_BUDGET_FRACTION,
    MIN_EPOCH_FRACTION,
    MINIBATCH_CONFIG,
    SECOND_ORDER_CONFIG,
    ConfigFactory,
)
from structsearch.strategies.portfolio_configs import PORTFOLIO, REFERENCE_ROW_COUNT, PortfolioEntry
from structsearch.strategies.task import Task
from structsearch.training.stopping import StopReason

BUDGET_FRACTION = 0.14
FEW_FOLDS_BUDGET_FRACTION = 0.22  # fewer folds give an ensemble fewer networks anyway, so each may cost more
FEW_FOLDS_LIMIT = 5
SINGLE_SPLIT_MINIBATCH_FRACTION, SINGLE_SPLIT_SECOND_ORDER_FRACTION = 0.6, 0.15  # their networks are the final ones
ERROR_PENALTY_PER_ENTRY = 0.025  # each entry taken from a list raises that list's error by this fraction

# Scaling an entry to the table.
SIZE_SCALE_EXPONENT = 0.35  # on the row count, relative to REFERENCE_ROW_COUNT
WIDTH_FACTORS = (4.0, 3.0, 2.0, 1.5, 1.0, 0.75, 0.5)
BIN_SCALE_EXPONENT = 0.25  # on the size scale
MIN_BIN_COUNT = 2
MIN_ROWS_PER_BIN = 8
MAX_BIN_FEATURES = 250  # that binning may add at REFERENCE_ROW_COUNT
MAX_EMBEDDED_FEATURES = 600  # likewise, where only an embedding reads them
MAX_BIN_FEATURE_SCALE = 2
FULL_DECAY_ROW_COUNT, MIN_DECAY_FACTOR = 5000, 0.25  # see `_scale_weight_decay`
MIN_SELECTED_FEATURES = 10
MIN_PROJECTED_FEATURES = 12

# Variants of the best trials.
TOP_TRIAL_COUNT = 8
LOG_TARGET_VARIANT_COUNT = 2
MAX_NOISELESS_ERROR_RATIO = 0.03  # to the linear model's error
MIN_ENTRIES_BEFORE_SCALING = 5  # until then, another entry is more likely to help than a larger network
MAX_SCALABLE_ERROR_RATIO = 0.6  # to the linear model's error
MIN_SCALABLE_TRAINING_ERROR_RATIO = 0.6  # to the validation error; a lower ratio means overfitting
SCALED_WIDTH_FACTOR = 1.4
SCALED_EPOCH_FACTOR = 2
MAX_SCALED_EPOCHS = 400


def _scale_bin_count(factory: ConfigFactory, bin_count: int, size_scale: float, max_feature_count: int) -> int:
    max_bin_count = max(MIN_BIN_COUNT, factory.screening_row_count // MIN_ROWS_PER_BIN)
    bin_count = int(min(bin_count * size_scale**BIN_SCALE_EXPONENT, max_bin_count))
    binned_config = replace(SECOND_ORDER_CONFIG, encoding="piecewise", bin_count=bin_count)
    added_count = factory.count_features(binned_config) - factory.count_features()
    max_added_count = int(max_feature_count * min(size_scale, MAX_BIN_FEATURE_SCALE))
    if added_count <= max_added_count:
        return bin_count
    return max(MIN_BIN_COUNT, bin_count * max_added_count // added_count)


def _scale_weight_decay(factory: ConfigFactory, weight_decay: float) -> float:
    """The decay acts at each step, and an epoch's steps grow with the root of the rows. So a large table gets less."""
    factor = np.clip(math.sqrt(FULL_DECAY_ROW_COUNT / len(factory.dataset)), MIN_DECAY_FACTOR, 1)
    return round(weight_decay * float(factor), 3)


def _limit_to_compact_size(factory: ConfigFactory, config: CandidateConfig) -> CandidateConfig:
    """Select as many features as fit into COMPACT_MAX_PARAMETERS, unless fewer than MIN_SELECTED_FEATURES remain."""
    excess_count = factory.count_parameters(config) - COMPACT_MAX_PARAMETERS
    feature_count = factory.count_features(config) - math.ceil(excess_count / config.hidden_layer_sizes[0])
    if excess_count > 0 and feature_count >= MIN_SELECTED_FEATURES:
        return factory.apply_user_overrides(replace(config, selected_feature_count=feature_count))
    return config


def _adapt_fields(context: ProposalContext, entry: PortfolioEntry, size_scale: float) -> dict[str, Any]:
    """Return the entry's overrides, with the decay, the bins and the projection adapted to the table."""
    fields = entry.overrides
    if entry.is_minibatch:
        weight_decay = (vars(MINIBATCH_CONFIG) | fields)["weight_decay"]
        fields = fields | {"weight_decay": _scale_weight_decay(context.factory, weight_decay)}
    if "bin_count" in fields:
        max_feature_count = MAX_EMBEDDED_FEATURES if "embedding_size" in fields else MAX_BIN_FEATURES
        bin_count = _scale_bin_count(context.factory, fields["bin_count"], size_scale, max_feature_count)
        return fields | {"encoding": "piecewise", "bin_count": bin_count}
    if "component_count" in fields and context.factory.count_features() < MIN_PROJECTED_FEATURES:
        return fields | {"component_count": 0, "whiten": False}
    if "component_count" not in fields and not entry.is_minibatch:
        return fields | {"component_count": context.default_component_count}
    return fields


def _make_entry_config(context: ProposalContext, entry: PortfolioEntry, log_target: bool) -> CandidateConfig | None:
    """Return the widest form of `entry` that suits the row count, and keeps its trainer and most of its epochs.

    If the budget allows no such form, return the narrowest one that it allows at all.
    """
    factory = context.factory
    relative_row_count = len(factory.dataset) / REFERENCE_ROW_COUNT if entry.scales_with_rows else 1.0
    size_scale = float(np.clip(relative_row_count**SIZE_SCALE_EXPONENT, 1, max(WIDTH_FACTORS)))
    fields = {"log_target": log_target} | _adapt_fields(context, entry, size_scale)
    make_config = factory.make_minibatch_config if entry.is_minibatch else factory.make_second_order_config
    base_config = MINIBATCH_CONFIG if entry.is_minibatch else SECOND_ORDER_CONFIG
    min_epochs = MIN_EPOCH_FRACTION * fields.get("max_epochs", base_config.max_epochs)
    budget_fraction = FEW_FOLDS_BUDGET_FRACTION if len(factory.fold_row_counts) < FEW_FOLDS_LIMIT else BUDGET_FRACTION
    if factory.is_single_split:
        budget_fraction = SINGLE_SPLIT_MINIBATCH_FRACTION if entry.is_minibatch else SINGLE_SPLIT_SECOND_ORDER_FRACTION
    fallback_config = None
    for width_factor in (factor for factor in WIDTH_FACTORS if factor <= size_scale):
        layer_sizes = tuple(round(size * width_factor) for size in entry.hidden_layer_sizes)
        config = make_config(layer_sizes, budget_fraction, **fields)
        if config is None:
            continue
        if entry.is_minibatch and not entry.scales_with_rows:
            config = _limit_to_compact_size(factory, config)
        has_intended_trainer = factory.settings.trainer or config.is_minibatch == entry.is_minibatch
        if has_intended_trainer and config.max_epochs >= min_epochs:
            return config
        fallback_config = config
    return fallback_config


def _get_linear_error(context: ProposalContext) -> float:
    return context.trials[LINEAR_TRIAL_NUMBER].validation_error


def _select_top_trials(context: ProposalContext, count: int) -> list[tuple[Trial, CandidateConfig]]:
    """Return the first `count` unpruned, layered networks among the TOP_TRIAL_COUNT best trials."""
    return [
        (trial, config)
        for trial, config in context.ranked_trials[:TOP_TRIAL_COUNT]
        if config.hidden_layer_sizes
        and not (config.cascade or config.target_parameter_count or config.initial_layer_sizes)
    ][:count]


def _is_underfit(context: ProposalContext, trial: Trial, config: CandidateConfig) -> bool:
    """A network that hardly improves on the linear model is limited by noise, and does not count as underfit."""
    return (
        trial.errors is not None
        and trial.errors.train > MIN_SCALABLE_TRAINING_ERROR_RATIO * trial.validation_error
        and (trial.stop_reason == StopReason.MAX_EPOCHS or not config.is_minibatch)
        and trial.validation_error < MAX_SCALABLE_ERROR_RATIO * _get_linear_error(context)
    )


def _propose_scaled_variant(context: ProposalContext) -> Iterator[Task]:
    """If the best trial is underfit, propose it wider and with more epochs, or else only with more epochs."""
    for trial, config in _select_top_trials(context, 1):
        if not _is_underfit(context, trial, config):
            continue
        longer_config = replace(
            config,
            max_epochs=min(SCALED_EPOCH_FACTOR * config.max_epochs, MAX_SCALED_EPOCHS),
            tolerance=config.tolerance / SCALED_EPOCH_FACTOR,
            max_samples_seen=0,
        )
        wider_sizes = tuple(round(SCALED_WIDTH_FACTOR * size) for size in config.hidden_layer_sizes)
        for variant in (replace(longer_config, hidden_layer_sizes=wider_sizes), longer_config):
            adapted = context.factory.adapt_config(variant, LARGE_BUDGET_FRACTION)
            if adapted and adapted.trainer == config.trainer and adapted.max_epochs >= config.max_epochs:
                yield context.make_task(adapted, trial)
                break


def _propose_whitened_variant(context: ProposalContext) -> Iterator[Task]:
    """Whiten the best trial's inputs if there is almost no noise, since low-variance directions then matter too."""
    for trial, config in _select_top_trials(context, 1):
        if not config.is_minibatch and trial.validation_error < MAX_NOISELESS_ERROR_RATIO * _get_linear_error(context):
            component_count = config.component_count or context.factory.count_features(config)
            variant = replace(config, component_count=component_count, whiten=True)
            if adapted := context.factory.adapt_config(variant, LARGE_BUDGET_FRACTION):
                yield context.make_task(adapted, trial)


def _propose_log_target_variants(context: ProposalContext) -> Iterator[Task]:
    """For a skewed target, propose the best trials with `log_target` toggled."""
    if not context.factory.is_target_skewed:
        return
    for trial, config in _select_top_trials(context, LOG_TARGET_VARIANT_COUNT):
        variant = replace(config, log_target=not config.log_target)
        if adapted := context.factory.adapt_config(variant, LARGE_BUDGET_FRACTION):
            yield context.make_task(adapted, trial)


def propose_tasks(context: ProposalContext) -> Iterator[Task]:
    # The stored attribute "starter" holds an entry's list name and its index in that list.
    entry_errors = {
        tuple(trial.attributes["starter"]): trial.validation_error
        for trial in context.strategy_trials
        if "starter" in trial.attributes
    }
    pending_indices = {
        list_name: deque(index for index in range(len(entries)) if (list_name, index) not in entry_errors)
        for list_name, entries in PORTFOLIO.items()
    }
    lowest_errors = {
        list_name: min((error for (name, _), error in entry_errors.items() if name == list_name), default=0.0)
        for list_name in PORTFOLIO
    }
    log_target = bool(context.ranked_trials) and context.ranked_trials[0][1].log_target
    tried_configs = {trial.config for trial in context.trials}

    def compute_penalized_error(list_name: str) -> tuple[float, int]:
        used_count = len(PORTFOLIO[list_name]) - len(pending_indices[list_name])
        return lowest_errors[list_name] * (1 + ERROR_PENALTY_PER_ENTRY * used_count), used_count

    yield from _propose_whitened_variant(context)
    if len(entry_errors) >= MIN_ENTRIES_BEFORE_SCALING:
        yield from _propose_scaled_variant(context)
    yield from _propose_log_target_variants(context)
    while list_names := [name for name in PORTFOLIO if pending_indices[name]]:
        list_name = min(list_names, key=compute_penalized_error)
        index = pending_indices[list_name].popleft()
        config = _make_entry_config(context, PORTFOLIO[list_name][index], log_target)
        if config and config not in tried_configs:
            yield context.make_task(config, starter=[list_name, index])
