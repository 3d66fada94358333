"""The nearest points of 16 rows at a time, one row a lane, with no branch on a distance."""

from typing import Any

import numpy as np

from hisosom_cli.neighbors.jit import inner, leaf
from hisosom_cli.neighbors.simd import LANES, if_less, less_bits, load, splat, store
from hisosom_cli.neighbors.tiles import (
    STEP,
    RowTiles,
    TileShortlist,
    distances,
    list_candidates,
    listed_offsets,
    new_tile_shortlist,
)


@inner
def bmus(rows: RowTiles, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's best matching unit and its squared distance."""
    cells, shortlist = rows.cells, new_tile_shortlist(rows, nodes, np.int64(1))
    bmu, error = np.empty(rows.n, np.int32), np.empty(len(cells) * LANES, cells.dtype)
    out, one = shortlist.work, splat(cells, 1)
    for t in range(len(cells)):
        best, winner, place = splat(cells, np.inf), splat(cells, 0), splat(cells, 0)
        for j in range(0, list_candidates(shortlist, rows, t, np.int64(1)), STEP):
            distances(
                cells, t, nodes, listed_offsets(nodes, shortlist.short, j), rows.has_gaps, out
            )
            for s in range(STEP):
                found = load(out, s * LANES)
                winner = if_less(found, best, place, winner)
                best = if_less(found, best, found, best)
                place = place + one
        store(error, t * LANES, best)
        store(out, 0, winner)
        for lane in range(min(LANES, rows.n - t * LANES)):
            bmu[np.uint64(t * LANES + lane)] = shortlist.short[np.uint32(out[0, lane])]
    return bmu, error[: rows.n]


@leaf
def _candidate(shortlist: TileShortlist, j: int, count: int) -> Any:
    """Return the measured point j as `_exchange` takes it. Those from `count` on never get in."""
    work = shortlist.work
    found = load(work, j % STEP * LANES) if j < count else splat(work, np.inf)
    return found, found, splat(work, shortlist.short[np.uint64(j)])


@leaf
def _exchange(place: Any, candidate: Any) -> Any:
    """Take one step of an insertion into each lane's sorted list, without branches.

    A `place` is a distance and an id. A `candidate` is its own distance, and then the distance and
    the id that it carries down the list: its own at first, and later those that it has displaced.
    """
    (held, held_who), (own, carried, who) = place, candidate
    kept = if_less(own, held, carried, held), if_less(own, held, who, held_who)
    return kept, (own, if_less(own, held, held, carried), if_less(own, held, held_who, who))


@leaf
def _insert_four(shortlist: TileShortlist, j: int, count: int, best: Any, who: Any) -> None:
    """Insert the points from j on. Four share each load and store, and one unpredictable branch."""
    a, b = _candidate(shortlist, j, count), _candidate(shortlist, j + 1, count)
    c, d = _candidate(shortlist, j + 2, count), _candidate(shortlist, j + 3, count)
    last = load(best, best.size - LANES)
    if (
        less_bits(a[0], last)
        | less_bits(b[0], last)
        | less_bits(c[0], last)
        | less_bits(d[0], last)
    ):
        for at in range(0, best.size, LANES):
            place, a = _exchange((load(best, at), load(who, at)), a)
            place, b = _exchange(place, b)
            place, c = _exchange(place, c)
            place, d = _exchange(place, d)
            store(best, at, place[0])
            store(who, at, place[1])


@leaf
def _best_k(
    rows: RowTiles, t: int, points: np.ndarray, shortlist: TileShortlist, best: Any, who: Any
) -> None:
    """Fill `best` and `who` (k, 16) with the distances and ids of tile t's nearest points."""
    cells, k = rows.cells, len(best)
    for rank in range(k):
        store(best, rank * LANES, splat(cells, np.inf))
        store(who, rank * LANES, splat(cells, rank))
    count = list_candidates(shortlist, rows, t, k)
    for j in range(0, count, STEP):
        offsets = listed_offsets(points, shortlist.short, j)
        distances(cells, t, points, offsets, rows.has_gaps, shortlist.work)
        for first in range(j, j + STEP, 4):
            _insert_four(shortlist, first, count, best, who)


@inner
def k_nearest(rows: RowTiles, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's `min(k, len(points))` nearest points and their squared distances."""
    cells, k = rows.cells, min(k, len(points))
    index, error = np.empty((rows.n, k), np.int32), np.empty((rows.n, k), cells.dtype)
    best, who = np.empty((k, LANES), cells.dtype), np.empty((k, LANES), cells.dtype)
    shortlist = new_tile_shortlist(rows, points, k)
    for t in range(len(cells)):
        _best_k(rows, t, points, shortlist, best, who)
        for rank in range(k):
            for lane in range(min(LANES, rows.n - t * LANES)):
                error[np.uint64(t * LANES + lane), rank] = best[rank, lane]
                index[np.uint64(t * LANES + lane), rank] = np.int32(who[rank, lane])
    return index, error
