"""The data frames that pandas' `to_hdf` writes, in its fixed and its table format."""

import pickletools
import re
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import h5py
import numpy as np

from hisosom_cli.errors import shown
from hisosom_cli.io.readers.cells import BOOLEANS, as_text, as_texts
from hisosom_cli.io.readers.files import refusal
from hisosom_cli.io.readers.hdf5_arrays import Hdf5File, attribute, load_filters
from hisosom_cli.io.readers.stored import (
    Stored,
    data_frame,
    fields,
    refused,
    with_meanings,
)
from hisosom_cli.io.readers.table import INDEX, unique_names

_TO_PARQUET = "Save the frame with to_parquet instead."
_UNREAD = f"is a data frame with a MultiIndex, a time zone or pickled names. {_TO_PARQUET}"


def _typed(stored: Stored, kind: str, gap: str = "") -> Stored:
    """Times are stored as integers, true/false as bytes, and a missing text as `gap`."""
    if stored.dtype.kind == "S" and gap:
        return stored.converted(
            lambda block: np.where(block == gap.encode(), b"", block), stored.dtype
        )
    if not kind.startswith(("datetime64", "timedelta64")):
        return replace(stored, role=BOOLEANS) if kind == "bool" else stored
    base, _, unit = kind.rstrip("]").partition("[")
    dtype = np.dtype(f"{base}[{unit.partition(',')[0] or 'ns'}]")
    return stored.converted(lambda block: block.astype(dtype), dtype)


def _split(block: Stored, names: list[str]) -> dict[str, Stored]:
    """Give a block's columns, which share each read."""
    take = lru_cache(maxsize=1)(lambda a, b: block.take(False, a, b).reshape(b - a, len(names)))
    return {
        name: replace(
            block, shape=block.shape[:1], take=partial(lambda i, _, a, b: take(a, b)[:, i], i)
        )
        for i, name in enumerate(names)
    }


def _pickled(where: str, name: str, length: int) -> Stored:
    def take(*_: Any) -> None:
        raise refusal(
            f"{where}: pandas has pickled the column {shown(name)}, and a pickle could run code. "
            f"{_TO_PARQUET} To do without the column, list it in data.exclude."
        )

    return Stored((length,), np.dtype(object), take)


def _names(items: Any) -> list[str]:
    """Write the columns' names as they would be in Parquet, where 401.0 is "401.0"."""
    return [as_text(name) if type(name) is bytes else str(name) for name in items[()].tolist()]


def _fixed(file: Hdf5File, group: Any) -> Stored:
    kinds = [
        attribute(group[axis], "kind") if axis in group else "object" for axis in ("axis0", "axis1")
    ]
    if "object" in kinds or any("tz" in item.attrs for item in group.values()):
        return refused((), _UNREAD)
    index, columns = _typed(file.raw(group["axis1"]), kinds[1]), dict[str, Stored]()
    for number in range(int(group.attrs["nblocks"])):
        names, values = _names(group[f"block{number}_items"]), group[f"block{number}_values"]
        bits = "bool" if values.id.get_type().get_class() == h5py.h5t.BITFIELD else ""
        if values.dtype.hasobject:
            columns |= {name: _pickled(file.where, name, index.shape[0]) for name in names}
        else:
            columns |= _split(
                _typed(file.raw(values), attribute(values, "value_type", bits)), names
            )
    return _frame(columns, _names(group["axis0"]), index)


def _frame(columns: dict[str, Stored], order: list[str], index: Stored) -> Stored:
    named = {unique_names([*columns, INDEX])[-1]: replace(index, role=INDEX)}
    return data_frame({name: columns[name] for name in order} | named)


def _literals(item: Any, name: str) -> list[str]:
    """The names in a pickled attribute, which is parsed and never run."""
    codes = pickletools.genops(bytes(item.attrs[name]))
    kinds = ("UNICODE", "INT", "LONG", "FLOAT", "GLOBAL")
    return [
        code.name if code.name == "GLOBAL" else str(v) for code, v, _ in codes if code.name in kinds
    ]


def _records(table: Any, _: bool, start: int, stop: int) -> np.ndarray:
    """In the file's own type, since HDF5 cannot convert the arrays of bits that hold true/false."""
    block, space = np.empty(stop - start, table.dtype), table.id.get_space()
    space.select_hyperslab((start,), block.shape)
    table.id.read(h5py.h5s.create_simple(block.shape), space, block, table.id.get_type())
    return block


def _table(file: Hdf5File, group: Any) -> Stored:
    table, order = group["table"], _literals(group, "non_index_axes")[1:]  # after the axis' number
    # A zone is stored as the key "tz" and then a pickled object or a name, and its absence as N.
    odd = re.search(rb"Vtz\np\d+\n[^N]|VMultiIndex", bytes(group.attrs["info"]))
    if odd or "GLOBAL" in order or "multi" in attribute(group, "table_type"):
        return refused((), _UNREAD)
    load_filters(table, file.where)
    blocks, columns = (
        fields(Stored(table.shape, table.dtype, partial(_records, table))),
        dict[str, Stored](),
    )
    index = _typed(blocks.pop("index"), attribute(table, "index_kind"))
    for key, block in blocks.items():
        block = _typed(block, attribute(table, f"{key}_dtype"), attribute(group, "nan_rep"))
        if categories := group.get(f"meta/{key}/meta/table"):
            block = with_meanings(block, as_texts(categories["values"]))
        columns |= _split(block, _literals(table, f"{key}_kind"))
    return _frame(columns, order, index)


def stored_frame(file: Hdf5File, group: Any) -> Stored | None:
    read = {"frame": _fixed, "frame_table": _table}.get(attribute(group, "pandas_type"))
    return read(file, group) if read else None
