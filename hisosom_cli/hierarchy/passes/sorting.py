"""Bring the rows of each patch together. Within a patch they keep their order.

Rows in memory stay where they are, and only their numbers are sorted. Others are copied to scratch
space in sorted shards. Both give the same rows in the same order, and so the same maps.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from hisosom_cli.hierarchy.routing import descend
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.neighbors.grouping import group
from hisosom_cli.streams.rows import NumberedRows, RowSource, stacked
from hisosom_cli.streams.scratch import Kept, Scratch, kept_rows
from hisosom_cli.streams.workers import Workers

MOST_SLICES = 2048  # batches times shards; fewer, larger shards keep it down
MOST_SHARD_BLOCKS = 32
SHARD_COPIES = 6  # a shard is in memory three times while it is sorted, in half of the room


class Slice(NamedTuple):
    """Patch p has the rows `ids[offsets[p]:offsets[p + 1]]` of `rows`."""

    rows: NumberedRows
    ids: np.ndarray
    offsets: np.ndarray
    error: np.ndarray  # for each of `ids`, the squared distance to its patch's node


def one_patch(rows: NumberedRows) -> Slice:
    """All the rows, before any node is known."""
    n = len(rows.x)
    return Slice(rows, np.arange(n), np.array([0, n]), np.zeros(n, rows.x.dtype))


def joined(parts: list[Slice]) -> Slice:
    """Consecutive slices of the same patches, as one."""
    if len(parts) == 1:
        return parts[0]
    patch = np.arange(len(parts[0].offsets) - 1)
    keys = np.concatenate([np.repeat(patch, np.diff(part.offsets)) for part in parts])
    order, offsets = group(keys, len(patch))
    rows = stacked([part.rows.take(part.ids) for part in parts])
    return Slice(rows, order, offsets, np.concatenate([part.error for part in parts])[order])


class Routes(NamedTuple):
    """Where rows in memory have got to. Those of one node are in ascending order."""

    ids: np.ndarray
    node: np.ndarray  # in the tree's last level, or -1
    error: np.ndarray


@dataclass
class RouteCache:
    """The routes that one level leaves for the next, which would otherwise find them again."""

    tree: Tree | None = None
    routes: Routes | None = None

    def keep(self, tree: Tree, parts: list[Routes]) -> None:
        self.tree, self.routes = tree, _concatenated(parts)

    def take(self, tree: Tree) -> Routes | None:
        """Those through `tree`, if they were kept. The cache is emptied."""
        routes, self.tree, self.routes = self.routes if self.tree is tree else None, None, None
        return routes


def _concatenated(parts: list[Routes]) -> Routes:
    return Routes(*map(np.concatenate, zip(*parts, strict=True)))


class Shard(Protocol):
    def slice(self, first: int, count: int) -> Slice:
        """Its rows of `count` consecutive patches."""
        ...

    def discard(self) -> None: ...


class SortedIds(NamedTuple):
    whole: Slice

    def slice(self, first: int, count: int) -> Slice:
        rows, ids, offsets, error = self.whole
        start, stop = offsets[first], offsets[first + count]
        inside = offsets[first : first + count + 1] - start
        return Slice(rows, ids[start:stop], inside, error[start:stop])

    def discard(self) -> None:
        pass


class SortedCopy(NamedTuple):
    kept: Kept

    def slice(self, first: int, count: int) -> Slice:
        offsets = self.kept.read("offsets", first, first + count + 1)
        start, stop = offsets[0], offsets[-1]
        rows, error = kept_rows(self.kept, start, stop), self.kept.read("error", start, stop)
        return Slice(rows, np.arange(stop - start), offsets - start, error)

    def discard(self) -> None:
        self.kept.discard()


def _route_block(rows: RowSource, tree: Tree, index: int) -> Routes:
    path, error = descend(rows.block(index).x, tree.nodes.x, tree.maps, tree.starts)
    return Routes(index * rows.step + np.arange(len(error)), path[-1].copy(), error)


def find_routes(rows: RowSource, tree: Tree, workers: Workers, what: str) -> Routes:
    task = partial(_route_block, rows, tree)
    return _concatenated(list(workers.map(task, range(rows.n_blocks), what)))


def sorted_ids(rows: NumberedRows, routes: Routes, patch: np.ndarray) -> SortedIds:
    """`patch` gives each node's patch, or -1. Its last entry is for the rows without a node."""
    order, offsets = group(patch.take(routes.node), int(patch.max()) + 1)
    return SortedIds(Slice(rows, routes.ids.take(order), offsets, routes.error.take(order)))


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
    """All the rows of the patches, for that many `batches` to read."""
    arrays = {"x": tree.nodes.x, "maps": tree.maps, "starts": tree.starts, "patch": patch}
    kept = scratch.keep(arrays | {"count": patch.max(keepdims=True) + 1})
    fitting = scratch.room // (SHARD_COPIES * workers.count * rows.step * rows.row_bytes)
    wanted, shared = rows.n_blocks * batches // MOST_SLICES, rows.n_blocks // (2 * workers.count)
    span = max(1, min(wanted, fitting, shared, MOST_SHARD_BLOCKS))
    spans = [range(at, min(at + span, rows.n_blocks)) for at in range(0, rows.n_blocks, span)]
    task = partial(sort_shard, rows, kept, scratch)
    return list(workers.map(task, spans, f"level-{tree.depth + 1}: sorting rows"))
