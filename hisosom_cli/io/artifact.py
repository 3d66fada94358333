"""Our HDF5 files: versioned, checksummed, and never changed once published (docs/formats.md)."""

import errno
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xxhash

from hisosom_cli.errors import DamagedError, InputError, TryAgainError
from hisosom_cli.io.atomic import replacing
from hisosom_cli.io.slabs import PAGE_BYTES, Receipt, Slab, SlabOwner
from hisosom_cli.streams.rows import rows_within
from hisosom_cli.streams.workers import Threads, Workers

VERSION = 3  # that we write, and the latest that we read
CHECKSUMS = "checksums"  # the group that holds those of each slab, under the slab's own name
CHUNK_BYTES = 1 << 20
VERIFIED_CELLS = 1 << 20  # at a time; a whole number of chunks
# From 1.10 on, HDF5 checksums all of its own structures.
_FORMAT = {"libver": ("v110", "v110"), "locking": False, "rdcc_nbytes": 0}
_FORMAT |= {"alignment_threshold": CHUNK_BYTES, "alignment_interval": PAGE_BYTES}
Meta = dict[str, Any]


class ForeignError(InputError):
    """A sound file that is not ours to read or replace."""


def digest_of(*parts: Any) -> str:
    """Of arrays, and of anything that JSON can hold."""
    hasher = xxhash.xxh3_128()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            hasher.update(json.dumps(part, sort_keys=True).encode())
    return hasher.hexdigest()


