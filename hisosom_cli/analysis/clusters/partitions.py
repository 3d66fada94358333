"""Partitions of weighted points: Leiden's communities, k-means, and the consensus of several."""

import numpy as np
from graspologic_native import leiden_csr
from scipy import sparse

RANDOM_STARTS = 20  # categories give k-means many poor minima
MOST_ITERATIONS = 50  # of Lloyd's; later ones move next to nothing


def membership(labels: np.ndarray) -> sparse.csr_array:
    """(points, groups), with a 1 for each point's group."""
    return sparse.csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)))


def renumber(labels: np.ndarray) -> np.ndarray:
    """The same groups, numbered from 0 without gaps."""
    return np.unique(labels, return_inverse=True)[1]


def group_means(x: np.ndarray, weight: np.ndarray, labels: np.ndarray) -> np.ndarray:
    shares = weight / np.bincount(labels, weight)[labels]
    return sparse.csr_array((shares, labels, np.arange(len(labels) + 1))).T @ x


def fold(graph: sparse.csr_array, labels: np.ndarray) -> sparse.csr_array:
    """The graph of the groups, in which the links of their points are summed."""
    member = membership(labels)
    return (member.T @ graph @ member).tocsr()


def find_communities(graph: sparse.csr_array, resolution: float, seed: int) -> np.ndarray:
    """Each point's community, by Traag, Waltman and van Eck's Leiden algorithm."""
    arrays = graph.indptr.astype(np.int64), graph.indices.astype(np.int32), graph.data
    _, community = leiden_csr(*arrays, graph.shape[0], resolution=resolution, seed=seed)
    return renumber(np.array([community[point] for point in range(graph.shape[0])]))


def _relative_distances(x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The squared distances from the points to the centres, less each point's squared length."""
    return (centres**2).sum(axis=1) - 2 * (x @ centres.T)


def run_lloyd(x: np.ndarray, weight: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """Weighted k-means from `labels`, which stops before it would empty a cluster.

    Returns the summed squared error, less a constant of the points, and the new labels. `x` may be
    sparse.
    """
    for _ in range(MOST_ITERATIONS):
        means = group_means(x, weight, labels)
        squared = _relative_distances(x, means)
        nearest = squared.argmin(axis=1)
        if (nearest == labels).all() or not np.bincount(nearest, minlength=means.shape[0]).all():
            break
        labels = nearest
    return float(weight @ squared[np.arange(len(labels)), labels]), labels


def draw_starts(x: np.ndarray, weight: np.ndarray, k: int, seed: int) -> list[np.ndarray]:
    """Partition the points around `k` of them that are drawn by weight, several times over."""
    rng = np.random.default_rng(seed)
    drawn = (rng.choice(len(x), k, False, weight / weight.sum()) for _ in range(RANDOM_STARTS))
    starts = (_relative_distances(x, x[centres]).argmin(axis=1) for centres in drawn)
    return [start for start in starts if len(np.unique(start)) == k]


def best_kmeans(x: np.ndarray, weight: np.ndarray, starts: list[np.ndarray]) -> np.ndarray:
    """Run k-means from each of the partitions `starts`, and return the labels of least error."""
    return min((run_lloyd(x, weight, start) for start in starts), key=lambda run: run[0])[1]


def find_consensus(partitions: list[np.ndarray], weight: np.ndarray) -> np.ndarray:
    """The partition that agrees best with all, by k-means on the points' memberships.

    Points on which all the partitions agree are taken as one.
    """
    votes, of_point = np.unique(partitions, axis=1, return_inverse=True)
    x = sparse.hstack([membership(labels) for labels in votes], format="csr")
    return best_kmeans(x, np.bincount(of_point.ravel(), weight), list(votes))[of_point.ravel()]
