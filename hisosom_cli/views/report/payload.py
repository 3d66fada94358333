"""An excerpt of a model as JSON values, in the form that assets/model.js reads."""

from base64 import b64encode
from typing import Any

import numpy as np

from hisosom_cli.isosom.adjacency import corners
from hisosom_cli.model import Model
from hisosom_cli.views.colours import RAMPS, TAIL, category_colour
from hisosom_cli.views.columns import categories, column_values, node_values
from hisosom_cli.views.images import STEPS, ImageScale, as_bytes
from hisosom_cli.views.report.excerpt import Excerpt, Maps
from hisosom_cli.views.text import clipped

LONGEST_NAME = 80
Content = dict[str, Any]


def _packed(array: np.ndarray) -> list[str]:
    """The narrowest type that will do, and the bytes. JavaScript has no plain 64-bit integers."""
    if array.dtype.kind == "f":
        size = np.abs(array[np.isfinite(array)]).max(initial=0)
        code = "f4" if size == 0 or 1e-25 < size < 1e38 else "f8"
    else:
        top = array.max(initial=0)
        code = next((f"u{size}" for size in (1, 2, 4) if top < 256**size), "f8")
    return [code, b64encode(np.ascontiguousarray(array, f"<{code}").tobytes()).decode()]


def _categories(codes: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[Any]]:
    """The codes as indices into a list of those that occur. Its first entry stands for -1."""
    found, index = np.unique(np.append(-1, codes), return_inverse=True)
    entries = [
        {"name": clipped(names[code], LONGEST_NAME), "colour": category_colour(code)}
        for code in found[1:].tolist()
    ]
    return index[1:], [None, *entries]


def _numbers(excerpt: Excerpt, x: np.ndarray) -> Content:
    """A cell's value is its column's `base` plus `unit` times what is stored.

    Stored as they are, values with a large offset would lose their digits in float32.
    """
    base, unit = x[: len(excerpt.root.ids)].mean(axis=0), np.ptp(x, axis=0)
    unit = np.where(unit > 0, unit, np.where(base != 0, np.abs(base), 1.0))
    stored, kinds = (x - base) / unit, {}
    for at, column in enumerate(excerpt.detail.columns):
        if names := categories(excerpt.root.model, column):
            stored[:, at], kinds[at] = _categories(x[:, at].astype(int), names)
    columns = {"base": base.tolist(), "unit": unit.tolist(), "categories": kinds}
    return {"columns": columns, "values": _packed(stored), "image": None}


def _pixels(excerpt: Excerpt, ids: np.ndarray, x: np.ndarray) -> Content:
    """Values and pixels are bytes. `palette` has the red, green and blue of each pixel's byte."""
    root, form, shared = excerpt.root, excerpt.detail.thumbnail, excerpt.detail.columns_are_pixels
    assert form
    images = x.reshape(-1, *form.size) if shared else node_values(root.model, ids, form.of)
    low, high = float(np.nanmin(images)), float(np.nanmax(images))
    scale = ImageScale.of(images[: len(root.ids)], form.axes is not None)
    steps = np.append(np.linspace(low, high, STEPS), np.nan)
    image = {
        "size": form.size,
        "aspect": form.aspect,
        "pixels": None if shared else _packed(as_bytes(images, low, high)),
        "palette": _packed(scale.coloured(steps[:, None])),
        "scale": scale._asdict(),
        "name": clipped(form.quantity, LONGEST_NAME),
        "isField": form.axes is not None,
        "hasMask": bool(np.isnan(images[0]).any()),
    }
    low, high = (low, high) if shared else (float(x.min()), float(x.max()))
    unit, width = (high - low or 1) / (STEPS - 1), x.shape[1]
    columns = {"base": [low] * width, "unit": [unit] * width, "categories": {}}
    return {"columns": columns, "values": _packed(as_bytes(x, low, high)), "image": image}


def _values(excerpt: Excerpt, ids: np.ndarray) -> Content:
    model, columns = excerpt.root.model, excerpt.detail.columns
    x = column_values(model, ids, columns, np.float32 if excerpt.detail.thumbnail else np.float64)
    content = _pixels(excerpt, ids, x) if excerpt.detail.thumbnail else _numbers(excerpt, x)
    content["columns"]["names"] = [clipped(model.columns[at], LONGEST_NAME) for at in columns]
    return content


def _nodes(model: Model, kept: Maps) -> Content:
    tree, ids, layout = model.tree, kept.ids, model.layout
    label, labels = _categories(tree.nodes.label[ids], model.data.labels)
    parents, firsts = tree.nodes.parent[ids], tree.maps[kept.parents + 1]
    nodes = {
        "z": kept.places,
        # From the parent's centre, in its widths, so that float32 serves at any depth.
        "offset": (layout.place[ids] - layout.place[parents]) / layout.width[parents, None],
        "id": ids,
        "children": tree.maps[ids + 2] - tree.maps[ids + 1],
        "label": label,
        "percent": np.round(100 * np.nan_to_num(tree.nodes.share[ids])).astype(int),
        "hits": tree.nodes.hits[ids],
        "mass": tree.nodes.mass[ids] / tree.level(1).mass.sum(),
        "example": np.maximum(0, tree.nodes.example[ids]),
        "error": tree.nodes.mqe[ids],
        "distance": kept.distances,
    }
    maps = {
        "parent": kept.parents + 1,
        "size": kept.sizes,
        "ribbon": kept.ribbons,
        "width": layout.width[firsts],
    }
    packed = ({name: _packed(array) for name, array in part.items()} for part in (nodes, maps))
    return {"labels": labels} | dict(zip(("nodes", "maps"), packed, strict=True))


def _clusters(excerpt: Excerpt) -> Content | None:
    """Of the root's cells. Bit i of `borders` says that the cluster ends at side i."""
    root, clusters = excerpt.root, excerpt.root.model.clusters
    if clusters is None:
        return None
    code, kinds = _categories(clusters[root.ids], [*map(str, range(clusters.max() + 1))])
    borders = np.packbits(root.cluster_borders(), axis=1, bitorder="little")
    return {"kinds": kinds, "code": _packed(code), "borders": _packed(borders)}


def payload(excerpt: Excerpt) -> Content:
    model, kept = excerpt.root.model, Maps(*map(np.concatenate, zip(*excerpt.levels, strict=True)))
    return {
        "starts": model.tree.starts.tolist(),
        "corners": [corners(level.hexagonal).tolist() for level in model.levels],
        "ramps": RAMPS,
        "tail": TAIL,
        "clusters": _clusters(excerpt),
        **_nodes(model, kept),
        **_values(excerpt, kept.ids),
    }
