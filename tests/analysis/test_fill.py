"""Filling: the kernels against the textbook's formulas, and the errors and their bars."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_t
from sklearn.datasets import load_wine
from sklearn.impute import KNNImputer

from hisosom_cli.analysis.fill import Filler, conditional, mixtures
from hisosom_cli.analysis.fill.factors import Factors
from support.sampled import awkward_tables, blanked, sensor_log, trained

NU = conditional.FREEDOM


def random_mixtures(rng, width):
    x = rng.normal(size=(300, width)) @ rng.normal(size=(width, width))
    clusters = np.column_stack([rng.integers(k, size=300) for k in (1, 3, 17)])
    return mixtures.Mixtures.from_clusters(
        x + clusters[:, 1:2], clusters, rng.uniform(1, 2, 300)
    ), x


def textbook(parts, row):
    """Each component's share, expected row, conditional scale matrix and Mahalanobis distance."""
    known, out = ~np.isnan(row), []
    for j in range(parts.starts[-1]):
        mean, scale = (
            parts.mean[j // 16, :, j % 16],
            np.linalg.inv(parts.precision[j // 16, ..., j % 16]),
        )
        inner, gap = scale[np.ix_(known, known)], (row - mean)[known]
        slope = np.linalg.solve(inner, scale[known]).T
        log_share = parts.log_weight[j] + np.linalg.slogdet(scale)[1] / 2
        log_share += multivariate_t.logpdf(row[known], mean[known], inner, NU)
        squared = gap @ np.linalg.solve(inner, gap)
        out.append((log_share, mean + slope @ gap, scale - slope @ scale[known], squared))
    log_share, expected, scale, squared = map(np.array, zip(*out, strict=True))
    share = np.concatenate([softmax(part) for part in np.split(log_share, parts.starts[1:-1])])
    return share, expected, scale, squared


@pytest.mark.parametrize(("width", "share"), [(2, 0.4), (7, 0.3), (24, 0.8)])
def test_the_kernels_follow_the_conditional_t_distribution(width, share):
    model, x = random_mixtures(np.random.default_rng(width), width)
    rows = blanked(x[:6], share)
    rows[:, 0], rows[3] = x[:6, 0], np.where(np.isnan(rows[2]), np.nan, x[3])  # a repeated mask
    rows[3, 0] = x[3, 0]
    parts, means, variances = model.parts, [], []
    centres = np.moveaxis(parts.mean, -1, 1).reshape(-1, width)[:21]
    slow, quick = mixtures.zero_sums(21, width), mixtures.zero_sums(21, width)
    for row in rows:
        gaps, (p, expected, scale, squared) = np.isnan(row), textbook(parts, row)
        own = (NU + squared[:, None]) / (NU + sum(~gaps) - 2) * np.einsum("kcc->kc", scale)
        mean, second = (
            np.add.reduceat(p[:, None] * part[:, gaps], parts.starts[:-1])
            for part in (expected, own + expected**2)
        )
        means, variances = [*means, mean], [*variances, second - mean**2]
        p, offset = 2 * p * (p >= conditional.NEGLIGIBLE), expected - centres
        robust = p * (NU + sum(~gaps)) / (NU + squared)
        outer = np.einsum("k,ka,kb->kab", robust, offset, offset) + p[:, None, None] * scale
        for total, part in zip(
            slow, (p, robust, robust[:, None] * offset, np.tril(outer)), strict=True
        ):
            total += part
    conditional.gather(
        parts, rows, np.full(6, 2.0), conditional.allocate_workspace(parts, rows), quick
    )
    wanted = (np.hstack(means), np.hstack(variances), *slow)
    for found, expected in zip((*model.predict(rows), *quick), wanted, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("share", [0.2, 0.8])
def test_factors_follow_the_conditional_gaussian(share):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 4)) @ rng.normal(size=(4, 30)) + rng.normal(size=(40, 30))
    model, row = Factors.fitted(x, x, np.ones(40)), blanked(x[:1], share)[0]
    known, w = ~np.isnan(row), model.loadings * model.noise[:, None]
    covariance, gap = w @ w.T + np.diag(model.noise**2), (row - model.mean)[known]
    inverse = np.linalg.inv(covariance[np.ix_(known, known)])
    slope, widened = covariance[:, known] @ inverse, (1 + gap @ inverse @ gap) / (1 + known.sum())
    mean, variance = model.predict(row[None])
    np.testing.assert_allclose(mean[0], (model.mean + slope @ gap)[~known])
    np.testing.assert_allclose(
        variance[0], widened * np.diag(covariance - slope @ covariance[known])[~known]
    )


def errors(filler, truth, rows):
    """The RMS error of the gaps, and the share of them within the 90% interval."""
    (filled, sd), gaps = filler.fill(rows), np.isnan(rows)
    assert (filled[~gaps] == rows[~gaps]).all() and not sd[~gaps].any() and (sd[gaps] > 0).all()
    error = np.abs(filled - truth)[gaps]
    return np.sqrt(np.mean(error**2)), np.mean(error <= 1.645 * sd[gaps])


def test_a_small_real_table_is_filled_better_than_by_its_neighbours():
    x = load_wine().data
    x, found = (x - x.mean(axis=0)) / x.std(axis=0), []
    for seed in range(3):
        rows = blanked(x, 0.2, seed)
        tree, reference, scaled = trained(rows)
        rival = np.sqrt(np.mean(np.square(KNNImputer().fit_transform(rows) - x)[np.isnan(rows)]))
        found.append((*errors(Filler(tree, reference), scaled(x), scaled(rows)), rival))
    error, coverage, rival = np.mean(found, axis=0)
    assert error < rival and 0.86 < coverage < 0.95


@pytest.fixture(scope="module")
def wave():
    """y is a curve in x, with noise that grows along it."""
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 6, (4000, 2))
    x = np.column_stack([t, np.sin(t[:, 0]) + rng.normal(size=4000) * 0.04 * t[:, 0]])
    tree, reference, scaled = trained(x[:2000])
    return tree, reference, scaled(x[2000:]), t[2000:, 0]


def test_a_curve_is_followed_and_its_bars_widen_with_the_noise(wave):
    tree, reference, truth, t = wave
    filler, rows = Filler(tree, reference), truth * [1, 1, np.nan]
    error, coverage = errors(filler, truth, rows)
    assert error < 1.15 * 0.04 * 12**0.5 and 0.85 < coverage < 0.96
    sd = filler.fill(rows).sd[:, 2]
    assert sd[t > 5].mean() > 2 * sd[t < 1].mean()


@pytest.mark.parametrize(("has_rows", "level"), [(False, None), (True, 1), (True, 2)])
def test_the_nodes_serve_too(wave, has_rows, level):
    tree, reference, truth, _ = wave
    filler = Filler(tree, reference if has_rows else None, level)
    error, coverage = errors(filler, truth, truth * [1, 1, np.nan])
    assert error < 0.25 and coverage > 0.8


def test_the_bars_cover_later_rows_of_a_log_and_rows_between_its_own():
    x = sensor_log(np.random.default_rng(0), 8000, causes=10, memory=0.99)
    x = np.sin(x / 2)  # a curved relation, which near copies reveal and a model does not
    between = np.arange(4000) % 5 == 2
    tree, reference, scaled = trained(x[:4000][~between])
    filler = Filler(tree, reference)
    for truth in scaled(x[4000:]), scaled(x[:4000][between]):
        assert 0.83 < errors(filler, truth, blanked(truth, 0.2))[1] < 0.96


def test_cells_with_one_answer_are_not_spoilt_by_those_with_two():
    x = np.random.default_rng(0).normal(size=(4000, 3))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    x = x[x[:, 2] < 0.8]  # a bowl, of which only the floor has nothing above it
    tree, reference, scaled = trained(x[:3000])
    floor = scaled(x[3000:][x[3000:, 2] < -0.95])
    assert errors(Filler(tree, reference), floor, floor * [1, 1, np.nan])[0] < 0.15


def test_a_wide_table_is_filled_nearly_to_its_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 10)) @ rng.normal(size=(10, 250)) + rng.normal(size=(400, 250))
    tree, reference, scaled = trained(blanked(x[:300], 0.1))
    error, coverage = errors(
        Filler(tree, reference), scaled(x[300:]), blanked(scaled(x[300:]), 0.3)
    )
    assert error < 1.15 and 0.86 < coverage < 0.95


