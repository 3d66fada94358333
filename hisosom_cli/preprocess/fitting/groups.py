"""What the `data` settings ask for each column, checked before any row is read."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.columns.select import select_columns
from hisosom_cli.errors import InputError
from hisosom_cli.settings.schema import Data

NARROW = 256  # sparse rows of no more columns are cheap as dense ones, and are not reduced
MOST_MEASURES = 50  # more columns are mostly of one kind, as the parts of a descriptor are
AUTO_AXES = 50  # for wider ones; the custom in single-cell work, and enough for most text


class ColumnGroup(NamedTuple):
    """Columns that are transformed, scaled and weighted alike."""

    columns: np.ndarray
    scale: str  # auto, none, standard or whiten
    weight: float
    transform: str
    cofactor: float


class Recipe(NamedTuple):
    """The transforms that the settings ask for."""

    groups: dict[str | None, ColumnGroup]  # under None, the columns that are in no named one
    cosine: bool
    axes: int | None  # how many principal axes to keep
    sparse: bool  # the rows stay sparse until they are reduced

    @property
    def most_whitened(self) -> int:
        """The number of columns in the largest whitened group."""
        groups = self.groups.values()
        return max((len(group.columns) for group in groups if group.scale == "whiten"), default=0)


def _column_groups(data: Data, schema: Schema) -> dict[str | None, ColumnGroup]:
    """Resolve `data.groups` to columns, and refuse a column that is in two."""
    groups: dict[str | None, ColumnGroup] = {}
    owner: dict[int, str] = {}
    for name, group in data.groups.items():
        try:
            columns = select_columns(group.columns, schema)
        except InputError as error:
            raise InputError(f"data.groups.{name}: {str(error).partition(': ')[2]}") from None
        for column in columns:
            if owner.setdefault(column, name) != name:
                raise InputError(
                    f"data.groups: the column {schema.names[column]} is in both {owner[column]} "
                    f"and {name}. Keep it in one."
                )
        transform = group.transform or data.transform, group.cofactor or data.cofactor
        groups[name] = ColumnGroup(
            np.array(columns), group.scale or data.scale, group.weight, *transform
        )
    if rest := [column for column in range(len(schema.names)) if column not in owner]:
        groups[None] = ColumnGroup(np.array(rest), data.scale, 1.0, data.transform, data.cofactor)
    return groups


def build_recipe(data: Data, schema: Schema) -> Recipe:
    """Resolve the `data` settings for a table, and refuse those that its sparse rows rule out."""
    wide_sparse = schema.sparse and len(schema.names) > NARROW
    axes = (AUTO_AXES if wide_sparse else None) if data.reduce == "auto" else data.reduce
    sparse = wide_sparse and axes is not None
    recipe = Recipe(_column_groups(data, schema), data.metric == "cosine", axes, sparse)
    if sparse and (recipe.most_whitened or schema.categorical):
        setting = "data.categorical" if schema.categorical else "scale: whiten"
        raise InputError(
            f"{setting} would make the {len(schema.names):,} sparse columns dense. Leave it out, "
            "or set data.reduce to null if there is room for dense rows."
        )
    return recipe
