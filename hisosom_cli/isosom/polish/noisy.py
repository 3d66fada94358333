"""Polish for noisy rows, in a few passes. This is not in the paper.

Where rows fill many more dimensions than two, Isomap gives only a rough start, and k-means steps
would tangle the map. So the order is found by SOM epochs in X, and kept by nudges. All steps but
the last take only a part of the rows.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.lattice import Lattice, positions
from hisosom_cli.isosom.polish.annealing import WARM, NearestNodes, anneal, find_affinities
from hisosom_cli.isosom.polish.lloyd import (
    SETTLE_ROUNDS,
    Relocation,
    has_heavy_tail,
    relocate,
    settle,
)
from hisosom_cli.isosom.polish.nudge import find_nearest_nodes, keep_within, nudge
from hisosom_cli.isosom.som import (
    WeightedRows,
    geometric,
    mini_batch,
    move_to_means,
)
from hisosom_cli.neighbors.arrays import column_ranges
from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.nearest import k_nearest, prepare, rough_bmus
from hisosom_cli.neighbors.random import mix

# Rows with a greater `noise_contrast` lie on a sheet. The paper's surfaces have 2.7, pen strokes
# have 1.5, and images have 1.1.
SHEET_CONTRAST = 1.9
# The contrast is a ratio of two means, which a few rows give closely enough.
CONTRAST_ROWS = 128
FEWEST_ORDERED = 4  # smaller maps have hardly a pair of nodes that are not neighbours
FIRST_ROWS, MIDDLE_ROWS = 3, 24  # for each node: in the first epoch, and for moves and nudges
FIRST_PULL = 10.0  # pulls are in units of the softness
PULL_AFTER_MOVES = 5.0  # the least last pull where moves have traded order for accuracy
SOFTNESS_PER_CONTRAST = 0.23  # a row's rivals are closer together in more dimensions


class Effort(NamedTuple):
    """The options that say how long and how hard a map is polished."""

    first_radius: float  # as a share of the lattice's length
    last_radius: float
    epochs: int
    epoch_rows: int  # for each node, in the last epoch
    move_rounds: int
    least_gain: float  # of a move, in mean nodes' errors; lesser ones only cost time
    sweeps: int  # of the annealing, if nodes were moved
    nudges: int  # before the last, which takes all the rows
    nudge_rows: int  # for each node, in the last of those
    last_pull: float  # a gentle last step gives back accuracy, and keeps the order
    rivals: int
    least_softness: float


# A patch ends with half to three quarters of a narrow SOM's topographic error, and within 1% of its
# quantization error. The root comes as near to k-means and to order as `tune` would take it.
PATCH_EFFORT = Effort(
    first_radius=0.28,
    last_radius=0.45,
    epochs=6,
    epoch_rows=14,
    move_rounds=3,
    least_gain=0.12,
    sweeps=50,
    nudges=1,
    nudge_rows=MIDDLE_ROWS,
    last_pull=4.0,
    rivals=5,
    least_softness=0.05,
)
ROOT_EFFORT = Effort(
    first_radius=0.07,
    last_radius=0.35,
    epochs=15,
    epoch_rows=24,
    move_rounds=6,
    least_gain=0.3,
    sweeps=300,
    nudges=7,
    nudge_rows=64,
    last_pull=7.5,
    rivals=6,
    least_softness=0.07,
)


@kernel
def noise_contrast(x: np.ndarray, weight: np.ndarray, nodes: np.ndarray) -> float:
    """Divide the squared distances to the second nearest nodes by those to the nearest.

    A few of the shuffled rows `x` estimate this. It is infinite where rows cannot count as noisy.
    """
    if len(nodes) < FEWEST_ORDERED or x.shape[1] <= 2:
        return np.inf
    error, first, second = k_nearest(prepare(x[:CONTRAST_ROWS]), nodes, np.int64(2))[1], 0.0, 0.0
    for i in range(len(error)):
        first, second = first + error[i, 0], second + error[i, 1]
    return second / first if first > 0 else np.inf


@leaf
def softness_for(effort: Effort, contrast: float) -> float:
    """Return the share within which two squared distances count as nearly equal."""
    return effort.least_softness + SOFTNESS_PER_CONTRAST * (min(contrast, SHEET_CONTRAST) - 1)


@inner
def _reassign_cells(
    data: WeightedRows, rivals: NearestNodes, lattice: Lattice, sweeps: int, seed: int
) -> None:
    """Assign the nodes to lattice cells again, in place, starting from their present ones."""
    affinities = find_affinities(rivals, data.weight, len(lattice.cell))
    for j, cell in enumerate(anneal(lattice, affinities, np.float64(WARM), sweeps, seed).cell):
        lattice.cell[j] = cell


@inner
def _rough_order(
    data: WeightedRows,
    nodes: np.ndarray,
    lattice: Lattice,
    effort: Effort,
    softness: float,
    seed: int,
) -> bool:
    """Run SOM epochs, moves and nudges, each on another mini-batch. Tell if a node was moved."""
    radius, turn, moved = effort.last_radius, effort.epochs, False
    start = max(2 * radius, effort.first_radius * max(lattice.rows, lattice.columns))
    # A wide neighbourhood averages over the rows of many nodes, so early epochs need few rows.
    for epoch in range(effort.epochs):
        each = geometric(FIRST_ROWS, effort.epoch_rows, epoch, effort.epochs)
        batch = mini_batch(data, int(each * len(nodes)), epoch)
        now = geometric(start, radius, epoch, effort.epochs)
        move_to_means(batch, rough_bmus(batch.prepared, nodes), nodes, lattice, now)
    for step in range(effort.move_rounds):
        batch = mini_batch(data, MIDDLE_ROWS * len(nodes), turn + step)
        paying = Relocation(radius, 0, effort.least_gain)
        _, moves, radius = relocate(batch, nodes, lattice, paying, mix(seed, step))
        if not moves:
            break
        moved = True
    for step in range(effort.nudges):
        each = geometric(MIDDLE_ROWS, effort.nudge_rows, step, effort.nudges)
        batch = mini_batch(data, int(each * len(nodes)), turn + 1 + step)
        rivals = find_nearest_nodes(batch, nodes, effort.rivals, softness)
        if moved and step % 2 == 0:
            _reassign_cells(batch, rivals, lattice, effort.sweeps, mix(seed, step))
        nudge(batch, nodes, positions(lattice), rivals, FIRST_PULL * softness)
    return moved


@kernel
def polish_noisy(
    data: WeightedRows,
    nodes: np.ndarray,
    lattice: Lattice,
    effort: Effort,
    contrast: float,
    seed: int,
) -> None:
    """Polish a map in place, on shuffled rows."""
    softness = softness_for(effort, contrast)
    moved = _rough_order(data, nodes, lattice, effort, softness, seed)
    rivals, total, squares = find_nearest_nodes(data, nodes, effort.rivals, softness), 0.0, 0.0
    for i in range(len(data.x)):
        own = data.weight[i] * rivals.error[i, 0]
        total, squares = total + own, squares + own * own
    if has_heavy_tail(len(data.x), total, squares):  # which the parts may have missed
        settle(data, nodes, lattice, np.int64(SETTLE_ROUNDS), seed)
        rivals = find_nearest_nodes(data, nodes, effort.rivals, softness)
        _reassign_cells(data, rivals, lattice, effort.sweeps, seed)
    pull = max(effort.last_pull, PULL_AFTER_MOVES) if moved else effort.last_pull
    nudge(data, nodes, positions(lattice), rivals, pull * softness)
    keep_within(nodes, column_ranges(data.x))
