"""`plot`: the panels of each kind of picture, their layout, and the file.

Import this inside `style.drawing()`.
"""

import logging
import math
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from hisosom_cli.errors import InputError
from hisosom_cli.io.atomic import replacing
from hisosom_cli.views import cells, curves, spaces
from hisosom_cli.views.panel import FOOT, HEAD, Painter, Panel
from hisosom_cli.views.scene import Scene
from hisosom_cli.views.sheet import is_ribbon, node_values
from hisosom_cli.views.style import QUIET, add_fonts
from hisosom_cli.views.wording import clipped, counted, data_name

log = logging.getLogger("hisosom")
USUAL_PLANES, MOST_PLANES = 24, 100
MARGIN, GUTTER, BANNER = 0.3, 0.4, 0.5
_UNDATED: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Layout(NamedTuple):
    painters: list[Painter]
    across: int
    width: float  # of each panel's body, in inches
    height: float
    head: float = HEAD
    foot: float = FOOT
    note: str = ""


def _map_height(scene: Scene, width: float, least: float) -> float:
    across, up = cells.extent(scene.sheet)
    return width * float(np.clip(up / across, least, 0.9))


def _planes(scene: Scene) -> Layout:
    model, ids, names = scene.model, scene.sheet.ids, scene.model.schema.names
    columns = list(scene.columns) or scene.sheet.varied_columns(USUAL_PLANES).tolist()
    if len(columns) > MOST_PLANES:
        raise InputError(f"--columns names {len(columns):,} columns. Give {MOST_PLANES} at most.")
    note = ""
    if not scene.columns and len(columns) < len(names):
        note = f"the {len(columns)} of {len(names):,} columns that vary most"
    values = node_values(model, ids, lambda rows: rows[:, columns])
    painters: list[Painter] = [
        partial(cells.component, scene, names[column], plane)
        for column, plane in zip(columns, values.T, strict=True)
    ]
    count = len(painters)
    across = count if count <= 3 else math.ceil(math.sqrt(count * _map_height(scene, 2, 0.3) * 0.8))
    across = math.ceil(count / math.ceil(count / across))
    width = max(2.0, 7.5 / across)
    return Layout(painters, across, width, _map_height(scene, width, 0.2), 0.3, 0.55, note)


def _overview(scene: Scene) -> Layout:
    model, is_root = scene.model, scene.sheet.parent < 0
    on_lattice = [
        *([cells.images] if model.schema.image_shape else []),
        *([cells.labels] if model.data.labels else []),
        cells.umatrix,
        cells.hits,
    ]
    painters: list[Painter] = [partial(paint, scene) for paint in (*on_lattice, spaces.mesh)]
    if is_root and scene.embedded:
        painters.append(partial(spaces.embedding, scene))
    if is_root:
        painters.append(partial(curves.by_level, scene, "mqe"))
    if len(painters) == 5 and is_root and scene.embedded:
        painters.insert(-1, partial(curves.residual_variance, scene))
    if len(painters) == 5 and is_root and "snr_db" in curves.measured(scene):
        painters.append(partial(curves.by_level, scene, "snr_db"))
    if len(painters) == 7:  # two full rows are enough, and here the mesh shows much the same
        del painters[5]
    return Layout(painters, 2 if len(painters) == 4 else 3, 4.0, _map_height(scene, 4.0, 0.68))


def _check(scene: Scene, kind: str) -> None:
    model = scene.model
    if kind == "labels" and not model.data.labels:
        raise InputError("This model has no labels. Train with data.label set to their column.")
    if kind == "images" and not model.schema.image_shape:
        raise InputError(
            "This model's rows are not images. Train with data.image_shape, such as [28, 28]."
        )
    if kind == "embedding" and not scene.embedded:
        raise InputError("This model is a SOM, and has no embedding. Use --kind mesh.")
    if kind in ("embedding", "errors") and scene.sheet.parent >= 0:
        raise InputError(f"--kind {kind} does not show a child map. Leave out --node.")
    if scene.columns and kind not in ("components", "mesh", "overview"):
        raise InputError(f"--kind {kind} shows no columns. Use --kind components or --kind mesh.")
    if len(scene.columns) > 3 and kind != "components":
        raise InputError(
            f"--columns names {len(scene.columns):,} columns, but the mesh has 3 axes at most. "
            "Give fewer, or use --kind components."
        )


def _layout(scene: Scene, kind: str) -> Layout:
    _check(scene, kind)
    if kind == "overview":
        return _overview(scene)
    if kind == "components":
        return _planes(scene)
    if kind == "mesh":
        return Layout([partial(spaces.mesh, scene)], 1, 6.4, 5.2)
    if kind == "embedding":
        both = spaces.embedding, curves.residual_variance
        return Layout([partial(paint, scene) for paint in both], 2, 5.0, 3.4)
    if kind == "errors":
        charts: list[Painter] = [partial(curves.by_level, scene, k) for k in curves.measured(scene)]
        return Layout(charts, 2 if len(charts) == 4 else len(charts), 4.2, 2.6)
    paint = {
        "umatrix": cells.umatrix,
        "hits": cells.hits,
        "labels": cells.labels,
        "images": cells.images,
    }[kind]
    return Layout([partial(paint, scene)], 1, 8.0, _map_height(scene, 8.0, 0.2))


def _subject(scene: Scene) -> str:
    sheet = scene.sheet
    name = "root map" if sheet.parent < 0 else f"map of node {sheet.parent}"
    size = sheet.thinning or counted(len(sheet.ids), "node")
    size += ", wrapped into lines" * is_ribbon(sheet.z)
    return f"{name}, level {sheet.level} of {scene.model.tree.depth}, {size}"


def figure_of(scene: Scene, kind: str) -> Figure:
    painters, across, width, height, head, foot, note = _layout(scene, kind)
    step_x, step_y = width + GUTTER, head + height + foot
    wide = 2 * MARGIN + across * step_x - GUTTER
    high = BANNER + math.ceil(len(painters) / across) * step_y + 0.05
    figure = Figure((wide, high))
    parts = clipped(data_name(scene.model), 40), _subject(scene) * (kind != "errors"), note
    banner = "  ·  ".join(filter(None, parts))
    size = min(9.0, 120 * (wide - 2 * MARGIN) / len(banner))
    figure.text(MARGIN / wide, 1 - 0.32 / high, banner, size=size, color=QUIET)
    for index, paint in enumerate(painters):
        row, column = divmod(index, across)
        bottom = high - BANNER - (row + 1) * step_y + foot
        paint(Panel(figure, MARGIN + column * step_x, bottom, width, height))
    return figure


def write_plot(path: Path, scene: Scene, kind: str, dpi: int) -> None:
    figure, form = figure_of(scene, kind), path.name.lower().rpartition(".")[2]
    if (lacking := add_fonts(figure)) and form != "svg":
        log.warning(
            "no installed font has %s, so %s shows boxes there. Install one, or write an .svg",
            clipped(lacking, 20),
            path,
        )
    with replacing(path) as partial_path:
        figure.savefig(partial_path, format=form, dpi=dpi, metadata=_UNDATED.get(form))
