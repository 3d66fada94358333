"""Our HDF5 files: versioned, checksummed, and never changed once published (docs/formats.md)."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xxhash

from hisosom_cli.errors import DamagedError, InputError
from hisosom_cli.io.atomic import replacing
from hisosom_cli.streams.rows import rows_within

VERSION = 1
CHUNK_BYTES = 1 << 20
# From 1.10 on, HDF5 checksums all of its own structures.
_FORMAT = {"libver": ("v110", "v110"), "locking": False, "rdcc_nbytes": 0}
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
def new_hdf5(path: Path) -> Iterator[h5py.File]:
    """An HDF5 file that appears, whole, when the block ends without an error."""
    with replacing(path) as partial:
        file = h5py.File(partial, "w", **_FORMAT)
        try:
            yield file
        except BaseException:
            with suppress(Exception):  # on a full disk, closing fails as well
                file.close()
            raise
        try:
            file.close()
        except RuntimeError as error:
            raise OSError(str(error)) from None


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


class Writer:
    def __init__(self, file: h5py.File) -> None:
        self.file = file
        self._hashers: dict[str, xxhash.xxh3_128] = {}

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

    def seal(self, kind: str, meta: Meta) -> Meta:
        """Finish with the description. Its digest covers the arrays, `input` and `content`."""
        arrays = {name: hasher.hexdigest() for name, hasher in self._hashers.items()}
        digest = digest_of(arrays, meta.get("input"), meta.get("content"))
        meta = meta | {"kind": kind, "digest": digest}
        made = meta.pop("made")  # kept apart, so that equal runs have equal datasets
        text = json.dumps(meta, allow_nan=False)
        self.file.attrs["made"] = np.bytes_(json.dumps(made))
        self.file.create_dataset("meta", data=np.array([text.encode()]), fletcher32=True)
        self.file.attrs.update(format=np.bytes_("hisosom"), kind=np.bytes_(kind), version=VERSION)
        return json.loads(text) | {"made": made}


@contextmanager
def creating(path: Path) -> Iterator[Writer]:
    with new_hdf5(path) as file:
        yield Writer(file)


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
        raise DamagedError(
            f"{path} is damaged: it fails its checksums, or is no HDF5 file. Restore it from a "
            "copy, or rebuild it in its run folder with `run` and overwrite=."
        ) from error


class Reader:
    def __init__(self, path: Path, file: h5py.File) -> None:
        self.path, self._file = path, file
        self.meta: Meta = json.loads(file["meta"][0]) | {"made": json.loads(file.attrs["made"])}
        self.version = int(file.attrs["version"])

    def has(self, name: str) -> bool:
        with _as_damage(self.path):
            return name in self._file

    def read(self, name: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        with _as_damage(self.path):
            return self._file[name][start:stop]

    def group(self, name: str) -> dict[str, np.ndarray]:
        with _as_damage(self.path):
            return {key: dataset[:] for key, dataset in self._file[name].items()}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        names: list[str] = []
        with _as_damage(self.path):
            self._file.visit(names.append)
            found = {name: self._file[name] for name in names if name != "meta"}
        return {name: item.shape for name, item in found.items() if isinstance(item, h5py.Dataset)}

    def verify(self) -> None:
        """Read everything, which checks every checksum."""
        for name, shape in self.shapes().items():
            with _as_damage(self.path):
                dataset = self._file[name]
                step = 16 * (dataset.chunks or (1 << 16,))[0]
                for start in range(0, shape[0], step):
                    dataset[start : start + step]


@contextmanager
def reading(path: Path, kind: str | None = None) -> Iterator[Reader]:
    """Open an artifact."""
    with ExitStack() as stack:
        with _as_damage(path):
            file = stack.enter_context(h5py.File(path, "r", locking=False, rdcc_nbytes=0))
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
