"""Rows in sequence are noticed, and held out in whole stretches."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

import hisosom_cli as hs
from hisosom_cli.preprocess.reading.holdout import held_out_rows
from hisosom_cli.preprocess.sequence import is_sequence
from support.sampled import blanked, blobs, sensor_log


def noticed(x):
    return is_sequence(x.shape[0], x.__getitem__)


def test_a_log_is_a_sequence_in_any_units_and_with_gaps_until_it_is_shuffled():
    rng = np.random.default_rng(0)
    x = sensor_log(rng, 3000)
    for rows in x, x * np.logspace(-6, 6, 12), blanked(x, 0.05), csr_array(np.tile(x, 50)):
        assert noticed(rows) and not noticed(rows[rng.permutation(3000)])


def test_sorted_tables_are_not_sequences():
    rng = np.random.default_rng(0)
    x, group = blobs(rng, 15, 3000, 6)
    counted = np.column_stack([np.arange(3000), rng.normal(size=(3000, 2))])
    for rows in x[np.argsort(group)], x[np.argsort(x[:, 0])], counted, np.ones((300, 2)):
        assert not noticed(rows)


def test_whole_stretches_are_held_out_and_stay_so_when_rows_are_appended():
    x = sensor_log(np.random.default_rng(0), 8000)
    before, after = (held_out_rows(rows, "auto", 0, x.__getitem__) for rows in (7000, 8000))
    assert 600 < len(before) <= 700 and np.sum(np.diff(before) > 1) < 10
    assert np.isin(before, after).all()
    shuffled = np.random.default_rng(0).permutation(x)
    assert (held_out_rows(8000, 0.1, 0, shuffled.__getitem__) == held_out_rows(8000, 0.1, 0)).all()


def test_the_held_out_error_of_a_log_is_that_of_later_rows(cli):
    x = sensor_log(np.random.default_rng(0), 16_000, causes=10, memory=0.99)
    np.save("log.npy", x[:8000])
    cli("-d", "log.npy", "-r", "run", "run", "eval", "-o", "eval.json")
    held_out = json.loads(Path("eval.json").read_text())["levels"][-1]
    later = hs.load("run/model.h5").evaluate(x[8000:])["levels"][-1]
    assert held_out["rows"] == "holdout"
    assert held_out["mqe"] == pytest.approx(later["mqe"], rel=0.15)
