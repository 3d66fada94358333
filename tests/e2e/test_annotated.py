"""Results inside the user's AnnData and FCS files, as those formats' own libraries read them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hisosom_cli as hs
from support.runs import STAGES

anndata, flowio = pytest.importorskip("anndata"), pytest.importorskip("flowio")
KIND = np.arange(600) % 3
X = (20 * np.eye(4)[KIND] + np.random.default_rng(0).poisson(3, (600, 4))).astype("f4")


@pytest.fixture(params=[np.asarray, sparse.csr_matrix])
def cells(request):
    obs = {"label": pd.Categorical(np.array(["B", "T", "NK"])[KIND]), "cluster": np.arange(600.0)}
    obs = pd.DataFrame(obs, [f"cell{row}" for row in range(600)])
    var = pd.DataFrame(index=["CD19", "CD3", "CD56", "ACTB"])
    return anndata.AnnData(request.param(X), obs, var, {"by": "us"}, obsm={"X_pca": X[:, :3] / 2})


def test_an_h5ad_comes_back_whole_with_the_results(cli, cells):
    cells.write_h5ad("cells.h5ad")
    cli("-d", "cells.h5ad", "-r", "run", "-s", "cluster.k=3", *STAGES)
    cli("-r", "run", "query", "-i", "cells.h5ad", "--score", "-o", "once.h5ad")
    cli("-r", "run", "query", "-i", "once.h5ad", "--proba", "-o", "twice.h5ad")
    once, twice = map(anndata.read_h5ad, ("once.h5ad", "twice.h5ad"))
    assert type(twice.X) is type(cells.X) and twice.uns["by"] == "us"
    np.testing.assert_array_equal(twice.to_df(), X)
    np.testing.assert_array_equal(twice.obsm["X_pca"], cells.obsm["X_pca"])
    pd.testing.assert_frame_equal(twice.obs[["label", "cluster"]], cells.obs)
    assert "hisosom_p" in once.obs and "hisosom_p" not in twice.obs
    model = hs.load("run")
    assert twice.obs.hisosom_cluster.tolist() == model.query(cells).cluster.tolist()
    assert twice.obs.hisosom_label.tolist() == cells.obs.label.tolist()
    np.testing.assert_allclose(twice.obsm["X_hisosom"], model.encode(cells).layout)


@pytest.mark.parametrize("settings", [{}, {"data.key": "obsm/X_pca"}])
def test_an_anndata_trains_as_its_file_does(cli, cells, settings):
    cells.write_h5ad("cells.h5ad")
    options = [part for key, value in settings.items() for part in ("-s", f"{key}={value}")]
    cli("-d", "cells.h5ad", "-r", "run", "-s", "data.holdout=0", *options, *STAGES)
    model, stored = hs.fit(cells, settings, jobs=1), hs.load("run")
    assert (model.id, model.columns) == (stored.id, stored.columns)
    assert sorted(model.classes) == ["B", "NK", "T"]
    assert model.query(cells).to_pandas().index.equals(cells.obs_names)


def test_an_fcs_file_keeps_its_channels_and_keywords(cli):
    channels, markers = ["B-A", "V-A", "R-A", "Y-A"], ["CD19", "CD3", "CD56", None]
    text = {"spillover": "2,B-A,V-A,1,0.1,0,1", "tube name": "a/b", "p2g": "2"}
    with Path("a.fcs").open("wb") as file:
        flowio.create_fcs(file, X.ravel().tolist(), channels, markers, text)
    Path("names.yaml").write_text("0: lymphocytes")
    cli("-d", "a.fcs", "-r", "run", "-s", "data.compensate=true", *STAGES)
    cli("-r", "run", "cluster", "-k", "3", "--names", "names.yaml")
    for output in "placed.fcs", "placed.csv":
        cli("-r", "run", "query", "-i", "a.fcs", "--details", "-o", output)
    placed, table = flowio.FlowData("placed.fcs"), pd.read_csv("placed.csv")
    events = pd.DataFrame(placed.as_array(preprocess=False), columns=placed.pnn_labels)
    np.testing.assert_array_equal(events[channels], X)
    assert placed.pns_labels[:3] == markers[:3] and text.items() <= placed.text.items()
    assert placed.text["hisosom_cluster_0"] == "lymphocytes"
    for name in "cluster", "node", "layout0":
        np.testing.assert_allclose(events[f"hisosom_{name}"], table[name], rtol=1e-6)


@pytest.mark.parametrize(
    ("more", "remedy"), [((), "one .fcs file"), (("-k", "2"), "write a table")]
)
def test_a_copy_that_cannot_be_made_is_refused(cli, more, remedy):
    np.save("x.npy", X)
    cli("-d", "x.npy", "-r", "run", *STAGES)
    assert remedy in cli("-r", "run", "query", "-i", "x.npy", *more, "-o", "out.fcs", code=2).err
    assert not Path("out.fcs").exists()
