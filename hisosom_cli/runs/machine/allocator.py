"""Set up glibc's allocator for blocks of rows, whose page faults can cost more than their sums."""

import ctypes
import sys

MOST_KEPT_FREE = 64 << 20  # by each thread's heap; a few blocks of rows
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # mallopt's parameters
_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "gnu_get_libc_version")


def keep_freed_memory(size: int = MOST_KEPT_FREE) -> None:
    """glibc would hand back each freed block of rows, and the next would fault its pages in."""
    if _IS_GLIBC:
        _libc.mallopt(_TRIM_THRESHOLD, size)
        _libc.mallopt(_TOP_PAD, size)  # or a worker thread's heap is unmapped as it empties
        _libc.mallopt(_MMAP_THRESHOLD, size // 2)


def return_freed_memory() -> None:
    if arrow := sys.modules.get("pyarrow"):  # it has an allocator of its own
        arrow.default_memory_pool().release_unused()
    if _IS_GLIBC:
        _libc.malloc_trim(0)


def tune(room: int, threads: int) -> None:
    """Freed memory that is kept stays a small part of `room`."""
    keep_freed_memory(min(MOST_KEPT_FREE, room // (16 * (threads + 1))))
