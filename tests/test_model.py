"""The Python API: the same results as the commands, from arrays and data frames."""

import pickle
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

import hisosom_cli as hs
from hisosom_cli.estimator import HISOSOM
from support.batch import ENVIRONMENT
from support.calls import PROJECT
from support.runs import Run

SIZES = {"train.nodes": 12, "refine": {"nodes": [5]}}


def sheet(count=900, seed=0):
    u, v = np.random.default_rng(seed).random((2, count))
    return np.column_stack([u, v, np.sin(3 * u), u * v]).astype(np.float32)


def frame(count=900):
    table = pd.DataFrame(sheet(count), columns=list("abcd"))
    return table.assign(label=7 * (table.a > 0.5), note="text")


def test_fit_and_every_answer_equal_the_commands(cli):
    x, asked = sheet(), sheet(60, 1)
    asked[::3, 2] = np.nan
    model = hs.fit(x, SIZES, jobs=2)
    assert not list(Path().iterdir())
    run = Run(cli, x, "train.nodes=12", "refine.nodes=[5]")
    for name, column in run.export().items():
        if name != "columns":
            np.testing.assert_array_equal(getattr(model.nodes(), name), column, name)
    answer = run.answer("query", asked, "-k", 3, "--complete", "--details")
    np.testing.assert_array_equal(model.complete(asked), answer.pop("completed"))
    np.testing.assert_array_equal(model.encode(asked).layout, answer.pop("layout"))
    found = model.query(asked, k=3)
    for name in answer.keys() - {"row", "columns"}:
        np.testing.assert_array_equal(getattr(found, name), answer[name], name)
    coded, place = run.answer("encode", asked), model.encode(asked)
    np.testing.assert_array_equal(place.y, coded["y"])
    np.testing.assert_array_equal(place.z, coded["z"])
    np.testing.assert_array_equal(model.decode(place.y), run.answer("decode", place.y)["x"])
    np.save("asked.npy", asked)
    assert model.evaluate(asked)["levels"] == run.scores("-i", "asked.npy")


def test_models_pass_between_python_and_the_commands(cli):
    x = sheet()
    run, model = Run(cli, x, "train.nodes=12", "refine.nodes=[5]"), hs.fit(x, SIZES)
    model.save("saved.h5")
    wanted = run.answer("query", x)["node"]
    np.testing.assert_array_equal(run.answer("query", x, "--model", "saved.h5")["node"], wanted)
    for other in (
        *map(hs.load, ("run", "run/model.h5", "saved.h5")),
        pickle.loads(pickle.dumps(model)),
    ):
        np.testing.assert_array_equal(other.query(x).node, wanted)
    cli("report", "--model", "saved.h5", "-o", "page.html")
    assert "model" in cli("inspect", "-i", "saved.h5").out


def test_a_frame_is_matched_by_name_and_keeps_its_labels_type(tmp_path):
    table = frame()
    model = hs.fit(table, SIZES)
    assert model.columns == list("abcd")
    found = model.query(table[list("dcba")])
    np.testing.assert_array_equal(found.node, model.query(sheet()).node)
    assert found.label.dtype == np.int64 and (found.label[:, 0] == table.label).mean() > 0.95
    model.save(tmp_path / "m.h5")
    assert hs.load(tmp_path / "m.h5").nodes().label.dtype == np.int64
    assert model.evaluate(table)["levels"][-1]["accuracy"] > 0.95
    filled = model.complete(table[["a", "b"]])
    np.testing.assert_array_equal(filled, model.complete(table, known=["a", "b"]))
    assert np.abs(filled - sheet()).mean() < 0.02


@pytest.mark.parametrize("names", [[False, True], [1.5, 2.0], ["no", "yes"], [2**62, 2**62 + 1]])
def test_labels_beside_an_array_come_back_as_they_were_given(names):
    x = sheet(300)
    labels = np.array(names)[(x[:, 0] > 0.5).astype(int)]
    found = hs.fit(x, SIZES, labels=labels).query(x).label[:, 0]
    assert (found == labels).mean() > 0.9 and type(found.tolist()[0]) is type(names[0])


