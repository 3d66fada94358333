"""The benchmarks' synthetic data, made once in the current folder, and measures of quality."""

import shutil
from pathlib import Path

import numpy as np

import hisosom_cli as hs
from bench.track import hisosom
from hisosom_cli.neighbors.search import NodeIndex

MILLION = 1_000_000
ROLL_MAPS = 156, 250, 24
STAGES = "graph", "embed", "train", "refine"


def saved(name, make):
    if not Path(name).exists():
        np.save(name, make().astype(np.float32))
    return name


def roll(rows, seed=0):
    name = f"roll-{rows}-{seed}.npy"
    if not Path(name).exists():
        hisosom("generate", "--name", "roll_a", "-n", rows, "--seed", seed, "-o", name)
    return name


def blobs(rows, seed=0):
    """50 Gaussian clusters in 32 columns."""

    def make():
        centres, rng = (
            np.random.default_rng(0).normal(0, 4, (50, 32)),
            np.random.default_rng(seed + 1),
        )
        return centres[rng.integers(len(centres), size=rows)] + rng.normal(size=(rows, 32))

    return saved(f"blobs-{rows}-{seed}.npy", make)


def first_rows(path, rows):
    return saved(f"first-{rows}-{Path(path).name}", lambda: np.load(path, mmap_mode="r")[:rows])


def with_gaps(name):
    """A fifth of the cells unknown."""

    def make():
        x = np.load(name)
        return np.where(np.random.default_rng(0).random(x.shape) < 0.2, np.nan, x)

    return saved(f"gaps-{name}", make)


def run(data, folder, *words, **options):
    """Commands on an empty run folder; `run` if no words name any."""
    shutil.rmtree(folder, ignore_errors=True)
    return hisosom("-d", data, "-r", folder, *(words or ["run"]), **options)


def train(data, sizes, *more, folder="run", **options):
    """By the four commands, and on every row, as the rivals do."""
    settings = "data.holdout=0", f"train.nodes={sizes[0]}", f"refine.nodes={list(sizes[1:])}"
    flags = [word for setting in settings for word in ("-s", setting)]
    return run(data, folder, *flags, *more, *STAGES, **options)


def nodes_of(model="run"):
    return hs.load(model).nodes().x


def distances(nodes, rows):
    """From each row of a file to the nearest of the nodes."""
    rows = np.load(rows)
    return NodeIndex(nodes.reshape(-1, rows.shape[1]).astype(np.float32)).nearest(rows, 1).distance


def mse(nodes, rows):
    return float(np.mean(distances(nodes, rows) ** 2))


def snr_db(nodes, rows):
    return 10 * np.log10(np.load(rows).astype(float).var(axis=0).sum() / mse(nodes, rows))


def recall(found, nodes, queries, count=100):
    """The share of the first rows' true nearest nodes, by NumPy in float64, that `found` has."""
    x, rows, k = (
        np.load(nodes).astype(float),
        np.load(queries)[:count].astype(float),
        found.shape[1],
    )
    squared = ~np.isnan(rows) @ (x * x).T - 2 * np.nan_to_num(rows) @ x.T
    truth = np.argpartition(squared, k, axis=1)[:, :k]
    return (found[:count, :, None] == truth[:, None, :]).any(axis=1).mean()
