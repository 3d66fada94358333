"""Anomaly scores: what they rank first, whether `p` means what it says, and what they blame."""

import pickle

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from hisosom_cli.analysis.anomaly import Anomalies
from support.sampled import awkward_tables, blanked, blobs, trained


def skewed(rows, width, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3)) @ np.random.default_rng(0).normal(size=(3, width))
    x += rng.normal(0, 0.3, x.shape)
    x[:, ::3] = np.exp(x[:, ::3] / 2)
    return x


@pytest.fixture(scope="module")
def curve():
    """Rows near a curve in four columns."""
    rng = np.random.default_rng(0)
    t = rng.uniform(-1, 1, 3000)
    x = np.column_stack([t, t**2, t**3, -t]) + rng.normal(0, 0.02, (3000, 4))
    tree, reference, scaled = trained(x, refine__nodes=[])
    return Anomalies(tree, reference), tree, scaled, x


def test_distances_are_those_of_a_loop_over_the_nodes(curve):
    anomalies, _, scaled, x = curve
    rows = anomalies.standard(blanked(scaled(x[:50] * 1.5), 0.2))
    for row, found in zip(rows, anomalies.distances(rows)[0], strict=True):
        known = ~np.isnan(row)
        to_map = min(np.sum((row - n[:-1])[known] ** 2) + n[-1] ** 2 for n in anomalies.nodes)
        scale = anomalies.parts.sum(axis=1) / anomalies.parts[:, known].sum(axis=1)
        np.testing.assert_allclose(found**2, scale * [to_map, np.sum(row[known] ** 2)], rtol=1e-6)


def test_an_odd_combination_of_usual_values_is_found_and_blamed(curve):
    anomalies, _, scaled, _ = curve
    rows = [[0.5, 0.25, 0.125, -0.5], [0.1, 0.6, 0, -0.1], [0.1, 0.6, np.nan, -0.1], [0, 0, -9, 0]]
    score, p, blame = anomalies.score(scaled(np.array([*rows, [np.nan] * 4])))
    assert p[0] > 0.3 and (p[1:4] < 0.002).all() and np.isnan([score[4], p[4]]).all()
    assert np.abs(blame[1:4]).argmax(axis=1).tolist() == [1, 1, 2]
    assert blame[1, 1] > 0 > blame[3, 2] and blame[2, 2] == 0
    np.testing.assert_allclose(np.square(blame).sum(axis=1), [1, 1, 1, 1, 0])


def test_anomalies_that_were_trained_on_still_rank_first():
    rng = np.random.default_rng(0)
    x = blobs(rng, 4, 3000, 6)[0]
    x[:60] = x.mean(axis=0) + 4 * x.std(axis=0) + rng.normal(0, 0.3, (60, 6))  # a tight clump
    x[60:120] = rng.uniform(x[120:].min(axis=0), x[120:].max(axis=0), (60, 6))
    tree, reference, scaled = trained(x, refine__nodes=[])
    for rows in reference, None:
        score, p, _ = Anomalies(tree, rows).score(scaled(x))
        assert roc_auc_score(np.arange(3000) < 120, score) > 0.98
        assert np.isnan(p).all() == (rows is None)


@pytest.mark.parametrize(
    ("width", "rows", "holdout", "own_gaps"),
    [(5, 3000, 0, 0), (5, 6000, 0.4, 0), (30, 2000, 0, 0), (8, 6000, 0, 0.1)],
)
def test_p_is_uniform_on_fresh_rows_whatever_their_gaps(width, rows, holdout, own_gaps):
    x = blanked(skewed(rows, width, 1), own_gaps)
    tree, reference, scaled = trained(x, refine__nodes=[], data__holdout=holdout)
    anomalies, fresh = Anomalies(tree, reference), scaled(skewed(6000, width, 2))
    without_first = np.where(np.arange(width) == 0, np.nan, fresh)
    for asked in fresh, without_first, blanked(fresh, 0.2, 1), blanked(fresh, 0.5, 1):
        p = anomalies.score(asked).p
        p = p[~np.isnan(p)]
        assert 0.005 < np.mean(p < 0.01) < 0.02 and 0.44 < np.mean(p < 0.5) < 0.56


def test_a_row_scores_the_same_alone_in_a_block_and_after_pickling():
    tree, reference, scaled = trained(skewed(400, 14, 0), refine__nodes=[])
    anomalies, rows = Anomalies(tree, reference), blanked(scaled(skewed(60, 14, 1)), 0.2)
    together, copy = anomalies.score(rows), pickle.loads(pickle.dumps(anomalies))
    for i in range(59, -1, -1):
        for alone, among in zip(copy.score(rows[i : i + 1]), together, strict=True):
            np.testing.assert_array_equal(alone[0], among[i])
    assert anomalies.score(rows[:0]).blame.shape == (0, 14)


@pytest.mark.parametrize("name", awkward_tables())
def test_awkward_tables(name):
    x = awkward_tables()[name]
    tree, reference, scaled = trained(x, refine__nodes=[])
    rows = np.vstack([scaled(x), blanked(scaled(x), 0.3), np.full((1, x.shape[1]), 1e140)])
    rows = rows[~np.isnan(rows).all(axis=1)]
    with np.errstate(all="raise", under="ignore"):
        score, p, blame = Anomalies(tree, reference).score(rows)
    assert np.isfinite(blame).all() and score.argmax() == len(rows) - 1
    assert ((p > 0) & (p <= 1)).all()
