"""Unknown cells filled in, each with its standard deviation.

No one method is best on all tables, so a cell gets several estimates: from mixtures of several
sizes (or a factor model, if the table is wide), and by kriging over its nearest nodes or rows.
Cells of the reference are hidden to learn how to blend them, and how wide the error bars must be.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.analysis.fill.estimators import Fitter
from hisosom_cli.analysis.fill.trials import validated
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.preprocess.facts import Reference

CELLS_AT_A_TIME = 1 << 16  # a row counts as at least NARROWEST cells, for its list of neighbours
NARROWEST = 32


class Filled(NamedTuple):
    """A row with nothing known gets the columns' means and standard deviations."""

    x: np.ndarray  # (n, d)
    sd: np.ndarray  # (n, d); 0 for a known cell


class Filler:
    def __init__(self, tree: Tree, reference: Reference | None, level: int | None = None) -> None:
        """Kriging is over the nodes of `level`; without one, over the deepest nodes or the
        reference rows, whichever are more."""
        fitter = Fitter(tree, reference, level)
        (self.estimators, self.blend), self.column_sd = validated(fitter), fitter.sd
        # Nodes that stand in for rows lack the rows' scatter about them.
        noise = tree.routed_mean(tree.nodes.noise) if reference is None else 0.0
        self.scatter = np.sqrt(noise) * fitter.sd / (np.linalg.norm(fitter.sd) or 1.0)

    def fill(self, rows: np.ndarray) -> Filled:
        out, gaps = Filled(rows.astype(np.float64), np.zeros(rows.shape)), np.isnan(rows)
        units, empty = self.estimators.units, gaps.all(axis=1)
        out.x[empty], out.sd[empty] = units.centre, np.hypot(self.column_sd, self.scatter)
        partial = np.flatnonzero(gaps.any(axis=1) & ~empty)
        step = 1 + CELLS_AT_A_TIME // max(NARROWEST, rows.shape[1])
        for start in range(0, len(partial), step):
            some = partial[start : start + step]
            cells = self.estimators.estimates(out.x[some])
            value, column = self.blend.value(cells), cells.column
            at = some[np.nonzero(gaps[some])[0]], column
            sd = self.blend.sd(cells, value) * units.spread[column]
            out.x[at], out.sd[at] = (
                units.restored(value, column),
                np.hypot(sd, self.scatter[column]),
            )
        return out
