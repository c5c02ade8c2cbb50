"""Selects a candidate's columns or features by their contributions to a cheap proxy network."""

from dataclasses import replace

import numpy as np

from structsearch.data.encoding import Encoding
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.fitter import CandidateFitter
from structsearch.network.network import Network, build_layered_network
from structsearch.training.weight_pruning import compute_contributions

PROXY_CONFIG = CandidateConfig(
    trainer="adam",
    activation="relu",
    hidden_layer_sizes=(32,),
    max_epochs=25,
    batch_size=64,
    learning_rate=0.015,
    group_lasso=0.3,
)
PROXY_MAX_SAMPLES_SEEN = 150_000
LARGE_BATCH_MIN_ROWS, LARGE_BATCH_SIZE = 5000, 256


def make_proxy_config(config: CandidateConfig, row_count: int) -> CandidateConfig:
    """Return the configuration of a network that is cheap, and good enough to rank the inputs."""
    if config.is_minibatch and config.selected_column_count:
        return replace(config.shorten_for_warm_start(), warm_start=False)
    return replace(
        PROXY_CONFIG,
        batch_size=PROXY_CONFIG.batch_size if row_count < LARGE_BATCH_MIN_ROWS else LARGE_BATCH_SIZE,
        max_samples_seen=min(config.max_samples_seen or PROXY_MAX_SAMPLES_SEEN, PROXY_MAX_SAMPLES_SEEN),
    )


def select_features(fitter: CandidateFitter) -> CandidateFitter:
    """Return a fitter on the columns or features that the configuration selects; `fitter` itself if that is all."""
    config, loop, features = fitter.config, fitter.loop, fitter.preprocessor.encoding.features
    if not (config.selected_column_count or 0 < config.selected_feature_count < len(features)):
        return fitter
    data = loop.training_data
    proxy_config = make_proxy_config(config, data.row_count)
    proxy = build_layered_network(
        len(data.inputs), proxy_config.hidden_layer_sizes, len(data.targets), proxy_config.activation
    )
    proxy = fitter.train(loop.initialize(proxy, proxy_config), proxy_config)
    feature_columns = np.array([feature.column for feature in features])
    groups = feature_columns if config.selected_column_count else np.arange(len(features))
    ranking = np.argsort(-compute_contributions(proxy, data.inputs, groups, loop.rng), kind="stable")
    selected_groups = ranking[np.isin(ranking, groups)][: config.selected_column_count or config.selected_feature_count]
    encoding = Encoding(tuple(features[index] for index in np.flatnonzero(np.isin(groups, selected_groups))))
    preprocessor = replace(fitter.preprocessor, encoding=encoding)
    reduced = CandidateFitter(config, fitter.dataset, fitter.split, loop.rng, loop.deadline, preprocessor=preprocessor)
    reduced.loop.cost += loop.cost
    return reduced


def fit_with_feature_selection(fitter: CandidateFitter) -> tuple[CandidateFitter, Network]:
    """Return the configuration's trained network, and the fitter whose features it reads."""
    fitter = select_features(fitter)
    return fitter, fitter.fit_network()
