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
def _insert(found: Any, point: Any, best: np.ndarray, who: np.ndarray) -> None:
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
        distances(
            cells,
            t,
            points,
            listed_offsets(points, shortlist.short, j),
            rows.has_gaps,
            shortlist.work,
        )
        for s in range(min(STEP, count - j)):
            found = load(shortlist.work, s * LANES)
            if j < 4 * k or less_bits(found, load(best, (k - 1) * LANES)):
                _insert(found, splat(cells, shortlist.short[np.uint64(j + s)]), best, who)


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
