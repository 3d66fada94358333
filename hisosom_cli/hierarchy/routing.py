"""Send rows down the tree (Algorithm 3, step III)."""

import numpy as np

from hisosom_cli.neighbors.grouping import group
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.nearest import bmus, prepare
from hisosom_cli.streams.rows import NumberedRows, stacked

CHUNK = 2048  # rows tiled at a time, to stay in the cache


def regrouped(parts: list[tuple[NumberedRows, np.ndarray]]) -> tuple[NumberedRows, np.ndarray]:
    """Several parts, each grouped by patch at its offsets, as one. Rows keep their order."""
    if len(parts) == 1:
        return parts[0]
    patch = np.arange(len(parts[0][1]) - 1)
    keys = np.concatenate([np.repeat(patch, np.diff(offsets)) for _, offsets in parts])
    order, offsets = group(keys, len(patch))
    return stacked([rows for rows, _ in parts]).take(order), offsets


@kernel
def assign(
    x: np.ndarray, offsets: np.ndarray, nodes: np.ndarray, maps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The BMUs, and squared errors, of patch p's rows among `nodes[maps[p]:maps[p + 1]]`.

    Rows of a patch without a map get -1.
    """
    bmu, error = np.empty(len(x), np.int64), np.zeros(len(x), x.dtype)
    for p in range(len(offsets) - 1):
        if maps[p] == maps[p + 1]:
            for i in range(offsets[p], offsets[p + 1]):
                bmu[i] = -1
            continue
        for start in range(offsets[p], offsets[p + 1], CHUNK):
            rows = prepare(x[start : min(start + CHUNK, offsets[p + 1])])
            found, squared = bmus(rows, nodes[maps[p] : maps[p + 1]])
            for i in range(rows.n):
                bmu[start + i], error[start + i] = maps[p] + found[i], squared[i]
    return bmu, error


def route(x: np.ndarray, nodes: np.ndarray, maps: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """(depth, n): each row's node at each level of a tree, or -1 below a leaf."""
    path = np.full((len(starts) - 1, len(x)), -1, np.int64)
    path[0] = assign(x, np.array([0, len(x)]), nodes, maps[:2])[0]
    for level in range(1, len(path)):
        first, last = starts[level - 1], starts[level]
        order, offsets = group(path[level - 1] - first, last - first)
        found = assign(x.take(order, axis=0), offsets, nodes, maps[first + 1 : last + 2])[0]
        path[level, order] = found
    return path
