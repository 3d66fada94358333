"""Send rows down the tree (Algorithm 3, step III)."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.arrays import SCALED, Scale, group, take_scaled
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.nearest import bmus, prepare, prepare_some

CHUNK_CELLS = 1 << 17  # of the rows prepared at a time, so that they stay in the cache
FEWEST_IN_CHUNK, MOST_IN_CHUNK = 512, 2048  # the nodes are prepared again for each


class Assigned(NamedTuple):
    """Each row's best matching unit in one map."""

    node: np.ndarray  # -1 where the row's patch has no map
    error: np.ndarray  # squared; with gaps, as if the unknown cells erred as the known ones do
    unknown: np.ndarray  # the share of the row's cells


@kernel
def assign(
    x: np.ndarray,
    ids: np.ndarray,
    offsets: np.ndarray,
    nodes: np.ndarray,
    maps: np.ndarray,
    scale: Scale,
) -> Assigned:
    """Match patch p, `x[ids[offsets[p]:offsets[p + 1]]]`, to `nodes[maps[p]:maps[p + 1]]`."""
    n, d = len(ids), x.shape[1]
    node, error, unknown = np.empty(n, np.int64), np.zeros(n, x.dtype), np.zeros(n, np.float32)
    chunk = min(max(CHUNK_CELLS // d, FEWEST_IN_CHUNK), MOST_IN_CHUNK)
    for p in range(len(offsets) - 1):
        if maps[p] == maps[p + 1]:
            for i in range(offsets[p], offsets[p + 1]):
                node[i] = -1
            continue
        for start in range(offsets[p], offsets[p + 1], chunk):
            some = ids[start : min(start + chunk, offsets[p + 1])]
            rows = prepare(take_scaled(x, some, scale)) if len(scale[0]) else prepare_some(x, some)
            found, squared = bmus(rows, nodes[maps[p] : maps[p + 1]])
            for i in range(rows.n):
                at = np.uint64(start + i)
                node[at], error[at] = maps[p] + found[i], squared[i]
            for i in range(start, start + rows.n if rows.has_gaps else start):
                known, row = 0, np.uint64(ids[i])
                for c in range(d):
                    known += x[row, c] == x[row, c]
                error[i], unknown[i] = error[i] * (d / max(1, known)), 1 - known / d
    return Assigned(node, error, unknown)


def descend(
    x: np.ndarray, nodes: np.ndarray, maps: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' paths as `route` does, and each row's error at the last level."""
    path = np.full((len(starts) - 1, len(x)), -1, np.int64)
    path[0], error, _ = assign(x, np.arange(len(x)), np.array([0, len(x)]), nodes, maps[:2], SCALED)
    for level in range(1, len(path)):
        first, last = starts[level - 1], starts[level]
        order, offsets = group(path[level - 1] - first, last - first)
        found = assign(x, order, offsets, nodes, maps[first + 1 : last + 2], SCALED)
        path[level, order], error[order] = found.node, found.error
    return path, error


def route(x: np.ndarray, nodes: np.ndarray, maps: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return (depth, n) ids: each row's node at each level of a tree, or -1 below a leaf."""
    return descend(x, nodes, maps, starts)[0]
