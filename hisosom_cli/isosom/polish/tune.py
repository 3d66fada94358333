"""A search for a root map that is accurate and ordered. This is not in the paper.

Two candidates compete. The smooth candidate comes from SOM epochs in X, and on a sheet it is nearly
a honeycomb. The k-means candidate places its nodes as a good k-means would, and they are then
assigned to lattice cells again; it wins on clusters and heavy tails. Both are nudged towards more
order. The search takes a few hundred passes over the rows.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.lattice import Lattice, are_apart, positions, reframe
from hisosom_cli.isosom.polish.annealing import HOT, WARM, anneal, find_affinities
from hisosom_cli.isosom.polish.lloyd import Relocation, relocate, settle
from hisosom_cli.isosom.polish.nudge import find_nearest_nodes, keep_within, nudge
from hisosom_cli.isosom.som import (
    Map,
    Schedule,
    WeightedRows,
    batch_som,
)
from hisosom_cli.neighbors.arrays import column_ranges
from hisosom_cli.neighbors.nearest import bmus, prepare

# These epochs end at the radius that balances accuracy and order.
SMOOTHING = Schedule(1.2, 0.4, 20)
# Lloyd's steps then trade some order for accuracy. A whole grid, which is judged by the variance
# that it explains, takes two.
SHARPENING, GRID_SHARPENING = Schedule(0.0, 0.0, 1), Schedule(0.0, 0.0, 2)
LONG_SETTLE = 30  # rounds; each gives a heavy tail a few more nodes
MOST_TRIALS, LLOYD_STEPS = 40, 4  # a trial moves nodes, and is judged after those steps
FIRST_MOVED = 0.1  # the share of the nodes in the first trial
TRIAL_GAIN = 0.998  # a trial is kept if it leaves this share of the squared error
MARGIN = 2  # empty cells on each side, so that annealing has room to move nodes
ORDER_WORTH = 0.4  # 0.01 less topographic error is worth 0.4% more quantization error
MOST_NUDGE_COST = 1.015  # but nudging may not raise the quantization error by more than this factor
MOST_NUDGE_COST_ON_GRID = 1.003  # a grid without holes has paid for its order already
DIAGONAL = 2**0.5  # a full rectangular grid cannot part diagonal cells, so they count as touching
CLEAR_WIN = 1.01  # the k-means candidate also fits noise, so it must win by this factor
HONEYCOMB = 0.02  # with less topographic error the margin doubles, which often saves the second try
BEST_REASSIGNED = 0.03  # the least topographic error to be hoped for from new cells
PULLS, NUDGES = (0.4, 0.6, 0.9, 1.2, 1.6), 4  # that many nudges at each pull
# A row looks at its node, the six around it and one more. See `NearestNodes` for the softness.
RIVALS, SOFTNESS = 8, 0.18
# Annealing mends an ordered map in a few sweeps, but needs many to order one from nothing.
FIRST_SWEEPS, LATER_SWEEPS, FRESH_SWEEPS = 300, 200, 5000
FEWEST_TUNED = 3  # fewer nodes are all neighbours


class AnnealingOptions(NamedTuple):
    """How a candidate's nodes are first assigned to lattice cells."""

    heat: float  # of the first annealing
    sweeps: int
    whole_grid: bool


class Candidate(NamedTuple):
    """A map, with its quantization and topographic errors on the sample."""

    x: np.ndarray
    lattice: Lattice
    error: float  # the root of the mean squared distance
    topographic_error: float

    @property
    def cost(self) -> float:
        """Both errors as one number, of which less is better."""
        return self.error * np.exp(ORDER_WORTH * self.topographic_error)


def _error(data: WeightedRows, squared: np.ndarray) -> float:
    """Return the root of the weighted mean of the rows' `squared` distances."""
    return float(np.sqrt(squared @ data.weight / data.weight.sum()))


