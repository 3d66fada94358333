"""What `auto` means for each setting."""

from typing import Literal, TypeVar

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.ghsom import SHARP_RADIUS
from hisosom_cli.hierarchy.stop_rule import StopRule, auto_nodes
from hisosom_cli.isosom.fit import MapOptions, SomOptions
from hisosom_cli.settings.schema import Embed, MapTraining, Refine, Settings

Value = TypeVar("Value")
Default = TypeVar("Default")
MOST_POINTS = 1 << 24  # the kernels count points in float32
ROOT_SAMPLES = 10_000
ROOT_LANDMARKS = 128


def chosen(value: Value | Literal["auto"], default: Default) -> Value | Default:
    return default if value == "auto" else value


def sample_size(settings: Settings, rows: int, width: int) -> int:
    auto = min(ROOT_SAMPLES, max(500, (1 << 25) // width))
    size = min(rows, chosen(settings.graph.max_samples, auto))
    if size > MOST_POINTS:
        raise InputError(f"graph.max_samples is over the limit of {MOST_POINTS:,}. Lower it.")
    return size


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


def som_options(fit: MapTraining, embed: Embed, *, thorough: bool) -> SomOptions:
    """The root is one map and can afford to be `thorough`; below it there may be millions."""
    growing = fit.algorithm == "ghsom"
    polish = fit.polish and not growing
    epochs = 10 if growing else 20 if fit.algorithm == "online" else 60 if thorough else 20
    return SomOptions(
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


def map_options(settings: Settings) -> MapOptions:
    graph, embed, fit = settings.below_root()
    how = som_options(fit, embed, thorough=False)
    samples, dim = chosen(graph.max_samples, 0), min(MOST_POINTS, chosen(embed.dim, 0))
    return MapOptions(graph.n_neighbors, samples, dim, landmarks(embed, 0), how)


def level_sizes(settings: Settings, level: int) -> tuple[int | None, int | None]:
    """The most nodes in one map, and in the whole model, at a level below the root."""
    refine = settings.refine
    nodes = None if refine.nodes == "auto" else chosen(refine.nodes[level - 2], None)
    return nodes, refine.budget[level - 2] if level - 2 < len(refine.budget) else None


def target_noise(refine: Refine, power: float) -> float | None:
    return None if refine.target_snr is None else power / 10 ** (refine.target_snr / 10)


def stop_rule(settings: Settings, level: int, power: float, spread: float) -> StopRule:
    """`power` is the data's signal power, and `spread` its mean distance from its centre."""
    refine, fit = settings.refine, settings.below_root()[2]
    return StopRule(
        *level_sizes(settings, level),
        min_samples=chosen(refine.min_samples, None),
        target_noise=target_noise(refine, power),
        target_mqe=refine.target_mqe,
        rows_per_node=min(1 << 30, chosen(fit.rows_per_node, 64)),
        tau2=fit.tau2 if fit.algorithm == "ghsom" else None,
        spread=spread,
    )