def test_weights_beside_an_array_equal_a_weight_column():
    x, weight = sheet(), np.random.default_rng(0).integers(0, 4, 900)
    table = pd.DataFrame(x, columns=list("abcd")).assign(w=weight)
    beside, inside = hs.fit(x, SIZES, weights=weight), hs.fit(table, SIZES | {"data.weight": "w"})
    np.testing.assert_array_equal(beside.nodes().x, inside.nodes().x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: hs.fit([[1, "a"], [2, "b"]]), "numbers"),
        (lambda _: hs.fit(np.empty((0, 3))), "rows"),
        (lambda _: hs.fit([[1.0, np.inf], [2, 3]]), "row 1.*infinite"),
        (lambda _: hs.fit(sheet(), {"train.node": 3}), "Did you mean train.nodes"),
        (lambda _: hs.fit(sheet(), {"train.nodes": 0}), "train.nodes is 0"),
        (lambda _: hs.fit(sheet(), {"data.path": "a.csv"}), "for the commands"),
        (lambda _: hs.fit(sheet(), labels=[1, 2]), "2 labels for 900 rows"),
        (lambda _: hs.fit(sheet(), weights=-np.ones(900)), "0 or more"),
        (lambda _: hs.fit(sheet(), jobs=0), "jobs is 0"),
        (lambda _: hs.load("nowhere.h5"), "no such file"),
        (lambda model: model.query(np.ones((2, 7))), "has 7 columns"),
        (lambda model: model.query(sheet(), k=0), "number of matches"),
        (lambda model: model.query(sheet(), level=5), "level= is 5"),
        (lambda model: model.query(sheet(), known="e"), "no column 'e'"),
        (lambda model: model.query(np.full((3, 4), 1e200)), "row 1.*too far"),
        (lambda model: model.decode(np.ones((2, 9))), "shape"),
        (lambda model: model.evaluate(sheet(), tolerance=1), "Add known="),
    ],
)
def test_bad_input_is_refused_without_naming_a_flag(call, message):
    with pytest.raises(hs.InputError, match=message) as caught:
        call(hs.fit(sheet(100), {"train.nodes": 4}))
    assert " -" not in str(caught.value).replace(" -1", "")


SAMPLED = "a weight is not the same as copies of a row to a map that samples its rows"


@parametrize_with_checks(
    [HISOSOM(nodes=6, refine=())],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": SAMPLED for kind in ("dense", "sparse")
    },
)
def test_the_estimator_passes_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_estimator_in_a_pipeline_and_a_grid_search():
    x = sheet(400)
    pipeline = make_pipeline(StandardScaler(), HISOSOM(refine=()))
    search = GridSearchCV(pipeline, {"hisosom__nodes": [4, 30]}, cv=2).fit(x)
    assert search.best_params_ == {"hisosom__nodes": 30}
    assert np.abs(search.inverse_transform(search.transform(x)) - x).mean() < 0.02
    assert len(set(search.predict(x))) > 25


def test_the_examples_in_the_docs_run(cli):
    page, scope = (PROJECT / "docs/python.md").read_text(), {}
    shutil.copytree(PROJECT / "data", "data")
    for example in re.findall(r"```python\n(.+?)```", page, re.DOTALL):
        exec(example, scope)
    assert scope["found"].node.shape == (5000, 3) and len(set(scope["clusters"])) == 5
    assert scope["frame"].groupby("label").cluster.agg(lambda c: c.mode()[0]).nunique() >= 8
    assert scope["figure"]._repr_png_().startswith(b"\x89PNG")
    assert scope["page"]._repr_html_().startswith("<iframe")
    assert not np.isnan(scope["filled"]).any() and len(set(scope["nodes"])) > 16
    for method in re.findall(r"^\| `(\w+)\(", page.split("## The model")[1], re.MULTILINE):
        assert callable(getattr(hs.Model, method))


