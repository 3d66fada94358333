"""The paper's measures (Eq. 4 to 6) and ours, as sums that grow block by block."""

import numpy as np

from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.isosom.lattice import ADJACENT
from hisosom_cli.neighbors.grouping import group
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.nearest import k_nearest, tile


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
