"""Parquet files and folders, and the arrays and data frames of the Python API."""

import subprocess
import sys
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import Roles
from hisosom_cli.io.readers.formats import source_files
from support.reading import open_training, query, read, source_of

nan = np.nan
X = np.random.default_rng(0).normal(size=(6, 3))
FRAME = pd.DataFrame(X, columns=list("abc"))


@pytest.fixture(params=["file", "memory"])
def given(request, tmp_path):
    """A frame as its Parquet file, or as it is."""

    def give(frame):
        path = tmp_path / "t.parquet"
        if request.param == "memory":
            return frame
        if isinstance(frame, pd.DataFrame):
            frame.to_parquet(path, row_group_size=4)
        elif isinstance(frame, pl.DataFrame):
            frame.write_parquet(path)
        else:
            pq.write_table(frame, path, row_group_size=4)
        return path

    return give


DAYS = [f"2020-01-0{day}" for day in range(1, 7)]


@pytest.mark.parametrize(
    ("index", "ids"),
    [
        (pd.RangeIndex(6), None),
        (pd.RangeIndex(10, 22, 2), ["10", "12", "14", "16", "18", "20"]),
        (pd.RangeIndex(6, name="patient"), list("012345")),
        (pd.Index([9, 4, 2**60 + 1, 1, 7, 3], name="patient"), ["9", "4", str(2**60 + 1), *"173"]),
        (pd.Index([9.0, 4, 2, 1, 7, 3.5]), [*"94217", "3.5"]),
        (pd.to_datetime(DAYS), [f"{day}T00:00:00" for day in DAYS]),
        (pd.to_datetime(DAYS).tz_localize("CET"), [f"{day}T00:00:00+01:00" for day in DAYS]),
        (pd.period_range("2020-01", periods=6, freq="M"), [f"2020-0{m}" for m in range(1, 7)]),
        (
            pd.MultiIndex.from_product([[5, 6], list("xyz")]),
            [f"{a}/{b}" for a in "56" for b in "xyz"],
        ),
    ],
)
def test_an_index_is_the_id(given, index, ids):
    schema, x, _, found, _ = read(given(FRAME.set_axis(index)))
    assert schema.names == list("abc")
    assert_array_equal(x, X)
    assert (found if found is None else found.tolist()) == ids


def test_pandas_types(given):
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None, 7, 4, 5, 9], "Int64"),
            "f": pd.array([0.5, 1, None, 2, 3, 4], "Float32"),
            "site": pd.Categorical([10, 20, 10, None, 20, 10]),
            "ok": pd.array([True, None, False, True, True, True], "boolean"),
            "day": pd.to_datetime(DAYS),
            "money": [Decimal("0.07")] * 6,
            "label": ["1.1", "1.10", "NA", None, " a", "a"],
            "id": [12345678901.0, -0.0, 2, 3, 4, 5],
        }
    )
    schema, x, label, ids, _ = read(given(frame))
    assert schema.names == ["n", "f", "money"]
    assert schema.left_out == {"site": "categories", "ok": "true/false", "day": "dates", "id": "id"}
    assert_array_equal(x.T, [[1, nan, 7, 4, 5, 9], [0.5, 1, nan, 2, 3, 4], [0.07] * 6])
    assert label.tolist() == ["1.1", "1.10", "NA", "", " a", "a"]
    assert ids[:2].tolist() == ["12345678901", "0"]
    x = read(given(frame), Roles(columns=("site", "ok")))[1]
    assert_array_equal(x.T, [[10, 20, 10, nan, 20, 10], [1, nan, 0, 1, 1, 1]])
    (block,) = open_training(source_of(given(frame)), Roles(categorical=("site",))).blocks
    assert block.categories[0].tolist() == ["10", "20", "10", "", "20", "10"]


def test_polars_types(given):
    frame = pl.DataFrame(
        {
            "v": pl.Series(X[:, :2], dtype=pl.Array(pl.Float64, 2)),
            "label": pl.Series(list("xyxyxy"), dtype=pl.Categorical),
            "c": pl.Series([1, None, 3, 4, 5, 9], dtype=pl.UInt8),
            "id": pl.Series(DAYS).str.to_date(),
        }
    )
    schema, x, label, ids, _ = read(given(frame))
    assert (schema.names, "".join(label), ids.tolist()) == (["v0", "v1", "c"], "xyxyxy", DAYS)
    assert_array_equal(x, np.c_[X[:, :2], [1, nan, 3, 4, 5, 9]])


