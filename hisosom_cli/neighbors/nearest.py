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
from hisosom_cli.neighbors.screen.rough import rank_roughly
from hisosom_cli.neighbors.screen.scan import ScreenInput, scan
from hisosom_cli.neighbors.simd import LANES
from hisosom_cli.neighbors.tiles import RowTiles, measure_balls, tile

# The screen does the arithmetic five times as fast, but spends about 35 ns on each row. So it is
# for rows of this many columns, and for those of at least 16 when the nodes have this many cells.
WIDE = 64
MANY_CELLS = 12_000
MOST_ROUGH_NODES = 1024  # among more, ranking all estimates takes longer than measuring a few


class ScreenedRows(NamedTuple):
    """Wide rows as the 8-bit screen takes them: their ids, their centre and their codes."""

    ids: np.ndarray
    centre: np.ndarray
    codes: RowCodes


class PreparedRows(NamedTuple):
    """Rows that are ready to be searched. Narrow ones fill `tiles`, and wide ones `screened`."""

    x: np.ndarray  # holds the rows; after `prepare_some` it may hold others too
    n: int
    has_gaps: bool  # some cell is unknown
    tiles: RowTiles
    screened: ScreenedRows


@inner
def _round_rows(x: np.ndarray, ids: np.ndarray) -> ScreenedRows:
    """Round the rows `x[ids]` to bytes about their own centre."""
    centre = robust_centre(x, ids)
    return ScreenedRows(ids, centre, quantise(x, ids, centre, np.int64(ROW_LEVELS)))


@kernel
def prepare(x: np.ndarray) -> PreparedRows:
    """Prepare the rows of `x` for searches. They must not change while they are searched."""
    wide = x.shape[1] >= WIDE
    tiles, screened = (
        tile(x[:0] if wide else x),
        _round_rows(x, first_numbers(len(x) if wide else 0)),
    )
    return PreparedRows(x, len(x), tiles.has_gaps or len(screened.codes.masks) > 0, tiles, screened)


@kernel
def prepare_some(x: np.ndarray, ids: np.ndarray) -> PreparedRows:
    """Prepare the rows `x[ids]`, for int64 `ids`, without copying wide ones."""
    if x.shape[1] < WIDE:
        return prepare(take(x, ids))
    screened = _round_rows(x, ids)
    return PreparedRows(x, len(ids), len(screened.codes.masks) > 0, tile(x[:0]), screened)


@kernel
def with_balls(rows: PreparedRows) -> PreparedRows:
    """Add the bounding balls that speed up the search of narrow rows in `compact_order`."""
    return PreparedRows(rows.x, rows.n, rows.has_gaps, measure_balls(rows.tiles), rows.screened)


@inner
def span(rows: PreparedRows, start: int, stop: int) -> PreparedRows:
    """Return a view of the rows `start:stop` of a `prepare(x)`. 16 must divide `start`."""
    (cells, _, _, balls), (ids, centre, codes), n = rows.tiles, rows.screened, stop - start
    tiles = RowTiles(
        cells[start // LANES : -(-stop // LANES)], min(n, rows.tiles.n), rows.has_gaps, balls[:0]
    )
    some = RowCodes(
        codes.codes[start:stop], codes.stats[start:stop], codes.masks[start:stop], codes.columns
    )
    return PreparedRows(
        rows.x[start:stop], n, rows.has_gaps, tiles, ScreenedRows(ids[:n], centre, some)
    )


@inner
def _in_bytes(rows: PreparedRows) -> ScreenedRows:
    """Return the rows as the screen takes them. Narrow ones are rounded only now."""
    return rows.screened if rows.x.shape[1] >= WIDE else _round_rows(rows.x, first_numbers(rows.n))


@leaf
def _in_floats(nodes: np.ndarray) -> bool:
    """Tell whether these nodes are searched in floats, and not through the screen."""
    return nodes.shape[1] < (LANES if nodes.size >= MANY_CELLS else WIDE)


@kernel
def k_nearest(rows: PreparedRows, nodes: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's `min(k, len(nodes))` nearest nodes and their squared distances."""
    if _in_floats(nodes):
        return tile_search.k_nearest(rows.tiles, nodes, k)
    order, x, shape = first_numbers(rows.n), rows.x, (rows.n, min(k, len(nodes)))
    ids, centre, codes = _in_bytes(rows)
    node_codes = quantise_nodes(nodes, first_numbers(len(nodes)), centre, rows.has_gaps)
    found = Matches(np.empty(shape, np.int32), np.empty(shape, x.dtype))
    scan(ScreenInput(x, ids, codes, nodes, node_codes), order, found)
    return found.node, found.distance


@inner
def roughly_nearest(rows: PreparedRows, nodes: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Answer as `k_nearest` does, but for wide rows only to within about 1% of a distance."""
    if nodes.shape[1] >= WIDE // 2 and len(nodes) <= MOST_ROUGH_NODES and not rows.has_gaps:
        _, centre, codes = _in_bytes(rows)
        shape = rows.n, min(k, len(nodes))
        found = Matches(np.empty(shape, np.int32), np.empty(shape, nodes.dtype))
        if rank_roughly(codes, centre, nodes, found):
            return found.node, found.distance
    return k_nearest(rows, nodes, k)


@inner
def rough_bmus(rows: PreparedRows, nodes: np.ndarray) -> np.ndarray:
    """Return the first of each row's `roughly_nearest` nodes."""
    if _in_floats(nodes):
        return tile_search.bmus(rows.tiles, nodes)[0]
    return roughly_nearest(rows, nodes, np.int64(1))[0].reshape(rows.n)


@kernel
def bmus(rows: PreparedRows, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's best matching unit and its squared distance."""
    if _in_floats(nodes):
        return tile_search.bmus(rows.tiles, nodes)
    near, squared = k_nearest(rows, nodes, np.int64(1))
    return near.reshape(rows.n), squared.reshape(rows.n)
