"""The lattice, the SOM, LLI, polish and seating: each against its formula or its invariants."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hisosom_cli.analysis.codec import from_lattice, to_lattice
from hisosom_cli.analysis.evaluation.topographic import topographic_errors
from hisosom_cli.hierarchy.sizes import som_options
from hisosom_cli.hierarchy.tree import Nodes, Tree
from hisosom_cli.isosom import fit
from hisosom_cli.isosom.graph import distinct_sample
from hisosom_cli.isosom.initialise import starting_map
from hisosom_cli.isosom.lattice import Lattice, positions, shaped_lattice
from hisosom_cli.isosom.lli import interpolate
from hisosom_cli.isosom.options import AUTO, MapSize
from hisosom_cli.isosom.polish.annealing import NearestNodes, anneal, find_affinities
from hisosom_cli.isosom.polish.nudge import find_nearest_nodes, keep_within, nudge
from hisosom_cli.isosom.som import Schedule, batch_som, mini_batch, points
from hisosom_cli.neighbors.arrays import column_ranges
from hisosom_cli.neighbors.nearest import bmus, k_nearest
from hisosom_cli.settings.schema import Embed, MapTraining
from support.references import blobs, cloud, lli, mqe, sheet, squared_distances, topographic_error

GRIDS = [(11, 7), (7, 11), (1, 9)]


def grid(rows, columns, hexagonal=True):
    return Lattice(rows, columns, hexagonal, np.arange(rows * columns))


@pytest.mark.parametrize("hexagonal", [True, False])
@pytest.mark.parametrize(("rows", "columns"), GRIDS)
def test_inner_nodes_have_all_their_neighbours_at_distance_1(rows, columns, hexagonal):
    z = positions(grid(rows, columns, hexagonal))
    apart = np.sqrt(squared_distances(z, z)) + 9 * np.eye(len(z))
    counts = np.isclose(apart, 1).sum(axis=1).reshape(rows, columns)
    inner = counts[1:-1, 1:-1] if rows > 1 else counts[:, 1:-1]
    assert (inner == (2 if rows == 1 else 6 if hexagonal else 4)).all()
    assert apart.min() == pytest.approx(1)


@pytest.mark.parametrize(("rows", "columns"), GRIDS)
def test_a_perfect_map_has_no_topographic_error_and_a_shuffled_one_has(rows, columns):
    z = positions(grid(rows, columns)).astype(np.float32)
    winner = np.repeat(np.arange(len(z)), 20)
    x = z[winner] + np.random.default_rng(0).uniform(-0.25, 0.25, (len(winner), 2))

    def error(cells):
        nodes = Nodes(z, z, cells, np.full(len(z), -1), *[np.zeros(len(z))] * 7)
        return topographic_errors(Tree.of([nodes]), x, winner).mean()

    shuffled = np.random.default_rng(0).permutation(z)
    assert error(z) == 0
    assert error(shuffled) == pytest.approx(topographic_error(x, z, shuffled))
    assert error(shuffled) > 0.5


@pytest.mark.parametrize("aspect", [1.0, 4.0, np.inf])
@pytest.mark.parametrize("count", [1, 2, 7, 24, 157])
def test_a_shaped_lattice_has_exactly_its_nodes(count, aspect):
    lattice = shaped_lattice(count, aspect, True)
    assert len(set(lattice.cell)) == count
    assert lattice.cell.max() < lattice.rows * lattice.columns < count + lattice.rows
    if count > 100:
        width, height = np.ptp(positions(lattice), axis=0)
        assert height / width == pytest.approx(1 / aspect, rel=0.3)


def test_the_starting_map_spans_the_two_largest_axes():
    rotation = np.linalg.qr(cloud(5, 5, 1))[0]
    x = cloud(2000, 5) * np.float32([10, 3, 0.1, 0.1, 0.1]) @ rotation
    lattice, nodes = starting_map(x, np.ones(2000), MapSize(100, AUTO), True)
    assert_allclose((nodes @ rotation.T).std(axis=0), [10, 3, 0, 0, 0], rtol=0.15, atol=0.05)
    assert lattice.columns > 2 * lattice.rows


@pytest.mark.parametrize("holes", [0, 0.3])
@pytest.mark.parametrize("radius", [0.0, 0.5, 1.0, 4.0])
@pytest.mark.parametrize(("hexagonal", "d"), [(True, 2), (False, 3), (True, 20)])
def test_a_batch_epoch_is_the_weighted_mean_under_a_gaussian(hexagonal, d, radius, holes):
    rng = np.random.default_rng(0)
    x, weight = cloud(900, d, 1, holes), rng.random(900) + 0.1
    lattice = Lattice(5, 7, hexagonal, rng.permutation(35)[:30])  # with empty cells
    nodes, z = cloud(30, d, 2) / np.float32(2), positions(lattice)
    apart = squared_distances(z, z)[:, squared_distances(x, nodes).argmin(axis=1)]
    pull = weight * (np.exp(-0.5 * apart / radius**2) if radius else apart == 0)
    mass = pull @ ~np.isnan(x)
    wanted = np.where(mass > 0, pull @ np.nan_to_num(x) / np.maximum(mass, 1e-300), nodes)
    batch_som(points(x, weight), nodes, lattice, Schedule(radius, radius, 1))
    # The kernel leaves out the Gaussian's tails, which only a node with few rows can feel.
    assert_allclose(nodes[mass > 2], wanted[mass > 2], atol=0.03 if radius else 1e-6)
    assert np.isfinite(nodes).all()


def trained(x, count, weight=None, seed=0, **settings):
    """A plain SOM, its rows and how it was trained."""
    rows = points(x, np.ones(len(x)) if weight is None else weight)
    sample = distinct_sample(x, rows.weight, np.zeros(x.shape[1], np.float32))
    how = som_options(MapTraining(**settings), Embed(method="none"), thorough=True)
    return fit.fit_root_map(
        sample, sample.x, fit.RootRows(rows, False), MapSize(count, AUTO), how, seed
    ), rows


@pytest.mark.parametrize("algorithm", ["batch", "online"])
def test_training_bends_the_flat_start_to_the_data_and_keeps_its_order(algorithm):
    u, v = sheet(1500).T
    x = np.column_stack([np.cos(1.5 * u), np.sin(1.5 * u), v])
    start = starting_map(x, np.ones(1500), MapSize(60, AUTO), True)[1]
    found, _ = trained(x, 60, algorithm=algorithm, polish=False, radius=0.6)
    assert mqe(x, found.x) < 0.45 * mqe(x, start)
    assert topographic_error(x, found.x, positions(found.lattice)) < 0.1


@pytest.mark.parametrize("algorithm", ["batch", "online"])
def test_heavy_rows_draw_more_nodes(algorithm):
    x = sheet(1500)
    found, _ = trained(x, 60, np.where(x[:, 0] < 1, 20.0, 1.0), algorithm=algorithm, polish=False)
    assert (found.x[:, 0] < 1).mean() > 0.65


def test_online_training_follows_its_seed():
    a, b, c = (trained(sheet(200), 12, seed=s, algorithm="online", polish=False) for s in (1, 1, 2))
    assert_array_equal(a[0].x, b[0].x)
    assert not np.array_equal(a[0].x, c[0].x)


@pytest.mark.parametrize("holes", [0, 0.2])
@pytest.mark.parametrize(("d", "k"), [(2, 12), (12, 12), (30, 5), (3, 1), (3, 500)])
def test_lli_is_the_papers_formula(d, k, holes):
    rows, source, target = cloud(40, d, 1, holes), cloud(150, d, 2), cloud(150, 4, 3)
    rows = rows[~np.isnan(rows).all(axis=1)]
    wanted = [lli(row, source, target, k) for row in rows]
    assert_allclose(interpolate(rows, source, target, k), wanted, atol=1e-4)


T = np.linspace(0, 12, 100, dtype=np.float32)
DEGENERATE = {
    "collinear": np.column_stack([T, 2 * T, -T]),
    "helix": np.column_stack([np.cos(T), np.sin(T), T]),
    "one column": T[:, None].copy(),
    "one place": np.ones((100, 3), np.float32),
}


@pytest.mark.parametrize("name", DEGENERATE)
def test_lli_weights_are_finite_and_sum_to_1(name):
    source = DEGENERATE[name]
    rows = np.vstack([source, (source[1:] + source[:-1]) / 2])
    weights = interpolate(rows, source, np.eye(100, dtype=np.float32), 12)
    assert_allclose(weights.sum(axis=1), 1, atol=1e-5)
    assert_allclose(weights @ source, rows, atol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_polish_lowers_the_error_and_seats_each_node_once(seed):
    x = blobs(8 * cloud(12, 6, seed), 80, seed)
    plain, _ = trained(x, 36, polish=False)
    polished, _ = trained(x, 36, seed=seed)
    assert mqe(x, polished.x) < 0.7 * mqe(x, plain.x)
    assert len(np.unique(positions(polished.lattice), axis=0)) == len(polished.x) == 36


@pytest.mark.parametrize("holes", [0, 0.2])
@pytest.mark.parametrize("d", [3, 70])
def test_a_mini_batch_is_searched_as_its_rows_alone_would_be(d, holes):
    data, nodes = points(cloud(500, d, 1, holes), np.arange(500.0)), cloud(9, d, 2)
    batches = [mini_batch(data, 101, turn) for turn in range(4)]
    assert len({batch.weight[0] for batch in batches}) == 4
    for batch in batches:
        assert_array_equal(batch.x, data.x[batch.weight.astype(int)])
        squared = squared_distances(batch.x, nodes)
        assert_allclose(bmus(batch.prepared, nodes)[1], squared.min(axis=1), rtol=1e-5)
    assert len(mini_batch(data, 9000, 1).x) == 500


@pytest.mark.parametrize(("d", "holes"), [(3, 0), (37, 0), (20, 0.2)])
def test_a_nudge_is_a_lloyd_step_and_the_gradient_of_a_soft_topographic_error(d, holes):
    x, weight = cloud(2000, d, 1, holes), np.random.default_rng(0).random(2000)
    nodes, z, pull, softness = cloud(12, d, 2) / np.float32(2), positions(grid(3, 4)), 0.5, 0.2
    squared = squared_distances(x, nodes)
    near = np.argsort(squared, axis=1)[:, :5]
    error = np.take_along_axis(squared, near, 1)
    share = np.exp((error[:, [1]] - error[:, 1:]) / (softness * error[:, [1]]))
    share /= share.sum(axis=1, keepdims=True)
    adjacent = squared_distances(z, z)[near[:, [0]], near[:, 1:]] < 1.01
    gain = pull / softness * np.minimum(1, np.average(error[:, 0], weights=weight) / error[:, [1]])
    on_rivals = gain * share * (adjacent - (share * adjacent).sum(axis=1, keepdims=True))
    force = np.zeros((2000, 12))
    np.put_along_axis(force, near, weight[:, None] * np.c_[np.ones(2000), on_rivals], 1)
    step = np.einsum("ij,ijc->jc", force, np.nan_to_num(x[:, None] - nodes))
    wanted, data = nodes + step / np.abs(force).sum(axis=0)[:, None], points(x, weight)
    nudge(data, nodes, z, NearestNodes(*k_nearest(data.prepared, nodes, 5), softness), pull)
    assert_allclose(nodes, wanted, atol=0.02)  # the kernel's softmax is approximate


def test_nodes_are_kept_within_the_known_values_of_each_column():
    x, nodes = cloud(50, 19, 1, 0.2), 3 * cloud(8, 19, 2)
    x[:, 4] = np.nan
    wanted = np.fmin(np.fmax(nodes, np.fmin.reduce(x)), np.fmax.reduce(x))
    keep_within(nodes, column_ranges(x))
    assert_array_equal(nodes, wanted)


@pytest.mark.parametrize("hexagonal", [True, False])
def test_seating_restores_the_order_of_a_shuffled_map(hexagonal):
    nodes = positions(grid(6, 6, hexagonal)).astype(np.float32)
    x = blobs(nodes, 40, spread=0.25)
    shuffled = Lattice(10, 10, hexagonal, np.random.default_rng(0).permutation(100)[:36])
    affinities = find_affinities(
        find_nearest_nodes(points(x, np.ones(len(x))), nodes, 6, 0.18), np.ones(len(x)), 36
    )
    seated = anneal(shuffled, affinities, 0.3, 5000, 0)
    assert topographic_error(x, nodes, positions(shuffled)) > 0.8
    assert topographic_error(x, nodes, positions(seated)) < 0.25
    assert len(set(seated.cell)) == 36
    assert 0 <= seated.cell.min() <= seated.cell.max() < 100


@pytest.mark.parametrize("hexagonal", [True, False])
def test_lattice_coordinates_of_a_flat_map_are_its_linear_map(hexagonal):
    node_z = positions(grid(7, 9, hexagonal)).astype(np.float32)
    stretch = np.float32([[0.3, 0.1, 0], [-0.1, 0.3, 0.1]])
    z = np.vstack([node_z, 3 * sheet(200) + 1])
    assert_allclose(to_lattice(z @ stretch, node_z @ stretch, node_z), z, atol=0.02)
    assert_allclose(from_lattice(z, node_z @ stretch, node_z), z @ stretch, atol=0.01)
