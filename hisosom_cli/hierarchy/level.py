"""One level below the root (Algorithm 3, steps I and II), shared out among workers.

The rows are first routed and sorted by patch. Then batches of patches get their maps.
Each task can be repeated without harm, and each batch can be checkpointed.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from hisosom_cli.hierarchy import sizes
from hisosom_cli.hierarchy.facts import LevelFacts, snr_db
from hisosom_cli.hierarchy.ghsom import grow_patches
from hisosom_cli.hierarchy.passes import sorting
from hisosom_cli.hierarchy.passes.sampling import collect
from hisosom_cli.hierarchy.passes.sorting import PatchRows, RouteCache, Routes, SortedShard
from hisosom_cli.hierarchy.passes.tally import Tally, borrow_labels, build_nodes
from hisosom_cli.hierarchy.patches import (
    FittedMaps,
    Patches,
    PatchSamples,
    fit_patches,
    merge_maps,
)
from hisosom_cli.hierarchy.tree import Nodes, Tree, with_room
from hisosom_cli.isosom.options import SomOptions
from hisosom_cli.settings.schema import Settings
from hisosom_cli.streams.rows import ArrayRows, RowSource
from hisosom_cli.streams.scratch import Scratch
from hisosom_cli.streams.workers import Workers

# A batch has about this many rows to train on: enough to repay a task, few enough for the cache.
BATCH_ROWS = 1 << 15
# Wide rows get smaller batches, to bound the memory of a task.
BATCH_CELLS = 1 << 20
MOST_BATCHES = 1024  # unless their rows would not fit in memory
FEW_ROWS = 512  # patches with fewer would not fill a tile from each shard

# Gives the maps of some of a batch's patches, and the mask of those. The rest are fitted.
Start = Callable[[Patches, PatchSamples], tuple[np.ndarray, FittedMaps]]


class Training(NamedTuple):
    """What every stage from the root down works with."""

    rows: RowSource
    power: float  # the rows' total variance (Eq. 5)
    settings: Settings
    workers: Workers
    scratch: Scratch
    routes: RouteCache | None = None  # saves time between levels, and changes no result

    def cache_after(self, level: int) -> RouteCache | None:
        """Return the cache of routes, if a level after this one could use it."""
        last = self.settings.refine.last_level
        return self.routes if isinstance(self.rows, ArrayRows) and level != last else None


class Level(NamedTuple):
    """The result of training one level."""

    tree: Tree  # with this level as its last, unless no patch could be split
    facts: LevelFacts


class PatchBatch(NamedTuple):
    """Consecutive patches whose maps are fitted in one task."""

    first: int  # where its patches start among those of the level
    patches: Patches


class FittedBatch(NamedTuple):
    """The nodes of a batch's maps, and the number of bridges in their graphs."""

    nodes: Nodes
    bridges: int
    routes: Routes | None = None  # of rows in memory; the nodes count from the batch's first


class Checkpoints(Protocol):
    """A store of finished batches, from which an interrupted level resumes."""

    def load(self, batches: list[PatchBatch]) -> dict[int, FittedBatch]:
        """Return the batches that an earlier call finished, by their first patch."""
        ...

    def save(self, batch: PatchBatch, fitted: FittedBatch) -> None: ...


def level_facts(tree: Tree, level: int, how: SomOptions, power: float, **more: Any) -> LevelFacts:
    """Summarise a level that has just been trained. `more` gives further fields."""
    nodes = tree.level(level) if level == tree.depth else tree.nodes.span(0, 0)
    dim = nodes.y.shape[1] if how.embedded else 0
    while dim > 1 and not nodes.y[:, dim - 1].any():
        dim -= 1
    maps = int(np.count_nonzero(np.diff(nodes.parent))) + bool(len(nodes.x))
    snr = snr_db(power, tree.routed_mean(tree.nodes.noise))
    return LevelFacts(
        level, len(nodes.x), dim, maps, snr, how.embedded, how.hexagonal, how.lli_neighbors, **more
    )


class LevelWork(NamedTuple):
    """What all the batches of a level share."""

    shards: Sequence[SortedShard]
    settings: Settings
    checkpoints: Checkpoints | None
    start: Start | None


def _fit_maps(work: LevelWork, patches: Patches, samples: PatchSamples) -> FittedMaps:
    """Fit the maps of the patches, apart from those that a warm start supplies."""
    settings, given = work.settings, work.start(patches, samples) if work.start else None
    options, fit = sizes.map_options(settings), settings.below_root()[2]
    if given:
        patches = patches._replace(nodes=np.where(given[0], 0, patches.nodes))
    if fit.algorithm == "ghsom":
        maps = grow_patches(samples, patches, fit.tau1, options.som)
    else:
        maps = fit_patches(samples, patches, options, settings.seed)
    return merge_maps(maps, *given) if given else maps


