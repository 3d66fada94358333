"""Pictures on the lattice: the U-matrix, hits, labels, component planes and node images."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap, Normalize, to_rgba_array

from hisosom_cli.isosom.lattice import HEX_PITCH
from hisosom_cli.views.images import Thumbnails, as_bytes, black_and_white
from hisosom_cli.views.panel import LETTER, Panel, text_width
from hisosom_cli.views.scene import Scene
from hisosom_cli.views.sheet import Sheet, node_values
from hisosom_cli.views.style import EMPTY, INK
from hisosom_cli.views.wording import clipped, counted, label_colour

_ANGLES = np.arange(6) * np.pi / 3
HEXAGON = np.column_stack([np.sin(_ANGLES), np.cos(_ANGLES)]) / np.sqrt(3)
SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
MOST_SHAPES = 5000  # more go into SVG and PDF as one image
LARGEST_CELL = 1.1  # inches
MOSAIC_SIDE = 2400


def extent(sheet: Sheet) -> np.ndarray:
    """The width and height of the whole map, in cells."""
    return np.ptp(sheet.places, axis=0) + np.array([1.04, 1.2 if sheet.hexagonal else 1.04])


class Board:
    """A panel's body, framed on one map."""

    def __init__(self, panel: Panel, sheet: Sheet) -> None:
        self.sheet, body = sheet, np.array(panel.inside)
        self.inches = min(LARGEST_CELL, *(body / extent(sheet)))  # from one cell to the next
        middle, reach = (
            (sheet.places.min(axis=0) + sheet.places.max(axis=0)) / 2,
            body / self.inches / 2,
        )
        self.axes: Axes = panel.canvas()
        self.axes.set_xlim(middle[0] - reach[0], middle[0] + reach[0])
        self.axes.set_ylim(middle[1] - reach[1], middle[1] + reach[1])

    def cells(self, places: np.ndarray, size: Any = 1.0, **style: Any) -> PolyCollection:
        shape = HEXAGON if self.sheet.hexagonal else SQUARE
        corners = places[:, None] + np.reshape(size, (-1, 1, 1)) * shape
        # Where cells are small, white seams would wash out the colours.
        seams = {"edgecolors": "white", "linewidths": min(1.2, 3 * self.inches)}
        style = (seams if self.inches > 0.12 else {"edgecolors": "face", "linewidths": 0.2}) | style
        made = PolyCollection(corners, rasterized=len(places) > MOST_SHAPES, **style)
        self.axes.add_collection(made, autolim=False)
        return made

    def captions(self, texts: Sequence[str], fills: np.ndarray) -> None:
        """Written in the cells if the longest can be read there."""
        widest = max(2.0, *(text_width(line) for text in texts for line in text.split("\n")))
        size = min(10.0, 8.5 * 0.66 * self.inches / (widest * LETTER))
        if size >= 5.5:
            for (x, y), text, fill in zip(self.sheet.places, texts, fills, strict=True):
                colour = "white" if fill[:3] @ (0.3, 0.59, 0.11) < 0.55 else INK
                self.axes.text(
                    x, y, text, size=size, color=colour, ha="center", va="center_baseline"
                )


def _range(values: np.ndarray) -> Normalize:
    """Values that differ only by rounding count as one."""
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if len(known) else (0.0, 1.0)
    flat = high - low <= 1e-14 * abs(high)
    margin = (abs(high) / 10 or 1.0) * flat
    return Normalize(low - margin, high + margin)


def umatrix(scene: Scene, panel: Panel) -> None:
    panel.head("U-matrix", "Distance between neighbouring nodes; dark is far")
    board, (places, heights) = Board(panel, scene.sheet), scene.sheet.umatrix()
    colours = ListedColormap(colormaps["magma_r"](np.linspace(0, 0.88, 256)))
    style = {"cmap": colours.with_extremes(bad=EMPTY), "edgecolors": "face", "linewidths": 0.3}
    cells = board.cells(places, 0.5, array=heights, norm=_range(heights), **style)
    if board.inches > 0.12:
        board.cells(scene.sheet.places, 0.07, facecolors=INK, linewidths=0, alpha=0.55)
    if len(scene.sheet.edges):
        panel.scale(cells)


