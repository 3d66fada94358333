"""One level below the root (Algorithm 3, steps I and II), shared out among workers.

The rows are first routed and sorted by patch, a shard at a time. Then batches of patches get their
maps. Each task can be repeated without harm, and each batch can be checkpointed.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from hisosom_cli.hierarchy import sizes
from hisosom_cli.hierarchy.facts import LevelFacts, snr_db
from hisosom_cli.hierarchy.ghsom import grow_patches
from hisosom_cli.hierarchy.patches import Patches, collect, fit_patches, new_sampler
from hisosom_cli.hierarchy.routing import regrouped, route
from hisosom_cli.hierarchy.tally import Tally, described
from hisosom_cli.hierarchy.tree import Nodes, Tree, with_room
from hisosom_cli.isosom.fit import SomOptions
from hisosom_cli.neighbors.grouping import group
from hisosom_cli.settings.schema import Settings
from hisosom_cli.streams.rows import NumberedRows, RowSource, stacked
from hisosom_cli.streams.scratch import Kept, Scratch, kept_rows
from hisosom_cli.streams.workers import Workers

BATCH_ROWS = 1 << 15
BATCH_CELLS = 1 << 21
MOST_BATCHES = 1024  # unless their rows would not fit in memory
MOST_SLICES = 2048  # batches times shards; fewer, larger shards keep it down
FEW_ROWS = 512  # patches with fewer would not fill a tile from each shard


class Training(NamedTuple):
    """What every stage from the root down works with."""

    rows: RowSource
    power: float  # the rows' total variance (Eq. 5)
    settings: Settings
    workers: Workers
    scratch: Scratch


class Level(NamedTuple):
    tree: Tree  # with this level as its last, unless no patch could be split
    facts: LevelFacts


class PatchBatch(NamedTuple):
    first: int  # where its patches start among those of the level
    patches: Patches


class FittedBatch(NamedTuple):
    nodes: Nodes
    bridges: int


class Checkpoints(Protocol):
    def load(self, batches: list[PatchBatch]) -> dict[int, FittedBatch]:
        """Those that an earlier call finished, by their first patch."""
        ...

    def save(self, batch: PatchBatch, fitted: FittedBatch) -> None: ...


def level_facts(tree: Tree, level: int, how: SomOptions, power: float, **more: Any) -> LevelFacts:
    nodes = tree.level(level) if level == tree.depth else tree.nodes.span(0, 0)
    dim = nodes.y.shape[1] if how.embedded else 0
    while dim > 1 and not nodes.y[:, dim - 1].any():
        dim -= 1
    maps = int(np.count_nonzero(np.diff(nodes.parent))) + bool(len(nodes.x))
    snr = snr_db(power, tree.routed_mean(tree.nodes.noise))
    return LevelFacts(
        level, len(nodes.x), dim, maps, snr, how.embedded, how.hexagonal, how.lli_neighbors, **more
    )


def sort_shard(rows: RowSource, routes: Kept, scratch: Scratch, blocks: range) -> Kept:
    """Route some blocks down the tree, and keep their rows by patch."""
    x, maps, starts, patch, count = map(routes.read, ("x", "maps", "starts", "patch", "count"))
    parts = [rows.block(index) for index in blocks]
    reached = np.concatenate([patch[route(part.x, x, maps, starts)[-1]] for part in parts])
    order, offsets = group(reached, int(count[0]))
    parts = [stacked(parts)]
    return scratch.keep({"offsets": offsets} | parts[0].take(order)._asdict())


def _slices(shards: list[Kept], batch: PatchBatch) -> Iterator[tuple[NumberedRows, np.ndarray]]:
    """Each shard's rows of the batch, and where each patch starts among them."""
    for shard in shards:
        offsets = shard.read("offsets", batch.first, batch.first + len(batch.patches.parent) + 1)
        yield kept_rows(shard, offsets[0], offsets[-1]), offsets - offsets[0]


