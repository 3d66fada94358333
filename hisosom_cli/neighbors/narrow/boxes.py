"""A 16-way tree of bounding boxes over a set of nodes.

The distance from a row to a box, over any subset of the columns, is a lower bound for all that
the box holds, so a search that skips boxes is still exact under any mask. The boxes come from
median splits and not from the maps, whose cells overlap too much to prune well.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.kd_order import compact_order
from hisosom_cli.neighbors.simd import LANES
from hisosom_cli.neighbors.tiles import tile


class Boxes(NamedTuple):
    x: np.ndarray  # the nodes, among others
    cells: np.ndarray  # (tiles, d, 16): the nodes again
    ids: np.ndarray  # (n,), in the order of `cells`
    low: np.ndarray  # (groups, d, 16): the boxes of 16 tiles, or of 16 groups of the tier below
    high: np.ndarray
    first: np.ndarray  # where each tier's groups start, from the bottom
    sizes: np.ndarray  # how many boxes each tier has


@kernel
def _extents(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The box around each tile's 16 lanes, as tiles again."""
    least, most = np.empty(low.shape[:2], low.dtype), np.empty(low.shape[:2], low.dtype)
    for t in range(len(low)):
        for c in range(low.shape[1]):
            a, b = low[t, c, 0], high[t, c, 0]
            for lane in range(LANES):
                a, b = min(a, low[t, c, lane]), max(b, high[t, c, lane])
            least[t, c], most[t, c] = a, b
    return tile(least).cells, tile(most).cells


def build(x: np.ndarray, ids: np.ndarray, *, split: bool = True) -> Boxes:
    """Boxes over `x[ids]`. Without `split` they are looser, but there at once."""
    ids = compact_order(x, ids) if split else ids
    low = high = cells = tile(x.take(ids, axis=0)).cells
    lows, highs = [], []
    count: list[int] = []
    while not count or len(low) > 1:
        count.append(len(low))
        low, high = _extents(low, high)
        lows.append(low)
        highs.append(high)
    first = np.cumsum([0] + [len(tier) for tier in lows])
    ids = ids.astype(np.int32)
    return Boxes(x, cells, ids, np.concatenate(lows), np.concatenate(highs), first, np.array(count))
