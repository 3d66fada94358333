"""What a plot is asked to show."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from hisosom_cli.analysis.validation import Columns, chosen_columns
from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.routing import route
from hisosom_cli.io.inputs import TableInput
from hisosom_cli.model import Input, Model
from hisosom_cli.neighbors.random import pick
from hisosom_cli.streams.rows import NumberedRows
from hisosom_cli.views.grid import MapGrid
from hisosom_cli.views.metrics import MetricLines, routed_metrics
from hisosom_cli.views.rows import PlacedRows, place_rows

MOST_POINTS = 5000  # more rows would hide the mesh over them


def grid_below(model: Model, node: int | None) -> MapGrid:
    """Return the child map of `node`, or the root map."""
    tree = model.tree
    if node is None:
        return MapGrid.of(model)
    if not 0 <= node < len(tree.nodes.x):
        last = len(tree.nodes.x) - 1
        raise InputError(f"node= is {node}, but the model's ids end at {last}.", "node=")
    if not tree.children(node):
        above = tree.nodes.parent[node]
        remedy = f"set node= to {above}" if above >= 0 else "leave out node="
        message = f"Node {node} has no child map. For the map that it is in, {remedy}."
        raise InputError(message, "node=")
    return MapGrid.of(model, node)


@dataclass(frozen=True)
class PlotRequest:
    """The map to draw, and the options of `plot`."""

    kind: str
    grid: MapGrid
    metrics: MetricLines
    training_rows: Callable[[], Iterable[NumberedRows]]  # scaled; none where the run is not at hand
    summary_rows: Callable[[], Input | None]  # for the heat map; None where there are none
    columns: Sequence[int]
    angle: tuple[float, float] | None  # the elevation and azimuth of a 3-D view
    anomalies: bool  # whether images are drawn less the rows' mean
    rows: PlacedRows | None  # to draw as points
    colour_by: list[str]  # the column of those rows that was asked for

    @classmethod
    def of(
        cls,
        model: Model,
        kind: str | None = None,
        rows: TableInput | None = None,
        *,
        text: str | None = None,
        columns: Columns = (),
        node: int | None = None,
        angle: tuple[float, float] | None = None,
        anomalies: bool = False,
        metrics: MetricLines | None = None,
        training_rows: Callable[[], Iterable[NumberedRows]] = tuple,
        summary_rows: Callable[[], Input | None] = lambda: None,
    ) -> "PlotRequest":
        """Take the options as the user gave them. Without a `kind`, they imply one."""
        implied = "images" if anomalies else "components" if columns else "overview"
        kind, grid = kind or ("layout" if rows or text else implied), grid_below(model, node)
        if rows and kind == "clusters":
            summary_rows, rows = partial(replace, rows), None
        if (rows or text) and kind != "layout":
            raise InputError(
                f"Only the kind layout draws rows, and this is {kind}. Leave them out."
            )
        colour_by = [str(name) for name in np.atleast_1d(columns)] if rows else []
        return cls(
            kind,
            grid,
            metrics or routed_metrics(model),
            training_rows,
            summary_rows,
            [] if rows else chosen_columns(model.data, columns, "columns="),
            angle,
            anomalies,
            place_rows(model, rows, colour_by, text),
            colour_by,
        )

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