def hits(scene: Scene, panel: Panel) -> None:
    panel.head("Hits", "Training rows at each node")
    board, count = Board(panel, scene.sheet), scene.model.tree.nodes.hits[scene.sheet.ids]
    colours = ListedColormap(colormaps["Blues"](np.linspace(0.1, 1, 256))).with_extremes(bad=EMPTY)
    shown, norm = np.where(count > 0, count, np.nan), Normalize(0, max(1, count.max()))
    panel.scale(board.cells(scene.sheet.places, array=shown, cmap=colours, norm=norm), whole=True)
    board.captions([str(hit) for hit in count], colours(norm(shown)))


def label_fills(scene: Scene) -> np.ndarray:
    codes = scene.model.tree.nodes.label[scene.sheet.ids].tolist()
    return to_rgba_array([label_colour(code) if code >= 0 else EMPTY for code in codes])


def label_key(scene: Scene, panel: Panel) -> None:
    """In the labels' own order while they are few, and else the commonest first."""
    nodes, ids = scene.model.tree.nodes, scene.sheet.ids
    ids = ids[nodes.label[ids] >= 0]
    codes, which = np.unique(nodes.label[ids], return_inverse=True)
    if len(codes) > 12:
        codes = codes[np.argsort(-np.bincount(which, nodes.mass[ids]), kind="stable")]
    panel.key([(scene.model.data.labels[code], label_colour(code)) for code in codes.tolist()])


def labels(scene: Scene, panel: Panel) -> None:
    panel.head("Labels", "Each node's majority label; a smaller cell is a smaller majority")
    board, sheet, fills = Board(panel, scene.sheet), scene.sheet, label_fills(scene)
    nodes = scene.model.tree.nodes
    share = np.where(nodes.hits[sheet.ids] > 0, nodes.share[sheet.ids], 0)
    board.cells(sheet.places, facecolors=0.25 * fills + 0.75)
    board.cells(sheet.places, np.sqrt(share), facecolors=fills)
    names = [
        textwrap.fill(clipped(name, 26), 11) for name in scene.model.describe(sheet.ids).label_text
    ]
    board.captions(names, np.where(share[:, None] > 0.2, fills, 1.0))
    label_key(scene, panel)


def component(scene: Scene, name: str, values: np.ndarray, panel: Panel) -> None:
    panel.head(name)
    board = Board(panel, scene.sheet)
    panel.scale(board.cells(scene.sheet.places, array=values, cmap="viridis", norm=_range(values)))


def images(scene: Scene, panel: Panel) -> None:
    panel.head("Node images", "Each node's vector, at its place on the lattice")
    sheet, shape = scene.sheet, scene.model.schema.image_shape or ()
    thumbnails = Thumbnails.within(shape, int(MOSAIC_SIDE / extent(sheet).max()))
    pixels, (height, width, _) = node_values(scene.model, sheet.ids, thumbnails.of), thumbnails.size
    # Small images are enlarged, so that the gap between two can be less than one of their pixels.
    zoom = max(1, min(48 // max(height, width), int(MOSAIC_SIDE / extent(sheet).max() / width)))
    pixels = as_bytes(pixels, *black_and_white(pixels)).repeat(zoom, 1).repeat(zoom, 2)
    height, width = pixels.shape[1:3]
    gap = round(max(height, width) / 12)
    steps = (sheet.places - sheet.places.min(axis=0)) / (1, HEX_PITCH if sheet.hexagonal else 1)
    corners = np.round(steps * (width + gap, height + gap)).astype(int)
    corners[:, 1] = corners[:, 1].max() - corners[:, 1]
    mosaic = np.full((corners[:, 1].max() + height, corners[:, 0].max() + width, 3), 255, np.uint8)
    for (left, top), image in zip(corners, pixels, strict=True):
        mosaic[top : top + height, left : left + width] = image
    panel.canvas().imshow(mosaic, interpolation="antialiased")
    if thumbnails.shrink > 1:
        size = f"{thumbnails.size[0]} by {counted(thumbnails.size[1], 'pixel')}"
        panel.write(panel.width / 2, -0.2, f"Reduced to {size}", size=8, ha="center")
