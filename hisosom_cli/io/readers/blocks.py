"""A plan for reading shards as one table: it checks their chunks, and hands them out as blocks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.columns.labels import NO_VALUE
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers import cells
from hisosom_cli.io.readers.files import folder_values, refusal
from hisosom_cli.io.readers.formats import matching_paths, open_table, shard_files
from hisosom_cli.io.readers.frames import side_by_side
from hisosom_cli.io.readers.match import Positions, Rules, line_up
from hisosom_cli.io.readers.table import (
    BLOCK_BYTES,
    BLOCK_CELLS,
    Chunk,
    Hints,
    Request,
    Table,
    no_rows,
)
from hisosom_cli.io.readers.types import Block, Source
from hisosom_cli.streams.workers import Threads

_WATCHED_CELLS = 16  # of a column in each chunk
_FEWEST_WATCHED = 20  # numbers that overturn the guess that a column is text


class OpenShard(list[tuple[Table, ExitStack]]):
    """The first shard, left open for its first reading.

    A pipe cannot be opened twice, and a workbook is slow to. A pickled copy is empty, so another
    process opens the file itself.
    """

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return OpenShard, ()

    def __del__(self) -> None:
        for _, stack in self:
            stack.close()


def list_shards(source: Source) -> tuple[list[Path], frozenset[str]]:
    """List the files to open, and the columns that folders such as year=2020 give them.

    Those are the folders below one that was named, and those that all of several paths have.
    """
    if source.in_memory is not None:
        return list(source.paths), frozenset()
    named, files = matching_paths(source.paths), shard_files(source.paths)
    above = [set(folder_values(path if path.is_dir() else path.parent)) for path in named]
    inside = {key for file in files for key in folder_values(file.parent)} - set().union(*above)
    return files, frozenset(inside | (set.intersection(*above) if len(named) > 1 else set()))


def numeric_columns(schema: Schema, positions: Positions) -> dict[int, int]:
    """Map the index of each numeric column of the schema to its position, if the file has it."""
    categorical = set(schema.categorical)
    pairs = enumerate(zip(schema.names, positions.trained, strict=True))
    return {index: at for index, (name, at) in pairs if at is not None and name not in categorical}


def float_type(table: Table, schema: Schema, positions: Positions) -> np.dtype:
    numbers = numeric_columns(schema, positions).values()
    return np.dtype(np.float32 if numbers and table.narrow.issuperset(numbers) else np.float64)


def _check_finite(table: Table, chunk: Chunk, numbers: Sequence[int], threads: int) -> None:
    values = (chunk.x.data if table.sparse else chunk.x).ravel("K")
    parts = (values[at : at + BLOCK_CELLS] for at in range(0, values.size, BLOCK_CELLS))
    if any(Threads(threads).map(lambda part: np.isinf(part).any(), parts)):
        row, column = min(zip(*(abs(chunk.x) == np.inf).nonzero(), strict=True))
        raise InputError(
            f"{table.place(chunk.places[row], numbers[column])}: the value is infinite. "
            "Give a finite one, or mark it as missing (an empty cell or NaN)."
        )


def _weights(table: Table, chunk: Chunk, position: int) -> np.ndarray:
    """Take the weights from the chunk's last number."""
    weight = (chunk.x[:, [-1]].toarray() if table.sparse else chunk.x)[:, -1].astype(float)
    for row in np.flatnonzero(~(weight >= 0))[:1]:
        raise refusal(
            f"{table.place(chunk.places[row], position)}: the weight is "
            f"{'missing' if np.isnan(weight[row]) else weight[row]}. "
            "Give each row a finite weight of 0 or more, or remove data.weight."
        )
    return weight


def _watched(table: Table, chunks: Iterator[Chunk], positions: Sequence[int]) -> Iterator[Chunk]:
    """Sample the first columns of each chunk, left out as text, in case most are numbers."""
    counts, examples = Counter[tuple[int, bool]](), dict[int, str]()
    for chunk in chunks:
        step = len(chunk.places) // _WATCHED_CELLS + 1
        for i, column in zip(positions, chunk.columns, strict=False):
            sample = [cells.as_texts(column[at : at + 1])[0] for at in range(0, len(column), step)]
            for cell in cells.filled(sample, table.missing):
                counts[i, (is_number := bool(cells.is_number(cell)))] += step
                examples.setdefault(-1 if is_number else i, f", such as {shown(cell)}")
        yield chunk
    for i in positions:
        if counts[i, True] >= max(_FEWEST_WATCHED, 2 * counts[i, False]):
            raise refusal(
                f"{table.where}: the column {shown(table.names[i])} is mostly numbers, but the "
                f"data starts with text in it{examples.get(i, '')}. Fix those cells, list their "
                "text in data.missing, or name the column in data.exclude or data.categorical."
            )


def _spread(x: Any, targets: list[int], schema: Schema, dtype: np.dtype) -> Any:
    """Put the columns that were read in their places. The others are unknown."""
    x = x if schema.sparse or isinstance(x, np.ndarray) else x.toarray()
    pieces = [(targets, x)] if targets else []
    if len(targets) < len(schema.names):
        lacking = np.setdiff1d(np.arange(len(schema.names)), targets).tolist()
        pieces.append((lacking, np.full((x.shape[0], len(lacking)), np.nan, dtype)))
    x = side_by_side(pieces, x.shape[0], schema.sparse)
    return x.astype(dtype, copy=False) if schema.sparse else np.ascontiguousarray(x, dtype)


