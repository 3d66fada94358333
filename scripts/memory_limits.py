"""Measure each command's peak resident memory against its --memory, on data that does not fit.

    python scripts/memory_limits.py [--folder DIR] [CASE ...]

A command passes if it stays within its limit, whether it does the work or refuses it. The inputs
take 3 GB of disk and the runs as much again; with --folder the inputs are kept for the next time.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from cluster.material import HISOSOM

from hisosom_cli.io.outputs import write_npy

SMALL = "-s train.nodes=32 -s refine.nodes=[16]"
# Each input's shape, and the calls on it with their limits in MiB.
CASES: dict[str, tuple[tuple[int, int], list[tuple[str, int]]]] = {
    "one-group.parquet": (
        (200_000, 512),
        [
            ("graph", 500),
            ("embed train", 256),
            ("embed train refine eval report", 500),
            ("query -i {data} -o out.h5 -k 10", 500),
            ("query -i {data} -o out.parquet --complete --score", 550),
            ("encode -i {data} -o out.h5", 500),
            ("summary -i {data} -o out.csv", 500),
            ("fill -i {data} -o out.parquet", 500),
            ("plot -o out.png", 500),
        ],
    ),
    "very-wide.npy": (
        (2000, 20_000),
        [("graph embed train", 500), ("--overwrite -s graph.max_samples=500 run", 500)],
    ),
    "lines.jsonl": ((230_000, 16), [("graph", 500)]),
    "long.npy": (
        (500_000, 1024),
        [
            (f"{SMALL} graph embed train refine", 500),
            ("export --rows -o out.parquet", 500),
            ("export --embedding -o out.h5", 500),
        ],
    ),
    "narrow.npy": (
        (10_000_000, 3),
        [
            ("-s train.nodes=100 -s refine.nodes=[100,30] run", 400),
            ("query -i {data} -o out.h5", 400),
        ],
    ),
}


def blocks(rows: int, width: int) -> Iterator[np.ndarray]:
    """A curved sheet of a few dimensions."""
    rng = np.random.default_rng(0)
    axes, step = rng.normal(size=(min(6, width - 1), width)).astype(np.float32), (1 << 22) // width
    for start in range(0, rows, step):
        yield np.sin(rng.random((min(step, rows - start), len(axes)), np.float32) @ axes)


def write_input(path: Path, shape: tuple[int, int]) -> None:
    if path.suffix == ".npy":
        write_npy(path, blocks(*shape), shape)
        return
    columns = np.ascontiguousarray(np.concatenate(list(blocks(*shape))).T)
    table = pa.table({f"c{n}": column for n, column in enumerate(columns)})
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(table, path, row_group_size=len(table), use_dictionary=False)
    else:
        path.write_text("".join(f"{row}\n".replace("'", '"') for row in table.to_pylist()))


def peak_of(arguments: list[str]) -> tuple[int, str]:
    """In MiB, and what became of the call. Linux would count our own peak in a direct child's."""
    command = ["/usr/bin/time", "-f", "%M", "-o", "peak", *HISOSOM, "-q", *arguments]
    begun = time.monotonic()
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode not in (0, 2):
        sys.exit(done.stderr)
    seconds = f"{time.monotonic() - begun:.0f} s"
    outcome = f"refused in {seconds}: {done.stderr.strip()}" if done.returncode else seconds
    return int(Path("peak").read_text().split()[-1]) >> 10, outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--folder", type=Path)
    given, exceeded = parser.parse_args(), 0
    print("| Input | Call | Limit, MiB | Peak, MiB | Outcome |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        os.chdir(given.folder or temporary)
        for name in given.cases or CASES:
            shape, calls = CASES[name]
            if not Path(name).exists():
                write_input(Path(name), shape)
            shutil.rmtree("run", ignore_errors=True)
            for call, limit in calls:
                words = call.format(data=name).split()
                peak, outcome = peak_of(["-d", name, "-r", "run", "--memory", f"{limit}M", *words])
                exceeded += peak > limit
                row = (
                    f"{name}, {shape[0]:,} x {shape[1]:,} | `{' '.join(words)}` | {limit} | {peak}"
                )
                print(f"| {row} | {'EXCEEDED; ' * (peak > limit)}{outcome} |", flush=True)
    sys.exit(exceeded > 0)


if __name__ == "__main__":
    main()
