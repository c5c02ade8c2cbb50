"""An ensemble of networks with embeddings, whose first blocks are mostly zeros, is exported without most of them."""

import numpy as np
import pandas as pd
import pytest

from structsearch.data.encoding import ColumnStatistics, Encoding
from structsearch.data.schema import Column, Schema
from structsearch.data.targets import Targets
from structsearch.model.model import Model
from structsearch.model.predictor import Predictor, build_ensemble
from structsearch.network.embedding import build_embedded_network, build_embedding
from tests.export.cases import ExportCase
from tests.export.test_agreement import measure_max_errors

INPUT_COUNT = 24


@pytest.fixture(scope="module")
def case():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(50, INPUT_COUNT))).add_prefix("input_")
    inputs = tuple(Column(name).with_statistics(frame[name].to_numpy()) for name in frame)
    statistics = [ColumnStatistics.from_values(frame[name].to_numpy()) for name in frame]
    encoding = Encoding.from_statistics(statistics, "piecewise", 8)
    columns = np.array([feature.column for feature in encoding.features])
    embedding = build_embedding([np.flatnonzero(columns == index) for index in range(INPUT_COUNT)], 3)
    network = build_embedded_network(embedding, len(encoding), (8,), 1, "relu")
    members = [
        Predictor(encoding, network.with_parameters(rng.normal(0, 0.3, network.parameter_count)), False, "random")
        for _ in range(2)
    ]
    schema = Schema(inputs, Targets(("y",), None, (0.0,), (1.0,)))
    return ExportCase(Model(schema, build_ensemble(members, [0.5, 0.5])), frame[:3])


@pytest.mark.parametrize("suffix", [".onnx", ".py", ".c", ".m", ".txt"])
def test_embeddings_match_predict_and_their_zeros_are_not_written(suffix, case, tmp_path):
    assert measure_max_errors({"net": case}, suffix, tmp_path)["net"] < 1e-9
    cell_count = sum(block.weights.size for block in case.model.predictor.network.blocks)
    bytes_per_cell = 8 if suffix == ".onnx" else 22
    assert (tmp_path / f"net{suffix}").stat().st_size < 0.5 * bytes_per_cell * cell_count
