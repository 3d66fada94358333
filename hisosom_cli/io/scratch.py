"""Files that last only while a stage runs: scratch space that outgrows memory, and checkpoints."""

import io
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from hisosom_cli.errors import TryAgainError
from hisosom_cli.io.atomic import replacing
from hisosom_cli.streams.scratch import Kept, KeptInMemory

Arrays = dict[str, np.ndarray]


_CHECKSUM_BYTES = 16


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write a checksum of all that follows: the names, and each array in NumPy's format."""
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


class KeptInFile:
    def __init__(self, path: Path, arrays: Mapping[str, np.ndarray]) -> None:
        self._path, self._layout = path.absolute(), {}
        with replacing(path, durable=False) as partial, partial.open("wb") as stream:
            for name, array in arrays.items():
                self._layout[name] = stream.tell(), len(array), array[:0].copy()
                stream.write(array.ravel().view(np.uint8).data)

    def read(self, name: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        at, length, like = self._layout[name]
        rows, width = range(length)[start:stop], math.prod(like.shape[1:])
        offset = at + rows.start * width * like.itemsize
        values = np.fromfile(self._path, like.dtype, len(rows) * width, offset=offset)
        if len(values) < len(rows) * width:
            raise TryAgainError(
                f"The scratch file {self._path} was cut short. Run the command again."
            )
        return values.reshape(len(rows), *like.shape[1:])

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
