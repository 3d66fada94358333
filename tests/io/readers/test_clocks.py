"""Clocks and counters are left out, and real columns stay however the table is sorted."""

import numpy as np
import pandas as pd
import pytest

from hisosom_cli.io.readers import Roles, plan_training
from support.reading import source_of

ROWS = 400
RNG = np.random.default_rng(0)
ARRIVALS = RNG.exponential(500, ROWS).cumsum()
DAYS = pd.date_range("2023-11-20", periods=ROWS).strftime("%Y%m%d").astype(int)


def used(name, values, **roles):
    frame = pd.DataFrame({"v": RNG.normal(size=ROWS), name: values})
    return plan_training(source_of(frame), Roles(**roles)).schema.names


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("when", 1.7e9 + 60 * np.arange(ROWS)),
        ("when", (1.7e9 + ARRIVALS) * 1000),
        ("when", DAYS),
        ("n", 9000 - 5 * np.arange(ROWS)),
        ("created_time", RNG.permutation(1.7e9 + ARRIVALS)),
        ("OrderDate", RNG.integers(44000, 45000, ROWS)),
        ("t", np.arange(ROWS) / 50),
        ("cycles", np.arange(ROWS) % 130 + 1),
    ],
)
def test_a_clock_is_left_out_unless_it_is_asked_for(name, values):
    assert used(name, values) == ["v"]
    assert used(name, values, columns=("v", name)) == ["v", name]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("income", np.sort(RNG.lognormal(10, 1, ROWS)).round()),
        ("age", np.sort(RNG.integers(18, 70, ROWS))),
        ("reaction_time", np.sort(RNG.gamma(4, 0.1, ROWS))),
        ("hours_per_week", np.sort(RNG.integers(10, 60, ROWS))),
        ("revenue", RNG.uniform(1e9, 2e9, ROWS)),
        ("x", np.linspace(0, 1, ROWS)),
        ("x", np.arange(ROWS) % 40),
        ("days_since_update", RNG.integers(0, 90, ROWS)),
    ],
)
def test_a_real_column_stays(name, values):
    assert used(name, values) == ["v", name]
