"""The clusters on the lattice, and a heat map of clusters by columns."""

from itertools import zip_longest

import numpy as np

from hisosom_cli.views.clusters import ClusterTable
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
from hisosom_cli.views.text import format_percent

USUAL_COLUMNS = 24  # with more, the numbers in the cells could not be read
STRONGEST_CONTRAST = 3.0  # standard deviations; the scale ends here, to keep lesser ones visible
NAME_WIDTH, NAME_ANGLE = 1.6, 50  # inches and degrees; slanted, long names fit under narrow cells
ROW_NAMES_WIDTH = 0.95  # inches, for a cluster's number, share and colour


def draw_cluster_map(request: PlotRequest, panel: Panel) -> None:
    panel.head("Clusters", "Each node of the root map, by the cluster of most of its rows")
    grid, clusters = request.grid, request.model.describe(request.grid.ids).cluster
    drawn, fills = MapAxes(panel, grid), by_cluster(request.model, grid.ids).fills
    drawn.draw_cells(grid.places, fills)
    for cluster in np.unique(clusters):
        places = grid.places[clusters == cluster]
        x, y = places[np.square(places - np.median(places, axis=0)).sum(axis=1).argmin()]
        drawn.axes.text(x, y, str(cluster), weight="bold", ha="center", va="center", bbox=TEXT_BOX)


def choose_columns(table: ClusterTable) -> list[int]:
    """Take each cluster's first marker, then each one's second and so on, then the strongest."""
    markers = [at for rank in zip_longest(*table.profiles.markers) for at in rank if at is not None]
    strongest = np.argsort(-np.abs(table.profiles.contrast).max(axis=0), kind="stable").tolist()
    return sorted([*dict.fromkeys(markers + strongest)][:USUAL_COLUMNS])


def draw_heat_map(table: ClusterTable, columns: list[int], _: PlotRequest, panel: Panel) -> None:
    profiles, count = table.profiles, len(table.profiles.share)
    names = [fit_text(table.names[column], NAME_WIDTH, SMALL_TEXT) for column in columns]
    below = 0.2 + np.sin(np.radians(NAME_ANGLE)) * max(text_width(n, SMALL_TEXT) for n in names)
    width, height = panel.width - ROW_NAMES_WIDTH, panel.height - below
    axes = panel.axes(ROW_NAMES_WIDTH, below, width, height, frame_on=False)
    contrast = profiles.contrast[:, columns]
    scale = colour_scale(RAMPS["signed"], -STRONGEST_CONTRAST, STRONGEST_CONTRAST)
    fills, edges = scale.to_rgba(contrast), [np.arange(n + 1) - 0.5 for n in contrast.T.shape]
    axes.pcolormesh(*edges, fills, edgecolors="white", linewidth=min(1.0, 30 / count))
    axes.set_xticks(
        range(len(names)), names, rotation=NAME_ANGLE, rotation_mode="anchor", ha="right"
    )
    named = range(0, count, int(np.ceil(count * 1.3 * SMALL_TEXT / POINTS / height)))
    axes.set_yticks(named, [f"{at} · {format_percent(profiles.share[at])}" for at in named])
    axes.tick_params(length=0, labelsize=SMALL_TEXT, labelcolor=INK)
    axes.tick_params(axis="y", pad=14)
    axes.set(xlim=edges[0][[0, -1]], ylim=edges[1][[-1, 0]])
    swatches = [category_colour(cluster) for cluster in range(count)]
    left = np.full(count, -0.5 - 0.1 * len(names) / width)
    axes.scatter(left, range(count), 45, swatches, "s", linewidths=0, clip_on=False)

    places = [(column, row) for row, column in np.ndindex(contrast.shape)]
    means = [table.format_mean(row, columns[column]) for column, row in places]
    size = 0.85 * width / len(names) / text_width(max(means, key=len), 1)
    size = min(size, SMALL_TEXT, 0.8 * POINTS * height / count)
    write_in_cells(axes, places, means, fills.reshape(-1, 4), size)
    about = "; the numbers are its means" if size >= SMALLEST_TEXT else ""
    panel.head("What sets them apart", f"Each cluster, with its share of the rows{about}")
    panel.colour_bar(scale, contrast, "Its mean less the other clusters', in standard deviations")
