"""Run contestants in turn, each as a process on the same cores, and take their time and memory."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

# A child inherits its parent's peak memory, so a small launcher stands between us and it.
LAUNCHER = """
import json, os, signal, subprocess, sys, time
cores, limit, command = json.loads(sys.argv[1])
os.sched_setaffinity(0, cores)
start = time.perf_counter()
child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
signal.signal(signal.SIGALRM, lambda *_: child.kill())
signal.alarm(limit)
_, status, usage = os.wait4(child.pid, 0)
seconds = time.perf_counter() - start
if "BENCH_CPU_TIME" in os.environ:
    seconds = usage.ru_utime + usage.ru_stime
print(json.dumps([seconds, usage.ru_maxrss / 1024, status]))
"""
HERE = Path(__file__).absolute().parent
CHOICES = Path("choices.json")
# OpenBLAS's kernels, and the CPU flag that each needs. Left alone, it may pick a far slower one.
BLAS_KERNELS = {"SkylakeX": "avx512f", "Haswell": "avx2"}


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


class Figures(NamedTuple):
    ratio: float  # the median of the other side's time over ours
    ours: Cost | None
    theirs: Cost | None


class Line(NamedTuple):
    """One line of a table."""

    work: str
    against: str
    figures: Figures
    quality: str = ""


def cost(command, cores=1, limit=0, **environment):
    """A command that is stopped after `limit` seconds costs an infinite time."""
    allowed = sorted(os.sched_getaffinity(0))
    allowed = allowed if "BENCH_CPU_TIME" in os.environ else allowed[-cores:]
    threads = dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(cores)
    )
    order = json.dumps([allowed, limit, [*map(str, command)]])
    done = subprocess.run(
        [sys.executable, "-S", "-c", LAUNCHER, order],
        env=os.environ | threads | environment,
        capture_output=True,
        check=True,
    )
    seconds, memory, status = json.loads(done.stdout)
    if status and not (limit and os.WIFSIGNALED(status)):
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr.decode()}")
    return Cost(np.inf if status else seconds, memory)


def hisosom(*arguments, cores=1, **options):
    command = sys.executable, "-m", "hisosom_cli", "-q", "-j", cores, *arguments
    return cost(command, cores, **options)


def contestant(name, *arguments, **options):
    """Run a function of contestants.py, and leave its result for `result`."""
    spent = cost([sys.executable, HERE / "contestants.py", name, *arguments], **options)
    if spent.seconds == np.inf:
        return spent
    with np.load(f"{name}.npz") as saved:
        return spent._replace(seconds=float(saved.get("seconds", spent.seconds)))


def result(name, key):
    with np.load(f"{name}.npz") as saved:
        return saved[key]


def fastest(question, choices, run):
    """The choice for which `run(choice, limit)` is quickest. The folder remembers the answer."""
    known = json.loads(CHOICES.read_text()) if CHOICES.exists() else {}
    if known.get(question) not in choices:
        best = np.inf
        for choice in choices:
            seconds = run(choice, 0 if best == np.inf else int(2 * best) + 5).seconds
            if seconds < best:
                known[question], best = choice, seconds
        CHOICES.write_text(json.dumps(known, indent=1))
    return known[question]


def at_its_best(name, *arguments):
    """A rival, ready to run under the BLAS kernel that suits it best on the given file."""

    def run(kernel, limit=0):
        return contestant(name, *arguments, limit=limit, OPENBLAS_CORETYPE=kernel)

    flags = Path("/proc/cpuinfo").read_text().split()
    kernels = [kernel for kernel, flag in BLAS_KERNELS.items() if flag in flags]
    if not kernels or "BENCH_AVX2" in os.environ:
        return lambda: contestant(name, *arguments)
    best = fastest(f"{name.removesuffix('_script')} on {Path(arguments[0]).name}", kernels, run)
    return lambda: run(best)


def race(ours, rival, rounds, rival_rounds=None):
    """Each side's median cost, and the ratio. A slow rival may run in only the first rounds."""
    mine, theirs = [], []
    for turn in range(rounds):
        mine.append(ours())
        theirs.append(rival() if turn < (rival_rounds or rounds) else theirs[-1])
    ratio = np.median([b.seconds / a.seconds for a, b in zip(mine, theirs, strict=True)])
    return Figures(float(ratio), *(Cost(*np.median(side, axis=0)) for side in (mine, theirs)))


def with_mean(lines, work):
    """The lines, and then the geometric mean of their ratios."""
    seen = []
    for line in lines:
        seen.append(line)
        yield line
    if len(seen) > 1:
        mean = float(np.exp(np.mean(np.log([line.figures.ratio for line in seen]))))
        yield Line(f"**{work}: geometric mean**", seen[0].against, Figures(mean, None, None))
