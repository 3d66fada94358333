"""A run folder holds one experiment: what it remembers, skips, refuses and publishes."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

from support.calls import PROJECT, arrays
from support.references import sheet
from support.runs import STAGES, Run, assert_same_arrays, meta, options, stamps

SIZES = ("train.nodes=9", "refine.nodes=[4]")
RESULTS = ("data", "graph", "embedding", "level-1", "level-2", "model")


@pytest.fixture
def run(cli):
    return Run(cli, sheet(400), *SIZES)


def remembered(run):
    return yaml.safe_load((run.folder / "hisosom-run.yaml").read_text())


def rewritten(run, *arguments, code=0):
    """The names of the files that a call writes or removes."""
    before = stamps(run.folder)
    run(*arguments, code=code)
    return {Path(name).stem for name, _ in before.items() ^ stamps(run.folder).items()}


def test_stages_apart_chained_or_by_run_on_any_jobs_give_equal_arrays(cli):
    settings = options("data.generate={name: roll_a, n_samples: 70000}", "graph.max_samples=500")
    settings += options("train.nodes=30", "refine.nodes=[20,5]")  # several batches a level
    cli("-r", "apart", *settings, "graph")
    for stage in *STAGES[1:], "eval":
        cli("-r", "apart", "-j", 1, stage)
    cli("-r", "chained", "-j", 2, *settings, *STAGES, "eval")
    cli("run", "-r", "whole", "-j", 1, *settings)
    for name in *RESULTS, "level-3", "eval":
        for other in "chained", "whole":
            assert_same_arrays(arrays(f"apart/{name}.h5"), arrays(f"{other}/{name}.h5"))
            assert meta(f"apart/{name}.h5") == meta(f"{other}/{name}.h5")


def test_a_repeated_call_recomputes_nothing(run):
    printed = run("eval").out
    os.utime(run.data)
    assert rewritten(run, *STAGES, "eval") == rewritten(run, "run", "--overwrite") == set()
    assert run("eval").out == printed
    assert set(run.states().values()) == {"current"}


def test_data_counts_by_its_content_and_may_be_gone(run):
    Path(run.data).rename("moved.npy")
    assert rewritten(run, *STAGES) == set()
    assert rewritten(run, "-d", "moved.npy", *STAGES) == {"hisosom-run"}
    np.save("moved.npy", sheet(400, 1))
    assert "the data's content has changed" in run("run", code=2).err


def test_inspect_describes_the_run_or_one_file(run):
    lines = [line.split()[:2] for line in run("inspect").out.splitlines()[1:8]]
    assert lines == [*([name, "current"] for name in RESULTS), ["eval", "missing"]]
    one = "inspect", "-i", run.folder / "level-1.h5"
    assert re.search(r"^nodes/x +\[9, 2\]$", run(*one).out, re.MULTILINE)
    found = json.loads(run(*one, "--json").out)
    assert (found["kind"], found["facts"]["nodes"], found["made"]["jobs"]) == ("level", 9, 1)


def test_a_finished_root_needs_no_memory_for_its_graph(cli, cramped):
    run = Run(cli, sheet(2000), "graph.n_neighbors=500", *SIZES, stages=STAGES[:3])
    assert "level-2" in rewritten(run, "refine", "--memory", "20M")


def test_the_folder_can_be_moved(run):
    run.folder = run.folder.rename("elsewhere")
    assert rewritten(run, *STAGES) == set()


def test_set_overrides_the_remembered_settings_and_a_config_replaces_them(run):
    run("-s", "refine.min_samples=3", "refine")
    assert (remembered(run)["train"]["nodes"], remembered(run)["refine"]["min_samples"]) == (9, 3)
    Path("c.yaml").write_text("data: {path: other.npy}\ntrain: {nodes: 4}\nseed: 1")
    run("-c", "c.yaml", "-d", run.data, "-s", "seed=2", "--overwrite", "graph")
    kept = remembered(run)
    assert (kept["seed"], kept["train"]) == (2, {"nodes": 4}) and "refine" not in kept
    assert kept["data"]["path"] == [str(Path(run.data).resolve())]


def test_a_setting_that_is_taken_out_of_the_config_counts_as_a_change(run):
    Path("c.yaml").write_text(f"data: {{path: {run.data}, holdout: 0}}\nrefine: {{nodes: [4]}}")
    assert "train.nodes was 9, now auto" in run("-c", "c.yaml", *STAGES, code=2).err


def test_only_an_accepted_training_call_is_remembered(run):
    run("eval")
    for command in ["eval"], ["inspect"], ["query", "-i", run.data]:
        assert rewritten(run, "-s", "refine.min_samples=3", *command) == set()
    for setting in "train.nodes=x", "data.columns=nonesuch":
        assert rewritten(run, "-s", setting, "--overwrite", "run", code=2) == set()


@pytest.mark.parametrize(
    ("setting", "said", "first"),
    [
        ("data.scale=standard", "data.scale was auto, now standard", "data"),
        ("seed=1", "seed was 0, now 1", "data"),
        ("graph.n_neighbors=5", "graph.n_neighbors was 10, now 5", "graph"),
        ("embed.dim=1", "embed.dim was auto, now 1", "embedding"),
        ("train.nodes=6", "train.nodes was 9, now 6", "level-1"),
        ("refine.nodes=[3]", "refine.nodes was 4, now 3", "level-2"),
        ("refine.train.lattice=rect", "refine.train.lattice was hex, now rect", "level-2"),
    ],
)
def test_a_change_is_named_and_overwrite_redoes_only_what_is_stale(run, cli, setting, said, first):
    stale, old = set(RESULTS[RESULTS.index(first) :]), run.arrays("model")
    assert rewritten(run, "-s", setting, *STAGES, code=2) == set()
    error = run("-s", setting, *STAGES, code=2).err
    assert all(part in error for part in (f"{first}.h5", said, "--overwrite")), error
    assert {name for name, state in run.states("-s", setting).items() if state == "stale"} == stale

    redone = rewritten(run, "-s", setting, "--overwrite", *STAGES)
    assert redone == stale | {"hisosom-run", "model.previous"}
    assert_same_arrays(run.arrays("model.previous"), old)
    fresh = Run(cli, run.data, *SIZES, setting, name="fresh")
    assert_same_arrays(run.arrays("model"), fresh.arrays("model"))


def test_adding_a_level_needs_no_flag_and_keeps_the_node_ids(run):
    before, scores = run.export("--all-levels"), run.scores()
    written = rewritten(run, "-s", "refine.nodes=[4,3]", "refine")
    assert written == {"level-3", "model", "model.previous", "hisosom-run"}
    assert_same_arrays(run.export("--all-levels", "--level", 2), before)
    assert (run.export("--all-levels")["x"][: len(before["x"])] == before["x"]).all()
    assert run.scores()[:-1] == scores
    run("-s", "refine.nodes=[4]", "refine")
    assert_same_arrays(run.export("--all-levels"), before)
    assert "level-3" not in rewritten(run, "-s", "refine.nodes=[4,3]", "refine")


def test_a_stricter_target_adds_levels_until_it_is_met(cli):
    run = Run(cli, sheet(6000), "train.nodes=9", "refine.target_snr=5")
    assert [line["level"] for line in run.scores()] == [1]
    assert "level-1" not in rewritten(run, "-s", "refine.target_snr=26", "refine")
    *above, last = (line["snr_db"] for line in run.scores())
    assert max(above) < 26 <= last


def test_the_model_is_published_only_when_every_level_is_current(cli):
    run = Run(cli, sheet(400), *SIZES, stages=STAGES[:3])
    assert not (run.folder / "model.h5").exists()
    assert set(run.export()["level"]) == {1}
    assert "`refine` makes them" in run("eval").err
    run("refine")
    published = run.export()

    run("-s", "train.nodes=4", "--overwrite", "train")
    assert_same_arrays(run.export(), published)
    assert [line["nodes"] for line in run.scores()] == [4]
    assert "an earlier stage has been redone" in run("refine", code=2).err
    run("refine", "--overwrite")
    assert len(run.export("--level", 1)["x"]) == 4


def test_one_level_is_published_by_train(cli):
    run = Run(cli, sheet(100), "refine.nodes=[]", stages=STAGES[:3])
    assert run.states()["model"] == "current"


def test_the_model_alone_answers_and_its_folder_is_not_written(run, cli):
    Path("alone").mkdir()
    shutil.copy(run.folder / "model.h5", "alone")
    for command in ["query", "-i", run.data], ["eval", "-i", run.data], ["export", "-o", "n.csv"]:
        printed = run(*command).out
        assert cli("-r", "alone", *command).out == printed
        assert cli(*command, "--model", "alone/model.h5").out == printed
    assert os.listdir("alone") == ["model.h5"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("done", "command", "needed"),
    [(0, "embed", "graph"), (1, "train", "embed"), (2, "refine", "train"), (2, "eval", "train")],
)
def test_a_missing_stage_is_named(cli, done, command, needed):
    np.save("x.npy", sheet(50))
    error = cli("-d", "x.npy", "-r", "a", *STAGES[:done], command, code=2).err
    assert f"Run `{needed}` first" in error
    assert "holds no trained map" in cli("-r", "a", "query", "-i", "x.npy", code=2).err


def test_a_folder_without_a_run_is_explained_and_not_made(cli):
    assert "Give -d FILE or -c CONFIG" in cli("-r", "a", "run", code=2).err
    assert "Give -r DIR" in cli("-d", "x.csv", "run", code=2).err
    assert not Path("a").exists()


@pytest.mark.parametrize("name", ["graph", "level-2", "model"])
def test_a_newer_format_is_neither_read_nor_replaced(run, name):
    with h5py.File(run.folder / f"{name}.h5", "r+") as file:
        file.attrs["version"] = 99
    assert "Upgrade hisosom" in run(*STAGES, code=2).err
    assert rewritten(run, *STAGES, "--overwrite", code=2) == set()


@pytest.mark.parametrize("name", ["data.h5", "level-1.h5", "model.h5", "model.previous.h5"])
@pytest.mark.parametrize("hdf5", [True, False])
def test_a_foreign_file_is_never_replaced(cli, name, hdf5):
    np.save("x.npy", sheet(50))
    theirs = Path("a", name)
    theirs.parent.mkdir()
    theirs.write_text("a year of work")
    if hdf5:
        with h5py.File(theirs, "w") as file:
            file["mine"] = [1, 2, 3]
    before = theirs.read_bytes()
    assert name in cli("-d", "x.npy", "-r", "a", "--overwrite", *STAGES, code=2).err
    assert theirs.read_bytes() == before


def test_no_output_replaces_an_input_or_an_artifact(run):
    run("export", "-o", "rows.csv")
    assert "is an input" in run("query", "-i", "rows.csv", "-o", "./rows.csv", code=2).err
    assert rewritten(run, "export", "-o", run.folder / "level-1.h5", code=2) == set()
    assert "writes to" in run("-d", run.folder / "data.h5", "--overwrite", "run", code=2).err


def test_no_output_replaces_data_that_has_moved(cli):
    np.savetxt("first.csv", sheet(50), delimiter=",")
    run = Run(cli, "first.csv")
    assert "is an input" in run("export", "-o", "first.csv", code=2).err
    Path("first.csv").rename("moved.csv")
    run("-d", "moved.csv", "refine")
    assert "is an input" in run("export", "-o", "moved.csv", code=2).err


def test_shared_options_may_stand_anywhere(run, cli):
    cli(
        *("-s", SIZES[0], "graph", "-d", run.data, "embed", "-s", SIZES[1], "train", "-q"),
        *("refine", "-r", "b", "-s", "data.holdout=0"),
    )
    wanted, run.folder = run.arrays("model"), Path("b")
    assert_same_arrays(run.arrays("model"), wanted)


def test_a_mistake_late_in_a_chain_stops_it_before_any_work(cli):
    np.save("x.npy", sheet(50))
    cli("-d", "x.npy", "-r", "a", "run", "query", "--nonesuch", code=2)
    assert not Path("a").exists()


def test_help_loads_no_numerical_library():
    script = (
        "import sys; from hisosom_cli.cli.main import hisosom, run_command_line\n"
        "for name in [], *([name] for name in hisosom.commands):\n"
        "    assert run_command_line([*name, '--help']) == 0\n"
        "assert not {'numpy', 'numba', 'h5py', 'pydantic', 'matplotlib'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=PROJECT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Usage: hisosom query" in done.stdout
