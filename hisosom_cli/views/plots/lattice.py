"""Panels on the lattice: the U-matrix, hits, labels, component planes and the whole tree."""

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hisosom_cli.views.colours import RAMPS
from hisosom_cli.views.columns import column_values
from hisosom_cli.views.grid import Grid, children_of
from hisosom_cli.views.plots import cells
from hisosom_cli.views.plots.cells import SMALL_CELL, Colouring, MapAxes
from hisosom_cli.views.plots.mesh import principal_axes
from hisosom_cli.views.plots.panel import Panel, colour_scale
from hisosom_cli.views.plots.request import Request
from hisosom_cli.views.plots.style import INK
from hisosom_cli.views.text import clipped, compact, counted

PALE = 0.25  # the strength of a colour that lies behind others


def _pale(fills: np.ndarray) -> np.ndarray:
    return PALE * fills + (1 - PALE)


def umatrix(request: Request, panel: Panel) -> None:
    panel.head("U-matrix", "Distance between neighbouring nodes; dark is far")
    drawn, (places, heights) = MapAxes(panel, request.grid), request.grid.umatrix()
    # Not weighted: the borders between clusters, which it is there to show, hold few rows.
    fills, legend = cells.by_value(heights, None, "distance")
    drawn.cells(places, fills, 0.5, seams=False)
    if drawn.inches > SMALL_CELL:
        drawn.cells(request.grid.places, (INK, 0.55), 0.07, seams=False)
    if len(request.grid.edges):
        legend(panel)


def hits(request: Request, panel: Panel) -> None:
    panel.head("Hits", "Training rows at each node")
    drawn, count = MapAxes(panel, request.grid), request.model.tree.nodes.hits[request.grid.ids]
    scale = colour_scale(RAMPS["count"], 0, max(1, count.max()))
    fills = scale.to_rgba(np.where(count > 0, count, np.nan))
    drawn.cells(request.grid.places, fills)
    drawn.captions([compact(rows) for rows in count], fills)
    panel.colour_bar(scale, count, whole=True)


def labels(request: Request, panel: Panel) -> None:
    panel.head("Labels", "Each node's majority label; a smaller cell is a smaller majority")
    grid, nodes = request.grid, request.model.tree.nodes
    drawn, (fills, legend) = MapAxes(panel, grid), cells.by_label(request.model, grid.ids)
    share = np.where(nodes.hits[grid.ids] > 0, np.nan_to_num(nodes.share[grid.ids]), 0)
    drawn.cells(grid.places, _pale(fills))
    drawn.cells(grid.places, fills, np.sqrt(share))
    names = request.model.describe(grid.ids).label_text
    lines = {name: textwrap.fill(clipped(name, 26), 11) for name in set(names)}
    drawn.captions([lines[name] for name in names], np.where(share[:, None] > 0.2, fills, 1.0))
    legend(panel)


def component(request: Request, column: int, values: np.ndarray, panel: Panel) -> None:
    panel.head(request.model.columns[column])
    fills, legend = cells.by_column(request.model, request.grid.ids, column, values)
    MapAxes(panel, request.grid).cells(request.grid.places, fills)
    legend(panel)


class _Nested(NamedTuple):
    """The nodes of one level that lie inside a map's cells."""

    ids: np.ndarray
    places: np.ndarray
    widths: np.ndarray
    hexagonal: bool


def _nested(grid: Grid) -> Iterator[_Nested]:
    """The map, then each level below it. Cells move with their ancestor if the map is wrapped."""
    tree, layout = grid.model.tree, grid.model.layout
    ids, unit = grid.ids, layout.width[grid.ids[0]]
    shift = grid.places - layout.place[ids] / unit
    for facts in grid.model.levels[grid.level - 1 :]:
        if len(ids):
            places = layout.place[ids] / unit + shift
            yield _Nested(ids, places, layout.width[ids] / unit, facts.hexagonal)
        ids, sizes = children_of(tree, ids)
        shift = shift.repeat(sizes, axis=0)


def _layout_colouring(request: Request, ids: np.ndarray) -> tuple[str, Colouring]:
    model = request.model
    if request.columns:
        values = column_values(model, ids, list(request.columns))[:, 0]
        column = request.columns[0]
        return model.columns[column], cells.by_column(model, ids, column, values)
    if model.data.labels:
        return "majority label", cells.by_label(model, ids)
    if model.clusters is not None:
        return "cluster", cells.by_cluster(model, model.clusters, ids)
    x = model.tree.nodes.x
    centre, axes = principal_axes(x[request.grid.ids])
    values = (x @ axes[:, 0].astype(x.dtype))[ids] - centre @ axes[:, 0]
    return "the first principal axis", cells.by_value(values, model.tree.nodes.mass[ids])


def layout(request: Request, panel: Panel) -> None:
    grid, maps = request.grid.as_in_layout(), request.model.tree.maps
    levels = list(_nested(grid))
    ids = np.concatenate([level.ids for level in levels])
    name, (fills, legend) = _layout_colouring(request, ids)
    size = f"{counted(len(ids), 'node')} in {counted(len(levels), 'level')}"
    panel.head("Layout", f"{size}, each map inside its parent's cell; coloured by {name}")
    fills = np.where((maps[ids + 2] > maps[ids + 1])[:, None], _pale(fills), fills)
    drawn = MapAxes(panel, grid)
    for level in levels:
        own, fills = np.split(fills, [len(level.ids)])
        drawn.cells(level.places, own, level.widths, level.hexagonal)
    legend(panel)