@contextmanager
def _as_system_error() -> Iterator[None]:
    """When h5py fails to flush, the system's error is only in the text of a RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        number = re.search(r"errno = (\d+)", str(error))
        raise OSError(int(number[1]) if number else None, str(error)) from None


@contextmanager
def new_hdf5(path: Path, *, follow_link: bool = True) -> Iterator[h5py.File]:
    """An HDF5 file that appears, whole, when the block ends without an error."""
    with replacing(path, follow_link=follow_link) as partial:
        file = h5py.File(partial, "w", **_FORMAT)
        try:
            yield file
        except BaseException:
            with suppress(Exception):  # on a full disk, closing fails as well
                file.close()
            raise
        with _as_system_error():
            file.close()


def append(file: h5py.File, name: str, rows: np.ndarray, **options: Any) -> None:
    """Add rows to a dataset, which the first call makes."""
    if name not in file:
        shape = rows.shape[1:]
        step = rows_within(CHUNK_BYTES, rows.dtype.itemsize * int(np.prod(shape)))
        chunks = (min(step, max(len(rows), 256)), *(max(1, size) for size in shape))
        limits = (None, *(size or None for size in shape))
        options = {"chunks": chunks, "maxshape": limits} | options
        file.create_dataset(name, (0, *shape), rows.dtype, **options)
    dataset = file[name]
    dataset.resize(len(dataset) + len(rows), axis=0)
    if rows.size:
        dataset[len(dataset) - len(rows) :] = rows


def _slab(path: Path, name: str, dataset: h5py.Dataset) -> Slab:
    return Slab(path.absolute(), name, dataset.id.get_offset() or 0, dataset.shape, dataset.dtype)


class Writer:
    def __init__(self, file: h5py.File) -> None:
        self.file = file
        self._hashers: dict[str, xxhash.xxh3_128] = {}
        self._slabs: dict[str, SlabOwner] = {}

    def add(self, name: str, rows: np.ndarray) -> None:
        """Write an array, or more of its rows."""
        rows = np.ascontiguousarray(rows)
        append(self.file, name, rows, fletcher32=True)
        self._hashers.setdefault(name, xxhash.xxh3_128()).update(
            rows.reshape(-1).view(np.uint8).data
        )

    def add_all(self, arrays: Mapping[str, np.ndarray], prefix: str = "") -> None:
        for name, array in arrays.items():
            self.add(prefix + name, array)

    def reserve(self, name: str, shape: tuple[int, ...], dtype: np.typing.DTypeLike) -> Slab:
        """Make room for an array that workers fill. Their receipts must go to `collect`."""
        layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        layout.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        dataset = self.file.create_dataset(name, shape, dtype, dcpl=layout, fill_time="never")
        with _as_system_error():
            self.file.flush()  # the file takes its new length now, not under the workers' hands
        slab = _slab(Path(self.file.filename), name, dataset)
        self._slabs[name] = SlabOwner(slab)
        return slab

    def put_all(self, arrays: Mapping[str, np.ndarray], prefix: str = "") -> None:
        """Write whole arrays. Large ones become slabs, whose checksums cost far less."""
        for name, array in arrays.items():
            if array.nbytes < CHUNK_BYTES:
                self.add(prefix + name, array)
            else:
                self.collect(
                    [self.reserve(prefix + name, array.shape, array.dtype).write(0, array)]
                )

    def collect(self, receipts: Iterable[Receipt]) -> None:
        for receipt in receipts:
            self._slabs[receipt.name].collect(receipt)

    def seal(self, kind: str, meta: Meta) -> Meta:
        """Finish with the description. Its digest covers the arrays, `input` and `content`."""
        for name, owner in self._slabs.items():
            self.add(f"{CHECKSUMS}/{name}", owner.checksums())
        arrays = {name: hasher.hexdigest() for name, hasher in self._hashers.items()}
        digest = digest_of(arrays, meta.get("input"), meta.get("content"))
        meta = meta | {"kind": kind, "digest": digest}
        made = meta.pop("made")  # kept apart, so that equal runs have equal datasets
        text = json.dumps(meta, allow_nan=False)
        self.file.attrs["made"] = np.bytes_(json.dumps(made))
        self.file.create_dataset("meta", data=np.array([text.encode()]), fletcher32=True)
        self.file.attrs.update(format=np.bytes_("hisosom"), kind=np.bytes_(kind))
        self.file.attrs["version"] = VERSION
        return json.loads(text) | {"made": made}


@contextmanager
def creating(path: Path, *, follow_link: bool = True) -> Iterator[Writer]:
    with new_hdf5(path, follow_link=follow_link) as file:
        yield Writer(file)


def _replaced(path: Path) -> TryAgainError:
    return TryAgainError(f"{path} was replaced while it was read. Repeat the command.")


@contextmanager
def _as_damage(path: Path) -> Iterator[None]:
    """For calls of h5py alone, which answers damaged bytes with any of these."""
    try:
        yield
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Give it with -r, or name a file in it.") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except PermissionError:
        raise InputError(f"{path}: permission denied. Make the file readable.") from None
    except (OSError, KeyError, RuntimeError, ValueError, TypeError) as error:
        if getattr(error, "errno", None) == errno.ESTALE:  # NFS keeps no replaced file open
            raise _replaced(path) from None
        raise DamagedError(
            f"{path} is damaged: it fails its checksums, or is no HDF5 file. Restore it from a "
            "copy, or rebuild it in its run folder with `run` and overwrite=."
        ) from error


def _datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    names: list[str] = []
    group.visit(names.append)
    return {name: item for name in names if isinstance(item := group[name], h5py.Dataset)}


class Reader:
    def __init__(self, path: Path, file: h5py.File) -> None:
        self.path, self._file = path, file
        self.meta: Meta = json.loads(file["meta"][0]) | {"made": json.loads(file.attrs["made"])}
        self.version = int(file.attrs["version"])

    def has(self, name: str) -> bool:
        with _as_damage(self.path):
            return name in self._file

    def read(self, name: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        if name in self.slabs:
            return Pinned(self).read(name, start, stop)
        with _as_damage(self.path):
            return self._file[name][start:stop]

    @cached_property
    def slabs(self) -> dict[str, tuple[Slab, np.ndarray]]:
        """The arrays that workers wrote, each with its checksums."""
        with _as_damage(self.path):
            stored = _datasets(self._file[CHECKSUMS]) if CHECKSUMS in self._file else {}
            return {
                name: (_slab(self.path, name, self._file[name]), checksums[:])
                for name, checksums in stored.items()
            }

    def group(self, name: str) -> dict[str, np.ndarray]:
        with _as_damage(self.path):
            keys = list(self._file[name])
        return {key: self.read(f"{name}/{key}") for key in keys}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        with _as_damage(self.path):
            found = _datasets(self._file)
            return {
                name: dataset.shape
                for name, dataset in found.items()
                if name != "meta" and not name.startswith(f"{CHECKSUMS}/")
            }

    def verify(self, workers: Workers | None = None) -> None:
        """Read everything, which checks every checksum. The `workers` read the slabs."""
        shared = []
        for name, shape in self.shapes().items():
            step = rows_within(VERIFIED_CELLS, math.prod(shape[1:]))
            for start in range(0, shape[0], step):
                if name in self.slabs:
                    shared.append((name, start, start + step))
                else:
                    self.read(name, start, start + step)
        list((workers or Threads(1)).map(Pinned(self).check, shared, "verifying"))


class Pinned:
    """One version of an artifact, for long reading without a lock. It can be sent to a worker.

    Each read gives that version's bytes, or raises `TryAgainError` if the file has been replaced.
    """

    def __init__(self, reader: Reader) -> None:
        self.path, self.digest, self._slabs = reader.path, reader.meta["digest"], reader.slabs

    def read(self, name: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        if name in self._slabs:
            slab, checksums = self._slabs[name]
            with suppress(OSError, ValueError):
                return slab.read(checksums, start, stop)
        # An equal file may have taken its place, with the array at another offset.
        with reading_version(self.path, self.digest) as reader:
            if name not in reader.slabs:
                return reader.read(name, start, stop)
            slab, checksums = reader.slabs[name]
        try:
            with _as_damage(self.path):
                return slab.read(checksums, start, stop)
        except InputError:
            with reading_version(self.path, self.digest):
                raise

    def whole(self, name: str) -> np.ndarray:
        """Like `read`, but a slab is mapped into memory if it can be."""
        if name in self._slabs:
            slab, checksums = self._slabs[name]
            with suppress(OSError, ValueError):
                return slab.mapped(checksums)
        return self.read(name)

    def check(self, span: tuple[str, int, int]) -> None:
        self.read(*span)


def pinned(path: Path, digest: str) -> Pinned:
    with reading_version(path, digest) as reader:
        return Pinned(reader)


@contextmanager
def reading_version(path: Path, digest: str) -> Iterator[Reader]:
    """Open an artifact that had this digest when it was last seen."""
    if not path.exists():
        raise _replaced(path)
    with reading(path) as reader:
        if reader.meta["digest"] != digest:
            raise _replaced(path)
        yield reader


def _open(path: Path) -> h5py.File:
    """Take no lock, unless the caller has the file open with one: HDF5 then shares its handle."""
    try:
        return h5py.File(path, "r", locking=False, rdcc_nbytes=0)
    except OSError as error:
        if "locking flag" not in str(error):
            raise
        return h5py.File(path, "r")


@contextmanager
def reading(path: Path, kind: str | None = None) -> Iterator[Reader]:
    """Open an artifact."""
    with ExitStack() as stack:
        with _as_damage(path):
            file = stack.enter_context(_open(path))
            _check(path, dict(file.attrs), kind)
            reader = Reader(path, file)
        yield reader


def _check(path: Path, attributes: dict[str, Any], kind: str | None) -> None:
    if not isinstance(attributes.get("format"), bytes) or attributes["format"] != b"hisosom":
        raise ForeignError(
            f"{path} is not a hisosom {kind or 'artifact'} file. Name another file or folder."
        )
    if attributes["version"] > VERSION:
        raise ForeignError(
            f"{path} has format version {attributes['version']}, and this hisosom reads up to "
            f"{VERSION}. Upgrade hisosom."
        )
    if kind and attributes["kind"] != kind.encode():
        raise ForeignError(
            f"{path} is a hisosom {attributes['kind'].decode()} file, where a {kind} file is "
            "needed. Name another file or folder."
        )
