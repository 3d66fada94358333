"""Every answering command and its `Model` method give the same values and the same warnings."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hisosom_cli as hs
from support.calls import arrays
from support.runs import options

# For each command's words: the method, its arguments, and its results under the file's names.
CALLS = {
    "query -k 3": ("query", {"k": 3}, lambda r: {"node": r.node, "distance": r.distance}),
    "query --level 1": ("query", {"level": 1}, lambda r: {"node": r.node, "cluster": r.cluster}),
    "query -k 2 --beam 2": ("query", {"k": 2, "beam": 2}, lambda r: {"node": r.node}),
    "query -k 2 --distinct 0.2": ("query", {"k": 2, "distinct": 0.2}, lambda r: {"node": r.node}),
    "query --complete": ("complete", {}, lambda r: {"completed": r}),
    "query --score": ("score", {}, lambda r: {"score": r.score, "p": r.p}),
    "query --proba": ("proba", {}, lambda r: {"proba": r}),
    "fill --sd": ("fill", {}, lambda r: {"x": r.x, "sd": r.sd}),
    "fill --sd --level 1": ("fill", {"level": 1}, lambda r: {"x": r.x, "sd": r.sd}),
    "encode": ("encode", {}, lambda r: {"y": r.y, "z": r.z, "layout": r.layout}),
    "summary": ("summary", {}, lambda r: {"rows": r.rows, "share": r.share, "x": r.mean}),
    "summary --per-node --by site": (
        "summary",
        {"by": "site", "per_node": True},
        lambda r: {"node": r.group, "rows": r.rows, "x": r.mean},
    ),
    "summary --transitions": ("transitions", {}, lambda r: {"from": r.before, "rows": r.rows}),
    "eval --top 3": ("evaluate", {"top": 3}, None),
}


def table(count, seed):
    u, v = np.random.default_rng(seed).random((2, count)).round(3)
    return pd.DataFrame({"a": u, "b": v, "c": u * v, "d": u + v, "site": np.where(u > v, "n", "s")})


def with_blank_row(rows):
    rows.loc[4, list("abcd")] = np.nan
    return rows.assign(c=rows.c.mask(rows.index % 3 == 0))


INPUTS = {
    "whole": (lambda rows: rows, 0),
    "with gaps and a blank row": (with_blank_row, 1),
    "in other units": (lambda rows: rows.assign(a=rows.a * 1000), 1),
    "without a column": (lambda rows: rows.drop(columns="d"), None),
}


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    settings = {"train.nodes": 12, "refine.nodes": [4], "cluster.k": 3, "data.columns": "a..d"}
    rows, path = table(800, 0), tmp_path_factory.mktemp("parity") / "m.h5"
    hs.fit(rows, settings, labels=rows.site).save(path)
    return path


def in_python(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call()
    assert all(warning.filename == __file__ for warning in caught)
    return result, [str(warning.message).removeprefix("The rows: ") for warning in caught]


def logged(log):
    return [line.removeprefix("warning: ").removeprefix("t.parquet: ") for line in log.splitlines()]


@pytest.mark.parametrize("known", [None, "a,b"])
@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("words", CALLS)
def test_a_command_and_its_method_agree(cli, model_file, words, kind, known):
    (name, arguments, fields), (change, expected) = CALLS[words], INPUTS[kind]
    (rows := change(table(60, 1))).to_parquet("t.parquet")
    output, given = "o.h5" if fields else "o.json", ["--known", known] if known else []
    log = cli("-q", *words.split(), *given, "--model", model_file, "-i", "t.parquet", "-o", output)
    method = getattr(hs.load(model_file), name)
    result, raised = in_python(lambda: method(rows, known=known, **arguments))
    assert raised == logged(log.err)
    assert len(raised) == (int(not known) if expected is None else expected)
    if fields is None:
        assert result == json.loads(Path(output).read_text())
        return
    written = arrays(output)
    for field, values in fields(result).items():
        np.testing.assert_array_equal(values, written[field], field)


def test_fill_replaces_the_columns_that_are_not_known(cli, model_file):
    table(60, 1).assign(d=9.0).to_csv("t.csv", index=False)
    cli("fill", "--model", model_file, "-i", "t.csv", "--known", "a,b", "--sd", "-o", "o.csv")
    filled = pd.read_csv("o.csv")
    np.testing.assert_allclose(filled.d, filled.a + filled.b, atol=0.05)
    assert (filled.d_sd > 0).all() and not filled.a_sd.any()


def test_training_warns_alike_of_columns_that_are_left_out(cli):
    (rows := table(200, 0).assign(note=[f"about {n}" for n in range(200)])).to_parquet("t.parquet")
    log = cli("-q", "-d", "t.parquet", "-r", "a", *options("data.label=site"), "graph").err
    raised = in_python(lambda: hs.fit(rows, {"data.label": "site"}))[1]
    assert raised == logged(log) and "'note'" in raised[0]
