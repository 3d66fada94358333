"""Folders that several processes share, cron, logs, and the limits of a job."""

# ruff: noqa: F811  (fixtures are imported)

import errno
import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hisosom_cli.hierarchy import level
from hisosom_cli.io import scratch
from hisosom_cli.io.artifact import reading
from hisosom_cli.neighbors import jit
from hisosom_cli.neighbors.random import pick
from hisosom_cli.runs import lock
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.machine import resources
from hisosom_cli.streams import rows
from support.batch import (  # noqa: F401
    ARTIFACTS,
    ENVIRONMENT,
    TRAIN,
    assert_same_run,
    at_write,
    call,
    litter,
    started,
    unbroken,
    until,
)
from support.calls import PROJECT, command_line

A = Path("a")
QUERY = "-r", "a", "query", "-i", "q.npy"


@pytest.fixture
def trained(call, unbroken):
    shutil.copytree(unbroken, A)
    np.save("q.npy", np.random.default_rng(0).random((20, 3)))


def test_a_folder_that_is_being_retrained(cli, call, trained):
    old, again = cli(*QUERY).out, ("--overwrite", "-s", "seed=1", *call)
    with started(at_write("level-2.h5", "open('now', 'w'); time.sleep(600)"), *again) as holder:
        until(Path("now").exists)
        settings = (A / "hisosom-run.yaml").read_text()
        assert f"a is in use by process {holder.pid} on" in cli(*call, code=75).err
        assert (A / "hisosom-run.yaml").read_text() == settings
        assert litter(A)  # the holder's, which the second writer must leave alone
        assert cli(*QUERY).out == old
        assert "being retrained" in cli("-r", A, "export", "--rows", "-o", "o.csv", code=75).err
    assert cli(*QUERY).out == old
    assert "does not hold the rows" in cli("-r", A, "export", "--rows", "-o", "o.csv", code=2).err
    cli(*again)  # a dead holder blocks nobody
    assert cli(*QUERY).out != old
    assert cli("query", "--model", A / "model.previous.h5", "-i", "q.npy").out == old


def test_a_failed_retraining_leaves_the_model(cli, call, trained, monkeypatch):
    def fail(*_):
        raise MemoryError

    old = (A / "model.h5").read_bytes()
    monkeypatch.setattr(level, "fit_batch", fail)
    assert "Memory ran out" in cli("--overwrite", "-s", "seed=1", *call, code=1).err
    assert (A / "model.h5").read_bytes() == old


def test_unpublished_levels_are_never_mixed_with_those_of_a_retraining(cli, call, trained):
    cli("-s", "seed=1", "-c", "c.yaml", "-r", "b", "graph")
    (A / "model.h5").unlink()
    assemble = RunFolder.assemble

    def overtaken(*arguments):
        Path("b/data.h5").replace(A / "data.h5")
        return assemble(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RunFolder, "assemble", overtaken)
        assert "retrained while it was read" in cli(*QUERY, code=75).err


def test_overwrite_touches_only_our_files(cli, call, trained):
    theirs = [A / name for name in ("notes.txt", "level-2.h5.bak", "level-x.h5", "old/data.h5")]
    (A / "old").mkdir()
    for path in theirs:
        path.write_text("mine")
    cli("--overwrite", "-s", "seed=1", "-s", "refine.nodes=[5]", *call)
    assert [path.read_text() for path in theirs] == ["mine"] * 4
    assert not (A / "level-3.h5").exists()
    Path("b").mkdir()
    Path("b/data.h5").write_text("mine")
    assert "in the way" in cli("--overwrite", "-c", "c.yaml", "-r", "b", "graph", code=2).err
    assert Path("b/data.h5").read_text() == "mine"


def test_a_file_system_without_locks_is_refused(cli, call, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "fcntl", unsupported)
    assert "mount option `flock`" in cli(*call, code=2).err


