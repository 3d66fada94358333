"""The graph of a tree's leaves, linked by their rows' own neighbours.

Two leaves are linked by each pair of neighbouring rows that they hold, and by each row of one that
lies near the other (Tasdemir and Merenyi's CONN graph). The first kind of link finds the valleys
between groups. The second spans the small gaps within a group, which would else break it up.
"""

from functools import partial

import numpy as np
from scipy import sparse

from hisosom_cli.analysis.clusters.stored import Links, pick_rows
from hisosom_cli.analysis.sample import sample_of
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.neighbors.arrays import group
from hisosom_cli.neighbors.axes import main_subspace
from hisosom_cli.neighbors.nearest import k_nearest, prepare
from hisosom_cli.preprocess.cells import product
from hisosom_cli.preprocess.facts import Reference
from hisosom_cli.preprocess.scaling import Transforms
from hisosom_cli.streams.rows import ArrayRows, NumberedRows, RowSource
from hisosom_cli.streams.workers import Workers

MOST_LEAVES = 12_000  # with more, a level nearer the root is clustered, so that cost stops growing
AXES = 50  # wider rows are compared along this many principal axes, which also drops their noise
POWER_ITERATIONS = 3  # the axes need only span most of the variance
NEIGHBOURS = 16  # of a row, with itself: the usual 15 of UMAP and Scanpy
ONE_WAY = 0.1  # the link of two rows of which only one is the other's neighbour; else it is 1
NEAR_LEAVES = 4  # a row links its nearest leaf with the next three
NEAR_LEAF = 0.4  # the most that the first of these links counts; at 1 they blur the valleys
ROWS_PER_CELL, NEAR_CELLS = 256, 8  # a row's nearest 8 cells hold nearly all of its neighbours
FEW_ROWS = 256  # are enough to tell categories from measurements
MOST_CANDIDATES = 8192  # for the rows of a cell; only masses of equal rows reach this


def find_axes(x: np.ndarray) -> np.ndarray:
    """(d, at most AXES): a basis of the leading principal axes, by subspace iteration."""
    if x.shape[1] <= AXES:
        return np.eye(x.shape[1], dtype=x.dtype)
    centred = x - x.mean(axis=0, dtype=np.float64)
    return main_subspace(centred, AXES, steps=POWER_ITERATIONS).astype(x.dtype)


