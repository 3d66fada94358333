"""Carry rows between the scaled space X and the root's embedding Y and lattice Z (Algorithm 2)."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from hisosom_cli.analysis.validation import rounded
from hisosom_cli.hierarchy.facts import Anchors, LevelFacts
from hisosom_cli.hierarchy.interpolation import NODE_NEIGHBOURS
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.isosom.lattice import ADJACENT
from hisosom_cli.isosom.lli import blend
from hisosom_cli.neighbors.nearest import bmus, k_nearest, prepare
from hisosom_cli.neighbors.search import NodeIndex
from hisosom_cli.preprocess.cells import nothing_known

AROUND = 7  # a node and its neighbours on a hexagonal lattice


def to_lattice(y: np.ndarray, node_y: np.ndarray, node_z: np.ndarray) -> np.ndarray:
    """Map y to z by LLI over the BMU and its lattice neighbours, so a fold cannot mislead it."""
    z = node_z.astype(y.dtype)
    near, apart = k_nearest(prepare(z), z, AROUND)
    around = np.where(apart < ADJACENT, near, near[:, :1])
    bmu = bmus(prepare(y), node_y)[0]
    home = z.take(bmu, axis=0)
    offset = blend(y, around.take(bmu, axis=0), node_y, z, True) - home
    return home + offset / np.maximum(1, np.sqrt(offset[:, :1] ** 2 + offset[:, 1:] ** 2))


def from_lattice(z: np.ndarray, node_y: np.ndarray, node_z: np.ndarray) -> np.ndarray:
    """Map z to y by LLI over the nodes around it. A node's own position gives that node's y."""
    node_z = node_z.astype(z.dtype)
    return blend(z, k_nearest(prepare(z), node_z, AROUND)[0], node_z, node_y, True)


class Codec:
    """Converts by LLI over the root's sample, or in a model without rows over the root's nodes.

    A SOM has no embedding, so there y is the scaled x.
    """

    def __init__(self, tree: Tree, anchors: Anchors | None, dim: int, facts: LevelFacts) -> None:
        """Take the embedding's `dim` and the root's `facts`."""
        root, self.embedded = tree.level(1), facts.embedded
        y = root.y[:, :dim] if self.embedded else root.x
        self.node_y, self.node_z = np.ascontiguousarray(y), root.z
        self.x, self.y = anchors[:2] if anchors else (root.x, self.node_y)
        self.k = facts.lli_neighbors if anchors else min(facts.lli_neighbors, NODE_NEIGHBOURS)

    @property
    def dim(self) -> int:
        """The number of axes of Y."""
        return self.node_y.shape[1]

    @cached_property
    def _x_index(self) -> NodeIndex:
        return NodeIndex(self.x)

    @cached_property
    def _y_index(self) -> NodeIndex:
        return NodeIndex(self.y)

    def _known_only(
        self, rows: np.ndarray, carry: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Apply `carry` to the rows, and give NaN for a row with nothing known."""
        out = carry(rounded(rows, self.x.dtype))
        out[nothing_known(rows)] = np.nan
        return out

    def _across(self, rows: np.ndarray, index: NodeIndex, target: np.ndarray) -> np.ndarray:
        """Interpolate from the indexed points to their `target`. Such a point gets its own."""
        near, distance = index.nearest(rows, self.k)
        near = np.maximum(near, 0).astype(np.int32)
        out = blend(rows, near, index.x, target, False)
        on = np.flatnonzero(distance[:, 0] == 0)
        on = on[~np.isnan(rows[on]).any(axis=1)]
        out[on] = target[near[on, 0]]
        return out

    def embed(self, x: np.ndarray) -> np.ndarray:
        """Map scaled rows to the embedding."""
        if not self.embedded:
            return x
        return self._known_only(x, lambda rows: self._across(rows, self._x_index, self.y))

    def restore(self, y: np.ndarray) -> np.ndarray:
        """Map points of the embedding to scaled rows."""
        if not self.embedded:
            return y
        return self._known_only(y, lambda rows: self._across(rows, self._y_index, self.x))

    def place(self, y: np.ndarray) -> np.ndarray:
        """Map points of the embedding to continuous positions on the lattice."""
        return self._known_only(y, lambda rows: to_lattice(rows, self.node_y, self.node_z))

    def lift(self, z: np.ndarray) -> np.ndarray:
        """Map positions on the lattice to the embedding."""
        return self._known_only(z, lambda rows: from_lattice(rows, self.node_y, self.node_z))
