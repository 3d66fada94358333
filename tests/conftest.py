"""Ways to call the program: in this process, which is quick, or as users do."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import h5py
import pytest

from hisosom_cli.cli.main import run_command_line
from hisosom_cli.runs.machine import resources

PROJECT = Path(__file__).parents[1]


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """`cli("-r", "a", "run")` in `tmp_path`; it must exit with `code`."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, code=0):
        capsys.readouterr()
        result = Result(run_command_line([*map(str, arguments)]), *capsys.readouterr())
        assert result.code == code, result.err
        return result

    return call


@pytest.fixture
def cramped(monkeypatch):
    """Let --memory count the arrays alone, so that a few rows can fill it."""
    for name in "PROGRAM_BYTES", "LEAST_MEMORY":
        monkeypatch.setattr(resources, name, 0)
    monkeypatch.setattr(resources, "JOB_BYTES", 1)
    monkeypatch.setattr(resources.Resources, "left", lambda self: self.room)
    monkeypatch.setattr(resources.Resources, "require", lambda *_: None)


def command_line(*arguments):
    return [sys.executable, "-m", "hisosom_cli", *map(str, arguments)]


def as_process(*arguments, code=0, env=None, **options):
    """Like `cli`, in a process of its own."""
    env = os.environ | {"PYTHONPATH": str(PROJECT)} if env is None else env
    done = subprocess.run(
        command_line(*arguments), capture_output=True, text=True, env=env, **options
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return Result(done.returncode, done.stdout, done.stderr)


def arrays(path):
    """Every dataset of an HDF5 file but its description, by name."""
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        return {n: file[n][:] for n in names if n != "meta" and isinstance(file[n], h5py.Dataset)}
