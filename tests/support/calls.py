"""Call the program as users do, and read what it wrote."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import h5py

PROJECT = Path(__file__).parents[2]


class Result(NamedTuple):
    code: int
    out: str
    err: str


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