def test_numbered_columns_match_an_array_either_way(given):
    frame = pd.DataFrame(X.astype("f4"))
    schema, x, *_ = read(given(frame))
    assert x.dtype == "f4"
    assert_array_equal(query(x, schema).x, x)
    assert_array_equal(query(given(frame), read(x)[0]).x, x)


def test_a_frame_of_floats_has_roles_too(given):
    schema, x, label, ids, _ = read(given(FRAME.assign(n=np.arange(6.0), label=8.0)))
    assert (schema.names, label[0], ids[5]) == (list("abc"), "8", "5")
    assert_array_equal(x, X)


GAPPY = np.where(np.arange(6)[:, None] % 4 == 0, nan, np.c_[X, X[:, :1]])
ROWS = [None if np.isnan(row[0]) else row.tolist() for row in GAPPY]


def spark_vector(row, dense):
    if dense:
        return {"type": 1, "size": None, "indices": None, "values": row}
    return {"type": 0, "size": 4, "indices": [3, 2, 1, 0], "values": row[::-1]}


@pytest.mark.parametrize(
    "vectors",
    [
        pa.array(ROWS),
        pa.array([row or [] for row in ROWS], pa.large_list(pa.float64())),
        pa.array([row or [None] * 4 for row in ROWS], pa.list_(pa.float64(), 4)),
        pa.array([row and [row[:2], row[2:]] for row in ROWS]),
        pa.FixedShapeTensorArray.from_numpy_ndarray(GAPPY.reshape(6, 2, 2)),
        pa.array([row and spark_vector(row, i % 2) for i, row in enumerate(ROWS)]),
    ],
)
def test_vectors_become_columns(given, vectors):
    schema, x, *_ = read(given(pa.table({"price": X[:, 0], "v": vectors})))
    assert schema.names == ["price", "v0", "v1", "v2", "v3"]
    assert_array_equal(x, np.c_[X[:, 0], GAPPY])


def test_a_turned_tensor_is_an_image(given):
    images = np.arange(36.0).reshape(6, 2, 3).transpose(0, 2, 1) ** 2
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(images)
    schema, x, *_ = read(given(pa.table({"image": tensors})))
    assert schema.image_shape == [3, 2]
    assert_array_equal(x, images.reshape(6, 6))


def test_lists_that_start_late_or_differ(given):
    late = [None] * 300 + [[1.5, 2]] * 300
    table = pa.table({"v": late, "tokens": [[1], [1, 2]] * 300})
    schema = read(given(table), cells=999)[0]
    assert (schema.names, list(schema.left_out)) == (["v0", "v1"], ["tokens"])
    with pytest.raises(InputError, match=r"row 601, column 'v0': this is not a list of 2"):
        read(given(pa.table({"v": [*late, [1.0]]})), cells=999)


@pytest.mark.parametrize("kind", [pa.null(), pa.list_(pa.float64())])
def test_a_later_part_with_no_list_at_all(tmp_path, kind):
    pq.write_table(pa.table({"a": X[:, 0], "v": X[:, 1:].tolist()}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"a": [0.5], "v": pa.nulls(1, kind)}), tmp_path / "1.parquet")
    assert_array_equal(read(tmp_path)[1], [*X, [0.5, nan, nan]])


def test_a_folder_is_one_table(tmp_path):
    folder = tmp_path / "table.parquet"
    (folder / "_temporary").mkdir(parents=True)
    (folder / "_SUCCESS").touch()
    FRAME.to_parquet(folder / "_temporary" / "part.0.parquet")
    for number, rows in {0: FRAME[:0], 2: FRAME[:4], 10: FRAME[4:]}.items():
        rows.to_parquet(folder / f"part.{number}.parquet")
    parts = [folder / f"part.{number}.parquet" for number in (0, 2, 10)]
    assert source_files([folder]) == parts
    for paths in (folder, (folder / "_SUCCESS", *parts)):
        assert_array_equal(read(paths)[1], X)
    (folder / "_delta_log").mkdir()
    for paths in (folder, folder / "*.parquet", parts[1]):
        with pytest.raises(InputError, match="Delta"):
            read(paths)


