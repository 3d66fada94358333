"""Narrow a row's estimates down to the few nodes that can be among its k nearest.

Let e be the distance between the rounded row and a rounded node, and r and n their rounding errors.
The true distance lies in e - r - n to e + r + n. The k least estimates so give an upper bound for
the k-th distance, and a node whose lower bound is above that is out.
"""

from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.neighbors.jit import inner, leaf, outlined
from hisosom_cli.neighbors.screen.dots import NODE_LEVELS, PANEL
from hisosom_cli.neighbors.screen.estimate import RowEstimates
from hisosom_cli.neighbors.screen.quantise import (
    ERROR,
    NORM,
    ROW_LEVELS,
    NodeCodes,
    RowCodes,
    float_slack,
)
from hisosom_cli.neighbors.simd import (
    LANES,
    count_bits,
    greatest,
    if_bit,
    if_less,
    least,
    less_bits,
    load,
    load_one,
    lowest_bit,
    splat,
    square_root,
    store,
)

INFINITY: Any = np.float32(np.inf)  # a Python float would widen the arithmetic to float64
NOTHING: Any = np.float32(0)
# Positive floats are ordered as their bit patterns are, and this is the last of those.
INFINITY_BITS = 0x7F800000
MOST_BY_LANES = 12  # up to this k, the k-th of 16 lanes' minima is near enough the k-th of all
MOST_RANKED = 256  # ranking values by counting takes time that grows as their number squared
FINITE: Any = np.finfo(np.float32).max
# Near nodes are about as long as the row, and so have about its rounding error. A guess of this
# many times the row's seldom has to be corrected.
ERROR_GUESS = np.float32(2 * ROW_LEVELS / NODE_LEVELS)


class Shortlists(NamedTuple):
    """The candidates of each row of a block, end to end."""

    reach: np.ndarray  # (size,): on entry, a distance beyond which the row needs no node
    cuts: np.ndarray  # (size,): an estimate that k of the row's do not exceed
    ends: np.ndarray  # (size + 1,)
    likeliest: np.ndarray  # (size,): the floors up to this one are the k least, or all
    place: np.ndarray  # each candidate's place in the `NodeCodes`
    floor: np.ndarray  # a lower bound for its squared distance; infinite if it is out after all
    value: np.ndarray  # the rest is room for one row: its candidates' estimates,
    error: np.ndarray  # their rounding errors,
    slots: np.ndarray  # and which pairs of panels hold any


@inner
def new_shortlists(block: RowEstimates) -> Shortlists:
    """Allocate lists that can hold every node of the block's estimates."""
    size, width = block.estimates.shape
    reals, ends = np.empty((3, size), np.float32), np.zeros(size + 1, np.int64)
    place, floor = np.empty(size * width, np.int64), np.empty(size * width, np.float32)
    workspace, slots = np.empty((2, width), np.float32), np.empty(width, np.int64)
    return Shortlists(
        reals[0], reals[1], ends, reals[2], place, floor, workspace[0], workspace[1], slots
    )


@leaf
def _kth_least(values: np.ndarray, first: int, count: int, k: int) -> float:
    """Return the k-th least of `count` values from `first`, padded to 16 with infinities."""
    kth, one = splat(values, -np.inf), splat(values, 1)
    for at in range(first, first + count, LANES):
        some, rank = load(values, at), splat(values, 0)
        for other in range(first, first + count):
            rank = rank + if_less(load_one(values, other), some, one, splat(values, 0))
        kth = if_less(rank, splat(values, k), if_less(kth, some, some, kth), kth)
    return greatest(kth)


@leaf
def _count_within(values: np.ndarray, r: int, length: int, cut: float) -> int:
    """Count the values of `values[r, :length]` that do not exceed `cut`."""
    count = length
    for at in range(r * values.shape[1], r * values.shape[1] + length, LANES):
        count -= count_bits(less_bits(splat(values, cut), load(values, at)))
    return count


