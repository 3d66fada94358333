"""The tree, its routing and books, the choice of patches, GHSOM's growth and the exact search."""

from itertools import product

import numpy as np
import pytest

from hisosom_cli.hierarchy import ghsom
from hisosom_cli.hierarchy.passes.sorting import one_patch
from hisosom_cli.hierarchy.passes.tally import Tally
from hisosom_cli.hierarchy.routing import route
from hisosom_cli.hierarchy.sizes import som_options
from hisosom_cli.hierarchy.stop_rule import StopRule, choose_patches, share_budget
from hisosom_cli.hierarchy.tree import Nodes, Tree
from hisosom_cli.isosom.som import points
from hisosom_cli.settings.schema import Embed, MapTraining
from hisosom_cli.streams.rows import NumberedRows
from support.references import brute_force, cloud, descend, sheet


def level(parent, seed=0, **given):
    n = len(parent)
    columns = dict.fromkeys(Nodes._fields, np.ones(n)) | {"hits": np.full(n, 100)}
    columns |= {"x": cloud(n, 3, seed), "y": cloud(n, 2), "z": cloud(n, 2), "parent": parent}
    return Nodes(**{name: np.array(column) for name, column in (columns | given).items()})


RAGGED = Tree.of([level([-1] * 4), level([0, 0, 0, 2, 2], 1), level([5, 5, 8, 8, 8], 2)])


def test_the_model_at_a_level_keeps_shallower_leaves():
    assert RAGGED.at_level(1).tolist() == [0, 1, 2, 3]
    assert RAGGED.at_level(2).tolist() == [1, 3, 4, 5, 6, 7, 8]
    assert RAGGED.at_level(3).tolist() == [1, 3, 4, 6, 7, 9, 10, 11, 12, 13]
    assert [list(RAGGED.children(p)) for p in (-1, 1, 2)] == [[0, 1, 2, 3], [], [7, 8]]
    paths = [[1, -1, -1], [2, 7, -1], [2, 8, 12], [-1, -1, -1]]
    assert RAGGED.paths(np.array([1, 7, 12, -1])).tolist() == paths


@pytest.mark.parametrize("holes", [0, 0.3])
def test_routing_takes_the_best_child_at_each_level(holes):
    rows, nodes = cloud(300, 3, 5, holes), RAGGED.nodes
    wanted = [[*descend(row, nodes.x, nodes.parent), -1, -1][:3] for row in rows]
    assert route(rows, nodes.x, RAGGED.maps, RAGGED.starts).T.tolist() == wanted


@pytest.mark.parametrize("step", [7, 64, 3000])
def test_the_tally_is_right_however_the_rows_are_cut(step):
    rng, nodes = np.random.default_rng(0), cloud(9, 3, 1)
    labels = rng.integers(-1, 4, 2500, np.int32)
    rows = NumberedRows(cloud(2500, 3), np.arange(2500) + 10, rng.random(2500), labels)
    total = Tally(9)
    for start in range(0, 2500, step):
        part, block = Tally(9), rows.part(start, start + step)
        part.add(one_patch(block), nodes, np.array([0, 9]), np.array([3.0]))
        total.merge(part)
    found = total.columns(np.dtype(np.float32))
    bmu, distance = (column[:, 0] for column in brute_force(rows.x, nodes, 1))
    for j in range(9):
        own, apart = rows.take(np.flatnonzero(bmu == j)), distance[bmu == j]
        votes = np.bincount(own.label + 1, own.weight)[1:]
        wanted = {"hits": len(apart), "mass": own.weight.sum(), "example": own.row[apart.argmin()]}
        wanted["mqe"] = np.average(apart, weights=own.weight)
        wanted["noise"] = np.average(apart**2, weights=own.weight)
        wanted |= {"label": votes.argmax(), "share": votes.max() / votes.sum()}
        assert {name: found[name][j] for name in wanted} == pytest.approx(wanted, rel=1e-5)


def chosen(tree, **rule):
    unset = dict.fromkeys(("budget", "min_samples", "target_noise", "target_mqe"))
    patches = choose_patches(tree, StopRule(**unset | {"nodes": 10, "rows_per_node": 64} | rule))
    return dict(zip(patches.parent.tolist(), patches.nodes.tolist(), strict=True))


def test_a_patch_needs_rows_and_spread():
    tree = Tree.of([level([-1] * 5, hits=[0, 1, 4, 50, 50], noise=[0, 1, 1, 1, 0])])
    assert chosen(tree) == {2: 4, 3: 10}
    assert chosen(tree, min_samples=50) == {3: 10}
    assert chosen(tree, min_samples=51) == chosen(tree, nodes=1) == {}


