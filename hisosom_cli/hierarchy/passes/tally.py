"""What the training rows say about each node: hits, error, example and label."""

import numpy as np

from hisosom_cli.hierarchy.passes.sorting import PatchRows
from hisosom_cli.hierarchy.patches import FittedMaps
from hisosom_cli.hierarchy.routing import Assigned, assign
from hisosom_cli.hierarchy.tree import Nodes, Tree
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.nearest import bmus, prepare
from hisosom_cli.neighbors.search import NodeIndex

# For each node, sums over its rows: 1, the weight, the weighted squared error, the weighted error,
# and the square of the weighted squared error. Then the squared error of its example.
HITS, MASS, SQUARED, ERROR, TAIL, NEAREST = range(6)


@kernel
def _add_rows(
    part: PatchRows, found: Assigned, variance: np.ndarray, sums: np.ndarray, example: np.ndarray
) -> None:
    """Add each row to the sums of its node, and keep each node's nearest row as its example."""
    rows, ids, offsets, _, _ = part
    for p in range(len(offsets) - 1):
        for i in range(np.uint64(offsets[p]), np.uint64(offsets[p + 1])):
            if found.node[i] < 0:
                break
            j, error = np.uint64(found.node[i]), np.float64(found.error[i])
            w = rows.weight[ids[i]] if len(rows.weight) else 1.0
            sums[j, HITS] += 1
            sums[j, MASS] += w
            sums[j, SQUARED] += w * error
            sums[j, ERROR] += w * np.sqrt(error)
            sums[j, TAIL] += (w * error) ** 2
            # An unknown cell may be as far off as in any row of the patch. Otherwise the emptiest
            # row would be every node's example.
            likely = error + found.unknown[i] * (variance[p] - error)
            if example[j] < 0 or likely < sums[j, NEAREST]:
                sums[j, NEAREST], example[j] = likely, rows.row[ids[i]]


class Tally:
    """Sums over the rows of each node. They are added row by row, however the rows are cut up."""

    def __init__(self, count: int) -> None:
        self.sums = np.zeros((count, NEAREST + 1))
        self.example = np.full(count, -1, np.int64)
        self.pairs: np.ndarray = np.empty(0, np.int64)  # node << 32 | label
        self.votes: np.ndarray = np.empty(0)

    def add(
        self, part: PatchRows, nodes: np.ndarray, maps: np.ndarray, variance: np.ndarray
    ) -> Assigned:
        """Count the rows in, and return their nodes. `variance` is that of each patch's rows."""
        rows = part.rows
        found = assign(rows.x, part.ids, part.offsets, nodes, maps, part.scale)
        _add_rows(part, found, variance, self.sums, self.example)
        if len(rows.label):
            label = rows.label[part.ids]
            counted = np.flatnonzero((found.node >= 0) & (label >= 0))
            votes = rows.weight[part.ids[counted]] if len(rows.weight) else np.ones(len(counted))
            self._vote(found.node[counted] << 32 | label[counted], votes)
        return found

    def _vote(self, pairs: np.ndarray, votes: np.ndarray) -> None:
        """Add weight to pairs of a node and a label."""
        self.pairs, where = np.unique(np.append(self.pairs, pairs), return_inverse=True)
        self.votes = np.bincount(where, np.append(self.votes, votes))

    def merge(self, later: "Tally") -> "Tally":
        """Add the tally of the rows that follow these."""
        ours, theirs = self.sums[:, NEAREST], later.sums[:, NEAREST]
        nearer = (later.example >= 0) & ((self.example < 0) | (theirs < ours))
        self.sums[:, :NEAREST] += later.sums[:, :NEAREST]
        ours[nearer], self.example[nearer] = theirs[nearer], later.example[nearer]
        self._vote(later.pairs, later.votes)
        return self

    def columns(self, dtype: np.dtype) -> dict[str, np.ndarray]:
        """Return the statistics as the columns of `Nodes`."""
        hits, mass, squared, error, _, _ = self.sums.T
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


def build_nodes(fitted: FittedMaps, parents: np.ndarray, tally: Tally) -> Nodes:
    """Combine the maps' nodes with the tally of their rows."""
    parent = np.repeat(parents, np.diff(fitted.maps))
    nodes = Nodes(fitted.x, fitted.y, fitted.z, parent, **tally.columns(fitted.x.dtype))
    inherit(nodes, np.flatnonzero(nodes.hits == 0), fitted.maps)
    return nodes


def borrow_labels(tree: Tree) -> None:
    """Give the last level's nodes without a label that of the nearest node with one, in place.

    Their `share` stays 0, since none of their own rows has it.
    """
    nodes, first = tree.nodes, tree.starts[-2]
    lacking = first + np.flatnonzero(nodes.label[first:] < 0)
    if len(lacking) and nodes.share.any():
        donors = tree.at_level(tree.depth)
        donors = donors[(nodes.share[donors] > 0) & (nodes.hits[donors] > 0)]
        if len(donors):
            nearest = NodeIndex(nodes.x, donors).nearest(nodes.x[lacking], 1).node[:, 0]
            nodes.label[lacking] = nodes.label[nearest]
