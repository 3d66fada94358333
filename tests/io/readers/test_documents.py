"""JSON, spreadsheets and libsvm text."""

import datetime
import json
import sys
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_svmlight_file

from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import Roles, open_training
from hisosom_cli.io.readers.documents import fields, jsonfile, jsonrows
from hisosom_cli.io.readers.plain import lines
from support.reading import open_query, query, read, source_of

nan = np.nan
LONG = 1234567890123456789


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        if name.endswith(".jsonl") and not isinstance(content, str):
            content = "".join(json.dumps(row) + "\n" for row in content)
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return save


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(lines, "_SAMPLE_CHARACTERS", 100)
    monkeypatch.setattr(lines.Lines.pieces, "__defaults__", (100,))
    monkeypatch.setattr(jsonrows, "PIECE_CHARACTERS", 50)
    monkeypatch.setattr(jsonrows, "_WORTH_ARROW", 0)
    monkeypatch.setattr(jsonrows, "_MOST_HELD", 1)


@pytest.mark.parametrize("name", ["t.jsonl", "t.json"])
def test_records_may_change_further_down(save, small_pieces, name):
    records = [{"id": LONG + i, "a": 7, "v": [i, 0.5], "label": "01", "n": None} for i in range(40)]
    records[30] |= {"a": "NA", "v": None, "label": "1", "late": 2.5}
    records[35] |= {"a": 0.25, "id": None}
    schema, x, labels, ids, _ = read(save(name, records))
    assert (schema.names, schema.left_out["n"]) == (["a", "v0", "v1", "late"], "empty")
    assert_array_equal(
        x[[0, 30, 35]], [[7, 0, 0.5, nan], [nan, nan, nan, 2.5], [0.25, 35, 0.5, nan]]
    )
    assert (ids[39], ids[35], set(labels)) == (str(LONG + 39), "", {"01", "1"})
    blocks = open_query(source_of(save(name, records)), schema, keep=["id"]).blocks
    assert [i for block in blocks for i in block.kept["id"].tolist()] == [r["id"] for r in records]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", [{"a": 1.5}] * 30 + [{"a": "oops"}], "line 31, column 'a': 'oops'"),
        ("t.jsonl", [{"a": 1.5}] * 30 + [{"a": True}], "line 31, column 'a': 'True'"),
        ("t.jsonl", [{"v": [1, 2]}] * 30 + [{"v": [1]}], "line 31, column 'v0'.*list of 2"),
        ("t.jsonl", [[1, 2]] * 30 + [[1]], "line 31: this row is unlike the first"),
        ("t.jsonl", '{"a": 1}\n' * 30 + '{"a": }\n', "line 31, character 7: not valid JSON"),
        ("t.json", "[\n" + "[1.5, 2],\n" * 90 + "[3 4]]", "line 92, character 4: not valid"),
        ("t.json", "[" + "[1.5, 2]," * 90, "line 1, character 812: not valid"),
        ("t.json", "[[1.5, 2]] x", "Extra data"),
        ("t.json", "[]", "no rows"),
        ("t.json", "5", "no list or object"),
    ],
)
def test_json_refusals(save, small_pieces, name, content, message):
    with pytest.raises(InputError, match=message):
        read(save(name, content))


def test_long_ids_in_lists(save):
    rows = [[LONG, 1.5], [LONG + 1, 2]]
    for content in (rows, {"rows": rows}):
        assert read(save("t.json", content), Roles(id=0))[3].tolist() == [str(LONG), str(LONG + 1)]
    arrays = {"x": [[1, 2], [3, 5]], "id": [LONG, None], "label": ["1.1", "1.10"]}
    _, _, labels, ids, _ = read(save("t.json", arrays))
    assert (ids.tolist(), labels.tolist()) == ([str(LONG), ""], ["1.1", "1.10"])


def test_json_lines_under_the_ending_json(save):
    assert read(save("part-0.json", '{"a": 1.5}\n{"a": 4}\n'))[1].tolist() == [[1.5], [4]]


@pytest.mark.parametrize("indent", [None, 1])
def test_one_list_under_the_ending_jsonl(save, indent):
    text = json.dumps([{"a": 1.5}, {"a": 4}], indent=indent)
    assert read(save("t.jsonl", text))[1].tolist() == [[1.5], [4]]


