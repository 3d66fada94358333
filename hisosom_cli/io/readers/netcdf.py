"""A netCDF file as a table: a field at each time, or variables of one dimension as columns.

The netCDF4 library unpacks and masks the values. xarray would pass over valid ranges and default
fill values, and takes longer to import than most files take to read.
"""

import math
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.errors import listed, needs, shown
from hisosom_cli.io.readers import cf
from hisosom_cli.io.readers.arrays import array_table, column_table
from hisosom_cli.io.readers.bands import BAND_BYTES, Rows, chunked_rows
from hisosom_cli.io.readers.cells import DATES, as_texts
from hisosom_cli.io.readers.cf import Axes, attribute
from hisosom_cli.io.readers.files import named_file, refusal
from hisosom_cli.io.readers.stored import Stored, as_floats, in_memory, with_meanings
from hisosom_cli.io.readers.table import HEAD_CELLS, INDEX, LABEL_NAMES, Hints, Table
from hisosom_cli.io.readers.types import Source

_LOCK = threading.RLock()  # the library is not thread-safe, and shards are read on several threads
_MASKING = {"_FillValue", "missing_value", "valid_range", "valid_min", "valid_max"}


def _least_size(dataset: Any) -> int:
    """Work out the bytes that a netCDF-3 file needs, by the format's specification."""
    variables = dataset.variables.values()
    values = [
        holder.getncattr(name) for holder in (dataset, *variables) for name in holder.ncattrs()
    ]
    names = [
        *dataset.dimensions,
        *dataset.variables,
        *chain(*(h.ncattrs() for h in (dataset, *variables))),
    ]
    sizes = (len(item) if isinstance(item, str | bytes) else item.nbytes for item in names + values)
    header = 32 + 8 * len(dataset.dimensions) + 12 * len(values) + sum(n + -n % 4 for n in sizes)
    return header + sum(28 + 4 * v.ndim + math.prod(v.shape) * v.dtype.itemsize for v in variables)


def _all_variables(group: Any) -> dict[str, Any]:
    """List them by their paths, such as `forecast/t2m`."""
    inner = {name: _all_variables(each) for name, each in group.groups.items()}
    return group.variables | {f"{n}/{k}": v for n, found in inner.items() for k, v in found.items()}


def _field(variable: Any, along: str | None, row: Sequence[str], stack: ExitStack) -> Stored:
    """Give the samples `along` a dimension, or one sample, each with the dimensions of `row`."""
    names, shape = list(variable.dimensions), variable.shape
    axis, others = names.index(along) if along else 0, [name for name in names if name != along]
    order = [others.index(name) + 1 for name in dict.fromkeys([*row, *others])]
    row_shape = [shape[names.index(name)] for name in row]
    packing = [
        np.asarray(getattr(variable, n))
        for n in {"scale_factor", "add_offset"} & {*variable.ncattrs()}
    ]
    dtype = np.dtype(object) if variable.dtype is str else np.dtype(variable.dtype)
    if dtype.itemsize == 1 and _MASKING.isdisjoint(variable.ncattrs()):
        variable.set_auto_mask(False)  # bytes have no default fill value, but netCDF4 masks 255

    def read(index: tuple[slice, ...]) -> np.ndarray:
        with _LOCK:
            values = variable[index or ...]
        return as_floats(values) if row else np.ma.asarray(values)

    @cache
    def rows() -> Rows:
        if along is None or math.prod(shape) <= HEAD_CELLS:  # a call costs more than all this
            whole = np.moveaxis(read(()), axis, 0) if along else read(())[None]
            return lambda start, stop: whole[start:stop].copy()
        with _LOCK:
            chunks = variable.chunking() if row else None
            if chunks := chunks if isinstance(chunks, list) else None:
                variable.set_var_chunk_cache(BAND_BYTES)
        return chunked_rows(read, shape, chunks, dtype.itemsize, axis, stack)

    def take(_: bool, start: int, stop: int) -> np.ndarray:
        block = rows()(start, stop).transpose(0, *order).reshape(stop - start, *row_shape, -1)
        return block[..., 0] if block.shape[-1] == 1 else np.fmax.reduce(block, -1)  # see `Axes`

    decoded = np.result_type(dtype, np.float32, *packing) if packing else dtype
    return Stored((shape[axis] if along else 1, *row_shape), decoded, take)


def _dates(variable: Any) -> np.ndarray:
    """Write times in ISO 8601, in any calendar. Those like "months since" stay numbers."""
    from netCDF4 import num2date

    counts, bounds = np.ma.ravel(variable[...]), cf.nearby(variable, attribute(variable, "bounds"))
    if bounds is not None and bounds.size == 2 * counts.size:
        # A mean that is stamped at the end of its period belongs to the period, not to the next.
        edges = np.ma.reshape(bounds[...], (-1, 2))
        counts = np.ma.where(counts >= edges.max(axis=1), edges.mean(axis=1), counts)
    texts, known = np.array(as_texts(counts), object), np.isfinite(as_floats(counts))
    with suppress(ValueError, OverflowError):
        calendar: Any = attribute(variable, "calendar").lower() or "standard"
        dates: Any = num2date(counts.data[known], attribute(variable, "units"), calendar)
        texts[known] = [date.isoformat() for date in dates]
    return texts