def test_cron_with_no_environment_no_home_and_no_streams(call, unbroken, tmp_path):
    needed = {"PYTHONPATH": str(PROJECT), "HISOSOM_CACHE_DIR": str(jit.cache_folder())}
    # Where these are set they choose the CPU's instructions, and so the last bits of `unbroken`.
    chosen = "OPENBLAS_", "NUMBA_CPU_", "NPY_DISABLE_"
    needed |= {name: value for name, value in os.environ.items() if name.startswith(chosen)}
    command = command_line("-c", tmp_path / "c.yaml", "-r", tmp_path / "a", *TRAIN)
    closed = ["/bin/sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *command]
    subprocess.run(closed, env=needed | {"HOME": "/dev/null"}, cwd="/", check=True)
    assert_same_run(A, unbroken)


def test_a_kernel_cache_that_cannot_be_written_is_still_read(tmp_path):
    script = (
        "import os, sys; access = os.access\n"
        "image = os.environ['HISOSOM_CACHE_DIR']\n"
        "os.access = lambda path, mode: str(path) != image and access(path, mode)\n"
        "from hisosom_cli.neighbors import jit; jit.cache_folder.cache_clear()\n"
        "from hisosom_cli.neighbors.random import pick\n"
        "pick(9, 3, 0); assert not pick.stats.cache_misses and pick.stats.cache_hits"
    )
    pick(9, 3, 0)
    env = ENVIRONMENT | {"HISOSOM_CACHE_DIR": str(jit.cache_folder())}
    subprocess.run([sys.executable, "-c", script], env=env, check=True)


def test_asking_who_holds_a_lock_does_not_take_it(tmp_path, monkeypatch):
    with lock.holding(tmp_path / "lock", print):
        pass
    holder = lock._holder

    def while_asking(descriptor):
        with lock.holding(tmp_path / "lock", pytest.fail):
            return holder(descriptor)

    monkeypatch.setattr(lock, "_holder", while_asking)
    assert lock.other_holder(tmp_path / "lock") is None


def test_the_kernel_cache_goes_where_it_can_be_written(tmp_path, monkeypatch):
    blocked, choose = Path(os.devnull), jit.cache_folder.__wrapped__
    monkeypatch.setattr(jit, "_PACKAGE", blocked)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.delenv("HISOSOM_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert choose() == tmp_path / "hisosom"
    monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    shared = choose()
    assert shared == tmp_path / f"hisosom-cache-{os.getuid()}"
    shared.chmod(0o777)  # others could plant code in it
    assert choose() is None


def test_quiet_and_json_logs(cli, call):
    assert cli("-q", *call).err == ""
    log = cli("--log-json", "--overwrite", "-s", "seed=1", *call).err
    lines = [json.loads(line) for line in log.splitlines()]
    assert all({"time", "level", "message"} <= line.keys() for line in lines)
    assert {line["stage"] for line in lines if "seconds" in line} >= set(ARTIFACTS[:6])
    for mistake in ("-s", "sed=1", *call), ("trian",):
        line = json.loads(cli("--log-json", *mistake, code=2).err)
        assert (line["level"], line["exit_code"]) == ("error", 2)


@pytest.mark.parametrize("name", ARTIFACTS)
def test_each_artifact_records_how_it_was_made(unbroken, name):
    with reading(unbroken / f"{name}.h5") as reader:
        made, settings = reader.meta["made"], reader.meta["settings"]
    assert (settings["seed"], settings["train"]["nodes"]) == (0, 12)
    assert made["versions"]["numpy"] == np.__version__
    assert made["peak_memory"] > 1 << 24 and made["seconds"] >= 0 and made["time"].endswith("Z")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """`machine(files)` is the cores and the memory limit that we find on 64 cores with those."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def limits(groups="", **files):
        tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in (tree | {"proc/self/cgroup": groups}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return resources.allowed_cores(tmp_path), resources.allowed_memory(tmp_path)

    return limits


def test_the_tightest_control_group_counts(machine):
    assert machine()[0] == 64
    job = {"job/cpu.max": "250000 100000", "job/memory.max": "1000000"}
    step = {"job/step/cpu.max": "max 100000", "job/step/memory.max": "max"}
    assert machine("0::/job/step", **job, **step) == (3, 800_000)
    old = {"cpu/cpu.cfs_quota_us": "-1", "cpu/j/cpu.cfs_quota_us": "200000"}
    old |= {"cpu/cpu.cfs_period_us": "100000", "cpu/j/cpu.cfs_period_us": "100000"}
    old["memory/memory.limit_in_bytes"] = "500000"
    assert machine("3:cpu,cpuacct:/j\n2:memory:/hidden", **old) == (2, 400_000)


def test_a_slurm_job_keeps_to_its_allowance(machine, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    assert machine() == (4, 320 << 20)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "50")
    assert machine() == (2, 40 << 20)


def test_neither_memory_nor_shards_change_the_result(cli, monkeypatch, cramped):
    monkeypatch.setattr(rows, "BLOCK_CELLS", 30_000)
    x = np.random.default_rng(0).random((150_000, 3), np.float32)
    np.save("all.npy", x)
    for number, part in enumerate(np.split(x, [7, 100_001])):
        np.save(f"part-{number}.npy", part)
    sizes = "-s", "train.nodes=12", "-s", "refine.nodes=[6,4]", "-s", "graph.max_samples=500"
    written, write = [], scratch.KeptInFile.__init__
    monkeypatch.setattr(scratch.KeptInFile, "__init__", lambda *a: written.append(write(*a)))
    whole = cli("-d", "all.npy", "-r", "a", *sizes, *TRAIN).out
    assert not written
    small = "--memory", "3M", "-j", 2, *sizes, *TRAIN[2:]
    assert cli("-d", "part-*.npy", "-r", "b", *small).out == whole
    assert len(written) > len(x) // rows.block_rows(3)  # raw blocks, and sorted shards too
    assert_same_run(Path("b"), A)
    assert not litter(Path("b"))
    cli("-s", "data.path=[part-0.npy,part-1.npy,part-2.npy]", "-r", "c", *sizes, "graph")
    assert_same_run(Path("c"), A, ["data", "graph"])
    cli("-r", "a", "query", "-i", "all.npy", "-o", "a/o.h5")
    cli("-r", "b", "--memory", "8M", "query", "-i", "all.npy", "-o", "b/o.h5")
    assert_same_run(Path("b"), A, ["o"])


def test_exact_isomap_on_200_000_rows_is_refused_before_any_work(cli):
    data = "data={generate: {name: roll_a, n_samples: 200000}, holdout: 0}"
    exact = "-s", "embed.landmarks=all", "-s", "graph.max_samples=200000"
    log = cli("-s", data, *exact, "--memory", "16G", "-r", "a", "run", code=2).err
    assert "Exact Isomap on 200,000 rows would need about" in log
    assert "the limit is 16 GiB" in log and "embed.landmarks" in log
    assert [path.name for path in A.iterdir()] == [".hisosom-lock"]


def test_an_accent_is_printed_in_the_c_locale(cli, monkeypatch):
    rows = "".join(f"{n % 7},{n % 5 / 2},café\n" for n in range(60))
    Path("t.csv").write_text(f"a,b,label\n{rows}", encoding="utf-8")
    cli("-d", "t.csv", "-r", "a", "run")
    for name, value in ("LC_ALL", "C"), ("PYTHONUTF8", "0"), ("PYTHONCOERCECLOCALE", "0"):
        monkeypatch.setitem(ENVIRONMENT, name, value)
    with started("", "-r", "a", "query", "-i", "t.csv") as process:
        out, log = process.communicate()
    assert process.returncode == 0 and "café" in out, log
