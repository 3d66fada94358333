"""Exclusive locks by `flock`. The kernel drops one when its holder dies, so none goes stale."""

import errno
import fcntl
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hisosom_cli.errors import InputError


def _this_process() -> str:
    job = os.environ.get("SLURM_JOB_ID")
    where = socket.gethostname() + (f" (Slurm job {job})" if job else "")
    return f"process {os.getpid()} on {where} since {time.strftime('%Y-%m-%d %H:%M:%S %Z')}"


def _taken(descriptor: int, path: Path) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            return False
        raise InputError(
            f"{path} cannot be locked: {error.strerror}. Choose a folder on a file system that "
            "has locks; Lustre needs the mount option `flock`."
        ) from None
    return True


def other_holder(path: Path) -> str | None:
    """Who has the lock now, unless nobody or this process does."""
    with suppress(OSError), path.open(errors="replace") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            holder, own = file.read(300), _this_process().partition(" since ")[0]
            return None if holder.startswith(f"{own} since ") else holder or "another process"
    return None


@contextmanager
def holding(path: Path, if_busy: Callable[[str], None]) -> Iterator[None]:
    """Hold the lock in the file `path`.

    If another has it, `if_busy` is told who. It raises to give up, or returns to wait.
    The file is never removed: two processes could then each lock a file of that name.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        if not _taken(descriptor, path):
            if_busy(os.pread(descriptor, 300, 0).decode(errors="replace") or "another process")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        with suppress(OSError):  # on a full disk the lock still holds
            os.ftruncate(descriptor, 0)
            os.write(descriptor, _this_process().encode())
            if "SLURM_JOB_ID" in os.environ:  # for readers on other machines
                os.fsync(descriptor)
        yield
    finally:
        os.close(descriptor)