def test_the_estimator_follows_scikit_learns_conventions():
    table = frame().drop(columns=["label", "note"]).assign(kind=pd.Categorical(["u", "v"] * 450))
    estimator = HISOSOM(12, n_clusters=3, n_jobs=-2, settings={"data.categorical": "kind"})
    clusters = estimator.fit_predict(table, sample_weight=np.ones(900))
    assert set(clusters) == {0, 1, 2} and (clusters == estimator.labels_).all()
    assert estimator.model_.columns == list(table)
    with pytest.raises(ValueError, match="same order"):
        estimator.predict(table[list(table)[::-1]])
    assert len(HISOSOM(5).fit(sparse.csr_array(sheet())).transform(sheet(7))) == 7


def test_a_grid_search_over_the_scale_does_not_pick_by_the_unit():
    for unit in 1e-3, 1e3:
        x = np.random.default_rng(0).random((600, 3)) * [unit, unit / 100, unit / 100]
        search = GridSearchCV(HISOSOM(30, ()), {"scale": ["none", "standard"]}, cv=2).fit(x)
        assert search.best_params_ == {"scale": "standard"}


def test_every_result_becomes_a_frame_with_the_callers_index():
    table = frame(300).drop(columns="note").assign(kind=["u", "v", "v"] * 100)
    table.index = [f"r{n}" for n in range(300)]
    model = hs.fit(table, SIZES | {"cluster.k": 2, "data.categorical": "kind"})
    for result in model.query(table), model.score(table), model.encode(table), model.fill(table):
        assert result.to_pandas().index.equals(table.index)
    matches = model.query(table, k=2).to_pandas()
    assert matches.index.equals(table.index.repeat(2)) and matches.label.dtype == np.int64
    assert matches.cluster.tolist() == model.query(table).cluster.repeat(2).tolist()
    assert model.fill(table).to_pandas().kind.tolist() == table.kind.tolist()
    assert {"y0", "z1", "layout1"} <= set(model.encode(table).to_pandas())
    assert set(model.nodes().to_pandas().kind) == {"u", "v"}
    assert model.summary(table).to_pandas().rows.sum() == 300
    assert model.transitions(table).to_pandas().rows.sum() == 299


def test_gaps_among_labels_and_among_the_values_of_by():
    x, names = sheet(300), pd.array(["p", "q", None] * 100, "string")
    model = hs.fit(x, SIZES, labels=names)
    assert model.data.labels == ["p", "q"]
    assert set(model.summary(x, names).by) == {"p", "q", ""}


def test_results_are_copies_and_odd_arguments_are_refused(cli):
    model = hs.fit(sheet(), SIZES)
    before = pickle.dumps(model.tree.nodes)
    for level in None, 1:
        for name in "node", "parent", "hits", "example", "z", "x", "layout":
            getattr(model.nodes(level, all_levels=True), name)[:] = 7
    assert pickle.dumps(model.tree.nodes) == before and model.nodes().layout.std() > 0
    with pytest.raises(hs.InputError, match="factor is 0"):
        model.interpolated(0)
    Run(cli, sheet(100))
    with pytest.raises(hs.InputError, match="a name that the run there uses"):
        model.save("run/level-1.h5")


def test_no_node_of_a_model_without_rows_is_one_row():
    x = sheet(300)
    model = hs.fit(x, {"train.nodes": 40, "refine.nodes": [20]})
    assert cdist(model.nodes().x, x).min() < 1e-6
    assert cdist(model.without_rows().nodes(all_levels=True).x, x).min() > 1e-4
    with pytest.raises(hs.InputError, match="nothing is left"):
        hs.fit(x[:50]).without_rows()


def test_threads_that_share_a_model_leave_blas_as_it_was():
    model, x = hs.fit(sheet(), SIZES), sheet(200) + np.array([0, 0, 0, np.nan])
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        list(pool.map(lambda method: method(x), [model.fill, model.score] * 8))
        assert threadpool_info() == before


