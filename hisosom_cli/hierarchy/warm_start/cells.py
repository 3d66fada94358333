"""Lloyd's step for the nodes that are clearly off their rows' means, and for no others.

Training leaves nodes a little off their means for the sake of order, and a sample's mean is off by
chance. Neither is a reason to move a node that somebody's tables refer to.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class CellSums(NamedTuple):
    """Sums over each node's rows."""

    mass: np.ndarray
    error: np.ndarray  # weighted and squared
    offset: np.ndarray  # (nodes, d): from the node to the mean of its rows
    rows: np.ndarray  # their effective number, given their weights

    @classmethod
    def of(
        cls,
        x: np.ndarray,
        weight: np.ndarray,
        nodes: np.ndarray,
        bmu: np.ndarray,
        error: np.ndarray,
    ) -> "CellSums":
        """Rows whose `bmu` is -1 do not count."""
        count, weight, bmu = len(nodes), weight * (bmu >= 0), np.maximum(bmu, 0)
        share = (weight / (weight.max() or 1.0)).astype(x.dtype)
        members = sparse.csc_array((share, bmu, np.arange(len(x) + 1)), (count, len(x)))
        sums, known = members @ x, np.bincount(bmu, share, count)[:, None]
        if np.isnan(sums).any():
            gaps = np.isnan(x)
            sums, known = members @ np.where(gaps, 0, x), members @ ~gaps
        mass = np.bincount(bmu, weight, count)
        with np.errstate(invalid="ignore", divide="ignore"):
            offset = np.where(known > 0, sums / known - nodes, 0.0)
            rows = np.nan_to_num(mass**2 / np.bincount(bmu, weight**2, count))
        return cls(mass, np.bincount(bmu, weight * error, count), offset, rows)

    def step(self, nodes: np.ndarray, clearly: float) -> np.ndarray:
        """Move, in place, each node for which that saves the share `clearly` of its error.

        Returns the mask of those.
        """
        saved = self.mass * np.square(self.offset).sum(axis=1)
        by_chance = np.maximum(self.error - saved, 0) / np.maximum(self.rows, 1)
        off = saved > clearly * self.error + by_chance
        nodes[off] += self.offset[off]
        return off
