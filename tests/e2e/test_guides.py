"""The commands of the README, the guides and the recipes, as a reader would run them."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from matplotlib.image import imread
from sklearn.metrics import adjusted_rand_score

import hisosom_cli as hs
from support.calls import PROJECT


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(text):
    lines = "".join(blocks(text, "sh")).splitlines()
    calls = [shlex.split(line, comments=True) for line in lines]
    return [words[1:] for words in calls if words and Path(words[0]).name == "hisosom"]


def column(path, name):
    with Path(path).open(newline="") as file:
        return np.array([float(line[name]) for line in csv.DictReader(file)])


def test_the_readmes_commands_run(cli):
    for folder in "data", "configs":
        shutil.copytree(PROJECT / folder, folder)
    calls = commands((PROJECT / "README.md").read_text())
    assert len(calls) >= 5
    printed = [cli(*call).out for call in calls]
    assert Path(printed[0].splitlines()[-1].split()[-1]).read_text().startswith("<!")
    digits, outputs = (
        pd.read_csv("data/digits.csv"),
        [c[c.index("-o") + 1] for c in calls if "-o" in c],
    )
    assert outputs == ["clustered.csv", "shares.csv", "matches.csv", "filled.csv", "overview.png"]
    clustered, matches, filled = map(pd.read_csv, ("clustered.csv", "matches.csv", "filled.csv"))
    pd.testing.assert_frame_equal(
        clustered.iloc[:, 1:66], digits.rename(columns={"label": "input_label"})
    )
    assert adjusted_rand_score(digits.label, clustered.cluster) > 0.65
    assert column("shares.csv", "rows").tolist() == np.bincount(clustered.cluster).tolist()
    assert len(matches) == 5 * len(digits) and matches.p.between(0, 1).all()
    known, hidden = digits.loc[:, "p00":"p37"], digits.loc[:, "p40":"p77"]
    pd.testing.assert_frame_equal(filled[list(known)], known, check_dtype=False)
    error = (filled[list(hidden)] - hidden).to_numpy()
    assert 0 < error.std() < 0.7 * (hidden - hidden.mean()).to_numpy().std()
    assert filled.p44_sd.mean() > 0 and not filled.p33_sd.any()
    assert imread("overview.png").std() > 0.1
    assert "level-3" in {path.stem for path in Path("runs/roll_1m").iterdir()}


def test_every_link_in_the_docs_leads_somewhere():
    for page in (*PROJECT.glob("*.md"), *PROJECT.glob("docs/**/*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            if anchor:
                heads = re.findall(r"^#+ (.+)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in heads], page


def follow(cli, page):
    """Run a page's commands, in a folder with the recipes' configs."""
    shutil.copytree(PROJECT / "configs/recipes", ".", dirs_exist_ok=True)
    return [cli(*command) for command in commands((PROJECT / "docs" / page).read_text())]


def test_the_guide_to_predicting(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 3)), columns=["rooms", "area", "age"])
    table.to_csv("new.csv", index=False)
    table.assign(Churn=np.where(table.age > 0, "Yes", "No")).to_csv("customers.csv", index=False)
    table.assign(price=table.rooms + table.area).to_csv("houses.csv", index=False)
    follow(cli, "predicting.md")
    assert np.mean((column("risk.csv", "proba_Yes") > 0.5) == (table.age > 0)) > 0.95
    assert np.abs(column("prices.csv", "price") - table.rooms - table.area).mean() < 0.1
    assert (column("prices.csv", "price_sd") > 0).all()


def test_the_guides_to_maps_and_clusters(cli):
    for folder in "data", "configs":
        shutil.copytree(PROJECT / folder, folder)
    follow(cli, "reading-a-map.md")
    assert pd.read_csv("clusters.csv").groupby("label").share.max().median() > 0.8
    follow(cli, "clusters.md")
    rows = pd.read_csv("rows.csv")
    assert adjusted_rand_score(pd.read_csv("data/digits.csv").label, rows.cluster) > 0.65
    assert column("shares.csv", "rows").sum() == 1797


def test_the_guide_leads_to_filled_rows(cli):
    Path("new.csv").write_text(blocks((PROJECT / "docs/completion.md").read_text(), "csv")[0])
    follow(cli, "completion.md")
    filled = pd.read_csv("filled.csv")
    assert filled.z[2] == pytest.approx(-0.8, abs=0.05) and filled.z_sd[2] < 0.2
    assert abs(filled.y[0]) < 0.93 and filled.y_sd[0] > 0.3
    x, y, z = (column("completed.csv", name) for name in "xyz")
    assert [abs(y[0]), abs(x[1]), z[2]] == pytest.approx([0.87**0.5, 0.9**0.5, -0.8], abs=0.03)
    assert sorted(column("both.csv", "y")[:2]) == pytest.approx([-0.93, 0.93], abs=0.1)


def test_the_cytometry_recipe_gives_each_files_shares(cli):
    flowio, rng = pytest.importorskip("flowio"), np.random.default_rng(0)
    channels, markers = ["FSC-A", "B-A", "V-A", "R-A", "Y-A"], ["", "CD3", "CD4", "CD8", "CD19"]
    bright = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]])  # helper, killer and B cells
    spill = np.eye(4) + 0.2 * np.eye(4, k=1)
    text = {"spillover": ",".join(["4", *channels[1:], *map(str, spill.ravel())])}
    Path("samples").mkdir()
    for name, counts in ("a", [900, 450, 150]), ("b", [300, 300, 900]):
        cells = bright.repeat(counts, axis=0) * rng.lognormal(8.5, 0.3, (1500, 4))
        cells = np.column_stack(
            [rng.random(1500), (cells + rng.normal(0, 60, cells.shape)) @ spill]
        )
        with Path(f"samples/{name}.fcs").open("wb") as file:
            flowio.create_fcs(file, cells.ravel().tolist(), channels, markers, text)
    follow(cli, "recipes/cytometry.md")
    for name, k in ("shares.csv", 10), ("shares15.csv", 15):
        shares = pd.read_csv(name)
        b_cells = shares[shares.CD19 > 2000].groupby("file").share.sum()
        assert len(shares) == 2 * k and b_cells.tolist() == pytest.approx([0.1, 0.6])
    assert len(column("cells.csv", "cluster")) == 1500


def test_the_customers_recipe_gives_each_segments_churn(cli):
    rng, new = np.random.default_rng(0), np.arange(2000) % 5 == 0
    table = {"tenure": np.where(new, 3, 40) + rng.integers(0, 9, 2000)}
    table |= {
        "contract": np.where(new, "monthly", "yearly"),
        "paper": rng.choice(["Yes", "No"], 2000),
    }
    table["Churn"] = np.where(rng.random(2000) < np.where(new, 0.6, 0.05), "Yes", "No")
    pd.DataFrame(table).to_csv("customers.csv", index=False)
    page = (PROJECT / "docs/recipes/customers.md").read_text()
    Path("names.yaml").write_text(blocks(page, "yaml")[0])
    follow(cli, "recipes/customers.md")
    segments, scored = pd.read_csv("segments.csv"), pd.read_csv("scored.csv")
    assert ((segments["Churn=Yes"] > 0.4) == (segments["contract=monthly"] > 0.5)).all()
    assert scored.proba_Yes[new].mean() == pytest.approx(0.6, abs=0.07)
    assert {"settled", "at risk"} < set(scored.cluster_name)


def test_the_single_cell_recipe_puts_clusters_in_obs(cli):
    anndata, rng = pytest.importorskip("anndata"), np.random.default_rng(0)
    kind = np.arange(900) % 3
    cells = anndata.AnnData(rng.poisson(2, (900, 30)).astype("f4"))
    cells.obsm["X_pca"] = 12 * np.eye(8)[kind] + rng.normal(size=(900, 8))
    cells.write_h5ad("cells.h5ad")
    follow(cli, "recipes/single-cells.md")
    assert adjusted_rand_score(kind, anndata.read_h5ad("placed.h5ad").obs.hisosom_cluster) == 1


def test_the_weather_recipe_finds_seasons_and_persistence(cli):
    netcdf, rng = pytest.importorskip("netCDF4"), np.random.default_rng(0)
    day, lat, lon = np.arange(730), np.linspace(60, 30, 5), np.linspace(-20, 20, 6)
    angle = 2 * np.pi * day[:, None, None] / 365
    fields = (
        np.cos(angle) * (lat[:, None] - 45) + np.sin(angle) * lon + rng.normal(size=(730, 5, 6))
    )
    axes = {"time": (day, "days since 2001-01-01"), "lat": (lat, "degrees_north")}
    axes["lon"] = lon, "degrees_east"
    for path, days in ("fields.nc", slice(None)), ("scenario.nc", np.zeros(730, int)):
        with netcdf.Dataset(path, "w") as file:
            for name, (values, units) in axes.items():
                file.createDimension(name, len(values))
                file.createVariable(name, "f8", name).units = units
                file[name][:] = values
            file.createVariable("msl", "f4", tuple(axes))[:] = 1013 + fields[days]
    follow(cli, "recipes/weather.md")
    days, seasons, steps = map(pd.read_csv, ("days.csv", "seasons.csv", "transitions.csv"))
    assert sorted(set(days.node_1)) == list(range(12)) and len(seasons) == 4 * 12
    assert not seasons.pivot(index="node", columns="season", values="rows").eval("DJF * JJA").any()
    assert steps.share[steps["from"] == steps.to].min() > 0.7
    assert column("scenario.csv", "share")[days.node_1[0]] == 1


def test_the_embeddings_recipe_finds_topics_whatever_the_lengths(cli):
    rng, topic = np.random.default_rng(0), np.arange(2000) % 20
    vectors = rng.normal(size=(20, 48))[topic] + rng.normal(0, 0.4, (2000, 48))
    vectors *= rng.lognormal(0, 1, (2000, 1))
    items = {"id": range(2000), "text": [f"about {t}" for t in topic], "vector": list(vectors)}
    pd.DataFrame(items).to_parquet("embeddings.parquet")
    follow(cli, "recipes/embeddings.md")
    found = pd.read_csv("items.csv")
    assert adjusted_rand_score(found.text, found.cluster) > 0.99
    places = pd.read_csv("places.csv")[["layout0", "layout1"]]
    assert (places.groupby(topic).std().median() < places.std() / 3).all()


def test_the_anomaly_recipe_ranks_and_explains(cli):
    rng = np.random.default_rng(0)
    load = rng.uniform(10, 90, 3000)
    table = pd.DataFrame({"load": load, "rpm": 30 * load, "heat": 20 + load / 2, "amps": load / 9})
    table *= rng.normal(1, 0.02, table.shape)
    table.loc[[7, 2007], :] = [30, 900, 58, 3.3]  # a usual heat, but not at this load
    table[:2000].to_csv("readings.csv", index=False)
    table[2000:].to_csv("today.csv", index=False)
    follow(cli, "anomalies.md")
    for scores in map(pd.read_csv, ("scores.csv", "alerts.csv")):
        assert scores.score.idxmax() == 7 and scores.why[7] == "heat"
        assert 0.003 < np.mean(scores.p < 0.01) < 0.025


def test_the_pick_model_finds_the_view(cli, monkeypatch):
    shutil.copytree(PROJECT / "configs/hands", "configs/hands")
    Path("runs/hands").mkdir(parents=True)
    *making, measuring = commands((PROJECT / "docs/hands.md").read_text())
    for command in making:
        cli(*command)
    cli(*measuring, "-o", "eval.json")
    scores = json.loads(Path("eval.json").read_text())
    rates = np.array([line["correct"] for line in scores["retrieval"]])
    assert scores["levels"][-1]["nodes"] <= 6000
    assert (rates[[0, 4, 9]] >= [0.90, 0.98, 0.99]).all()

    monkeypatch.syspath_prepend(PROJECT / "scripts")
    from hands.marks import Marker

    marker = Marker(hs.load("runs/hands/dense.h5"), pq.read_table("runs/hands/test.parquet"))
    np.testing.assert_allclose(marker.retrieval_rate(10, distinct=True), rates, atol=0.01)
