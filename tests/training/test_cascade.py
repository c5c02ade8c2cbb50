from itertools import islice, pairwise

import numpy as np
import pytest

from structsearch.network.activations import HIDDEN_ACTIVATIONS
from structsearch.training.cascade import iter_cascades
from structsearch.training.initializers import INITIALIZERS
from structsearch.training.loop import TrainingLoop
from structsearch.training.options import TrainingOptions


@pytest.mark.parametrize("activation", HIDDEN_ACTIVATIONS)
def test_a_cascade_leaves_frozen_weights_unchanged_and_lowers_the_error(smooth_data, activation):
    options = TrainingOptions(trainer="lm", activation=activation, max_epochs=10)
    networks = list(islice(iter_cascades(TrainingLoop(smooth_data, np.random.default_rng(0)), options, activation), 7))
    for smaller, larger in pairwise(networks):
        assert len(larger.blocks[-2].sources) == 3 + len(smaller.hidden_layer_sizes)
        assert smooth_data.compute_error(larger) < smooth_data.compute_error(smaller)
        for frozen_block, later_block in zip(smaller.blocks[:-1], larger.blocks, strict=False):
            np.testing.assert_array_equal(
                np.append(frozen_block.weights, frozen_block.bias), np.append(later_block.weights, later_block.bias)
            )
    assert smooth_data.compute_error(networks[-1]) < 0.6 * smooth_data.compute_error(networks[0])


def test_the_pool_starts_from_the_initializer(smooth_data):
    errors = []
    for initializer in INITIALIZERS:
        options = TrainingOptions(trainer="lm", initializer=initializer, max_epochs=5)
        first, *_, last = islice(iter_cascades(TrainingLoop(smooth_data, np.random.default_rng(0)), options, "tanh"), 4)
        errors.append(smooth_data.compute_error(last) / smooth_data.compute_error(first))
    assert len(set(errors)) == len(INITIALIZERS) and max(errors) < 0.9
