"""What holds across formats: patterns, kept columns, automatic categories and an earlier model."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import Roles, plan_query, plan_training
from hisosom_cli.io.readers.table import BLOCK_BYTES
from hisosom_cli.io.tables import table_writer
from support.reading import open_training, query, read, source_of

MODEL = Schema(["a"], ["a"], True)


def own(given, **options):
    plan = plan_query(source_of(given), MODEL, keep="all", **options)
    blocks = plan.all_blocks()
    return pa.concat_tables(pa.table(block.own, schema=plan.own_schema) for block in blocks)


def parts(folder, *columns):
    for number, column in enumerate(columns):
        pq.write_table(pa.table({"a": [0.5] * len(column), "k": column}), folder / f"{number}.pq")
    return folder


def test_a_pattern_names_a_querys_files(tmp_path):
    for number in range(3):
        (tmp_path / f"{number}.csv").write_text(f"a\n{number}.5\n")
    plan = plan_query(source_of(tmp_path / "*.csv"), MODEL)
    assert [block.x[0, 0] for block in plan.all_blocks()] == [0.5, 1.5, 2.5]


def test_missing_texts_carry_over_but_skipped_lines_belong_to_their_file(tmp_path):
    trained, new = tmp_path / "t.csv", tmp_path / "new.csv"
    for path in (trained, new):
        path.write_text("a\n1.5\n***\n2.5\n")
    usual = source_of(trained, skip=(2,), missing=("***",))
    assert_array_equal(query(trained, MODEL, fallback=usual).x[:, 0], [np.nan, 2.5])
    assert_array_equal(query(new, MODEL, fallback=usual).x[:, 0], [1.5, np.nan, 2.5])


def test_text_comes_back_as_it_was_written(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("a;limit;version;t\n1,50;None;1,10;1700000000,123456789\n;100;1,20;\n")
    assert own(path, verbatim=True).to_pydict() == {
        "a": ["1,50", ""],
        "limit": ["None", "100"],
        "version": ["1,10", "1,20"],
        "t": ["1700000000,123456789", ""],
    }
    typed = own(path).to_pydict()
    assert (typed["a"], typed["limit"], typed["t"][0]) == (
        [1.5, None],
        [None, 100],
        "1700000000,123456789",
    )


def test_a_frame_comes_back_with_its_own_schema(tmp_path):
    frame = pd.DataFrame(
        {
            "a": np.float32([0.5, 2]),
            "size": pd.Categorical(["S", "L"], ["S", "M", "L"], ordered=True),
            "when": pd.date_range("2020-01-01", periods=2, tz="Asia/Tokyo"),
            "money": [Decimal("1.10"), None],
            "tags": [["x"], ["y", "z"]],
        },
        pd.Index([7, 3], name="patient"),
    )
    frame.to_parquet(tmp_path / "t.parquet")
    table = own(tmp_path / "t.parquet")
    with table_writer(tmp_path / "out.parquet", table.schema.metadata) as write:
        write({name: table[name].chunk(0) for name in table.column_names})
    pd.testing.assert_frame_equal(
        *(pd.read_parquet(tmp_path / n) for n in ("out.parquet", "t.parquet"))
    )


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (([Decimal("1.5")], [Decimal("100.125")]), [Decimal("1.5"), Decimal("100.125")]),
        (([2**60 + 1], pa.nulls(1)), [2**60 + 1, None]),
        (([7], ["x"]), ["7", "x"]),
        (
            (pa.array([0], pa.timestamp("s")), pa.array([0], pa.timestamp("s", "+09:00"))),
            ["1970-01-01T00:00:00", "1970-01-01T09:00:00+09:00"],
        ),
    ],
)
def test_shards_of_different_types_keep_their_values(tmp_path, columns, expected):
    assert own(parts(tmp_path, *columns))["k"].to_pylist() == expected


@pytest.mark.parametrize(
    "columns",
    [
        ([2**60, 2**60 + 1], [0.5]),
        (pa.array([0], pa.timestamp("ns")), pa.array([253402214400000], pa.timestamp("ms"))),
    ],
)
def test_values_that_no_one_type_holds_are_refused(tmp_path, columns):
    with pytest.raises(InputError, match="'k' has values that do not fit"):
        own(parts(tmp_path, *columns))


@pytest.mark.parametrize("in_file", [False, True])
def test_long_texts_bound_a_block(tmp_path, in_file):
    table = pa.table({"a": np.arange(5000.0), "k": ["x" * 4000] * 5000})
    blocks = plan_query(
        source_of(parts(tmp_path, table["k"]) if in_file else table), MODEL, keep=["k"]
    )
    sizes = [block.own["k"].nbytes for block in blocks.all_blocks()]
    assert sum(sizes) > 4 * BLOCK_BYTES > 4 * max(sizes) / 1.1


CUSTOMERS = pd.DataFrame(
    {
        "spend": np.arange(60) / 7,
        "paid": [True, False] * 30,
        "plan": ["a", "b", "c"] * 20,
        "shop": ["x"] * 59 + ["y"],
        "name": [f"n{n}" for n in range(60)],
        "same": "s",
    }
)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("more", "chosen"), [([], ["paid", "plan", "shop"]), (["u", "v"], ["paid"])]
)
def test_automatic_categories(tmp_path, ending, more, chosen):
    frame, path = CUSTOMERS.assign(**dict.fromkeys(more, CUSTOMERS.spend)), tmp_path / f"t.{ending}"
    getattr(frame, f"to_{ending}")(path, index=False)
    schema = read(path, Roles(categorical="auto"))[0]
    assert schema.categorical == list(schema.why_categorical) == chosen
    assert schema.names == ["spend", *chosen, *more]
    assert read(path, Roles(columns=("spend", "plan"), categorical="auto"))[0].categorical == [
        "plan"
    ]


def test_training_goes_on_in_the_columns_of_an_earlier_model(tmp_path):
    (tmp_path / "old.csv").write_text("a,n,kind\n1.5 kg,7,x\n2 kg,3,y\n")
    like = read(tmp_path / "old.csv", Roles(categorical=("kind",)))[0]
    (path := tmp_path / "new.csv").write_text("kind,N,a\nx,1,5 kg\nx,2,6 kg\nx,3,7 kg\n")
    schema, blocks = open_training(source_of(path), Roles(categorical="auto"), like=like)
    assert (schema.names, schema.categorical) == (like.names, ["kind"])
    assert next(blocks).x[:, :2].tolist() == [[5, 1], [6, 2], [7, 3]]
    path.write_text("a,n,kind\n500 g,1,x\n")
    with pytest.raises(InputError, match="'500 g' has the unit 'g', but the column is in 'kg'"):
        list(plan_training(source_of(path), Roles(), like=like).blocks(0))
