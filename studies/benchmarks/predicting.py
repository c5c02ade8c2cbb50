"""`Model.predict` against a scikit-learn pipeline with the same weights.

    python -m studies.benchmarks.predicting

Times are the minimum CPU times of several runs, with one BLAS thread.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from structsearch.data.encoding import Encoding, Feature
from structsearch.data.schema import Column, Schema
from structsearch.data.targets import Targets
from structsearch.model.model import Model
from structsearch.model.predictor import Predictor
from structsearch.network.network import Block, Network
from studies.benchmarks.timing import measure_min_seconds

NETWORKS = (((10,), "tanh"), ((30, 15), "tanh"), ((96,), "relu"), ((64, 64), "relu"))


def build_equivalent_models(
    frame: pd.DataFrame, hidden_layer_sizes: tuple[int, ...], activation: str
) -> tuple[Pipeline, Model]:
    scaler, mlp = (
        StandardScaler(),
        MLPRegressor(hidden_layer_sizes=hidden_layer_sizes, activation=activation, max_iter=1),
    )
    with warnings.catch_warnings(action="ignore"):
        pipeline = make_pipeline(scaler, mlp).fit(frame, frame.iloc[:, 0])
    blocks, start = [], 0
    for weights, bias, layer_activation in zip(
        mlp.coefs_, mlp.intercepts_, [*[activation] * len(hidden_layer_sizes), "linear"], strict=True
    ):
        blocks.append(Block(start + np.arange(len(weights)), np.ascontiguousarray(weights.T), bias, layer_activation))
        start += len(weights)
    features = tuple(Feature(k, "linear", scaler.mean_[k], scaler.scale_[k]) for k in range(frame.shape[1]))
    schema = Schema(tuple(map(Column, frame.columns)), Targets(("y",), None, (0.0,), (1.0,)))
    return pipeline, Model(schema, Predictor(Encoding(features), Network(len(features), tuple(blocks)), False, ""))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    large_frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1_000_000, 8)), columns=list("abcdefgh"))
    for hidden_layer_sizes, activation in NETWORKS:
        pipeline, model = build_equivalent_models(large_frame[:500], hidden_layer_sizes, activation)
        np.testing.assert_allclose(model.predict(large_frame[:500]), pipeline.predict(large_frame[:500]), atol=1e-12)
        for frame in (large_frame[:1], large_frame):
            sklearn_seconds, structsearch_seconds = (
                measure_min_seconds(partial(estimator.predict, frame)) for estimator in (pipeline, model)
            )
            speed_up = sklearn_seconds / structsearch_seconds
            label = f"{hidden_layer_sizes} {activation}, {len(frame):,} rows"
            print(f"{label}: {1e3 * structsearch_seconds:.3g} ms, {speed_up:.1f} times as fast")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
