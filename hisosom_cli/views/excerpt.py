"""As much of a model as fits in a page, in the form that model.js reads."""

import math
from base64 import b64encode
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.hierarchy.tree import offsets_of
from hisosom_cli.isosom.lattice import HEX_PITCH
from hisosom_cli.model import Model
from hisosom_cli.views.images import Thumbnails, as_bytes, black_and_white
from hisosom_cli.views.sheet import MOST_CELLS, RIBBON, Sheet, is_ribbon, node_values, wrapped
from hisosom_cli.views.wording import clipped, counted, label_colour

NODE_BYTES = 36  # about: all but its values and its image
MOST_COLUMNS = 10_000  # browsers are slow to open longer menus
THUMBNAIL_SIDE = 96
LONGEST_NAME = 80


class Excerpt(NamedTuple):
    content: dict[str, Any]  # for JSON
    omissions: list[str]


class _Detail(NamedTuple):
    """What is kept of each node's vector."""

    columns: np.ndarray
    thumbnails: Thumbnails | None
    are_pixels: bool  # the columns are the thumbnail, so it is not stored again

    @classmethod
    def within(cls, model: Model, root: Sheet, room: int) -> "_Detail":
        """The root may take a third of the room for its values, and a third for its images."""
        shape, each = model.schema.image_shape, room // (3 * len(root.ids))
        most = min(MOST_COLUMNS, room // 100, each // (1 if shape else 4))
        columns = root.varied_columns(max(1, most))
        if not shape:
            return cls(columns, None, False)
        side = THUMBNAIL_SIDE
        while math.prod((thumbnails := Thumbnails.within(shape, side)).size) > max(3, each):
            side -= 1
        in_order = list(thumbnails.size) in (shape, [*shape, 1])
        return cls(columns, thumbnails, in_order and len(columns) == math.prod(shape))

    @property
    def node_bytes(self) -> int:
        if not self.thumbnails:
            return NODE_BYTES + 4 * len(self.columns)
        return (
            NODE_BYTES + len(self.columns) + math.prod(self.thumbnails.size) * (not self.are_pixels)
        )


class _Layer(NamedTuple):
    """The maps that are kept of one level."""

    parents: np.ndarray
    sizes: np.ndarray
    ribbons: np.ndarray
    ids: np.ndarray
    z: np.ndarray
    heights: np.ndarray


def _packed(array: np.ndarray) -> list[str]:
    """The narrowest type that will do, and the bytes. JavaScript has no plain 64-bit integers."""
    if array.dtype.kind == "f":
        size = np.abs(array[np.isfinite(array)]).max(initial=0)
        code = "f4" if size == 0 or 1e-25 < size < 1e38 else "f8"
    else:
        top = array.max(initial=0)
        code = next((f"u{size}" for size in (1, 2, 4) if top < 256**size), "f8")
    return [code, b64encode(np.ascontiguousarray(array, f"<{code}").tobytes()).decode()]


def _layer(model: Model, level: int, parents: np.ndarray) -> _Layer:
    """Set apart, one above the other, thousands of maps are measured as one sheet."""
    tree, hexagonal = model.tree, model.levels[level - 1].hexagonal
    firsts = tree.maps[parents + 1]
    sizes = tree.maps[parents + 2] - firsts
    which = np.repeat(np.arange(len(parents)), sizes)
    ids = np.arange(len(which)) + (firsts - offsets_of(sizes)[:-1])[which]
    z, two_rows = tree.nodes.z[ids], 2 * (HEX_PITCH if hexagonal else 1.0)
    apart = two_rows * (np.ceil(float(np.ptp(z[:, 1])) / two_rows) + 1)
    stacked = Sheet(tree, -1, level, hexagonal, ids, z + np.outer(which, (0, apart)), 1)
    ribbons, ends = np.zeros(len(parents), bool), np.cumsum(sizes)
    for index in np.flatnonzero(sizes > RIBBON // 2):
        part = z[ends[index] - sizes[index] : ends[index]]
        ribbons[index], part[:] = is_ribbon(part), wrapped(part, part)
    return _Layer(parents, sizes, ribbons, ids, z, stacked.heights)


def _layers(model: Model, root: Sheet, node_bytes: int, room: int) -> Iterator[_Layer]:
    """Level by level; where a level does not fit, the maps with the most rows."""
    tree, ids = model.tree, root.ids
    parents, sizes, ribbons = (np.array([one]) for one in (-1, len(ids), is_ribbon(root.z)))
    yield _Layer(parents, sizes, ribbons, ids, root.places, root.heights)
    room -= len(ids) * node_bytes
    for level in range(2, tree.depth + 1):
        sizes = tree.maps[ids + 2] - tree.maps[ids + 1]
        order = np.argsort(-tree.nodes.hits[ids], kind="stable")
        order = order[(sizes[order] > 0) & (sizes[order] <= min(MOST_CELLS, room // node_bytes))]
        order = order[np.cumsum(sizes[order]) * node_bytes <= room]
        if not len(order):
            return
        yield (layer := _layer(model, level, np.sort(ids[order])))
        ids, room = layer.ids, room - len(layer.ids) * node_bytes


def _values(model: Model, ids: np.ndarray, detail: _Detail, root_size: int) -> dict[str, Any]:
    """A cell's value is its column's `base` plus `unit` times what is stored.

    Stored as they are, values with a large offset would lose their digits in float32.
    """
    x = node_values(model, ids, lambda rows: rows[:, detail.columns])
    names = [clipped(model.schema.names[column], LONGEST_NAME) for column in detail.columns]
    if not detail.thumbnails:
        base, unit = x[:root_size].mean(axis=0), np.ptp(x, axis=0)
        unit = np.where(unit > 0, unit, np.where(base != 0, np.abs(base), 1.0))
        columns = {"names": names, "base": base.tolist(), "unit": unit.tolist()}
        return {"columns": columns, "values": _packed((x - base) / unit), "image": None}
    low, high = float(x.min()), float(x.max())
    pixels = stored = as_bytes(x, low, high)
    image: dict[str, Any] = {"size": detail.thumbnails.size}
    if not detail.are_pixels:
        small = node_values(model, ids, detail.thumbnails.of)
        pixels = as_bytes(small, small.min(), small.max())
        image["pixels"] = _packed(pixels)
    image["range"] = black_and_white(pixels[:root_size])
    unit = (high - low or 1) / 255
    columns = {"names": names, "base": [low] * len(names), "unit": [unit] * len(names)}
    return {"columns": columns, "values": _packed(stored), "image": image}


def _nodes(model: Model, kept: _Layer) -> dict[str, Any]:
    tree, ids = model.tree, kept.ids
    codes, label = np.unique(np.append(-1, tree.nodes.label[ids]), return_inverse=True)
    arrays = {
        "z": kept.z,
        "id": ids,
        "children": tree.maps[ids + 2] - tree.maps[ids + 1],
        "label": label[1:],  # 0 for none
        "percent": np.round(100 * tree.nodes.share[ids]).astype(int),
        "hits": tree.nodes.hits[ids],
        "example": np.maximum(0, tree.nodes.example[ids]),
        "error": tree.nodes.mqe[ids],
        "distance": kept.heights,
    }
    labels = [
        {"name": clipped(model.data.labels[code], LONGEST_NAME), "colour": label_colour(code)}
        for code in codes[1:].tolist()
    ]
    return {"labels": [None, *labels], "nodes": {k: _packed(v) for k, v in arrays.items()}}


def _omissions(model: Model, root: Sheet, layers: list[_Layer], detail: _Detail) -> Iterator[str]:
    if root.thinning:
        yield f"In the root map, {root.thinning}."
    for level in range(2, model.tree.depth + 1):
        maps = 1 + np.count_nonzero(np.diff(model.tree.level(level).parent))
        shown = len(layers[level - 1].parents) if level <= len(layers) else 0
        if shown < maps:
            kept = "; those with the most rows are kept" if shown else ""
            yield (
                f"Level {level}: {maps - shown:,} of {counted(int(maps), 'map')} left "
                f"out{kept}. Draw any map with hisosom plot --node N."
            )
    width = len(model.schema.names)
    if len(detail.columns) < width:
        yield (
            f"{width - len(detail.columns):,} of {width:,} columns left out; those that vary most "
            "are kept. Draw any column with hisosom plot --columns NAME."
        )
    if detail.thumbnails and detail.thumbnails.shrink > 1:
        yield "Images are reduced to {} by {} pixels.".format(*detail.thumbnails.size)


def excerpt(model: Model, room: int) -> Excerpt:
    """About `room` bytes of arrays. Names and labels come on top."""
    root = Sheet.of(model, most=max(1, min(MOST_CELLS, room // (2 * NODE_BYTES))))
    detail = _Detail.within(model, root, room)
    layers = list(_layers(model, root, detail.node_bytes, room))
    kept = _Layer(*map(np.concatenate, zip(*layers, strict=True)))
    content = {
        "hexagonal": [level.hexagonal for level in model.levels],
        "maps": {
            "parent": _packed(kept.parents + 1),
            "size": _packed(kept.sizes),
            "ribbon": _packed(kept.ribbons),
        },
        **_nodes(model, kept),
        **_values(model, kept.ids, detail, len(root.ids)),
    }
    return Excerpt(content, list(_omissions(model, root, layers, detail)))
