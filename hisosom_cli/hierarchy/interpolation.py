"""Map interpolation (the paper's Tables 2 and 4): the last level's lattices, made denser."""

from itertools import pairwise

import numpy as np

from hisosom_cli.hierarchy.passes.tally import inherit
from hisosom_cli.hierarchy.tree import Nodes, Tree, join_nodes
from hisosom_cli.isosom.adjacency import cell_keys, find_cells
from hisosom_cli.isosom.lli import interpolate

TEAR = 4.0  # corners this many times farther apart than their nearest neighbours span a gap
NODE_NEIGHBOURS = 6  # nodes are sparse, so LLI over more would reach across folds
CORNERS = (0, 0), (1, 0), (0, 1), (1, 1)  # of a lattice cell, as axial steps


def _corner_weights(u: float, v: float, hexagonal: bool) -> np.ndarray:
    """Return the weights of a cell's four corners for the point (u, v) inside it."""
    if not hexagonal:
        return np.array([(1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v])
    weights = [1 - u - v, u, v, 0.0] if u + v <= 1 else [0.0, 1 - v, 1 - u, u + v - 1]
    return np.where(np.abs(weights) < 1e-9, 0.0, weights)


def _corner_nodes(level: Nodes, hexagonal: bool) -> np.ndarray:
    """Return (cells, 4) ids: the nodes at the corners of each cell that has any, or -1."""
    key, step = cell_keys(level.z, hexagonal, CORNERS, level.parent)
    return find_cells(key, np.unique(key[:, None] - step)[:, None] + step)


def _without_tears(corners: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Tell, as (cells, 4, 4), whether two corners exist and are near in the embedding."""
    there = (corners[:, :, None] >= 0) & (corners[:, None, :] >= 0)
    if not y.shape[1]:
        return there
    gap = np.stack([np.linalg.norm(y[corners] - y[corners[:, [c]]], axis=2) for c in range(4)], 2)
    nearest = np.full(len(y), np.inf)
    np.minimum.at(nearest, corners, np.where(there & ~np.eye(4, dtype=bool), gap, np.inf).min(2))
    reach = TEAR * nearest[corners]
    return there & (gap <= np.maximum(reach[:, :, None], reach[:, None, :]))


def _subdivide(level: Nodes, factor: int, hexagonal: bool) -> Nodes:
    """Return the old nodes, followed by new ones that are placed linearly in X, Y and Z."""
    corners = _corner_nodes(level, hexagonal)
    whole, parts = _without_tears(corners, level.y), [level]
    # Halfway between two classes is an example of neither.
    whole &= level.label[corners][:, :, None] == level.label[corners][:, None, :]
    for i, j in list(np.ndindex(factor, factor))[1:]:
        weights = _corner_weights(i / factor, j / factor, hexagonal)
        used = np.flatnonzero(weights)
        ends = corners[whole[:, used][:, :, used].all(axis=(1, 2))][:, used]
        new = Nodes(*(np.zeros((len(ends), *old.shape[1:]), old.dtype) for old in level))
        for column, old in zip(new[:3], level[:3], strict=True):
            column[:] = np.einsum("c,ncd->nd", weights[used], old[ends])
        new.parent[:], new.label[:] = level.parent[ends[:, 0]], level.label[ends[:, 0]]
        parts.append(new)
    return join_nodes(parts)


def densify(
    tree: Tree, factor: int, hexagonal: bool, anchors: tuple[np.ndarray, np.ndarray] | None, k: int
) -> Tree:
    """Return the tree with `factor` times as many lattice steps in its last level.

    New nodes are placed in their map's embedding and taken to X by LLI over `k` neighbours: of
    `anchors`, the x and y of the map's sample, or without them of its nodes of the same label.
    A SOM has no embedding, and with `k` 0 its new nodes stay where they are placed in X.
    """
    old = tree.level(tree.depth)
    nodes = _subdivide(old if k else old._replace(y=old.y[:, :0]), factor, hexagonal)
    order = np.lexsort((nodes.label, nodes.parent))
    nodes, is_new = Nodes(*(column[order] for column in nodes)), order >= len(old.x)
    nodes.z[:] *= factor
    changes = (np.diff(nodes.parent) != 0) | (np.diff(nodes.label) != 0)
    kin = np.concatenate([[0], 1 + np.flatnonzero(changes), [len(order)]])  # one map and label each
    for start, stop in pairwise(kin) if k else ():
        x, y, new = nodes.x[start:stop], nodes.y[start:stop], is_new[start:stop]
        known_x, known_y = anchors or (x[~new], y[~new])
        placed = np.ascontiguousarray(y[new, : known_y.shape[1]])
        x[new] = interpolate(placed, known_y, known_x, k if anchors else min(k, NODE_NEIGHBOURS))
    inherit(nodes, np.flatnonzero(is_new), kin)
    return Tree.of([*(tree.level(level) for level in range(1, tree.depth)), nodes])
