"""The paper's own retrieval (Algorithm 3, step IV): follow the best few nodes of each level."""

import numpy as np

from hisosom_cli.neighbors.distance import squared_distance
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.matches import (
    Matches,
    clear,
    new_best,
    no_matches,
    offer,
    take_offers,
    write,
)


@kernel
def _descend(
    x: np.ndarray,
    maps: np.ndarray,
    eligible: np.ndarray,
    rows: np.ndarray,
    width: int,
    found: Matches,
) -> None:
    """Run the beam down the tree for each row, and keep the best eligible nodes that it meets."""
    one, most_children = np.int64(1), 0
    for parent in range(len(maps) - 1):
        most_children = max(most_children, maps[parent + 1] - maps[parent])
    best, level = (
        new_best(one, found.node.shape[1], most_children),
        new_best(one, width, most_children),
    )
    beam = Matches(np.empty((1, width), np.int64), np.empty((1, width)))
    for i in range(len(rows)):
        clear(best, 0)
        beam.node[0, 0], count = -1, 1  # the root's nodes are the children of node -1
        while count:
            clear(level, 0)
            for parent in beam.node[0, :count]:
                first, end, offered = maps[parent + 1], min(maps[parent + 2], len(eligible)), 0
                for node in range(first, end):
                    squared = squared_distance(rows, i, x, node)
                    offer(level, node - first, node, squared)
                    offer(best, offered, node, squared)
                    offered += eligible[node]
                take_offers(level, 0, end - first)
                take_offers(best, 0, offered)
            write(level, 0, beam, 0)
            count = 0
            while count < width and beam.node[0, count] >= 0:
                count += 1
        write(best, 0, found, i)


def beam_search(
    x: np.ndarray, maps: np.ndarray, rows: np.ndarray, k: int, width: int, eligible: np.ndarray
) -> Matches:
    """Return the best `k` visited nodes of those in the mask `eligible`, which ends with a level.

    `x` and `maps` are the tree's. A row whose beam meets fewer than `k` is searched again with a
    wider one.
    """
    k, width = min(k, int(eligible.sum())), min(width, len(eligible))
    found = no_matches(len(rows), k)
    short = np.flatnonzero(~np.isnan(rows).all(axis=1))
    while len(short):
        part = no_matches(len(short), k)
        _descend(x, maps, eligible, rows[short].astype(np.float64), width, part)
        found.node[short], found.distance[short] = part.node, np.sqrt(part.distance)
        short, width = short[part.node[:, -1] < 0], 2 * width
    return found
