"""Principal axes of rows in memory, by randomised subspace iteration (Halko and others, 2011).

Rows that are streamed have theirs in `preprocess.fitting.axes`, and kernels use `isosom.eigen`.
"""

import numpy as np


def refine_axes(rows: np.ndarray, axes: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """Take one step of subspace iteration: turn `axes` (d, k) towards the rows' main subspace."""
    scores = rows @ axes
    return np.linalg.qr(rows.T @ (scores if weight is None else weight[:, None] * scores))[0]


def main_subspace(rows: np.ndarray, count: int, seed: int = 0, steps: int = 2) -> np.ndarray:
    """Return an orthonormal basis (d, count) of about the centred rows' first principal axes.

    The basis is in no particular order. Two `steps` are enough to keep most of the variance.
    """
    axes = np.random.default_rng(seed).standard_normal((rows.shape[1], count)).astype(rows.dtype)
    for _ in range(steps):
        axes = refine_axes(rows, axes)
    return axes


def with_positive_peaks(axes: np.ndarray) -> np.ndarray:
    """Choose the sign of each axis (a column), so that its largest entry is positive."""
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
