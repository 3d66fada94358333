"""The pass over the rows, the regions' names, and what the commands and Python make of them."""

import gzip
import json
import re
import shutil
from base64 import b64decode
from collections import Counter
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hisosom_cli as hs
from hisosom_cli.errors import InputError
from hisosom_cli.io.inputs import TableInput
from hisosom_cli.io.readers import Source
from hisosom_cli.streams.workers import Threads
from hisosom_cli.views import rows as rows_module
from hisosom_cli.views import words as words_module
from hisosom_cli.views.metrics import routed_metrics
from hisosom_cli.views.notebook import make_plot, make_report
from hisosom_cli.views.regions import name_regions
from hisosom_cli.views.report import page
from hisosom_cli.views.rows import place_rows
from hisosom_cli.views.words import WordCounter
from support.drawn import TOPICS, grid, made_to_order, topic_run, topic_table


@pytest.fixture
def run(tmp_path_factory):
    return topic_run(tmp_path_factory.getbasetemp())


@pytest.fixture
def model(run):
    return hs.load(run, jobs=1)


def files(*paths, jobs=1):
    return TableInput(Source(paths), None, Threads(jobs), print)


def placed(model, run):
    return place_rows(model, files(run.parent / "topics.parquet"), ["price"], "title")


def rows_in(html):
    text = re.search('id="rows"[^>]*>(.*?)</script>', html)[1]
    return text and json.loads(gzip.decompress(b64decode(text)))


def counted_words(model, texts, leaves):
    counter = WordCounter(model)
    for some in np.array_split(np.arange(len(texts)), 5):
        counter.add(pa.array([texts[at] for at in some], pa.string()), leaves[some])
    return counter.finish(np.bincount(leaves, minlength=len(model.tree.nodes.x)))


@pytest.mark.parametrize("at_once", [100, 1 << 20])
def test_words_are_counted_once_a_text_under_their_commonest_spelling(run, monkeypatch, at_once):
    monkeypatch.setattr(words_module, "BYTES_AT_ONCE", at_once)
    rng, model = np.random.default_rng(0), made_to_order(run, [grid(2, 2)])
    meant = {"Oak": "Oak", "Oak,": "Oak", "(oaks)": "Oak", "élan": "élan", "“x-ray”": "x-ray"}
    tokens = rng.choice([*meant, "the", "of", "1984", "a@b.org"], (300, 4))
    texts, leaves = [" ".join(line) for line in tokens], rng.integers(4, size=302)
    found = counted_words(model, [*texts, None, ""], leaves)
    expected = Counter(
        (leaf, word)
        for leaf, line in zip(leaves, tokens, strict=False)
        for _, word in {(t.strip(","), meant[t]) for t in line if t in meant}
    )
    counts = found.counts.toarray()
    assert {(i, found.words[j]): n for (i, j), n in np.ndenumerate(counts)} == expected


def test_names_join_phrases_skip_repeats_and_need_no_spaces_in_chinese(run):
    model = made_to_order(run, [grid(1, 3)], [[0], [5], [10]])
    texts = ["in New York today", "music, musical today", "天气预报 today"] * 20
    names = name_regions(model, counted_words(model, texts, np.arange(60) % 3)).names
    assert sorted(names) == [["New York"], ["music"], ["天气 预报"]]


def test_regions_are_named_by_their_own_words_at_every_scale(model, run):
    rows = placed(model, run)
    regions = name_regions(model, rows.words)
    assert {word for name in regions.top_names for word in name} >= {t[0] for t in TOPICS}
    assert not {"The", "and"} & {word for name in regions.names for word in name}
    texts, path = dict(rows.cells())["title"], [rows.numbers(f"node_{at}") for at in (1, 2)]
    assert (regions.node >= model.tree.starts[1]).any()
    for name, node in zip(regions.names, regions.node, strict=True):
        own = np.flatnonzero((path[0] == node) | (path[1] == node)) if node >= 0 else []
        assert node < 0 or sum(name[0].removesuffix("s") in (texts[at] or "") for at in own) >= 2
        if node >= model.tree.starts[1]:
            assert regions.place[regions.node == node][0] == pytest.approx(model.layout.place[node])


def test_without_text_labels_come_first_and_then_columns(run):
    z = grid(8, 8)
    x = z + np.random.default_rng(0).normal(0, 0.01, z.shape)  # so that no merges tie
    model = made_to_order(run, [x], z, labels=["north", "south"])
    model.tree.nodes.label[:], model.tree.nodes.hits[:] = z[:, 1] > 3, 50
    regions = name_regions(model, None)
    label, *columns = regions.top_names[regions.root_top[0]]
    assert (label, set(columns)) == ("north", {"low c0", "low c1"})
    assert regions.top_names[regions.root_top[-1]][0] == "south"


def test_rows_have_their_places_and_distances(model, run):
    rows, frame = placed(model, run), topic_table().to_pandas()
    frame = frame.iloc[rows.numbers("row")]
    places = np.column_stack([rows.numbers("x"), rows.numbers("y")])
    assert places == pytest.approx(model.encode(frame).layout, abs=1e-5)
    x, nodes = frame[list("abcy")].to_numpy(), model.describe(rows.numbers("node_1")).x
    assert rows.numbers("distance_1") == pytest.approx(np.square(x - nodes).sum(axis=1), abs=1e-3)
    means = frame[list("abcy")].groupby(rows.numbers("cluster")).transform("mean").to_numpy()
    assert np.corrcoef(rows.numbers("distance_0"), np.square(x - means).sum(axis=1))[0, 1] > 0.95


