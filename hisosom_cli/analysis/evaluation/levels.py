"""Each level's error and order (Eq. 4 to 6), as sums that grow block by block."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.analysis.evaluation.topographic import topographic_errors
from hisosom_cli.analysis.matching.searcher import Searcher
from hisosom_cli.hierarchy.facts import snr_db
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.neighbors.search import Matches, NodeIndex
from hisosom_cli.preprocess.moments import ColumnMoments
from hisosom_cli.streams.rows import NumberedRows

Line = dict[str, Any]


class LevelSums(NamedTuple):
    signal: ColumnMoments
    # Of the distance, its Euclidean square, disorder and the right label.
    levels: list[ColumnMoments]

    def merge(self, other: "LevelSums") -> "LevelSums":
        merged = [a.merge(b) for a, b in zip(self.levels, other.levels, strict=True)]
        return LevelSums(self.signal.merge(other.signal), merged)


def right_labels(tree: Tree, rows: NumberedRows, node: np.ndarray) -> np.ndarray:
    """Return 1 where the node has the row's label, 0 where not, and NaN for a row without one."""
    if not len(rows.label):
        return np.full(len(node), np.nan)
    return np.where(rows.label >= 0, tree.nodes.label[node] == rows.label, np.nan)


class LevelMeter:
    def __init__(self, searchers: Sequence[Searcher]) -> None:
        """There is one exact searcher for each level that is to be measured."""
        self.searchers = searchers
        self._added = {}  # by level, its own nodes, where they are few beside those that it keeps
        for searcher in searchers[1:]:
            own = searcher.ids[searcher.ids >= searcher.tree.starts[searcher.level - 1]]
            if 2 * len(own) < len(searcher.ids):
                self._added[searcher.level] = NodeIndex(searcher.x, own)

    def _nearest(self, searcher: Searcher, x: np.ndarray, above: Matches | None) -> Matches:
        """A row whose match in the level `above` has no children can only move to an added node."""
        if above is None or searcher.level not in self._added:
            return searcher.nearest(x, 1)
        found, maps = self._added[searcher.level].nearest(x, 1), searcher.tree.maps
        stays = above.distance <= found.distance
        split = np.flatnonzero(stays & (maps[above.node + 2] > maps[above.node + 1]))
        for column, kept, again in zip(found, above, searcher.nearest(x[split], 1), strict=True):
            column[stays] = kept[stays]
            column[split] = again
        return found

    def sums(self, rows: NumberedRows) -> LevelSums:
        weight, levels, width = rows.weights(), [], rows.x.shape[1]
        # A row with gaps counts as if its unknown cells were as far off as its known ones.
        widened = np.sqrt(width / (width - np.count_nonzero(np.isnan(rows.x), axis=1)))
        found = None
        for searcher in self.searchers:
            found = self._nearest(searcher, rows.x, found)
            node, distance = found.node[:, 0], found.distance[:, 0]
            squared = distance**2
            if searcher.transforms.cosine:  # the SNR is of the nodes as trained, not at length 1
                squared = np.nansum(np.square(rows.x - searcher.tree.nodes.x[node], dtype=float), 1)
            columns = (
                searcher.transforms.distances(distance * widened, rows.x),
                squared * widened**2,
                topographic_errors(searcher.tree, rows.x, node, searcher.x),
                right_labels(searcher.tree, rows, node),
            )
            levels.append(ColumnMoments(np.column_stack(columns), weight, np.zeros(len(columns))))
        return LevelSums(ColumnMoments(rows.x, weight, np.zeros(width)), levels)

    def lines(self, name: str, total: LevelSums) -> list[Line]:
        """Return a line for each level. `name` says which rows these were."""
        lines, signal = [], total.signal
        # Eq. 5, widened as the errors are.
        power = float(signal.squares.sum() / signal.known.mean())
        for searcher, moments in zip(self.searchers, total.levels, strict=True):
            mqe, squared, broken, accuracy = moments.mean.tolist()
            spread = float(moments.variance[0])
            line = {"level": searcher.level, "rows": name, "nodes": len(searcher.ids), "mqe": mqe}
            line["snr_db"] = snr_db(power, squared)
            line |= {"stdqe": spread**0.5, "topographic_error": broken}
            lines.append(line | {"accuracy": accuracy} if moments.known[3] else line)
        return lines
