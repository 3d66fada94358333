"""Exact top-k search among a finished model's nodes, over the known cells of each row (Eq. 1).

Distances are summed in float64, in an order that only the number of columns decides, and ties go
to the lower id. So an answer depends neither on the other rows, nor on the CPU, nor on which nodes
were ruled out on the way.
"""

import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from hisosom_cli.neighbors import MOST_BOXED_COLUMNS
from hisosom_cli.neighbors.few_nodes import match_among_few
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.matches import Matches

__all__ = ["Matches", "NodeIndex"]

FEW_NODES = 256  # for one match, boxes are quicker only among more, even in two columns
FEWEST_IN_CELLS = 512  # fewer nodes are all screened sooner than they are grouped
ROWS_TO_SORT_BOXES = 32  # for fewer rows, tight boxes take longer to build than they save
ROWS_PER_CELL = 4  # and likewise cells, for fewer rows than this for each
CELLS_AT_A_TIME = 1 << 21  # of the rows, to bound the memory of their float64 copy and their codes
# This many times the nodes' spread away, float64 no longer tells a row's distances apart as finely
# as float32 tells the nodes apart.
FAR = 1e9
# Only the spread's order of magnitude matters, so a few nodes estimate it.
SPREAD_SAMPLE = 64


@kernel
def _finish(found: Matches, far: float) -> np.ndarray:
    """Take the distances' roots, with NaN for no match. Returns the rows that are over `far`."""
    rows, count = np.empty(len(found.node), np.int64), 0
    for i in range(len(rows)):
        for rank in range(found.node.shape[1]):
            squared = found.distance[i, rank]
            found.distance[i, rank] = np.sqrt(squared) if found.node[i, 0] >= 0 else np.nan
        rows[count] = i
        count += found.distance[i, 0] > far > 0
    return rows[:count]


class NodeIndex:
    """The nodes `x[ids]`, ready to be searched from any number of threads.

    It sorts them for quicker searches only once it has been given enough rows to repay that.
    """

    def __init__(self, x: np.ndarray, ids: np.ndarray | None = None) -> None:
        self.x = np.require(x, requirements=("C", "W"))
        self.ids = np.arange(len(x)) if ids is None else np.require(ids, np.int64, ("C", "W"))
        self._lock, self._rows_seen = threading.Lock(), 0
        self._search: Callable[[np.ndarray, Matches], object] | None = None
        self._sorted = False
        some = self.x[self.ids[:: -(-len(self.ids) // SPREAD_SAMPLE)]].astype(np.float64)
        spreads = np.sort(np.abs(some - some[len(some) // 2]).max(axis=1))
        self._far = FAR * spreads[len(some) * 3 // 4]

    def _worth_sorting(self) -> bool:
        """Tell whether enough rows have come to repay sorting the nodes."""
        if self.x.shape[1] <= MOST_BOXED_COLUMNS:
            return self._rows_seen > ROWS_TO_SORT_BOXES
        if len(self.ids) < FEWEST_IN_CELLS:
            return False
        from hisosom_cli.neighbors.screen.cells import cell_count

        return self._rows_seen >= ROWS_PER_CELL * cell_count(len(self.ids))

    def _build(self) -> Callable[[np.ndarray, Matches], object]:
        """Build the search. Each route imports its own kernels, so no query waits for both."""
        if self.x.shape[1] <= MOST_BOXED_COLUMNS:
            from hisosom_cli.neighbors.boxes import build_boxes, search_boxes

            return partial(search_boxes, build_boxes(self.x, self.ids, split=self._sorted))
        from hisosom_cli.neighbors.screen.cells import make_cells
        from hisosom_cli.neighbors.screen.index import ScreenIndex

        cells = make_cells(self.x, self.ids, NodeIndex) if self._sorted else None
        return ScreenIndex(self.x, self.ids, cells).search

    def _ready_for(self, rows: int, k: int) -> Callable[[np.ndarray, Matches], object]:
        """Return the search for that many more rows, and rebuild it if sorting now pays."""
        if k == 1 and len(self.ids) <= FEW_NODES and self.x.shape[1] <= MOST_BOXED_COLUMNS:
            return partial(match_among_few, self.x, np.sort(self.ids))
        with self._lock:
            self._rows_seen += rows
            if self._search is None or (not self._sorted and self._worth_sorting()):
                self._sorted = self._worth_sorting()
                self._search = self._build()
            return self._search

    def nearest(self, rows: np.ndarray, k: int) -> Matches:
        """Return the `k` nearest nodes of each row, or all of them if there are fewer."""
        (n, d), k = rows.shape, min(k, len(self.ids))
        found = Matches(np.empty((n, k), np.int64), np.empty((n, k)))
        search, step = self._ready_for(n, k), max(1, CELLS_AT_A_TIME // d)
        for start in range(0, n, step):
            some, part = rows[start : start + step], slice(start, start + step)
            some = some.astype(np.float64, "C", copy=not some.flags.writeable)
            search(some, Matches(found.node[part], found.distance[part]))
        for i in _finish(found, self._far):
            found.node[i], found.distance[i] = self._rank_for_far_row(rows[i], found.node[i, 0], k)
        return found

    def _rank_for_far_row(
        self, row: np.ndarray, best: int, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rank the nodes by how much farther they are than the best so far, which does not cancel.

        For nodes c and b and the row r, that is the sum of (c - b)(c + b - 2r).
        """
        known = ~np.isnan(row)
        row, nodes = row[known].astype(np.float64), self.x[self.ids][:, known].astype(np.float64)
        b = self.x[best, known]
        for _ in range(2):  # the first turn may itself start from a node that is far off
            order = np.lexsort((self.ids, ((nodes - b) * (nodes + b - 2 * row)).sum(axis=1)))[:k]
            b = nodes[order[0]]
        return self.ids[order], np.maximum.accumulate(np.linalg.norm(nodes[order] - row, axis=1))
