"""Rank a map's few nodes by the screen's estimates alone, for the steps that polish the map.

Those steps average over many rows, so a near tie may go either way. In many columns the rounding
errors are nearly at right angles to the distances, and change them far less than their bounds.
"""

import numpy as np

from hisosom_cli.neighbors.arrays import first_numbers
from hisosom_cli.neighbors.jit import inner, outlined
from hisosom_cli.neighbors.matches import Matches
from hisosom_cli.neighbors.screen.dots import PANEL
from hisosom_cli.neighbors.screen.estimate import (
    RowEstimates,
    estimate_from,
    new_estimates,
    pop_least,
)
from hisosom_cli.neighbors.screen.quantise import (
    ERROR,
    NORM,
    NodeCodes,
    RowCodes,
    interleave,
    quantise,
)
from hisosom_cli.neighbors.screen.scan import MOST_ROWS

LEVELS = 63  # of the nodes' codes. Every CPU can multiply these, so all train the same map
# A row is in doubt if its rounding errors are this share of its distance, as in a tight cluster
# far from the other rows. The estimates are given up if one row in so many is.
COARSE, ONE_IN = 0.15, 8


@outlined
def _rank_blocks(
    rows: RowCodes, nodes: NodeCodes, panels: np.ndarray, block: RowEstimates, found: Matches
) -> bool:
    """Do the work of `rank_roughly`, a block of rows at a time."""
    (n, k), doubts = found.node.shape, 0
    for start in range(0, n, len(block.rows)):
        count = estimate_from(start, rows, nodes, panels, block)
        for rank in range(k):
            for r in range(count):
                i, (node, value) = np.uint64(start + r), pop_least(block, r, len(panels) * PANEL)
                found.node[i, rank] = node
                found.distance[i, rank] = max(np.float32(0), value + rows.stats[i, NORM])
        for r in range(count):
            i = np.uint64(start + r)
            error = rows.stats[i, ERROR] + nodes.stats[ERROR, found.node[i, 0]]
            doubts += error**2 > COARSE**2 * found.distance[i, 0] if error < np.inf else n
        if ONE_IN * doubts > n:
            return False
    return True


@inner
def rank_roughly(rows: RowCodes, centre: np.ndarray, nodes: np.ndarray, found: Matches) -> bool:
    """Fill `found` for rows without gaps, and tell whether the bytes were fine enough for it."""
    every = first_numbers(len(nodes))
    codes = interleave(quantise(nodes, every, centre, np.int64(LEVELS)), every, np.bool_(False))
    panels = first_numbers(len(codes.panel_error))
    return _rank_blocks(rows, codes, panels, new_estimates(np.int64(MOST_ROWS), len(panels)), found)
