"""`plot`: the geometry, worked by hand, then what the figures hold, then the command."""

import os
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist

import hisosom_cli as hs
from hisosom_cli.columns.schema import Schema
from hisosom_cli.io.model_file import read_model
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.views.clusters import ClusterTable
from hisosom_cli.views.colours import GREYS, MASKED, RAMPS, category_colour, channels, scale_range
from hisosom_cli.views.grid import MapGrid
from hisosom_cli.views.images import ImageFormat, ImageScale
from hisosom_cli.views.plots.figure import make_figure, write_plot
from hisosom_cli.views.plots.request import PlotRequest
from hisosom_cli.views.text import format_compact
from support.calls import PROJECT, as_process
from support.drawn import (
    COLUMNS,
    KINDS,
    LABELS,
    awkward_run,
    field,
    grid,
    made_to_order,
    mixed_run,
    topic_run,
    train,
)


@pytest.fixture
def run(tmp_path_factory):
    return awkward_run(tmp_path_factory.getbasetemp())


def figure(model, kind, node=None, **options):
    return make_figure(PlotRequest.of(model, kind, node=node, **options))


def fills(cells):
    return np.round(255 * cells.get_facecolor()[:, :3]).astype(int).tolist()


def words(axes):
    return [text.get_text() for text in axes.texts]


