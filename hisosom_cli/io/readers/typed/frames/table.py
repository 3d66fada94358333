"""Batches of Arrow columns as a table. A column of vectors, `v`, becomes `v0`, `v1`, ..."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hisosom_cli.columns.select import Finder
from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.arrow import as_matrix, from_texts, from_vector, is_number
from hisosom_cli.io.readers import cells
from hisosom_cli.io.readers.stored import CATEGORIES, as_texts, fits_float32
from hisosom_cli.io.readers.table import (
    EMPTY,
    INDEX,
    Chunk,
    Hints,
    Request,
    Table,
    check_width,
    unique_names,
)
from hisosom_cli.io.readers.typed.frames import nested
from hisosom_cli.io.readers.typed.frames.values import (
    kept_of,
    numbers_of,
    texts_of,
    why_not_numeric,
)
from hisosom_cli.io.readers.types import Source

PARTITION = "partition"
_HEAD_ROWS = 256  # read at a time to find the length of a column's lists

Batches = Callable[[list[str], int], Iterable[Any]]  # (fields, the most rows in one) -> batches


class _Column(NamedTuple):
    field: str
    item: int | None = None  # its place in the stored vector


class _Batch(NamedTuple):
    arrays: Any  # an Arrow record batch
    first: int  # the number of its first row in the file, from 0
    vectors: dict[str, np.ndarray]  # the fields of vectors that have been unpacked


class Frame:
    """The columns of an Arrow schema, with what pandas' metadata says of them."""

    def __init__(self, where: str, schema: Any, batches: Batches, hints: Hints) -> None:
        self.where = where
        self._trained = hints.like.file_names if hints.like else []
        self._fields = {field.name: field for field in schema}
        if len(self._fields) < len(schema):
            raise InputError(f"{where}: some columns have the same name. Rename them.")
        self._pandas = schema.pandas_metadata or {}
        self._lengths: dict[str, nested.Lengths] = {}
        # Columns that are not stored: each is made from a batch, and names the fields it needs.
        self._made: dict[str, tuple[Callable[[_Batch], Any], list[str]]] = {}
        self.columns: list[_Column] = []
        self.table = Table(where, [], True, partial(self.read, batches=batches))
        self._describe(batches)

    def _describe(self, batches: Batches) -> None:
        declared = {
            column.get("field_name", column["name"]): CATEGORIES
            for column in self._pandas.get("columns", ())
            if column.get("pandas_type") == "categorical"
        }
        declared |= dict.fromkeys(self._index_fields(), INDEX)
        names: list[str] = []
        narrow: set[int] = set()
        for name, field in self._fields.items():
            why, kind, items = declared.get(name) or why_not_numeric(field), field.type, None
            lengths = self._find_lengths(field, batches)
            if lengths:
                check_width(self.where, len(names) + math.prod(lengths))
                self._lengths[name], items = lengths, nested.row_layout(kind, lengths)
                why, kind = None, pa.float32() if pa.types.is_null(kind) else nested.item_type(kind)
            elif nested.item_type(kind) is not None:
                why = "lists of different lengths" if lengths is None else EMPTY
            start = len(names)
            if items is None:
                names.append(name.strip())
                self.columns.append(_Column(name))
            else:
                names += [f"{name}{index}" for index in range(items.size)]
                self.columns += [_Column(name, item) for item in items.ravel().tolist()]
                if items.ndim > 1 and len(self._fields) == 1:
                    self.table.image_shape = list(items.shape)
            if why:
                self.table.unusable[start] = why
            if is_number(kind) and fits_float32(np.dtype(kind.to_pandas_dtype())):
                narrow.update(range(start, len(names)))
        self.table.names, self.table.narrow = unique_names(names), frozenset(narrow)

    def _find_lengths(self, field: Any, batches: Batches) -> nested.Lengths | None:
        """A column with no list at all in this file is as wide as it was in training."""
        if nested.item_type(field.type) is not None:
            lengths = nested.find_lengths(field.type, _first_values(batches, field.name))
            if lengths != ():
                return lengths
        elif not pa.types.is_null(field.type) or field.name in self._trained:
            return ()
        width = len(Finder(self._trained).array(field.name))
        return (width,) if width else ()

    def _index_fields(self) -> list[str]:
        levels = self._pandas.get("index_columns", ())
        return [level for level in levels if isinstance(level, str) and level in self._fields]

    def _add(self, name: str, make: Callable[[_Batch], Any], needs: Sequence[str] = ()) -> str:
        name = unique_names([*self._fields, *self.table.names, name])[-1]
        self._made[name] = (make, list(needs))
        self.columns.append(_Column(name))
        return name

    def add_partitions(self, values: Mapping[str, str | None]) -> None:
        """Columns that are the same throughout the file. Call it before `add_index`."""
        for name, value in values.items():
            if name not in self._fields:
                self.table.unusable[len(self.columns)] = PARTITION
                self.table.names.append(self._add(name, partial(_constant, value)))

    def add_index(self, length: int, *, alone: bool) -> None:
        """Make pandas' index the id. Only a table that stands `alone` is numbered as a whole."""
        levels = self._index_fields()
        if len(levels) == 1:
            self.table.id = self.columns.index(_Column(levels[0]))
            return
        stated = next(iter(self._pandas.get("index_columns", ())), None)
        if levels:
            name = self._add(INDEX, partial(self._joined, levels), levels)
        elif isinstance(stated, dict) and stated.get("kind") == "range":
            numbers = range(stated["start"], stated["stop"], stated["step"])
            says_more = stated.get("name") is not None or (alone and numbers != range(length))
            if len(numbers) != length or not says_more:
                return
            name = self._add(str(stated.get("name") or INDEX), partial(_counted, numbers))
        else:
            return
        self.table.id, self.table.beside = len(self.columns) - 1, [name]

    def _joined(self, levels: list[str], batch: _Batch) -> Any:
        texts = [self._texts(batch, _Column(level)) for level in levels]
        return from_texts(map("/".join, zip(*texts, strict=True)))

    def _array(self, batch: _Batch, name: str) -> tuple[Any, Any]:
        if name in self._made:
            array = self._made[name][0](batch)
            return array, pa.field(name, array.type)
        return batch.arrays.column(name), self._fields[name]

    def _vectors(self, batch: _Batch, name: str) -> np.ndarray:
        if name not in batch.vectors:
            try:
                batch.vectors[name] = nested.as_rows(batch.arrays.column(name), self._lengths[name])
            except nested.RaggedError as error:
                raise InputError(
                    f"{self.where}, row {batch.first + error.args[0] + 1}, column {shown(name)}: "
                    f"the list has not {' x '.join(map(str, self._lengths[name]))} values like "
                    "those above. Fill it up with nulls, or leave it out with data.exclude."
                ) from None
        return batch.vectors[name]

    def _texts(self, batch: _Batch, column: _Column) -> list[str]:
        if column.item is None:
            return texts_of(*self._array(batch, column.field))
        return as_texts(self._vectors(batch, column.field)[:, column.item])

    def _kept(self, batch: _Batch, column: _Column) -> np.ndarray:
        if column.item is None:
            return kept_of(*self._array(batch, column.field))
        values = self._vectors(batch, column.field)[:, column.item]
        return values.astype(values.dtype if values.dtype.kind == "f" else float)

    def _parsed(self, batch: _Batch, name: str) -> Any:
        """A column that is not declared as numbers, but that the user has asked to read so."""
        if (array := numbers_of(self._array(batch, name)[0])) is not None:
            return array
        numbers = []
        for row, text in enumerate(self._texts(batch, _Column(name)), batch.first + 1):
            try:
                numbers.append(cells.to_number(text, cells.Style()))
            except ValueError:
                raise InputError(
                    f"{self.where}, row {row}, column {shown(name)}: {shown(text)} is not "
                    "a number. Fix it, or leave the column out with data.exclude."
                ) from None
        return from_vector(np.array(numbers))

    def _gatherer(self, positions: Sequence[int]) -> Callable[[_Batch], np.ndarray]:
        """A function that gives these columns of a batch as a matrix."""
        dtype = np.float32 if self.table.narrow.issuperset(positions) else np.float64
        ready, others, vectors = {}, {}, dict[str, dict[int, int]]()  # each by its target
        for target, (name, item) in enumerate(self.columns[i] for i in positions):
            if item is not None:
                vectors.setdefault(name, {})[target] = item
            elif name in self._fields and _is_ready(self._fields[name].type):
                ready[target] = name
            else:
                others[target] = name
        picks = {name: (_run(list(at)), _run(list(at.values()))) for name, at in vectors.items()}

        def gather(batch: _Batch) -> np.ndarray:
            plain = as_matrix(batch.arrays.select(list(ready.values())), dtype) if ready else None
            if plain is not None and len(ready) == len(positions):
                return plain
            x = np.empty((batch.arrays.num_rows, len(positions)), dtype)
            if plain is not None:
                x[:, _run(list(ready))] = plain
            for target, name in others.items():
                x[:, target] = as_matrix(pa.record_batch([self._parsed(batch, name)], [name]))[:, 0]
            for name, (targets, items) in picks.items():
                x[:, targets] = self._vectors(batch, name)[:, items]
            return x

        return gather

    def stored_fields(self, positions: Iterable[int]) -> list[str]:
        names = dict.fromkeys(self.columns[position].field for position in positions)
        needed = (self._made[name][1] if name in self._made else [name] for name in names)
        return list(dict.fromkeys(name for some in needed for name in some))

    def read(self, request: Request, batches: Batches, first: int = 0) -> Iterator[Chunk]:
        """The rows of `batches`, of which the first is the table's row `first`."""
        weights = [] if request.weight is None else [request.weight]
        fields = self.stored_fields([*request.numbers, *request.texts, *weights, *request.kept])
        width = sum(math.prod(self._lengths.get(name, ())) for name in fields)
        numbers, weight = self._gatherer(request.numbers), self._gatherer(weights)
        for arrays in batches(fields, max(1, request.block_cells // max(1, width))):
            batch = _Batch(arrays, first, {})
            if arrays.num_rows:
                yield Chunk(
                    numbers(batch),
                    [self._texts(batch, self.columns[position]) for position in request.texts],
                    weight(batch)[:, 0].astype(float) if weights else None,
                    range(first + 1, first + arrays.num_rows + 1),
                    kept=[self._kept(batch, self.columns[position]) for position in request.kept],
                )
            first += arrays.num_rows


def _first_values(batches: Batches, name: str) -> Iterator[Any]:
    for batch in batches([name], _HEAD_ROWS):
        yield batch.column(name)


def _is_ready(kind: Any) -> bool:
    return is_number(kind) and not pa.types.is_float16(kind)


def _run(indices: list[int]) -> slice | list[int]:
    """A slice where one will do, since it is copied several times as fast."""
    span = range(indices[0], indices[0] + len(indices))
    return slice(span.start, span.stop) if indices == list(span) else indices


def _constant(value: str | None, batch: _Batch) -> Any:
    return from_texts([value] * batch.arrays.num_rows)


def _counted(numbers: range, batch: _Batch) -> Any:
    some = numbers[batch.first : batch.first + batch.arrays.num_rows]
    return from_vector(np.arange(some.start, some.stop, some.step))


def refuse_transpose(where: str, source: Source) -> None:
    if source.transpose:
        raise InputError(f"{where} is a table, which cannot be turned. Remove data.transpose.")


def held_table(where: str, table: Any, source: Source, hints: Hints) -> Table:
    """An Arrow table in memory."""
    refuse_transpose(where, source)
    if not table.num_columns:
        raise InputError(f"{where} has no columns. Give a table of numbers.")

    def batches(fields: list[str], rows: int) -> Iterable[Any]:
        return table.select(fields or table.column_names[:1]).to_batches(rows)

    frame = Frame(where, table.schema, batches, hints)
    frame.add_index(table.num_rows, alone=True)
    frame.table.n_rows = table.num_rows
    return frame.table
