"""A guess about text holds for the whole file, every shard and later queries, or is refused."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hisosom_cli.columns.labels import match_spellings, merge_spellings
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError
from hisosom_cli.io.model_file import as_json
from hisosom_cli.io.readers import Roles, lines, plan_query, plan_training, rows, untyped
from support.reading import open_training, query, read, source_of

nan = np.nan


@pytest.fixture(params=["by cell", "by arrow"])
def save(request, tmp_path, monkeypatch):
    """Files that count as long, so that their first lines show little."""
    if request.param == "by cell":
        monkeypatch.setattr(rows.TextRows, "_regular", lambda *_: None)
    monkeypatch.setattr(lines, "_HEAD_CHARACTERS", 100)
    monkeypatch.setattr(untyped, "SAMPLE_ROWS", 12)

    def save(*texts):
        start = len(list(tmp_path.iterdir()))
        paths = tuple(tmp_path / f"{start + i}.csv" for i in range(len(texts)))
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return paths

    return save


def outcome(paths):
    try:
        return sorted(map(tuple, read(paths)[1].tolist()))
    except InputError:
        return "refused"


@pytest.mark.parametrize(
    ("separator", "usual", "rare", "expected"),
    [
        (";", "857", ["1.399"], "refused"),
        (";", "857", ["1.399", "2,5"], 1399),
        (";", "857", ["1.399", "2.5"], 1.399),
        (";", "1.399", ["2,5"], 1399),
        ("\t", "857", ["1.399"], 1.399),
        ("\t", "1.399", ["0,25"], 1399),
        ("\t", "857", ["1,399"], "refused"),
        ("\t", "857", ["1,399", "1,234,567"], 1399),
        (",", "857", ['"1,399"'], "refused"),
        (",", "1.399", ['"2,5"'], 1399),
        (",", "2.5", ['"1,399"'], 1399),
        (",", "2.5", ['"1,399"', "0.125"], "refused"),
        (",", "0.125", ['"1,399"', '"2,000.125"'], 1399),
        (";", "2,5", ["3.5"], "refused"),
        (",", "394", ["2.1k"], "refused"),
        (",", "2.1k", ["394"], "refused"),
        (",", "2 kg", ["300 g"], "refused"),
        (",", "$1399", ["0"], 1399),
        (",", "", ["1399 kg"], 1399),
    ],
)
def test_a_cell_is_read_alike_wherever_it_stands(save, separator, usual, rare, expected):
    results = []
    for cells in ([usual] * 60 + rare, rare + [usual] * 60):
        text = f"a{separator}b\n" + "".join(f"{cell}{separator}7\n" for cell in cells)
        found = outcome(save(text))
        results.append(found if found == "refused" else {a for a, _ in found if a == a})
    assert results[0] == results[1]
    assert results[0] == expected if expected == "refused" else expected in set(results[0])


def test_text_that_turns_into_numbers_is_refused(save):
    paths = save("a,b\n" + "<LOD,1.5\n" * 15 + "0.25,2.5\n" * 200)
    with pytest.raises(InputError, match=r"'a' is mostly numbers.*'<LOD'"):
        read(paths)
    assert read(paths, Roles(exclude=("a",)))[1].shape == (215, 1)
    with pytest.raises(InputError, match="'a' is mostly numbers"):
        read(save("a,b\nx,1.5\ny,2\n", "a,b\n" + "0.25,2.5\n" * 50))


def test_codes_with_letters_stay_text(save):
    schema = read(save("seat,place,v\n12A,1st,1.5\n3D,2nd,2\n7E,3rd,4\n"))[0]
    assert schema.left_out == {"seat": "text", "place": "text"}


def test_units_hold_for_shards_and_queries(save):
    kg, g, bare = save("m,v\n2 kg,1\n3 kg,5\n", "m,v\n200 g,1\n", "m,v\n4,1\n")
    for shards, cell in (((kg, g), "'200 g'"), ((kg, bare), "'4'"), ((bare, kg), "'2 kg'")):
        with pytest.raises(InputError, match=f"line 2, column 'm': {cell} has"):
            read(shards)
    schema = read(kg)[0]
    with pytest.raises(InputError, match="'200 g' has the unit 'g', but the column is in 'kg'"):
        query(g, schema)
    assert_array_equal(query(bare, schema).x, [[4, 1]])
    with pytest.raises(InputError, match=r"'2\.1k'"):
        query(save("m,v\n2.1k,1\n"), read(bare)[0])


def test_a_line_of_units_holds_too(save):
    kg, g, bare = save("m,v\nkg,s\n2,1\n3,5\n", "m,v\n(g),s\n200,1\n", "m,v\n4,1\n")
    with pytest.raises(InputError, match="unit of 'm': 'g', against 'kg'"):
        read((kg, g))
    assert_array_equal(read((kg, bare))[1], [[2, 1], [3, 5], [4, 1]])


@pytest.mark.parametrize(
    ("training", "options"),
    [
        ("a;b\n1.200;3\n7;4\n", {"decimal": ","}),
        ("a;b\n1,5;3\n7;4\n", {}),
        ("a;b\n" + "7;4\n" * 60 + "1,5;3\n", {}),
    ],
)
def test_the_model_remembers_the_decimal_mark(save, training, options):
    schema = Schema(**as_json(read(save(training), **options)[0]))
    assert_array_equal(query(save("2.500;\n"), schema).x, [[2500, nan]])
    assert_array_equal(query(save("a,b\n2.5,1.125\n"), schema).x, [[2.5, 1.125]])
    assert_array_equal(query(save("2.500;\n"), schema, decimal=".").x, [[2.5, nan]])


def test_shards_share_their_decimal_mark(save):
    unclear, clear = save("a\tb\n1.399\t3\n", "a\tb\n2,5\t4\n")
    assert outcome((unclear, clear)) == outcome((clear, unclear)) == [(2.5, 4), (1399, 3)]


def test_a_counter_must_count_in_every_shard(save):
    counting, going_on, other = save("n,v\n1,5\n2,7\n3,6\n", "n,v\n4,5\n5,1\n", "n,v\n4,5\n9,1\n")
    assert read((counting, going_on))[0].names == ["v"]
    assert read((counting, other))[0].names == ["n", "v"]


def test_an_index_is_not_trained_on_beside_an_id(save):
    schema = read(save(",id,a\n17,x,1.5\n3,y,2\n8,z,4\n"))[0]
    assert (schema.names, schema.id) == (["a"], "id")
    assert read(save(",,a,b\n17,5,1.5,1\n3,9,2,1\n8,2,4,1\n"))[0].names == ["a", "b"]


def test_rows_that_start_with_a_hash(save):
    body = "".join(f"{'#' * (i > 30)}{i * i},{i / 2},1\n" for i in range(40))
    assert len(read(save("id,a,b\n" + body))[1]) == 40
    assert len(read(save("order_id,a,b\n" + "".join(body.splitlines(True)[::-1])))[1]) == 40
    with pytest.raises(InputError, match=r"line 33, column 'n': '#961'.*data.id"):
        read(save("n,a,b\n" + body))
    assert len(read(save("n,a,b\n" + body), Roles(id="n"))[3]) == 40
    quoted = save('"t","a"\n"# 7 shirt",1.5\n"x",2\n"#",3\n"# a note, quoted",\n')
    assert read(quoted, Roles(id="t"))[3].tolist() == ["# 7 shirt", "x", "#"]
    with pytest.raises(InputError, match="line 3: '# 7 shirt' may start a row or a comment"):
        read(save("t,a\nx,1.5\n# 7 shirt,2\ny,3\n"))
    assert len(read(save("t,a\nx,1.5\n## 7 shirt,2\n# a note\ny,3\n"))[1]) == 2
    assert len(read(save("a,b\n1.5,2\n#2.5,3\n# 4,5\n6,7\n"))[1]) == 2


@pytest.mark.parametrize("gap", [" ", "\t", ","])
def test_r_row_names(save, gap):
    text = '"t" "a"\n"1" "big" 0.5\n"6" "\\"tv" 1.5\n"4" "5\\"" 2\n'.replace(" ", gap)
    schema, x, labels, ids, _ = read(save(text), Roles(label="t"))
    assert (schema.names, ids.tolist(), x[:, 0].tolist()) == (["a"], ["1", "6", "4"], [0.5, 1.5, 2])
    assert labels.tolist() == ["big", '"tv', '5"']


def test_r_row_names_without_quotes(save):
    body = "".join(f"{n} 0.5 {n % 3}\n" for n in (1, 2, 6, 7, 4))
    assert read(save("a b\n" + body))[0].names == ["a", "b"]
    assert read(save(("a b\n" + body).replace("\n", " \n").replace(" ", "\t")))[0].names == [
        "a",
        "b",
    ]
    with pytest.raises(InputError, match="2 names"):
        read(save("id b\n" + body))


def test_kept_numbers_follow_the_decimal_mark(save):
    kept = query(save("v;w;section\n1,5;2,25;1.250\n"), Schema(["v"], ["v"], True), "all").kept
    assert [column.tolist() for column in kept.values()] == [[1.5], [2.25], ["1.250"]]


def test_a_backslash_before_a_closing_quote(save):
    ids = read(save('id,a\n"C:\\",1.5\n"D:\\"",2",2\n'))[3]
    assert ids.tolist() == ["C:\\", 'D:\\",2']


@pytest.mark.parametrize("header", ["#zs u g", "zs u g", "zs,u,g", "# zs,u,g"])
def test_a_header_that_is_one_name_short(save, header):
    body = "0.5 2 3 4\n1.5 6 7 9\n".replace(" ", "," if "," in header else " ")
    with pytest.raises(InputError, match="3 names, but line 2 has 4 columns"):
        read(save(f"{header}\n{body}"))
    assert read(save(f"{header}\n\n{body}"))[1].shape == (2, 4)
    assert read(save(f"{header}\n{body}"), skip=(1,))[1].shape == (2, 4)
    assert read(save(f"{header}\n{body}"), header=False)[1].shape == (2, 4)


@pytest.mark.parametrize("title", ["Trial 7", "# made by hand", "# raw sensor readings"])
def test_a_title_is_no_short_header(save, title):
    assert read(save(f"{title}\n0.5 2 3 4\n1.5 6 7 9\n"))[1].shape == (2, 4)


@pytest.mark.parametrize("first", ["Letter,1,2,3", "Site,400,410,420"])
def test_a_first_line_of_rising_numbers_is_not_guessed_at(save, first):
    paths = save(first + "\n" + "B,7000,5,1\nC,3,0,8\n" * 4)
    with pytest.raises(InputError, match=r"line 1: .* names or a row"):
        read(paths)
    assert [len(read(paths, header=header)[1]) for header in (True, False)] == [8, 9]


def test_later_shards_have_the_header_of_the_first(save):
    assert len(read(save("time,1,2\n5,7,7\n3,9,8\n", "time,1,2\n4,4,1\n"))[1]) == 3
    assert read(save('"1","2"\n7,7\n9,8\n'))[0].names == ["1", "2"]


def test_dashes_under_the_header_are_units(save):
    assert_array_equal(read(save("a,b\n-,-\n1.5,2\n-,-\n"))[1], [[1.5, 2], [nan, nan]])


def test_totals_are_found_whatever_the_pieces(save):
    body = "t,a\n" + "x,5.5\n" * 50
    for cells in (1, 7, 1000):
        with pytest.raises(InputError, match=r"line 52.*totals"):
            read(save(body + "Total,275\n\n"), cells=cells)
        assert len(read(save(body.replace("x", "sum", 1) + "sum,2\n"), cells=cells)[1]) == 51


@pytest.mark.parametrize(
    ("written", "merged"),
    [
        (["8", "8.0", "+8", "08", "8.000e+00", "NA", "-0"], ["8"] * 5 + ["", "0"]),
        (["1.1", "1.10", "NA", "1", "01"], ["1.1", "1.10", "NA", "1", "01"]),
        (["9007199254740993", "9007199254740992.0"], ["9007199254740993", "9007199254740992"]),
    ],
)
def test_spellings_merge_only_among_whole_numbers(written, merged):
    assert merge_spellings(written) == merged


def test_a_query_takes_the_models_spellings():
    assert match_spellings(["8.0", "9", "NA", "x"], ["8", "10"]) == ["8", "9", "", "x"]
    assert match_spellings(["1.0", "NA", "TRUE"], ["1", "NA", "True"]) == ["1.0", "NA", "True"]


def test_categories(save):
    paths = save("sex,v,region,code\nMALE,1.5,EU,7\nNA,2,NA,3\n,4,,7\n")
    plan = plan_training(source_of(paths), Roles(categorical=("sex", "region", "code")))
    (block,) = plan.blocks(0)
    assert plan.schema.names == ["sex", "v", "region", "code"]
    assert_array_equal(block.x, [[nan, v, nan, nan] for v in (1.5, 2, 4)])
    expected = [["MALE", "", ""], ["EU", "NA", ""], ["7", "3", "7"]]
    assert [column.tolist() for column in block.categories] == expected
    block = query(save("region,v\nNA,3\n"), plan.schema)
    assert [column.tolist() for column in block.categories] == [[""], ["NA"], [""]]
    with pytest.raises(InputError, match=r"both data.categorical and data.label"):
        read(paths, Roles(label="sex", categorical=("sex",)))
    assert read(save("a,b\nx,y\nu,v\n"), Roles(categorical=("a", "b")))[0].names == ["a", "b"]


def test_kept_columns_are_exact_and_have_one_type(save):
    head = "v,n,long,zip,version,late,price,when\n"
    first = head + "1.5,3,9007199254740993,501,1.1,4,2.50,2020-01-02\n" * 30
    paths = save(first + "2,,NA,00501,1.10,4,,\n", head + "3,5,1,7,2,4.5,1.25,x\n")
    plan = plan_query(source_of(paths), Schema(["v", "n"], ["v", "n"], True), keep="all")
    blocks = list(plan.all_blocks())
    assert {"".join(v.dtype.kind for v in b.kept.values()) for b in blocks} == {"fiiOOffO"}
    kept = {k: [v for b in blocks for v in b.kept[k].tolist()][-3:] for k in plan.kept_names}
    assert kept["long"] == [9007199254740993, None, 1]
    assert (kept["zip"], kept["version"]) == (["501", "00501", "7"], ["1.1", "1.10", "2"])
    assert (kept["late"], kept["when"]) == ([4, 4, 4.5], ["2020-01-02", "", "x"])
    assert (blocks[0].file, blocks[-1].file) == (0, 1)
    chosen = plan_query(source_of(paths), plan.schema, keep=["when,ZIP"])
    assert list(chosen.kept_names) == ["zip", "when"]


def test_a_query_says_which_columns_it_lacks(save):
    schema = Schema(["a", "b", "c"], ["a", "b", "c"], True)
    assert plan_query(source_of(save("c,a\n1,2\n")), schema).lacking == ["b"]


def test_reordered_columns_need_names_in_a_query(save, tmp_path):
    schema = read(save("a,b\n1.5,2\n3,5\n"), Roles(columns=("b", "a")))[0]
    np.save(path := tmp_path / "x.npy", [[2, 1.5]])
    with pytest.raises(InputError, match=r"the model's .'b', 'a'. or the training file's"):
        query(path, schema)
    assert_array_equal(query(save("a,b\n1.5,2\n"), schema).x, [[2, 1.5]])
    schema = read(path, Roles(columns=(1, 0)))[0]
    assert_array_equal(query(path, schema, fallback=source_of(path)).x, [[1.5, 2]])


def test_plans_travel_to_other_threads_and_processes(save):
    source = source_of(save("a;label\n1,5;x\n", "a;label\n", "LABEL;a\ny;2.500\n"))
    training = plan_training(source, Roles())
    for plan in (training, plan_query(source, training.schema)):
        for copy in (pickle.loads(pickle.dumps(plan)), plan):
            with ThreadPoolExecutor(2) as pool:
                shards = list(pool.map(list, map(copy.blocks, range(copy.n_shards))))
            found = [(b.file, b.x.tolist(), b.label[0]) for shard in shards for b in shard]
            assert found == [(0, [[1.5]], "x"), (2, [[2500]], "y")]


def test_turning_a_table_stays_within_the_memory(save):
    source = source_of(save("a,1,2,3\nb,4,5,7\n"), transpose=True, memory=100)
    with pytest.raises(InputError, match="loaded whole"):
        open_training(source, Roles())
