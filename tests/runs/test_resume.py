"""Kills, signals, full disks and flipped bytes cost only what was unfinished or damaged."""

# ruff: noqa: F811  (fixtures are imported)

import os
import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest

from hisosom_cli.io import atomic
from hisosom_cli.io.scratch import load_arrays, save_arrays
from support.batch import ARTIFACTS, assert_same_run, at_write, call, ended, flip, litter, unbroken  # noqa: F401

A = Path("a")
KILL = "os.kill(os.getpid(), signal.SIGKILL)"


def test_a_run_that_is_killed_again_and_again_ends_like_an_unbroken_one(cli, call, unbroken):
    ended(at_write("data.h5", KILL), *call, code=-9)
    assert litter(A)
    ended(at_write("level-2-", KILL, skip=3), *call, code=-9)
    log = ended(at_write("model.h5", KILL), *call, code=-9)
    assert "level-1.h5 is current" in log and "level-2: resuming after 3 of" in log
    assert "level-3.h5 is current" in cli(*call).err
    assert_same_run(A, unbroken)
    assert not litter(A)


def test_signals_end_a_run_with_75_and_leave_only_checkpoints(cli, call, unbroken):
    stops = ("SIGINT", "graph.h5", 0), ("SIGUSR1", "level-1.h5", 0), ("SIGTERM", "level-3-", 2)
    for name, file, skip in stops:
        send = f"os.kill(os.getpid(), signal.{name}); time.sleep(60)"
        log = ended(at_write(file, send, skip), *call, code=75)
        assert log.endswith(f"Stopped by {name}. The same command goes on from here.\n")
        assert litter(A) == [".hisosom-scratch"] * (name == "SIGTERM")
    assert "level-3: resuming after 2 of" in cli(*call).err
    assert_same_run(A, unbroken)


def test_a_signal_that_arrives_during_a_kernel_does_not_crash_its_return(call):
    """numba runs Python code to convert a named tuple, and cannot bear an exception there."""
    accident = """
import numpy, threading
from hisosom_cli.hierarchy import root
from hisosom_cli.isosom.graph import neighbour_graph as kernel
def graph(x, *_, k=10):
    many = numpy.random.default_rng(0).random((30_000, 3), x.dtype)
    kernel(x, k)
    threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGTERM)).start()
    while True:
        kernel(many, k)
root.join_neighbours = graph
"""
    assert "Stopped by SIGTERM" in ended(accident, *call, code=75)
    assert not litter(A)


@contextmanager
def disk_full_at(name, room):
    """From when a file with `name` in its path is begun, the kernel lets none grow past `room`."""
    before, name_of = resource.getrlimit(resource.RLIMIT_FSIZE), atomic.partial_name

    def begin(path):
        if name in str(path):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
        return name_of(path)

    def checkpoint(path, content):
        """These are written while their level's file is open, and get their own turn."""
        now = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        save_arrays(path, content)
        resource.setrlimit(resource.RLIMIT_FSIZE, now)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(atomic, "partial_name", begin)
        patch.setattr("hisosom_cli.runs.checkpoints.save_arrays", checkpoint)
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


def assert_fails_cleanly(cli, name, room, *arguments):
    with disk_full_at(name, room):
        log = cli("-q", *arguments, code=1).err
    assert log.count("\n") == 1 and "Free some disk space" in log, (name, room, log)
    assert not list(Path().rglob("*partial"))
    return log


def test_a_full_disk_at_any_point_of_any_artifact_costs_only_that_one(cli, call, unbroken):
    assert_fails_cleanly(cli, "hisosom-run.yaml", 10, *call)
    for name in ARTIFACTS:
        size = (unbroken / f"{name}.h5").stat().st_size
        for room in 0, 600, size // 2, size - 1500, size - 60:
            assert f"{name}.h5" in assert_fails_cleanly(cli, f"{name}.h5", room, *call)
            assert not (A / f"{name}.h5").exists()
    assert cli(*call).err.count("is current") == 6
    assert_same_run(A, unbroken)
    assert not litter(A)


