"""An array in a file, described now and read later, a range of rows at a time."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from hisosom_cli.io.readers.cells import CATEGORIES, as_text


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
    names: Sequence[str] = ()  # of a matrix's columns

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


def in_memory(array: np.ndarray) -> Stored:
    return Stored(
        array.shape, array.dtype, lambda last, a, b: array[..., a:b] if last else array[a:b]
    )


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
    """Put NaN in place of masked cells. An array without a mask is returned as it is."""
    if not isinstance(block, np.ma.MaskedArray):
        return block
    values = block.data.astype(np.float32 if fits_float32(block.dtype) else np.float64)
    np.copyto(values, np.nan, where=block.mask)
    return values


def with_meanings(codes: Stored, meanings: Mapping[int, str] | Sequence[str]) -> Stored:
    """Give the name of each code of a category. One without a name stands for itself.

    The codes of a list of names count from 0, and -1 is a gap.
    """
    names = meanings if isinstance(meanings, Mapping) else dict(enumerate(["", *meanings], -1))
    name = np.frompyfunc(lambda code: names[code] if code in names else as_text(code), 1, 1)
    return replace(codes.converted(name, object), role=CATEGORIES)
