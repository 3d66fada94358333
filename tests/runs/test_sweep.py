"""A grid of settings becomes run folders that share their stages, and one table."""

# ruff: noqa: F811  (fixtures are imported)

import csv
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

from hisosom_cli.hierarchy import root
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.sweep import sharing
from support.batch import (
    CONFIG,
    TRAIN,
    assert_same_run,
    at_write,
    flip,
    started,
    unbroken,  # noqa: F401
    until,
)
from support.calls import PROJECT
from support.references import sheet

S = Path("s")
SWEEP = "-c", "c.yaml", "-j", 1, "sweep"
GRID = "{seed: [0, 1], refine: {nodes: [[6], [6, 4]]}}"
DEEP, SHALLOW = S / "refine.nodes=6+4,seed=0", S / "refine.nodes=6,seed=0"


@pytest.fixture
def sweep(cli):
    def call(grid, *more, code=0):
        Path("c.yaml").write_text(f"{CONFIG}run_dir: s\nsweep: {grid}\n")
        return cli(*SWEEP, *more, code=code)

    return call


def table(column=None):
    with (S / "sweep.csv").open() as stream:
        return [row[column] if column else row for row in csv.DictReader(stream)]


def files():
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in S.glob("*/*.h5")}


def test_each_entry_is_an_ordinary_run_and_shared_stages_are_made_once(cli, sweep, unbroken):
    _, out, log = sweep(GRID)
    assert [log.count(f"\n{name}: ") for name in ("graph", "level-2", "level-3")] == [2, 2, 2]
    assert (DEEP / "level-2.h5").samefile(SHALLOW / "level-2.h5")
    assert_same_run(DEEP, unbroken)
    assert table("seed") == list("0011") and table("levels") == list("2323")
    assert len(out.splitlines()) == 5 and "holdout_snr_db" in out
    alone = cli("-r", DEEP, *TRAIN)
    assert alone.err.count("is current") == 7
    held_out = alone.out.splitlines()[-1].split()
    assert table()[1]["nodes"] == held_out[2]
    assert float(table()[1]["holdout_mqe"]) == pytest.approx(float(held_out[3]), rel=1e-5)


def test_a_grid_can_grow(sweep):
    sweep(GRID)
    before = files()
    log = sweep("{refine.nodes: [[3], [6], [6, 4]], seed: [1, 0]}").err
    assert files().items() > before.items()
    assert "\nlevel-1: " not in log and log.count("\nlevel-2: ") == 2
    assert table("status") == ["done"] * 6


def test_a_failed_run_does_not_stop_the_rest(sweep, monkeypatch):
    def faulty(graph, settings):
        return 1 / 0 if settings.seed == 1 else embed(graph, settings)

    embed, grid = root.embed, "{cases: {huge: {data.image_shape: 9}, fault: {seed: 1}, plain: }}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(root, "embed", faulty)
        assert "2 entries of the sweep did not finish" in sweep(grid, code=1).err
    assert table("status") == ["failed", "failed", "done"]
    assert "data.image_shape" in table("error")[0] and table("nodes")[0] == ""
    sweep(grid, "--index", 0, code=2)
    assert "graph.h5 is current" in sweep(grid, "--index", 1).err
    assert table("status") == ["failed", "done", "done"]


def test_a_busy_entry_is_postponed(sweep):
    with RunFolder(DEEP).locked():
        sweep(GRID, code=75)
    assert table("status") == ["done", "postponed", "done", "done"]


def test_changed_settings_need_overwrite(sweep):
    sweep("{seed: 0}")
    before, change = files(), ("-s", "train.nodes=9")
    assert "train.nodes was 12, now 9" in sweep("{seed: 0}", *change, code=1).err
    assert "stale" in sweep("{seed: 0}", *change, "--list").out
    assert "done" in sweep("{seed: 0}", "--list").out and files() == before
    sweep("{seed: 0}", *change, "--overwrite")


def test_entries_of_older_data_are_stale(cli):
    np.save("x.npy", sheet(60))
    given = "-d", "x.npy", "-r", "s", "-s", "sweep.train.nodes=[3,5]", "sweep"
    cli(*given)
    np.save("x.npy", sheet(60, 1))
    cli("--overwrite", *given, "--index", 1)
    assert table("status") == ["stale", "done"]
    cli("-r", S / "train.nodes=3", "--overwrite", "graph")  # its figures are still the old ones
    assert "stale" in cli(*given, "--list").out


