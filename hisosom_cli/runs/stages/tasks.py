"""The work that threads and Dask workers share out. Each task can be repeated without harm."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hisosom_cli.hierarchy.ghsom import grow_patches
from hisosom_cli.hierarchy.patches import Patches, Recipe, collect, fit_patches, new_sampler
from hisosom_cli.hierarchy.refine import described
from hisosom_cli.hierarchy.routing import Batch, Tally, regrouped, route, stacked
from hisosom_cli.neighbors.grouping import group
from hisosom_cli.hierarchy.tree import Nodes
from hisosom_cli.io.model_file import Packing, unpacked
from hisosom_cli.io.rows import PreparedRows
from hisosom_cli.io.scratch import Shards, Stash, load_arrays, save_arrays

FEW_ROWS = 512


class Work(NamedTuple):
    """A batch of patches, and where it starts among those of its level."""

    first: int
    patches: Patches
    checkpoint: Path


class Done(NamedTuple):
    nodes: Nodes
    bridges: int


class LevelJob(NamedTuple):
    rows: PreparedRows
    tree: Stash  # x, maps, starts, and each node's patch or -1, with a last -1 for rows without one
    n_patches: int
    shards: Shards
    blocks_per_shard: int
    recipe: Recipe
    tau1: float | None  # set for GHSOM
    seed: int
    packing: Packing

    @property
    def n_shards(self) -> int:
        return -(-self.rows.n_blocks // self.blocks_per_shard)


def tally_block(rows: PreparedRows, nodes: np.ndarray, index: int) -> Tally:
    block, tally = rows.block(index), Tally(len(nodes))
    tally.add(block, np.array([0, len(block.x)]), nodes, np.array([0, len(nodes)]))
    return tally


def sort_shard(job: LevelJob, index: int) -> None:
    """Route some blocks down the tree, and keep their rows by patch."""
    tree, span = job.tree, job.blocks_per_shard
    indices = range(job.rows.n_blocks)[index * span : (index + 1) * span]
    blocks = [job.rows.block(at) for at in indices]
    reached = (route(block.x, tree["x"], tree["maps"], tree["starts"])[-1] for block in blocks)
    order, offsets = group(np.concatenate([tree["patch"][at] for at in reached]), job.n_patches)
    blocks = [stacked(blocks)]
    job.shards.put(index, blocks[0].take(order), offsets)


def _slices(job: LevelJob, first: int, last: int) -> Iterator[tuple[Batch, np.ndarray]]:
    return (job.shards.get(shard, first, last) for shard in range(job.n_shards))


def fit_batch(job: LevelJob, work: Work) -> Done:
    """Two passes over the batch's rows: one to draw those that train, one to count them all."""
    patches, span = work.patches, (work.first, work.first + len(work.patches.parent))
    # Small patches have too few rows in each shard to fill a tile, and all fit in memory.
    small = patches.rows.sum() <= min(2 * patches.used.sum(), FEW_ROWS * len(patches.rows))
    held = [regrouped(list(_slices(job, *span)))] if small else []
    sampler = new_sampler(patches)
    for rows, offsets in held or _slices(job, *span):
        collect(sampler, patches, rows, offsets, job.seed)
    if job.tau1 is None:
        fitted = fit_patches(sampler, patches, job.recipe, job.seed)
    else:
        fitted = grow_patches(sampler, patches, job.tau1, job.recipe.training)
    tally = Tally(len(fitted.x))
    for rows, offsets in held or _slices(job, *span):
        tally.add(rows, offsets, fitted.x, fitted.maps)
    done = Done(described(fitted, patches.parent, tally), fitted.bridges)
    save_arrays(work.checkpoint, job.packing.packed(done.nodes) | {"bridges": done.bridges})
    return done


def resumed(work: Work) -> Done | None:
    """What an earlier call finished, if its checkpoint is sound."""
    arrays = load_arrays(work.checkpoint)
    if arrays is None:
        return None
    bridges = int(arrays.pop("bridges"))
    return Done(unpacked(arrays), bridges)
