"""Leiden on the rows, EVoC and k-means, each at its best, for a Python that need not have hisosom.

python run_rivals.py TABLE.npz SEEDS OUT.npz

The table holds `x` and the classes `y`. Leiden and k-means are told the number of classes, and EVoC
gets the layer that agrees best with them. It needs scikit-learn, igraph and evoc.
"""

import random
import sys
import time

import evoc
import igraph
import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph

NEIGHBOURS = 15
IMAGE_COLUMNS, IMAGE_AXES = 784, 48  # Leiden does better on the principal axes of images


def neighbour_graph(x: np.ndarray) -> igraph.Graph:
    if x.shape[1] == IMAGE_COLUMNS:
        x = PCA(IMAGE_AXES, random_state=0).fit_transform(x)
    edges = np.column_stack(kneighbors_graph(x, NEIGHBOURS).nonzero())
    return igraph.Graph(len(x), edges).simplify()


def by_leiden(graph: igraph.Graph, k: int, seed: int) -> np.ndarray:
    """Bisect the resolution until there are `k` clusters, or as near to that as can be."""
    random.seed(seed)
    low, high, tried = 0.002, 8.0, []
    while len(tried) < 12 and not (tried and len(tried[-1]) == k):
        resolution = (low * high) ** 0.5
        tried.append(graph.community_leiden("modularity", resolution=resolution))
        low, high = (resolution, high) if len(tried[-1]) < k else (low, resolution)
    return np.array(min(tried, key=lambda found: abs(len(found) - k)).membership)


def by_evoc(x: np.ndarray, y: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """The best layer, with its noise given to the nearest clustered row, and the fit's seconds."""
    started = time.perf_counter()
    layers = evoc.EVoC(random_state=seed).fit(x).cluster_layers_
    seconds = time.perf_counter() - started
    if x.shape[1] == IMAGE_COLUMNS:
        x = PCA(IMAGE_AXES, random_state=0).fit_transform(x)
    for layer in layers:
        if (noise := layer < 0).any() and not noise.all():
            layer[noise] = KNeighborsClassifier(1).fit(x[~noise], layer[~noise]).predict(x[noise])
    return max(layers, key=lambda layer: adjusted_rand_score(y[y >= 0], layer[y >= 0])), seconds


def main(path: str, seeds: str, out: str) -> None:
    with np.load(path) as table:
        x, y = table["x"], table["y"]
    k, graph, every = len(np.unique(y[y >= 0])), neighbour_graph(x), range(int(seeds))
    evoc.EVoC(random_state=0).fit(x[:2000])  # compiles its kernels
    layers, seconds = zip(*(by_evoc(x, y, seed) for seed in every), strict=True)
    np.savez(
        out,
        leiden=[by_leiden(graph, k, seed) for seed in every],
        evoc=layers,
        kmeans=[KMeans(k, n_init=10, random_state=seed).fit_predict(x) for seed in every],
        seconds=seconds,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
