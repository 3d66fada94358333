"""The steps of H-ISOSOM (Algorithm 3), in the form in which the training driver calls them."""

import numpy as np

from hisosom_cli.hierarchy import root, sizes
from hisosom_cli.hierarchy.facts import LevelFacts
from hisosom_cli.hierarchy.level import Level, Start, Training
from hisosom_cli.hierarchy.patches import Patches
from hisosom_cli.hierarchy.root import RootEmbedding, RootGraph
from hisosom_cli.hierarchy.stop_rule import choose_patches
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.isosom.graph import GraphSample
from hisosom_cli.settings.schema import Settings
from hisosom_cli.streams.rows import RowSource
from hisosom_cli.streams.workers import Workers


class Stages:
    """The stages of a fresh training. A warm start overrides them."""

    def build_graph(self, rows: RowSource, settings: Settings, workers: Workers) -> RootGraph:
        return root.build_graph(rows, settings, workers)

    def embed(self, graph: RootGraph, settings: Settings) -> RootEmbedding:
        return root.embed(graph, settings)

    def fit_root(self, training: Training, sample: GraphSample, sample_y: np.ndarray) -> Level:
        return root.fit_root(training, sample, sample_y)

    def start_level(
        self, tree: Tree, patches: Patches, settings: Settings
    ) -> tuple[Patches, Start | None]:
        """Return the patches to fit, and what gives some of them finished maps instead."""
        return patches, None


def plan_level(
    tree: Tree, levels: list[LevelFacts], settings: Settings, power: float
) -> Patches | None:
    """Choose the patches that the next level refines (step III), or None if there are none."""
    level = len(levels) + 1
    if level > (settings.refine.last_level or level) or not levels[-1].nodes:
        return None
    patches = choose_patches(tree, sizes.stop_rule(settings, level, power, levels[0].spread or 0.0))
    return patches if len(patches.parent) else None
