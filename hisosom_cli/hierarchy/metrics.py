"""The paper's measures (Eq. 4 to 6) and ours, as sums that grow block by block."""

import numpy as np

from hisosom_cli.hierarchy.routing import group
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.isosom.jit import kernel
from hisosom_cli.isosom.lattice import ADJACENT
from hisosom_cli.isosom.nearest import k_nearest, tile


class Moments:
    """Weighted means and squared deviations of columns with unknown cells (Chan's update).

    Means count from `origin`. If that is a value of the column, a constant one gives exactly 0.
    """

    def __init__(self, x: np.ndarray, weight: np.ndarray, origin: np.ndarray) -> None:
        self.mass = float(weight.sum())
        self.known, self.mean, self.squares, self.reach = _moments(x, weight, origin)

    def merge(self, other: "Moments") -> "Moments":
        known = self.known + other.known
        step, share = other.mean - self.mean, other.known / np.where(known > 0, known, 1)
        self.squares += other.squares + step**2 * self.known * share
        self.mean += step * share
        self.known, self.mass = known, self.mass + other.mass
        self.reach = np.maximum(self.reach, other.reach)
        return self

    @property
    def variance(self) -> np.ndarray:
        return self.squares / np.where(self.known > 0, self.known, 1)

    @property
    def power(self) -> float:
        """Eq. 5, over the known cells."""
        return float(self.squares.sum() / self.mass)


@kernel
def _moments(
    x: np.ndarray, weight: np.ndarray, origin: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    n, d = x.shape
    known, mean, squares, reach = np.zeros(d), np.zeros(d), np.zeros(d), np.zeros(d)
    for i in range(n):
        for c in range(d):
            cell = x[i, c] - origin[c]
            w, cell = (weight[i], cell) if cell == cell else (0.0, 0.0)
            known[c] += w
            mean[c] += w * cell
            reach[c] = abs(cell) if abs(cell) > reach[c] else reach[c]
    for c in range(d):
        mean[c] = mean[c] / known[c] if known[c] > 0 else 0.0
    for i in range(n):
        for c in range(d):
            gap = x[i, c] - origin[c] - mean[c]
            squares[c] += weight[i] * (gap * gap if gap == gap else 0.0)
    return known, mean, squares, reach


def snr_db(signal: float, noise: float) -> float | None:
    """Eq. 4; None where it is not a finite number."""
    return float(10 * np.log10(signal / noise)) if signal > 0 and noise > 0 else None


@kernel
def _runners_up(
    x: np.ndarray, winner: np.ndarray, offsets: np.ndarray, nodes: np.ndarray, maps: np.ndarray
) -> np.ndarray:
    second = winner.copy()
    for p in range(len(offsets) - 1):
        if offsets[p] < offsets[p + 1] and maps[p + 1] - maps[p] > 1:
            rows = tile(x[offsets[p] : offsets[p + 1]])
            near = k_nearest(rows, nodes[maps[p] : maps[p + 1]], np.int64(2))[0]
            for i in range(rows.n):
                first = maps[p] + near[i, 0] == winner[offsets[p] + i]
                second[offsets[p] + i] = maps[p] + near[i, 1 if first else 0]
    return second


def torn(tree: Tree, rows: np.ndarray, winner: np.ndarray) -> np.ndarray:
    """Whether each row's nearest other node in its winner's map is not a lattice neighbour."""
    x, z = tree.nodes.x, tree.nodes.z
    order, offsets = group(tree.nodes.parent[winner] + 1, tree.starts[-2] + 1)
    second = np.empty_like(winner)
    ordered = rows.take(order, axis=0).astype(x.dtype, copy=False)
    second[order] = _runners_up(ordered, winner[order], offsets, x, tree.maps)
    return np.square(z.take(winner, axis=0) - z.take(second, axis=0)).sum(axis=1) > ADJACENT
