"""Exact top-k search over the known cells of each row (Eq. 1).

Distances are summed in float64 and ties go to the lower id, so an answer depends neither on the
route taken nor on the other rows. Where the boxes fail to prune, rows are scanned in blocks.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.boxes import Boxes
from hisosom_cli.neighbors.grouping import group
from hisosom_cli.neighbors.jit import kernel, leaf
from hisosom_cli.neighbors.simd import (
    ALL,
    LANES,
    if_less,
    less_bits,
    load,
    load_one,
    load_wide,
    lowest_bit,
    multiply_add,
    splat,
    store,
)
from hisosom_cli.neighbors.tiles import STEP, distances, following

SCAN_ROWS = 64


class Matches(NamedTuple):
    """Best first. Node -1 with distance NaN means no answer, as for a row with nothing known."""

    node: np.ndarray  # (n, k)
    distance: np.ndarray  # (n, k); squared while a kernel fills it


class Probe(NamedTuple):
    """Scratch space for one row."""

    value: np.ndarray  # its known cells
    offset: np.ndarray  # where their columns start in a tile
    lanes: np.ndarray  # (tiers + 1, 16): the bounds at each tier, then a tile's distances


@leaf
def offer(found: Matches, i: int, node: int, squared: float) -> None:
    """Insert a candidate into row i's sorted list, if it belongs there."""
    nodes, best = found
    at = nodes.shape[1] - 1
    if squared > best[i, at] or (squared == best[i, at] and 0 <= nodes[i, at] < node):
        return
    while at > 0 and best[i, at - 1] >= squared:
        if best[i, at - 1] == squared and 0 <= nodes[i, at - 1] < node:
            break
        nodes[i, at], best[i, at] = nodes[i, at - 1], best[i, at - 1]
        at -= 1
    nodes[i, at], best[i, at] = node, squared


@leaf
def _load_row(rows: np.ndarray, i: int, probe: Probe) -> int:
    known = 0
    for c in range(rows.shape[1]):
        probe.value[known], probe.offset[known] = rows[i, c], c * LANES
        known += rows[i, c] == rows[i, c]
    return known


@leaf
def _visit(boxes: Boxes, t: int, probe: Probe, known: int, found: Matches, i: int) -> None:
    base, total = t * boxes.cells.shape[1] * LANES, splat(probe.value, 0)
    for c in range(known):
        gap = load_wide(boxes.cells, base + probe.offset[c]) - load_one(probe.value, c)
        total = multiply_add(gap, gap, total)
    worst = splat(probe.value, found.distance[i, found.distance.shape[1] - 1])
    bits = ~less_bits(worst, total) & ((1 << min(LANES, len(boxes.ids) - t * LANES)) - 1)
    store(probe.lanes, 0, total)
    while bits:
        lane = lowest_bit(bits)
        bits &= bits - 1
        offer(found, i, boxes.ids[t * LANES + lane], probe.lanes[0, lane])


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
        total = multiply_add(gap, gap, total)
    store(probe.lanes, (tier + 1) * LANES, total)
    return (1 << min(LANES, boxes.sizes[tier] - g * LANES)) - 1


@leaf
def _closest(probe: Probe, tier: int, bits: int) -> int:
    lane = lowest_bit(bits)
    least = probe.lanes[tier + 1, lane]
    while bits:
        other = lowest_bit(bits)
        bits &= bits - 1
        bound = probe.lanes[tier + 1, other]
        lane, least = other if bound < least else lane, min(bound, least)
    return lane


@leaf
def _descend(
    boxes: Boxes, probe: Probe, known: int, left: np.ndarray, found: Matches, i: int
) -> bool:
    """Depth first, nearest box first. Gives up once a scan would have been cheaper."""
    tier, g, last = len(boxes.sizes) - 1, 0, found.node.shape[1] - 1
    allowance = len(boxes.cells) // 6 + 64 + last
    left[tier] = _open(boxes, tier, g, probe, known)
    while tier < len(boxes.sizes):
        bounds = load(probe.lanes, (tier + 1) * LANES)
        bits = left[tier] & ~less_bits(splat(probe.value, found.distance[i, last]), bounds)
        if not bits:
            tier, g = tier + 1, g // LANES
            continue
        lane = _closest(probe, tier, bits)
        left[tier], allowance = bits & ~(1 << lane), allowance - 1
        if allowance < 0:
            return False
        if tier == 0:
            _visit(boxes, g * LANES + lane, probe, known, found, i)
        else:
            tier, g = tier - 1, g * LANES + lane
            left[tier] = _open(boxes, tier, g, probe, known)
    return True


