"""Large arrays inside an HDF5 file, which any number of workers write and read at once.

HDF5 lets one thread work at a time, and one process write. But a contiguous dataset is a plain run
of bytes, so its rows can be moved without the library. HDF5 has no checksums for such a dataset;
ours are the XXH3-64 of each page of its bytes, whoever wrote them.

An NFS client writes whole pages, so two machines that wrote parts of one would undo each other's
work. A worker therefore writes only the pages that it fills, and hands the rest to the owner.
"""

import math
import mmap
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

PAGE_BYTES = 1 << 16  # the largest page of common machines; large slabs begin at a multiple of it
ALIGNMENT = 64  # that mapping needs: a cache line, and so a whole number of any type


class Receipt(NamedTuple):
    """What one `Slab.write` did. It goes back to the file's `Writer`."""

    name: str
    start: int  # in bytes, from the start of the array
    stop: int
    checksums: np.ndarray  # of the pages that it wrote
    head: bytes  # what lies before those pages
    tail: bytes  # and after them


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
        begin = len(content) if self.offset % PAGE_BYTES else min(-first % PAGE_BYTES, len(content))
        end = len(content) - (len(content) - begin) % PAGE_BYTES
        self.put(first + begin, content[begin:end].data)
        rest = content[:begin].tobytes(), content[end:].tobytes()
        return Receipt(
            self.name, first, first + len(content), _checksums(content[begin:end]), *rest
        )

    def put(self, at: int, content: bytes | memoryview) -> None:
        if len(content):
            with self.path.open("r+b") as stream:
                stream.seek(self.offset + at)
                stream.write(content)

    def _read_pages(self, first: int, last: int) -> np.ndarray:
        """Fewer bytes come back if the file was cut short."""
        content = np.empty(min(last * PAGE_BYTES, self.size) - first * PAGE_BYTES, np.uint8)
        with self.path.open("rb") as stream:
            stream.seek(self.offset + first * PAGE_BYTES)
            return content[: stream.readinto(content.data)]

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


class SlabOwner:
    """Finishes a slab from its receipts: it writes the shared pages, and keeps all checksums."""

    def __init__(self, slab: Slab) -> None:
        self._slab, self._checksums = slab, np.zeros(_pages(slab.size), np.uint64)
        self._spans: list[tuple[int, int]] = []
        self._unfinished: dict[int, dict[int, bytes]] = {}  # each page's pieces, by their places

    def collect(self, receipt: Receipt) -> None:
        _, start, stop, checksums, head, tail = receipt
        self._spans.append((start, stop))
        self._checksums[_pages(start) : _pages(start) + len(checksums)] = checksums
        self._add(start, head)
        self._add(stop - len(tail), tail)

    def _add(self, at: int, content: bytes) -> None:
        while content:
            page, room = at // PAGE_BYTES, PAGE_BYTES - at % PAGE_BYTES
            pieces = self._unfinished.setdefault(page, {})
            pieces[at], at, content = content[:room], at + room, content[room:]
            if sum(map(len, pieces.values())) == min(
                PAGE_BYTES, self._slab.size - page * PAGE_BYTES
            ):
                whole = b"".join(piece for _, piece in sorted(self._unfinished.pop(page).items()))
                self._slab.put(page * PAGE_BYTES, whole)
                self._checksums[page] = xxhash.xxh3_64_intdigest(whole)

    def checksums(self) -> np.ndarray:
        """Return those of the bytes that were meant, once all rows are written."""
        reached = 0
        for start, stop in sorted(self._spans):
            reached = stop if start == reached else -1
        if reached != self._slab.size:
            raise ValueError(f"The rows of {self._slab.name} were not each written once")
        return self._checksums