def test_ctrl_c_at_any_moment_is_a_keyboard_interrupt():
    command = sys.executable, PROJECT / "scripts/interrupt.py", "--times", "5"
    done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT)
    assert done.returncode == 0 and "fit: 5 of 5" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_few_rows_get_the_answers_that_they_get_among_many(dtype):
    table = frame().drop(columns="note")
    model = hs.fit(table, {"train.nodes": 12, "refine.nodes": [4], "cluster.k": 2})
    x = table[model.columns].to_numpy(dtype)[:100].copy(order="F")
    x[1, 0] = np.nan
    for known in None, model.columns[1:]:
        few, many = (model.query(rows, 3, known=known) for rows in (x[:2], x))
        for name in "node", "distance", "cluster":
            np.testing.assert_array_equal(getattr(few, name), getattr(many, name)[:2])
    with pytest.warns(UserWarning, match="The rows: the rows lie"):
        model.query(1000 * x[:1])
    with pytest.raises(hs.InputError, match="infinite"):
        model.query(np.inf * x[:1])


def test_each_levels_error_is_that_of_its_nearest_nodes():
    x = np.random.default_rng(0).normal(size=(3000, 12))
    model = hs.fit(x, {"train.nodes": 20, "refine.nodes": [10, 4], "refine.budget": [200, 240]})
    assert model.levels[2].nodes < 100  # so most matches carry over from the level above
    for line in model.evaluate(x)["levels"]:
        nearest = cdist(x, model.nodes(line["level"]).x).min(axis=1)
        assert line["mqe"] == pytest.approx(nearest.mean())


def test_a_small_root_gets_a_small_graph_only_where_rows_fill_many_dimensions():
    def points(x, nodes=16, most="auto"):
        settings = {"graph.max_samples": most, "train.nodes": nodes, "refine.nodes": []}
        return len(hs.fit(x, settings).anchors.x)

    rng = np.random.default_rng(0)
    noise, curved = rng.normal(size=(11_000, 20)), np.sin(rng.random((11_000, 3)) @ np.eye(3, 20))
    assert [points(noise), points(noise, 100), points(noise, 256)] == [2048, 4000, 10_000]
    assert [points(noise, most=3000), points(noise[:5000]), points(curved)] == [3000, 5000, 10_000]


def test_the_graph_follows_the_root_under_overwrite_and_in_a_sweep(cli):
    np.save("x.npy", np.random.default_rng(0).normal(size=(12_000, 20)))
    common = "-d", "x.npy", "-s", "refine.nodes=[]"
    for nodes, wanted in (16, 2048), (60, 2400):
        cli(*common, "-r", "a", "-s", f"train.nodes={nodes}", "--overwrite", "graph", "embed")
        cli("-r", "a", "--overwrite", "train")
        assert len(hs.load("a").anchors.x) == wanted
    cli("-r", "a", "-s", "train.nodes=16", "--overwrite", "train")  # any graph will do
    Path("c.yaml").write_text("sweep: {train.nodes: [16, 60]}")
    cli("-c", "c.yaml", *common, "-r", "s", "sweep")
    models = Path("s").glob("*/model.h5")
    assert sorted(len(hs.load(path).anchors.x) for path in models) == [2048, 2400]


WITHOUT_LINUX = """
import fcntl, os, sys
del os.sched_getaffinity, fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLKW, fcntl.F_OFD_GETLK
def refuse(event, arguments):
    if event == "open" and str(arguments[0]).startswith(("/proc/", "/sys/")):
        raise FileNotFoundError(arguments[0])
sys.addaudithook(refuse)
import numpy as np, hisosom_cli as hs
x = np.random.default_rng(0).random((500, 3))
hs.fit(x, {"cluster.k": 2}).save(sys.argv[1])
print(len(hs.load(sys.argv[1]).query(x).cluster))
"""


def test_the_api_needs_nothing_that_only_linux_has(tmp_path):
    script = "import threadpoolctl, scipy.linalg; from hisosom_cli.streams import workers\n"
    script += "workers._thread_pools()  # threadpoolctl has its own way for each system\n"
    command = [sys.executable, "-c", script + WITHOUT_LINUX, tmp_path / "m.h5"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "500\n", done.stderr
