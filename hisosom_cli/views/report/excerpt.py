"""Which of a model's maps, columns and pixels fit in a page, and what is then left out."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hisosom_cli.model import Model
from hisosom_cli.views.columns import varied_columns
from hisosom_cli.views.grid import MOST_CELLS, RIBBON_LENGTH, Grid, children_of, is_ribbon, wrapped
from hisosom_cli.views.images import ImageFormat
from hisosom_cli.views.text import counted

NODE_BYTES = 44  # about: all but its values and its image
MOST_COLUMNS = 10_000  # browsers are slow to open longer menus
AMPLE_COLUMNS = 200  # more are kept only if that costs no map its place
NAME_BYTES = 100  # of room for each column that is kept, since its name must fit too
THUMBNAIL_SIDE = 96


class Detail(NamedTuple):
    """What is kept of each node's vector: 4 bytes for a column, or 1 where the rows are images."""

    columns: list[int]
    thumbnail: ImageFormat | None

    @classmethod
    def within(cls, root: Grid, room: int) -> "Detail":
        """The root may take a third of the room for its values, and a third for its images."""
        model, each = root.model, room // (3 * len(root.ids))
        spare = room // len(model.tree.nodes.x) - NODE_BYTES  # for each node, if all are kept
        most, thumbnail = min(each // 4, max(AMPLE_COLUMNS, spare // 4)), None
        if model.schema.image_shape:
            side, whole = THUMBNAIL_SIDE, ImageFormat(model.schema)
            while (pixels := math.prod(whole.within(side).size)) > max(3, each):
                side -= 1
            thumbnail = whole.within(side)
            most = pixels if thumbnail.in_row_order else max(AMPLE_COLUMNS, spare - pixels)
        most = max(1, min(most, each, MOST_COLUMNS, room // NAME_BYTES))
        return cls(varied_columns(model, root.ids, most), thumbnail)

    @property
    def columns_are_pixels(self) -> bool:
        """Then the thumbnail is not stored again."""
        form = self.thumbnail
        return form is not None and form.in_row_order and len(self.columns) == math.prod(form.size)

    @property
    def node_bytes(self) -> int:
        if not self.thumbnail:
            return NODE_BYTES + 4 * len(self.columns)
        pixels = 0 if self.columns_are_pixels else math.prod(self.thumbnail.size)
        return NODE_BYTES + len(self.columns) + pixels


class Maps(NamedTuple):
    """Some whole maps: three facts for each map, and three for each of their nodes."""

    parents: np.ndarray
    sizes: np.ndarray
    ribbons: np.ndarray  # whether it is wrapped into lines
    ids: np.ndarray
    places: np.ndarray  # where the node is drawn on its map
    distances: np.ndarray  # from its neighbours

    @classmethod
    def of_root(cls, root: Grid) -> "Maps":
        parents, sizes, ribbons = (
            np.array([one]) for one in (-1, len(root.ids), is_ribbon(root.z))
        )
        return cls(parents, sizes, ribbons, root.ids, root.places, root.neighbour_distances)

    @classmethod
    def below(cls, model: Model, parents: np.ndarray) -> "Maps":
        ids, sizes = children_of(model.tree, parents)
        places, ends = model.tree.nodes.z[ids], np.cumsum(sizes)
        distances = Grid(model, ids, places).neighbour_distances
        ribbons = np.zeros(len(parents), bool)
        for index in np.flatnonzero(sizes > RIBBON_LENGTH // 2):
            z = places[ends[index] - sizes[index] : ends[index]]
            ribbons[index], z[:] = is_ribbon(z), wrapped(z, z)
        return cls(parents, sizes, ribbons, ids, places, distances)


class Omission(NamedTuple):
    text: str
    plot: str = ""  # the options of a `plot` that draws an example of it


class Excerpt(NamedTuple):
    root: Grid
    detail: Detail
    levels: list[Maps]

    @classmethod
    def within(cls, model: Model, room: int) -> "Excerpt":
        """About `room` bytes of arrays. Names and labels come on top."""
        root = Grid.of(model, most=max(1, min(MOST_CELLS, room // (2 * NODE_BYTES))))
        detail = Detail.within(root, room)
        return cls(root, detail, list(_levels(root, room // detail.node_bytes)))

    def omissions(self) -> Iterator[Omission]:
        model, tree, form = self.root.model, self.root.model.tree, self.detail.thumbnail
        if self.root.thinning:
            yield Omission(f"In the root map, {self.root.thinning}.")
        for level in range(2, tree.depth + 1):
            above, start = tree.starts[level - 2 : level]
            lacking = np.diff(tree.maps[above + 1 : start + 2]) > 0
            maps = counted(int(lacking.sum()), "map")
            for kept in self.levels[level - 1 : level]:
                lacking[kept.parents - above] = False
            if lacking.any():
                rule = "; those with the most rows are kept" * (level <= len(self.levels))
                node = above + lacking.argmax()
                text = f"Level {level}: {lacking.sum():,} of {maps} left out{rule}."
                yield Omission(text, f"--node {node} -o node-{node}.png")
        width = len(model.columns)
        if len(lacking := np.setdiff1d(np.arange(width), self.detail.columns)):
            text = f"{len(lacking):,} of {width:,} columns left out; those that vary most are kept."
            position = model.schema.file_names.index(model.columns[lacking[0]])
            yield Omission(text, f"--columns {position} -o column-{position}.png")
        if form and form.shrink > 1:
            text = "Images are reduced to {} by {} pixels.".format(*form.size)
            yield Omission(text, "--kind images -o images.png")


def _levels(root: Grid, most_nodes: int) -> Iterator[Maps]:
    """Level by level; where a level does not fit, the maps with the most rows."""
    tree, kept = root.model.tree, Maps.of_root(root)
    while True:
        yield kept
        ids, most_nodes = kept.ids, most_nodes - len(kept.ids)
        sizes = tree.maps[ids + 2] - tree.maps[ids + 1]
        order = np.argsort(-tree.nodes.hits[ids], kind="stable")
        order = order[(sizes[order] > 0) & (sizes[order] <= min(MOST_CELLS, most_nodes))]
        order = order[np.cumsum(sizes[order]) <= most_nodes]
        if not len(order):
            return
        kept = Maps.below(root.model, np.sort(ids[order]))
