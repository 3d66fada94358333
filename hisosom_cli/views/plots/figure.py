"""The panels of each kind of plot, their arrangement in a figure, and the file."""

import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from hisosom_cli.errors import InputError
from hisosom_cli.io.atomic import replacing
from hisosom_cli.views.clusters import ClusterTable
from hisosom_cli.views.columns import categories, column_values, varied_columns
from hisosom_cli.views.grid import is_ribbon
from hisosom_cli.views.images import ImageFormat
from hisosom_cli.views.plots import cells, charts, clusters, lattice, mesh, mosaic
from hisosom_cli.views.plots.panel import FOOT, HEAD, Painter, Panel, text_width
from hisosom_cli.views.plots.request import Request
from hisosom_cli.views.plots.style import QUIET
from hisosom_cli.views.text import clipped, counted, data_name

USUAL_PLANES = 24
MOST_COLUMNS = {"components": 100, "clusters": 100, "overview": 3, "mesh": 3, "layout": 1}
MARGIN, GUTTER, BANNER = 0.3, 0.4, 0.5  # inches
_OUTLINED = ("overview", "umatrix", "hits", "labels", "components", "layout")
_UNDATED: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Arrangement(NamedTuple):
    """Panels in rows. Sizes are in inches."""

    painters: list[Painter]
    widths: list[float]  # of the bodies in one row
    height: float
    head: float = HEAD
    foot: float = FOOT
    note: str = ""


def _map_height(request: Request, width: float, least: float) -> float:
    across, down = cells.extent(request.grid)
    return width * float(np.clip(down / across, least, 0.9))


def _one_map(paint: Callable[[Request, Panel], None], request: Request) -> Arrangement:
    return Arrangement([partial(paint, request)], [8.0], _map_height(request, 8.0, 0.2))


def _labels(request: Request) -> Arrangement:
    if not request.model.data.labels:
        raise InputError("This model has no labels. Train with data.label set to their column.")
    return _one_map(lattice.labels, request)


def _images(request: Request) -> Arrangement:
    """Wider for many nodes, so that their captions can still be read."""
    if not request.model.schema.image_shape:
        raise InputError(
            "This model's rows are not images. Train with data.image_shape, such as [28, 28]."
        )
    across, down = mosaic.Tiles.of(request.grid, ImageFormat(request.model.schema), 0.15).size
    width = float(np.clip(0.75 * across, 8, 18))
    height = float(np.clip(width * down / across, 1.2, max(9.0, width)))
    return Arrangement([partial(mosaic.images, request)], [width], height)


def _components(request: Request) -> Arrangement:
    model, ids, note = request.model, request.grid.ids, ""
    columns = list(request.columns) or varied_columns(model, ids, USUAL_PLANES)
    count = len(columns)
    if not request.columns and count < len(model.columns):
        note = f"the {count} of {len(model.columns):,} columns that vary most"
    planes = zip(columns, column_values(model, ids, columns).T, strict=True)
    painters: list[Painter] = [partial(lattice.component, request, *plane) for plane in planes]
    across = math.ceil(math.sqrt(count * _map_height(request, 2, 0.3) * 0.8))
    across = count if count <= 3 else math.ceil(count / math.ceil(count / across))
    width = max(2.0, 7.5 / across)
    return Arrangement(painters, [width] * across, _map_height(request, width, 0.2), 0.3, 0.6, note)


def _clusters(request: Request) -> Arrangement:
    model, note = request.model, ""
    if model.clusters is None:
        raise InputError("This model has no clusters. Make them with the command `cluster`.")
    table = ClusterTable.of(model, model.clusters, list(request.columns))
    columns = clusters.telling_columns(table)
    if request.columns and len(table.names) <= MOST_COLUMNS["clusters"]:
        columns = list(range(len(table.names)))
    elif len(columns) < max(len(table.names), len(model.columns)):
        note = f"the {len(columns)} columns that set the clusters apart most"
    painters: list[Painter] = [
        partial(clusters.cluster_map, request, model.clusters),
        partial(clusters.heat_map, table, columns),
    ]
    height = float(np.clip(1.2 + 0.28 * len(table.profiles.share), 4, 12))
    return Arrangement(painters, [4.6, max(4.6, 1 + 0.42 * len(columns))], height, note=note)


def _mesh(request: Request) -> Arrangement:
    return Arrangement([partial(mesh.mesh, request)], [6.4], 5.2)


def _embedding(request: Request) -> Arrangement:
    if not request.embedded:
        raise InputError("This model is a SOM, and has no embedding. Use --kind mesh.")
    both = mesh.embedding, charts.residual_variance
    return Arrangement([partial(paint, request) for paint in both], [5.0] * 2, 3.4)


