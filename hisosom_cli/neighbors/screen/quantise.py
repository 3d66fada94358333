"""Round centred vectors to bytes, each on its own scale, and keep the norm of what was lost."""

from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.screen.dots import NODE_LEVELS, PANEL, ROW_SHIFT
from hisosom_cli.neighbors.simd import (
    LANES,
    absolute,
    convert,
    greatest,
    if_less,
    lane_sum,
    load,
    load_first,
    multiply_add,
    nan_bits,
    nan_to_zero,
    prefetch,
    splat,
    store,
    store_low_bytes,
)

ROW_LEVELS = 127  # a code lies within plus and minus this
ZERO = 128  # the unsigned byte that stands for the code 0
ROUNDER = np.float32(1.5 * 2**23 + ZERO)  # adding it rounds a float32 and leaves the byte lowest
LONGEST = np.float32(1e18)  # a longer vector's square could overflow, so it is never ruled out
SHORTEST = np.float32(1e-16)  # a shorter one's square could underflow, so this is added to errors
UNMEASURED = np.float32(3e38)  # as the squared norm of a node that is too long
PREFETCH_ROWS = 4  # how far ahead rows are asked for: about the latency of main memory

# What is kept of each vector: the value of one code, the rounded vector's squared norm, a bound
# for its distance from the true one, and whether it has an unknown cell.
SCALE, NORM, ERROR, HAS_GAPS = range(4)


class RowCodes(NamedTuple):
    """Rows rounded to bytes, with what is needed to bound their distances."""

    codes: np.ndarray  # (n, d padded to 16) uint8: the code plus 128; an unknown cell has code 0
    stats: np.ndarray  # (n, 4) float32: SCALE, NORM, ERROR, HAS_GAPS
    masks: np.ndarray  # (n, twice that width): 128, then 1, for each known cell; empty if all are
    columns: int


class NodeCodes(NamedTuple):
    """Nodes rounded to bytes, and padded to whole panels with nodes that are infinitely far."""

    words: np.ndarray  # (panels, 1 + steps, 32) int32, as `byte_dots` takes them
    squares: np.ndarray  # the same for the codes' squares, which the masks multiply; or empty
    stats: np.ndarray  # (3, nodes) float32: SCALE, NORM, ERROR
    panel_error: np.ndarray  # the largest ERROR in each panel
    ids: np.ndarray  # (nodes,) without the padding


@leaf
def float_slack(columns: int) -> Any:
    """Return a generous bound for the relative error of a float32 sum over the columns."""
    return np.float32(2e-6 + 4e-9 * columns)


@leaf
def _median(a: Any, b: Any, c: Any) -> Any:
    """Return the median of three vectors, lane by lane."""
    low, high = if_less(a, b, a, b), if_less(a, b, b, a)
    return if_less(c, low, low, if_less(c, high, c, high))


