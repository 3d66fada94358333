"""Result tables: exact values, and users' text that stays text."""

import csv
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from hisosom_cli.errors import InputError
from hisosom_cli.io.outputs import as_columns, join_results, result_writer
from hisosom_cli.io.readers import Roles, Source
from hisosom_cli.io.tables import TABLE_ENDINGS, delimited, table_writer
from support.reading import open_training, query, read


@pytest.mark.parametrize("ending", TABLE_ENDINGS)
def test_our_readers_get_back_what_was_written(tmp_path, ending):
    path = tmp_path / f"t{ending}"
    names = ["=a", "'-b", 'c, "d"', "#e"]
    labels = np.array(["=1+1", "-1", "é,\n;", "", "'@"] * 2, object)
    x = np.random.default_rng(0).normal(size=(10, 4)) * [1, 1e-200, 1e200, 1e3]
    x[3, 1] = np.nan
    with table_writer(path) as write:
        for rows in (slice(0, 0), slice(0, 4), slice(4, 10)):
            write(dict(zip(names, x[rows].T, strict=True)) | {"label": labels[rows]})
    schema, blocks = open_training(Source((path,)), Roles())
    (block,) = blocks
    assert schema.names == names
    assert_array_equal(block.x, x)
    if ending != ".parquet":
        assert_array_equal(block.label, labels)


def test_formulas_stay_text(tmp_path):
    texts = ["=1+1", "+x", "-2+3", "@a", "\tb", "-1", "+1.5e3", "<script>"]
    with table_writer(tmp_path / "t.csv") as write:
        write({"=h": np.array(texts, object), "n": np.ma.masked_equal(np.arange(-1, 7), 0)})
    with (tmp_path / "t.csv").open(newline="") as file:
        first, second = zip(*csv.reader(file), strict=True)
    assert first == ("'=h", "'=1+1", "'+x", "'-2+3", "'@a", "'\tb", "-1", "+1.5e3", "<script>")
    assert second[:4] == ("n", "-1", "", "1")


def test_parquet_keeps_types_and_nulls(tmp_path):
    with table_writer(tmp_path / "t.parquet") as write:
        write({"n": np.ma.masked_equal([1, 2], 2), "f": np.array([np.nan, 0.5], "f4")})
    table = pq.read_table(tmp_path / "t.parquet")
    assert table.to_pydict() == {"n": [1, None], "f": [None, 0.5]}
    assert list(map(str, table.schema.types)) == ["int64", "float"]


def test_a_lone_empty_cell_is_still_a_row(tmp_path):
    with table_writer(tmp_path / "t.csv") as write:
        write({"a": np.array([np.nan, 0.5])})
    with (tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["a"], [""], ["0.5"]]


@pytest.mark.parametrize("ending", TABLE_ENDINGS)
def test_a_failure_leaves_the_old_file(tmp_path, ending):
    path = tmp_path / f"t{ending}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), table_writer(path) as write:
        write({"a": np.ones(2)})
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_unknown_ending(tmp_path):
    with pytest.raises(InputError, match=r"\.csv"), table_writer(tmp_path / "t.xlsx"):
        pass


def test_printing(capsys):
    with table_writer(None) as write:
        write({"label": np.array(["\x1b[2J", "b"], object), "d": np.array([0.125, np.nan])})
        write({"label": np.array(["c"], object), "d": np.array([2.0])})
    lines = ["label        d", r"\x1b[2J  0.125", "b", "c            2"]
    assert capsys.readouterr().out.splitlines() == lines


KEPT = pa.table(
    {
        "a": [0.5, None, -0.0],
        "f": pa.array([0.1, 2, None], pa.float32()),
        "n": [2**60 + 1, None, -3],
        "u": pa.array([1, 2, 255], pa.uint8()),
        "ok": [True, None, False],
        "text": ["=007", "", None],
        "kind": pa.array(["x", None, "y"]).dictionary_encode(),
        "money": [Decimal("-1.10"), None, Decimal("2.00")],
        "day": pa.array([0, None, 19000], pa.date32()),
        "time": pa.array([1500, None, 0], pa.timestamp("ms")),
        "zoned": pa.array([1, 10**9, None], pa.timestamp("ns", "Asia/Kolkata")),
        "took": pa.array([1500, None, 0], pa.duration("ms")),
    }
)


@pytest.fixture
def kept():
    return query(KEPT, read(KEPT.select(["a"]))[0], keep="all").kept


def test_kept_columns_come_back_in_parquet(tmp_path, kept):
    with table_writer(tmp_path / "t.parquet") as write:
        for rows in ([0], [1, 2]):
            write({name: column[rows] for name, column in kept.items()})
    table = pq.read_table(tmp_path / "t.parquet")
    assert table.schema == KEPT.schema
    assert table.to_pylist() == KEPT.to_pylist()


