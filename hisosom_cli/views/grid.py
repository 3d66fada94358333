"""One map as it is drawn: its cells, which of them touch, and how far apart those are.

Every picture draws the second coordinate of z downwards, so a grid's first row is on top.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.isosom.adjacency import axial, cells_at, neighbours
from hisosom_cli.model import Model
from hisosom_cli.neighbors.arrays import offsets_of
from hisosom_cli.views.columns import in_blocks

MOST_CELLS = 40_000  # more would be smaller than a few pixels each
RIBBON_LENGTH = 40  # a map this many cells long, and a tenth as wide, is drawn in several lines
_LINE_GAP = 0.7  # in cells; it parts those lines more than a lattice parts its rows


def is_ribbon(z: np.ndarray) -> bool:
    """Tell whether a map is too long and narrow to be drawn in one piece."""
    across, along = np.sort(np.ptp(z, axis=0) + 1) if len(z) > RIBBON_LENGTH // 2 else (1, 1)
    return bool(along > max(RIBBON_LENGTH, 10 * across))


def wrap_ribbon(places: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Move `places` on the map `z` to where they are drawn. A ribbon is broken into lines."""
    if not is_ribbon(z):
        return places
    spans = np.ptp(z, axis=0)
    along = int(spans.argmax())
    leading = spans[1 - along] + 1 + _LINE_GAP
    # Either way, the picture is then about 1.6 times as wide as high.
    length = np.ceil(np.sqrt(spans[along] * leading * (0.6 if along else 1.6)))
    line = (places[:, along] - z[:, along].min() + 0.01) // length
    return places + np.outer(line, (leading, -length) if along else (-length, leading))


