"""Fit `data.reduce`: principal axes from a few passes over the rows, by LOBPCG (Knyazev, 2001).

Each pass multiplies a block of vectors by the covariance matrix, which is never formed. SciPy's
`lobpcg` would wait for each axis to settle, which where eigenvalues are close takes hundreds of
passes. Only the variance that the axes keep matters here, and that settles in a few.
"""

from collections.abc import Callable

import numpy as np

from hisosom_cli.neighbors.axes import with_positive_peaks
from hisosom_cli.preprocess.cells import RowArray, add_product, fill_gaps, with_values
from hisosom_cli.preprocess.steps import Affine

Times = Callable[[np.ndarray], np.ndarray]
EXACT_WIDTH = 512  # up to here, one pass gives the whole covariance matrix for about the same work
SPARE_AXES = 14  # beyond those that are wanted, so that the last of them converge too
SETTLED = 1e-3  # stop when a pass adds less than this share to the variance that is kept
# Each pass reads all rows, so this bounds the time where the variance keeps creeping up.
MOST_PASSES = 30
ROUNDING = 1e-5  # in float32, a direction with this share of the largest one's square is noise
BLOCKS_HELD, BLOCKS_IN_A_TASK = 12, 4  # of vectors, at the peak


def block_width(width: int, count: int) -> int:
    """Return how many vectors each pass multiplies, to find `count` axes."""
    return width if width <= max(EXACT_WIDTH, 3 * (count + SPARE_AXES)) else count + SPARE_AXES


def search_bytes(width: int, count: int, tasks: int) -> int:
    """Estimate the peak memory of finding the axes, with that many `tasks` at once."""
    block = block_width(width, count)
    return (8 if block == width else 4) * width * block * (BLOCKS_HELD + BLOCKS_IN_A_TASK * tasks)


class Scatter:
    """The product C' diag(weight) C vectors, where C is (x - centre) / unit with 0 in its gaps.

    It is summed in the vectors' type. Sparse rows cannot be centred, so their centre comes off the
    sums: a part has one more row, for the vector that the centre multiplies.
    """

    def __init__(self, centre: np.ndarray, unit: float, vectors: np.ndarray, sparse: bool) -> None:
        self.centre, self.unit, self.vectors, self.sparse = centre, unit, vectors, sparse
        self.shift = (centre / unit).astype(vectors.dtype) if sparse else centre[:0]

    def part(self, x: RowArray, weight: np.ndarray) -> np.ndarray:
        """Return the product for one block of rows. The weights must be near 1."""
        dtype = self.vectors.dtype
        weight = weight.astype(dtype)[:, None]
        if not self.sparse:
            scaling = Affine(self.centre, np.full(len(self.centre), 1 / self.unit))
            centred = scaling.apply(x, np.empty(x.shape, dtype))
            np.copyto(centred, 0, where=np.isnan(centred))
            return centred.T @ (centred @ self.vectors * weight)
        x = with_values(x, (fill_gaps(x, self.centre).data / np.float64(self.unit)).astype(dtype))
        along = np.tile(-self.shift @ self.vectors, (x.shape[0], 1))
        add_product(x, self.vectors, along)
        along *= weight
        out = np.zeros((x.shape[1] + 1, along.shape[1]), dtype)
        add_product(x, along, out, transposed=True)
        out[-1] = along.sum(axis=0)
        return out

    def whole(self, parts: np.ndarray) -> np.ndarray:
        """Return the product for all rows, given the sum of their parts."""
        return parts[:-1] - np.outer(self.shift, parts[-1]) if self.sparse else parts


def _orthonormal(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return a basis of what `vectors` add to `basis`. Rounding makes two rounds necessary."""
    for _ in range(2):
        vectors -= basis @ (basis.T @ vectors)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=0), np.finfo(vectors.dtype).tiny)
        squares, turn = np.linalg.eigh(vectors.T @ vectors)
        useful = squares > ROUNDING * squares.max(initial=0)
        vectors = vectors @ (turn[:, useful] / np.sqrt(squares[useful]))
    return vectors


def _leading(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` largest eigenvalues of a symmetric matrix, and their vectors."""
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count])


def _lobpcg(times: Times, start: np.ndarray, count: int) -> np.ndarray:
    """Find `count` axes by LOBPCG, in float32, since memory and its traffic bound this work."""
    block, kept = start.shape[1], 0.0
    basis = _orthonormal(start, start[:, :0])
    images = times(basis)
    values, best = _leading(basis.T @ images, block)
    for _ in range(MOST_PASSES):
        before, kept = kept, values[:count].sum()
        if kept - before <= SETTLED * kept:
            break
        # The best vectors, then the way back to the last ones, then the way on.
        turn = np.linalg.qr(np.hstack([best, np.eye(len(best), block, dtype=best.dtype)]))[0]
        turn[:, :block] = best
        basis = basis @ turn
        images = images @ turn
        onward = _orthonormal(images[:, :block] - basis[:, :block] * values, basis)
        images = np.hstack([images, times(onward)])
        basis = np.hstack([basis, onward])
        values, best = _leading(basis.T @ images, block)
    return np.linalg.qr((basis @ best[:, :count]).astype(np.float64))[0]


def principal_axes(times: Times, width: int, count: int, seed: int) -> np.ndarray:
    """Return the axes (width, count) by falling variance. `times` applies the covariance."""
    if (block := block_width(width, count)) == width:
        axes = _leading(times(np.eye(width)), count)[1]
    else:
        start = np.random.default_rng(seed).standard_normal((width, block), np.float32)
        axes = _lobpcg(times, start, count)
    return np.ascontiguousarray(with_positive_peaks(axes))
