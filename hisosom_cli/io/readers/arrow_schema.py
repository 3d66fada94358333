"""What an Arrow schema declares, with pandas' metadata: for Parquet and Python's data frames."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from hisosom_cli.columns.select import Finder
from hisosom_cli.errors import InputError
from hisosom_cli.io.arrow import is_number, plain_values
from hisosom_cli.io.readers import cells, vectors
from hisosom_cli.io.readers.cells import as_texts
from hisosom_cli.io.readers.frames import ColumnBatch, Field, frame_table
from hisosom_cli.io.readers.stored import fits_float32
from hisosom_cli.io.readers.table import BLOCK_BYTES, INDEX, Hints, Table, unique_names

_ROWS_JUDGED = 64  # for the length of a column's lists, or of its texts
# pandas stores a period as a count from 1970, which NumPy shares for these frequencies.
_PERIOD_UNITS = {"Y-DEC": "Y", "A-DEC": "Y", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s"}

# (plain numeric fields, other fields, the most rows in one) -> their matrix and their record batch
Read = Callable[[list[str], list[str], int], Iterable[tuple[Any, Any]]]
# A column that is not stored: the fields that it needs, and how they and the rows' numbers make it.
Made = tuple[list[str], Callable[[list[Any], range], Any]]


def _frequency(field: Any) -> str | None:
    """Give that of a pandas period, whose type Arrow knows only once pandas is imported."""
    stated = re.search(
        rb'"freq": "(.*?)"', (field.metadata or {}).get(b"ARROW:extension:metadata", b"")
    )
    return stated[1].decode() if stated else getattr(field.type, "freq", None)


def _periods(frequency: str, columns: list[Any], _: range) -> Sequence[str]:
    counts, unit = (
        plain_values(getattr(columns[0], "storage", columns[0])),
        _PERIOD_UNITS.get(frequency),
    )
    if frequency == "Q-DEC":
        return ["" if n is None else f"{1970 + n // 4}Q{n % 4 + 1}" for n in counts.tolist()]
    return as_texts(counts.astype(f"M8[{unit}]").astype(str) if unit else counts)


_REASONS = {
    is_number: None,
    pa.types.is_decimal: None,
    pa.types.is_temporal: cells.DATES,
    pa.types.is_dictionary: cells.CATEGORIES,
    pa.types.is_null: cells.EMPTY,
    pa.types.is_boolean: cells.BOOLEANS,
    pa.types.is_nested: "nested values",
}


def _describe(field: Any, why: str | None, read: Read, trained: Finder) -> Field:
    """A column with no list at all in this file is as wide as it was in training."""
    name, kind, item = field.name, field.type, vectors.item_type(field.type)
    shapes: Sequence[vectors.Lengths] = []
    if item is not None:
        columns = (batch.column(0) for _, batch in read([], [name], _ROWS_JUDGED))
        values = chain.from_iterable(getattr(c, "storage", c).to_pylist() for c in columns)
        shapes = list(vectors.count_lengths(list(islice(filter(None, values), _ROWS_JUDGED))))
        why = "lists of different lengths" if shapes else cells.EMPTY
    if item is not None or (pa.types.is_null(kind) and trained.exact(name) is None):
        shapes = shapes or [(len(trained.array(name)),)]
    narrow = is_number(item or kind) and fits_float32(np.dtype((item or kind).to_pandas_dtype()))
    if len(shapes) != 1 or not all(shapes[0]):
        why = why or next((reason for test, reason in _REASONS.items() if test(kind)), cells.TEXT)
        return Field(name, name.strip(), why, narrow=narrow)
    shape = getattr(kind, "shape", shapes[0])  # of a tensor, whose axes may be stored in any order
    order = getattr(kind, "permutation", None) or range(len(shape))
    return Field(name, name, None, tuple(shape[axis] for axis in order), narrow)


def _index(pandas: dict[str, Any], levels: list[str], length: int, alone: bool) -> dict[str, Made]:
    """Make the id of a MultiIndex, or of a range that says more than the rows' numbers do."""
    stated = next(iter(pandas.get("index_columns", ())), None)
    if len(levels) > 1:
        return {
            INDEX: (
                levels,
                lambda found, _: list(map("/".join, zip(*map(as_texts, found), strict=True))),
            )
        }
    if not isinstance(stated, dict):
        return {}
    numbers, name = range(stated["start"], stated["stop"], stated["step"]), stated.get("name")
    if len(numbers) != length or (name is None and (not alone or numbers == range(length))):
        return {}
    return {str(name or INDEX): ([], lambda _, rows: numbers.start + numbers.step * np.array(rows))}


