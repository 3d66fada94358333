"""Agglomerative clustering of weighted points: the order in which they merge."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.search import NodeIndex

MOST_POINTS = 1500  # more are grouped first, since merging takes their number squared

# Ward's cost is the squared distance times n m / (n + m) for clusters of n and m rows. With that
# factor in full, large populations are split before rare ones are found; without it, outliers
# take the clusters. Powers from 0.5 to 0.75 did best on cytometry, pen, digit and wine data.
SIZE_POWER = 0.6
FAINT = 1e-6  # the link, in rows, that orders the merges between parts that no row links
# A cluster's size in the graph is that of its links to others. So a tight knot of rows, such as the
# texts that share a phrase, joins its neighbours early. This share of its inner links counts too,
# so that a group with next to no links to any other stays apart.
INNER_LINKS = 0.01


class Points(NamedTuple):
    x: np.ndarray  # in the nodes' precision, so that searching them compiles nothing new
    weight: np.ndarray
    of_node: np.ndarray  # the point that each node belongs to


def points_of(x: np.ndarray, mass: np.ndarray, at_least: int = 1) -> Points:
    """The nodes that hold rows, or groups of them. An empty node goes with the nearest."""
    used, most = np.flatnonzero(mass > 0), max(MOST_POINTS, at_least)
    if len(used) > most:  # half of the seeds follow the mass, and half the nodes that those miss
        seeds = used[np.linspace(0, len(used) - 1, most // 2).astype(np.int64)]
        rest = np.setdiff1d(used, seeds)
        missed = NodeIndex(x, seeds).nearest(x[rest], 1).distance[:, 0]
        used = np.union1d(seeds, rest[np.argsort(-missed, kind="stable")[: most - len(seeds)]])
    of_node = np.full(len(x), -1)
    of_node[used] = np.arange(len(used))
    if len(others := np.flatnonzero(of_node < 0)):
        of_node[others] = NodeIndex(x[used]).nearest(x[others], 1).node[:, 0]
    weight, sums = np.bincount(of_node, mass), np.zeros((len(used), x.shape[1]))
    np.add.at(sums, of_node, x * mass[:, None].astype(np.float64))
    return Points((sums / weight[:, None]).astype(x.dtype), weight / weight.sum(), of_node)


def squared_distances(x: np.ndarray) -> np.ndarray:
    """Between all pairs, with the largest scaled to about 1."""
    x = x - np.median(x, axis=0).astype(np.float64)
    x /= np.abs(x).max() or 1.0
    norms = np.square(x).sum(axis=1)
    return np.maximum(0, norms[:, None] + norms - 2 * x @ x.T)


class WardLinkage:
    """Merges near and small clusters first. With the `power` 1 it is Ward's own method."""

    def __init__(self, squared: np.ndarray, weight: np.ndarray, power: float = SIZE_POWER) -> None:
        self.squared, self.weight, self.power = squared.copy(), weight.copy(), power

    def costs(self, a: int) -> np.ndarray:
        return self.squared[a] / (1 / self.weight + 1 / self.weight[a]) ** self.power

    def merge(self, a: int, b: int) -> None:
        """The distances between centroids follow from Lance and Williams's formula."""
        squared, share = self.squared, self.weight[a] / (self.weight[a] + self.weight[b])
        squared[a] = squared[:, a] = (
            share * squared[a] + (1 - share) * squared[b] - share * (1 - share) * squared[a, b]
        )
        self.weight[a] += self.weight[b]


class GraphLinkage:
    """Merges first the clusters that have the most rows between them, for their size."""

    def __init__(self, squared: np.ndarray, links: np.ndarray) -> None:
        self.links = links + FAINT / (1 + squared / (np.median(squared) or 1.0)) ** 4
        np.fill_diagonal(self.links, FAINT)
        self.volume = self.links.sum(axis=1) + INNER_LINKS * links.diagonal()

    def costs(self, a: int) -> np.ndarray:
        volume = self.volume
        return -self.links[a] * np.sqrt(volume + volume[a]) / (volume * volume[a])

    def merge(self, a: int, b: int) -> None:
        self.links[a] = self.links[:, a] = self.links[a] + self.links[b]
        self.volume[a] += self.volume[b]


def merge_order(linkage: WardLinkage | GraphLinkage, count: int) -> np.ndarray:
    """(count - 1, 2): at each step, the second of the cheapest pair joins the first.

    `linkage.costs(a)` are those of merging `a` with each cluster; `merge(a, b)` puts `b` into `a`.
    """
    cost = np.array([linkage.costs(a) for a in range(count)])
    np.fill_diagonal(cost, np.inf)
    partner, gone, every = cost.argmin(axis=1), np.zeros(count, bool), np.arange(count)
    merges = np.empty((count - 1, 2), np.int64)
    for step in range(count - 1):
        a = int(cost[every, partner].argmin())
        b = int(partner[a])
        linkage.merge(a, b)
        merges[step], gone[b] = (a, b), True
        cost[a] = cost[:, a] = np.where(gone | (every == a), np.inf, linkage.costs(a))
        cost[b] = cost[:, b] = np.inf
        stale = np.flatnonzero(((partner == a) | (partner == b)) & ~gone)
        partner[stale] = cost[stale].argmin(axis=1)
    return merges


def classic_merge_order(squared: np.ndarray, method: str) -> np.ndarray:
    """As `merge_order`, by SciPy's average, complete or single linkage. Points count equally."""
    from scipy.cluster.hierarchy import linkage

    pairs = linkage(np.sqrt(squared[np.triu_indices(len(squared), 1)]), method)[:, :2].astype(int)
    member = list(range(len(squared)))  # SciPy gives each merged cluster a new number
    for first in pairs[:, 0]:
        member.append(member[first])
    return np.array(member)[pairs]


def cut(merges: np.ndarray, k: int) -> np.ndarray:
    """Each point's cluster, from 0, once only `k` are left."""
    labels = np.arange(len(merges) + 1)
    for a, b in merges[: len(labels) - k][::-1]:
        labels[b] = labels[a]
    return np.unique(labels, return_inverse=True)[1]
