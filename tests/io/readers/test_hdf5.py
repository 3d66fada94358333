"""HDF5 files, with what their attributes and links declare, and AnnData's and pandas' layouts."""

import subprocess
import sys

import anndata
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import Roles, bands
from hisosom_cli.io.readers.formats import source_files
from support.reading import query, read

nan = np.nan
X = np.random.default_rng(0).normal(size=(6, 3))


def save(path, values, name="x", attrs=None, **options):
    with h5py.File(path, "a") as file:
        file.create_dataset(name, data=values, **options).attrs.update(attrs or {})
    return path


@pytest.mark.parametrize(
    ("stored", "attrs", "meant"),
    [
        (np.float32([1, -9999, 3]), {"_FillValue": -9999.0}, [1, nan, 3]),
        (np.float32([1, 1e20, -1]), {"missing_value": [1e20, -1]}, [1, nan, nan]),
        (np.uint8([1, 255, 3]), {"_FillValue": -1}, [1, 255, 3]),
        (np.int8([1, -1, -2]), {"_FillValue": np.int8(-1), "_Unsigned": "true"}, [1, nan, 254]),
        (
            np.array([811, -32768, 0], ">i2"),
            {"_FillValue": [-32768], "scale_factor": [0.01], "add_offset": [273.15]},
            [281.26, nan, 273.15],
        ),
    ],
)
def test_fill_values_and_packing(tmp_path, stored, attrs, meant):
    x = read(save(tmp_path / "t.h5", stored, attrs=attrs))[1]
    assert_allclose(x[:, 0], meant, rtol=1e-14)


def test_ids_with_a_fill_value_stay_exact(tmp_path):
    path = save(tmp_path / "t.h5", X[:2])
    save(path, [2**60 + 1, -1], "id", {"_FillValue": -1})
    assert read(path)[3].tolist() == [str(2**60 + 1), ""]


def test_scales_and_enumerations_are_not_data(tmp_path):
    kind = h5py.enum_dtype({"red": 1, "blue": 5}, "i1")
    records = np.array([(0.5, 1, 5), (1.5, 5, 1)], [("a", "f8"), ("label", kind), ("k", kind)])
    path = save(save(tmp_path / "t.h5", records), [3.0, 4.0], "time")
    with h5py.File(path, "a") as file:
        file["time"].make_scale()
    schema, _, label, *_ = read(path)
    assert (schema.names, label.tolist()) == (["a"], ["red", "blue"])


def test_links(tmp_path):
    path, other = tmp_path / "t.h5", save(tmp_path / "other.h5", X + 1)
    with h5py.File(save(path, X, "entry/data"), "a") as file:
        file["X"], file["alias"] = h5py.SoftLink("/entry/data"), h5py.SoftLink("/entry")
        file["entry/up"], file["loop"] = file["/"], h5py.SoftLink("/loop")
    for key in ((), ("X",), ("entry/data",), ("/alias/data",)):
        assert_array_equal(read(path, key=key)[1], X)
    with h5py.File(path, "a") as file:
        file["far"] = h5py.ExternalLink("other.h5", "x")
    assert_array_equal(read(path, key=("far",))[1], X + 1)
    assert source_files([path]) == [path, other]
    other.unlink()
    with pytest.raises(InputError, match=r"link to other\.h5:x, which is missing"):
        read(path, key=("far",))


def test_a_virtual_dataset_needs_its_sources(tmp_path):
    path, layout = tmp_path / "t.h5", h5py.VirtualLayout(X.shape, float)
    parts = [save(tmp_path / f"{start}.h5", X[start : start + 3]) for start in (0, 3)]
    layout[:3] = h5py.VirtualSource("0.h5", "x", (3, 3))
    layout[3:] = h5py.VirtualSource(parts[1], "x", (3, 3))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout)
    assert_array_equal(read(path)[1], X)
    assert source_files([path]) == [path, *parts]
    parts[0].unlink()
    with pytest.raises(InputError, match=r"virtual.*'x' in 0\.h5 is missing"):
        read(path)
    save(parts[0], X[:3], "renamed")
    with pytest.raises(InputError, match=r"virtual.*'x' in 0\.h5 is missing"):
        read(path)


