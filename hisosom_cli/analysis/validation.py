"""Rows that are put to a model: which of their cells count, and whether they can be measured."""

from collections.abc import Sequence

import numpy as np

from hisosom_cli.analysis.batches import Batch
from hisosom_cli.columns.labels import match_spellings
from hisosom_cli.columns.select import select_columns
from hisosom_cli.errors import InputError, RowError, listed, shown
from hisosom_cli.preprocess.cells import (
    RowArray,
    dense,
    is_sparse,
    nothing_known,
    partly_known_rows,
)
from hisosom_cli.preprocess.facts import DataFacts
from hisosom_cli.preprocess.missing import is_code, without_codes
from hisosom_cli.preprocess.scaling import Transforms
from hisosom_cli.preprocess.steps import Log1p
from hisosom_cli.streams.rows import InputBlock, NumberedRows, block_rows

CALENDAR = ("month", "season")  # what rows can be split by where their ids are times
Columns = str | int | Sequence[str | int]
FARTHEST = 1e150  # beyond this, squared distances leave float64
LARGEST_FLOAT32 = 1e15  # larger cells are clipped, so that sums of their squares fit in float32
HARMLESS = 1e40  # an offset or factor below this takes no float32 that far


def chosen_columns(data: DataFacts, given: Columns, argument: str) -> list[int]:
    """Return the trained columns that `given` names, in its order.

    An item is a group, a column, a range, or several of those with commas between them.
    """
    chosen: list[int] = []
    for item in [given] if isinstance(given, str | int) else given:
        whole = not isinstance(item, str) or item in data.groups or item in data.schema.file_names
        for name in [item] if whole else map(str.strip, str(item).split(",")):
            try:
                chosen += data.groups.get(str(name)) or select_columns([name], data.schema)
            except InputError as error:
                groups = f" The groups are {listed(list(data.groups))}." if data.groups else ""
                problem = str(error).partition(": ")[2]
                raise InputError(f"{argument}: {problem}{groups}", argument) from None
    return list(dict.fromkeys(chosen))


def rows_at_a_time(data: DataFacts) -> int:
    """Say how many rows a block may have, in the user's units and once scaled."""
    return block_rows(max(data.row_cells or len(data.schema.names), data.width))


def in_units(data: DataFacts, block: InputBlock) -> tuple[RowArray, dict[int, np.ndarray]]:
    """Return a block in the user's units, and by column the rows with an unseen category.

    Those cells are unknown, as are codes for missing values. Other categories become indices.
    Sparse rows stay sparse if the model reduces them.
    """
    x = without_codes(block.x if data.row_cells else dense(block.x), data.missing)
    unseen = {}
    if data.categories:
        x = x.copy()
        for name, texts in zip(data.schema.categorical, block.categories, strict=True):
            index = _indices(texts, data.categories[name], data.missing)
            new, column = index == len(data.categories[name]), data.schema.names.index(name)
            x[:, column] = np.where(new | (index < 0), np.nan, index)
            unseen[column] = np.flatnonzero(new)
    return x, {column: rows for column, rows in unseen.items() if len(rows)}


def _indices(texts: np.ndarray, names: list[str], missing: Sequence[float] = ()) -> np.ndarray:
    """Look the texts up in `names`. No value is -1, and a new one `len(names)`."""
    known, written = {name: at for at, name in enumerate(names)} | {"": -1}, list(set(texts))
    found = {
        text: -1 if is_code(name, missing) else known.get(name, len(names))
        for text, name in zip(written, match_spellings(written, names), strict=True)
    }
    return np.fromiter(map(found.__getitem__, texts), np.int32, len(texts))


def category_names(data: DataFacts, name: str, indices: np.ndarray) -> np.ndarray:
    """Return the cells of the categorical column `name` as text, empty where they are unknown."""
    names = np.array([*data.categories[name], ""], object)
    return names[np.nan_to_num(indices, nan=-1).astype(np.int64)]


def known_mask(data: DataFacts, transforms: Transforms, known: Columns | None) -> np.ndarray | None:
    """Mark each column that `known` names. None means that every cell given counts."""
    if known is None or not (chosen := chosen_columns(data, known, "known=")):
        return None
    mask = np.zeros(len(data.schema.names), bool)
    mask[chosen] = True
    try:
        _check_partial(data, transforms, np.where(mask, 0.0, np.nan)[None])
    except RowError as error:
        raise InputError(f"known={error.problem}", "known=") from None
    return mask