def _column(variable: Any, along: str | None, stack: ExitStack) -> Stored | None:
    """Give a variable with one value for each sample: a number, a date, text or a category."""
    characters = variable.dtype == "S1"  # netCDF-3 has no strings, so they have a dimension more
    codes = {code: name for name, code in getattr(variable.datatype, "enum_dict", {}).items()}
    dimensions = variable.dimensions[: variable.ndim - characters]
    simple = cf.is_numeric(variable) or variable.dtype is str or codes or (characters and along)
    if not simple or dimensions != ((along,) if along else ()):
        return None
    if characters:
        variable.set_auto_chartostring(False)
        letters = np.ascontiguousarray(np.ma.filled(variable[...], b""))
        return in_memory(np.strings.rstrip(letters.view(f"S{letters.shape[1]}")[:, 0], b" \0"))
    if cf.counts_time(variable):
        return replace(in_memory(_dates(variable)), role=DATES)
    if attribute(variable, "flag_values"):
        words = attribute(variable, "flag_meanings").split()
        codes = dict(zip(np.ravel(variable.flag_values).tolist(), words, strict=False))
    stored = _field(variable, along, (), stack)
    return with_meanings(stored, codes) if codes else stored


def _choose(where: str, variables: dict[str, Any], source: Source, hints: Hints) -> list[str]:
    """Take the variables that are named, or else the only field; none for a table of columns."""
    data = {k: v for k, v in cf.data_variables(variables).items() if cf.is_numeric(v)}
    listing = listed(list(data), 30, [", ".join(variable.dimensions) for variable in data.values()])
    keys, usual = ([key.lstrip("/") for key in some] for some in (source.key, hints.keys))
    for key in keys:
        if key not in variables or not cf.is_numeric(variables[key]) or not variables[key].ndim:
            raise refusal(f"{where} has no numeric variable {shown(key)}. Set data.key: {listing}.")
    trained = (hints.like.geo or hints.like.axes).get("variable", "").split(", ")
    for some in (keys, usual, trained):
        if some and all(key in variables for key in some):
            return some
    data = {k: v for k, v in data.items() if k not in hints.beside and k not in LABEL_NAMES}
    fields = {name: variable for name, variable in data.items() if variable.ndim > 1}
    fields = {k: v for k, v in fields.items() if Axes(v).along and Axes(v).timed} or fields
    if len(fields) > 1 or not (fields or len({v.dimensions for v in data.values()}) == 1):
        what = "several variables" if data else "no numeric variable besides its coordinates"
        raise refusal(f"{where} holds {what}. Name one with data.key: {listing or 'none'}.")
    for name, variable in fields.items():
        # A standard name on both sides is compared later, and says more than the variable's name.
        declared = attribute(variable, "standard_name") and "quantity" in hints.like.axes
        if any(trained) and not declared:
            raise refusal(
                f"{where} holds {shown(name)}, but the training data held {listed(trained)}. If "
                "they are the same quantity, name it with data.key."
            )
    return list(fields)


def _table(
    where: str, variables: dict[str, Any], source: Source, hints: Hints, stack: ExitStack
) -> Table:
    keys, data = _choose(where, variables, source, hints), cf.data_variables(variables)
    chosen = [variables[key] for key in keys] or list(filter(cf.is_numeric, data.values()))[:1]
    first, *_ = axes = [Axes(variable, source.transpose) for variable in chosen]
    if len({each.along for each in axes}) > 1:
        raise refusal(f"{where}: {listed(keys)} do not share their samples. Check data.key.")
    if source.transpose and (first.timed or not keys):
        raise refusal(f"{where} says which way its samples run. Remove data.transpose.")
    weights = [each.weights(where) for each in axes if source.latitude_weight and not hints.query]
    index = (
        first.time
        if first.timed and first.time is not None
        else first.coordinates.get(first.along or "")
    )
    arrays = {}
    for name, variable in variables.items():
        if name not in keys and (stored := _column(variable, first.along, stack)):
            role = INDEX if variable is index else stored.role if name in data else "coordinate"
            arrays[name] = replace(stored, role=role)
    if not keys:
        table = column_table(where, arrays, {})
        stated = (attribute(variables[name], "units") for name in arrays)
        table.units = {i: f"[{unit}]" for i, unit in enumerate(stated) if unit}
        return table
    arrays |= {
        k: _field(a.variable, a.along, a.row, stack) for k, a in zip(keys, axes, strict=True)
    }
    table = array_table(where, arrays, Source(source.paths, tuple(keys)), hints)
    facts = {"variable": ", ".join(keys)}
    units = ", ".join(dict.fromkeys(attribute(variable, "units") for variable in chosen))
    table.declared["geo"] = (geo := first.geo()) and geo | {"units": units} | facts
    for number, each in enumerate(axes):
        facts |= {
            f"{k} of variable {number + 1}" if number else k: v for k, v in each.facts().items()
        }
    table.declared |= {
        "axes": facts,
        "column_weights": weights and np.concatenate(weights).tolist(),
    }
    return table


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    library = needs("netCDF4", "netcdf", str(path))
    file = named_file(path, stack).absolute()  # which the library cannot take for an address
    with _LOCK:
        dataset = library.Dataset(file)

        @stack.callback
        def close() -> None:
            with _LOCK:
                dataset.close()

        # The library would read zeros for whatever is missing.
        if dataset.disk_format == "NETCDF3" and file.stat().st_size < _least_size(dataset):
            raise EOFError("it is shorter than its variables")
        return _table(str(path), _all_variables(dataset), source, hints, stack)
