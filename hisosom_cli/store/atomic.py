"""Publish a file whole or not at all: write beside it, sync, rename."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL = ".hisosom-partial"
_unfinished: set[Path] = set()


def partial_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(4).hex()}{PARTIAL}")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a name to write to; it becomes `path` only if the block ends without an error.

    `durable=False` skips the syncs, for files that are checked when read and can be made again.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_name(path)
    _unfinished.add(partial)
    try:
        yield partial
        if durable:
            _sync(partial)
        partial.replace(path)
        if durable:
            _sync(path.parent)
    except OSError as error:
        if not error.filename or str(error.filename) == str(partial):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
        _unfinished.discard(partial)


def discard_unfinished() -> None:
    """For a process that is about to end without unwinding."""
    for partial in list(_unfinished):
        partial.unlink(missing_ok=True)
