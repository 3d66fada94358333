"""A finished model's nodes in bytes, for searching from Python."""

from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from hisosom_cli.neighbors.arrays import group
from hisosom_cli.neighbors.matches import Matches
from hisosom_cli.neighbors.screen.cells import NodeCells, as_balls, scan_cells
from hisosom_cli.neighbors.screen.quantise import (
    HAS_GAPS,
    ROW_LEVELS,
    quantise,
    quantise_nodes,
    robust_centre,
)
from hisosom_cli.neighbors.screen.scan import ScreenInput, scan
from hisosom_cli.neighbors.screen.sketch import make_sketch, no_sketch
from hisosom_cli.neighbors.simd import LANES

if TYPE_CHECKING:
    from hisosom_cli.neighbors.boxes import Boxes

MOST_SCREENED = 0.85  # where cells leave more of the nodes than this, they cost more than they save
FEWEST_PAIRS = 8192  # of a row and a node; fewer are screened in the time that cells take to set up
FEW_KNOWN = 0.6  # rows that know at most this share of their cells may be quicker through boxes
# In the time that a box takes for one column, as measured: a box costs its known columns and the
# first overhead, and the screen of its 16 nodes costs all columns and the second, over the speed.
BOX_OVERHEAD, SCREEN_OVERHEAD, SCREEN_SPEED = 32, 16, 8
FEWEST_BOXES = 32  # a search that may see fewer than this, and k, seldom gets through


class ScreenIndex:
    """The wide nodes `x[ids]` in bytes, with their `cells` if they have been grouped."""

    def __init__(self, x: np.ndarray, ids: np.ndarray, cells: NodeCells | None) -> None:
        centre = robust_centre(x, ids)
        self._centre, self._cells = centre.astype(np.float64), cells
        self._x, self._ids = x, ids if cells is None else cells.ids
        # Rows with gaps need larger codes of the nodes, so each kind is made when first asked for.
        self._node_codes = cache(partial(quantise_nodes, x, self._ids, centre))
        if cells is not None:
            every = np.arange(len(cells.centres))
            self._centre_codes = cache(partial(quantise_nodes, cells.centres, every, centre))
            self._sketch = make_sketch(x, cells.ids, centre)
        # For each k, and for rows with and without gaps, the most rows that cells have failed on.
        self._cells_failed: dict[tuple[int, bool], int] = {}

    @cached_property
    def _boxes(self) -> "Boxes":
        """The tree of boxes, which is built when a row first needs it."""
        from hisosom_cli.neighbors.boxes import build_boxes

        return build_boxes(self._x, self._ids)

    def _by_boxes(self, rows: np.ndarray, known: np.ndarray, found: Matches) -> np.ndarray:
        """Answer rows that know few cells, where boxes cost less than the screen. Returns which.

        A cell's radius and a node's rounding error are over all columns, so they rule out little
        for such rows, while a box is as tight over any of its columns.
        """
        d, few = rows.shape[1], (known > 0) & (known <= FEW_KNOWN * rows.shape[1])
        if self._cells is None or not few.any():
            return np.zeros(len(rows), bool)
        screen_cost = len(self._ids) / LANES * (d + SCREEN_OVERHEAD) / SCREEN_SPEED
        allowed = int(screen_cost / (known[few].mean() + BOX_OVERHEAD))
        if allowed < FEWEST_BOXES + found.node.shape[1]:
            return np.zeros(len(rows), bool)
        from hisosom_cli.neighbors.boxes import search_boxes

        return search_boxes(self._boxes, rows, found, few, allowed)

    def search(self, rows: np.ndarray, found: Matches) -> None:
        """Fill `found` with squared distances for float64 `rows`; node -1 if nothing is known."""
        every, cells = np.arange(len(rows)), self._cells
        codes = quantise(rows, every, self._centre, ROW_LEVELS)
        has_gaps, kind, order = len(codes.masks) > 0, np.zeros(len(rows), np.int64), every
        if has_gaps:  # such rows take three times as long, and would slow the others in their block
            known = rows.shape[1] - np.isnan(rows).sum(axis=1, dtype=np.int32)
            found.node[known == 0] = -1
            kind[:] = codes.stats[:, HAS_GAPS]
            kind[(known == 0) | self._by_boxes(rows, known, found)] = -1
            order = group(kind, 2)[0]
        count, case = len(order), (found.node.shape[1], has_gaps)
        if not count:
            return
        given = ScreenInput(rows, every, codes, self._x, self._node_codes(has_gaps))
        few = count * len(self._ids) < FEWEST_PAIRS
        if cells is None or few or count < 2 * self._cells_failed.get(case, 0):
            scan(given, order, found)
            return
        balls = as_balls(self._centre_codes(has_gaps), cells.radii)
        sketch = (None if has_gaps else self._sketch) or no_sketch(balls)
        if scan_cells(given, kind, (balls, cells.offsets, sketch), found) > MOST_SCREENED:
            self._cells_failed[case] = count
