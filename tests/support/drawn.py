"""Models for the tests of plots and reports: small trained ones, and any size made to order."""

import csv
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hisosom_cli.analysis.clusters.stored import Clustering
from hisosom_cli.cli.main import run_command_line
from hisosom_cli.columns.schema import Schema
from hisosom_cli.hierarchy.tree import Nodes, Tree
from hisosom_cli.io.model_file import read_model
from hisosom_cli.isosom.lattice import HEX_PITCH
from hisosom_cli.preprocess.scaling import Transforms
from hisosom_cli.preprocess.steps import Affine

LABELS = ["<script>alert(1)</script>", "=1+1", r"$\frac{a$ _b", "<!-- 猫 & 'é'"]
COLUMNS = ["</script><img src=x onerror=alert(1)>", "=1+1", "$x^$ $title", "высота"]
KINDS = ["<i>ash", "oak"]
OFFSET = 1e9  # of the last column


def train(folder, *settings):
    arguments = ["-q", "-j", "1", "-r", str(folder), *(f"-s{setting}" for setting in settings)]
    assert run_command_line([*arguments, "run"]) == 0
    return Path(folder)


@cache
def awkward_run(base):
    """A curved sheet in two levels, whose names and labels look like markup or formulas."""
    u, v = np.random.default_rng(0).random((2, 900))
    x = np.column_stack([100 * u, v, np.sin(3 * u), OFFSET + u * v])
    with (path := base / "<b>&awkward.csv").open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow([*COLUMNS, "label"])
        for row, code in zip(x.tolist(), 2 * (u > 0.5) + (v > 0.5), strict=True):
            writer.writerow([*row, LABELS[code]])
    sizes = "train.nodes=20", "refine.nodes=[6]"
    return train(base / "awkward", f"data.path={path}", "data.scale=standard", *sizes)


@cache
def mixed_run(base):
    """Two clusters, which only a categorical column tells apart."""
    noise = np.random.default_rng(0).random((200, 2)) / 10
    lines = [f"{a},{b},{KINDS[row % 2]}" for row, (a, b) in enumerate(noise)]
    (path := base / "mixed.csv").write_text("\n".join(["a,b,kind", *lines]))
    settings = "data.categorical=kind", "data.label=null", "train.nodes=6"
    return train(base / "mixed", f"data.path={path}", *settings, "cluster.k=2")


def field(run):
    """Anomalies, stored south first. Only the north-west differs; the south-east is land."""
    geo = {"lat": [10.0, 20.0], "lon": [355.0, 0.0, 5.0], "units": "K", "variable": "sst"}
    options = {"image_shape": [2, 3], "pixels": [0, 1, 3, 4, 5], "geo": geo, "hexagonal": False}
    model = made_to_order(run, [grid(1, 2, False)], [[0, 0, 2, 0, 0], [0, 0, -1, 0, 0]], **options)
    model.tree.nodes.mass[:] = 3, 1
    return model


def grid(rows, columns, hexagonal=True):
    row, column = np.divmod(np.arange(rows * columns), columns)
    z = (column + row % 2 / 2, row * HEX_PITCH) if hexagonal else (column, row)
    return np.column_stack(z).astype(np.float32)


def tree_of(lattices, x=3, labels=()):
    """Each node of a level has the next lattice as its map. `x` is the vectors, or their width."""
    rng = np.random.default_rng(1)
    z, parent, starts, above = [], [], [0], np.array([-1])
    for lattice in lattices:
        z.append(np.tile(lattice, (len(above), 1)))
        parent.append(np.repeat(above, len(lattice)))
        above = starts[-1] + np.arange(len(z[-1]))
        starts.append(above[-1] + 1)
    count = starts[-1]
    x = rng.random((count, x), np.float32) if isinstance(x, int) else np.asarray(x, np.float32)
    hits, ones, ids = rng.integers(1, 1000, count), np.ones(count, np.float32), np.arange(count)
    nodes = Nodes(
        x=x,
        y=x[:, :0],
        z=np.concatenate(z),
        parent=np.concatenate(parent),
        hits=hits,
        mass=hits.astype(float),
        noise=ones,
        mqe=ones,
        example=ids,
        label=ids % len(labels) if labels else np.full(count, -1),
        share=ones,
    )
    return Tree(nodes, np.array(starts))


def made_to_order(run, lattices, x=3, *, labels=(), hexagonal=True, clusters=None, **schema):
    """A model around `tree_of`. `schema` has further fields of its Schema."""
    model, tree = read_model(run / "model.h5"), tree_of(lattices, x, labels)
    names = [f"c{column}" for column in range(tree.nodes.x.shape[1])]
    schema = Schema(names, names, False, **schema)
    return replace(
        model,
        tree=tree,
        transforms=Transforms((Affine(np.zeros(len(names)), np.ones(len(names))),)),
        anchors=None,
        clustering=None if clusters is None else Clustering(np.array(clusters)),
        links=None,
        data=replace(model.data, schema=schema, labels=list(labels)),
        levels=[replace(model.levels[0], hexagonal=hexagonal, embedded=False)] * len(lattices),
        origin=replace(model.origin, digest="none", data_digest="none"),
    )


TOPICS = [
    ("violin", "sonata", "orchestra"),
    ("glacier", "fjord", "tundra"),
    ("pepper", "soup", "onion"),
]
HOSTILE = [
    "</script><img src=x onerror=alert(1)> violin",
    '=HYPERLINK("http://example.invalid","violin")',
    "@violin, with a comma\nand a second line",
    "'+violin\u202e <!-- $rows ${data} 猫 Crème",
    "-1",
    "",
]


def topic_table(count=900):
    """Three groups of vectors. Each has its own words, and its own again on each side of y = 0."""
    rng = np.random.default_rng(0)
    topic = rng.permutation(count) % 3
    x = 8 * np.eye(3, 4)[topic] + rng.normal(size=(count, 4)) * (0.3, 0.3, 0.3, 2)
    texts = [
        f"The {TOPICS[at][0]} of {TOPICS[at][1 + (y > 0)]}s, and thing{rng.integers(40)}."
        for at, y in zip(topic, x[:, 3], strict=True)
    ]
    texts[: len(HOSTILE)] = HOSTILE
    numbers = dict(zip("abcy", x.T, strict=True))
    days = np.datetime64("2020-01-01") + np.arange(count)
    others = {"title": texts, "shelf": np.array(["x", "=y", "z"])[topic], "day": days}
    return pa.table(
        {"id": [f"r{row:04}" for row in range(count)]}
        | numbers
        | others
        | {"price": 10 * topic + rng.random(count)}
    )


@cache
def topic_run(base):
    pq.write_table(topic_table(), path := base / "topics.parquet")
    sizes = "train.nodes=24", "refine.nodes=[4]", "cluster.k=3"
    return train(
        base / "topics",
        f"data.path={path}",
        "data.columns=[a,b,c,y]",
        "data.label=null",
        "data.scale=none",
        *sizes,
    )
