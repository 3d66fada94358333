"""What an Arrow column of one value a row means: as numbers, as text, and as a kept column."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from hisosom_cli.io.arrow import ARROW_TYPE, as_vector, is_null, is_number, iso_times
from hisosom_cli.io.readers.stored import BOOLEANS, CATEGORIES, DATES, TEXT, as_kept, as_texts
from hisosom_cli.io.readers.table import EMPTY

NESTED = "nested values"
# pandas stores a period as a count from 1970, which NumPy shares for these frequencies.
_PERIOD_UNITS = {"Y-DEC": "Y", "A-DEC": "Y", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s"}


def period_of(field: Any) -> str | None:
    """The frequency of a pandas period, whose type Arrow knows only once pandas is imported."""
    if getattr(field.type, "extension_name", "") == "pandas.period":
        return str(field.type.freq)
    marks = field.metadata or {}
    if marks.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(marks[b"ARROW:extension:metadata"])["freq"])
    return None


def why_not_numeric(field: Any) -> str | None:
    kind = field.type
    if pa.types.is_temporal(kind) or period_of(field):
        return DATES
    if is_number(kind) or pa.types.is_decimal(kind):
        return None
    if pa.types.is_dictionary(kind):
        return CATEGORIES
    if pa.types.is_null(kind):
        return EMPTY
    if pa.types.is_boolean(kind):
        return BOOLEANS
    return NESTED if pa.types.is_nested(kind) else TEXT


def _decoded(array: Any) -> Any:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def _masked(array: Any) -> Any:
    return np.ma.array(as_vector(array), mask=is_null(array))


def _periods(array: Any, frequency: str) -> list[str]:
    counts = _masked(getattr(array, "storage", array))
    if frequency == "Q-DEC":
        return ["" if n is None else f"{1970 + n // 4}Q{n % 4 + 1}" for n in counts.tolist()]
    unit = _PERIOD_UNITS.get(frequency)
    return as_texts(counts.astype(f"M8[{unit}]").astype(str) if unit else counts)


def texts_of(array: Any, field: Any) -> list[str]:
    if frequency := period_of(field):
        return _periods(array, frequency)
    array = _decoded(array)
    if is_number(array.type) or pa.types.is_boolean(array.type):
        return as_texts(_masked(array))
    values = (iso_times(array) if pa.types.is_temporal(array.type) else array).to_pylist()
    if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        return [value or "" for value in values] if array.null_count else values
    if pa.types.is_nested(array.type):
        return ["" if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in values]
    return as_texts(np.fromiter(values, object, len(values)))


def numbers_of(array: Any) -> Any:
    """An array that `as_matrix` takes, or None where the cells are to be read as text."""
    array = _decoded(array)
    if pa.types.is_float16(array.type):
        return array.cast(pa.float32())
    if pa.types.is_decimal(array.type):  # the direct cast can miss the nearest float
        return array.cast(pa.string()).cast(pa.float64())
    if pa.types.is_boolean(array.type) or pa.types.is_null(array.type):
        return array.cast(pa.float32())
    return array if is_number(array.type) else None


def kept_of(array: Any, field: Any) -> np.ndarray:
    """Where NumPy has no such type, the dtype names the Arrow one for a Parquet result."""
    categories = pa.types.is_dictionary(array.type)
    array = _decoded(array)
    kind = array.type
    if (is_number(kind) and not period_of(field)) or pa.types.is_boolean(kind):
        return as_kept(_masked(array))
    if pa.types.is_date(kind):
        days = _masked(array.cast(pa.date32()).view(pa.int32()))
        return days.astype("M8[D]").filled(np.datetime64("NaT"))
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        letter = "M" if pa.types.is_timestamp(kind) else "m"
        ticks = _masked(array.view(pa.int64())).filled(np.iinfo(np.int64).min)  # NaT
        return np.array(ticks).view(
            np.dtype(f"{letter}8[{kind.unit}]", metadata={ARROW_TYPE: kind})
        )
    declared = kind if pa.types.is_decimal(kind) else pa.string()
    declared = pa.dictionary(pa.int32(), pa.string()) if categories else declared
    texts = np.array(texts_of(array, field), np.dtype(object, metadata={ARROW_TYPE: declared}))
    return np.ma.array(texts, mask=is_null(array)) if array.null_count else texts
