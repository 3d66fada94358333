"""JSON: a sequence of rows, a data frame in any of pandas' layouts, or an object of arrays.

A document is loaded whole. JSON Lines are read a piece at a time, by Arrow where it can.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from hisosom_cli.errors import InputError, listed
from hisosom_cli.io.arrow import as_matrix
from hisosom_cli.io.readers import cells
from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.cells import as_texts, is_number
from hisosom_cli.io.readers.files import ending, explained, open_text, refusal
from hisosom_cli.io.readers.frames import ColumnBatch
from hisosom_cli.io.readers.lines import PIECE_CHARACTERS, Lines, Piece
from hisosom_cli.io.readers.stored import Stored, in_memory, refused
from hisosom_cli.io.readers.table import INDEX, Hints, Table, check_memory
from hisosom_cli.io.readers.types import Source
from hisosom_cli.io.readers.untyped import values_table
from hisosom_cli.io.readers.vectors import count_lengths

_BYTES_A_CHARACTER = 9  # of JSON text, once it is Python objects and then arrays
_MOST_HELD = 1 << 30  # bytes, where the caller sets no limit
_EXACT_IN_FLOAT = 1 << 53
_TYPES = dict.fromkeys(("datetime", "date", "time", "duration"), cells.DATES) | {
    "string": cells.TEXT,
    "enum": cells.CATEGORIES,
}


def _loads(text: str, where: str, line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{where}, line {line + error.lineno - 1}, character {error.colno}: not valid JSON "
            f"({error.msg}). Fix it, or export the file again."
        ) from error


def _line_values(piece: Piece, where: str) -> tuple[list[int], list[Any]]:
    lines = {n: text for n, text in enumerate(piece.text.split("\n"), piece.line) if text.strip()}
    return list(lines), [_loads(text, where, number) for number, text in lines.items()]


def _batch(
    places: Sequence[int], rows: list[Any], first: Any, names: Sequence[str], place: str
) -> ColumnBatch:
    """Turn rows that are like the `first` into columns. Those of lists may have `names`."""
    if not isinstance(first, list | dict):
        return ColumnBatch(places, {(0, ""): rows})
    for number, row in zip(places, rows, strict=True):
        if type(row) is not type(first) or (type(row) is list and len(row) != len(first)):
            due = "a record" if isinstance(first, dict) else f"a list of {len(first)} values"
            raise InputError(
                f"{place} {number}: this row is unlike the first, which is {due}. Fix it, and "
                "write null for unknown values."
            )
    if isinstance(first, dict):
        return ColumnBatch(
            places, {key: [row.get(key) for row in rows] for key in dict.fromkeys(chain(*rows))}
        )
    keys = enumerate(names or [""] * len(first))
    return ColumnBatch(places, dict(zip(keys, zip(*rows, strict=True), strict=False)))


def _by_arrow(piece: Piece, texts: list[str]) -> ColumnBatch | None:
    """Parse a piece of records, or return None if Arrow cannot, or would change a value."""
    data, schema = piece.text.encode(), pa.schema([(key, pa.string()) for key in texts])
    with suppress(pa.ArrowException):
        (batch,) = arrow_json.read_json(
            pa.BufferReader(data),
            arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            arrow_json.ParseOptions(explicit_schema=schema),
        ).to_batches()
        floats = as_matrix(batch.select([f.name for f in batch.schema if f.type == pa.float64()]))
        guessed = re.search("timestamp|struct", " ".join(map(str, batch.schema.types)))
        if (
            len(batch) == piece.breaks
            and not guessed
            and not (abs(floats) >= _EXACT_IN_FLOAT).any()
        ):
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            return ColumnBatch(range(piece.line, piece.line + piece.breaks), columns)
    return None


def _rows_table(
    where: str,
    rows: list[Any],
    source: Source,
    hints: Hints,
    lines: tuple[Sequence[int], Lines] | None = None,
) -> Table:
    """Make a table of records or lists. `lines` has their numbers and the file, if it goes on."""
    places, word = (lines[0], "line") if lines else (range(1, len(rows) + 1), "row")
    first, place = rows[0] if rows else {}, f"{where}, {word}"
    words = isinstance(first, list) and all(type(c) is str and not is_number(c) for c in first)
    header = isinstance(first, list) and (
        words and rows[1:] if source.header is None else source.header
    )
    names, start = (as_texts(first), 1) if header else ([], 0)
    held = [_batch(places[start:], rows[start:], first, names, place)]
    texts = [key for key, column in held[0].columns.items() if str in map(type, column)]

    def later() -> Iterator[ColumnBatch]:
        for piece in islice(lines[1].pieces(), 1, None) if lines else ():
            by_arrow = _by_arrow(piece, texts) if isinstance(first, dict) else None
            yield by_arrow or _batch(*_line_values(piece, where), first, names, place)

    # Lines that surely fit are held, which spares a second pass.
    if lines and Path(where).stat().st_size * _BYTES_A_CHARACTER < (source.memory or _MOST_HELD):
        held, lines = [*held, *later()], None
    table = values_table(where, lambda: chain(held, later()), source, hints)
    table.row_word, reasons = word, set(table.unusable.values())
    if not table.named and reasons <= {cells.EMPTY, cells.BOOLEANS}:  # an array, where true is 1
        table.names, table.plain = [f"c{i}" for i in range(len(table.names))], True
        table.unusable = {i: why for i, why in table.unusable.items() if why == cells.EMPTY}
        (shape,) = count_lengths([first]) or [()]
        is_image = len(shape) > 1 and math.prod(shape) == len(table.names)
        table.declared["image_shape"] = list(shape) if is_image else None
    return table


def _indexed(
    where: str, columns: Mapping[Any, Any], index: Sequence[Any], source: Source, hints: Hints
) -> Table:
    """Make a table of named columns. The `index` gives the ids, unless it only counts from 0."""
    count, ids = len(next(iter(columns.values()), ())), as_texts(index)
    extra = {(-1, INDEX): ids} if ids and ids != list(map(str, range(count))) else {}
    table = values_table(
        where, lambda: [ColumnBatch(range(1, count + 1), {**columns, **extra})], source, hints
    )
    if extra:
        table.beside, table.id = [table.names.pop()], len(table.names)
    return table


def _with_schema(where: str, value: dict[str, Any], source: Source, hints: Hints) -> Table:
    """A Table Schema declares each field's type, the categories and the index."""
    declared = {str(field["name"]): field for field in value["schema"]["fields"]}
    columns = {key: [row.get(key) for row in value["data"]] for key in declared}
    table = _indexed(where, columns, (), source, hints)
    keys = as_texts(np.ravel(value["schema"].get("primaryKey", [])))
    for position, field in enumerate(declared.get(name, {}) for name in table.names):
        kind = "enum" if "enum" in (field.get("constraints") or ()) else field.get("type")
        if why := INDEX if field.get("name") in keys else _TYPES.get(kind):
            table.unusable[position] = why
    table.id, table.guessed = next((i for i, n in enumerate(table.names) if n in keys), None), False
    return table


