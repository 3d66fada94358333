"""The Python API: the same results as the commands, from arrays and data frames."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import hisosom_cli as hs
from hisosom_cli.estimator import HISOSOM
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


@parametrize_with_checks([HISOSOM(nodes=6, refine=())])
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
    for example in re.findall(r"```python\n(.+?)```", page, re.DOTALL):
        exec(example, scope)
    assert scope["found"].node.shape == (5000, 3) and len(set(scope["clusters"])) == 5
    assert not np.isnan(scope["filled"]).any() and len(set(scope["nodes"])) > 16
    for method in re.findall(r"`(\w+)\(", page.split("## The model")[1]):
        assert callable(getattr(hs.Model, method))
