"""What the preparation decides, or refuses, without being told."""

from functools import partial

import flowio
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

import hisosom_cli as hs
from hisosom_cli.datasets.surfaces import SURFACES, surface
from hisosom_cli.errors import InputError
from hisosom_cli.preprocess.facts import Earlier
from hisosom_cli.preprocess.reading.holdout import held_out_rows
from support.preparing import ready
from support.references import blobs, cloud
from support.runs import Run, write_csv

RNG = np.random.default_rng(0)
STAMPS = np.column_stack([1.7e9 + RNG.random((500, 2)) * 1e7, RNG.normal(size=500)])
MIXED = {
    "wine": datasets.load_wine().data,
    "cancer": datasets.load_breast_cancer().data,
    "two timestamps": STAMPS,
    "a geyser": cloud(272, 2) * (1.1, 13.6),
    "one loud column": cloud(500, 11) * ([30] + [1] * 10),
    "price tiers": np.column_stack(
        [RNG.choice([1000, 5000, 9000], 500), RNG.normal(size=(500, 2))]
    ),
    "a long tail": np.column_stack([RNG.lognormal(0, 3, 500), RNG.normal(size=(500, 2))]),
}
ALIKE = {"digits": datasets.load_digits().data, "iris": datasets.load_iris().data}
ALIKE |= {name: surface(name, 500) for name in SURFACES} | {"few": cloud(12, 3)}
ALIKE["far clusters"] = blobs(np.array([[0, 0, 0], [100, 0, 0], [300, 0, 0]]), (100, 30, 70))


def with_cells(x, value, share=0.03):
    return np.where(np.random.default_rng(1).random(x.shape) < share, x.dtype.type(value), x)


@pytest.mark.parametrize("name", MIXED)
def test_mixed_units_are_standardised(name):
    prepare = partial(ready, transform="none")
    found = prepare(MIXED[name])
    assert found.facts.scale == "standard" and "units differ" in found.facts.scale_reason
    assert_array_equal(found.x, prepare(MIXED[name], scale="standard").x)
    assert prepare(sparse.csr_array(MIXED[name])).transforms.same_as(found.transforms)


@pytest.mark.parametrize("outlier", [None, 1e9])
@pytest.mark.parametrize("name", ALIKE)
def test_columns_of_one_unit_are_left_alone(name, outlier):
    x = ALIKE[name].astype(float)
    x[3, -1] = outlier or x[3, -1]
    found = ready(x)
    assert found.facts.scale == "none"
    assert (found.transforms.column_factors == 1).all()


def test_auto_respects_weights_and_leaves_counts_alone():
    x = cloud(300, 4) * (1000, 1000, 1, 1)
    assert ready(x).facts.scale == "standard"
    assert ready(x, groups={"big": {"columns": "0-1", "weight": 1e-3}}).facts.scale == "none"
    assert (
        ready(cloud(300, 4), groups={"a": {"columns": "0-1", "weight": 1e-3}}).facts.scale == "none"
    )
    counts = (RNG.random((300, 400)) < 0.1) * np.geomspace(1, 1e4, 400)
    assert ready(counts).facts.scale == ready(sparse.csr_array(counts)).facts.scale == "none"


def test_the_log_and_the_model_say_what_auto_chose(cli):
    run = Run(cli, MIXED["wine"], "train.nodes=4", "refine.nodes=[]")
    assert "auto chose standard: the units differ" in run.log
    assert hs.load(run.folder).data.scale == "standard"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "code", [-99, -999, -9999, -999.25, -999.9, 9999, 1e20, 9.97e36, 9.96921e36]
)
def test_a_far_code_is_refused_with_a_remedy_that_works(code, dtype):
    x = cloud(400, 4).astype(dtype)
    with pytest.raises(InputError, match=r"data row \d+, column 'c\d'") as error:
        ready(with_cells(x, code))
    remedy = str(error.value).partition("data.missing to [")[2].partition("]")[0]
    for codes in [remedy], [code]:
        assert_array_equal(
            ready(with_cells(x, code), missing=codes).x, ready(with_cells(x, np.nan)).x
        )
    assert not np.isnan(ready(with_cells(x, code), missing=[]).x).any()


def test_codes_are_found_behind_others_and_below_amounts():
    x = cloud(400, 4).astype(float)
    x[5, 0], x[9, 0] = -999, -9999
    with pytest.raises(InputError, match=r"data row 6, .*\[-9999, -999\]"):
        ready(x)
    income = np.exp(cloud(400, 2) + 10)
    with pytest.raises(InputError, match="-9999"):
        ready(with_cells(income, -9999))


