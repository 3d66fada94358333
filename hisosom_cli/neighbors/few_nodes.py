"""Each narrow row's one nearest among a few nodes, such as a root's, by measuring them all.

It takes 16 rows at a time and never branches. Its answers have the same bits as those of `boxes`.
"""

import numpy as np

from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.matches import Matches
from hisosom_cli.neighbors.simd import (
    LANES,
    convert,
    if_bit,
    if_less,
    load,
    load_one,
    nan_bits,
    splat,
    store,
)
from hisosom_cli.neighbors.tiles import tile


@kernel
def match_among_few(x: np.ndarray, ids: np.ndarray, rows: np.ndarray, found: Matches) -> None:
    """Fill `found` with squared distances from float64 `rows` to `x[ids]`, whose ids ascend.

    A row with nothing known gets node -1.
    """
    cells, d, out = tile(rows).cells, rows.shape[1], np.empty((2, LANES))
    for t in range(len(cells)):
        best, winner, known = splat(out, np.inf), splat(out, ids[0]), 0
        for j in ids:
            total = zero = splat(out, 0)
            for c in range(d):
                gap = convert(out, load_one(x, j * d + c)) - load(cells, (t * d + c) * LANES)
                total = total + if_less(zero, gap * gap, gap * gap, zero)  # 0 for an unknown cell
            winner = if_less(total, best, splat(out, j), winner)
            best = if_less(total, best, total, best)
        for c in range(d):
            known |= ~nan_bits(load(cells, (t * d + c) * LANES))
        store(out, 0, best)
        store(out, LANES, if_bit(known, winner, splat(out, -1)))
        for i in range(t * LANES, min(len(rows), (t + 1) * LANES)):
            found.distance[i, 0], found.node[i, 0] = out[0, i % LANES], out[1, i % LANES]
