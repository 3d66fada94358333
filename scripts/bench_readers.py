"""The time to read each format, against its usual library, after checking that the values agree.

    python scripts/bench_readers.py FOLDER [WORD ...] [--against CHECKOUT]

FOLDER holds ff.fcs, not_preprocessed.fcs, mslp_ei.nc, sst_ndjfm_anom.nc, sparse.h5ad, pbmc.h5ad,
heart_scale and W2_1_values.csv. Larger files are made from their rows. Words choose among the
files. A time is the least CPU time of several runs, after imports, and ours includes finding the
columns' roles. The libraries are asked for what we give: rows of floats, CSR if sparse, and dates.

Two more tables follow. One has large CSV, Parquet, NumPy and HDF5 files, beside another checkout
of hisosom if one is given. The other has the same rows in more and more shards, as a query reads
them. Their words are "tables" and "shards".
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple

import anndata
import flowio
import h5py
import netCDF4
import numpy as np
import pandas as pd
import xarray as xr
from pyarrow import json as arrow_json
from python_calamine import CalamineWorkbook
from scipy import sparse
from scipy.io import arff, loadmat, mmread, mmwrite, savemat
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from hisosom_cli.io.readers import Roles, Source, plan_query, plan_training

SECONDS, FEWEST_RUNS = 0.5, 3  # for each side
SHARDS = (100, 200, 400, 800)
# The commands keep freed memory in this way. Without it, page faults blur the binary formats.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 25), "MALLOC_TRIM_THRESHOLD_": str(1 << 28)}
# Run in a process of its own, so that it can time any checkout.
TIMED_READ = """
import pathlib, sys, time
from hisosom_cli.io.readers import Roles, Source, plan_training
def once():
    started = time.process_time()
    for _ in plan_training(Source((pathlib.Path(sys.argv[1]),)), Roles()).blocks(0):
        pass
    return time.process_time() - started
