"""`distill`: the configurations of a teacher's students. Each path is a sequence of ever smaller networks.

    sparse   a network that is far too large, on piecewise-linear functions of the inputs, is pruned gradually
    plain    one hidden layer is trained by a second-order method, and its correlated units are merged one by one
    pruned   such a layer loses its least salient weights (Optimal Brain Surgeon) until it meets a low `--max-weights`

The sparse path is better from about 100 parameters up, and the plain one below that.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.fitting.config import CandidateConfig
from structsearch.selection.limits import SizeLimits, find_source_column
from structsearch.selection.rules import COMPACT_MAX_PARAMETERS
from structsearch.strategies.config_factory import ConfigFactory
from structsearch.training.cost import estimate_epoch_cost

MAX_OMITTED_IMPORTANCE = 0.005  # of the teacher's squared error, for all the columns that a student does not read

SPARSE_CONFIG = CandidateConfig(
    trainer="soap",
    hidden_layer_sizes=(56, 20),
    encoding="piecewise",
    embedding_size=1,
    batch_size=256,
    learning_rate=0.02,
    weight_decay=0.01,
    lasso=0.02,
    cool_down_fraction=0.4,
)
PRUNING_LEARNING_RATE, PRUNING_LASSO = 0.01, 0.01
MAX_SPARSE_COLUMNS = 64
MAX_SPARSE_FEATURES = 200  # with the pruned weights, so many fit a microcontroller's 6 kB of flash
BIN_COUNT_RANGE = (2, 16)
# One function of each column is too few for a teacher with local detail. With few columns, units can read the ramps.
MAX_UNEMBEDDED_COLUMNS, UNEMBEDDED_BIN_COUNT = 11, 10
MIN_SPARSE_PARAMETERS = 100
STEP_FRACTIONS = (0.2, 0.5, 0.13)  # for the dense network, the first pruning, and each later one
MIN_STEP_COUNT = 900  # of a path; with fewer it is not tried
MAX_STEPS_PER_ROW, MAX_STEP_COUNT_RANGE = 3, (9000, 40_000)  # more steps bring a student no closer to its teacher
ROWS_PER_STEP, SPARSE_ROW_RANGE = 12, (9000, 150_000)  # of the labeled sample
MAX_LABELED_CELLS, MIN_WIDE_ROW_COUNT = 12_000_000, 4000  # a wide table gets fewer rows, to limit the memory

PLAIN_CONFIG = CandidateConfig(trainer="lm", encoding="compressed", max_epochs=30, tolerance=2e-3)
PLAIN_DECAY_RATIO, PLAIN_DECAY_RANGE = 0.1, (1e-6, 0.01)  # of the weight decay to the teacher's squared error
PLAIN_UNIT_COUNTS = (90, 64, 45, 32, 22, 16, 11, 8, 6, 4, 3, 2, 1)
MAX_PLAIN_COLUMNS = 12  # unless the plain path is the only one
MAX_PLAIN_PARAMETERS = 150  # likewise
MIN_PLAIN_UNITS = 3  # for which a limit on the parameters must leave room, at the expense of columns
PLAIN_ROW_COUNT = 3000
PLAIN_PATH_EPOCHS = 60  # the cost of a path, in epochs of its largest network

MAX_PRUNED_LIMIT = 150  # under a higher --max-weights the pruned path is not tried
PRUNED_START_RATIO, MIN_PRUNED_START = 2.5, 120  # its first network's parameters: over the limit, and at least
MIN_PARAMETERS_PER_UNIT = 5  # of the limit; pruning keeps most units, each of which costs a bias and an output weight
PRUNED_SIZE_FRACTIONS = (1.0, 0.7, 0.5)  # of the limit


class StudentPath(NamedTuple):
    configs: list[CandidateConfig]
    row_count: int  # of the labeled sample
    cost: float


@dataclass(frozen=True, eq=False)
class StudentPlanner:
    """Plans the students of one fold's teacher.

    Attributes:
        factory: Counts features, and knows the user's settings.
        limits: On the students' sizes.
        importances: Each column's mean squared contribution to the teacher's outputs; 0 if students may not read it.
        squared_error: The teacher's, on the scaled targets.
        activation: That of most of the teacher's networks.
        has_detail: Whether most of them read ramps.
        trend_columns: The columns that enter the teacher linearly.
    """

    factory: ConfigFactory
    limits: SizeLimits
    importances: FloatArray
    squared_error: float
    activation: str
    has_detail: bool
    trend_columns: tuple[int, ...]

    def _rank_columns(self, max_count: int) -> list[int]:
        """Return the columns that matter, by descending importance, within the limit on the user's inputs."""
        ranking = np.argsort(-self.importances, kind="stable")
        omitted_importances = np.cumsum(self.importances[ranking[::-1]])[::-1]
        max_omitted = MAX_OMITTED_IMPORTANCE * min(self.squared_error, float(self.importances.sum()))
        columns: list[int] = []
        inputs: set[int | None] = {None}
        for column in ranking[: max(1, np.count_nonzero(omitted_importances > max_omitted))].tolist():
            source = find_source_column(self.factory.dataset, column)
            if source in inputs or len(inputs) <= self.limits.max_inputs:
                inputs.add(source)
                columns.append(column)
        return columns[:max_count]

    def _adapt_config(self, config: CandidateConfig, columns: list[int]) -> CandidateConfig:
        config = replace(config, activation=self.factory.settings.activation or config.activation)
        if self.limits.is_plain:  # which allows no skip connection for a trend
            return replace(config, columns=tuple(sorted({*columns, *self.trend_columns})), encoding="standard")
        return replace(config, columns=tuple(sorted(columns)), trend_columns=self.trend_columns)

    @property
    def _trend_parameter_count(self) -> int:
        return 0 if self.limits.is_plain else len(self.trend_columns) * self.factory.output_count

    def plan_sparse_path(self, max_parameters: float, budget: float) -> StudentPath | None:
        """Return the path to sizes that halve from `max_parameters`, or None if `budget` affords too few steps."""
        sizes = [int(min(max_parameters, self.limits.max_parameters))]
        while sizes[-1] >= 2 * MIN_SPARSE_PARAMETERS:
            sizes.append(min(sizes[-1] // 2, COMPACT_MAX_PARAMETERS))
        columns = self._rank_columns(MAX_SPARSE_COLUMNS)
        bin_count = int(np.clip(MAX_SPARSE_FEATURES // len(columns) - 1, *BIN_COUNT_RANGE))
        config = replace(SPARSE_CONFIG, activation=self.activation, bin_count=bin_count)
        if self.has_detail and len(columns) <= MAX_UNEMBEDDED_COLUMNS:
            config = replace(config, embedding_size=0, bin_count=UNEMBEDDED_BIN_COUNT)
        config = self._adapt_config(config, columns)
        step_cost = estimate_epoch_cost(config, self.factory.build_network(config), config.batch_size)
        fractions = [*STEP_FRACTIONS[:2], *STEP_FRACTIONS[2:] * (len(sizes) - 1)]
        max_step_count = np.clip(MAX_STEPS_PER_ROW * len(self.factory.dataset), *MAX_STEP_COUNT_RANGE)
        step_count = min(budget / step_cost / sum(fractions), int(max_step_count))
        if step_count < MIN_STEP_COUNT or sizes[0] <= self._trend_parameter_count:
            return None
        row_count = int(np.clip(ROWS_PER_STEP * step_count, *SPARSE_ROW_RANGE))
        row_count = min(row_count, max(MAX_LABELED_CELLS // self.factory.column_count, MIN_WIDE_ROW_COUNT))
        dense_epochs, *epoch_counts = (
            math.ceil(fraction * step_count * config.batch_size / row_count) for fraction in fractions
        )
        pruned = replace(config, learning_rate=PRUNING_LEARNING_RATE, lasso=PRUNING_LASSO)
        configs = [
            replace(pruned, gradual_pruning_target=size - self._trend_parameter_count, max_epochs=epoch_count)
            for size, epoch_count in zip(sizes, epoch_counts, strict=True)
        ]
        cost = step_count * step_cost * sum(fractions)
        return StudentPath([replace(config, max_epochs=dense_epochs), *configs], row_count, cost)

    def _build_plain_config(self, unit_count: int, columns: list[int]) -> CandidateConfig:
        weight_decay = float(np.clip(PLAIN_DECAY_RATIO * self.squared_error, *PLAIN_DECAY_RANGE))
        config = replace(PLAIN_CONFIG, hidden_layer_sizes=(unit_count,), weight_decay=weight_decay)
        return self._adapt_config(config, columns)

    def _estimate_path_cost(self, config: CandidateConfig) -> float:
        return PLAIN_PATH_EPOCHS * estimate_epoch_cost(config, self.factory.build_network(config), PLAIN_ROW_COUNT)

    def plan_pruned_path(self, budget: float) -> StudentPath | None:
        """Return the path from the widest layer that `budget` affords, or None if it affords none above the limit."""
        if self.limits.max_parameters > MAX_PRUNED_LIMIT:
            return None
        limit, columns = self.limits.max_parameters - self._trend_parameter_count, self._rank_columns(MAX_PLAIN_COLUMNS)
        max_parameters = max(PRUNED_START_RATIO * limit, MIN_PRUNED_START)
        for unit_count in (count for count in PLAIN_UNIT_COUNTS if count * MIN_PARAMETERS_PER_UNIT <= limit):
            config = self._build_plain_config(unit_count, columns)
            parameter_count, cost = self.factory.build_network(config).parameter_count, self._estimate_path_cost(config)
            if limit < parameter_count <= max_parameters and cost <= budget:
                sizes = [max(int(fraction * limit), 1) for fraction in PRUNED_SIZE_FRACTIONS]
                configs = [replace(config, target_parameter_count=size) for size in sizes]
                return StudentPath(configs, PLAIN_ROW_COUNT, cost)
        return None

    def plan_plain_path(self, budget: float) -> StudentPath | None:
        """Return the path from the widest layer that `budget` affords, or None if it affords none."""
        is_only_path = self.limits.is_plain
        columns = self._rank_columns(MAX_SPARSE_COLUMNS if is_only_path else MAX_PLAIN_COLUMNS)
        build_config, estimate_cost = partial(self._build_plain_config, columns=columns), self._estimate_path_cost

        def count_parameters(unit_count: int) -> int:
            return self.factory.build_network(build_config(unit_count)).parameter_count + self._trend_parameter_count

        min_column_count = min(MIN_PLAIN_UNITS, len(columns))
        while len(columns) > min_column_count and count_parameters(MIN_PLAIN_UNITS) > self.limits.max_parameters:
            columns.pop()
        max_parameters = COMPACT_MAX_PARAMETERS if is_only_path else MAX_PLAIN_PARAMETERS
        configs = [build_config(count) for count in PLAIN_UNIT_COUNTS if count_parameters(count) <= max_parameters]
        configs = [config for config in configs if estimate_cost(config) <= budget]
        return StudentPath(configs, PLAIN_ROW_COUNT, estimate_cost(configs[0])) if configs else None
