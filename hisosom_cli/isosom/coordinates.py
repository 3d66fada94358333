"""Between the embedding Y and continuous positions on the lattice Z, through a map's nodes."""

import numpy as np

from hisosom_cli.isosom.lattice import ADJACENT
from hisosom_cli.isosom.lli import blend
from hisosom_cli.neighbors.nearest import k_nearest, prepare, winners

AROUND = 7  # a node and its neighbours on a hexagonal lattice


def to_lattice(y: np.ndarray, node_y: np.ndarray, node_z: np.ndarray) -> np.ndarray:
    """LLI over the BMU and its lattice neighbours only, so a fold in the map cannot mislead it."""
    z = node_z.astype(y.dtype)
    near, apart = k_nearest(prepare(z), z, AROUND)
    around = np.where(apart < ADJACENT, near, near[:, :1])
    bmu = winners(prepare(y), node_y)
    home = z.take(bmu, axis=0)
    offset = blend(y, around.take(bmu, axis=0), node_y, z, True) - home
    return home + offset / np.maximum(1, np.sqrt(offset[:, :1] ** 2 + offset[:, 1:] ** 2))


def from_lattice(z: np.ndarray, node_y: np.ndarray, node_z: np.ndarray) -> np.ndarray:
    """LLI over the nodes around each position; at a node's own position, that node's y."""
    node_z = node_z.astype(z.dtype)
    return blend(z, k_nearest(prepare(z), node_z, AROUND)[0], node_z, node_y, True)