print(min(once() for _ in range(5)))
"""


class Case(NamedTuple):
    name: str
    library: str
    load: Callable[[Path], Any]
    write: Callable[[Path], object] | None = None  # None for a file of FOLDER


def load_fcs(path: Path) -> np.ndarray:
    return flowio.FlowData(path).as_array()


def load_field(path: Path) -> np.ndarray:
    with netCDF4.Dataset(path) as file:
        field, times = max(file.variables.values(), key=lambda v: v.size), file["time"]
        [date.isoformat() for date in netCDF4.num2date(times[:], times.units, times.calendar)]
        return field[:].filled(np.nan).reshape(len(times), -1)


def load_sheet(path: Path) -> np.ndarray:
    return np.array(CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()[1:])


def load_h5ad(path: Path) -> Any:
    return anndata.read_h5ad(path).X.tocsr()


def load_lines(path: Path) -> np.ndarray:
    table = arrow_json.read_json(path, arrow_json.ReadOptions(use_threads=False))
    return np.column_stack([column.to_numpy() for column in table.columns])


def load_records(path: Path) -> np.ndarray:
    return np.array([list(record.values()) for record in json.loads(path.read_text())])


def write_fcs(folder: Path, path: Path) -> None:
    flow = flowio.FlowData(folder / "ff.fcs")
    with path.open("wb") as file:
        flowio.create_fcs(file, flow.events * 52, flow.pnn_labels, flow.pns_labels)


def write_field(folder: Path, path: Path, **encoding: Any) -> None:
    with xr.open_dataset(folder / "mslp_ei.nc") as data:
        field = data["msl"].load()
    packing = {key: field.encoding[key] for key in ("dtype", "scale_factor", "add_offset")}
    values = np.tile(field.to_numpy(), (1, 6, 6))
    xr.DataArray(values, {"time": field["time"]}, field.dims, "msl").to_netcdf(
        path,
        format="NETCDF4" if encoding else "NETCDF3_64BIT",
        encoding={"msl": packing | {"_FillValue": -32767} | encoding},
    )


def counts(folder: Path, copies: int) -> Any:
    """The gene counts of 700 cells, several times over."""
    return sparse.vstack([anndata.read_h5ad(folder / "pbmc.h5ad").raw.X] * copies, "csr")


def cases(folder: Path) -> Iterator[Case]:
    table = pd.read_csv(folder / "W2_1_values.csv", index_col=0)

    def markers(path: Path, rows: int) -> None:
        table[:rows].to_excel(str(path), index=False)

    def as_json(path: Path, copies: int, lines: bool) -> None:
        pd.concat([table] * copies).to_json(path, orient="records", lines=lines)

    def as_arff(path: Path) -> None:
        header = "".join(f"@attribute v{i} numeric\n" for i in range(table.shape[1]))
        path.write_text(f"@relation r\n{header}@data\n" + table.to_csv(header=False, index=False))

    def h5ad(path: Path, arranged: Callable[[Any], Any]) -> None:
        anndata.AnnData(arranged(counts(folder, 100))).write_h5ad(path)

    def libsvm(path: Path) -> None:
        x = counts(folder, 10)
        dump_svmlight_file(x, np.arange(x.shape[0]) % 2, str(path), zero_based=False)

    yield Case("ff.fcs", "FlowIO", load_fcs)
    yield Case("not_preprocessed.fcs", "FlowIO", load_fcs)
    yield Case("large.fcs", "FlowIO", load_fcs, partial(write_fcs, folder))
    yield Case("mslp_ei.nc", "netCDF4", load_field)
    yield Case("sst_ndjfm_anom.nc", "netCDF4", load_field)
    yield Case("large_3.nc", "netCDF4", load_field, partial(write_field, folder))
    yield Case("large_4_zlib.nc", "netCDF4", load_field, partial(write_field, folder, zlib=True))
    yield Case("sparse.h5ad", "anndata", load_h5ad)
    layouts = {"csr": methodcaller("sorted_indices"), "csr_unsorted": methodcaller("tocsr")}
    for name, arranged in (layouts | {"csc": methodcaller("tocsc")}).items():
        yield Case(f"large_{name}.h5ad", "anndata", load_h5ad, partial(h5ad, arranged=arranged))
    yield Case(
        "large.npz", "SciPy", sparse.load_npz, lambda p: sparse.save_npz(p, counts(folder, 30))
    )
    yield Case(
        "large.mat",
        "SciPy",
        lambda path: loadmat(path)["X"].tocsr(),
        lambda path: savemat(path, {"X": counts(folder, 30).astype(float)}, do_compression=True),
    )
    yield Case("heart_scale", "scikit-learn", lambda path: load_svmlight_file(path)[0])
    yield Case("large.libsvm", "scikit-learn", lambda path: load_svmlight_file(path)[0], libsvm)
    yield Case("markers.xlsx", "python-calamine", load_sheet, partial(markers, rows=31_342))
    yield Case("markers.ods", "python-calamine", load_sheet, partial(markers, rows=2_000))
    yield Case("markers.jsonl", "pyarrow", load_lines, partial(as_json, copies=8, lines=True))
    yield Case("markers.json", "json", load_records, partial(as_json, copies=2, lines=False))
    yield Case("markers.arff", "SciPy", lambda p: np.array(arff.loadarff(p)[0].tolist()), as_arff)
    yield Case(
        "large.mtx", "SciPy", lambda p: mmread(p).tocsr(), lambda p: mmwrite(p, counts(folder, 10))
    )


def large_files(folder: Path) -> Iterator[Path]:
    """Write each in turn, and delete it afterwards."""
    random = np.random.default_rng(0)
    x, pixels = random.normal(size=(200_000, 16)).round(6), random.integers(256, size=(6000, 784))
    frame, vectors = (
        pd.DataFrame(x).add_prefix("v"),
        random.normal(size=(100_000, 128)).astype("f4"),
    )
    named = frame.assign(
        id=[f"s{row:07}" for row in range(len(x))], label=random.choice(list("abc"), len(x))
    )

    def hdf5(path: Path, **options: Any) -> None:
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=vectors, **options)

    writers: dict[str, Callable[[Path], object]] = {
        "numbers.csv": partial(frame.to_csv, index=False),
        "labelled.csv": partial(named.to_csv, index=False),
        "quoted.csv": partial(named.to_csv, index=False, quoting=2),
        "pixels.csv": partial(pd.DataFrame(pixels).add_prefix("p").to_csv, index=False),
        "wide.csv": partial(
            pd.DataFrame(vectors.reshape(-1, 20_000)[:60]).add_prefix("g").to_csv, index=False
        ),
        "labelled.parquet": named.to_parquet,
        "columns.parquet": pd.DataFrame(vectors).add_prefix("v").to_parquet,
        "vectors.parquet": pd.DataFrame({"v": list(vectors)}).to_parquet,
        "vectors.npy": lambda path: np.save(path, vectors),
        "vectors.h5": hdf5,
        "chunked.h5": partial(hdf5, chunks=(1000, 128), compression="lzf"),
    }
    for name, write in writers.items():
        write(folder / name)
        yield folder / name
        (folder / name).unlink()


def time_large_files(against: Path | None) -> None:
    def seconds(checkout: Path, path: Path) -> float:
        command, variables = (
            [sys.executable, "-P", "-c", TIMED_READ, path],
            {"PYTHONPATH": str(checkout), **ALLOCATOR},
        )
        return float(subprocess.check_output(command, env=os.environ | variables))

    print("\n| File | Our ms | The other checkout's ms | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for path in large_files(Path(scratch)):
            ours = seconds(Path(__file__).resolve().parents[1], path)
            theirs = seconds(against, path) if against else np.nan
            print(
                f"| `{path.name}` | {1000 * ours:.1f} | {1000 * theirs:.1f} "
                f"| {ours / theirs:.2f} |",
                flush=True,
            )


def time_shards() -> None:
    print("\n| Shards | CSV, ms for each | Parquet, ms for each |\n|---|---|---|")
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 4))).add_prefix("v")
    for count in SHARDS:
        each = []
        for ending, write in (("csv", frame.to_csv), ("parquet", frame.to_parquet)):
            with tempfile.TemporaryDirectory() as scratch:
                source = Source(tuple(Path(scratch, f"{i}.{ending}") for i in range(count)))
                for path in source.paths:
                    write(path, index=False)
                started = time.process_time()
                plan = plan_training(source, Roles())
                query = plan_query(source, plan.schema, fallback=source)
                list(plan.all_blocks()), list(query.all_blocks())
                each.append(1000 * (time.process_time() - started) / count)
        print(f"| {count} | {each[0]:.2f} | {each[1]:.2f} |", flush=True)


def check(path: Path, theirs: Any) -> tuple[int, int]:
    """The shape that we read, whose values must be the library's."""
    plan = plan_training(Source((path,)), Roles())
    schema, parts = plan.schema, [block.x for block in plan.all_blocks()]
    ours = sparse.vstack(parts) if schema.sparse else np.concatenate(parts)
    if ours.shape != theirs.shape:  # time, or land, is left out
        theirs = theirs[:, [schema.file_names.index(name) for name in schema.names]]
    if sparse.issparse(theirs):
        assert not (sparse.csr_array(ours) != theirs).nnz, path
    else:
        np.testing.assert_array_equal(ours, theirs, str(path))
    return ours.shape


