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
                raise InputError(f"{name} is {count!r}. Give a whole number from 1 up.", name)
        if self.distinct is not None and not self.distinct >= 0:
            raise InputError(
                f"distinct= is {self.distinct}. Give a distance of 0 or more.", "distinct="
            )
        return self


class Searcher:
    def __init__(self, tree: Tree, transforms: Transforms, method: Method) -> None:
        self.tree, self.transforms, self.method = tree, transforms, method
        self.level = tree.checked_level(method.level)
        self.ids = tree.at_level(self.level)
        visible = tree.starts[self.level]
        self.x = transforms.searched(tree.nodes.x[:visible])
        if method.beam:
            self._all, self._last = np.ones(visible, bool), np.zeros(visible, bool)
            self._last[self.ids] = True
        else:
            self._index = NodeIndex(self.x, self.ids)
        if method.distinct is not None:
            from hisosom_cli.analysis.matching.distinct import build_distinct_rule

            x, label = transforms.invert(tree.nodes.x[:visible]), tree.nodes.label[:visible]
            self._answers = build_distinct_rule(x, label, method.distinct)

    def _beam(self, rows: np.ndarray, k: int, width: int, eligible: np.ndarray) -> Matches:
        from hisosom_cli.analysis.matching.beam import beam_search

        return beam_search(self.x, self.tree.maps, rows, k, width, eligible)

    def nearest(self, rows: np.ndarray, k: int) -> Matches:
        """Search the model at this level, by Euclidean distance in the scaled space."""
        if self.method.beam:
            return self._beam(rows, k, self.method.beam, self._last)
        return self._index.nearest(rows, k)

    def _ranked(self, rows: np.ndarray, k: int) -> Matches:
        """As in the paper, the coarser nodes that a beam passes compete too."""
        if self.method.beam:
            return self._beam(rows, k, self.method.beam, self._all)
        return self.nearest(rows, k)

    def matches(self, rows: np.ndarray, k: int) -> Matches:
        """Find the matches that `query` gives, with distances in the model's metric."""
        if self.method.distinct is None:
            node, distance = self._ranked(rows, k)
        else:
            from hisosom_cli.analysis.matching.distinct import distinct

            k, sources = min(k, len(self.ids)), self.transforms.sources
            unknown = np.zeros((len(rows), self._answers.x.shape[1]), bool)
            if not self.transforms.reduced:  # whose rows are whole
                unknown[:, sources] = np.isnan(rows)
            node, distance = distinct(self._ranked, rows, unknown, k, self._answers)
        return Matches(node, self.transforms.distances(distance, rows))

    def completed(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Fill the unknown cells of `x`, whose scaled form is `rows`, within their ranges."""
        from hisosom_cli.analysis.matching import complete

        out, nodes = x.astype(np.float64), self.tree.nodes
        partial = np.flatnonzero(np.isnan(x).any(axis=1))
        if len(partial):
            rows, given = rows[partial], out[partial]
            near = self.nearest(rows, complete.NEIGHBOURS).node
            filled = self.transforms.invert(complete.completed(rows, near, self.x, nodes.hits))
            out[partial] = np.where(np.isnan(given), self.transforms.clip(filled), given)
        return out
