"""Send rows down the tree (Algorithm 3, step III) and keep the books of each node."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.grouping import group
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.nearest import bmus, tile

CHUNK = 2048  # rows tiled at a time, to stay in the cache


class Batch(NamedTuple):
    """Training rows with all that travels with them."""

    x: np.ndarray  # (n, d), scaled
    row: np.ndarray  # (n,), the source numbers
    weight: np.ndarray  # (n,), or empty when all are 1
    label: np.ndarray  # (n,), or empty when there are none

    def take(self, order: np.ndarray) -> "Batch":
        return Batch(*(column.take(order, axis=0) if len(column) else column for column in self))

    def part(self, start: int, stop: int) -> "Batch":
        return Batch(*(column[start:stop] for column in self))

    def weights(self) -> np.ndarray:
        return self.weight if len(self.weight) else np.ones(len(self.x))


def stacked(parts: list[Batch]) -> Batch:
    if len(parts) == 1:
        return parts[0]
    return Batch(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def regrouped(parts: list[tuple[Batch, np.ndarray]]) -> tuple[Batch, np.ndarray]:
    """Several parts, each grouped by patch at its offsets, as one. Rows keep their order."""
    if len(parts) == 1:
        return parts[0]
    patch = np.arange(len(parts[0][1]) - 1)
    keys = np.concatenate([np.repeat(patch, np.diff(offsets)) for _, offsets in parts])
    order, offsets = group(keys, len(patch))
    return stacked([rows for rows, _ in parts]).take(order), offsets


def in_blocks(parts: Iterable[Batch], step: int) -> Iterator[Batch]:
    """The same rows, `step` at a time."""
    waiting: list[Batch] = []
    count = 0
    for part in parts:
        while len(part.x) >= step - count:
            yield stacked([*waiting, part.part(0, step - count)])
            part, waiting, count = part.part(step - count, len(part.x)), [], 0
        if len(part.x):
            waiting.append(part)
            count += len(part.x)
    if waiting:
        yield stacked(waiting)


@kernel
def assign(
    x: np.ndarray, offsets: np.ndarray, nodes: np.ndarray, maps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The BMUs, and squared errors, of patch p's rows among `nodes[maps[p]:maps[p + 1]]`.

    Rows of a patch without a map get -1.
    """
    bmu, error = np.empty(len(x), np.int64), np.zeros(len(x), x.dtype)
    for p in range(len(offsets) - 1):
        if maps[p] == maps[p + 1]:
            for i in range(offsets[p], offsets[p + 1]):
                bmu[i] = -1
            continue
        for start in range(offsets[p], offsets[p + 1], CHUNK):
            rows = tile(x[start : min(start + CHUNK, offsets[p + 1])])
            found, squared = bmus(rows, nodes[maps[p] : maps[p + 1]])
            for i in range(rows.n):
                bmu[start + i], error[start + i] = maps[p] + found[i], squared[i]
    return bmu, error


def route(x: np.ndarray, nodes: np.ndarray, maps: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """(depth, n): each row's node at each level of a tree, or -1 below a leaf."""
    path = np.full((len(starts) - 1, len(x)), -1, np.int64)
    path[0] = assign(x, np.array([0, len(x)]), nodes, maps[:2])[0]
    for level in range(1, len(path)):
        first, last = starts[level - 1], starts[level]
        order, offsets = group(path[level - 1] - first, last - first)
        found = assign(x.take(order, axis=0), offsets, nodes, maps[first + 1 : last + 2])[0]
        path[level, order] = found
    return path


@kernel
def _add_rows(
    bmu: np.ndarray, error: np.ndarray, rows: Batch, sums: np.ndarray, example: np.ndarray
) -> None:
    for i in range(len(bmu)):
        j, w = bmu[i], rows.weight[i] if len(rows.weight) else 1.0
        if j >= 0:
            sums[j, 0] += 1
            sums[j, 1] += w
            sums[j, 2] += w * error[i]
            sums[j, 3] += w * np.sqrt(error[i])
            if example[j] < 0 or error[i] < sums[j, 4]:
                sums[j, 4], example[j] = error[i], rows.row[i]


class Tally:
    """Sums over the rows of each node. They are added row by row, however the rows are cut up."""

    def __init__(self, count: int) -> None:
        self.sums = np.zeros((count, 5))  # hits, mass, squared error, error, the example's error
        self.example = np.full(count, -1, np.int64)
        self.pairs: np.ndarray = np.empty(0, np.int64)  # node << 32 | label
        self.votes: np.ndarray = np.empty(0)

    def add(self, rows: Batch, offsets: np.ndarray, nodes: np.ndarray, maps: np.ndarray) -> None:
        bmu, error = assign(rows.x, offsets, nodes, maps)
        _add_rows(bmu, error, rows, self.sums, self.example)
        if len(rows.label):
            counted = (bmu >= 0) & (rows.label >= 0)
            self._vote(bmu[counted] << 32 | rows.label[counted], rows.weights()[counted])

    def _vote(self, pairs: np.ndarray, votes: np.ndarray) -> None:
        self.pairs, where = np.unique(np.append(self.pairs, pairs), return_inverse=True)
        self.votes = np.bincount(where, np.append(self.votes, votes))

    def merge(self, later: "Tally") -> "Tally":
        nearer = (later.example >= 0) & ((self.example < 0) | (later.sums[:, 4] < self.sums[:, 4]))
        self.sums[:, :4] += later.sums[:, :4]
        self.sums[nearer, 4], self.example[nearer] = later.sums[nearer, 4], later.example[nearer]
        self._vote(later.pairs, later.votes)
        return self

    def columns(self, dtype: np.dtype) -> dict[str, np.ndarray]:
        """The statistics of `Nodes`."""
        hits, mass, squared, error, _ = self.sums.T
        label, share = np.full(len(hits), -1, np.int32), np.zeros(len(hits), np.float32)
        if len(self.pairs):
            node = self.pairs >> 32
            order = np.lexsort((-self.votes, node))
            best = order[np.unique(node[order], return_index=True)[1]]
            label[node[best]] = self.pairs[best] & 0xFFFFFFFF
            share[node[best]] = self.votes[best] / np.bincount(node, self.votes)[node[best]]
        safe = np.where(mass > 0, mass, 1.0)
        return {
            "hits": hits.astype(np.int64),
            "mass": mass.copy(),
            "noise": (squared / safe).astype(dtype),
            "mqe": (error / safe).astype(dtype),
            "example": self.example,
            "label": label,
            "share": share,
        }
