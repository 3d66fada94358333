"""Train and measure each system, and k-means beside them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from scipy.spatial import cKDTree
from sklearn.cluster import KMeans

import hisosom_cli as hs
from hisosom_cli.settings.python import dotted

CONFIGS = Path(__file__).resolve().parents[2] / "configs" / "paper"


class Score(NamedTuple):
    mqe: float
    snr_db: float
    stdqe: float
    nodes: float
    topographic_error: float = np.nan


def train(x, config, settings, **more):
    """Without a `config`, all but `settings` is the default. Columns keep their own units."""
    given = yaml.safe_load((CONFIGS / f"{config}.yaml").read_text()) if config else {}
    method = {key: value for key, value in given.items() if key not in ("run_dir", "data")}
    return hs.fit(
        x, dotted(method) | {"data.scale": "none", "data.transform": "none"} | settings, **more
    )


def levels(model, x):
    return [
        Score(*(line[field] for field in Score._fields)) for line in model.evaluate(x)["levels"]
    ]


def interpolated(model, x, factor):
    return levels(model.interpolated(factor), x)[-1]


def densest(model, x, most):
    """Interpolated as far as it stays within `most` nodes."""
    factor = int((most / len(model.nodes().x)) ** 0.5)
    score = interpolated(model, x, factor)
    while score.nodes * ((factor + 1) / factor) ** 2 < 1.02 * most:
        factor += 1
        if (denser := interpolated(model, x, factor)).nodes > most:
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
