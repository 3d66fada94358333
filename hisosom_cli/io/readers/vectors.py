"""Columns that hold a vector in each row: lists, tensors and Spark's feature vectors."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hisosom_cli.io.arrow import as_numbers, as_vector, is_number
from hisosom_cli.io.readers.cells import NUMBER_TYPES, BadCell

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_SPARK_FIELDS = ["type", "size", "indices", "values"]

Lengths = tuple[int, ...]  # of the lists at each depth


def item_type(kind: Any) -> Any:
    """Give the type of the numbers in an Arrow column of vectors, or None for any other."""
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_struct(kind) and [field.name for field in kind] == _SPARK_FIELDS:
        return pa.float64()
    if not isinstance(kind, _LISTS):
        return None
    return kind.value_type if is_number(kind.value_type) else item_type(kind.value_type)


def _expanded(value: Any) -> Any:
    """Give one of Spark's vectors, which may be sparse, as a list."""
    if not isinstance(value, dict) or list(value) != _SPARK_FIELDS:
        return value
    if value["indices"] is None:
        return value["values"]
    dense = np.zeros(value["size"])
    dense[value["indices"]] = value["values"]
    return dense.tolist()


def count_lengths(values: Sequence[Any]) -> Counter[Lengths]:
    """Count Python values by their shape, which is () for all but lists of numbers."""
    counts = Counter[Lengths]()
    for value in map(_expanded, values):
        shape = []
        while isinstance(value, list) and value:
            shape.append(len(value))
            value = value[0]
        if shape or value not in (None, []):
            counts[tuple(shape) if type(value) in NUMBER_TYPES else ()] += 1
    return counts


def as_rows(column: Any, lengths: Lengths) -> np.ndarray:
    """Give (rows, values). A null, and a null or empty list, are NaN."""
    width = math.prod(lengths)
    if isinstance(column, pa.FixedShapeTensorArray):
        order = (
            np.arange(width)
            .reshape(column.type.shape)
            .transpose(column.type.permutation or range(len(lengths)))
        )
        return as_rows(column.storage, (width,)).take(order.ravel(), axis=1)
    if not isinstance(column, Sequence):
        values, depth = getattr(column, "storage", column), 0
        while depth < len(lengths) and isinstance(values.type, _LISTS) and not values.null_count:
            if (as_vector(values.value_lengths()) != lengths[depth]).any():
                break
            values, depth = values.flatten(), depth + 1
        if depth == len(lengths) and is_number(values.type):
            return np.asarray(as_numbers(values)).reshape(-1, width)
        column = getattr(column, "storage", column).to_pylist()
    x = np.full((len(column), width), np.nan)
    for row, value in enumerate(column):
        try:
            if value is not None and value != []:
                x[row] = np.array(_expanded(value), float).reshape(width)
        except (ValueError, TypeError, IndexError, OverflowError):
            raise BadCell(
                row,
                f"this is not a list of {' x '.join(map(str, lengths))} numbers like those above. "
                "Fill it up with nulls, or leave it out with data.exclude.",
            ) from None
    return x
