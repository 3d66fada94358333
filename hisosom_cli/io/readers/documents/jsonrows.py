"""JSON that is a sequence of rows: JSON Lines, or one list. It is read a piece at a time.

A first pass finds the fields, since any record may bring a new one. Arrow parses the pieces of
JSON Lines that fit the fields found so far, and Python's json module the rest.
"""

import json
import math
import re
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.cells import is_number
from hisosom_cli.io.readers.documents.fields import TRUTHS, Field, text_of
from hisosom_cli.io.readers.documents.values import Batch, Fields, Values, survey
from hisosom_cli.io.readers.plain.lines import PIECE_CHARACTERS, Lines, Piece, open_text
from hisosom_cli.io.readers.table import EMPTY, Hints, Table
from hisosom_cli.io.readers.types import Source

_WORTH_ARROW = 200_000  # characters; less is parsed sooner than Arrow is imported
_TOO_WIDE_FOR_ARROW = 4000  # fields
_MOST_HELD = 64 << 20  # bytes of parsed values that are kept, to spare the second pass
_BYTES_A_VALUE = 64
_LONGEST_TOKEN = 400  # characters of a number or a word that a piece's end may have cut
_BLANK = re.compile(r"[ \t\n\r]*")


class Items(NamedTuple):
    """Consecutive values of the sequence, each of which is a row."""

    places: Sequence[int]
    values: list[Any]


def invalid_json(where: str, line: int, column: int, problem: str) -> InputError:
    return InputError(
        f"{where}, line {line}, character {column}: not valid JSON ({problem}). Fix it, or export "
        "the file again."
    )


def _line_items(piece: Piece, where: str) -> Items:
    places, values = [], []
    for number, line in enumerate(piece.text.split("\n"), piece.line):
        if line.strip():
            try:
                values.append(json.loads(line))
            except json.JSONDecodeError as error:
                raise invalid_json(where, number, error.colno, error.msg) from error
            places.append(number)
    return Items(places, values)


def _whole_items(text: str, at: int, values: list[Any]) -> tuple[int, json.JSONDecodeError | None]:
    """Add the items that follow `at` with their separator. Return where that ends, and why."""
    decode, blank = json.JSONDecoder().raw_decode, _BLANK.match
    while True:
        try:
            value, end = decode(text, blank(text, at).end())  # type: ignore[union-attr]
            end = blank(text, end).end()  # type: ignore[union-attr]
            if text[end : end + 1] not in (",", "]"):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, end)
        except json.JSONDecodeError as error:
            return at, error
        values.append(value)
        at = end + 1
        if text[end] == "]":
            return at, None


def list_items(path: Path) -> Iterator[Items]:
    """The items of a file that holds one list."""
    with open_text(path) as stream:
        text, line, column, count = stream.read(PIECE_CHARACTERS), 1, 0, 0
        at = text.index("[") + 1
        if re.fullmatch(r"\s*\]\s*", text[at:]):
            return
        while True:
            values: list[Any] = []
            at, error = _whole_items(text, at, values)
            yield Items(range(count + 1, count + 1 + len(values)), values)
            more = stream.read(max(PIECE_CHARACTERS, len(text) - at))
            if error is None:
                if not (text[at:] + more).strip():
                    return
                error, more = json.JSONDecodeError("Extra data", text, at), ""
            cut = error.pos > len(text) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
            if not (cut and more):
                offset = column if error.lineno == 1 else 0
                raise invalid_json(
                    str(path), line + error.lineno - 1, offset + error.colno, error.msg
                )
            last_break = text.rfind("\n", 0, at)
            column = column + at if last_break < 0 else at - last_break - 1
            line, count = line + text.count("\n", 0, at), count + len(values)
            text, at = text[at:] + more, 0


class _Rows:
    """Turns items into batches. The first item shows whether rows are records, lists or values."""

    def __init__(self, where: str, unit: str, first: Items, header: bool | None) -> None:
        self.where, self.unit = where, unit
        if not first.values:
            raise InputError(f"{where} has no rows of data. Give at least one row of numbers.")
        row = first.values[0]
        self.kind = type(row) if isinstance(row, list | dict) else None
        self.width = len(row) if self.kind is list else 1
        if header is None and self.kind is list:
            header = len(first.values) > 1 and all(type(c) is str and not is_number(c) for c in row)
        self.header = [text_of(cell) for cell in row] if header and self.kind is list else None
        self._start = first.places[0] + (self.header is not None)

    def batch(self, items: Items) -> Batch:
        places, rows = items
        if places and places[0] < self._start:
            places, rows = places[1:], rows[1:]
        if self.kind is None:
            return Batch(places, {0: rows})
        for place, row in zip(places, rows, strict=True):
            if type(row) is not self.kind or (self.kind is list and len(row) != self.width):
                due = "a record" if self.kind is dict else f"a list of {self.width} values"
                raise InputError(
                    f"{self.where}, {self.unit} {place}: this row is unlike the first, which is "
                    f"{due}. Fix it, and write null for unknown values."
                )
        if self.kind is list:
            return Batch(places, dict(enumerate(zip(*rows, strict=True))))
        names = dict.fromkeys(chain.from_iterable(rows))
        return Batch(places, {name: [row.get(name) for row in rows] for name in names})

    def table(self, values: Values) -> Table:
        if self.kind is dict:
            return values.table({key: key for key in values.fields}, self.unit)
        table = values.table(dict(enumerate(self.header)) if self.header else None, self.unit)
        table.plain = not self.header and set(table.unusable.values()) <= {EMPTY, TRUTHS}
        if table.plain:  # as in an array, true is 1
            table.unusable = {i: why for i, why in table.unusable.items() if why == EMPTY}
        shapes = set(values.shapes.values())
        if table.plain and len(shapes) == 1 and () not in shapes:
            table.image_shape = [self.width, *shapes.pop()]
        return table


