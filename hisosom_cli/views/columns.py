"""The nodes' values in the user's own columns, which need not be the scaled space's."""

import numpy as np

from hisosom_cli.model import Model
from hisosom_cli.streams.rows import block_rows

RANKING_BLOCKS = 8  # this many blocks of nodes, spread evenly, are enough to rank the columns


def in_blocks(items: np.ndarray, width: int) -> list[np.ndarray]:
    """Split the items into blocks that are small enough to hold `width` numbers for each."""
    return np.split(items, range(block_rows(width), len(items), block_rows(width)))


def column_values(
    model: Model, ids: np.ndarray, columns: list[int], dtype: type = np.float64
) -> np.ndarray:
    """Return these nodes' values (ids, columns). A category is its index in `categories`."""
    x, invert = model.tree.nodes.x, model.transforms.invert
    chosen = None if columns == list(range(len(model.columns))) else columns  # None is quicker
    blocks = in_blocks(ids, max(x.shape[1], len(columns)))
    return np.concatenate([invert(x[block], chosen).astype(dtype) for block in blocks])


def categories(model: Model, column: int) -> list[str] | None:
    """Return the names of a column's categories, or None for a column of numbers."""
    return model.data.categories.get(model.columns[column])


def varied_columns(model: Model, ids: np.ndarray, most: int) -> list[int]:
    """Choose up to `most` columns: those that add most to the distances between these nodes."""
    width = len(model.columns)
    if width <= most:
        return list(range(width))
    x = model.tree.nodes.x[ids[:: -(-len(ids) // (RANKING_BLOCKS * block_rows(width)))]]
    blocks = in_blocks(x - x.mean(axis=0, dtype=np.float64), width)
    spread = np.sum([model.transforms.by_column(block).sum(axis=0) for block in blocks], axis=0)
    return sorted(np.argsort(-spread, kind="stable")[:most].tolist())
