"""Check a table's chunks and hand them out as blocks, in the columns of a schema."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.columns.labels import NO_VALUE
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.cells import as_text
from hisosom_cli.io.readers.files import explained
from hisosom_cli.io.readers.table import BLOCK_CELLS, HEAD_CELLS, Chunk, Request, Table
from hisosom_cli.io.readers.types import Block


class Positions(NamedTuple):
    """Where one file has the columns of each role."""

    trained: Sequence[int | None]  # for each of `Schema.names`; None where the file lacks it
    label: int | None = None
    id: int | None = None
    weight: int | None = None
    kept: Sequence[int] = ()
    watched: Sequence[int] = ()  # see `Request`

    @property
    def roles(self) -> tuple[int | None, int | None, int | None]:
        return self.label, self.id, self.weight


class BlockForm(NamedTuple):
    """What the blocks of every shard look like."""

    schema: Schema
    dtype: np.dtype
    block_cells: int
    kept: dict[str, np.dtype] | None = None
    most_rows: int | None = None


class OpenShard:
    """The first shard, left open for its first reading: a pipe cannot be opened twice, and a
    workbook is slow to. A pickled copy is empty, so another process opens the file itself."""

    def __init__(self, table: Table | None = None, stack: ExitStack | None = None) -> None:
        self._held = [(table, stack)] if table and stack else []

    def take(self, into: ExitStack) -> Table | None:
        if not self._held:
            return None
        table, stack = self._held.pop()
        into.enter_context(stack)
        return table

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return OpenShard, ()

    def __del__(self) -> None:
        for _, stack in self._held:
            stack.close()


def no_rows(where: str) -> InputError:
    return InputError(f"{where} has no rows of data. Give at least one row of numbers.")


def all_blocks(blocks: Callable[[int], Iterator[Block]], count: int, where: str) -> Iterator[Block]:
    """The blocks of `count` shards in order, of which at least one must have a row."""
    empty = True
    for index in range(count):
        for block in blocks(index):
            empty = False
            yield block
    if empty:
        raise no_rows(where)


def chunks_of(table: Table, request: Request) -> Iterator[Chunk]:
    with explained(table.where):
        yield from (chunk for chunk in table.read(request) if len(chunk.places))


def numeric_columns(schema: Schema, positions: Positions) -> dict[int, int]:
    """Index among the schema's columns -> position, for the numeric ones that the file has."""
    categorical = set(schema.categorical)
    return {
        index: position
        for index, (name, position) in enumerate(zip(schema.names, positions.trained, strict=True))
        if position is not None and name not in categorical
    }


def float_type(table: Table, schema: Schema, positions: Positions) -> np.dtype:
    numbers = numeric_columns(schema, positions).values()
    return np.dtype(np.float32 if numbers and table.narrow.issuperset(numbers) else np.float64)


def own_types(table: Table, schema: Schema, positions: Positions) -> list[np.dtype] | None:
    """The types in which the file holds the kept columns; None if it has no rows."""
    numbers = list(numeric_columns(schema, positions).values())
    request = Request(numbers, block_cells=HEAD_CELLS, kept=positions.kept)
    chunk = next(chunks_of(table, request), None)
    return None if chunk is None else [column.dtype for column in chunk.kept]


def _as_type(column: np.ndarray, kind: np.dtype) -> np.ndarray:
    """A kept column in the type that all shards share."""
    if column.dtype == kind:
        return column
    if kind.kind == "O":
        return np.array([as_text(value) for value in column.tolist()], object)
    return np.ma.filled(column.astype(kind), np.nan) if kind.kind == "f" else column.astype(kind)


def _place(table: Table, chunk: Chunk, row: int, position: int) -> str:
    return f"{table.where}, {table.unit} {chunk.places[row]}, column {shown(table.name(position))}"


def _check_finite(table: Table, chunk: Chunk, x: Any, numbers: Sequence[int]) -> None:
    infinite = np.isinf(x.data if table.sparse else x)
    if not infinite.any():
        return
    if table.sparse:
        at = infinite.argmax()
        row, column = np.searchsorted(x.indptr, at, "right") - 1, x.indices[at]
    else:
        row, column = np.argwhere(infinite)[0]
    raise InputError(
        f"{_place(table, chunk, row, numbers[column])}: the value is infinite. "
        "Give a finite one, or mark it as missing (an empty cell or NaN)."
    )


def _check_weights(table: Table, chunk: Chunk, position: int | None) -> None:
    if chunk.weight is None or position is None:
        return
    bad = np.flatnonzero(~(np.isfinite(chunk.weight) & (chunk.weight >= 0)))
    if bad.size:
        value = chunk.weight[bad[0]]
        raise InputError(
            f"{_place(table, chunk, bad[0], position)}: the weight is "
            f"{'missing' if np.isnan(value) else value}. "
            "Give each row a finite weight of 0 or more, or remove data.weight."
        )


