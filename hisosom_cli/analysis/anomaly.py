"""How strange each row is, how rare that is among ordinary rows, and which columns are to blame."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.preprocess.facts import Reference

NEAR_SHARE = 0.1


class Strangeness(NamedTuple):
    """NaN for a row with nothing known."""

    score: np.ndarray  # (n,): higher is stranger
    p: np.ndarray  # (n,): the share of ordinary rows that score as high; NaN without a reference
    blame: np.ndarray  # (n, d): each column's share of the score; 0 for an unknown cell


class Anomalies:
    def __init__(self, tree: Tree, reference: Reference | None) -> None:
        root = tree.level(1)
        self.x, self.share = root.x.astype(np.float64), root.mass / root.mass.sum()
        self.usual = None if reference is None else np.sort(self._raw(reference.x[:2000])[0])

    def _raw(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        score, blame = np.full(len(rows), np.nan), np.zeros(rows.shape)
        for i in np.flatnonzero(~np.isnan(rows).all(axis=1)):
            squares = np.nan_to_num(np.square(self.x - rows[i]))
            order = np.argsort(squares.sum(axis=1))
            taken = np.diff(np.minimum(np.cumsum(self.share[order]), NEAR_SHARE), prepend=0)
            parts = taken @ squares[order] / NEAR_SHARE
            score[i], blame[i] = np.sqrt(parts.sum()), parts / (parts.sum() or 1)
        return score, blame

    def score(self, rows: np.ndarray) -> Strangeness:
        score, blame = self._raw(rows)
        if self.usual is None:
            return Strangeness(score, np.full(len(rows), np.nan), blame)
        p = 1 - np.searchsorted(self.usual, score) / (len(self.usual) + 1)
        return Strangeness(score, np.where(np.isnan(score), np.nan, p), blame)
