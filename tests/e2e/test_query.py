"""`query` and `eval` on partial rows, through the command line."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hisosom_cli.cli.main import run_command_line
from hisosom_cli.runs.commands import query
from support.calls import arrays

NAMES = ["u", "v", "p", "q"]
CONFIG = """
data:
  path: train.csv
  holdout: 0
  groups:
    seen: {columns: [u, v], scale: whiten}
    wanted: {columns: [p, q], scale: standard, weight: 0.5}
train: {nodes: 20}
refine: {nodes: [10]}
"""


def sample(count, seed):
    a, b = np.random.default_rng(seed).uniform(-1, 1, (2, count))
    x = np.column_stack([100 + 10 * a, a + b, 1000 * np.sin(2 * a), a * b])
    return x, np.where(b > 0, "up", "down")


def write(path, **columns):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def read(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def named(x, names=NAMES):
    return {name: x[:, NAMES.index(name)] for name in names}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    for name, (x, label) in {"train": sample(1200, 0), "test": sample(80, 1)}.items():
        write(folder / f"{name}.csv", **named(x), label=label)
    (folder / "config.yaml").write_text(CONFIG)
    call = ["-c", folder / "config.yaml", "-r", folder / "a", "graph", "embed", "train", "refine"]
    assert run_command_line([*map(str, call), "export", "-o", str(folder / "nodes.h5")]) == 0
    return folder


@pytest.fixture
def ask(trained, cli, tmp_path):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    return lambda *arguments, **options: cli("--run-dir", "a", *arguments, **options)


def reference(top):
    """The exported nodes, and each test row's best ones by Mahalanobis distance in u and v."""
    nodes, precision = (
        arrays("nodes.h5"),
        np.linalg.inv(np.cov(sample(1200, 0)[0][:, :2].T, ddof=0)),
    )
    distance = cdist(sample(80, 1)[0][:, :2], nodes["x"][:, :2], "mahalanobis", VI=precision)
    return nodes, np.argsort(distance, axis=1)[:, :top], np.sort(distance, axis=1)[:, :top]


def test_every_way_to_set_the_mask_gives_the_nearest_nodes(ask):
    x = sample(80, 1)[0]
    write("some.csv", **named(x, "vu"))
    write("holes.csv", **named(x, "uv"), p=[""] * 80, q=["NA"] * 80)
    nodes, best, distance = reference(3)
    for way in "some.csv", "holes.csv", "test.csv --known seen", "test.csv --known u,v":
        ask("query", "-i", *way.split(), "-k", 3, "-o", "out.h5")
        found = arrays("out.h5")
        np.testing.assert_array_equal(found["node"], nodes["node"][best])
        np.testing.assert_allclose(found["distance"], distance, atol=1e-5)
        np.testing.assert_array_equal(found["label"], nodes["label"][best])
        np.testing.assert_array_equal(found["share"], nodes["share"][best])


def test_a_renamed_column_is_refused_unless_the_mask_is_given(ask):
    x = sample(5, 1)[0]
    write("renamed.csv", **named(x, "uvp"), Q2=x[:, 3])
    assert "Q2" in ask("query", "-i", "renamed.csv", code=2).err
    assert "lacks 'q'" in ask("query", "-i", "renamed.csv", "--known", "wanted", code=2).err
    assert len(ask("query", "-i", "renamed.csv", "--known", "seen").out.splitlines()) == 6


def test_masks_that_cannot_work_are_refused(ask):
    write("half.csv", u=[100, 100], v=[0, ""])
    assert "data row 2 lacks 'v'" in ask("query", "-i", "half.csv", "-o", "out.csv", code=2).err
    assert not Path("out.csv").exists()
    assert "whitened together" in ask("query", "-i", "test.csv", "--known", "u", code=2).err
    assert "'seen', 'wanted'" in ask("query", "-i", "test.csv", "--known", "sen", code=2).err
    assert "every column" in ask("eval", "--known", "seen,wanted", code=2).err
    assert "Add --known" in ask("eval", "--tolerance", 1, code=2).err
    write("some.csv", u=[100], v=[0])
    assert "nothing to compare" in ask("eval", "-i", "some.csv", "--known", "seen", code=2).err


@pytest.mark.parametrize("method", [(), ("--beam", 6), ("--distinct", 50)])
def test_completion_is_in_the_users_units_and_keeps_known_cells(ask, method):
    x = sample(80, 1)[0]
    ask("query", "-i", "test.csv", "--known", "seen", "--complete", *method, "-o", "out.h5")
    found = arrays("out.h5")["completed"]
    np.testing.assert_array_equal(found[:, :2], x[:, :2])
    assert (np.sqrt(np.mean(np.square(found - x), axis=0)) < 0.05 * x.std(axis=0)).all()
    ask("query", "-i", "test.csv", "--known", "seen", "--complete", *method, "-o", "out.csv")
    table = [[float(line[name]) for name in NAMES] for line in read("out.csv")]
    np.testing.assert_array_equal(table, found)


