"""The nodes' values in the user's own columns, which need not be the scaled space's."""

from collections.abc import Callable

import numpy as np

from hisosom_cli.model import Model
from hisosom_cli.streams.rows import block_rows

RANKING_BLOCKS = 8  # of nodes, spread evenly, are enough to rank the columns
CACHED_PARTS = 16  # of a block of rows; one such part stays in the processor's cache


def _blocks(items: np.ndarray, width: int) -> list[np.ndarray]:
    step = block_rows(width)
    return np.split(items, range(step, len(items), step))


def node_values(
    model: Model, ids: np.ndarray, part: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """`part` of the nodes' vectors in the user's units, without holding all of those at once."""
    blocks = _blocks(ids, len(model.columns))
    return np.concatenate([part(model.describe(block).x) for block in blocks])


def column_values(
    model: Model, ids: np.ndarray, columns: list[int], dtype: type = np.float64
) -> np.ndarray:
    """(ids, columns). A categorical column holds indices into its `categories`."""
    x = model.tree.nodes.x
    out: np.ndarray = np.empty((len(ids), len(columns)), dtype)
    chosen = None if columns == list(range(len(model.columns))) else columns
    step = -(-block_rows(max(x.shape[1], len(columns))) // CACHED_PARTS)
    for at in range(0, len(ids), step):
        out[at : at + step] = model.transforms.invert(x[ids[at : at + step]], chosen)
    return out


def categories(model: Model, column: int) -> list[str] | None:
    """None for a column of numbers."""
    return model.data.categories.get(model.columns[column])


def varied_columns(model: Model, ids: np.ndarray, most: int) -> list[int]:
    """Up to `most` columns, in order: those that add most to the distances between these nodes."""
    width = len(model.columns)
    if width <= most:
        return list(range(width))
    x = model.tree.nodes.x[ids[:: -(-len(ids) // (RANKING_BLOCKS * block_rows(width)))]]
    blocks = _blocks(x - x.mean(axis=0, dtype=np.float64), width)
    spread = np.sum([model.transforms.by_column(block).sum(axis=0) for block in blocks], axis=0)
    return sorted(np.argsort(-spread, kind="stable")[:most].tolist())
