"""What release 0.1.0 stored still opens, is current, and gives the same answers.

tests/released/README.md says how the files were made. They must never be made again.
"""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import hisosom_cli as hs
from hisosom_cli.io.artifact import digest_of
from hisosom_cli.runs.content import file_digest
from hisosom_cli.runs.steps import CONTENT
from support.calls import PROJECT, arrays
from support.runs import STAGES, meta, read_csv, stamps, write_csv

RELEASED = PROJECT / "tests/released"


@pytest.fixture
def run(cli):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    return lambda *arguments, **more: cli("-r", "run", "-j", 1, *arguments, **more)


@pytest.mark.parametrize("given", [("-d", "rows.csv"), ("-c", "config.yaml"), ()])
def test_the_run_is_current(run, given):
    before = {name: stamp for name, stamp in stamps("run").items() if name.endswith(".h5")}
    assert run(*given, *STAGES, "eval").err.count("is current") == 6
    assert before.items() <= stamps("run").items()


def test_a_source_that_reads_the_same_is_read_again_only_once(run):
    assert "checking once" in run("-d", "rows.csv", *STAGES).err
    assert "checking once" not in run(*STAGES).err


def test_the_folder_keeps_its_scaling_from_night_to_night(run):
    Path("config.yaml").write_text("data: {path: rows.csv, weight: w}\ntrain: {nodes: 8}")
    settings = Path("run/hisosom-run.yaml")
    settings.write_text(settings.read_text().replace("scale: none", "scale: standard"))
    for _ in range(2):
        Path("rows.csv").write_text("".join(Path("rows.csv").read_text().splitlines(True)[:-1]))
        run("-c", "config.yaml", "--overwrite", "graph")
        assert meta("run/data.h5")["own"]["data.scale"] == "standard"
    run("-c", "config.yaml", "-s", "data.scale=whiten", "--overwrite", "graph")
    assert meta("run/data.h5")["own"]["data.scale"] == "whiten"


def misread_as_stored(change):
    """As if the release had read the changed file, and got the rows that data.h5 holds."""
    table = read_csv("rows.csv")
    write_csv("rows.csv", **change(table))
    described = meta("run/data.h5")
    described["own"][CONTENT] = digest_of([file_digest(Path("rows.csv"))])
    with h5py.File("run/data.h5", "r+") as file:
        del file["meta"]
        file["meta"] = np.array([json.dumps(described).encode()])


def with_cell(name, row, text):
    return lambda table: table | {name: [*table[name][:row], text, *table[name][row + 1 :]]}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (with_cell("a", 201, ""), "it took 'a' in data row 202 for"),
        (with_cell("w", 7, "0"), "data row 8 is not"),
        (with_cell("w", 7, "77"), "other weights"),
        (with_cell("w", 7, "-1"), "now refused"),
        (with_cell("label", 9, "NA"), "took the label 'NA' for"),
        (with_cell("id", 9, "007"), "took the id '007' for"),
        (lambda table: {name: cells[:-1] for name, cells in table.items()}, "there are 299"),
        (lambda table: table | {"e": table["a"]}, "the columns are now"),
    ],
)
def test_an_old_misreading_does_not_live_on(run, change, reason):
    misread_as_stored(change)
    assert reason in run("-d", "rows.csv", "refine", code=2).err
    assert reason in run("-d", "rows.csv", "inspect").out
    run("query", "-i", "asked.csv", "eval")


def test_the_answers_are_the_same(run):
    run("query", "-i", "asked.csv", "-k", 3, "--details", "-o", "now-query.h5")
    run("export", "--all-levels", "-o", "now-export.h5")
    run("encode", "-i", "asked.csv", "-o", "now-encode.h5")
    for name in "query", "export", "encode":
        now = arrays(f"now-{name}.h5")
        for field, then in arrays(f"{name}.h5").items():
            if then.dtype.kind == "f":
                np.testing.assert_allclose(now[field], then, 1e-4, 1e-4, err_msg=field)
            else:
                np.testing.assert_array_equal(now[field], then, field)


def test_the_run_takes_another_level(run):
    before = hs.load("run").nodes(all_levels=True)
    log = run("-d", "rows.csv", "-s", "refine.nodes=[4,3]", "refine").err
    assert "level-2.h5 is current" in log and "level-3: " in log
    np.testing.assert_array_equal(hs.load("run").nodes(2, all_levels=True).x, before.x)
    assert hs.load("run").nodes().level.max() == 3


@pytest.mark.parametrize(("given", "shape"), [("[1,4]", [1, 4]), ("[]", None)])
def test_another_image_shape_needs_no_training(run, given, shape):
    assert hs.load("run").schema.image_shape == [2, 2]
    assert run("-s", f"data.image_shape={given}", *STAGES).err.count("is current") == 5
    assert hs.load("run").schema.image_shape == shape
