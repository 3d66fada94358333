"""Each row's nearest nodes, exactly, for kernels that search the same rows again and again.

`prepare` the rows once, then search them against nodes that move. Distances are squared, in the
rows' precision and over their known cells (Eq. 1); ties go to the lower index. Wide rows go through
the 8-bit `screen`, and narrow ones are measured in floats. Only the numbers of columns and of
nodes choose between the two, so an answer never depends on the other rows.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors import tile_search
from hisosom_cli.neighbors.arrays import first_numbers, take
from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.matches import Matches
from hisosom_cli.neighbors.screen.quantise import (
    ROW_LEVELS,
    RowCodes,
    quantise,
    quantise_nodes,
    robust_centre,
)
from hisosom_cli.neighbors.screen.scan import Pair, scan
from hisosom_cli.neighbors.simd import LANES
from hisosom_cli.neighbors.tiles import Tiles, measure_balls, tile

# The screen does the arithmetic five times as fast, but spends about 35 ns on each row. So it is
# for rows of this many columns, and for those of at least 16 when the nodes have this many cells.
WIDE = 64
MANY_CELLS = 12_000


class Screened(NamedTuple):
    ids: np.ndarray
    centre: np.ndarray
    codes: RowCodes


class Prepared(NamedTuple):
    """Rows in the layout that their width calls for. The other is empty."""

    x: np.ndarray  # holds the rows; after `prepare_some` it may hold others too
    n: int
    holes: bool  # some cell is unknown
    tiles: Tiles
    screened: Screened


@inner
def _screened(x: np.ndarray, ids: np.ndarray) -> Screened:
    centre = robust_centre(x, ids)
    return Screened(ids, centre, quantise(x, ids, centre, np.int64(ROW_LEVELS)))


@kernel
def prepare(x: np.ndarray) -> Prepared:
    """The rows of `x`, which must not change while they are searched."""
    wide = x.shape[1] >= WIDE
    tiles, screened = tile(x[:0] if wide else x), _screened(x, first_numbers(len(x) if wide else 0))
    return Prepared(x, len(x), tiles.holes or len(screened.codes.masks) > 0, tiles, screened)


@kernel
def prepare_some(x: np.ndarray, ids: np.ndarray) -> Prepared:
    """As `prepare(x[ids])` for int64 `ids`, but wide rows are not copied."""
    if x.shape[1] < WIDE:
        return prepare(take(x, ids))
    screened = _screened(x, ids)
    return Prepared(x, len(ids), len(screened.codes.masks) > 0, tile(x[:0]), screened)


@kernel
def with_balls(rows: Prepared) -> Prepared:
    """Quicker to search, if the rows are narrow and in `compact_order`. No answer changes."""
    return Prepared(rows.x, rows.n, rows.holes, measure_balls(rows.tiles), rows.screened)


@inner
def span(rows: Prepared, start: int, stop: int) -> Prepared:
    """A view of the rows `start:stop` of a `prepare(x)`, without balls. 16 must divide `start`."""
    (cells, _, _, balls), (ids, centre, codes), n = rows.tiles, rows.screened, stop - start
    tiles = Tiles(
        cells[start // LANES : -(-stop // LANES)], min(n, rows.tiles.n), rows.holes, balls[:0]
    )
    some = RowCodes(
        codes.codes[start:stop], codes.facts[start:stop], codes.masks[start:stop], codes.columns
    )
    return Prepared(rows.x[start:stop], n, rows.holes, tiles, Screened(ids[:n], centre, some))


@leaf
def _in_floats(nodes: np.ndarray) -> bool:
    return nodes.shape[1] < (LANES if nodes.size >= MANY_CELLS else WIDE)


@inner
def _screen(rows: Prepared, nodes: np.ndarray, k: int, measure: bool) -> Matches:
    order, x = first_numbers(rows.n), rows.x
    ids, centre, codes = rows.screened if x.shape[1] >= WIDE else _screened(x, order)
    node_codes = quantise_nodes(nodes, first_numbers(len(nodes)), centre, rows.holes)
    found = Matches(np.empty((rows.n, k), np.int32), np.empty((rows.n, k), x.dtype))
    scan(Pair(x, ids, codes, nodes, node_codes), order, found, measure)
    return found


@kernel
def winners(rows: Prepared, nodes: np.ndarray) -> np.ndarray:
    """Each row's best matching unit. Of wide rows, only near-ties are read in floats."""
    if _in_floats(nodes):
        return tile_search.bmus(rows.tiles, nodes)[0]
    return _screen(rows, nodes, np.int64(1), np.bool_(False)).node.reshape(rows.n)


@kernel
def bmus(rows: Prepared, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best matching unit and its distance."""
    if _in_floats(nodes):
        return tile_search.bmus(rows.tiles, nodes)
    found = _screen(rows, nodes, np.int64(1), np.bool_(True))
    return found.node.reshape(rows.n), found.distance.reshape(rows.n)


@kernel
def k_nearest(rows: Prepared, nodes: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `min(k, len(nodes))` nearest nodes, best first, and their distances."""
    if _in_floats(nodes):
        return tile_search.k_nearest(rows.tiles, nodes, k)
    found = _screen(rows, nodes, min(k, len(nodes)), np.bool_(True))
    return found.node, found.distance


@kernel
def two_nearest(rows: Prepared, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `k_nearest` for two, but sooner, and as (2, n or more) arrays. A lone node is both."""
    if _in_floats(nodes):
        return tile_search.two_nearest(rows.tiles, nodes)
    near, squared = _screen(rows, nodes, min(2, len(nodes)), np.bool_(True))
    index, error = np.empty((2, rows.n), np.int32), np.empty((2, rows.n), squared.dtype)
    for i in range(rows.n):
        index[0, i], index[1, i] = near[i, 0], near[i, -1]
        error[0, i], error[1, i] = squared[i, 0], squared[i, -1]
    return index, error
