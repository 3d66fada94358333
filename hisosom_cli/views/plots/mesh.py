"""The map's mesh over its data: in the input space (the paper's Tables 1 and 3), or embedded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgba
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from hisosom_cli.neighbors.axes import main_subspace, with_positive_peaks
from hisosom_cli.views.columns import categories
from hisosom_cli.views.plots.cells import MOST_SHAPES, by_label
from hisosom_cli.views.plots.panel import FOOT, Panel
from hisosom_cli.views.plots.request import Request
from hisosom_cli.views.plots.style import EMPTY, INK, LINE
from hisosom_cli.views.text import clipped, counted

STRETCHED = 3.0  # an edge this many times the median crosses a gap, and is drawn faintly
PCA_POINTS = 1000  # are enough to find two principal axes
PCA_AXES, PCA_STEPS = 16, 6  # spare axes make the first two converge in a few steps
ROW_COLOUR = "#8fa3c4"


class Projection(NamedTuple):
    nodes: np.ndarray  # (nodes, 1 to 3)
    rows: np.ndarray
    names: Sequence[str]
    same_units: bool


def principal_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the points' centre, and the axes (width, 2) along which they vary most."""
    some = points[:: -(-len(points) // PCA_POINTS)].astype(np.float64)
    centre = some.mean(axis=0)
    some -= centre
    basis = main_subspace(some, PCA_AXES, steps=PCA_STEPS)
    turn = np.linalg.eigh((scores := some @ basis).T @ scores)[1]
    return centre, with_positive_peaks(basis @ turn[:, :-3:-1])


def _projection(request: Request) -> Projection:
    """On up to three of the user's columns, or else on the nodes' first two principal axes."""
    model, rows = request.model, request.sample.x
    nodes = model.tree.nodes.x[request.grid.ids]
    columns = list(request.columns or range(len(model.columns)))
    if len(columns) > 3 or any(categories(model, column) for column in columns):
        # Fewer than three nodes span no plane, so then the rows help.
        centre, axes = principal_axes(nodes if len(nodes) > 2 else np.concatenate([nodes, rows]))
        names = ["First principal axis", "Second principal axis"][: axes.shape[1]]
        return Projection((nodes - centre) @ axes, (rows - centre) @ axes, names, True)
    nodes, rows = (model.transforms.invert(x, columns) for x in (nodes, rows))
    spans = np.ptp(np.concatenate([nodes, rows]), axis=0)
    alike = model.transforms.same_units(columns) and spans.max() < 10 * spans.min()
    return Projection(nodes, rows, [clipped(model.columns[at], 32) for at in columns], alike)


def _row_style(request: Request, count: int, zoom: float) -> dict[str, Any]:
    """Rows are tinted along the embedding's first axis, unless colours stand for labels."""
    y = request.sample.y
    style = {"s": zoom * np.clip(9000 / max(1, count), 3, 14), "linewidths": 0, "rasterized": True}
    if y is None or request.model.data.labels:
        return style | {"color": ROW_COLOUR, "alpha": 0.45}
    return style | {"c": colormaps["turbo"](0.08 + 0.84 * Normalize()(y[:, 0])), "alpha": 0.6}


def _mesh_styles(request: Request, zoom: float) -> tuple[dict[str, Any], dict[str, Any]]:
    """Of the edges and of the nodes."""
    grid = request.grid
    lengths, weight = grid.edge_lengths, min(1.0, (100 / len(grid.ids)) ** 0.3) * zoom**0.5
    colours = np.tile(to_rgba(INK, 0.35 if request.model.data.labels else 0.7), (len(lengths), 1))
    if len(lengths):
        colours[lengths > STRETCHED * np.median(lengths), 3] = 0.12
    edges = {"colors": colours, "linewidths": 0.7 * weight}
    nodes: dict[str, Any] = {"s": 9 * weight**2, "color": INK, "linewidths": 0}
    if request.model.data.labels:
        nodes = {"s": 34 * weight**2, "c": by_label(request.model, grid.ids).fills}
        nodes |= {"edgecolors": "white", "linewidths": 0.5 * weight}
    shared = {"rasterized": len(grid.ids) > MOST_SHAPES}
    return edges | shared | {"zorder": 2}, nodes | shared | {"zorder": 3}


def _on_a_line(request: Request, panel: Panel, projection: Projection) -> None:
    """With one axis, the rows are a histogram and the nodes lie below it."""
    axes = panel.chart()
    top = 1.0
    if len(projection.rows):
        values = projection.rows[:, 0]
        reach = np.ptp(values) * 1e-3 or abs(values[0]) / 10 or 1.0
        bins = np.linspace(values.min() - reach, values.max() + reach, 41)
        top = np.max(axes.hist(values, list(bins), color=ROW_COLOUR, rwidth=0.9)[0])
    nodes = _mesh_styles(request, 2.0)[1]
    axes.scatter(projection.nodes[:, 0], np.full(len(projection.nodes), -0.04 * top), **nodes)
    axes.locator_params(nbins=5)
    axes.set(xlabel=projection.names[0], ylabel="Rows", ylim=(-0.08 * top, 1.05 * top))


def _in_a_plane(request: Request, panel: Panel, projection: Projection) -> None:
    axes, zoom = panel.chart(), panel.width / 4.4
    edges, nodes = _mesh_styles(request, zoom)
    axes.scatter(*projection.rows.T, **_row_style(request, len(projection.rows), zoom))
    axes.add_collection(LineCollection(list(projection.nodes[request.grid.edges]), **edges))
    axes.scatter(projection.nodes[:, 0], projection.nodes[:, 1], **nodes)
    axes.set(xlabel=projection.names[0], ylabel=projection.names[1])
    axes.locator_params(nbins=5)
    if projection.same_units:
        axes.set_aspect("equal", "datalim")


def _in_space(request: Request, panel: Panel, projection: Projection) -> None:
    box = 0, 0.25 - FOOT, panel.width, panel.height + FOOT - 0.25
    axes = panel.axes(*box, projection="3d", computed_zorder=False, facecolor="none")
    zoom = panel.width / 4.4
    edges, nodes = _mesh_styles(request, 0.7 * zoom)
    axes.scatter(
        *projection.rows.T,
        depthshade=False,
        **_row_style(request, len(projection.rows), 0.8 * zoom),
    )
    if len(request.grid.edges):
        axes.add_collection(Line3DCollection(projection.nodes[request.grid.edges], **edges))
    axes.scatter(*projection.nodes.T, depthshade=False, **nodes)
    spans = np.ptp(np.concatenate([projection.nodes, projection.rows]), axis=0)
    axes.set_box_aspect(spans if projection.same_units else (1, 1, 1), zoom=0.97)
    axes.view_init(*request.angle or (62, -60))
    for axis, name, span in zip(
        (axes.xaxis, axes.yaxis, axes.zaxis), projection.names, spans, strict=True
    ):
        short = projection.same_units and span < spans.max() / 2
        axis.set_pane_color(to_rgba(EMPTY, 0.35))
        axis.set_major_locator(MaxNLocator(1 if short else 3, min_n_ticks=1 if short else 2))
        axis.set_tick_params(pad=-1)
        axis.set_label_text(name)
        axis.labelpad = -2
        axis.line.set_color(LINE)


def _draw(request: Request, panel: Panel, projection: Projection) -> None:
    (_on_a_line, _in_a_plane, _in_space)[len(projection.names) - 1](request, panel, projection)


def mesh(request: Request, panel: Panel) -> None:
    projection = _projection(request)
    rows = (
        f"over {counted(len(projection.rows), 'training row')}" if len(projection.rows) else "alone"
    )
    panel.head("Mesh", f"The nodes and their lattice, {rows}")
    _draw(request, panel, projection)


def embedding(request: Request, panel: Panel) -> None:
    dim, rows = request.model.embedding.dim, request.sample.y
    shown = min(dim, 2)
    about = f"the first 2 of {dim} dimensions" if dim > 2 else counted(dim, "dimension")
    panel.head("Embedding", f"The data unrolled by Isomap: {about}")
    nodes = request.model.tree.nodes.y[request.grid.ids, :shown]
    rows = nodes[:0] if rows is None else rows[:, :shown]
    _draw(request, panel, Projection(nodes, rows, ["y0", "y1"][:shown], True))
