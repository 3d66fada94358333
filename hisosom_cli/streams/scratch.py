"""Scratch space: arrays that one task leaves for another, or for a later pass."""

import sys
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from hisosom_cli.streams.rows import NumberedRows


class Kept(Protocol):
    """Some named arrays. If they are in a file, this is small and can be sent to a worker."""

    def read(self, name: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Those rows of one array. The caller must not change them."""
        ...

    def discard(self) -> None: ...


class Scratch(Protocol):
    room: int  # the bytes that a stage may hold in memory

    def keep(self, arrays: Mapping[str, np.ndarray]) -> Kept: ...


def kept_rows(kept: Kept, start: int = 0, stop: int | None = None) -> NumberedRows:
    """Rows that were kept as `rows._asdict()`."""
    return NumberedRows(*(kept.read(name, start, stop) for name in NumberedRows._fields))


class KeptInMemory:
    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = dict(arrays)

    def read(self, name: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        return self._arrays[name][start:stop]

    def discard(self) -> None:
        self._arrays.clear()


class MemoryScratch:
    room = sys.maxsize

    def keep(self, arrays: Mapping[str, np.ndarray]) -> Kept:
        return KeptInMemory(arrays)
