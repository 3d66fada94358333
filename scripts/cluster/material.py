"""Shards to train on, the command that does it, and its results as comparable bytes."""

import sys
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from hisosom_cli.datasets.surfaces import surface_blocks

HISOSOM = (sys.executable, "-m", "hisosom_cli")


def settings(*assignments: str) -> list[str]:
    return [word for assignment in assignments for word in ("-s", assignment)]


def write_shard(path: Path, rows: int, seed: int, *, described: bool = False) -> None:
    """A sample of the Swiss roll, as CSV or Parquet. If `described`, with ids and labels."""
    x = np.concatenate(list(surface_blocks("roll_a", rows, seed)))
    columns = dict(zip("xyz", np.ascontiguousarray(x.T), strict=True))
    if described:
        columns["id"] = np.char.add(f"{seed}-", np.arange(rows).astype(str))
        columns["label"] = np.where(x[:, 0] > 0, "east", "west")
    write = pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table
    write(pa.table(columns), path)


def write_shards(
    folder: Path, ending: str, rows: int, count: int, described: bool = False
) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"part-{number:03}{ending}" for number in range(count)]
    for number, path in enumerate(paths):
        write_shard(path, rows // count, number, described=described)
    return paths


def datasets(path: Path) -> dict[str, bytes]:
    """Every dataset of an HDF5 file of ours, its description among them."""
    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        found = (name for name in names if isinstance(file[name], h5py.Dataset))
        return {name: file[name][:].tobytes() for name in found}