def fit_batch(
    shards: list[Kept], settings: Settings, checkpoints: Checkpoints | None, batch: PatchBatch
) -> FittedBatch:
    """Two passes over the batch's rows: one to draw those that train, one to count them all."""
    patches, options, fit = batch.patches, sizes.map_options(settings), settings.below_root()[2]
    small = patches.rows.sum() <= min(2 * patches.used.sum(), FEW_ROWS * len(patches.rows))
    held = [regrouped(list(_slices(shards, batch)))] if small else []
    sampler = new_sampler(patches)
    for rows, offsets in held or _slices(shards, batch):
        collect(sampler, patches, rows, offsets, settings.seed)
    if fit.algorithm == "ghsom":
        maps = grow_patches(sampler, patches, fit.tau1, options.som)
    else:
        maps = fit_patches(sampler, patches, options, settings.seed)
    tally = Tally(len(maps.x))
    for rows, offsets in held or _slices(shards, batch):
        tally.add(rows, offsets, maps.x, maps.maps)
    fitted = FittedBatch(described(maps, patches.parent, tally), maps.bridges)
    if checkpoints:
        checkpoints.save(batch, fitted)
    return fitted


def _batches(patches: Patches, width: int) -> list[PatchBatch]:
    """The cuts depend on the patches alone, so a run can resume with other jobs or memory."""
    ends = np.cumsum(patches.used)
    size = min(max(BATCH_ROWS, ends[-1] // MOST_BATCHES), max(1, BATCH_CELLS // width))
    cuts = [*np.unique((ends - patches.used) // size, return_index=True)[1].tolist(), len(ends)]
    return [PatchBatch(a, patches.part(a, b)) for a, b in pairwise(cuts)]


def _sorted_rows(training: Training, tree: Tree, todo: list[PatchBatch]) -> list[Kept]:
    """The rows of the batches `todo`, in shards that are each sorted by patch."""
    rows, _, _, workers, scratch = training
    patch = np.full(len(tree.nodes.x) + 1, -1)  # the last is for rows that end above this level
    for first, patches in todo:
        patch[patches.parent] = first + np.arange(len(patches.parent))
    arrays = {"x": tree.nodes.x, "maps": tree.maps, "starts": tree.starts, "patch": patch}
    routes = scratch.keep(arrays | {"count": patch.max(keepdims=True) + 1})
    # A shard is in memory about three times while it is sorted.
    fitting = scratch.room // (6 * workers.count * rows.step * rows.row_bytes)
    wanted = rows.n_blocks * len(todo) // MOST_SLICES
    span = max(1, min(wanted, fitting, 32, rows.n_blocks // (2 * workers.count)))
    spans = [range(at, min(at + span, rows.n_blocks)) for at in range(0, rows.n_blocks, span)]
    task = partial(sort_shard, rows, routes, scratch)
    return list(workers.map(task, spans, f"level-{tree.depth + 1}: sorting rows"))


def _fitted_batches(
    training: Training, tree: Tree, patches: Patches, checkpoints: Checkpoints | None
) -> Generator[FittedBatch, None, None]:
    """Each batch in turn, from its checkpoint or from the workers."""
    batches = _batches(patches, training.rows.width)
    done = checkpoints.load(batches) if checkpoints else {}
    todo = [batch for batch in batches if batch.first not in done]
    shards = _sorted_rows(training, tree, todo) if todo else []
    task = partial(fit_batch, shards, training.settings, checkpoints)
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
) -> Level:
    """Give each patch its map. `on_growth` sees the level's nodes so far, after each batch."""
    first = end = len(tree.nodes.x)
    bridges, level = 0, tree.depth + 1
    with closing(_fitted_batches(training, tree, patches, checkpoints)) as batches:
        for number, (part, bridged) in enumerate(batches):
            if not number:
                nodes = with_room(tree.nodes, int(patches.nodes.sum()), part.y.shape[1])
            nodes.put(end, part)
            end, bridges = end + len(part.x), bridges + bridged
            if on_growth:
                on_growth(nodes.span(first, end, part.y.shape[1]))
    if end > first:
        tree = Tree(nodes.span(0, end), np.append(tree.starts, end))
    how = sizes.map_options(training.settings).som
    return Level(tree, level_facts(tree, level, how, training.power, bridges=bridges))
