"""Draw the rows that train a map, by importance. This is not in the paper.

Every row has the same least chance. One with much weight, or much weighted error, has more, and its
weight in the sample is lowered to match. So the sample's error is an unbiased estimate of all the
rows', and heavy rows, far groups and tails are not missed.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from hisosom_cli.errors import DamagedError
from hisosom_cli.hierarchy.passes.sorting import PatchRows, one_patch
from hisosom_cli.hierarchy.patches import Patches, PatchSamples
from hisosom_cli.hierarchy.routing import assign
from hisosom_cli.hierarchy.tree import Nodes
from hisosom_cli.neighbors.arrays import SCALED, Scale, first_numbers, group, take_scaled
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.random import mix, pick, uniform
from hisosom_cli.streams.rows import NumberedRows, RowSource, stacked
from hisosom_cli.streams.workers import Workers

USUAL_ERROR = 2.0  # up to this many times the mean error, a row has no greater chance
TAIL_ROWS = 2  # once the root has shown a heavy tail, error gives this many times the chance
NODE_SHARE = 0.125  # of an even share, for any root node: keeps rare rows that have one already
WEIGHT_SHARE = 0.2  # of the graph's sample that is set aside for heavy rows
# A row about as near to two nodes may go the other way on another CPU or release, but few do.
STRAY_ROWS, STRAY_SHARE = 8, 0.05


class Chances(NamedTuple):
    """Three terms for each patch. A row's chance is the greatest of them, and at most 1."""

    least: np.ndarray
    per_weight: np.ndarray
    per_error: np.ndarray  # times the row's weight and its squared error
    key: np.ndarray  # sets the patch's random numbers apart


def _per_error(size: np.ndarray | int, error: np.ndarray) -> np.ndarray:
    """Return the chance per unit of weighted error, for a sample of `size` and a total `error`."""
    return size / (USUAL_ERROR * np.where(error > 0, error, np.inf))


