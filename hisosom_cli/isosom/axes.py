"""A few principal axes of wide rows, by randomised subspace iteration (Halko and others, 2011)."""

import numpy as np

from hisosom_cli.neighbors.random import pick

FITTED_ROWS = 1024  # enough to find a few dozen axes roughly, which is all that a graph needs
POWER_STEPS = 2


def principal_scores(x: np.ndarray, count: int, seed: int) -> np.ndarray:
    """(n, count): the rows of `x` in an orthonormal basis of about their main subspace."""
    some = x[pick(len(x), FITTED_ROWS, seed)]
    some -= np.median(some[:: len(some) // 64 + 1], axis=0)
    some /= np.abs(some).max() or 1  # so that products cannot overflow
    basis = np.random.default_rng(seed).standard_normal((x.shape[1], count)).astype(x.dtype)
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(some.T @ (some @ basis))[0]
    return x @ basis
