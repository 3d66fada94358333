"""One map as it is drawn: its cells, which of them touch, and how far apart those are."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.isosom.lattice import HEX_PITCH
from hisosom_cli.model import Model
from hisosom_cli.streams.rows import block_rows

MOST_CELLS = 40_000  # more would be smaller than a few pixels each
RIBBON = 40  # a map this many cells long, and a tenth as wide, is drawn in several lines
_HEX_STEPS = ((1, 0), (0, 1), (-1, 1))
_RECT_STEPS = ((1, 0), (0, 1))


def _whole(z: np.ndarray, hexagonal: bool) -> np.ndarray:
    """Whole-number coordinates along the lattice's two axes, which for hexagons meet at 60°."""
    row = np.round(z[:, 1] / (HEX_PITCH if hexagonal else 1))
    along = np.round(z[:, 0] - (row / 2 if hexagonal else 0))
    return np.column_stack([along, row]).astype(np.int64)


def is_ribbon(z: np.ndarray) -> bool:
    across, along = np.sort(np.ptp(z, axis=0) + 1)
    return bool(along > max(RIBBON, 10 * across))


def wrapped(places: np.ndarray, z: np.ndarray) -> np.ndarray:
    """`places` on the map `z`, as they are drawn: a ribbon is broken into lines, like text."""
    if not is_ribbon(z):
        return places
    spans = np.ptp(z, axis=0)
    along = int(spans.argmax())
    leading = spans[1 - along] + 1.7
    length = np.ceil(np.sqrt(spans[along] * leading * (0.6 if along else 1.6)))
    line = (places[:, along] - z[:, along].min() + 0.01) // length
    return places + np.outer(line, (leading, -length) if along else (-length, -leading))


def node_values(
    model: Model, ids: np.ndarray, part: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """`part` of the nodes' vectors in the user's units, without holding all of those at once."""
    step = block_rows(len(model.schema.names))
    blocks = np.split(ids, range(step, len(ids), step))
    return np.concatenate([part(model.describe(block).x) for block in blocks])


@dataclass(frozen=True)
class Sheet:
    tree: Tree
    parent: int  # -1 for the root
    level: int
    hexagonal: bool
    ids: np.ndarray
    z: np.ndarray  # (cells, 2); neighbours are 1 apart
    stride: int  # above 1, only every so many rows and columns of the lattice are here

    @classmethod
    def of(cls, model: Model, parent: int = -1, most: int = MOST_CELLS) -> "Sheet":
        """The children of `parent`, thinned evenly to `most` cells."""
        span = model.tree.children(parent)
        level = int(model.tree.level_of(np.array(span.start)))
        hexagonal, ids = model.levels[level - 1].hexagonal, np.arange(span.start, span.stop)
        z = model.tree.nodes.z[ids].astype(np.float64)
        whole = _whole(z, hexagonal)
        stride = max(1, int((len(ids) / most) ** 0.5))
        while (kept := ((whole - whole[0]) % stride == 0).all(axis=1)).sum() > most:
            stride += 1
        z = (z[kept] - z[0]) / stride
        return cls(model.tree, parent, level, hexagonal, ids[kept], z, stride)

    @property
    def thinning(self) -> str:
        """What is left out, in words."""
        if self.stride == 1:
            return ""
        return (
            f"{len(self.ids):,} of {len(self.tree.children(self.parent)):,} nodes are drawn: "
            f"one in {self.stride} along each axis"
        )

    @cached_property
    def places(self) -> np.ndarray:
        """Where the cells are drawn."""
        return wrapped(self.z, self.z)

    def pairs(self, step: tuple[int, int]) -> np.ndarray:
        """(pairs, 2): the cells that are one `step` apart."""
        whole = _whole(self.z, self.hexagonal)
        width = np.ptp(whole[:, 0]) + 2
        key = whole @ (1, width)
        order, wanted = np.argsort(key), key + np.dot(step, (1, width))
        at = order[np.minimum(np.searchsorted(key, wanted, sorter=order), len(key) - 1)]
        return np.column_stack([np.arange(len(key)), at])[key[at] == wanted]

    def lengths(self, pairs: np.ndarray) -> np.ndarray:
        """In the scaled space."""
        x, step = self.tree.nodes.x, block_rows(self.tree.nodes.x.shape[1])
        blocks = np.split(self.ids[pairs], range(step, len(pairs), step))
        gaps = (x[ends[:, 0]].astype(np.float64) - x[ends[:, 1]] for ends in blocks)
        return np.concatenate([np.linalg.norm(gap, axis=1) for gap in gaps])

    @cached_property
    def edges(self) -> np.ndarray:
        steps = _HEX_STEPS if self.hexagonal else _RECT_STEPS
        return np.concatenate([self.pairs(step) for step in steps])

    @cached_property
    def edge_lengths(self) -> np.ndarray:
        return self.lengths(self.edges)

    @property
    def heights(self) -> np.ndarray:
        """Each node's mean distance from its neighbours; NaN where it has none."""
        ends, size = self.edges.ravel(), len(self.ids)
        total = np.bincount(ends, np.repeat(self.edge_lengths, 2), size)
        count = np.bincount(ends, minlength=size)
        return total / np.where(count > 0, count, np.nan)

    def umatrix(self) -> tuple[np.ndarray, np.ndarray]:
        """Ultsch's U-matrix on cells of half the size: their places and their heights.

        The nodes come first, then a cell between each two neighbours. On a rectangular
        lattice, a cell among four nodes has the mean of their diagonals, over the root of 2.
        """
        places = [self.z, self.z[self.edges].mean(axis=1)]
        heights = [self.heights, self.edge_lengths]
        if not self.hexagonal:
            diagonals = np.concatenate([self.pairs((1, 1)), self.pairs((-1, 1))])
            centres, which = np.unique(self.z[diagonals].mean(axis=1), axis=0, return_inverse=True)
            total = np.bincount(which.ravel(), self.lengths(diagonals), len(centres))
            places.append(centres)
            heights.append(total / np.bincount(which.ravel()) / np.sqrt(2))
        return wrapped(np.concatenate(places), self.z), np.concatenate(heights)

    def varied_columns(self, most: int) -> np.ndarray:
        """Up to `most` columns, in order: those that vary most over the map, once scaled."""
        x = self.tree.nodes.x
        sample = self.ids[:: -(-len(self.ids) // (8 * block_rows(x.shape[1])))]
        return np.sort(np.argsort(-x[sample].var(axis=0, dtype=np.float64), kind="stable")[:most])