def test_true_is_one_in_a_plain_list(save):
    assert read(save("t.json", [[True, 2], [False, 5]]))[1].tolist() == [[1, 2], [0, 5]]


def test_a_list_of_images(save):
    images = np.arange(12.0).reshape(2, 2, 3)
    schema, x, *_ = read(save("t.json", images.tolist()))
    assert (schema.image_shape, x.tolist()) == ([2, 3], images.reshape(2, 6).tolist())


def test_which_keys_name_the_columns(save):
    frame = pd.DataFrame(np.arange(15).reshape(5, 3) / 2, columns=list("abc"))
    for orient in ("columns", "index"):
        assert_array_equal(read(save("t.json", frame.to_json(orient=orient)))[1], frame)
    path = save("t.json", frame.set_axis(list("vwxyz")).to_json(orient="index"))
    with pytest.raises(InputError, match="may name columns or rows"):
        read(path)
    schema, x, _, ids, _ = read(path, key=("rows",))
    assert (x.shape, ids.tolist()) == ((5, 3), list("vwxyz"))
    assert read(path, key=("columns",))[1].shape == (3, 5)
    assert_array_equal(query(save("q.json", frame.head(1).to_json()), schema).x, frame.head(1))


def test_a_table_schema_is_believed(save):
    frame = pd.DataFrame({"a": [1.5, 2], "kind": pd.Categorical([7, 3]), "zip": ["501", "502"]})
    path = save("t.json", frame.set_axis(pd.Index([40, 12], name="n")).to_json(orient="table"))
    schema, _, _, ids, _ = read(path)
    assert (schema.names, ids.tolist()) == (["a"], ["40", "12"])


@pytest.mark.parametrize("name", ["t.jsonl", "t.json"])
def test_rows_of_json_are_streamed(save, monkeypatch, name):
    monkeypatch.setattr(lines, "_SAMPLE_CHARACTERS", 5000)
    monkeypatch.setattr(lines.Lines.pieces, "__defaults__", (5000,))
    monkeypatch.setattr(jsonrows, "PIECE_CHARACTERS", 5000)
    monkeypatch.setattr(jsonfile, "PIECE_CHARACTERS", 5000)
    monkeypatch.setattr(fields, "_STRINGS_JUDGED", 10)
    path = save(name, [{"a": i / 7, "t": "x" * 1000} for i in range(3000)])
    read(save("warm" + name, [{"a": 1.5}]))
    tracemalloc.start()
    blocks = open_training(source_of(path, memory=50_000), Roles()).blocks
    assert sum(len(block.x) for block in blocks) == 3000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.25 * path.stat().st_size


def test_an_object_too_large_for_the_memory_is_refused(save):
    with pytest.raises(InputError, match=r"loaded whole.*JSON Lines"):
        read(save("t.json", {"a": [1.5] * 1000}), memory=10_000)


@pytest.fixture
def book(tmp_path):
    def book(**sheets):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(row)
        workbook.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return book


def test_a_sheet_as_people_keep_it(book):
    day = datetime.date(2020, 1, 2)
    rows = [
        ["Trial 7"],
        [],
        ["id", "mass", "n", "when", "ok", "label"],
        [None, "kg", "-"],
        ["007", 1.5, 3, day, True, 1],
        [],
        ["# checked by Ada"],
        [8, "2.5", "NA", day, False, "1.10"],
        ["#9", 4, "#N/A", None, True],
    ]
    path = book(Notes=[["Read me"]], Data=rows)
    schema, x, labels, ids, _ = read(path)
    assert schema.left_out == {"id": "id", "when": "dates", "ok": "true/false"}
    assert_array_equal(x, [[1.5, 3], [2.5, nan], [4, nan]])
    assert (ids.tolist(), labels.tolist()) == (["007", "8", "#9"], ["1", "1.10", ""])
    kept = query(path, schema, "all").kept
    assert (kept["when"][0], kept["n"].tolist()) == ("2020-01-02", [3, None, None, None])
    assert kept["ok"].tolist() == [True, None, False, True]


