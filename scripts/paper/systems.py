"""Train and measure each system through the command line, and k-means beside them."""

import contextlib
import io
import json
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree
from sklearn.cluster import KMeans

from hisosom_cli.cli.main import run_command_line

CONFIGS = Path(__file__).resolve().parents[2] / "configs" / "paper"


class Score(NamedTuple):
    mqe: float
    snr_db: float
    stdqe: float
    nodes: float
    topographic_error: float = np.nan


def hisosom(*arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        if code := run_command_line(["-q", *map(str, arguments)]):
            raise SystemExit(code)


def train(x, config, settings):
    """Into the folder `run`. Without a `config`, all but `settings` is the default."""
    shutil.rmtree("run", ignore_errors=True)
    np.save("train.npy", x)
    flags = ["-c", CONFIGS / f"{config}.yaml"] if config else []
    for key, value in (settings | {"data.holdout": 0}).items():
        flags += ["-s", f"{key}={value}"]
    hisosom("-d", "train.npy", "-r", "run", *flags, "graph", "embed", "train", "refine")


def levels(x, model="run/model.h5"):
    np.save("test.npy", x)
    hisosom("eval", "--model", model, "-i", "test.npy", "-o", "eval.json")
    lines = json.loads(Path("eval.json").read_text())["levels"]
    return [Score(*(line[field] for field in Score._fields)) for line in lines]


def interpolated(x, factor):
    hisosom("-r", "run", "export", "--interpolate", factor, "-o", "dense.h5")
    return levels(x, "dense.h5")[-1]


def densest(x, most):
    """Interpolated as far as it stays within `most` nodes."""
    factor = int((most / levels(x[:1])[-1].nodes) ** 0.5)
    score = interpolated(x, factor)
    while score.nodes * ((factor + 1) / factor) ** 2 < 1.02 * most:
        factor += 1
        if (denser := interpolated(x, factor)).nodes > most:
            break
        score = denser
    return score


def score_of(nodes, x):
    distance = cKDTree(nodes).query(x)[0]
    snr = 10 * np.log10(x.var(axis=0, dtype=float).sum() / np.mean(distance**2))
    return Score(distance.mean(), snr, distance.std(), len(nodes))


def k_means(x, count, seed):
    """With no more rows than nodes, the rows themselves are the best centres."""
    return x if count >= len(x) else KMeans(int(count), random_state=seed).fit(x).cluster_centers_


def k_means_tree(x, counts):
    """Each level's centres. Flat k-means is out of reach at a million of them."""
    parts = [x]
    for above, count in zip((1, *counts), counts, strict=False):
        centres = [_centres(part, count // above) for part in parts]
        yield np.concatenate(centres)
        if count != counts[-1]:
            parts = [cell for pair in zip(parts, centres, strict=True) for cell in _cells(*pair)]


def _centres(x, count):
    import faiss

    if len(x) <= count:
        return x
    means = faiss.Clustering(x.shape[1], count)
    means.niter, means.min_points_per_centroid = 20, 1
    means.train(x, faiss.IndexFlatL2(x.shape[1]))
    return faiss.vector_to_array(means.centroids).reshape(count, -1)


def _cells(x, centres):
    winner = cKDTree(centres).query(x)[1]
    return np.split(x[np.argsort(winner, kind="stable")], np.cumsum(np.bincount(winner))[:-1])
