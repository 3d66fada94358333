"""Completion, distinct matches, the beam and interpolation, on arrays."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hisosom_cli.analysis.matching import complete
from hisosom_cli.analysis.matching.beam import beam_search
from hisosom_cli.analysis.matching.distinct import build_distinct_rule, distinct
from hisosom_cli.hierarchy.interpolation import densify
from hisosom_cli.hierarchy.tree import Nodes, Tree
from hisosom_cli.neighbors.search import Matches, NodeIndex


def nearest(nodes, rows, k):
    distance = np.sqrt(np.nansum(np.square(rows[:, None] - nodes), axis=2))
    node = np.argsort(distance, axis=1, kind="stable")[:, :k]
    return Matches(node, np.take_along_axis(distance, node, 1))


def filled(rows, nodes, hits=None):
    rows = np.array(rows, float)
    near = np.ascontiguousarray(nearest(nodes, rows, complete.NEIGHBOURS).node)
    hits = np.ones(len(nodes), np.int64) if hits is None else hits
    return complete.completed(rows, near, nodes.astype(np.float32), hits)


def kriged(row, nodes, hits):
    """Ordinary kriging in its textbook form, with a Lagrange multiplier."""
    known, k = ~np.isnan(row), len(nodes)
    own = np.square(nodes[:, known] - row[known]).sum(axis=1)
    pairs, own = cdist(nodes[:, known], nodes[:, known]) ** 2 / own.mean(), own / own.mean()
    noise = complete.RIDGE * (complete.NEAR + own) ** 2 * np.sqrt(hits).mean() / np.sqrt(hits)

    def variogram(squared):
        return (complete.SLOPE * squared + 1 - np.exp(-complete.BEND * squared)) / 2

    def guess(noise):
        left = np.block([[variogram(pairs) - np.diag(noise), np.ones((k, 1))], [np.ones(k), 0]])
        return np.linalg.solve(left, np.append(variogram(own), 1))[:k] @ nodes[:, ~known]

    dissent = np.square(nodes[:, ~known] - guess(noise)).sum(axis=1)
    return guess(noise + complete.DISAGREEMENT * (dissent / dissent.mean()) ** 2)


def test_completion_is_kriging_under_each_rows_own_mask():
    rng = np.random.default_rng(0)
    nodes, hits = rng.normal(size=(200, 6)).astype(np.float32), rng.integers(1, 30, 200)
    rows = rng.normal(size=(20, 6))
    for row in rows:
        row[rng.permutation(6)[: rng.integers(1, 4)]] = np.nan
    found = filled(rows, nodes, hits)
    for row, near, answer in zip(rows, nearest(nodes, rows, 48).node, found, strict=True):
        expected = row.copy()
        expected[np.isnan(row)] = kriged(row, nodes[near].astype(float), hits[near])
        np.testing.assert_allclose(answer, expected, atol=2e-5)


def test_a_curved_surface_is_completed_far_better_than_by_its_nearest_node():
    u = np.random.default_rng(0).uniform(-1, 1, (700, 2))
    x = np.column_stack([u, np.sin(3 * u[:, 0]) * np.cos(2 * u[:, 1])])
    nodes, truth, rows = x[:500], x[500:, 2], x[500:] * [1, 1, np.nan]
    best = nodes[nearest(nodes, rows, 1).node[:, 0], 2]
    assert np.std(filled(rows, nodes)[:, 2] - truth) < np.std(best - truth) / 5


def test_noise_is_averaged_with_one_known_column():
    rng = np.random.default_rng(0)
    u, asked = rng.uniform(-1, 1, 600), np.linspace(-0.9, 0.9, 200)
    nodes = np.column_stack([u, u**2 + rng.normal(0, 0.1, 600)])
    assert np.std(filled(asked[:, None] * [1, np.nan], nodes)[:, 1] - asked**2) < 0.04


def test_an_ambiguous_row_gets_the_branch_of_its_best_match():
    angle = np.random.default_rng(0).uniform(0, 2 * np.pi, 300)
    nodes = np.column_stack([np.cos(angle), np.sin(angle)])
    rows = np.linspace(-0.8, 0.8, 100)[:, None] * [1, np.nan]
    side = np.sign(nodes[nearest(nodes, rows, 1).node[:, 0], 1])
    assert set(side) == {-1, 1}
    expected = side * np.sqrt(1 - rows[:, 0] ** 2)
    np.testing.assert_allclose(filled(rows, nodes)[:, 1], expected, atol=0.01)


def test_a_row_on_a_node_gets_that_node():
    nodes = np.random.default_rng(0).normal(size=(100, 4))
    np.testing.assert_allclose(filled(nodes * [1, 1, np.nan, np.nan], nodes), nodes, atol=1e-6)


def test_a_category_is_answered_from_its_own_nodes():
    values = np.linspace(-1, 1, 21)
    nodes = np.column_stack([np.repeat([0, 1], 21), np.append(values, 2 + values)])
    np.testing.assert_allclose(filled([[0, np.nan], [1, np.nan]], nodes)[:, 1], [0, 2], atol=1e-6)


@pytest.mark.parametrize("count", [1, 2, 60])
def test_identical_nodes_and_far_rows_give_finite_answers(count):
    nodes = np.tile([1.0, 5.0], (count, 1))
    found = filled([[1, np.nan], [3, np.nan], [1e150, np.nan]], nodes)
    np.testing.assert_allclose(found[:, 1], 5)


def test_units_do_not_matter():
    rng = np.random.default_rng(0)
    nodes, rows = rng.normal(size=(100, 3)), rng.normal(size=(10, 3)) * [1, 1, np.nan]
    np.testing.assert_allclose(filled(rows * 2**-30, nodes * 2**-30) * 2**30, filled(rows, nodes))


@pytest.mark.parametrize("radius", [0.0, 0.6, 2.5, 100.0])
def test_distinct_matches_are_the_greedy_ones(radius):
    rng = np.random.default_rng(0)
    nodes, label = (
        np.repeat(rng.normal(size=(60, 4)).astype(np.float32), 5, axis=0),
        np.arange(300) // 5 % 2,
    )
    rows = rng.normal(size=(12, 4))
    rows[2:, 2:], rows[-1] = np.nan, np.nan
    answers = build_distinct_rule(nodes, label.astype(np.int32), radius)

    found = distinct(NodeIndex(nodes.astype(np.float32)).nearest, rows, np.isnan(rows), 6, answers)
    assert (found.node[-1] == -1).all()
    for row, answer in zip(rows[:-1], found.node, strict=False):
        part, kept = nodes[:, np.isnan(row)] if np.isnan(row).any() else nodes, []
        for node in nearest(nodes, row[None], 300).node[0]:
            apart = np.linalg.norm(part[kept] - part[node], axis=1) > radius
            if (apart | (label[kept] != label[node])).all():
                kept.append(node)
        assert answer.tolist() == (kept + [-1] * 6)[:6]


def level(x, parent, **columns):
    blank = dict.fromkeys(Nodes._fields, np.zeros(len(x), np.int64))
    given = {"x": x.astype(np.float32), "y": np.zeros((len(x), 0)), "z": np.zeros((len(x), 2))}
    return Nodes(**blank | given | {"parent": parent} | columns)


@pytest.fixture
def tree():
    """Three levels, with childless nodes in the upper two."""
    rng = np.random.default_rng(0)
    parent = np.concatenate([np.full(8, -1), np.repeat(range(7), 5), np.repeat(range(10, 40), 4)])
    x = rng.normal(size=(len(parent), 3))
    for node in range(8, len(x)):
        x[node] = x[parent[node]] + x[node] / 2
    return Tree.of([level(x[a:b], parent[a:b]) for a, b in ((0, 8), (8, 43), (43, len(x)))])


@pytest.mark.parametrize("width", [1, 3, 1000])
@pytest.mark.parametrize("depth", [2, 3])
def test_the_beam_ranks_all_that_it_visits(tree, width, depth):
    rows = np.random.default_rng(1).normal(size=(30, 3))
    rows[::2, 0] = np.nan
    x, parent = tree.nodes.x.astype(float), tree.nodes.parent
    found = beam_search(tree.nodes.x, tree.maps, rows, 4, width, np.ones(tree.starts[depth], bool))
    for row, node, distance in zip(rows, *found, strict=True):
        apart, best, visited = np.sqrt(np.nansum(np.square(x - row), axis=1)), [-1], []
        for _ in range(depth):
            children = np.flatnonzero(np.isin(parent, best))
            best, visited = sorted(children, key=apart.item)[:width], [*visited, *children]
        assert node.tolist() == sorted(visited, key=apart.item)[:4]
        np.testing.assert_allclose(distance, apart[node])


def test_a_narrow_beam_widens_until_it_has_k_matches(tree):
    last = np.isin(np.arange(len(tree.nodes.x)), tree.at_level(3))
    found = beam_search(tree.nodes.x, tree.maps, np.array([[0, 0, 0], [np.nan] * 3]), 1000, 1, last)
    assert sorted(found.node[0]) == tree.at_level(3).tolist()
    assert (found.node[1] == -1).all()


@pytest.mark.parametrize(
    ("labels", "columns"), [(1, [0, 1, 2, 3, 4, 5, 6]), (2, [0, 1, 2, 4, 5, 6])]
)
def test_interpolation_stays_within_a_label(labels, columns):
    z = np.array(list(np.ndindex(4, 2)), np.float32)
    label = (z[:, 0] // 2 % labels).astype(np.int32)
    root = level(10 * z, np.full(8, -1), z=z, label=label)
    dense = densify(Tree.of([root]), 2, False, None, 0).nodes
    assert sorted(map(tuple, dense.z)) == [(a, b) for a in columns for b in range(3)]
    np.testing.assert_allclose(dense.x, 5 * dense.z)
    np.testing.assert_array_equal(dense.label, dense.z[:, 0] // 4 % labels)
