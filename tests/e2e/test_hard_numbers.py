"""Rows that have broken other SOM and Isomap tools, through the command line.

The `depth` fixture runs a case twice: at the root, and in a patch below a root of one node.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hisosom_cli.streams.rows import block_rows
from support.calls import arrays
from support.references import blobs, brute_force, cloud, descend, sheet
from support.runs import Run, assert_same_arrays

TWO_LEVELS = ("train.nodes=12", "refine.nodes=6")
PAPER = ("train.polish=false",)


@pytest.fixture(params=[1, 2], ids=["root", "patch"])
def depth(request):
    return request.param


@pytest.fixture
def one_map(cli, depth):
    def fitted(x, nodes, *settings, **options):
        sizes = (nodes, "[]") if depth == 1 else (1, nodes)
        sized = f"train.nodes={sizes[0]}", f"refine.nodes={sizes[1]}"
        run = Run(cli, x, *sized, *settings, **options)
        for name, array in run.arrays("model").items():
            assert np.isfinite(array).all(), name
        assert run.export()["hits"].sum() == len(x)
        return run

    return fitted


def circle(n):
    angle = np.arange(n) * 2 * np.pi / n
    return np.column_stack([np.cos(angle), np.sin(angle)])


@pytest.mark.parametrize("sizes", [(100, 100), (200, 6)])
def test_far_components_are_bridged_and_nodes_stay_in_them(one_map, depth, sizes):
    centres = np.array([[0, 0, 0], [100, 0, 0]])
    settings = "graph.n_neighbors=5", "graph.max_samples=300"
    run = one_map(blobs(centres, sizes), 20, *settings)
    assert run.facts("graph" if depth == 1 else "level-2")["bridges"] == 1
    assert "bridged" in run.log
    blob, apart = brute_force(run.export()["x"], centres, 1)
    assert apart.max() < 4
    assert set(blob.ravel()) == {0, 1}


def test_copies_act_as_weights_and_get_equal_answers(one_map):
    x = np.tile(cloud(7, 3), (30, 1))
    run = one_map(x, 20)
    assert run.export()["hits"].tolist() == [30] * 7
    found = run.answer("query", x)
    assert (found["node"].reshape(30, 7) == found["node"][:7, 0]).all()
    assert found["distance"].max() < 1e-5


def test_identical_rows_give_one_leaf(one_map):
    run = one_map(np.tile([1.5, -2.0, 7.0], (300, 1)), 20)
    assert run.export("--all-levels")["x"].tolist() == [[1.5, -2.0, 7.0]]
    assert [(line["mqe"], line["snr_db"]) for line in run.scores()] == [(0, None)]


def test_a_patch_without_spread_is_a_leaf(cli):
    x = np.vstack([np.full((100, 2), 50.1, np.float32), sheet(200)])
    nodes = Run(cli, x, "train.nodes=4", "refine.nodes=[4,4]").export()
    assert nodes["level"][nodes["x"][:, 0] > 40].tolist() == [1]
    assert nodes["level"].max() == 3


def test_every_row_three_times_with_two_neighbours(one_map):
    x = sheet(60)
    run = one_map(np.repeat(x, 3, axis=0), 12, "graph.n_neighbors=2")
    graph = run.arrays("graph")
    assert graph["weight"].tolist() == [3] * 60
    assert (np.repeat(np.arange(60), np.diff(graph["offsets"])) != graph["target"]).all()
    assert run.scores()[-1]["mqe"] < 0.2


T = np.linspace(0, 12, 300)
CURVES = {
    "collinear": np.column_stack([T, 2 * T, -T]),
    "helix": np.column_stack([np.cos(T), np.sin(T), T / 3]),
    "one column": T[:, None],
}


@pytest.mark.parametrize("settings", [(), PAPER], ids=["default", "paper"])
@pytest.mark.parametrize("name", CURVES)
def test_a_curve_gets_a_chain_of_nodes_along_it(one_map, name, settings):
    x = CURVES[name]
    run, length = one_map(x, 20, *settings), np.linalg.norm(np.diff(x, axis=0), axis=1).sum()
    assert brute_force(run.export()["x"], x, 1)[1].max() < length / 100
    assert run.scores()[-1]["mqe"] < 1.4 * length / 80
    assert run.scores()[-1]["topographic_error"] < 0.05


def test_axes_without_a_positive_eigenvalue_are_dropped(one_map, depth):
    run = one_map(circle(12), 6, "embed.dim=8", "graph.n_neighbors=2", "embed.landmarks=all")
    # The geodesics of a ring of 12 have 6 positive eigenvalues.
    assert run.arrays(f"level-{depth}")["nodes/y"].any(axis=0).sum() == 6
    assert run.facts(f"level-{depth}")["dim"] == 6
    assert run.facts("embedding")["dim"] == run.arrays("embedding")["y"].shape[1] == 6


@pytest.mark.parametrize("n", [1, 2, 3, 10, 11])
@pytest.mark.parametrize("setting", ["seed=0", *PAPER, "train.algorithm=ghsom"])
def test_few_rows_clamp_every_size(one_map, n, setting):
    x = cloud(n, 4)
    run = one_map(x, 50, "embed.dim=8", setting)
    assert run.facts("graph")["n_neighbors"] == min(10, n - 1)
    assert run.facts("embedding")["dim"] <= max(1, n - 1)
    assert min(2, n) <= len(run.export()["x"]) <= n
    assert (run.answer("query", x, "-k", 3)["node"] >= 0).all()


@pytest.mark.parametrize("n", [1, 2, 3, 10, 11])
def test_few_rows_need_no_settings(cli, n):
    np.save("few.npy", cloud(n, 4))
    assert "snr_db" in cli("-d", "few.npy", "-r", "a", "graph", "embed", "train", "eval").out


@pytest.mark.parametrize("form", ["1e4", "1e9", "uint8"])
def test_an_offset_or_pixels_give_the_map_of_centred_floats(cli, form):
    pixels = np.random.default_rng(0).integers(0, 256, (400, 5))
    centred = pixels - 128.0
    x, shift = (
        (pixels.astype(form), 128) if form == "uint8" else (centred + float(form), float(form))
    )
    plain = Run(cli, centred, *TWO_LEVELS, name="plain").export("--all-levels")
    moved = Run(cli, x, *TWO_LEVELS).export("--all-levels")
    assert_allclose(moved.pop("x") - shift, plain.pop("x"), atol=1e-4)
    assert_same_arrays(moved, plain)


def test_detail_that_float32_would_lose_is_kept(cli):
    """The only case in float64, for which every kernel is compiled again."""
    x = sheet(400).astype(float) + np.repeat([[0], [1e9]], 200, axis=0)
    run = Run(cli, x, "train.nodes=2", "refine.nodes=16")
    assert run.facts("data")["dtype"] == "float64"
    assert run.scores()[-1]["mqe"] < 0.16
    nodes = run.export()
    wanted = nodes["node"][brute_force(x, nodes["x"], 1)[0]]
    assert_array_equal(run.answer("query", x)["node"], wanted)


@pytest.mark.parametrize("scale", ["standard", "whiten"])
def test_a_constant_column_changes_nothing(cli, scale):
    x, settings = cloud(400, 3).astype(float), (*TWO_LEVELS, f"data.scale={scale}")
    without = Run(cli, x, *settings, name="without").export("--all-levels")
    nodes = Run(cli, np.insert(x, 1, 0.1, axis=1), *settings).export("--all-levels")
    assert_allclose(nodes["x"], np.insert(without["x"], 1, 0.1, axis=1), atol=1e-5)
    assert_array_equal(nodes["z"], without["z"])


@pytest.mark.parametrize("algorithm", ["batch", "online", "ghsom"])
@pytest.mark.parametrize(("n", "nodes", "epochs"), [(200, 20, 1), (10, 400, "auto")])
def test_one_epoch_or_far_too_many_nodes(one_map, algorithm, n, nodes, epochs):
    x, settings = cloud(n, 3), (f"train.epochs={epochs}", f"train.algorithm={algorithm}", *PAPER)
    assert one_map(x, nodes, *settings).scores()[-1]["snr_db"] > 1


@pytest.mark.parametrize("landmarks", ["auto", "all"])
def test_a_circle_is_the_same_twice_and_on_two_jobs(cli, landmarks):
    settings = (*TWO_LEVELS, f"embed.landmarks={landmarks}")
    first, *others = (
        Run(cli, circle(500), *settings, name=name, jobs=jobs).arrays("model")
        for name, jobs in (("a", 1), ("b", 1), ("c", 2))
    )
    for other in others:
        assert_same_arrays(first, other)


@pytest.mark.parametrize("scale", ["none", "whiten"])
def test_queries_together_singly_and_shuffled(cli, scale):
    run = Run(cli, cloud(400, 200), *TWO_LEVELS, f"data.scale={scale}")
    block = block_rows(200)
    rows = cloud(block + 1, 200, 1)
    together = run.answer("query", rows, "-k", 3)
    shuffled = np.random.default_rng(0).permutation(block + 1)
    for chosen in shuffled, np.arange(block), [0], [block]:
        found = run.answer("query", rows[chosen], "-k", 3)
        assert_array_equal(found["node"], together["node"][chosen])
        assert_array_equal(found["distance"], together["distance"][chosen])


def test_k_beyond_a_map_or_the_model_gives_real_nodes(cli):
    run = Run(cli, sheet(2000), "train.nodes=20", "refine.nodes=20")
    nodes, rows = run.export(), sheet(30, 1)
    for k in 200, 10_000:
        wanted = nodes["node"][brute_force(rows, nodes["x"], k)[0]]
        assert wanted.shape[1] == min(k, len(nodes["x"])) >= 200
        assert_array_equal(run.answer("query", rows, "-k", k)["node"], wanted)


def test_a_saved_model_with_scaling_agrees_with_its_run(cli):
    x = cloud(500, 3) * (1, 100, 0.01) + (0, 5000, 1)
    run = Run(cli, x, *TWO_LEVELS, "data.scale=standard")
    nodes, answer = run.export("--all-levels"), run.answer("query", x, "-k", 2)
    paths = [descend(row / x.std(0), nodes["x"] / x.std(0), nodes["parent"]) for row in x]
    assert_array_equal(nodes["hits"], np.bincount(np.concatenate(paths)))
    assert run.export("--rows")["node_2"].tolist() == [[*path, -1][1] for path in paths]
    (run.folder / "model.h5").rename("elsewhere.h5")
    cli("query", "--model", "elsewhere.h5", "-i", "asked.npy", "-k", 2, "-o", "again.h5")
    assert_same_arrays(arrays("again.h5"), answer)


@pytest.mark.parametrize(
    ("name", "place"), [("bad.csv", ("line 42", "c1")), ("bad.npy", ("row 42", "c1"))]
)
def test_infinity_is_refused_before_any_work(cli, tmp_path, name, place):
    run, x = Run(cli, cloud(50, 3)), cloud(50, 3)
    x[41, 1] = -np.inf
    np.save("bad.npy", x)
    np.savetxt("bad.csv", x, delimiter=",")
    errors = [cli("-d", name, "-r", "refused", "run", code=2).err]
    errors += [
        run(command, "-i", name, "-o", "out.h5", code=2).err for command in ("query", "encode")
    ]
    for error in errors:
        assert all(part in error for part in (name, *place)), error
    assert not list(tmp_path.glob("refused/[!.]*"))
    assert not (tmp_path / "out.h5").exists()