def _kmeans_candidate(
    data: WeightedRows, smooth: np.ndarray, lattice: Lattice, heavy_tail: bool, seed: int
) -> np.ndarray:
    """Lower the error by trials that move many nodes at once, then fewer and fewer."""
    best, lattice = smooth.copy(), lattice._replace(cell=lattice.cell.copy())
    if heavy_tail:
        settle(data, best, lattice, LONG_SETTLE, seed)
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


def _improve_order(
    data: WeightedRows, nodes: np.ndarray, lattice: Lattice, how: AnnealingOptions, seed: int
) -> Candidate:
    """Anneal and nudge in turn, with ever stronger pulls, for as long as the cost falls."""
    nodes, ranges, (heat, sweeps, whole_grid) = nodes.copy(), column_ranges(data.x), how
    most_cost = MOST_NUDGE_COST_ON_GRID if whole_grid else MOST_NUDGE_COST
    unit = DIAGONAL if whole_grid and not lattice.hexagonal else 1.0
    found: list[Candidate] = []
    rivals = find_nearest_nodes(data, nodes, RIVALS, SOFTNESS)
    for turn, pull in enumerate((*PULLS, None)):
        affinities = find_affinities(rivals, data.weight, len(nodes))
        lattice = anneal(lattice, affinities, heat, sweeps, seed + turn)
        z, heat, sweeps = positions(lattice) / unit, WARM, LATER_SWEEPS
        broken = are_apart(z, rivals.near[:, 0], rivals.near[:, 1])
        errors = _error(data, rivals.error[:, 0]), float(np.average(broken, weights=data.weight))
        now = Candidate(nodes.copy(), lattice, *errors)
        if found and (now.error > most_cost * found[0].error or now.cost >= found[-1].cost):
            break
        found.append(now)
        for _ in range(NUDGES if pull else 0):
            nudge(data, nodes, z, rivals, pull)
            keep_within(nodes, ranges)
            rivals = find_nearest_nodes(data, nodes, RIVALS, SOFTNESS)
    return found[-1]


def _sort_along(nodes: np.ndarray, chain: np.ndarray) -> np.ndarray:
    """Sort `nodes` along the curve `chain`, which is the best order on a lattice of one line."""
    link = bmus(prepare(nodes), chain)[0]
    ahead = np.einsum("ij,ij->i", nodes - chain[link], np.gradient(chain, axis=0)[link])
    return nodes[np.lexsort((ahead, link))]


def tune(data: WeightedRows, placed: Map, whole_grid: bool, heavy_tail: bool, seed: int) -> Map:
    """Return a better map with as many nodes. Its `y` is out of date.

    A `whole_grid` keeps its size, and a node in every cell.
    """
    smooth, lattice = placed.x.copy(), placed.lattice
    batch_som(data, smooth, lattice, SMOOTHING)
    batch_som(data, smooth, lattice, GRID_SHARPENING if whole_grid else SHARPENING)
    kmeans = _kmeans_candidate(data, smooth, lattice, heavy_tail, seed)
    if len(smooth) < FEWEST_TUNED:
        return placed._replace(x=kmeans)
    fresh = AnnealingOptions(HOT, FRESH_SWEEPS, whole_grid)
    if min(lattice.rows, lattice.columns) == 1:
        kmeans, fresh = _sort_along(kmeans, smooth), fresh._replace(heat=WARM)
        if not whole_grid:  # the rows lie along a curve
            return placed._replace(x=kmeans)
    lattice = lattice if whole_grid else reframe(lattice, MARGIN)
    best = _improve_order(
        data, smooth, lattice, AnnealingOptions(WARM, FIRST_SWEEPS, whole_grid), seed
    )
    hoped = Candidate(
        kmeans, lattice, _error(data, bmus(data.prepared, kmeans)[1]), BEST_REASSIGNED
    )
    margin = CLEAR_WIN**2 if best.topographic_error < HONEYCOMB else CLEAR_WIN
    if margin * hoped.cost < best.cost:
        other = _improve_order(data, kmeans, lattice, fresh, seed)
        if margin * other.cost < best.cost:
            best = other
    return Map(best.x, placed.y, best.lattice if whole_grid else reframe(best.lattice, 0))
