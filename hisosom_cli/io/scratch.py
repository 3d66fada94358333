"""Files that last only while a stage runs: scratch space that outgrows memory, and checkpoints."""

import io
import math
import os
from collections.abc import Iterable, Mapping
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import numpy as np
import xxhash

from hisosom_cli.errors import TryAgainError
from hisosom_cli.io.atomic import replacing
from hisosom_cli.streams.scratch import Kept, KeptInMemory

Arrays = dict[str, np.ndarray]
_CHECKSUM_BYTES = 16


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """A checksum, and then the names and each array in NumPy's format. A zip's CRC is slower."""
    content = io.BytesIO()
    for array in np.array(list(arrays)), *arrays.values():
        np.save(content, array, allow_pickle=False)
    with replacing(path, durable=False) as partial, partial.open("wb") as stream:
        stream.writelines([xxhash.xxh3_128_digest(content.getbuffer()), content.getbuffer()])


def load_arrays(path: Path) -> Arrays | None:
    """None if the file is missing or fails its checksum."""
    try:
        stream = io.BytesIO(path.read_bytes())
    except OSError:
        return None
    if stream.read(_CHECKSUM_BYTES) != xxhash.xxh3_128_digest(stream.getbuffer()[_CHECKSUM_BYTES:]):
        return None
    return {name: np.load(stream) for name in np.load(stream).tolist()}


def _write(stream: IO[bytes], arrays: Iterable[np.ndarray]) -> None:
    for array in arrays:
        stream.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _read(stream: IO[bytes], at: int, count: int, like: np.ndarray) -> np.ndarray:
    out = np.empty((count, *like.shape[1:]), like.dtype)
    stream.seek(at)
    if stream.readinto(out.reshape(-1).view(np.uint8)) != out.nbytes:  # type: ignore[attr-defined]
        raise TryAgainError(f"The scratch file {stream.name} was cut short. Run the command again.")
    return out


class KeptInFile:
    def __init__(self, path: Path, arrays: Mapping[str, np.ndarray]) -> None:
        self._path = path.absolute()
        starts = accumulate((array.nbytes for array in arrays.values()), initial=0)
        self._layout = {
            name: (at, len(array), array[:0].copy())
            for (name, array), at in zip(arrays.items(), starts, strict=False)
        }
        with replacing(path, durable=False) as partial, partial.open("wb") as stream:
            _write(stream, arrays.values())

    def read(self, name: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        at, length, like = self._layout[name]
        start, stop, _ = slice(start, stop).indices(length)
        if start >= stop:
            return like
        row_bytes = like.itemsize * math.prod(like.shape[1:])
        with self._path.open("rb", buffering=0) as stream:
            return _read(stream, at + start * row_bytes, stop - start, like)

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)


class FolderScratch:
    """The one choice between memory and disk: memory until `held` bytes are used, then files."""

    def __init__(self, folder: Path, room: int, held: int) -> None:
        self._folder, self.room, self._left = folder, room, held

    def keep(self, arrays: Mapping[str, np.ndarray]) -> Kept:
        self._left -= sum(array.nbytes for array in arrays.values())
        if self._left >= 0:
            return KeptInMemory(arrays)
        return KeptInFile(self._folder / os.urandom(8).hex(), arrays)
