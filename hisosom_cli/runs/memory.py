"""Refuse, before the work, the settings that would not fit in the memory limit."""

from hisosom_cli.hierarchy.patches import Patches
from hisosom_cli.hierarchy.sizes import ROOT_LANDMARKS, landmarks, root_rows, sample_size
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.isosom.embed import MAX_AUTO_DIM
from hisosom_cli.isosom.options import AUTO, MapOptions
from hisosom_cli.runs.resources import Resources
from hisosom_cli.settings.schema import Settings


def _isomap_bytes(points: int, marks: int) -> float:
    marks = min(points, marks)
    return 4.0 * points * marks + 8.0 * marks**2


def check_root(settings: Settings, rows: int, width: int, resources: Resources) -> None:
    points = sample_size(settings, rows, width)
    edges = points * min(points, settings.graph.n_neighbors)
    resources.require_later(
        12.0 * points * width + 36.0 * edges,
        f"A graph of {points:,} rows",
        "Lower graph.max_samples or graph.n_neighbors",
    )
    if settings.embed.method == "isomap":
        marks = landmarks(settings.embed, ROOT_LANDMARKS)
        resources.require_later(
            _isomap_bytes(points, marks),
            f"Exact Isomap on {points:,} rows" if marks >= points else f"{marks:,} landmarks",
            "Set embed.landmarks to auto, lower graph.max_samples",
        )
    used = root_rows(settings, rows, width)
    resources.require_later(
        used * (12.0 * width + 100),
        f"Training the root on {used:,} rows",
        "Lower train.nodes or train.rows_per_node",
    )


def check_level(tree: Tree, patches: Patches, how: MapOptions, resources: Resources) -> None:
    """Rows are streamed, but the nodes and each job's patch must fit."""
    width, size = tree.nodes.x.shape[1], tree.nodes.x.itemsize
    level, used = tree.depth + 1, int(patches.used.max())
    dim = min(width, MAX_AUTO_DIM) if how.dim == AUTO else how.dim
    nodes = len(tree.nodes.x) + int(patches.nodes.sum())
    resources.require_later(
        1.5 * nodes * (size * (width + dim) + 56),
        f"Level {level}, with up to {nodes:,} nodes,",
        "Lower refine.nodes, set refine.budget",
    )
    points = used if how.max_samples == AUTO else min(used, how.max_samples)
    resources.require_later(
        resources.jobs * (3.0 * size * width * used + _isomap_bytes(points, max(0, how.landmarks))),
        f"Level {level}, with {resources.jobs} patches of up to {used:,} rows at a time,",
        "Lower -j or refine.train.rows_per_node, set refine.embed.landmarks to auto",
    )
