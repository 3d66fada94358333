"""An excerpt of a model as JSON values, in the form that assets/model.js reads."""

import gzip
import json
from base64 import b64encode
from typing import Any

import numpy as np

from hisosom_cli.io.arrow import from_vector
from hisosom_cli.isosom.adjacency import corners
from hisosom_cli.model import Model
from hisosom_cli.views.clusters import cluster_names
from hisosom_cli.views.colours import RAMPS, REGION_COLOURS, TAIL, category_colour
from hisosom_cli.views.columns import categories, column_values
from hisosom_cli.views.grid import MapGrid, is_ribbon
from hisosom_cli.views.images import STEPS, ImageScale, as_bytes
from hisosom_cli.views.regions import Regions
from hisosom_cli.views.report.excerpt import ModelExcerpt
from hisosom_cli.views.rows import PlacedRows
from hisosom_cli.views.text import shorten

LONGEST_NAME = 80  # letters; no legend or menu has room for more
MOST_COLOURS = 40  # for a kept column's values; more could not be told apart
GZIP_LEVEL = 2  # on texts, higher levels take three times as long to save a tenth
Content = dict[str, Any]


def _pack(array: np.ndarray) -> list[str]:
    """Return the narrowest type that will do, and the bytes. JavaScript has no plain int64."""
    if array.dtype.kind == "f":
        size = np.abs(array[np.isfinite(array)]).max(initial=0)
        code = "f4" if size == 0 or 1e-25 < size < 1e38 else "f8"
    else:
        top = array.max(initial=0)
        code = next((f"u{size}" for size in (1, 2, 4) if top < 256**size), "f8")
    return [code, b64encode(np.ascontiguousarray(array, f"<{code}").tobytes()).decode()]


def _pack_categories(codes: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[Any]]:
    """Turn codes into indices into a list of those that occur, whose first entry stands for -1."""
    found, index = np.unique(np.append(-1, codes), return_inverse=True)
    entries = [
        {"name": shorten(names[code], LONGEST_NAME), "colour": category_colour(code)}
        for code in found[1:].tolist()
    ]
    return index[1:], [None, *entries]


def _pack_numbers(excerpt: ModelExcerpt, model: Model, ids: np.ndarray) -> Content:
    """Store the nodes' values, each as its column's `base` plus `unit` times what is stored.

    Stored as they are, values with a large offset would lose their digits in float32.
    """
    x = column_values(model, ids, excerpt.columns)
    base, unit = x[: len(excerpt.levels[0].ids)].mean(axis=0), np.ptp(x, axis=0)
    unit = np.where(unit > 0, unit, np.where(base != 0, np.abs(base), 1.0))
    stored, kinds = (x - base) / unit, {}
    for at, column in enumerate(excerpt.columns):
        if names := categories(model, column):
            stored[:, at], kinds[at] = _pack_categories(x[:, at].astype(int), names)
    columns = {"base": base.tolist(), "unit": unit.tolist(), "categories": kinds}
    return {"columns": columns, "values": _pack(stored), "image": None}


def _pack_pixels(excerpt: ModelExcerpt, model: Model, ids: np.ndarray) -> Content:
    """Store values and pixels as bytes. `palette` has the red, green and blue of each byte."""
    form, shared = excerpt.thumbnail, excerpt.columns_are_pixels
    assert form
    x = column_values(model, ids, excerpt.columns, np.float32)
    images = x.reshape(-1, *form.size) if shared else form.node_pictures(model, ids)
    low, high = float(np.nanmin(images)), float(np.nanmax(images))
    scale = ImageScale.of(images[: len(excerpt.levels[0].ids)], form.axes is not None)
    image = {
        "size": form.size,
        "aspect": form.aspect,
        "pixels": None if shared else _pack(as_bytes(images, low, high)),
        "palette": _pack(scale.colour(np.append(np.linspace(low, high, STEPS), np.nan)[:, None])),
        "scale": scale._asdict(),
        "name": shorten(form.quantity, LONGEST_NAME),
        "range": (low, high),
        "geo": model.schema.geo if form.axes else None,
        "shrink": form.shrink,
        "places": [(model.schema.pixels or range(len(model.columns)))[c] for c in excerpt.columns],
        "hasMask": bool(np.isnan(images[0]).any()),
    }
    low, high = float(x.min()), float(x.max())
    unit, width = (high - low or 1) / (STEPS - 1), x.shape[1]
    columns = {"base": [low] * width, "unit": [unit] * width, "categories": {}}
    return {"columns": columns, "values": _pack(as_bytes(x, low, high)), "image": image}


