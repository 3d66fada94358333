"""--memory holds as peak resident memory, or the call is refused before the work.

scripts/memory_limits.py measures larger cases, and every command.
"""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import hisosom_cli as hs
from hisosom_cli.analysis.sample import bytes_to_calibrate
from hisosom_cli.runs.machine.resources import Resources
from support.batch import ended

LIMIT = 340  # MiB. The rows below take 150, so beside the program they do not fit even once
SIZES = "-s", "train.nodes=8", "-s", "refine.nodes=[4]", "-s", "graph.max_samples=500"
WORK = (
    *("graph", "embed", "train", "refine"),
    *("export", "--rows", "-o", "rows.h5"),
    *("query", "-i", "x.parquet", "-o", "answers.h5"),
)
REPORT_PEAK = """
import sys
from hisosom_cli.io.provenance import peak_memory
leave = os._exit
os._exit = lambda code: (print("peak", peak_memory() >> 20, file=sys.stderr), leave(code))
"""


def write_one_row_group(rows, width=256):
    rng = np.random.default_rng(0)
    columns = np.sin(rng.random((width, 2), np.float32) @ rng.random((2, rows), np.float32))
    table = pa.table({f"c{n}": column for n, column in enumerate(columns)})
    pyarrow.parquet.write_table(table, "x.parquet", rows, use_dictionary=False, compression=None)


def test_training_exporting_and_answering_stay_within_the_limit(cli):
    write_one_row_group(4000)
    cli("-d", "x.parquet", "-r", "compiled", *SIZES, *WORK)
    write_one_row_group(150_000)
    given = "-d", "x.parquet", "-r", "a", "-j", 8, "--memory", f"{LIMIT}M", *SIZES
    log = ended(REPORT_PEAK, *given, *WORK, code=0)
    assert int(re.search(r"peak (\d+)", log)[1]) <= LIMIT


def test_rows_too_wide_for_the_limit_are_refused_with_one_that_does(cli):
    np.save("x.npy", np.random.default_rng(0).random((400, 10_000), np.float32))
    log = cli("-d", "x.npy", "-r", "a", "--memory", "260M", "graph", code=2).err
    assert "Training the root on 360 rows" in log and not list(Path("a").glob("*.h5"))
    enough = re.search(r"raise --memory to (\w+)", log)[1]
    cli("-d", "x.npy", "-r", "a", "--memory", enough, "graph")


def test_very_wide_rows_stay_within_the_limit_until_they_are_refused(cli):
    np.save("x.npy", np.random.default_rng(0).random((800, 50_000), np.float32))
    cli("-d", "x.npy", "-r", "compiled", "graph")
    log = ended(REPORT_PEAK, "-d", "x.npy", "-r", "a", "--memory", "480M", "graph", code=2)
    assert "Training the root" in log and int(re.search(r"peak (\d+)", log)[1]) <= 480


def test_too_many_columns_are_refused_before_the_work(cli):
    np.save("x.npy", np.random.default_rng(0).random((12, 20_000), np.float32))
    log = cli("-d", "x.npy", "-r", "a", "--memory", "260M", "graph", code=2).err
    assert "Preparing 20,000 columns" in log
    cli("-d", "x.npy", "-r", "a", "graph", "embed", "train")
    given = "-r", "a", "--memory", "320M", "query", "-i", "x.npy"
    for wide in ("-o", "out.parquet"), ("-o", "out.csv"), ("--keep", "all", "-o", "out.csv"):
        assert "so many columns" in cli(*given, *wide, code=2).err
    assert not list(Path().glob("out.*"))


def test_a_page_whose_texts_do_not_fit_is_refused(cli):
    x = np.random.default_rng(0).random((3000, 2))
    table = pa.table({"a": x[:, 0], "b": x[:, 1], "note": ["some words " * 400] * len(x)})
    pyarrow.parquet.write_table(table, "x.parquet")
    cli("-d", "x.parquet", "-r", "a", "run", "report", "--text", "note")
    given = "-r", "a", "--memory", f"{LIMIT}M", "report", "--text", "note"
    log = ended(REPORT_PEAK, *given, code=2)
    assert "Keep fewer columns" in log and int(re.search(r"peak (\d+)", log)[1]) <= LIMIT


def test_a_limit_that_the_program_itself_exceeds_is_refused(cli):
    assert "Give at least" in cli("--memory", "100M", "generate", "--name", "roll_a", code=2).err


@pytest.mark.parametrize(("memory", "jobs"), [(250 << 20, 1), (500 << 20, 2), (64 << 30, 64)])
def test_only_as_many_jobs_run_as_fit(memory, jobs):
    assert Resources.within(64, memory).jobs == jobs


def test_long_texts_stay_within_the_limit_however_often_each_is_written(cli):
    def write(rows):
        x, text = np.random.default_rng(0).random((2, rows)), ["word " * 800] * rows
        pyarrow.parquet.write_table(pa.table({"a": x[0], "b": x[1], "text": text}), "x.parquet")

    query = "-r", "a", "query", "-i", "x.parquet", "--keep", "text", "-k", 8, "-o", "o.parquet"
    write(500)
    cli("-d", "x.parquet", *SIZES, *query[:2], *WORK[:4], *query[2:])
    write(12_000)
    log = ended(REPORT_PEAK, "--memory", f"{LIMIT}M", *query, code=0)
    assert int(re.search(r"peak (\d+)", log)[1]) <= LIMIT


def test_many_categories_are_refused_before_they_fill_the_memory(cli):
    def write(rows, count):
        codes = np.random.default_rng(0).integers(count, size=(3, rows)).astype(str)
        pyarrow.parquet.write_table(pa.table(dict(zip("abc", codes, strict=True))), "x.parquet")

    given = "-d", "x.parquet", "-s", "data.categorical=[a,b,c]", "graph"
    write(500, 5)
    cli("-r", "compiled", *given)
    write(20_000, 1000)
    log = ended(REPORT_PEAK, "-r", "a", "--memory", f"{LIMIT}M", *given, code=2)
    assert "Training the root" in log and int(re.search(r"peak (\d+)", log)[1]) <= LIMIT


def test_the_scores_of_rows_in_sequence_are_expected_to_need_more():
    rng = np.random.default_rng(0)
    walk = np.cumsum(rng.normal(size=(1000, 8)), axis=0)
    in_order, shuffled = (
        bytes_to_calibrate(model.tree, model.sample, classes=False, scores=True)
        for model in (hs.fit(walk), hs.fit(rng.permutation(walk)))
    )
    assert in_order > 1.5 * shuffled


def test_scores_whose_calibration_cannot_fit_are_refused(cli):
    np.save("x.npy", np.random.default_rng(0).random((3000, 200), np.float32))
    cli("-d", "x.npy", "-r", "a", *SIZES, *WORK[:4])
    asked = "-r", "a", "--memory", "255M", "query", "-i", "x.npy", "-o", "o.h5"
    assert "Calibrating" in cli(*asked, "--score", code=2).err