def _keys_are_columns(
    where: str, outer: dict[str, Any], inner: dict[str, Any], source: Source, hints: Hints
) -> bool:
    """Tell {column: {row: value}} from {row: {column: value}}, given the values by either key."""

    def signs(keys: dict[str, Any], word: str) -> list[bool]:
        """List what speaks for these being the columns, the strongest sign first."""
        kinds = (set(map(type, values)) - {type(None)} for values in keys.values())
        return [
            source.key == (word,),
            not keys.keys().isdisjoint(hints.like.file_names),
            not any(str in found and len(found) > 1 for found in kinds),  # only rows mix types
            not all(key[:1].isdigit() for key in keys),
        ]

    ours, theirs = signs(outer, "columns"), signs(inner, "rows")
    if (source.key and ours[0] == theirs[0]) or (ours == theirs and len(outer) > len(inner)):
        raise refusal(
            f"{where}: its keys ({listed(list(outer), 3)}) may name columns or rows. "
            "Set data.key to columns or to rows."
        )
    return ours >= theirs  # as pandas writes them unless it is told otherwise


def _frame_table(where: str, value: dict[str, Any], source: Source, hints: Hints) -> Table | None:
    """Return None unless the object is in one of the layouts that pandas writes."""
    rows, names = value.get("data"), value.get("columns")
    if isinstance(rows, list) and source.key in ((), ("data",)):
        if isinstance(value.get("schema"), dict) and "fields" in value["schema"]:
            with explained(where, TypeError, AttributeError):
                return _with_schema(where, value, source, hints)
        index = value["index"] if isinstance(value.get("index"), list) else range(len(rows))
        if isinstance(names, list) and not source.key and len(index) == len(rows):
            batch = _batch(range(1, len(rows) + 1), rows, names, as_texts(names), f"{where}, row")
            return _indexed(where, batch.columns, index, source, hints)
    if not value or not all(isinstance(item, dict) and item for item in value.values()):
        return None
    inner = list(dict.fromkeys(chain(*value.values())))
    outer_first = {name: [item.get(key) for key in inner] for name, item in value.items()}
    inner_first = dict(zip(inner, zip(*outer_first.values(), strict=True), strict=True))
    if _keys_are_columns(where, outer_first, inner_first, source, hints):
        return _indexed(where, outer_first, inner, source, hints)
    return _indexed(where, inner_first, list(value), source, hints)