def test_a_target_is_judged_for_each_map():
    errors = {"noise": [1.0, 9, 5, 9], "mqe": [3.0, 3, 1, 1], "mass": [3.0, 1, 1, 1]}
    tree = Tree.of([level([-1, -1]), level([0, 0, 1, 1], **errors)])  # noise 3 and 7
    assert list(chosen(tree, target_noise=2.9)) == [2, 3, 4, 5]
    assert list(chosen(tree, target_noise=3.0)) == [4, 5]
    assert list(chosen(tree, target_mqe=2.0)) == [2, 3]
    assert chosen(tree, target_noise=3.0, target_mqe=2.0) == {}


def test_ghsom_expands_the_units_above_tau2():
    tree = Tree.of([level([-1] * 3, mqe=[0.1, 0.3, 0.5])])
    assert list(chosen(tree, nodes=None, tau2=0.1, spread=2.0)) == [1, 2]


def test_a_budget_counts_the_leaves_that_stay():
    tree = Tree.of([level([-1] * 4, noise=[0.0, 1, 4, 16])])
    assert chosen(tree, nodes=None, budget=36) == {1: 5, 2: 10, 3: 20}
    assert chosen(tree, nodes=None, budget=3) == {}


@pytest.mark.parametrize("seed", range(8))
def test_the_budget_is_shared_nearly_as_well_as_any_way(seed):
    rng = np.random.default_rng(seed)
    error, most = rng.lognormal(size=4), rng.integers(4, 14, 4)
    every = np.array(list(product(*(range(1, m + 1) for m in most))))
    sizes = share_budget(error, most, 20, 2)
    assert sizes.sum() == min(20, most.sum())
    assert ((sizes >= 1) & (sizes <= most)).all()
    assert (error / sizes).sum() <= 1.03 * (error / every[every.sum(axis=1) <= 20]).sum(1).min()


def test_equal_patches_still_get_their_budget():
    sizes = share_budget(np.ones(10), np.full(10, 50), 19, 2)
    assert sorted(sizes) == [1] + [2] * 9


def test_ghsom_inserts_a_line_towards_the_least_similar_neighbour():
    grid = np.float32([[[0], [10]], [[1], [13]]])
    assert ghsom.insert_line(grid, 0, 0)[..., 0].tolist() == [[0, 5, 10], [1, 7, 13]]
    assert ghsom.insert_line(grid.transpose(1, 0, 2), 1, 1)[:, 1, 0].tolist() == [1, 7, 13]


def test_ghsom_grows_from_2_by_2_until_tau1_or_its_bound():
    x, centre = sheet(800), np.float32([1, 0.5])
    rows, how = (
        points(x, np.ones(800)),
        som_options(MapTraining(algorithm="ghsom"), Embed(), thorough=True),
    )
    parent_error, sizes = brute_force(x, centre[None], 1)[1].mean(), []
    for tau1 in 1.0, 0.4, 0.2:
        nodes, lattice = ghsom.grow(rows, centre, 800, tau1, how)
        bmu, distance = brute_force(x, nodes, 1)
        assert np.mean([distance[bmu == j].mean() for j in np.unique(bmu)]) <= tau1 * parent_error
        assert len(nodes) == lattice.rows * lattice.columns
        sizes.append(len(nodes))
    assert 4 == sizes[0] < sizes[1] < sizes[2]
    assert 12 < len(ghsom.grow(rows, centre, 20, 0.01, how)[0]) <= 20


@pytest.mark.parametrize("radius", [0.4, 1.0])
def test_ghsom_covers_a_sheet_with_a_sheet_and_not_a_ribbon(radius):
    how = som_options(MapTraining(algorithm="ghsom", radius=radius), Embed(), thorough=True)
    _, lattice = ghsom.grow(
        points(sheet(2000), np.ones(2000)), np.float32([1, 0.5]), 100, 0.01, how
    )
    assert min(lattice.rows, lattice.columns) >= 5


def test_a_node_that_took_all_its_parents_rows_is_not_refined_without_end():
    def level(parent, hits):
        count = len(hits)
        x, ones = cloud(count, 2), np.ones(count)
        return Nodes(x, x, x, np.array(parent), np.array(hits), ones, ones, ones, ones, ones, ones)

    tree = Tree.of([level([-1, -1], [10, 20]), level([0, 0, 1, 1], [10, 0, 12, 8])])
    rule = StopRule(None, None, None, target_noise=0.1, target_mqe=None, rows_per_node=64)
    assert choose_patches(tree, rule).parent.tolist() == [4, 5]
