"""Delimited text in the forms that people save it."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hisosom_cli.columns.labels import merge_spellings
from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import Roles, Source, lines, rows, table
from support.reading import open_training

nan = np.nan
VALUES = [[1.5, -2, 30], [4.25, 5, 60], [7, 8.5, 90]]


@pytest.fixture(params=["by cell", "by arrow"])
def read(request, tmp_path, monkeypatch):
    """Arrow's conversion of plain numbers must agree with ours of each cell."""
    if request.param == "by cell":
        monkeypatch.setattr(rows.TextRows, "_regular", lambda *_: None)

    def read(text, name="t.csv", roles=None, block_cells=1 << 20, **options):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        schema, blocks = open_training(Source((path,), **options), roles or Roles(), block_cells)
        blocks = list(blocks)
        return schema, np.concatenate([block.x for block in blocks]), blocks

    return read


WITH_HEADER = {
    "plain": "a,b,c\n1.5,-2,30\n4.25,5,60\n7,8.5,90\n",
    "bom and crlf": "\ufeffa,b,c\r\n1.5,-2,30\r\n4.25,5,60\r\n7,8.5,90",
    "cr": "a,b,c\r1.5,-2,30\r4.25,5,60\r7,8.5,90\r",
    "decimal commas": "a;b;c\n1,5;-2;30\n4,25;5;60\n7;8,5;90\n",
    "quoted decimal commas": 'a,b,c\n"1,5",-2,30\n"4,25",5,60\n7,"8,5",90\n',
    "spaced decimal commas": "a b c\n1,5 -2 30\n4,25 5 60\n7 8,5 90\n",
    "tabs": "a\tb\tc\n1.5\t-2\t30\n4.25\t5\t60\n7\t8.5\t90\n",
    "runs of tabs": "a\tb\tc\n1.5\t\t-2\t30\n4.25\t5\t60\n7\t8.5\t90\n",
    "pipes": "a | b | c\n1.5 | -2 | 30\n4.25 | 5 | 60\n7 | 8.5 | 90\n",
    "spaces": "   a    b   c\n 1.5   -2  30 \n4.25    5  60\n   7  8.5  90\n",
    "padded": "a,  b, c \n 1.5, -2 , 30\n4.25,  5, 60\n7, 8.5, 90\n",
    "quoted": '"a", "b" ,"c"\n"1.5","-2","30"\n"4.25", "5","60"\n"7","8.5" ,"90"\n',
    "blank rows": "\na,b,c\n\n1.5,-2,30\n,,\n  \n4.25,5,60\n7,8.5,90\n,,\n\n",
    "titles": "Trial 7, by Ada\nRun 2\n\na,b,c\n1.5,-2,30\n4.25,5,60\n7,8.5,90\n",
    "padded titles": "Trial,,\nYear,2020,\n,,\na,b,c\n1.5,-2,30\n4.25,5,60\n7,8.5,90\n",
    "comments": "# one, two, three\n" * 400 + "a,b,c\n1.5,-2,30\n# 1,2,3\n4.25,5,60\n7,8.5,90\n",
    "savetxt": "# a b c\n1.5e+00 -2 30\n4.25 5 6.0E1\n7 8.5 9.0D+01\n",
    "units row": "a,b,c\nmm,(deg),m/s\n1.5,-2,30\n4.25,5,60\n7,8.5,90\n",
    "groups above": "left,,right\na,b,c\n1.5,-2,30\n4.25,5,60\n7,8.5,90\n",
    "units in cells": "a,b,c\n1.5 kg,-$2,30%\n4.25 kg,$5,60%\n7 kg,$8.5,90%\n",
    "minus signs": "a,b,c\n+1.5,\u22122,30\n4.25,5,60\n7,8.5,90\n",
    "accounting": "a,b,c\n1.5,(2),30\n4.25,5,60\n7,8.5,90\n",
    "trailing separators": "a,b,c,\n1.5,-2,30,\n4.25,5,60,\n7,8.5,90,\n",
    "trailing in rows": "a,b,c\n1.5,-2,30,\n4.25,5,60,\n7,8.5,90\n",
    "sep line": "sep=;\na;b;c\n1.5;-2;30\n4.25;5;60\n7;8.5;90\n",
    "frame index": ",a,b,c\n17,1.5,-2,30\n3,4.25,5,60\n8,7,8.5,90\n",
    "r row names": '"a" "b" "c"\n"1" 1.5 -2 30\n"2" 4.25 5 60\n"3" 7 8.5 90\n',
    "text with breaks": 'a,t,b,c\n1.5,"x,\ny",-2,30\n4.25,5" disk,5,60\n7,"""z""",8.5,90\n',
    "hash in text": "t,a,b,c\n#f00,1.5,-2,30\nred,4.25,5,60\n#00f,7,8.5,90\n",
    "words and tabs": "t\ta\tb\tc\nrun 1\t1.5\t-2\t30\nrun 2\t4.25\t5\t60\nrun 3\t7\t8.5\t90\n",
}
WITHOUT_HEADER = {
    "plain": "1.5,-2,30\n4.25,5,60\n7,8.5,90\n",
    "bom": "\ufeff1.5,-2,30\n4.25,5,60\n7,8.5,90\n",
    "decimal commas": "1,5;-2;30\n4,25;5;60\n7;8,5;90\n",
    "title": "My trial\n1.5,-2,30\n4.25,5,60\n7,8.5,90\n",
    "padded title": "My trial,,\n1.5,-2,30\n4.25,5,60\n7,8.5,90\n",
    "text column": "1.5,-2,30,cat\n4.25,5,60,dog\n7,8.5,90,cat\n",
    "trailing separators": "1.5;-2;30;\n4.25;5;60;\n7;8.5;90;\n",
}