def fit_batch(work: LevelWork, batch: PatchBatch) -> FittedBatch:
    """Fit a batch in two passes over its rows: one draws the samples, and one counts them all."""
    patches, routes = batch.patches, None

    def slices() -> Iterator[PatchRows]:
        return (shard.slice(batch.first, len(patches.parent)) for shard in work.shards)

    small = patches.rows.sum() <= min(2 * patches.used.sum(), FEW_ROWS * len(patches.rows))
    held = [sorting.join_patch_rows(list(slices()))] if small else []
    polished = sizes.map_options(work.settings).som.polish  # the paper's maps ignore the tails
    maps = _fit_maps(
        work, patches, collect(held or slices(), patches, polished, work.settings.seed)
    )
    tally = Tally(len(maps.x))
    for part in held or slices():
        found = tally.add(part, maps.x, maps.maps, patches.noise)
        if isinstance(work.shards[0], sorting.SortedIds):
            routes = Routes(part.ids, found.node, found.error)
    fitted = FittedBatch(build_nodes(maps, patches.parent, tally), maps.bridges, routes)
    if work.checkpoints:
        work.checkpoints.save(batch, fitted)
    return fitted


def _cut_batches(patches: Patches, width: int) -> list[PatchBatch]:
    """Cut the patches into batches by their sizes alone, so a run can resume with other jobs."""
    ends = np.cumsum(patches.used)
    size = min(max(BATCH_ROWS, ends[-1] // MOST_BATCHES), max(1, BATCH_CELLS // width))
    cuts = [*np.unique((ends - patches.used) // size, return_index=True)[1].tolist(), len(ends)]
    return [PatchBatch(a, patches.part(a, b)) for a, b in pairwise(cuts)]


def _sorted_rows(training: Training, tree: Tree, todo: list[PatchBatch]) -> Sequence[SortedShard]:
    """Return the rows of the batches `todo`, in shards that are each sorted by patch."""
    rows, workers = training.rows, training.workers
    patch = np.full(len(tree.nodes.x) + 1, -1)  # the last is for rows that end above this level
    for first, patches in todo:
        patch[patches.parent] = first + np.arange(len(patches.parent))
    if not isinstance(rows, ArrayRows) or workers.remote:
        return sorting.sorted_copies(rows, tree, patch, len(todo), workers, training.scratch)
    routes = training.routes.take(tree) if training.routes else []
    routes = routes or sorting.find_routes(rows, tree, workers, f"level-{tree.depth + 1}: routing")
    return [sorting.sorted_ids(rows, routes, patch)]


def _fitted_batches(
    training: Training,
    tree: Tree,
    patches: Patches,
    checkpoints: Checkpoints | None,
    start: Start | None,
) -> Generator[FittedBatch, None, None]:
    """Yield each batch in turn, from its checkpoint or from the workers."""
    batches = _cut_batches(patches, training.rows.width)
    done = checkpoints.load(batches) if checkpoints else {}
    todo = [batch for batch in batches if batch.first not in done]
    shards = _sorted_rows(training, tree, todo) if todo else []
    task = partial(fit_batch, LevelWork(shards, training.settings, checkpoints, start))
    fits = training.workers.map(task, todo, f"level-{tree.depth + 1}: maps")
    with closing(fits):
        for batch in batches:
            yield done.pop(batch.first) if batch.first in done else next(fits)
    for shard in shards:
        shard.discard()


def fit_level(
    training: Training,
    tree: Tree,
    patches: Patches,
    checkpoints: Checkpoints | None = None,
    on_growth: Callable[[Nodes], None] | None = None,
    start: Start | None = None,
) -> Level:
    """Give each patch its map. `on_growth` sees the level's finished nodes, as they come."""
    first = end = len(tree.nodes.x)
    bridges, level, labelled = 0, tree.depth + 1, bool(tree.nodes.share.any())
    cache, routes, borrowing = training.cache_after(level), [], False
    with closing(_fitted_batches(training, tree, patches, checkpoints, start)) as batches:
        for number, (part, bridged, found) in enumerate(batches):
            if not number:
                nodes = with_room(tree.nodes, int(patches.nodes.sum()), part.y.shape[1])
            nodes.put(end, part)
            if cache and found:
                routes.append(found._replace(node=np.where(found.node < 0, -1, found.node + end)))
            else:
                cache = None
            end, bridges = end + len(part.x), bridges + bridged
            borrowing |= labelled and bool((part.label < 0).any())
            if on_growth and not borrowing:
                on_growth(nodes.span(first, end, part.y.shape[1]))
    if end > first:
        tree = Tree(nodes.span(0, end), np.append(tree.starts, end))
    if borrowing:
        borrow_labels(tree)
        if on_growth:
            on_growth(nodes.span(first, end, part.y.shape[1]))
    if cache:
        cache.keep(tree, routes)
    how = sizes.map_options(training.settings).som
    return Level(tree, level_facts(tree, level, how, training.power, bridges=bridges))
