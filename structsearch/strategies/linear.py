"""The network without hidden units: every search's first candidate, and the baseline of its result."""

import math
from dataclasses import replace

from structsearch.fitting.config import CandidateConfig
from structsearch.strategies.config_factory import ConfigFactory
from structsearch.training.trainers import TRAINERS

BUDGET_FRACTION = 0.04
MAX_EPOCHS = 12
TOLERANCE = 1e-4
MAX_FEATURES_PER_ROW = 2  # with more, as many principal components as rows fit equally well at a far lower cost
FALLBACK_LEARNING_RATE = 0.02
MIN_FALLBACK_SAMPLES_SEEN = 200_000


def make_linear_config(factory: ConfigFactory) -> CandidateConfig:
    """Return the configuration of ridge or logistic regression.

    The user's trainer applies only if it is second-order: an unconverged baseline would overstate the others' gains.
    """
    settings, row_count = factory.settings, factory.screening_row_count
    default_factory = factory.with_settings(trainer=None, init=None, stop=None)
    max_feature_count = (settings.max_weights or math.inf) / factory.output_count - 1
    selected_feature_count = int(max_feature_count) if max_feature_count < factory.count_features() else 0
    has_second_order_trainer = settings.trainer and TRAINERS[settings.trainer].kind == "second-order"
    component_count = row_count if factory.count_features() > MAX_FEATURES_PER_ROW * row_count else 0
    if selected_feature_count:
        base = make_linear_config(factory.with_settings(max_weights=None, max_inputs=None))
        selected_feature_count = min(selected_feature_count, settings.max_inputs or selected_feature_count)
        columns = base.columns and tuple(sorted({*base.columns, *base.trend_columns}))
        return replace(
            base, selected_feature_count=selected_feature_count, component_count=0, columns=columns, trend_columns=()
        )
    for current_factory in (factory, default_factory) if has_second_order_trainer else (default_factory,):
        config = current_factory.make_second_order_config(
            (), BUDGET_FRACTION, max_epochs=MAX_EPOCHS, tolerance=TOLERANCE, component_count=component_count
        )
        if config:
            return config
    fallback_config = CandidateConfig(
        trainer="adam",
        max_epochs=MAX_EPOCHS,
        learning_rate=FALLBACK_LEARNING_RATE,
        batch_size=factory.batch_size,
        max_samples_seen=max(MIN_FALLBACK_SAMPLES_SEEN, len(factory.dataset)),
    )
    return default_factory.apply_user_overrides(fallback_config)
