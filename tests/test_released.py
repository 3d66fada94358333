"""What release 0.1.0 stored still opens, is current, and gives the same answers.

tests/released/README.md says how the files were made. They must never be made again.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import arrays
from runs import STAGES, stamps

import hisosom_cli as hs

RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def run(cli):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    return lambda *arguments, **more: cli("-r", "run", "-j", 1, *arguments, **more)


@pytest.mark.parametrize("given", [("-d", "rows.csv"), ("-c", "config.yaml"), ()])
def test_the_run_is_current(run, given):
    before = {name: stamp for name, stamp in stamps("run").items() if name.endswith(".h5")}
    assert run(*given, *STAGES, "eval").err.count("is current") == 6
    assert before.items() <= stamps("run").items()


def test_the_answers_are_the_same(run):
    run("query", "-i", "asked.csv", "-k", 3, "--details", "-o", "now-query.h5")
    run("export", "--all-levels", "-o", "now-export.h5")
    run("encode", "-i", "asked.csv", "-o", "now-encode.h5")
    for name in "query", "export", "encode":
        now = arrays(f"now-{name}.h5")
        for field, then in arrays(f"{name}.h5").items():
            if then.dtype.kind == "f":
                np.testing.assert_allclose(now[field], then, 1e-4, 1e-4, err_msg=field)
            else:
                np.testing.assert_array_equal(now[field], then, field)


def test_the_run_takes_another_level(run):
    before = hs.load("run").nodes(all_levels=True)
    log = run("-d", "rows.csv", "-s", "refine.nodes=[4,3]", "refine").err
    assert "level-2.h5 is current" in log and "level-3: " in log
    np.testing.assert_array_equal(hs.load("run").nodes(2, all_levels=True).x, before.x)
    assert hs.load("run").nodes().level.max() == 3


@pytest.mark.parametrize(("given", "shape"), [("[1,4]", [1, 4]), ("[]", None)])
def test_another_image_shape_needs_no_training(run, given, shape):
    assert hs.load("run").schema.image_shape == [2, 2]
    assert run("-s", f"data.image_shape={given}", *STAGES).err.count("is current") == 5
    assert hs.load("run").schema.image_shape == shape
