"""Read one shard into scratch space: drop its empty rows, code its texts, find its ranges.

Nothing that is found here depends on how the rows are cut into shards or blocks.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.neighbors.arrays import column_ranges
from hisosom_cli.preprocess.cells import (
    RowArray,
    dense,
    is_sparse,
    lengths,
    nothing_known,
    read_only,
)
from hisosom_cli.preprocess.missing import without_codes
from hisosom_cli.preprocess.reading.names import EARLY_CHECK, check_categories, check_labels
from hisosom_cli.streams.rows import BLOCKS_A_TASK, InputBlock, Shards, block_rows
from hisosom_cli.streams.scratch import Kept, Scratch
from hisosom_cli.streams.workers import Threads


class ReadOptions(NamedTuple):
    """The options of the first pass."""

    where: str  # names the data in messages
    missing: Sequence[float]
    sparse: bool  # keep sparse rows sparse
    need_direction: bool  # drop rows of zeros, which have no cosine with anything
    ids: bool
    threads: int  # that share a very long block


class StoredBlock(NamedTuple):
    """One block of a shard, in scratch space.

    `kept` has `x`, or `data`, `indices` and `indptr`; `row`, the places in the block of the rows
    that are left; `weight` and `label`; and for all rows `id_text` and `id_end`. Any but the cells
    is empty if it would say nothing. Labels and categories have the shard's own codes.
    """

    kept: Kept
    shard: int
    read: int
    rows: int
    cells: int
    id_bytes: int


def _sparse_ranges(x: RowArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `column_ranges` of sparse rows, in which a cell that is not stored is 0."""
    has_zero = np.bincount(x.indices, minlength=x.shape[1]) < x.shape[0]
    low = np.where(has_zero, 0, np.inf).astype(x.dtype)
    high, known = -low, ~np.isnan(x.data)
    cells = (x.indices, x.data) if known.all() else (x.indices[known], x.data[known])
    np.minimum.at(low, *cells)
    np.maximum.at(high, *cells)
    return low, high


def _ranges(x: RowArray, threads: int) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    """Give the `column_ranges` of parts of the rows."""
    if is_sparse(x):
        return [_sparse_ranges(x)]
    step = BLOCKS_A_TASK * block_rows(x.shape[1])
    return Threads(threads).map(column_ranges, np.split(read_only(x), range(step, len(x), step)))


def _encode_texts(texts: np.ndarray, codes: defaultdict[str, int]) -> np.ndarray:
    """Return each text's code, and give a new text the next one."""
    return np.fromiter(map(codes.__getitem__, texts), np.int32, len(texts))


def _id_arrays(ids: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return the ids' UTF-8 end to end, and where each ends."""
    texts = [] if ids is None else ids.tolist()
    joined = "".join(texts)
    parts = texts if joined.isascii() else (text.encode(errors="replace") for text in texts)
    ends = np.fromiter(map(len, parts), np.int64, len(texts)).cumsum()
    return {"id_text": np.frombuffer(joined.encode(errors="replace"), np.uint8), "id_end": ends}


class ShardSummary:
    """What is known of one shard once it is read. It holds no rows."""

    def __init__(self, width: int) -> None:
        self.pieces: list[StoredBlock] = []
        self.low, self.high = np.full(width, np.inf), np.full(width, -np.inf)
        self.dropped: Counter[str] = Counter()
        self.texts: list[list[str]] = []  # by code: the labels, then each column's categories
        self.plain_text = self.labelled = self.weighted = False

    def usable(self, x: RowArray, weight: np.ndarray, need_direction: bool) -> np.ndarray:
        """Tell which rows can be trained on, and count the others by their reason."""
        reasons = {"empty": nothing_known(x)}
        if len(weight):
            reasons["weightless"] = weight == 0
        if need_direction:
            reasons["zero"] = lengths(x) == 0
        usable = np.ones(x.shape[0], bool)
        for reason, rows in reasons.items():
            self.dropped[reason] += int(np.count_nonzero(rows & usable))
            usable &= ~rows
        return usable


def _parts(block: InputBlock, sparse: bool) -> Iterator[tuple[slice, RowArray]]:
    """Yield a block's rows. Sparse ones that are to become dense do so a few at a time."""
    if sparse or not is_sparse(block.x):
        yield slice(None), block.x
        return
    step = block_rows(block.x.shape[1])
    for start in range(0, block.x.shape[0], step):
        yield slice(start, start + step), dense(block.x[start : start + step])


class _ShardReader:
    """Stores the blocks of one shard, and keeps its summary and its codes for texts."""

    def __init__(self, schema: Schema, how: ReadOptions, scratch: Scratch, shard: int) -> None:
        self.schema, self.how, self.scratch, self.shard = schema, how, scratch, shard
        self.census = ShardSummary(len(schema.names))
        self.columns = [schema.names.index(name) for name in schema.categorical]
        self.codes = [defaultdict(count(1).__next__, {"": 0}) for _ in range(1 + len(self.columns))]

    def _with_categories(self, x: np.ndarray, categories: list[np.ndarray]) -> np.ndarray:
        """Return the rows with the categories' codes in their columns."""
        x = x.copy()
        for column, texts, codes in zip(self.columns, categories, self.codes[1:], strict=True):
            coded = _encode_texts(texts, codes)
            x[:, column] = np.where(coded, coded, np.nan)
            if len(codes) > EARLY_CHECK:
                check_categories(self.schema.names[column], len(codes), self.how.where)
        return x

    def _labels(self, texts: np.ndarray) -> np.ndarray:
        """Return the labels' codes, and refuse measurements without reading them all."""
        codes, before = self.codes[0], len(self.codes[0])
        coded = _encode_texts(texts, codes)
        if before <= EARLY_CHECK < len(codes):
            check_labels(list(codes)[1:], None, self.schema, self.how.where)
        return coded

    def add(self, block: InputBlock, part: slice, x: RowArray) -> None:
        """Store the usable rows of `x`, which is this `part` of the block."""
        census, how, read = self.census, self.how, x.shape[0]
        x = without_codes(x, how.missing)
        if self.columns:
            x = self._with_categories(x, [texts[part] for texts in block.categories])
        weight = np.empty(0) if block.weight is None else block.weight[part]
        label = np.empty(0, object) if block.label is None else block.label[part]
        row = np.empty(0, np.int64)
        census.plain_text |= block.plain_text
        census.labelled, census.weighted = block.label is not None, block.weight is not None
        if not (usable := census.usable(x, weight, how.need_direction)).all():
            row = np.flatnonzero(usable)
            x, weight, label = (own[row] if own.shape[0] else own for own in (x, weight, label))
        for low, high in _ranges(x, how.threads):
            census.low, census.high = np.minimum(census.low, low), np.maximum(census.high, high)
        arrays = (
            {"data": x.data, "indices": x.indices, "indptr": x.indptr} if how.sparse else {"x": x}
        )
        arrays |= {"row": row, "weight": weight, "label": self._labels(label)}
        arrays |= _id_arrays(block.id[part] if how.ids and block.id is not None else None)
        sizes = read, x.shape[0], x.size, len(arrays["id_text"])
        census.pieces.append(StoredBlock(self.scratch.keep(arrays), self.shard, *sizes))


def read_shard(shards: Shards, how: ReadOptions, scratch: Scratch, index: int) -> ShardSummary:
    """Read one shard into scratch space, and return its summary."""
    reader = _ShardReader(shards.schema, how, scratch, index)
    for block in shards.blocks(index):
        for part, x in _parts(block, how.sparse):
            reader.add(block, part, x)
    reader.census.texts = [list(codes) for codes in reader.codes]
    return reader.census
