"""Polish in the input space, where accuracy is measured. This is not in the paper.

Isomap gives a map its order. A few SOM epochs on the rows themselves, then Lloyd's steps with
wasted nodes moved to the worst cells, give it the accuracy of k-means.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.chance import mix, uniform
from hisosom_cli.isosom.jit import inner, kernel, leaf
from hisosom_cli.isosom.lattice import Lattice
from hisosom_cli.isosom.nearest import bmus, k_nearest
from hisosom_cli.isosom.som import Points, Schedule, batch_som, move_to_means

FINAL_RADIUS = 0.35
CLEARLY = 2.0  # a move costs order, so it must save this many times what it loses
SETTLED = 0.995  # stop once a round leaves this share of the error


class Accounts(NamedTuple):
    """For each node, in weighted squared error."""

    loss: np.ndarray  # what removing it would add
    gain: np.ndarray  # what a new node on its row `seed_row` would save
    error: np.ndarray
    seed_row: np.ndarray
    heir: np.ndarray  # a node that would take over some of its rows


@inner
def _accounts(data: Points, nodes: np.ndarray, bmu: np.ndarray, seed: int) -> Accounts:
    x, weight, m = data.x, data.weight, len(nodes)
    near, error = k_nearest(data.tiles, nodes, min(m, 2))
    out = Accounts(
        np.zeros(m), np.zeros(m), np.zeros(m), np.zeros(m, np.int64), np.empty(m, np.int64)
    )
    for j in range(m):
        out.heir[j] = j
    for i in range(len(x)):
        j = bmu[i] = near[i, 0]
        out.loss[j] += weight[i] * (error[i, -1] - error[i, 0])
        out.error[j] += weight[i] * error[i, 0]
        out.heir[j] = near[i, -1]
        if uniform(seed, i) * out.error[j] < weight[i] * error[i, 0]:  # as k-means++ draws
            out.seed_row[j] = i
    for i in range(len(x)):
        j, squared = bmu[i], 0.0
        for c in range(x.shape[1]):
            cell = x[out.seed_row[j], c]
            gap = x[i, c] - (cell if cell == cell else nodes[j, c])
            squared += gap * gap if gap == gap else 0.0
        out.gain[j] += weight[i] * max(0.0, error[i, 0] - squared)
    return out


@leaf
def _reseat(lattice: Lattice, taken: np.ndarray, node: int, host: int) -> None:
    """Give `node` the free cell nearest to `host`. Shifting others aside would break more ties."""
    cell, columns, best = lattice.cell, lattice.columns, 1 << 60
    taken[cell[node]] = 0
    for at in range(len(taken)):
        if not taken[at]:
            down, right = at // columns - cell[host] // columns, at % columns - cell[host] % columns
            if down**2 + right**2 < best:
                cell[node], best = at, down**2 + right**2
    taken[cell[node]] = 1


@kernel
def relocate(data: Points, nodes: np.ndarray, lattice: Lattice, forced: int, seed: int) -> float:
    """One Lloyd step, then move the least useful nodes to the worst cells, all in place.

    With `forced` 0, the moves that clearly pay are made; otherwise that many, on trial.
    Returns the error before the step.
    """
    m, bmu = len(nodes), np.empty(len(data.x), np.int32)
    loss, gain, error, seed_row, heir = _accounts(data, nodes, bmu, seed)
    move_to_means(data, bmu, nodes, lattice, np.float64(0))
    taken, total = np.zeros(lattice.rows * lattice.columns, np.int64), 0.0
    need = error if forced else gain
    for j in range(m):
        taken[lattice.cell[j]] = 1
        total += error[j]
    for _ in range(forced if forced else m):
        host, node, most, least = -1, -1, 0.0, np.inf
        for j in range(m):
            if need[j] > most:
                host, most = j, need[j]
        for j in range(m):
            if loss[j] < least and j != host:
                node, least = j, loss[j]
        if host < 0 or node < 0 or (not forced and CLEARLY * least >= most):
            break
        for c in range(nodes.shape[1]):
            cell = data.x[seed_row[host], c]
            nodes[node, c] = cell if cell == cell else nodes[host, c]
        _reseat(lattice, taken, node, host)
        need[host] = need[node] = 0.0
        loss[host] = loss[node] = loss[heir[node]] = np.inf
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
