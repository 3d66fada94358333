"""The panels of each kind of plot, their arrangement in a figure, and the file."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from io import BytesIO
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from hisosom_cli.errors import InputError
from hisosom_cli.io.atomic import replacing
from hisosom_cli.views.clusters import ClusterTable
from hisosom_cli.views.columns import categories, column_values, varied_columns
from hisosom_cli.views.grid import MapGrid, is_ribbon
from hisosom_cli.views.images import ImageFormat
from hisosom_cli.views.metrics import metrics_in
from hisosom_cli.views.plots import cells, charts, clusters, lattice, mesh, mosaic, points
from hisosom_cli.views.plots.panel import FOOT, HEAD, Panel, text_width
from hisosom_cli.views.plots.request import PlotRequest
from hisosom_cli.views.plots.style import QUIET, drawing
from hisosom_cli.views.text import data_name, format_count, shorten, users_texts

USUAL_PLANES = 24  # as many fill one page
# A figure with over 100 planes or columns could not be read.
MOST_COLUMNS = {"components": 100, "clusters": 100, "overview": 3, "mesh": 3, "layout": 1}
MARGIN, GUTTER, BANNER = 0.3, 0.4, 0.5  # inches: around the panels, between them, and above
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}  # files repeat

Painter = Callable[[PlotRequest, Panel], None]


class Arrangement(NamedTuple):
    """Panels in rows. Sizes are in inches."""

    painters: list[Painter]
    widths: list[float]  # of the bodies in one row
    height: float
    note: str = ""
    head: float = HEAD


def _map_height(request: PlotRequest, width: float, least: float) -> float:
    across, down = cells.extent(request.grid)
    return width * float(np.clip(down / across, least, 0.9))


def _one_map(paint: Painter, request: PlotRequest) -> Arrangement:
    return Arrangement([paint], [8.0], _map_height(request, 8.0, 0.2))


def _images(request: PlotRequest) -> Arrangement:
    """Arrange the images, wider for many nodes, so that their captions can still be read."""
    across, down = mosaic.MosaicLayout.of(
        request.grid, ImageFormat(request.model.schema), 0.15
    ).size
    width = float(np.clip(0.75 * across, 8, 18))
    height = float(np.clip(width * down / across, 1.2, max(9.0, width)))
    return Arrangement([mosaic.draw_images], [width], height)


def _components(request: PlotRequest) -> Arrangement:
    model, ids, note = request.model, request.grid.ids, ""
    columns = list(request.columns) or varied_columns(model, ids, USUAL_PLANES)
    count = len(columns)
    if not request.columns and count < len(model.columns):
        note = f"the {count} of {len(model.columns):,} columns that vary most"
    planes = zip(columns, column_values(model, ids, columns).T, strict=True)
    painters: list[Painter] = [partial(lattice.draw_component, *plane) for plane in planes]
    across = math.ceil(math.sqrt(count * _map_height(request, 2, 0.3) * 0.8))
    across = count if count <= 3 else math.ceil(count / math.ceil(count / across))
    width = max(2.0, 7.5 / across)
    return Arrangement(painters, [width] * across, _map_height(request, width, 0.2), note, head=0.3)


def _clusters(request: PlotRequest) -> Arrangement:
    model, note = request.model, ""
    table = ClusterTable.of(model, request.summary_rows(), request.columns)
    if not table.names:
        raise InputError("The clusters differ in none of these columns. Choose others.")
    columns = clusters.choose_columns(table, model.schema.label)
    if request.columns and len(table.names) <= MOST_COLUMNS["clusters"]:
        columns = list(range(len(table.names)))
    elif len(columns) < max(len(table.names), len(model.columns)):
        note = f"the {len(columns)} columns that set the clusters apart most"
    painters: list[Painter] = [
        clusters.draw_cluster_map,
        partial(clusters.draw_heat_map, table, columns),
    ]
    height = float(np.clip(1.2 + 0.28 * len(table.share), 4, 12))
    height += 0.04 * min(50, max(len(table.names[at]) for at in columns))  # for the columns' names
    return Arrangement(painters, [4.6, max(4.6, 1 + 0.42 * len(columns))], height, note)


def _errors(request: PlotRequest) -> Arrangement:
    keys = [key for key in charts.CHARTED if key in metrics_in(request.metrics)]
    painters: list[Painter] = [partial(charts.draw_by_level, key) for key in keys]
    return Arrangement(painters, [4.2] * (2 if len(painters) == 4 else len(painters)), 2.6)


def _overview(request: PlotRequest) -> Arrangement:
    """Arrange up to six panels. Those that only a root map has fill the rows."""
    model = request.model
    painters: list[Painter] = [
        *([mosaic.draw_images] if model.schema.image_shape else []),
        *([lattice.draw_labels] if model.data.labels else []),
        *(lattice.draw_umatrix, lattice.draw_hits, mesh.draw_mesh),
    ]
    if request.grid.parent < 0:
        painters += _EMBEDDING.painters[: 5 - len(painters)] if model.levels[0].embedded else []
        painters += _errors(request).painters[: 2 if len(painters) == 4 else 1]
    widths = [4.0] * (2 if len(painters) == 4 else 3)
    return Arrangement(painters, widths, _map_height(request, 4.0, 0.68))


_EMBEDDING = Arrangement([mesh.draw_embedding, charts.draw_residual_variance], [5.0] * 2, 3.4)
_KINDS: dict[str, Callable[[PlotRequest], Arrangement]] = {
    "overview": _overview,
    "umatrix": partial(_one_map, lattice.draw_umatrix),
    "hits": partial(_one_map, lattice.draw_hits),
    "labels": partial(_one_map, lattice.draw_labels),
    "components": _components,
    "images": _images,
    "layout": lambda asked: _one_map(
        points.draw_rows if asked.rows else lattice.draw_layout, asked
    ),
    "clusters": _clusters,
    "mesh": lambda _: Arrangement([mesh.draw_mesh], [6.4], 5.2),
    "embedding": lambda _: _EMBEDDING,
    "errors": _errors,
}


def _check_request(request: PlotRequest, kind: str) -> None:
    """Refuse a kind that the model cannot have, or options that the kind does not take."""
    model, count, most = (
        request.model,
        len(request.columns or request.colour_by),
        MOST_COLUMNS.get(kind, 0),
    )
    if kind not in _KINDS:
        raise InputError(f"kind= is {kind!r}. Give one of {', '.join(_KINDS)}.", "kind=")
    if kind == "labels" and not model.data.labels:
        raise InputError("This model has no labels. Train with data.label set to their column.")
    if kind == "images" and not model.schema.image_shape:
        raise InputError(
            "This model's rows are not images. Train with data.image_shape, such as [28, 28]."
        )
    if kind == "clusters" and model.clusters is None:
        raise InputError("This model has no clusters. Make them with the command `cluster`.")
    if kind == "embedding" and not model.levels[0].embedded:
        raise InputError("This model is a SOM, and has no embedding. Use the kind mesh.")
    if kind in ("clusters", "embedding", "errors") and request.grid.parent >= 0:
        raise InputError(f"The kind {kind} does not show a child map. Leave out node=.", "node=")
    if request.anomalies and kind != "images":
        raise InputError("anomalies= is for the kind images. Leave it out.", "anomalies=")
    if count > most:
        raise InputError(
            f"The kind {kind} shows {f'{most} at most' if most else 'none'} of the {count:,} that "
            f"columns= names. Give fewer; the kind components shows {MOST_COLUMNS['components']}.",
            "columns=",
        )
    if kind in ("mesh", "overview") and any(categories(model, c) for c in request.columns):
        raise InputError("A mesh's axes must be columns of numbers. Use the kind components.")


def _describe_map(grid: MapGrid, kind: str) -> str:
    """Say which map is drawn, and how."""
    outlined = kind in ("overview", "umatrix", "hits", "labels", "components", "layout")
    parts = [
        "root map" if grid.parent < 0 else f"map of node {grid.parent}",
        f"level {grid.level} of {grid.model.tree.depth}",
        grid.thinning or format_count(len(grid.ids), "node"),
        "wrapped into lines" if is_ribbon(grid.z) else "",
        "clusters outlined" if outlined and grid.clusters is not None else "",
    ]
    return ", ".join(filter(None, parts))


class StyledFigure(Figure):
    """A figure that is drawn in our style whenever it is saved, and that a notebook can show."""

    wording: Sequence[str] = ()  # the user's texts, for which fonts must be found
    missing: set[str]  # after saving, the letters that no font had

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with drawing(self.wording) as self.missing:
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(stream := BytesIO(), format="png")
        return stream.getvalue()


def _draw_panels(request: PlotRequest, figure: Figure) -> None:
    painters, widths, height, note, head = _KINDS[request.kind](request)
    lefts = list(accumulate((width + GUTTER for width in widths), initial=MARGIN))
    wide, step = lefts[-1] - GUTTER + MARGIN, head + height + FOOT
    high = BANNER + math.ceil(len(painters) / len(widths)) * step + 0.05
    figure.set_size_inches(wide, high)
    subject = "" if request.kind == "errors" else _describe_map(request.grid, request.kind)
    banner = "  ·  ".join(filter(None, [shorten(data_name(request.model), 40), subject, note]))
    size = min(9.0, (wide - 2 * MARGIN) / text_width(banner, 1))
    figure.text(MARGIN / wide, 1 - 0.32 / high, banner, size=size, color=QUIET)
    for index, paint in enumerate(painters):
        row, column = divmod(index, len(widths))
        bottom = high - BANNER - (row + 1) * step + FOOT
        paint(request, Panel(figure, lefts[column], bottom, widths[column], height))


def make_figure(request: PlotRequest) -> StyledFigure:
    """Draw the plot that is asked for."""
    _check_request(request, request.kind)
    words = request.rows.words.words if request.rows and request.rows.words else []
    with drawing(texts := [*users_texts(request.model), *words]):
        _draw_panels(request, figure := StyledFigure())
    figure.wording = texts
    return figure


def write_plot(path: Path, request: PlotRequest, dpi: int) -> set[str]:
    """Write the plot in the format that its ending names. Return the letters that no font had."""
    figure, form = make_figure(request), path.name.lower().rpartition(".")[2]
    with replacing(path) as partial_path:
        figure.savefig(partial_path, format=form, dpi=dpi, metadata=_UNDATED.get(form))
    return figure.missing
