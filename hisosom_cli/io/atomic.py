"""Publish a file whole or not at all: write beside it, sync, rename."""

import errno
import os
import re
import shutil
import socket
import stat
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hisosom_cli.errors import InputError
from hisosom_cli.interrupts import stop_if_abandoned

PARTIAL = ".hisosom-partial"
_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_MADE_HERE = re.compile(rf"\.{_HOST}-(\d{{1,9}})-\w+{re.escape(PARTIAL)}$")
_cleanups: list[Callable[[], object]] = []
_running = threading.Event()
_running.set()


def partial_name(path: Path) -> Path:
    """It says who writes it. The name is cut, so that any name that is allowed can be written."""
    return path.with_name(f".{path.name[:48]}.{_HOST}-{os.getpid()}-{os.urandom(4).hex()}{PARTIAL}")


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


@contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder that goes when the block ends; after a kill, the next writer removes it."""
    folder = partial_name(parent.absolute() / "work")
    with even_if_stopped(lambda: _remove(folder)):
        remove_abandoned(parent)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            _remove(folder)


def remove_abandoned(folder: Path) -> None:
    """Remove the partial files of this machine's dead processes."""
    with suppress(OSError):
        for partial in folder.glob(f".*{PARTIAL}"):
            if match := _MADE_HERE.search(partial.name):
                try:
                    os.kill(int(match[1]), 0)
                except ProcessLookupError:
                    _remove(partial)
                except PermissionError:  # another user's, and alive
                    continue


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync_folder(path: Path) -> None:
    try:
        _sync(path)
    except OSError as error:  # some network file systems cannot, and a drop box cannot be read
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EACCES):
            raise


@contextmanager
def _permissions_of(old: Path, new: Path) -> Iterator[None]:
    """From the first byte on, `new` is as private as the file that it will replace."""
    if not old.is_file():
        yield
        return
    status = old.stat()
    new.touch(0o600)
    with suppress(OSError):  # not one of our groups
        os.chown(new, -1, status.st_gid)
    yield
    with suppress(OSError):  # some file systems have no modes
        if new.stat().st_nlink == 1:  # or it has become another name of some other file
            new.chmod(stat.S_IMODE(status.st_mode))


@contextmanager
def replacing(path: Path, *, durable: bool = True, follow_link: bool = True) -> Iterator[Path]:
    """Yield a name to write to; it becomes `path` only if the block ends without an error.

    `durable=False` skips the syncs, for files that are checked when read and can be made again.
    As with a plain write, a file keeps its permissions and a symbolic link leads to its target.
    A run's own files do not follow links, which may lead to another run's.
    """
    if follow_link and path.is_symlink():
        path = Path(os.path.realpath(path))
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a device or a pipe. Name an ordinary file.")
    partial = partial_name(path)

    def discard() -> None:
        with suppress(OSError):
            partial.unlink()

    with even_if_stopped(discard):
        path.parent.mkdir(parents=True, exist_ok=True)
        if durable:
            remove_abandoned(path.parent)
        try:
            with _permissions_of(path, partial):
                yield partial
                if durable:
                    _sync(partial)
            stop_if_abandoned()
            partial.replace(path)
            if durable:
                _sync_folder(path.parent)
        except OSError as error:
            if not error.filename or str(error.filename) == str(partial):
                error.filename, error.filename2 = str(path), None
            raise
        finally:
            discard()


@contextmanager
def even_if_stopped(clean_up: Callable[[], object]) -> Iterator[None]:
    """Have `clean_up` called if a signal ends the process inside the block, without unwinding."""
    _cleanups.append(clean_up)
    _running.wait()  # other threads must begin nothing new behind the cleaning
    try:
        yield
    finally:
        _cleanups.remove(clean_up)


def discard_unfinished() -> None:
    """For a process that is about to end without unwinding."""
    _running.clear()
    for clean_up in _cleanups[::-1]:
        with suppress(Exception):
            clean_up()
