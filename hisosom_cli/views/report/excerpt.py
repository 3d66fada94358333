"""Which of a model's maps, columns and pixels fit in a page, and what is then left out."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hisosom_cli.model import Model
from hisosom_cli.views.columns import varied_columns
from hisosom_cli.views.grid import MOST_CELLS, MapGrid, children_of
from hisosom_cli.views.images import ImageFormat

NODE_BYTES = 44  # about what a node takes, apart from its values and its image
MOST_COLUMNS = 10_000  # browsers are slow to open longer menus
AMPLE_COLUMNS = 200  # more are kept only if that costs no map its place
NAME_BYTES = 100  # a column needs this much room, since its name must fit too
THUMBNAIL_SIDE = 96  # pixels; a cell on the page is seldom wider


class ModelExcerpt(NamedTuple):
    """The part of a model that a page holds. A value takes 4 bytes, or 1 if rows are images."""

    levels: list[MapGrid]
    columns: list[int]
    thumbnail: ImageFormat | None
    columns_are_pixels: bool  # if so, the thumbnails are not stored again

    @classmethod
    def within(cls, model: Model, room: int, most_columns: int = MOST_COLUMNS) -> "ModelExcerpt":
        """Choose about `room` bytes of arrays. Names and labels come on top.

        The root map may take a third of the room for its values, and a third for its images.
        """
        root = MapGrid.of(model, most=max(1, min(MOST_CELLS, room // (2 * NODE_BYTES))))
        each = room // (3 * len(root.ids))
        spare = room // len(model.tree.nodes.x) - NODE_BYTES  # for each node, if all are kept
        most, thumbnail, pixels = min(each // 4, max(AMPLE_COLUMNS, spare // 4)), None, 0
        if model.schema.image_shape:
            side, whole = THUMBNAIL_SIDE, ImageFormat(model.schema)
            while (pixels := math.prod(whole.within(side).size)) > max(3, each):
                side -= 1
            thumbnail = whole.within(side)
            most = pixels if thumbnail.in_row_order else max(AMPLE_COLUMNS, spare - pixels)
        most = max(1, min(most, each, most_columns, room // NAME_BYTES))
        columns = varied_columns(model, root.ids, most)
        shared = thumbnail is not None and thumbnail.in_row_order and len(columns) == pixels
        size = NODE_BYTES + len(columns) * (1 if thumbnail else 4) + (0 if shared else pixels)
        return cls(list(_choose_maps(root, room // size)), columns, thumbnail, shared)

    def omissions(self) -> Iterator[tuple[str, str]]:
        """Say what is left out, each time with the options of a `plot` that draws an example."""
        root, model, tree = self.levels[0], self.levels[0].model, self.levels[0].model.tree
        if root.thinning:
            yield f"In the root map, {root.thinning}.", "-o overview.png"
        kept = tree.nodes.parent[np.concatenate([grid.ids for grid in self.levels])]
        for level in range(2, tree.depth + 1):
            parents = np.unique(tree.level(level).parent)
            if len(lacking := np.setdiff1d(parents, kept)):
                rule = "; those with the most rows are kept" if level <= len(self.levels) else ""
                yield (
                    f"Level {level}: {len(lacking):,} of {len(parents):,} maps left out{rule}.",
                    f"--node {lacking[0]} -o node-{lacking[0]}.png",
                )
        width = len(model.columns)
        if len(lacking := np.setdiff1d(np.arange(width), self.columns)):
            position = model.schema.file_names.index(model.columns[lacking[0]])
            yield (
                f"{len(lacking):,} of {width:,} columns left out; those that vary most are kept.",
                f"--columns {position} -o column-{position}.png",
            )
        if self.thumbnail and self.thumbnail.shrink > 1:
            text = "Images are reduced to {} by {} pixels.".format(*self.thumbnail.size)
            yield text, "--kind images -o images.png"


def _choose_maps(grid: MapGrid, most_nodes: int) -> Iterator[MapGrid]:
    """Go down level by level. Where a level does not fit, keep the maps with the most rows."""
    tree = grid.model.tree
    while len(grid.ids):
        yield grid
        most_nodes -= len(grid.ids)
        sizes = np.diff(tree.maps)[grid.ids + 1]
        order = np.argsort(-tree.nodes.hits[grid.ids], kind="stable")
        order = order[sizes[order] <= min(MOST_CELLS, most_nodes)]
        ids, _ = children_of(tree, np.sort(grid.ids[order[np.cumsum(sizes[order]) <= most_nodes]]))
        grid = MapGrid(grid.model, ids, tree.nodes.z[ids])
