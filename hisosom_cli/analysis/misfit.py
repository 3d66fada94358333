"""Whether a query's rows as a whole fit the map far worse than the training data did.

It is judged at the root, whose nodes have so many rows each that new rows fit them as well as
the training rows do. A few rows of each block are enough.
"""

import math
from typing import NamedTuple

import numpy as np

from hisosom_cli.hierarchy.tree import Nodes
from hisosom_cli.neighbors.search import NodeIndex

ROWS_JUDGED = 32  # of a block
FAR = 2.0  # times the usual distance, as a geometric mean over many rows
CHANCE = 4.0  # this much more for one row, and less by the square root of their number
CLOSEST = 0.25  # rows that lie on a node must not outweigh all the others
MEMORISED = 4  # with fewer rows a node, their distances are no measure for new rows


class Misfit(NamedTuple):
    log_ratios: float = 0.0  # summed over the rows judged: their distance over the usual one
    rows: int = 0

    def merge(self, other: "Misfit") -> "Misfit":
        return Misfit(self.log_ratios + other.log_ratios, self.rows + other.rows)

    def warning(self) -> str | None:
        if (
            not self.rows
            or (ratio := np.exp(self.log_ratios / self.rows)) < FAR + CHANCE / self.rows**0.5
        ):
            return None
        return (
            f"the rows lie {ratio:.3g} times as far from the map as the training data did. Check "
            "their units and the order of their columns."
        )


class MisfitMeter:
    def __init__(self, root: Nodes) -> None:
        self._index = NodeIndex(root.x)
        overall = np.sqrt(np.average(root.noise, weights=root.mass))
        if len(root.x) > 1 and (root.hits.sum() < MEMORISED * len(root.x) or not overall):
            overall = self._index.nearest(root.x, 2).distance[:, 1].mean()
        self._usual = np.fmax(root.mqe, overall)  # for an ordinary new row, at each node
        self._usual[self._usual == 0] = np.nan

    def ratios(self, rows: np.ndarray) -> np.ndarray:
        """Return the scaled rows' distances over the usual ones, where those can be told."""
        node, distance = self._index.nearest(rows, 1)
        ratios = distance / self._usual[node]
        return ratios[ratios == ratios]

    def measure(self, rows: np.ndarray) -> Misfit:
        """Judge a few of a block of scaled rows."""
        ratios = self.ratios(rows[:: -(-len(rows) // ROWS_JUDGED)])
        return Misfit(sum(math.log(max(ratio, CLOSEST)) for ratio in ratios.tolist()), len(ratios))
