"""H-ISOSOM (Algorithm 3): a root map, then a finer map for each node's rows, level by level.

The commands call these same stages one at a time, and store each result.
"""

from typing import NamedTuple

from hisosom_cli.hierarchy import sizes
from hisosom_cli.hierarchy.facts import Anchors, EmbeddingFacts, LevelFacts
from hisosom_cli.hierarchy.level import Training, fit_level
from hisosom_cli.hierarchy.passes.sorting import RouteCache
from hisosom_cli.hierarchy.patches import Patches
from hisosom_cli.hierarchy.root import build_graph, embed, fit_root
from hisosom_cli.hierarchy.stop_rule import choose_patches
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.settings.schema import Settings


class Hierarchy(NamedTuple):
    tree: Tree
    anchors: Anchors | None
    embedding: EmbeddingFacts
    levels: list[LevelFacts]


def plan_level(
    tree: Tree, levels: list[LevelFacts], settings: Settings, power: float
) -> Patches | None:
    """Step III: the patches that the next level refines, or None where the hierarchy ends."""
    level = len(levels) + 1
    if level > (settings.refine.last_level or level) or not levels[-1].nodes:
        return None
    patches = choose_patches(tree, sizes.stop_rule(settings, level, power, levels[0].spread or 0.0))
    return patches if len(patches.parent) else None


def fit_hierarchy(training: Training) -> Hierarchy:
    training = training._replace(routes=RouteCache())
    graph = build_graph(training.rows, training.settings, training.workers)
    embedding = embed(graph, training.settings)
    tree, root = fit_root(training, graph.sample, embedding.y)
    levels = [root]
    while patches := plan_level(tree, levels, training.settings, training.power):
        tree, facts = fit_level(training, tree, patches)
        levels.append(facts)
    anchors = Anchors(graph.sample.x, embedding.y, graph.sample.first) if root.embedded else None
    return Hierarchy(tree, anchors, embedding.facts, levels[: tree.depth])