def test_a_compression_plugin_is_loaded_or_asked_for(tmp_path):
    save(tmp_path / "t.h5", np.ones((50, 2)), **hdf5plugin.Zstd())
    script = """
import sys, pathlib, netCDF4
from hisosom_cli.io.readers import *
sys.modules["hdf5plugin"] = None
for _ in range(2):
    try:
        print(next(plan_training(Source((pathlib.Path("t.h5"),)), Roles()).blocks(0)).x.sum())
    except Exception as error:
        print(error)
        del sys.modules["hdf5plugin"]
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    refusal, total = done.stdout.decode().splitlines()
    assert ("pip install '.[hdf5]'" in refusal, total) == (True, "100.0")


@pytest.mark.parametrize("transpose", [False, True])
def test_chunks_taller_than_the_cache(tmp_path, monkeypatch, transpose):
    monkeypatch.setattr(bands, "BAND_BYTES", 500)
    cube = np.random.default_rng(0).normal(size=(25, 7, 23))
    path = save(tmp_path / "t.h5", cube, chunks=(10, 2, 10), compression="gzip")
    samples = np.moveaxis(cube, -1, 0) if transpose else cube
    x = read(path, cells=700, transpose=transpose)[1]
    assert_array_equal(x, samples.reshape(len(samples), -1))


@pytest.mark.parametrize("strings", [object, "string"])
def test_anndata(tmp_path, strings):
    obs = pd.DataFrame(
        {
            "kind": pd.Categorical(pd.array(["T", None, "B"] * 2, strings)),
            "n": pd.array([2**60 + 1, None, 1, 2, 3, 4], "Int64"),
        },
        pd.Index(list("pqrstu"), strings),
    )
    data = anndata.AnnData(X, obs, pd.DataFrame(index=pd.Index(["HES4", "SSU72", "C1"], strings)))
    data.raw = data
    data.obsm["X_pca"] = X[:, :2]
    data.obsm["frame"] = pd.DataFrame(X[:, 1:], data.obs_names, ["u", "v"])
    data.uns["none"] = None
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad(path := tmp_path / "t.h5ad")
    genes = list(data.var_names)
    for key, names, values in [
        ((), genes, X),
        (("raw/X",), genes, X),
        (("obsm/X_pca",), ["c0", "c1"], X[:, :2]),
        (("obsm/frame",), ["u", "v"], X[:, 1:]),
        (("obsm/frame/v",), ["c0"], X[:, 2:]),
    ]:
        schema, x, label, ids, _ = read(path, Roles(label="kind"), key=key)
        assert (schema.names, label.tolist(), "".join(ids)) == (names, ["T", "", "B"] * 2, "pqrstu")
        assert_array_equal(x, values)
    assert query(path, read(path)[0], keep=["n"]).kept["n"][:2].tolist() == [2**60 + 1, None]


@pytest.mark.filterwarnings("ignore:serializing objects with pickle")
@pytest.mark.parametrize("layout", ["fixed", "table"])
def test_pandas_stores(tmp_path, layout):
    days = pd.date_range("2020-01-01", periods=6)
    frame = pd.DataFrame({"a": X[:, 0], "n": [4, 1, 7, 1, 0, 2], "größe": X[:, 1]}, days)
    frame = frame.assign(ok=True, when=days, note="text")
    if layout == "table":
        frame["label"] = pd.Categorical(list("xyxyxy"))
    frame.to_hdf(tmp_path / "t.h5", key="df", format=layout)
    schema, x, label, ids, _ = read(tmp_path / "t.h5")
    assert (schema.names, ids[1]) == (["a", "n", "größe"], "2020-01-02T00:00:00")
    assert_array_equal(x, frame[schema.names])
    assert layout == "fixed" or "".join(label) == "xyxyxy"


@pytest.mark.parametrize(
    ("name", "key"), [("t.h5", ()), ("t.h5", ("X",)), ("t.h5ad", ("X", "obsm/p"))]
)
def test_genes_are_matched_by_name(tmp_path, name, key):
    data = anndata.AnnData(X, var=pd.DataFrame(index=list("ABC")), obsm={"p": X[:, :1] + 1})
    data.write_h5ad(tmp_path / name)
    data[:, [2, 0, 1]].copy().write_h5ad(tmp_path / f"other{name}")
    schema, x, *_ = read(tmp_path / name, key=key)
    assert_array_equal(query(tmp_path / f"other{name}", schema, key=key).x, x)


DAYS = pd.date_range("2020-01-01", periods=6, tz="CET")


@pytest.mark.parametrize("layout", ["fixed", "table"])
@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(X, pd.MultiIndex.from_product([[5, 6], [1, 2, 3]]), list("abc")),
        pd.DataFrame(X, DAYS, list("abc")),
        pd.DataFrame({"a": X[:, 0], "when": DAYS}),
    ],
)
def test_frames_that_would_lose_something_are_refused(tmp_path, frame, layout):
    frame.to_hdf(tmp_path / "t.h5", key="df", format=layout)
    with pytest.raises(InputError, match="to_parquet"):
        read(tmp_path / "t.h5")


def test_a_stored_frame_reads_as_its_parquet_does(tmp_path):
    frame = pd.DataFrame(
        {"mass": X[:, 0], 401.0: X[:, 1], 401.5: X[:, 2], "label": ["x", None] * 3}
    )
    frame.to_hdf(tmp_path / "t.h5", key="df", format="table")
    schema, x, label, *_ = read(tmp_path / "t.h5")
    assert (schema.names, label.tolist()) == (read(frame)[0].names, ["x", ""] * 3)
    assert_array_equal(x, X)
