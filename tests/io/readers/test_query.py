"""Finding a model's columns in a query file, and choosing among them."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hisosom_cli.columns.schema import Schema
from hisosom_cli.columns.select import select_columns
from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import Source
from support.reading import open_query

nan = np.nan
NAMED = Schema(
    ["a", "b", "c"], ["class", "a", "b", "c", "t"], True, "class", left_out={"t": "text"}
)
UNNAMED = Schema(["c1", "c2"], ["c0", "c1", "c2"], False, label="c0")
JOINED = Schema(["Y0", "Y1", "Z0"], ["Y0", "Y1", "Z0"], False)


def query(path, schema, key=(), **options):
    found, blocks = open_query(Source((path,), key), schema, **options)
    (block,) = blocks
    return found, block


@pytest.fixture
def ask(tmp_path):
    def ask(text, schema=NAMED, **options):
        (tmp_path / "q.csv").write_text(text)
        return query(tmp_path / "q.csv", schema, **options)

    return ask


@pytest.mark.parametrize(
    ("text", "names", "expected"),
    [
        ("c, B ,a,extra\n3,2,1,9\n", "abc", [[1, 2, 3]]),
        ("c,note,a\n3,x,1\n", "ac", [[1, nan, 3]]),
        ("b\n2\n", "b", [[nan, 2, nan]]),
        ("a,b,c\n1,,\n", "abc", [[1, nan, nan]]),
        ("a,b,c\n,,\n", "abc", [[nan] * 3]),
        ("a,b,c\n,,\n\n1,2,3\nNA,NA,NA\n,,\n", "abc", [[nan] * 3, [1, 2, 3], [nan] * 3, [nan] * 3]),
        ('b\n""\n2\n', "b", [[nan] * 3, [nan, 2, nan]]),
        ("1,2,3", "abc", [[1, 2, 3]]),
        ("1,2,\n", "abc", [[1, 2, nan]]),
        ("1,2,3,\n", "abc", [[1, 2, 3]]),
        (",,\n1,,3\n", "abc", [[nan] * 3, [1, nan, 3]]),
        (",,\n", "abc", [[nan] * 3]),
        ("\t\t\n1\t\t3\n", "abc", [[nan] * 3, [1, nan, 3]]),
        ("1,,\n,2,\n,,3\n", "abc", [[1, nan, nan], [nan, 2, nan], [nan, nan, 3]]),
        ("cat,,,,x\ndog,1,2,3,y\n", "abc", [[nan] * 3, [1, 2, 3]]),
        ("cat,1,2,3,x\n", "abc", [[1, 2, 3]]),
    ],
)
def test_matching(ask, text, names, expected):
    found, block = ask(text)
    assert found.names == list(names)
    assert_array_equal(block.x, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,cc\n1,2,3\n", "lacks the model's 'c' and has 'cc'.*known="),
        ("x,y,z\n1,2,3\n", "none of the model's columns"),
        ("1,2\n", "2 columns.*the model's 3 or the training file's 5"),
        ("a,b,c\n1,oops,3\n", "line 2, column 'b': 'oops'"),
        ("a,b,c\n", "no rows"),
    ],
)
def test_refusals(ask, text, message):
    with pytest.raises(InputError, match=message):
        ask(text)


def test_lenient(ask):
    assert_array_equal(ask("a,b,cc\n1,2,3\n", lenient=True)[1].x, [[1, 2, nan]])


def test_label_and_id(ask):
    found, block = ask("ID,a,class\n007,1,8.0\n")
    assert (found.id, found.label, block.id[0], block.label[0]) == ("ID", "class", "007", "8.0")
    found, block = ask("ref,a\n12,1\n", id_column="ref")
    assert (found.id, found.label, block.id[0]) == ("ref", None, "12")


def test_a_model_without_names(ask):
    _, block = ask("7,1,2\n", UNNAMED)
    assert (block.x.tolist(), block.label[0]) == ([[1, 2]], "7")
    assert_array_equal(ask("u,v\n1,2\n", UNNAMED)[1].x, [[1, 2]])
    assert_array_equal(ask("id,u,v\n7,1,2\n", UNNAMED)[1].x, [[1, 2]])
    assert_array_equal(ask("c2\n2\n", UNNAMED)[1].x, [[nan, 2]])
    with pytest.raises(InputError, match="end with a separator"):
        ask("7,1,\n", UNNAMED)
    assert_array_equal(ask("7,1,\n", UNNAMED, lenient=True)[1].x, [[1, nan]])


def test_arrays_stand_for_the_models_arrays(tmp_path):
    path = tmp_path / "q.npz"
    np.savez(path, Y=[[1, 2]], Y_test=[[4, 5]], Z_test=[[6]])
    trained = Source((tmp_path / "t.npz",), ("Y", "Z"))
    assert_array_equal(query(path, JOINED, fallback=trained)[1].x, [[1, 2, nan]])
    assert_array_equal(query(path, JOINED, ("Y_test",), fallback=trained)[1].x, [[4, 5, nan]])
    assert_array_equal(query(path, JOINED, ("Z_test", "Y_test"))[1].x, [[4, 5, 6]])


def test_transpose_carries_over_within_a_format(tmp_path):
    path = tmp_path / "q.npy"
    np.save(path, [[1, 2], [3, 4]])
    for name, expected in (("t.npy", [[1, 3], [2, 4]]), ("t.mat", [[1, 2], [3, 4]])):
        trained = Source((tmp_path / name,), transpose=True)
        assert_array_equal(query(path, UNNAMED, fallback=trained)[1].x, expected)


def test_a_vector_is_one_sample(tmp_path):
    np.save(tmp_path / "q.npy", [1, 2, 3])
    assert_array_equal(query(tmp_path / "q.npy", NAMED)[1].x, [[1, 2, 3]])


def test_standard_input_without_heavy_imports():
    script = """
