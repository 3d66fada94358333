"""Between the scaled input space X and the root's embedding Y and lattice Z (Algorithm 2)."""

from collections.abc import Callable

import numpy as np

from hisosom_cli.hierarchy.facts import Anchors, LevelFacts
from hisosom_cli.hierarchy.interpolation import NODE_NEIGHBOURS
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.isosom.coordinates import from_lattice, to_lattice
from hisosom_cli.isosom.lli import interpolate


class Codec:
    """LLI runs over the root's sample, or in a model without rows over the root's nodes.

    A SOM has no embedding, so there y is the scaled x.
    """

    def __init__(self, tree: Tree, anchors: Anchors | None, dim: int, facts: LevelFacts) -> None:
        """`dim` is the embedding's, and `facts` are the root's."""
        root, self.embedded = tree.level(1), facts.embedded
        y = root.y[:, :dim] if self.embedded else root.x
        self.node_y, self.node_z = np.ascontiguousarray(y), root.z
        self.x, self.y = anchors[:2] if anchors else (root.x, self.node_y)
        self.k = facts.lli_neighbors if anchors else min(facts.lli_neighbors, NODE_NEIGHBOURS)

    @property
    def dim(self) -> int:
        return self.node_y.shape[1]

    def _known_only(
        self, rows: np.ndarray, carry: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """A row with nothing known gives NaN."""
        rows = np.clip(rows, -1e18, 1e18) if self.x.dtype == np.float32 else rows
        out = carry(np.ascontiguousarray(rows, self.x.dtype))
        return np.where(np.isnan(rows).all(axis=1, keepdims=True), np.nan, out)

    def embed(self, x: np.ndarray) -> np.ndarray:
        if not self.embedded:
            return x
        return self._known_only(x, lambda rows: interpolate(rows, self.x, self.y, self.k))

    def restore(self, y: np.ndarray) -> np.ndarray:
        if not self.embedded:
            return y
        return self._known_only(y, lambda rows: interpolate(rows, self.y, self.x, self.k))

    def place(self, y: np.ndarray) -> np.ndarray:
        return self._known_only(y, lambda rows: to_lattice(rows, self.node_y, self.node_z))

    def lift(self, z: np.ndarray) -> np.ndarray:
        return self._known_only(z, lambda rows: from_lattice(rows, self.node_y, self.node_z))