def masked(x: RowArray, mask: np.ndarray | None) -> RowArray:
    return x if mask is None or mask.all() else np.where(mask, dense(x), np.nan)


def _check_partial(data: DataFacts, transforms: Transforms, x: RowArray) -> None:
    for columns in transforms.mixed:
        if not len(split := partly_known_rows(x, columns)):
            continue
        row, names = int(split[0]), np.array(data.schema.names, object)[columns]
        lacking = names[np.isnan(dense(x[row : row + 1])[0, columns])]
        if transforms.cosine:
            why = "a cosine distance needs every column. Give whole rows, or train with "
            why += "data.metric: euclidean."
        elif transforms.reduced:
            why = "the principal axes mix all columns. Give whole rows, or train with "
            why += "data.reduce: null."
        else:
            why = (
                f"the columns {listed(list(names))} are whitened together, so all or none must be "
                "known. Train with the known and the unknown in separate data.groups, or with "
                "scale: standard."
            )
        categorical = any(name in data.categories for name in lacking)
        new = " (a category that training did not see is unknown)" if categorical else ""
        raise RowError(row, f" lacks {listed(list(lacking))}{new}, but {why}")


def _first(x: RowArray, wrong: np.ndarray) -> tuple[int, int]:
    """Find the row and column of the first cell that `wrong` marks among those that `x` stores."""
    at = int(wrong.argmax())
    if is_sparse(x):
        return int(np.searchsorted(x.indptr, at, "right")) - 1, int(x.indices[at])
    return divmod(at, x.shape[1])


def _check_logarithms(data: DataFacts, transforms: Transforms, x: RowArray) -> None:
    for step in transforms.every(Log1p):
        floor = np.full(x.shape[1], -np.inf)
        floor[step.columns] = -1
        if (wrong := x.data <= floor[x.indices] if is_sparse(x) else x <= floor).any():
            row, column = _first(x, wrong)
            raise RowError(
                row,
                f", column {shown(data.schema.names[column])}: the model takes log1p, which needs "
                f"values above -1, and this is {x[row, column]:g}. Correct it, or leave it empty.",
            )


def scaled(data: DataFacts, transforms: Transforms, x: RowArray) -> np.ndarray:
    """Check rows in the user's units, and take them to the scaled space in float64."""
    _check_partial(data, transforms, x)
    _check_logarithms(data, transforms, x)
    with np.errstate(all="ignore"):
        rows = transforms.apply(x)
    if x.dtype == np.float32 and transforms.largest_constant < HARMLESS:
        return rows
    measured = (x.data if is_sparse(x) else x) if transforms.cosine else rows
    ends = (end.reduce(measured, axis=None, initial=0) for end in (np.fmin, np.fmax))
    if max(abs(float(end)) for end in ends) > FARTHEST:
        row = _first(x if transforms.cosine else rows, np.abs(measured) > FARTHEST)[0]
        cells = dense(x[row : row + 1])[0]
        column = int(np.nanargmax(np.abs(cells)))
        raise RowError(
            row,
            f", column {data.schema.names[column]}: {cells[column]:g} is too far from the "
            "training data to measure. Correct it, or leave the cell empty.",
        )
    return rows


def rounded(rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return scaled rows in the model's precision, for the kernels that training uses."""
    if dtype != np.float32:
        return np.ascontiguousarray(rows, dtype)
    out = np.empty(rows.shape, np.float32)
    return np.clip(rows, -LARGEST_FLOAT32, LARGEST_FLOAT32, out=out, casting="unsafe")


def rows_that_count(data: DataFacts, batch: Batch) -> NumberedRows:
    """Drop the empty and the weightless rows. A new label gets a code that no node has."""
    block = batch.block
    rows = NumberedRows(
        batch.scaled,
        batch.row,
        np.empty(0) if block.weight is None else block.weight,
        np.empty(0, np.int32) if block.label is None else _indices(block.label, data.labels),
    )
    counted = ~nothing_known(rows.x) & (rows.weights() > 0)
    return rows if counted.all() else rows.take(np.flatnonzero(counted))
