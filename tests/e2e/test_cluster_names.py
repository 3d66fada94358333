"""`cluster`: the reasons that it prints, and the links and names that a model keeps."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hisosom_cli as hs
from support.runs import STAGES, Run

SIZES = [500, 400, 300, 200]
OWN = np.repeat(range(4), SIZES)
X = (10 * np.eye(4)[OWN] + np.random.default_rng(0).normal(size=(len(OWN), 4))).astype(np.float32)


@pytest.fixture
def run(cli):
    return Run(cli, X, "train.start=previous", "cluster.k=4", "data.holdout=0")


def name(run, text, **options):
    Path("names.yaml").write_text(text)
    return run("cluster", "--names", "names.yaml", **options)


def answers(run):
    run("query", "-i", "run.npy", "-o", "rows.csv")
    return pd.read_csv("rows.csv", dtype={"cluster_name": str})


def test_k_auto_prints_its_reasons(run):
    lines = run("cluster", "-k", "auto").out.splitlines()
    assert lines[0].split() == ["k", "separation", "stability", "modularity", "chosen"]
    assert [line.split()[0] for line in lines if line.endswith("yes")] == ["4"]
    assert run("cluster", "-k", "3").out == ""


def test_clusters_with_one_name_merge_and_can_be_parted_again(run):
    for _ in range(2):  # as a nightly job would repeat it
        name(run, "0: large\n1: no\n3: large\n")
        rows = answers(run)
        assert rows.cluster.tolist() == np.array([0, 1, 2, 0])[OWN].tolist()
        assert rows.cluster_name.tolist() == np.array(["large", "no", "2", "large"])[OWN].tolist()
    run("summary", "-o", "shares.csv", "export", "--rows", "-o", "routes.csv")
    shares = pd.read_csv("shares.csv")
    assert shares.cluster_name.tolist() == ["large", "no", "2"]
    assert shares.rows.tolist() == [700, 400, 300]
    assert pd.read_csv("routes.csv").cluster_name.tolist() == rows.cluster_name.tolist()

    name(run, "0: big")
    assert hs.load("run").cluster_names == ["big", "no", "2", "big"]
    name(run, "3: small")
    assert answers(run).cluster.tolist() == OWN.tolist()


def test_names_outlast_a_warm_start_but_not_other_clusters(run):
    name(run, "0: a\n1: a\n2: b\n3: c")
    np.save("run.npy", X[::-1][:-400])  # the largest group becomes the smallest
    run("--overwrite", *STAGES)
    found = hs.load("run").query(X).cluster_name
    assert found.tolist() == np.array(["a", "a", "b", "c"])[OWN].tolist()
    run("cluster", "-k", "3")
    assert "cluster_name" not in answers(run)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("4: x", "from 0 to 3"),
        ("big: 0", "is no cluster"),
        ("0:", "has no name"),
        ("0: [a]", "name"),
    ],
)
def test_bad_names_are_refused_and_change_nothing(run, text, message):
    before = Path("run/model.h5").read_bytes()
    error = name(run, text, code=2).err
    assert "names.yaml" in error and message in error
    assert Path("run/model.h5").read_bytes() == before


def test_a_model_clusters_alike_before_and_after_it_is_stored(tmp_path):
    rows = np.random.default_rng(1).normal(size=(3000, 3))
    model = hs.fit(rows, jobs=1)
    model.save(tmp_path / "model.h5")
    expected = model.cluster(6).clusters
    for copy in hs.load(tmp_path / "model.h5"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.cluster(6).clusters, expected)
    np.testing.assert_array_equal(hs.fit(rows, {"cluster.k": 6}, jobs=2).clusters, expected)


def test_derived_models_keep_their_clusters_and_names():
    model = hs.fit(X, {"cluster.k": 4}, jobs=1).name_clusters({0: "a", 1: "b", 2: "b"})
    expected = np.array(["a", "b", "b", "3"])[OWN]
    for derived in model.cut_at(1), model.interpolated(2), model.without_rows():
        assert derived.query(X).to_pandas().cluster_name.tolist() == expected.tolist()
        assert derived.cluster(4).query(X).cluster.tolist() == OWN.tolist()
