"""A model at one level, ready to answer scaled rows.

Each option imports its own kernels, so that a plain query does not wait for them.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.io.model_file import Model
from hisosom_cli.neighbors import boxes
from hisosom_cli.neighbors.search import Matches, exact


class Method(NamedTuple):
    """How matches are found. The defaults give the exact nearest nodes of the deepest level."""

    level: int | None = None
    beam: int | None = None
    distinct: float | None = None


class Searcher:
    def __init__(self, model: Model, method: Method, *, few_rows: bool = False) -> None:
        """With `few_rows`, tight boxes would take longer to build than they save."""
        self.model, self.method = model, method
        self.level = model.checked_level(method.level)
        self.ids = model.tree.at_level(self.level)
        visible = model.tree.starts[self.level]
        if method.beam:
            self._all, self._last = np.ones(visible, bool), np.zeros(visible, bool)
            self._last[self.ids] = True
        else:
            self._boxes = boxes.build(model.tree.nodes.x, self.ids, split=not few_rows)
        if method.distinct is not None:
            from hisosom_cli.analysis.distinct import Answers

            x = model.vectors(np.arange(visible))
            self._answers = Answers(x, model.tree.nodes.label, method.distinct)

    def _beam(self, rows: np.ndarray, k: int, width: int, eligible: np.ndarray) -> Matches:
        from hisosom_cli.analysis.beam import beam_search

        return beam_search(self.model.tree, rows, k, width, eligible)

    def nearest(self, rows: np.ndarray, k: int) -> Matches:
        """Among the nodes of the model at this level."""
        if self.method.beam:
            return self._beam(rows, k, self.method.beam, self._last)
        return exact(self._boxes, rows, k)

    def _ranked(self, rows: np.ndarray, k: int) -> Matches:
        """As in the paper, the coarser nodes that a beam passes compete too."""
        if self.method.beam:
            return self._beam(rows, k, self.method.beam, self._all)
        return self.nearest(rows, k)

    def matches(self, rows: np.ndarray, k: int) -> Matches:
        if self.method.distinct is None:
            return self._ranked(rows, k)
        from hisosom_cli.analysis.distinct import distinct

        return distinct(self._ranked, rows, min(k, len(self.ids)), self._answers)

    def completed(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`x`, whose scaled form is `rows`, with its unknown cells filled."""
        from hisosom_cli.analysis import complete

        out, nodes = x.astype(np.float64), self.model.tree.nodes
        partial = np.flatnonzero(np.isnan(x).any(axis=1))
        if len(partial):
            rows, given = rows[partial], out[partial]
            near = self.nearest(rows, complete.NEIGHBOURS).node
            filled = complete.completed(rows, near, nodes.x, nodes.hits)
            out[partial] = np.where(np.isnan(given), self.model.scaling.invert(filled), given)
        return out
