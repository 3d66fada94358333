"""Large arrays inside an HDF5 file, which any number of workers write and read at once.

HDF5 lets one thread work at a time, and one process write. But a contiguous dataset is a plain run
of bytes, so its rows can be moved without the library. HDF5 has no checksums for such a dataset;
ours are the XXH3-64 of each page of its bytes, whoever wrote them.
"""

import math
import mmap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

# Small enough that few rows share a page with another writer's, large enough to hash at full speed.
PAGE_BYTES = 1 << 16
ALIGNMENT = 64  # of a large slab in its file: a cache line, and so a whole number of any type


class Receipt(NamedTuple):
    """What one `Slab.write` did. It is small, and goes back to the file's `Writer`."""

    name: str
    start: int  # in bytes, from the start of the array
    stop: int
    checksums: np.ndarray  # of the pages that it filled alone


def _checksums(content: np.ndarray) -> np.ndarray:
    view, starts = content.data, range(0, len(content), PAGE_BYTES)
    hashes = (xxhash.xxh3_64_intdigest(view[at : at + PAGE_BYTES]) for at in starts)
    return np.fromiter(hashes, np.uint64, len(starts))


def _pages(size: int) -> int:
    """How many pages hold that many bytes."""
    return -(-size // PAGE_BYTES)


class Slab(NamedTuple):
    """Where a contiguous dataset's bytes are. It can be sent to a worker."""

    path: Path
    name: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape[1:])

    @property
    def size(self) -> int:
        return self.shape[0] * self.row_bytes

    def write(self, start: int, rows: np.ndarray) -> Receipt:
        """Store `rows` from row `start` on. Doing so again does no harm."""
        if rows.shape[1:] != self.shape[1:] or not 0 <= start <= self.shape[0] - len(rows):
            raise ValueError(f"{rows.shape} at row {start} does not fit {self.name} {self.shape}")
        content = np.ascontiguousarray(rows, self.dtype).reshape(-1).view(np.uint8)
        first = start * self.row_bytes
        last = first + len(content)
        with self.path.open("r+b") as stream:
            stream.seek(self.offset + first)
            stream.write(content.data)
        head = -first % PAGE_BYTES
        tail = 0 if last == self.size else last % PAGE_BYTES
        return Receipt(
            self.name, first, last, _checksums(content[head : max(0, len(content) - tail)])
        )

    def _read_pages(self, first: int, last: int) -> np.ndarray:
        """Fewer bytes come back if the file was cut short."""
        content = np.empty(min(last * PAGE_BYTES, self.size) - first * PAGE_BYTES, np.uint8)
        with self.path.open("rb") as stream:
            stream.seek(self.offset + first * PAGE_BYTES)
            return content[: stream.readinto(content.data)]

    def checksums(self, receipts: Sequence[Receipt]) -> np.ndarray:
        """Of every page, once all rows are written. Pages that writers shared are read back."""
        checksums, reached = np.zeros(_pages(self.size), np.uint64), 0
        shared = np.ones(len(checksums), bool)
        for _, start, stop, own in sorted(receipts, key=lambda receipt: receipt[1:3]):
            reached = stop if start == reached else -1
            pages = slice(_pages(start), _pages(start) + len(own))
            checksums[pages], shared[pages] = own, False
        if reached != self.size:
            raise ValueError(f"The rows of {self.name} were not each written once")
        for page in np.flatnonzero(shared).tolist():
            checksums[page] = _checksums(self._read_pages(page, page + 1))[0]
        return checksums

    def mapped(self, checksums: np.ndarray) -> np.ndarray:
        """All rows, checked, in the system's cache of the file and not in a copy of it."""
        if not self.size or self.offset % ALIGNMENT:
            return self.read(checksums)
        with self.path.open("rb") as stream:
            file = mmap.mmap(stream.fileno(), self.offset + self.size, access=mmap.ACCESS_COPY)
        content = np.frombuffer(file, np.uint8, offset=self.offset)
        if not np.array_equal(_checksums(content), checksums):
            raise ValueError(f"{self.name} fails its checksums")
        return content.view(self.dtype).reshape(self.shape)

    def read(self, checksums: np.ndarray, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Those rows. A ValueError says that they are not the bytes that were written."""
        start, stop, _ = slice(start, stop).indices(self.shape[0])
        if start >= stop or not self.size:
            return np.empty((max(0, stop - start), *self.shape[1:]), self.dtype)
        first, skipped = divmod(start * self.row_bytes, PAGE_BYTES)
        last = _pages(stop * self.row_bytes)
        content = self._read_pages(first, last)
        if not np.array_equal(_checksums(content), checksums[first:last]):
            raise ValueError(f"{self.name} fails its checksums")
        wanted = content[skipped : skipped + (stop - start) * self.row_bytes]
        return wanted.view(self.dtype).reshape(-1, *self.shape[1:])
