"""Regions of the layout at every scale, each named by the words that set its rows apart.

The coarsest regions are groups of the root's nodes, and the finest are single nodes. A word's score
is its term of the Kullback-Leibler divergence, p log(p / q). Here p is the share of the region's
rows that have the word, and q is the mean of that share in the enclosing region and in all rows.
So a name is common in its region and rare elsewhere, and adds to the name of the one around it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hisosom_cli.analysis.clusters.linkage import WardLinkage, cut, merge_order, squared_distances
from hisosom_cli.model import Model
from hisosom_cli.neighbors.nearest import bmus, prepare
from hisosom_cli.views.colours import REGION_COLOURS
from hisosom_cli.views.grid import MapGrid
from hisosom_cli.views.words import NodeWords, describe_in_words, members_of

MOST_GROUPED = 2000  # root nodes; Ward's method takes time and memory in their square
COMPACTNESS = 0.6  # the weight of a node's place beside its vector; with less, regions scatter
FARTHEST = 1.5  # times the median; farther nodes are drawn in, or each would be a region
FINER = 4  # each layer has so many times the regions of the last: one for each doubling of the zoom
LARGE_MAP = 40  # nodes; a larger child map is named in parts before its nodes are
MOST_REGIONS = 30_000  # in one layer; more would have too few rows each to be worth their bytes
LEAST_LIFT = 1.25  # a word must be this much commoner in a region than around it
STEM = 4  # words that share so many first letters, as music and musical do, say the same
NAME_WORDS, LEAST_SCORE = 3, 0.2  # a name stays short, and has no word far weaker than its first


class Regions(NamedTuple):
    """The regions that have a name, the coarsest first."""

    names: list[list[str]]  # up to `NAME_WORDS` words each, the strongest first
    place: np.ndarray  # (regions, 2) in the layout
    width: np.ndarray  # (regions,) in root cells
    node: np.ndarray  # (regions,): the node that the region is, or -1
    top: np.ndarray  # (regions,): the coarsest region that it lies in
    root_top: np.ndarray  # (root nodes,): the same for each node of the root
    top_names: list[list[str]]  # of all the coarsest regions, even those without a word


def _group_root(model: Model) -> Iterator[np.ndarray]:
    """Yield ever finer groups of the root's nodes, which are both alike and close on the map."""
    root, ids = model.tree.level(1), MapGrid.of(model, most=MOST_GROUPED).ids
    x, z = (part[ids] - part[ids].mean(axis=0, dtype=float) for part in (root.x, root.z))
    lengths = np.linalg.norm(x, axis=1, keepdims=True)
    x /= np.maximum(1, lengths / (FARTHEST * np.median(lengths) or 1))
    x, z = x / (np.linalg.norm(x) or 1), COMPACTNESS * z / (np.linalg.norm(z) or 1)
    ward = WardLinkage(squared_distances(np.hstack([x, z])), np.ones(len(ids)), power=1)
    merges, nearest = merge_order(ward, len(ids)), bmus(prepare(root.z), root.z[ids])[0]
    count = min(len(REGION_COLOURS), len(ids) ** 0.5)
    while count <= len(ids) / 2:
        yield cut(merges, round(count))[nearest]
        count *= FINER


