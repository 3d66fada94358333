"""A model at one level, ready to answer scaled rows.

Each option imports its own kernels, so that a plain query does not wait for them.
"""

from numbers import Integral
from typing import NamedTuple

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.neighbors.search import Matches, NodeIndex
from hisosom_cli.preprocess.scaling import Transforms


class Method(NamedTuple):
    """How matches are found. The defaults give the exact nearest nodes of the deepest level."""

    level: int | None = None
    beam: int | None = None
    distinct: float | None = None

    def checked(self, k: int = 1) -> "Method":
        for name, count in (
            ("The number of matches", k),
            ("level=", self.level),
            ("beam=", self.beam),
        ):
            if count is not None and not (isinstance(count, Integral) and count >= 1):
                raise InputError(f"{name} is {count!r}. Give a whole number from 1 up.")
        if self.distinct is not None and not self.distinct >= 0:
            raise InputError(f"distinct= is {self.distinct}. Give a distance of 0 or more.")
        return self


class Searcher:
    def __init__(
        self, tree: Tree, transforms: Transforms, method: Method, *, few_rows: bool = False
    ) -> None:
        self.tree, self.transforms, self.method = tree, transforms, method
        self.level = tree.checked_level(method.level)
        self.ids = tree.at_level(self.level)
        visible = tree.starts[self.level]
        if method.beam:
            self._all, self._last = np.ones(visible, bool), np.zeros(visible, bool)
            self._last[self.ids] = True
        else:
            self._index = NodeIndex(tree.nodes.x, self.ids)
        if method.distinct is not None:
            from hisosom_cli.analysis.distinct import Answers

            x = transforms.invert(tree.nodes.x[:visible])
            self._answers = Answers(x, tree.nodes.label, method.distinct)

    def _beam(self, rows: np.ndarray, k: int, width: int, eligible: np.ndarray) -> Matches:
        from hisosom_cli.analysis.beam import beam_search

        return beam_search(self.tree, rows, k, width, eligible)

    def nearest(self, rows: np.ndarray, k: int) -> Matches:
        """Among the nodes of the model at this level."""
        if self.method.beam:
            return self._beam(rows, k, self.method.beam, self._last)
        return self._index.nearest(rows, k)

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

        out, nodes = x.astype(np.float64), self.tree.nodes
        partial = np.flatnonzero(np.isnan(x).any(axis=1))
        if len(partial):
            rows, given = rows[partial], out[partial]
            near = self.nearest(rows, complete.NEIGHBOURS).node
            filled = complete.completed(rows, near, nodes.x, nodes.hits)
            out[partial] = np.where(np.isnan(given), self.transforms.invert(filled), given)
        return out
