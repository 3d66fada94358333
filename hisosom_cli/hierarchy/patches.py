"""Fit one map to each of a batch of patches (Algorithm 3, steps I and II)."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.embed import auto_dim_limit
from hisosom_cli.isosom.fit import MapOptions, fit_map, patch_landmarks
from hisosom_cli.isosom.lattice import positions
from hisosom_cli.isosom.som import compact_points
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.random import mix, stratum
from hisosom_cli.streams.rows import NumberedRows


class Patches(NamedTuple):
    """One entry for each patch that gets a map."""

    parent: np.ndarray  # the node whose rows these are
    rows: np.ndarray  # how many it has
    used: np.ndarray  # how many of them train the map
    nodes: np.ndarray  # the most that its map may have
    centre: np.ndarray  # (patches, d): the parent's x, for columns that no row knows

    def part(self, start: int, stop: int) -> "Patches":
        return Patches(*(column[start:stop] for column in self))


class FittedMaps(NamedTuple):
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
def collect(
    into: Sampler, patches: Patches, rows: NumberedRows, offsets: np.ndarray, seed: int
) -> None:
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


@kernel
def fit_patches(rows: Sampler, patches: Patches, options: MapOptions, seed: int) -> FittedMaps:
    """Each patch is seeded by its parent's id, so the batch that it is in does not matter."""
    room, d = 0, rows.x.shape[1]
    for count in patches.nodes:
        room += count
    most_dim = (
        options.dim
        if options.dim
        else min(d, auto_dim_limit(patch_landmarks(options, np.int64(1 << 30))))
    )
    x, z = np.empty((room, d), rows.x.dtype), np.empty((room, 2), np.float32)
    y = np.zeros((room, most_dim if options.som.embedded else 0), rows.x.dtype)
    maps, bridges = np.zeros(len(patches.nodes) + 1, np.int64), 0
    for p in range(len(patches.nodes)):
        start, stop = rows.offsets[p], rows.offsets[p + 1]
        patch = compact_points(rows.x[start:stop], rows.weight[start:stop])
        own_seed = mix(seed, patches.parent[p])
        fitted, added = fit_map(patch, patches.nodes[p], patches.centre[p], options, own_seed)
        size, place = len(fitted.x) if len(fitted.x) > 1 else 0, positions(fitted.lattice)
        maps[p + 1], bridges = maps[p] + size, bridges + added
        for j in range(size):
            for c in range(d):
                x[maps[p] + j, c] = fitted.x[j, c]
            for c in range(min(y.shape[1], fitted.y.shape[1])):
                y[maps[p] + j, c] = fitted.y[j, c]
            z[maps[p] + j, 0], z[maps[p] + j, 1] = place[j, 0], place[j, 1]
    return FittedMaps(x[: maps[-1]], y[: maps[-1]], z[: maps[-1]], maps, bridges)
