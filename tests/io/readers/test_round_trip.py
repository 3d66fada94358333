"""Random tables, written by each format's usual library, come back as they were."""

import csv
import json
from typing import NamedTuple

import anndata
import flowio
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from hisosom_cli.columns.labels import merge_spellings
from hisosom_cli.io.readers import Roles, lines, plan_query
from support.reading import open_training, source_of

SEEDS = 6
NAMES = ["a", "Body Mass (g)", "größe", "x,y", 'say "z"', "u-g", "2nd", "温度", "a;b"]
LABELS = [
    ["1.1", "1.10", "NA", "EU", "01", "1"],
    ["cat", "Cat", "None", "null", "n/a", "é", "big cat", "a,b", 'a "b"', "#1", "-"],
    ["3", "10", "-1", "9007199254740993", "9007199254740992"],
]
IDS = [
    lambda i: str(1234567890123456789 + i),
    lambda i: f"{i:05}",
    lambda i: f"#{i}" if i % 3 == 0 else str(i),
    lambda i: ["NA", "nan", "1e5", "1.10", "1.1", "true", "a b", "é,;|"][i % 8] + "00" * (i // 8),
]


class Sample(NamedTuple):
    x: np.ndarray
    names: list[str] | None
    ids: list[str] | None
    labels: list[str] | None

    @property
    def frame(self):
        frame = pd.DataFrame(self.x, columns=self.names)
        frame.insert(0, "id", self.ids)
        return frame.assign(label=[label or None for label in self.labels])

    def only(self, *parts):
        return self._replace(**{key: None for key in self._fields[1:] if key not in parts})


def sample(seed):
    """Eighths, which every format holds exactly. Odd seeds sort the rows, gaps first."""
    random = np.random.default_rng(seed)
    count, width = random.integers(20, 70), random.integers(2, 6)
    x = random.integers(-4000, 4000, (count, width)) / random.choice([1, 8], width)
    x[random.random(x.shape) < 0.2] = 0
    x[random.random(x.shape) < random.choice([0, 0.1, 0.5])] = np.nan
    x[np.isnan(x).all(axis=1), -1] = 0.5
    labels = random.choice([*LABELS[seed % len(LABELS)], ""], count)
    order = np.argsort(np.nan_to_num(x[:, 0], nan=-9999)) if seed % 2 else np.arange(count)
    ids = [IDS[seed % len(IDS)](i) for i in random.permutation(count).tolist()]
    names = random.choice(NAMES, width, replace=False).tolist()
    return Sample(x[order], names, ids, labels[order].tolist())


def by_pandas(method, index=False, **options):
    def write(table, path):
        frame = table.frame.set_index("id") if index else table.frame
        frame = frame.rename_axis(None) if index == "unnamed" else frame
        keep_index = {} if "orient" in options and not index else {"index": bool(index)}
        getattr(frame, method)(path, **keep_index, **options)
        return table

    return write


def by_r(table, path):
    """As write.table does it: no name above the row names, and a backslash before a quote."""

    def quoted(text):
        return '"' + text.replace('"', '\\"') + '"'

    rows = [" ".join(map(quoted, [*table.names, "label"]))]
    for id_, row, label in zip(table.ids, table.x.tolist(), table.labels, strict=True):
        rows.append(
            " ".join([quoted(id_), *(str(v).replace("nan", "NA") for v in row), quoted(label)])
        )
    path.write_text("\n".join(rows) + "\n")
    return table


def by_json_rows(table, path):
    frame = table.frame.astype(object).where(table.frame.notna(), None)
    if table.ids[0].startswith("12345"):
        frame["id"] = [int(text) for text in table.ids]
    path.write_text(json.dumps([list(frame.columns), *frame.to_numpy().tolist()]))
    return table


def by_savetxt(table, path):
    np.savetxt(path, table.x)
    return table.only()


def by_som_pak(table, path):
    labels = [label.replace('"', "") for label in table.labels]
    rows = (" ".join(map(str, row)).replace("nan", "x") for row in table.x.tolist())
    text = "".join(f"{row} {label}\n" for row, label in zip(rows, labels, strict=True))
    path.write_text(f"{table.x.shape[1]}\n{text}")
    return table._replace(labels=labels).only("labels")


def by_lrn(table, path):
    count, width = table.x.shape
    types = "\t".join(["9", *"1" * width, "3"])
    body = table.frame.to_csv(
        sep="\t", index=False, na_rep="NaN", quoting=csv.QUOTE_NONE, quotechar="~"
    )
    path.write_text(f"% {count}\n% {width + 2}\n% {types}\n% " + body.replace("\tNaN\n", "\t\n"))
    return table


def without_gaps(table):
    x = np.nan_to_num(table.x)
    x[0] = 1  # libsvm has no other record of the width
    return table._replace(x=x)


def by_svmlight(table, path):
    table = without_gaps(table)
    classes = np.arange(len(table.x)) % 3 - 1
    dump_svmlight_file(table.x, classes, str(path), zero_based=len(table.x) % 2 == 0)
    return table._replace(labels=list(map(str, classes))).only("labels")


def by_save_npz(table, path):
    sparse.save_npz(path, sparse.csc_array(table.x))
    return table.only()


def by_npy(table, path):
    np.save(path, np.asfortranarray(table.x))
    return table.only()


def by_npy_records(table, path):
    columns = [np.array(table.ids), *table.x.T, np.array(table.labels)]
    np.save(path, np.rec.fromarrays(columns, names=["id", *table.names, "label"]))
    return table


def by_savez(table, path):
    np.savez_compressed(path, x=table.x, id=table.ids, label=table.labels)
    return table.only("ids", "labels")


def by_h5py(table, path):
    with h5py.File(path, "w") as file:
        file["x"], file["id"], file["label"] = table.x, table.ids, table.labels
    return table.only("ids", "labels")


def by_savemat(form):
    def write(table, path):
        texts = {"id": np.array(table.ids, object), "label": np.array(table.labels, object)}
        scipy.io.savemat(path, {"x": form(table.x), **texts})
        return table.only("ids", "labels")

    return write


def by_anndata(form):
    def write(table, path):
        obs = table.frame.set_index("id")[["label"]].rename_axis(None)
        anndata.AnnData(form(table.x), obs, pd.DataFrame(index=table.names)).write_h5ad(path)
        return table

    return write


def by_xarray(version):
    def write(table, path):
        names = [f"v{i}" for i in range(len(table.names))]
        columns = {name: ("id", column) for name, column in zip(names, table.x.T, strict=True)}
        data = xr.Dataset(columns | {"label": ("id", table.labels)}, {"id": table.ids})
        data.to_netcdf(path, format=version)
        return table._replace(names=names)

    return write


def by_xarray_field(table, path):
    days = pd.date_range("2020-01-01 06:00", periods=len(table.x))
    axes = {"time": days, "lat": [10.0], "lon": np.arange(table.x.shape[1]) * 5.0}
    packing = {"dtype": "i4", "scale_factor": 0.125, "_FillValue": -(1 << 31)}
    xr.DataArray(table.x[:, None], axes, name="t").to_netcdf(path, encoding={"t": packing})
    return table._replace(ids=[day.isoformat() for day in days]).only("ids")


def by_flowio(table, path):
    with path.open("wb") as file:
        channels = [f"FL{i}-A" for i in range(len(table.names))]
        flowio.create_fcs(file, table.x.ravel().tolist(), channels, table.names)
    return table.only("names")


WRITERS = {
    "plain.csv": by_pandas("to_csv"),
    "index.csv.gz": by_pandas("to_csv", index="unnamed", na_rep=""),
    "quoted.csv": by_pandas("to_csv", quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "german.csv": by_pandas(
        "to_csv", sep=";", decimal=",", float_format="%.4f", encoding="utf-8-sig"
    ),
    "tabs.tsv": by_pandas("to_csv", sep="\t"),
    "r.txt": by_r,
    "savetxt.txt": by_savetxt,
    "som_pak.dat": by_som_pak,
    "esom.lrn": by_lrn,
    "libsvm": by_svmlight,
    "lines.jsonl": by_pandas("to_json", orient="records", lines=True),
    "records.json": by_pandas("to_json", orient="records", indent=2),
    "columns.json": by_pandas("to_json", orient="columns"),
    "index.json": by_pandas("to_json", index=True, orient="index"),
    "split.json": by_pandas("to_json", index=True, orient="split"),
    "table.json": by_pandas("to_json", index=True, orient="table"),
    "rows.json": by_json_rows,
    "openpyxl.xlsx": by_pandas("to_excel", startrow=2, startcol=1),
    "odfpy.ods": by_pandas("to_excel", index="unnamed", engine="odf"),
    "plain.parquet": by_pandas("to_parquet", row_group_size=9),
    "index.parquet": by_pandas("to_parquet", index="unnamed"),
    "array.npy": by_npy,
    "records.npy": by_npy_records,
    "arrays.npz": by_savez,
    "sparse.npz": by_save_npz,
    "h5py.h5": by_h5py,
    "dense.mat": by_savemat(np.asarray),
    "sparse.mat": by_savemat(sparse.csc_array),
    "dense.h5ad": by_anndata(np.asarray),
    "sparse.h5ad": by_anndata(sparse.csr_matrix),
    "classic.nc": by_xarray("NETCDF3_CLASSIC"),
    "table.nc": by_xarray("NETCDF4"),
    "field.nc": by_xarray_field,
    "flowio.fcs": by_flowio,
    "data frame": lambda table, path: table,
}


def check(blocks, expected):
    x = np.concatenate([b.x.toarray() if sparse.issparse(b.x) else b.x for b in blocks])
    assert_array_equal(x, expected.x)
    ids = None if blocks[0].id is None else [text for b in blocks for text in b.id]
    labels = None if blocks[0].label is None else [text for b in blocks for text in b.label]
    assert ids == expected.ids
    assert (
        merge_spellings(labels) if labels and blocks[0].plain_text else labels
    ) == expected.labels


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize("name", WRITERS)
def test_round_trip(name, tmp_path, monkeypatch):
    for seed in range(SEEDS):
        if seed == SEEDS // 2:  # from here on, as if the files were long
            monkeypatch.setattr(lines, "_HEAD_CHARACTERS", 200)
            monkeypatch.setattr(lines, "PIECE_CHARACTERS", 300)
        path = tmp_path / f"{seed}{name}"
        expected = WRITERS[name](sample(seed), path)
        source = source_of(path if path.exists() else expected.frame)
        schema, blocks = open_training(source, Roles(), block_cells=60)
        check(list(blocks), expected)
        assert schema.names == (expected.names or schema.names)
        plan = plan_query(source, schema, block_cells=60)
        assert plan.count_rows(0) == len(expected.x)
        check(list(plan.blocks(0)), expected)
