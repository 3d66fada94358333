"""Result tables: exact values, and users' text that stays text."""

import csv

import numpy as np
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import Roles, Source, open_training
from hisosom_cli.io.tables import TABLE_ENDINGS, table_writer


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
