"""Open JSON: a sequence of rows, a data frame, or an object of arrays or columns."""

import json
import re
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.documents.fields import EXACT_IN_FLOAT, Field, texts_of
from hisosom_cli.io.readers.documents.jsonframes import columns_table, frame_table
from hisosom_cli.io.readers.documents.jsonrows import (
    Items,
    invalid_json,
    items_table,
    lines_table,
    list_items,
)
from hisosom_cli.io.readers.files import ending
from hisosom_cli.io.readers.plain.lines import PIECE_CHARACTERS, Lines, open_text
from hisosom_cli.io.readers.stored import Stored, in_memory, refused
from hisosom_cli.io.readers.table import Hints, Table, check_memory
from hisosom_cli.io.readers.types import Source

_BYTES_A_CHARACTER = 9  # of JSON text, once it is Python objects and then arrays


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    where = str(path)
    if not path.is_file():
        raise InputError(f"JSON is read twice, so save {where} to a file.")
    with open_text(path) as stream:
        head = stream.read(PIECE_CHARACTERS).lstrip()
    by_line = _has_lines(head) or (ending(path) != ".json" and not re.match(r"\[\s*[{\n]", head))
    if not by_line and not head.startswith("["):
        return _object_table(where, _load(path, source), source, hints)
    if source.key:
        raise InputError(f"{where} holds a single list, so data.key does not apply. Remove it.")
    is_vector = not by_line and not head[1:].lstrip().startswith(("[", "{", '"', "]"))
    if source.transpose or is_vector:
        rows = _load(path, source, by_line)
        if rows and isinstance(rows[0], dict):
            raise _cannot_be_turned(where)
        return array_table(where, {"": _stored(rows)}, source, hints)
    if by_line:
        return lines_table(Lines.open(path, stack), source, hints)
    return items_table(where, partial(list_items, path), source, hints)


def _has_lines(head: str) -> bool:
    """Spark and others give JSON Lines the ending .json."""
    first, _, rest = head.partition("\n")
    try:
        return bool(rest.strip()) and isinstance(json.loads(first), list | dict)
    except json.JSONDecodeError:
        return False


def _cannot_be_turned(where: str) -> InputError:
    return InputError(f"{where} holds records, which cannot be turned. Remove data.transpose.")


def _load(path: Path, source: Source, by_line: bool = False) -> Any:
    pieces: list[str] = []
    with open_text(path) as stream:
        while piece := stream.read(PIECE_CHARACTERS):
            pieces.append(piece)
            need = max(_BYTES_A_CHARACTER * sum(map(len, pieces)), path.stat().st_size)
            check_memory(str(path), need, source.memory, "Save it as JSON Lines or Parquet")
    text, values = "".join(pieces), []
    pieces.clear()
    for number, piece in enumerate(text.split("\n") if by_line else [text]):
        try:
            values += [json.loads(piece)] if piece.strip() else []
        except json.JSONDecodeError as error:
            raise invalid_json(str(path), number + error.lineno, error.colno, error.msg) from error
    return values if by_line or not values else values[0]


def _stored(values: list[Any]) -> Stored:
    """A list as an array: numbers where that is exact, and otherwise text."""
    if values and all(isinstance(value, list) for value in values):
        for number, row in enumerate(values, 1):
            if len(row) != len(values[0]):
                why = f"has a row {number} unlike row 1 in length. Write null for unknown values."
                return refused([len(values)], why)
        try:
            return in_memory(np.array(values, float))
        except (ValueError, TypeError, OverflowError):
            return refused([len(values)], "is not a regular array of numbers. Give a list of rows.")
    field = Field()
    field.see(values)
    kind = field.kept_type.kind
    if kind == "i" and field.counts[int] == len(values):
        return in_memory(np.array(values, np.int64))
    if kind in "if" and not field.has_strings and field.largest <= EXACT_IN_FLOAT:
        return in_memory(np.array(values, float))
    return in_memory(texts_of(values))


def _is_matrix(rows: list[Any]) -> bool:
    """Whether floats hold these rows, ids included."""
    try:
        too_long = np.abs(np.array(rows, float)) > EXACT_IN_FLOAT
    except (ValueError, TypeError, OverflowError):
        return False
    worded = isinstance(rows[0], list) and any(type(cell) is str for cell in rows[0])
    return not too_long.any() and not worded


def _object_table(where: str, value: Any, source: Source, hints: Hints) -> Table:
    if not isinstance(value, dict):
        raise InputError(f"{where} holds no list or object. Give a list of rows.")
    if table := frame_table(where, value, source, hints):
        if source.transpose:
            raise _cannot_be_turned(where)
        return table
    lists = {name: item for name, item in value.items() if isinstance(item, list) and item}
    is_record = not lists or not set(hints.names).isdisjoint(value.keys() - lists.keys())
    keys = source.key or [key for key in hints.keys if key in lists] or list(lists)
    rows = [value] if is_record else lists.get(keys[0]) if len(keys) == 1 else None
    if rows and (
        isinstance(rows[0], str) or (isinstance(rows[0], list | dict) and not _is_matrix(rows))
    ):
        if source.transpose:
            raise _cannot_be_turned(where)
        items = [Items(range(1, len(rows) + 1), rows)]
        return items_table(where, partial(iter, items), source, hints)
    flat = not any(isinstance(item[0], list) for item in lists.values())
    if flat and not source.key and len(lists) > 1 == len(set(map(len, lists.values()))):
        if source.transpose:
            raise _cannot_be_turned(where)
        return columns_table(where, lists, source, hints)
    return array_table(where, {name: _stored(item) for name, item in lists.items()}, source, hints)
