"""What a plot is asked to show."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.routing import route
from hisosom_cli.model import Model
from hisosom_cli.neighbors.random import pick
from hisosom_cli.streams.rows import NumberedRows
from hisosom_cli.views.grid import MapGrid
from hisosom_cli.views.metrics import MetricLines

MOST_POINTS = 5000  # more rows would hide the mesh over them


def grid_below(model: Model, node: int | None) -> MapGrid:
    """Return the child map of `node`, or the root map."""
    tree = model.tree
    if node is None:
        return MapGrid.of(model)
    if node >= len(tree.nodes.x):
        raise InputError(f"--node is {node}, but the model's ids end at {len(tree.nodes.x) - 1}.")
    if not tree.children(node):
        above = tree.nodes.parent[node]
        remedy = f"give --node {above}" if above >= 0 else "leave out --node"
        raise InputError(f"Node {node} has no child map. For the map that it is in, {remedy}.")
    return MapGrid.of(model, node)


@dataclass(frozen=True)
class PlotRequest:
    """The map to draw, and the options of `plot`."""

    grid: MapGrid
    metrics: MetricLines
    training_rows: Callable[[], Iterable[NumberedRows]]  # scaled; none where the run is not at hand
    columns: Sequence[int] = ()
    angle: tuple[float, float] | None = None  # elevation and azimuth of a 3-D view
    anomalies: bool = False  # images are drawn less the rows' mean

    @property
    def model(self) -> Model:
        return self.grid.model

    @cached_property
    def sample(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Some of the map's training rows, and their places in the embedding if those are known."""
        anchors, seed = self.model.anchors, 0
        tree, parent, level = self.model.tree, self.grid.parent, self.grid.level
        if anchors and parent < 0:
            drawn = pick(len(anchors.x), min(len(anchors.x), MOST_POINTS), seed)
            return anchors.x[drawn], anchors.y[drawn]
        hits = tree.nodes.hits[parent] if parent >= 0 else self.model.data.rows.train
        parts, share = [tree.nodes.x[:0]], min(1.0, MOST_POINTS / max(1, hits))
        for rows in self.training_rows():
            x = rows.x[pick(len(rows.x), max(1, round(share * len(rows.x))), seed)]
            if parent >= 0:
                x = x[route(x, tree.nodes.x, tree.maps, tree.starts[:level])[-1] == parent]
            parts.append(x[~np.isnan(x).all(axis=1)])
        x = np.concatenate(parts)
        if np.isnan(x).any():  # unknown cells are drawn as the row's nearest node has them
            nodes, ends = tree.nodes.x[self.grid.ids], np.array([0, len(self.grid.ids)])
            x = np.where(np.isnan(x), nodes[route(x, nodes, ends, ends)[0]], x)
        return x, None
