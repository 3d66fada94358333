"""H-ISOSOM (Algorithm 3): a root map, then a finer map for each node's rows, level by level.

The commands call these same stages one at a time, and store each result.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.hierarchy import sizes
from hisosom_cli.hierarchy.facts import Anchors, EmbeddingFacts, LevelFacts
from hisosom_cli.hierarchy.level import Level, Start, Training, fit_level
from hisosom_cli.hierarchy.passes.sorting import RouteCache
from hisosom_cli.hierarchy.patches import Patches
from hisosom_cli.hierarchy.root import RootEmbedding, RootGraph, build_graph, embed, fit_root
from hisosom_cli.hierarchy.stop_rule import choose_patches
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.isosom.graph import GraphSample
from hisosom_cli.settings.schema import Settings
from hisosom_cli.streams.rows import RowSource
from hisosom_cli.streams.workers import Workers


class Hierarchy(NamedTuple):
    tree: Tree
    anchors: Anchors | None
    embedding: EmbeddingFacts
    levels: list[LevelFacts]


class Stages:
    """The stages of a fresh training. `train.start` has its own."""

    def build_graph(self, rows: RowSource, settings: Settings, workers: Workers) -> RootGraph:
        return build_graph(rows, settings, workers)

    def embed(self, graph: RootGraph, settings: Settings) -> RootEmbedding:
        return embed(graph, settings)

    def fit_root(self, training: Training, sample: GraphSample, sample_y: np.ndarray) -> Level:
        return fit_root(training, sample, sample_y)

    def start_level(
        self, tree: Tree, patches: Patches, settings: Settings
    ) -> tuple[Patches, Start | None]:
        """The patches to fit, and what gives some of them their maps."""
        return patches, None


def plan_level(
    tree: Tree, levels: list[LevelFacts], settings: Settings, power: float
) -> Patches | None:
    """Step III: the patches that the next level refines, or None where the hierarchy ends."""
    level = len(levels) + 1
    if level > (settings.refine.last_level or level) or not levels[-1].nodes:
        return None
    patches = choose_patches(tree, sizes.stop_rule(settings, level, power, levels[0].spread or 0.0))
    return patches if len(patches.parent) else None


def fit_hierarchy(training: Training, stages: Stages) -> Hierarchy:
    training, settings = training._replace(routes=RouteCache()), training.settings
    graph = stages.build_graph(training.rows, settings, training.workers)
    embedding = stages.embed(graph, settings)
    tree, root = stages.fit_root(training, graph.sample, embedding.y)
    levels = [root]
    while patches := plan_level(tree, levels, settings, training.power):
        patches, start = stages.start_level(tree, patches, settings)
        tree, facts = fit_level(training, tree, patches, start=start)
        levels.append(facts)
    anchors = Anchors(graph.sample.x, embedding.y, graph.sample.first) if root.embedded else None
    return Hierarchy(tree, anchors, embedding.facts, levels[: tree.depth])
