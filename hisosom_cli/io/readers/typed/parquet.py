"""Parquet, streamed in batches. A column of equally long lists becomes several columns."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers import cells
from hisosom_cli.io.readers.arrays import fits_float32
from hisosom_cli.io.readers.arrow import copy_numbers, numpy_type
from hisosom_cli.io.readers.files import is_gzip, open_seekable
from hisosom_cli.io.readers.table import (
    EMPTY,
    Chunk,
    Hints,
    Request,
    Table,
    check_width,
    unique_names,
)
from hisosom_cli.io.readers.types import Source


class _Column(NamedTuple):
    field: str
    item: int = 0
    length: int = 0  # of the field's lists; 0 for a plain field


def _is_numeric(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _why_not_numeric(kind: Any) -> str | None:
    if _is_numeric(kind) or pa.types.is_decimal(kind):
        return None
    if pa.types.is_dictionary(kind):
        return "categories"
    if pa.types.is_null(kind):
        return EMPTY
    if pa.types.is_boolean(kind):
        return "true/false"
    if pa.types.is_temporal(kind):
        return "dates"
    return "nested values" if pa.types.is_nested(kind) else "text"


def _list_length(file: Any, field: Any) -> int:
    kind = field.type
    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    if not is_list or not _is_numeric(kind.value_type):
        return 0
    for batch in file.iter_batches(64, columns=[field.name], use_threads=False):
        lengths = {len(row) if row.is_valid else 0 for row in batch.column(0)}
        return lengths.pop() if len(lengths) == 1 else 0
    return 0


def has_rows(path: Path) -> bool:
    """False only for a sound file without rows. Any fault is reported when the file is opened."""
    try:
        return bool(pq.read_metadata(path).num_rows)
    except (OSError, ValueError):
        return True


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    if source.transpose:
        raise InputError(f"{path}: a Parquet table cannot be turned. Remove data.transpose.")
    stream = (
        open_seekable(path, stack) if is_gzip(path) else stack.enter_context(pa.OSFile(str(path)))
    )
    file = pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
    if len(set(file.schema_arrow.names)) < len(file.schema_arrow):
        raise InputError(f"{path}: some columns have the same name. Rename them.")
    columns: list[_Column] = []
    unusable: dict[int, str] = {}
    narrow: set[int] = set()
    for field in file.schema_arrow:
        length = _list_length(file, field)
        kind = field.type.value_type if length else field.type
        check_width(str(path), len(columns) + length)
        span = range(len(columns), len(columns) + max(length, 1))
        columns += [_Column(field.name, item, length) for item in range(len(span))]
        if why := _why_not_numeric(kind):
            unusable[span[0]] = why
        elif _is_numeric(kind) and fits_float32(numpy_type(kind)):
            narrow.update(span)
    names = unique_names(f"{c.field}{c.item}" if c.length else c.field.strip() for c in columns)
    index = next((i for i, n in enumerate(names) if re.fullmatch(r"__index_level_\d+__", n)), None)
    read = partial(_read, str(path), file, columns)
    return Table(str(path), names, True, read, unusable, frozenset(narrow), id=index)


def _texts(array: Any) -> list[str]:
    if pa.types.is_temporal(array.type) or pa.types.is_floating(array.type):
        array = array.cast(pa.string())
    return [cells.as_text(value) for value in array.to_pylist()]


def _field_numbers(array: Any, column: _Column, where: str, first: int) -> np.ndarray:
    """A field's values as (rows, items)."""
    out = np.empty((len(array), max(column.length, 1)))
    if column.length:
        lengths = np.empty(len(array))
        copy_numbers(array.value_lengths(), lengths)
        if (odd := np.flatnonzero(lengths != column.length)).size:
            raise InputError(
                f"{where}, row {first + odd[0]}, column {shown(column.field)}: the list has not "
                f"{column.length} values like those above. Fill it up with nulls."
            )
        array = array.flatten()
    if _is_numeric(array.type) or pa.types.is_boolean(array.type):
        copy_numbers(array, out.reshape(-1))
        return out
    for row, text in enumerate(_texts(array)):
        try:
            out[row] = cells.to_number(text, cells.Style())
        except ValueError:
            raise InputError(
                f"{where}, row {first + row}, column {shown(column.field)}: {shown(text)} is not "
                "a number. Fix it, or leave the column out with data.exclude."
            ) from None
    return out


def _numbers(batch: Any, wanted: Sequence[_Column], where: str, first: int) -> np.ndarray:
    x = np.empty((len(wanted), batch.num_rows))
    fields: dict[str, np.ndarray] = {}
    for out, column in zip(x, wanted, strict=True):
        if column.field not in fields:
            fields = {
                column.field: _field_numbers(batch.column(column.field), column, where, first)
            }
        out[:] = fields[column.field][:, column.item]
    return x.T


def _read(where: str, file: Any, columns: list[_Column], request: Request) -> Iterator[Chunk]:
    numbers = [columns[i] for i in request.numbers]
    texts = [columns[i] for i in request.texts]
    weights = [] if request.weight is None else [columns[request.weight]]
    widths = {column.field: max(column.length, 1) for column in numbers + texts + weights}
    step = max(1, request.block_cells // sum(widths.values()))
    first = 1
    for batch in file.iter_batches(step, columns=list(widths), use_threads=False):
        words = [
            [cells.as_text(v) for v in _numbers(batch, [column], where, first)[:, 0].tolist()]
            if column.length
            else _texts(batch.column(column.field))
            for column in texts
        ]
        weight = _numbers(batch, weights, where, first)[:, 0] if weights else None
        x = _numbers(batch, numbers, where, first)
        yield Chunk(x, words, weight, range(first, first + len(x)))
        first += len(x)