@outlined
def _bisect(values: np.ndarray, r: int, length: int, lowest: float, k: int) -> float:
    """Return a cut that k, or a few more, of `values[r, :length]` do not exceed.

    It halves the bit pattern of the cut's distance from `lowest`, so outliers cost no steps.
    """
    low, high, cut = -1, INFINITY_BITS, INFINITY
    while high - low > 1:
        middle = (low + high) // 2
        trial = np.float32(lowest + np.int32(middle).view(np.float32))
        count = _count_within(values, r, length, trial)
        low, high, cut = (middle, high, cut) if count < k else (low, middle, trial)
        if k <= count <= k + k // 8:
            break
    return cut


@leaf
def _cut(block: RowEstimates, r: int, panels: int, k: int, workspace: np.ndarray) -> float:
    """Return an estimate that at least k of row r's do not exceed, and not many more."""
    if k > panels * PANEL:
        return INFINITY
    minima, first, pairs = block.minima, r * block.minima.shape[1], (panels + 1) // 2
    lanes = load(minima, first)
    for at in range(first + LANES, first + pairs * LANES, LANES):
        lanes = if_less(load(minima, at), lanes, load(minima, at), lanes)
    if k == 1:
        return least(lanes)
    if k > MOST_BY_LANES:
        if 3 * k < pairs * LANES:
            return _bisect(minima, r, pairs * LANES, least(lanes), k)
        return _bisect(block.estimates, r, 2 * pairs * PANEL, least(lanes), k)
    store(workspace, 0, lanes)
    return _kth_least(workspace, 0, LANES, k)


@leaf
def may_lie_in(ball: Any, block: RowEstimates, start: int, nodes: NodeCodes, panel: int) -> int:
    """Return a bit for each node of a panel, with estimates from `start`, that may be in a ball.

    The `ball` is its radius, and a lower bound for the squared norm of its centre.
    """
    radius, norm = splat(block.estimates, ball[0]), splat(block.estimates, ball[1])
    bits, errors = 0, ERROR * nodes.stats.shape[1] + panel * PANEL
    for at in range(0, PANEL, LANES):
        wide = radius + load(nodes.stats, errors + at)
        bits |= less_bits(load(block.estimates, start + at), wide * wide - norm) << at
    return bits


@leaf
def norm_bounds(rows: RowCodes, i: int) -> tuple[float, float]:
    """Bound a rounded row's squared norm widely enough to cover the estimates' rounding."""
    norm, slack = rows.stats[np.uint64(i), NORM], np.float32(3) * float_slack(rows.columns)
    return norm - slack * norm, norm + slack * norm


@leaf
def within_any_reach(
    rows: RowCodes, count: int, nodes: NodeCodes, block: RowEstimates, reach: np.ndarray, at: Any
) -> int:
    """Return a bit for each node of a panel that may lie within the `reach` of some row.

    `at` is the panel's number, and its slot among the block's estimates.
    """
    (panel, slot), bits = at, 0
    for r in range(count):
        i = np.uint64(block.rows[r])
        ball = reach[r] + rows.stats[i, ERROR], norm_bounds(rows, i)[0]
        bits |= may_lie_in(ball, block, r * block.estimates.shape[1] + slot * PANEL, nodes, panel)
    return bits


@leaf
def _kth_bound(rows: RowCodes, i: int, cut: float) -> float:
    """Bound the distance from the true row to any rounded node whose estimate is within `cut`."""
    return np.sqrt(max(cut + norm_bounds(rows, i)[1], NOTHING)) + rows.stats[np.uint64(i), ERROR]


