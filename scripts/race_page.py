"""Race the page of a table of texts and vectors against umap-learn's `fit` alone.

Our time is one whole command in a new process, from the file to the page, with compiled kernels.
UMAP's is a warm `fit` with its defaults, on vectors that are already in memory. Both may use
`--jobs` cores. With `--copies N`, our command instead gets N noisy copies of the table, and races
against `run` alone within `--memory 2G`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

WARM_UP_ROWS = 5000  # UMAP compiles its approximate search only for over 4,096 rows
NOISE = 0.01  # for each cell of a copy: a fifth of the length of 384 cells of length 1


def read_vectors(table: pa.Table) -> np.ndarray:
    cells = table["vector"].combine_chunks().flatten().to_numpy()
    return cells.astype(np.float32).reshape(len(table), -1)


def report(name: str, wall: float, cpu: float, more: str = "") -> float:
    print(f"{name}: {wall:.1f} s, {cpu:.1f} s of CPU{more}", flush=True)
    return wall


def time_ours(file: Path, folder: Path, options: list[str], chain: list[str]) -> float:
    call = [sys.executable, "-m", "hisosom_cli", "-q", *options, "-d", file, "-r", folder, *chain]
    start = time.perf_counter()
    _, status, used = os.wait4(subprocess.Popen(call, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("hisosom failed.")
    page = (folder / "report.html").stat().st_size
    more = f", peak {used.ru_maxrss / 1024:.0f} MiB, page {page / 1e6:.1f} MB"
    wall, cpu = time.perf_counter() - start, used.ru_utime + used.ru_stime
    return report(f"hisosom {' '.join(chain)}", wall, cpu, more)


def time_umap(file: Path, jobs: int, places: Path | None) -> float:
    from umap import UMAP

    x = read_vectors(pq.read_table(file))
    UMAP(n_jobs=jobs).fit(x[:WARM_UP_ROWS])
    start, cpu = time.perf_counter(), time.process_time()
    fitted = UMAP(n_jobs=jobs).fit(x)
    wall = report("umap-learn fit", time.perf_counter() - start, time.process_time() - cpu)
    if places:
        np.save(places, fitted.embedding_)
    return wall


def write_copies(file: Path, copies: int, target: Path) -> None:
    table, random = pq.read_table(file), np.random.default_rng(0)
    x = read_vectors(table)
    table = table.drop_columns("vector")
    schema = table.schema.append(pa.field("vector", pa.list_(pa.float32(), x.shape[1])))
    with pq.ParquetWriter(target, schema, use_dictionary=False) as writer:
        for _ in range(copies):
            cells = (x + NOISE * random.standard_normal(x.shape, np.float32)).ravel()
            vectors = pa.FixedSizeListArray.from_arrays(cells, x.shape[1])
            writer.write_table(table.append_column("vector", vectors), row_group_size=10_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="Parquet, with the columns `text` and `vector`")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--only", choices=["hisosom", "umap"])
    parser.add_argument("--places", type=Path, help="save UMAP's places in this .npy file")
    given = parser.parse_args()
    options, page = ["-j", str(given.jobs)], ["run", "report", "--text", "text"]
    with tempfile.TemporaryDirectory() as name:
        folder, file, ours = Path(name), given.file, None
        if given.only != "umap":
            ours = min(time_ours(file, folder / run, options, page) for run in ("cold", "warm"))
        if given.copies > 1:
            write_copies(file, given.copies, file := folder / "copies.parquet")
            options += ["--memory", "2G"]
            alone = time_ours(file, folder / "alone", options, ["run"])
            print(f"{time_ours(file, folder / 'page', options, page) / alone:.2f} times `run`")
        elif given.only != "hisosom":
            theirs = time_umap(file, given.jobs, given.places)
            print(f"{theirs / ours:.1f} times as fast" if ours else "")


if __name__ == "__main__":
    main()