def test_a_full_disk_in_the_spool_a_shard_or_a_checkpoint(cli, call, unbroken, monkeypatch):
    monkeypatch.setattr("hisosom_cli.runs.machine.resources.Resources.room", 0)
    monkeypatch.setattr("hisosom_cli.runs.machine.resources.Resources._compare", lambda *_: None)
    assert "work" in assert_fails_cleanly(cli, "data.h5", 20_000, *call)
    cli(*call[:-4])
    assert "work" in assert_fails_cleanly(cli, "scratch/work", 100, *call)
    assert ".batch" in assert_fails_cleanly(cli, "level-3-", 100, *call)
    cli(*call)
    assert_same_run(A, unbroken)
    assert not litter(A)


@pytest.mark.parametrize("output", ["o.h5", "o.csv", "o.csv.gz", "o.parquet"])
def test_a_full_disk_leaves_an_earlier_output_as_it_was(cli, unbroken, output):
    cli("-r", unbroken, "export", "-o", output)
    before = Path(output).read_bytes()
    for room in 10, len(before) // 2, len(before) - 1:
        assert_fails_cleanly(cli, output, room, "-r", unbroken, "export", "-o", output)
    assert Path(output).read_bytes() == before


def test_hdf5_does_not_crash_a_process_whose_disk_is_full(call):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))"
    assert "Free some disk space" in ended(limit, *call, code=1)


@pytest.mark.parametrize("name", ARTIFACTS)
@pytest.mark.parametrize("part", ["structure", "array"])
def test_a_flipped_byte_costs_only_its_artifact(cli, call, unbroken, name, part):
    shutil.copytree(unbroken, A)
    with h5py.File(A / f"{name}.h5") as file:
        inside = next(key for key in ("train/x", "nodes/x", "x", "y", "meta") if key in file)
        stored = file[inside].id
        at = (stored.get_offset() or stored.get_chunk_info(0).byte_offset) + 5
    flip(A / f"{name}.h5", at if part == "array" else 60)
    others = {path: path.stat().st_ino for path in A.glob("*.h5") if path.stem != name}
    if name in ("model", "eval"):  # nothing is lost with these
        assert "damaged" in cli(*call).err
    else:
        log = cli(*call, code=2).err
        assert f"{name}.h5 is damaged" in log and "--overwrite" in log
        cli("--overwrite", *call)
    assert_same_run(A, unbroken)
    assert {path: path.stat().st_ino for path in others} == others


def test_a_damaged_checkpoint_costs_only_its_batch(cli, call, unbroken):
    assert_fails_cleanly(cli, "level-3.h5", 5000, *call)
    first, second, *rest = sorted(A.glob(".hisosom-scratch/level-3-*/*.batch"))
    flip(first, 200)
    os.truncate(second, 100)
    assert f"resuming after {len(rest)} of {len(rest) + 2} batches" in cli(*call).err
    assert rest and not litter(A)
    assert_same_run(A, unbroken)


def test_no_flipped_byte_makes_a_checkpoint_give_other_arrays(tmp_path):
    path, wanted = tmp_path / "c.batch", {"x": np.arange(3.0)}
    save_arrays(path, wanted)
    np.testing.assert_equal(load_arrays(path), wanted)
    sound = path.read_bytes()
    for at in range(len(sound)):
        for bits in 0x01, 0xFF:
            path.write_bytes(sound[:at] + bytes([sound[at] ^ bits]) + sound[at + 1 :])
            assert load_arrays(path) is None


def test_the_next_output_clears_what_a_killed_one_left(cli, unbroken):
    export = "-r", unbroken, "export", "-o", "nodes.csv"
    ended(at_write("nodes.csv", KILL), *export, code=-9)
    assert litter(Path())
    with atomic.replacing(Path("n" * 255)) as alive:
        alive.touch()
        cli(*export)
        assert litter(Path()) == [alive.name]
