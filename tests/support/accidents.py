"""For Dask's workers, which import this by name."""

import os
import signal
from contextlib import suppress


def fatal_once(marker, task, item):
    """The first worker to finish an item dies with the result, leaving whatever it wrote."""
    result = task(item)
    with suppress(FileExistsError):
        marker.symlink_to(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)
    return result
