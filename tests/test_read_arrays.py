"""NumPy, HDF5, MATLAB, JSON and Parquet files."""

import gzip
import json
import tracemalloc

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import Roles, Source, open_training

nan = np.nan
X = np.arange(35.0).reshape(7, 5) ** 2


def read(path, roles=None, **options):
    schema, blocks = open_training(Source((path,), **options), roles or Roles(), 12)
    blocks = list(blocks)
    assert all(block.x.flags.c_contiguous for block in blocks)
    columns = zip(*blocks, strict=True)
    return schema, *(None if parts[0] is None else np.concatenate(parts) for parts in columns)


def save(folder, kind, **arrays):
    path = folder / ("t.mat" if kind == "mat73" else f"t.{kind}")
    if kind == "npy":
        np.save(path, *arrays.values())
    elif kind == "npz":
        np.savez_compressed(path, **arrays)
    elif kind == "mat":
        savemat(path, arrays)
    elif kind == "json":
        path.write_text(json.dumps({name: array.tolist() for name, array in arrays.items()}))
    else:
        with h5py.File(path, "w", userblock_size=512 * (kind == "mat73")) as file:
            for name, array in arrays.items():
                file[name] = np.atleast_2d(array).T if kind == "mat73" else array
                file[name].attrs["MATLAB_class"] = b"double"
    return path


CONTAINERS = ["npz", "h5", "mat", "mat73", "json"]


@pytest.mark.parametrize("kind", ["npy", *CONTAINERS])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("packed", [False, True])
def test_images_either_way_round(tmp_path, kind, order, packed):
    images = np.arange(42.0).reshape(7, 2, 3).copy(order)
    path = save(tmp_path, kind, images=images)
    if packed:
        data, path = path.read_bytes(), path.with_name(path.name.upper() + ".gz")
        path.write_bytes(gzip.compress(data))
    schema, x, *_ = read(path)
    assert (schema.image_shape, schema.names[:2], schema.named) == ([2, 3], ["c0", "c1"], False)
    assert_array_equal(x, images.reshape(7, 6))
    schema, x, *_ = read(path, transpose=True)
    assert schema.image_shape == [7, 2]
    assert_array_equal(x, [images[:, :, i].ravel() for i in range(3)])


@pytest.mark.parametrize(
    ("stored", "given"),
    [("f4", "f4"), (">f4", "f4"), ("u1", "f4"), ("i2", "f4"), ("i4", "f8"), ("f8", "f8")],
)
def test_float_type(tmp_path, stored, given):
    _, x, *_ = read(save(tmp_path, "npy", x=np.arange(9).astype(stored)))
    assert x.dtype == given
    assert_array_equal(x, np.arange(9)[:, None])


def test_shards_share_one_type(tmp_path):
    paths = (tmp_path / "a.npy", tmp_path / "b.npy", tmp_path / "c.npy")
    for path, array in zip(paths, (X.astype("f4"), X + 0.1, X[:, :2]), strict=True):
        np.save(path, array)
    blocks = list(open_training(Source(paths[:2]), Roles()).blocks)
    assert [block.x.dtype for block in blocks] == ["f8", "f8"]
    assert_array_equal(blocks[1].x, X + 0.1)
    with pytest.raises(InputError, match=r"c\.npy has 2 columns"):
        open_training(Source(paths), Roles())


@pytest.mark.parametrize("kind", CONTAINERS)
def test_joined_arrays_and_those_beside_them(tmp_path, kind):
    path = save(tmp_path, kind, Y=X[:, :3], Z=X[:, 3:], label=np.full(7, 8.0), w=np.arange(7.0))
    schema, x, label, _, weight = read(path, Roles(weight="w"), key=("Y", "Z"))
    assert schema.names == ["Y0", "Y1", "Y2", "Z0", "Z1"]
    assert_array_equal(x, X)
    assert label.tolist() == ["8"] * 7
    assert_array_equal(weight, np.arange(7))
    assert_array_equal(read(path, Roles(exclude=("Y",)), key=("Y", "Z"))[1], X[:, 3:])
    with pytest.raises(InputError, match=r"several arrays.*data\.key.*'Y' \(7 x 3\), 'Z'"):
        read(path)
    with pytest.raises(InputError, match="no array 'Q'"):
        read(path, key=("Q",))


def test_plain_arrays_keep_counters_but_not_empty_columns(tmp_path):
    array = np.column_stack([np.arange(7), np.full(7, nan), X[:, 0]])
    schema, *_ = read(save(tmp_path, "npy", x=array))
    assert (schema.names, schema.left_out) == (["c0", "c2"], {"c1": "empty"})


