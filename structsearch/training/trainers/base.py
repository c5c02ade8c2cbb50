"""The interface of a trainer. Its optimizer yields the parameters after each epoch, and returns on convergence."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.training.objective import Objective
from structsearch.training.options import TrainingOptions


class Step(NamedTuple):
    parameters: FloatArray
    relative_improvement: float | None = None  # of the objective in this epoch, if the optimizer computes it


type Optimizer = Callable[[Objective, FloatArray, TrainingOptions, np.random.Generator], Iterator[Step]]
type StackOptimizer = Callable[[Sequence[Objective], TrainingOptions, np.random.Generator], Iterator[list[Step]]]


@dataclass(frozen=True)
class Trainer:
    iter_steps: StackOptimizer  # takes an objective for each network, and yields their steps together
    kind: Literal["second-order", "full-batch", "mini-batch"]  # selects the formula for the cost of an epoch
    default_epochs: int
    option_names: tuple[str, ...] = ()  # the public options that it reads, besides `decay`
    is_non_monotone: bool = False  # its loss may rise by design, so the loop restores the best epoch
    gradients_per_epoch: float = 1.0  # full-batch: the cost of an epoch
    is_coordinate_wise: bool = False  # full-batch: an epoch updates each parameter separately


def wrap_single_optimizer(optimizer: Optimizer) -> StackOptimizer:
    """Adapt an optimizer that trains one network at a time."""

    def iter_steps(
        objectives: Sequence[Objective], options: TrainingOptions, rng: np.random.Generator
    ) -> Iterator[list[Step]]:
        (objective,) = objectives
        return ([step] for step in optimizer(objective, objective.network.flatten_parameters(), options, rng))

    return iter_steps
