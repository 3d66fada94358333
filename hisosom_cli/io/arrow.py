"""Conversions between NumPy and Arrow.

`pyarrow.array`, `pyarrow.scalar` and `Array.to_numpy` import pandas where it is installed, which
takes longer than a small command's own work. The calls that are used here do not.
"""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

ARROW_TYPE = "arrow"  # the key, in a dtype's metadata, of the type that a column had in its file
_ISO_EDITS = (
    (" ", "T"),
    (r"(?:\.0+|(\.\d*[1-9])0+)($|[-+Z])", r"\1\2"),
    (r"(T.*[-+]\d\d)(\d\d)$", r"\1:\2"),
)


def is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def as_matrix(table: Any) -> np.ndarray:
    """A table or batch of numeric columns as a matrix, with NaN for null."""
    if not table.num_rows or not table.num_columns:
        return np.empty(table.shape)
    (batch,) = table.combine_chunks().to_batches() if isinstance(table, pa.Table) else [table]
    # Arrow fills a tensor twice as fast by columns.
    return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()


def as_numbers(array: Any) -> np.ndarray | None:
    """Give a column as numbers with NaN for null, or None if it holds text, times or lists."""
    array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    if pa.types.is_decimal(array.type):  # the direct cast can miss the nearest float
        array = array.cast(pa.string()).cast(pa.float64())
    if not is_number(array.type) and not pa.types.is_boolean(array.type):
        return None
    values = as_vector(array)
    values = values.astype(np.float32) if values.dtype == np.float16 else values  # which is slow
    return np.where(is_null(array), np.nan, values) if array.null_count else values


def plain_values(column: Any) -> Any:
    """Give an Arrow or NumPy column as masked numbers or Python values, with times as text."""
    array = from_column(column)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if is_number(array.type) or pa.types.is_boolean(array.type):
        return np.ma.array(as_vector(array), mask=is_null(array))
    return (iso_times(array) if pa.types.is_temporal(array.type) else array).to_pylist()


def is_null(array: Any) -> np.ndarray:
    if not array.null_count:
        return np.zeros(len(array), bool)
    return as_vector(array.is_null())


def as_vector(array: Any) -> np.ndarray:
    """Numbers or booleans in their own type. The value in place of a null is arbitrary."""
    if pa.types.is_boolean(array.type):
        return as_vector(array.cast(pa.uint8())).astype(bool)
    if not len(array):
        return np.empty(0, array.type.to_pandas_dtype())
    values = pa.Array.from_buffers(
        array.type, len(array), [None, array.buffers()[1]], 0, array.offset
    )
    return np.from_dlpack(values)


def from_vector(values: np.ndarray, null: np.ndarray | None = None) -> Any:
    """Numbers or booleans as an Arrow array, with no copy unless some are `null`."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    if values.dtype.kind == "b":
        array = from_vector(values.view(np.uint8)).cast(pa.bool_())
    else:
        kind = pa.from_numpy_dtype(values.dtype)
        array = pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])
    return array if null is None else with_nulls(array, null)


def with_nulls(array: Any, null: np.ndarray) -> Any:
    if not null.any():
        return array
    from pyarrow import compute

    return compute.if_else(from_vector(null), pa.nulls(len(array), array.type), array)


def from_texts(texts: Iterable[str | bytes | None]) -> Any:
    builder = pa.lib.StringBuilder()
    builder.append_values(texts)
    return builder.finish()


def _from_objects(values: list[Any]) -> Any:
    try:
        return from_texts(values)
    except (TypeError, UnicodeError):  # not all are str, or a file's name is not UTF-8
        return from_texts(None if v is None else str(v).encode(errors="replace") for v in values)


def _from_times(times: np.ndarray, declared: Any) -> Any:
    unit, is_date = np.datetime_data(times.dtype)[0], times.dtype.kind == "M"
    if is_date and unit in ("Y", "M", "W", "D"):
        ticks, kind = times.astype("M8[D]").view(np.int64).astype(np.int32), pa.date32()
    else:
        unit = unit if unit in ("ms", "us", "ns") else "s"
        ticks = times.astype(f"{times.dtype.kind}8[{unit}]").view(np.int64)
        kind = declared or (pa.timestamp(unit) if is_date else pa.duration(unit))
    return from_vector(ticks, np.isnat(times)).view(kind)


def from_column(column: Any) -> Any:
    """A result's column, with null for NaN, NaT and what is masked.

    A column that was kept from an Arrow table gets back the type that its dtype names.
    """
    if isinstance(column, pa.Array):
        return column
    values, masked = np.ma.getdata(column), np.ma.getmask(column)
    metadata: Any = values.dtype.metadata or {}
    declared = metadata.get(ARROW_TYPE)
    if values.dtype.kind in "OU":
        array = _from_objects(column.tolist())
        if declared is not None and pa.types.is_dictionary(declared):
            return array.dictionary_encode()
        return array if declared in (None, array.type) else array.cast(declared)
    if values.dtype.kind in "Mm":
        array = _from_times(values, declared)
    else:
        values = np.ascontiguousarray(values)
        array = from_vector(values, np.isnan(values) if values.dtype.kind == "f" else None)
    return with_nulls(array, np.asarray(masked))


def iso_times(array: Any) -> Any:
    """Times in ISO 8601, with a fraction only where there is one; durations in seconds."""
    from pyarrow import compute

    if pa.types.is_duration(array.type):
        ticks = as_vector(array.view(pa.int64())).view(f"m8[{array.type.unit}]")
        return from_vector(ticks / np.timedelta64(1, "s"), is_null(array)).cast(pa.string())
    texts = array.cast(pa.string())
    for pattern, replacement in _ISO_EDITS:
        texts = compute.replace_substring_regex(texts, pattern, replacement, max_replacements=1)
    return texts


def time_texts(column: np.ndarray) -> list[str]:
    return [text or "" for text in iso_times(from_column(column)).to_pylist()]


def as_column(array: Any) -> np.ndarray:
    """Undo `from_column`. Where NumPy has no such type, the dtype names the Arrow one."""
    kind = array.type
    if pa.types.is_date(kind):
        days = plain_values(array.cast(pa.date32()).view(pa.int32()))
        return days.astype("M8[D]").filled(np.datetime64("NaT"))
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        ticks = np.array(plain_values(array.view(pa.int64())).filled(np.iinfo(np.int64).min))
        letter = "M" if pa.types.is_timestamp(kind) else "m"
        return ticks.view(np.dtype(f"{letter}8[{kind.unit}]", metadata={ARROW_TYPE: kind}))
    if isinstance(values := plain_values(array), np.ma.MaskedArray):
        return np.array(values.filled(np.nan)) if values.dtype.kind == "f" else values.copy()
    if pa.types.is_nested(kind):
        values = [
            v if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in values
        ]
    coded = pa.dictionary(pa.int32(), pa.string()) if pa.types.is_dictionary(kind) else pa.string()
    dtype = np.dtype(object, metadata={ARROW_TYPE: kind if pa.types.is_decimal(kind) else coded})
    texts = np.array(["" if value is None else str(value) for value in values], dtype)
    return np.ma.array(texts, mask=is_null(array)) if array.null_count else texts
