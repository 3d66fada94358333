"""Move the root's nodes after rows that have changed. Each keeps its id and its lattice cell.

Lloyd's steps alone would reach the same accuracy, but within a month of nights they leave a map
with no order. So the nodes first drift together with the rows around them, then the least useful
ones go where a new group has come, and last the moved ones are nudged back into order.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from hisosom_cli.hierarchy.warm_start.cells import CellSums
from hisosom_cli.isosom.polish.nudge import find_nearest_nodes, nudge
from hisosom_cli.isosom.polish.tune import RIVALS, SOFTNESS
from hisosom_cli.isosom.som import WeightedRows
from hisosom_cli.neighbors.nearest import bmus, k_nearest, prepare

CLEARLY_OFF = 0.05  # a node moves if that saves this share of its error, beyond chance
MOST_STEPS = 20  # a bound on Lloyd's steps, which end sooner once no node is clearly off
LINKS = 6  # of each node, to those that it drifts with
SMOOTHING = (64, 64, 16, 16, 4, 4)  # steps along the links, in each round of drifting
STRAY = 9.0  # a row with this many times a cell's usual error is new, and has not drifted there
TRIAL_STEPS = 4  # that a trial of relocations gets to show its worth
MOST_TRIALS = 40  # a bound on the trials, which end sooner once none pays
CROWDED = 1.7  # a cell with this many times the mean cell's error may get another node
WORTH_MOVING = 0.3  # each relocation must save this share of the mean cell's error
NUDGES, PULL = 6, 1.0


class Settled(NamedTuple):
    """What each node had when the map last moved."""

    share: np.ndarray  # of the rows' weight
    noise: np.ndarray  # their mean squared distance


def _links(nodes: np.ndarray) -> sparse.csr_array:
    """Return the matrix that averages over each node and its mutual nearest neighbours."""
    near = k_nearest(prepare(nodes), nodes, LINKS + 1)[0]
    starts = np.arange(0, near.size + 1, near.shape[1])
    links = sparse.csr_array((np.ones(near.size), near.ravel(), starts), (len(nodes),) * 2)
    links = links.multiply(links.T).maximum(sparse.eye_array(len(nodes)))
    return sparse.diags_array(1 / links.sum(axis=1)) @ links


def _drift(rows: WeightedRows, nodes: np.ndarray, settled: Settled) -> None:
    """Shift each node as the centre of the rows around it has shifted, in place."""
    links, usual = _links(nodes), np.maximum(settled.noise, np.median(settled.noise))
    for steps in SMOOTHING:
        bmu, error = bmus(rows.prepared, nodes)
        cells = CellSums.of(rows.x, rows.weight * (error < STRAY * usual[bmu]), nodes, bmu, error)
        masses = np.column_stack([cells.mass, settled.share, cells.rows, np.ones(len(nodes))])
        now, then = masses[:, :1] * (nodes + cells.offset), masses[:, 1:2] * nodes
        for _ in range(steps):
            masses, now, then = links @ masses, links @ now, links @ then
        with np.errstate(invalid="ignore", divide="ignore"):
            shift = now / masses[:, :1] - then / masses[:, 1:2]
        # A centre is off by chance as much as one cell's mean is, whatever the smoothing.
        clear = np.square(shift).sum(axis=1) * masses[:, 2] > usual
        nodes[clear] += shift[clear]


def _settle(rows: WeightedRows, nodes: np.ndarray, steps: int) -> float:
    """Step until no node is clearly off, in place. Returns the error."""
    for left in range(steps, -1, -1):
        cells = CellSums.of(rows.x, rows.weight, nodes, *bmus(rows.prepared, nodes))
        if not (left and cells.step(nodes, CLEARLY_OFF).any()):
            break
    return float(cells.error.sum())


def _try_relocation(
    rows: WeightedRows, nodes: np.ndarray, z: np.ndarray, most: int, random: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Give up to `most` crowded cells a further node each. Return the new nodes, and how many."""
    near, error = k_nearest(rows.prepared, nodes, 2)
    bmu, own = near[:, 0], rows.weight * error[:, 0]
    need = np.bincount(bmu, own, len(nodes))
    loss = np.bincount(bmu, rows.weight * error[:, 1] - own, len(nodes))
    hosts = np.argsort(-need, kind="stable")[: min(most, (need > CROWDED * need.mean()).sum())]
    loss[hosts], moved = np.inf, nodes.copy()
    for count, host in enumerate(hosts):
        # A near lattice cell keeps the order, which even a node that is of no use must pay for.
        cost = (loss + WORTH_MOVING * need.mean()) * (1 + np.square(z - z[host]).sum(axis=1))
        if cost[node := cost.argmin()] == np.inf:
            return moved, count
        members = np.flatnonzero(bmu == host)
        row = rows.x[random.choice(members, p=own[members] / own[members].sum())]
        moved[node] = np.where(np.isnan(row), nodes[host], row)
        loss[node] = loss[near[bmu == node, 1]] = np.inf  # those take over its rows
    return moved, len(hosts)


def _relocate(rows: WeightedRows, nodes: np.ndarray, z: np.ndarray, seed: int) -> np.ndarray:
    """Try moving many nodes at once, then fewer and fewer, keeping what clearly pays."""
    random, most = np.random.default_rng(seed), max(1, len(nodes) // 10)
    error = _settle(rows, nodes, MOST_STEPS)
    for _ in range(MOST_TRIALS):
        trial, count = _try_relocation(rows, nodes, z, most, random)
        after = _settle(rows, trial, TRIAL_STEPS) if count else error
        if error - after > WORTH_MOVING * count * error / len(nodes):
            nodes, error = trial, after
        elif not (most := count // 2):
            break
    return nodes


def follow(
    rows: WeightedRows, old: np.ndarray, z: np.ndarray, settled: Settled, seed: int
) -> np.ndarray:
    """Return the nodes `old`, whose lattice cells are `z`, after they have followed the `rows`."""
    nodes = old.copy()
    if len(nodes) < 3:
        _settle(rows, nodes, MOST_STEPS)
        return nodes
    _drift(rows, nodes, settled)
    nodes = _relocate(rows, nodes, z, seed)
    _settle(rows, nodes, MOST_STEPS)
    still = (nodes == old).all(axis=1)
    low, high = np.fmin.reduce(rows.x), np.fmax.reduce(rows.x)
    for _ in range(NUDGES):
        nudge(rows, nodes, z.astype(float), find_nearest_nodes(rows, nodes, RIVALS, SOFTNESS), PULL)
        nodes = np.where(still[:, None], old, np.fmin(np.fmax(nodes, low), high))
    return nodes
