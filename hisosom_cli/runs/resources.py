"""The cores and memory that this process may use, which on a cluster are not the machine's."""

import ctypes
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hisosom_cli.errors import InputError

PROGRAM_BYTES = 300 << 20  # Python, the libraries and the compiler
MOST_KEPT_FREE = 64 << 20  # by each thread's heap; a few blocks of rows
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


class Resources(NamedTuple):
    jobs: int
    memory: int

    @property
    def room(self) -> int:
        """The bytes left for arrays."""
        return max(self.memory - PROGRAM_BYTES, self.memory // 4)

    @property
    def reader_bytes(self) -> int:
        """What each open file's reader may hold, where every job has one."""
        return self.room // (2 * self.jobs)

    @property
    def kept_free(self) -> int:
        return min(MOST_KEPT_FREE, self.room // (16 * (self.jobs + 1)))

    def require(self, need: float, what: str, remedy: str) -> None:
        if need > self.memory:
            raise InputError(
                f"{what} would need about {shown_size(need)} of memory, and the limit is "
                f"{shown_size(self.memory)}. {remedy}, or raise --memory."
            )


def keep_freed_memory(size: int = MOST_KEPT_FREE) -> None:
    """glibc would hand back each freed block of rows, and the next would fault its pages in."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_TRIM_THRESHOLD, size)
        mallopt(_M_TOP_PAD, size)  # or a worker thread's heap is unmapped as it empties
        mallopt(_M_MMAP_THRESHOLD, size // 2)


def shown_size(size: float) -> str:
    power = min(5, int(math.log(max(size, 1), 1024)))
    return f"{size / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[power]}"


def _cgroup_values(controller: str, *names: str, root: Path) -> Iterator[list[int]]:
    """The limits in these files, for our control group and each above it. Others are skipped."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            if controller in controllers.split(","):
                for group in (Path(own), *Path(own).parents):
                    folder = root / "sys/fs/cgroup" / controller / group.relative_to("/")
                    with suppress(OSError, ValueError):  # no such file, or "max"
                        text = " ".join((folder / name).read_text() for name in names)
                        yield [int(word) for word in text.split()]


def _from_slurm(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0


def allowed_cores(root: Path = Path("/")) -> int:
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = (
        *_cgroup_values("", "cpu.max", root=root),
        *_cgroup_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us", root=root),
    )
    limits = [math.ceil(quota / period) for quota, period in quotas if quota > 0]
    limits += map(_from_slurm, ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"))
    return min(limit for limit in (own or 1, *limits) if limit)


def allowed_memory(root: Path = Path("/")) -> int:
    limits = [
        os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        _from_slurm("SLURM_MEM_PER_NODE") << 20,
        _from_slurm("SLURM_MEM_PER_CPU") * max(1, _from_slurm("SLURM_CPUS_ON_NODE")) << 20,
        *(limit for (limit,) in _cgroup_values("", "memory.max", root=root)),
        *(limit for (limit,) in _cgroup_values("", "memory.high", root=root)),
        *(limit for (limit,) in _cgroup_values("memory", "memory.limit_in_bytes", root=root)),
    ]
    return min(limit for limit in limits if limit) * 4 // 5
