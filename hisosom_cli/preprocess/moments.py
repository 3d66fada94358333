"""Column means and variances, as sums that grow block by block."""

import numpy as np

from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.simd import (
    LANES,
    absolute,
    convert,
    if_bit,
    if_less,
    load,
    load_first,
    load_one,
    nan_bits,
    nan_to_zero,
    prefetch,
    splat,
    store,
)
from hisosom_cli.preprocess.cells import ROWS_AT_ONCE, RowArray, is_sparse, read_only, with_values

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
    """Return the known weight, mean, squared deviations and reach of dense columns.

    The sums count from each column's first cell that matters, so one pass loses no precision.
    """
    n, d = x.shape
    width = -(-d // LANES) * LANES
    first, known, mean = np.zeros(width), np.zeros(width), np.zeros(width)
    squares, reach, zero = np.zeros(width), np.zeros(width), splat(origin, 0)
    for c in range(d):
        for i in range(n):
            if weight[i] > 0 and x[i, c] == x[i, c]:
                first[c] = x[i, c] - origin[c]
                break
    for top in range(0, n, ROWS_AT_ONCE):
        for c in range(0, d, LANES):
            centre, shift, far = load_first(origin, c, d - c), load(first, c), load(reach, c)
            mass, total, squared = load(known, c), load(mean, c), load(squares, c)
            for i in range(top, min(n, top + ROWS_AT_ONCE)):
                prefetch(x, (i + ROWS_AT_ONCE) * d + c)
                cell = convert(origin, load_first(x, i * d + c, d - c)) - centre
                w = if_bit(nan_bits(cell), zero, load_one(weight, i))
                gap, far = (
                    nan_to_zero(cell - shift),
                    if_less(far, absolute(cell), absolute(cell), far),
                )
                mass, total, squared = mass + w, total + w * gap, squared + w * gap * gap
            for sums, lanes in (known, mass), (mean, total), (squares, squared), (reach, far):
                store(sums, c, lanes)
    for c in range(d):
        step = mean[c] / known[c] if known[c] > 0 else 0.0
        squares[c] -= min(squares[c], step * mean[c])
        mean[c] = first[c] + step
    return known[:d], mean[:d], squares[:d], reach[:d]
