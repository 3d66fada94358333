"""A Gaussian's covariance from few rows, and its likeliest values for unknown cells."""

import numpy as np

from hisosom_cli.isosom.eigen import dot
from hisosom_cli.neighbors.jit import kernel

LEAST_RIDGE = 1e-3  # of the mean variance, so that copied and constant columns can be inverted
SWEEPS = 20  # of Gauss-Seidel; stopping early only shrinks the weakly determined cells towards 0


def estimate_covariance(residuals: np.ndarray, power: int) -> np.ndarray:
    """Return the covariance of centred rows, with a ridge of (columns / rows) ** `power`."""
    (count, width), covariance = residuals.shape, residuals.T @ residuals / len(residuals)
    ridge = (LEAST_RIDGE + (width / count) ** power) * max(np.trace(covariance) / width, 1e-12)
    return covariance + ridge * np.eye(width)


@kernel
def impute(residuals: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Return centred rows with each NaN replaced by its mean given the row's known cells."""
    out, d = residuals.copy(), residuals.shape[1]
    gaps, among, pull, found = (
        np.empty(d, np.uint64),
        np.empty(d * d),
        np.empty(d),
        np.empty((1, d)),
    )
    for i in range(len(out)):
        count = 0
        for c in range(d):
            if np.isnan(out[i, c]):
                out[i, c], gaps[count], found[0, count] = 0.0, c, 0.0
                count += 1
        block = among[: count * count].reshape(count, count)  # the precision among the gaps
        for a in range(count):
            pull[a] = dot(precision, np.int64(gaps[a]), out, i, d)
            for b in range(count):
                block[a, b] = precision[gaps[a], gaps[b]]
        for _ in range(SWEEPS):
            for a in range(count):
                found[0, a] -= (pull[a] + dot(block, a, found, np.int64(0), count)) / block[a, a]
        for a in range(count):
            out[i, gaps[a]] = found[0, a]
    return out
