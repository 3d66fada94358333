"""Between the embedding Y and continuous positions on the lattice Z, through a map's nodes."""

import numpy as np

from hisosom_cli.isosom.lattice import ADJACENT
from hisosom_cli.isosom.lli import RIDGE, blend
from hisosom_cli.neighbors.nearest import bmus, k_nearest, prepare


def to_lattice(y: np.ndarray, node_y: np.ndarray, node_z: np.ndarray) -> np.ndarray:
    """LLI over the BMU and its lattice neighbours only, so a fold in the map cannot mislead it."""
    z = node_z.astype(y.dtype)
    near, apart = k_nearest(prepare(z), z, 7)
    around = np.where(apart < ADJACENT, near, near[:, :1])
    bmu = bmus(prepare(y), node_y)[0]
    offset = blend(y, around[bmu], node_y, z, RIDGE, 1.0) - z[bmu]
    return z[bmu] + offset / np.maximum(1, np.linalg.norm(offset, axis=1, keepdims=True))


def from_lattice(z: np.ndarray, node_y: np.ndarray, node_z: np.ndarray) -> np.ndarray:
    """LLI over the nodes around each position; at a node's own position, that node's y."""
    node_z = node_z.astype(z.dtype)
    return blend(z, k_nearest(prepare(z), node_z, 7)[0], node_z, node_y, RIDGE, 1.0)
