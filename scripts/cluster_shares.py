"""Measure how much of a large job is left to the calling process, and what a second thread gains.

    python scripts/cluster_shares.py dask [--rows 100e6]     CPU shares, on 64 Parquet shards
    python scripts/cluster_shares.py threads [--rows 16e6]   wall times, on 16 CSV shards

The caller's CPU time includes Dask's scheduler, which runs in its process. The shares hold on a
busy machine; the wall times need a quiet one. The files go to a temporary folder (TMPDIR).
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from cluster.material import HISOSOM, settings, write_shards

SIZES = settings("train.nodes=256", "refine.nodes=[256]")
ROUNDS = 3


class Cost(NamedTuple):
    wall: float
    caller: float  # CPU seconds
    workers: float


def measured(*arguments: object) -> Cost:
    begun = time.monotonic()
    command = [*HISOSOM, "-q", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # its times can still be read
        wall, used = time.monotonic() - begun, psutil.Process(process.pid).cpu_times()
    if process.returncode:
        sys.exit(f"{' '.join(command)} ended with {process.returncode}")
    return Cost(wall, used.user + used.system, used.children_user + used.children_system)


def warm_up(work: Path, ending: str) -> None:
    """Compiling is no part of what is measured."""
    (shard,) = write_shards(work / "small", ending, 300_000, 1)
    measured(
        "-d",
        shard,
        "-r",
        work / "warm",
        *SIZES,
        "run",
        "query",
        "-i",
        shard,
        "-o",
        work / "warm.parquet",
    )


def shares(work: Path, rows: int, workers: int) -> None:
    warm_up(work, ".parquet")
    write_shards(work / "shards", ".parquet", rows, 64)
    common = "-r", work / "run", *settings("dask.scheduler=local", f"dask.workers={workers}")
    jobs = {
        "run": ("-d", work / "shards", *SIZES, "run"),
        "query": ("query", "-i", work / "shards", "-o", f"{work}/answers.parquet/"),
    }
    print(f"{rows:,} rows, {workers} workers\n")
    print("| Command | Caller, CPU s | Workers, CPU s | Caller's share | Wall, s |")
    print("|---" * 5 + "|")
    for name, arguments in jobs.items():
        wall, caller, others = measured(*common, *arguments)
        share = caller / (caller + others)
        print(f"| `{name}` | {caller:.1f} | {others:.1f} | {share:.1%} | {wall:.0f} |", flush=True)


def thread_gain(work: Path, rows: int) -> None:
    warm_up(work, ".csv")
    write_shards(work / "shards", ".csv", rows, 16)
    walls: dict[int, list[float]] = {1: [], 2: []}
    for _ in range(ROUNDS):
        for jobs, times in walls.items():
            shutil.rmtree(work / "run", ignore_errors=True)
            given = "-j", jobs, "-d", work / "shards/*.csv", "-r", work / "run", *SIZES
            times.append(measured(*given, "run").wall)
    one, two = map(statistics.median, walls.values())
    print(f"{rows:,} rows: `run` takes {one:.1f} s on one thread and {two:.1f} s on two,")
    print(f"which is {one / two:.2f} times as fast (medians of {ROUNDS}).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["dask", "threads"])
    parser.add_argument("--rows", type=lambda text: int(float(text)))
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        if given.what == "dask":
            shares(Path(work), given.rows or 100_000_000, given.workers)
        else:
            thread_gain(Path(work), given.rows or 16_000_000)


if __name__ == "__main__":
    main()