def test_nines_among_their_like_are_values():
    x = RNG.integers(-999, 1000, (3000, 3)).astype(float)
    x[0], pixels = (-999, 999, 99), RNG.integers(0, 256, (300, 3)).astype(float)
    pixels[:, 0], pixels[7, 0], pixels[8, 0] = 0, 99, 2
    assert not np.isnan(ready(x).x).any() and not np.isnan(ready(pixels).x).any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_round_outlier_is_no_code(dtype):
    x = cloud(200, 22).astype(dtype)
    x[3] = np.outer([1, -1], 10.0 ** np.arange(2, 13)).ravel()
    assert not np.isnan(ready(x).x).any()


def test_codes_are_unknown_in_queries_too(cli):
    x = cloud(300, 4)
    run = Run(cli, with_cells(x, -9999), "data.missing=[-9999]", "train.nodes=9", "refine.nodes=[]")
    coded, blank = (run.answer("query", with_cells(x, cell, 0.2)) for cell in (-9999, np.nan))
    assert_array_equal(coded["distance"], blank["distance"])


@pytest.mark.parametrize("huge", [1e9, 1e20])
@pytest.mark.parametrize("scale", ["none", "standard"])
def test_huge_values_cost_other_rows_no_precision(huge, scale):
    x = cloud(2000, 4).astype(float) + 50
    x[[0, 5, 70, 900, 1500], [0, 1, 1, 2, 0]] = huge
    found = ready(x, missing=[], scale=scale)
    assert_allclose(found.transforms.invert(found.x), x, rtol=1e-6)


def test_a_column_that_is_constant_but_for_held_out_rows_is_not_stretched():
    x = cloud(200, 2).astype(float)
    x[:, 1] = 0.1
    x[held_out_rows(200, 0.7, 0), 1] = 0.7
    assert ready(x, holdout=0.7, scale="standard").transforms.column_factors[1] == 1


@pytest.mark.parametrize(
    ("labels", "refused"),
    [
        (RNG.normal(size=600), True),
        (RNG.normal(50, 9, 600).round(1), True),
        (RNG.integers(20_000, 90_000, 600), True),
        (np.arange(600) % 200, False),
        (np.arange(600) % 9 / 2, False),
        ([f"item {n}" for n in range(600)], False),
    ],
)
def test_a_measurement_is_no_label(labels, refused):
    frame = pd.DataFrame(cloud(600, 2), columns=["a", "b"]).assign(z=labels)
    if refused:
        with pytest.raises(InputError, match=r"label column 'z'.*completion"):
            ready(frame, label="z")
    else:
        assert len(ready(frame, label="z").facts.labels) == len(set(labels))


def test_spellings_of_whole_numbers_merge_across_shards(cli):
    write_csv("a.csv", x=[1, 2.5, 3], label=["8", "10", "NA"])
    write_csv("b.csv", x=[4, 5.5, 7], label=["8.0", "9", "10"])
    run = Run(cli, "?.csv", stages=["graph"])
    assert run.facts("data")["labels"] == ["8", "9", "10"]
    assert run.arrays("data")["train/label"].tolist() == [0, 2, -1, 0, 1, 2]


@pytest.mark.parametrize(
    ("rows", "share", "held"),
    [
        (16, "auto", 0),
        (344, "auto", 34),
        (16, 0.1, 1),
        (10, 0.99, 9),
        (7, 0.3, 2),
        (10**8, 0.1, 50_000),
    ],
)
def test_how_many_rows_are_held_out(rows, share, held):
    found = held_out_rows(rows, share, 0)
    assert len(found) == len(set(found.tolist())) == held
    assert ((found >= 0) & (found < rows)).all()


