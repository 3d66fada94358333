"""Fit `data.reduce`: principal axes from a few passes over the rows, by LOBPCG (Knyazev, 2001).

Each pass multiplies a block of vectors by the covariance matrix, which is never formed. SciPy's
`lobpcg` would wait for each axis to settle, which where eigenvalues are close takes hundreds of
passes. Only the variance that the axes keep matters here, and that settles in a few.
"""

from collections.abc import Callable

import numpy as np

from hisosom_cli.preprocess.cells import Cells, add_product, filled, with_values

EXACT_WIDTH = 512  # up to here, one pass gives the whole covariance matrix for about the same work
SPARE_AXES = 14  # beyond those that are wanted, so that the last of them converge too
SETTLED = 1e-3  # stop when a pass adds less than this share to the variance that is kept
MOST_PASSES = 30
BLOCKS_HELD = 12  # of vectors, at the peak


def block_width(width: int, count: int) -> int:
    return width if width <= max(EXACT_WIDTH, 3 * (count + SPARE_AXES)) else count + SPARE_AXES


class Scatter:
    """C' diag(weight) C vectors, where C is (x - centre) / unit with 0 in its unknown cells.

    Sparse rows are summed in float32, which halves the memory traffic that bounds their speed.
    Their centre comes off the sums: a part has one more row, for the vector that it multiplies.
    """

    def __init__(self, centre: np.ndarray, unit: float, vectors: np.ndarray, sparse: bool) -> None:
        self.centre, self.unit, self.sparse = centre, unit, sparse
        self.vectors = vectors.astype(np.float32 if sparse else np.float64)
        self.of_centre = (centre / unit @ vectors).astype(self.vectors.dtype)

    def part(self, x: Cells, weight: np.ndarray) -> np.ndarray:
        """Of one block. The weights must be near 1."""
        if not self.sparse:
            centred = (x - self.centre) / self.unit
            np.copyto(centred, 0, where=np.isnan(centred))
            return centred.T @ (centred @ self.vectors * weight[:, None])
        x = with_values(x, (filled(x, self.centre).data / np.float64(self.unit)).astype(np.float32))
        along = np.tile(-self.of_centre, (x.shape[0], 1))
        add_product(x, self.vectors, along)
        along *= weight[:, None]
        out = np.zeros((x.shape[1] + 1, along.shape[1]), np.float32)
        add_product(x, along, out, transposed=True)
        out[-1] = along.sum(axis=0)
        return out

    def whole(self, parts: np.ndarray) -> np.ndarray:
        """From the sum of all parts."""
        return parts[:-1] - np.outer(self.centre / self.unit, parts[-1]) if self.sparse else parts


def _orthonormal(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """What `vectors` add to the span of `basis`. Twice, as rounding spoils the first."""
    for _ in range(2):
        vectors = vectors - basis @ (basis.T @ vectors)
        squares, turn = np.linalg.eigh(vectors.T @ vectors)
        useful = squares > 1e-12 * squares.max(initial=0)
        vectors = vectors @ (turn[:, useful] / np.sqrt(squares[useful]))
    return vectors


def principal_axes(
    times: Callable[[np.ndarray], np.ndarray], width: int, count: int, seed: int
) -> np.ndarray:
    """(width, count), by falling variance. `times` multiplies by the covariance matrix."""
    block = block_width(width, count)
    if block == width:
        basis = np.eye(width)
    else:
        start = np.random.default_rng(seed).standard_normal((width, block))
        basis = _orthonormal(start, np.empty((width, 0)))
    images, kept = times(basis), 0.0
    for done in range(1, MOST_PASSES + 1):
        values, turn = np.linalg.eigh(basis.T @ images)
        values, best = values[::-1][:block], turn[:, ::-1][:, :block]
        before, kept = kept, values[:count].sum()
        if block == width or kept - before <= SETTLED * kept or done == MOST_PASSES:
            break
        # The best vectors, then the way back to the last ones, then the way on.
        turn = np.linalg.qr(np.hstack([best, np.eye(len(best), block)]))[0]
        turn[:, :block] = best
        basis, images = basis @ turn, images @ turn
        onward = _orthonormal(images[:, :block] - basis[:, :block] * values, basis)
        basis, images = np.hstack([basis, onward]), np.hstack([images, times(onward)])
    axes = basis @ best[:, :count]
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])
