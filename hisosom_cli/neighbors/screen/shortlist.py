"""From a row's estimates to the few nodes that can be among its k nearest.

Let e be the distance between the rounded row and a rounded node, and r and n their rounding errors.
The true distance lies in e - r - n to e + r + n. The k least estimates so give an upper bound for
the k-th distance, and a node whose lower bound is above that is out.
"""

from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.neighbors.jit import inner, leaf, outlined
from hisosom_cli.neighbors.screen.dots import NODE_LEVELS, PANEL
from hisosom_cli.neighbors.screen.estimate import Block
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
    if_less,
    least,
    less_bits,
    load,
    load_one,
    lowest_bit,
    splat,
    store,
)

INFINITY: Any = np.float32(np.inf)  # a Python float would widen the arithmetic to float64
NOTHING: Any = np.float32(0)
INFINITY_BITS = 0x7F800000
MOST_BY_LANES = 12  # up to this k, the k-th of 16 lanes' minima is near enough the k-th of all
SORTED_COLUMNS = 128  # from here on it pays to sort a shortlist, and so measure fewer of it
MOST_SORTED = 160  # sorting a shortlist by counting takes time that grows as its length squared
# Near nodes are about as long as the row, and so have about its rounding error. A guess of this
# many times the row's seldom has to be corrected.
ERROR_GUESS = np.float32(2 * ROW_LEVELS / NODE_LEVELS)


class Shortlists(NamedTuple):
    """Those of a block's rows, end to end. For wide rows, each is roughly best first."""

    reach: np.ndarray  # (size,): on entry, a distance beyond which the row needs no node
    ends: np.ndarray  # (size + 1,)
    node: np.ndarray  # ids
    floor: np.ndarray  # a lower bound for each one's squared distance
    cuts: np.ndarray  # (size,): an estimate that k of the row's do not exceed
    place: np.ndarray  # the rest is room for one row: its candidates' places in the `NodeCodes`,
    value: np.ndarray  # their estimates,
    slots: np.ndarray  # and which pairs of panels hold any


@inner
def new_shortlists(block: Block) -> Shortlists:
    size, width = block.estimates.shape
    return Shortlists(
        np.empty(size, np.float32),
        np.zeros(size + 1, np.int64),
        np.empty(size * width + 1, np.int64),
        np.empty(size * width + 1, np.float32),
        np.empty(size, np.float32),
        np.empty(width, np.int64),
        np.empty(width + LANES, np.float32),
        np.empty(width + 1, np.int64),
    )


@leaf
def _count_within(values: np.ndarray, r: int, length: int, cut: float) -> int:
    count = length
    for at in range(r * values.shape[1], r * values.shape[1] + length, LANES):
        count -= count_bits(less_bits(splat(values, cut), load(values, at)))
    return count


@outlined
def _bisect(values: np.ndarray, r: int, length: int, lowest: float, k: int) -> float:
    """A cut that k, or a few more, of `values[r, :length]` do not exceed.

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
def _cut(block: Block, r: int, pairs: int, k: int, room: np.ndarray) -> float:
    """An estimate that at least k of row r's do not exceed, and not many more."""
    minima, first = block.minima, r * block.minima.shape[1]
    lanes = load(minima, first)
    for at in range(first + LANES, first + pairs * LANES, LANES):
        lanes = if_less(load(minima, at), lanes, load(minima, at), lanes)
    if k == 1:
        return least(lanes)
    if k > MOST_BY_LANES:
        if 3 * k < pairs * LANES:
            return _bisect(minima, r, pairs * LANES, least(lanes), k)
        return _bisect(block.estimates, r, 2 * pairs * PANEL, least(lanes), k)
    store(room, 0, lanes)
    rank, one = splat(room, 0), splat(room, 1)
    for lane in range(LANES):
        rank = if_less(load_one(room, lane), lanes, rank + one, rank)
    return greatest(if_less(rank, splat(room, k), lanes, splat(room, -np.inf)))


@leaf
def may_lie_in(ball: Any, block: Block, start: int, nodes: NodeCodes, panel: int) -> int:
    """A bit for each node of a panel, whose estimates begin at `start`, that may lie in a ball.

    The `ball` is its radius, and a lower bound for the squared norm of its centre.
    """
    radius, norm = splat(block.estimates, ball[0]), splat(block.estimates, ball[1])
    bits, errors = 0, ERROR * nodes.facts.shape[1] + panel * PANEL
    for at in range(0, PANEL, LANES):
        wide = radius + load(nodes.facts, errors + at)
        bits |= less_bits(load(block.estimates, start + at), wide * wide - norm) << at
    return bits


