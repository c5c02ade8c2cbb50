"""Rows of a test table that are also in the training table."""

import math

import numpy as np

from structsearch.array_types import BoolArray, FloatArray
from structsearch.data.dependence.statistics import MIN_Z_SCORE, encode_rows

MIN_CHANCE_RATE = 0.1


def find_leaked_rows(training: FloatArray, test: FloatArray, is_declared_independent: bool) -> tuple[BoolArray, bool]:
    """Which rows of `test` equal a row of `training` in every column, and whether they do so by chance.

    Where the columns take few values, new rows repeat old ones as often as the training rows repeat each other.
    Leaving those out would bias the score towards rare rows. Unless the user has declared the rows independent, a
    rate below `MIN_CHANCE_RATE` is taken for copies in both tables.
    """
    codes = encode_rows(np.vstack([training, test]))
    counts = np.bincount(codes[: len(training)], minlength=codes.max() + 1)
    is_repeated = counts[codes[len(training) :]] > 0
    chance_rate = counts[counts > 1].sum() / len(training)
    standard_error = math.sqrt(chance_rate * (1 - chance_rate) * (1 / len(test) + 2 / len(training)))
    is_expected = is_repeated.mean() <= chance_rate + MIN_Z_SCORE * standard_error
    return is_repeated, bool(is_expected and (is_declared_independent or chance_rate >= MIN_CHANCE_RATE))