def _errors(request: Request) -> Arrangement:
    keys = filter(request.metrics.has, charts.CHARTED)
    painters: list[Painter] = [partial(charts.by_level, request, key) for key in keys]
    return Arrangement(painters, [4.2] * (2 if len(painters) == 4 else len(painters)), 2.6)


def _overview(request: Request) -> Arrangement:
    """Up to six panels. Those that only a root map has fill the rows, the most telling first."""
    model, is_root = request.model, request.grid.parent < 0
    on_lattice = [
        *([mosaic.images] if model.schema.image_shape else []),
        *([lattice.labels] if model.data.labels else []),
        *(lattice.umatrix, lattice.hits, mesh.mesh),
    ]
    painters: list[Painter] = [partial(paint, request) for paint in on_lattice]
    if is_root:
        embedded = [mesh.embedding, charts.residual_variance][: 5 - len(painters)]
        painters += [partial(paint, request) for paint in embedded if request.embedded]
        painters.append(partial(charts.by_level, request, "mqe"))
        if len(painters) == 5 and request.metrics.has("snr_db"):
            painters.append(partial(charts.by_level, request, "snr_db"))
    widths = [4.0] * (2 if len(painters) == 4 else 3)
    return Arrangement(painters, widths, _map_height(request, 4.0, 0.68))


_KINDS: dict[str, Callable[[Request], Arrangement]] = {
    "overview": _overview,
    "umatrix": partial(_one_map, lattice.umatrix),
    "hits": partial(_one_map, lattice.hits),
    "labels": _labels,
    "components": _components,
    "images": _images,
    "layout": partial(_one_map, lattice.layout),
    "clusters": _clusters,
    "mesh": _mesh,
    "embedding": _embedding,
    "errors": _errors,
}


def _check_options(request: Request, kind: str) -> None:
    if kind in ("clusters", "embedding", "errors") and request.grid.parent >= 0:
        raise InputError(f"--kind {kind} does not show a child map. Leave out --node.")
    if request.anomalies and kind != "images":
        raise InputError("--anomalies is for images and fields. Use --kind images.")
    count, most = len(request.columns), MOST_COLUMNS.get(kind, 0)
    if count and not most:
        raise InputError(f"--kind {kind} shows no columns. Use --kind components or --kind mesh.")
    if count > most:
        remedy = "Give fewer" + ", or use --kind components" * (most < MOST_COLUMNS["components"])
        raise InputError(
            f"--columns names {count:,} columns, but --kind {kind} shows {most} at most. {remedy}."
        )
    if kind in ("mesh", "overview") and any(categories(request.model, c) for c in request.columns):
        raise InputError("A mesh's axes must be columns of numbers. Use --kind components.")


def _subject(request: Request, kind: str) -> str:
    grid = request.grid
    name = "root map" if grid.parent < 0 else f"map of node {grid.parent}"
    size = grid.thinning or counted(len(grid.ids), "node")
    size += ", wrapped into lines" * is_ribbon(grid.z)
    size += ", clusters outlined" * (grid.clusters is not None and kind in _OUTLINED)
    return f"{name}, level {grid.level} of {request.model.tree.depth}, {size}"


def figure_of(request: Request, kind: str) -> Figure:
    _check_options(request, kind)
    painters, widths, height, head, foot, note = _KINDS[kind](request)
    lefts = list(accumulate((width + GUTTER for width in widths), initial=MARGIN))
    wide, step = lefts[-1] - GUTTER + MARGIN, head + height + foot
    high = BANNER + math.ceil(len(painters) / len(widths)) * step + 0.05
    figure = Figure((wide, high))
    subject = _subject(request, kind) * (kind != "errors")
    parts = clipped(data_name(request.model), 40), subject, note
    banner = "  ·  ".join(filter(None, parts))
    size = min(9.0, (wide - 2 * MARGIN) / text_width(banner, 1))
    figure.text(MARGIN / wide, 1 - 0.32 / high, banner, size=size, color=QUIET)
    for index, paint in enumerate(painters):
        row, column = divmod(index, len(widths))
        bottom = high - BANNER - (row + 1) * step + foot
        paint(Panel(figure, lefts[column], bottom, widths[column], height))
    return figure


def write_plot(path: Path, request: Request, kind: str, dpi: int) -> None:
    figure, form = figure_of(request, kind), path.name.lower().rpartition(".")[2]
    with replacing(path) as partial_path:
        figure.savefig(partial_path, format=form, dpi=dpi, metadata=_UNDATED.get(form))
