"""Bring the rows of each patch together. Within a patch they keep their order.

Rows in memory stay where they are, and only their numbers are sorted. Others are copied to scratch
space in sorted shards. Both give the same rows in the same order, and so the same maps.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from hisosom_cli.hierarchy.routing import descend
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.neighbors.arrays import SCALED, Scale, group, offsets_of
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.streams.rows import ArrayRows, NumberedRows, RowSource, stacked
from hisosom_cli.streams.scratch import Kept, Scratch, kept_rows
from hisosom_cli.streams.workers import Workers

MOST_SLICES = 2048  # batches times shards; fewer, larger shards keep it down
# This bounds the memory of one task, and the work that is lost if it fails.
MOST_SHARD_BLOCKS = 32
SHARD_COPIES = 6  # a shard is in memory three times while it is sorted, in half of the room


class PatchRows(NamedTuple):
    """Patch p has the rows `ids[offsets[p]:offsets[p + 1]]` of `rows`."""

    rows: NumberedRows
    ids: np.ndarray
    offsets: np.ndarray
    error: np.ndarray  # for each of `ids`, the squared distance to its patch's node
    scale: Scale = SCALED  # which `rows.x` still lacks


def one_patch(rows: NumberedRows) -> PatchRows:
    """Treat all the rows as one patch, before any node is known."""
    n = len(rows.x)
    return PatchRows(rows, np.arange(n), np.array([0, n]), np.zeros(n, rows.x.dtype))


def join_patch_rows(parts: list[PatchRows]) -> PatchRows:
    """Join consecutive parts of the same patches into one."""
    if len(parts) == 1:
        return parts[0]
    patch = np.arange(len(parts[0].offsets) - 1)
    keys = np.concatenate([np.repeat(patch, np.diff(part.offsets)) for part in parts])
    order, offsets = group(keys, len(patch))
    rows = stacked([part.rows.take(part.ids) for part in parts])
    return PatchRows(rows, order, offsets, np.concatenate([part.error for part in parts])[order])


class Routes(NamedTuple):
    """The nodes that rows in memory have reached. One node's rows are in ascending order."""

    ids: np.ndarray
    node: np.ndarray  # in the tree's last level, or -1
    error: np.ndarray


@dataclass
class RouteCache:
    """The routes that one level leaves for the next, which would otherwise find them again."""

    tree: Tree | None = None
    parts: list[Routes] = field(default_factory=list)

    def keep(self, tree: Tree, parts: list[Routes]) -> None:
        """Remember the routes through `tree`."""
        self.tree, self.parts = tree, parts

    def take(self, tree: Tree) -> list[Routes]:
        """Return the routes through `tree` if they were kept, and empty the cache."""
        parts, self.tree, self.parts = self.parts if self.tree is tree else [], None, []
        return parts


class SortedShard(Protocol):
    """Some of the training rows, sorted by patch."""

    def slice(self, first: int, count: int) -> PatchRows:
        """Return the shard's rows of `count` consecutive patches."""
        ...

    def discard(self) -> None: ...


class SortedIds(NamedTuple):
    """A shard of rows that stay in memory, of which only the numbers are sorted."""

    whole: PatchRows

    def slice(self, first: int, count: int) -> PatchRows:
        rows, ids, offsets, error, scale = self.whole
        start, stop = offsets[first], offsets[first + count]
        inside = offsets[first : first + count + 1] - start
        return PatchRows(rows, ids[start:stop], inside, error[start:stop], scale)

    def discard(self) -> None:
        pass


class SortedCopy(NamedTuple):
    """A shard of rows that were copied to scratch space in sorted order."""

    kept: Kept

    def slice(self, first: int, count: int) -> PatchRows:
        offsets = self.kept.read("offsets", first, first + count + 1)
        start, stop = offsets[0], offsets[-1]
        rows, error = kept_rows(self.kept, start, stop), self.kept.read("error", start, stop)
        return PatchRows(rows, np.arange(stop - start), offsets - start, error)

    def discard(self) -> None:
        self.kept.discard()


