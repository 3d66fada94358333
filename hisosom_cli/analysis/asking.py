"""Rows that are put to a model: which of their cells count, and whether they can be measured."""

from collections.abc import Sequence

import numpy as np

from hisosom_cli.columns.select import select_columns
from hisosom_cli.errors import InputError, RowError, listed
from hisosom_cli.preprocess.facts import DataFacts
from hisosom_cli.preprocess.scaling import Transforms
from hisosom_cli.streams.rows import InputBlock, NumberedRows

Columns = str | int | Sequence[str | int]
FARTHEST = 1e150  # beyond this, squared distances leave float64


def chosen_columns(data: DataFacts, given: Columns, argument: str) -> list[int]:
    """The trained columns that `given` names, in its order.

    An item is a group, a column, a range, or several of those with commas between them.
    """
    chosen: list[int] = []
    for item in [given] if isinstance(given, str | int) else given:
        whole = not isinstance(item, str) or item in data.groups or item in data.schema.file_names
        for name in [item] if whole else map(str.strip, str(item).split(",")):
            try:
                chosen += data.groups.get(str(name)) or select_columns([name], data.schema)
            except InputError as error:
                groups = f" The groups are {listed(list(data.groups))}." * bool(data.groups)
                raise InputError(f"{argument}: {str(error).partition(': ')[2]}{groups}") from None
    return list(dict.fromkeys(chosen))


def known_mask(data: DataFacts, transforms: Transforms, known: Columns | None) -> np.ndarray | None:
    """True for each column that `known` names. None means that every cell given counts."""
    if known is None or not (chosen := chosen_columns(data, known, "known=")):
        return None
    mask = np.zeros(len(data.schema.names), bool)
    mask[chosen] = True
    try:
        _check_whitening(data, transforms, np.where(mask, 0.0, np.nan)[None])
    except RowError as error:
        raise InputError(f"known={error.problem}") from None
    return mask


def masked(x: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    return x if mask is None else np.where(mask, x, np.nan)


def _check_whitening(data: DataFacts, transforms: Transforms, x: np.ndarray) -> None:
    for mix in transforms.mixes:
        if len(split := mix.split_rows(x)):
            names = np.array(data.schema.names, object)[mix.columns]
            lacking = names[np.isnan(x[split[0], mix.columns])]
            raise RowError(
                int(split[0]),
                f" lacks {listed(list(lacking))}, but the columns {listed(list(names))} are "
                "whitened together, so all or none must be known. Train with the known and the "
                "unknown in separate data.groups, or with scale: standard.",
            )


def scaled(data: DataFacts, transforms: Transforms, x: np.ndarray) -> np.ndarray:
    """Rows in the user's units, in the model's scaled space and in float64."""
    _check_whitening(data, transforms, x)
    with np.errstate(all="ignore"):
        rows = transforms.apply(x)
    if np.fmax.reduce(np.abs(rows), axis=None, initial=0) > FARTHEST:
        row, column = np.argwhere(np.abs(rows) > FARTHEST)[0]
        raise RowError(
            int(row),
            f", column {data.schema.names[column]}: {x[row, column]:g} is too far from the "
            "training data to measure. Correct it, or leave the cell empty.",
        )
    return rows


def numbered(
    data: DataFacts, transforms: Transforms, block: InputBlock, start: int
) -> NumberedRows:
    """Scaled, and without the empty and weightless. A new label gets a code that no node has."""
    codes = {name: code for code, name in enumerate(data.labels)} | {"": -1}
    coded = [codes.get(text, len(codes)) for text in (() if block.label is None else block.label)]
    rows = NumberedRows(
        scaled(data, transforms, block.x),
        start + np.arange(len(block.x)),
        np.empty(0) if block.weight is None else block.weight,
        np.array(coded, np.int32),
    )
    counted = ~np.isnan(rows.x).all(axis=1) & (rows.weights() > 0)
    return rows if counted.all() else rows.take(np.flatnonzero(counted))
