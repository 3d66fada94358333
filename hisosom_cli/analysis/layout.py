"""One picture of the whole tree, which the paper does not have.

The root's nodes stay at their z. Each child map is turned or mirrored so that its nodes lie towards
those neighbours of its parent that they resemble, and is shrunk into the parent's cell. Only the
lattice's own symmetries are tried: cells then stay upright, and free angles measured no better.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hisosom_cli.analysis.validation import rounded
from hisosom_cli.hierarchy.routing import route
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.isosom.adjacency import corners, directions, neighbours
from hisosom_cli.neighbors.distance import squared_distance
from hisosom_cli.neighbors.jit import kernel, summing
from hisosom_cli.preprocess.cells import nothing_known

FILL = 0.88  # a child map's share of its parent's width; the margin keeps the levels apart
ROW_REACH = 0.45  # how far a row may lie from its node, in cell widths: just inside the cell


class TreeLayout:
    """Every node's `place` (n, 2) and the `width` (n,) of its cell, in root cells.

    As with z, pictures draw the second coordinate downwards.
    """

    def __init__(self, tree: Tree, hexagonal: Sequence[bool]) -> None:
        """Lay the tree out. `hexagonal` tells the kind of each level's lattice."""
        self.tree, self.hexagonal = tree, hexagonal
        self.place = tree.nodes.z.astype(np.float64)
        self.width = np.ones(len(self.place))
        for level in range(2, tree.depth + 1):
            self._nest(level)

    def _neighbours(self, level: int) -> np.ndarray:
        """Return the ids of the lattice neighbours of a level's nodes, or -1, as (nodes, 6)."""
        nodes = self.tree.level(level)
        found = neighbours(nodes.z, self.hexagonal[level - 1], nodes.parent)
        found[found >= 0] += self.tree.starts[level - 1]
        return np.pad(found, ((0, 0), (0, 6 - found.shape[1])), constant_values=-1)

    @cached_property
    def _all_neighbours(self) -> np.ndarray:
        """The lattice neighbours of the nodes of all levels."""
        return np.concatenate([self._neighbours(at) for at in range(1, self.tree.depth + 1)])

    def _nest(self, level: int) -> None:
        """Turn each map of a level, and shrink it into its parent's cell."""
        tree, (above, start, stop) = self.tree, self.tree.starts[level - 2 : level + 1]
        parents = above + np.flatnonzero(np.diff(tree.maps[above + 1 : start + 2]))
        firsts, sizes = tree.maps[parents + 1] - start, np.diff(tree.maps)[parents + 1]
        around = self._neighbours(level - 1)[parents - above]
        z = self.place[start:stop]
        z -= (np.add.reduceat(z, firsts) / sizes[:, None]).repeat(sizes, axis=0)
        pull = _pulls(tree.nodes.x, self.place, tree.maps, parents, around)
        options = _symmetries(self.hexagonal[level - 1])
        turns = options[np.einsum("pij,sij->ps", pull, options).argmax(axis=1)]
        turned = np.einsum("nij,nj->ni", turns.repeat(sizes, axis=0), z)
        centre, span = _bounds(turned, firsts, *self.hexagonal[level - 2 : level])
        width = FILL * self.width[parents] / span
        origin = self.place[parents] - width[:, None] * centre
        self.width[start:stop] = width = width.repeat(sizes)
        self.place[start:stop] = origin.repeat(sizes, axis=0) + width[:, None] * turned

    def of_rows(self, rows: np.ndarray, leaf: np.ndarray | None = None) -> np.ndarray:
        """Return the places (n, 2) of scaled rows, or NaN for a row with no known cell.

        A row lies in the cell of the leaf that it is routed to, towards the neighbours that it
        resembles. A caller that has routed the rows already gives each one's `leaf`.
        """
        tree, x = self.tree, self.tree.nodes.x
        rows = rounded(rows, x.dtype)
        leaf = route(rows, x, tree.maps, tree.starts).max(axis=0) if leaf is None else leaf
        places = _in_cells(rows, leaf, x, self._all_neighbours, self.place, self.width)
        return np.where(nothing_known(rows)[:, None], np.nan, places)


def _symmetries(hexagonal: bool) -> np.ndarray:
    """Return the lattice's 12 or 8 turns and mirror images as matrices, the identity first."""
    turns = np.array([[(cos, -sin), (sin, cos)] for cos, sin in directions(hexagonal)])
    return np.concatenate([turns, turns * (1, -1)])


def _bounds(
    z: np.ndarray, firsts: np.ndarray, outer_hexagonal: bool, inner_hexagonal: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and width of an outer cell around each map. Maps begin at `firsts`."""
    normals = np.split(directions(outer_hexagonal), 2)[0]
    along = normals @ z.T
    rim = (corners(inner_hexagonal) @ normals.T).max(axis=0)
    low = np.minimum.reduceat(along, firsts, axis=1).T - rim
    high = np.maximum.reduceat(along, firsts, axis=1).T + rim
    centre = (low + high) @ normals / len(normals)  # nearest to the middle between each two sides
    middle = centre @ normals.T
    return centre, 2 * np.maximum(high - middle, middle - low).max(axis=1)


@kernel
def _pulls(
    x: np.ndarray, place: np.ndarray, maps: np.ndarray, parents: np.ndarray, around: np.ndarray
) -> np.ndarray:
    """Return the 2 x 2 Procrustes matrix of each child map, whose `place` is its centred z.

    Entry (i, j) is large if the child map's vectors change along its axis j as the vectors of the
    nodes `around` its parent do along axis i of the picture.
    """
    pull = np.zeros((len(parents), 2, 2))
    for p, parent in enumerate(parents):
        for other in around[p]:
            if other < 0:
                continue
            length = np.sqrt(squared_distance(x, parent, x, other))
            for child in range(maps[parent + 1], maps[parent + 2]):
                along = length * _progress(x[child], x[parent], x[other])
                for i in range(2):
                    towards = along * (place[other, i] - place[parent, i])
                    for j in range(2):
                        pull[p, i, j] += towards * place[child, j]
    return pull


@summing
def _progress(row: np.ndarray, start: np.ndarray, end: np.ndarray) -> float:
    """Return how far the row's known cells lie along the line from `start` (0) to `end` (1)."""
    along = squared = 0.0
    for c in range(len(row)):
        step, gap = np.float64(end[c] - start[c]), np.float64(row[c] - start[c])
        along += step * gap if gap == gap else 0.0
        squared += step * step if gap == gap else 0.0
    return along / squared if squared > 0 else 0.0


@kernel
def _in_cells(
    rows: np.ndarray,
    leaf: np.ndarray,
    x: np.ndarray,
    around: np.ndarray,
    place: np.ndarray,
    width: np.ndarray,
) -> np.ndarray:
    """Place each row in its leaf's cell, towards the neighbours that it resembles."""
    out = np.empty((len(rows), 2))
    for i, node in enumerate(leaf):
        across = down = 0.0
        count = 0
        for other in around[node]:
            if other >= 0:
                part = _progress(rows[i], x[node], x[other])
                across += part * (place[other, 0] - place[node, 0])
                down += part * (place[other, 1] - place[node, 1])
                count += 1
        # On a flat map, n neighbours all around give n / 2 times the row's true offset.
        shrink = max(1.0, count / 2, np.hypot(across, down) / (ROW_REACH * width[node]))
        out[i, 0], out[i, 1] = place[node, 0] + across / shrink, place[node, 1] + down / shrink
    return out