@pytest.mark.parametrize("method", [(), ("--beam", 2), ("--distinct", 1)])
def test_a_row_with_nothing_known_is_reported(ask, method):
    write("rows.csv", id=["007", "=b", "c"], u=[101, "", 99], v=[0, "", 1])
    said = ask("query", "-i", "rows.csv", "--complete", "-k", 2, *method, "-o", "out.csv").err
    assert "in 1 of the rows, which match no node; the first is data row 2" in said
    lines = read("out.csv")
    assert [(line["row"], line["rank"]) for line in lines] == [
        *(("0", "1"), ("0", "2"), ("1", ""), ("2", "1"), ("2", "2"))
    ]
    assert lines[0]["id"] == "007"
    assert {name for name, cell in lines[2].items() if cell} == {"row", "id", "model"}
    write("rows.csv", id=["a"], u=[""], v=[""])
    ask("query", "-i", "rows.csv", "--complete", *method, "-o", "out.h5")
    assert np.isnan(arrays("out.h5")["completed"]).all()


def test_a_match_shows_its_path_place_label_and_example(ask):
    ask("export", "--rows", "-o", "rows.csv", "query", "-i", "test.csv", "-o", "out.csv")
    nodes, (x, label) = arrays("nodes.h5"), sample(1200, 0)
    routed = np.array([int(line["node_2"]) for line in read("rows.csv")])
    metric = np.diag(np.append([0, 0], 0.25 / x[:, 2:].var(axis=0)))
    metric[:2, :2] = np.linalg.inv(np.cov(x[:, :2].T, ddof=0))
    for line in read("out.csv"):
        at = nodes["node"].tolist().index(int(line["node"]))
        assert [line["path_1"], line["path_2"]] == [str(nodes["parent"][at]), line["node"]]
        assert [float(line["z0"]), float(line["z1"])] == pytest.approx(nodes["z"][at])
        own = np.flatnonzero(routed == int(line["node"]))
        apart = cdist(x[own], nodes["x"][[at]], "mahalanobis", VI=metric)[:, 0]
        assert apart[own.tolist().index(int(line["example"]))] == pytest.approx(apart.min(), 1e-3)
        assert float(line["share"]) == pytest.approx(np.mean(label[own] == line["label"]))
        assert float(line["share"]) >= 0.5


def test_answers_depend_on_neither_blocks_nor_threads(ask, monkeypatch):
    call = "query", "-i", "test.csv", "--known", "seen", "--complete", "--distinct", 40, "-k", 3
    ask("-j", 1, *call, "-o", "whole.csv")
    monkeypatch.setattr(query, "BLOCK_VALUES", 600)
    ask("-j", 2, *call, "-o", "blocks.csv")
    assert Path("whole.csv").read_text() == Path("blocks.csv").read_text()


def test_masked_eval_agrees_with_numpy(ask):
    masked = "-i", "test.csv", "--known", "seen"
    ask("query", *masked, "--complete", "-o", "out.h5")
    printed = ask("eval", *masked, "--tolerance", 60, "--top", 5, "-o", "eval.json").out
    assert "completion:" in printed and "retrieval:" in printed
    scores, (x, label) = json.loads(Path("eval.json").read_text()), sample(80, 1)
    nodes, best, _ = reference(5)
    same = nodes["label"].astype(str) == label[:, None]
    for key, guess in (
        ("rms", arrays("out.h5")["completed"]),
        ("best_match_rms", nodes["x"][best[:, 0]]),
    ):
        error = np.sqrt(np.mean(np.square(guess - x)[:, 2:]))
        assert scores["completion"][f"{key}_error"] == pytest.approx(error, 1e-4)
    assert scores["completion"]["accuracy"] == same[range(80), best[:, 0]].mean()
    right = same & (cdist(x[:, 2:], nodes["x"][:, 2:]) <= 60)
    found = np.take_along_axis(right, best, 1).cumsum(axis=1)
    assert 0 < scores["retrieval"][0]["correct"] < scores["retrieval"][4]["correct"]
    for n, line in enumerate(scores["retrieval"]):
        recall = found[:, n] / np.maximum(right.sum(axis=1), 1)
        expected = n + 1, np.mean(found[:, n] > 0), found[:, n].mean() / (n + 1), recall.mean()
        assert tuple(line.values()) == pytest.approx(expected)


def test_eval_reports_accuracy_and_counts_an_unseen_label_as_wrong(ask):
    x, label = sample(80, 1)
    label[:8], label[8:16] = "new", ""
    write("odd.csv", **named(x), label=label)
    ask("query", "-i", "odd.csv", "-o", "out.h5", "eval", "-i", "odd.csv", "-o", "eval.json")
    right = (arrays("out.h5")["label"][:, 0].astype(str) == label)[label != ""]
    assert 0.75 < right.mean() <= 64 / 72
    accuracy = json.loads(Path("eval.json").read_text())["levels"][-1]["accuracy"]
    assert accuracy == pytest.approx(right.mean())


def test_the_beams_recall_rises_to_that_of_the_exact_search(ask):
    recall = []
    for width in 1, 2, 20:
        ask("eval", "-i", "test.csv", "--beam", width, "-o", "eval.json")
        recall.append(json.loads(Path("eval.json").read_text())["beam"]["recall_at_top"])
    assert recall[0] < recall[1] < recall[2] == 1
    ask("query", "-i", "test.csv", "-k", 10, "-o", "exact.h5")
    ask("query", "-i", "test.csv", "--level", 1, "-o", "root.h5")
    nodes = arrays("nodes.h5")
    parents = nodes["parent"][np.searchsorted(nodes["node"], arrays("exact.h5")["node"])]
    assert recall[0] == pytest.approx(np.mean(parents == arrays("root.h5")["node"]))
