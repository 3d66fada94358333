"""From a table to its answers, for every system, against plain NumPy and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.manifold import Isomap

from hisosom_cli.datasets.surfaces import surface
from support.calls import PROJECT
from support.references import blobs, brute_force, cloud, mqe, sheet, squared_distances
from support.runs import STAGES, Run, read_csv, write_csv

PAPER = ("train.polish=false", "train.radius=1")
SYSTEMS = {
    "default": (),
    "rectangular": ("train.lattice=rect",),
    "SOM": ("embed.method=none", *PAPER),
    "ISOSOM": ("train.inverse=nearest", *PAPER),
    "H-ISOSOM": PAPER,
    "online": ("train.algorithm=online", *PAPER),
    "GHSOM": ("train.algorithm=ghsom", "train.tau1=0.2"),
    "a SOM below Isomap": ("refine.embed.method=none",),
    "Isomap below GHSOM": ("train.algorithm=ghsom", "refine.train.algorithm=batch"),
}


def scores_by_numpy(x, every, level, weight=None):
    """Eq. 4 to 6 and the topographic error, from all the exported nodes."""
    seen = every["level"] <= level
    ids = np.flatnonzero(seen & ~np.isin(every["node"], every["parent"][seen]))
    whole = x.shape[1] / (~np.isnan(x)).sum(axis=1)  # unknown cells err as the known ones do
    squared = squared_distances(x, every["x"]) * whole[:, None]
    winner, distance = ids[squared[:, ids].argmin(axis=1)], np.sqrt(squared[:, ids].min(axis=1))
    rivals = (every["parent"] == every["parent"][winner, None]) & (every["node"] != winner[:, None])
    second = np.where(rivals, squared, np.inf).argmin(axis=1)
    torn = np.linalg.norm(every["z"][winner] - every["z"][second], axis=1) > 1.001
    cells = np.ma.masked_invalid(x)
    deviations = (cells - np.ma.average(cells, 0, weight)).filled(0) ** 2
    signal = np.average(deviations, 0, weight).sum() / np.average(~np.isnan(x), 0, weight).mean()
    mean = np.average(distance, weights=weight)
    noise = np.average(distance**2, weights=weight)
    return {
        "level": level,
        "nodes": len(ids),
        "mqe": mean,
        "snr_db": 10 * np.log10(signal / noise),
        "stdqe": np.sqrt(noise - mean**2),
        "topographic_error": np.average(torn, weights=weight),
    }


def assert_scores(line, *arguments):
    wanted = scores_by_numpy(*arguments)
    assert {key: line[key] for key in wanted} == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("system", SYSTEMS)
def test_every_system_trains_and_answers(cli, system):
    x, new = surface("open_box", 1500), surface("open_box", 200, 1)
    run = Run(cli, x, "train.nodes=30", "refine.nodes=9", "data.holdout=0.1", *SYSTEMS[system])
    every, nodes, data = run.export("--all-levels"), run.export(), run.arrays("data")
    assert np.bincount(every["parent"] + 1)[0] <= 30
    assert np.bincount(every["parent"] + 1)[1:].max() <= 9

    lines = run.scores()
    assert [line["rows"] for line in lines] == ["train", "holdout"] * 2
    for line in lines:
        assert_scores(line, x[data[f"{line['rows']}/row"]], every, line["level"])
    assert lines[3]["mqe"] < 0.65 * lines[1]["mqe"] < 0.2

    new[::2, 0] = new[::3, 2] = np.nan
    found, (nearest, distance) = run.answer("query", new, "-k", 5), brute_force(new, nodes["x"], 5)
    assert_allclose(found["distance"], distance, atol=1e-6)
    assert (found["node"] == nodes["node"][nearest]).mean() > 0.98  # a mask leaves some ties
    for line in run.scores("-i", "asked.npy"):
        assert line["mqe"] == pytest.approx(scores_by_numpy(new, every, line["level"])["mqe"], 1e-5)

    whole = surface("open_box", 200, 1)
    back = run.answer("decode", run.answer("encode", whole)["y"])["x"]
    assert np.linalg.norm(back - whole, axis=1).mean() < 0.03
    assert len(run.export("--interpolate", 2)["x"]) > 1.5 * len(nodes["x"])


def test_isomap_keeps_nodes_on_the_roll_where_a_som_cuts_across(cli):
    x, dense, off = surface("roll_c", 4000), surface("roll_c", 20_000, 1), {}
    for system in "SOM", "H-ISOSOM", "ISOSOM":
        run = Run(cli, x, "train.nodes=150", "refine.nodes=[]", *SYSTEMS[system], name=system)
        off[system] = mqe(run.export()["x"], x if system == "ISOSOM" else dense)
    assert off["H-ISOSOM"] < 0.02 < off["SOM"] / 2
    assert off["ISOSOM"] < 1e-6  # its nodes are training rows


def test_the_exact_embedding_is_scikit_learns(cli):
    x = surface("fish_bowl", 600)
    run = Run(cli, x, "embed.landmarks=all", "embed.dim=3", "refine.nodes=[]")
    theirs = Isomap(n_neighbors=10, n_components=3).fit_transform(x.astype(float))
    assert_allclose(pdist(run.export("--embedding")["y"]), pdist(theirs), atol=1e-3)


def test_the_digits_need_no_settings(cli):
    done = cli("-d", PROJECT / "data" / "digits.csv", "-r", "a", *STAGES, "eval")
    header, *_, last = map(str.split, done.out.splitlines())
    line = dict(zip(header, last, strict=True))
    assert (line["level"], line["rows"]) == ("2", "holdout")
    assert int(line["nodes"]) < 1797 / 5
    assert float(line["accuracy"]) > 0.9
    assert "columns used (64)" in done.err


def test_ghsom_stops_by_its_two_thresholds(cli):
    x, settings = sheet(1000), ("train.algorithm=ghsom", "train.tau1=0.6")
    spread = np.linalg.norm(x - x.mean(axis=0), axis=1).mean()
    for tau2 in 0.4, 0.15:
        nodes = Run(cli, x, *settings, f"train.tau2={tau2}", name=f"t{tau2}").arrays("model")
        expanded = np.isin(np.arange(len(nodes["nodes/x"])), nodes["nodes/parent"])
        assert_array_equal(
            expanded, (nodes["nodes/mqe"] > tau2 * spread) & (nodes["nodes/hits"] >= 16)
        )
        assert (nodes["nodes/z"] % 1 == 0).all()
    assert len(nodes["starts"]) > 3


@pytest.mark.parametrize("target", ["refine.target_snr=68", "refine.target_mqe=0.02"])
def test_easy_regions_stop_early(cli, target):
    x = np.vstack([sheet(2000) / 20, sheet(2000, 1) + 100])
    run = Run(cli, x, "train.nodes=2", "refine.nodes=[9,9,9,9,9]", target)
    nodes = run.export()
    easy = nodes["x"][:, 0] < 50
    assert nodes["level"][easy].max() == 2 < nodes["level"][~easy].min()
    assert nodes["level"].max() < 6
    assert run.scores()[-1]["snr_db"] >= 68


def test_min_samples_and_the_budget_bound_a_level(cli):
    x = np.vstack([sheet(1500) / 5, sheet(500, 1)])
    every = Run(cli, x, "train.nodes=16", "refine.nodes=4", "refine.min_samples=60").export(
        "--all-levels"
    )
    root = every["level"] == 1
    assert_array_equal(np.isin(every["node"], every["parent"])[root], every["hits"][root] >= 60)
    shared, even = (
        Run(cli, x, "train.nodes=4", setting, name=setting[7:10]).scores()[-1]
        for setting in ("refine.budget=100", "refine.nodes=25")
    )
    assert 95 <= shared["nodes"] <= 100
    assert shared["snr_db"] > even["snr_db"]


def test_weights_draw_nodes_and_count_in_the_scores(cli):
    x = sheet(1500)
    weight = np.where(x[:, 0] < 1, 30.0, 1.0)
    x[:10], weight[:10] = 1e3, 0
    write_csv("t.csv", a=x[:, 0], b=x[:, 1], w=weight)
    run = Run(cli, "t.csv", "data.weight=w", "train.nodes=30", "refine.nodes=4")
    every = run.export("--all-levels")
    assert "10 rows have weight 0" in run.log
    assert every["x"].max() < 2
    assert (every["x"][:, 0] < 1).mean() > 0.65
    for line in *run.scores(), *run.scores("-i", "t.csv"):
        assert_scores(line, x[10:], every, line["level"], weight[10:])


@pytest.mark.parametrize("system", ["default", "online", "GHSOM"])
def test_rows_train_through_their_known_cells(cli, system):
    x, new = (np.tanh(sheet(n, n) @ cloud(2, 12)) for n in (1500, 300))
    holed = np.where(np.isnan(cloud(*x.shape, 1, holes=0.2)), np.nan, x)
    holed[0] = np.nan
    settings = "train.nodes=16", "refine.nodes=6", *SYSTEMS[system]
    whole, run = Run(cli, x, *settings, name="whole"), Run(cli, holed, *settings)
    assert run.facts("data")["rows"]["train"] == run.export()["hits"].sum() == 1499
    assert mqe(new, run.export()["x"]) < 1.1 * mqe(new, whole.export()["x"])
    assert_scores(run.scores()[-1], holed[1:], run.export("--all-levels"), 2)


def test_a_column_unknown_throughout_a_patch_takes_the_parents_value(cli):
    x = blobs([[0, 0, 3], [50, 50, 9]], 200)
    x[200:, 2] = np.nan
    every = Run(cli, x, "train.nodes=2", "refine.nodes=5").export("--all-levels")
    blind = (every["level"] == 2) & (every["x"][:, 0] > 25)
    assert blind.sum() == 5
    assert_allclose(every["x"][blind, 2], every["x"][every["parent"][blind], 2], atol=1e-5)


def test_ids_and_labels_travel_with_their_rows(cli):
    x, ids = blobs([[0, 0], [50, 0], [0, 50]], 40), [f"bird é{i:03}" for i in range(120)]
    labels = np.repeat(["=1+1", '<b>, "x"', "10"], 40)
    write_csv("t.csv", id=ids, a=x[:, 0], node=x[:, 1], label=labels)
    run = Run(cli, "t.csv", "train.nodes=6", "data.holdout=0.2")
    assert run.scores()[-1]["accuracy"] == 1
    run("query", "-i", "t.csv", "-o", "m.csv", "export", "--rows", "-o", "r.csv")
    matches = read_csv("m.csv")
    assert matches["id"] == read_csv("r.csv")["id"] == ids
    assert matches["label"] == [label.replace("=", "'=") for label in labels]
    assert_allclose(np.float64(matches["x_node"]), x[:, 1], atol=4)
    assert run.answer("query", x)["label"][0, 0] == b"=1+1"
