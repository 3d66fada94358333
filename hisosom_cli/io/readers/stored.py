"""An array in a file, described now and read later, a range of rows at a time."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from hisosom_cli.io.readers.cells import as_text

# Why a column is not trained on, where the format says so.
CATEGORIES, DATES, TEXT, BOOLEANS = "categories", "dates", "text", "true/false"


@dataclass(frozen=True)
class Stored:
    """`take(last, start, stop)` cuts the first axis, or the last.

    It gives a NumPy array, masked if need be, or a SciPy one where the array is sparse.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    take: Callable[[bool, int, int], Any]
    refusal: str = ""  # why it cannot be read, and what to do
    role: str = ""  # what it is if not a measurement, such as an index
    nonzeros: int | None = None  # the count of stored values, in a sparse matrix
    columns: Mapping[str, "Stored"] | None = None  # where it is a data frame

    @property
    def numeric(self) -> bool:
        return self.dtype.kind in "fiub" and not self.refusal

    @property
    def is_table(self) -> bool:
        return self.columns is not None or (bool(self.dtype.names) and len(self.shape) == 1)

    @property
    def is_vector(self) -> bool:
        return bool(self.shape) and math.prod(self.shape) in (self.shape[0], self.shape[-1])

    def whole(self) -> Any:
        return self.take(False, 0, self.shape[0])

    def converted(self, convert: Callable[[Any], Any], dtype: Any) -> "Stored":
        """The same array with `convert` applied to each block."""
        return replace(self, dtype=np.dtype(dtype), take=lambda *span: convert(self.take(*span)))


def cut(array: Any, last: bool, start: int, stop: int) -> Any:
    return array[..., start:stop] if last else array[start:stop]


def in_memory(array: np.ndarray) -> Stored:
    return Stored(array.shape, array.dtype, partial(cut, array))


def refused(shape: Sequence[int], why: str) -> Stored:
    return replace(in_memory(np.empty(0, object)), shape=tuple(shape), refusal=why)


def data_frame(columns: Mapping[str, Stored]) -> Stored:
    """Named arrays of one length."""
    length = max((column.shape[0] for column in columns.values()), default=0)
    return replace(in_memory(np.empty(0, object)), shape=(length, len(columns)), columns=columns)


def reversed_axes(stored: Stored) -> Stored:
    """Fortran and MATLAB files hold an array with its axes in the opposite order."""
    return replace(
        stored, shape=stored.shape[::-1], take=lambda last, a, b: stored.take(not last, a, b).T
    )


def fields(stored: Stored) -> dict[str, Stored]:
    """The columns of a data frame, or of a 1-D array of records, which share each read."""
    if stored.columns is not None:
        return dict(stored.columns)
    take = lru_cache(maxsize=1)(partial(stored.take, False))

    def field(name: str) -> Stored:
        kind = stored.dtype[name]
        return Stored(stored.shape + kind.shape, kind.base, lambda _, a, b: take(a, b)[name])

    return {name: field(name) for name in stored.dtype.names or ()}


def fits_float32(dtype: np.dtype) -> bool:
    return dtype.kind in "fiub" and np.can_cast(dtype, np.float32)


def as_floats(block: np.ndarray) -> np.ndarray:
    """NaN in place of masked cells. An array without a mask is returned as it is."""
    if not isinstance(block, np.ma.MaskedArray):
        return block
    values = block.data.astype(np.float32 if fits_float32(block.dtype) else np.float64)
    if block.mask is not np.ma.nomask:
        np.putmask(values, block.mask, np.nan)
    return values


def as_texts(values: np.ndarray) -> list[str]:
    """A column as labels or ids: 8.0 is "8", a time is in ISO 8601, and a gap is ""."""
    if isinstance(values, np.ma.MaskedArray):
        gaps = np.ma.getmaskarray(values).tolist()
        return ["" if gap else text for text, gap in zip(as_texts(values.data), gaps, strict=True)]
    if values.dtype.kind in "Mm":
        from hisosom_cli.io.arrow import time_texts

        return time_texts(values)
    if values.dtype.kind in "iubU":
        return list(map(str, values.tolist()))
    if values.dtype.kind == "f" and values.itemsize < 8:
        shortest = values.astype(str).astype(float)  # 0.1, not 0.10000000149
        values = np.where(values == np.round(values), values, shortest)
    if values.dtype.kind in "OS":
        with suppress(TypeError, UnicodeError):  # the usual case in HDF5, several times as fast
            return list(map(bytes.decode, values.tolist()))
    return [
        # Bytes that are not UTF-8 must stay distinct, or ids would merge.
        value.decode(errors="backslashreplace") if type(value) is bytes else as_text(value)
        for value in values.tolist()
    ]


def as_kept(values: np.ndarray) -> np.ndarray:
    """A column to carry into a result: numbers and times in their own type, all else as str."""
    if values.dtype.kind in "iub":
        return np.ma.array(values, copy=True)
    if values.dtype.kind == "f":
        return np.array(as_floats(values))
    return np.array(values) if values.dtype.kind in "Mm" else np.array(as_texts(values), object)


def with_categories(codes: Stored, names: Sequence[str]) -> Stored:
    """The name of each code, where -1 is a gap."""
    lookup = np.array([*names, ""], object)

    def named(block: np.ndarray) -> np.ndarray:
        if block.min(initial=0) < -1 or block.max(initial=-1) >= len(names):
            raise ValueError("a category's code has no name")
        return lookup[block]

    return replace(codes.converted(named, object), role=CATEGORIES)


def with_meanings(codes: Stored, meanings: Mapping[int, str]) -> Stored:
    """The name of each code of an enumeration; one without a name stands for itself."""

    def named(block: np.ndarray) -> np.ndarray:
        values = block.ravel().tolist()
        names = [meanings.get(code) or as_text(code) for code in values]
        return np.array(names, object).reshape(block.shape)

    return replace(codes.converted(named, object), role=CATEGORIES)
