"""Anomaly scores: what they rank first, whether `p` means what it says, and what they blame."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

import hisosom_cli as hs
from hisosom_cli.analysis.anomaly import Anomalies, AnomalyDistances
from hisosom_cli.analysis.gaussian import impute
from support.sampled import awkward_tables, blanked, blobs, sensor_log, trained

# Strange and empty rows are warned of, which other tests check.
pytestmark = pytest.mark.filterwarnings("ignore:The rows")


def fit(x, **settings):
    settings = {key.replace("__", "."): value for key, value in settings.items()}
    return hs.fit(x, {"refine.nodes": []} | settings, jobs=1)


def skewed(rows, width, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3)) @ np.random.default_rng(0).normal(size=(3, width))
    x += rng.normal(0, 0.3, x.shape)
    x[:, ::3] = np.exp(x[:, ::3] / 2)
    return x


def linked(rng, rows, width, noise):
    """Readings that follow three hidden causes."""
    x = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, width))
    return x + rng.normal(0, noise, x.shape)


def is_uniform(p):
    return 0.005 < np.mean(p < 0.01) < 0.02 and 0.44 < np.mean(p < 0.5) < 0.56


def test_gaps_get_the_conditional_mean_of_a_gaussian():
    rng = np.random.default_rng(0)
    covariance = np.cov(rng.normal(size=(6, 30)))
    rows = blanked(rng.normal(size=(20, 6)), 0.4)
    for row, found in zip(rows, impute(rows, np.linalg.inv(covariance)), strict=True):
        known = ~np.isnan(row)
        wanted = covariance[:, known] @ np.linalg.solve(covariance[known][:, known], row[known])
        np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_distances_are_those_of_a_full_search():
    x, rows = skewed(300, 5, 0), skewed(40, 5, 1)
    fitted = AnomalyDistances(x, 7)
    points, standard = fitted.standardise(x), fitted.standardise(rows)
    local = np.sort(cdist(standard, points, "mahalanobis", VI=fitted.precision))[:, :3]
    broad = np.sort(cdist(standard, points[fitted.core]))[:, :9]
    wanted = local.mean(axis=1), broad.mean(axis=1)
    np.testing.assert_allclose(fitted.measure(rows).distances, wanted, rtol=1e-4)


def test_an_odd_combination_of_usual_values_is_found_and_blamed():
    rng = np.random.default_rng(0)
    t = rng.uniform(-1, 1, 3000)
    model = fit(np.column_stack([t, t**2, t**3, -t]) + rng.normal(0, 0.02, (3000, 4)))
    rows = [[0.5, 0.25, 0.125, -0.5], [0.1, 0.6, 0, -0.1], [0.1, 0.6, np.nan, -0.1], [0, 0, -9, 0]]
    with pytest.warns(UserWarning, match="no cell is known"):
        score, p, why = model.score(np.array([*rows, [np.nan] * 4]))
    assert p[0] > 0.3 and (p[1:4] < 0.002).all() and np.isnan([score[4], p[4]]).all()
    assert why[1:].tolist() == ["c1", "c1", "c2", ""]


def test_rows_between_groups_are_found():
    rng = np.random.default_rng(0)
    x = rng.normal(0, 0.5, (1000, 4))
    x[:, 0] += rng.choice([-10, 10], 1000)
    x[:100, :2] = rng.normal([0, 12], 2, (100, 2))  # a small, loose group far from the others
    assert (fit(x).score(rng.normal(0, 0.5, (10, 4))).p < 0.01).all()


@pytest.mark.parametrize("distant_share", [0, 0.03])
def test_a_reading_that_breaks_its_relation_is_found_and_blamed(distant_share):
    rng = np.random.default_rng(0)
    x = linked(rng, 1050, 12, 0.05)
    x[50:][rng.random(1000) < distant_share] += 15
    x[np.arange(50), np.arange(50) % 12] += 20 * 0.05
    model = fit(x[50:])
    _, p, why = model.score(x[:50])
    assert (p < 0.01).all() and why.tolist() == [model.columns[i % 12] for i in range(50)]


@pytest.mark.parametrize("scale", ["none", "standard", "whiten"])
@pytest.mark.parametrize("value", [1, 0.05, 1e-9])
def test_a_flag_that_was_never_set_is_found_in_any_unit(scale, value):
    x = np.random.default_rng(0).normal([60, 1500, 50, 0], [5, 80, 6, 0], (540, 4))
    x[:20, 3] = value
    _, p, why = fit(x[40:], data__scale=scale).score(x[:40])
    assert (p[:20] < 0.01).all() and set(why[:20]) == {"c3"} and np.median(p[20:]) > 0.2


def test_a_category_that_was_never_seen_is_found_unless_it_is_masked():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(520, 3)), columns=[*"abc"])
    table["site"] = [*["west"] * 20, *rng.choice(["north", "south", "east"], 500)]
    model = fit(table[20:], data__categorical=["site"])
    with pytest.warns(UserWarning, match="did not see"):
        (_, p, why), masked = model.score(table[:20]), model.score(table[:20], known="a,b,c")
    assert (p < 0.01).all() and set(why) == {"site"} and np.median(masked.p) > 0.2


@pytest.mark.parametrize("width", [60, 700])
def test_what_the_principal_axes_miss_is_found_and_blamed(width, tmp_path):
    rng = np.random.default_rng(0)
    x, columns = linked(rng, 840, width, 0.3), rng.integers(width, size=40)
    x[np.arange(40), columns] += 10 * x.std()
    fit(x[40:], data__reduce=3).save(tmp_path / "model.h5")
    model = hs.load(tmp_path / "model.h5")
    _, p, why = model.score(x[:40])
    assert (p < 0.01).all() and why.tolist() == [model.columns[c] for c in columns]
    assert np.isfinite(model.without_rows().score(x[:40]).score).all()


def test_anomalies_that_were_trained_on_still_rank_first():
    rng = np.random.default_rng(0)
    x = blobs(rng, 4, 3000, 6)[0]
    x[:60] = x.mean(axis=0) + 4 * x.std(axis=0) + rng.normal(0, 0.3, (60, 6))  # a tight clump
    x[60:120] = rng.uniform(x[120:].min(axis=0), x[120:].max(axis=0), (60, 6))
    model = fit(x)
    for each in model, model.without_rows():
        score, p, _ = each.score(x)
        assert roc_auc_score(np.arange(3000) < 120, score) > 0.98
        assert np.isnan(p).all() == (each is not model)


@pytest.mark.parametrize(
    ("width", "rows", "holdout", "own_gaps"),
    [(5, 3000, 0, 0), (5, 6000, 0.4, 0), (30, 2000, 0, 0), (8, 6000, 0, 0.1)],
)
def test_p_is_uniform_on_fresh_rows_whatever_their_gaps(width, rows, holdout, own_gaps):
    model = fit(blanked(skewed(rows, width, 1), own_gaps), data__holdout=holdout)
    fresh = skewed(6000, width, 2)
    without_first = np.where(np.arange(width) == 0, np.nan, fresh)
    for asked in fresh, without_first, blanked(fresh, 0.2, 1), blanked(fresh, 0.5, 1):
        p = model.score(asked).p
        assert is_uniform(p[~np.isnan(p)])


@pytest.mark.parametrize(
    ("rows", "width", "settings"),
    [
        (2000, 384, {"data__metric": "cosine"}),
        (600, 100, {"data__scale": "whiten"}),
        (1500, 100, {"data__reduce": 10}),
        (1500, 600, {"data__reduce": 10, "data__metric": "cosine"}),
    ],
)
def test_p_is_uniform_under_every_transform_and_for_the_training_rows(rows, width, settings):
    rng = np.random.default_rng(0)
    shape = rows + 3000, width
    x = csr_array(rng.poisson(0.05, shape) * 1.0) if width > 500 else rng.normal(size=shape)
    model = fit(x[:rows], **settings)
    assert is_uniform(model.score(x[rows:]).p) and is_uniform(model.score(x[:rows]).p)


def test_p_holds_for_the_later_running_of_a_machine():
    alarms = []
    for seed in range(3):
        x = sensor_log(np.random.default_rng(seed), 14_000)
        alarms.append(np.mean(fit(x[:4000]).score(x[4000:]).p < 0.01))
    assert 0.004 < np.mean(alarms) < 0.025


def test_a_row_scores_the_same_alone_and_in_a_block():
    tree, reference, scaled = trained(skewed(400, 14, 0), refine__nodes=[])
    rows = blanked(scaled(np.vstack([skewed(40, 14, 1), skewed(400, 14, 0)[:20]])), 0.2)
    together, fresh = Anomalies(tree, reference).score(rows), Anomalies(tree, reference)
    for i in range(59, -1, -1):
        for alone, among in zip(fresh.score(rows[i : i + 1]), together, strict=True):
            np.testing.assert_array_equal(alone[0], among[i])
    assert fresh.score(rows[:0]).blame.shape == (0, 14)


@pytest.mark.parametrize("name", [*awkward_tables(), "one row"])
def test_awkward_tables(name):
    x = awkward_tables().get(name, np.ones((1, 3)))
    tree, reference, scaled = trained(x, refine__nodes=[])
    rows = np.vstack([scaled(x), blanked(scaled(x), 0.3), np.full((1, x.shape[1]), 1e140)])
    rows = rows[~np.isnan(rows).all(axis=1)]
    with np.errstate(all="raise", under="ignore"):
        score, p, blame = Anomalies(tree, reference).score(rows)
    assert np.isfinite(blame).all() and score.argmax() == len(rows) - 1
    assert ((p > 0) & (p <= 1)).all()
