"""Probabilities of classes, against the true ones and against nearest neighbours."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_softmax
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier

import hisosom_cli as hs
from hisosom_cli.analysis import classes
from hisosom_cli.errors import InputError
from support.calls import arrays
from support.sampled import awkward_tables, blanked


def customers(rows, seed):
    """A table, and each row's true chance of `left`, which is curved in one column."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=[*"abc"])
    chance = expit(1.5 * table["a"] + table["b"] ** 2 - 2).to_numpy()
    return table.assign(left=np.where(rng.random(rows) < chance, "yes", "no")), chance


def test_the_weights_minimise_the_penalised_log_loss():
    rng = np.random.default_rng(0)
    truth = np.eye(5)[rng.integers(5, size=200)] * rng.uniform(0.5, 2, (200, 1))
    evidence = 20 * rng.normal(size=(4, 200, 5)) + 15 * truth

    def loss(weights):
        logs = log_softmax(np.tensordot(weights, evidence, 1), axis=1)
        return np.square(weights - classes.START).sum() / 2 - (truth * logs).sum()

    wanted = minimize(loss, np.zeros(4)).x
    np.testing.assert_allclose(classes._fit_weights(evidence, truth), wanted, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*no cell is known")
def test_probabilities_are_near_the_true_ones_and_stay_calibrated_with_gaps():
    (table, _), (fresh, chance) = customers(3000, 0), customers(6000, 1)
    model = hs.fit(table, {"data.label": "left"}, jobs=1)
    x, left = fresh[[*"abc"]].to_numpy(), (fresh["left"] == "yes").to_numpy()
    yes = model.classes.tolist().index("yes")
    assert np.abs(model.proba(x)[:, yes] - chance).mean() < 0.06
    for rows in x, blanked(x, 0.3):
        proba = model.proba(rows)
        np.testing.assert_allclose(proba.sum(axis=1), 1)
        for group in np.array_split(np.argsort(proba[:, yes]), 5):
            assert abs(proba[group, yes].mean() - left[group].mean()) < 0.06


def test_the_digits_are_told_apart_better_than_by_any_number_of_neighbours():
    x, y = load_digits(return_X_y=True)
    test = np.arange(len(x)) % 4 == 0
    model = hs.fit(x[~test], labels=y[~test], jobs=1)
    assert model.classes.tolist() == list(range(10))
    rivals = (KNeighborsClassifier(k).fit(x[~test], y[~test]) for k in (1, 5, 15, 50))
    best = min(log_loss(y[test], rival.predict_proba(x[test])) for rival in rivals)
    proba = model.proba(x[test])
    assert log_loss(y[test], proba) < best
    np.testing.assert_array_equal(model.proba(x[test][7:8])[0], proba[7])


def test_a_category_is_filled_with_the_same_probabilities_as_a_label():
    (table, _), (fresh, _) = customers(1000, 0), customers(300, 1)
    labelled = hs.fit(table, {"data.label": "left"}, jobs=1)
    model = hs.fit(table, {"data.categorical": ["left"]}, jobs=1)
    proba, (filled, sd) = labelled.proba(fresh), model.fill(fresh, known="a,b,c")
    np.testing.assert_allclose(sd[:, 3], 1 - proba.max(axis=1), atol=1e-4)
    assert (model.by_name(filled)["left"] == labelled.classes[proba.argmax(axis=1)]).all()
    assert np.isfinite(model.without_rows().fill(fresh, known="a,b,c").sd).all()


def test_the_command_writes_a_column_for_each_class(cli):
    table = customers(300, 0)[0]
    table.loc[:20, "left"] = None
    table.to_csv("t.csv", index=False)
    cli("-d", "t.csv", "-s", "data.label=left", "-r", "run", "run")
    for output in "p.csv", "p.h5":
        cli("-r", "run", "query", "-i", "t.csv", "--proba", "-o", output)
    wanted, stored = hs.load("run/model.h5").proba(table), arrays("p.h5")
    np.testing.assert_allclose(pd.read_csv("p.csv")[["proba_no", "proba_yes"]], wanted, rtol=1e-6)
    np.testing.assert_allclose(stored["proba"], wanted)
    assert stored["classes"].tolist() == [b"no", b"yes"]


def test_a_model_without_labelled_rows_says_what_to_do():
    x = np.random.default_rng(0).normal(size=(500, 2))
    with pytest.raises(InputError, match=r"Train with data\.label"):
        hs.fit(x, jobs=1).proba(x)
    with pytest.raises(InputError, match="without its rows"):
        hs.fit(x, labels=x[:, 0] > 0, jobs=1).without_rows().proba(x)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("name", awkward_tables())
def test_awkward_tables(name, count):
    x = awkward_tables()[name]
    model = hs.fit(x, labels=np.arange(len(x)) % count, jobs=1)
    proba = model.proba(blanked(np.vstack([x, np.full(x.shape[1], 1e30)]), 0.3))
    assert proba.shape == (len(x) + 1, count) and (proba >= 0).all()
    np.testing.assert_allclose(proba.sum(axis=1), 1, rtol=1e-6)