@leaf
def _clear(found: Matches, i: int, value: float) -> None:
    for rank in range(found.node.shape[1]):
        found.node[i, rank], found.distance[i, rank] = -1, value


@kernel
def _walk(
    boxes: Boxes, rows: np.ndarray, order: np.ndarray, probe: Probe, found: Matches
) -> np.ndarray:
    """Answer through the boxes. Returns the rows left for the scan."""
    left, hard = np.empty(len(boxes.sizes), np.int64), np.empty(len(rows), np.int64)
    count = skip = failures = 0
    for i in order:
        known = _load_row(rows, i, probe)
        _clear(found, i, np.inf if known else np.nan)
        if not known:
            continue
        if skip:
            skip -= 1
        elif _descend(boxes, probe, known, left, found, i):
            failures = 0
            continue
        else:
            skip, failures = (1 << failures) - 1, min(failures + 1, 8)
            _clear(found, i, np.inf)
        hard[count] = i
        count += 1
    return hard[:count]


@kernel
def _scan(boxes: Boxes, rows: np.ndarray, hard: np.ndarray, probe: Probe, found: Matches) -> None:
    """Filter every tile in the nodes' own precision, and visit those that could matter."""
    cells, d, last = boxes.cells, rows.shape[1], found.node.shape[1] - 1
    block, out = np.empty((SCAN_ROWS, d), cells.dtype), np.empty((STEP, LANES), cells.dtype)
    slack, limit = np.empty(SCAN_ROWS), np.empty(SCAN_ROWS, cells.dtype)
    for start in range(0, len(hard), SCAN_ROWS):
        size, holes = min(SCAN_ROWS, len(hard) - start), False
        for s in range(size):
            slack[s], limit[s] = 1e-36, np.inf
            for c in range(d):
                block[s, c] = cell = rows[hard[start + s], c]
                holes |= cell != cell
                slack[s] += 1001 * (block[s, c] - cell) ** 2 if cell == cell else 0.0
        points = block[:size]
        for t in range(len(cells)):
            for j in range(0, size, STEP):
                distances(cells, t, points, following(points, j), holes, out)
                for s in range(j, min(j + STEP, size)):
                    if less_bits(load_one(limit, s), load(out, (s - j) * LANES)) != ALL:
                        i = hard[start + s]
                        _visit(boxes, t, probe, _load_row(rows, i, probe), found, i)
                        # (a + b)^2 <= 1.001 a^2 + 1001 b^2 covers the rounding of the row.
                        limit[s] = (found.distance[i, last] + slack[s]) * (1.002 + d * 2e-7)


@kernel
def _home_groups(boxes: Boxes, rows: np.ndarray, probe: Probe) -> np.ndarray:
    home = np.zeros(len(rows), np.int64)
    for i in range(len(rows)):
        known = _load_row(rows, i, probe)
        for tier in range(len(boxes.sizes) - 1, 0, -1):
            bits = _open(boxes, tier, home[i], probe, known)
            home[i] = home[i] * LANES + _closest(probe, tier, bits)
    return home


def exact(boxes: Boxes, rows: np.ndarray, k: int) -> Matches:
    """The `k` nearest nodes of each scaled row, or all of them if there are fewer."""
    rows, (n, d), k = np.ascontiguousarray(rows, np.float64), rows.shape, min(k, len(boxes.ids))
    found = Matches(np.empty((n, k), np.int64), np.empty((n, k)))
    probe = Probe(np.empty(d), np.empty(d, np.int64), np.empty((len(boxes.sizes) + 1, LANES)))
    order = np.arange(n)
    if n > len(boxes.low) > 64:  # rows that follow each other then find their nodes in the cache
        order = group(_home_groups(boxes, rows, probe), len(boxes.low))[0]
    hard = _walk(boxes, rows, order, probe, found)
    if len(hard):
        _scan(boxes, rows, hard, probe, found)
    np.sqrt(found.distance, out=found.distance)
    return found
