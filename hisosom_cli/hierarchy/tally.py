"""What the training rows say about each node: hits, error, example and label."""

import numpy as np

from hisosom_cli.hierarchy.patches import FittedMaps
from hisosom_cli.hierarchy.routing import assign
from hisosom_cli.hierarchy.tree import Nodes
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.nearest import bmus, prepare
from hisosom_cli.streams.rows import NumberedRows


@kernel
def _add_rows(
    bmu: np.ndarray, error: np.ndarray, rows: NumberedRows, sums: np.ndarray, example: np.ndarray
) -> None:
    for i in range(len(bmu)):
        j, w = bmu[i], rows.weight[i] if len(rows.weight) else 1.0
        if j >= 0:
            sums[j, 0] += 1
            sums[j, 1] += w
            sums[j, 2] += w * error[i]
            sums[j, 3] += w * np.sqrt(error[i])
            if example[j] < 0 or error[i] < sums[j, 4]:
                sums[j, 4], example[j] = error[i], rows.row[i]


class Tally:
    """Sums over the rows of each node. They are added row by row, however the rows are cut up."""

    def __init__(self, count: int) -> None:
        self.sums = np.zeros((count, 5))  # hits, mass, squared error, error, the example's error
        self.example = np.full(count, -1, np.int64)
        self.pairs: np.ndarray = np.empty(0, np.int64)  # node << 32 | label
        self.votes: np.ndarray = np.empty(0)

    def add(
        self, rows: NumberedRows, offsets: np.ndarray, nodes: np.ndarray, maps: np.ndarray
    ) -> None:
        bmu, error = assign(rows.x, offsets, nodes, maps)
        _add_rows(bmu, error, rows, self.sums, self.example)
        if len(rows.label):
            counted = (bmu >= 0) & (rows.label >= 0)
            self._vote(bmu[counted] << 32 | rows.label[counted], rows.weights()[counted])

    def _vote(self, pairs: np.ndarray, votes: np.ndarray) -> None:
        self.pairs, where = np.unique(np.append(self.pairs, pairs), return_inverse=True)
        self.votes = np.bincount(where, np.append(self.votes, votes))

    def merge(self, later: "Tally") -> "Tally":
        nearer = (later.example >= 0) & ((self.example < 0) | (later.sums[:, 4] < self.sums[:, 4]))
        self.sums[:, :4] += later.sums[:, :4]
        self.sums[nearer, 4], self.example[nearer] = later.sums[nearer, 4], later.example[nearer]
        self._vote(later.pairs, later.votes)
        return self

    def columns(self, dtype: np.dtype) -> dict[str, np.ndarray]:
        """The statistics of `Nodes`."""
        hits, mass, squared, error, _ = self.sums.T
        label, share = np.full(len(hits), -1, np.int32), np.zeros(len(hits), np.float32)
        if len(self.pairs):
            node = self.pairs >> 32
            order = np.lexsort((-self.votes, node))
            best = order[np.unique(node[order], return_index=True)[1]]
            label[node[best]] = self.pairs[best] & 0xFFFFFFFF
            share[node[best]] = self.votes[best] / np.bincount(node, self.votes)[node[best]]
        safe = np.where(mass > 0, mass, 1.0)
        return {
            "hits": hits.astype(np.int64),
            "mass": mass.copy(),
            "noise": (squared / safe).astype(dtype),
            "mqe": (error / safe).astype(dtype),
            "example": self.example,
            "label": label,
            "share": share,
        }


def inherit(nodes: Nodes, heirs: np.ndarray, maps: np.ndarray) -> None:
    """Give nodes without rows the label and example of the nearest other node of their map."""
    for p in np.unique(np.searchsorted(maps, heirs, side="right") - 1):
        members = np.arange(maps[p], maps[p + 1])
        empty = heirs[np.searchsorted(heirs, maps[p]) : np.searchsorted(heirs, maps[p + 1])]
        donors = np.setdiff1d(members, empty)
        nearest = donors[bmus(prepare(nodes.x[empty]), nodes.x[donors])[0]]
        for column in nodes.example, nodes.label, nodes.share:
            column[empty] = column[nearest]


def described(fitted: FittedMaps, parents: np.ndarray, tally: Tally) -> Nodes:
    """FittedMaps maps, with what their rows say about each node."""
    parent = np.repeat(parents, np.diff(fitted.maps))
    nodes = Nodes(fitted.x, fitted.y, fitted.z, parent, **tally.columns(fitted.x.dtype))
    inherit(nodes, np.flatnonzero(nodes.hits == 0), fitted.maps)
    return nodes
