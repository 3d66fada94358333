"""One picture of the whole tree: cells nest, child maps face their neighbours, rows have places."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from hisosom_cli.analysis.layout import TreeLayout
from hisosom_cli.hierarchy.routing import route
from hisosom_cli.isosom.adjacency import corners, directions, neighbours
from support.drawn import grid, tree_of

LATTICES = pytest.mark.parametrize("hexagonal", [True, False], ids=["hex", "rect"])


def holed(rows, columns, count, hexagonal):
    return grid(rows, columns, hexagonal)[np.random.default_rng(0).permutation(rows * columns)][
        :count
    ]


def flat_tree(hexagonal):
    """Over a plane in 4 columns. Each child map is turned or mirrored at random."""
    rng, root = np.random.default_rng(2), grid(3, 4, hexagonal)
    child, points = grid(3, 3, hexagonal)[:7], [root]
    for centre in root:
        cos, sin = rng.choice(directions(hexagonal))
        turn = np.array([(cos, -sin), (sin, cos)]) * (1, rng.choice([-1, 1]))
        points.append(centre + 0.2 * (child - child.mean(axis=0)) @ turn.T)
    points, plane = np.concatenate(points), np.linalg.qr(rng.normal(size=(4, 2)))[0].T
    return tree_of([root, child], points @ plane), points, plane


@LATTICES
def test_neighbours_are_the_nodes_of_the_same_map_one_step_away(hexagonal):
    z = np.tile(holed(7, 9, 40, hexagonal) - grid(4, 4, hexagonal)[-1], (2, 1))
    owner = np.repeat([-1, 0], 40)
    for step, found in zip(directions(hexagonal), neighbours(z, hexagonal, owner).T, strict=True):
        there = (cdist(z + step, z) < 0.01) & (owner[:, None] == owner)
        assert found.tolist() == np.where(there.any(axis=1), there.argmax(axis=1), -1).tolist()


@pytest.mark.parametrize("kinds", [(True, True, False), (False, False, True)])
def test_cells_lie_inside_their_parents_and_keep_their_lattice(kinds):
    tree = tree_of([holed(4, 5, count, kind) for count, kind in zip((9, 7, 5), kinds, strict=True)])
    layout = TreeLayout(tree, kinds)
    assert np.array_equal(layout.place[:9], tree.level(1).z)
    for parent in range(tree.starts[2]):
        level, ids = tree.level_of(parent), tree.children(parent)
        place, width = layout.place[ids], layout.width[ids.start]
        assert pdist(place) == pytest.approx(width * pdist(tree.nodes.z[ids]))
        rim = place[:, None] + width * corners(kinds[level]) - layout.place[parent]
        assert 0.4 < (rim @ directions(kinds[level - 1]).T).max() / layout.width[parent] < 0.5


@LATTICES
def test_child_maps_are_turned_to_agree_with_the_root(hexagonal):
    tree, points, _ = flat_tree(hexagonal)
    layout = TreeLayout(tree, [hexagonal] * 2)
    for ids in map(tree.children, range(12)):
        drawn = np.diff(layout.place[ids], axis=0) / layout.width[ids.start]
        assert drawn == pytest.approx(np.diff(points[ids], axis=0) / 0.2, abs=1e-4)


@LATTICES
def test_on_a_flat_map_a_row_is_placed_where_it_is(hexagonal):
    z = grid(5, 5, hexagonal)
    rows = z[12] + np.random.default_rng(0).uniform(-0.3, 0.3, (50, 2))
    assert TreeLayout(tree_of([z], z), [hexagonal]).of_rows(rows) == pytest.approx(rows, abs=1e-5)


def test_rows_lie_in_their_leaf_whatever_their_gaps_or_company():
    (tree, _, plane), rng = flat_tree(True), np.random.default_rng(0)
    rows = (rng.uniform(-1, 4, (300, 2)) @ plane).astype(np.float32)
    rows[rng.random(rows.shape) < 0.3] = np.nan
    rows[0], rows[1] = np.nan, 1e30
    layout, known = TreeLayout(tree, [True] * 2), ~np.isnan(rows).all(axis=1)
    places = layout.of_rows(rows)
    assert np.array_equal(np.isfinite(places).all(axis=1), known)
    leaf, known[1] = route(rows, tree.nodes.x, tree.maps, tree.starts)[-1], False
    assert (np.linalg.norm(places - layout.place[leaf], axis=1) < layout.width[leaf] / 2)[
        known
    ].all()
    assert np.array_equal(layout.of_rows(rows[7:20]), places[7:20], equal_nan=True)
    assert layout.of_rows(rows[:0]).shape == (0, 2)
