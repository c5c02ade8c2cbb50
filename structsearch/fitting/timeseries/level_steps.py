"""Finds the steps in a gauge's level, such as the offset of a replaced instrument.

No input explains such a step, so it distorts every candidate, and its errors would set the width of the intervals. The
candidates are therefore fitted to the readings without the steps, and the merged network adds the steps back.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.dataset import Dataset
from structsearch.data.encoding import Encoding, Feature
from structsearch.fitting.timeseries.transfer_function import TransferFunction, find_time_column, select_training_rows
from structsearch.metrics import compute_rms
from structsearch.model.predictor import Predictor
from structsearch.network.network import Block, Network

MIN_READING_COUNT = 5  # on each side of a step
MAX_STEP_COUNT = 4
MAX_TESTED_POSITIONS = 300  # in one pass; a second pass tests the readings around the best
MIN_F_STATISTIC = 16.0  # for a step to be fitted. It is low, since the fit without the step has adapted to it
MIN_OUTAGE_INTERVALS, OUTAGE_FACTOR = 10, 5.0  # a factor on that statistic; across an outage, the fit adapts fully
MIN_Z_SCORE = 6.0  # of each step, once it is fitted
MAX_ERROR_RATIO = 0.85  # of the RMS residuals with a step to those without it
DECAY_TIME_CONSTANTS, MAX_DECAY_F_STATISTIC = np.array([4, 12, 40]), 12.0  # the first are in readings
MAX_MISSING_FRACTION = 0.1  # see `_follows_missing_input`
MIN_STEP_SIZE = 0.01  # in standard deviations of the gauge


class LevelStep(NamedTuple):
    ramp: Feature  # 0 up to the reading before the step, and 1 from the next one on
    size: float


type StepFitter = Callable[[Dataset, tuple[Feature, ...]], TransferFunction]  # takes the ramps of the steps


def build_step_predictor(steps: list[LevelStep]) -> Predictor:
    """Return the predictor of the sum of `steps`, of which there must be at least one."""
    block = Block(np.arange(len(steps)), np.array([[step.size for step in steps]]), np.zeros(1), "linear")
    return Predictor(Encoding(tuple(step.ramp for step in steps)), Network(len(steps), (block,)), False, "steps")


def sum_steps(steps: list[LevelStep], x: FloatArray) -> FloatArray:
    return build_step_predictor(steps).predict(x)[:, 0] if steps else np.zeros(len(x))


def find_level_steps(dataset: Dataset, model: TransferFunction, fit: StepFitter) -> list[LevelStep]:
    """Return the steps of `dataset`. `model` is the fit without any.

    Steps are added one at a time, and judged afterwards, since each hides the others' gain.
    """
    ramps: tuple[Feature, ...] = ()
    steps, lowest_error = [], _compute_error(model, ramps)
    while len(ramps) < MAX_STEP_COUNT and (ramp := _find_next_ramp(dataset, model)) and ramp not in ramps:
        ramps = (*ramps, ramp)
        model = fit(dataset, ramps)
        candidates = [LevelStep(ramp, model.get_coefficient(ramp)) for ramp in sorted(ramps)]
        candidates = [step for step in candidates if _is_significant(model, step) and _is_lasting(dataset, model, step)]
        candidates = [step for step in candidates if not _follows_missing_input(dataset, step)]
        error = _compute_error(model, ramps) / MAX_ERROR_RATIO ** len(ramps)
        if candidates and error < lowest_error:
            steps, lowest_error = candidates, error
    return steps


def remove_steps(dataset: Dataset, steps: list[LevelStep]) -> Dataset:
    return replace(dataset, y=dataset.y - sum_steps(steps, dataset.x)[:, None])


def _is_significant(model: TransferFunction, step: LevelStep) -> bool:
    return abs(step.size) > MIN_STEP_SIZE and model.compute_z_score(step.ramp) > MIN_Z_SCORE


def _is_lasting(dataset: Dataset, model: TransferFunction, step: LevelStep) -> bool:
    """Whether the step does not decay, as the error from a flood or from a gap in an input does."""
    is_later = dataset.x[select_training_rows(len(dataset)), step.ramp.column] > step.ramp.center
    decays = is_later[:, None] * np.exp(-is_later.cumsum()[:, None] / DECAY_TIME_CONSTANTS)
    return bool(model.test_columns(decays).max() < MAX_DECAY_F_STATISTIC)


def _follows_missing_input(dataset: Dataset, step: LevelStep) -> bool:
    """Whether an input that is usually known is missing at the step or just before it, and so may have caused it."""
    is_missing = np.isnan(dataset.x[:, [feature is None for feature in dataset.derived_features]])
    row = int(np.searchsorted(dataset.x[:, step.ramp.column], step.ramp.center, "right"))
    is_usually_known = is_missing.mean(0) < MAX_MISSING_FRACTION
    return bool(is_missing[max(row - 2, 0) : row + 1, is_usually_known].any())


def _compute_error(model: TransferFunction, ramps: tuple[Feature, ...]) -> float:
    """The random walk counts as an error, since it can absorb a step that follows an outage."""
    residuals = model.compute_walk_residuals(ramps)
    line = np.vander(np.linspace(-1, 1, len(residuals)), 2)
    return compute_rms(residuals - line @ np.linalg.lstsq(line, residuals)[0])


def _find_next_ramp(dataset: Dataset, model: TransferFunction) -> Feature | None:
    """Return the step that would improve `model` most, unless that is insignificant."""
    times = dataset.x[:, (time_column := find_time_column(dataset))]
    training_rows, intervals = select_training_rows(len(dataset)), np.diff(times, prepend=times[0])
    follows_outage = intervals > MIN_OUTAGE_INTERVALS * np.median(intervals)

    def test_rows(rows: IndexArray) -> FloatArray:
        factors = np.where(follows_outage[rows], OUTAGE_FACTOR, 1.0)
        return factors * model.test_columns(1.0 * (training_rows[:, None] >= rows))

    rows = np.arange(MIN_READING_COUNT, len(dataset) - MIN_READING_COUNT + 1)  # the first readings after a step
    if not len(rows := rows[intervals[rows] > 0]):
        return None
    stride = math.ceil(len(rows) / MAX_TESTED_POSITIONS)
    best = stride * int(test_rows(rows[::stride]).argmax())
    rows = np.union1d(
        rows[max(best - stride, 0) : best + stride + 1], rows[follows_outage[rows]][:MAX_TESTED_POSITIONS]
    )
    if (statistics := test_rows(rows)).max() < MIN_F_STATISTIC:
        return None
    rows = rows[statistics >= (1 - 1e-9) * statistics.max()]  # several, if the model was fitted to a subsample
    jumps = dataset.y[rows, 0] - dataset.y[rows - 1, 0]
    row = rows[np.abs(jumps).argmax()]
    return Feature(time_column, "ramp", float(times[row - 1]), float(times[row] - times[row - 1]))