def test_hive_partitions_are_columns(tmp_path):
    folder = tmp_path / "seed=3" / "hive"
    labels = ["a/b", "a/b", "c", "c", None, None]
    FRAME.assign(year=2020, label=labels).to_parquet(folder, partition_cols=["year", "label"])
    parts = tuple(sorted(folder.glob("*/*/*.parquet")))
    for paths in (folder, parts):
        schema, x, label, *_ = read(paths)
        assert (schema.names, schema.left_out) == (list("abc"), {"year": "partition"})
        assert label.tolist() == ["", "", "a/b", "a/b", "c", "c"]
        assert_array_equal(x, X[[4, 5, 0, 1, 2, 3]])
    assert read(parts[0])[0].file_names == list("abc")


@pytest.mark.parametrize("cells", [700, 1 << 20])
def test_a_row_group_too_large_for_memory_gives_the_same(tmp_path, cells):
    x, path = np.random.default_rng(0).normal(size=(1000, 12)), tmp_path / "t.parquet"
    columns = {f"x{i}": x[:, i] for i in range(10)} | {"v": x[:, 10:].tolist()}
    pq.write_table(pa.table(columns | {"id": np.arange(1000) * 3}), path, row_group_size=900)
    roles = Roles(columns=("v1", "x1..x9", "v0"), weight="id", id=None)
    for memory in (None, 60_000):
        _, found, _, _, weight = read(path, roles, cells, memory=memory)
        assert_array_equal(found, x[:, [11, *range(1, 11)]])
        assert_array_equal(weight, np.arange(1000) * 3)
        assert_array_equal(read(path, Roles(id=None, exclude=("id",)), cells, memory=memory)[1], x)


def test_parquet_needs_no_pandas(tmp_path):
    FRAME.assign(label=list("xyxyxy"), n=pd.array([1, None] * 3), t=pd.to_datetime(DAYS)).set_index(
        "t"
    ).to_parquet(tmp_path / "t.parquet")
    script = """
import sys, pathlib
from hisosom_cli.io.readers import *
from hisosom_cli.io.tables import table_writer
source = Source((pathlib.Path("t.parquet"),))
(block,) = plan_query(source, plan_training(source, Roles()).schema, keep="all").all_blocks()
for name in "out.csv", "out.parquet":
    with table_writer(pathlib.Path(name)) as write:
        write(block.kept)
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_float_array_is_not_copied(dtype):
    x = X.astype(dtype)
    for rows in (x, pd.DataFrame(x, copy=False)):
        (block,) = open_training(source_of(rows), Roles()).blocks
        assert np.shares_memory(block.x, x)


@pytest.mark.parametrize(
    "rows",
    [
        [[1, None], [3, 4]],
        np.ma.masked_equal([[1, 2], [3, 4]], 2),
        np.asfortranarray([[1, nan], [3, 4]]),
        {"a": [1, 3], "b": [None, 4]},
        pd.DataFrame([[1, nan], [3, 4]], columns=["a", "a"]),
        pd.DataFrame({"a": [1, 3], "b": pd.arrays.SparseArray([nan, 4]), "mixed": ["x", 1]}),
        pd.DataFrame([[1, None], [3, 4.0]], dtype=object),
        pl.LazyFrame({"a": [1, 3], "b": [None, 4]}),
        pa.record_batch({"a": [1, 3], "b": [None, 4]}),
    ],
)
def test_other_rows_in_memory(rows):
    assert_array_equal(read(rows)[1], [[1, nan], [3, 4]])


def test_a_frames_row_is_one_sample():
    schema = read(FRAME)[0]
    assert_array_equal(query(FRAME.iloc[2][["c", "a"]], schema).x, [[X[2, 0], nan, X[2, 2]]])


@pytest.mark.parametrize(
    "rows", [[[1, 2], [3]], [["a", "b"]], object(), 3, np.ones((0, 2)), pd.DataFrame(), FRAME[:0]]
)
def test_refused_rows_in_memory(rows):
    with pytest.raises(InputError, match=r"^x\b") as caught:
        read(rows)
    assert "--" not in str(caught.value)


def test_row_groups_that_threads_decode_come_in_order(tmp_path):
    x, path = np.random.default_rng(0).random((1000, 5)), tmp_path / "t.parquet"
    table = pa.table({"v": list(x[:, :4]), "w": x[:, 4], "id": [f"r{n}" for n in range(1000)]})
    pq.write_table(table, path, row_group_size=70)
    blocks = list(open_training(replace(source_of(path), threads=3), Roles(), 200).blocks)
    assert_array_equal(np.concatenate([block.x for block in blocks]), x)
    assert_array_equal(np.concatenate([block.id for block in blocks]), table["id"])