def _stored(values: list[Any]) -> Stored:
    """Give a list as an array: of numbers where that is exact, and otherwise of text."""
    leaves = (
        np.array(values, object).ravel().tolist() if values and type(values[0]) is list else values
    )
    if all(
        type(v) in (float, bool) or v is None or (type(v) is int and abs(v) <= _EXACT_IN_FLOAT)
        for v in leaves
    ):
        return in_memory(np.array(values, float))
    if isinstance(values[0], list | dict):
        return refused([len(values)], "is not a regular array of numbers. Give a list of rows.")
    return in_memory(np.array(as_texts(values), object))


def _object_table(where: str, value: dict[str, Any], source: Source, hints: Hints) -> Table:
    lists = {name: item for name, item in value.items() if isinstance(item, list) and item}
    if not source.transpose:
        if table := _frame_table(where, value, source, hints):
            return table
        if not lists or not set(hints.like.file_names).isdisjoint(value.keys() - lists.keys()):
            return _rows_table(where, [value], source, hints)
        flat = not any(isinstance(item[0], list) for item in lists.values())
        if flat and not source.key and len(lists) > 1 == len(set(map(len, lists.values()))):
            return _indexed(where, lists, (), source, hints)
    arrays = {name: _stored(item) for name, item in lists.items()}
    key, *others = source.key or [key for key in hints.keys if key in lists] or lists or [""]
    if not others and key in lists and not arrays[key].numeric and not source.transpose:
        return _rows_table(where, lists[key], source, hints)
    return array_table(where, arrays, source, hints)


def _has_lines(path: Path, head: str) -> bool:
    """Spark and others give JSON Lines the ending .json, and some give a list that of lines."""
    several = re.match(r"\s*[{[].*[]}][ \t]*\n\s*[{[]", head)
    return bool(several) or (ending(path) != ".json" and not re.match(r"\s*\[\s*[{\n]", head))


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    if not Path(where := str(path)).is_file():
        raise InputError(f"JSON is read twice, so save {where} to a file.")
    with open_text(path) as stream:
        pieces = [stream.read(PIECE_CHARACTERS)]
        by_line = _has_lines(path, pieces[0])
        if source.key and (by_line or pieces[0].lstrip().startswith("[")):
            raise refusal(f"{where} holds a single list, so data.key does not apply. Remove it.")
        if by_line and not source.transpose:
            lines = Lines(path, source, hints, stack)
            places, rows = _line_values(next(lines.pieces()), where)
            return _rows_table(where, rows, source, hints, (places, lines))
        while pieces[-1]:
            need = _BYTES_A_CHARACTER * sum(map(len, pieces))
            check_memory(where, need, source.memory, "Save it as JSON Lines or Parquet")
            pieces.append(stream.read(PIECE_CHARACTERS))
    text = "".join(pieces)
    value = _line_values(Piece(1, text), where)[1] if by_line else _loads(text, where)
    if isinstance(value, dict):
        return _object_table(where, value, source, hints)
    if not isinstance(value, list):
        raise InputError(f"{where} holds no list or object. Give a list of rows.")
    if source.transpose or (value and not isinstance(value[0], list | dict | str)):
        return array_table(where, {"": _stored(value)}, source, hints)
    return _rows_table(where, value, source, hints)
