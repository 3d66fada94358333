"""The panel of node images: each node as a picture or a field, at its place on the lattice."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.lattice import HEX_PITCH
from hisosom_cli.views.colours import category_colour, channels
from hisosom_cli.views.grid import MapGrid
from hisosom_cli.views.images import ImageFormat, ImageScale
from hisosom_cli.views.plots.cells import LARGEST_TEXT
from hisosom_cli.views.plots.panel import POINTS, SMALLEST_TEXT, Panel, colour_scale, text_width
from hisosom_cli.views.plots.request import PlotRequest
from hisosom_cli.views.text import format_count, format_percent

MOSAIC_SIDE = 2400  # pixels; larger images are reduced to fit
TILE_SIDE = 96  # pixels; smaller images are enlarged, so that gaps can be finer than their pixels
GAP = 1 / 12  # of an image's longer side: enough to part two images, and their frames
FRAME = 1 / 36  # of that side, for the frame that shows the cluster without hiding the image
CAPTION_LEADING = 1.5  # a caption's room over its size, so that it touches no image


class MosaicLayout(NamedTuple):
    """Where the images go, in units of their width."""

    corners: np.ndarray  # (nodes, 2): left and top
    size: np.ndarray  # of the whole mosaic

    @classmethod
    def of(cls, grid: MapGrid, form: ImageFormat, caption: float = 0.0) -> "MosaicLayout":
        """Lay the images out, with the room `caption` above each."""
        height = form.size[0] * form.aspect / form.size[1]
        steps = (grid.places - grid.places.min(axis=0)) / (1, HEX_PITCH if grid.hexagonal else 1)
        gap = GAP * max(1, height)
        corners = steps * (1 + gap, height + gap + caption) + (0, caption)
        return cls(corners, corners.max(axis=0) + np.array([1, height]))

    def inches(self, panel: Panel) -> float:
        """Return an image's width in this panel."""
        return float(min(panel.inside / self.size))


def _captions(grid: MapGrid) -> list[str]:
    """Write each node's id, its share of the map's rows, and its cluster."""
    mass = grid.model.tree.nodes.mass
    total = mass[grid.model.tree.children(grid.parent)].sum() or 1
    texts = [f"{node} · {format_percent(mass[node] / total)}" for node in grid.ids]
    if grid.clusters is None:
        return texts
    return [f"{text} · C{cluster}" for text, cluster in zip(texts, grid.clusters, strict=True)]


def _paste(
    tiles: MosaicLayout, pixels: np.ndarray, aspect: float, clusters: np.ndarray | None
) -> np.ndarray:
    """Paste all the images into one, whose pixels are `aspect` times as high as wide."""
    height, width = pixels.shape[1:3]
    zoom = max(1, min(TILE_SIDE // max(height, width), int(MOSAIC_SIDE / tiles.size.max() / width)))
    height, width = zoom * height, zoom * width
    corners = np.round(tiles.corners * (width, width / aspect)).astype(int)
    mosaic = np.full((corners[:, 1].max() + height, corners[:, 0].max() + width, 3), 255, np.uint8)
    rim, frame = max(1, round(FRAME * max(height, width))), np.ones((height, width), bool)
    frame[rim:-rim, rim:-rim] = False
    for index, (left, top) in enumerate(corners):
        tile = mosaic[top : top + height, left : left + width]
        tile[:] = pixels[index].repeat(zoom, axis=0).repeat(zoom, axis=1)
        if clusters is not None:
            tile[frame] = channels(category_colour(clusters[index]))
    return mosaic


def _describe(grid: MapGrid, form: ImageFormat, captioned: bool) -> str:
    """Write the remark below the title."""
    parts = ["Each node's id and share of the rows" if captioned else "Each node at its place"]
    if grid.clusters is not None:
        parts.append("framed by cluster (C)" if captioned else "framed by cluster")
    if form.shrink > 1:
        parts.append(f"reduced to {form.size[0]} by {format_count(form.size[1], 'pixel')}")
    if form.axes is not None:
        lat, lon = form.axes
        where = f"latitude {lat.min():g} to {lat.max():g}, longitude {lon.min():g} to {lon.max():g}"
        parts += ["north at the top", where.replace("-", "\N{MINUS SIGN}")]
    return "; ".join(parts)


def draw_images(request: PlotRequest, panel: Panel) -> None:
    grid, whole = request.grid, ImageFormat(request.model.schema)
    tiles = MosaicLayout.of(grid, whole)
    form = whole.within(int(MOSAIC_SIDE / (np.ptp(grid.places, axis=0).max() + 1)))
    values, mass = form.node_pictures(grid.model, grid.ids), grid.model.tree.level(1).mass
    if request.anomalies:
        values -= np.average(form.node_pictures(grid.model, np.arange(len(mass))), 0, mass)
    scale = ImageScale.of(values, form.axes is not None)

    captions = _captions(grid)
    widest = text_width(max(captions, key=len), 1)
    size = min(LARGEST_TEXT, 0.9 * tiles.inches(panel) / widest)
    band = CAPTION_LEADING * size / POINTS / tiles.inches(panel) if size >= SMALLEST_TEXT else 0
    size *= MosaicLayout.of(grid, whole, band).inches(panel) / tiles.inches(panel)
    tiles = MosaicLayout.of(grid, form, band)

    panel.head("Node images" if form.axes is None else "Fields", _describe(grid, form, band > 0))
    mosaic = _paste(tiles, scale.colour(values), form.aspect, grid.clusters)
    axes = panel.canvas()
    axes.imshow(mosaic, extent=(0, tiles.size[0], tiles.size[1], 0), interpolation="antialiased")
    for (left, top), caption in zip(tiles.corners, captions, strict=True) if band else ():
        axes.text(left + 0.5, top - 0.3 * band, caption, size=size, ha="center")
    if form.size[2] == 1:
        bar = colour_scale(scale.ramp, scale.low, scale.high)
        name = [form.quantity, "less the mean of the rows" if request.anomalies else ""]
        panel.colour_bar(bar, values, ", ".join(filter(None, name)))
