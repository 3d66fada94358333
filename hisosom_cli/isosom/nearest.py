"""Nearest points by brute force, over the known cells (Eq. 1).

Rows are transposed into tiles of 16, one row a lane, and compared with eight points at a time.
All distances here are squared. Ties go to the lower index.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.jit import inner, kernel, leaf
from hisosom_cli.isosom.lanes import (
    LANES,
    if_less,
    less_bits,
    load,
    load_one,
    multiply_add,
    nan_to_zero,
    splat,
    store,
)

STEP = 8  # enough independent sums to keep two multiply-add units busy


class Tiles(NamedTuple):
    cells: np.ndarray  # (ceil(n / 16), d, 16); the last tile repeats the last row
    n: int
    holes: bool  # some cell is unknown


@kernel
def tile(x: np.ndarray) -> Tiles:
    n, d = x.shape
    cells = np.empty(((n + LANES - 1) // LANES, d, LANES), x.dtype)
    holes = False
    for i in range(len(cells) * LANES):
        row = min(i, n - 1)
        for c in range(d):
            cells[i // LANES, c, i % LANES] = x[row, c]
            holes |= x[row, c] != x[row, c]
    return Tiles(cells, n, holes)


@inner
def take(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`x[rows]`, which numba is slow to compile."""
    out = np.empty((len(rows), x.shape[1]), x.dtype)
    for i in range(len(rows)):
        for c in range(x.shape[1]):
            out[i, c] = x[rows[i], c]
    return out


@leaf
def _add_gap(total: object, column: object, points: np.ndarray, at: int, holes: bool) -> object:
    gap = column - load_one(points, at)
    if holes:
        gap = nan_to_zero(gap)
    return multiply_add(gap, gap, total)


@leaf
def _distances(
    cells: np.ndarray, t: int, points: np.ndarray, j: int, holes: bool, out: np.ndarray
) -> None:
    d, last = points.shape[1], len(points) - 1
    p0, p1, p2, p3 = j * d, min(j + 1, last) * d, min(j + 2, last) * d, min(j + 3, last) * d
    p4, p5 = min(j + 4, last) * d, min(j + 5, last) * d
    p6, p7 = min(j + 6, last) * d, min(j + 7, last) * d
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(cells, 0)
    for c in range(d):
        column = load(cells, (t * d + c) * LANES)
        s0 = _add_gap(s0, column, points, p0 + c, holes)
        s1 = _add_gap(s1, column, points, p1 + c, holes)
        s2 = _add_gap(s2, column, points, p2 + c, holes)
        s3 = _add_gap(s3, column, points, p3 + c, holes)
        s4 = _add_gap(s4, column, points, p4 + c, holes)
        s5 = _add_gap(s5, column, points, p5 + c, holes)
        s6 = _add_gap(s6, column, points, p6 + c, holes)
        s7 = _add_gap(s7, column, points, p7 + c, holes)
    store(out, 0, s0)
    store(out, LANES, s1)
    store(out, 2 * LANES, s2)
    store(out, 3 * LANES, s3)
    store(out, 4 * LANES, s4)
    store(out, 5 * LANES, s5)
    store(out, 6 * LANES, s6)
    store(out, 7 * LANES, s7)


@leaf
def distances(
    cells: np.ndarray, t: int, points: np.ndarray, j: int, holes: bool, out: np.ndarray
) -> None:
    """From tile `t` to `points[j:j + 8]`, into `out` (8, 16). Past the end, the last point."""
    if holes:  # two copies of the loop, so that complete rows pay nothing for the test
        _distances(cells, t, points, j, True, out)
    else:
        _distances(cells, t, points, j, False, out)


@kernel
def bmus(rows: Tiles, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best matching unit and its distance."""
    cells = rows.cells
    bmu, error = np.empty(rows.n, np.int32), np.empty(rows.n, cells.dtype)
    out = np.empty((STEP, LANES), cells.dtype)
    one = splat(cells, 1)
    for t in range(len(cells)):
        best, winner, node = splat(cells, np.inf), splat(cells, 0), splat(cells, 0)
        for j in range(0, len(nodes), STEP):
            distances(cells, t, nodes, j, rows.holes, out)
            for s in range(STEP):
                found = load(out, s * LANES)
                winner = if_less(found, best, node, winner)
                best = if_less(found, best, found, best)
                node = node + one
        store(out, 0, best)
        store(out, LANES, winner)
        for lane in range(min(LANES, rows.n - t * LANES)):
            error[t * LANES + lane] = out[0, lane]
            bmu[t * LANES + lane] = np.int32(out[1, lane])
    return bmu, error


@leaf
def _insert(found: object, point: object, best: np.ndarray, who: np.ndarray) -> None:
    """Put a candidate into each lane's sorted list, without branches."""
    current, current_who = load(best, best.size - LANES), load(who, best.size - LANES)
    for at in range(best.size - LANES, 0, -LANES):
        above, above_who = load(best, at - LANES), load(who, at - LANES)
        store(best, at, if_less(found, above, above, if_less(found, current, found, current)))
        kept = if_less(found, current, point, current_who)
        store(who, at, if_less(found, above, above_who, kept))
        current, current_who = above, above_who
    store(best, 0, if_less(found, current, found, current))
    store(who, 0, if_less(found, current, point, current_who))


@kernel
def k_nearest(rows: Tiles, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `min(k, len(points))` nearest points, best first, and their distances."""
    cells, k = rows.cells, min(k, len(points))
    index, error = np.empty((rows.n, k), np.int32), np.empty((rows.n, k), cells.dtype)
    out = np.empty((STEP, LANES), cells.dtype)
    best, who = np.empty((k, LANES), cells.dtype), np.empty((k, LANES), cells.dtype)
    for t in range(len(cells)):
        for rank in range(k):
            store(best, rank * LANES, splat(cells, np.inf))
            store(who, rank * LANES, splat(cells, rank))
        for j in range(0, len(points), STEP):
            distances(cells, t, points, j, rows.holes, out)
            for s in range(min(STEP, len(points) - j)):
                found = load(out, s * LANES)
                if k <= 2 or less_bits(found, load(best, (k - 1) * LANES)):
                    _insert(found, splat(cells, j + s), best, who)
        for lane in range(min(LANES, rows.n - t * LANES)):
            for rank in range(k):
                error[t * LANES + lane, rank] = best[rank, lane]
                index[t * LANES + lane, rank] = np.int32(who[rank, lane])
    return index, error
