"""Move nodes so that a row's runner-up tends to be a lattice neighbour. This is not in the paper.

A SOM's neighbourhood pulls on all of a node's neighbours, needed or not. This pulls only where a
neighbour nearly comes second, and pushes away the others that do. So it buys more order for the
same loss of accuracy.
"""

import numpy as np

from hisosom_cli.isosom.lattice import are_adjacent
from hisosom_cli.isosom.polish.annealing import NearestNodes, runner_up_shares
from hisosom_cli.isosom.som import WeightedRows, add_difference
from hisosom_cli.neighbors.jit import inner, kernel
from hisosom_cli.neighbors.nearest import roughly_nearest
from hisosom_cli.neighbors.simd import (
    LANES,
)

FAINTEST = 0.02  # a force under this share of the winner's is not worth adding up


@kernel
def find_nearest_nodes(
    data: WeightedRows, nodes: np.ndarray, count: int, softness: float
) -> NearestNodes:
    """Find each row's `count` nearest nodes. There must be at least two nodes."""
    near, error = roughly_nearest(data.prepared, nodes, count)
    return NearestNodes(near, error, softness)


@kernel
def keep_within(nodes: np.ndarray, ranges: tuple[np.ndarray, np.ndarray]) -> None:
    """Clip the nodes in place to the rows' `column_ranges`, which a push may have left."""
    for j in range(len(nodes)):
        for c in range(nodes.shape[1]):
            low, high = ranges[0][c], ranges[1][c]
            nodes[j, c] = min(max(nodes[j, c], low), high) if low <= high else nodes[j, c]


@inner
def _forces(
    data: WeightedRows, nodes: np.ndarray, z: np.ndarray, rivals: NearestNodes, pull: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each node, the sum of the forces on it and the sum of their strengths."""
    (near, error, softness), weight, total, typical = rivals, data.weight, 0.0, 0.0
    step = np.zeros((len(nodes), -(-nodes.shape[1] // LANES) * LANES), nodes.dtype)
    share, adjacent, mass = np.empty(near.shape[1]), np.empty(near.shape[1]), np.zeros(len(nodes))
    for i in range(len(weight)):
        total, typical = total + weight[i], typical + weight[i] * error[i, 0]
    typical, unit, gain = typical / total, 1 / total, pull / softness
    for i in range(len(weight)):
        runner_up_shares(rivals, i, share)
        winner, own, ordered = np.int64(near[i, 0]), weight[i] * unit, 0.0
        for rank in range(1, len(share)):
            adjacent[rank] = are_adjacent(z, winner, near[i, rank])
            ordered += share[rank] * adjacent[rank]
        scale = gain * (typical / error[i, 1] if error[i, 1] > typical else 1.0)
        for rank in range(len(share)):
            force = scale * share[rank] * (adjacent[rank] - ordered) if rank else 1.0
            if abs(force) > FAINTEST:
                mass[np.uint32(near[i, rank])] += own * abs(force)
                add_difference(step, np.int64(near[i, rank]), own * force, data.x, i, nodes)
    return step, mass


@kernel
def nudge(
    data: WeightedRows, nodes: np.ndarray, z: np.ndarray, rivals: NearestNodes, pull: float
) -> None:
    """Take a Lloyd step plus `pull` times the gradient of a soft topographic error, in place."""
    step, mass = _forces(data, nodes, z, rivals, pull)
    for j in range(len(nodes)):
        scale = 1 / mass[j] if mass[j] > 0 else 0.0
        for c in range(nodes.shape[1]):
            nodes[j, c] += step[j, c] * scale