def test_records(tmp_path):
    array = np.array([(1.5, "x", 4), (2.5, "y", 9)], [("a", "f8"), ("label", "U1"), ("b", "i4")])
    schema, x, label, *_ = read(save(tmp_path, "npy", x=array))
    assert (schema.names, label.tolist()) == (["a", "b"], ["x", "y"])
    assert_array_equal(x, [[1.5, 4], [2.5, 9]])


@pytest.mark.parametrize("kind", ["npy", "npz", "h5"])
def test_large_arrays_are_streamed(tmp_path, kind):
    path = save(tmp_path, kind, x=np.ones((250_000, 4)))
    tracemalloc.start()
    total = sum(block.x.sum() for block in open_training(Source((path,)), Roles(), 10_000).blocks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 1e6
    assert peak < 4e6


def test_anndata(tmp_path):
    path = tmp_path / "t.h5ad"
    with h5py.File(path, "w") as file:
        file["X"] = X[:3, :2]
        file["obs/cell"], file["var/gene"] = ["p", "q", "r"], ["HES4", "SSU72"]
        file["obs"].attrs["_index"], file["var"].attrs["_index"] = "cell", "gene"
        file["obs/kind/codes"], file["obs/kind/categories"] = [1, -1, 0], ["B", "T"]
        file["layers/raw/indptr"] = [0]
    schema, x, label, ids, _ = read(path, Roles(label="kind"))
    assert schema.names == ["HES4", "SSU72"]
    assert (label.tolist(), ids.tolist()) == (["T", "", "B"], ["p", "q", "r"])
    assert_array_equal(x, X[:3, :2])
    with pytest.raises(InputError, match="sparse"):
        read(path, key=("layers/raw",))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.json", "[[1.5, null], [3, 4]]"),
        ("t.json", '[["a", "b"], [1.5, null], [3, 4]]'),
        ("t.json", '[[1.5, null, "x"], [3, 4, "y"]]'),
        ("t.json", '[{"a": 1.5, "t": "x"}, {"b": "4", "a": 3, "t": "y"}]'),
        ("t.json", '{"a": [1.5, 3], "b": [null, 4]}'),
        ("t.json", '{"a": {"0": 1.5, "1": 3}, "b": {"0": null, "1": 4}}'),
        ("t.jsonl", '{"a": 1.5, "b": null}\n\n{"a": 3, "b": 4}\n'),
    ],
)
def test_json(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert_array_equal(read(tmp_path / name)[1], [[1.5, nan], [3, 4]])


def test_parquet(tmp_path):
    columns = {
        "id": [2**60 + i for i in range(7)],
        "a": pa.array([1, None, 3, 4, 5, 6, 9], pa.int16()),
        "v": pa.array(X[:, :2].tolist(), pa.list_(pa.float32())),
        "day": pa.array(range(7), pa.timestamp("s")),
        "label": pa.array(list("xyxyxyx")).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=3)
    schema, x, label, ids, _ = read(tmp_path / "t.parquet")
    assert (schema.names, schema.left_out) == (["a", "v0", "v1"], {"id": "id", "day": "dates"})
    assert (x.dtype, "".join(label), ids[1]) == ("f4", "xyxyxyx", str(2**60 + 1))
    assert_array_equal(x, np.column_stack([[1, nan, 3, 4, 5, 6, 9], X[:, :2]]))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}], object), "pickled"),
        (np.ones((2, 2), complex), "complex"),
        (np.ones((0, 2)), "shape"),
        (np.where(X == 1089, np.inf, X), "row 7, column 'c3': the value is infinite"),
    ],
)
def test_refused_arrays(tmp_path, array, message):
    with pytest.raises(InputError, match=rf"t\.npy.*{message}"):
        read(save(tmp_path, "npy", x=array))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.json", "[[1, 2], [3]]", "row 2"),
        ("t.json", '[[1, 2], [3, "x"], [5, 6]]', "row 2, column 'c1': 'x'"),
        ("t.json", "[[1, 2],\n]", "line 2"),
        ("t.xlsx", "PK", "CSV"),
        *((f"t.{end}", "junk " * 200, "damaged") for end in ("npy", "npz", "h5", "mat", "parquet")),
    ],
)
def test_refused_files(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path / name)


@pytest.mark.parametrize("kind", ["npy", *CONTAINERS])
def test_cut_short(tmp_path, kind):
    path = save(tmp_path, kind, x=X)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=path.name):
        read(path)


def test_no_file(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read(tmp_path / "t.csv")
    with pytest.raises(InputError, match="is a folder"):
        read(tmp_path)
