"""Panels on the lattice: the U-matrix, hits, labels, component planes and the whole tree."""

import textwrap

import numpy as np

from hisosom_cli.views.colours import RAMPS
from hisosom_cli.views.columns import column_values
from hisosom_cli.views.grid import children_of
from hisosom_cli.views.plots import cells
from hisosom_cli.views.plots.cells import SMALL_CELL, Colouring, MapAxes
from hisosom_cli.views.plots.mesh import principal_axes
from hisosom_cli.views.plots.panel import Panel, colour_scale
from hisosom_cli.views.plots.request import PlotRequest
from hisosom_cli.views.plots.style import INK
from hisosom_cli.views.text import format_compact, format_count, shorten

PALE = 0.25  # a colour that lies behind others is this faint, so that they stand out


def _pale(fills: np.ndarray) -> np.ndarray:
    return PALE * fills + (1 - PALE)


def draw_umatrix(request: PlotRequest, panel: Panel) -> None:
    panel.head("U-matrix", "Distance between neighbouring nodes; dark is far")
    drawn, (places, heights) = MapAxes(panel, request.grid), request.grid.umatrix()
    # Not weighted: the borders between clusters, which it is there to show, hold few rows.
    fills, legend = cells.by_value(heights, None, "distance")
    drawn.draw_cells(places, fills, 0.5, seams=False)
    if drawn.inches > SMALL_CELL:
        drawn.draw_cells(request.grid.places, (INK, 0.55), 0.07, seams=False)
    if len(request.grid.edges):
        legend(panel)


def draw_hits(request: PlotRequest, panel: Panel) -> None:
    panel.head("Hits", "Training rows at each node")
    drawn, count = MapAxes(panel, request.grid), request.model.tree.nodes.hits[request.grid.ids]
    scale = colour_scale(RAMPS["count"], 0, max(1, count.max()))
    fills = scale.to_rgba(np.where(count > 0, count, np.nan))
    drawn.draw_cells(request.grid.places, fills)
    drawn.write_captions([format_compact(rows) for rows in count], fills)
    panel.colour_bar(scale, count, whole=True)


def draw_labels(request: PlotRequest, panel: Panel) -> None:
    panel.head("Labels", "Each node's majority label; a smaller cell is a smaller majority")
    grid, nodes = request.grid, request.model.tree.nodes
    drawn, (fills, legend) = MapAxes(panel, grid), cells.by_label(request.model, grid.ids)
    share = np.where(nodes.hits[grid.ids] > 0, np.nan_to_num(nodes.share[grid.ids]), 0)
    drawn.draw_cells(grid.places, _pale(fills))
    drawn.draw_cells(grid.places, fills, np.sqrt(share))
    names = request.model.describe(grid.ids).label_text
    lines = {name: textwrap.fill(shorten(name, 26), 11) for name in set(names)}
    drawn.write_captions(
        [lines[name] for name in names], np.where(share[:, None] > 0.2, fills, 1.0)
    )
    legend(panel)


def draw_component(column: int, values: np.ndarray, request: PlotRequest, panel: Panel) -> None:
    panel.head(request.model.columns[column])
    fills, legend = cells.by_column(request.model, request.grid.ids, column, values)
    MapAxes(panel, request.grid).draw_cells(request.grid.places, fills)
    legend(panel)


def _colour_layout(request: PlotRequest, ids: np.ndarray) -> tuple[str, Colouring]:
    model = request.model
    if request.columns:
        values = column_values(model, ids, list(request.columns))[:, 0]
        column = request.columns[0]
        return model.columns[column], cells.by_column(model, ids, column, values)
    if model.data.labels:
        return "majority label", cells.by_label(model, ids)
    if model.clusters is not None:
        return "cluster", cells.by_cluster(model, ids)
    x = model.tree.nodes.x
    centre, axes = principal_axes(x[request.grid.ids])
    values = (x @ axes[:, 0].astype(x.dtype))[ids] - centre @ axes[:, 0]
    return "the first principal axis", cells.by_value(values, model.tree.nodes.mass[ids])


def draw_layout(request: PlotRequest, panel: Panel) -> None:
    """Draw the map and every level below it. Cells move with their ancestor if it is wrapped."""
    model, grid = request.model, request.grid.as_in_layout()
    tree, layout = model.tree, model.layout
    ids, top = grid.ids, grid.level - 1
    for _ in range(grid.level, tree.depth):
        ids = np.union1d(ids, children_of(tree, ids)[0])
    unit, level = layout.width[grid.ids[0]], tree.level_of(ids)
    ancestor = np.searchsorted(grid.ids, tree.paths(ids)[:, top])
    places = grid.places[ancestor] + (layout.place[ids] - layout.place[grid.ids[ancestor]]) / unit
    name, (fills, legend) = _colour_layout(request, ids)
    size = f"{format_count(len(ids), 'node')} in {format_count(level.max() - top, 'level')}"
    panel.head("Layout", f"{size}, each map inside its parent's cell; coloured by {name}")
    fills = np.where(np.diff(tree.maps)[ids + 1, None] > 0, _pale(fills), fills)
    drawn = MapAxes(panel, grid)
    for at in np.unique(level):
        here, hexagonal = level == at, model.levels[at - 1].hexagonal
        drawn.draw_cells(places[here], fills[here], layout.width[ids[here]] / unit, hexagonal)
    legend(panel)