import sys
from hisosom_cli.columns.schema import Schema
from hisosom_cli.io.readers import *
schema = Schema(["a", "b"], ["a", "b"], True)
plan = plan_query(Source((STDIN,)), schema, block_cells=10_000)
print(sum(block.x.sum(axis=0) for block in plan.all_blocks()).tolist())
print({"scipy", "pandas", "h5py", "pyarrow.compute"} & set(sys.modules))
"""
    text = "b;a\n" + "0,5;2\n" * 40_000
    done = subprocess.run(
        [sys.executable, "-c", script], input=text, text=True, capture_output=True
    )
    assert done.stdout == "[80000.0, 20000.0]\nset()\n", done.stderr


@pytest.mark.parametrize(
    ("spec", "schema", "expected"),
    [
        (["c", "A"], NAMED, [2, 0]),
        ([1, "3"], NAMED, [0, 2]),
        (["0-2", "b"], NAMED, [0, 1]),
        (["b..t"], NAMED, [1, 2]),
        (["Z", "Y"], JOINED, [2, 0, 1]),
        (["0", 0], Schema(["1", "0"], ["1", "0"], True), [1, 0]),
    ],
)
def test_select_columns(spec, schema, expected):
    assert select_columns(spec, schema) == expected


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ("clas", "Did you mean 'class'"),
        ("t", "not trained on"),
        (5, "0 to 4"),
        ("3-1", "backwards"),
    ],
)
def test_select_refusals(item, message):
    with pytest.raises(InputError, match=message):
        select_columns([item], NAMED)


def test_a_blank_row_under_a_title_is_no_query(ask):
    assert_array_equal(ask("Trial,\n,\n1.5,2\n3.5,4\n", UNNAMED)[1].x, [[1.5, 2], [3.5, 4]])
    assert_array_equal(ask(",\n1.5,2\n3.5,4\n", UNNAMED)[1].x, [[nan, nan], [1.5, 2], [3.5, 4]])
