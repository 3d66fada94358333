"""A model at one level, ready to answer scaled rows."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.hierarchy import boxes, complete
from hisosom_cli.hierarchy.beam import beam_search
from hisosom_cli.hierarchy.search import Matches, exact
from hisosom_cli.store.model import Model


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
        visible = np.arange(model.tree.starts[self.level])
        if method.beam:
            self._eligible = np.ones(len(visible), bool)
        else:
            self._boxes = boxes.build(model.tree.nodes.x, self.ids, split=not few_rows)
        if method.distinct is not None:
            x = model.vectors(visible)
            self._answers = complete.Answers(x, model.tree.nodes.label, method.distinct)

    def nearest(self, rows: np.ndarray, k: int) -> Matches:
        if self.method.beam:
            return beam_search(self.model.tree, rows, k, self.method.beam, self._eligible)
        return exact(self._boxes, rows, k)

    def matches(self, rows: np.ndarray, k: int) -> Matches:
        if self.method.distinct is None:
            return self.nearest(rows, k)
        return complete.distinct(self.nearest, rows, min(k, len(self.ids)), self._answers)

    def completed(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`x`, whose scaled form is `rows`, with its unknown cells filled."""
        out = x.astype(np.float64)
        partial = np.flatnonzero(np.isnan(x).any(axis=1))
        if len(partial):
            near = self.nearest(rows[partial], complete.NEIGHBOURS).node
            filled = complete.completed(rows[partial], near, self.model.tree.nodes.x)
            given = out[partial]
            out[partial] = np.where(np.isnan(given), self.model.scaling.invert(filled), given)
        return out
