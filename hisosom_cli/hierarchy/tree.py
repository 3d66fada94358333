"""The tree of maps as flat columns. Nodes are ordered by level, then by parent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.neighbors.arrays import offsets_of


class Nodes(NamedTuple):
    """One row for each node. A node's id is its row in the whole tree."""

    x: np.ndarray  # (n, d), in the scaled space
    y: np.ndarray  # (n, dim) in its own map's embedding, padded with zeros; dim is 0 for a SOM
    z: np.ndarray  # (n, 2) on its own map's lattice
    parent: np.ndarray  # -1 in the root map
    hits: np.ndarray  # training rows routed to it
    mass: np.ndarray  # their total weight
    noise: np.ndarray  # their mean squared distance from it
    mqe: np.ndarray  # their mean distance from it
    example: np.ndarray  # the source number of the nearest of them
    label: np.ndarray  # their majority label, as an index into the labels; -1 for none
    share: np.ndarray  # that label's share of their weight

    def span(self, start: int, stop: int, dim: int | None = None) -> "Nodes":
        """Return a view of some nodes, and of the first `dim` axes of their y."""
        return Nodes(*(column[start:stop] for column in self._replace(y=self.y[:, :dim])))

    def put(self, start: int, part: "Nodes") -> None:
        """Overwrite the nodes from `start` on with `part`."""
        target = self.span(start, start + len(part.x), part.y.shape[1])
        for column, values in zip(target, part, strict=True):
            column[:] = values


def with_room(nodes: Nodes, more: int, dim: int) -> Nodes:
    """Return a copy that is followed by `more` blank nodes, and has at least `dim` axes."""
    count, widest = len(nodes.x) + more, np.empty((0, max(dim, nodes.y.shape[1])), nodes.y.dtype)
    out = Nodes(*(np.zeros((count, *c.shape[1:]), c.dtype) for c in nodes._replace(y=widest)))
    out.put(0, nodes)
    return out


def join_nodes(parts: Sequence[Nodes]) -> Nodes:
    """Put several sets of nodes end to end, and pad their y to the same width."""
    if len(parts) == 1:
        return parts[0]
    starts = offsets_of([len(part.x) for part in parts])
    out = with_room(parts[0], starts[-1] - starts[1], max(part.y.shape[1] for part in parts))
    for start, part in zip(starts[1:], parts[1:], strict=False):
        out.put(start, part)
    return out


@dataclass(frozen=True)
class Tree:
    """The nodes of all levels, and where each level starts."""

    nodes: Nodes
    starts: np.ndarray  # level L holds the ids starts[L - 1]:starts[L]

    @classmethod
    def of(cls, levels: Sequence[Nodes]) -> "Tree":
        """Build a tree from its levels, leaving out empty ones."""
        filled = [level for level in levels if len(level.x)]
        return cls(join_nodes(filled), offsets_of([len(level.x) for level in filled]))

    def deeper(self, level: Nodes) -> "Tree":
        """Return the tree with one more level, or the same tree if that level is empty."""
        nodes = join_nodes([self.nodes, level])
        return Tree(nodes, np.append(self.starts, len(nodes.x))) if len(level.x) else self

    @property
    def depth(self) -> int:
        """The number of levels."""
        return len(self.starts) - 1

    @cached_property
    def maps(self) -> np.ndarray:
        """The children of node p are the ids `maps[p + 1]:maps[p + 2]`; p = -1 gives the root."""
        return offsets_of(np.bincount(self.nodes.parent + 1, minlength=len(self.nodes.x) + 1))

    def children(self, parent: int) -> range:
        """Return the ids of a node's children, or of the root's nodes for -1."""
        return range(self.maps[parent + 1], self.maps[parent + 2])

    def level(self, level: int) -> Nodes:
        """Return a view of the nodes of one level. The root is level 1."""
        return self.nodes.span(self.starts[level - 1], self.starts[level])

    def checked_level(self, level: int | None) -> int:
        """Return `level` if the tree has it, or the deepest for None."""
        if level is not None and not 1 <= level <= self.depth:
            raise InputError(f"level= is {level}, but the model's last is {self.depth}.")
        return level or self.depth

    def level_of(self, ids: np.ndarray) -> np.ndarray:
        """Return the level of each node."""
        return np.searchsorted(self.starts, ids, side="right")

    def at_level(self, level: int) -> np.ndarray:
        """Return the ids of a level's nodes, and of the shallower ones that have no children."""
        inside = np.ones(self.starts[level], bool)
        inside[self.nodes.parent[self.starts[1] : self.starts[level]]] = False
        return np.flatnonzero(inside)

    def routed_mean(self, per_node: np.ndarray, level: int | None = None) -> float:
        """Average a statistic of the nodes at `level`, or the deepest, over the training rows."""
        leaves = self.at_level(level or self.depth)
        return float(np.average(per_node[leaves], weights=self.nodes.mass[leaves]))

    def paths(self, ids: np.ndarray) -> np.ndarray:
        """Return (..., depth) ids: the ancestor at each level, then the node itself, then -1."""
        path = np.full((*ids.shape, self.depth), -1, np.int64)
        for level in range(self.depth, 0, -1):
            here = ids >= self.starts[level - 1]
            path[..., level - 1] = np.where(here, ids, -1)
            if level > 1:
                ids = np.where(here, self.nodes.parent[ids], ids)
        return path
