"""Exclusive locks on files. The kernel drops one when its holder dies, so none goes stale.

They are `fcntl`'s record locks, which NFS, Lustre, GPFS and SMB all share between machines; GPFS
keeps an `flock` to one. On Linux they belong to the open file, and elsewhere to the process.
"""

import errno
import fcntl
import os
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hisosom_cli.errors import InputError

# The locked byte lies past the holder's name, since on SMB nobody else could read locked bytes.
NAME_BYTES = 300


def _lock(descriptor: int, wait: bool) -> None:
    if hasattr(fcntl, "F_OFD_SETLK"):
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, _request())
    else:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB), 1, NAME_BYTES)


def _request() -> bytes:
    """Return Linux's `struct flock` for the locked byte."""
    return struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, NAME_BYTES, 1, 0)


def _this_process() -> str:
    job = os.environ.get("SLURM_JOB_ID")
    where = socket.gethostname() + (f" (Slurm job {job})" if job else "")
    return f"process {os.getpid()} on {where} since {time.strftime('%Y-%m-%d %H:%M:%S %Z')}"


def _holder(descriptor: int) -> str:
    return os.pread(descriptor, NAME_BYTES, 0).decode(errors="replace") or "another process"


def other_holder(path: Path) -> str | None:
    """Name who has the lock, unless nobody or this process does. Asking takes no lock itself."""
    with suppress(OSError, AttributeError):
        command = (
            fcntl.F_OFD_GETLK
        )  # only Linux has it; elsewhere, closing the file would unlock it
        with path.open("rb") as file:
            state, holder = fcntl.fcntl(file, command, _request()), _holder(file.fileno())
        if struct.unpack_from("h", state)[0] != fcntl.F_UNLCK:
            own = _this_process().partition(" since ")[0]
            return None if holder.startswith(f"{own} since ") else holder
    return None


@contextmanager
def holding(path: Path, if_busy: Callable[[str], None]) -> Iterator[None]:
    """Hold the lock in the file `path`.

    If another has it, `if_busy` is told who. It raises to give up, or returns to wait.
    The file is never removed: two processes could then each lock a file of that name.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        try:
            _lock(descriptor, wait=False)
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EACCES):
                raise InputError(
                    f"{path} cannot be locked: {error.strerror}. Choose a folder on a file system "
                    "that has locks; Lustre needs the mount option `flock`."
                ) from None
            if_busy(_holder(descriptor))
            _lock(descriptor, wait=True)
        with suppress(OSError):  # on a full disk the lock still holds
            os.ftruncate(descriptor, 0)
            os.write(descriptor, _this_process().encode()[:NAME_BYTES])
            if "SLURM_JOB_ID" in os.environ:  # for readers on other machines
                os.fsync(descriptor)
        yield
    finally:
        os.close(descriptor)
