"""The root's nodes grouped into clusters, with the choices that `auto` stands for."""

from functools import cached_property
from typing import Literal

import numpy as np

from hisosom_cli.analysis.clusters import linkage
from hisosom_cli.analysis.clusters.evidence import Evidence, silhouette
from hisosom_cli.analysis.sample import sample_of
from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.preprocess.facts import Reference

MOST_AUTO = 30  # the most clusters that `k: auto` considers
# In standard deviations. The halves of one Gaussian are 2.6 apart, and of a uniform bar 3.5.
WELL_APART = 4.0
# Clusters from the graph follow the valleys in the data. If more of their links than this lead out
# of them there are no such valleys, and compact clusters are the better guess. Sets on which the
# graph did better had 0.03 to 0.11, and those on which Ward did had 0.18.
LEAKY = 0.15


class Dendrograms:
    def __init__(self, tree: Tree, reference: Reference | None, at_least: int) -> None:
        root = tree.level(1)
        self.tree, self.reference = tree, reference
        self.points = linkage.points_of(root.x, root.mass, at_least)
        self._merges: dict[str, np.ndarray] = {}

    @cached_property
    def squared(self) -> np.ndarray:
        return linkage.squared_distances(self.points.x)

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.points, sample_of(self.tree, self.reference))

    def _merge_order(self, method: str) -> np.ndarray:
        count = len(self.points.x)
        if method == "ward":
            return linkage.merge_order(linkage.Ward(self.squared, self.points.weight), count)
        if method == "graph":
            return linkage.merge_order(linkage.Graph(self.squared, self.evidence.links), count)
        return linkage.classic_merge_order(self.squared, method)

    def cut(self, k: int, method: str) -> np.ndarray:
        """Each point's cluster."""
        if k in (1, len(self.points.x)):
            return np.arange(len(self.points.x)) % k
        if method == "auto":
            ward, graph = self.cut(k, "ward"), self.cut(k, "graph")
            leak = self.evidence.conductance
            return graph if leak(graph) < min(LEAKY, leak(ward)) else ward
        if method not in self._merges:
            self._merges[method] = self._merge_order(method)
        return linkage.cut(self._merges[method], k)

    def best_cut(self, method: str) -> np.ndarray:
        """The most clusters that are all well apart or, if none are, the best silhouette."""
        counts = range(min(MOST_AUTO, len(self.points.x)), 1, -1)
        methods = ("ward", "graph") if method == "auto" else (method,)
        if self.reference is not None:  # nodes alone are tighter than rows, so all would seem apart
            for labels in (self.cut(k, each) for k in counts for each in methods):
                if self.evidence.separation(labels) >= WELL_APART:
                    return labels
        return max(
            (self.cut(k, method) for k in counts[::-1] or [1]),
            key=lambda labels: (
                labels.max() and silhouette(self.squared, self.points.weight, labels)
            ),
        )


def clustered(
    tree: Tree, reference: Reference | None, k: int | Literal["auto"], method: str
) -> np.ndarray:
    dendrograms = Dendrograms(tree, reference, 1 if k == "auto" else k)
    points = dendrograms.points
    if k != "auto" and k > len(points.x):
        raise InputError(
            f"{k:,} clusters need as many root nodes that hold rows, and the model has "
            f"{len(points.x):,}. Ask for fewer, or train with more train.nodes."
        )
    labels = dendrograms.best_cut(method) if k == "auto" else dendrograms.cut(k, method)
    rank = np.argsort(np.argsort(-np.bincount(labels, points.weight), kind="stable"))
    return rank[labels][points.of_node]
