"""Fills unknown cells, and gives each estimate a standard deviation.

No one method is best on all tables, so a cell gets several estimates: from mixtures of several
sizes (or a factor model, if the table is wide), and by kriging over its nearest nodes or rows.
Cells of the reference are hidden to learn how to blend them, and how wide the error bars must be.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.analysis.fill.estimators import EstimatorFitter
from hisosom_cli.analysis.fill.trials import cross_validate
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.preprocess.facts import Reference

CELLS_AT_A_TIME = 1 << 16  # bounds the memory of the estimates, of which each cell has several
NARROWEST = 32  # a row counts as at least this many cells, for its list of neighbours


class ScaledFill(NamedTuple):
    """Holds filled rows in the scaled space.

    A row with nothing known gets the columns' means and standard deviations.
    """

    x: np.ndarray  # (n, d)
    sd: np.ndarray  # (n, d); 0 for a known cell


class Filler:
    """Fills the gaps of scaled rows with a blend of estimates that it has cross-validated."""

    def __init__(
        self,
        tree: Tree,
        reference: Reference | None,
        level: int | None = None,
        sources: np.ndarray | None = None,
    ) -> None:
        """Fit the estimators and their blend.

        Kriging is over the nodes of `level`. Without a level it is over the deepest nodes or the
        reference rows, whichever are more. `sources` has the user's column behind each scaled one.
        """
        fitter = EstimatorFitter(tree, reference, level, sources)
        self.estimators, self.blend, self.far_blend, self.far_from = cross_validate(fitter)
        self.column_sd = fitter.sd
        # Nodes that stand in for rows lack the rows' scatter about them.
        noise = tree.routed_mean(tree.nodes.noise) if reference is None else 0.0
        self.scatter = np.sqrt(noise) * fitter.sd / (np.linalg.norm(fitter.sd) or 1.0)

    def fill(self, rows: np.ndarray) -> ScaledFill:
        """Estimate each NaN of the scaled `rows` (n, d)."""
        out, gaps = ScaledFill(rows.astype(np.float64), np.zeros(rows.shape)), np.isnan(rows)
        units, empty = self.estimators.units, gaps.all(axis=1)
        out.x[empty], out.sd[empty] = units.centre, np.hypot(self.column_sd, self.scatter)
        partial = np.flatnonzero(gaps.any(axis=1) & ~empty)
        step = 1 + CELLS_AT_A_TIME // max(NARROWEST, rows.shape[1])
        for start in range(0, len(partial), step):
            some = partial[start : start + step]
            cells = self.estimators.estimate(out.x[some])
            value, column = self.blend.value(cells), cells.column
            at = some[np.nonzero(gaps[some])[0]], column
            far = (cells.distance > self.far_from) & ~cells.in_sample
            sd = np.where(far, self.far_blend.sd(cells, value), self.blend.sd(cells, value))
            out.x[at], out.sd[at] = (
                units.restore(value, column),
                np.hypot(sd * units.spread[column], self.scatter[column]),
            )
        return out