def test_array_jobs_wait_for_a_shared_stage_and_outlive_its_maker(sweep, unbroken, monkeypatch):
    assert sweep(GRID, "--count").out == "4\n" and not S.exists()
    pause = at_write("level-1.h5", "open('now', 'w'); time.sleep(600)")
    with started(pause, *SWEEP, "--index", 0) as first:
        until(Path("now").exists)
        holding = sharing.holding

        def kill_when_waiting(path, wait):
            return holding(path, lambda who: (wait(who), threading.Timer(0.2, first.kill).start()))

        monkeypatch.setattr(sharing, "holding", kill_when_waiting)
        _, out, log = sweep(GRID, "--index", 1)
    assert "embedding.h5 is shared" in log and f"waiting for process {first.pid}" in log
    assert len(out.splitlines()) == 2
    assert table("status") == ["started", "done", "waiting", "waiting"]
    assert_same_run(DEEP, unbroken)
    entries = [line.split()[1] for line in sweep(GRID).err.splitlines() if line[:5] == "entry"]
    assert entries == list("1230")  # the one that was cut off goes last
    assert (DEEP / "level-1.h5").samefile(SHALLOW / "level-1.h5")


def test_a_deleted_or_damaged_run_is_not_borrowed_from(sweep, unbroken):
    sweep(GRID, "--index", 0)
    flip(SHALLOW / "graph.h5", (SHALLOW / "graph.h5").stat().st_size // 2)
    (SHALLOW / "level-1.h5").unlink()
    assert sweep(GRID, "--index", 1).err.count("is shared") == 3
    assert_same_run(DEEP, unbroken)
    shutil.rmtree(SHALLOW)
    assert sweep(GRID, "--index", 0).err.count("is shared") == 5


def test_borrowed_rows_do_not_skip_the_check_of_memory(sweep, cramped):
    grid = "{embed.landmarks: [50, all], graph.max_samples: 4000}"
    assert "Exact Isomap" in sweep(grid, "--memory", "64M", code=1).err
    assert table("status") == ["done", "failed"]


def test_values_stay_text_in_names_and_in_the_table(cli, sweep):
    out = sweep("{cases: {'../=a b': , '../=A b': , '=1+1': }}", "-s", "refine.nodes=[]").out
    assert "../=a b" in out and table("cases")[2] == "'=1+1"
    assert sorted(path.name for path in Path().iterdir()) == ["c.yaml", "s"]
    assert len({name.lower() for name in table("run")}) == 3


@pytest.mark.parametrize(
    ("grid", "more", "complaint"),
    [
        ("{train.nodes: [4, many]}", (), "c.yaml, line 7: train.nodes is 'many'"),
        ("{train.nods: [4]}", (), "Did you mean train.nodes?"),
        ("{seed: []}", (), "has no values"),
        ("{seed: [1, 1]}", (), "seed=1 twice"),
        ("[1, 2]", (), "needs keys with lists"),
        ("{cases: [a]}", (), "names sets of settings"),
        ("{run_dir: [a]}", (), "Remove run_dir"),
        ("{seed: [1], cases: {a: {seed: 2}}}", (), "sets as well"),
        ("{seed: [1]}", ("-s", "seed=2"), "sets as well"),
        ("{data.path: [c.yaml, gone.csv]}", (), "gone.csv does not exist"),
        ("{seed: [1]}", ("--index", 1), "entries are 0 to 0"),
        ("{seed: [1]}", ("-o", "t.txt"), "must end in"),
        ("{}", (), "no grid to sweep"),
        (f"{{seed: {[*range(200)]}, train.nodes: {[*range(200)]}}}", (), "40,000 entries"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_mistakes_are_refused_before_any_work(sweep, grid, more, complaint):
    assert complaint in sweep(grid, *more, code=2).err
    assert not S.exists()


def test_a_grid_on_the_command_line_and_its_data_is_safe(cli):
    Path("sweep.csv").write_text(text := "".join(f"{n},{n * n % 7}\n" for n in range(60)))
    given = "-d", "sweep.csv", "-s", "sweep.train.nodes=[3,5]"
    assert "is an input" in cli(*given, "-r", ".", "sweep", code=2).err
    assert "Use the command `sweep`" in cli(*given, "-r", "s", "run", code=2).err
    cli(*given, "-r", "s", "sweep")
    assert table("train.nodes") == ["3", "5"] and Path("sweep.csv").read_text() == text


def test_the_shipped_sweep(cli):
    assert cli("-c", PROJECT / "configs/sweep_digits.yaml", "sweep", "--count").out == "12\n"
