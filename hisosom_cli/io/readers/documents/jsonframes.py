"""The layouts in which pandas writes a data frame as one JSON object."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hisosom_cli.errors import InputError, listed
from hisosom_cli.io.readers.documents.fields import NONE, text_of
from hisosom_cli.io.readers.documents.values import Batch, values_in_memory
from hisosom_cli.io.readers.table import INDEX, Hints, Table
from hisosom_cli.io.readers.types import Source

_FEW_COLUMNS = 20  # so many names may well stand over even fewer numbered rows
_OUTER_KEYS = ("columns", "rows")  # the values of data.key that say what an object's keys are


def columns_table(
    where: str,
    columns: Mapping[Any, Sequence[Any]],
    source: Source,
    hints: Hints,
    index: Sequence[Any] = (),
) -> Table:
    """Named columns of one length. An `index` gives the ids, unless it only counts from 0."""
    count = len(next(iter(columns.values()), ()))
    titles = {key: str(key) for key in columns}
    ids = [text_of(key) for key in index]
    if ids and ids != [str(row) for row in range(count)]:
        columns = {**columns, None: ids}
    table = values_in_memory(where, [Batch(range(1, count + 1), columns)], source, hints).table(
        titles
    )
    table.id = len(table.names) if table.beside else None
    return table


def frame_table(where: str, value: dict[str, Any], source: Source, hints: Hints) -> Table | None:
    """None if the object is not in one of these layouts."""
    rows = value.get("data")
    if isinstance(rows, list) and source.key in ((), ("data",)) and not source.transpose:
        if isinstance(value.get("schema"), dict) and "fields" in value["schema"]:
            return _with_schema(where, value["schema"], rows, source, hints)
        if not source.key and _is_split(value):
            names = [text_of(name) for name in value["columns"]]
            columns = dict(zip(names, zip(*rows, strict=True), strict=True))
            return columns_table(where, columns, source, hints, value.get("index", ()))
    if value and all(isinstance(item, dict) and item for item in value.values()):
        return _nested(where, value, source, hints)
    return None


def _is_split(value: dict[str, Any]) -> bool:
    names, rows = value.get("columns"), value["data"]
    return (
        isinstance(names, list)
        and len(set(map(text_of, names))) == len(names)
        and len(value.get("index", rows)) == len(rows) > 0
        and all(isinstance(row, list) and len(row) == len(names) for row in rows)
    )


def _with_schema(
    where: str, schema: dict[str, Any], rows: list[Any], source: Source, hints: Hints
) -> Table:
    """A Table Schema declares each field's type, the categories and the index."""
    fields = schema["fields"]
    described = isinstance(fields, list) and all(
        isinstance(f, dict) and "name" in f for f in fields
    )
    if not described or not all(isinstance(row, dict) for row in rows):
        raise InputError(
            f"{where} has a schema, but not named fields and records. Export it again."
        )
    declared = {str(field["name"]): field for field in fields}
    columns = {key: [row.get(key) for row in rows] for key in declared}
    table = columns_table(where, columns, source, hints)
    keys = schema.get("primaryKey") or []
    keys = [str(key) for key in (keys if isinstance(keys, list) else [keys])]
    for position, name in enumerate(table.names):
        field = declared.get(name, {})
        if name in keys:
            table.unusable[position] = INDEX
            table.id = position if table.id is None else table.id
        elif "enum" in (field.get("constraints") or ()):
            table.unusable[position] = "categories"
        elif field.get("type") == "string":
            table.unusable[position] = "text"
        elif field.get("type") in ("datetime", "date", "time", "duration"):
            table.unusable[position] = "dates"
    return table


def _nested(where: str, value: dict[str, dict[str, Any]], source: Source, hints: Hints) -> Table:
    """{column: {row: value}}, or {row: {column: value}}."""
    inner = list(dict.fromkeys(key for item in value.values() for key in item))
    if _outer_keys(where, value, inner, source, hints) == "columns":
        columns = {name: [item.get(key) for key in inner] for name, item in value.items()}
        return columns_table(where, columns, source, hints, inner)
    columns = {name: [item.get(name) for item in value.values()] for name in inner}
    return columns_table(where, columns, source, hints, list(value))


def _mixes_types(groups: Iterable[Iterable[Any]]) -> bool:
    """Whether some group has both text and numbers, as a row may and a column should not."""
    kinds = (set(map(type, group)) - {NONE} for group in groups)
    return any(str in found and len(found) > 1 for found in kinds)


def _outer_keys(
    where: str, value: dict[str, dict[str, Any]], inner: list[str], source: Source, hints: Hints
) -> str:
    """Whether the outer keys are "columns" or "rows"."""
    if len(source.key) == 1 and source.key[0] in _OUTER_KEYS:
        return source.key[0]
    known = set(hints.names)
    if known.isdisjoint(value) != known.isdisjoint(inner):
        return "rows" if known.isdisjoint(value) else "columns"
    outer_mixed = _mixes_types(item.values() for item in value.values())
    inner_mixed = _mixes_types([item.get(key) for item in value.values()] for key in inner)
    outer_numbered, inner_numbered = (
        all(key[:1].isdigit() for key in keys) for keys in (value, inner)
    )
    if source.key:
        pass  # it names neither layout
    elif outer_mixed != inner_mixed:
        return "rows" if outer_mixed else "columns"
    elif len(value) <= len(inner) and (inner_numbered or not outer_numbered):
        return "columns"  # pandas' default, with no sign against it
    elif inner_numbered and not outer_numbered and len(value) <= _FEW_COLUMNS:
        return "columns"
    elif len(value) >= len(inner) and outer_numbered and not inner_numbered:
        return "rows"
    raise InputError(
        f"{where}: its keys ({listed(list(value), 3)}) may name columns or rows. "
        "Set data.key to columns or to rows."
    )
