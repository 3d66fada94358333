"""`plot`: the geometry, worked by hand, then what the figures hold, then the command."""

import os
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import PROJECT, as_process
from drawn import COLUMNS, LABELS, awkward_run, grid, made_to_order, train
from scipy.spatial.distance import pdist

from hisosom_cli.io.model_file import read_model
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.views.images import Thumbnails, as_images
from hisosom_cli.views.scene import Scene, sheet_below
from hisosom_cli.views.sheet import Sheet
from hisosom_cli.views.style import drawing
from hisosom_cli.views.wording import Figures


@pytest.fixture
def run(tmp_path_factory):
    return awkward_run(tmp_path_factory.getbasetemp())


def figure(model, kind, **options):
    with drawing():
        from hisosom_cli.views.plot import figure_of

        return figure_of(
            Scene(model, Sheet.of(model), Figures.of(model, None), tuple, **options), kind
        )


def texts(path):
    return [e.text for e in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("hexagonal", [True, False])
def test_edges_join_the_cells_that_are_one_apart_around_holes(run, hexagonal):
    z = grid(7, 9, hexagonal)[np.random.default_rng(0).permutation(63)[:45]]
    sheet = Sheet.of(made_to_order(run, [z], hexagonal=hexagonal))
    expected = np.column_stack(np.triu_indices(45, 1))[pdist(z) < 1.01]
    assert sorted(np.sort(sheet.edges).tolist()) == expected.tolist()


def test_umatrix_by_hand(run):
    model = made_to_order(run, [grid(2, 2, False)], [[0], [1], [3], [7]], hexagonal=False)
    places, heights = Sheet.of(model).umatrix()
    assert dict(zip(map(tuple, places.tolist()), heights, strict=True)) == pytest.approx(
        {(0, 0): 2, (1, 0): 3.5, (0, 1): 3.5, (1, 1): 5, (0.5, 0.5): 4.5 / 2**0.5}
        | {(0.5, 0): 1, (0, 0.5): 3, (1, 0.5): 6, (0.5, 1): 4}
    )


def test_a_huge_map_is_thinned_to_a_lattice(run):
    sheet = Sheet.of(made_to_order(run, [grid(60, 60)]), most=500)
    assert 300 < len(sheet.ids) <= 500
    assert pdist(sheet.z).min() == pytest.approx(1, abs=1e-4)
    assert np.bincount(sheet.edges.ravel()).max() == 6
    assert sheet.thinning == "400 of 3,600 nodes are drawn: one in 3 along each axis"


@pytest.mark.parametrize("shape", [(1, 300), (300, 2)])
def test_a_ribbon_is_wrapped_without_overlap(run, shape):
    places = Sheet.of(made_to_order(run, [grid(*shape)])).places
    assert 1 < np.divide(*np.ptp(places, axis=0)) < 2.5
    assert pdist(places).min() > 0.999


@pytest.mark.parametrize(("hexagonal", "corners", "area"), [(True, 6, 0.75**0.5), (False, 4, 1)])
def test_cells_are_regular_and_tile_the_plane(run, hexagonal, corners, area):
    model = made_to_order(run, [grid(3, 4, hexagonal)], hexagonal=hexagonal)
    axes = figure(model, "hits").axes[0]
    outlines = np.array([path.vertices[:-1] for path in axes.collections[0].get_paths()])
    assert outlines.shape == (12, corners, 2)
    assert outlines.mean(axis=1) == pytest.approx(model.tree.nodes.z, abs=1e-6)
    (x, y), (next_x, next_y) = outlines[0].T, np.roll(outlines[0], 1, axis=0).T
    assert abs(x @ next_y - y @ next_x) / 2 == pytest.approx(area)
    assert np.ptp(np.hypot(x - next_x, y - next_y)) < 1e-9
    assert axes.get_aspect() == 1
    assert axes.collections[0].get_array().tolist() == model.tree.nodes.hits.tolist()


def test_planes_are_in_the_users_units_and_order(run):
    model = read_model(run / "model.h5")
    planes = figure(model, "components", columns=[3, 0]).axes[::2]
    shown = np.column_stack([axes.collections[0].get_array() for axes in planes])
    assert np.array_equal(shown, model.describe(np.array(model.tree.children(-1))).x[:, [3, 0]])


def test_the_principal_plane_keeps_a_flat_map_s_distances(run):
    z, turn = grid(4, 7), np.linalg.qr(np.random.default_rng(0).normal(size=(9, 2)))[0]
    nodes = figure(made_to_order(run, [z], z @ turn.T + 5), "mesh").axes[0].collections[-1]
    assert pdist(nodes.get_offsets()) == pytest.approx(pdist(z), abs=1e-4)


def test_a_child_map_is_drawn_over_its_own_rows(run):
    model = read_model(run / "model.h5")
    node, rows = int(model.tree.nodes.parent[-1]), RunFolder(run).model_rows(model)[0]
    x, _ = Scene(model, sheet_below(model, node), None, rows.blocks).sample
    assert len(x) == model.tree.nodes.hits[node]
    assert set(np.linalg.norm(x[:, None] - model.tree.level(1).x, axis=2).argmin(1)) == {node}


def test_images_are_upright_and_in_their_nodes_places(run):
    x = [[1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1]]
    model = made_to_order(run, [grid(2, 1, False)], x, image_shape=[2, 3], hexagonal=False)
    mosaic = figure(model, "images").axes[0].images[0].get_array()[..., 0]
    upper, lower = mosaic[:32:16, ::16], mosaic[-32::16, ::16]
    assert (lower.ravel() / 255).tolist() == x[0]
    assert (upper.ravel() / 255).tolist() == x[1]


def test_colour_planes_come_first_or_last_and_shrink_by_averaging():
    image = np.arange(5 * 6 * 3.0).reshape(5, 6, 3)
    first = image.transpose(2, 0, 1).reshape(1, -1)
    assert np.array_equal(as_images(first, [3, 5, 6])[0], image)
    small = Thumbnails.within([5, 6, 3], 3).of(image.reshape(1, -1))[0]
    assert small.shape == (3, 3, 3)
    assert small[0, 0] == pytest.approx(image[:2, :2].mean(axis=(0, 1)))
    assert small[2, 2] == pytest.approx(image[4, 4:].mean(axis=0))


def test_hundreds_of_labels_and_columns_are_cut_short_and_it_is_said(run):
    model = made_to_order(run, [grid(20, 20)], 300, labels=[f"kind {i}" for i in range(400)])
    words = [text.get_text() for text in figure(model, "labels").texts]
    assert words[-1] == f"and {400 - sum(word.startswith('kind') for word in words)} more"
    model.tree.nodes.x[:, 277] *= 2
    words = [text.get_text() for text in figure(model, "components").texts]
    assert "the 24 of 300 columns that vary most" in words[0]
    assert "c277" in words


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
            "over 72 training rows",
        ),
        (grid(8, 10), ["train.algorithm=ghsom"], "over 72 training rows"),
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
        (["--kind", "hits", "--columns", "0"], "--kind components"),
        (["--kind", "mesh", "--columns", "0-3"], "3 axes at most"),
        (["--columns", "высот"], "Did you mean"),
    ],
)
def test_refusals_name_a_remedy_and_write_nothing(cli, run, tmp_path, options, remedy):
    assert remedy in cli("-r", run, "plot", "-o", "a.png", *options, code=2).err
    assert not list(tmp_path.iterdir())


def test_letters_that_no_font_has_get_one_warning(cli, run, monkeypatch):
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    log = cli("-q", "-r", run, "plot", "--kind", "labels", "-o", "a.png").err
    assert log.startswith("warning: no installed font has 猫,")
    assert log.count("\n") == 1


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
