"""The root's polish: a search for a map that is accurate and ordered. This is not in the paper.

After SOM epochs in X, two candidates compete. The smooth one is that map, which on a sheet is a
near-perfect honeycomb. The spent one uses every node as a good k-means would, and is seated afresh;
it wins on clusters and heavy tails. Both are nudged towards more order.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.lattice import Lattice, are_apart, positions, reframed
from hisosom_cli.isosom.polish.lloyd import Relocation, relocate, settle
from hisosom_cli.isosom.polish.nudge import column_ranges, find_rivals, keep_within, nudge
from hisosom_cli.isosom.polish.seating import HOT, WARM, anneal, find_ties
from hisosom_cli.isosom.som import (
    Map,
    Points,
    Schedule,
    batch_som,
    gets_sorted,
    mini_batch_som,
    move_to_means,
)
from hisosom_cli.neighbors.nearest import bmus, prepare, winners

SMOOTHING = Schedule(1.0, 0.35, 15)
FIRST_ROWS = 8  # for each node, in the first mini-batch of the smoothing
SETTLE_ROUNDS = 30
MOST_TRIALS, LLOYD_STEPS = 40, 4
FIRST_MOVED = 0.1  # the share of the nodes in the first trial
TRIAL_GAIN = 0.998
MARGIN = 2  # empty cells on each side, so that seating has room
ORDER_WORTH = 0.4  # 0.01 less topographic error is worth 0.4% more quantization error
MOST_SPENT = 1.015  # but nudging may not raise the quantization error by more than this factor
CLEAR_WIN = 1.01  # the spent map also fits the sample's accidents, so it must win by this
HONEYCOMB = 0.02  # a map with less topographic error is given up only for twice that margin
BEST_RESEATED = 0.03  # the least topographic error to be hoped for from seating afresh
PULLS, NUDGES = (0.4, 0.6, 0.9, 1.2, 1.6), 4
RIVALS, SOFTNESS = 6, 0.18
FIRST_SWEEPS, LATER_SWEEPS, FRESH_SWEEPS = 300, 200, 5000
FEWEST_TUNED = 3  # fewer nodes are all neighbours


class Candidate(NamedTuple):
    x: np.ndarray
    lattice: Lattice
    error: float  # the root of the mean squared distance
    topographic_error: float

    @property
    def cost(self) -> float:
        return self.error * np.exp(ORDER_WORTH * self.topographic_error)


def _error(data: Points, squared: np.ndarray) -> float:
    return float(np.sqrt(squared @ data.weight / data.weight.sum()))


def _smooth(data: Points, nodes: np.ndarray, lattice: Lattice) -> None:
    if gets_sorted(data.x):
        batch_som(data, nodes, lattice, SMOOTHING)
    else:
        each = -(-len(data.x) // len(nodes))
        mini_batch_som(data, nodes, lattice, SMOOTHING, min(FIRST_ROWS, each), each)
    move_to_means(data, winners(data.prepared, nodes), nodes, lattice, 0.0)


def _spend(data: Points, smooth: np.ndarray, lattice: Lattice, seed: int) -> np.ndarray:
    """Try moving many nodes at once, then fewer and fewer, keeping what helps."""
    best, lattice = smooth.copy(), lattice._replace(cell=lattice.cell.copy())
    settle(data, best, lattice, SETTLE_ROUNDS, seed)
    least = _error(data, bmus(data.prepared, best)[1]) ** 2
    count = max(1, int(FIRST_MOVED * len(best)))
    for trial in range(MOST_TRIALS):
        nodes = best.copy()
        relocate(data, nodes, lattice, Relocation(0.0, count, 0.0), seed + trial)
        batch_som(data, nodes, lattice, Schedule(0.0, 0.0, LLOYD_STEPS))
        error = _error(data, bmus(data.prepared, nodes)[1]) ** 2
        if error < TRIAL_GAIN * least:
            best, least = nodes, error
        elif not (count := count // 2):
            break
    return best


def _order(
    data: Points, nodes: np.ndarray, lattice: Lattice, heat: float, sweeps: int, seed: int
) -> Candidate:
    """Seat and nudge in turn, ever harder, for as long as it pays."""
    nodes, ranges = nodes.copy(), column_ranges(data.x)
    found: list[Candidate] = []
    rivals = find_rivals(data, nodes, RIVALS, SOFTNESS)
    for turn, pull in enumerate((*PULLS, None)):
        ties = find_ties(rivals, data.weight, len(nodes))
        lattice = anneal(lattice, ties, heat, sweeps, seed + turn)
        z, heat, sweeps = positions(lattice), WARM, LATER_SWEEPS
        broken = are_apart(z, rivals.near[:, 0], rivals.near[:, 1])
        errors = _error(data, rivals.error[:, 0]), float(np.average(broken, weights=data.weight))
        now = Candidate(nodes.copy(), lattice, *errors)
        if found and (now.error > MOST_SPENT * found[0].error or now.cost >= found[-1].cost):
            break
        found.append(now)
        for _ in range(NUDGES if pull else 0):
            nudge(data, nodes, z, rivals, pull)
            keep_within(nodes, ranges)
            rivals = find_rivals(data, nodes, RIVALS, SOFTNESS)
    return found[-1]


def _along(nodes: np.ndarray, chain: np.ndarray) -> np.ndarray:
    """`nodes` in their order along a curve. On a lattice of one line that is the best seating."""
    link = winners(prepare(nodes), chain)
    ahead = np.einsum("ij,ij->i", nodes - chain[link], np.gradient(chain, axis=0)[link])
    return nodes[np.lexsort((ahead, link))]


def tune(data: Points, placed: Map, whole_grid: bool, seed: int) -> Map:
    """A better map with as many nodes, in the order of their cells. Its `y` is out of date.

    `data` are the `compact_points` of shuffled rows. A `whole_grid` keeps all of its cells.
    """
    smooth, lattice = placed.x.copy(), placed.lattice
    _smooth(data, smooth, lattice)
    spent = _spend(data, smooth, lattice, seed)
    if len(smooth) < FEWEST_TUNED:
        return placed._replace(x=spent)
    if min(lattice.rows, lattice.columns) == 1:
        return placed._replace(x=_along(spent, smooth))
    lattice = lattice if whole_grid else reframed(lattice, MARGIN)
    best = _order(data, smooth, lattice, WARM, FIRST_SWEEPS, seed)
    margin = CLEAR_WIN**2 if best.topographic_error < HONEYCOMB else CLEAR_WIN
    hoped = Candidate(spent, lattice, _error(data, bmus(data.prepared, spent)[1]), BEST_RESEATED)
    if margin * hoped.cost < best.cost:
        other = _order(data, spent, lattice, HOT, FRESH_SWEEPS, seed)
        best = other if margin * other.cost < best.cost else best
    order = np.argsort(best.lattice.cell)
    lattice = best.lattice._replace(cell=best.lattice.cell[order])
    return Map(best.x[order], placed.y[order], lattice if whole_grid else reframed(lattice, 0))
