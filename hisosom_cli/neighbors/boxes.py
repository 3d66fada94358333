"""Exact top-k search through a 16-way tree of bounding boxes, over each row's known cells (Eq. 1).

The distance from a row to a box, over any subset of the columns, is a lower bound for all that
the box holds, so a search that skips boxes is still exact under any mask. The boxes come from
median splits and not from the maps, whose cells overlap too much to prune well.

Distances are summed in float64, column by column, and have the same bits on every CPU. Wide rows
come here only if few of their cells are known. Their matches are measured again as the screen would
measure them, so that the route leaves no trace.
"""

import sys
from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors import MOST_BOXED_COLUMNS
from hisosom_cli.neighbors.distance import squared_distance
from hisosom_cli.neighbors.grouping import group
from hisosom_cli.neighbors.jit import kernel, leaf
from hisosom_cli.neighbors.kd_order import compact_order
from hisosom_cli.neighbors.matches import (
    Best,
    Matches,
    clear,
    new_best,
    offer,
    take_offers,
    worst,
    write,
)
from hisosom_cli.neighbors.simd import (
    LANES,
    convert,
    if_bit,
    if_less,
    least,
    less_bits,
    load,
    load_one,
    lowest_bit,
    prefetch,
    splat,
    store,
)
from hisosom_cli.neighbors.tiles import tile

PREFETCH_ROWS = 2  # rows are taken out of order, so the CPU cannot foresee the next
SLACK = 1 + 1e-10  # covers what the order of a float64 sum can change
MOST_SKIPPED = 255  # after rows that boxes fail on, ever more of the next ones are not tried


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


def build_boxes(x: np.ndarray, ids: np.ndarray, *, split: bool = True) -> Boxes:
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


class Probe(NamedTuple):
    """Scratch space for one row."""

    row: np.ndarray  # (1, d)
    value: np.ndarray  # its known cells
    offset: np.ndarray  # where their columns start in a tile
    lanes: np.ndarray  # (tiers + 1, 16): the bounds at each tier, then a tile's distances
    left: np.ndarray  # (tiers,): a bit for each box that is still to be seen


@leaf
def _load_row(rows: np.ndarray, i: int, probe: Probe) -> int:
    known = 0
    for c in range(rows.shape[1]):
        probe.value[known], probe.offset[known] = rows[i, c], c * LANES
        probe.row[0, c] = rows[i, c]
        known += rows[i, c] == rows[i, c]
    return known


@leaf
def _visit(boxes: Boxes, t: int, probe: Probe, known: int, best: Best) -> None:
    base, total = t * boxes.cells.shape[1] * LANES, splat(probe.value, 0)
    for c in range(known):
        gap = convert(probe.value, load(boxes.cells, base + probe.offset[c])) - load_one(
            probe.value, c
        )
        total = total + gap * gap
    limit = splat(probe.value, SLACK * worst(best, 0))
    bits = ~less_bits(limit, total) & ((1 << min(LANES, len(boxes.ids) - t * LANES)) - 1)
    store(probe.lanes, 0, total)
    count = 0
    while bits:
        lane = lowest_bit(bits)
        bits &= bits - 1
        node, squared = boxes.ids[np.uint64(t * LANES + lane)], probe.lanes[0, np.uint64(lane)]
        if len(probe.value) > MOST_BOXED_COLUMNS:
            squared = squared_distance(probe.row, 0, boxes.x, node)
        offer(best, count, node, squared)
        count += 1
    take_offers(best, 0, count)


@leaf
def _open(boxes: Boxes, tier: int, g: int, probe: Probe, known: int) -> int:
    """Bound the 16 boxes of a group. Returns the lanes that hold one."""
    base, zero = (boxes.first[tier] + g) * boxes.cells.shape[1] * LANES, splat(probe.value, 0)
    total = zero
    for c in range(known):
        value = load_one(probe.value, c)
        under = convert(probe.value, load(boxes.low, base + probe.offset[c])) - value
        over = value - convert(probe.value, load(boxes.high, base + probe.offset[c]))
        gap = if_less(under, over, over, under)
        gap = if_less(gap, zero, zero, gap)
        total = total + gap * gap
    store(probe.lanes, (tier + 1) * LANES, total)
    return (1 << min(LANES, boxes.sizes[tier] - g * LANES)) - 1


