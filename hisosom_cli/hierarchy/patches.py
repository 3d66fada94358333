"""Fit one map to each of a batch of patches (Algorithm 3, steps I and II)."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.hierarchy.routing import Batch
from hisosom_cli.isosom.embed import auto_dim_limit, isomap
from hisosom_cli.isosom.fit import Map, Training, finish, train
from hisosom_cli.isosom.graph import distinct_sample, neighbour_graph
from hisosom_cli.isosom.lattice import positions
from hisosom_cli.isosom.som import Points, compact_points
from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.nearest import take
from hisosom_cli.neighbors.random import mix, pick, stratum

SAMPLES_PER_NODE = 3  # a polished patch needs its graph only for the order
FEWEST_SAMPLES = 64


class Recipe(NamedTuple):
    """How a level's maps are made. A size of 0 is chosen for each patch."""

    n_neighbors: int
    max_samples: int
    dim: int
    landmarks: int
    training: Training


class Patches(NamedTuple):
    """One entry for each patch that gets a map."""

    parent: np.ndarray  # the node whose rows these are
    rows: np.ndarray  # how many it has
    used: np.ndarray  # how many of them train the map
    nodes: np.ndarray  # the most that its map may have
    centre: np.ndarray  # (patches, d): the parent's x, for columns that no row knows

    def part(self, start: int, stop: int) -> "Patches":
        return Patches(*(column[start:stop] for column in self))


class Fitted(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    maps: np.ndarray  # patch p has the nodes maps[p]:maps[p + 1]; none if it has no spread
    bridges: int


class Sampler(NamedTuple):
    """The rows that train each patch, gathered while all of its rows stream past."""

    x: np.ndarray
    weight: np.ndarray
    offsets: np.ndarray
    seen: np.ndarray
    kept: np.ndarray


def new_sampler(patches: Patches) -> Sampler:
    offsets = np.append(0, np.cumsum(patches.used))
    x = np.empty((offsets[-1], patches.centre.shape[1]), patches.centre.dtype)
    seen, kept = np.zeros((2, len(patches.used)), np.int64)
    return Sampler(x, np.empty(len(x)), offsets, seen, kept)


@kernel
def collect(into: Sampler, patches: Patches, rows: Batch, offsets: np.ndarray, seed: int) -> None:
    """Take the chosen ones from the next `rows`, which are grouped by patch at `offsets`."""
    for p in range(len(patches.parent)):
        own_seed, count = mix(seed, -patches.parent[p] - 2), offsets[p + 1] - offsets[p]
        while into.kept[p] < patches.used[p]:
            i = into.kept[p]
            if patches.used[p] < patches.rows[p]:
                i = stratum(patches.rows[p], patches.used[p], own_seed, i)
            if i - into.seen[p] >= count:
                break
            source, target = offsets[p] + i - into.seen[p], into.offsets[p] + into.kept[p]
            for c in range(rows.x.shape[1]):
                into.x[target, c] = rows.x[source, c]
            into.weight[target] = rows.weight[source] if len(rows.weight) else 1.0
            into.kept[p] += 1
        into.seen[p] += count


@leaf
def _landmarks(recipe: Recipe, points: int) -> int:
    if recipe.landmarks:
        return recipe.landmarks
    return max(
        2 * recipe.dim, min(16, max(6, points // 4)) if recipe.training.polish_epochs else 64
    )


@inner
def _fit_patch(
    rows: Points, count: int, centre: np.ndarray, recipe: Recipe, seed: int
) -> tuple[Map, int]:
    how, most = recipe.training, recipe.max_samples
    if not most:
        most = max(FEWEST_SAMPLES, SAMPLES_PER_NODE * count) if how.polish_epochs else len(rows.x)
    while True:
        picks = pick(len(rows.x), most, seed)
        weight = np.empty(len(picks))
        for i in range(len(picks)):
            weight[i] = rows.weight[picks[i]]
        sample = distinct_sample(take(rows.x, picks), weight, centre)
        if len(sample.x) >= count or most >= len(rows.x) or recipe.max_samples:
            break
        most *= 4  # copies crowded out the rarer rows
    y, bridges = sample.x, 0
    if how.embedded:
        graph = neighbour_graph(sample.x, min(recipe.n_neighbors, max(5, len(y) // 5)))
        landmarks = _landmarks(recipe, len(y))
        y, bridges = isomap(sample.x, graph, recipe.dim, landmarks, seed).y, graph.bridges
    return finish(train(sample, y, rows, count, how, seed), sample, y, rows, how), bridges


@kernel
def fit_patches(rows: Sampler, patches: Patches, recipe: Recipe, seed: int) -> Fitted:
    """Each patch is seeded by its parent's id, so the batch that it is in does not matter."""
    room, d = 0, rows.x.shape[1]
    for count in patches.nodes:
        room += count
    most_dim = (
        recipe.dim if recipe.dim else min(d, auto_dim_limit(_landmarks(recipe, np.int64(1 << 30))))
    )
    x, z = np.empty((room, d), rows.x.dtype), np.empty((room, 2), np.float32)
    y = np.zeros((room, most_dim if recipe.training.embedded else 0), rows.x.dtype)
    maps, bridges = np.zeros(len(patches.nodes) + 1, np.int64), 0
    for p in range(len(patches.nodes)):
        start, stop = rows.offsets[p], rows.offsets[p + 1]
        patch = compact_points(rows.x[start:stop], rows.weight[start:stop])
        own_seed = mix(seed, patches.parent[p])
        fitted, added = _fit_patch(patch, patches.nodes[p], patches.centre[p], recipe, own_seed)
        size, place = len(fitted.x) if len(fitted.x) > 1 else 0, positions(fitted.lattice)
        maps[p + 1], bridges = maps[p] + size, bridges + added
        for j in range(size):
            for c in range(d):
                x[maps[p] + j, c] = fitted.x[j, c]
            for c in range(min(y.shape[1], fitted.y.shape[1])):
                y[maps[p] + j, c] = fitted.y[j, c]
            z[maps[p] + j, 0], z[maps[p] + j, 1] = place[j, 0], place[j, 1]
    return Fitted(x[: maps[-1]], y[: maps[-1]], z[: maps[-1]], maps, bridges)
