"""Order rows by median splits, as a k-d tree does, so that a search can pass over whole tiles."""

import numpy as np

from hisosom_cli.neighbors.jit import kernel, leaf
from hisosom_cli.neighbors.simd import LANES


@leaf
def _widest(x: np.ndarray, order: np.ndarray, start: int, stop: int, span: np.ndarray) -> int:
    """Return the column with the largest range, judged on a few of the rows."""
    for c in range(x.shape[1]):
        span[0, c] = span[1, c] = x[order[start], c]
    for at in range(start, stop, 1 + (stop - start) // 12):
        row = np.uint64(order[at])
        for c in range(x.shape[1]):
            span[0, c] = x[row, c] if x[row, c] < span[0, c] else span[0, c]
            span[1, c] = x[row, c] if x[row, c] > span[1, c] else span[1, c]
    widest = 0
    for c in range(x.shape[1]):
        if span[1, c] - span[0, c] > span[1, widest] - span[0, widest]:
            widest = c
    return widest


@leaf
def _partition(key: np.ndarray, order: np.ndarray, start: int, stop: int, pivot: float) -> np.int64:
    """Move the keys below `pivot` to the front, without a branch. Returns where they end."""
    end = np.uint64(start)
    for at in range(np.uint64(start), np.uint64(stop)):
        value, row = key[at], order[at]
        key[at], order[at] = key[end], order[end]
        key[end], order[end] = value, row
        end += np.uint64(value < pivot)
    return np.int64(end)


@leaf
def _select(key: np.ndarray, order: np.ndarray, start: int, stop: int, middle: int) -> None:
    """Reorder by quickselect, so that no key before `middle` is above one from there on."""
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
def compact_order(x: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Reorder `ids` so that every aligned run of 16, 256, ... rows fills a small box."""
    order, key = np.empty(len(ids), np.int64), np.empty(len(ids), x.dtype)
    for at in range(len(ids)):
        order[at] = ids[at]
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
        for at in range(np.uint64(start), np.uint64(stop)):
            cell = x[np.uint64(order[at]), np.uint64(column)]
            key[at] = cell if cell == cell else 0
        _select(key, order, start, stop, middle)
        stack[waiting, 0], stack[waiting, 1] = middle, stop
        stack[waiting + 1, 0], stack[waiting + 1, 1] = start, middle
        waiting += 2
    return order
