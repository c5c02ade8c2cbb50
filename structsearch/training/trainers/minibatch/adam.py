"""Adam (Kingma and Ba, 2015): each step is the mean gradient over its root mean square."""

import math

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.training.trainers.minibatch.stack import NetworkStack

FIRST_MOMENT_DECAY, SECOND_MOMENT_DECAY = 0.9, 0.99


class Adam:
    """Keeps running sums of the gradient and its square; their constant factors join the bias correction."""

    def __init__(self, stack: NetworkStack) -> None:
        self.first_moment, self.second_moment = np.zeros_like(stack.parameters), np.zeros_like(stack.parameters)
        self.gradient = stack.gradient
        self.step_count = 0

    def compute_step(self, learning_rate: float) -> FloatArray:
        """Return the step to subtract from the parameters. It overwrites the stack's gradient."""
        gradient = self.gradient
        gradient += 1e-15  # keeps a dead unit's sums out of the slow subnormal range
        self.step_count += 1
        self.first_moment *= FIRST_MOMENT_DECAY
        self.first_moment += gradient
        self.second_moment *= SECOND_MOMENT_DECAY
        self.second_moment += np.square(gradient, out=gradient)
        np.sqrt(self.second_moment, out=gradient)
        gradient += 1e-7
        np.divide(self.first_moment, gradient, out=gradient)
        first_scale = (1 - FIRST_MOMENT_DECAY) / (1 - FIRST_MOMENT_DECAY**self.step_count)
        second_scale = (1 - SECOND_MOMENT_DECAY) / (1 - SECOND_MOMENT_DECAY**self.step_count)
        gradient *= learning_rate * first_scale / math.sqrt(second_scale)
        return gradient
