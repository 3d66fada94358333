"""Exact top-k search through a tree of boxes, over the known cells of each row (Eq. 1).

Distances are summed in float64, column by column, and have the same bits on every CPU.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.grouping import group
from hisosom_cli.neighbors.jit import kernel, leaf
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
from hisosom_cli.neighbors.narrow.boxes import Boxes
from hisosom_cli.neighbors.simd import (
    LANES,
    if_bit,
    if_less,
    least,
    less_bits,
    load,
    load_one,
    load_wide,
    lowest_bit,
    prefetch,
    splat,
    store,
)

PREFETCH_ROWS = 2  # rows are taken out of order, so the CPU cannot foresee the next


class Probe(NamedTuple):
    """Scratch space for one row."""

    value: np.ndarray  # its known cells
    offset: np.ndarray  # where their columns start in a tile
    lanes: np.ndarray  # (tiers + 1, 16): the bounds at each tier, then a tile's distances


@leaf
def _load_row(rows: np.ndarray, i: int, probe: Probe) -> int:
    known = 0
    for c in range(rows.shape[1]):
        probe.value[known], probe.offset[known] = rows[i, c], c * LANES
        known += rows[i, c] == rows[i, c]
    return known


@leaf
def _visit(boxes: Boxes, t: int, probe: Probe, known: int, best: Best) -> None:
    base, total = t * boxes.cells.shape[1] * LANES, splat(probe.value, 0)
    for c in range(known):
        gap = load_wide(boxes.cells, base + probe.offset[c]) - load_one(probe.value, c)
        total = total + gap * gap
    limit = splat(probe.value, worst(best, 0))
    bits = ~less_bits(limit, total) & ((1 << min(LANES, len(boxes.ids) - t * LANES)) - 1)
    store(probe.lanes, 0, total)
    count = 0
    while bits:
        lane = lowest_bit(bits)
        bits &= bits - 1
        offer(best, count, boxes.ids[np.uint64(t * LANES + lane)], probe.lanes[0, np.uint64(lane)])
        count += 1
    take_offers(best, 0, count)


@leaf
def _open(boxes: Boxes, tier: int, g: int, probe: Probe, known: int) -> int:
    """Bound the 16 boxes of a group. Returns the lanes that hold one."""
    base, zero = (boxes.first[tier] + g) * boxes.cells.shape[1] * LANES, splat(probe.value, 0)
    total = zero
    for c in range(known):
        value = load_one(probe.value, c)
        under = load_wide(boxes.low, base + probe.offset[c]) - value
        over = value - load_wide(boxes.high, base + probe.offset[c])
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
def _descend(
    boxes: Boxes, probe: Probe, known: int, home: int, left: np.ndarray, best: Best
) -> None:
    """Depth first from the `home` group, nearest box first. `left` has each tier's unseen boxes."""
    tier, g = 0, home
    left[0] = _open(boxes, 0, home, probe, known)
    for above in range(1, len(boxes.sizes)):
        home, lane = home // LANES, home % LANES
        left[above] = _open(boxes, above, home, probe, known) & ~(1 << lane)
    while tier < len(boxes.sizes):
        bounds = load(probe.lanes, (tier + 1) * LANES)
        bits = left[tier] & ~less_bits(splat(probe.value, worst(best, 0)), bounds)
        if not bits:
            tier, g = tier + 1, g // LANES
            continue
        lane = _closest(probe, tier, bits)
        left[tier] = bits & ~(1 << lane)
        if tier == 0:
            _visit(boxes, g * LANES + lane, probe, known, best)
        else:
            tier, g = tier - 1, g * LANES + lane
            left[tier] = _open(boxes, tier, g, probe, known)


@leaf
def _prefetch_group(boxes: Boxes, g: int) -> None:
    d = boxes.cells.shape[1]
    for t in range(g * LANES, (g + 1) * LANES):
        prefetch(boxes.ids, t * LANES)
        for c in range(d):
            prefetch(boxes.cells, (t * d + c) * LANES)


@kernel
def _walk(
    boxes: Boxes,
    rows: np.ndarray,
    home: np.ndarray,
    order: np.ndarray,
    probe: Probe,
    found: Matches,
) -> None:
    left, best = (
        np.empty(len(boxes.sizes), np.int64),
        new_best(np.int64(1), found.node.shape[1], np.int64(LANES)),
    )
    for turn in range(len(order)):
        i, ahead = order[turn], order[min(turn + PREFETCH_ROWS, len(order) - 1)]
        prefetch(rows, ahead * rows.shape[1])
        if home[ahead] != home[order[min(turn + PREFETCH_ROWS - 1, len(order) - 1)]]:
            _prefetch_group(boxes, home[ahead])
        for rank in 0, best.k - 1:
            prefetch(found.node, ahead * best.k + rank)
            prefetch(found.distance, ahead * best.k + rank)
        clear(best, 0)
        known = _load_row(rows, i, probe)
        if known:
            _descend(boxes, probe, known, home[i], left, best)
        write(best, 0, found, i)


@kernel
def _home_groups(boxes: Boxes, rows: np.ndarray, probe: Probe) -> np.ndarray:
    """The group of 16 tiles that each row reaches by always taking the nearest box."""
    home = np.zeros(len(rows), np.int64)
    for i in range(len(rows)):
        known = _load_row(rows, i, probe)
        for tier in range(len(boxes.sizes) - 1, 0, -1):
            bits = _open(boxes, tier, home[i], probe, known)
            home[i] = home[i] * LANES + _closest(probe, tier, bits)
    return home


def search_boxes(boxes: Boxes, rows: np.ndarray, found: Matches) -> None:
    """Fill `found` with squared distances for float64 `rows`; node -1 where nothing is known."""
    d = rows.shape[1]
    probe = Probe(np.empty(d), np.empty(d, np.int64), np.empty((len(boxes.sizes) + 1, LANES)))
    home = _home_groups(boxes, rows, probe)
    order = group(home, len(boxes.low))[0]  # near rows, taken together, find their nodes cached
    _walk(boxes, rows, home, order, probe, found)
