"""Column means and variances, as sums that grow block by block."""

import numpy as np

from hisosom_cli.neighbors.jit import kernel


class Moments:
    """Weighted means and squared deviations of columns with unknown cells (Chan's update).

    Means count from `origin`. If that is a value of the column, a constant one gives exactly 0.
    """

    def __init__(self, x: np.ndarray, weight: np.ndarray, origin: np.ndarray) -> None:
        self.mass = float(weight.sum())
        self.known, self.mean, self.squares, self.reach = _moments(x, weight, origin)

    def merge(self, other: "Moments") -> "Moments":
        known = self.known + other.known
        step, share = other.mean - self.mean, other.known / np.where(known > 0, known, 1)
        self.squares += other.squares + step**2 * self.known * share
        self.mean += step * share
        self.known, self.mass = known, self.mass + other.mass
        self.reach = np.maximum(self.reach, other.reach)
        return self

    @property
    def variance(self) -> np.ndarray:
        return self.squares / np.where(self.known > 0, self.known, 1)

    @property
    def power(self) -> float:
        """Eq. 5, over the known cells."""
        return float(self.squares.sum() / self.mass)


@kernel
def _moments(
    x: np.ndarray, weight: np.ndarray, origin: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    n, d = x.shape
    known, mean, squares, reach = np.zeros(d), np.zeros(d), np.zeros(d), np.zeros(d)
    for i in range(n):
        for c in range(d):
            cell = x[i, c] - origin[c]
            w, cell = (weight[i], cell) if cell == cell else (0.0, 0.0)
            known[c] += w
            mean[c] += w * cell
            reach[c] = abs(cell) if abs(cell) > reach[c] else reach[c]
    for c in range(d):
        mean[c] = mean[c] / known[c] if known[c] > 0 else 0.0
    for i in range(n):
        for c in range(d):
            gap = x[i, c] - origin[c] - mean[c]
            squares[c] += weight[i] * (gap * gap if gap == gap else 0.0)
    return known, mean, squares, reach