def _category(texts: np.ndarray, table: Table, na_is_code: bool) -> np.ndarray:
    """Empty the words that stand for an unknown cell among a plain-text column's categories."""
    gaps = NO_VALUE - {"", "na" if na_is_code else ""}
    for word in set(texts.tolist()) if table.plain_text else ():
        texts = np.where(texts == word, "", texts) if word.lower() in gaps else texts
    return texts


@dataclass(frozen=True)
class Plan:
    """How to read each shard in the columns of `model`. It can be pickled and shared by threads."""

    source: Source
    paths: list[Path]  # the shards, which `Block.file` counts; a folder stands for its parts
    hints: Hints
    rules: Rules
    model: Schema
    block_cells: int
    dtype: np.dtype = np.dtype(float)  # noqa: RUF009
    own_schema: Any = None  # the Arrow schema of `Block.own`
    copies: int = 1  # that are made of each row of `Block.own`, which make blocks shorter
    first: OpenShard = field(default_factory=OpenShard, compare=False)

    @property
    def schema(self) -> Schema:
        return self.model

    @property
    def n_shards(self) -> int:
        return len(self.paths)

    def open(self, index: int, stack: ExitStack) -> Table:
        return open_table(self.paths[index], self.source, self.hints, stack)

    def tables(self, first: Table) -> Iterator[tuple[int, Table]]:
        """Yield the `first` shard, and then each of the others while it is open."""
        yield 0, first
        for index in range(1, self.n_shards):
            with ExitStack() as stack:
                yield index, self.open(index, stack)

    def locate(self, index: int, table: Table) -> tuple[Positions, list[int]]:
        """Find a shard's columns of each role, and those that it hands on."""
        return line_up(table, self.model, self.rules), []

    def holding(self, table: Table, stack: ExitStack, **settled: Any) -> Any:
        """Finish the plan, and leave the first shard open for it."""
        return replace(self, first=OpenShard([(table, stack.pop_all())]), **settled)

    def blocks(self, index: int) -> Iterator[Block]:
        """Yield the rows of one shard, which may have none. They are checked as they are read."""
        table, stack = self.first.pop() if self.first and not index else (None, ExitStack())
        with stack:
            table = table or self.open(index, stack)
            yield from self._read(table, *self.locate(index, table), index)

    def all_blocks(self) -> Iterator[Block]:
        """Yield the blocks of all shards in order, of which at least one must have a row."""
        block = None
        for block in chain.from_iterable(map(self.blocks, range(self.n_shards))):
            yield block
        if block is None:
            raise no_rows(str(self.paths[0]))

    def _read(self, table: Table, found: Positions, kept: list[int], file: int) -> Iterator[Block]:
        if kept:
            from hisosom_cli.io.readers.kept import convert
        schema, numeric = self.model, numeric_columns(self.model, found)
        trained = dict(zip(schema.names, found.trained, strict=True))
        worded = [found.label, found.id, *(trained[name] for name in schema.categorical)]
        request = Request(
            [*numeric.values(), *([] if found.weight is None else [found.weight])],
            [i for i in dict.fromkeys([*found.watched, *worded, *kept]) if i is not None],
            min(self.block_cells, BLOCK_CELLS) if table.sparse else self.block_cells,
            {at: schema.units.get(schema.names[index], "") for index, at in numeric.items()},
        )
        # The cells that a sparse row lacks cost nothing in training, but each answer has a size.
        free = table.sparse and schema.sparse and not self.rules.query
        for chunk in _watched(table, table.chunks(request), found.watched):
            _check_finite(table, chunk, request.numbers, self.source.threads)
            count, columns = (
                len(chunk.places),
                dict(zip(request.columns, chunk.columns, strict=True)),
            )
            weight = None if found.weight is None else _weights(table, chunk, found.weight)
            x = chunk.x if weight is None else chunk.x[:, :-1]
            label, id_, *texts = (None if i is None else table.texts(columns[i]) for i in worded)
            categories = [
                np.full(count, "", object)
                if t is None
                else _category(t, table, n in schema.na_is_category)
                for n, t in zip(schema.categorical, texts, strict=True)
            ]
            own = {
                f.name: convert(table, columns[i], f)
                for i, f in zip(kept, self.own_schema or (), strict=True)
            }
            step = count if free else self.block_cells // len(schema.names)
            carried = sum(
                array.nbytes
                for array in own.values()
                if array.type.num_buffers + array.type.num_fields > 2
            )
            step = max(1, min(step, count * BLOCK_BYTES // max(1, carried * self.copies)))
            for rows in (slice(start, start + step) for start in range(0, count, step)):
                yield Block(
                    _spread(x[rows] if step < count else x, list(numeric), schema, self.dtype),
                    None if label is None else label[rows],
                    None if id_ is None else id_[rows],
                    None if weight is None else weight[rows],
                    tuple(column[rows] for column in categories),
                    {name: array[rows] for name, array in own.items()} if kept else None,
                    file,
                    table.plain_text,
                )
