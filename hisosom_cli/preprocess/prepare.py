"""From the user's rows to scaled ones, in three passes that each hold one block."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.columns.select import select_columns
from hisosom_cli.errors import InputError
from hisosom_cli.neighbors.random import pick
from hisosom_cli.preprocess.census import Census
from hisosom_cli.preprocess.facts import DataFacts, RowCounts
from hisosom_cli.preprocess.moments import Moments
from hisosom_cli.preprocess.old import Covariance, Group, column_scaling, precision_for
from hisosom_cli.preprocess.scaling import Transforms
from hisosom_cli.settings.schema import Data, Settings
from hisosom_cli.streams.rows import InputBlock, NumberedRows, block_rows, in_blocks
from hisosom_cli.streams.scratch import Kept, Scratch, kept_rows
from hisosom_cli.streams.workers import Workers

MOST_HELD_OUT = 50_000
LARGEST = 1e100  # beyond this or its inverse, sums of squares leave float64


@dataclass
class RawRows:
    """The rows in the user's units, in scratch space, with those that are held out marked."""

    kept: list[Kept]
    census: Census
    width: int
    held_out: np.ndarray  # ascending positions

    @property
    def count(self) -> int:
        return self.census.kept

    def block(self, index: int) -> tuple[NumberedRows, np.ndarray]:
        """A block, and the positions in it that are held out."""
        rows, start = kept_rows(self.kept[index]), index * block_rows(self.width)
        first, last = np.searchsorted(self.held_out, (start, start + len(rows.x)))
        return rows, self.held_out[first:last] - start

    def weighted(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each block's x and weights, which are 0 for rows that must not shape the scaling."""
        for rows, held_out in map(self.block, range(len(self.kept))):
            weight = rows.weights().copy()
            weight[held_out] = 0
            yield rows.x, weight


class Prepared(NamedTuple):
    facts: DataFacts
    transforms: Transforms
    parts: Iterator[tuple[NumberedRows, NumberedRows]]  # scaled: training rows, and held-out ones


def read_rows(
    blocks: Iterable[InputBlock], width: int, settings: Settings, where: str, scratch: Scratch
) -> RawRows:
    """The first pass. `where` names the data in messages."""
    census = Census()
    numbered = in_blocks(census.numbered(blocks), block_rows(width))
    kept = [scratch.keep(rows._asdict()) for rows in numbered]
    if not census.kept:
        raise InputError(f"{where}: every row is empty or has weight 0. Give rows to train on.")
    share = math.floor(settings.data.holdout * census.kept + 1e-9)
    held_out = pick(census.kept, min(MOST_HELD_OUT, census.kept - 1, share), settings.seed)
    return RawRows(kept, census, width, held_out)


def prepare(raw: RawRows, schema: Schema, data: Data, where: str, workers: Workers) -> Prepared:
    """Fit the transforms. The rows are scaled, and `raw` is used up, as `parts` is walked."""
    census, groups, held = raw.census, column_groups(data, schema), len(raw.held_out)
    transforms, dtype, power = fit_transforms(raw, list(groups.values()), schema, where, workers)
    labels, recoded = census.sorted_labels()
    facts = DataFacts(
        schema=schema,
        groups={name: group.columns.tolist() for name, group in groups.items() if name is not None},
        labels=labels,
        dtype=dtype.name,
        rows=RowCounts(census.read, census.kept - held, held),
        dropped={"empty": census.empty, "weightless": census.weightless},
        power=float(power.sum()),
        dominant=(schema.names[power.argmax()], float(power.max() / (power.sum() or 1))),
    )

    def scaled(index: int) -> tuple[NumberedRows, NumberedRows]:
        rows, held_out = raw.block(index)
        raw.kept[index].discard()
        rows = rows._replace(x=transforms.apply(rows.x, dtype), label=recoded[rows.label])
        train = rows.take(np.delete(np.arange(len(rows.x)), held_out)) if held else rows
        return train, rows.take(held_out)

    return Prepared(facts, transforms, workers.map(scaled, range(len(raw.kept)), "scaling"))


def column_groups(data: Data, schema: Schema) -> dict[str | None, Group]:
    """The named groups, and under None the columns that are in none of them."""
    groups: dict[str | None, Group] = {}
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
        groups[name] = Group(np.array(columns), group.scale or data.scale, group.weight)
    if rest := [column for column in range(len(schema.names)) if column not in owner]:
        groups[None] = Group(np.array(rest), data.scale, 1.0)
    return groups


def fit_transforms(
    raw: RawRows, groups: list[Group], schema: Schema, where: str, workers: Workers
) -> tuple[Transforms, np.dtype, np.ndarray]:
    """The scaling, the precision to store, and each scaled column's part of the signal power."""
    origin, sample = np.full(raw.width, np.nan), []
    stride = max(1, raw.count // max(16, min(512, (1 << 18) // raw.width)))

    def surveyed() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        start = 0
        for x, weight in raw.weighted():
            if (unseen := np.flatnonzero(np.isnan(origin))).size:
                for part in slice(16), slice(None):  # the first few rows nearly always do
                    known = ~np.isnan(x[part, unseen]) & (weight[part, None] > 0)
                    origin[unseen] = np.where(known.any(0), x[known.argmax(0), unseen], np.nan)
                    unseen = np.flatnonzero(np.isnan(origin))
            sample.append(x[-start % stride :: stride].copy())
            start += len(x)
            yield x, weight, np.nan_to_num(origin)

    with np.errstate(all="ignore"):
        moments = reduce(
            Moments.merge, workers.map(lambda part: Moments(*part), surveyed(), "measuring")
        )
    extreme = (moments.reach > LARGEST) | ~np.isfinite(moments.squares)
    if extreme.any() or 0 < moments.reach.max() < 1 / LARGEST:
        raise InputError(
            f"{where}: the values in column {schema.names[moments.reach.argmax()]}, or their "
            f"weights, span {moments.reach.max():.3g}. Bring them within 1e-100 to 1e100."
        )
    affine = column_scaling(np.nan_to_num(origin), moments.mean, moments.variance, groups)
    scaling = Transforms((affine,))
    power = moments.squares * affine.factor**2 / moments.mass
    largest = float((moments.reach * affine.factor).max())
    if whitened := [group for group in groups if group.scale == "whiten"]:
        sums = [Covariance(group.columns) for group in whitened]
        for x, weight in raw.weighted():
            centred = scaling.apply(x)
            for covariance in sums:
                covariance.add(centred, weight)
        mixes = (c.whitening(group.weight) for c, group in zip(sums, whitened, strict=True))
        scaling, zero = Transforms((affine, *mixes)), np.zeros(raw.width)
        parts = (Moments(scaling.apply(x), w, zero) for x, w in raw.weighted())
        moments = reduce(Moments.merge, parts)
        power, largest = moments.squares / moments.mass, float(moments.reach.max())
    return scaling, precision_for(scaling.apply(np.concatenate(sample)), largest), power
