"""Fills gaps by kriging over a row's nearest points, which are nodes or reference rows."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.analysis.matching import complete
from hisosom_cli.neighbors.search import NodeIndex

CLOSEST = 4  # the points whose distance and disagreement show how sure a value is
SAME_ROW = 1e-5  # of a row's length: more than storing it in float32 can move it
# In video and other series a row has near copies, which later rows will lack. So in a trial, one
# row in NOVEL goes without its SKIPPED nearest points.
NOVEL, SKIPPED = 6, 32


class KrigedCells(NamedTuple):
    """Holds kriging's result for each gap, in row-major order."""

    value: np.ndarray
    scatter: np.ndarray  # the closest points' mean squared difference from it
    distance: np.ndarray  # their mean squared distance from the row, for each known cell
    in_sample: np.ndarray  # whether the row is itself one of the points


class Kriging:
    """Interpolates between the points nearest to a row, as `matching.complete` does."""

    def __init__(
        self,
        x: np.ndarray,
        hits: np.ndarray,
        ids: np.ndarray | None = None,
        guessed: np.ndarray | None = None,
    ) -> None:
        """The points are `x[ids]`. If they are rows, `guessed` marks the cells that they lacked."""
        self.x, self.hits, self.ids, self.guessed = x, hits, ids, guessed
        self.index = NodeIndex(x, ids)

    def predict(self, rows: np.ndarray, truth: np.ndarray | None = None) -> KrigedCells:
        """Estimate the gaps of `rows`, each of which has a known cell. `truth` is given in a trial.

        A row that is itself one of the points would only find its own guesses, and goes without
        that point. In a trial, a row goes without the node that it may have helped to train.
        """
        gaps, count = np.isnan(rows), max(1, min(complete.NEIGHBOURS, len(self.index.ids) - 1))
        near, distance = self.index.nearest(rows, count + 1 + (0 if truth is None else SKIPPED))
        seen, own = np.zeros(len(rows), bool), near[:, 0]
        if self.guessed is not None:
            same = distance[:, 0] <= SAME_ROW * np.sqrt(np.nansum(np.square(rows), axis=1))
            seen = same & (self.guessed[own] & gaps).any(axis=1)
        if self.guessed is None and truth is not None:
            own = self.index.nearest(truth, 1).node[:, 0]
        else:
            own = np.where(seen, own, -1)
        places = np.arange(count) + np.logical_or.accumulate(near[:, :count] == own[:, None], 1)
        if truth is not None and near.shape[1] > count + SKIPPED:
            places[::NOVEL] += SKIPPED
        places = np.minimum(places, near.shape[1] - 1)
        near, distance = (np.take_along_axis(each, places, 1) for each in (near, distance))
        value = complete.completed(rows, near, self.x, self.hits)[gaps]
        row, column = np.nonzero(gaps)
        scatter = np.square(self.x[near[row, :CLOSEST], column[:, None]] - value[:, None]).mean(1)
        squared = np.square(distance[:, :CLOSEST]).mean(axis=1) / (~gaps).sum(axis=1)
        return KrigedCells(value, scatter, squared[row], seen[row])