def test_kept_columns_in_text(tmp_path, kept, capsys):
    for path in (tmp_path / "t.csv", None):
        with table_writer(path) as write:
            write(kept)
    assert (tmp_path / "t.csv").read_text().splitlines()[1:] == [
        f"0.5,0.1,{2**60 + 1},1,true,'=007,x,-1.10,1970-01-01,1970-01-01T00:00:01.5,"
        "1970-01-01T05:30:00.000000001+05:30,1.5",
        ",2,,2,,,,,,,1970-01-01T05:30:01+05:30,",
        "-0,,-3,255,false,,y,2.00,2022-01-08,1970-01-01T00:00:00,,0",
    ]
    assert "1970-01-01T00:00:01.5" in capsys.readouterr().out


def test_kept_columns_in_hdf5(tmp_path, kept):
    with result_writer(tmp_path / "t.h5") as write:
        write({"node": np.arange(3)}, kept | {"l/d": kept["a"]})
    with h5py.File(tmp_path / "t.h5") as file:
        n = file["kept/n"]
        assert n[:].tolist() == [2**60 + 1, n.attrs["_FillValue"], -3]
        assert file["kept/day"].asstr()[:].tolist() == ["1970-01-01", "", "2022-01-08"]
        assert file["kept/text"].asstr()[:].tolist() == ["=007", "", ""]
        assert file["kept/l%2Fd"][0] == 0.5


def test_a_result_names_its_model(tmp_path, capsys):
    arrays = {"x": {"a": np.ones(1), "kind": np.array(["b"], object)}, "row": np.arange(1)}
    for path in (tmp_path / "t.csv", None):
        with result_writer(path, stamp={"model": 77}) as write:
            write(arrays)
    assert (tmp_path / "t.csv").read_text() == "row,model,a,kind\n0,77,1,b\n"
    assert "77" not in capsys.readouterr().out
    with result_writer(tmp_path / "t.h5", stamp={"model": 77}):
        pass
    with h5py.File(tmp_path / "t.h5") as file:
        assert file.attrs["model"] == 77


def test_names_that_clash():
    one = np.zeros(1)
    arrays = {"row": one, "node": one, "z": np.zeros((1, 2)), "x": np.zeros((1, 3))}
    columns = as_columns(arrays, ["a", "node", "x_node"], {"node": one, "a": one})
    assert " ".join(columns) == "row input_node a node z0 z1 x_a x_x_node x_node"


@pytest.mark.parametrize("ending", [".csv", ".tsv.gz", ".parquet"])
@pytest.mark.parametrize("room", [0, 1 << 20])
def test_repeated_vectors_encoded_on_threads(tmp_path, monkeypatch, ending, room):
    monkeypatch.setattr(delimited, "_REMEMBERED_BYTES", room)
    rng, names = np.random.default_rng(0), list("abcdefghi")
    nodes = np.where(rng.random((20, 9)) < 0.1, np.nan, rng.normal(size=(20, 9)))
    picked = rng.integers(20, size=(8, 30))
    blocks = [{"node": some, "x": nodes[some]} for some in picked]
    with result_writer(tmp_path / f"t{ending}", names) as write, ThreadPoolExecutor(3) as pool:
        for encoded in pool.map(write.encode, blocks):
            write.write(encoded)
    x = read(tmp_path / f"t{ending}", cells=1 << 20)[1]
    assert_array_equal(x, np.c_[picked.ravel(), nodes[picked.ravel()]])


def content(path):
    if path.suffix == ".parquet":
        table = pq.read_table(path)
        return table.schema.metadata, table.schema, table.to_pylist()
    if path.suffix != ".h5":
        return path.read_bytes()
    found = {}
    with h5py.File(path) as file:
        for name in ("columns", "categories/k", "id", "x", "kept/n", "kept/text"):
            found[name] = file[name][:].tolist(), dict(file[name].attrs)
        return found, dict(file.attrs)


@pytest.mark.parametrize("ending", [".csv", ".tsv.gz", ".parquet", ".h5"])
def test_joined_parts_are_what_one_writer_gives(tmp_path, kept, ending):
    def write(name, *blocks):
        path, once = tmp_path / f"{name}{ending}", {"categories/k": np.array(["u"], object)}
        with result_writer(path, ["a\nb", "c"], {"model": 7}, once) as add:
            for rows in blocks:
                arrays = {"id": np.array(list("pqr"), object)[rows], "x": np.eye(3, 2)[rows]}
                add(arrays, {name: column[rows] for name, column in kept.items()})
        return path

    join_results([write("first", [0]), write("second", [1, 2])], tmp_path / f"joined{ending}")
    assert content(tmp_path / f"joined{ending}") == content(write("whole", [0], [1, 2]))
    assert ending != ".parquet" or content(tmp_path / "joined.parquet")[0] == {b"model": b"7"}
