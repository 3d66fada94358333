"""A finished model's nodes in bytes, for searching from Python."""

from functools import cached_property

import numpy as np

from hisosom_cli.neighbors.grouping import group
from hisosom_cli.neighbors.matches import Matches
from hisosom_cli.neighbors.screen.cells import Cells, as_balls, scan_cells
from hisosom_cli.neighbors.screen.quantise import (
    HOLES,
    ROW_LEVELS,
    NodeCodes,
    quantise,
    quantise_nodes,
    robust_centre,
)
from hisosom_cli.neighbors.screen.scan import Pair, scan
from hisosom_cli.neighbors.screen.sketch import make_sketch, no_sketch

MOST_SCREENED = 0.85  # where cells leave more of the nodes than this, they cost more than they save


class _Points:
    """Some points and their codes. Those for rows with unknown cells are made on demand."""

    def __init__(self, x: np.ndarray, ids: np.ndarray, centre: np.ndarray) -> None:
        self.x, self.ids, self.centre = x, ids, centre

    @cached_property
    def _plain(self) -> NodeCodes:
        return quantise_nodes(self.x, self.ids, self.centre, False)

    @cached_property
    def _with_squares(self) -> NodeCodes:
        return quantise_nodes(self.x, self.ids, self.centre, True)

    def codes(self, holes: bool) -> NodeCodes:
        return self._with_squares if holes else self._plain


class ScreenIndex:
    def __init__(self, x: np.ndarray, ids: np.ndarray, cells: Cells | None) -> None:
        centre = robust_centre(x, ids)
        self._centre, self._cells = centre.astype(np.float64), cells
        self._nodes = _Points(x, ids if cells is None else cells.ids, centre)
        if cells is not None:
            self._centres = _Points(cells.centres, np.arange(len(cells.centres)), centre)
            self._sketch = make_sketch(x, cells.ids, centre)
        self._cells_fail: set[tuple] = set()  # for which k, kinds of rows and numbers of them

    def search(self, rows: np.ndarray, found: Matches) -> None:
        """Fill `found` with squared distances for float64 `rows`; node -1 if nothing is known."""
        every, cells = np.arange(len(rows)), self._cells
        codes = quantise(rows, every, self._centre, ROW_LEVELS)
        holes = len(codes.masks) > 0
        pair = Pair(rows, every, codes, self._nodes.x, self._nodes.codes(holes))
        # Rows with gaps take three times as long, and would slow the others in their block.
        kind, case = (
            codes.facts[:, HOLES].astype(np.int64),
            (found.node.shape[1], holes, len(rows).bit_length()),
        )
        if holes:
            kind[~codes.masks.any(axis=1)] = -1
            found.node[kind < 0] = -1
        if cells is None or case in self._cells_fail:
            scan(pair, group(kind, 2)[0], found, True)
            return
        balls = as_balls(self._centres.codes(holes), cells.radii)
        sketch = (None if holes else self._sketch) or no_sketch(balls)
        screened = scan_cells(pair, kind, balls, cells.offsets, sketch, found)
        if screened > MOST_SCREENED:
            self._cells_fail.add(case)
