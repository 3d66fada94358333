"""A 16-way tree of bounding boxes over a set of nodes.

The distance from a row to a box, over any subset of the columns, is a lower bound for all that
the box holds, so a search that skips boxes is still exact under any mask. The boxes come from
median splits and not from the maps, whose cells overlap too much to prune well.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.jit import kernel, leaf
from hisosom_cli.isosom.lanes import LANES
from hisosom_cli.isosom.nearest import tile


class Boxes(NamedTuple):
    cells: np.ndarray  # (tiles, d, 16): the nodes
    ids: np.ndarray  # (n,), in the order of `cells`
    low: np.ndarray  # (groups, d, 16): the boxes of 16 tiles, or of 16 groups of the tier below
    high: np.ndarray
    first: np.ndarray  # where each tier's groups start, from the bottom
    count: np.ndarray  # how many boxes each tier has


@leaf
def _widest(x: np.ndarray, order: np.ndarray, start: int, stop: int, span: np.ndarray) -> int:
    """The column with the largest range, judged on a few of the rows."""
    for c in range(x.shape[1]):
        span[0, c] = span[1, c] = x[order[start], c]
    for at in range(start, stop, 1 + (stop - start) // 24):
        for c in range(x.shape[1]):
            span[0, c] = min(span[0, c], x[order[at], c])
            span[1, c] = max(span[1, c], x[order[at], c])
    widest = 0
    for c in range(x.shape[1]):
        if span[1, c] - span[0, c] > span[1, widest] - span[0, widest]:
            widest = c
    return widest


@leaf
def _partition(key: np.ndarray, order: np.ndarray, start: int, stop: int, pivot: float) -> int:
    """Move the keys below `pivot` to the front, without a branch. Returns where they end."""
    end = start
    for at in range(start, stop):
        value, row = key[at], order[at]
        key[at], order[at] = key[end], order[end]
        key[end], order[end] = value, row
        end += value < pivot
    return end


@leaf
def _select(key: np.ndarray, order: np.ndarray, start: int, stop: int, middle: int) -> None:
    """Quickselect: afterwards no key before `middle` is above one from it on."""
    while start < middle < stop:
        a, b, c = key[start], key[(start + stop) // 2], key[stop - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        cut = _partition(key, order, start, stop, pivot)
        if cut == start:  # the pivot is the least key: peel off its copies
            cut = _partition(key, order, start, stop, np.nextafter(pivot, np.inf))
            if cut >= middle:
                return
        start, stop = (start, cut) if middle < cut else (cut, stop)


@kernel
def _split_order(x: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """`ids` reordered so that every aligned run of 16, 256, ... is compact."""
    order, key = ids.copy(), np.empty(len(ids), x.dtype)
    span, stack = np.empty((2, x.shape[1]), x.dtype), np.empty((128, 2), np.int64)
    stack[0, 0], stack[0, 1], waiting = 0, len(ids), 1
    while waiting:
        waiting -= 1
        start, stop = stack[waiting, 0], stack[waiting, 1]
        if stop - start <= LANES:
            continue
        unit = LANES
        while unit * LANES < stop - start:
            unit *= LANES
        middle = start + (stop - start + unit - 1) // unit // 2 * unit
        column = _widest(x, order, start, stop, span)
        for at in range(start, stop):
            key[at] = x[order[at], column]
        _select(key, order, start, stop, middle)
        stack[waiting, 0], stack[waiting, 1] = middle, stop
        stack[waiting + 1, 0], stack[waiting + 1, 1] = start, middle
        waiting += 2
    return order


@kernel
def _extents(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The box around each tile's 16 lanes, as tiles again."""
    least, most = np.empty(low.shape[:2], low.dtype), np.empty(low.shape[:2], low.dtype)
    for t in range(len(low)):
        for c in range(low.shape[1]):
            a, b = low[t, c, 0], high[t, c, 0]
            for lane in range(LANES):
                a, b = min(a, low[t, c, lane]), max(b, high[t, c, lane])
            least[t, c], most[t, c] = a, b
    return tile(least).cells, tile(most).cells


def build(x: np.ndarray, ids: np.ndarray, *, split: bool = True) -> Boxes:
    """Boxes over `x[ids]`. Without `split` they are looser, but there at once."""
    ids = _split_order(x, ids) if split else ids
    low = high = cells = tile(x.take(ids, axis=0)).cells
    lows, highs, count = [], [], []
    while not count or len(low) > 1:
        count.append(len(low))
        low, high = _extents(low, high)
        lows.append(low)
        highs.append(high)
    first = np.cumsum([0] + [len(tier) for tier in lows])
    return Boxes(cells, ids, np.concatenate(lows), np.concatenate(highs), first, np.array(count))
