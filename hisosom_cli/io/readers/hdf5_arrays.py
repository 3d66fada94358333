"""HDF5 datasets with the values that their attributes declare, and sparse matrices in groups."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hisosom_cli.errors import InputError, needs, shown
from hisosom_cli.io.readers.bands import BAND_BYTES, Rows, chunked_rows
from hisosom_cli.io.readers.cells import as_texts
from hisosom_cli.io.readers.hdf5_links import source_datasets
from hisosom_cli.io.readers.stored import (
    Stored,
    data_frame,
    fields,
    fits_float32,
    refused,
    with_meanings,
)
from hisosom_cli.io.readers.table import told_apart

_CACHE_SLOTS = 10007  # a prime, well above the number of chunks that fit in the cache


def attribute(item: Any, name: str, default: str = "") -> str:
    """Give an attribute as text, however it is stored."""
    value = item.attrs.get(name, default)
    return default if isinstance(value, h5py.Empty) else "".join(as_texts(np.ravel(value)[:1]))


def _numbers(dataset: Any, *names: str) -> list[Any]:
    values = [np.ravel(dataset.attrs[name]) for name in names if name in dataset.attrs]
    return [value for some in values if some.dtype.kind in "fiu" for value in some]


def _decoded(raw: Stored, dataset: Any) -> Stored:
    """Apply the attributes of the CF conventions, as netCDF and xarray do."""
    given = np.array(_numbers(dataset, "_FillValue", "missing_value"))
    scale, offset = _numbers(dataset, "scale_factor")[:1], _numbers(dataset, "add_offset")[:1]
    unsigned = raw.dtype.kind == "i" and attribute(dataset, "_Unsigned").lower() == "true"
    if raw.dtype.kind not in "fiu" or not ((given == given).any() or scale or offset or unsigned):
        return raw
    with np.errstate(over="ignore"):  # in the data's type: float32 holds 1e20 only roughly
        codes = given.astype(raw.dtype) if raw.dtype.kind == "f" else given
    plain = np.dtype(raw.dtype.str.replace("i", "u")) if unsigned else raw.dtype
    narrow = all(fits_float32(each.dtype) for each in (raw, *scale, *offset))
    dtype = np.dtype(np.float32 if narrow else np.float64) if scale or offset else plain

    def decode(block: np.ndarray) -> np.ndarray:
        values = block.view(plain).astype(dtype, copy=False)
        if scale or offset:
            values = values * dtype.type(*scale or [1]) + dtype.type(*offset)
        return np.ma.array(values, mask=np.isin(block, codes))

    return raw.converted(decode, dtype)


def load_filters(dataset: Any, where: str) -> None:
    """Make the dataset's compression available, or say what to install."""
    plist = dataset.id.get_create_plist()
    for code, _, _, name in map(plist.get_filter, range(plist.get_nfilters())):
        if code >= h5py.h5z.FILTER_RESERVED and code != h5py.h5z.FILTER_LZF:
            # Importing netCDF4 puts its plugins on the search path, and they fail on others' files.
            for index in reversed(range(h5py.h5pl.size())):
                if b"netCDF4" in h5py.h5pl.get(index):
                    h5py.h5pl.remove(index)
            with suppress(ImportError):
                import_module("hdf5plugin")
        if not h5py.h5z.filter_avail(code):
            needs("hdf5plugin", "hdf5", f"{where}, whose compression is a plugin,")
            raise InputError(
                f"{where}: {shown(dataset.name)} is compressed with the filter {code} "
                f"({shown(name.decode(errors='replace'))}), which is not installed. Set "
                "HDF5_PLUGIN_PATH to its folder, or repack the file with gzip."
            )


class Hdf5File:
    """An open file, whose datasets can be read until `stack` is closed."""

    def __init__(self, target: Path, where: str, stack: ExitStack) -> None:
        self.where, self.stack = where, stack
        # Chunks are often taller than a block; the cache saves unpacking them for each block.
        self.root = stack.enter_context(
            h5py.File(target, "r", locking=False, rdcc_nbytes=BAND_BYTES, rdcc_nslots=_CACHE_SLOTS)
        )

    def raw(self, dataset: Any) -> Stored:
        """The values as they are stored."""
        shape = dataset.shape or ()

        @cache
        def rows(last: bool) -> Rows:
            for each in source_datasets(dataset, self.where):
                load_filters(each, self.where)
            chunks = None if dataset.dtype.hasobject else dataset.chunks
            axis, size = len(shape) - 1 if last else 0, dataset.dtype.itemsize
            return chunked_rows(dataset.__getitem__, shape, chunks, size, axis, self.stack)

        def take(last: bool, start: int, stop: int) -> np.ndarray:
            block = rows(last)(start, stop)
            return np.moveaxis(block, 0, -1) if last else block

        try:
            return Stored(shape, dataset.dtype, take)
        except TypeError:
            return refused(shape, "has a type that NumPy lacks. Save it as real numbers.")

    def array(self, dataset: Any) -> Stored:
        """Give the values as they are meant: unpacked, with gaps, and with names for codes."""
        stored = _decoded(self.raw(dataset), dataset)
        if not stored.is_table:
            return replace(stored, role="coordinate") if dataset.is_scale else stored
        columns = fields(stored)
        for name, column in columns.items():
            if codes := h5py.check_enum_dtype(column.dtype):
                columns[name] = with_meanings(column, {code: text for text, code in codes.items()})
        return data_frame(columns)

    def sparse(self, group: Any) -> Stored:
        """A CSR or CSC matrix, as AnnData, h5sparse and Cell Ranger write one."""
        from hisosom_cli.io.readers.sparse import PARTS, compressed

        stated = group.attrs.get("shape", group.attrs.get("h5sparse_shape", group.get("shape")))
        shape = tuple(int(size) for size in (() if stated is None else stated))
        parts = [self.raw(group[name]) for name in PARTS]
        layout = attribute(group, "encoding-type") or attribute(group, "h5sparse_format")
        if "barcodes" not in group:
            return compressed(parts, shape, layout, self.stack)
        # Cell Ranger stores genes by cells, by columns. The cells are the samples.
        places = (
            ("features/name", "features/id") if "features" in group else ("gene_names", "genes")
        )
        names, codes = (as_texts(group[place][()]) if place in group else [] for place in places)
        matrix = compressed(parts, shape[::-1], "csr", self.stack)
        return replace(matrix, names=told_apart(names or codes, codes or names))