@leaf
def _collect(
    block: RowEstimates, r: int, nodes: NodeCodes, panels: np.ndarray, ball: Any, out: Shortlists
) -> int:
    """List the nodes that may lie in a ball around row r, and count them."""
    (radius, norm), estimates = ball, block.estimates
    hits, count, last = 0, 0, len(panels) - 1
    for slot in range(0, len(panels), 2):
        a, b = np.uint64(panels[np.uint64(slot)]), np.uint64(panels[np.uint64(min(slot + 1, last))])
        widest = radius + max(nodes.panel_error[a], nodes.panel_error[b])
        minima = load(block.minima, r * block.minima.shape[1] + slot // 2 * LANES)
        out.slots[np.uint64(hits)] = slot
        hits += less_bits(minima, splat(estimates, widest * widest - norm)) != 0
    for hit in range(hits):
        slot = out.slots[hit]
        start = r * estimates.shape[1] + slot * PANEL
        a, b = panels[np.uint64(slot)], panels[np.uint64(min(slot + 1, last))]
        bits = may_lie_in(ball, block, start, nodes, a)
        bits |= may_lie_in(ball, block, start + PANEL, nodes, b) << PANEL
        while bits:
            lane = lowest_bit(bits)
            place = (a if lane < PANEL else b - 1) * PANEL + lane
            out.place[np.uint64(out.ends[r] + count)] = place
            out.error[np.uint64(count)] = nodes.stats[ERROR, np.uint64(place)]
            out.value[np.uint64(count)] = estimates[np.uint64(r), np.uint64(slot * PANEL + lane)]
            bits, count = bits & (bits - 1), count + 1
    return count


@leaf
def first_lanes(count: int) -> int:
    """Return a bit for each of the first `count` lanes, up to 16."""
    return (1 << min(count, LANES)) - 1


@leaf
def _largest_error(out: Shortlists, count: int, cut: float) -> float:
    """Return the largest rounding error among the candidates within the cut."""
    largest = splat(out.error, 0)
    for at in range(0, count, LANES):
        within = first_lanes(count - at) & ~less_bits(splat(out.value, cut), load(out.value, at))
        errors = load(out.error, at)
        largest = if_bit(within & less_bits(largest, errors), errors, largest)
    return greatest(largest)


@leaf
def _set_floors(out: Shortlists, first: int, count: int, row: Any, reach: float) -> int:
    """Set the lower bounds for a `row` (its error and norm), and count those within `reach`."""
    error, norm, zero, kept = (
        splat(out.value, row[0]),
        splat(out.value, row[1]),
        splat(out.value, 0),
        0,
    )
    for at in range(0, count, LANES):
        squared = load(out.value, at) + norm
        floor = square_root(if_less(zero, squared, squared, zero)) - error - load(out.error, at)
        floor = if_less(zero, floor, floor, zero)
        within = first_lanes(count - at) & ~less_bits(splat(out.value, reach), floor)
        store(out.floor, first + at, if_bit(within, floor * floor, splat(out.value, np.inf)))
        kept += count_bits(within)
    return kept


@outlined
def bound_reach(
    rows: RowCodes,
    count: int,
    nodes: NodeCodes,
    panels: np.ndarray,
    block: RowEstimates,
    k: int,
    out: Shortlists,
) -> None:
    """Set each row's `reach` to an upper bound for its k-th distance, from estimates alone."""
    largest = NOTHING
    for panel in panels:
        largest = max(largest, nodes.panel_error[panel])
    for r in range(count):
        cut = _cut(block, r, len(panels), k, out.value)
        out.reach[r] = _kth_bound(rows, block.rows[r], cut) + largest


@outlined
def shortlist(
    rows: RowCodes,
    count: int,
    nodes: NodeCodes,
    panels: np.ndarray,
    block: RowEstimates,
    k: int,
    out: Shortlists,
) -> None:
    """List the candidates of the block's first `count` rows, after `estimate` on `panels`.

    The lists hold every node that is within the row's `reach` and among its k nearest there.
    """
    for r in range(count):
        out.cuts[r] = _cut(block, r, len(panels), k, out.value)
    for r in range(count):
        i, cut, first = np.uint64(block.rows[r]), out.cuts[r], out.ends[r]
        error, low_norm = rows.stats[i, ERROR], norm_bounds(rows, i)[0]
        kth, guess = _kth_bound(rows, i, cut), ERROR_GUESS * error
        while True:
            radius = min(out.reach[r], kth + guess) + error
            listed = _collect(block, r, nodes, panels, (radius, low_norm), out)
            largest = out.error[0] if listed == 1 else _largest_error(out, listed, cut)
            if largest <= guess or out.reach[r] <= kth + guess:
                break
            guess = largest
        out.ends[r + 1], out.likeliest[r] = first + listed, FINITE
        if listed == 1:
            out.floor[np.uint64(first)] = 0
            continue
        reach = out.reach[r] if out.reach[r] <= kth + guess else kth + largest
        kept = _set_floors(out, first, listed, (error, low_norm), reach)
        if kept > k + 1 and listed <= MOST_RANKED:
            out.likeliest[r] = _kth_least(out.floor, first, listed, k)
