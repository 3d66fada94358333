"""The cores and memory that this process may use, which on a cluster are not the machine's."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hisosom_cli.errors import InputError
from hisosom_cli.io.provenance import resident_memory
from hisosom_cli.runs.machine.allocator import return_freed_memory

PROGRAM_BYTES = 220 << 20  # Python with every library and kernel loaded
STARTED_BYTES = 120 << 20  # the part of that which is loaded before a command begins
LEAST_MEMORY = PROGRAM_BYTES + (30 << 20)
JOB_BYTES = 64 << 20  # a few blocks of rows in float64, and what is made from them
COMPILER_BYTES = 100 << 20  # for one kernel
FREED_SHARE = 1 / 8  # of the room, which may lie freed but resident, since reusing it is quicker


class Resources(NamedTuple):
    jobs: int
    memory: int
    foreign: int = 0  # resident bytes of a program that has called us in its own process

    @classmethod
    def within(cls, jobs: int | None, memory: int | None) -> "Resources":
        """With only as many jobs as there is room for. None stands for all that we may use."""
        if memory and memory < LEAST_MEMORY:
            raise InputError(
                f"--memory is {shown_size(memory)}, but Python and the libraries take most of "
                f"{shown_size(LEAST_MEMORY)}. Give at least that."
            )
        memory = memory or max(LEAST_MEMORY, allowed_memory())
        most_jobs = max(1, (memory - PROGRAM_BYTES) // (2 * JOB_BYTES))
        foreign = max(0, resident_memory() - STARTED_BYTES)
        return cls(min(jobs or allowed_cores(), most_jobs), memory, foreign)

    @property
    def room(self) -> int:
        """The bytes for arrays."""
        return self.memory - PROGRAM_BYTES

    @property
    def reader_bytes(self) -> int:
        """What each open file's reader may hold, where every job has one."""
        return self.room // (2 * self.jobs)

    def tidy(self) -> None:
        """Hand freed memory back to the system, unless it is of no account."""
        if self._unused() < (1 - FREED_SHARE) * self.room:
            return_freed_memory()

    def left(self) -> int:
        """The part of `room` that is not in use now."""
        self.tidy()
        return max(0, min(self.room, self._unused()))

    def _unused(self) -> int:
        return self.memory + self.foreign - resident_memory()

    def require(self, need: float, what: str, remedy: str) -> None:
        """Refuse work that needs this much beside all that is held now."""
        self._compare(need, self.left(), what, remedy)

    def require_later(self, need: float, what: str, remedy: str) -> None:
        """Refuse now a later stage, which will have the whole room to itself."""
        self._compare(need, self.room, what, remedy)

    def _compare(self, need: float, left: int, what: str, remedy: str) -> None:
        if need > left:
            enough = math.ceil((self.memory + need - left) / (10 << 20)) * 10
            raise InputError(
                f"{what} would need about {shown_size(need)} of memory; the limit is "
                f"{shown_size(self.memory)}, which leaves {shown_size(left)}. {remedy}, or raise "
                f"--memory to {enough}M."
            )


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
