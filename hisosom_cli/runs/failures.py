"""The system's errors, as one line with a remedy."""

import errno
import os

from hisosom_cli.errors import HisosomError, InputError

EXPLAINED = (HisosomError, OSError, MemoryError)


def explained(error: HisosomError | OSError | MemoryError) -> HisosomError:
    if isinstance(error, HisosomError):
        return error
    if isinstance(error, MemoryError):
        return HisosomError("Memory ran out. Set --memory to what is free, and try again.")
    place = f"{error.filename}: " if error.filename else ""
    reason = os.strerror(error.errno) if error.errno else " ".join(str(error).split())[:200]
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return HisosomError(
            f"{place}{reason}. Free some disk space and repeat the command; finished work is kept."
        )
    if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG):
        return InputError(f"{place}{reason}. Choose a path that can be written.")
    return HisosomError(f"{place}{reason}. Check the disk, and repeat the command.")
