"""Train on large sparse rows, and compare the reduction with scikit-learn's PCA.

Usage: python scripts/sparse_reduction.py [--rows 200000] [--columns 30000] [--topics 20]

A row draws 1% of the columns. With `--topics 0` it draws them evenly, which leaves a flat spectrum:
the hardest case for an iterative method.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy import sparse

DENSITY = 0.01
TOPIC_SHARE = 0.3  # of a row's cells lie in its topic's columns


def write_rows(path: Path, rows: int, columns: int, topics: int) -> None:
    rng, cells = np.random.default_rng(0), round(DENSITY * columns)
    drawn = rng.integers(columns, size=(rows, cells), dtype=np.int32)
    if topics:
        own, size = round(TOPIC_SHARE * cells), columns // (2 * topics)
        drawn[:, :own] = drawn[:, :own] % size + size * rng.integers(topics, size=(rows, 1))
    starts = np.arange(rows + 1, dtype=np.int32) * cells
    x = sparse.csr_array(
        (rng.random(drawn.size, np.float32), drawn.ravel(), starts), (rows, columns)
    )
    x.sum_duplicates()
    sparse.save_npz(path, x, compressed=False)


def train(path: Path, folder: Path) -> tuple[float, float]:
    """The CPU seconds and the peak MiB of `run`."""
    command = [sys.executable, "-m", "hisosom_cli", "-q", "-j", "1", "-d", path, "-r", folder]
    child = subprocess.Popen([*map(str, command), "-s", "data.holdout=0", "run"])
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("hisosom failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in ("rows", 200_000), ("columns", 30_000), ("topics", 20):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        path, folder = Path(name, "rows.npz"), Path(name, "run")
        with ProcessPoolExecutor(1) as pool:  # a child's peak would start at this process's
            pool.submit(write_rows, path, given.rows, given.columns, given.topics).result()
        seconds, peak = train(path, folder)

        from sklearn.decomposition import PCA

        import hisosom_cli as hs

        facts = hs.load(folder).data
        print(f"hisosom run: {seconds:.0f} CPU s, peak {peak:,.0f} MiB", flush=True)
        x, started = sparse.load_npz(path), time.process_time()
        theirs = PCA(facts.width, random_state=0).fit(x).explained_variance_ratio_.sum()
        print(f"scikit-learn's PCA alone: {time.process_time() - started:.0f} CPU s")
        print(
            f"variance kept by {facts.width} axes, over PCA's: {facts.variance_kept / theirs:.4f}"
        )


if __name__ == "__main__":
    main()
