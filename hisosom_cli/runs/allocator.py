"""Set up glibc's allocator for blocks of rows, whose page faults can cost more than their sums."""

import ctypes
import mmap
import resource

MOST_KEPT_FREE = 64 << 20  # by each thread's heap; a few blocks of rows
HUGE_HEAP_BYTES = 1 << 30
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -2, -3, -4  # mallopt's parameters
_DEFAULT_MMAP_MAX = 1 << 16
_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "gnu_get_libc_version")


def keep_freed_memory(size: int = MOST_KEPT_FREE) -> None:
    """glibc would hand back each freed block of rows, and the next would fault its pages in."""
    if _IS_GLIBC:
        _libc.mallopt(_TRIM_THRESHOLD, size)
        _libc.mallopt(_TOP_PAD, size)  # or a worker thread's heap is unmapped as it empties
        _libc.mallopt(_MMAP_THRESHOLD, size // 2)


def use_huge_pages() -> None:
    """Serve the main thread's next allocations from 2 MiB pages. None is resident until used."""
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    if not _IS_GLIBC or any(limit != resource.RLIM_INFINITY for limit in limits):
        return
    _libc.mallopt(_TRIM_THRESHOLD, HUGE_HEAP_BYTES + 2 * MOST_KEPT_FREE)
    _libc.mallopt(_MMAP_MAX, 0)  # so that the heap itself grows
    _libc.malloc.restype = ctypes.c_void_p
    if start := _libc.malloc(ctypes.c_size_t(HUGE_HEAP_BYTES)):
        first_page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
        _libc.madvise(first_page, ctypes.c_size_t(HUGE_HEAP_BYTES), mmap.MADV_HUGEPAGE)
        _libc.free(ctypes.c_void_p(start))
    _libc.mallopt(_MMAP_MAX, _DEFAULT_MMAP_MAX)


def return_freed_memory() -> None:
    if _IS_GLIBC:
        _libc.malloc_trim(0)


def tune(room: int, threads: int) -> None:
    """Freed memory that is kept stays a small part of `room`."""
    keep_freed_memory(min(MOST_KEPT_FREE, room // (16 * (threads + 1))))
    if room >= 4 * HUGE_HEAP_BYTES:
        use_huge_pages()
