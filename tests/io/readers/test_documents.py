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

from hisosom_cli.columns.labels import merge_spellings
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import Roles, jsonfile, lines, untyped
from support.reading import open_query, open_training, query, read, source_of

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
    monkeypatch.setattr(lines, "_HEAD_CHARACTERS", 100)
    monkeypatch.setattr(lines, "PIECE_CHARACTERS", 100)
    monkeypatch.setattr(jsonfile, "_MOST_HELD", 1)


@pytest.mark.parametrize("name", ["t.jsonl", "t.json"])
def test_records_may_change_further_down(save, small_pieces, name):
    records = [
        {"id": LONG + i, "a": 7, "v": [i * i, 0.5], "label": "01", "n": None} for i in range(40)
    ]
    records[30] |= {"a": "NA", "v": None, "label": "1", "late": 2.5}
    records[35] |= {"a": 0.25, "id": None}
    schema, x, labels, ids, _ = read(save(name, records))
    assert (schema.names, schema.left_out["n"]) == (["a", "v0", "v1", "late"], "empty")
    assert_array_equal(
        x[[0, 30, 35]], [[7, 0, 0.5, nan], [nan, nan, nan, 2.5], [0.25, 1225, 0.5, nan]]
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
        ("t.json", {"schema": {"fields": [{}]}, "data": [{"a": 1}]}, "damaged"),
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


def test_json_lines_are_streamed(save, monkeypatch):
    name = "t.jsonl"
    monkeypatch.setattr(lines, "_HEAD_CHARACTERS", 5000)
    monkeypatch.setattr(lines, "PIECE_CHARACTERS", 5000)
    monkeypatch.setattr(jsonfile, "PIECE_CHARACTERS", 5000)
    monkeypatch.setattr(untyped, "SAMPLE_ROWS", 10)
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
    assert (schema.sparse, labels.tolist()) == (True, ["1", "-1", "1"])
    assert_array_equal(x.toarray(), load_svmlight_file(path)[0].toarray())


def test_libsvm_shards_and_queries_share_their_columns(save, caplog):
    schema, x, *_ = read((save("a", "1 1:5\n"), save("b", "2 0:7 2:1\n")))
    assert x.toarray().tolist() == [[0, 5, 0], [7, 0, 1]]
    assert query(save("q", "0 1:4\n"), schema).x.toarray().tolist() == [[0, 4, 0]]
    assert query(save("q", "0 2:4 9:1\n"), schema).x.toarray().tolist() == [[0, 0, 4]]
    assert "no columns past index 2" in caplog.text
    assert query(save("q.csv", "1,,3\n"), schema).x.toarray()[0, 2] == 3
    with pytest.raises(InputError, match="count from 0 or from 1, and the lowest is 0"):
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


@pytest.mark.parametrize("line", ["1 2:x", "1 2", "1 2:1 2:3", "1:0.5 2:1"])
def test_libsvm_refusals(save, line):
    with pytest.raises(InputError, match=r"t\.svm is not in the libsvm format.*without a weight"):
        read(save("t.svm", f"1 1:5\n{line}\n"))


def edited(path, edit):
    workbook = openpyxl.load_workbook(path)
    edit(workbook.active)
    workbook.save(path)
    return path


def test_unlabelled_summaries_in_a_sheet(book):
    path = book(S=[["t", "a"], *(["x", n / 2] for n in range(20)), [], [None, 95], [None, 4.75]])
    with pytest.raises(InputError, match=r"row 23: .*totals.*23-24"):
        read(path)
    assert len(read(path, skip=("23-24",))[1]) == 20


def test_percentages_in_text_and_fractions_in_a_sheet_are_not_mixed(book, save):
    text, sheet = save("t.csv", "a\n35%\n20%\n"), book(S=[["a"], [0.35], [0.2]])
    for one, other in ((text, sheet), (sheet, text)):
        with pytest.raises(InputError, match="'%'"):
            query(other, read(one)[0])
        with pytest.raises(InputError, match="'%'"):
            read((one, other))


@pytest.mark.parametrize("left", [0, 2])
def test_a_merged_label_reaches_all_its_rows(book, left):
    rows = [["label", "a"], ["x", 1.5], [None, 2.5], ["y", 3.5], [None, 4.5], [None, 5.5]]
    path, letter = book(S=[[], *([None] * left + row for row in rows)]), "ABC"[left]
    edited(path, lambda s: [s.merge_cells(f"{letter}{a}:{letter}{b}") for a, b in ((3, 4), (5, 7))])
    assert "".join(read(path)[2]) == "xxyyy"


def test_a_formula_without_a_saved_value(book):
    path = book(S=[["a", "b"], [1.5, 3], [2.5, "=A3*2"], [4, 8]])
    with pytest.raises(InputError, match="cell B3: the formula has no saved value"):
        read(path)
    assert read(path, skip=(3,))[1].tolist() == [[1.5, 3], [4, 8]]


def test_a_sheets_labels_are_tidied_as_in_text(book):
    path = book(S=[["a", "label"], [1.5, " high "], [2, "high"], [3, "cafe\u0301"], [4, "caf\xe9"]])
    (block,) = open_training(source_of(path), Roles()).blocks
    assert block.plain_text
    assert merge_spellings(block.label) == ["high", "high", "caf\xe9", "caf\xe9"]


def test_two_rows_of_headers(book):
    rows = [["plot", "Spring", None, "Fall", None], [None, "n", "w", "n", "w"], ["p", 1.5, 2, 3, 4]]
    path = edited(book(S=rows), lambda sheet: sheet.merge_cells("A1:A2"))
    with pytest.raises(InputError, match=r"row 1 or 2 could be the header.*data\.skip"):
        read(path)
    assert read(path, skip=(1,))[0].file_names == ["plot", "n", "w", "n_2", "w_2"]


def test_json_lines_keep_dates_and_long_ids_as_written(save, small_pieces):
    records = [{"a": i / 2, "id": None, "label": None} for i in range(60)]
    records[40:] = [{"a": 1, "id": [LONG, 0.5][i % 2], "label": "2020-01-02"} for i in range(20)]
    _, _, labels, ids, _ = read(save("t.jsonl", records))
    assert (labels[-1], set(ids[40:])) == ("2020-01-02", {str(LONG), "0.5"})


def test_a_table_schema_with_a_nameless_field_is_refused(tmp_path):
    (path := tmp_path / "t.json").write_text('{"schema": {"fields": [{}]}, "data": [{"a": 1}]}')
    with pytest.raises(InputError, match=r"t\.json is damaged.*'name'"):
        read(path)
