"""The training rows in the user's units, in scratch space, as one table that any worker can read.

Sums run over blocks at fixed positions in this table, and are added in a fixed order. So they do
not depend on the shards, the workers or where the rows are kept.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.neighbors.arrays import offsets_of
from hisosom_cli.preprocess.cells import RowArray, is_sparse
from hisosom_cli.preprocess.reading.census import ShardSummary, StoredBlock
from hisosom_cli.preprocess.reading.names import ValueNames
from hisosom_cli.streams.rows import BLOCKS_A_TASK, NumberedRows, block_rows, stacked
from hisosom_cli.streams.workers import Workers

Sum = TypeVar("Sum")
SINGLY = 1 << 16  # rows this many cells apart are read one by one, without those between


def _stack_rows(parts: list[NumberedRows]) -> NumberedRows:
    """Put dense or sparse rows end to end."""
    if len(parts) == 1 or not is_sparse(parts[0].x):
        return stacked(parts)
    from scipy.sparse import vstack

    rest = (np.concatenate(column) for column in list(zip(*parts, strict=True))[1:])
    return NumberedRows(vstack([part.x for part in parts], "csr"), *rest)


class RawRows:
    """The stored rows as one table. Positions count the training and held-out rows from 0."""

    def __init__(
        self,
        schema: Schema,
        shards: Sequence[ShardSummary],
        names: Sequence[ValueNames],
        sparse: bool,
    ) -> None:
        """Join the shards. `names` has the labels', then those of each categorical column."""
        self.schema, self.width, self.sparse = schema, len(schema.names), sparse
        self.pieces: list[StoredBlock] = [piece for shard in shards for piece in shard.pieces]
        self.starts = offsets_of([piece.rows for piece in self.pieces])
        self.source_starts = offsets_of([piece.read for piece in self.pieces])
        self.id_starts = offsets_of([piece.id_bytes for piece in self.pieces])
        self.count, self.read = int(self.starts[-1]), int(self.source_starts[-1])
        self.labelled = any(shard.labelled for shard in shards)
        self.weighted = any(shard.weighted for shard in shards)
        self.held_out = np.empty(0, np.int64)  # ascending positions
        cells = sum(piece.cells for piece in self.pieces)
        # Each category becomes a column, and the blocks must be short enough for those too.
        coded = sum(len(own.names) for own in names[1:])
        self.row_cells = max(1, -(-cells // max(1, self.count))) + coded
        self.step = block_rows(self.row_cells)
        self._label_codes = names[0].recoded
        self._category_codes = {
            schema.names.index(column): [np.where(code < 0, np.nan, code) for code in own.recoded]
            for column, own in zip(schema.categorical, names[1:], strict=True)
        }

    def _cells(self, piece: StoredBlock, start: int, stop: int) -> RowArray:
        """Read the cells of the rows `start:stop` of one piece."""
        if not self.sparse:
            return piece.kept.read("x", start, stop)
        from scipy.sparse import csr_array

        indptr = piece.kept.read("indptr", start, stop + 1)
        cells = (piece.kept.read(name, indptr[0], indptr[-1]) for name in ("data", "indices"))
        return csr_array((*cells, indptr - indptr[0]), shape=(stop - start, self.width))

    def _part(self, at: int, places: np.ndarray) -> NumberedRows:
        """Read the rows at ascending `places` of one piece, with the codes of the whole table."""
        piece, start, stop = self.pieces[at], int(places[0]), int(places[-1]) + 1
        row, weight, label = (piece.kept.read(n, start, stop) for n in ("row", "weight", "label"))
        row = row if len(row) else np.arange(start, stop)
        rows = NumberedRows(self._cells(piece, start, stop), row, weight, label)
        if len(chosen := places - start) < stop - start:
            x = rows.x[chosen] if self.sparse else rows.x.take(chosen, axis=0)
            rows = rows._replace(x=np.empty(0)).take(chosen)._replace(x=x)
        x = rows.x.copy() if self._category_codes else rows.x
        for column, codes in self._category_codes.items():
            x[:, column] = codes[piece.shard][np.nan_to_num(x[:, column]).astype(np.int64)]
        label = self._label_codes[piece.shard][rows.label]
        return NumberedRows(x, rows.row + self.source_starts[at], rows.weight, label)

    def take(self, positions: np.ndarray) -> NumberedRows:
        """Read the rows at one or more ascending positions. The caller must not change them."""
        bounds = np.searchsorted(positions, self.starts)
        parts: list[NumberedRows] = []
        for at in np.flatnonzero(np.diff(bounds)).tolist():
            inside = positions[bounds[at] : bounds[at + 1]] - self.starts[at]
            if inside[-1] - inside[0] >= len(inside) * max(1, SINGLY / self.row_cells):
                parts += (self._part(at, one) for one in inside[:, None])
            else:
                parts.append(self._part(at, inside))
        return _stack_rows(parts)

    def gather(self, positions: np.ndarray, workers: Workers) -> NumberedRows:
        """Read rows as `take` does, on the workers."""
        cuts = np.flatnonzero(np.diff(positions // (self.step * BLOCKS_A_TASK))) + 1
        return _stack_rows(list(workers.map(self.take, np.split(positions, cuts))))

    def _blocks(self, start: int) -> Iterator[tuple[NumberedRows, np.ndarray]]:
        """Yield one task's blocks, each with its weights, which are 0 for held-out rows."""
        for first in range(start, min(self.count, start + self.step * BLOCKS_A_TASK), self.step):
            last = min(self.count, first + self.step)
            rows = self.take(np.arange(first, last))
            weight = rows.weight.copy() if self.weighted else np.ones(last - first)
            weight[self.held_between(first, last) - first] = 0
            yield rows, weight

    def held_between(self, start: int, stop: int) -> np.ndarray:
        """Return the positions of the held-out rows from `start` up to `stop`."""
        return self.held_out[slice(*np.searchsorted(self.held_out, (start, stop)))]

    def _task(
        self,
        measure: Callable[[NumberedRows, np.ndarray], Sum],
        merge: Callable[[Sum, Sum], Sum],
        start: int,
    ) -> Sum:
        """Measure and merge the blocks of the task that begins at `start`."""
        with np.errstate(all="ignore"):  # the caller checks what it gets
            return reduce(merge, (measure(*block) for block in self._blocks(start)))

    def total(
        self,
        measure: Callable[[NumberedRows, np.ndarray], Sum],
        merge: Callable[[Sum, Sum], Sum],
        workers: Workers,
        what: str,
    ) -> Sum:
        """Make one pass: `measure` each block with its weights, and `merge` the results."""
        starts = range(0, self.count, self.step * BLOCKS_A_TASK)
        with np.errstate(all="ignore"):
            return reduce(merge, workers.map(partial(self._task, measure, merge), starts, what))

    def ids(self, at: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the UTF-8 of one piece's ids, and where each ends among those of all rows."""
        kept = self.pieces[at].kept
        return kept.read("id_text"), kept.read("id_end") + self.id_starts[at]

    def discard(self, pieces: range) -> None:
        """Free the scratch space of these pieces."""
        for at in pieces:
            self.pieces[at].kept.discard()
