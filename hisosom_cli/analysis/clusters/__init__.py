"""Clusters of the root map's nodes, and what sets each apart."""

from typing import Literal

import numpy as np

from hisosom_cli.analysis.clusters.profiles import Profiles, cluster_profiles
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.preprocess.facts import Reference

__all__ = ["Profiles", "cluster_profiles", "cluster_root"]


def cluster_root(
    tree: Tree, reference: Reference | None, k: int | Literal["auto"], method: str = "auto"
) -> np.ndarray:
    """Each root node's cluster, from 0. The cluster with the most weight comes first."""
    from hisosom_cli.analysis.clusters.root import clustered  # late: profiles need no kernels

    return clustered(tree, reference, k, method)
