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
from hisosom_cli.neighbors.arrays import group
from hisosom_cli.neighbors.distance import squared_distance
from hisosom_cli.neighbors.jit import kernel, leaf
from hisosom_cli.neighbors.kd_order import compact_order
from hisosom_cli.neighbors.matches import (
    BestLists,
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
    """A tree of bounding boxes. A tier is one level of it, and a group is 16 sibling boxes."""

    x: np.ndarray  # the nodes, among others
    cells: np.ndarray  # (tiles, d, 16): the nodes again
    ids: np.ndarray  # (n,), in the order of `cells`
    low: np.ndarray  # (groups, d, 16): the boxes of 16 tiles, or of 16 groups of the tier below
    high: np.ndarray
    first: np.ndarray  # where each tier's groups start, from the bottom
    sizes: np.ndarray  # how many boxes each tier has


@kernel
def _extents(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the low and high corners of the box around each tile, as tiles again."""
    least, most = np.empty(low.shape[:2], low.dtype), np.empty(low.shape[:2], low.dtype)
    for t in range(len(low)):
        for c in range(low.shape[1]):
            a, b = low[t, c, 0], high[t, c, 0]
            for lane in range(LANES):
                a, b = min(a, low[t, c, lane]), max(b, high[t, c, lane])
            least[t, c], most[t, c] = a, b
    return tile(least).cells, tile(most).cells


def build_boxes(x: np.ndarray, ids: np.ndarray, *, split: bool = True) -> Boxes:
    """Build the tree over `x[ids]`. Without `split` the boxes are looser, but quick to make."""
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


class BoxWorkspace(NamedTuple):
    """Scratch space for one row."""

    row: np.ndarray  # (1, d)
    value: np.ndarray  # its known cells
    offset: np.ndarray  # where their columns start in a tile
    lanes: np.ndarray  # (tiers + 1, 16): the bounds at each tier, then a tile's distances
    left: np.ndarray  # (tiers,): a bit for each box that is still to be seen


@leaf
def _load_row(rows: np.ndarray, i: int, work: BoxWorkspace) -> int:
    """Copy row i and its known cells into the workspace, and count those."""
    known = 0
    for c in range(rows.shape[1]):
        work.value[known], work.offset[known] = rows[i, c], c * LANES
        work.row[0, c] = rows[i, c]
        known += rows[i, c] == rows[i, c]
    return known


@leaf
def _visit(boxes: Boxes, t: int, work: BoxWorkspace, known: int, best: BestLists) -> None:
    """Measure the 16 nodes of tile t, and offer those that may be among the best."""
    base, total = t * boxes.cells.shape[1] * LANES, splat(work.value, 0)
    for c in range(known):
        gap = convert(work.value, load(boxes.cells, base + work.offset[c])) - load_one(
            work.value, c
        )
        total = total + gap * gap
    limit = splat(work.value, SLACK * min(worst(best, 0), least(total) if best.k == 1 else np.inf))
    bits = ~less_bits(limit, total) & ((1 << min(LANES, len(boxes.ids) - t * LANES)) - 1)
    store(work.lanes, 0, total)
    count = 0
    while bits:
        lane = lowest_bit(bits)
        bits &= bits - 1
        node, squared = boxes.ids[np.uint64(t * LANES + lane)], work.lanes[0, np.uint64(lane)]
        if len(work.value) > MOST_BOXED_COLUMNS:
            squared = squared_distance(work.row, 0, boxes.x, node)
        offer(best, count, node, squared)
        count += 1
    take_offers(best, 0, count)


@leaf
def _open(boxes: Boxes, tier: int, g: int, work: BoxWorkspace, known: int) -> int:
    """Bound the 16 boxes of a group. Returns the lanes that hold one."""
    base, zero = (boxes.first[tier] + g) * boxes.cells.shape[1] * LANES, splat(work.value, 0)
    total = zero
    for c in range(known):
        value = load_one(work.value, c)
        under = convert(work.value, load(boxes.low, base + work.offset[c])) - value
        over = value - convert(work.value, load(boxes.high, base + work.offset[c]))
        gap = if_less(under, over, over, under)
        gap = if_less(gap, zero, zero, gap)
        total = total + gap * gap
    store(work.lanes, (tier + 1) * LANES, total)
    return (1 << min(LANES, boxes.sizes[tier] - g * LANES)) - 1


@leaf
def _closest(work: BoxWorkspace, tier: int, bits: int) -> int:
    """Return the nearest of the tier's boxes whose `bits` are set."""
    bounds = if_bit(bits, load(work.lanes, (tier + 1) * LANES), splat(work.lanes, np.inf))
    return lowest_bit(bits & ~less_bits(splat(work.lanes, least(bounds)), bounds))


@leaf
def _descend(
    boxes: Boxes, work: BoxWorkspace, known: int, home: int, allowed: int, best: BestLists
) -> bool:
    """Search depth first from the `home` group. Returns false once `allowed` boxes are used up."""
    tier, g, left = 0, home, work.left
    left[0] = _open(boxes, 0, home, work, known)
    for above in range(1, len(boxes.sizes)):
        home, lane = home // LANES, home % LANES
        left[above] = _open(boxes, above, home, work, known) & ~(1 << lane)
    while tier < len(boxes.sizes):
        bounds = load(work.lanes, (tier + 1) * LANES)
        bits = left[tier] & ~less_bits(splat(work.value, SLACK * worst(best, 0)), bounds)
        if not bits:
            tier, g = tier + 1, g // LANES
            continue
        lane, allowed = _closest(work, tier, bits), allowed - 1
        if allowed < 0:
            return False
        left[tier] = bits & ~(1 << lane)
        if tier == 0:
            _visit(boxes, g * LANES + lane, work, known, best)
        else:
            tier, g = tier - 1, g * LANES + lane
            left[tier] = _open(boxes, tier, g, work, known)
    return True


@leaf
def _fetch_group(boxes: Boxes, g: int) -> None:
    """Ask for the boxes and the nodes of a group in the bottom tier."""
    size = boxes.cells.shape[1] * LANES
    for at in range(g * size, (g + 1) * size, LANES):
        prefetch(boxes.low, at)
        prefetch(boxes.high, at)
    for t in range(g * LANES, (g + 1) * LANES):
        prefetch(boxes.ids, t * LANES)
        for at in range(t * size, (t + 1) * size, LANES):
            prefetch(boxes.cells, at)


@kernel
def _walk(
    boxes: Boxes, rows: np.ndarray, route: tuple, allowed: int, work: BoxWorkspace, found: Matches
) -> np.ndarray:
    """Search in the order, and from the homes, of `route`. Returns which rows were answered."""
    (order, home), answered, fetched = route, np.zeros(len(rows), np.bool_), -1
    best, skip, next_skip = new_best(np.int64(1), found.node.shape[1], np.int64(LANES)), 0, 0
    for turn in range(len(order)):
        if skip:
            skip -= 1
            continue
        i, ahead = order[turn], order[min(turn + PREFETCH_ROWS, len(order) - 1)]
        prefetch(rows, ahead * rows.shape[1])
        for at in ahead * best.k, ahead * best.k + best.k - 1:
            prefetch(found.node, at)
            prefetch(found.distance, at)
        if home[ahead] != fetched and rows.shape[1] <= MOST_BOXED_COLUMNS:
            fetched = home[ahead]
            _fetch_group(boxes, fetched)
        clear(best, 0)
        known = _load_row(rows, i, work)
        answered[i] = not known or _descend(boxes, work, known, home[i], allowed, best)
        write(best, 0, found, i)
        skip, next_skip = (
            (0, 0) if answered[i] else (next_skip, min(2 * next_skip + 1, MOST_SKIPPED))
        )
    return answered


@kernel
def _home_groups(
    boxes: Boxes, rows: np.ndarray, which: np.ndarray, work: BoxWorkspace
) -> np.ndarray:
    """Return the group that each row in `which` reaches by the nearest boxes, and else -1."""
    home = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        home[i] = 0 if which[i] else -1
        if which[i]:
            known = _load_row(rows, i, work)
            for tier in range(len(boxes.sizes) - 1, 0, -1):
                bits = _open(boxes, tier, home[i], work, known)
                home[i] = home[i] * LANES + _closest(work, tier, bits)
    return home


def search_boxes(
    boxes: Boxes,
    rows: np.ndarray,
    found: Matches,
    which: np.ndarray | None = None,
    allowed: int = sys.maxsize,
) -> np.ndarray:
    """Fill `found` with squared distances for float64 `rows`, and return which were answered.

    Only the rows in the mask `which` are tried, and each may open `allowed` boxes. A row with
    nothing known gets node -1.
    """
    d, tiers = rows.shape[1], len(boxes.sizes)
    cells = np.empty((1, d)), np.empty(d), np.empty(d, np.int64)
    work = BoxWorkspace(*cells, np.empty((tiers + 1, LANES)), np.empty(tiers, np.int64))
    home = _home_groups(boxes, rows, np.ones(len(rows), bool) if which is None else which, work)
    order = group(home, len(boxes.low))[0]  # near rows, taken together, find their nodes cached
    return _walk(boxes, rows, (order, home), allowed, work, found)
