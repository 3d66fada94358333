"""The squared distance from one row to one node, over the row's known cells (Eq. 1)."""

from typing import Any

import numpy as np

from hisosom_cli.neighbors.jit import leaf
from hisosom_cli.neighbors.simd import (
    LANES,
    convert,
    lane_sum,
    load,
    load_first,
    nan_to_zero,
    prefetch,
    splat,
    store,
)


@leaf
def _square(gap: Any, has_gaps: bool) -> Any:
    """Square each lane, and count a NaN as 0."""
    known = nan_to_zero(gap) if has_gaps else gap
    return known * known


@leaf
def _sum_squares(
    x: np.ndarray, i: int, nodes: np.ndarray, j: int, ahead: int, has_gaps: bool
) -> float:
    """Do the work of `squared_distance`. It is inlined once for each value of its flag."""
    d = x.shape[1]
    row, node, paired = np.int64(i) * d, np.int64(j) * d, d - d % (2 * LANES)
    even = odd = splat(x, 0)  # two sums, so that an addition need not wait for the last
    for c in range(0, paired, 2 * LANES):
        if not has_gaps:
            prefetch(nodes, ahead * d + c)
            prefetch(nodes, ahead * d + c + LANES)
        first = load(x, row + c) - convert(x, load(nodes, node + c))
        second = load(x, row + c + LANES) - convert(x, load(nodes, node + c + LANES))
        even, odd = even + _square(first, has_gaps), odd + _square(second, has_gaps)
    for c in range(paired, d, LANES):
        cells = convert(x, load_first(nodes, node + c, d - c))
        even = even + _square(load_first(x, row + c, d - c) - cells, has_gaps)
    return lane_sum(even + odd)


@leaf
def squared_distance(x: np.ndarray, i: int, nodes: np.ndarray, j: int) -> float:
    """Measure from `x[i]` to `nodes[j]` in the precision of `x`, alike on every CPU."""
    return _sum_squares(x, i, nodes, j, np.int64(j), np.bool_(True))


@leaf
def squared_without_gaps(x: np.ndarray, i: int, nodes: np.ndarray, j: int, ahead: int) -> float:
    """Give the same bits as `squared_distance` in fewer steps, for a row that knows every cell.

    It also fetches the node `ahead`, which is to be measured next.
    """
    return _sum_squares(x, i, nodes, j, ahead, np.bool_(False))


@leaf
def set_difference(
    out: np.ndarray, a: int, x: np.ndarray, i: int, nodes: np.ndarray, j: int, factor: float
) -> None:
    """Set `out[a]` to `factor * (nodes[j] - x[i])`, with 0 in the gaps and the padding."""
    d = x.shape[1]
    row, node = np.int64(i) * d, np.int64(j) * d
    for c in range(0, d, LANES):
        count = min(LANES, d - c)
        gap = convert(x, load_first(nodes, node + c, count)) - load_first(x, row + c, count)
        store(out, a * out.shape[1] + c, convert(out, nan_to_zero(gap) * splat(x, factor)))
