"""Unknown cells filled in, each with its standard deviation."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.preprocess.facts import Reference


class Filled(NamedTuple):
    """A row with nothing known gets the columns' means and standard deviations."""

    x: np.ndarray  # (n, d)
    sd: np.ndarray  # (n, d); 0 for a known cell


class Filler:
    def __init__(self, tree: Tree, reference: Reference | None, level: int | None = None) -> None:
        tree.checked_level(level)
        root = tree.level(1)
        self.x, self.share = root.x.astype(np.float64), root.mass / root.mass.sum()
        self.noise = max(self.share @ root.noise / root.x.shape[1], 1e-30)

    def fill(self, rows: np.ndarray) -> Filled:
        out = Filled(rows.astype(np.float64), np.zeros(rows.shape))
        for i in np.flatnonzero(np.isnan(rows).any(axis=1)):
            gaps, squared = np.isnan(rows[i]), np.nansum(np.square(self.x - rows[i]), axis=1)
            weight = (self.share + 1e-12) * np.exp((squared.min() - squared) / (2 * self.noise))
            weight /= weight.sum()
            out.x[i, gaps] = mean = weight @ self.x[:, gaps]
            out.sd[i, gaps] = np.sqrt(self.noise + weight @ np.square(self.x[:, gaps] - mean))
        return out