def _route_block(rows: RowSource, tree: Tree, index: int) -> Routes:
    """Send one block of rows down the tree."""
    path, error = descend(rows.block(index).x, tree.nodes.x, tree.maps, tree.starts)
    return Routes(index * rows.step + np.arange(len(error)), path[-1].copy(), error)


def find_routes(rows: RowSource, tree: Tree, workers: Workers, what: str) -> list[Routes]:
    """Send all rows down the tree. `what` names the pass in the progress report."""
    return list(workers.map(partial(_route_block, rows, tree), range(rows.n_blocks), what))


@kernel
def _count(routes: Routes, patch: np.ndarray, counts: np.ndarray) -> None:
    """Add the number of each patch's rows to `counts`."""
    for node in routes.node:
        if patch[node] >= 0:
            counts[patch[node]] += 1


@kernel
def _place_rows(
    routes: Routes, patch: np.ndarray, places: np.ndarray, ids: np.ndarray, error: np.ndarray
) -> None:
    """Put each row at its patch's place in `ids` and `error`, and move that place on."""
    for i in range(len(routes.node)):
        p = patch[routes.node[i]]
        if p >= 0:
            at = np.uint64(places[p])
            ids[at], error[at] = routes.ids[i], routes.error[i]
            places[p] += 1


def sorted_ids(rows: ArrayRows, parts: list[Routes], patch: np.ndarray) -> SortedIds:
    """Sort the rows' numbers by patch, by counting.

    `patch` gives each node's patch, or -1. Its last entry is for the rows without a node.
    """
    counts = np.zeros(patch.max() + 1, np.int64)
    for part in parts:
        _count(part, patch, counts)
    offsets, places = offsets_of(counts), counts.cumsum() - counts
    ids, error = np.empty(offsets[-1], np.int64), np.empty(offsets[-1], parts[0].error.dtype)
    for part in parts:
        _place_rows(part, patch, places, ids, error)
    return SortedIds(PatchRows(rows.whole, ids, offsets, error, rows.scale))


def sort_shard(rows: RowSource, tree: Kept, scratch: Scratch, blocks: range) -> SortedCopy:
    """Route some blocks down the tree, and keep their rows by patch."""
    x, maps, starts, patch, count = map(tree.read, ("x", "maps", "starts", "patch", "count"))
    parts = [rows.block(index) for index in blocks]
    paths, errors = zip(*(descend(part.x, x, maps, starts) for part in parts), strict=True)
    order, offsets = group(np.concatenate([patch[path[-1]] for path in paths]), int(count[0]))
    parts = [stacked(parts)]
    extra = {"offsets": offsets, "error": np.concatenate(errors)[order]}
    return SortedCopy(scratch.keep(extra | parts[0].take(order)._asdict()))


def sorted_copies(
    rows: RowSource, tree: Tree, patch: np.ndarray, batches: int, workers: Workers, scratch: Scratch
) -> list[SortedCopy]:
    """Copy the patches' rows to sorted shards, sized for that many `batches` to read."""
    arrays = {"x": tree.nodes.x, "maps": tree.maps, "starts": tree.starts, "patch": patch}
    kept = scratch.keep(arrays | {"count": patch.max(keepdims=True) + 1})
    fitting = scratch.room // (SHARD_COPIES * workers.count * rows.step * rows.row_bytes)
    wanted, shared = rows.n_blocks * batches // MOST_SLICES, rows.n_blocks // (2 * workers.count)
    span = max(1, min(wanted, fitting, shared, MOST_SHARD_BLOCKS))
    spans = [range(at, min(at + span, rows.n_blocks)) for at in range(0, rows.n_blocks, span)]
    task = partial(sort_shard, rows, kept, scratch)
    return list(workers.map(task, spans, f"level-{tree.depth + 1}: sorting rows"))
