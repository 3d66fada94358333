"""Files that last only while a stage runs: the spool, shards and checkpoints."""

import shutil
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from hisosom_cli.errors import TryAgainError
from hisosom_cli.hierarchy.routing import Batch
from hisosom_cli.io.atomic import replacing

Arrays = dict[str, np.ndarray]


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(path, durable=False) as partial, partial.open("wb") as stream:
        np.savez(stream, **arrays, _count=len(arrays))  # a zip's own index has no checksum


def load_arrays(path: Path) -> Arrays | None:
    """None if the file is missing, lacks an array or fails its checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            # We compress nothing, and each decompressor fails with errors of its own.
            if any(item.compress_type for item in archive.infolist()) or archive.testzip():
                return None
        with np.load(path) as archive:
            arrays = dict(archive)
        return arrays if arrays.pop("_count") == len(arrays) else None
    except (OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile, TokenError):
        return None


def _write(stream: IO[bytes], arrays: Iterable[np.ndarray]) -> None:
    for array in arrays:
        stream.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _read(stream: IO[bytes], at: int, count: int, like: np.ndarray) -> np.ndarray:
    out = np.empty((count, *like.shape[1:]), like.dtype)
    stream.seek(at)
    if stream.readinto(out.reshape(-1).view(np.uint8)) != out.nbytes:  # type: ignore[attr-defined]
        raise TryAgainError(f"The scratch file {stream.name} was cut short. Run the command again.")
    return out


class Spool:
    """Blocks that are walked several times: in memory up to `room` bytes, then in a file."""

    def __init__(self, path: Path, room: int) -> None:
        self._path, self._room = path, room
        self._held: list[Batch] = []
        self._filed: list[list[tuple[int, np.ndarray]]] = []

    def add(self, rows: Batch) -> None:
        self._room -= sum(column.nbytes for column in rows)
        if self._room >= 0:
            self._held.append(rows)
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with self._path.open("ab" if self._filed else "wb") as stream:
                _write(stream, rows)
        except OSError as error:
            error.filename = str(self._path)
            raise
        self._filed.append([(len(column), column[:0].copy()) for column in rows])

    def blocks(self, *, last_time: bool = False) -> Iterator[Batch]:
        for index in range(len(self._held)):
            yield self._held.pop(0) if last_time else self._held[index]
        if self._filed:
            with self._path.open("rb") as stream:
                for layout in self._filed:
                    yield Batch(*(_read(stream, stream.tell(), *column) for column in layout))

    def close(self) -> None:
        self._path.unlink(missing_ok=True)


class Stash:
    """Arrays that every task needs. With a `path`, other processes load them from there."""

    def __init__(self, arrays: Arrays, path: Path | None) -> None:
        self._arrays: Arrays | None = arrays
        self._path = path
        if path:
            save_arrays(path, arrays)

    def __getstate__(self) -> dict[str, Any]:
        return {"_arrays": None, "_path": self._path}

    def __getitem__(self, name: str) -> np.ndarray:
        return (self._arrays or _stashed(self._path))[name]


@lru_cache(maxsize=1)
def _stashed(path: Path) -> Arrays:
    if (arrays := load_arrays(path)) is None:
        raise TryAgainError(f"A worker cannot read {path}. Put the run folder on a shared disk.")
    return arrays


class Shards:
    """Rows sorted by patch, in parts: in memory, or with a `folder` in one file each."""

    def __init__(self, folder: Path | None, like: Batch, patches: int) -> None:
        """`like` is one row, and shows which columns there are."""
        self._folder, self._like, self._patches = folder, like, patches
        self._held: dict[int, tuple[Batch, np.ndarray]] = {}

    def put(self, index: int, rows: Batch, offsets: np.ndarray) -> None:
        if self._folder is None:
            self._held[index] = rows, offsets
            return
        with replacing(self._folder / str(index), durable=False) as path, path.open("wb") as stream:
            _write(stream, (offsets, *rows))

    def get(self, index: int, first: int, last: int) -> tuple[Batch, np.ndarray]:
        """A part's rows of the patches `first:last`, and their offsets."""
        if self._folder is None:
            rows, offsets = self._held[index]
            offsets = offsets[first : last + 1]
            return rows.part(offsets[0], offsets[-1]), offsets - offsets[0]
        with (self._folder / str(index)).open("rb", buffering=0) as stream:
            word = np.empty(0, np.int64)
            offsets = _read(stream, 8 * first, last + 1 - first, word)
            total = _read(stream, 8 * self._patches, 1, word)[0]
            at, columns = 8 * (self._patches + 1), []
            for like in self._like:
                count = len(like) * (offsets[-1] - offsets[0])
                columns.append(_read(stream, at + offsets[0] * like.nbytes, count, like))
                at += total * like.nbytes
        return Batch(*columns), offsets - offsets[0]

    def close(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
