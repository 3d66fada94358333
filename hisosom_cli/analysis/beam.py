"""The paper's own retrieval (Algorithm 3, step IV): follow the best few nodes of each level."""

import numpy as np

from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.search import Matches, offer


@kernel
def _descend(
    x: np.ndarray,
    maps: np.ndarray,
    eligible: np.ndarray,
    rows: np.ndarray,
    width: int,
    found: Matches,
) -> None:
    parents = np.empty(width, np.int64)
    best = Matches(np.empty((1, width), np.int64), np.empty((1, width)))
    for i in range(len(rows)):
        parents[0], count = -1, 1
        while count:
            for rank in range(width):
                best.node[0, rank], best.distance[0, rank] = -1, np.inf
            for parent in parents[:count]:
                for node in range(maps[parent + 1], min(maps[parent + 2], len(eligible))):
                    squared = 0.0
                    for c in range(x.shape[1]):
                        gap = rows[i, c] - x[node, c]
                        squared += gap * gap if gap == gap else 0.0
                    offer(best, np.int64(0), node, squared)
                    if eligible[node]:
                        offer(found, i, node, squared)
            count = 0
            while count < width and best.node[0, count] >= 0:
                parents[count] = best.node[0, count]
                count += 1


def beam_search(tree: Tree, rows: np.ndarray, k: int, width: int, eligible: np.ndarray) -> Matches:
    """The best `k` of the `eligible` nodes (a mask up to some level's end) that the beam visits.

    A row whose beam meets fewer than `k` is searched again with a wider one.
    """
    k, width = min(k, int(eligible.sum())), min(width, len(eligible))
    found = Matches(np.full((len(rows), k), -1), np.full((len(rows), k), np.nan))
    short = np.flatnonzero(~np.isnan(rows).all(axis=1))
    while len(short):
        part = Matches(np.full((len(short), k), -1), np.full((len(short), k), np.inf))
        _descend(tree.nodes.x, tree.maps, eligible, rows[short].astype(np.float64), width, part)
        found.node[short], found.distance[short] = part.node, np.sqrt(part.distance)
        short, width = short[part.node[:, -1] < 0], 2 * width
    return found
