"""Clusters of the root map's nodes, and what sets each apart."""

from typing import Literal, NamedTuple

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.preprocess.facts import Reference

MOST_AUTO = 20  # the most clusters that `auto` considers
MOST_MARKERS = 5
LEAST_CONTRAST = 0.5  # in standard deviations; a smaller difference sets nothing apart


class Profiles(NamedTuple):
    """Of the training rows, in the columns of the values that were given."""

    rows: np.ndarray  # (k,)
    share: np.ndarray  # (k,) of the rows' weight
    mean: np.ndarray  # (k, d)
    contrast: np.ndarray  # (k, d): the mean less the other clusters', in standard deviations
    markers: list[list[int]]  # each cluster's columns of largest contrast, the largest first


def cluster_root(
    tree: Tree, reference: Reference | None, k: int | Literal["auto"], method: str = "ward"
) -> np.ndarray:
    """Each root node's cluster, from 0. The cluster with the most weight comes first."""
    from scipy.cluster.hierarchy import cut_tree, linkage

    root = tree.level(1)
    if k != "auto" and k > len(root.x):
        raise InputError(
            f"{k} clusters need as many nodes, but the root map has {len(root.x)}. "
            "Ask for fewer, or raise train.nodes."
        )
    if len(root.x) < 3:
        return np.arange(len(root.x)) * (k == 2)
    merges = linkage(root.x.astype(np.float64), method)
    if k == "auto":
        heights = merges[::-1, 2][:MOST_AUTO] + 1e-300
        k = 2 + int(np.argmax(heights[:-1] / heights[1:]))
    labels = cut_tree(merges, k)[:, 0]
    return np.argsort(np.argsort(-np.bincount(labels, root.mass), kind="stable"))[labels]


def cluster_profiles(
    tree: Tree, clusters: np.ndarray, values: np.ndarray | None = None
) -> Profiles:
    """`values` has a row for each root node, such as the nodes in the user's units.

    Without it, the profiles are in the scaled columns.
    """
    root = tree.level(1)
    values = np.asarray(root.x if values is None else values, np.float64)
    weight = root.mass / root.mass.sum()
    member = clusters == np.arange(clusters.max() + 1)[:, None]
    share = member @ weight
    parts = np.where(share[:, None] > 0, member * weight, member)
    mean = parts @ values / parts.sum(axis=1, keepdims=True)
    centre = weight @ values
    spread = np.sqrt(weight @ np.square(values - centre))
    with np.errstate(all="ignore"):
        contrast = (mean - centre) / (1 - share[:, None]) / spread
    contrast[~np.isfinite(contrast)] = 0
    markers = [
        [
            int(c)
            for c in np.argsort(-size, kind="stable")[:MOST_MARKERS]
            if size[c] >= LEAST_CONTRAST
        ]
        for size in np.abs(contrast)
    ]
    return Profiles(member @ root.hits, share, mean, contrast, markers)
