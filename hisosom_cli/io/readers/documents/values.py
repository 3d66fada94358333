"""A table whose cells are Python values, as JSON and spreadsheets give them."""

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.documents.fields import NUMBERS, Field, text_of, texts_of
from hisosom_cli.io.readers.plain.rows import check_stated_units
from hisosom_cli.io.readers.plain.spelling import BadCell, Spelling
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
from hisosom_cli.io.readers.types import Source


class Batch(NamedTuple):
    """Consecutive rows, by field. A field that is absent has no value in any of them."""

    places: Sequence[int]
    columns: Mapping[Any, Any]  # a sequence of values, or a float array with NaN for none

    def column(self, key: Hashable) -> Any:
        return self.columns[key] if key in self.columns else [None] * len(self.places)


# Gives the batches from the start. The fields that are named must not be rounded to floats.
Batches = Callable[[Collection[Hashable]], Iterator[Batch]]
Fields = dict[Any, Field]


def survey(fields: Fields, batch: Batch, where: str) -> None:
    for key, values in batch.columns.items():
        if key not in fields:
            fields[key] = Field()
        fields[key].see(values)
    check_width(where, len(fields))


class Values:
    """Makes a `Table` of fields that have been surveyed. A field of lists is several columns."""

    def __init__(
        self, where: str, fields: Fields, batches: Batches, source: Source, hints: Hints
    ) -> None:
        self.where, self.fields, self.batches, self._query = where, fields, batches, hints.query
        self.shapes = {key: field.shape for key, field in fields.items()}
        sizes = {key: math.prod(shape) for key, shape in self.shapes.items()}
        check_width(where, sum(sizes.values()))
        self.cells = [(key, item) for key, size in sizes.items() for item in range(size)]
        whys = {key: field.why_not_numeric() for key, field in fields.items()}
        self.unusable = {i: why for i, (key, _) in enumerate(self.cells) if (why := whys[key])}
        self._worded = {
            i: key
            for i, (key, _) in enumerate(self.cells)
            if fields[key].strings and not whys[key] and not self.shapes[key]
        }
        head = {i: fields[key].strings for i, key in self._worded.items()}
        self.spelling = Spelling(head, self._search, source.decimal, hints.decimal)
        self.names: list[str] = []
        self.unit = "row"

    def table(self, titles: Mapping[Any, str] | None, unit: str = "row") -> Table:
        """`titles` names the fields, if they have names. A last one that it lacks is an index."""
        if titles is None:
            self.names = [f"c{i}" for i in range(len(self.cells))]
        else:
            self.names = unique_names(
                titles.get(key, INDEX) + (str(item) if self.shapes[key] else "")
                for key, item in self.cells
            )
        width = sum(titles is None or key in titles for key, _ in self.cells)
        if not width:
            raise InputError(f"{self.where} has no columns. Give a list of rows of numbers.")
        table = Table(self.where, self.names[:width], titles is not None, self.read, unit=unit)
        table.unusable = {i: why for i, why in self.unusable.items() if i < width}
        table.beside, self.unit = self.names[width:], unit
        table.units, table.later_kinds = self.spelling.remembered_units, self._later_kinds
        table.decimal = self.spelling.mark or None
        return table

    def _later_kinds(self, positions: Sequence[int]) -> list[str | None]:
        """The survey has seen every cell, except the items of lists."""
        kinds = {i: self.unusable.get(i) for i in positions}
        items = [i for i in positions if self.shapes[self.cells[i][0]]]
        filled = np.zeros(len(items), bool)
        for chunk in self.read(Request(items)) if items else ():
            filled |= ~np.isnan(chunk.x).all(axis=0)
        kinds |= {i: EMPTY for i, found in zip(items, filled, strict=True) if not found}
        return list(kinds.values())

    def _search(self, commas_only: bool) -> Iterator[Mapping[int, Sequence[str]]]:
        for batch in self.batches(()):
            strings = {
                i: [value for value in batch.column(key) if type(value) is str]
                for i, key in self._worded.items()
            }
            if not commas_only or any("," in "".join(found) for found in strings.values()):
                yield strings

    def _error(self, batch: Batch, row: int, position: int, problem: str) -> InputError:
        place = f"{self.unit} {batch.places[row]}, column {shown(self.names[position])}"
        return InputError(f"{self.where}, {place}: {problem}")

    def _plain_numbers(
        self, batch: Batch, position: int, units: Mapping[int, str] | None
    ) -> np.ndarray:
        key = self.cells[position][0]
        values = batch.column(key)
        if isinstance(values, np.ndarray):
            return values
        allowed = NUMBERS | {bool} if set(self.fields[key].counts) == {bool} else NUMBERS
        rows = []
        if not allowed.issuperset(map(type, values)):
            rows = [row for row, value in enumerate(values) if type(value) not in allowed]
        style = self.spelling.style(position, units, self._query)
        try:
            written = self.spelling.numbers([text_of(values[row]) for row in rows], position, style)
        except BadCell as bad:
            raise self._error(batch, rows[bad.row], position, bad.problem) from None
        values = list(values)
        for row, number in zip(rows, written.tolist(), strict=True):
            values[row] = number
        try:
            return np.array(values, float)
        except OverflowError:
            row = max(range(len(values)), key=lambda row: abs(values[row] or 0))
            raise self._error(batch, row, position, "the number is too large. Fix it.") from None

    def _list_numbers(self, batch: Batch, position: int) -> np.ndarray:
        """The whole field that has this column, as (rows, items). A null list is unknown."""
        key, item = self.cells[position]
        values, shape = batch.column(key), self.shapes[key]
        if isinstance(values, np.ndarray):
            return values
        x = np.full((len(values), *shape), np.nan)
        for row, value in enumerate(values):
            if value is None or value == []:
                continue
            try:
                x[row] = np.array(value, float).reshape(shape)
            except (ValueError, TypeError, OverflowError):
                problem = (
                    f"{shown(text_of(value))} is not a list of {math.prod(shape)} numbers like "
                    "the others. Fill it up with nulls, or leave it out with data.exclude."
                )
                raise self._error(batch, row, position - item, problem) from None
        return x.reshape(len(values), math.prod(shape))

    def _numbers(
        self, batch: Batch, positions: Sequence[int], units: Mapping[int, str] | None
    ) -> np.ndarray:
        x = np.empty((len(positions), len(batch.places)))
        lists: dict[Hashable, np.ndarray] = {}
        for out, position in zip(x, positions, strict=True):
            key, item = self.cells[position]
            if not self.shapes[key]:
                out[:] = self._plain_numbers(batch, position, units)
                continue
            if key not in lists:
                lists[key] = self._list_numbers(batch, position)
            out[:] = lists[key][:, item]
        return x.T

    def _texts(self, batch: Batch, position: int) -> np.ndarray:
        key = self.cells[position][0]
        if self.shapes[key]:
            return texts_of(self._numbers(batch, [position], None)[:, 0])
        return texts_of(batch.column(key))

    def _kept(self, batch: Batch, positions: Sequence[int]) -> list[np.ndarray]:
        types = {i: self.fields[self.cells[i][0]].kept_type for i in positions}
        floats = [i for i in positions if types[i].kind == "f"]
        kept = dict(zip(floats, self._numbers(batch, floats, None).T, strict=True))
        for position, kind in types.items():
            if kind.kind == "O":
                kept[position] = self._texts(batch, position)
            elif kind.kind != "f":
                values = np.array(batch.column(self.cells[position][0]), object)
                gaps = np.array([not isinstance(v, int | float) or v != v for v in values], bool)
                kept[position] = np.ma.masked_array(np.where(gaps, 0, values).astype(kind), gaps)
        return [kept[i] for i in positions]

    def read(self, request: Request) -> Iterator[Chunk]:
        check_stated_units(self.spelling.stated, request.units, self.names, self.where)
        exact = {self.cells[i][0] for i in request.texts}
        kept = {self.cells[i][0] for i in request.kept}
        exact |= {key for key in kept if self.fields[key].kept_type.kind != "f"}
        for batch in self.batches(exact):
            weights = [] if request.weight is None else [request.weight]
            yield Chunk(
                self._numbers(batch, request.numbers, request.units),
                [self._texts(batch, i) for i in request.texts],
                self._numbers(batch, weights, None)[:, 0] if weights else None,
                batch.places,
                self._kept(batch, request.kept),
            )


def values_in_memory(where: str, batches: list[Batch], source: Source, hints: Hints) -> Values:
    fields: Fields = {}
    for batch in batches:
        survey(fields, batch, where)
    return Values(where, fields, lambda _: iter(batches), source, hints)
