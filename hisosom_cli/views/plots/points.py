"""The layout with the user's rows as points, and the names of its regions."""

from contextlib import suppress

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.transforms import Bbox

from hisosom_cli.views.clusters import cluster_names
from hisosom_cli.views.colours import REGION_COLOURS
from hisosom_cli.views.plots import cells
from hisosom_cli.views.plots.cells import TEXT_BOX, Colouring, MapAxes
from hisosom_cli.views.plots.panel import POINTS, Panel, text_width
from hisosom_cli.views.plots.request import PlotRequest
from hisosom_cli.views.regions import Regions, name_regions
from hisosom_cli.views.rows import PlacedRows
from hisosom_cli.views.text import format_count

NAMED_WIDTHS = 0.6, 5.0  # inches; a narrower region has no room for a name, and a wider no need


def _colour_rows(request: PlotRequest, rows: PlacedRows, regions: Regions) -> tuple[str, Colouring]:
    """Colour by the column that was asked for, or else by cluster, by region or by label."""
    model, kept, ones = request.model, dict(rows.cells()), np.ones(len(rows.sample))
    name = next((name for name in kept if name not in ("id", rows.text, rows.label)), rows.label)
    if not request.colour_by and model.clusters is not None:
        return "cluster", cells.by_category(rows.numbers("cluster"), cluster_names(model), ones)
    if name is None or (rows.text and not request.colour_by):
        fills = to_rgba_array(REGION_COLOURS)[regions.root_top[rows.numbers("node_1")]]
        return "region", Colouring(fills, lambda panel: None)
    with suppress(ValueError):  # it holds text
        if name != rows.label:
            return name, cells.by_value(
                np.array([text or "nan" for text in kept[name]], float), None
            )
    kinds = {
        text: code for code, text in enumerate(model.data.labels if name == rows.label else [])
    }
    codes = [kinds.setdefault(text, len(kinds)) if text else -1 for text in kept[name]]
    return name, cells.by_category(np.array(codes), list(kinds), ones)


def _write_names(drawn: MapAxes, regions: Regions) -> None:
    """Write the widest regions' names first, and leave out any that would touch another."""
    grid, taken = drawn.grid, list[Bbox]()
    places = grid.move(regions.place, regions.place)
    inches = regions.width / grid.model.layout.width[grid.ids[0]] / grid.stride * drawn.inches
    frame = Bbox(np.sort(drawn.axes.viewLim.get_points(), axis=0))
    for at in np.argsort(-inches)[: np.count_nonzero(inches > NAMED_WIDTHS[0])]:
        large, size = (
            inches[at] > 2 * NAMED_WIDTHS[0],
            float(np.clip(7.5 * inches[at] ** 0.5, 7, 12)),
        )
        lines, weight = regions.names[at][: 2 if large else 1], "bold" if large else "normal"
        extent = (
            text_width("\n".join(lines), size, weight) + 0.1,
            (1.3 * len(lines) * size) / POINTS,
        )
        box = Bbox(places[at] + np.outer([-0.5, 0.5], extent) / drawn.inches)
        inside = all(frame.contains(*corner) for corner in box.corners())
        if inside and inches[at] < NAMED_WIDTHS[1] and not box.count_overlaps(taken):
            taken.append(box)
            style = {"size": size, "weight": weight, "ha": "center", "va": "center", "zorder": 4}
            drawn.axes.text(*places[at], "\n".join(lines), bbox=TEXT_BOX, **style)


def draw_rows(request: PlotRequest, panel: Panel) -> None:
    """Draw each row at its place in the layout. Of a child map, only its own rows are drawn."""
    assert request.rows
    rows, grid = request.rows, request.grid.as_in_layout()
    regions = name_regions(request.model, rows.words)
    name, (fills, legend) = _colour_rows(request, rows, regions)
    own = np.isin(rows.numbers(f"node_{grid.level}"), request.model.tree.children(grid.parent))
    total = rows.node_rows[request.model.tree.children(grid.parent)].sum()
    size = format_count(total, "row") if own.sum() == total else f"{own.sum():,} of {total:,} rows"
    panel.head("Layout", f"{size}, coloured by {name}")
    drawn = MapAxes(panel, grid)
    tints = to_rgba_array(REGION_COLOURS, 0.2)[
        regions.root_top[request.model.tree.paths(grid.ids)[:, 0]]
    ]
    drawn.draw_cells(grid.places, tints if name == "region" else "#f6f7fa")
    area = np.clip(40_000 / max(1, own.sum()), 0.5, 20)
    drawn.axes.scatter(
        *rows.places(grid)[own].T, area, fills[own], lw=0, alpha=0.7, rasterized=True
    )
    _write_names(drawn, regions)
    legend(panel)
