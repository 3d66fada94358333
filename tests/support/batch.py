"""What the tests of unattended runs share: a small run of three levels, and ways to break it."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from hisosom_cli.cli.main import run_command_line
from hisosom_cli.hierarchy import level
from support.calls import PROJECT, arrays

ARTIFACTS = ("data", "graph", "embedding", "level-1", "level-2", "level-3", "model", "eval")
TRAIN = ("-j", 1, "graph", "embed", "train", "refine", "eval")
CONFIG = """
data: {generate: {name: roll_a, n_samples: 4000}}
graph: {max_samples: 500}
train: {nodes: 12}
refine: {nodes: [6, 4]}
"""
ENVIRONMENT = os.environ | {"PYTHONPATH": f"{PROJECT}{os.pathsep}{PROJECT / 'tests'}"}
# The program as users run it, after some lines that set up an accident.
PROGRAM = """
import os, signal, time
from hisosom_cli.cli.main import main
from hisosom_cli.hierarchy import level
level.BATCH_ROWS = 500
{}
main()
"""


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The folder of a run that nothing disturbed."""
    folder = tmp_path_factory.mktemp("unbroken")
    (folder / "c.yaml").write_text(CONFIG)
    arguments = "-q", "-c", folder / "c.yaml", "-r", folder / "a", *TRAIN
    assert run_command_line([*map(str, arguments)]) == 0
    return folder / "a"


@pytest.fixture
def call(cli, monkeypatch):
    """The arguments that make that run in the folder `a`, here with several batches a level."""
    monkeypatch.setattr(level, "BATCH_ROWS", 500)
    Path("c.yaml").write_text(CONFIG)
    return "-c", "c.yaml", "-r", "a", *TRAIN


def at_write(name, action, skip=0):
    """Lines for `PROGRAM`: do `action` when a file with `name` in its path is about to appear."""
    return f"""
import itertools, pathlib
rename, seen = pathlib.Path.replace, itertools.count()
def replace(partial, path):
    if {name!r} in str(path) and next(seen) == {skip}:
        {action}
    return rename(partial, path)
pathlib.Path.replace = replace
"""


@contextmanager
def started(accident, *arguments):
    command = [sys.executable, "-c", PROGRAM.format(accident), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=ENVIRONMENT, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def ended(accident, *arguments, code):
    """The log of a process that must end with `code`."""
    with started(accident, *arguments) as process:
        log = process.communicate(timeout=600)[1]
    assert process.returncode == code, log
    assert "Traceback" not in log
    return log


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def assert_same_run(folder, reference, names=ARTIFACTS):
    for name in names:
        found, wanted = arrays(folder / f"{name}.h5"), arrays(reference / f"{name}.h5")
        assert found.keys() == wanted.keys()
        for key in wanted:
            np.testing.assert_array_equal(found[key], wanted[key], f"{name}: {key}", strict=True)


def litter(folder):
    return [p.name for p in folder.rglob(".*") if "partial" in p.name or "scratch" in p.name]


def flip(path, at):
    """In a new file, so that hard links keep the old bytes."""
    content = bytearray(path.read_bytes())
    content[at] ^= 0x10
    path.unlink()
    path.write_bytes(content)
