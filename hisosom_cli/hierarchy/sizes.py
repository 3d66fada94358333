"""Turn the settings into the sizes and options of maps, and decide what `auto` means for each."""

from typing import Literal, TypeVar

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.ghsom import SHARP_RADIUS
from hisosom_cli.hierarchy.stop_rule import StopRule, auto_nodes
from hisosom_cli.isosom.fit import SMALL_TABLE
from hisosom_cli.isosom.options import AUTO, MapOptions, MapSize, SomOptions
from hisosom_cli.settings.schema import Embed, MapTraining, Refine, Settings

Value = TypeVar("Value")
Default = TypeVar("Default")
MOST_POINTS = 1 << 24  # the kernels count points in float32
ROOT_SAMPLES = 10_000  # in the root's graph; they are also the anchors of `encode` and `decode`
FEWEST_SAMPLES, SAMPLE_CELLS = 500, 1 << 25  # very wide rows get fewer, to bound the model's size
# In many dimensions, more points hardly shorten a graph's edges. So a small root, whose map is
# coarse anyway, gets a small graph. One of the default size gains from all of ROOT_SAMPLES.
NOISY_SAMPLES_PER_NODE, FEWEST_NOISY_SAMPLES = 40, 2048
# This is several times the most axes that `embed.dim: auto` can choose.
ROOT_LANDMARKS = 128
# This is the smallest lattice that has two dimensions.
FEWEST_ROOT_NODES = 4
# The root's polish takes this many rows, within these bounds for each node.
POLISH_ROWS, FEWEST_PER_NODE, MOST_PER_NODE = 64_000, 16, 128
CHEAP_CELLS = 1 << 19  # a small map gets ROOT_SAMPLES rows too, as far as they fit in these
# The mean of so many rows errs by an eighth of their spread, so more would gain little.
PATCH_ROWS_PER_NODE = 64
# GHSOM trains again after each insertion, and there is only one root.
GHSOM_EPOCHS, ONLINE_EPOCHS, ROOT_EPOCHS, PATCH_EPOCHS = 10, 20, 60, 20
# The final radii. A narrow one is the more accurate, and polish looks after the order.
POLISHED_RADIUS, PAPER_RADIUS = 0.4, 1.0


def chosen(value: Value | Literal["auto"], default: Default) -> Value | Default:
    """Return a setting's value, or `default` if it is `auto`."""
    return default if value == "auto" else value


def sample_size(settings: Settings, rows: int, width: int) -> int:
    """Return the number of rows in the root's graph."""
    auto = min(ROOT_SAMPLES, max(FEWEST_SAMPLES, SAMPLE_CELLS // width))
    size = min(rows, chosen(settings.graph.max_samples, auto))
    if size > MOST_POINTS:
        raise InputError(f"graph.max_samples is over the limit of {MOST_POINTS:,}. Lower it.")
    return size


def noisy_sample_size(settings: Settings, rows: int, width: int) -> int:
    """Return the number of rows in the root's graph, if they fill many dimensions."""
    size = sample_size(settings, rows, width)
    if settings.graph.max_samples != "auto" or size == rows:
        return size
    return min(size, max(FEWEST_NOISY_SAMPLES, NOISY_SAMPLES_PER_NODE * root_nodes(settings, rows)))


def landmarks(embed: Embed, auto: int) -> int:
    """Return the number of Isomap landmarks, which is `auto` unless the settings give one."""
    return MOST_POINTS if embed.landmarks == "all" else chosen(embed.landmarks, auto)


def root_nodes(settings: Settings, rows: int) -> int:
    """Return the most nodes that the root may have, unless the table is small."""
    if shape := settings.train.shape:
        if shape[0] * shape[1] > MOST_POINTS:
            raise InputError(f"train.shape is over the limit of {MOST_POINTS:,} cells. Lower it.")
        return shape[0] * shape[1]
    auto = max(FEWEST_ROOT_NODES, int(auto_nodes(np.array(rows))))
    return min(rows, MOST_POINTS, chosen(settings.train.nodes, auto))


def root_size(settings: Settings, rows: int, distinct: int) -> MapSize:
    """Return the root's size, given the number of `distinct` rows in its samples."""
    if settings.train.shape:
        return MapSize(root_nodes(settings, rows), settings.train.shape[0])
    if settings.train.nodes == "auto" and distinct <= SMALL_TABLE:
        return MapSize(distinct, AUTO)
    return MapSize(min(distinct, root_nodes(settings, rows)), AUTO)


def root_rows(settings: Settings, rows: int, width: int = 1) -> int:
    """Return how many rows polish the root, if none stands out by weight or error."""
    nodes = root_nodes(settings, rows)
    auto = min(MOST_PER_NODE, max(FEWEST_PER_NODE, POLISH_ROWS // nodes))
    cheap = min(ROOT_SAMPLES, max(FEWEST_SAMPLES, CHEAP_CELLS // width))
    return min(rows, max(cheap, chosen(settings.train.rows_per_node, auto) * nodes))


def som_options(fit: MapTraining, embed: Embed, *, thorough: bool) -> SomOptions:
    """Return a SOM's options. The root is only one map, so it can afford to be `thorough`."""
    growing = fit.algorithm == "ghsom"
    polish = fit.polish and not growing
    batch = ROOT_EPOCHS if thorough else AUTO if polish else PATCH_EPOCHS
    epochs = {"ghsom": GHSOM_EPOCHS, "online": ONLINE_EPOCHS, "batch": batch}[fit.algorithm]
    radius = POLISHED_RADIUS if polish else SHARP_RADIUS if growing else PAPER_RADIUS
    return SomOptions(
        embedded=embed.method == "isomap" and not growing,
        hexagonal=fit.lattice == "hex" and not growing,
        online=fit.algorithm == "online",
        epochs=chosen(fit.epochs, epochs),
        radius=float(chosen(fit.radius, radius)),
        lli_neighbors=fit.lli_neighbors if fit.inverse == "lli" else 1,
        polish=polish,
    )


def map_options(settings: Settings) -> MapOptions:
    """Return the options of the maps below the root."""
    graph, embed, fit = settings.below_root()
    how = som_options(fit, embed, thorough=False)
    samples, dim = chosen(graph.max_samples, AUTO), min(MOST_POINTS, chosen(embed.dim, AUTO))
    return MapOptions(graph.n_neighbors, samples, dim, landmarks(embed, AUTO), how)


def level_sizes(settings: Settings, level: int) -> tuple[int | None, int | None]:
    """Return the most nodes in one map, and in the whole model, at a level below the root."""
    refine = settings.refine
    nodes = None if refine.nodes == "auto" else chosen(refine.nodes[level - 2], None)
    return nodes, refine.budget[level - 2] if level - 2 < len(refine.budget) else None


def target_noise(refine: Refine, power: float) -> float | None:
    """Return the mean squared error that meets `refine.target_snr`, if that is set."""
    return None if refine.target_snr is None else power / 10 ** (refine.target_snr / 10)


def stop_rule(settings: Settings, level: int, power: float, spread: float) -> StopRule:
    """Return a level's rule, given the rows' total variance and mean distance from their centre."""
    refine, fit = settings.refine, settings.below_root()[2]
    return StopRule(
        *level_sizes(settings, level),
        min_samples=chosen(refine.min_samples, None),
        target_noise=target_noise(refine, power),
        target_mqe=refine.target_mqe,
        rows_per_node=min(1 << 30, chosen(fit.rows_per_node, PATCH_ROWS_PER_NODE)),
        tau2=fit.tau2 if fit.algorithm == "ghsom" else None,
        spread=spread,
    )