def _layers(model: Model, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield a key to each node's region in each layer, and whether those keys are nodes' ids."""
    tree, layout, paths = model.tree, model.layout, model.tree.paths(nodes)
    for groups in list(_group_root(model)) or [np.zeros(tree.starts[1], int)]:
        yield groups[paths[:, 0]], False
    own = paths[:, 0]
    yield own, True
    for below in paths.T[1:]:
        above, own = own, np.where(below < 0, own, below)
        offset = (layout.place[own] - layout.place[above]) / layout.width[above, None]
        ninth = np.clip(np.round(3.5 * offset), -1, 1).astype(int) @ (1, 3) + 4
        large = np.diff(tree.maps)[above + 1] > LARGE_MAP
        yield 9 * above + np.where(large, ninth, 0), False
        yield own, True


def _tidy(candidates: list[str], words: NodeWords) -> list[str]:
    """Make a name of the first of a text's candidate words. Join phrases, and skip near repeats."""
    name: list[str] = []
    for word in candidates:
        for at, known in enumerate(name):
            if (known, word) in words.phrases or (word, known) in words.phrases:
                name[at] = (
                    f"{known} {word}" if (known, word) in words.phrases else f"{word} {known}"
                )
                break
            if known[:STEM].lower() == word[:STEM].lower():
                break
        else:
            name.append(word)
    return name[:NAME_WORDS]


def _choose_names(
    words: NodeWords,
    shares: sparse.csr_array,
    rows: np.ndarray,
    outer_shares: sparse.csr_array,
    parent: np.ndarray,
) -> list[list[str]]:
    """Name each region from its words' `shares`, and those of its `parent` in the layer above."""
    found, everywhere = shares.tocoo(), words.counts.sum(axis=0) / words.rows.sum()
    # One row is taken off each count, since a word that occurs once says nothing.
    share = found.data - 1 / rows[found.row]
    keep = (share * rows[found.row] > 0.5) & (found.data > words.least_share)
    keep &= np.bincount(parent)[parent[found.row]] > 1  # all of a parent needs no other name
    if not keep.any():
        return [[] for _ in rows]
    region, word, share = found.row[keep], found.col[keep], share[keep]
    lift = 2 * share / (everywhere[word] + outer_shares[parent[region], word])
    score = np.where(lift > LEAST_LIFT, share * np.log(lift), 0) * words.weights[word]
    order = np.flatnonzero(score)[np.lexsort((-score[score > 0], region[score > 0]))]
    first = np.searchsorted(region[order], region[order])
    plain = score[order] / words.weights[word[order]]
    order = order[
        (np.arange(len(order)) - first < 2 * NAME_WORDS) & (plain > LEAST_SCORE * plain[first])
    ]
    names: list[list[str]] = [[] for _ in rows]
    for at, code in zip(region[order].tolist(), word[order].tolist(), strict=True):
        names[at].append(words.words[code])
    return [name[:NAME_WORDS] if words.least_share else _tidy(name, words) for name in names]


def name_regions(model: Model, words: NodeWords | None) -> Regions:
    """Divide the layout into regions at every scale, and name them.

    Without the `words` of any texts, the names come from the nodes' labels and values.
    """
    words = words or describe_in_words(model)
    place, width = model.layout.place[words.nodes], model.layout.width[words.nodes]
    weight, parts, all_names = words.rows + 1e-9, [], []
    outer, outer_names = np.zeros(len(weight), int), [[""]]
    outer_shares = sparse.csr_array(words.counts.sum(axis=0)[None] / weight.sum())
    for layer, (keys, are_nodes) in enumerate(_layers(model, words.nodes)):
        keys, first, group = np.unique(keys, return_index=True, return_inverse=True)
        if len(keys) > MOST_REGIONS or (layer and len(keys) == len(outer_names)):
            continue
        members, parent = members_of(group, len(keys)), outer[first]
        rows = members @ weight
        shares = sparse.csr_array((members @ words.counts) / rows[:, None])
        names = _choose_names(words, shares, rows, outer_shares, parent)
        if not layer:
            top, top_names = group, names
        centre = members @ (weight[:, None] * place) / rows[:, None]
        spread = 8 * np.square(place - centre[group]).sum(axis=1) + width**2
        size, node = np.sqrt(members @ (weight * spread) / rows), np.where(are_nodes, keys, -1)
        new = [at for at, name in enumerate(names) if name and name != outer_names[parent[at]]]
        parts.append((centre[new], size[new], node[new], top[first][new]))
        all_names += [names[at] for at in new]
        outer_names = [name or outer_names[at] for name, at in zip(names, parent, strict=True)]
        outer, outer_shares = group, shares
    root_top = np.empty(model.tree.starts[1], int)
    root_top[model.tree.paths(words.nodes)[:, 0]] = top
    centre, size, node, top = map(np.concatenate, zip(*parts, strict=True))
    return Regions(all_names, centre, size, node, top, root_top, top_names)
