"""The root map: Algorithm 1 on a sample of all the rows, as three stages that can be stored."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.hierarchy import ghsom, sizes
from hisosom_cli.hierarchy.facts import EmbeddingFacts
from hisosom_cli.hierarchy.level import Level, Training, level_facts
from hisosom_cli.hierarchy.passes import sampling
from hisosom_cli.hierarchy.passes.sorting import Routes, one_patch
from hisosom_cli.hierarchy.passes.tally import SQUARED, TAIL, Tally, borrow_labels, build_nodes
from hisosom_cli.hierarchy.patches import FittedMaps
from hisosom_cli.hierarchy.tree import Nodes, Tree
from hisosom_cli.isosom.embed import isomap, residual_variance
from hisosom_cli.isosom.fit import RootRows, fit_root_map
from hisosom_cli.isosom.graph import GraphSample, NeighbourGraph, distinct_sample, join_neighbours
from hisosom_cli.isosom.lattice import positions
from hisosom_cli.isosom.options import AUTO
from hisosom_cli.isosom.polish.lloyd import has_heavy_tail
from hisosom_cli.isosom.som import WeightedRows, sorted_weighted_rows
from hisosom_cli.neighbors.axes import main_subspace
from hisosom_cli.neighbors.kd_order import compact_order
from hisosom_cli.neighbors.nearest import bmus, k_nearest, prepare, with_balls
from hisosom_cli.neighbors.random import pick
from hisosom_cli.settings.schema import Settings
from hisosom_cli.streams.rows import ArrayRows, RowSource
from hisosom_cli.streams.workers import Threads, Workers

# A large graph of wide rows is built in their first principal axes. Its work is the points squared
# times the columns.
GRAPH_AXES = 32
MOST_GRAPH_WORK = 1 << 33
AXES_ROWS = 1024  # enough to find those axes roughly, which is all that a graph needs
MANY_DIMENSIONS = 8  # five times the points then shorten the edges by under a fifth
FEWEST_SHARED = 512  # points for a thread to search. Whole tiles of `compact_order` stay together
PROBES = 256  # fix the number of dimensions to about 6%
# Each new sample costs a whole fit and two passes over all rows.
MOST_REDRAWS = 3
# When a new sample cuts the error by this factor, the old tail may have hidden a lesser one.
HIDDEN_TAIL = 2.0


class RootGraph(NamedTuple):
    """The root's sample and its neighbour graph."""

    sample: GraphSample  # its `first` holds source numbers
    graph: NeighbourGraph
    n_neighbors: int
    copies: int  # rows that were merged into an equal one


class RootEmbedding(NamedTuple):
    """The coordinates that Isomap gives the root's sample."""

    y: np.ndarray  # of the graph's sample
    facts: EmbeddingFacts


