"""The map's mesh over its data: in the input space (the paper's Tables 1 and 3), or embedded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize, to_rgba
from matplotlib.ticker import MaxNLocator

from hisosom_cli.neighbors.axes import main_subspace, with_positive_peaks
from hisosom_cli.views.columns import categories
from hisosom_cli.views.plots.cells import MOST_SHAPES, by_label
from hisosom_cli.views.plots.panel import FOOT, Panel
from hisosom_cli.views.plots.request import PlotRequest
from hisosom_cli.views.plots.style import EMPTY, INK, LINE
from hisosom_cli.views.text import format_count, shorten

STRETCHED = 3.0  # an edge this many times the median crosses a gap, and is drawn faintly
PCA_POINTS = 1000  # this many are enough to find two principal axes
PCA_AXES, PCA_STEPS = 16, 6  # spare axes make the first two converge in a few steps
ROW_COLOUR = "#8fa3c4"  # quiet, so that the nodes' colours stand out


class MeshPoints(NamedTuple):
    """A map's nodes and some of its rows, on one to three named axes."""

    nodes: np.ndarray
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


def _project(request: PlotRequest) -> MeshPoints:
    """Project on up to three of the user's columns, or else on the nodes' principal plane."""
    model, (rows, _) = request.model, request.sample
    nodes = model.tree.nodes.x[request.grid.ids]
    columns = list(request.columns or range(len(model.columns)))
    if len(columns) > 3 or any(categories(model, column) for column in columns):
        # Fewer than three nodes span no plane, so then the rows help.
        centre, axes = principal_axes(nodes if len(nodes) > 2 else np.concatenate([nodes, rows]))
        names = ["First principal axis", "Second principal axis"][: axes.shape[1]]
        return MeshPoints((nodes - centre) @ axes, (rows - centre) @ axes, names, True)
    nodes, rows = (model.transforms.invert(x, columns) for x in (nodes, rows))
    spans = np.ptp(np.concatenate([nodes, rows]), axis=0)
    alike = model.transforms.same_units(columns) and spans.max() < 10 * spans.min()
    return MeshPoints(nodes, rows, [shorten(model.columns[at], 32) for at in columns], alike)


def _draw_rows(request: PlotRequest, axes: Any, rows: np.ndarray, zoom: float) -> None:
    """Tint the rows along the embedding's first axis, unless colours stand for labels."""
    _, y = request.sample
    style: dict[str, Any] = {"color": ROW_COLOUR, "alpha": 0.45}
    if y is not None and not request.model.data.labels:
        style = {"c": colormaps["turbo"](0.08 + 0.84 * Normalize()(y[:, 0])), "alpha": 0.6}
    size = zoom * np.clip(9000 / max(1, len(rows)), 3, 14)
    axes.scatter(*rows.T, s=size, linewidths=0, rasterized=True, **style)


def _draw_lattice(request: PlotRequest, axes: Any, nodes: np.ndarray, zoom: float) -> None:
    """Draw the edges and the nodes, in a plane or in space."""
    grid, labelled = request.grid, bool(request.model.data.labels)
    weight, many = min(1.0, (100 / len(nodes)) ** 0.3) * zoom**0.5, len(nodes) > MOST_SHAPES
    stretched = grid.edge_lengths > STRETCHED * np.median(grid.edge_lengths.tolist() or [0])
    for chosen, alpha in (stretched, 0.12), (~stretched, 0.35 if labelled else 0.7):
        # A NaN after each edge lifts the pen, so that one line draws them all.
        ends = np.insert(nodes[grid.edges[chosen]], 2, np.nan, axis=1).reshape(-1, nodes.shape[1])
        axes.plot(*ends.T, color=INK, alpha=alpha, lw=0.7 * weight, zorder=2, rasterized=many)
    style: dict[str, Any] = {"s": 9 * weight**2, "color": INK, "lw": 0}
    if labelled:
        fills = by_label(request.model, grid.ids).fills
        style = {"s": 34 * weight**2, "c": fills, "edgecolors": "white", "lw": 0.5 * weight}
    axes.scatter(*nodes.T, alpha=1, zorder=3, rasterized=many, **style)


def _draw_on_a_line(request: PlotRequest, panel: Panel, points: MeshPoints) -> None:
    """Draw the rows as a histogram, with the nodes below it."""
    axes = panel.chart()
    counts = axes.hist(points.rows[:, 0], 40, color=ROW_COLOUR, rwidth=0.9)[0]
    below = -0.04 * max(1, np.max(counts))
    _draw_lattice(request, axes, np.insert(points.nodes, 1, below, axis=1), 2.0)
    axes.set(xlabel=points.names[0], ylabel="Rows", ylim=(2 * below, None))


def _draw_in_a_plane(request: PlotRequest, panel: Panel, points: MeshPoints) -> None:
    axes, zoom = panel.chart(), panel.width / 4.4
    _draw_rows(request, axes, points.rows, zoom)
    _draw_lattice(request, axes, points.nodes, zoom)
    axes.set(xlabel=points.names[0], ylabel=points.names[1])
    axes.set_aspect("equal" if points.same_units else "auto", "datalim")


def _draw_in_space(request: PlotRequest, panel: Panel, points: MeshPoints) -> None:
    box = 0, 0.25 - FOOT, panel.width, panel.height + FOOT - 0.25
    axes = panel.axes(*box, projection="3d", computed_zorder=False, facecolor="none")
    _draw_rows(request, axes, points.rows, panel.width / 5.5)
    _draw_lattice(request, axes, points.nodes, panel.width / 6.3)
    for dots in axes.collections:
        dots.set_depthshade(False)
    spans = np.ptp(np.concatenate([points.nodes, points.rows]), axis=0)
    axes.set_box_aspect(spans if points.same_units else (1, 1, 1), zoom=0.97)
    axes.view_init(*request.angle or (62, -60))
    for axis, name, span in zip(
        (axes.xaxis, axes.yaxis, axes.zaxis), points.names, spans, strict=True
    ):
        short = points.same_units and span < spans.max() / 2
        axis.set_pane_color(to_rgba(EMPTY, 0.35))
        axis.set_major_locator(MaxNLocator(1 if short else 3, min_n_ticks=1 if short else 2))
        axis.set_tick_params(pad=-1)
        axis.set_label_text(name)
        axis.labelpad = -2
        axis.line.set_color(LINE)


_BY_DIMENSION = {1: _draw_on_a_line, 2: _draw_in_a_plane, 3: _draw_in_space}


def draw_mesh(request: PlotRequest, panel: Panel) -> None:
    """Draw the lattice over the training rows, in the input space."""
    points = _project(request)
    rows = f"over {format_count(len(points.rows), 'training row')}" if len(points.rows) else "alone"
    panel.head("Mesh", f"The nodes and their lattice, {rows}")
    _BY_DIMENSION[len(points.names)](request, panel, points)


def draw_embedding(request: PlotRequest, panel: Panel) -> None:
    """Draw the lattice over the training rows, in Isomap's first two dimensions."""
    dim, (_, rows) = request.model.embedding.dim, request.sample
    shown = min(dim, 2)
    about = f"the first 2 of {dim} dimensions" if dim > 2 else format_count(dim, "dimension")
    panel.head("Embedding", f"The data unrolled by Isomap: {about}")
    nodes = request.model.tree.nodes.y[request.grid.ids, :shown]
    rows = nodes[:0] if rows is None else rows[:, :shown]
    _BY_DIMENSION[shown](request, panel, MeshPoints(nodes, rows, ["y0", "y1"][:shown], True))
