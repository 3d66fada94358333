"""Lloyd's k-means steps, with wasted nodes moved to the worst cells. This is not in the paper."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.lattice import Lattice
from hisosom_cli.isosom.som import WeightedRows, add_way, move_to_means
from hisosom_cli.neighbors.distance import squared_distance
from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.nearest import two_nearest, winners
from hisosom_cli.neighbors.random import mix, uniform
from hisosom_cli.neighbors.simd import LANES

CLEAR_GAIN = 2.0  # a move costs order, so it must save this many times what it loses
SETTLE_ROUNDS = 8
SETTLED = 0.975  # stop once a round leaves this share of the error
# Errors are heavy-tailed when their standard deviation is this many times their mean. Noise and
# even sheets give less than 1.
HEAVY_TAIL = 2.0
# With this share of empty nodes the rows have gaps, into which a SOM epoch would only drag more.
MANY_EMPTY = 0.08
FEW_COLUMNS = 4  # in these, a row stands for its cluster well enough
SIDE = 0.25  # a row this far along the way from its node to the seed row is on the seed's side

# Each node's accounts, in weighted squared error: what removing it would add, what a new node on
# its seed would save, and what its rows have now. Its heir would take over some of its rows.
LOSS, GAIN, ERROR = range(3)
SEED_ROW, HEIR = range(2)


class Relocation(NamedTuple):
    """One round of `relocate`."""

    radius: float  # of the batch step that comes first
    forced: int  # this many nodes are moved on trial; if none, those whose move clearly pays
    least_gain: float  # what a move must also save, as a share of the mean node's error


LLOYD_AND_MOVES = Relocation(0.0, 0, 0.0)


@kernel
def has_heavy_tail(count: int, total: float, squares: float) -> bool:
    """Whether a few of `count` rows hold most of the error, by its sum and its sum of squares."""
    return count * squares > (1 + HEAVY_TAIL**2) * total * total


@inner
def _seeds(
    data: WeightedRows,
    nodes: np.ndarray,
    bmu: np.ndarray,
    error: np.ndarray,
    seed_row: np.ndarray,
    gain: np.ndarray,
) -> np.ndarray:
    """A place for a second node in each cell. `gain` gets what it would save.

    It is the seed row or, if that saves more, the mean of the rows on its side. In many dimensions
    one row is too noisy to stand for its cluster.
    """
    x, (m, d) = data.x, nodes.shape
    seeds = np.empty((m, d), x.dtype)
    for j in range(m):
        row = np.uint64(seed_row[j])
        for c in range(d):
            seeds[j, c] = x[row, c] if x[row, c] == x[row, c] else nodes[j, c]
    if d <= FEW_COLUMNS:
        for i in range(len(x)):
            own, nearer = np.uint32(bmu[i]), error[i]
            for c in range(d):
                gap = x[i, c] - seeds[own, c]
                nearer -= gap * gap if gap == gap else x.dtype.type(0)
            gain[own] += data.weight[i] * max(0.0, nearer)
        return seeds
    shift = np.zeros((m + 1, -(-d // LANES) * LANES), x.dtype)  # the last stays 0
    mass, noise, unit = np.zeros(m), np.zeros(m), 0.0
    for i in range(len(x)):
        unit += data.weight[i]
    for i in range(len(x)):
        cell, w = np.int64(np.uint32(bmu[i])), data.weight[i] / unit
        nearer = error[i] - squared_distance(x, i, seeds, cell)
        gain[cell] += data.weight[i] * max(0.0, nearer)
        if nearer > (2 * SIDE - 1) * error[seed_row[cell]]:
            mass[cell], noise[cell] = mass[cell] + w, noise[cell] + w * w * error[i]
            add_way(shift, cell, w, x, i, nodes)
    for j in range(m):
        squared = squared_distance(shift, j, shift, m)
        saved = unit * (squared - noise[j]) / mass[j] if mass[j] > 0 else 0.0
        if saved > gain[j]:
            gain[j] = saved
            for c in range(d):
                seeds[j, c] = nodes[j, c] + shift[j, c] / mass[j]
    return seeds


@inner
def _accounts(
    data: WeightedRows, nodes: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each row's BMU, and each node's three sums, its heir and its seed."""
    x, weight, m = data.x, data.weight, len(nodes)
    near, error = two_nearest(data.prepared, nodes)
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
    seeds = _seeds(data, nodes, near[0], error[0], links[SEED_ROW], sums[GAIN])
    return near[0], sums, links[HEIR], seeds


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
def relocate(
    data: WeightedRows, nodes: np.ndarray, lattice: Lattice, how: Relocation, seed: int
) -> tuple[float, int, float]:
    """One batch step, then move the least useful nodes to the worst cells, all in place.

    Returns the error before the step, the number of moves, and the radius that the step had.
    """
    bmu, sums, heir, seeds = _accounts(data, nodes, seed)
    empty = 0
    for j in range(len(nodes)):
        empty += sums[ERROR, j] == 0 and sums[LOSS, j] == 0
    radius = 0.0 if empty > MANY_EMPTY * len(nodes) else how.radius
    move_to_means(data, bmu, nodes, lattice, radius)
    taken, total, moves = np.zeros(lattice.rows * lattice.columns, np.int64), 0.0, 0
    for j in range(len(nodes)):
        taken[lattice.cell[j]] = 1
        total += sums[ERROR, j]
    need, least = ERROR if how.forced else GAIN, how.least_gain * total / len(nodes)
    while moves < (how.forced if how.forced else len(nodes)):
        host = _first_greatest(sums, need, 1.0)
        sums[LOSS, host] = np.inf
        node = _first_greatest(sums, np.int64(LOSS), -1.0)
        saved, lost = sums[need, host], sums[LOSS, node]
        if saved <= 0 or lost == np.inf or (not how.forced and saved <= CLEAR_GAIN * lost + least):
            break
        for c in range(nodes.shape[1]):
            nodes[node, c] = seeds[host, c]
        _reseat(lattice, taken, node, host)
        sums[need, host] = sums[need, node] = 0.0
        sums[LOSS, node] = sums[LOSS, heir[node]] = np.inf
        moves += 1
    return total, moves, radius


@kernel
def settle(data: WeightedRows, nodes: np.ndarray, lattice: Lattice, rounds: int, seed: int) -> None:
    """Lloyd's steps and the moves that clearly pay, in place, until the error stops falling."""
    before = np.inf
    for turn in range(rounds):
        error = relocate(data, nodes, lattice, LLOYD_AND_MOVES, mix(seed, turn))[0]
        if error == 0 or error > SETTLED * before:
            break
        before = error
    move_to_means(data, winners(data.prepared, nodes), nodes, lattice, np.float64(0))
