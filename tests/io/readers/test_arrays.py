"""Arrays in NumPy, HDF5, MATLAB and JSON files, and files that are none of ours."""

import errno
import gzip
import json
import struct
import tempfile
import tracemalloc

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import loadmat, savemat

from hisosom_cli.errors import HisosomError, InputError
from hisosom_cli.io.readers import Roles, Source
from support.reading import open_training, query, read

nan = np.nan
X = np.arange(35.0).reshape(7, 5) ** 2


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
        read(paths)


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


def test_the_only_matrix_needs_no_key(tmp_path):
    assert_array_equal(read(save(tmp_path, "npz", y=np.ones(7), X=X))[1], X)
    with pytest.raises(InputError, match="several arrays"):
        read(save(tmp_path, "npz", series=np.ones(100), X=X))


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
        ("t.pkl", "x", "pickle"),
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


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("names", [["größe", "重さ"], [f"pixel{i}" for i in range(784)]])
def test_records_with_long_or_utf8_headers(tmp_path, names):
    values = np.random.default_rng(0).random((3, len(names)))
    path = save(tmp_path, "npy", x=values.view([(name, "f8") for name in names])[:, 0])
    schema, x, *_ = read(path)
    assert schema.names == names
    assert_array_equal(x, values)


def test_ids_and_kept_columns_of_records(tmp_path):
    kinds = [("a", "f4"), ("n", "i8"), ("id", "M8[ms]"), ("label", "S2")]
    rows = [(0.1, 2**60 + 1, "2020-01-02", b"\xff"), (2, 5, "2020-01-02T03:04:05.5", b"\xfe")]
    path = save(tmp_path, "npy", x=np.array(rows, kinds))
    schema, _, label, ids, _ = read(path)
    assert ids.tolist() == ["2020-01-02T00:00:00", "2020-01-02T03:04:05.5"]
    assert len(set(label)) == 2
    kept = query(path, schema, keep="all").kept
    assert (kept["n"].tolist(), kept["a"].dtype, kept["id"].dtype) == (
        [2**60 + 1, 5],
        "f4",
        "M8[ms]",
    )


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i1", "u2", "i8", "?"])
def test_mat_values_are_scipys(tmp_path, compressed, dtype):
    path, values = tmp_path / "t.mat", (np.random.default_rng(0).random((3000, 3)) * 2).round()
    arrays = {"a_longer_name": values.astype(dtype), "s": {"one": 1, "X": values[:9] + 1}}
    savemat(path, arrays, do_compression=compressed)
    x = read(path, cells=2000, key=("a_longer_name",))[1]
    assert_array_equal(x, loadmat(path)["a_longer_name"])
    assert_array_equal(read(path, key=("s/X",))[1], values[:9] + 1)


@pytest.mark.parametrize("version", "45")
def test_mat_text_labels(tmp_path, version):
    words = ["a", "bb", "a", "NA", "a", "1.10", "1.1"]
    cells = {"id": np.array(words, object)} if version == "5" else {"id": words}
    savemat(tmp_path / "t.mat", {"X": X, "label": words} | cells, format=version)
    _, x, label, ids, _ = read(tmp_path / "t.mat")
    assert_array_equal(x, X)
    assert label.tolist() == ids.tolist() == words


def test_mat_73_text_labels(tmp_path):
    path = save(tmp_path, "mat73", X=X[:2])
    with h5py.File(path, "a") as file:
        file["label"] = np.array([[ord(c) for c in word] for word in ("é ", "no")], "u2").T
        for name in "pq":
            file[f"#refs#/{name}"] = np.array([[ord(name)]], "u2")
        file["id"] = np.array([[file[f"#refs#/{name}"].ref for name in "pq"]], h5py.ref_dtype)
        for name in ("label", "#refs#/p", "#refs#/q", "id"):
            file[name].attrs["MATLAB_class"] = b"cell" if name == "id" else b"char"
    _, _, label, ids, _ = read(path)
    assert (label.tolist(), ids.tolist()) == (["é", "no"], ["p", "q"])


def test_mat_beside_a_matlab_object(tmp_path):
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    path = save(tmp_path, "mat", X=X, label=list("abababa"))
    names = b"".join(element(1, name) for name in (b"T", b"MCOS", b"table"))
    opaque = element(14, element(6, struct.pack("<II", 17, 0)) + names + element(14, b""))
    content = path.read_bytes()
    path.write_bytes(content[:128] + opaque + content[128:])
    _, x, label, *_ = read(path)
    assert_array_equal(x, X)
    assert "".join(label) == "abababa"
    with pytest.raises(InputError, match=r"'T' is a MATLAB table.*table2array"):
        read(path, key=("T",))


def test_a_binary_file_is_known_by_its_first_bytes_or_refused(tmp_path):
    assert_array_equal(read(save(tmp_path, "npy", x=X).rename(tmp_path / "t.bin"))[1], X)
    (tmp_path / "t.sav").write_bytes(np.random.default_rng(0).bytes(3000))
    with pytest.raises(InputError, match=r"t\.sav is not UTF-8 text.*binary file.*\.parquet"):
        read(tmp_path / "t.sav")


def test_kept_text_that_is_no_unicode_is_refused(tmp_path):
    records = np.array([(1.5, "x"), (2.5, "y")], [("a", "f4"), ("note", "U1")])
    records["note"].view("u4")[1] = 0x98989898
    np.save(path := tmp_path / "t.npy", records)
    with pytest.raises(InputError, match=r"t\.npy is damaged"):
        query(path, read(path)[0], keep="all")


def test_a_full_temporary_folder_is_not_the_files_fault(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "t.npz.gz"
    path.write_bytes(gzip.compress(save(tmp_path, "npz", x=X).read_bytes()))
    monkeypatch.setattr(tempfile, "NamedTemporaryFile", full)
    monkeypatch.setattr(tempfile, "tempdir", "/scratch")
    with pytest.raises(HisosomError, match=r"folder /scratch .*No space.*TMPDIR") as caught:
        read(path)
    assert caught.value.exit_code == 1


@pytest.mark.parametrize("setting", ["compensate", "latitude_weight"])
def test_settings_of_other_formats_are_refused(tmp_path, setting):
    with pytest.raises(InputError, match=f"Remove data.{setting}"):
        read(save(tmp_path, "npy", x=X), **{setting: True})


def test_an_image_keeps_its_shape_around_masked_cells(tmp_path):
    images = np.arange(42.0).reshape(7, 2, 3)
    images[:, 0, 1] = nan
    schema = read(path := save(tmp_path, "npy", x=images))[0]
    assert (schema.image_shape, schema.pixels) == ([2, 3], [0, 2, 3, 4, 5])
    assert read(path, Roles(exclude=(0,)))[0].image_shape is None


def test_a_character_beyond_unicode_is_damage(tmp_path):
    records = np.frombuffer(b"\0\0\0\0\xff\xff\xff\x7f" * 2, [("a", "f4"), ("label", "U1")])
    with pytest.raises(InputError, match="damaged"):
        read(save(tmp_path, "npy", x=records))
