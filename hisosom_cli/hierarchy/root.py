"""The root map: Algorithm 1 on a sample of all the rows, as three stages that can be stored."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from hisosom_cli.hierarchy import ghsom, sizes
from hisosom_cli.hierarchy.facts import EmbeddingFacts
from hisosom_cli.hierarchy.level import Level, Training, level_facts
from hisosom_cli.hierarchy.patches import FittedMaps
from hisosom_cli.hierarchy.tally import Tally, described
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.isosom.embed import isomap, residual_variance
from hisosom_cli.isosom.fit import fit_tuned_map
from hisosom_cli.isosom.graph import Graph, Sample, distinct_sample, neighbour_graph
from hisosom_cli.isosom.lattice import positions
from hisosom_cli.isosom.som import compact_points
from hisosom_cli.neighbors.kd_order import compact_order
from hisosom_cli.neighbors.random import pick
from hisosom_cli.settings.schema import Settings
from hisosom_cli.streams.rows import RowSource


class RootGraph(NamedTuple):
    sample: Sample  # its `first` holds source numbers
    graph: Graph
    n_neighbors: int
    copies: int  # rows that were merged into an equal one


class RootEmbedding(NamedTuple):
    y: np.ndarray  # of the graph's sample
    facts: EmbeddingFacts


def build_graph(rows: RowSource, settings: Settings) -> RootGraph:
    """Step I: draw a sample, and join each of its rows to the nearest."""
    size = sizes.sample_size(settings, rows.count, rows.width)
    drawn = rows.gather(pick(rows.count, size, settings.seed + 1))
    drawn = drawn.take(compact_order(drawn.x, np.arange(size)))
    x, weight, first = distinct_sample(
        drawn.x, drawn.weights(), np.zeros(rows.width, drawn.x.dtype)
    )
    neighbours = min(settings.graph.n_neighbors, len(x) - 1)
    sample = Sample(x, weight, drawn.row[first])
    return RootGraph(sample, neighbour_graph(x, neighbours), neighbours, size - len(x))


def embed(graph: RootGraph, settings: Settings) -> RootEmbedding:
    """Step I: unroll the graph by Isomap. A plain SOM stays in the input space."""
    x, method = graph.sample.x, settings.embed.method
    if method == "none":
        return RootEmbedding(x, EmbeddingFacts(method, x.shape[1], 0, [], []))
    dim = min(len(x), sizes.chosen(settings.embed.dim, 0))
    landmarks = sizes.landmarks(settings.embed, sizes.ROOT_LANDMARKS)
    found = isomap(x, graph.graph, dim, landmarks, settings.seed)
    spectrum = found.eigenvalues.tolist(), residual_variance(found).tolist()
    facts = EmbeddingFacts(method, found.y.shape[1], len(found.landmarks), *spectrum)
    return RootEmbedding(found.y, facts)


def _tally_block(rows: RowSource, nodes: np.ndarray, index: int) -> Tally:
    block, tally = rows.block(index), Tally(len(nodes))
    tally.add(block, np.array([0, len(block.x)]), nodes, np.array([0, len(nodes)]))
    return tally


def fit_root(training: Training, sample: Sample, sample_y: np.ndarray) -> Level:
    """Steps II and III, and then each row's node."""
    rows, settings = training.rows, training.settings
    how = sizes.som_options(settings.train, settings.embed, thorough=True)
    count = sizes.root_nodes(settings, rows.count)
    used = rows.gather(pick(rows.count, sizes.root_rows(settings, rows.count), settings.seed))
    points = compact_points(used.x, used.weights())
    if settings.train.algorithm == "ghsom":
        centre = np.zeros(rows.width, used.x.dtype)
        x, lattice = ghsom.grow(points, centre, count, settings.train.tau1, how)
        y = x
    else:
        x, y, lattice = fit_tuned_map(sample, sample_y, points, count, how, settings.seed)
    z = positions(lattice).astype(np.float32)
    fitted = FittedMaps(x, y if how.embedded else y[:, :0], z, np.array([0, len(x)]), 0)
    task = partial(_tally_block, rows, x)
    tallies = training.workers.map(task, range(rows.n_blocks), "assigning rows")
    tree = Tree.of([described(fitted, np.array([-1]), reduce(Tally.merge, tallies))])
    distance = np.sqrt(np.nansum(np.square(used.x, dtype=np.float64), axis=1))
    spread = float(np.average(distance, weights=used.weights()))
    return Level(tree, level_facts(tree, 1, how, training.power, spread=spread))
