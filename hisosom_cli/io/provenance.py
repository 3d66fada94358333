"""How a file was made: when, at what cost, and by which versions."""

import platform
import re
import resource
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from hisosom_cli.version import __version__


def _from_status(field: bytes) -> int | None:
    with suppress(OSError):
        if found := re.search(field + rb":\s*(\d+)", Path("/proc/self/status").read_bytes()):
            return int(found[1]) << 10
    return None


def peak_memory() -> int:
    """This process's largest resident size so far, in bytes."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # on Linux, with its parent's too
    return _from_status(b"VmHWM") or (peak if sys.platform == "darwin" else peak << 10)


def resident_memory() -> int:
    """Its present size, or 0 where the system does not say."""
    return _from_status(b"VmRSS") or 0


def forget_peak_memory() -> None:
    """Let `peak_memory` start again from the present size, where the system can."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def provenance(seconds: float, jobs: int) -> dict[str, Any]:
    import h5py
    import numba
    import numpy as np

    versions = {module.__name__: module.__version__ for module in (np, numba, h5py)}
    return {
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "seconds": round(seconds, 3),
        "peak_memory": peak_memory(),
        "jobs": jobs,
        "versions": {"hisosom": __version__, "python": platform.python_version()} | versions,
    }
