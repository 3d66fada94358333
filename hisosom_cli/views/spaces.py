"""The map's mesh over its data: in the input space (the paper's Tables 1 and 3), or embedded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgba
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d.art3d import Line3DCollection
from scipy.linalg import eigh

from hisosom_cli.views.cells import MOST_SHAPES, label_fills
from hisosom_cli.views.panel import FOOT, Panel
from hisosom_cli.views.scene import Scene
from hisosom_cli.views.style import EMPTY, INK, LINE
from hisosom_cli.views.wording import clipped, counted

STRETCHED = 3.0  # an edge this many times the median crosses a gap, and is drawn faintly
PCA_NODES = 1000
ROW_COLOUR = "#8fa3c4"


class Projection(NamedTuple):
    nodes: np.ndarray  # (nodes, 1 to 3)
    rows: np.ndarray
    names: Sequence[str]
    same_units: bool


def _principal(nodes: np.ndarray, rows: np.ndarray) -> Projection:
    """On the two axes along which the nodes vary most, so that no rows are needed."""
    some = nodes[:: -(-len(nodes) // PCA_NODES)].astype(np.float64)
    centre = some.mean(axis=0)
    some -= centre
    if len(some) < 3 and len(rows):  # too few to span a plane
        some = np.concatenate([some, rows[:: -(-len(rows) // PCA_NODES)] - centre])
    # The Gram matrix is small however wide the rows are.
    count = len(some)
    mixes = eigh(some @ some.T, subset_by_index=(max(0, count - 2), count - 1))[1][:, ::-1]
    axes = np.linalg.qr(np.pad(some.T @ mixes, ((0, 0), (0, 2 - mixes.shape[1]))))[0]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    nodes, rows = (nodes - centre) @ axes, (rows - centre) @ axes
    return Projection(nodes, rows, ["First principal axis", "Second principal axis"], True)


def _projection(scene: Scene) -> Projection:
    model, rows = scene.model, scene.sample[0]
    names, nodes = model.schema.names, model.tree.nodes.x[scene.sheet.ids]
    columns = list(scene.columns if 0 < len(scene.columns) <= 3 else range(len(names)))
    if len(columns) > 3:
        return _principal(nodes, rows)
    nodes, rows = (model.transforms.invert(x)[:, columns] for x in (nodes, rows))
    spans = np.ptp(np.concatenate([nodes, rows]), axis=0)
    alike = np.ptp(model.transforms.factor[columns]) == 0 and spans.max() < 10 * spans.min()
    return Projection(nodes, rows, [clipped(names[column], 32) for column in columns], alike)


def _row_style(scene: Scene, count: int, zoom: float) -> dict[str, Any]:
    """Rows are tinted along the embedding's first axis, unless colours stand for labels."""
    y = scene.sample[1]
    style = {"s": zoom * np.clip(9000 / max(1, count), 3, 14), "linewidths": 0, "rasterized": True}
    if y is None or scene.model.data.labels:
        return style | {"color": ROW_COLOUR, "alpha": 0.45}
    return style | {"c": colormaps["turbo"](0.08 + 0.84 * Normalize()(y[:, 0])), "alpha": 0.6}


def _mesh_styles(scene: Scene, zoom: float) -> tuple[dict[str, Any], dict[str, Any]]:
    """Of the edges and of the nodes."""
    sheet = scene.sheet
    lengths, weight = sheet.edge_lengths, min(1.0, (100 / len(sheet.ids)) ** 0.3) * zoom**0.5
    colours = np.tile(to_rgba(INK, 0.35 if scene.model.data.labels else 0.7), (len(lengths), 1))
    if len(lengths):
        colours[lengths > STRETCHED * np.median(lengths), 3] = 0.12
    edges = {"colors": colours, "linewidths": 0.7 * weight}
    nodes: dict[str, Any] = {"s": 9 * weight**2, "color": INK, "linewidths": 0}
    if scene.model.data.labels:
        nodes = {"s": 34 * weight**2, "c": label_fills(scene)}
        nodes |= {"edgecolors": "white", "linewidths": 0.5 * weight}
    shared = {"rasterized": len(sheet.ids) > MOST_SHAPES}
    return edges | shared | {"zorder": 2}, nodes | shared | {"zorder": 3}


