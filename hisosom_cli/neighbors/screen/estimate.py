"""Squared distances between the rounded rows of a block and the rounded nodes of some panels."""

from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.neighbors.jit import inner, leaf, outlined
from hisosom_cli.neighbors.screen.dots import PANEL, ROWS, byte_dots
from hisosom_cli.neighbors.screen.quantise import (
    HAS_GAPS,
    NORM,
    SCALE,
    UNMEASURED,
    NodeCodes,
    RowCodes,
)
from hisosom_cli.neighbors.simd import (
    LANES,
    if_less,
    least,
    less_bits,
    load,
    load_one,
    lowest_bit,
    multiply_add,
    splat,
    store,
)

MOST_PANELS = 320  # at a time, so that the estimates of 8 rows stay in the second-level cache


class RowEstimates(NamedTuple):
    """A few rows that are screened together, and the room for their estimates.

    An estimate is the squared distance less the row's own squared norm, which changes no order.
    """

    rows: np.ndarray  # (size,) their places in the `RowCodes`; the size is a multiple of 8
    starts: np.ndarray  # (2, size): where their codes, and their masks, begin
    factors: np.ndarray  # (size,): -2 times their scales
    estimates: np.ndarray  # (size, panels * 32), padded to an even number of panels
    minima: np.ndarray  # (size, pairs * 16): lane by lane, over each pair of panels


@inner
def _aligned(rows: int, columns: int) -> np.ndarray:
    """Allocate a float32 array that starts on a cache line, so that no vector straddles two."""
    workspace = np.empty(rows * columns + LANES, np.float32)
    start = -np.int64(workspace.ctypes.data // 4) % LANES
    return workspace[start : start + rows * columns].reshape(rows, columns)


@inner
def new_estimates(size: int, panels: int) -> RowEstimates:
    """Allocate the estimates of `size` rows against that many `panels`."""
    # An odd number, since rows that lie a power of two apart would share the cache's sets.
    pairs = (min(panels, MOST_PANELS) + 1) // 2 | 1
    return RowEstimates(
        np.zeros(size, np.int64),
        np.empty((2, size), np.int64),
        np.empty(size, np.float32),
        _aligned(size, 2 * pairs * PANEL + LANES),
        _aligned(size, pairs * LANES),
    )


@leaf
def _known_norms(
    rows: RowCodes, nodes: NodeCodes, panel: int, block: RowEstimates, at: Any
) -> None:
    """Write the nodes' squared norms, over each row's known columns, where the estimates go."""
    (first, count, slot), stats, steps = at, nodes.stats, nodes.squares.shape[1] - 1
    start, masks = panel * (steps + 1) * PANEL, len(block.rows) + first
    sums = byte_dots(rows.masks, block.starts, masks, count, nodes.squares, start, steps)
    for half in range(2):
        j = panel * PANEL + half * LANES
        scale, norm = (
            load(stats, SCALE * stats.shape[1] + j),
            load(stats, NORM * stats.shape[1] + j),
        )
        far = if_less(norm, splat(stats, UNMEASURED), splat(stats, 0), norm)
        for r in range(ROWS):
            place = (first + r) * block.estimates.shape[1] + slot * PANEL + half * LANES
            store(block.estimates, place, multiply_add(sums[2 * r + half] * scale, scale, far))


@leaf
def _estimate_panel(
    rows: RowCodes, nodes: NodeCodes, panel: int, block: RowEstimates, at: Any, has_gaps: bool
) -> None:
    """Estimate 8 rows against 32 nodes. `at` is the first, how many count, and the panel's slot."""
    (first, count, slot), stats, steps = at, nodes.stats, nodes.words.shape[1] - 1
    out, minima = block.estimates, block.minima
    sums = byte_dots(
        rows.codes, block.starts, first, count, nodes.words, panel * (steps + 1) * PANEL, steps
    )
    scales, norms = SCALE * stats.shape[1] + panel * PANEL, NORM * stats.shape[1] + panel * PANEL
    scale_a, scale_b = load(stats, scales), load(stats, scales + LANES)
    norm_a, norm_b = load(stats, norms), load(stats, norms + LANES)
    for r in range(ROWS):
        place, factor = (
            (first + r) * out.shape[1] + slot * PANEL,
            load_one(block.factors, first + r),
        )
        if has_gaps:
            norm_a, norm_b = load(out, place), load(out, place + LANES)
        a = multiply_add(sums[2 * r] * scale_a, factor, norm_a)
        b = multiply_add(sums[2 * r + 1] * scale_b, factor, norm_b)
        store(out, place, a)
        store(out, place + LANES, b)
        place, lower = (first + r) * minima.shape[1] + slot // 2 * LANES, if_less(a, b, a, b)
        if slot % 2:
            lower = if_less(lower, load(minima, place), lower, load(minima, place))
        store(minima, place, lower)


@outlined
def estimate(
    rows: RowCodes, count: int, nodes: NodeCodes, panels: np.ndarray, done: int, block: RowEstimates
) -> None:
    """Fill the estimates of the block's first `count` rows, for `panels` after the first `done`."""
    has_gaps = False
    for r in range(len(block.rows)):
        i = block.rows[min(r, count - 1)]
        block.starts[0, r], block.starts[1, r] = i * rows.codes.shape[1], i * rows.masks.shape[1]
        block.factors[r] = -2 * rows.stats[np.uint64(i), SCALE]
        has_gaps |= rows.stats[np.uint64(i), HAS_GAPS] > 0
    for r in range(count if len(panels) % 2 else 0):
        place = r * block.estimates.shape[1] + len(panels) * PANEL
        store(block.estimates, place, splat(block.estimates, np.inf))
        store(block.estimates, place + LANES, splat(block.estimates, np.inf))
    for slot in range(done, len(panels)):
        panel = panels[slot]
        for first in range(0, count, ROWS):
            if has_gaps:
                _known_norms(rows, nodes, panel, block, (first, count - first, slot))
            _estimate_panel(rows, nodes, panel, block, (first, count - first, slot), has_gaps)


@leaf
def estimate_from(
    start: int, rows: RowCodes, nodes: NodeCodes, panels: np.ndarray, block: RowEstimates
) -> int:
    """Estimate as many of the rows from `start` on as the block holds, and count them."""
    count = min(len(block.rows), len(rows.codes) - start)
    for r in range(count):
        block.rows[r] = start + r
    estimate(rows, count, nodes, panels, np.int64(0), block)
    return count


@leaf
def pop_least(block: RowEstimates, r: int, width: int) -> tuple[int, float]:
    """Return the place and the value of the least of row r's estimates, and make it infinite."""
    values, first = block.estimates, r * block.estimates.shape[1]
    lowest = load(values, first)
    for at in range(first + LANES, first + width, LANES):
        lowest = if_less(load(values, at), lowest, load(values, at), lowest)
    value, place = least(lowest), 0
    for at in range(width - PANEL, -1, -PANEL):  # with no branch, which would be mispredicted
        low, high = load(values, first + at), load(values, first + at + LANES)
        above = (
            less_bits(splat(values, value), low) | less_bits(splat(values, value), high) << LANES
        )
        place = at + lowest_bit(~above) if above != (1 << PANEL) - 1 else place
    values[np.uint64(r), np.uint64(place)] = np.inf
    return place, value