def read(path: Path) -> None:
    for _ in plan_training(Source((path,)), Roles()).all_blocks():
        pass


def least_times(*tasks: Callable[[], object]) -> list[float]:
    """Taking turns, so that a busy spell slows all alike."""
    rounds: list[list[float]] = []
    while len(rounds) < FEWEST_RUNS or np.sum(rounds) < SECONDS * len(tasks):
        rounds.append([])
        for task in tasks:
            started = time.process_time()
            task()
            rounds[-1].append(time.process_time() - started)
    return np.min(rounds, axis=0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--against", type=Path, help="another checkout of hisosom")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # anndata's, about the age of pbmc.h5ad
    print(
        "| File | Rows x columns | Library | Its ms | Our ms | Ratio |\n|---|---|---|---|---|---|"
    )
    for name, library, load, write in cases(arguments.folder):
        if arguments.words and not any(word in name for word in arguments.words):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            path = (Path(scratch) if write else arguments.folder) / name
            if write:
                write(path)
            rows, columns = check(path, load(path))
            theirs, ours = least_times(partial(load, path), partial(read, path))
        print(
            f"| `{name}` | {rows:,} x {columns:,} | {library} | {1000 * theirs:.1f} "
            f"| {1000 * ours:.1f} | {ours / theirs:.2f} |",
            flush=True,
        )
    if not arguments.words or "tables" in arguments.words:
        time_large_files(arguments.against)
    if not arguments.words or "shards" in arguments.words:
        time_shards()


if __name__ == "__main__":
    main()
