"""The clusters on the lattice, and a heat map of clusters by columns."""

from itertools import zip_longest

import numpy as np

from hisosom_cli.views.clusters import ClusterTable, cluster_names
from hisosom_cli.views.colours import RAMPS, category_colour
from hisosom_cli.views.plots.cells import TEXT_BOX, MapAxes, by_cluster
from hisosom_cli.views.plots.panel import (
    POINTS,
    SMALL_TEXT,
    SMALLEST_TEXT,
    Panel,
    colour_scale,
    fit_text,
    text_width,
    write_in_cells,
)
from hisosom_cli.views.plots.request import PlotRequest
from hisosom_cli.views.plots.style import INK
from hisosom_cli.views.text import format_percent, shorten

USUAL_COLUMNS = 24  # with more, the numbers in the cells could not be read
STRONGEST_CONTRAST = 3.0  # standard deviations; the scale ends here, to keep lesser ones visible
NAME_WIDTH, NAME_ANGLE = 3.2, 50  # inches and degrees; slanted, long names fit under narrow cells


def draw_cluster_map(request: PlotRequest, panel: Panel) -> None:
    panel.head("Clusters", "Each node of the root map, by its main cluster")
    grid, clusters = request.grid, request.model.describe(request.grid.ids).cluster
    drawn, fills = MapAxes(panel, grid), by_cluster(request.model, grid.ids).fills
    drawn.draw_cells(grid.places, fills)
    for cluster in np.unique(clusters):
        places = grid.places[clusters == cluster]
        x, y = places[np.square(places - np.median(places, axis=0)).sum(axis=1).argmin()]
        drawn.axes.text(
            x,
            y,
            shorten(cluster_names(request.model)[cluster], 24),
            weight="bold",
            ha="center",
            va="center",
            bbox=TEXT_BOX,
        )


def choose_columns(table: ClusterTable, label: str | None) -> list[int]:
    """Take each cluster's first marker, then each one's second and so on, then the strongest.

    A yes-or-no `label` comes first, and a column that only repeats another's numbers comes last.
    """
    markers = [
        at
        for rank in zip_longest(*map(table.markers, range(len(table.share))))
        for at in rank
        if at is not None
    ]
    strongest = np.argsort(-np.abs(table.contrast).max(axis=0), kind="stable").tolist()
    own = [at for at, name in enumerate(table.names) if name.startswith(f"{label}=")]
    order = [*dict.fromkeys((own if len(own) == 1 else []) + markers + strongest)]
    first = {table.mean[:, at].round(9).tobytes(): at for at in reversed(order)}.values()
    return sorted(sorted(order, key=lambda at: at not in first)[:USUAL_COLUMNS])


def draw_heat_map(
    table: ClusterTable, columns: list[int], request: PlotRequest, panel: Panel
) -> None:
    count, clusters = (
        len(table.share),
        np.array(cluster_names(request.model), object)[table.numbers],
    )
    names = [fit_text(table.names[column], NAME_WIDTH, SMALL_TEXT) for column in columns]
    below = 0.2 + np.sin(np.radians(NAME_ANGLE)) * max(text_width(n, SMALL_TEXT) for n in names)
    titles = [
        f"{shorten(n, 24)} · {format_percent(s)}"
        for n, s in zip(clusters, table.share, strict=True)
    ]
    beside = 0.3 + text_width(max(titles, key=len), SMALL_TEXT)
    width, height = panel.width - beside, panel.height - below
    axes = panel.axes(beside, below, width, height, frame_on=False)
    contrast = table.contrast[:, columns]
    scale = colour_scale(RAMPS["signed"], -STRONGEST_CONTRAST, STRONGEST_CONTRAST)
    fills, edges = scale.to_rgba(contrast), [np.arange(n + 1) - 0.5 for n in contrast.T.shape]
    axes.pcolormesh(*edges, fills, edgecolors="white", linewidth=min(1.0, 30 / count))
    axes.set_xticks(
        range(len(names)), names, rotation=NAME_ANGLE, rotation_mode="anchor", ha="right"
    )
    named = range(0, count, int(np.ceil(count * 1.3 * SMALL_TEXT / POINTS / height)))
    axes.set_yticks(named, [titles[at] for at in named])
    axes.tick_params(length=0, labelsize=SMALL_TEXT, labelcolor=INK)
    axes.tick_params(axis="y", pad=14)
    axes.set(xlim=edges[0][[0, -1]], ylim=edges[1][[-1, 0]])
    swatches = [category_colour(cluster) for cluster in table.numbers]
    left = np.full(count, -0.5 - 0.1 * len(names) / width)
    axes.scatter(left, range(count), 45, swatches, "s", linewidths=0, clip_on=False)

    places = [(column, row) for row, column in np.ndindex(contrast.shape)]
    means = [table.format_mean(row, columns[column]) for column, row in places]
    size = 0.85 * width / len(names) / text_width(max(means, key=len), 1)
    size = min(size, SMALL_TEXT, 0.8 * POINTS * height / count)
    write_in_cells(axes, places, means, fills.reshape(-1, 4), size)
    about = ", and its means" if size >= SMALLEST_TEXT else ""
    panel.head("What sets them apart", f"Each cluster's share of {table.about}{about}")
    panel.colour_bar(scale, contrast, "Its mean less the other clusters', in standard deviations")