def test_choosing_the_sheet(book):
    path = book(One=[["a"], [1.5]], Two=[["a"], [2.5]])
    with pytest.raises(InputError, match=r"data\.key: 'One', 'Two'"):
        read(path)
    with pytest.raises(InputError, match="no sheet 'Three'"):
        read(path, key=("Three",))
    schema = read(path, key=("two",))[0]
    assert query(path, schema, fallback=source_of(path, key=("Two",))).x.tolist() == [[2.5]]


def test_a_sheet_without_names_or_turned(book):
    assert read(book(S=[[1.5, 2], [3, 5]]))[0].names == ["c0", "c1"]
    schema, x, *_ = read(book(S=[["a", 1.5, 4], ["b", 2, 9]]), transpose=True)
    assert (schema.names, x.tolist()) == (["a", "b"], [[1.5, 2], [4, 9]])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["a", "b"], [1.5, 2], [3, "#DIV/0!"], [5, 6]], "sheet 'S', row 3, column 'b': '#DIV/0!'"),
        ([["t", "a"], ["x", 5], ["y", 7], ["Total", 12]], "row 4.*totals"),
        ([["a", "b"]], "no rows"),
        ([], "is empty"),
    ],
)
def test_sheet_refusals(book, rows, message):
    with pytest.raises(InputError, match=message):
        read(book(S=rows))


def test_a_workbook_that_cannot_be_read(book, save, monkeypatch):
    with pytest.raises(InputError, match="loaded whole"):
        read(book(S=[[1.5]]), memory=100)
    with pytest.raises(InputError, match="damaged"):
        read(save("t.ods", "a,b\n1,2\n"))
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r"pip install '\.\[sheets\]'"):
        read(book(S=[[1.5]]))


def test_libsvm_as_scikit_learn_reads_it(save):
    path = save(
        "heart", "# a note\n+1 qid:3 1:0.5 4:-1e2 # first\n-1 qid:3\n\n+1 qid:4 2:3\t3:1 \n"
    )
    schema, x, labels, *_ = read(path)
    assert (schema.sparse, labels.tolist()) == (True, ["+1", "-1", "+1"])
    assert_array_equal(x.toarray(), load_svmlight_file(path)[0].toarray())


def test_libsvm_shards_and_queries_share_their_columns(save, caplog):
    schema, x, *_ = read((save("a", "1 1:5\n"), save("b", "2 0:7 2:1\n")))
    assert x.toarray().tolist() == [[0, 5, 0], [7, 0, 1]]
    assert query(save("q", "0 1:4\n"), schema).x.toarray().tolist() == [[0, 4, 0]]
    assert query(save("q", "0 2:4 9:1\n"), schema).x.toarray().tolist() == [[0, 0, 4]]
    assert "no columns past index 2" in caplog.text
    assert query(save("q.csv", "1,,3\n"), schema).x.toarray()[0, 2] == 3
    with pytest.raises(InputError, match="line 1: the index 0"):
        query(save("q", "0 0:4\n"), read(save("a", "1 1:5\n"))[0])


def test_libsvm_for_a_dense_model(save):
    schema = Schema(["a", "b", "c"], ["a", "b", "c"], True)
    assert query(save("q", "0 3:4\n"), schema).x.tolist() == [[0, 0, 4]]
    with pytest.raises(InputError, match="count from 0 or from 1"):
        query(save("q", "0 1:4\n"), schema)
    declared = save("q", "# Column indices are zero-based\n0 1:4\n")
    assert query(declared, schema).x.tolist() == [[0, 4, 0]]


def test_libsvm_targets_are_no_labels_and_times_are_no_pairs(save):
    assert read(save("t", "0.25 1:5\n7 2:1\n"))[0].label is None
    assert read(save("t", "4 12:30\n9 12:45\n"))[0].left_out == {"c1": "dates"}


@pytest.mark.parametrize(
    ("line", "message"),
    [("1 2:x", "'2:x' is not a pair"), ("1 2", "'2' is not a pair"), ("1 2:1 2:3", "twice")],
)
def test_libsvm_refusals(save, line, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read(save("t.svm", f"1 1:5\n{line}\n"))
