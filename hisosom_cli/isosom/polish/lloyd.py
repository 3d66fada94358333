"""Lloyd's k-means steps, with wasted nodes moved to the worst cells. This is not in the paper."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.lattice import Lattice
from hisosom_cli.isosom.som import WeightedRows, add_difference, move_to_means
from hisosom_cli.neighbors.arrays import first_numbers
from hisosom_cli.neighbors.distance import squared_distance
from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.nearest import bmus, roughly_nearest
from hisosom_cli.neighbors.random import mix, uniform
from hisosom_cli.neighbors.simd import LANES

CLEAR_GAIN = 2.0  # a move costs order, so it must save this many times what it loses
# This bounds the time that one of many child maps can take.
SETTLE_ROUNDS = 8
SETTLED = 0.975  # stop once a round leaves this share of the error
# Errors are heavy-tailed when their standard deviation is this many times their mean. Noise and
# even sheets give less than 1.
HEAVY_TAIL = 2.0
# With this share of empty nodes the rows lie in far clusters, and a SOM epoch would only drag more
# nodes into the space between them.
MANY_EMPTY = 0.08
FEW_COLUMNS = 4  # in these, a row stands for its cluster well enough
SIDE = 0.25  # a row this far along the way from its node to the seed row is on the seed's side

# Each node's sums, in weighted squared error: what removing it would add, what a new node on
# its seed would save, and what its rows have now. Its heir would take over some of its rows.
LOSS, GAIN, ERROR = range(3)


class Relocation(NamedTuple):
    """The options of one round of `relocate`."""

    radius: float  # of the batch step that comes first
    forced: int  # this many nodes are moved on trial; if none, those whose move clearly pays
    least_gain: float  # what a move must also save, as a share of the mean node's error


LLOYD_AND_MOVES = Relocation(0.0, 0, 0.0)


@kernel
def has_heavy_tail(count: int, total: float, squares: float) -> bool:
    """Tell, from the sum and the sum of squares of `count` errors, if a few dominate them."""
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
    """Propose a place for a second node among each node's rows, and add its saving to `gain`.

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
            add_difference(shift, cell, w, x, i, nodes)
    for j in range(m):
        squared = squared_distance(shift, j, shift, m)
        saved = unit * (squared - noise[j]) / mass[j] if mass[j] > 0 else 0.0
        if saved > gain[j]:
            gain[j] = saved
            for c in range(d):
                seeds[j, c] = nodes[j, c] + shift[j, c] / mass[j]
    return seeds


@inner
def _node_sums(
    data: WeightedRows, nodes: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's BMU, and each node's three sums, its heir and its proposed seed."""
    x, weight, m = data.x, data.weight, len(nodes)
    near, error = roughly_nearest(data.prepared, nodes, np.int64(2))
    sums, heir, seed_row = np.zeros((3, m)), first_numbers(m), np.zeros(m, np.int64)
    bmu, nearest = np.empty(len(x), np.int32), np.empty(len(x), error.dtype)
    for i in range(len(x)):
        bmu[i], nearest[i] = near[i, 0], error[i, 0]
        j, own = np.uint32(bmu[i]), weight[i] * nearest[i]
        sums[LOSS, j] += weight[i] * error[i, -1] - own
        sums[ERROR, j] += own
        heir[j] = near[i, -1]
        drawn = uniform(seed, i) * sums[ERROR, j] < own  # as k-means++ draws
        seed_row[j] += drawn * (i - seed_row[j])
    seeds = _seeds(data, nodes, bmu, nearest, seed_row, sums[GAIN])
    return bmu, sums, heir, seeds


@leaf
def _first_greatest(sums: np.ndarray, which: int, sign: float) -> int:
    """Return the first node at which `sign * sums[which]` is greatest."""
    best, most = 0, -np.inf
    for j in range(sums.shape[1]):
        value = sign * sums[which, j]
        best, most = (j, value) if value > most else (best, most)
    return best


@leaf
def _move_beside(lattice: Lattice, taken: np.ndarray, node: int, host: int) -> None:
    """Give `node` the free lattice cell that is nearest to that of `host`."""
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
    """Take one batch step, then move the least useful nodes to the largest errors, in place.

    Returns the error before the step, the number of moves, and the radius that the step had.
    """
    bmu, sums, heir, seeds = _node_sums(data, nodes, seed)
    empty = 0
    for j in range(len(nodes)):
        empty += sums[ERROR, j] == 0 and sums[LOSS, j] == 0
    radius = 0.0 if empty > MANY_EMPTY * len(nodes) else how.radius
    move_to_means(data, bmu, nodes, lattice, radius)
    taken, total, moves = np.zeros(lattice.rows * lattice.columns, np.int64), 0.0, 0
    for j in range(len(nodes)):
        taken[lattice.cell[j]] = 1
        total += sums[ERROR, j]
    forced, least = how.forced, how.least_gain * total / len(nodes)
    need = ERROR if forced else GAIN
    while moves < (forced if forced else len(nodes)):
        host = _first_greatest(sums, need, 1.0)
        sums[LOSS, host] = np.inf
        node = _first_greatest(sums, np.int64(LOSS), -1.0)
        saved, lost = sums[need, host], sums[LOSS, node]
        if saved <= 0 or lost == np.inf or (not forced and saved <= CLEAR_GAIN * lost + least):
            break
        for c in range(nodes.shape[1]):
            nodes[node, c] = seeds[host, c]
        _move_beside(lattice, taken, node, host)
        sums[need, host] = sums[need, node] = 0.0
        sums[LOSS, node] = sums[LOSS, heir[node]] = np.inf
        moves += 1
    return total, moves, radius


@kernel
def settle(data: WeightedRows, nodes: np.ndarray, lattice: Lattice, rounds: int, seed: int) -> None:
    """Repeat Lloyd's step and the moves that clearly pay, in place, until the error levels off."""
    before = np.inf
    for turn in range(rounds):
        error = relocate(data, nodes, lattice, LLOYD_AND_MOVES, mix(seed, turn))[0]
        if error == 0 or error > SETTLED * before:
            break
        before = error
    move_to_means(data, bmus(data.prepared, nodes)[0], nodes, lattice, np.float64(0))
