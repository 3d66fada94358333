"""Take the training rows out of a tree in which some nodes are little more than one row."""

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.tree import Nodes, Tree
from hisosom_cli.neighbors.search import NodeIndex

ROUNDING = 1e-10  # of the rows' variance; a node this near its rows is a copy of them


def is_one_row(nodes: Nodes, power: float) -> np.ndarray:
    """Mark the nodes that have at most one distinct row. `power` is the rows' total variance."""
    return (nodes.hits <= 1) | (nodes.noise <= ROUNDING * power)


def hide_single_rows(tree: Tree, power: float) -> Tree:
    """Give each such node its parent's vector, or in the root the nearest other node's."""
    single, roots = is_one_row(tree.nodes, power), tree.starts[1]
    if not len(safe := np.flatnonzero(~single[:roots])):
        raise InputError(
            "Every node of this model is one training row, so nothing is left without them. Train "
            "with fewer train.nodes."
        )
    source = np.where(single, tree.nodes.parent, np.arange(len(single)))
    x, y, hidden = tree.nodes.x, tree.nodes.y.copy(), np.flatnonzero(single[:roots])
    if len(hidden):
        source[hidden] = safe[NodeIndex(x[safe]).nearest(x[hidden], 1).node[:, 0]]
        y[hidden] = y[source[hidden]]
    for _ in range(tree.depth):
        source = source[source]
    return Tree(tree.nodes._replace(x=x[source], y=y), tree.starts)
