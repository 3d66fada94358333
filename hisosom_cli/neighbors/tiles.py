"""Squared distances over the known cells (Eq. 1), 16 rows by 8 points at a time.

Rows are transposed into tiles, one row a lane. Where a tile's rows lie close together, the
triangle inequality rules out most points for all of them at once.
"""

from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.simd import (
    LANES,
    count_bits,
    greatest,
    if_less,
    least,
    less_bits,
    load,
    load_one,
    load_strided,
    lowest_bit,
    multiply_add,
    nan_bits,
    nan_to_zero,
    splat,
    store,
)

STEP = 8  # enough independent sums to keep two multiply-add units busy
FEWEST_SHORTLISTED = 64  # with fewer rows or points, ruling some out costs more than it saves


class RowTiles(NamedTuple):
    """Rows transposed in groups of 16, so that one load gives a column of all of them."""

    cells: np.ndarray  # (ceil(n / 16), d, 16); the last tile repeats the last row
    n: int
    has_gaps: bool  # some cell is unknown
    balls: np.ndarray  # (tiles, d + 1): each tile's centre and radius; empty if not measured


class TileShortlist(NamedTuple):
    """The shortlist of points that one tile has to be compared with, and room to make it."""

    short: np.ndarray  # the shortlist: ascending, and padded with a repeat
    cells: np.ndarray  # all points, tiled; empty if all are always listed
    work: np.ndarray  # (8, 16) for distances, to be used between calls of `list_candidates`
    apart: np.ndarray  # (8, points): from the centres of eight tiles


