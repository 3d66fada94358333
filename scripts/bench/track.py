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
print(json.dumps([time.perf_counter() - start, usage.ru_maxrss / 1024, status]))
"""
HERE = Path(__file__).parent


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def cost(command, cores=1, limit=0, **environment):
    """A command that is stopped after `limit` seconds costs an infinite time."""
    allowed = sorted(os.sched_getaffinity(0))[-cores:]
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
    if status and not (limit and seconds >= limit):
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr.decode()}")
    return Cost(np.inf if status else seconds, memory)


def hisosom(*arguments, **options):
    return cost([sys.executable, "-m", "hisosom_cli", "-q", *arguments], **options)


def contestant(name, *arguments, **options):
    """Its result is left in NAME.npz."""
    spent = cost([sys.executable, HERE / "contestants.py", name, name, *arguments], **options)
    if spent.seconds == np.inf:
        return spent
    with np.load(f"{name}.npz") as result:
        return spent._replace(seconds=float(result.get("seconds", spent.seconds)))


def race(ours, rival, repeats):
    """The median of the rival's time over ours, and each side's median cost."""
    ours()  # compiles, and brings the files into the cache
    costs = np.array([(ours(), rival()) for _ in range(repeats)])
    mine, theirs = (Cost(*side) for side in np.median(costs, axis=0))
    return float(np.median(costs[:, 1, 0] / costs[:, 0, 0])), mine, theirs
