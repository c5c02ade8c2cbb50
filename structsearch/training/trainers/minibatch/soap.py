"""SOAP (Vyas and others, 2024): Adam in the eigenbasis of each block's gradient covariances.

For a block's gradient G, running means of GGᵀ and GᵀG give rotations L and R. Adam works on LᵀGR, where the weights
are nearly uncorrelated, and its step is rotated back. A step costs more than Adam's, and far fewer are needed.
"""

import numpy as np
from scipy.linalg import lapack

from structsearch.array_types import FloatArray
from structsearch.training.trainers.minibatch.adam import Adam
from structsearch.training.trainers.minibatch.stack import NetworkStack

MAX_ROTATION_SIZE = 512  # a longer side of a matrix is not rotated
MAX_REFRESH_INTERVAL = 40  # steps between new rotations
COVARIANCE_INTERVAL = 4  # steps between updates of the covariances, after the first few
COVARIANCE_DECAY = 0.9


class _Eigenbasis:
    """Of one side of a block's matrices."""

    def __init__(self, stack_size: int, size: int) -> None:
        self.covariances = np.zeros((stack_size, size, size), np.float32)
        self.rotations = np.tile(np.eye(size, dtype=np.float32), (stack_size, 1, 1))
        self._is_initialized = False

    def update_covariances(self, gradients: FloatArray) -> None:
        self.covariances *= COVARIANCE_DECAY
        self.covariances += gradients @ gradients.mT.copy()  # without the copy NumPy calls syrk, which is slower here

    def refresh(self) -> None:
        """Compute eigenvectors the first time, then one step of orthogonal iteration, which keeps their order."""
        for covariance, rotation in zip(self.covariances, self.rotations, strict=True):
            scaled = covariance / (covariance.trace() + 1e-30)
            scaled.flat[:: len(scaled) + 1] += 1e-7
            if self._is_initialized:
                workspace = 32 * len(scaled)
                packed, factors, *_ = lapack.sgeqrf((rotation.T @ scaled).T, lwork=workspace, overwrite_a=1)
                rotation[:] = lapack.sorgqr(packed, factors, lwork=workspace, overwrite_a=1)[0]
            else:
                rotation[:] = lapack.ssyevd(scaled)[1][:, ::-1]
        self._is_initialized = True


class _Preconditioner:
    """The rotations of one block, with views of its gradient and first moment."""

    def __init__(self, gradient: FloatArray, first_moment: FloatArray) -> None:
        self.gradient, self.first_moment, self._buffer = gradient, first_moment, np.empty_like(gradient)
        self.left, self.right = (
            _Eigenbasis(len(gradient), size) if 1 < size <= MAX_ROTATION_SIZE else None for size in gradient.shape[1:]
        )

    def rotate(self, matrices: FloatArray, *, inverse: bool = False) -> None:
        source, target = matrices, self._buffer
        if self.left:
            np.matmul(self.left.rotations if inverse else self.left.rotations.mT, source, out=target)
            source, target = target, source
        if self.right:
            source = np.matmul(source, self.right.rotations.mT if inverse else self.right.rotations, out=target)
        if source is not matrices:
            matrices[:] = source

    def update_covariances(self) -> None:
        for basis, oriented in ((self.left, self.gradient), (self.right, self.gradient.mT)):
            if basis:
                basis.update_covariances(oriented)

    def refresh(self) -> None:
        self.rotate(self.first_moment, inverse=True)
        for basis in filter(None, (self.left, self.right)):
            basis.refresh()
        self.rotate(self.first_moment)


class Soap(Adam):
    """A grouped block has too few weights in each group to gain from rotation, and gets Adam's steps."""

    def __init__(self, stack: NetworkStack) -> None:
        super().__init__(stack)
        pairs = zip(stack.split(self.gradient), stack.split(self.first_moment), strict=True)
        self._preconditioners = [_Preconditioner(*pair) for pair in pairs if pair[0].ndim == 3]
        self._next_refresh_step = 1

    def compute_step(self, learning_rate: float) -> FloatArray:
        is_refresh_due = self.step_count == self._next_refresh_step
        if is_refresh_due:
            self._next_refresh_step += min(self.step_count + 2, MAX_REFRESH_INTERVAL)
        for preconditioner in self._preconditioners:
            if self.step_count < 8 or self.step_count % COVARIANCE_INTERVAL == 0:
                preconditioner.update_covariances()
            if is_refresh_due:
                preconditioner.refresh()
            preconditioner.rotate(preconditioner.gradient)
        step = super().compute_step(learning_rate)
        for preconditioner in self._preconditioners:
            preconditioner.rotate(preconditioner.gradient, inverse=True)
        return step