def texts(path):
    return [e.text for e in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("hexagonal", [True, False])
def test_edges_join_the_cells_that_are_one_apart_around_holes(run, hexagonal):
    z = grid(7, 9, hexagonal)[np.random.default_rng(0).permutation(63)[:45]]
    drawn = MapGrid.of(made_to_order(run, [z], hexagonal=hexagonal))
    expected = np.column_stack(np.triu_indices(45, 1))[pdist(z) < 1.01]
    assert sorted(np.sort(drawn.edges).tolist()) == expected.tolist()


def test_umatrix_by_hand(run):
    model = made_to_order(run, [grid(2, 2, False)], [[0], [1], [3], [7]], hexagonal=False)
    places, heights = MapGrid.of(model).umatrix()
    assert dict(zip(map(tuple, places.tolist()), heights, strict=True)) == pytest.approx(
        {(0, 0): 2, (1, 0): 3.5, (0, 1): 3.5, (1, 1): 5, (0.5, 0.5): 4.5 / 2**0.5}
        | {(0.5, 0): 1, (0, 0.5): 3, (1, 0.5): 6, (0.5, 1): 4}
    )


def test_a_huge_map_is_thinned_to_a_lattice(run):
    drawn = MapGrid.of(made_to_order(run, [grid(60, 60)]), most=500)
    assert 300 < len(drawn.ids) <= 500
    assert pdist(drawn.z).min() == pytest.approx(1, abs=1e-4)
    assert np.bincount(drawn.edges.ravel()).max() == 6
    assert drawn.thinning == "400 of 3,600 nodes are drawn: one in 3 along each axis"


@pytest.mark.parametrize("shape", [(1, 300), (300, 2)])
def test_a_ribbon_is_wrapped_without_overlap(run, shape):
    places = MapGrid.of(made_to_order(run, [grid(*shape)])).places
    assert 1 < np.divide(*np.ptp(places, axis=0)) < 2.5
    assert pdist(places).min() > 0.999


@pytest.mark.parametrize(("hexagonal", "corners", "area"), [(True, 6, 0.75**0.5), (False, 4, 1)])
def test_cells_are_regular_and_tile_the_plane(run, hexagonal, corners, area):
    model = made_to_order(run, [grid(3, 4, hexagonal)], hexagonal=hexagonal)
    drawn = figure(model, "hits")
    axes, (cells,) = drawn.axes[0], drawn.axes[0].collections
    assert np.array(cells.get_offsets()) == pytest.approx(model.tree.nodes.z, abs=1e-6)
    first, second, *_, last = axes.transData.transform(cells.get_offsets())
    assert first[0] < last[0]
    assert first[1] > last[1]  # the first row is on top
    step = (second[0] - first[0]) * 72 / drawn.dpi
    outline = cells.get_paths()[0].vertices[:-1] * np.sqrt(cells.get_sizes()) / step
    assert outline.shape == (corners, 2)
    (x, y), (next_x, next_y) = outline.T, np.roll(outline, 1, axis=0).T
    assert abs(x @ next_y - y @ next_x) / 2 == pytest.approx(area)
    assert np.ptp(np.hypot(x - next_x, y - next_y)) < 1e-9
    assert words(axes) == [str(hits) for hits in model.tree.nodes.hits]


def test_large_counts_are_written_short():
    counts = 0, 999, 1000, 1249, 9960, 18_400, 999_600, 3_420_000
    assert " ".join(map(format_compact, counts)) == "0 999 1k 1.2k 10k 18k 1M 3.4M"


def test_planes_are_in_the_users_units_and_order(run):
    model = read_model(run / "model.h5")
    axes, x = figure(model, "components", columns=[3, 0]).axes, model.nodes(1).x
    for plane, bar, values in zip(axes[::2], axes[1::2], x[:, [3, 0]].T, strict=True):
        assert bar.get_xlim() == pytest.approx(scale_range(values, model.tree.level(1).mass), 1e-12)
        assert fills(plane.collections[0])[values.argmax()] == channels(RAMPS["value"][-1])


def test_a_node_with_one_odd_row_does_not_take_the_scale(run):
    model = made_to_order(run, [grid(1, 5)], [[0], [1], [2], [3], [1e6]])
    model.tree.nodes.mass[:] = 50, 50, 50, 50, 1
    assert figure(model, "components").axes[1].get_xlim() == (0, 3)
    assert scale_range(np.array([0.0, 0, 9]), np.array([99, 99, 1])) == (0, 9)


def test_the_layout_draws_every_node_at_its_place(run):
    model = made_to_order(run, [grid(2, 3), grid(2, 2), grid(1, 3)], labels=["a", "b"])
    levels = figure(model, "layout").axes[0].collections
    assert np.concatenate([np.array(c.get_offsets()) for c in levels]) == pytest.approx(
        model.layout.place
    )
    sizes = np.sqrt(np.concatenate([cells.get_sizes() for cells in levels]))
    assert sizes / sizes[0] == pytest.approx(model.layout.width)
    expected = [channels(category_colour(code)) for code in model.tree.level(3).label]
    assert fills(levels[-1]) == expected
    below = figure(model, "layout", node=4, columns=[1]).axes[0].collections
    ids = np.flatnonzero(model.tree.paths(np.arange(len(sizes)))[:, 0] == 4)[1:]
    drawn = np.concatenate([cells.get_offsets() for cells in below])
    assert pdist(drawn) * model.layout.width[ids[0]] == pytest.approx(
        pdist(model.layout.place[ids])
    )


@pytest.mark.parametrize("hexagonal", [True, False])
def test_outlines_run_between_clusters_and_never_inside_one(run, hexagonal):
    z, clusters = grid(4, 5, hexagonal), np.random.default_rng(0).integers(3, size=20)
    model = made_to_order(run, [z], hexagonal=hexagonal, clusters=clusters)
    middles = np.mean(figure(model, "hits").axes[0].collections[0].get_segments(), axis=1)
    for first, second in MapGrid.of(model).edges:
        is_drawn = cdist([(z[first] + z[second]) / 2], middles).min() < 0.01
        assert is_drawn == (clusters[first] != clusters[second])


def test_the_heat_map_has_the_numbers_of_summary_and_says_whose_they_are(cli, tmp_path_factory):
    run = topic_run(tmp_path_factory.getbasetemp())
    cli("-r", run, "summary", "-o", "a.csv", "plot", "--kind", "clusters", "-o", "a.svg")
    expected, said = pd.read_csv("a.csv"), texts("a.svg")
    assert any("share of all 900 rows" in text for text in said)
    cells = [float(text) for text in said if re.fullmatch(r"-?[\d.]+", text)][3:15]
    assert cells == pytest.approx(expected[list("abcy")].to_numpy().ravel(), abs=0.0051)
    shutil.copy(run / "model.h5", "alone.h5")
    cli("plot", "--model", "alone.h5", "--kind", "clusters", "-o", "a.svg")
    assert any("share of the model's sample of" in text for text in texts("a.svg"))


def test_contrasts_are_taken_after_the_transform_and_nothing_idle_is_shown():
    rng, group = np.random.default_rng(0), np.arange(600) % 2
    logs = 6 * group + rng.normal(size=600)
    frame = pd.DataFrame({"amount": np.expm1(logs + 5), "b": group + rng.normal(size=600) / 9})
    frame = frame.assign(
        same=1.0, owner=np.array(["no", "yes"])[group], label=rng.choice(list("pqr"), 600)
    )
    settings = {"data.transform": "log1p", "data.categorical": ["owner"], "cluster.k": 2}
    model = hs.fit(frame, settings, jobs=1)
    table = ClusterTable.of(model, model.frontend.as_input(frame, 1))
    assert [name for name in table.names if "label" not in name] == ["amount", "b", "owner=yes"]
    assert sorted(table.mean[:, 0]) == pytest.approx(frame.groupby(group)["amount"].mean().tolist())
    assert np.abs(table.contrast[:, 0]) == pytest.approx(6 / logs.std(), abs=0.1)
    assert np.sum(list(table.labels.values()), axis=0) == pytest.approx(1)


def test_categories_are_drawn_as_such(cli, tmp_path_factory):
    run = mixed_run(tmp_path_factory.getbasetemp())
    cli("-r", run, "plot", "--columns", "kind", "-o", "a.svg", "plot", "-o", "b.svg")
    assert set(KINDS) <= set(texts("a.svg"))
    assert "First principal axis" in texts("b.svg")
    cli("-r", run, "plot", "--kind", "clusters", "-o", "a.svg")
    assert {f"kind={KINDS[1]}", "100%", "0%"} <= set(texts("a.svg"))


def test_the_principal_plane_keeps_a_flat_map_s_distances(run):
    z, turn = grid(4, 7), np.linalg.qr(np.random.default_rng(0).normal(size=(9, 2)))[0]
    nodes = figure(made_to_order(run, [z], z @ turn.T + 5), "mesh").axes[0].collections[-1]
    assert pdist(nodes.get_offsets()) == pytest.approx(pdist(z), abs=1e-4)


def test_a_child_map_is_drawn_over_its_own_rows(run):
    model = read_model(run / "model.h5")
    node, rows = int(model.tree.nodes.parent[-1]), RunFolder(run).model_rows(model)[0]
    x, _ = PlotRequest.of(model, node=node, training_rows=rows.blocks).sample
    assert len(x) == model.tree.nodes.hits[node]
    assert set(np.linalg.norm(x[:, None] - model.tree.level(1).x, axis=2).argmin(1)) == {node}


def test_images_are_upright_and_in_their_nodes_places(run):
    x = [[1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1]]
    model = made_to_order(run, [grid(2, 1, False)], x, image_shape=[2, 3], hexagonal=False)
    mosaic = figure(model, "images").axes[0].images[0].get_array()[..., 0]
    mosaic = mosaic[(mosaic < 255).any(axis=1)]  # without the gap and the captions' room
    assert (mosaic[::32, ::32].reshape(2, 6) / 255).tolist() == x


def test_fields_have_north_on_top_land_in_place_and_one_diverging_scale(run):
    axes, bar = figure(field(run), "images").axes
    red, white, land = map(channels, (RAMPS["signed"][-1], RAMPS["signed"][3], MASKED))
    first = axes.images[0].get_array()[-64::32, :96:32]
    assert first.tolist() == [[red, white, white], [white, white, land]]
    assert words(axes) == ["0 · 75.0%", "1 · 25.0%"]
    assert (bar.get_xlim(), bar.get_xlabel()) == (pytest.approx((-2, 2), abs=0.02), "sst (K)")
    assert ImageFormat(field(run).schema).aspect == pytest.approx(2 / np.cos(np.radians(15)))
    bar = figure(field(run), "images", anomalies=True).axes[1]
    assert bar.get_xlim() == pytest.approx((-2.25, 2.25), abs=0.03)


def test_cells_that_are_always_unknown_are_grey(cli):
    images = np.random.default_rng(0).random((60, 4, 6))
    images[:, 0, :2] = np.nan
    np.save("x.npy", images)
    model = read_model(train("a", "data.path=x.npy", "train.shape=1x1") / "model.h5")
    mosaic = figure(model, "images").axes[0].images[0].get_array()[-64::16, ::16]
    assert np.argwhere((mosaic == channels(MASKED)).all(axis=2)).tolist() == [[0, 0], [0, 1]]


def test_only_anomalies_get_the_diverging_scale():
    noise = np.random.default_rng(0).normal(size=(20, 4, 4, 1))
    photographs = np.where(np.eye(4)[..., None], 1, -1) + noise / 10
    cases = (noise, False), (noise + 1000, True), (photographs, False)
    assert [ImageScale.of(*case).ramp for case in cases] == [RAMPS["signed"], RAMPS["value"], GREYS]


def test_colour_planes_come_first_or_last_and_shrink_by_averaging():
    def form(*shape):
        return ImageFormat(Schema([""] * 90, [], False, image_shape=list(shape)))

    image = np.arange(5 * 6 * 3.0).reshape(5, 6, 3)
    assert np.array_equal(form(3, 5, 6).pictures(image.transpose(2, 0, 1).reshape(1, -1))[0], image)
    image[4, 5] = np.nan
    small = form(5, 6, 3).within(3).pictures(image.reshape(1, -1))[0]
    assert small.shape == (3, 3, 3)
    assert small[0, 0] == pytest.approx(image[:2, :2].mean(axis=(0, 1)))
    assert small[2, 2] == pytest.approx(image[4, 4])


def test_hundreds_of_labels_and_columns_are_cut_short_and_it_is_said(run):
    model = made_to_order(run, [grid(20, 20)], 300, labels=[f"kind {i}" for i in range(400)])
    said = words(figure(model, "labels"))
    assert said[-1] == f"and {400 - sum(word.startswith('kind') for word in said)} more"
    model.tree.nodes.x[:, 277] *= 2
    said = words(figure(model, "components"))
    assert "the 24 of 300 columns that vary most" in said[0]
    assert "c277" in said


def test_names_and_labels_stay_text(cli, run):
    cli("-r", run, "plot", "-o", "a.svg", "plot", "--kind", "components", "-o", "b.svg")
    assert {*LABELS, "U-matrix", "Hits", "Mesh", "Embedding", "held out"} <= set(texts("a.svg"))
    assert set(COLUMNS) <= set(texts("b.svg"))


@pytest.mark.parametrize(
    ("name", "start", "options"),
    [
        ("a.PNG", b"\x89PNG", ["--kind", "mesh", "--columns", "0-2", "--angle", 10, 20]),
        ("a.pdf", b"%PDF", ["--kind", "labels"]),
        ("a.svg", b"<?xml", ["--kind", "embedding"]),
    ],
)
def test_the_ending_names_the_format_and_files_repeat(cli, run, tmp_path, name, start, options):
    cli("-r", run, "plot", "-o", name, *options, "plot", "-o", f"again-{name}", *options)
    assert (tmp_path / name).read_bytes().startswith(start)
    assert (tmp_path / name).read_bytes() == (tmp_path / f"again-{name}").read_bytes()


@pytest.mark.parametrize(
    ("rows", "settings", "expected"),
    [
        (np.linspace(0, 1, 200)[:, None] ** 2, ["train.nodes=50"], "Rows"),
        (np.ones((30, 5)), [], "First principal axis"),
        (np.ones((1, 3)), [], "Mesh"),
        (
            np.where(np.eye(80, 2), np.nan, grid(8, 10)),
            ["embed.method=none"],
            "over 80 training rows",
        ),
        (grid(8, 10), ["train.algorithm=ghsom"], "over 80 training rows"),
    ],
    ids=["one column", "one node", "one row", "SOM with gaps", "GHSOM"],
)
def test_odd_models_have_an_overview(cli, tmp_path, rows, settings, expected):
    np.save(tmp_path / "x.npy", rows)
    train("a", "data.path=x.npy", *settings)
    cli("-r", "a", "plot", "-o", "a.svg")
    assert any(expected in text for text in texts("a.svg"))


def test_a_model_file_is_enough_and_unevaluated_figures_are_marked(cli, run, tmp_path):
    shutil.copy(run / "model.h5", tmp_path)
    node = read_model(run / "model.h5").tree.nodes.parent[-1]
    cli("plot", "--model", "model.h5", "--kind", "errors", "-o", "a.svg")
    assert "training, routed (not evaluated)" in texts("a.svg")
    result = cli("plot", "--model", "model.h5", "--kind", "mesh", "--node", node, "-o", "a.svg")
    assert "the mesh is drawn alone" in result.err
    assert any(f"map of node {node}, level 2 of 2" in text for text in texts("a.svg"))


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        (["-o", "a.jpg"], ".png, .svg, .pdf"),
        (["--kind", "images"], "data.image_shape"),
        (["--node", 10**30], "ids end at"),
        (["--node", 40], "has no child map"),
        (["--kind", "hits", "--columns", "0"], "kind components"),
        (["--kind", "mesh", "--columns", "0-3"], "3 at most"),
        (["--kind", "clusters"], "the command `cluster`"),
        (["--kind", "hits", "--anomalies"], "kind images"),
        (["--columns", "высот"], "Did you mean"),
    ],
)
def test_refusals_name_a_remedy_and_write_nothing(cli, run, tmp_path, options, remedy):
    assert remedy in cli("-r", run, "plot", "-o", "a.png", *options, code=2).err
    assert not list(tmp_path.iterdir())


