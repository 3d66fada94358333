"""The methods of clustering, on the leaves of one model.

`leiden` merges the small communities of the leaves' graph. It does so at several resolutions, and
gives the consensus. `kmeans` moves single leaves. The others merge the root's nodes, each with the
leaves below it.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hisosom_cli.analysis.clusters import linkage, partitions
from hisosom_cli.analysis.clusters.evidence import modularity

# No one resolution suits all data. These many are tried, each √2 times the last, starting from 1 or
# from a tenth of k. The first gives about as many communities as clusters are wanted.
RESOLUTIONS, CLUSTERS_PER_RESOLUTION = 9, 10
# From random starts, k-means would split a large population before it found a rare one. So it
# starts from Ward's clusters, and from Leiden's only if that raises the modularity by this factor.
BETTER_START = 1.05

# The group in which each leaf starts, and the groups' merges as `linkage.merge_order` gives them.
Dendrogram = tuple[np.ndarray, np.ndarray]


class Leaves(NamedTuple):
    """The nodes that are clustered."""

    x: np.ndarray  # (n, at most links.AXES), float64
    rows: np.ndarray  # how many each holds; a weighted row counts by its weight over the mean
    noise: np.ndarray  # those rows' variance along one axis
    root: np.ndarray  # the root node above each
    graph: sparse.csr_array  # (n, n), symmetric

    def take(self, kept: np.ndarray) -> "Leaves":
        x, rows, noise, root, graph = (field[kept] for field in self)
        return Leaves(x, rows, noise, root, graph[:, kept].sorted_indices())


def merge_groups(leaves: Leaves, group: np.ndarray, method: str, at_least: int = 1) -> Dendrogram:
    """Merge groups of leaves until one is left.

    Very many groups are first reduced to fewer, but to no fewer than `at_least`.
    """
    means = partitions.group_means(leaves.x, leaves.rows, group)
    points = linkage.points_of(means, np.bincount(group, leaves.rows), at_least)
    group, squared = points.of_node[group], linkage.squared_distances(points.x)
    if method == "ward":
        return group, linkage.merge_order(linkage.WardLinkage(squared, points.weight), len(squared))
    if method in ("leiden", "graph"):
        links = partitions.fold(leaves.graph, group).toarray()
        return group, linkage.merge_order(linkage.GraphLinkage(squared, links), len(squared))
    return group, linkage.classic_merge_order(squared, method)


class Methods:
    """Partitions of the leaves. Work that several methods or numbers of clusters share is kept."""

    def __init__(self, leaves: Leaves, seed: int, categorical: bool = False) -> None:
        self.leaves, self.seed, self.categorical = leaves, seed, categorical
        self.merge_communities = cache(self._merge_communities)
        self.merge_roots, self.partition = cache(self._merge_roots), cache(self._partition)

    def _merge_communities(self, step: int) -> Dendrogram:
        seed = int(np.random.default_rng([self.seed, step]).integers(1 << 32))
        communities = partitions.find_communities(self.leaves.graph, 2 ** (step / 2), seed)
        return merge_groups(self.leaves, communities, "graph")

    def _merge_roots(self, method: str) -> Dendrogram:
        return merge_groups(self.leaves, partitions.renumber(self.leaves.root), method)

    def cuts(self, k: int, method: str) -> list[np.ndarray]:
        """Each of a merging method's dendrograms, cut into `k` clusters."""
        if method == "leiden":
            first = max(0, int(2 * np.log2(k / CLUSTERS_PER_RESOLUTION)))
            dendrograms = [self.merge_communities(first + step) for step in range(RESOLUTIONS)]
        else:
            dendrograms = [self.merge_roots(method)]
        dendrograms = [(group, merges) for group, merges in dendrograms if len(merges) + 1 >= k]
        if not dendrograms:  # single leaves are the only groups that are small enough
            dendrograms = [merge_groups(self.leaves, np.arange(len(self.leaves.x)), method, k)]
        return [linkage.cut(merges, k)[group] for group, merges in dendrograms]

    def _partition(self, k: int, method: str) -> np.ndarray:
        """Each leaf's cluster, of `k` from 2 up."""
        x, rows, _, _, graph = self.leaves
        if method != "kmeans":
            return partitions.find_consensus(self.cuts(k, method), rows)
        if self.categorical:  # their gaps are no valleys, so the error alone decides
            starts = self.cuts(k, "ward") + self.cuts(k, "leiden")
            starts += partitions.draw_starts(x, rows, k, self.seed)
            return partitions.best_kmeans(x, rows, starts)
        first = partitions.best_kmeans(x, rows, self.cuts(k, "ward"))
        second = partitions.best_kmeans(x, rows, self.cuts(k, "leiden"))
        if modularity(graph, second) > BETTER_START * modularity(graph, first):
            return second
        return first