def _principal_scores(x: np.ndarray, seed: int) -> np.ndarray:
    """Return the rows' coordinates along about their first `GRAPH_AXES` principal axes."""
    some = x[pick(len(x), AXES_ROWS, seed)]
    some -= np.median(some[:: len(some) // 64 + 1], axis=0)
    some /= np.abs(some).max() or 1  # so that products cannot overflow
    return x @ main_subspace(some, GRAPH_AXES, seed)


def _draw_points(
    rows: RowSource, size: int, workers: Workers, seed: int
) -> tuple[GraphSample, int]:
    """Draw about `size` rows. Returns the distinct ones, and the number of their copies."""
    drawn = sampling.sample_by_weight(rows, size, workers, seed + 1)
    drawn = drawn.take(compact_order(drawn.x, np.arange(len(drawn.x))))
    x, weight, first = distinct_sample(drawn.x, drawn.weights(), np.zeros_like(drawn.x[0]))
    return GraphSample(x, weight, drawn.row[first]), len(drawn.x) - len(x)


def _fills_many_dimensions(sample: GraphSample) -> bool:
    """Tell this from the distances of a few points to their nearest two (Facco and others, 2017).

    In d dimensions, the logarithm of the second over the first has the mean 1 / d.
    """
    probes = prepare(sample.x[:: len(sample.x) // PROBES + 1].copy())
    squared = k_nearest(probes, sample.x, 3)[1]
    with np.errstate(all="ignore"):
        return bool(np.log(squared[:, 2] / squared[:, 1]).mean() < 2 / MANY_DIMENSIONS)


def build_graph(rows: RowSource, settings: Settings, workers: Workers) -> RootGraph:
    """Draw a sample, and join each of its rows to the nearest (step I)."""
    draw = partial(_draw_points, rows, workers=workers, seed=settings.seed)
    size, small = sizes.sample_size(settings, rows.count, rows.width), False
    if (fewer := sizes.noisy_sample_size(settings, rows.count, rows.width)) < size:
        sample, copies = draw(fewer)
        small = copies < len(sample.x) and _fills_many_dimensions(sample)
    if not small:
        sample, copies = draw(size)
    x, neighbours = sample.x, min(settings.graph.n_neighbors, len(sample.x) - 1)
    costly = rows.width > 2 * GRAPH_AXES and (small or len(x) ** 2 * rows.width > MOST_GRAPH_WORK)
    places = _principal_scores(x, settings.seed) if costly else x
    threads = Threads(1) if workers.remote else workers
    step = FEWEST_SHARED * -(-len(x) // (FEWEST_SHARED * threads.count))
    parts = np.split(places, range(step, len(x), step))
    found = threads.map(
        lambda part: k_nearest(with_balls(prepare(part)), places, neighbours + 1), parts
    )
    graph = join_neighbours(places, *map(np.concatenate, zip(*found, strict=True)))
    return RootGraph(sample, graph, neighbours, copies)


def embed(graph: RootGraph, settings: Settings) -> RootEmbedding:
    """Unroll the graph by Isomap (step I). A plain SOM stays in the input space."""
    x, method = graph.sample.x, settings.embed.method
    if method == "none":
        return RootEmbedding(x, EmbeddingFacts(method, x.shape[1], 0, [], []))
    dim = min(len(x), sizes.chosen(settings.embed.dim, AUTO))
    landmarks = sizes.landmarks(settings.embed, sizes.ROOT_LANDMARKS)
    found = isomap(x, graph.graph, dim, landmarks, settings.seed)
    spectrum = found.eigenvalues.tolist(), residual_variance(found).tolist()
    facts = EmbeddingFacts(method, found.y.shape[1], len(found.landmarks), *spectrum)
    return RootEmbedding(found.y, facts)


def _tally_block(
    rows: RowSource, nodes: np.ndarray, power: float, with_routes: bool, index: int
) -> tuple[Tally, Routes | None]:
    """Tally one block of rows on the root's nodes, and return its routes if they are wanted."""
    part, tally = one_patch(rows.block(index)), Tally(len(nodes))
    found = tally.add(part, nodes, np.array([0, len(nodes)]), np.array([power]))
    routes = Routes(index * rows.step + part.ids, found.node, found.error)
    return tally, routes if with_routes else None


def _tally_rows(
    training: Training, x: np.ndarray, y: np.ndarray, z: np.ndarray
) -> tuple[Tree, bool]:
    """Tally all rows. Returns the one-level tree, and whether a few rows hold most of its error."""
    rows, cache, total, routes = training.rows, training.cache_after(1), Tally(len(x)), []
    task = partial(_tally_block, rows, x, float(training.power), cache is not None)
    for tally, found in training.workers.map(task, range(rows.n_blocks), "assigning rows"):
        total.merge(tally)
        routes += [found] if found else []
    fitted = FittedMaps(x, y, z.astype(np.float32), np.array([0, len(x)]), 0)
    tree = Tree.of([build_nodes(fitted, np.array([-1]), total)])
    borrow_labels(tree)
    if cache:
        cache.keep(tree, routes)
    sums = total.sums.sum(axis=0)
    return tree, has_heavy_tail(rows.count, sums[SQUARED], sums[TAIL])


def _describe_root(training: Training, tree: Tree, rows: WeightedRows, **more: Any) -> Level:
    """Add the facts to a tallied root. Its sample `rows` give the data's spread."""
    how = sizes.som_options(training.settings.train, training.settings.embed, thorough=True)
    squared = bmus(rows.prepared, np.zeros_like(rows.x[:1]))[1]  # the origin is the rows' centre
    spread = float(np.average(np.sqrt(squared), weights=rows.weight))
    return Level(tree, level_facts(tree, 1, how, training.power, spread=spread, **more))


def root_level(
    training: Training, x: np.ndarray, y: np.ndarray, z: np.ndarray, rows: WeightedRows, **more: Any
) -> Level:
    """Tally all rows on nodes that were fitted to the sample `rows`. `more` joins the facts."""
    return _describe_root(training, _tally_rows(training, x, y, z)[0], rows, **more)


def root_sample(training: Training, tallied: Nodes | None = None) -> WeightedRows:
    """Draw the rows that polish the root: evenly, or by weight and error on a `tallied` map."""
    rows, workers, seed = training.rows, training.workers, training.settings.seed
    size = sizes.root_rows(training.settings, rows.count, rows.width)
    if tallied is not None and size < rows.count:
        rows = ArrayRows(sampling.sample_by_error(rows, tallied, size, workers, seed))
        size = rows.count
    elif not isinstance(rows, ArrayRows):
        rows = ArrayRows(sampling.even_sample(rows, size, workers, seed))
    drawn, ids = rows.whole, pick(rows.count, size, seed)
    weight, ends = drawn.weight[ids] if len(drawn.weight) else np.ones(size), np.array([0, size])
    mixed = sampling.shuffle_patches(drawn.x, ids, weight, ends, np.array([-1]), seed, rows.scale)
    return sorted_weighted_rows(mixed.x, mixed.weight)


def _fit_nodes(
    training: Training, sample: GraphSample, sample_y: np.ndarray, polish: RootRows
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit the root's nodes, and return their x, y and z."""
    settings, count, rows = training.settings, training.rows.count, polish.rows
    how = sizes.som_options(settings.train, settings.embed, thorough=True)
    origin, distinct = np.zeros_like(rows.x[0]), len(sample.x)
    if settings.train.algorithm == "ghsom":
        most = sizes.root_nodes(settings, count)
        x, lattice = ghsom.grow(rows, origin, most, settings.train.tau1, how)
        return x, x[:, :0], positions(lattice)
    few = distinct < sizes.root_nodes(settings, count) and settings.graph.max_samples == "auto"
    if few and how.polish:  # the graph is small, or copies have crowded rare rows out of it
        distinct = max(distinct, len(distinct_sample(rows.x, rows.weight, origin).x))
    size = sizes.root_size(settings, count, distinct)
    x, y, lattice = fit_root_map(sample, sample_y, polish, size, how, settings.seed)
    return x, y if how.embedded else y[:, :0], positions(lattice)


def fit_root(training: Training, sample: GraphSample, sample_y: np.ndarray) -> Level:
    """Fit the root (steps II and III), and find each row's node.

    The first polish is on an even sample. If a few rows then hold most of the error, that sample
    cannot have done them justice, so the map is made again from one drawn by error.
    """
    settings, rows = training.settings, root_sample(training)
    polished = sizes.som_options(settings.train, settings.embed, thorough=True).polish
    tree, heavy = _tally_rows(
        training, *_fit_nodes(training, sample, sample_y, RootRows(rows, False))
    )
    for _ in range(MOST_REDRAWS if polished and heavy else 0):
        before, rows = tree.routed_mean(tree.nodes.noise), root_sample(training, tree.nodes)
        fitted = _fit_nodes(training, sample, sample_y, RootRows(rows, True))
        tree, heavy = _tally_rows(training, *fitted)
        hidden = heavy and before > HIDDEN_TAIL * tree.routed_mean(tree.nodes.noise)
        if not hidden or len(rows.x) == training.rows.count:
            break
    return _describe_root(training, tree, rows)
