"""Each cluster's size and means, and the columns that set it apart."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.hierarchy.tree import Tree

MOST_MARKERS = 5
LEAST_CONTRAST = 0.5  # in standard deviations; a smaller difference sets nothing apart
ROUNDING = 1e-12


class Profiles(NamedTuple):
    """Of the training rows, in the columns of the values that were given."""

    rows: np.ndarray  # (k,)
    share: np.ndarray  # (k,) of the rows' weight
    mean: np.ndarray  # (k, d)
    contrast: (
        np.ndarray
    )  # (k, d): the mean less the other clusters', in the nodes' standard deviations
    markers: list[list[int]]  # each cluster's columns of largest contrast, the largest first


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
    spread[spread <= ROUNDING * np.abs(centre)] = 0
    with np.errstate(all="ignore"):
        contrast = (mean - centre) / (1 - share[:, None]) / spread
    contrast[~np.isfinite(contrast) | (share[:, None] > 1 - ROUNDING)] = 0
    markers = [
        [
            int(c)
            for c in np.argsort(-size, kind="stable")[:MOST_MARKERS]
            if size[c] >= LEAST_CONTRAST
        ]
        for size in np.abs(contrast)
    ]
    return Profiles(member @ root.hits, share, mean, contrast, markers)
