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
    splat,
    store,
)


@leaf
def _square(gap: Any) -> Any:
    """Square each lane, and count a NaN as 0."""
    known = nan_to_zero(gap)
    return known * known


@leaf
def squared_distance(x: np.ndarray, i: int, nodes: np.ndarray, j: int) -> float:
    """Measure from `x[i]` to `nodes[j]` in the precision of `x`, alike on every CPU."""
    d = x.shape[1]
    row, node, paired = np.int64(i) * d, np.int64(j) * d, d - d % (2 * LANES)
    even = odd = splat(x, 0)  # two sums, so that an addition need not wait for the last
    for c in range(0, paired, 2 * LANES):
        even = even + _square(load(x, row + c) - convert(x, load(nodes, node + c)))
        odd = odd + _square(load(x, row + c + LANES) - convert(x, load(nodes, node + c + LANES)))
    for c in range(paired, d, LANES):
        cells = load_first(nodes, node + c, d - c)
        even = even + _square(load_first(x, row + c, d - c) - convert(x, cells))
    return lane_sum(even + odd)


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