@pytest.mark.parametrize("width", [6, 220])
def test_a_row_is_filled_the_same_alone_and_on_threads(width):
    x = np.random.default_rng(0).normal(size=(150, width)).cumsum(axis=1)
    tree, reference, scaled = trained(blanked(x, 0.2))
    filler, rows = Filler(tree, reference), blanked(scaled(x), 0.2)[:40]
    rows[0], rows[5:9] = np.nan, scaled(x[5:9]) * np.where(np.arange(width) < 2, np.nan, 1)
    together = filler.fill(rows)
    with ThreadPoolExecutor(3) as threads:
        alone = list(threads.map(filler.fill, rows[:, None]))
    np.testing.assert_array_equal(np.concatenate(alone, axis=1), together)
    np.testing.assert_allclose(together.sd[0], np.nanstd(reference.x, axis=0), rtol=1e-4)


@pytest.mark.parametrize("name", awkward_tables())
def test_awkward_tables(name):
    x = awkward_tables()[name]
    tree, reference, scaled = trained(x)
    rows = blanked(np.vstack([scaled(x), np.full((3, x.shape[1]), 1e140)]), 0.3)
    for sample in reference, None:
        with np.errstate(all="raise", under="ignore"):
            filled, sd = Filler(tree, sample).fill(rows)
        assert np.isfinite(filled).all() and np.isfinite(sd).all() and (sd >= 0).all()
        if name == "constant columns":
            assert np.abs(filled[:-3, 2:] - scaled(x)[:, 2:]).max() < 1e-5
