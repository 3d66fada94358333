"""Put estimates in the gaps of a user's Arrow column, in that column's own type and spelling."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from hisosom_cli.io.arrow import from_texts, from_vector, with_nulls

_AROUND_A_NUMBER = re.compile(r"[-+]?([^\d.,+-]*)[-+]?[\d.,]+(?:[eE][-+]?\d+)?(\D*)")


def _is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _as_written(values: np.ndarray, known: Any, mark: str, unit: str) -> Any:
    """Write numbers with the decimal `mark`, and the currency or unit of a `known` cell."""
    found = _AROUND_A_NUMBER.fullmatch(known[0].as_py() or "") if len(known) else None
    before, after = found.groups() if found else ("", "" if "[" in unit else f" {unit}".rstrip())
    numbers = from_vector(values).cast(pa.string()).to_pylist()
    return from_texts(before + number.replace(".", mark) + after for number in numbers)


def _patched(column: Any, gaps: np.ndarray, estimates: Any) -> Any:
    """`estimates` has one value for each gap."""
    if not pa.types.is_dictionary(column.type):
        return compute.replace_with_mask(column, from_vector(gaps), estimates.cast(column.type))
    estimates = estimates.cast(column.type.value_type)
    names = pa.concat_arrays([column.dictionary, estimates]).unique()  # the user's order stays
    codes = _patched(column.indices, gaps, compute.index_in(estimates, names))
    return pa.DictionaryArray.from_arrays(codes, names, ordered=column.type.ordered)


def patch_numbers(
    column: Any, gaps: np.ndarray, values: np.ndarray, whole: bool, mark: str, unit: str
) -> Any:
    """`values` has an entry for each row. A column of integers stays one only if it is `whole`."""
    kind, values = getattr(column.type, "value_type", column.type), values[gaps]
    if _is_text(kind):
        known = column.filter(from_vector(~gaps))[:1].cast(pa.string())
        estimates = _as_written(values, known, mark, unit)
    elif pa.types.is_decimal(kind):
        estimates = from_texts(f"{value:.{kind.scale}f}" for value in values)
    elif pa.types.is_boolean(kind):
        estimates = from_vector(values >= 0.5)
    elif pa.types.is_integer(kind) and whole:
        limits = np.iinfo(kind.to_pandas_dtype())
        estimates = from_vector(np.nan_to_num(values).round().clip(limits.min, limits.max))
    else:
        column = column if pa.types.is_floating(kind) else column.cast(pa.float64(), safe=False)
        estimates = from_vector(values)
    return _patched(column, gaps, with_nulls(estimates, np.isnan(values)))


def patch_categories(
    column: Any, gaps: np.ndarray, values: np.ndarray, names: Sequence[str]
) -> Any:
    """The column becomes text if its type cannot hold all the `names` of the categories."""
    kind, estimates = getattr(column.type, "value_type", column.type), from_texts(values[gaps])
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        from_texts(names).cast(kind)
        return _patched(column, gaps, with_nulls(estimates, values[gaps] == ""))
    return _patched(column.cast(pa.string()), gaps, estimates)
