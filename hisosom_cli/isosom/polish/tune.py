"""The search for a map that is both accurate and ordered. This is not in the paper.

Two candidates compete. One keeps the polished map, which on a smooth sheet is a near-perfect
honeycomb. The other spends every node as a good k-means would, and is seated afresh; it wins on
clustered data. Both are then nudged so that a row's runner-up tends to be a lattice neighbour.
It takes a few hundred passes over the rows, so only the root gets it.
"""

import numpy as np

from hisosom_cli.isosom.lattice import ADJACENT, Lattice, are_apart, positions
from hisosom_cli.isosom.polish.lloyd import relocate
from hisosom_cli.isosom.polish.seating import SOFTNESS, anneal, find_ties, runner_up_shares
from hisosom_cli.isosom.som import Map, Points, Schedule, batch_som
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.nearest import bmus, k_nearest, prepare

MARGIN = 2  # empty cells on each side, so that seating has room; even, to keep the rows' parity
ORDER_WORTH = 0.4  # 0.01 less topographic error is worth 0.4% more quantization error
MOST_SPENT = 1.015  # but nudging may not raise the quantization error by more than this factor
CLEARLY = 1.01  # the second candidate also fits the sample's accidents, so it must win by this
HONEYCOMB = 0.02  # a map with less topographic error is given up only for twice that margin
BEST_RESEATED = 0.03  # the least topographic error to be hoped for from seating afresh
PULLS = (0.4, 0.6, 0.9, 1.2, 1.6)
RIVALS = 6


@kernel
def _nudge(
    data: Points, nodes: np.ndarray, z: np.ndarray, near: np.ndarray, error: np.ndarray, pull: float
) -> None:
    """A Lloyd step plus `pull` times the gradient of a soft topographic error, in place."""
    x, weight = data.x, data.weight
    step, mass = np.zeros(nodes.shape), np.zeros(len(nodes))
    share, adjacent, typical = np.empty(near.shape[1]), np.empty(near.shape[1]), 0.0
    for i in range(len(x)):
        typical += error[i, 0] / len(x)
    for i in range(len(x)):
        runner_up_shares(error, i, share)
        winner, ordered = near[i, 0], 0.0
        for rank in range(1, len(share)):
            j = near[i, rank]
            apart = (z[j, 0] - z[winner, 0]) ** 2 + (z[j, 1] - z[winner, 1]) ** 2
            adjacent[rank] = 1.0 if apart < ADJACENT else 0.0
            ordered += share[rank] * adjacent[rank]
        scale = pull / SOFTNESS * (typical / error[i, 1] if error[i, 1] > typical else 1.0)
        for rank in range(len(share)):
            force = weight[i] * (scale * share[rank] * (adjacent[rank] - ordered) if rank else 1.0)
            if abs(force) > 1e-9 * weight[i]:
                j = near[i, rank]
                mass[j] += abs(force)
                for c in range(x.shape[1]):
                    gap = x[i, c] - nodes[j, c]
                    step[j, c] += force * gap if gap == gap else 0.0
    for j in range(len(nodes)):
        for c in range(x.shape[1]):
            nodes[j, c] += step[j, c] / mass[j] if mass[j] > 0 else 0.0


def _total_error(data: Points, nodes: np.ndarray) -> float:
    return float(np.sum(bmus(data.tiles, nodes)[1] * data.weight))


def _mqe(data: Points, squared: np.ndarray) -> float:
    return float(np.average(np.sqrt(squared), weights=data.weight))


def _cost(mqe: float, topographic_error: float) -> float:
    return mqe * np.exp(ORDER_WORTH * topographic_error)


def _spend(data: Points, nodes: np.ndarray, lattice: Lattice, seed: int) -> np.ndarray:
    """Try moving many nodes at once, then fewer and fewer, keeping what helps."""
    best, least, count = nodes, _total_error(data, nodes), max(1, len(nodes) // 10)
    for trial in range(40):
        nodes = best.copy()
        relocate(data, nodes, lattice._replace(cell=lattice.cell.copy()), count, seed + trial)
        batch_som(data, nodes, lattice, Schedule(0.0, 0.0, 4))
        error = _total_error(data, nodes)
        if error < 0.998 * least:
            best, least = nodes, error
        elif not (count := count // 2):
            break
    return best


def _order(
    data: Points, start: Map, heat: float, sweeps: int, seed: int
) -> tuple[float, float, Map]:
    """Seat and nudge in turn, ever harder. Returns the best: cost, topographic error, map."""
    nodes, lattice, best = start.x.copy(), start.lattice, (np.inf, 1.0, start)
    near, error = k_nearest(data.tiles, nodes, RIVALS)
    limit = MOST_SPENT * _mqe(data, error[:, 0])
    low, high = np.fmin.reduce(data.x), np.fmax.reduce(data.x)
    for turn, pull in enumerate((*PULLS, None)):
        ties = find_ties(near, error, data.weight, len(nodes))
        lattice = anneal(lattice, ties, heat, 0.01, sweeps, seed + turn)
        z, heat, sweeps = positions(lattice), 0.03, 200
        mqe = _mqe(data, error[:, 0])
        broken = are_apart(z, near[:, 0], near[:, 1])
        topographic_error = float(np.average(broken, weights=data.weight))
        cost = _cost(mqe, topographic_error)
        if mqe > limit or cost >= best[0]:
            break
        best = (cost, topographic_error, Map(nodes.copy(), start.y, lattice))
        for _ in range(4 if pull else 0):
            _nudge(data, nodes, z, near, error, pull)
            np.fmin(np.fmax(nodes, low), high, out=nodes)  # no push out of the data's range
            near, error = k_nearest(data.tiles, nodes, RIVALS)
    return best


def _reframed(lattice: Lattice, margin: int) -> Lattice:
    """The same seats on a grid that reaches `margin` cells past the outermost."""
    row, column = np.divmod(lattice.cell, lattice.columns)
    row, column = row - row.min() // 2 * 2 + margin, column - column.min() + margin
    rows, columns = int(row.max()) + 1 + margin, int(column.max()) + 1 + margin
    return Lattice(rows, columns, lattice.hexagonal, row * columns + column)


def _along(nodes: np.ndarray, chain: np.ndarray) -> np.ndarray:
    """`nodes` in their order along a curve. On a lattice of one row that is the perfect seating."""
    link = bmus(prepare(nodes), chain)[0]
    ahead = np.einsum("ij,ij->i", nodes - chain[link], np.gradient(chain, axis=0)[link])
    return nodes[np.lexsort((ahead, link))]


def tune(data: Points, polished: Map, seed: int) -> Map:
    """A better map with as many nodes, in the order of their cells. Its `y` is out of date."""
    if len(polished.x) < 3:
        return polished
    kept = polished._replace(lattice=_reframed(polished.lattice, MARGIN))
    spent = kept._replace(x=_spend(data, kept.x, kept.lattice, seed))
    if polished.lattice.rows == 1:
        return polished._replace(x=_along(spent.x, polished.x))
    cost, topographic_error, (x, y, lattice) = _order(data, kept, 0.03, 300, seed)
    margin = CLEARLY**2 if topographic_error < HONEYCOMB else CLEARLY
    if margin * _cost(_mqe(data, bmus(data.tiles, spent.x)[1]), BEST_RESEATED) < cost:
        other_cost, _, other = _order(data, spent, 0.2, 5000, seed)
        x, y, lattice = other if margin * other_cost < cost else (x, y, lattice)
    order = np.argsort(lattice.cell)
    return Map(x[order], y[order], _reframed(lattice._replace(cell=lattice.cell[order]), 0))
