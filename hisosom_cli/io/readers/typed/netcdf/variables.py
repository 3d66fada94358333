"""A netCDF variable as an array with its samples first, and the file that holds it."""

import math
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.io.readers.bands import BAND_BYTES, Rows, chunked_rows
from hisosom_cli.io.readers.files import named_file, needs
from hisosom_cli.io.readers.stored import (
    DATES,
    Stored,
    as_floats,
    as_texts,
    refused,
    with_meanings,
)
from hisosom_cli.io.readers.table import HEAD_CELLS
from hisosom_cli.io.readers.typed.netcdf.axes import attribute, counts_time, is_numeric

# The netCDF library is not thread-safe, and shards are read on several threads.
LOCK = threading.RLock()
_MASKING = {"_FillValue", "missing_value", "valid_range", "valid_min", "valid_max"}


def _padded(size: int) -> int:
    return size + -size % 4


def _least_size(dataset: Any) -> int:
    """The bytes that a netCDF-3 file needs, by the format's specification."""

    def attributes(holder: Any) -> int:
        values = {name: holder.getncattr(name) for name in holder.ncattrs()}
        sizes = (len(v) if isinstance(v, str | bytes) else v.nbytes for v in values.values())
        return 8 + sum(12 + _padded(len(name)) for name in values) + sum(map(_padded, sizes))

    size = 24 + attributes(dataset) + sum(8 + _padded(len(name)) for name in dataset.dimensions)
    for name, variable in dataset.variables.items():
        size += 20 + _padded(len(name)) + 4 * variable.ndim + attributes(variable)
        size += math.prod(variable.shape) * variable.dtype.itemsize
    return size


def open_dataset(path: Path, stack: ExitStack) -> Any:
    library = needs("netCDF4", "netcdf", str(path))
    path = named_file(path, stack).absolute()  # which the library cannot take for an address
    with LOCK:
        dataset = library.Dataset(path)

        @stack.callback
        def close() -> None:
            with LOCK:
                dataset.close()

        # The library would read zeros for whatever is missing.
        if dataset.disk_format == "NETCDF3" and path.stat().st_size < _least_size(dataset):
            raise EOFError("it is shorter than its variables")
    return dataset


def _decoded_type(variable: Any) -> np.dtype:
    packing = [name for name in ("scale_factor", "add_offset") if name in variable.ncattrs()]
    factors = [np.asarray(variable.getncattr(name)).dtype for name in packing]
    return np.result_type(variable.dtype, *factors, *[np.float32] * bool(factors))


def field(variable: Any, along: str | None, dimensions: Sequence[str], stack: ExitStack) -> Stored:
    """Samples `along` one dimension, or one sample, each with these `dimensions` in this order.

    Any other dimension has the length 1. The library unpacks the values, and masks them.
    """
    names, shape = list(variable.dimensions), variable.shape
    axis = 0 if along is None else names.index(along)
    others = [name for name in names if name != along]
    order = [others.index(name) + 1 for name in dict.fromkeys([*dimensions, *others])]
    row_shape = [shape[names.index(name)] for name in dimensions]
    dtype = _decoded_type(variable) if is_numeric(variable) else np.dtype(object)
    itemsize = getattr(variable.dtype, "itemsize", 0)  # as it is stored
    if dtype.itemsize == 1 and not _MASKING.intersection(variable.ncattrs()):
        variable.set_auto_mask(False)  # bytes have no default fill value, but netCDF4 masks 255

    def read(index: tuple[slice, ...]) -> np.ndarray:
        with LOCK:
            values = variable[index or ...]
        return as_floats(values) if dimensions else np.ma.asarray(values)

    @cache
    def rows() -> Rows:
        if along is None:
            return lambda *_: read(())[None]
        if math.prod(shape) <= HEAD_CELLS:  # each call costs more than copying all this
            whole = np.moveaxis(read(()), axis, 0)
            return lambda start, stop: whole[start:stop].copy()
        with LOCK:
            chunks = variable.chunking() if dimensions else None
            if chunks := chunks if isinstance(chunks, list) else None:
                variable.set_var_chunk_cache(BAND_BYTES)
        return chunked_rows(read, shape, chunks, itemsize, axis, stack)

    def take(_: bool, start: int, stop: int) -> np.ndarray:
        return rows()(start, stop).transpose(0, *order).reshape(stop - start, *row_shape)

    return Stored((1 if along is None else shape[axis], *row_shape), dtype, take)


def _dates(counts: np.ndarray, units: str, calendar: str) -> np.ndarray:
    """ISO 8601 in any calendar. Times that have no dates, as in "months since", stay numbers."""
    from netCDF4 import num2date

    texts = np.full(len(counts), "", object)
    known = ~np.ma.getmaskarray(counts) & np.isfinite(np.ma.getdata(counts))
    values = np.ma.getdata(counts)[known]
    try:
        dates: Any = num2date(values, units, calendar)
        texts[known] = [date.isoformat() for date in dates]
    except (ValueError, OverflowError):
        texts[known] = as_texts(values)
    return texts


def _from_characters(variable: Any) -> Stored:
    """netCDF-3 has no strings, so text has a dimension for its characters."""
    variable.set_auto_chartostring(False)
    variable.set_auto_mask(False)

    def take(_: bool, start: int, stop: int) -> np.ndarray:
        with LOCK:
            block = np.ascontiguousarray(variable[start:stop])
        return np.strings.rstrip(block.view(f"S{block.shape[1]}")[:, 0], b" \0")

    return Stored(variable.shape[:1], np.dtype(object), take)


def is_column(variable: Any, along: str | None) -> bool:
    """Whether it has one value for each sample."""
    if along is None:
        return not variable.ndim and is_numeric(variable)
    return variable.dimensions[:1] == (along,) and variable.ndim == 1 + (variable.dtype == "S1")


def column(variable: Any, along: str | None, stack: ExitStack) -> Stored:
    """One value for each sample: a number, a date, text or a category."""
    if variable.dtype == "S1":
        return _from_characters(variable)
    stored = field(variable, along, (), stack)
    if counts_time(variable):
        units, calendar = attribute(variable, "units"), attribute(variable, "calendar").lower()
        dates = stored.converted(lambda part: _dates(part, units, calendar or "standard"), object)
        return replace(dates, role=DATES)
    if codes := getattr(variable.datatype, "enum_dict", None):
        return with_meanings(stored, {code: name for name, code in codes.items()})
    if attribute(variable, "flag_values") and (words := attribute(variable, "flag_meanings")):
        values = np.ravel(variable.flag_values).tolist()
        return with_meanings(stored, dict(zip(values, words.split(), strict=False)))
    if is_numeric(variable) or variable.dtype is str:
        return stored
    return refused(stored.shape, "holds compound or ragged values. Save it as plain numbers.")