@kernel
def tile(x: np.ndarray) -> RowTiles:
    """Transpose the rows, 16 at a time."""
    n, d = x.shape
    cells = np.empty(((n + LANES - 1) // LANES, d, LANES), x.dtype)
    has_gaps = False
    for t in range(n // LANES):
        for c in range(d):
            column = load_strided(x, t * LANES * d + c, d)
            store(cells, (t * d + c) * LANES, column)
            has_gaps |= nan_bits(column) != 0
    for c in range(d if n % LANES else 0):
        store(cells, (n // LANES * d + c) * LANES, splat(x, x[n - 1, c]))
        for lane in range(n % LANES):
            cell = cells[n // LANES, c, lane] = x[n - n % LANES + lane, c]
            has_gaps |= cell != cell
    return RowTiles(cells, n, has_gaps, np.empty((0, d + 1), x.dtype))


@inner
def measure_balls(rows: RowTiles) -> RowTiles:
    """Add a bounding ball to each tile. They rule points out if the rows are in `compact_order`."""
    cells, d = rows.cells, rows.cells.shape[1]
    if rows.has_gaps or rows.n < FEWEST_SHORTLISTED:
        return rows
    balls = np.empty((len(cells), d + 1), cells.dtype)
    for t in range(len(cells)):
        squared = splat(cells, 0)
        for c in range(d):
            column = load(cells, (t * d + c) * LANES)
            balls[t, c] = (least(column) + greatest(column)) / 2
            gap = column - load_one(balls, t * (d + 1) + c)
            squared = multiply_add(gap, gap, squared)
        balls[t, d] = np.sqrt(greatest(squared))
    return RowTiles(cells, rows.n, rows.has_gaps, balls)


@leaf
def _add_gap(total: Any, column: Any, points: np.ndarray, at: int, has_gaps: bool) -> Any:
    """Add the squared differences between a tile's column and one cell of a point to `total`."""
    gap = column - load_one(points, at)
    if has_gaps:
        gap = nan_to_zero(gap)
    return multiply_add(gap, gap, total)


@leaf
def _distances(
    cells: np.ndarray, t: int, points: np.ndarray, at: Any, has_gaps: bool, out: np.ndarray
) -> None:
    """Do the work of `distances`. It is inlined once for each value of its flag."""
    d = cells.shape[1]
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(cells, 0)
    for c in range(d):
        column = load(cells, (t * d + c) * LANES)
        s0 = _add_gap(s0, column, points, at[0] + c, has_gaps)
        s1 = _add_gap(s1, column, points, at[1] + c, has_gaps)
        s2 = _add_gap(s2, column, points, at[2] + c, has_gaps)
        s3 = _add_gap(s3, column, points, at[3] + c, has_gaps)
        s4 = _add_gap(s4, column, points, at[4] + c, has_gaps)
        s5 = _add_gap(s5, column, points, at[5] + c, has_gaps)
        s6 = _add_gap(s6, column, points, at[6] + c, has_gaps)
        s7 = _add_gap(s7, column, points, at[7] + c, has_gaps)
    for s, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        store(out, s * LANES, total)


@leaf
def distances(
    cells: np.ndarray, t: int, points: np.ndarray, at: Any, has_gaps: bool, out: np.ndarray
) -> None:
    """Measure from tile `t` to the eight points that start at the offsets `at`, into `out`."""
    if has_gaps:  # two copies of the loop, so that complete rows pay nothing for the test
        _distances(cells, t, points, at, True, out)
    else:
        _distances(cells, t, points, at, False, out)


@leaf
def next_offsets(points: np.ndarray, j: int) -> Any:
    """Return the offsets of `points[j:j + 8]`. Past the end, the last point is repeated."""
    d = points.shape[1]
    a, last = j * d, (len(points) - 1) * d
    b, c, e, f = min(a + d, last), min(a + 2 * d, last), min(a + 3 * d, last), min(a + 4 * d, last)
    return a, b, c, e, f, min(a + 5 * d, last), min(a + 6 * d, last), min(a + 7 * d, last)


@leaf
def listed_offsets(points: np.ndarray, index: np.ndarray, j: int) -> Any:
    """Return the offsets of `points[index[j:j + 8]]`."""
    d, i = points.shape[1], index[np.uint64(j) :]
    return i[0] * d, i[1] * d, i[2] * d, i[3] * d, i[4] * d, i[5] * d, i[6] * d, i[7] * d


@inner
def new_tile_shortlist(rows: RowTiles, points: np.ndarray, k: int) -> TileShortlist:
    """Allocate the shortlist. It always lists all points where ruling some out would not pay."""
    index, work = np.empty(len(points) + STEP, np.int32), np.empty((STEP, LANES), points.dtype)
    for j in range(len(index)):
        index[j] = min(j, len(points) - 1)
    if not len(rows.balls) or len(points) < FEWEST_SHORTLISTED or k > LANES:
        return TileShortlist(index, rows.cells[:0], work, work)
    cells = tile(points).cells
    return TileShortlist(index, cells, work, np.empty((STEP, len(cells) * LANES), points.dtype))


@leaf
def _kth_or_later(shortlist: TileShortlist, s: int, k: int) -> float:
    """Return an upper bound for the k-th least of `apart[s]`: the k-th of its lanes' minima."""
    apart, width = shortlist.apart, shortlist.apart.shape[1]
    minima = splat(apart, np.inf)
    for at in range(s * width, (s + 1) * width, LANES):
        minima = if_less(load(apart, at), minima, load(apart, at), minima)
    bound = least(minima)
    if k > 1:
        store(shortlist.work, 0, minima)
        for lane in range(LANES):
            below = count_bits(less_bits(minima, load_one(shortlist.work, lane)))
            bound = max(bound, shortlist.work[0, lane]) if below < k else bound
    return bound


@leaf
def list_candidates(shortlist: TileShortlist, rows: RowTiles, t: int, k: int) -> int:
    """List all points that can be among the `k` nearest of a row in tile `t`, and count them.

    Tiles must be taken in order.
    """
    index, cells, work, apart = shortlist
    count, width, s = len(index) - STEP, apart.shape[1], t % STEP
    if not len(cells):
        return count
    if s == 0:
        for part in range(len(cells)):
            _distances(cells, part, rows.balls, next_offsets(rows.balls, t), False, work)
            for other in range(STEP):
                store(apart, other * width + part * LANES, load(work, other * LANES))
    for j in range(count, width):
        apart[s, j] = np.inf
    reach = np.sqrt(_kth_or_later(shortlist, s, k)) + 2 * rows.balls[t, cells.shape[1]]
    limit, count = splat(apart, reach * reach * (1.001 + 4e-7 * cells.shape[1]) + 1e-36), 0
    for start in range(0, width, 4 * LANES):
        bits = 0
        for at in range(start, min(width, start + 4 * LANES), LANES):
            bits |= less_bits(load(apart, s * width + at), limit) << at - start
        while bits:
            index[np.uint64(count)], count = start + lowest_bit(bits), count + 1
            bits &= bits - 1
    for j in range(STEP):
        index[count + j] = index[count - 1]
    return count