@pytest.mark.parametrize("form", WITH_HEADER)
def test_forms_with_a_header(read, form):
    schema, x, _ = read(WITH_HEADER[form])
    assert (schema.names, schema.named) == (["a", "b", "c"], True)
    assert_array_equal(x, VALUES)


@pytest.mark.parametrize("form", WITHOUT_HEADER)
def test_forms_without_a_header(read, form):
    schema, x, _ = read(WITHOUT_HEADER[form])
    assert (schema.names, schema.named) == (["c0", "c1", "c2"], False)
    assert_array_equal(x, VALUES)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ('a,b\n"1,234.5",1.5\n"2,000",2.5\n', {}, [[1234.5, 1.5], [2000, 2.5]]),
        ("a;b\n1.234,5;1,5\n2.000;2,5\n", {}, [[1234.5, 1.5], [2000, 2.5]]),
        ("a;b\n1.234;1,5\n2.000;2,5\n", {}, [[1234, 1.5], [2000, 2.5]]),
        ("a;b\n1 234;3\n2'000;4\n", {}, [[1234, 3], [2000, 4]]),
        ("a;b\n1,234;3\n2,000;4\n", {"decimal": ","}, [[1.234, 3], [2, 4]]),
        ("a;b\n1,234;3\n2,000;4\n", {"decimal": "."}, [[1234, 3], [2000, 4]]),
        ("a\n1,5\n2,25\n", {"decimal": ","}, [[1.5], [2.25]]),
        ("body mass\n1.5\n2.25\n", {}, [[1.5], [2.25]]),
        (
            "a,b\n,1\nNA,2.5\n ?,null\n#N/A,7\n3,N/A\n",
            {},
            [[nan, 1], [nan, 2.5], [nan, nan], [nan, 7], [3, nan]],
        ),
        ("a,b\nn/a,n/a\n3,4\n5,6\n", {}, [[nan, nan], [3, 4], [5, 6]]),
        ("0,1,2\n0.5,1.5,2.5\n3.5,4.5,5.5\n", {}, [[0.5, 1.5, 2.5], [3.5, 4.5, 5.5]]),
        ("400,410,label\n5,6,x\n7,8,y\n", {}, [[5, 6], [7, 8]]),
        (
            "t,2019,2020,2021\nx,5,6,7\ny,3,1,2\nz,8,8,8\nu,1,1,1\nv,2,2,2\n",
            {},
            [[5, 6, 7], [3, 1, 2], [8] * 3, [1] * 3, [2] * 3],
        ),
        ('"1,5","2,5"\n3,4\n5,7\n', {}, [[1.5, 2.5], [3, 4], [5, 7]]),
        ("10,20\n5,6\n", {"header": True}, [[5, 6]]),
        ("5:6\n7:8\n", {"delimiter": ":"}, [[5, 6], [7, 8]]),
        ("a,1.5,4,7\nb,2,5,8\n", {"transpose": True}, [[1.5, 2], [4, 5], [7, 8]]),
    ],
)
def test_values(read, text, options, expected):
    assert_array_equal(read(text, **options)[1], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n\n3,oops\n5,6\n", "line 4, column 'b': 'oops' is not a number"),
        ("a,b\nerr,err\n3,4\n5,6\n7,8\n", "line 2, column 'a': 'err'"),
        ("a,b\n1,2\n3,1_0\n5,6\n", "'1_0' is not a number"),
        ("a,b\n1,2\n3,-inf\n", "line 3, column 'b': the value is infinite"),
        ("a,b\n1,2\n3\n5,6\n", "line 3: 1 cells where the table has 2"),
        ("1,2\n3,4\n5,6,7\n8,9\n", "line 3: 3 cells"),
        ("a,b,c\n1,5,2,5,3,5\n4,5,5,5,6,5\n", "the header has 3 names"),
        ("a,b\n1,5,2,5\n4,5,5,5\n", "the header has 2 names"),
        ("a,b\n1,5,2\n3,5,4\n", "the header has 2 names"),
        ("1,oops,3\n4,5,6\n7,8,9\n", "line 1: 'oops'.*data.header"),
        ("a;b\n1,234;3\n2,000;4\n", "'1,234'.*data.decimal"),
        ("a;b\n1.234;3\n2.000;4\n", "'1.234'.*data.decimal"),
        ("a;b\n1,5;3\n2.5;4\n3,5;5\n", "line 3.*'2.5'.*data.decimal"),
        ('a,b\n1.234,3\n"2,345",4\n0.125,5\n', "line 3.*'2,345'"),
        ("a\n1,5\n2,25\n", "one number or two"),
        ("ip,v\n192.168.100.200,1.250\n", "column 'ip'"),
        ('a,t\n1.5,x\n2,"y\n3,z\n4,w\n', "line 3: a quoted cell is not closed"),
        ("t,a\nx,5\ny,7\nTotal,12\n", "line 4.*totals"),
        ("Delta 15 N,Delta 13 C,mass\n", "no rows"),
        ("a,b\nx,y\nu,v\n", "no numeric column"),
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("caf\xe9,b\n1,2\n".encode("latin-1"), "not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
        (b"\x00\x01\x02", "not UTF-8"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read(text)


def test_columns_are_left_out_with_reasons(read):
    schema, x, blocks = read(
        "n,when,who,ok,none,user_id,v,v,Class\n"
        "1,2020-01-02,Ann,yes,,71,0.5,9, 8\n"
        "2,2020-01-03,Bo,no,,35,1.5,7,8.0\n"
        "3,2020-01-04,Cy,no,,12,2.5,8,NA\n"
    )
    assert schema.left_out == {
        "n": "row counter",
        "when": "dates",
        "who": "text",
        "ok": "true/false text",
        "none": "empty",
        "user_id": "id",
    }
    assert (schema.names, schema.label, schema.id) == (["v", "v_2"], "Class", "n")
    assert_array_equal(x, [[0.5, 9], [1.5, 7], [2.5, 8]])
    assert merge_spellings(blocks[0].label) == ["8", "8", ""]
    assert blocks[0].id.tolist() == ["1", "2", "3"]


def test_a_counter_is_kept_when_alone_asked_for_or_ids_are_off(read):
    assert read("n\n1\n2\n3\n")[0].names == ["n"]
    text = "n,v\n1,5\n2,7\n3,6\n"
    assert read(text, roles=Roles(columns=("v", "n")))[0].names == ["v", "n"]
    assert read(text, roles=Roles(id=None))[0].names == ["n", "v"]


def test_roles(read):
    text = "a,b,w,k,d\n5,6,2,x,9\n7,8,0.5,y,9\n"
    schema, x, blocks = read(text, roles=Roles(exclude=("4",), label=3, id="A", weight="w"))
    assert (schema.names, schema.label, schema.id, schema.weight) == (["b"], "k", "a", "w")
    assert_array_equal(x, [[6], [8]])
    assert_array_equal(blocks[0].weight, [2, 0.5])
    for weight, word in (("-1", "-1"), ("", "missing")):
        with pytest.raises(InputError, match=f"line 3, column 'w': the weight is {word}"):
            read(f"a,w\n5,1\n7,{weight}\n", roles=Roles(weight="w"))


def test_what_the_first_lines_do_not_show(read, monkeypatch):
    monkeypatch.setattr(lines, "_HEAD_CHARACTERS", 100)
    monkeypatch.setattr("hisosom_cli.io.readers.table.HEAD_CELLS", 40)
    text = "n,late,v,t\n" + "".join(f'{i},,{i / 4},"x\ny"\n' for i in range(200))
    schema, x, blocks = read(text + "7,3.5,1,z\n", block_cells=60)
    assert schema.names == ["n", "late", "v"]
    assert max(block.x.size for block in blocks) <= 60
    assert_array_equal(x, [[i, nan, i / 4] for i in range(200)] + [[7, 3.5, 1]])
    with pytest.raises(InputError, match="line 402, column 'v': 'oops'"):
        read(text + "7,3.5,oops,z\n", block_cells=60)


def test_gzip(read):
    packed = gzip.compress(WITH_HEADER["plain"].encode())
    assert_array_equal(read(packed, "T.CSV.GZ")[1], VALUES)
    with pytest.raises(InputError, match="cut short"):
        read(packed[:-12], "t.csv.gz")


def test_limits(read, monkeypatch):
    monkeypatch.setattr(table, "MAX_COLUMNS", 10)
    with pytest.raises(InputError, match="11 columns, and the limit is 10"):
        read("5," * 10 + "5\n")
    monkeypatch.setattr(lines, "MAX_LINE", 1000)
    with pytest.raises(InputError, match="line 2: longer than the limit"):
        read("a\n" + "5" * 200_000)


def test_som_pak(read):
    text = "# colours\n3\n#n r g b\n1 x 3\n4 5 6 dark red\n7 8 9 2 weight=3\n"
    schema, x, blocks = read(text, "t.dat")
    assert (schema.names, schema.label) == (["r", "g", "b"], "label")
    assert_array_equal(x, [[1, nan, 3], [4, 5, 6], [7, 8, 9]])
    assert blocks[0].label.tolist() == ["", "dark red", "2"]
    schema, x, _ = read("2 hexa 1 2 bubble\n5 x\n7 8\n", "t.dat")
    assert schema.label is None
    assert_array_equal(x, [[5, nan], [7, 8]])
    assert_array_equal(read("3 4\n5 6\n", "t.dat")[1], [[3, 4], [5, 6]])
    with pytest.raises(InputError, match="line 4: 1 cells"):
        read("2\n5 6\n7 8\n9\n", "t.dat")
    assert read(text, "t.data")[0].names == ["r", "g", "b"]
    assert read("2\n5 6 cat\n7 8 dog\n", "t.txt")[0].label == "label"
    with pytest.raises(InputError, match="line 1: 1 cells"):
        read("2\n5 6 1\n7 8 4\n", "t.txt")  # the 2 may count the rows


def test_lrn(read):
    text = "# note\n% 2\n% 4\n% 9\t1\t0\t1\t\n% Key\tA\tB\tC\t\n7\t1.5E-001\t2\tNaN\n9\t4\t5\t6\n"
    schema, x, blocks = read(text, "t.lrn")
    assert schema.left_out == {"Key": "the .lrn key", "B": "marked unused"}
    assert_array_equal(x, [[0.15, nan], [4, 6]])
    assert blocks[0].id.tolist() == ["7", "9"]
    keyless = "% 2\n% 2\n% 9 1 1\n% Key A B\n7\t1.5 2\n9\t4 5\n"
    assert_array_equal(read(keyless, "t.lrn")[1], [[1.5, 2], [4, 5]])
    with pytest.raises(InputError, match="promises 3 rows"):
        read(text.replace("% 2", "% 3"), "t.lrn")


def test_shards_are_matched_by_name(tmp_path: Path):
    texts = ["a,b,e\n5,6,\n", "E;B;a\n1,5;8;7\n", "a,e\n1,2\n", "a,b,e,f\n1,2,3,4\n"]
    paths = [tmp_path / f"{i}.csv" for i in range(4)]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    blocks = open_training(Source(tuple(paths[:2])), Roles()).blocks
    assert_array_equal(np.concatenate([b.x for b in blocks]), [[5, 6, nan], [7, 8, 1.5]])
    with pytest.raises(InputError, match=r"2\.csv lacks 'b'"):
        list(open_training(Source((paths[0], paths[2])), Roles()).blocks)
    with pytest.raises(InputError, match=r"3\.csv has 'f'"):
        list(open_training(Source((paths[0], paths[3])), Roles()).blocks)


@pytest.mark.parametrize("cell", ["#DIV/0!", "#VALUE!", "#NAME?"])
def test_a_spreadsheet_error_in_the_first_column_is_no_comment(read, cell):
    with pytest.raises(InputError, match="line 3, column 'a'"):
        read(f"a,b\n1.5,2\n{cell},4\n5.5,6\n7.5,8\n")


def test_composed_and_decomposed_accents_are_one_label(read):
    _, _, (block,) = read("a,label\n1.5,caf\u00e9\n2.5,cafe\u0301\n")
    assert merge_spellings(block.label) == ["caf\u00e9"] * 2


def lines_of(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


GROWTH = [[f"Land {n}", *(round(5000 * n * 1.02**year) for year in range(8))] for n in range(1, 21)]


@pytest.mark.parametrize("years", [range(2001, 2009), range(2008, 2000, -1), range(1950, 2030, 10)])
def test_years_are_a_header_even_above_rows_that_rise(read, years):
    schema, x, _ = read(lines_of([["Country", *years], *GROWTH]))
    assert (schema.names, len(x)) == (list(map(str, years)), 20)


def test_a_download_with_notes_quotes_and_empty_years(read):
    rows = [["Country", *range(2000, 2009), ""], *([row[0], "", *row[1:], ""] for row in GROWTH)]
    quoted = lines_of([[f'"{cell}"' for cell in row[:-1]] + [""] for row in rows])
    schema, x, _ = read('"Data Source","Indicators",\n\n"Last Updated","2024-06-28",\n\n' + quoted)
    assert (schema.names[0], x.shape) == ("2001", (20, 8))


@pytest.mark.parametrize("first", ["200,300,400", "900,450,225", "10,20,30", "405.5,532"])
def test_a_first_line_far_above_the_rest_is_refused(read, first):
    width = first.count(",") + 1
    text = f"{first}\n" + lines_of(np.random.default_rng(0).random((12, width)).round(2))
    with pytest.raises(InputError, match="names or a row") as caught:
        read(text)
    assert caught.value.settings == ("data.header",)
    assert [len(read(text, header=header)[1]) for header in (True, False)] == [12, 13]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("header", [True, False])
def test_phone_numbers_are_not_cut_at_their_spaces(read, separator, header):
    rows = [[f"+44 20 {7000 + n} {n:04}", "Ann", n / 4, 20.5] for n in range(20)]
    if separator != "\t" or header:  # tabs are spaces too, so only the header tells
        text = lines_of([["phone", "name", "a", "b"]] * header + rows, separator)
        assert read(text)[1].tolist() == [row[2:] for row in rows]


@pytest.mark.parametrize(
    ("top", "skip"),
    [
        ("a,b,c\nlength of it,its mass,seen by\nQID1,QID2,QID3\n", ("1,3",)),
        ("a,b,c\nAvg,Avg,Smp\n", (2,)),
        ("Run,7,2020\na,b,c\n", (1,)),
        ('Notes on the 5" disk\n"open\na,b,c\n', ("1-2",)),
    ],
)
def test_lines_that_are_refused_can_be_skipped(read, top, skip):
    text = top + WITHOUT_HEADER["plain"] * 4
    with pytest.raises(InputError, match=r"data\.skip") as caught:
        read(text)
    assert "data.skip" in caught.value.settings
    assert_array_equal(read(text, skip=skip)[1], VALUES * 4)


def test_skipped_lines_keep_their_numbers_in_any_piece(read, monkeypatch):
    monkeypatch.setattr(lines, "_HEAD_CHARACTERS", 20)
    text = "a,b\n" + lines_of([n + 0.5, 1] for n in range(2, 100))
    x = read(text, skip=(3, "50-98"), block_cells=10)[1]
    assert x[:, 0].tolist() == [n + 0.5 for n in (2, *range(4, 50), 99)]
    with pytest.raises(InputError, match="line 100, column 'b'"):
        read(text + "1,oops\n", skip=("50-98",), block_cells=10)
    with pytest.raises(InputError, match=r"data\.skip has '9-3'"):
        read(text, skip=("9-3",))


def test_the_users_text_for_a_missing_value(read):
    text = "a,b,label\n***,***,x\n1.5,***,***\n2.5, *** ,y\n3.5,7,y\n"
    with pytest.raises(InputError, match=r"data\.missing"):
        read("a,b\n1.5,2\n***,3\n2.5,4\n")
    _, x, (block,) = read(text, missing=("***",))
    assert_array_equal(x, [[nan, nan], [1.5, nan], [2.5, nan], [3.5, 7]])
    assert block.label.tolist() == ["x", "", "y", "y"]


def test_summaries_under_a_blank_row_are_refused(read):
    text = "t,a\n" + "x,5.5\n" * 20 + ",\n,110\n,5.5\n"
    with pytest.raises(InputError, match=r"line 23: .*totals.*Add 23-24 to data\.skip"):
        read(text)
    assert len(read(text, skip=("23-24",))[1]) == 20


def test_two_stray_quotes_do_not_merge_rows(read):
    with pytest.raises(InputError, match="line 3: a quoted cell is not closed"):
        read('a,t\n1.5,x\n2,"y\n3,z\n4,"w"\n5,v\n')


ARFF = """% A comment
@RELATION 'a b'
@attribute 'leaf width' NUMERIC
@attribute grade {1, 2, 3}
@attribute note string
@attribute day date "yyyy-MM-dd"
@attribute depth real
@attribute kind {'é x', b}
@data
1.5, 2, 'it\\'s, "so"', 2020-01-02, ?, b % a remark
% between
{0 4, 4 2.5}
-1,3,x,2020-01-03,7,b
"""


@pytest.mark.parametrize("name", ["t.arff", "t.txt"])
def test_arff(read, name):
    schema, x, (block,) = read(ARFF, name, Roles(id="note"))
    assert (schema.names, schema.label) == (["leaf width", "depth"], "kind")
    assert schema.left_out == {"grade": "categories", "note": "id", "day": "dates"}
    assert_array_equal(x, [[1.5, nan], [4, 2.5], [-1, 7]])
    assert (block.label.tolist(), block.id[0]) == (["b", "é x", "b"], 'it\'s, "so"')


@pytest.mark.parametrize(
    ("text", "message"),
    [(ARFF.replace("@data", ""), "needs @attribute"), (ARFF + "{0(2}\n", "line 14: 7 cells")],
)
def test_arff_refusals(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, "t.arff")
