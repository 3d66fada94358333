"""What `auto` means for each setting, and whether the settings fit in memory."""

from typing import Literal, TypeVar

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.ghsom import SHARP_RADIUS
from hisosom_cli.hierarchy.patches import Patches, Recipe
from hisosom_cli.hierarchy.refine import Rule, auto_nodes
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.isosom.embed import MAX_AUTO_DIM
from hisosom_cli.isosom.fit import Training
from hisosom_cli.runs.resources import Resources
from hisosom_cli.settings.schema import Embed, Fit, Refine, Settings

Value = TypeVar("Value")
Default = TypeVar("Default")
MOST_POINTS = 1 << 24  # the kernels count points in float32
ROOT_SAMPLES = 10_000
ROOT_LANDMARKS = 128


def chosen(value: Value | Literal["auto"], default: Default) -> Value | Default:
    return default if value == "auto" else value


def sample_size(settings: Settings, rows: int, width: int) -> int:
    auto = min(ROOT_SAMPLES, max(500, (1 << 25) // width))
    return min(rows, chosen(settings.graph.max_samples, auto))


def landmarks(embed: Embed, auto: int) -> int:
    return MOST_POINTS if embed.landmarks == "all" else chosen(embed.landmarks, auto)


def root_nodes(settings: Settings, rows: int) -> int:
    return min(
        rows, MOST_POINTS, chosen(settings.train.nodes, max(4, int(auto_nodes(np.array(rows)))))
    )


def root_rows(settings: Settings, rows: int) -> int:
    """How many rows polish the root."""
    nodes = root_nodes(settings, rows)
    each = chosen(settings.train.rows_per_node, min(128, max(16, 64_000 // nodes)))
    return min(rows, max(ROOT_SAMPLES, each * nodes))


def training(fit: Fit, embed: Embed, *, thorough: bool) -> Training:
    """The root is one map and can afford to be `thorough`; below it there may be millions."""
    growing = fit.algorithm == "ghsom"
    polish = fit.polish and not growing
    epochs = 10 if growing else 20 if fit.algorithm == "online" else 60 if thorough else 20
    return Training(
        embedded=embed.method == "isomap" and not growing,
        hexagonal=fit.lattice == "hex" and not growing,
        online=fit.algorithm == "online",
        epochs=chosen(
            fit.epochs, 0 if polish and not thorough and fit.algorithm == "batch" else epochs
        ),
        radius=float(chosen(fit.radius, 0.4 if polish else SHARP_RADIUS if growing else 1.0)),
        lli_neighbors=fit.lli_neighbors if fit.inverse == "lli" else 1,
        polish_epochs=(15 if thorough else 2) if polish else 0,
        settle_rounds=0 if thorough else 8,
    )


def recipe(settings: Settings) -> Recipe:
    graph, embed, fit = settings.below_root()
    how = training(fit, embed, thorough=False)
    samples, dim = chosen(graph.max_samples, 0), min(MOST_POINTS, chosen(embed.dim, 0))
    return Recipe(graph.n_neighbors, samples, dim, landmarks(embed, 0), how)


def level_sizes(settings: Settings, level: int) -> tuple[int | None, int | None]:
    """The most nodes in one map, and in the whole model, at a level below the root."""
    refine = settings.refine
    nodes = None if refine.nodes == "auto" else chosen(refine.nodes[level - 2], None)
    return nodes, refine.budget[level - 2] if level - 2 < len(refine.budget) else None


def target_noise(refine: Refine, power: float) -> float | None:
    return None if refine.target_snr is None else power / 10 ** (refine.target_snr / 10)


def rule(settings: Settings, level: int, power: float, spread: float) -> Rule:
    """`power` is the data's signal power, and `spread` its mean distance from its centre."""
    refine, fit = settings.refine, settings.below_root()[2]
    return Rule(
        *level_sizes(settings, level),
        min_samples=chosen(refine.min_samples, None),
        target_noise=target_noise(refine, power),
        target_mqe=refine.target_mqe,
        rows_per_node=min(1 << 30, chosen(fit.rows_per_node, 64)),
        tau2=fit.tau2 if fit.algorithm == "ghsom" else None,
        spread=spread,
    )


def _isomap_bytes(points: int, marks: int) -> float:
    marks = min(points, marks)
    return 4.0 * points * marks + 8.0 * marks**2


def check_root(settings: Settings, rows: int, width: int, resources: Resources) -> None:
    points = sample_size(settings, rows, width)
    if points > MOST_POINTS:
        raise InputError(f"graph.max_samples is over the limit of {MOST_POINTS:,}. Lower it.")
    edges = points * min(points, settings.graph.n_neighbors)
    resources.require(
        12.0 * points * width + 36.0 * edges,
        f"A graph of {points:,} rows",
        "Lower graph.max_samples or graph.n_neighbors",
    )
    if settings.embed.method == "isomap":
        marks = landmarks(settings.embed, ROOT_LANDMARKS)
        resources.require(
            _isomap_bytes(points, marks),
            f"Exact Isomap on {points:,} rows" if marks >= points else f"{marks:,} landmarks",
            "Set embed.landmarks to auto, lower graph.max_samples",
        )
    used = root_rows(settings, rows)
    resources.require(
        used * (12.0 * width + 100),
        f"Training the root on {used:,} rows",
        "Lower train.nodes or train.rows_per_node",
    )


def check_level(tree: Tree, patches: Patches, how: Recipe, resources: Resources) -> None:
    """Rows are streamed, but the nodes and each job's patch must fit."""
    width, size = tree.nodes.x.shape[1], tree.nodes.x.itemsize
    level, used = tree.depth + 1, int(patches.used.max())
    nodes = len(tree.nodes.x) + int(patches.nodes.sum())
    resources.require(
        1.5 * nodes * (size * (width + (how.dim or min(width, MAX_AUTO_DIM))) + 56),
        f"Level {level}, with up to {nodes:,} nodes,",
        "Lower refine.nodes, set refine.budget",
    )
    points = min(used, how.max_samples or used)
    resources.require(
        resources.jobs * (3.0 * size * width * used + _isomap_bytes(points, how.landmarks)),
        f"Level {level}, with {resources.jobs} patches of up to {used:,} rows at a time,",
        "Lower -j or refine.train.rows_per_node, set refine.embed.landmarks to auto",
    )