def children_of(tree: Tree, parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids in these nodes' child maps, and how many each has."""
    firsts = tree.maps[parents + 1]
    sizes = tree.maps[parents + 2] - firsts
    return np.arange(sizes.sum()) + (firsts - offsets_of(sizes)[:-1]).repeat(sizes), sizes


def _pairs(found: np.ndarray) -> np.ndarray:
    """Pair each cell with each index in its row of `found`, as (pairs, 2)."""
    cell, side = np.nonzero(found >= 0)
    return np.column_stack([cell, found[cell, side]])


@dataclass(frozen=True)
class MapGrid:
    """The cells of one map, or of several maps of one level."""

    model: Model
    ids: np.ndarray
    z: np.ndarray  # (cells, 2); neighbours are 1 apart
    stride: int = 1  # above 1, only every so many rows and columns of the lattice are here

    @classmethod
    def of(cls, model: Model, parent: int = -1, most: int = MOST_CELLS) -> "MapGrid":
        """Take the child map of `parent`, or the root map, thinned evenly to `most` cells."""
        ids, _ = children_of(model.tree, np.array([parent]))
        whole = cls(model, ids, model.tree.nodes.z[ids].astype(np.float64))
        steps = axial(whole.z, whole.hexagonal)
        stride = max(1, int((len(ids) / most) ** 0.5))
        while (kept := ((steps - steps[0]) % stride == 0).all(axis=1)).sum() > most:
            stride += 1
        return cls(model, ids[kept], (whole.z[kept] - whole.z[0]) / stride, stride)

    def as_in_layout(self) -> "MapGrid":
        """Return the map turned as the picture of the whole tree has it."""
        layout = self.model.layout
        z = (layout.place[self.ids] - layout.place[self.ids[0]]) / layout.width[self.ids[0]]
        return replace(self, z=z / self.stride)

    def move(self, places: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """Take places in the model's layout to this picture, where a thinned map is smaller.

        In a wrapped map, each goes to the line of its anchor, such as its ancestor's place.
        """
        layout, first = self.model.layout, self.ids[0]
        unit = layout.width[first] * self.stride
        return (
            wrap_ribbon((anchors - layout.place[first]) / unit, self.z) + (places - anchors) / unit
        )

    @property
    def parent(self) -> int:
        """The id of the node above the first map, or -1 for the root map."""
        return int(self.model.tree.nodes.parent[self.ids[0]])

    @property
    def level(self) -> int:
        return int(self.model.tree.level_of(self.ids[0]))

    @property
    def hexagonal(self) -> bool:
        return self.model.levels[self.level - 1].hexagonal

    @property
    def thinning(self) -> str:
        """A clause that says which nodes are left out. It is empty if none is."""
        if self.stride == 1:
            return ""
        return (
            f"{len(self.ids):,} of {len(self.model.tree.children(self.parent)):,} nodes are "
            f"drawn: one in {self.stride} along each axis"
        )

    @cached_property
    def maps(self) -> list[np.ndarray]:
        """The z of each map's cells."""
        return np.split(self.z, 1 + np.flatnonzero(np.diff(self.model.tree.nodes.parent[self.ids])))

    @cached_property
    def places(self) -> np.ndarray:
        """The place at which each cell is drawn, on its own map."""
        return np.concatenate([wrap_ribbon(z, z) for z in self.maps])

    @cached_property
    def neighbours(self) -> np.ndarray:
        """The cell beyond each side of each cell, or -1, as (cells, sides)."""
        return neighbours(self.z, self.hexagonal, self.model.tree.nodes.parent[self.ids])

    @cached_property
    def edges(self) -> np.ndarray:
        """Each pair of neighbouring cells once, as (edges, 2)."""
        return _pairs(np.hsplit(self.neighbours, 2)[0])

    @cached_property
    def edge_lengths(self) -> np.ndarray:
        return self._distances(self.edges)

    def _distances(self, pairs: np.ndarray) -> np.ndarray:
        """Measure the distance within each pair of cells, in the scaled space."""
        x = self.model.tree.nodes.x
        gaps = (x[ends[:, 0]] - x[ends[:, 1]] for ends in in_blocks(self.ids[pairs], x.shape[1]))
        return np.sqrt(np.concatenate([np.einsum("ij,ij->i", g, g, dtype=float) for g in gaps]))

    @property
    def neighbour_distances(self) -> np.ndarray:
        """Each node's mean distance from its neighbours; NaN where it has none."""
        ends, size = self.edges.ravel(), len(self.ids)
        total = np.bincount(ends, np.repeat(self.edge_lengths, 2), size)
        count = np.bincount(ends, minlength=size)
        return total / np.where(count > 0, count, np.nan)

    def umatrix(self) -> tuple[np.ndarray, np.ndarray]:
        """Compute Ultsch's U-matrix, and return the places and heights of its half-size cells.

        The nodes come first, then a cell between each two neighbours. On a rectangular
        lattice, a cell among four nodes has the mean of their diagonals, over the root of 2.
        """
        places = [self.z, self.z[self.edges].mean(axis=1)]
        heights = [self.neighbour_distances, self.edge_lengths]
        if not self.hexagonal:
            diagonals = _pairs(cells_at(self.z, False, [(1, 1), (-1, 1)]))
            centres, which = np.unique(self.z[diagonals].mean(axis=1), axis=0, return_inverse=True)
            total = np.bincount(which.ravel(), self._distances(diagonals), len(centres))
            places.append(centres)
            heights.append(total / np.bincount(which.ravel()) / np.sqrt(2))
        return wrap_ribbon(np.concatenate(places), self.z), np.concatenate(heights)

    @property
    def clusters(self) -> np.ndarray | None:
        """Each cell's cluster, if the model has clusters."""
        return None if self.model.clusters is None else self.model.describe(self.ids).cluster

    def cluster_borders(self) -> np.ndarray:
        """Find the sides at which each cell's cluster ends, as (cells, sides).

        The rim of a child map is no border, since its cluster may go on beyond it.
        """
        if (cluster := self.clusters) is None:
            return np.zeros((0, 0), bool)
        differs = cluster[self.neighbours] != cluster[:, None]
        return np.where(self.neighbours < 0, self.parent < 0, differs)
