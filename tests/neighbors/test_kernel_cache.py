"""The cache of compiled code never serves old code, and is never a reason to fail."""

import shutil

import numba
import numpy as np
import pytest

from hisosom_cli.neighbors import jit, numba_internals


@pytest.mark.parametrize(
    ("changed", "stale"),
    [
        ("neighbors/simd.py", set(jit.KERNEL_PACKAGES)),
        ("isosom/polish/new.py", {"isosom", "hierarchy", "analysis"}),
        ("cli/main.py", set()),
    ],
)
def test_any_file_of_a_package_or_below_it_counts(tmp_path, monkeypatch, changed, stale):
    def digests():
        jit.source_digest.cache_clear()
        return {name: jit.source_digest(name) for name in jit.KERNEL_PACKAGES}

    before, ignored = digests(), shutil.ignore_patterns("__pycache__")
    with monkeypatch.context() as patch:
        patch.setattr(
            jit, "_PACKAGE", shutil.copytree(jit._PACKAGE, tmp_path / "p", ignore=ignored)
        )
        with (tmp_path / "p" / changed).open("a") as stream:
            stream.write("\n")
        after = digests()
    jit.source_digest.cache_clear()
    assert {name for name in before if before[name] != after[name]} == stale


def double(x):
    return 2 * x[0]


@pytest.mark.parametrize("damage", [lambda old: old, lambda old: old[:99], lambda old: old + b"!"])
def test_an_entry_that_does_not_load_is_a_miss(tmp_path, damage):
    def hits():
        compiled = numba.njit(double)
        numba_internals.cache_in(compiled, tmp_path / "double")
        assert compiled(np.ones(1)) == 2
        return len(compiled.stats.cache_hits)

    assert hits() == 0
    (entry,) = tmp_path.iterdir()
    sound = entry.read_bytes()
    entry.write_bytes(damage(sound))
    assert hits() == (damage(sound) == sound)
    assert hits() == 1


def test_the_folder_names_numba_and_the_cpu():
    assert numba_internals.target_name().startswith(f"numba-{numba.__version__}-")