def items_table(
    where: str, items: Callable[[], Iterator[Items]], source: Source, hints: Hints
) -> Table:
    first = next((found for found in items() if found.values), Items([], []))
    rows = _Rows(where, "row", first, source.header)
    fields: Fields = {}
    held: list[Batch] = []
    room = min(source.memory or _MOST_HELD, _MOST_HELD)
    for batch in map(rows.batch, items()):
        survey(fields, batch, where)
        cells = sum(math.prod(field.shape) for field in fields.values()) * len(batch.places)
        room -= _BYTES_A_VALUE * cells
        held = [*held, batch] if room > 0 else []

    def batches(exact: Collection[Hashable]) -> Iterator[Batch]:
        return iter(held) if held else map(rows.batch, items())

    return rows.table(Values(where, fields, batches, source, hints))


def _arrow_type(field: Field) -> Any:
    """None if the field's cells so far have no one type in Arrow."""
    import pyarrow as pa

    kinds = set(field.counts) | ({str} if field.has_strings else set())
    if kinds == {list}:
        return pa.list_(pa.float64()) if len(field.shape) == 1 else None
    if kinds and kinds <= {int, float}:
        return {"i": pa.int64(), "f": pa.float64()}.get(field.kept_type.kind)
    if len(kinds) > 1:
        return None
    types: dict[type | None, Any] = {None: pa.null(), str: pa.string(), bool: pa.bool_()}
    return types.get(next(iter(kinds), None))


def _by_arrow(piece: Piece, fields: Fields) -> Any:
    """The piece as an Arrow table, if each line is a record that fits the `fields`."""
    if len(piece.text) < _WORTH_ARROW or not 0 < len(fields) < _TOO_WIDE_FOR_ARROW:
        return None
    import pyarrow as pa
    from pyarrow import json as arrow_json

    types = {key: _arrow_type(field) for key, field in fields.items()}
    if any(kind is None or not isinstance(key, str) for key, kind in types.items()):
        return None
    data = piece.text.encode()
    try:
        table = arrow_json.read_json(
            pa.BufferReader(data),
            arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            arrow_json.ParseOptions(pa.schema(types), unexpected_field_behavior="error"),
        )
    except pa.ArrowException:
        return None
    return table if table.num_rows == piece.breaks + (not piece.text.endswith("\n")) else None


def _arrow_values(column: Any, field: Field, exact: bool) -> Any:
    import pyarrow as pa

    from hisosom_cli.io.arrow import as_matrix, as_vector, is_number

    array = column.combine_chunks()
    if is_number(array.type) and not exact:
        return as_matrix(pa.table([array], ["x"]))[:, 0]
    if field.shape and (np.diff(as_vector(array.offsets)) == field.shape[0]).all():
        return as_matrix(pa.table([array.values], ["x"])).reshape(len(array), -1)
    return array.to_pylist()


def lines_table(lines: Lines, source: Source, hints: Hints) -> Table:
    where, lines.quoting = lines.where, False
    rows = _Rows(where, "line", _line_items(lines.head(1), where), source.header)
    fields: Fields = {}
    for piece in lines.pieces(1):
        if _by_arrow(piece, fields) is None:
            survey(fields, rows.batch(_line_items(piece, where)), where)

    def batches(exact: Collection[Hashable]) -> Iterator[Batch]:
        rounded = any(float in fields[key].counts for key in exact)
        for piece in lines.pieces(1):
            if rounded or (table := _by_arrow(piece, fields)) is None:
                yield rows.batch(_line_items(piece, where))
                continue
            columns = {k: _arrow_values(table[k], f, k in exact) for k, f in fields.items()}
            yield Batch(range(piece.line, piece.line + table.num_rows), columns)

    return rows.table(Values(where, fields, batches, source, hints))
