"""Each method as a `Model`, so that `query` answers for all of them in the same way."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import yaml
from sklearn.cluster import KMeans, kmeans_plusplus

from hisosom_cli import Model, fit
from hisosom_cli.hierarchy.tree import Nodes, Tree

CONFIGS = Path(__file__).parents[2] / "configs" / "hands"
DENSER = 3
SEEDING_ROWS = 50_000  # k-means++ on all 230,640 rows would take longer than all the rest


def read_rows(model: Model, table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The model's columns of a table, and each row's label as an index into the model's."""
    x = np.column_stack([table[name].to_numpy() for name in model.columns])
    return x, np.array([model.data.labels.index(name) for name in table["label"].to_pylist()])


def trained(config: str, data: pa.Table, **more: dict[str, str]) -> Model:
    settings = yaml.safe_load((CONFIGS / config).read_text())
    del settings["run_dir"], settings["data"]["path"]
    return fit(data, settings | more)


def flat_model(like: Model, x: np.ndarray, label: np.ndarray) -> Model:
    """A one-level model whose nodes are the scaled rows `x`."""
    ones, zeros = np.ones(len(x), np.int64), np.zeros(len(x), np.float32)
    nodes = Nodes(
        x=x.astype(np.float32),
        y=np.empty((len(x), 0), np.float32),
        z=np.column_stack([np.arange(len(x), dtype=np.float32), zeros]),
        parent=-ones,
        hits=ones,
        mass=ones.astype(float),
        noise=zeros,
        mqe=zeros,
        example=np.arange(len(x)),
        label=label.astype(np.int32),
        share=zeros + 1,
    )
    return replace(like, tree=Tree.of([nodes]), levels=like.levels[:1], anchors=None)


def pooled(x: np.ndarray, label: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean and commonest label."""
    group = np.unique(group, return_inverse=True)[1]
    votes = np.zeros((group.max() + 1, label.max() + 1))
    np.add.at(votes, (group, label), 1)
    sums = np.column_stack([np.bincount(group, column) for column in x.T])
    return sums / votes.sum(axis=1, keepdims=True), votes.argmax(axis=1)


def baselines(like: Model, data: pa.Table) -> Iterator[tuple[str, Model]]:
    """They see the rows as `like` scales them, and k-means gets as many nodes as it has."""
    raw, label = read_rows(like, data)
    x, rng = like.transforms.apply(raw, np.float32), np.random.default_rng(0)
    yield "k-NN", flat_model(like, x, label)

    views = np.column_stack([label, raw[:, like.data.groups["view"]].round(4) + 0.0])
    direction = np.unique(views, axis=0, return_inverse=True)[1]
    yield "k-NN, no roll copies", flat_model(like, *pooled(x, label, direction))

    count = len(like.tree.at_level(like.tree.depth))
    start = kmeans_plusplus(
        rng.permutation(x)[:SEEDING_ROWS], count, random_state=0, n_local_trials=2
    )[0]
    cluster = KMeans(count, init=start, n_init=1, max_iter=5).fit_predict(x)
    yield "k-means", flat_model(like, *pooled(x, label, cluster))

    features = like.data.groups["features"]
    x[:, features] = rng.permutation(x[:, features])
    yield "chance", flat_model(like, x, label)


def methods(task: str, data: pa.Table) -> Iterator[tuple[str, Model]]:
    """Each method's name and model. The paper has the rival maps for one gesture only."""
    ours = trained(f"{task}.yaml", data)
    yield "H-ISOSOM, interpolated", ours.interpolated(DENSER)
    yield "H-ISOSOM", ours
    plain = trained(f"{task}.yaml", data, embed={"method": "none"})
    yield "SOM tree, interpolated", plain.interpolated(DENSER)
    if task == "pick":
        yield "GHSOM", trained("pick_ghsom.yaml", data)
        yield "SOM", trained("pick_som.yaml", data)
    yield from baselines(ours, data)
