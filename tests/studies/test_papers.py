import numpy as np
import pytest
from click.testing import CliRunner

from studies.papers import spirals
from studies.papers.__main__ import main


def test_the_spirals_are_the_published_194_points():
    data = spirals.make_two_spirals()
    assert data.inputs.shape == (2, 194)
    np.testing.assert_allclose(data.inputs[:, :97], -data.inputs[:, 97:])
    assert data.inputs[1, 96] / data.inputs[1, 0] == pytest.approx(8 / 104)


def test_a_cascade_solves_the_two_spirals_with_about_15_units():
    assert 10 <= np.mean([spirals.count_required_units(seed) for seed in range(4)]) <= 19


def test_one_command_prints_the_published_figures_beside_ours():
    result = CliRunner().invoke(main, ["initialisers", "fault-diagnosis", "conjugate-gradients", "--runs", "1"])
    assert result.exit_code == 0
    assert result.output.count("Published") == result.output.count("median epochs") == 3
