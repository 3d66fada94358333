"""Fixtures that call the program in this process, which is quick."""

import pytest

from hisosom_cli.cli.main import run_command_line
from hisosom_cli.runs.machine import resources
from support.calls import Result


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
