"""train.start: a map that goes on from night to night."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import hisosom_cli as hs
from support.runs import STAGES, Run, stamps

CENTRES = np.random.default_rng(0).normal(0, 4, (5, 6))
HEADINGS = np.random.default_rng(1).normal(0, 0.08, (5, 6))


def night(number, count=4000, seed=0):
    """Four groups that drift, and from night 6 a fifth that grows. Also which rows are in that."""
    rng, sizes = (
        np.random.default_rng([number, seed]),
        np.array([1, 1, 1, 1, max(0, number - 5) / 10]),
    )
    kind = rng.choice(5, count, p=sizes / sizes.sum())
    x = CENTRES[kind] + number * HEADINGS[kind] + rng.normal(size=(count, 6))
    return x.astype(np.float32), kind == 4


def figures(model, rows):
    return model.evaluate(rows)["levels"]


@pytest.fixture
def run(cli):
    return Run(cli, night(0)[0], "train.start=previous", "cluster.k=4", "data.holdout=0.1")


def test_a_few_more_rows_keep_their_nodes_clusters_and_coordinates(run):
    x, old = night(0)[0], hs.load("run")
    run("encode", "-i", "run.npy", "-o", "y.csv")
    np.save("run.npy", np.vstack([x, night(0, 40, 1)[0]]))
    log, new = run("--overwrite", *STAGES).err, hs.load("run")
    assert f"went on from model {old.id}" in log and "0.0% of the rows changed node" in log
    assert new.id != old.id and new.embedding_id == old.embedding_id
    np.testing.assert_array_equal(new.nodes(1).z, old.nodes(1).z)
    np.testing.assert_array_equal(new.query(x, level=1).node, old.query(x, level=1).node)
    np.testing.assert_array_equal(new.query(x).cluster, old.query(x).cluster)
    assert (new.query(x).node == old.query(x).node).mean() > 0.9
    run("decode", "-i", "y.csv", "-o", "x.csv")
    stages = {stage["name"]: stage for stage in json.loads(run("inspect", "--json").out)["stages"]}
    assert stages["model"]["facts"]["start"]["changed_cluster"] == 0
    before = stamps("run")
    assert run("--overwrite", *STAGES).err.count("is current") == 5
    assert stamps("run") == before


@pytest.mark.filterwarnings("ignore:The rows")
@pytest.mark.parametrize("settings", [{}, {"embed.method": "none", "train.shape": "6x8"}])
def test_after_nights_of_drift_the_map_is_as_good_as_a_fresh_one(settings):
    first = model = hs.fit(night(0)[0], settings | {"cluster.k": 4}, jobs=1)
    for number in range(1, 16):
        model = hs.fit(night(number)[0], settings, start=model, jobs=1)
    fresh, (rows, is_new) = hs.fit(night(15)[0], settings, jobs=1), night(15, seed=1)
    for ours, theirs in zip(figures(model, rows), figures(fresh, rows), strict=True):
        assert ours["mqe"] < 1.05 * theirs["mqe"]
        assert ours["topographic_error"] < theirs["topographic_error"] + 0.08
    assert len(set(model.query(rows[is_new], level=1).node[:, 0])) >= 5
    np.testing.assert_array_equal(model.nodes(1).z, first.nodes(1).z)
    old_groups = [
        np.bincount(m.query(night(n)[0][~night(n)[1]]).cluster)
        for m, n in ((first, 0), (model, 15))
    ]
    assert all(len(sizes) == 4 and sizes.min() > 600 for sizes in old_groups)
    if not settings:  # the new group has a place in the embedding, which is therefore a new one
        assert model.embedding_id != first.embedding_id
        error = model.decode(model.encode(rows[is_new])) - rows[is_new]
        assert np.sqrt(np.mean(error**2)) < 1.5


def test_python_and_the_commands_go_on_alike_whatever_the_jobs(cli):
    old = hs.fit(night(0)[0], {"refine.nodes": [5, 3], "train.nodes": 20})
    old.save("old.h5")
    new = hs.fit(night(9)[0], {"train.start": "old.h5", "refine.nodes": [5, 3]}, jobs=2)
    run = Run(cli, night(9)[0], "train.start=old.h5", "refine.nodes=[5,3]")
    np.testing.assert_array_equal(hs.load("run").nodes().x, new.nodes().x)
    Path("old.h5").unlink()
    assert run(*STAGES).err.count("is current") == 6
    new.save("old.h5")
    assert "train.start was" in run(*STAGES, code=2).err


def test_other_columns_or_sizes_are_refused_with_the_remedy(run):
    assert "train.start to null" in run("-s", "train.nodes=7", "--overwrite", *STAGES, code=2).err
    np.save("run.npy", night(1)[0][:, :5])
    before = stamps("run")
    assert "train afresh without train.start" in run("--overwrite", *STAGES, code=2).err
    assert stamps("run") == before
    run("-s", "train.start=null", "--overwrite", *STAGES)
    assert hs.load("run").levels[0].start is None


def test_a_file_cut_short_replaces_nothing_unless_the_user_says_so(run):
    np.save("run.npy", night(0)[0][:300])
    before = stamps("run")
    assert "--allow-fewer-rows" in run("--overwrite", *STAGES, code=2).err
    assert stamps("run") == before
    run("--overwrite", "--allow-fewer-rows", *STAGES)
    assert hs.load("run").data.rows.source == 300


def test_transforms_and_categories_are_the_earlier_models():
    table = pd.DataFrame(np.exp(night(0, 600)[0] / 3), columns=list("abcdef")).assign(
        kind=["u", "v"] * 300
    )
    settings = {"data.transform": "log1p", "data.categorical": "kind", "train.lattice": "rect"}
    old = hs.fit(table, settings)
    table.loc[::7, "a"] = np.nan
    new = hs.fit(table[50:], {"data.categorical": "kind"}, start=old)
    assert new.transforms.same_as(old.transforms) and not new.levels[0].hexagonal
    assert (new.query(table, level=1).node == old.query(table, level=1).node).mean() > 0.8


def spoilt(x, how):
    x = x.copy()
    x[:, 2] = {"other units": 1000 * x[:, 2], "dead": 0, "shifted": x[:, 2] + 500}[how]
    return x


@pytest.mark.parametrize("how", ["other units", "dead", "shifted"])
def test_a_bad_night_replaces_nothing_and_a_good_one_mends_an_allowed_one(run, how):
    x, before = night(1)[0], stamps("run")
    good = hs.load("run").query(x).cluster
    np.save("run.npy", spoilt(x, how))
    assert "--allow-drift" in run("--overwrite", *STAGES, code=2).err
    assert stamps("run") == before
    with pytest.raises(hs.InputError, match="allow_drift="):
        hs.fit(spoilt(x, how), start=hs.load("run"))
    for stage in STAGES:
        run("--overwrite", "--allow-drift", stage)
    assert np.bincount(hs.load("run").query(spoilt(x, how)).cluster).min() > 300
    np.save("run.npy", x)
    for stage in STAGES:
        run("--overwrite", stage)
    assert (hs.load("run").query(x).cluster == good).mean() > 0.99


@pytest.mark.parametrize("count", [50, 400, 4000])
def test_rows_that_leave_the_data_leave_the_model(count):
    x = night(0, count)[0]
    old = hs.fit(x, {"refine.nodes": [30]})
    new = hs.fit(x[count // 10 :], {"refine.nodes": [30]}, start=old)
    gone = new.transforms.apply(x[: count // 10])
    assert cdist(gone, old.anchors.x).min() < 1e-4
    for held in new.anchors.x, new.reference.x, new.tree.nodes.x:
        assert cdist(gone, held).min() > 1e-3


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_the_embedding_stays_until_most_of_its_rows_have_left(gaps):
    x = night(0)[0]
    x[np.random.default_rng(0).random(x.shape) < gaps] = np.nan
    first = hs.fit(x[:3000])
    later = hs.fit(x[300:3300], start=first)
    assert later.embedding_id == first.embedding_id and len(later.anchors.x) >= 2690
    assert hs.fit(x[2800:], start=later).embedding_id != first.embedding_id


def test_named_columns_are_matched_as_a_querys_are():
    frame = pd.DataFrame(night(0)[0], columns=list("abcdef"))
    old = hs.fit(frame, jobs=1)
    new = hs.fit(frame[list("fedcba")].rename(columns=str.upper), start=old, jobs=1)
    assert new.columns == old.columns
    np.testing.assert_array_equal(new.nodes(1).x, old.nodes(1).x)