def _spread(x: Any, targets: list[int], form: BlockForm) -> Any:
    """Put the columns that were read in their places; the others are unknown."""
    count, width = x.shape[0], len(form.schema.names)
    if form.schema.sparse:
        from scipy import sparse

        x = sparse.csr_array(x, dtype=form.dtype)
        if len(targets) < width:
            lacking = np.setdiff1d(np.arange(width), targets)
            gaps = sparse.csr_array(np.full((count, len(lacking)), np.nan, form.dtype))
            x = sparse.hstack([x, gaps], "csr")[:, np.argsort(np.r_[targets, lacking])]
            x.sort_indices()
        return x
    x = x if isinstance(x, np.ndarray) else x.toarray()
    if len(targets) == width:
        return np.ascontiguousarray(x, form.dtype)
    wide = np.full((count, width), np.nan, form.dtype)
    wide[:, targets] = x
    return wide


def _category(texts: np.ndarray | None, count: int, gaps: Iterable[str]) -> np.ndarray:
    if texts is None:
        return np.full(count, "", object)
    for gap in gaps:
        texts = np.where(texts == gap, "", texts)
    return texts


def _gap_words(texts: np.ndarray | None, table: Table, na_is_code: bool) -> set[str]:
    """The words among a plain-text column's categories that stand for an unknown cell."""
    if texts is None or not table.plain_text:
        return set()
    words = {text for text in set(texts) if text and text.lower() in NO_VALUE}
    return {word for word in words if not (na_is_code and word.lower() == "na")}


class _Reading:
    """One pass over one table: what to ask the reader for, and how its chunks become blocks."""

    def __init__(self, table: Table, positions: Positions, form: BlockForm) -> None:
        self.table, self.positions, self.form = table, positions, form
        numeric = numeric_columns(form.schema, positions)
        self.targets, self.numbers = list(numeric), list(numeric.values())
        trained = dict(zip(form.schema.names, positions.trained, strict=True))
        self.categories = {name: trained[name] for name in form.schema.categorical}
        texts = [positions.label, positions.id, *self.categories.values()]
        self.request = Request(
            self.numbers,
            [i for i in dict.fromkeys(texts) if i is not None],
            positions.weight,
            min(form.block_cells, BLOCK_CELLS) if table.sparse else form.block_cells,
            positions.kept,
            list((form.kept or {}).values()),
            positions.watched,
            {
                i: unit
                for name, unit in form.schema.units.items()
                if (i := trained[name]) is not None
            },
        )

    def blocks(self, file: int) -> Iterator[Block]:
        table, schema = self.table, self.form.schema
        most = self.form.most_rows
        if not schema.sparse or not table.sparse or len(self.targets) < len(schema.names):
            most = max(1, self.form.block_cells // len(schema.names))
        for chunk in chunks_of(table, self.request):
            _check_weights(table, chunk, self.positions.weight)
            count = len(chunk.places)
            if not most or count <= most:
                yield self._block(chunk, file)
                continue
            for start in range(0, count, most):
                yield self._block(_cut(chunk, slice(start, start + most)), file)

    def _block(self, chunk: Chunk, file: int) -> Block:
        table, schema, count = self.table, self.form.schema, len(chunk.places)
        _check_finite(table, chunk, chunk.x, self.numbers)
        texts: dict[int | None, np.ndarray] = {
            position: np.asarray(column, object)
            for position, column in zip(self.request.texts, chunk.texts, strict=True)
        }
        categories = tuple(
            _category(
                texts.get(i), count, _gap_words(texts.get(i), table, n in schema.na_is_category)
            )
            for n, i in self.categories.items()
        )
        return Block(
            _spread(chunk.x, self.targets, self.form),
            texts.get(self.positions.label),
            texts.get(self.positions.id),
            chunk.weight,
            categories,
            self._kept(chunk),
            file,
            table.plain_text,
        )

    def _kept(self, chunk: Chunk) -> dict[str, np.ndarray] | None:
        if self.form.kept is None:
            return None
        columns = zip(self.form.kept.items(), chunk.kept, strict=True)
        return {name: _as_type(column, kind) for (name, kind), column in columns}


def _cut(chunk: Chunk, rows: slice) -> Chunk:
    return Chunk(
        chunk.x[rows],
        [column[rows] for column in chunk.texts],
        None if chunk.weight is None else chunk.weight[rows],
        chunk.places[rows],
        [column[rows] for column in chunk.kept],
    )


def read_blocks(table: Table, positions: Positions, form: BlockForm, file: int) -> Iterator[Block]:
    return _Reading(table, positions, form).blocks(file)
