"""`hisosom compile`, and what a command says when it has to compile for itself."""

import numba
import pytest

from hisosom_cli.cli import compiling
from hisosom_cli.errors import InputError
from hisosom_cli.neighbors import jit
from hisosom_cli.runs.machine import compilation, resources


def test_compile_puts_the_commands_through_a_table(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(compiling, "PRECISIONS", ("float32",))
    monkeypatch.setattr(compiling, "WIDTHS", (3,))
    monkeypatch.setattr("compileall.compile_dir", lambda *_, **__: None)
    _, out, log = cli("compile")
    assert (out, log) == (f"{jit.cache_folder()}\n", "compiling for rows in float32\n")
    assert not list(tmp_path.iterdir())


def test_compiling_is_announced_once_and_needs_memory(monkeypatch):
    said = []
    monkeypatch.setattr(compilation.log, "info", said.append)
    with compilation.announcing_compilation(resources.Resources.within(1, 4 << 30)):
        assert [numba.njit(lambda n: n + 1)(n) for n in (1, 2.0)] == [2, 3]
    assert said == [compilation.COMPILING]
    tight = resources.Resources.within(1, resources.LEAST_MEMORY)
    with (
        pytest.raises(InputError, match="hisosom compile"),
        compilation.announcing_compilation(tight),
    ):
        numba.njit(lambda n: n + 1)(1)