@kernel
def draw(
    part: PatchRows, chances: Chances, progress: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw rows, and return their ids, their weights, and where each patch starts among them.

    The chances are laid end to end, and one point falls at random in each unit of length.
    `progress` (patches, 2) has the length and the points so far, so that slices can follow on.
    """
    rows, ids, offsets, error, _ = part
    picks, weight = np.empty(len(ids), np.int64), np.empty(len(ids))
    starts, count = np.zeros(len(offsets), np.int64), 0
    for p in range(len(offsets) - 1):
        own_seed, length, point = (
            mix(seed, -chances.key[p] - 2),
            progress[p, 0],
            int(progress[p, 1]),
        )
        least, per_weight, per_error = chances.least[p], chances.per_weight[p], chances.per_error[p]
        target = point + uniform(own_seed, point)
        for i in range(np.uint64(offsets[p]), np.uint64(offsets[p + 1])):
            w = rows.weight[ids[i]] if len(rows.weight) else 1.0
            chance, times = min(1.0, max(least, w * max(per_weight, per_error * error[i]))), 1
            if chance < 1:
                length, times = length + chance, 0
                while target < length:
                    point, times = point + 1, times + 1
                    target = point + uniform(own_seed, point)
            picks[count], weight[count] = ids[i], w * times * least / chance
            count += times > 0
        progress[p, 0], progress[p, 1], starts[p + 1] = length, point, count
    return picks[:count], weight[:count], starts


@kernel
def shuffle_patches(
    x: np.ndarray,
    ids: np.ndarray,
    weight: np.ndarray,
    offsets: np.ndarray,
    key: np.ndarray,
    seed: int,
    scale: Scale,
) -> PatchSamples:
    """Copy the rows `x[ids]` with their weights, each patch's in a random order."""
    order = first_numbers(len(ids))
    for p in range(len(offsets) - 1):
        own_seed, start = mix(seed + 1, -key[p] - 2), offsets[p]
        for i in range(1, offsets[p + 1] - start):
            other = np.uint64(start + int(uniform(own_seed, i) * (i + 1)))
            order[start + i], order[other] = order[other], start + i
    moved = np.empty(len(ids))
    for i in range(len(ids)):
        moved[i], order[i] = weight[order[i]], ids[order[i]]
    return PatchSamples(take_scaled(x, order, scale), moved, offsets)


def _check_counts(patches: Patches, seen: np.ndarray) -> None:
    """Refuse patches that get far more or fewer rows than their nodes were made from."""
    wrong = np.flatnonzero(np.abs(seen - patches.rows) > STRAY_ROWS + STRAY_SHARE * patches.rows)
    if len(wrong):
        p = wrong[0]
        raise DamagedError(
            f"Node {patches.parent[p]} was made from {patches.rows[p]:,} rows, but {seen[p]:,} "
            "reach it now, so the levels above do not belong to these rows. Train them again."
        )


def collect(
    parts: Iterable[PatchRows], patches: Patches, by_error: bool, seed: int
) -> PatchSamples:
    """Draw and shuffle each patch's sample, of about `patches.used` rows."""
    count, size = len(patches.parent), patches.used
    per_error = _per_error(size, patches.mass * patches.noise * by_error)
    chances = Chances(size / patches.rows, size / patches.mass, per_error, patches.parent)
    progress, seen = np.zeros((count, 2)), np.zeros(count, np.int64)
    drawn: list[tuple[np.ndarray, ...]] = []
    for part in parts:
        if drawn:  # copy the last slice's few rows, so that the rest of it can be let go
            x, ids, weight, offsets = drawn.pop()
            drawn.append((x.take(ids, axis=0), ids, weight, offsets))
        drawn.append((part.rows.x, *draw(part, chances, progress, seed)))
        seen += np.diff(part.offsets)
    _check_counts(patches, seen)
    x, ids, weight, offsets = drawn[-1]
    if len(drawn) > 1:
        x = np.concatenate([*(found[0] for found in drawn[:-1]), x.take(ids, axis=0)])
        keys = np.concatenate([np.repeat(np.arange(count), np.diff(found[3])) for found in drawn])
        ids, offsets = group(keys, count)
        weight = np.concatenate([found[2] for found in drawn])[ids]
    return shuffle_patches(x, ids, weight, offsets, patches.parent, seed, part.scale)


def even_sample(rows: RowSource, size: int, workers: Workers, seed: int) -> NumberedRows:
    """Draw at most `size` rows, spread evenly through the source."""
    return rows.gather(pick(rows.count, size, seed), workers)


def _draw_from_block(
    rows: RowSource, nodes: np.ndarray | None, chances: Chances, seed: int, index: int
) -> NumberedRows:
    """Draw from one block. With `nodes`, the rows of each node count as a patch."""
    part = one_patch(rows.block(index))
    if nodes is not None:
        found = assign(
            part.rows.x, part.ids, part.offsets, nodes, np.array([0, len(nodes)]), SCALED
        )
        order, offsets = group(found.node, len(nodes))
        part = PatchRows(part.rows, order, offsets, found.error[order])
    own = chances._replace(key=index * len(chances.key) + chances.key)
    picks, weight, _ = draw(part, own, np.zeros((len(own.key), 2)), seed)
    return part.rows.take(picks)._replace(weight=weight)


def _draw_from_all(
    rows: RowSource, nodes: np.ndarray | None, chances: Chances, workers: Workers, seed: int
) -> NumberedRows:
    """Draw from every block on the workers. The sample has at least one row."""
    task = partial(_draw_from_block, rows, nodes, chances, seed)
    parts = workers.map(task, range(rows.n_blocks), "sampling rows")
    return stacked([part for part in parts if len(part.x)] or [rows.block(0).part(0, 1)])


def _block_weight(rows: RowSource, index: int) -> float:
    """Return the total weight of a block's rows."""
    return float(rows.block(index).weights().sum())


def sample_by_weight(rows: RowSource, size: int, workers: Workers, seed: int) -> NumberedRows:
    """Draw as `even_sample` does, but do not miss the heavy ones among weighted rows."""
    even = even_sample(rows, size, workers, seed)
    if not len(even.weight) or size >= rows.count:
        return even
    mass = sum(workers.map(partial(_block_weight, rows), range(rows.n_blocks), "weighing rows"))
    terms = (1 - WEIGHT_SHARE) * size / rows.count, WEIGHT_SHARE * size / mass, 0.0, 0
    chances = Chances(*(np.array([term]) for term in terms))
    drawn = _draw_from_all(rows, None, chances, workers, seed)
    return drawn.take(pick(len(drawn.x), size, seed))


def sample_by_error(
    rows: RowSource, root: Nodes, size: int, workers: Workers, seed: int
) -> NumberedRows:
    """Draw rows by their weight, and by their error on a tallied `root` map.

    It has about `size` rows if these are even, and up to 3.2 times as many if not.
    """
    every = np.ones(len(root.x))
    rare = NODE_SHARE * size / len(root.x) / np.where(root.mass > 0, root.mass, np.inf)
    per_weight = np.maximum(size / root.mass.sum(), rare)
    per_error = _per_error(TAIL_ROWS * size, every * (root.mass @ root.noise))
    chances = Chances(every * size / rows.count, per_weight, per_error, np.arange(len(root.x)))
    return _draw_from_all(rows, root.x, chances, workers, seed)
