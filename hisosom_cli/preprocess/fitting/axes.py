"""Fit `data.reduce`: principal axes from a few passes over the rows, by LOBPCG (Knyazev, 2001).

Each pass multiplies a block of vectors by the covariance matrix, which is never formed. SciPy's
`lobpcg` would wait for each axis to settle, which where eigenvalues are close takes hundreds of
passes. Only the variance that the axes keep matters here, and that settles in a few.
"""

from collections.abc import Callable

import numpy as np

from hisosom_cli.preprocess.steps import Cells, filled, is_sparse, with_values

EXACT_WIDTH = 512  # up to here, one pass gives the whole covariance matrix for about the same work
SPARE_AXES = 14  # beyond those that are wanted, so that the last of them converge too
SETTLED = 1e-3  # stop when a pass adds less than this share to the variance that is kept
MOST_PASSES = 30
BLOCKS_HELD = 12  # of vectors, at the peak


def block_width(width: int, count: int) -> int:
    return width if width <= max(EXACT_WIDTH, 3 * (count + SPARE_AXES)) else count + SPARE_AXES


def scatter_times(
    x: Cells, weight: np.ndarray, centre: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """C' diag(weight) C vectors, where C is x - centre with 0 in its unknown cells."""
    if not is_sparse(x):
        centred = x - centre
        np.copyto(centred, 0, where=np.isnan(centred))
        return centred.T @ (centred @ vectors * weight[:, None])
    x = filled(x, centre)
    x = with_values(x, x.data.astype(vectors.dtype, copy=False))
    along = (x @ vectors - centre @ vectors) * weight[:, None]
    return x.T @ along - np.outer(centre, along.sum(axis=0))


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
