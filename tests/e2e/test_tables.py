"""The commands that finish a job: cluster, summary, query --keep and --score, and fill."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import hisosom_cli as hs
from hisosom_cli.io import atomic
from support.runs import STAGES, Run, stamps

COLUMNS = list("abcd")
CENTRES = np.array([[0, 0, 0, 0], [9, 0, 0, 9], [0, 9, 9, 0]])


def blobs(count=900, seed=0):
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, count, p=[0.5, 0.3, 0.2])
    x = CENTRES[kind] + rng.normal(size=(count, 4))
    x[:, 1] += x[:, 0] - CENTRES[kind, 0]
    table = pd.DataFrame(x.round(3), columns=COLUMNS)
    days = pd.date_range("2001-01-01", periods=count).strftime("%Y-%m-%d")
    return table.assign(id=days, site=rng.choice(["=north", "007", "south"], count), kind=kind)


def read(path):
    return pd.read_csv(path, dtype={"site": str})


@pytest.fixture
def run(cli):
    table = blobs()
    table[:600].to_csv("one.csv", index=False)
    table[600:].to_csv("two.csv", index=False)
    settings = "data.columns=a..d", "data.holdout=0.2", "train.nodes=20", "refine.nodes=[4]"
    return Run(cli, "???.csv", *settings, "cluster.k=3")


def test_a_row_has_the_same_cluster_wherever_it_is_asked_for(run):
    run("export", "--rows", "-o", "rows.csv", "export", "--level", 1, "-o", "root.csv")
    run("query", "-i", "one.csv", "-i", "two.csv", "-o", "matches.csv")
    rows, model = read("rows.csv"), hs.load("run")
    np.testing.assert_array_equal(rows.cluster, blobs().kind)  # numbered by size
    np.testing.assert_array_equal(rows.cluster, read("matches.csv").cluster)
    np.testing.assert_array_equal(rows.cluster, read("root.csv").cluster[rows.node_1])
    np.testing.assert_array_equal(rows.cluster, model.query(blobs()).cluster)
    assert set(rows.model) == set(read("matches.csv").model) == {model.id}


def test_clusters_change_without_training_and_are_remembered(run):
    before, first = stamps("run"), hs.load("run").id
    assert "clusters: 2" in run("cluster", "-k", 2).err
    changed = {name for name, stamp in stamps("run").items() if before.get(name) != stamp}
    assert changed == {"model.h5", "model.previous.h5", "hisosom-run.yaml"}
    before = stamps("run")
    run(*STAGES, "cluster")
    assert stamps("run") == before
    assert hs.load("run").clusters.max() == 1 and hs.load("run").id != first
    run("cluster", "-k", "auto", "--model", "run/model.h5", "-o", "other.h5")
    np.testing.assert_array_equal(hs.load("other.h5").clusters, hs.load("run").cluster(3).clusters)
    assert "cluster.k" in run("cluster", "-k", "few", code=2).err


@pytest.mark.parametrize("given", [(), ("-i", "one.csv", "-i", "two.csv")])
@pytest.mark.parametrize("by", [None, "file", "site", "kind", "month", "season"])
def test_a_summary_is_what_pandas_gives(run, given, by):
    run("summary", *given, *["--by", by] * bool(by), "-o", "summary.parquet")
    table = blobs().assign(cluster=lambda t: t.kind, all=0)
    table["file"] = np.where(table.index < 600, "one.csv", "two.csv")
    table["month"] = pd.to_datetime(table.id).dt.month
    table["season"] = np.array(["DJF", "MAM", "JJA", "SON"])[table.month % 12 // 3]
    found = pd.read_parquet("summary.parquet").assign(all=0)
    assert len(found) == 3 * table[by or "all"].nunique()
    found, groups = found[found.rows > 0], table.groupby([by or "all", "cluster"])
    found = found.set_index([by or "all", "cluster"]).sort_index()
    assert found.rows.to_dict() == groups.size().to_dict()
    np.testing.assert_allclose(found.share, groups.size() / groups.size().groupby(level=0).sum())
    np.testing.assert_allclose(found[COLUMNS], groups[COLUMNS].mean(), atol=1e-5)


def test_python_summarises_frames_and_arrays_as_the_command_does(run):
    run("summary", "--by", "site", "--per-node", "-o", "summary.parquet")
    wanted, model, table = pd.read_parquet("summary.parquet"), hs.load("run"), blobs()
    for rows, by in (table, "site"), (table[COLUMNS].to_numpy(), table.site):
        found = model.summary(rows, by, per_node=True)
        assert found.by.tolist() == wanted.site.tolist()
        np.testing.assert_array_equal(found.rows, wanted.rows)
        np.testing.assert_allclose(found.mean, wanted[COLUMNS])


def test_transitions_run_across_blocks_and_files(run, monkeypatch):
    monkeypatch.setattr("hisosom_cli.analysis.validation.rows_at_a_time", lambda _: 64)
    run("summary", "-i", "one.csv", "-i", "two.csv", "--transitions", "-o", "steps.csv")
    kind = blobs().kind.to_numpy()
    wanted = pd.crosstab(kind[:-1], kind[1:])
    np.testing.assert_array_equal(read("steps.csv").rows, wanted.to_numpy().ravel())
    np.testing.assert_allclose(read("steps.csv").groupby("from").share.sum(), 1)
    np.testing.assert_array_equal(hs.load("run").transitions(blobs()).rows, read("steps.csv").rows)
    log = run("summary", "-i", "two.csv", "-i", "one.csv", "--transitions", code=2).err
    assert "time order" in log and "2001-01-01" in log


def test_a_summary_without_the_training_files(run):
    Path("one.csv").unlink()
    Path("two.csv").unlink()
    assert "JJA" in run("summary", "--by", "season").out
    assert "not at hand" in run("summary", "--by", "site", code=2).err


def test_kept_columns_come_through_as_they_were(run):
    run("query", "-i", "one.csv", "-i", "two.csv", "-k", 2, "--keep", "site,a", "-o", "m.parquet")
    found, table = pd.read_parquet("m.parquet"), blobs()
    assert found.site.tolist() == table.site.repeat(2).tolist()
    assert found.a.tolist() == table.a.repeat(2).tolist() and "b" not in found
    assert found.file.tolist() == ["one.csv"] * 1200 + ["two.csv"] * 600
    run("query", "-i", "one.csv", "--keep", "all", "-o", "m.h5")
    with h5py.File("m.h5") as file:
        assert file["kept/kind"][:].tolist() == table.kind[:600].tolist()
        assert file.attrs["model"] == hs.load("run").id
    assert "no column 'sight'" in run("query", "-i", "one.csv", "--keep", "sight", code=2).err


def test_scores_name_the_strange_row_and_column(run):
    table = blobs(200, 1)
    table.loc[5, "c"] = -20
    table.loc[6, COLUMNS] = np.nan
    table.to_csv("new.csv", index=False)
    run("query", "-i", "new.csv", "--score", "-o", "s.csv")
    found = read("s.csv")
    assert found.score.idxmax() == 5 and found.why[5] == "c" and found.p[5] < 0.01
    assert found.loc[6, ["score", "p", "why"]].isna().all()
    np.testing.assert_allclose(hs.load("run").score(table).p, found.p)


def test_a_query_warns_of_another_unit_and_of_a_lost_column(run):
    table = blobs(200, 1)
    table.to_csv("same.csv", index=False)
    table.assign(d=table.d * 1000).to_csv("grams.csv", index=False)
    table.drop(columns="c").to_csv("short.csv", index=False)
    assert run("-q", "query", "-i", "same.csv").err == ""
    assert "times as far" in run("-q", "query", "-i", "grams.csv").err
    assert "there is no 'c'" in run("-q", "query", "-i", "short.csv").err
    with pytest.warns(UserWarning, match="times as far"):
        hs.load("run").query(read("grams.csv"))


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_fill_returns_the_users_table(run, ending):
    truth = blobs(300, 1)
    table = truth.assign(b=truth.b.mask(truth.index % 3 == 0))
    getattr(table, f"to_{ending}")(f"gaps.{ending}", index=False)
    run("fill", "-i", f"gaps.{ending}", "--sd", "-o", "filled.parquet")
    found, gaps = pd.read_parquet("filled.parquet"), table.b.isna()
    assert list(found) == [*table, "a_sd", "b_sd", "c_sd", "d_sd"]
    pd.testing.assert_frame_equal(found[list(table)][~gaps], table[~gaps], check_dtype=False)
    assert (found.b_sd > 0).equals(gaps) and not found.a_sd.any()
    assert np.sqrt(np.mean((found.b - truth.b)[gaps] ** 2)) < 1.2
    np.testing.assert_allclose(hs.load("run").fill(table).x, found[COLUMNS])


def test_eval_gives_each_hidden_columns_error_and_coverage(run):
    run("eval", "--known", "a,c", "-o", "eval.json")
    columns = json.loads(Path("eval.json").read_text())["columns"]
    assert [line["column"] for line in columns] == ["b", "d"]
    assert all(0.8 < line["rms_error"] < 1.4 and line["coverage_90"] > 0.8 for line in columns)


def test_eval_samples_very_many_training_rows_and_says_so(run, monkeypatch):
    monkeypatch.setattr("hisosom_cli.runs.commands.evaluate.SAMPLE_ROWS", 200)
    assert "a fixed sample of 200 of the 720" in run("eval").err
    sampled, whole = run.scores()[0], run.scores("--all-rows")[0]
    assert sampled.pop("sample") == 200 and sampled.keys() == whole.keys()
    assert sampled["mqe"] != whole["mqe"] == pytest.approx(sampled["mqe"], rel=0.1)


@pytest.mark.parametrize("ending", ["csv", "parquet", "h5"])
def test_decode_refuses_another_models_coordinates(cli, run, ending):
    run("encode", "-i", "one.csv", "-o", f"y.{ending}", "export", "--without-rows", "-o", "m.h5")
    run("decode", "-i", f"y.{ending}", "-o", "x.csv")
    cli("decode", "--model", "m.h5", "-i", f"y.{ending}", "-o", "x.csv")
    coded = hs.load("run").encode(blobs())
    run("-s", "seed=1", "--overwrite", *STAGES)
    assert "belong to the embedding" in run("decode", "-i", f"y.{ending}", code=2).err
    with pytest.raises(hs.InputError, match="belong to the embedding"):
        hs.load("run").decode(coded)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_folder_of_parts_holds_what_one_file_does(cli, run, jobs):
    shards = "-i", "one.csv", "-i", "two.csv", "-i", "one.csv", "-i", "two.csv"
    for command in ("query", *shards), ("fill", *shards), ("export", "--rows"):
        for output in "whole.parquet", "parts/":
            cli("-r", "run", "-j", jobs, *command, "-o", output)
        pd.testing.assert_frame_equal(pd.read_parquet("parts"), pd.read_parquet("whole.parquet"))
    Path("parts/mine.txt").touch()
    assert "not a result of ours" in run("export", "--rows", "-o", "parts/", code=2).err
    assert "not a result of ours" in run("export", "--rows", "-o", "run/", code=2).err


@pytest.mark.parametrize("stat", ["mean", "median", "sd"])
@pytest.mark.parametrize("given", [(), ("-i", "one.csv", "-i", "two.csv")])
def test_a_summary_of_any_columns_is_what_pandas_gives(run, stat, given):
    asked = "--stat", stat, "--columns", "b,site,kind,a", "--by", "season"
    run("summary", *given, *asked, "-o", "summary.parquet")
    found, table = pd.read_parquet("summary.parquet"), blobs()
    season = np.array(["DJF", "MAM", "JJA", "SON"])[pd.to_datetime(table.id).dt.month % 12 // 3]
    groups, found = table.groupby([season, table.kind]), found.set_index(["season", "cluster"])
    wanted = groups[["b", "a", "kind"]].agg({"sd": "std"}.get(stat, stat)).loc[found.index]
    np.testing.assert_allclose(found[["b", "a", "kind"]], wanted, atol=1e-5)
    shares = groups.site.value_counts(normalize=True).unstack().loc[found.index]
    np.testing.assert_allclose(found[[f"site={site}" for site in shares]], shares)
    assert "c" not in found


def test_a_summary_shows_the_share_of_each_label_and_category():
    table = blobs().assign(churn=lambda t: np.where(t.a > 0.5, "Yes", "No"))
    settings = {"data.label": "churn", "data.categorical": "site", "data.exclude": "kind"}
    model = hs.fit(table, settings | {"cluster.k": 3})
    found, groups = model.summary(table).to_pandas(), table.groupby(model.query(table).cluster)
    np.testing.assert_allclose(found["churn=Yes"], groups.churn.agg(lambda c: (c == "Yes").mean()))
    np.testing.assert_allclose(found["site=007"], groups.site.agg(lambda c: (c == "007").mean()))
    assert found.site.tolist() == groups.site.agg(lambda c: c.mode()[0]).tolist()


def test_the_median_of_very_many_rows_is_that_of_a_fair_sample(monkeypatch):
    monkeypatch.setattr("hisosom_cli.analysis.summary.MEDIAN_ROWS", 2000)
    monkeypatch.setattr("hisosom_cli.analysis.validation.rows_at_a_time", lambda _: 1024)
    x = np.column_stack([np.arange(20_000.0), np.random.default_rng(0).random(20_000)])
    model = hs.fit(x[::10], {"data.columns": "0-1", "cluster.k": 1})
    np.testing.assert_allclose(model.summary(x, stat="median").mean, [[10_000, 0.5]], 0.06)


def test_a_summary_refuses_training_files_that_have_changed(run):
    blobs(600, 5).to_csv("one.csv", index=False)
    assert "have changed since" in run("summary", "--by", "site", code=2).err


def test_a_flag_that_is_never_set_has_the_mean_0(cli):
    table = blobs().assign(flag=lambda t: 1 * (t.kind == 1))
    table.to_csv("t.csv", index=False)
    Run(cli, "t.csv", "data.columns=[a..d,flag]", "cluster.k=3")("summary", "-o", "s.csv")
    assert (read("s.csv").flag == 0).tolist() == [True, False, True]


def test_transitions_pass_the_end_of_summer_time(run):
    times = pd.date_range("2021-10-31", periods=12, freq="20min", tz="Europe/Berlin")
    blobs(12).assign(id=[time.isoformat() for time in times]).to_csv("t.csv", index=False)
    run("summary", "-i", "t.csv", "--transitions", "-o", "steps.csv")
    assert read("steps.csv").rows.sum() == 11


def test_a_stop_between_the_renames_of_a_folder_of_parts_loses_nothing(run, monkeypatch):
    run("export", "--rows", "-o", "parts/")
    before, rename = pd.read_parquet("parts"), Path.rename

    def stopped(path, target):
        if path.name == "new":
            atomic._cleanups[-1]()  # as a signal would
            pd.testing.assert_frame_equal(pd.read_parquet("parts"), before)
            raise OSError("stopped")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", stopped)
    run("export", "--embedding", "-o", "parts/", code=1)
    pd.testing.assert_frame_equal(pd.read_parquet("parts"), before)
