"""Polish in the input space, where accuracy is measured. This is not in the paper.

Isomap gives a map its order. A few SOM epochs on the rows themselves, then Lloyd's steps with
wasted nodes moved to the worst cells, give it the accuracy of k-means.
"""

import numpy as np

from hisosom_cli.isosom.lattice import Lattice
from hisosom_cli.isosom.som import Points, Schedule, batch_som, move_to_means
from hisosom_cli.neighbors.jit import inner, kernel, leaf, summing
from hisosom_cli.neighbors.nearest import bmus, two_nearest
from hisosom_cli.neighbors.random import mix, uniform

FINAL_RADIUS = 0.35
CLEARLY = 2.0  # a move costs order, so it must save this many times what it loses
SETTLED = 0.975  # stop once a round leaves this share of the error


# Each node's accounts, in weighted squared error: what removing it would add, what a new node on
# its seed row would save, and what its rows have now. Its heir would take over some of its rows.
LOSS, GAIN, ERROR = range(3)
SEED_ROW, HEIR = range(2)


@summing
def _apart(x: np.ndarray, a: int, b: int, nodes: np.ndarray, j: int, holes: bool) -> float:
    """The squared distance of two rows. Node j stands in for the unknown cells of the second."""
    total = x.dtype.type(0)
    if holes:
        for c in range(x.shape[1]):
            gap = x[a, c] - (x[b, c] if x[b, c] == x[b, c] else nodes[j, c])
            total += gap * gap if gap == gap else x.dtype.type(0)
    else:
        for c in range(x.shape[1]):
            total += (x[a, c] - x[b, c]) * (x[a, c] - x[b, c])
    return total


@inner
def _accounts(
    data: Points, nodes: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's BMU, each node's three sums, and its seed row and heir."""
    x, weight, m = data.x, data.weight, len(nodes)
    near, error = two_nearest(data.tiles, nodes)
    sums, links = np.zeros((3, m)), np.zeros((2, m), np.int64)
    for node in range(m):
        links[HEIR, node] = node
    for i in range(len(x)):
        j, own = np.uint32(near[0, i]), weight[i] * error[0, i]
        sums[LOSS, j] += weight[i] * error[1, i] - own
        sums[ERROR, j] += own
        links[HEIR, j] = near[1, i]
        drawn = uniform(seed, i) * sums[ERROR, j] < own  # as k-means++ draws
        links[SEED_ROW, j] += drawn * (i - links[SEED_ROW, j])
    for i in range(len(x)):
        j = np.uint32(near[0, i])
        squared = _apart(x, i, np.uint64(links[SEED_ROW, j]), nodes, j, data.tiles.holes)
        sums[GAIN, j] += weight[i] * max(0.0, error[0, i] - squared)
    return near[0], sums, links


@leaf
def _first_greatest(sums: np.ndarray, which: int, sign: float) -> int:
    best, most = 0, -np.inf
    for j in range(sums.shape[1]):
        value = sign * sums[which, j]
        best, most = (j, value) if value > most else (best, most)
    return best


@leaf
def _reseat(lattice: Lattice, taken: np.ndarray, node: int, host: int) -> None:
    """Give `node` the free cell nearest to `host`. Shifting others aside would break more ties."""
    cell, columns, best = lattice.cell, lattice.columns, 1 << 60
    taken[cell[node]] = 0
    home_row, home_column = cell[host] // columns, cell[host] % columns
    for row in range(lattice.rows):
        for column in range(columns):
            if not taken[row * columns + column]:
                squared = (row - home_row) ** 2 + (column - home_column) ** 2
                if squared < best:
                    cell[node], best = row * columns + column, squared
    taken[cell[node]] = 1


@kernel
def relocate(data: Points, nodes: np.ndarray, lattice: Lattice, forced: int, seed: int) -> float:
    """One Lloyd step, then move the least useful nodes to the worst cells, all in place.

    With `forced` 0, the moves that clearly pay are made; otherwise that many, on trial.
    Returns the error before the step.
    """
    bmu, sums, links = _accounts(data, nodes, seed)
    move_to_means(data, bmu, nodes, lattice, np.float64(0))
    taken, total = np.zeros(lattice.rows * lattice.columns, np.int64), 0.0
    for j in range(len(nodes)):
        taken[lattice.cell[j]] = 1
        total += sums[ERROR, j]
    need = ERROR if forced else GAIN
    for _ in range(forced if forced else len(nodes)):
        host = _first_greatest(sums, need, 1.0)
        sums[LOSS, host] = np.inf
        node = _first_greatest(sums, np.int64(LOSS), -1.0)
        saved, lost = sums[need, host], sums[LOSS, node]
        if saved <= 0 or lost == np.inf or (not forced and CLEARLY * lost >= saved):
            break
        for c in range(nodes.shape[1]):
            cell = data.x[links[SEED_ROW, host], c]
            nodes[node, c] = cell if cell == cell else nodes[host, c]
        _reseat(lattice, taken, node, host)
        sums[need, host] = sums[need, node] = 0.0
        sums[LOSS, node] = sums[LOSS, links[HEIR, node]] = np.inf
    return total


@inner
def smooth(data: Points, nodes: np.ndarray, lattice: Lattice, epochs: int) -> None:
    """SOM epochs in X, in place. The fewer there are, the less they may disturb the map."""
    start = min(1.0, FINAL_RADIUS + 0.05 * epochs)
    batch_som(data, nodes, lattice, Schedule(start, FINAL_RADIUS, epochs))


@inner
def settle(data: Points, nodes: np.ndarray, lattice: Lattice, rounds: int, seed: int) -> None:
    """Lloyd's steps and relocations, in place, until they stop paying."""
    before = np.inf
    for turn in range(rounds):
        error = relocate(data, nodes, lattice, np.int64(0), mix(seed, turn))
        if error == 0 or error > SETTLED * before:
            break
        before = error
    move_to_means(data, bmus(data.tiles, nodes)[0], nodes, lattice, np.float64(0))
