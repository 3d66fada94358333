"""Fit one map to each of a batch of patches (Algorithm 3, steps I and II)."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.embed import auto_dim_limit
from hisosom_cli.isosom.fit import fit_map, patch_landmarks
from hisosom_cli.isosom.lattice import positions
from hisosom_cli.isosom.options import AUTO, MapOptions
from hisosom_cli.neighbors.arrays import offsets_of
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.random import mix

ANY_SIZE = 1 << 30  # more points than a graph may have


class Patches(NamedTuple):
    """The patches that get a map, with one entry for each. A patch is the rows of one node."""

    parent: np.ndarray  # the node whose rows these are
    rows: np.ndarray  # how many it has
    used: np.ndarray  # how many of them train the map, if none stands out
    nodes: np.ndarray  # the most that its map may have
    centre: np.ndarray  # (patches, d): the parent's x, for columns that no row knows
    mass: np.ndarray  # the rows' total weight
    noise: np.ndarray  # their mean squared distance from the centre, in float64

    def part(self, start: int, stop: int) -> "Patches":
        """Return the patches `start:stop`."""
        return Patches(*(column[start:stop] for column in self))


class FittedMaps(NamedTuple):
    """The nodes of several maps, end to end."""

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    maps: np.ndarray  # patch p has the nodes maps[p]:maps[p + 1]; none if it has no spread
    bridges: int


class PatchSamples(NamedTuple):
    """Patch p is trained on the rows `offsets[p]:offsets[p + 1]`, which are in a random order."""

    x: np.ndarray
    weight: np.ndarray
    offsets: np.ndarray


def merge_maps(fitted: FittedMaps, which: np.ndarray, others: FittedMaps) -> FittedMaps:
    """Put `others` in the places of the patches in the mask `which`, which `fitted` lacks."""
    patch = np.arange(len(which))
    sizes = np.diff(fitted.maps)
    owner = np.append(np.repeat(patch, sizes), np.repeat(patch[which], np.diff(others.maps)))
    order = np.argsort(owner, kind="stable")
    y = np.zeros((len(others.x), fitted.y.shape[1]), fitted.y.dtype)
    y[:, : others.y.shape[1]] = others.y[:, : y.shape[1]]
    pairs = (fitted.x, others.x), (fitted.y, y), (fitted.z, others.z)
    x, y, z = (np.concatenate(pair, dtype=pair[0].dtype)[order] for pair in pairs)
    sizes[which] = np.diff(others.maps)
    return FittedMaps(x, y, z, offsets_of(sizes), fitted.bridges + others.bridges)


@kernel
def fit_patches(
    samples: PatchSamples, patches: Patches, options: MapOptions, seed: int
) -> FittedMaps:
    """Fit each patch's map. Its seed comes from its parent's id, so its batch does not matter."""
    room, d, most_dim = 0, samples.x.shape[1], options.dim
    for count in patches.nodes:
        room += count
    if most_dim == AUTO:
        most_dim = min(d, auto_dim_limit(patch_landmarks(options, np.int64(ANY_SIZE))))
    x, z = np.empty((room, d), samples.x.dtype), np.empty((room, 2), np.float32)
    y = np.zeros((room, most_dim if options.som.embedded else 0), samples.x.dtype)
    maps, bridges = np.zeros(len(patches.nodes) + 1, np.int64), 0
    for p in range(len(patches.nodes)):
        start, stop, maps[p + 1] = samples.offsets[p], samples.offsets[p + 1], maps[p]
        if min(patches.nodes[p], stop - start) < 2:
            continue
        rows, weight = samples.x[start:stop], samples.weight[start:stop]
        own_seed = mix(seed, patches.parent[p])
        fitted, added = fit_map(
            rows, weight, patches.nodes[p], patches.centre[p], options, own_seed
        )
        size, place = len(fitted.x) if len(fitted.x) > 1 else 0, positions(fitted.lattice)
        maps[p + 1], bridges = maps[p] + size, bridges + added
        for j in range(size):
            at = np.uint64(maps[p] + j)
            for c in range(d):
                x[at, c] = fitted.x[j, c]
            for c in range(min(y.shape[1], fitted.y.shape[1])):
                y[at, c] = fitted.y[j, c]
            z[at, 0], z[at, 1] = place[j, 0], place[j, 1]
    return FittedMaps(x[: maps[-1]], y[: maps[-1]], z[: maps[-1]], maps, bridges)
