"""Local linear interpolation (Algorithm 2, Eq. 2 and 3), with a ridge."""

import numpy as np

from hisosom_cli.isosom.cholesky import LinearSystems, answer, new_systems, pack, set_gram, solve
from hisosom_cli.neighbors.distance import set_difference, squared_distance
from hisosom_cli.neighbors.jit import kernel, leaf
from hisosom_cli.neighbors.nearest import k_nearest, prepare
from hisosom_cli.neighbors.simd import (
    LANES,
    convert,
    load_first,
    load_one,
    multiply_add,
    splat,
    store,
)

# More neighbours than dimensions make the Gram matrix singular, so it needs a ridge.
RIDGE = 1e-3  # as a share of the trace
LEAST_RIDGE = 1e-32  # near the least float32, squares are only noise


@leaf
def _unit(rows: np.ndarray, i: int, source: np.ndarray, near: np.ndarray) -> float:
    """Return a factor that brings a float64 row's offsets from its neighbours within float32."""
    farthest = 0.0
    for point in near:
        farthest = max(farthest, squared_distance(rows, i, source, point))
    return 1 / np.sqrt(farthest) if farthest else 1.0


@leaf
def _build_lli_system(systems: LinearSystems, s: int, local: bool) -> None:
    """Turn the neighbours' Gram matrix G into the system for the weights w, up to their scale.

    They minimise w' G w + ridge |w / trust|^2, so the unknowns are w / trust.
    """
    matrix = systems.matrix[s]
    k, closest, trace = len(matrix) - 1, matrix[0, 0], 0.0
    for a in range(k):
        matrix[k, a] = np.sqrt(closest / matrix[a, a]) if local and matrix[a, a] > closest else 1.0
        for b in range(a + 1 if local else 0):
            matrix[a, b] *= matrix[k, a] * matrix[k, b]
        trace += matrix[a, a]
    for a in range(k):
        matrix[a, a] += max(RIDGE * trace, LEAST_RIDGE)


@leaf
def weighted_mean(
    systems: LinearSystems, s: int, points: np.ndarray, near: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to the mean of `points[near]`, weighted by system s's answer times its right side.

    `out` is float64, with room for the columns, 16 more, and the weights.
    """
    d, right, total = points.shape[1], systems.matrix.shape[1] - 1, 0.0
    for a in range(len(near)):
        weight = (
            np.float64(answer(systems, s, a)) * systems.matrix[np.uint64(s), np.uint64(right), a]
        )
        out[np.uint64(d + LANES + a)], total = weight, total + weight
    scale = splat(out, 1 / total)
    for c in range(0, d, LANES):
        mean = splat(out, 0)
        for a in range(len(near)):
            cells = convert(out, load_first(points, near[a] * d + c, min(LANES, d - c)))
            mean = multiply_add(load_one(out, d + LANES + a) * scale, cells, mean)
        store(out, c, mean)


@kernel
def blend(
    rows: np.ndarray, near: np.ndarray, source: np.ndarray, target: np.ndarray, local: bool
) -> np.ndarray:
    """Rebuild each row from `source[near]` over its known cells; mix `target[near]` alike.

    `near` (n, k) is best first. With `local`, the ridge on a neighbour grows as its squared
    distance, so the answer leans on the nearest.
    """
    (n, k), width = near.shape, target.shape[1]
    out, mixed = np.empty((n, width), target.dtype), np.empty(width + LANES + k)
    gaps, systems = np.empty((k, -(-rows.shape[1] // LANES) * LANES), np.float32), new_systems(k)
    for start in range(0, n, LANES):
        for i in range(start, min(n, start + LANES)):
            factor = 1.0 if rows.itemsize == 4 else _unit(rows, i, source, near[i])
            for j in range(k):
                set_difference(gaps, j, rows, i, source, near[i, j], factor)
            set_gram(systems, i - start, gaps, k)
            _build_lli_system(systems, i - start, local)
        pack(systems)
        solve(systems)
        for i in range(start, min(n, start + LANES)):
            weighted_mean(systems, i - start, target, near[i], mixed)
            for c in range(width):
                out[i, c] = mixed[c]
    return out


@kernel
def interpolate(rows: np.ndarray, source: np.ndarray, target: np.ndarray, k: int) -> np.ndarray:
    """Carry `rows` from the space of `source` to that of `target` over `k` effective neighbours."""
    return blend(rows, k_nearest(prepare(rows), source, k)[0], source, target, np.bool_(False))