@pytest.mark.parametrize(("limit", "value"), [("MOST_ROWS", 90), ("MOST_BYTES", 8000)])
def test_a_sample_is_fair_and_the_same_for_any_shards_and_counts_are_of_all(
    model, run, tmp_path, monkeypatch, limit, value
):
    whole, table = placed(model, run), topic_table()
    monkeypatch.setattr(rows_module, limit, value)
    some, paths = placed(model, run), [tmp_path / f"{at}.parquet" for at in range(9)]
    for at, path in enumerate(paths):
        pq.write_table(table.slice(100 * at, 100), path)
    assert place_rows(model, files(*paths, jobs=2), ["price"], "title").sample == some.sample
    assert 80 < len(some.sample) < 120
    assert np.ptp(np.bincount(some.numbers("row") // 100)) <= 3
    assert np.array_equal(some.node_rows, whole.node_rows)
    assert name_regions(model, some.words).names == name_regions(model, whole.words).names


def test_a_page_keeps_to_its_size_by_holding_fewer_rows(model, run):
    content = page.PageContent(model, routed_metrics(model), placed(model, run))
    most = len(page.make_page(content)) - 20_000
    assert len(small := page.make_page(content, most_bytes=most)) <= most
    assert 100 < len(rows_in(small.decode())["cells"][0][1]) < 800


def test_rows_are_in_a_page_only_when_asked_for_and_it_is_written_once(cli, run, monkeypatch):
    shutil.copytree(run, "a")
    made, make = [], page.make_page
    monkeypatch.setattr(page, "make_page", lambda *a: made.append(make(*a)) or made[-1])
    assert cli("-r", "a", "run", "report", "--text", "title").out.count("report.html") == 1
    cli("-r", "a", "report", "--keep", "all", "run")
    with_text, with_all, plain = (html.decode() for html in made)
    assert [name for name, _ in rows_in(with_text)["cells"]] == ["id", "title"]
    assert [name for name, _ in rows_in(with_all)["cells"]] == topic_table().column_names
    assert not rows_in(plain)
    assert "violin" not in plain


def test_empty_rows_are_left_out_and_gaps_are_not(model):
    frame = topic_table().to_pandas().head(4)
    frame.loc[1, list("abcy")], frame.loc[2, "y"] = np.nan, np.nan
    with pytest.warns(UserWarning, match="no cell is known"):
        rows = place_rows(model, model.frontend.as_input(frame, 1), [], "title")
    assert sorted(rows.numbers("row")) == [0, 2, 3]
    assert np.isfinite([rows.numbers(name) for name in ("x", "distance_0", "distance_2")]).all()


def test_a_changed_training_file_is_not_shown_as_the_run_s_rows(cli):
    pq.write_table(topic_table(200), "t.parquet")
    cli("-d", "t.parquet", "-r", "a", "-s", "data.columns=[a,b]", "run")
    pq.write_table(topic_table(100), "t.parquet")
    assert "have changed" in cli("-r", "a", "report", "--keep", "all", code=2).err
    cli("-r", "a", "report", "-i", "t.parquet", "--keep", "all")


def test_bad_columns_are_refused(cli, run):
    assert "title" in cli("-r", run, "report", "--text", "titel", "-o", "a.html", code=2).err
    assert "one column" in cli("-r", run, "report", "--text", "a,b", "-o", "a.html", code=2).err
    call = "plot", "--kind", "hits", "--text", "title", "-o", "a.png"
    assert "layout" in cli("-r", run, *call, code=2).err


def test_the_layout_draws_rows_under_names_that_do_not_touch(cli, model, run):
    rows = model.frontend.as_input(frame := topic_table().to_pandas(), 1)
    figure = make_plot(model, "layout", rows, text="title", columns="price")
    assert figure._repr_png_().startswith(b"\x89PNG")
    axes = figure.axes[0]
    expected = model.encode(frame).layout - model.layout.place[0]
    places = np.sort(np.array(axes.collections[-1].get_offsets()), axis=0)
    assert places == pytest.approx(np.sort(expected, axis=0), abs=1e-4)
    boxes = [text.get_window_extent() for text in axes.texts]
    assert len(boxes) > 5
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    cli("-r", run, "plot", "-i", run.parent / "topics.parquet", "--columns", "shelf", "-o", "a.svg")
    assert {"=y", "900 rows, coloured by shelf"} <= set(
        ElementTree.parse("a.svg").getroot().itertext()
    )


def test_python_gets_a_framed_page_or_a_file(model, tmp_path):
    rows = model.frontend.as_input(topic_table().to_pandas(), 1)
    report = make_report(model, None, rows, text="title", keep="price")
    frame = re.fullmatch('<iframe srcdoc="([^"]*)"([^<>]*)></iframe>', report._repr_html_())
    assert unescape(frame[1]) == report.html
    assert "sandbox" in frame[2]
    assert "same-origin" not in frame[2]
    make_report(model, tmp_path / "a.html", rows, text="title", keep=["price"])
    assert (tmp_path / "a.html").read_bytes() == report.html.encode()
    with pytest.raises(InputError, match="rows="):
        make_report(model, text="title")