def test_letters_that_no_font_has_get_one_warning(cli, run, monkeypatch):
    monkeypatch.setattr("hisosom_cli.views.plots.figure.users_texts", lambda model: [])
    log = cli("-q", "-r", run, "plot", "--kind", "labels", "-o", "a.png").err
    assert log.startswith("warning: no font that matplotlib knows has 猫,")
    assert log.count("\n") == 1


def test_letters_that_the_usual_font_lacks_come_from_another(run, tmp_path):
    model = made_to_order(run, [grid(1, 2)], labels=["\N{MATHEMATICAL BOLD SCRIPT CAPITAL A}"])
    assert not write_plot(tmp_path / "a.png", PlotRequest.of(model, "labels"), 30)


def test_no_display_no_home_and_a_hostile_style(run, tmp_path):
    (tmp_path / "home").write_text("a file, so that not even root can write below it")
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nbackend: TkAgg\n")
    (scratch := tmp_path / "tmp").mkdir()
    env = {"HOME": str(tmp_path / "home"), "TMPDIR": str(scratch), "MPLBACKEND": "nonsense"}
    env |= {"PYTHONPATH": str(PROJECT)}
    env |= {name: os.environ[name] for name in ("PATH", "HISOSOM_CACHE_DIR") if name in os.environ}
    call = "-q", "-r", run, "plot", "--kind", "hits", "-o", "a.png"
    assert as_process(*call, env=env, cwd=tmp_path).err == ""
    assert (tmp_path / "a.png").stat().st_size > 10_000
    assert not list(scratch.iterdir())
