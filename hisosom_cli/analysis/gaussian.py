"""A Gaussian's covariance from few rows, and its likeliest values for unknown cells."""

import numpy as np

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
    out = residuals.copy()
    for i in range(len(out)):
        for sweep in range(SWEEPS + 1):
            for c in range(out.shape[1]):
                if np.isnan(residuals[i, c]):
                    out[i, c] = pull = 0.0
                    for other in range(out.shape[1] if sweep else 0):
                        pull += precision[c, other] * out[i, other]
                    out[i, c] = -pull / precision[c, c]
    return out
