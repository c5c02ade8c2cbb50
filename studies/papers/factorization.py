"""Solving the damped system by factorisation against by its inverse (Gao and others).

Published: LU takes n³/3 multiplications, 3 times fewer than the inverse. Cholesky, which lm uses, takes n³/6.
Measured here: the minimum CPU time of several solutions, and the relative residual of each.
"""

import time
import timeit
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from structsearch.array_types import FloatArray
from structsearch.training.trainers.lm import factorize_cholesky

DAMPING = 1e-6


def _solve_by_inverse(curvature: FloatArray, gradient: FloatArray) -> FloatArray:
    factors, pivots, _ = lapack.dgetrf(curvature + DAMPING * np.eye(len(gradient), order="F"), overwrite_a=1)
    return lapack.dgetri(factors, pivots, lwork=64 * len(gradient), overwrite_lu=1)[0] @ gradient


def _solve_by_lu(curvature: FloatArray, gradient: FloatArray) -> FloatArray:
    return lapack.dgesv(curvature + DAMPING * np.eye(len(gradient), order="F"), gradient, overwrite_a=1)[2]


def _solve_by_cholesky(curvature: FloatArray, gradient: FloatArray) -> FloatArray:
    return lapack.dpotrs(factorize_cholesky(curvature, np.full(len(gradient), DAMPING)), gradient, lower=1)[0]


def run_experiment(run_count: int) -> pd.DataFrame:
    rng, rows = np.random.default_rng(0), []
    for size in (100, 300, 1000):
        jacobian = np.tanh(rng.standard_normal((size, 4)) @ rng.standard_normal((4, 2 * size)) / 2)
        curvature, gradient = np.asfortranarray(jacobian @ jacobian.T), jacobian @ rng.standard_normal(2 * size)
        solvers = {"inverse": _solve_by_inverse, "LU": _solve_by_lu, "Cholesky": _solve_by_cholesky}
        seconds = {}
        for name, solver in solvers.items():
            solve = partial(solver, curvature, gradient)
            seconds[name] = min(timeit.repeat(solve, timer=time.process_time, repeat=min(run_count, 10), number=1))
            step = solve()
            residual = np.linalg.norm(curvature @ step + DAMPING * step - gradient) / np.linalg.norm(gradient)
            speed = {"ms": 1000 * seconds[name], "times as fast": seconds["inverse"] / seconds[name]}
            rows.append({"weights": size, "by": name} | speed | {"residual": residual})
    return pd.DataFrame(rows)