@pytest.mark.parametrize(("rows", "least"), [(20_003, 1), (3_000_000, 0.98)])
def test_appended_rows_leave_the_held_out_ones(rows, least):
    before, after = (held_out_rows(count, "auto", 3) for count in (rows, rows + rows // 100))
    assert np.isin(before, after).mean() >= least


def test_filled_cells_stay_in_the_training_range():
    x = np.random.default_rng(0).random((200, 2))
    found = ready(x).transforms.clip(np.array([[-5.0, 5], [0.5, np.nan]]))
    assert_array_equal(found, [[x[:, 0].min(), x[:, 1].max()], [0.5, np.nan]])


def test_the_reference_is_a_sample_of_both_splits():
    x = cloud(300, 3, holes=0.1)
    found = ready(x, holdout=0.2)
    rows, weight, held, numbers = found.reference[:4]
    assert_array_equal(np.sort(numbers[~held]), found.rows.row)
    assert (len(rows), held.sum(), weight.sum()) == (
        found.facts.rows.train + held.sum(),
        60,
        len(rows),
    )
    assert_array_equal(np.sort(rows[~held], axis=0), np.sort(found.rows.x, axis=0))
    large = ready(cloud(30_000, 2), holdout=0.5).reference
    assert (len(large.x), large.held_out.sum()) == (20_000, 10_000)
    assert 400 < large.held_out[:1000].sum() < 600


def test_an_earlier_preparation_is_kept():
    old = pd.DataFrame(MIXED["wine"][:, -3:], columns=list("abc"))
    old = old.assign(kind=["x", "y"] * 89, label=["m", "n"] * 89)
    first = ready(old, categorical="kind")
    new = pd.concat([old, old[:5].assign(c=5000, kind="new", label="a")], ignore_index=True)
    second = ready(new, Earlier(first.facts, first.transforms), categorical="kind")
    assert second.transforms.same_as(first.transforms) and second.transforms.high[2] == 5000
    assert_array_equal(second.x[:178], first.x)
    assert np.isnan(second.x[178:, 3:]).all()
    assert second.facts.labels == ["m", "n", "a"]
    with pytest.raises(InputError, match="needs the columns"):
        ready(new.drop(columns="a"), Earlier(first.facts, first.transforms), categorical="kind")


@pytest.mark.parametrize("code", [-200, -50, 5000])
def test_any_value_that_repeats_far_outside_is_a_likely_code(code):
    x = cloud(400, 3).astype(float) * 3 + 20
    with pytest.raises(InputError, match=rf"data.missing to \[{code}\]"):
        ready(with_cells(x, code))


def test_zeros_and_the_ends_of_short_scales_are_no_codes():
    ready(with_cells(cloud(400, 3) + 1000, 0))
    ready(RNG.choice([1.0, 2, 3, 100], (400, 3)))


def test_a_small_measurement_beside_many_large_ones_is_in_another_unit():
    spreads = np.array([0.4, 1.5, 7, 9, 17, 48, 150, 210, 220, 250, 260, 340, 400])
    assert ready((cloud(900, 13) + 4) * spreads).facts.scale == "standard"


@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
def test_amounts_with_long_tails_are_compressed_in_any_unit(unit):
    kind = np.arange(900) % 3
    x = np.exp(3 * np.eye(3)[kind] + 0.5 * cloud(900, 3)) * unit
    model = hs.fit(x, {"cluster.k": 3})
    assert "amounts" in model.data.compressed
    assert adjusted_rand_score(kind, model.query(x).cluster) > 0.95
    assert (model.query(-x[:5]).node >= 0).all()  # a refund is still a row
    assert ready(x, transform="none").transforms.kinds == ["affine"]


def test_exponential_and_signed_columns_keep_their_tails():
    x = np.column_stack([RNG.exponential(size=4000), RNG.standard_t(2, 4000)])
    assert ready(x).facts.compressed is None


def test_prices_are_no_classes():
    prices = RNG.integers(150, 5000, 20_000) * 100
    with pytest.raises(InputError, match="measurements, not classes"):
        hs.fit(cloud(20_000, 2), labels=prices)


def test_a_column_of_whole_numbers_is_filled_with_those():
    age = RNG.integers(20, 70, 500)
    x = np.column_stack([age, age > 40, age // 20, age / 7]).astype(float)
    filled = hs.fit(x).fill(x + RNG.normal(0, 3, (500, 1)), known="c3").x
    assert (filled[:, :3] % 1 == 0).all() and set(filled[:, 1]) == {0, 1}


@pytest.mark.parametrize("raw", [True, False])
def test_a_cytometers_raw_channels_are_compressed_and_an_empty_one_stays_quiet(cli, raw):
    kind = np.arange(3000) % 3
    markers = np.array([[0.5, 0.5], [4, 0.5], [4, 6]])[kind] + 0.3 * cloud(3000, 2)
    dyes = np.column_stack([markers, 0.1 * cloud(3000, 1, 1)])
    x = np.column_stack([6e4 + 9e3 * cloud(3000, 2, 2), 150 * np.sinh(dyes) if raw else dyes])
    with open("cells.fcs", "wb") as file:  # noqa: PTH123
        flowio.create_fcs(file, x.ravel().tolist(), ["FSC-A", "SSC-A", "FL1-A", "FL2-A", "FL3-A"])
    log = cli("-d", "cells.fcs", "-r", "a", "-s", "cluster.k=3", "run").err
    assert ("raw channels" in log) == raw
    if raw:
        model = hs.load("a")
        assert model.data.scale == "none"
        assert len(set(zip(kind, model.query(x).cluster, strict=True))) == 3