def _on_a_line(scene: Scene, panel: Panel, seen: Projection) -> None:
    """With one axis, the rows are a histogram and the nodes lie below it."""
    axes = panel.chart()
    top = 1.0
    if len(seen.rows):
        values = seen.rows[:, 0]
        reach = np.ptp(values) * 1e-3 or abs(values[0]) / 10 or 1.0
        bins = np.linspace(values.min() - reach, values.max() + reach, 41)
        top = np.max(axes.hist(values, list(bins), color=ROW_COLOUR, rwidth=0.9)[0])
    nodes = _mesh_styles(scene, 2.0)[1]
    axes.scatter(seen.nodes[:, 0], np.full(len(seen.nodes), -0.04 * top), **nodes)
    axes.locator_params(nbins=5)
    axes.set(xlabel=seen.names[0], ylabel="Rows", ylim=(-0.08 * top, 1.05 * top))


def _in_a_plane(scene: Scene, panel: Panel, seen: Projection) -> None:
    axes, zoom = panel.chart(), panel.width / 4.4
    edges, nodes = _mesh_styles(scene, zoom)
    axes.scatter(*seen.rows.T, **_row_style(scene, len(seen.rows), zoom))
    axes.add_collection(LineCollection(list(seen.nodes[scene.sheet.edges]), **edges))
    axes.scatter(seen.nodes[:, 0], seen.nodes[:, 1], **nodes)
    axes.set(xlabel=seen.names[0], ylabel=seen.names[1])
    axes.locator_params(nbins=5)
    if seen.same_units:
        axes.set_aspect("equal", "datalim")


def _in_space(scene: Scene, panel: Panel, seen: Projection) -> None:
    box = 0, 0.25 - FOOT, panel.width, panel.height + FOOT - 0.25
    axes = panel.axes(*box, projection="3d", computed_zorder=False, facecolor="none")
    zoom = panel.width / 4.4
    edges, nodes = _mesh_styles(scene, 0.7 * zoom)
    axes.scatter(*seen.rows.T, depthshade=False, **_row_style(scene, len(seen.rows), 0.8 * zoom))
    if len(scene.sheet.edges):
        axes.add_collection(Line3DCollection(seen.nodes[scene.sheet.edges], **edges))
    axes.scatter(*seen.nodes.T, depthshade=False, **nodes)
    spans = np.ptp(np.concatenate([seen.nodes, seen.rows]), axis=0)
    axes.set_box_aspect(spans if seen.same_units else (1, 1, 1), zoom=0.97)
    axes.view_init(*scene.angle or (62, -60))
    for axis, name, span in zip(
        (axes.xaxis, axes.yaxis, axes.zaxis), seen.names, spans, strict=True
    ):
        short = seen.same_units and span < spans.max() / 2
        axis.set_pane_color(to_rgba(EMPTY, 0.35))
        axis.set_major_locator(MaxNLocator(1 if short else 3, min_n_ticks=1 if short else 2))
        axis.set_tick_params(pad=-1)
        axis.set_label_text(name)
        axis.labelpad = -2
        axis.line.set_color(LINE)


def _draw(scene: Scene, panel: Panel, seen: Projection) -> None:
    (_on_a_line, _in_a_plane, _in_space)[len(seen.names) - 1](scene, panel, seen)


def mesh(scene: Scene, panel: Panel) -> None:
    seen = _projection(scene)
    rows = f"over {counted(len(seen.rows), 'training row')}" if len(seen.rows) else "alone"
    panel.head("Mesh", f"The nodes and their lattice, {rows}")
    _draw(scene, panel, seen)


def embedding(scene: Scene, panel: Panel) -> None:
    dim, rows = scene.model.embedding.dim, scene.sample[1]
    shown = min(dim, 2)
    about = f"the first 2 of {dim} dimensions" if dim > 2 else counted(dim, "dimension")
    panel.head("Embedding", f"The data unrolled by Isomap: {about}")
    nodes = scene.model.tree.nodes.y[scene.sheet.ids, :shown]
    rows = nodes[:0] if rows is None else rows[:, :shown]
    _draw(scene, panel, Projection(nodes, rows, ["y0", "y1"][:shown], True))
