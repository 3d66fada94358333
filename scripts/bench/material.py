"""The benchmarks' data and models, made once in the current folder, and measures of quality."""

import shutil
from pathlib import Path

import h5py
import numpy as np
from scipy.spatial import cKDTree

from bench.track import hisosom


def saved(name, make):
    if not Path(name).exists():
        np.save(name, make().astype(np.float32))
    return name


def roll(rows, seed=0):
    name = f"roll-{rows}-{seed}.npy"
    if not Path(name).exists():
        hisosom("generate", "--name", "roll_a", "-n", rows, "--seed", seed, "-o", name)
    return name


def manifold(rows, columns, seed=0):
    """A cube bent into many columns, each a sine wave across it in a random direction."""
    shape = np.random.default_rng(columns)
    waves, phases = shape.normal(0, 3, (3, columns)), shape.uniform(0, 2 * np.pi, columns)
    return saved(
        f"manifold-{rows}-{columns}-{seed}.npy",
        lambda: np.sin(np.random.default_rng(seed).random((rows, 3)) @ waves + phases),
    )


def half_unknown(name):
    x = np.load(name)
    hidden = np.random.default_rng(0).random(x.shape).argsort(axis=1) < x.shape[1] // 2
    return saved(f"half-{name}", lambda: np.where(hidden, np.nan, x))


def noise(rows, seed):
    return saved(f"noise-{seed}.npy", lambda: np.random.default_rng(seed).normal(size=(rows, 128)))


def train(data, sizes, *more, folder="run", **options):
    """From nothing, and on every row, as the rivals do."""
    shutil.rmtree(folder, ignore_errors=True)
    settings = "data.holdout=0", f"train.nodes={sizes[0]}", f"refine.nodes={list(sizes[1:])}"
    flags = [word for setting in settings for word in ("-s", setting)]
    stages = "graph", "embed", "train", "refine"
    return hisosom("-d", data, "-r", folder, *flags, *more, *stages, **options)


def nodes_of(folder="run"):
    hisosom("-r", folder, "export", "-o", "nodes.h5")
    with h5py.File("nodes.h5") as file:
        return file["x"][:]


def errors(nodes, held_out):
    """The held-out rows' MQE and SNR, by the exact nearest node."""
    x = np.load(held_out).astype(float)
    distance = cKDTree(nodes.reshape(-1, x.shape[1])).query(x)[0]
    return distance.mean(), 10 * np.log10(x.var(axis=0).sum() / np.mean(distance**2))


def true_neighbours(nodes, queries, top=10, count=200):
    x = np.load(nodes).astype(float)
    rows = np.load(queries)[:count]
    return np.array([np.argpartition(np.nansum((x - row) ** 2, axis=1), top)[:top] for row in rows])
