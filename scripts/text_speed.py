"""Time the readers of text, JSON and sheets against each format's usual library.

    python scripts/text_speed.py [--rows 100000]

Prints the best CPU time of three runs for each, and the wall-time gain of a second thread on
16 CSV shards. The tables are random, with 16 numeric columns, an id and a label.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import csv
from pyarrow import json as arrow_json
from python_calamine import CalamineWorkbook
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from hisosom_cli.io.readers import Roles, Source, plan_training

SHARDS, RUNS = 16, 3
Case = tuple[str, Path, str, Callable[[Path], object]]


def best(work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    times = []
    for _ in range(RUNS):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def read(paths: list[Path], threads: int = 1) -> int:
    plan = plan_training(Source(tuple(paths)), Roles())
    with ThreadPoolExecutor(threads) as pool:
        shards = range(plan.n_shards)
        return sum(pool.map(lambda i: sum(b.x.shape[0] for b in plan.blocks(i)), shards))


def table(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 16)).round(6)).add_prefix("v")
    frame["id"] = [f"s{row:07}" for row in range(rows)]
    frame["label"] = random.choice(["cat", "dog", "bird"], rows)
    return frame


def cases(folder: Path, rows: int) -> Iterator[Case]:
    def by_arrow(path: Path) -> object:
        return csv.read_csv(path, csv.ReadOptions(use_threads=False))

    def by_calamine(path: Path) -> object:
        return CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()

    def by_arrow_json(path: Path) -> object:
        return arrow_json.read_json(path, arrow_json.ReadOptions(use_threads=False))

    frame = table(rows)
    frame.iloc[:, :16].to_csv(path := folder / "numbers.csv", index=False)
    yield "CSV, numbers", path, "pyarrow", by_arrow
    frame.to_csv(path := folder / "t.csv", index=False)
    yield "CSV, with ids and labels", path, "pyarrow", by_arrow
    yield "CSV, with ids and labels", path, "pandas", pd.read_csv
    frame.to_json(path := folder / "t.jsonl", orient="records", lines=True)
    yield "JSON Lines", path, "pyarrow", by_arrow_json
    frame.head(rows // 4).to_json(path := folder / "t.json", orient="records")
    yield "JSON records", path, "pandas", pd.read_json
    frame.head(rows // 5).to_excel(path := folder / "t.xlsx", index=False)
    yield "Excel", path, "calamine", by_calamine
    frame.head(rows // 25).to_excel(path := folder / "t.ods", index=False, engine="odf")
    yield "OpenDocument", path, "calamine", by_calamine
    x = sparse.random(rows // 4, 5000, 0.01, "csr", random_state=np.random.default_rng(0))
    dump_svmlight_file(x, np.arange(x.shape[0]) % 2, str(path := folder / "t.svm"))
    yield "libsvm", path, "scikit-learn", load_svmlight_file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    rows = parser.parse_args().rows
    print("| Format | MB | Ours, s | Library | Its time, s | Ratio |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, path, library, load in cases(Path(folder), rows):
            ours, theirs = best(lambda: read([path])), best(lambda: load(path))  # noqa: B023
            size = path.stat().st_size / 1e6
            print(
                f"| {name} | {size:.1f} | {ours:.3f} | {library} | {theirs:.3f} "
                f"| {ours / theirs:.2f} |",
                flush=True,
            )
        for name in ("numbers.csv", "t.csv"):
            shards = [Path(folder) / name] * SHARDS
            one, two = (best(lambda: read(shards, n), time.perf_counter) for n in (1, 2))  # noqa: B023
            print(f"{SHARDS} x {name}: {one:.2f} s on one thread; two gain {one / two:.2f}x")


if __name__ == "__main__":
    main()
