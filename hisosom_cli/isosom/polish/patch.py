"""Polish for the maps below the root, in a few passes over their rows. This is not in the paper.

On a sheet, Isomap has found the order already, and k-means steps keep it. On noisy rows, or those
of more dimensions, a small graph gives only a rough start, and k-means steps would tangle the map.
There the order is found by SOM epochs in X and kept by nudges.
"""

import numpy as np

from hisosom_cli.isosom.lattice import Lattice, positions
from hisosom_cli.isosom.polish.lloyd import Relocation, has_heavy_tail, relocate, settle
from hisosom_cli.isosom.polish.nudge import column_ranges, find_rivals, keep_within, nudge
from hisosom_cli.isosom.polish.seating import WARM, Rivals, anneal, find_ties
from hisosom_cli.isosom.som import (
    Map,
    Points,
    Schedule,
    batch_som,
    gets_sorted,
    mini_batch,
    mini_batch_som,
    points,
)
from hisosom_cli.neighbors.jit import inner, kernel
from hisosom_cli.neighbors.nearest import two_nearest
from hisosom_cli.neighbors.random import mix

# On a sheet, the second nearest node is on average at least this much farther than the first, in
# squared distance. The surfaces have 2.7, pen strokes 1.5 and images 1.1.
SHEET_CONTRAST = 1.9
CONTRAST_ROWS = 128
SHEET_EPOCHS = Schedule(0.45, 0.35, 2)
SETTLE_ROUNDS = 8

# For noisy rows. With these, images, word vectors and pen strokes get about two thirds of a
# narrow SOM's topographic error, within 1% of its quantization error.
SOM_EPOCHS, FINAL_RADIUS = 6, 0.45
FIRST_RADIUS = 0.28  # as a share of the lattice's length
FIRST_ROWS, LAST_ROWS = 3, 14  # for each node, in the first mini-batch and the last
MIDDLE_ROWS = 24  # for each node, to judge moves and for the first nudge
MOVE_ROUNDS = 3
LARGE_MOVES = Relocation(FINAL_RADIUS, 0, least_gain=0.3)  # lesser gains are accidents of the rows
# Times the softness. A gentle last step gives back accuracy, and keeps the order.
FIRST_PULL, LAST_PULL = 10.0, 4.6
LEAST_SOFTNESS, SOFTNESS_PER_CONTRAST = 0.06, 0.2  # rivals are closer together in more dimensions
RIVALS = 5
SWEEPS = 50
SURE_HITS = 4  # a node with this many rows before the last, gentle step does not lose them all
FEWEST_ORDERED = 4  # smaller maps have hardly a pair of nodes that are not neighbours


@kernel
def contrast(data: Points, nodes: np.ndarray) -> float:
    """The rows' squared distances to their second nearest nodes, over those to the nearest."""
    error, first, second = two_nearest(data.prepared, nodes)[1], 0.0, 0.0
    for i in range(len(data.x)):
        first, second = first + error[0, i], second + error[1, i]
    return second / first if first > 0 else np.inf


@inner
def _seat(data: Points, rivals: Rivals, lattice: Lattice, seed: int) -> None:
    ties = find_ties(rivals, data.weight, len(lattice.cell))
    for j, cell in enumerate(anneal(lattice, ties, np.float64(WARM), np.int64(SWEEPS), seed).cell):
        lattice.cell[j] = cell


@inner
def _rough_order(data: Points, nodes: np.ndarray, lattice: Lattice, soft: float, seed: int) -> None:
    """SOM epochs, the moves that clearly pay and a first nudge, each on a part of the rows."""
    start = max(FINAL_RADIUS, FIRST_RADIUS * lattice.columns)
    schedule = Schedule(start, FINAL_RADIUS, SOM_EPOCHS)
    mini_batch_som(data, nodes, lattice, schedule, np.int64(FIRST_ROWS), np.int64(LAST_ROWS))
    moved = False
    for turn in range(MOVE_ROUNDS):
        batch = mini_batch(data, MIDDLE_ROWS * len(nodes), SOM_EPOCHS + turn)
        if not relocate(batch, nodes, lattice, LARGE_MOVES, mix(seed, turn))[1]:
            break
        moved = True
    batch = mini_batch(data, MIDDLE_ROWS * len(nodes), np.int64(SOM_EPOCHS + 1))
    rivals = find_rivals(batch, nodes, np.int64(RIVALS), soft)
    if moved:
        _seat(batch, rivals, lattice, seed)
    nudge(batch, nodes, positions(lattice), rivals, FIRST_PULL * soft)


@inner
def _polish_noisy(
    data: Points, nodes: np.ndarray, lattice: Lattice, soft: float, seed: int
) -> bool:
    _rough_order(data, nodes, lattice, soft, seed)
    rivals, total, squares = find_rivals(data, nodes, np.int64(RIVALS), soft), 0.0, 0.0
    for i in range(len(data.x)):
        own = data.weight[i] * rivals.error[i, 0]
        total, squares = total + own, squares + own * own
    if has_heavy_tail(len(data.x), total, squares):  # which the mini-batches may have missed
        settle(data, nodes, lattice, np.int64(SETTLE_ROUNDS), seed)
        rivals = find_rivals(data, nodes, np.int64(RIVALS), soft)
        _seat(data, rivals, lattice, seed)
    nudge(data, nodes, positions(lattice), rivals, LAST_PULL * soft)
    keep_within(nodes, column_ranges(data.x))
    hits, sure = np.zeros(len(nodes), np.int64), 0
    for i in range(len(data.x)):
        hits[rivals.near[i, 0]] += 1
        sure += hits[rivals.near[i, 0]] == SURE_HITS
    return sure == len(nodes)


@inner
def polish_patch(
    rows: Points, x: np.ndarray, weight: np.ndarray, fitted: Map, crowded: bool, seed: int
) -> bool:
    """Polish a map in place. `rows` are the `compact_points` of the shuffled `x` and `weight`.

    Returns true if it is known that every node has rows.
    """
    nodes, lattice = fitted.x, fitted.lattice
    if not crowded and len(nodes) >= FEWEST_ORDERED and x.shape[1] > 2:
        found = contrast(points(x[:CONTRAST_ROWS], weight[:CONTRAST_ROWS]), nodes)
        if found < SHEET_CONTRAST:
            soft = LEAST_SOFTNESS + SOFTNESS_PER_CONTRAST * (found - 1)
            shuffled = points(x, weight) if gets_sorted(x) else rows
            return _polish_noisy(shuffled, nodes, lattice, soft, seed)
    if not crowded:
        batch_som(rows, nodes, lattice, SHEET_EPOCHS)
    settle(rows, nodes, lattice, np.int64(SETTLE_ROUNDS), seed)
    return False