@leaf
def _closest(probe: Probe, tier: int, bits: int) -> int:
    """Among the boxes `bits`."""
    bounds = if_bit(bits, load(probe.lanes, (tier + 1) * LANES), splat(probe.lanes, np.inf))
    return lowest_bit(bits & ~less_bits(splat(probe.lanes, least(bounds)), bounds))


@leaf
def _descend(boxes: Boxes, probe: Probe, known: int, home: int, allowed: int, best: Best) -> bool:
    """Depth first from the `home` group, nearest box first. Fails after `allowed` boxes."""
    tier, g, left = 0, home, probe.left
    left[0] = _open(boxes, 0, home, probe, known)
    for above in range(1, len(boxes.sizes)):
        home, lane = home // LANES, home % LANES
        left[above] = _open(boxes, above, home, probe, known) & ~(1 << lane)
    while tier < len(boxes.sizes):
        bounds = load(probe.lanes, (tier + 1) * LANES)
        bits = left[tier] & ~less_bits(splat(probe.value, SLACK * worst(best, 0)), bounds)
        if not bits:
            tier, g = tier + 1, g // LANES
            continue
        lane, allowed = _closest(probe, tier, bits), allowed - 1
        if allowed < 0:
            return False
        left[tier] = bits & ~(1 << lane)
        if tier == 0:
            _visit(boxes, g * LANES + lane, probe, known, best)
        else:
            tier, g = tier - 1, g * LANES + lane
            left[tier] = _open(boxes, tier, g, probe, known)
    return True


@leaf
def _prefetch_group(boxes: Boxes, g: int) -> None:
    d = boxes.cells.shape[1]
    for t in range(g * LANES, (g + 1) * LANES if d <= MOST_BOXED_COLUMNS else 0):
        prefetch(boxes.ids, t * LANES)
        for c in range(d):
            prefetch(boxes.cells, (t * d + c) * LANES)


@kernel
def _walk(
    boxes: Boxes, rows: np.ndarray, route: tuple, allowed: int, probe: Probe, found: Matches
) -> np.ndarray:
    """`route` is the rows to take, in order, and each row's home. Returns which were answered."""
    (order, home), answered = route, np.zeros(len(rows), np.bool_)
    best, skip, next_skip = new_best(np.int64(1), found.node.shape[1], np.int64(LANES)), 0, 0
    for turn in range(len(order)):
        if skip:
            skip -= 1
            continue
        i, ahead = order[turn], order[min(turn + PREFETCH_ROWS, len(order) - 1)]
        prefetch(rows, ahead * rows.shape[1])
        if home[ahead] != home[order[min(turn + PREFETCH_ROWS - 1, len(order) - 1)]]:
            _prefetch_group(boxes, home[ahead])
        for rank in 0, best.k - 1:
            prefetch(found.node, ahead * best.k + rank)
            prefetch(found.distance, ahead * best.k + rank)
        clear(best, 0)
        known = _load_row(rows, i, probe)
        answered[i] = not known or _descend(boxes, probe, known, home[i], allowed, best)
        write(best, 0, found, i)
        skip, next_skip = (
            (0, 0) if answered[i] else (next_skip, min(2 * next_skip + 1, MOST_SKIPPED))
        )
    return answered


@kernel
def _home_groups(boxes: Boxes, rows: np.ndarray, which: np.ndarray, probe: Probe) -> np.ndarray:
    """The group of 16 tiles that each row reaches by always taking the nearest box; else -1."""
    home = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        home[i] = 0 if which[i] else -1
        if which[i]:
            known = _load_row(rows, i, probe)
            for tier in range(len(boxes.sizes) - 1, 0, -1):
                bits = _open(boxes, tier, home[i], probe, known)
                home[i] = home[i] * LANES + _closest(probe, tier, bits)
    return home


def search_boxes(
    boxes: Boxes,
    rows: np.ndarray,
    found: Matches,
    which: np.ndarray | None = None,
    allowed: int = sys.maxsize,
) -> np.ndarray:
    """Search for the rows in the mask `which`, `allowed` boxes each. Returns who got an answer."""
    d, tiers = rows.shape[1], len(boxes.sizes)
    cells = np.empty((1, d)), np.empty(d), np.empty(d, np.int64)
    probe = Probe(*cells, np.empty((tiers + 1, LANES)), np.empty(tiers, np.int64))
    home = _home_groups(boxes, rows, np.ones(len(rows), bool) if which is None else which, probe)
    order = group(home, len(boxes.low))[0]  # near rows, taken together, find their nodes cached
    return _walk(boxes, rows, (order, home), allowed, probe, found)
