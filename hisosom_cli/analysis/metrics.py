"""The topographic error: how often a row's two nearest nodes are not lattice neighbours."""

import numpy as np

from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.isosom.lattice import are_apart
from hisosom_cli.neighbors.grouping import group
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.nearest import k_nearest, prepare


@kernel
def _runners_up(
    x: np.ndarray, winner: np.ndarray, offsets: np.ndarray, nodes: np.ndarray, maps: np.ndarray
) -> np.ndarray:
    second = winner.copy()
    for p in range(len(offsets) - 1):
        if offsets[p] < offsets[p + 1] and maps[p + 1] - maps[p] > 1:
            rows = prepare(x[offsets[p] : offsets[p + 1]])
            near = k_nearest(rows, nodes[maps[p] : maps[p + 1]], np.int64(2))[0]
            for i in range(rows.n):
                first = maps[p] + near[i, 0] == winner[offsets[p] + i]
                second[offsets[p] + i] = maps[p] + near[i, 1 if first else 0]
    return second


def topographic_errors(tree: Tree, rows: np.ndarray, winner: np.ndarray) -> np.ndarray:
    """Whether each row's nearest other node in its winner's map is not a lattice neighbour."""
    x, z = tree.nodes.x, tree.nodes.z
    order, offsets = group(tree.nodes.parent[winner] + 1, tree.starts[-2] + 1)
    second = np.empty_like(winner)
    ordered = rows.take(order, axis=0).astype(x.dtype, copy=False)
    second[order] = _runners_up(ordered, winner[order], offsets, x, tree.maps)
    return are_apart(z, winner, second)