def _pack_nodes(excerpt: ModelExcerpt, model: Model, ids: np.ndarray) -> Content:
    """Store the nodes' statistics and places, and the maps that they form."""
    tree, layout, levels = model.tree, model.layout, excerpt.levels
    label, labels = _pack_categories(tree.nodes.label[ids], model.data.labels)
    parents = tree.nodes.parent[ids]
    nodes = {
        "z": np.concatenate([grid.places for grid in levels]),
        # From the parent's centre, in its widths, so that float32 serves at any depth.
        "offset": (layout.place[ids] - layout.place[parents]) / layout.width[parents, None],
        "id": ids,
        "children": np.diff(tree.maps)[ids + 1],
        "label": label,
        "percent": np.round(100 * np.nan_to_num(tree.nodes.share[ids])).astype(int),
        "hits": tree.nodes.hits[ids],
        "mass": tree.nodes.mass[ids] / tree.level(1).mass.sum(),
        "example": np.maximum(0, tree.nodes.example[ids]),
        "error": tree.nodes.mqe[ids],
        "distance": np.concatenate([grid.neighbour_distances for grid in levels]),
    }
    if model.clusters is not None:
        nodes["cluster"] = model.describe(ids).cluster + 1
        borders = [np.packbits(g.cluster_borders(), axis=1, bitorder="little") for g in levels]
        nodes["borders"] = np.concatenate(borders)  # bit i says that the cluster ends at side i
    above, sizes = np.unique(parents + 1, return_counts=True)
    maps = {
        "parent": above,
        "size": sizes,
        "ribbon": np.array([is_ribbon(z) for grid in levels for z in grid.maps]),
        "width": layout.width[tree.maps[above]],
    }
    return {
        "labels": labels,
        "nodes": {name: _pack(array) for name, array in nodes.items()},
        "maps": {name: _pack(array) for name, array in maps.items()},
    }


def pack_regions(regions: Regions, root: MapGrid) -> Content:
    """Store the named regions, and the coarsest region of each of the page's root cells."""
    return {
        "names": regions.names,
        "topNames": regions.top_names,
        "colours": REGION_COLOURS,
        "arrays": {
            "place": _pack(root.move(regions.place, regions.place)),
            "width": _pack(regions.width / root.stride),
            "node": _pack(regions.node + 1),
            "top": _pack(regions.top),
            "rootTop": _pack(regions.root_top[root.ids]),
        },
    }


def pack_rows(root: MapGrid, rows: PlacedRows, room: int) -> str:
    """Store as many of the rows as fit in `room` bytes, as gzipped JSON in base64.

    They are put back in the order of their source, and the ids of nodes and clusters are one up.
    """
    count, levels = len(rows.sample), range(1, root.model.tree.depth + 1)
    while True:
        order = np.argsort(rows.numbers("row")[:count])
        some = rows._replace(sample=rows.sample.take(from_vector(order)))
        x, y = some.places(root).T
        content = {
            "arrays": {"row": _pack(some.numbers("row")), "x": _pack(x), "y": _pack(y)},
            "cluster": _pack(some.numbers("cluster") + 1),
            "nodes": [_pack(some.numbers(f"node_{level}") + 1) for level in levels],
            "distances": [_pack(some.numbers(f"distance_{level}")) for level in (0, *levels)],
            "nodeRows": _pack(rows.node_rows),
            "clusterRows": _pack(rows.cluster_rows),
            "text": rows.text,
            "label": rows.label,
        }
        cells = b",".join(json.dumps(column).encode() for column in some.cells())
        whole = b'%b,"cells":[%b]}' % (json.dumps(content).removesuffix("}").encode(), cells)
        packed = gzip.compress(whole, GZIP_LEVEL, mtime=0)
        if len(text := b64encode(packed).decode()) <= room or not count:
            return text
        count = int(0.98 * count * room / len(text))


def pack_excerpt(excerpt: ModelExcerpt) -> Content:
    """Return all that the page's script knows of the model."""
    model, ids = excerpt.levels[0].model, np.concatenate([grid.ids for grid in excerpt.levels])
    return {
        "starts": model.tree.starts.tolist(),
        "corners": [corners(level.hexagonal).tolist() for level in model.levels],
        "ramps": RAMPS,
        "tail": TAIL,
        "clusters": [
            {"name": shorten(name, LONGEST_NAME), "colour": category_colour(code)}
            for code, name in enumerate(cluster_names(model))
        ],
        "colours": [category_colour(code) for code in range(MOST_COLOURS)],
        "names": [shorten(model.columns[at], LONGEST_NAME) for at in excerpt.columns],
        **_pack_nodes(excerpt, model, ids),
        **(_pack_pixels if excerpt.thumbnail else _pack_numbers)(excerpt, model, ids),
    }
