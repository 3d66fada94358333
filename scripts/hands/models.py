"""Each method as a model file, so that `query` answers for all of them in the same way."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.cluster import KMeans, kmeans_plusplus

from hisosom_cli.cli.main import run_command_line
from hisosom_cli.hierarchy.tree import Nodes, Tree
from hisosom_cli.io.artifact import creating
from hisosom_cli.io.model_file import add_model, read_model
from hisosom_cli.model import Model

CONFIGS = Path(__file__).parents[2] / "configs" / "hands"
DENSER = 3
SEEDING_ROWS = 50_000  # k-means++ on all 230,640 rows would take longer than all the rest


def hisosom(*arguments: object) -> None:
    if code := run_command_line(["-q", *map(str, arguments)]):
        raise SystemExit(code)


def read_rows(model: Model, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The model's columns of a file, and each row's label as an index into the model's."""
    table = pq.read_table(path)
    x = np.column_stack([table[name].to_numpy() for name in model.schema.names])
    return x, np.array([model.data.labels.index(name) for name in table["label"].to_pylist()])


def trained(config: str, data: Path, run: Path, *settings: str) -> Path:
    stages = "graph", "embed", "train", "refine"
    hisosom("-c", CONFIGS / config, "-d", data, "-r", run, "--overwrite", *settings, *stages)
    return run / "model.h5"


def interpolated(model: Path) -> Path:
    dense = model.parent.with_suffix(".dense.h5")
    hisosom("export", "--model", model, "--interpolate", DENSER, "-o", dense)
    return dense


def flat_model(like: Model, x: np.ndarray, label: np.ndarray, path: Path) -> Path:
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
    meta = like.meta | {"levels": like.meta["levels"][:1]}
    with creating(path) as writer:
        add_model(writer, replace(like, tree=Tree.of([nodes]), anchors=None, meta=meta))
    return path


def pooled(x: np.ndarray, label: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean and commonest label."""
    group = np.unique(group, return_inverse=True)[1]
    votes = np.zeros((group.max() + 1, label.max() + 1))
    np.add.at(votes, (group, label), 1)
    sums = np.column_stack([np.bincount(group, column) for column in x.T])
    return sums / votes.sum(axis=1, keepdims=True), votes.argmax(axis=1)


def baselines(like: Model, data: Path, work: Path) -> Iterator[tuple[str, Path]]:
    """They see the rows as `like` scales them, and k-means gets as many nodes as it has."""
    raw, label = read_rows(like, data)
    x, rng = like.transforms.apply(raw, np.float32), np.random.default_rng(0)
    yield "k-NN", flat_model(like, x, label, work / "knn.h5")

    views = np.column_stack([label, raw[:, like.data.groups["view"]].round(4) + 0.0])
    direction = np.unique(views, axis=0, return_inverse=True)[1]
    yield "k-NN, no roll copies", flat_model(like, *pooled(x, label, direction), work / "mean.h5")

    count = len(like.tree.at_level(like.tree.depth))
    start = kmeans_plusplus(
        rng.permutation(x)[:SEEDING_ROWS], count, random_state=0, n_local_trials=2
    )[0]
    cluster = KMeans(count, init=start, n_init=1, max_iter=5).fit_predict(x)
    yield "k-means", flat_model(like, *pooled(x, label, cluster), work / "kmeans.h5")

    features = like.data.groups["features"]
    x[:, features] = rng.permutation(x[:, features])
    yield "chance", flat_model(like, x, label, work / "chance.h5")


def methods(task: str, data: Path, work: Path) -> Iterator[tuple[str, Path]]:
    """Each method's name and model file. The paper has the rival maps for one gesture only."""
    ours = trained(f"{task}.yaml", data, work / "hisosom")
    yield "H-ISOSOM, interpolated", interpolated(ours)
    yield "H-ISOSOM", ours
    plain = trained(f"{task}.yaml", data, work / "plain", "-s", "embed.method=none")
    yield "SOM tree, interpolated", interpolated(plain)
    if task == "pick":
        yield "GHSOM", trained("pick_ghsom.yaml", data, work / "ghsom")
        yield "SOM", trained("pick_som.yaml", data, work / "som")
    yield from baselines(read_model(ours), data, work)