@kernel
def robust_centre(x: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return a point amid `x[ids]` that huge values do not move, by medians of 27 rows."""
    d, count = x.shape[1], 27
    centre, some = np.zeros(-(-d // LANES) * LANES, x.dtype), np.empty((count, LANES), x.dtype)
    for c in range(0, d if len(ids) else 0, LANES):
        for s in range(count):
            row = ids[(2 * s + 1) * len(ids) // (2 * count)]
            store(some, s * LANES, nan_to_zero(load_first(x, row * d + c, min(LANES, d - c))))
        for third in 9 * LANES, 3 * LANES, LANES:
            for at in range(0, third, LANES):
                a, b = load(some, at + third), load(some, at + 2 * third)
                store(some, at, _median(load(some, at), a, b))
        store(centre, c, load(some, 0))
    return centre


@leaf
def _centre_row(x: np.ndarray, i: int, ahead: int, centre: np.ndarray, out: np.ndarray) -> Any:
    """Write `x[i] - centre` to `out`. Returns its largest size, and whether a cell is unknown."""
    d, largest, has_gaps = x.shape[1], splat(out, 0), 0
    for c in range(0, d, LANES):
        prefetch(x, ahead * d + c)
        cells = load(x, i * d + c) if c + LANES <= d else load_first(x, i * d + c, d - c)
        has_gaps |= nan_bits(cells)
        cells = convert(out, cells - load(centre, c))
        largest = if_less(largest, absolute(cells), absolute(cells), largest)
        store(out, c, cells)
    return greatest(largest), has_gaps != 0


@leaf
def _round_row(cells: np.ndarray, factor: float, codes: np.ndarray, i: int) -> Any:
    """Round `factor * cells` into row i. Returns the squared norms of the codes and the loss."""
    rounder, squares, lost = splat(cells, ROUNDER), splat(cells, 0), splat(cells, 0)
    for c in range(0, len(cells), LANES):
        exact = nan_to_zero(load(cells, c) * splat(cells, factor))
        shifted = exact + rounder
        store_low_bytes(codes, i * len(cells) + c, shifted)
        code = shifted - rounder
        squares = multiply_add(code, code, squares)
        lost = multiply_add(exact - code, exact - code, lost)
    return lane_sum(squares), lane_sum(lost)


@kernel
def quantise(x: np.ndarray, ids: np.ndarray, centre: np.ndarray, levels: int) -> RowCodes:
    """Round the rows `x[ids]`, less `centre`, to codes of at most `levels`."""
    n, d, width, zero = len(ids), x.shape[1], len(centre), np.float32(0)
    codes, stats = np.empty((n, width), np.uint8), np.empty((n, 4), np.float32)
    top = np.float32(int(min(levels, np.sqrt(2.0**31 / width))))  # dot products must fit 32 bits
    cells, slack, any_gaps = np.empty(width, np.float32), 4 * float_slack(d), False
    longest = np.float32(LONGEST / np.sqrt(d))
    for i in range(n):
        largest, has_gaps = _centre_row(
            x, ids[i], ids[min(i + PREFETCH_ROWS, n - 1)], centre, cells
        )
        scale = max(largest, SHORTEST) / top if largest < longest else zero
        squares, lost = _round_row(cells, np.float32(1) / scale if scale else zero, codes, i)
        error = scale * (np.sqrt(lost) * np.float32(1.001) + np.float32(slack) * np.sqrt(squares))
        stats[i, SCALE], stats[i, NORM] = scale, scale * squares * scale
        stats[i, ERROR], stats[i, HAS_GAPS] = error + SHORTEST if scale else np.inf, has_gaps
        any_gaps |= has_gaps
    masks = np.zeros((n if any_gaps else 0, 2 * width), np.uint8)
    second = np.uint64(-(-d // 4) * 4)
    for i in range(len(masks)):
        row = np.uint64(ids[i])
        for c in range(np.uint64(d)):
            known = np.uint8(x[row, c] == x[row, c])
            masks[i, c], masks[i, second + c] = known * 128, known
    return RowCodes(codes, stats, masks, d)


@leaf
def _word(codes: np.ndarray, j: int, step: int) -> int:
    """Pack four columns of a node into one word of signed bytes."""
    row, c = np.uint64(j), np.uint64(4 * step)
    low = np.uint32(codes[row, c]) | np.uint32(codes[row, c + np.uint64(1)]) << 8
    high = np.uint32(codes[row, c + np.uint64(2)]) | np.uint32(codes[row, c + np.uint64(3)]) << 8
    return np.int32((low | high << 16) ^ 0x80808080)  # type: ignore[return-value]


@inner
def _squares(codes: np.ndarray, panels: int, steps: int) -> np.ndarray:
    """Split each code's square into two bytes, which a row's mask sums over its known cells."""
    squares = np.zeros((panels, 1 + 2 * steps, PANEL), np.int32)
    for j in range(len(codes) if panels else 0):
        for c in range(4 * steps):
            square, shift = (np.int64(codes[j, c]) - ZERO) ** 2, 8 * (c % 4)
            squares[j // PANEL, 1 + c // 4, j % PANEL] |= square // 128 << shift
            squares[j // PANEL, 1 + steps + c // 4, j % PANEL] |= square % 128 << shift
            squares[j // PANEL, 0, j % PANEL] += ROW_SHIFT * (square // 128 + square % 128)
    return squares


@kernel
def interleave(plain: RowCodes, ids: np.ndarray, for_gaps: bool) -> NodeCodes:
    """Lay rounded nodes out for `byte_dots`. Rows with unknown cells need `for_gaps`."""
    codes, steps, panels = plain.codes, -(-plain.columns // 4), -(-len(ids) // PANEL)
    words = np.zeros((panels, 1 + steps, PANEL), np.int32)
    stats, panel_error = np.zeros((3, panels * PANEL), np.float32), np.zeros(panels, np.float32)
    for j in range(len(ids)):
        panel, lane, total = np.uint64(j // PANEL), np.uint64(j % PANEL), np.int32(0)
        for c in range(codes.shape[1]):
            total = np.int32(total + codes[j, c] - ZERO)
        words[panel, 0, lane] = (ROW_SHIFT - ZERO) * total  # takes away what the rows' 128 adds
        for step in range(steps):
            words[panel, np.uint64(1 + step), lane] = _word(codes, j, step)
        error = stats[ERROR, j] = plain.stats[j, ERROR]
        stats[SCALE, j] = plain.stats[j, SCALE]
        stats[NORM, j] = plain.stats[j, NORM] if error < np.inf else UNMEASURED
        panel_error[j // PANEL] = max(panel_error[j // PANEL], error)
    for j in range(len(ids), panels * PANEL):
        stats[NORM, j] = np.inf
    return NodeCodes(words, _squares(codes, len(words) * for_gaps, steps), stats, panel_error, ids)


@kernel
def quantise_nodes(x: np.ndarray, ids: np.ndarray, centre: np.ndarray, has_gaps: bool) -> NodeCodes:
    """Round the nodes `x[ids]` for rows with the same `centre`, which may have gaps."""
    return interleave(quantise(x, ids, centre, np.int64(NODE_LEVELS)), ids, has_gaps)
