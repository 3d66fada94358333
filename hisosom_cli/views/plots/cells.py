"""Drawing a map's cells in a panel, and choosing their colours."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.transforms import IdentityTransform

from hisosom_cli.isosom.adjacency import corners
from hisosom_cli.model import Model
from hisosom_cli.views.clusters import cluster_names
from hisosom_cli.views.colours import RAMPS, category_colour, scale_range
from hisosom_cli.views.columns import categories
from hisosom_cli.views.grid import MapGrid
from hisosom_cli.views.plots.panel import POINTS, Panel, colour_scale, text_width, write_in_cells
from hisosom_cli.views.plots.style import EMPTY, INK

MOST_SHAPES = 5000  # more go into SVG and PDF as one image
LARGEST_CELL = 1.1  # inches; a map of a few nodes should not fill the page
SMALL_CELL = 0.12  # inches; below this, seams and captions would wash out the colours
LARGEST_TEXT = 10.0  # points; captions stay smaller than titles
TEXT_BOX = {
    "boxstyle": "round,pad=0.15",
    "fc": "white",
    "lw": 0,
    "alpha": 0.75,
}  # shows on any cell
FEW_CATEGORIES = 12  # so many are listed in their own order, and more with the commonest first


class Colouring(NamedTuple):
    """Each cell's colour, and a function that explains them in a panel's foot."""

    fills: np.ndarray  # (cells, 4)
    legend: Callable[[Panel], None]


def by_category(codes: np.ndarray, names: Sequence[str], mass: np.ndarray) -> Colouring:
    """Colour cells by their categories. A code of -1 is no category."""
    found, which = np.unique(codes, return_inverse=True)
    colours = [category_colour(code) if code >= 0 else EMPTY for code in found.tolist()]
    order = np.flatnonzero(found >= 0)
    if len(order) > FEW_CATEGORIES:
        order = order[np.argsort(-np.bincount(which, mass)[order], kind="stable")]
    entries = [(names[found[at]], colours[at]) for at in order]
    return Colouring(to_rgba_array(colours)[which], partial(Panel.key, entries=entries))


def by_value(values: np.ndarray, mass: np.ndarray | None, ramp: str = "value") -> Colouring:
    scale = colour_scale(RAMPS[ramp], *scale_range(values, mass))
    return Colouring(scale.to_rgba(values), partial(Panel.colour_bar, scale=scale, values=values))


def by_label(model: Model, ids: np.ndarray) -> Colouring:
    return by_category(model.tree.nodes.label[ids], model.data.labels, model.tree.nodes.mass[ids])


def by_column(model: Model, ids: np.ndarray, column: int, values: np.ndarray) -> Colouring:
    mass, names = model.tree.nodes.mass[ids], categories(model, column)
    return by_category(values.astype(int), names, mass) if names else by_value(values, mass)


def by_cluster(model: Model, ids: np.ndarray) -> Colouring:
    return by_category(
        model.describe(ids).cluster, cluster_names(model), model.tree.nodes.mass[ids]
    )


def extent(grid: MapGrid) -> np.ndarray:
    """Measure the width and height of the whole map in cells, with room for outlines."""
    return np.ptp(grid.places, axis=0) + np.ptp(corners(grid.hexagonal), axis=0) + 0.08


class MapAxes:
    """A panel's body, framed on one map, with the outlines of its clusters."""

    def __init__(self, panel: Panel, grid: MapGrid) -> None:
        self.grid, body = grid, np.array(panel.inside)
        self.inches = min(LARGEST_CELL, *(body / extent(grid)))  # from one cell to the next
        middle = (grid.places.min(axis=0) + grid.places.max(axis=0)) / 2
        reach = body / self.inches / 2
        self.axes: Any = panel.canvas()
        self.axes.set_xlim(middle[0] - reach[0], middle[0] + reach[0])
        self.axes.set_ylim(middle[1] + reach[1], middle[1] - reach[1])
        cell, side = np.nonzero(grid.cluster_borders())
        shape = corners(grid.hexagonal)
        ends = grid.places[cell, None] + np.stack([shape, np.roll(shape, -1, axis=0)], axis=1)[side]
        if len(ends):
            lines = LineCollection(list(ends), zorder=2.5, clip_on=False)
            lines.set(color=INK, linewidth=np.clip(5 * self.inches, 0.5, 1.6), capstyle="round")
            self.axes.add_collection(lines, autolim=False)

    def draw_cells(
        self,
        places: np.ndarray,
        fills: Any,
        size: Any = 1.0,
        hexagonal: bool | None = None,
        seams: bool = True,
    ) -> None:
        """Draw cells whose `size` is in the map's own cells, and by default of their shape."""
        seams = seams and self.inches * np.median(size) > SMALL_CELL
        cells = PolyCollection(
            [corners(self.grid.hexagonal if hexagonal is None else hexagonal)],
            sizes=np.square(np.atleast_1d(size) * self.inches * POINTS),
            offsets=places,
            offset_transform=self.axes.transData,
            transform=IdentityTransform(),
            facecolors=fills,
            edgecolors="white" if seams else "face",
            linewidths=min(1.2, 3 * self.inches * np.median(size)) if seams else 0.2,
            rasterized=len(places) > MOST_SHAPES,
            snap=False,
        )
        self.axes.add_collection(cells, autolim=False)

    def write_captions(self, texts: Sequence[str], fills: np.ndarray) -> None:
        """Write the texts in the cells, if the longest can be read there."""
        if self.inches > SMALL_CELL:
            widest = max(text_width(text, 1) for text in {"00", *texts})
            size = min(LARGEST_TEXT, 0.74 * self.inches / widest)
            write_in_cells(self.axes, self.grid.places, texts, fills, size)
