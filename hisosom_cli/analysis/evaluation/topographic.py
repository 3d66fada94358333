"""The topographic error: how often a row's two nearest nodes are not lattice neighbours."""

import numpy as np

from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.isosom.lattice import are_apart
from hisosom_cli.neighbors.arrays import group
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.nearest import k_nearest, prepare_some


@kernel
def _runners_up(x: np.ndarray, winner: np.ndarray, groups: tuple, maps: tuple) -> np.ndarray:
    """Return each row's nearest node, other than its winner, in the winner's map.

    `groups` is the rows' order by map, and `maps` is the nodes. Each comes with its offsets.
    """
    (order, offsets), (nodes, starts), second = groups, maps, np.empty_like(winner)
    for p in range(len(offsets) - 1):
        some = order[offsets[p] : offsets[p + 1]]
        if len(some):
            near = k_nearest(prepare_some(x, some), nodes[starts[p] : starts[p + 1]], np.int64(2))[
                0
            ]
            for at, i in enumerate(some):
                second[i] = starts[p] + near[at, -1 if starts[p] + near[at, 0] == winner[i] else 0]
    return second


def topographic_errors(
    tree: Tree, rows: np.ndarray, winner: np.ndarray, nodes: np.ndarray | None = None
) -> np.ndarray:
    """Tell whether each row's second node in its winner's map is no lattice neighbour.

    `nodes` are the vectors that were searched, if not the tree's own.
    """
    nodes = tree.nodes.x if nodes is None else nodes
    groups = group(tree.nodes.parent[winner] + 1, tree.starts[-2] + 1)
    rows, winner = np.ascontiguousarray(rows, nodes.dtype), np.ascontiguousarray(winner)
    return are_apart(tree.nodes.z, winner, _runners_up(rows, winner, groups, (nodes, tree.maps)))
