"""Column means and variances, as sums that grow block by block."""

import numpy as np

from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.preprocess.cells import RowArray, is_sparse, read_only, with_values

ROUNDING = 1e-12  # a spread of this share of the mean is that of a constant column


class ColumnMoments:
    """Weighted means and squared deviations of columns with unknown cells (Chan's update).

    Means count from `origin`. If that is a value of the column, a constant one gives exactly 0.
    For sparse rows it is 0.
    """

    known: np.ndarray  # the weight of each column's known cells
    mean: np.ndarray
    squares: np.ndarray
    reach: np.ndarray  # the farthest cell from the origin

    def __init__(self, x: RowArray, weight: np.ndarray, origin: np.ndarray) -> None:
        self.mass = float(weight.sum())
        self.known, self.mean, self.squares, self.reach = (
            _sparse_moments(x, weight)
            if is_sparse(x)
            else _moments(read_only(x), read_only(weight), origin)
        )

    def merge(self, other: "ColumnMoments") -> "ColumnMoments":
        """Add the rows of `other`, which must have the same origin."""
        known = self.known + other.known
        step, share = other.mean - self.mean, other.known / np.where(known > 0, known, 1)
        self.squares += other.squares + step**2 * self.known * share
        self.mean += step * share
        self.known, self.mass = known, self.mass + other.mass
        self.reach = np.maximum(self.reach, other.reach)
        return self

    @property
    def variance(self) -> np.ndarray:
        """Each column's variance over its known cells."""
        return self.squares / np.where(self.known > 0, self.known, 1)

    @property
    def deviation(self) -> np.ndarray:
        """Each column's standard deviation, or 0 where that is only rounding."""
        deviation = np.sqrt(self.variance)
        return np.where(deviation > ROUNDING * np.abs(self.mean), deviation, 0.0)

    @property
    def power(self) -> float:
        """The rows' total variance (Eq. 5), over the known cells."""
        return float(self.squares.sum() / self.mass)


def _sparse_moments(x: RowArray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the known weight, mean, squared deviations and reach of sparse columns."""
    width, unknown = x.shape[1], np.isnan(x.data)
    values = np.where(unknown, 0, x.data).astype(np.float64)

    def summed(cells: np.ndarray) -> np.ndarray:
        return weight @ with_values(x, cells)

    known = np.maximum(weight.sum() - summed(unknown.astype(np.float64)), 0)
    mean = summed(values) / np.where(known > 0, known, 1)
    zeros = known - summed((~unknown).astype(np.float64))
    zeros[zeros < ROUNDING * known] = 0
    squares = summed(np.where(unknown, 0, values - mean[x.indices]) ** 2) + zeros * mean**2
    reach = np.zeros(width)
    np.maximum.at(reach, x.indices, np.abs(values))
    return known, mean, squares, reach


@kernel
def _moments(
    x: np.ndarray, weight: np.ndarray, origin: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the known weight, mean, squared deviations and reach of dense columns."""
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
