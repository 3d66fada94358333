"""What each training stage needs in memory, so that one which cannot fit is refused beforehand."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hisosom_cli.hierarchy.patches import Patches
from hisosom_cli.hierarchy.sizes import ROOT_LANDMARKS, landmarks, root_rows, sample_size
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.isosom.embed import MAX_AUTO_DIM
from hisosom_cli.isosom.options import AUTO, MapOptions
from hisosom_cli.preprocess.facts import DataFacts
from hisosom_cli.preprocess.fitting.axes import search_bytes
from hisosom_cli.preprocess.prepare import Preparation
from hisosom_cli.runs.machine.resources import Resources
from hisosom_cli.settings.schema import Settings
from hisosom_cli.streams.rows import bytes_a_row

SAMPLE_COPIES = 3  # a sample's rows as they are drawn, shuffled, and prepared for searching
EDGE_BYTES = 36  # in the lists of neighbours, and then both ways in the graph
POINT_BYTES = 100  # a polishing row's weight, nodes, distances and bounds
NODE_BYTES = 56  # beside x and y: z, the parent and the statistics
NODE_COPIES = 2  # the level above while the tree grows, and the narrower copy that is written
ROUTE_BYTES = 50  # of a row in memory: its node and error, and its place among the sorted
COLUMN_BYTES = 3000  # while dense rows are prepared: its cells in the blocks and the samples
HELD_SHARE = 1 / 3  # of the room, for rows that could be read from data.h5 instead


class Need(NamedTuple):
    size: float
    what: str
    remedy: str


def _isomap_bytes(points: int, marks: int) -> float:
    marks = min(points, marks)
    return 4.0 * points * marks + 8.0 * marks**2


def _root_needs(settings: Settings, data: DataFacts) -> Iterator[tuple[str, Need]]:
    """By artifact. The graph's sample stays in memory through all three."""
    rows, row_bytes = data.rows.train, data.width * np.dtype(data.dtype).itemsize
    points = sample_size(settings, rows, data.width)
    sample, edges = points * row_bytes, points * min(points, settings.graph.n_neighbors)
    remedy = "Lower graph.max_samples or graph.n_neighbors"
    size = SAMPLE_COPIES * sample + EDGE_BYTES * edges
    yield "graph", Need(size, f"A graph of {points:,} rows", remedy)
    if settings.embed.method == "isomap":
        marks = landmarks(settings.embed, ROOT_LANDMARKS)
        what = f"Exact Isomap on {points:,} rows" if marks >= points else f"{marks:,} landmarks"
        remedy = "Set embed.landmarks to auto, lower graph.max_samples"
        yield "embedding", Need(sample + _isomap_bytes(points, marks), what, remedy)
    used = root_rows(settings, rows, data.width)
    size = sample + used * (SAMPLE_COPIES * row_bytes + POINT_BYTES)
    remedy = "Lower train.nodes or train.rows_per_node, set data.reduce"
    yield "level-1", Need(size, f"Training the root on {used:,} rows", remedy)


def check_root(
    settings: Settings, data: DataFacts, resources: Resources, done: frozenset[str] = frozenset()
) -> None:
    """For the artifacts that are not `done`. The greatest need is named, so one change will do."""
    needs = [need for name, need in _root_needs(settings, data) if name not in done]
    if needs:
        resources.require_later(*max(needs))


def check_preparation(preparation: Preparation, resources: Resources) -> None:
    """Refuse transforms whose sums do not fit. Each task in flight has a sum of its own."""
    recipe, width = preparation.recipe, len(preparation.shards.schema.names)
    resources.require_later(
        0 if recipe.sparse else COLUMN_BYTES * width,
        f"Preparing {width:,} columns",
        "Choose fewer in data.columns",
    )
    resources.require(
        8.0 * (3 + 3 * resources.jobs) * recipe.most_whitened**2,
        f"Whitening {recipe.most_whitened:,} columns",
        "Use scale: standard",
    )
    if recipe.axes and recipe.axes < width:
        resources.require(
            search_bytes(width, recipe.axes, resources.jobs),
            f"Finding {recipe.axes:,} principal axes of {width:,} columns",
            "Lower data.reduce or -j",
        )


def held_bytes(data: DataFacts) -> int:
    return data.rows.train * (bytes_a_row(data.width, data.dtype) + ROUTE_BYTES)


def can_hold(settings: Settings, data: DataFacts, resources: Resources, beside: float = 0) -> bool:
    """Whether the training rows fit in memory `beside` a level's need, and beside the root's."""
    most = max(beside, *(need.size for _, need in _root_needs(settings, data)))
    return held_bytes(data) <= min(HELD_SHARE * resources.room, resources.room - most)


def check_level(tree: Tree, patches: Patches, how: MapOptions, resources: Resources) -> float:
    """Rows are streamed, but the nodes and each job's patch must fit. Returns what they need."""
    width, size = tree.nodes.x.shape[1], tree.nodes.x.itemsize
    level, used, jobs = tree.depth + 1, int(patches.used.max()), resources.jobs
    dim = min(width, MAX_AUTO_DIM) if how.dim == AUTO else how.dim
    nodes = len(tree.nodes.x) + int(patches.nodes.sum())
    points = used if how.max_samples == AUTO else min(used, how.max_samples)
    patch = SAMPLE_COPIES * size * width * used + _isomap_bytes(points, max(0, how.landmarks))
    needs = (
        Need(
            NODE_COPIES * nodes * (size * (width + dim) + NODE_BYTES),
            f"Level {level}, with up to {nodes:,} nodes,",
            "Lower refine.nodes, set refine.budget",
        ),
        Need(
            jobs * patch,
            f"Level {level}, with {jobs} patches of up to {used:,} rows at a time,",
            "Lower -j or refine.train.rows_per_node, set refine.embed.landmarks to auto",
        ),
    )
    total = sum(need.size for need in needs)
    resources.require_later(*max(needs)._replace(size=total))
    return total
