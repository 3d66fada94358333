"""The data frames that pandas' `to_hdf` writes, in its fixed and its table format."""

import pickletools
from dataclasses import replace
from functools import partial
from typing import Any

import h5py
import numpy as np

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.stored import (
    BOOLEANS,
    Stored,
    as_texts,
    data_frame,
    fields,
    refused,
    with_categories,
)
from hisosom_cli.io.readers.table import INDEX, unique_names
from hisosom_cli.io.readers.typed.hdf5.datasets import Hdf5File, attribute, load_filters

_TO_PARQUET = "Save the frame with to_parquet instead."


def _typed(stored: Stored, kind: str) -> Stored:
    """Times and durations are stored as integers, and true/false as bytes."""
    if not kind.startswith(("datetime64", "timedelta64")):
        return replace(stored, role=BOOLEANS) if kind == "bool" else stored
    base, _, unit = kind.rstrip("]").partition("[")
    dtype = np.dtype(f"{base}[{unit.partition(',')[0] or 'ns'}]")
    return stored.converted(lambda block: block.astype(dtype), dtype)


def _split(block: Stored, names: list[str]) -> dict[str, Stored]:
    """A block's columns, which share each read."""
    if len(block.shape) == 1:
        return {names[0]: block}
    record = np.dtype([(f"f{index}", block.dtype) for index in range(len(names))])
    records = block.converted(lambda rows: np.ascontiguousarray(rows).view(record)[:, 0], record)
    columns = fields(replace(records, shape=block.shape[:1])).values()
    return {name: replace(c, role=block.role) for name, c in zip(names, columns, strict=True)}


def _pickled(where: str, name: str, length: int) -> Stored:
    def take(*_: Any) -> None:
        raise InputError(
            f"{where}: pandas has pickled the column {shown(name)}, and a pickle could run code. "
            f"{_TO_PARQUET} To do without the column, list it in data.exclude."
        )

    return Stored((length,), np.dtype(object), take)


def _fixed(file: Hdf5File, group: Any) -> Stored:
    if "axis0" not in group or "axis1" not in group:
        return refused((), f"is a data frame with a MultiIndex. {_TO_PARQUET}")
    index = _typed(file.raw(group["axis1"]), attribute(group["axis1"], "kind"))
    columns: dict[str, Stored] = {}
    for number in range(int(group.attrs["nblocks"])):
        names = as_texts(group[f"block{number}_items"][()])
        values = group[f"block{number}_values"]
        if values.dtype.hasobject:
            columns |= {name: _pickled(file.where, name, index.shape[0]) for name in names}
        else:
            kind = "bool" if values.id.get_type().get_class() == h5py.h5t.BITFIELD else ""
            columns |= _split(
                _typed(file.raw(values), attribute(values, "value_type", kind)), names
            )
    order = as_texts(group["axis0"][()])
    return _with_index({name: columns[name] for name in order if name in columns}, index)


def _literals(item: Any, name: str) -> list[str]:
    """The names in a pickled attribute, which is parsed and never run."""
    codes = pickletools.genops(bytes(item.attrs[name]))
    return [str(value) for code, value, _ in codes if code.name in ("UNICODE", "INT", "LONG")]


def _records(table: Any, _: bool, start: int, stop: int) -> np.ndarray:
    """In the file's own type, since HDF5 cannot convert the arrays of bits that hold true/false."""
    block, space = np.empty(stop - start, table.dtype), table.id.get_space()
    space.select_hyperslab((start,), block.shape)
    table.id.read(h5py.h5s.create_simple(block.shape), space, block, table.id.get_type())
    return block


def _table(file: Hdf5File, group: Any) -> Stored:
    table = group["table"]
    load_filters(table, file.where)
    blocks = fields(Stored(table.shape, table.dtype, partial(_records, table)))
    index = _typed(blocks.pop("index"), attribute(table, "index_kind"))
    columns: dict[str, Stored] = {}
    for key, block in blocks.items():
        names = _literals(table, f"{key}_kind")
        found = _split(_typed(block, attribute(table, f"{key}_dtype")), names)
        if categories := group.get(f"meta/{key}/meta/table"):
            found = {names[0]: with_categories(found[names[0]], as_texts(categories["values"]))}
        columns |= found
    order = _literals(group, "non_index_axes")[1:]  # after the axis' number
    return _with_index({name: columns[name] for name in order if name in columns}, index)


def _with_index(columns: dict[str, Stored], index: Stored) -> Stored:
    name = unique_names([*columns, INDEX])[-1]
    return data_frame(columns | {name: replace(index, role=INDEX)})


def stored_frame(file: Hdf5File, group: Any) -> Stored | None:
    kind = attribute(group, "pandas_type")
    if kind == "frame":
        return _fixed(file, group)
    return _table(file, group) if kind == "frame_table" else None
