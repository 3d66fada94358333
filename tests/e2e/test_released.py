"""What each release stored still opens, is current, and gives the same answers.

tests/released/README.md says how the files were made. They must never be made again.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import hisosom_cli as hs
from hisosom_cli.settings import load, schema
from support.calls import PROJECT, arrays
from support.runs import STAGES, stamps


@pytest.fixture(params=["0.1.0", "0.2.0", "0.2.0-scaled"])
def run(cli, request):
    shutil.copytree(PROJECT / "tests/released" / request.param, ".", dirs_exist_ok=True)
    return lambda *arguments, **more: cli("-r", "run", "-j", 1, *arguments, **more)


@pytest.fixture(params=["as they are", "changed"])
def defaults(request, monkeypatch):
    """A later release may have other defaults, at every stage."""
    validate = schema.Settings.model_validate
    other = {"data": {"cofactor": 9.0}, "graph": {"n_neighbors": 7}, "embed": {"dim": 1}}
    other["train"] = {"lli_neighbors": 5}

    def with_other_defaults(tree):
        settings = validate(tree)
        for name, values in other.items():
            section = getattr(settings, name)
            vars(section).update(
                {key: values[key] for key in values.keys() - section.model_fields_set}
            )
        return settings

    if request.param == "changed":
        monkeypatch.setattr(load.Settings, "model_validate", with_other_defaults)


@pytest.mark.parametrize("given", [("-d", "rows.csv"), ("-c", "config.yaml"), ()])
def test_the_run_is_current(run, given, defaults):
    before = {name: stamp for name, stamp in stamps("run").items() if name.endswith(".h5")}
    for arguments in given, (), ("-c", "config.yaml"), ():
        assert run(*arguments, *STAGES, "eval").err.count("is current") == 6
    assert before.items() <= stamps("run").items()


@pytest.mark.parametrize("setting", ["data.metric=cosine", "graph.n_neighbors=7"])
def test_a_setting_that_the_user_changes_makes_it_stale(run, setting):
    error = run("-c", "config.yaml", "-s", setting, *STAGES, code=2).err
    assert f"{setting.partition('=')[0]} was" in error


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


def test_the_run_goes_on_for_another_night(run):
    before = hs.load("run")
    Path("rows.csv").write_text("".join(Path("rows.csv").read_text().splitlines(True)[:-1]))
    run("-c", "config.yaml", "-s", "train.start=previous", "--overwrite", *STAGES)
    assert hs.load("run").levels[0].start["model"] == before.id


@pytest.mark.parametrize("run", ["0.1.0"], indirect=True)
@pytest.mark.parametrize(("given", "shape"), [("[1,4]", [1, 4]), ("[]", None)])
def test_another_image_shape_needs_no_training(run, given, shape):
    assert hs.load("run").schema.image_shape == [2, 2]
    assert run("-s", f"data.image_shape={given}", *STAGES).err.count("is current") == 5
    assert hs.load("run").schema.image_shape == shape