@leaf
def norm_bounds(rows: RowCodes, i: int) -> tuple[float, float]:
    """Around a rounded row's squared norm, wide enough to cover the estimates' float rounding."""
    norm, slack = rows.facts[np.uint64(i), NORM], np.float32(3) * float_slack(rows.columns)
    return norm - slack * norm, norm + slack * norm


@leaf
def _collect(
    block: Block, r: int, nodes: NodeCodes, panels: np.ndarray, ball: Any, out: Shortlists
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
            out.place[np.uint64(count)] = (a if lane < PANEL else b - 1) * PANEL + lane
            out.value[np.uint64(count)] = estimates[np.uint64(r), np.uint64(slot * PANEL + lane)]
            bits, count = bits & (bits - 1), count + 1
    return count


@leaf
def _largest_error(nodes: NodeCodes, out: Shortlists, count: int, cut: float) -> float:
    """Among the candidates that set the cut."""
    largest = NOTHING
    for s in range(count):
        error = nodes.facts[ERROR, np.uint64(out.place[s])]
        largest = max(largest, error if out.value[s] <= cut else NOTHING)
    return largest


@leaf
def _rank(out: Shortlists, count: int, s: int) -> int:
    """Candidate s's place by estimate. Equal ones share it, and take the next ones in turn."""
    rank = 0
    for at in range(0, count, LANES):
        rank += count_bits(less_bits(load(out.value, at), load_one(out.value, s)))
    return rank


@leaf
def _keep(nodes: NodeCodes, count: int, row: Any, reach: float, out: Shortlists, end: int) -> int:
    """Append the candidates whose lower bound is within `reach`. Returns the new end."""
    (error, norm, wide), order = row, out.slots
    in_order = wide and 2 < count <= MOST_SORTED
    if in_order:
        store(out.value, count, splat(out.value, np.inf))
        for s in range(count):
            order[s] = -1
        for s in range(count):
            rank = np.uint64(_rank(out, count, s))
            while order[rank] >= 0:
                rank += np.uint64(1)
            order[rank] = s
    for turn in range(count):
        at = np.uint64(order[turn] if in_order else turn)
        place = np.uint64(out.place[at])
        floor = np.sqrt(max(out.value[at] + norm, NOTHING)) - error - nodes.facts[ERROR, place]
        floor = floor if floor > 0 else NOTHING
        out.node[np.uint64(end)], out.floor[np.uint64(end)] = nodes.ids[place], floor * floor
        end += int(floor <= reach)
    return end


@outlined
def shortlist(
    rows: RowCodes,
    count: int,
    nodes: NodeCodes,
    panels: np.ndarray,
    block: Block,
    k: int,
    out: Shortlists,
) -> None:
    """For each of the block's first `count` rows, once `estimate` has been through `panels`.

    The lists hold every node that is within the row's `reach` and among its k nearest there.
    """
    end = 0
    for r in range(count):
        enough = k < len(panels) * PANEL
        out.cuts[r] = _cut(block, r, (len(panels) + 1) // 2, k, out.value) if enough else INFINITY
    for r in range(count):
        i, cut = np.uint64(block.rows[r]), out.cuts[r]
        error, (low_norm, high_norm) = rows.facts[i, ERROR], norm_bounds(rows, i)
        kth, guess = np.sqrt(max(cut + high_norm, NOTHING)) + error, ERROR_GUESS * error
        while True:
            radius = min(out.reach[r], kth + guess) + error
            listed = _collect(block, r, nodes, panels, (radius, low_norm), out)
            largest = _largest_error(nodes, out, listed, cut)
            if largest <= guess or out.reach[r] <= kth + guess:
                break
            guess = largest
        if listed == 1:
            out.node[np.uint64(end)] = nodes.ids[np.uint64(out.place[0])]
            out.floor[np.uint64(end)], end = 0, end + 1
        else:
            reach = out.reach[r] if out.reach[r] <= kth + guess else kth + largest
            row = error, low_norm, rows.columns >= SORTED_COLUMNS
            end = _keep(nodes, listed, row, reach, out, end)
        out.ends[r + 1] = end
