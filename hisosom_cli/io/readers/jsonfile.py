"""JSON, loaded whole: a list of rows, a list of records, or an object of arrays or columns."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers import cells
from hisosom_cli.io.readers.arrays import Stored, array_table, column_table, in_memory, refused
from hisosom_cli.io.readers.files import ending, open_bytes
from hisosom_cli.io.readers.table import EMPTY, Hints, Table, check_width, unique_names
from hisosom_cli.io.readers.types import Source


def _load(path: Path) -> Any:
    with open_bytes(path) as stream:
        text = stream.read().decode("utf-8-sig")
    by_line = ending(path) != ".json"
    values = []
    for number, piece in enumerate(text.split("\n") if by_line else [text]):
        try:
            values += [json.loads(piece)] if piece.strip() else []
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {number + error.lineno}, character {error.colno}: not valid JSON "
                f"({error.msg}). Fix it; a file with a value on each line needs the ending .jsonl."
            ) from error
    return values if by_line or not values else values[0]


def _column(values: list[Any], name: str) -> Stored:
    """Numbers, if most values are; a bad one among them is refused when the column is read."""
    if values and all(isinstance(value, list) for value in values):
        return _matrix(values)
    texts = [cells.as_text(value).strip() for value in values]
    filled = [text for text in texts if not cells.is_missing(text)]
    if cells.why_not_numeric(filled) not in (None, EMPTY):
        return in_memory(np.array(texts, object))
    if all(type(value) is int and abs(value) < 1 << 63 for value in values):
        return in_memory(np.array(values))
    numbers = np.empty(len(texts))
    for row, text in enumerate(texts):
        try:
            numbers[row] = cells.to_number(text, cells.Style())
        except ValueError:
            return _with_bad_cell(texts, f"row {row + 1}, column {shown(name)}: {shown(text)}")
    return in_memory(numbers)


def _with_bad_cell(texts: list[str], place: str) -> Stored:
    stored = in_memory(np.array(texts, object))
    fault = f"{place} is not a number. Fix it, write null, or leave it out with data.exclude."
    return Stored(stored.shape, stored.dtype, stored.take, fault=fault)


def _matrix(rows: list[Any]) -> Stored:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(rows[0]):
            why = f"has a row {number} unlike row 1 in length. Write null for unknown values."
            return refused([len(rows)], why)
    try:
        return in_memory(np.array(rows, float))
    except (ValueError, TypeError, OverflowError):
        return refused([len(rows)], "is not a regular array of numbers. Give a list of rows.")


def _list_table(where: str, rows: list[Any], source: Source, hints: Hints) -> Table:
    if rows and all(isinstance(row, dict) for row in rows):
        names = list(dict.fromkeys(name for row in rows for name in row))
        check_width(where, len(names))
        columns = {name: _column([row.get(name) for row in rows], name) for name in names}
        return _columns_table(where, columns, source)
    stored = _matrix(rows) if rows and isinstance(rows[0], list) else _column(rows, "c0")
    if stored.refusal and all(isinstance(row, list) and len(row) == len(rows[0]) for row in rows):
        named = all(isinstance(cell, str) and not cells.is_number(cell) for cell in rows[0])
        named = len(rows) > 1 and (named if source.header is None else source.header)
        names = unique_names(map(str, rows[0] if named else [""] * len(rows[0])))
        body = zip(names, zip(*rows[named:], strict=True), strict=True)
        table = _columns_table(where, {n: _column(list(c), n) for n, c in body}, source)
        table.named = named
        return table
    return array_table(where, {"": stored}, Source(source.paths, transpose=source.transpose), hints)


def _columns_table(where: str, columns: dict[str, Stored], source: Source) -> Table:
    if source.transpose:
        raise InputError(f"{where} holds records, which cannot be turned. Remove data.transpose.")
    if not columns:
        raise InputError(f"{where} has no columns. Give a list of rows of numbers.")
    return column_table(where, columns, {})


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    where, value = str(path), _load(path)
    if isinstance(value, list):
        if source.key:
            raise InputError(f"{where} holds a single list, so data.key does not apply. Remove it.")
        return _list_table(where, value, source, hints)
    if not isinstance(value, dict):
        raise InputError(f"{where} holds a single value. Give a list of rows.")
    inner = {tuple(item) if isinstance(item, dict) else None for item in value.values()}
    if len(inner) == 1 and None not in inner:  # a data frame's {column: {row: value}}
        columns = {name: _column(list(item.values()), name) for name, item in value.items()}
        return _columns_table(where, columns, source)
    lists = {name: item for name, item in value.items() if isinstance(item, list) and item}
    if not lists:
        return _list_table(where, [value], source, hints)
    keys = source.key or [key for key in hints.keys if key in lists] or list(lists)
    if len(keys) == 1 and keys[0] in lists and isinstance(lists[keys[0]][0], dict):
        return _list_table(where, lists[keys[0]], source, hints)
    arrays = {name: _column(item, name) for name, item in lists.items()}
    shapes = {array.shape for array in arrays.values()}
    if not source.key and len(arrays) > 1 and [len(shape) for shape in shapes] == [1]:
        return _columns_table(where, arrays, source)
    return array_table(where, arrays, source, hints)