def arrow_table(
    where: str,
    schema: Any,
    length: int,
    read: Read,
    hints: Hints,
    constants: Mapping[str, str | None],
    alone: bool = True,
) -> Table:
    """`constants` are further columns. Only a table that stands `alone` is numbered as a whole."""
    if not 0 < len(set(schema.names)) == len(schema):
        raise InputError(f"{where} has no columns, or some with the same name. Name each once.")
    pandas, trained = schema.pandas_metadata or {}, Finder(hints.like.file_names)
    stored = {field.name: field for field in schema}
    levels = [key for key in pandas.get("index_columns", ()) if str(key) in stored]
    declared = {
        column.get("field_name", column["name"]): cells.CATEGORIES
        for column in pandas.get("columns", ())
        if column.get("pandas_type") == "categorical"
    }
    made: dict[str, Made] = {
        name: ([name], partial(_periods, frequency))
        for name, field in stored.items()
        if (frequency := _frequency(field))
    }
    declared |= dict.fromkeys(made, cells.DATES) | dict.fromkeys(levels, INDEX)
    fields = [_describe(field, declared.get(name), read, trained) for name, field in stored.items()]
    for name in sorted(constants.keys() - stored.keys(), key=list(constants).index):
        fields.append(Field(name, name, "partition"))
        made[name] = [], partial(lambda value, _, rows: [value] * len(rows), constants[name])
    index = _index(pandas, levels, length, alone)
    for name, making in index.items():
        key = unique_names([*stored, *constants, name])[-1]
        fields.append(Field(key, key))
        made[key] = making
    # No tensor takes half floats.
    plain = {f.name for f in schema if is_number(f.type) and f.type != pa.float16()} - made.keys()

    def batches(numbers: list[str], own: list[str], rows: int, _: bool) -> Iterator[ColumnBatch]:
        ready = [key for key in numbers if key in plain]
        others = dict.fromkeys([*(key for key in numbers if key not in plain), *own])
        needs = [need for key in others for need in (made[key][0] if key in made else [key])]
        needs, done = list(dict.fromkeys(needs)), 0
        texts = [key for key in own if key in stored and key not in plain]
        for _x, first in islice(read([], texts, _ROWS_JUDGED), 1 if texts else 0):
            rows = min(rows, 1 + BLOCK_BYTES * len(first) // max(1, first.nbytes))
        for x, batch in read(ready, needs, rows):
            span = range(done, done := done + len(batch if x is None else x))
            columns = {key: batch.column(key) for key in needs}
            columns |= {
                key: made[key][1]([columns[need] for need in made[key][0]], span)
                for key in others.keys() & made.keys()
            }
            yield ColumnBatch(range(span.start + 1, done + 1), columns, ready, x)

    table = frame_table(where, fields, batches)
    table.n_rows, table.declared["metadata"] = length, schema.metadata
    if index:
        table.beside = [table.names.pop()]
    if index or levels:
        table.id = len(table.names) if index else table.names.index(levels[0].strip())
    if len(stored) == 1 and len(fields[0].lengths) > 1:
        table.declared["image_shape"] = list(fields[0].lengths)
    return table
