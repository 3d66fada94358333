"""Arrow columns that hold a vector in each row: lists, tensors and Spark's feature vectors."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from hisosom_cli.io.arrow import as_vector, is_null, is_number

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_SPARK_FIELDS = ["type", "size", "indices", "values"]
_SPARK_SPARSE = 0
_ROWS_JUDGED = 64  # filled ones; a later list of another length is an error

Lengths = tuple[int, ...]  # of the lists at each depth


class RaggedError(Exception):
    """Its argument is the row, from 0, whose list has another length."""


def _storage(kind: Any) -> Any:
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def _plain(array: Any) -> Any:
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def _is_spark_vector(kind: Any) -> bool:
    return pa.types.is_struct(kind) and [field.name for field in kind] == _SPARK_FIELDS


def item_type(kind: Any) -> Any:
    """The type of the numbers in a column of vectors, or None for any other column."""
    if _is_spark_vector(kind):
        return pa.float64()
    if not isinstance(_storage(kind), _LISTS):
        return None
    inner = _storage(kind).value_type
    return inner if is_number(inner) else item_type(inner)


def _counts(lists: Any) -> np.ndarray:
    return np.where(is_null(lists), 0, as_vector(lists.value_lengths()))


def _spark_sizes(array: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's length, and whether it is sparse."""
    layout, size, _, values = array.flatten()
    sparse = (as_vector(layout) == _SPARK_SPARSE) & ~is_null(array)
    return np.where(sparse, as_vector(size), _counts(values)), sparse


def find_lengths(kind: Any, batches: Iterable[Any]) -> Lengths | None:
    """What the type declares or the first rows show: () if all are null, None if they differ."""
    declared, inner = [], _storage(kind)
    while isinstance(inner, pa.FixedSizeListType):
        declared.append(inner.list_size)
        inner = inner.value_type
    if is_number(inner):
        return tuple(declared) if all(declared) else ()
    seen: dict[int, set[int]] = {}
    filled = 0
    for array in map(_plain, batches):
        levels = [_spark_sizes(array)[0]] if _is_spark_vector(array.type) else []
        while isinstance(array.type, _LISTS):
            levels.append(_counts(array))
            array = _plain(array.flatten())
        for depth, counts in enumerate(levels):
            seen.setdefault(depth, set()).update(counts[counts > 0].tolist())
        filled += int(np.count_nonzero(levels[0]))
        if filled >= _ROWS_JUDGED:
            break
    if any(len(lengths) > 1 for lengths in seen.values()):
        return None
    return tuple(lengths.pop() for lengths in seen.values()) if all(seen.values()) else ()


def row_layout(kind: Any, lengths: Lengths) -> np.ndarray:
    """Each value's place in the stored row, in the shape that the user sees."""
    places = np.arange(math.prod(lengths))
    if isinstance(kind, pa.FixedShapeTensorType):
        return places.reshape(kind.shape).transpose(kind.permutation or range(len(kind.shape)))
    return places.reshape(lengths)


def _check(counts: np.ndarray, length: int) -> None:
    if (odd := np.flatnonzero((counts != length) & (counts != 0))).size:
        raise RaggedError(odd[0])


def _spark_matrix(array: Any, length: int) -> np.ndarray:
    sizes, sparse = _spark_sizes(array)
    _check(sizes, length)
    _, _, indices, values = array.flatten()
    rows = np.repeat(np.arange(len(array)), _counts(values))
    columns = np.empty(len(rows), int)
    columns[sparse[rows]] = as_vector(indices.flatten())
    columns[~sparse[rows]] = np.tile(np.arange(length), np.count_nonzero(~sparse & (sizes > 0)))
    if not 0 <= columns.min(initial=0) <= columns.max(initial=0) < length:
        raise ValueError("a sparse vector has indices outside its size")
    matrix = np.zeros((len(array), length))
    matrix[rows, columns] = as_vector(values.flatten())
    matrix[sizes == 0] = np.nan
    return matrix


def as_rows(array: Any, lengths: Lengths) -> np.ndarray:
    """(rows, values) as they are stored. A null, and a null or empty list, are NaN."""
    array = _plain(array)
    if array.null_count == len(array):
        return np.full((len(array), math.prod(lengths)), np.nan, np.float32)
    if _is_spark_vector(array.type):
        return _spark_matrix(array, lengths[0])
    if not lengths:
        values = as_vector(array)[:, None]
        return np.where(is_null(array)[:, None], np.nan, values) if array.null_count else values
    counts = _counts(array)
    _check(counts, lengths[0])
    filled = np.flatnonzero(counts)
    try:
        values = as_rows(array.flatten(), lengths[1:]).reshape(len(filled), math.prod(lengths))
    except RaggedError as error:
        raise RaggedError(filled[error.args[0] // lengths[0]]) from None
    if len(filled) == len(array):
        return values
    matrix = np.full((len(array), values.shape[1]), np.nan, np.result_type(values, np.float32))
    matrix[filled] = values
    return matrix
