"""From a tree and its links to a cluster for each node."""

from typing import Literal

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hisosom_cli.analysis.clusters.choice import choose_count, choose_method, try_counts
from hisosom_cli.analysis.clusters.links import find_axes
from hisosom_cli.analysis.clusters.methods import Leaves, Methods
from hisosom_cli.analysis.clusters.stored import Clustering, CountTrial, Links
from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.neighbors.search import NodeIndex
from hisosom_cli.preprocess.scaling import Transforms

# Fewer rows than this are outliers, not a population. In a small table the limit is lower: this
# share of the mean cluster.
FEWEST_ROWS, SMALLEST_SHARE = 10, 0.1
MOST_ROUNDS = 10  # of setting outliers aside, which is enough for a thousand


def _link_matrix(links: Links, values: np.ndarray, ids: np.ndarray) -> sparse.csr_array:
    """The symmetric matrix of a value for each link, among the nodes `ids`."""
    size = max(ids.max(), links.pairs.max()) + 1
    upper = sparse.csr_array((values.astype(np.float64), tuple(links.pairs.T)), (size, size))
    return (upper + sparse.triu(upper, 1).T)[ids][:, ids]


def _cluster_leaves(
    leaves: Leaves,
    hits: np.ndarray,
    island: np.ndarray,
    categorical: bool,
    k: int | Literal["auto"],
    method: str,
    seed: int,
) -> tuple[np.ndarray, str, list[CountTrial]]:
    """Each leaf's cluster, or -1 for outliers; the method; and the trials of `k: auto`.

    Outliers are the small `island`s of leaves, and then any cluster that turns out as small. They
    are set aside, and the other leaves are clustered again.
    """
    fewest = min(FEWEST_ROWS, SMALLEST_SHARE * hits.sum() / (2 if k == "auto" else k))
    size = np.maximum(hits, leaves.rows)  # one row of great weight is a population too
    linked = leaves.graph.sum(axis=1) > 0
    kept = np.flatnonzero(linked & (np.bincount(island, size)[island] >= fewest))
    if len(kept) < (2 if k == "auto" else k):
        kept = np.arange(len(size))
    for turn in range(MOST_ROUNDS):
        methods = Methods(leaves.take(kept), seed, categorical)
        trials = try_counts(methods) if k == "auto" else []
        count = choose_count(trials) if k == "auto" else k
        chosen = choose_method(methods, count) if method == "auto" else method
        labels, found = np.full(len(size), -1), methods.partition(count, chosen)
        labels[kept] = found
        if np.bincount(found, size[kept]).min() >= fewest:
            break
        # More outliers may be next in line for a cluster, so each turn looks twice as far ahead.
        finer = methods.partition(min(len(kept), count + 2**turn - 1), chosen)
        large = np.bincount(finer, size[kept])[finer] >= fewest
        if large.sum() < count:
            break
        kept = kept[large]
    return labels, chosen, trials


def cluster_nodes(
    tree: Tree,
    transforms: Transforms,
    links: Links,
    k: int | Literal["auto"],
    method: str = "auto",
    seed: int = 0,
) -> Clustering:
    """Group the linked leaves into `k` clusters. An inner node gets that of most of its rows."""
    nodes, every = tree.nodes, tree.at_level(links.level)
    ids = every[nodes.mass[every] > 0]
    if k != "auto" and k > len(ids):
        raise InputError(
            f"{k:,} clusters need as many nodes that hold rows, and the model has {len(ids):,} at "
            f"level {links.level}. Ask for fewer, or train with more train.nodes.",
            "train.nodes",
        )
    if k == 1 or len(ids) == 1:
        only = np.zeros(tree.starts[links.level], np.int64)
        return Clustering(only)

    x = transforms.searched(nodes.x[: tree.starts[links.level]])
    hits, mass = nodes.hits[ids], nodes.mass[ids].astype(np.float64)
    leaves = Leaves(
        x=(x[ids] @ find_axes(x[ids])).astype(np.float64),
        rows=mass * (hits.sum() / mass.sum()),
        noise=nodes.noise[ids] / x.shape[1],
        root=tree.paths(ids)[:, 0],
        graph=_link_matrix(links, links.weight, ids),
    )
    island = connected_components(_link_matrix(links, links.mutual, ids) > 0)[1]
    cluster = np.full(len(x), -1)
    cluster[ids], method, trials = _cluster_leaves(
        leaves, hits, island, links.categorical, k, method, seed
    )

    if len(others := every[cluster[every] < 0]):  # outliers and empty leaves join the nearest
        nearest = NodeIndex(x, np.flatnonzero(cluster >= 0)).nearest(x[others], 1).node[:, 0]
        cluster[others] = cluster[nearest]
    rank = np.argsort(np.argsort(-np.bincount(cluster[ids], mass), kind="stable"))
    return Clustering(with_inner_nodes(tree, every, rank[cluster[every]]), method, trials)


def with_inner_nodes(tree: Tree, leaves: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """Extend the `cluster` of the `leaves` to their ancestors, by the majority of their rows."""
    paths = tree.paths(leaves)
    leaf, _ = np.nonzero(paths >= 0)
    votes = np.maximum(tree.nodes.mass[leaves].astype(np.float64), 1e-300)  # an empty leaf has one
    return sparse.csr_array((votes[leaf], (paths[paths >= 0], cluster[leaf]))).argmax(axis=1)
