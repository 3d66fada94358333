"""Transforms, whitening and the moments behind them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hisosom_cli.preprocess.fitting.sample import precision_for
from hisosom_cli.preprocess.fitting.whitening import Covariance
from hisosom_cli.preprocess.moments import ColumnMoments
from hisosom_cli.preprocess.scaling import Transforms
from support.references import cloud
from support.runs import Run

MIXED = cloud(600, 4) @ cloud(4, 4, 1) * (1, 10, 100, 0.1) + (5, -70, 1e3, 0)


def prepared(cli, x, *settings):
    return Run(cli, x, *settings, stages=["graph"]).arrays("data")["train/x"].astype(float)


def test_merged_moments_are_numpys():
    x = cloud(500, 3, holes=0.2).astype(float) + 1e9
    weight, origin = np.random.default_rng(0).random(500), np.full(3, 1e9)
    found = ColumnMoments(x[:1], weight[:1], origin).merge(ColumnMoments(x[1:], weight[1:], origin))
    cells = np.ma.masked_invalid(x - 1e9)
    mean = np.ma.average(cells, 0, weight)
    assert_allclose(found.mean, mean)
    assert_allclose(found.variance, np.ma.average((cells - mean) ** 2, 0, weight))


def test_standard_scaling_gives_each_column_a_variance_of_1(cli):
    wanted = (MIXED - MIXED.mean(axis=0)) / MIXED.std(axis=0)
    assert_allclose(prepared(cli, MIXED, "data.scale=standard"), wanted, atol=1e-3)


def test_whitening_gives_the_identity_and_leaves_flat_directions_flat(cli):
    x = np.column_stack([MIXED, MIXED[:, 0] + MIXED[:, 1], np.full(600, 3.0)])
    variances = np.linalg.eigvalsh(np.cov(prepared(cli, x, "data.scale=whiten").T, bias=True))
    assert_allclose(variances, [0, 0, 1, 1, 1, 1], atol=1e-3)


def test_groups_are_scaled_and_weighted_apart(cli):
    groups = "data.groups={a: {columns: 0-1, scale: whiten, weight: 2}, b: {columns: 2, weight: 3}}"
    x = prepared(cli, MIXED, "data.scale=standard", groups)
    assert_allclose(np.cov(x[:, :2].T, bias=True), 4 * np.eye(2), atol=1e-3)
    assert_allclose(x[:, 2:].std(axis=0), [3, 1], rtol=1e-3)


def test_held_out_rows_do_not_shape_the_scaling(cli):
    x = prepared(cli, MIXED[:40], "data.scale=standard", "data.holdout=0.5")
    assert x.shape == (20, 4)
    assert_allclose([x.mean(axis=0), x.std(axis=0)], [[0] * 4, [1] * 4], atol=1e-3)


def test_whitening_inverts_and_fills_a_gap_by_regression():
    x = (MIXED - MIXED.mean(axis=0)) / MIXED.std(axis=0)
    covariance = Covariance(np.arange(4), x, np.ones(600))
    scaling = Transforms((covariance.whitening(1.0),))
    assert_allclose(scaling.invert(scaling.apply(x)), x, atol=1e-9)
    filled = scaling.invert(scaling.apply(np.where([True, True, True, False], x, np.nan)))
    assert_allclose(filled[:, 3], x[:, :3] @ np.linalg.lstsq(x[:, :3], x[:, 3])[0], atol=1e-9)


@pytest.mark.parametrize(
    ("apart", "size", "dtype"),
    [(10, 1, np.float32), (1e9, 1, np.float64), (0, 1e20, np.float64), (0, 1e-20, np.float64)],
)
def test_float64_is_used_only_where_float32_would_blur(apart, size, dtype):
    x = cloud(200, 3).astype(float) * size + np.repeat([[-apart], [apart]], 100, axis=0)
    assert precision_for(x, np.abs(x).max()) == dtype


@pytest.mark.parametrize("seed", range(10))
def test_moments_of_any_shape_are_numpys_though_the_origin_is_far(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(20, 90), rng.integers(1, 50)
    x, weight = cloud(n, d, seed, holes=0.2).astype(float) + 1e8, rng.random(n)
    x[0], weight[0] = 1e15, 0  # as a held-out row
    found, cells = ColumnMoments(x, weight, np.zeros(d)), np.ma.masked_invalid(x - 1e8)
    mean = np.ma.average(cells, 0, weight)
    assert_allclose(found.mean - 1e8, mean, atol=1e-7)
    assert_allclose(found.variance, np.ma.average((cells - mean) ** 2, 0, weight))
    assert_allclose([found.known, found.reach], [weight @ ~cells.mask, np.nanmax(x, axis=0)])
