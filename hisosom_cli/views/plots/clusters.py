"""The clusters on the lattice, and a heat map of clusters by columns."""

from itertools import zip_longest

import numpy as np

from hisosom_cli.views.clusters import ClusterTable
from hisosom_cli.views.colours import RAMPS, category_colour
from hisosom_cli.views.plots.cells import LARGEST_TEXT, SMALLEST_TEXT, MapAxes, by_cluster
from hisosom_cli.views.plots.panel import POINTS, Panel, colour_scale, fitted, ink_on, text_width
from hisosom_cli.views.plots.request import Request
from hisosom_cli.views.plots.style import INK
from hisosom_cli.views.text import percent

USUAL_COLUMNS = 24
STRONGEST_CONTRAST = 3.0  # standard deviations; the scale ends here, to keep lesser ones visible
NAME_SIZE, NAME_WIDTH, NAME_ANGLE = 8, 1.6, 50  # of a column's name: points, inches and degrees
ROW_NAMES_WIDTH = 0.95  # inches


def cluster_map(request: Request, clusters: np.ndarray, panel: Panel) -> None:
    panel.head("Clusters", "Each node of the root map, by its cluster")
    grid = request.grid
    drawn, fills = MapAxes(panel, grid), by_cluster(request.model, clusters, grid.ids).fills
    drawn.cells(grid.places, fills)
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "linewidth": 0, "alpha": 0.85}
    for cluster in np.unique(clusters[grid.ids]):
        places = grid.places[clusters[grid.ids] == cluster]
        x, y = places[np.square(places - np.median(places, axis=0)).sum(axis=1).argmin()]
        drawn.axes.text(x, y, str(cluster), weight="bold", ha="center", va="center", bbox=box)


def telling_columns(table: ClusterTable) -> list[int]:
    """Each cluster's first marker, then each one's second and so on, then the next strongest."""
    markers = [at for rank in zip_longest(*table.profiles.markers) for at in rank if at is not None]
    strongest = np.argsort(-np.abs(table.profiles.contrast).max(axis=0), kind="stable").tolist()
    return sorted([*dict.fromkeys(markers + strongest)][:USUAL_COLUMNS])


def heat_map(table: ClusterTable, columns: list[int], panel: Panel) -> None:
    profiles, count = table.profiles, len(table.profiles.share)
    names = [fitted(table.names[column], NAME_WIDTH, NAME_SIZE) for column in columns]
    below = 0.2 + np.sin(np.radians(NAME_ANGLE)) * max(text_width(n, NAME_SIZE) for n in names)
    width, height = panel.width - ROW_NAMES_WIDTH, panel.height - below
    axes = panel.axes(ROW_NAMES_WIDTH, below, width, height, frame_on=False)
    contrast = profiles.contrast[:, columns]
    scale = colour_scale(RAMPS["signed"], -STRONGEST_CONTRAST, STRONGEST_CONTRAST)
    fills, edges = scale.to_rgba(contrast), [np.arange(n + 1) - 0.5 for n in contrast.T.shape]
    axes.pcolormesh(*edges, fills, edgecolors="white", linewidth=min(1.0, 30 / count))
    axes.set_xticks(
        range(len(names)), names, rotation=NAME_ANGLE, rotation_mode="anchor", ha="right"
    )
    named = range(0, count, int(np.ceil(count * 1.3 * NAME_SIZE / POINTS / height)))
    axes.set_yticks(named, [f"{at} · {percent(profiles.share[at])}" for at in named])
    axes.tick_params(length=0, labelsize=NAME_SIZE, labelcolor=INK)
    axes.tick_params(axis="y", pad=14)
    axes.set(xlim=edges[0][[0, -1]], ylim=edges[1][[-1, 0]])
    swatches = [category_colour(cluster) for cluster in range(count)]
    left = np.full(count, -0.5 - 0.1 * len(names) / width)
    axes.scatter(left, range(count), 45, swatches, "s", linewidths=0, clip_on=False)

    means = {at: table.mean_text(at[0], columns[at[1]]) for at in np.ndindex(contrast.shape)}
    size = 0.85 * width / len(names) / text_width(max(means.values(), key=len), 1)
    size = min(size, LARGEST_TEXT - 2, 0.8 * POINTS * height / count)
    for (row, column), text in means.items() if size >= SMALLEST_TEXT else ():
        colour = ink_on(fills[row, column])
        axes.text(column, row, text, size=size, color=colour, ha="center", va="center_baseline")
    about = "; the numbers are its means" * bool(size >= SMALLEST_TEXT)
    panel.head("What sets them apart", f"Each cluster, with its share of the rows{about}")
    panel.colour_bar(scale, contrast, "Its mean less the other clusters', in standard deviations")
