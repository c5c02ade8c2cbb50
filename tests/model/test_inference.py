import numpy as np

from structsearch.data.encoding import Encoding, Feature
from structsearch.model.inference import Inference
from structsearch.model.predictor import Predictor
from structsearch.network.network import Block, Network
from structsearch.network.propagation import compute_outputs


def make_block_diagonal_predictor(rng):
    """Both blocks are large and sparse. Some bands of the first read no source."""
    blocks = []
    for sources, activation in ((np.arange(400), "relu"), (400 + np.arange(200), "linear")):
        mask = np.arange(200)[:, None] // 4 == np.arange(len(sources)) // 10
        blocks.append(Block(sources, rng.normal(size=mask.shape) * mask, rng.normal(size=200), activation, mask))
    encoding = Encoding(tuple(Feature(index, "linear", 0.0, 1.0) for index in range(400)))
    return Predictor(encoding, Network(400, tuple(blocks)), False, "sparse")


def test_a_block_that_is_split_into_bands_gives_the_dense_result():
    rng = np.random.default_rng(0)
    predictor, x = make_block_diagonal_predictor(rng), rng.normal(size=(7, 400))
    assert len(Inference(predictor.encoding, predictor.network, np.float64).steps) == 26
    np.testing.assert_allclose(predictor.predict(x), compute_outputs(predictor.network, x.T).T, atol=1e-12)


def test_a_masked_block_stores_only_its_connections():
    predictor = make_block_diagonal_predictor(np.random.default_rng(0))
    document = predictor.to_dict()
    assert sum(len(block["weights"]) + len(block["bias"]) for block in document["blocks"]) == (
        predictor.network.parameter_count
    )
    for restored, block in zip(Predictor.from_dict(document).network.blocks, predictor.network.blocks, strict=True):
        np.testing.assert_array_equal(restored.weights, block.weights)
        np.testing.assert_array_equal(restored.mask, block.mask)