def _search_cell(x: np.ndarray, k: int, cell: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """(2, m): each row of the cell, paired with each of its nearest `k` among the candidates."""
    rows, candidates = cell
    candidates = candidates[:: -(-len(candidates) // MOST_CANDIDATES)]
    nearest = candidates[k_nearest(prepare(x[rows]), x[candidates], k)[0]]
    return np.array([rows.repeat(nearest.shape[1]), nearest.ravel()], np.int32)


def find_neighbours(
    x: np.ndarray, centres: np.ndarray, k: int, workers: Workers
) -> sparse.csr_array:
    """A matrix with a 1 for each of a row's `k` nearest rows, itself among them.

    The rows that are nearest to one centre form a cell. Their neighbours are sought only among the
    rows that have this centre among their nearest few, so a few neighbours are missed.
    """
    near = k_nearest(prepare(x), centres, NEAR_CELLS)[0].astype(np.int64)
    rows, row_starts = group(near[:, 0].copy(), len(centres))
    # A cell's own rows come first, so that the search can pass over most of the others.
    entries, entry_starts = group(near.T.ravel(), len(centres))
    candidates = np.split(entries % len(x), entry_starts[1:-1])
    cells = zip(np.split(rows, row_starts[1:-1]), candidates, strict=True)
    found = workers.map(
        partial(_search_cell, x, k), [cell for cell in cells if len(cell[0])], "finding neighbours"
    )
    pairs = np.hstack(list(found))
    return sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(x), len(x)))


def _project_rows(
    rows: RowSource, transforms: Transforms, leaves: np.ndarray, axes: np.ndarray, picks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Some rows along the axes, and their weights. The nearest leaf fills a row's gaps."""
    some = rows.gather(picks)
    x = some.x
    if (gaps := np.isnan(x)).any():
        x = np.where(gaps, leaves[k_nearest(prepare(x), leaves, 1)[0][:, 0]], x)
    return product(transforms.searched(x), axes).astype(axes.dtype), some.weights()


def _is_categorical(x: np.ndarray) -> bool:
    """Whether columns of two values, such as coded categories, hold most of the variance."""
    known = np.ma.masked_invalid(x.astype(np.float64))
    two_values = ((known == known.min(axis=0)) | (known == known.max(axis=0))).all(axis=0)
    variance = known.var(axis=0).filled(0)
    return bool(variance @ two_values.filled(False) > variance.sum() / 2)


def choose_level(tree: Tree) -> int:
    """The deepest level at which the model has at most MOST_LEAVES nodes, or else the root."""
    levels = range(2, tree.depth + 1)
    return max((at for at in levels if len(tree.at_level(at)) <= MOST_LEAVES), default=1)


def link_leaves(tree: Tree, transforms: Transforms, rows: RowSource, workers: Workers) -> Links:
    """Link the nodes of the deepest level that fits, by a bounded sample of the scaled `rows`."""
    level = choose_level(tree)
    ids = tree.at_level(level)
    ids = ids[tree.nodes.mass[ids] > 0]
    leaves = transforms.searched(tree.nodes.x[ids])
    axes = find_axes(leaves)

    count = len(picks := pick_rows(rows))
    blocks = np.split(picks, np.flatnonzero(np.diff(picks // rows.step)) + 1)
    task = partial(_project_rows, rows, transforms, leaves, axes)
    x, weight = map(np.concatenate, zip(*workers.map(task, blocks, "sampling rows"), strict=True))
    categorical = _is_categorical(rows.gather(picks[:: -(-count // FEW_ROWS)], workers).x)
    leaves, weight = leaves @ axes, weight / weight.mean()

    near, squared = k_nearest(prepare(x), leaves, NEAR_LEAVES)
    shape, starts = (count, ids.max() + 1), np.arange(count + 1)
    home = sparse.csr_array((np.sqrt(weight), ids[near[:, 0]], starts), shape)
    # A leaf counts by its rank and its nearness, so that a group far from all others stays apart.
    nearness = np.sqrt(weight[:, None] * squared[:, :1] / np.maximum(squared[:, 1:], 1e-37))
    nearness *= NEAR_LEAF / np.arange(1, near.shape[1])
    others = sparse.csr_array(
        (nearness.ravel(), ids[near[:, 1:]].ravel(), starts * nearness.shape[1]), shape
    )

    centres = leaves[:: max(1, len(leaves) * ROWS_PER_CELL // count)].copy()
    neighbours = find_neighbours(x, centres, min(NEIGHBOURS, 1 + int(count**0.5)), workers)
    directed = home.T @ (ONE_WAY * neighbours @ home + others)
    mutual = (home.T @ neighbours.multiply(neighbours.T) @ home).tocsr()
    links = sparse.triu(directed + directed.T + (1 - 2 * ONE_WAY) * mutual, format="coo")
    pairs = np.column_stack(links.coords).astype(np.int32)
    return Links(level, pairs, links.data.astype(np.float32), mutual[links.coords] > 0, categorical)


def rows_in_model(tree: Tree, reference: Reference | None) -> ArrayRows:
    """Give the rows to link a model by, if it has no others: its reference, or its deepest nodes.

    The nodes stand in for rows where the reference has fewer rows than there are leaves to link.
    """
    x, weight, *_ = sample_of(tree, reference)
    if reference is None or len(x) < len(tree.at_level(choose_level(tree))):
        ids = tree.at_level(tree.depth)
        x, weight = tree.nodes.x[ids], tree.nodes.mass[ids]
    rows = NumberedRows(x.astype(tree.nodes.x.dtype), np.arange(len(x)), weight, np.empty(0))
    return ArrayRows(rows)
