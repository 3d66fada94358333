"""Fit the transforms, one step after another, each on the rows as the steps before it leave them.

Plain scaling takes a sample and one pass. Whitening, cosine distance and reduction take more.
"""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from hisosom_cli.errors import InputError, listed, shown
from hisosom_cli.preprocess.cells import RowArray, is_sparse, lengths
from hisosom_cli.preprocess.fitting.axes import Scatter, principal_axes
from hisosom_cli.preprocess.fitting.groups import ColumnGroup, Recipe
from hisosom_cli.preprocess.fitting.sample import (
    FLOAT32_RANGE,
    PRECISION_ROWS,
    ColumnProfile,
    choose_scale,
    precision_for,
    profile_of,
    wild_means,
)
from hisosom_cli.preprocess.fitting.tails import choose_cofactors
from hisosom_cli.preprocess.fitting.whitening import Covariance
from hisosom_cli.preprocess.moments import ColumnMoments
from hisosom_cli.preprocess.reading.read import RawTable
from hisosom_cli.preprocess.scaling import Transforms
from hisosom_cli.preprocess.steps import (
    Affine,
    Arcsinh,
    Log1p,
    Normalise,
    OneHot,
    Project,
    Step,
    apply_steps,
)
from hisosom_cli.streams.rows import NumberedRows
from hisosom_cli.streams.workers import Workers

LARGEST = 1e100  # beyond this or its inverse, sums of squares leave float64
OFFSET_BITS = 12  # a mean is rounded to this many bits below its column's deviation


class FittedTransforms(NamedTuple):
    """The fitted transforms, and what was learned about the rows on the way."""

    transforms: Transforms
    dtype: np.dtype  # to store the scaled rows in
    power: np.ndarray  # each scaled column's part of their total variance
    scale: str | None = None  # what `auto` chose
    scale_reason: str | None = None
    variance_kept: float | None = None
    compressed: str | None = None


def _moments(
    steps: list[Step], origin: np.ndarray, rows: NumberedRows, w: np.ndarray
) -> ColumnMoments:
    """Measure the moments of one block after the steps so far."""
    return ColumnMoments(apply_steps(steps, rows.x), w, origin)


def _covariance(
    steps: list[Step], columns: np.ndarray, rows: NumberedRows, weight: np.ndarray
) -> Covariance:
    """Measure the covariance of some columns of one block after the steps so far."""
    return Covariance(columns, apply_steps(steps, rows.x), weight)


def _scatter(
    steps: list[Step], scatter: Scatter, mean_weight: float, rows: NumberedRows, weight: np.ndarray
) -> np.ndarray:
    """Multiply vectors by the scatter matrix of one block after the steps so far."""
    return scatter.part(apply_steps(steps, rows.x), weight / mean_weight)


def _centre(profile: ColumnProfile, moments: ColumnMoments, exact: np.ndarray) -> np.ndarray:
    """Return the mean, or the median where a few huge values make it, unless it must be `exact`.

    `moments` count from the median. The mean is rounded to a coarse power of two, so that
    subtracting it is exact for whole numbers and gives the same cells wherever the data sits.
    """
    deviation = moments.deviation
    grid = np.ldexp(1.0, np.frexp(deviation)[1] - OFFSET_BITS)
    shift = np.where(deviation > 0, np.round(moments.mean / grid) * grid, moments.mean)
    wild = wild_means(profile, moments.mean) & ~exact & (deviation > 0)
    return profile.median + np.where(wild, 0.0, shift)


class _Fitting:
    """The steps so far, and a sample of the rows that has been through them."""

    def __init__(self, table: RawTable, where: str, workers: Workers) -> None:
        self.table, self.raw, self.where, self.workers = table, table.rows, where, workers
        self.steps: list[Step] = []
        self.sources = np.arange(self.raw.width)  # the user's column behind each present one
        self.sample: RowArray = table.sample
        self.compressed: str | None = None  # which columns `data.transform: auto` chose, and why
        self.all_compressed = False

    def add(self, step: Step) -> None:
        """Append a step, and take the sample through it."""
        self.steps.append(step)
        with np.errstate(all="ignore"):
            self.sample = step.apply(self.sample)

    def profile(self) -> ColumnProfile:
        """Measure the bulk of each column on the sample."""
        with np.errstate(all="ignore"):
            profile = profile_of(self.sample)
        sparse = is_sparse(self.sample)  # whose moments count from 0
        return profile._replace(median=np.zeros_like(profile.median)) if sparse else profile

    def moments(self, origin: np.ndarray | None = None) -> ColumnMoments:
        """Measure the moments of all rows, and refuse values whose squares leave float64."""
        origin = np.zeros(self.sample.shape[1]) if origin is None else origin
        measure = partial(_moments, self.steps, origin)
        moments = self.raw.total(measure, ColumnMoments.merge, self.workers, "measuring")
        extreme = (moments.reach > LARGEST) | ~np.isfinite(moments.squares)
        if extreme.any() or 0 < moments.reach.max() < 1 / LARGEST:
            name = self.raw.schema.names[self.sources[moments.reach.argmax()]]
            raise InputError(
                f"{self.where}: the values in column {name}, or their weights, span "
                f"{moments.reach.max():.3g}. Bring them within 1e-100 to 1e100."
            )
        return moments

    def transform(self, recipe: Recipe) -> None:
        """Add `data.transform` for the numbers, and one-hot columns for the categories."""
        names, categories = self.raw.schema.names, self.table.categories
        sizes = np.array([max(1, len(categories[n])) if n in categories else 0 for n in names])
        kind, cofactor = np.full(len(names), "none", object), np.zeros(len(names))
        for group in recipe.groups.values():
            kind[group.columns], cofactor[group.columns] = group.transform, group.cofactor
        if (auto := (kind == "auto") & (sizes == 0)).any() and not (recipe.cosine or recipe.sparse):
            chosen, why = choose_cofactors(self.sample, self.raw.schema)
            if (auto := auto & (chosen > 0)).any():
                kind[auto], cofactor = "arcsinh", np.where(auto, chosen, cofactor)
                self.all_compressed = bool(auto[sizes == 0].all())
                self.compressed = f"{listed(list(np.compress(auto, names).tolist()), 24)}, as {why}"
        if len(columns := np.flatnonzero((kind == "log1p") & (sizes == 0))):
            self.add(Log1p(columns))
        if len(columns := np.flatnonzero((kind == "arcsinh") & (sizes == 0))):
            self.add(Arcsinh(columns, cofactor[columns]))
        check_logarithms(self.steps, self.table, self.where)
        if categories:
            self.sources = OneHot(sizes).sources
            self.add(OneHot(sizes))

    def whiten(self, columns: np.ndarray, weight: float) -> None:
        """Add the step that whitens these columns."""
        measure = partial(_covariance, self.steps, columns)
        covariance = self.raw.total(measure, Covariance.merge, self.workers, "whitening")
        self.add(covariance.whitening(weight))

    def normalise(self) -> None:
        """Add the step that gives each row the length 1."""
        ends = np.abs([self.table.low, self.table.high])
        if not 1 / LARGEST < ends[np.isfinite(ends)].max(initial=0) < LARGEST:
            self.moments()  # which refuses them, unless the steps so far have tamed them
        self.add(Normalise(np.array([np.median(lengths(self.sample)) or 1.0])))

    def reduce(self, count: int, cosine: bool, seed: int) -> float:
        """Add the projection on `count` principal axes, and return the total variance before it.

        For cosine distance the axes must pass through the origin.
        """
        moments = self.moments()
        centre = np.zeros_like(moments.mean) if cosine else moments.mean
        unit = 1.0 if cosine else moments.power**0.5 or 1.0

        def times(vectors: np.ndarray) -> np.ndarray:
            scatter = Scatter(centre, unit, vectors, self.raw.sparse)
            measure = partial(_scatter, self.steps, scatter, moments.mass / self.raw.count)
            parts = self.raw.total(measure, operator.iadd, self.workers, "finding the axes")
            return scatter.whole(parts)

        count = min(count, len(centre), self.raw.count - len(self.raw.held_out))
        self.add(Project(centre, principal_axes(times, len(centre), count, seed)))
        return moments.power


def check_logarithms(steps: list[Step] | tuple[Step, ...], table: RawTable, where: str) -> None:
    """Refuse a column that has values at which log1p is not defined."""
    for step in (step for step in steps if isinstance(step, Log1p)):
        low = np.nan_to_num(table.low[step.columns], neginf=0)
        if low.min() <= -1:
            name = table.rows.schema.names[step.columns[low.argmin()]]
            raise InputError(
                f"{where}: column {shown(name)} goes down to {low.min():g}, and log1p needs values "
                "above -1. Use arcsinh, or put the column in a group with transform: none."
            )


class _ColumnOptions(NamedTuple):
    """What is asked for each column, once the categories have theirs."""

    scale: np.ndarray
    weight: np.ndarray
    numeric: np.ndarray


def _columns(fitting: _Fitting, groups: list[ColumnGroup]) -> _ColumnOptions:
    """Spread the groups' options over the present columns."""
    schema, sources = fitting.raw.schema, fitting.sources
    scale, weight = np.empty(len(schema.names), object), np.ones(len(schema.names))
    for group in groups:
        scale[group.columns], weight[group.columns] = group.scale, group.weight
    weight *= schema.column_weights or 1
    numeric = np.array([name not in fitting.table.categories for name in schema.names])
    return _ColumnOptions(scale[sources], weight[sources], numeric[sources])


def _factors(columns: _ColumnOptions, profile: ColumnProfile, moments: ColumnMoments) -> np.ndarray:
    """Return each column's factor. A category's 1 is an average column's standard deviation."""
    deviation, unscaled = moments.deviation, columns.scale == "none"
    factor = 1 / np.where(unscaled | (deviation == 0), 1.0, deviation)
    if not columns.numeric.all():
        scaled = np.where(unscaled, profile.variance, deviation > 0)[columns.numeric]
        usual = scaled[scaled > 0].mean() if scaled.any() else 1.0
        own = np.sqrt(np.where(unscaled, usual, 1.0))
        factor = np.where(columns.numeric, factor, own)
    return factor * columns.weight


def _scale(
    fitting: _Fitting, recipe: Recipe
) -> tuple[ColumnMoments | None, tuple[str, str] | None]:
    """Add `data.scale` and the weights. Returns the moments before them, and what `auto` chose."""
    groups = list(recipe.groups.values())
    chosen: tuple[str, str] | None = None
    columns = _columns(fitting, groups)
    auto = columns.scale == "auto"
    if recipe.cosine:
        columns.scale[auto] = "none"
        chosen = ("none", "the distance is the cosine") if auto.any() else None
        if (
            (columns.scale == "none").all()
            and (columns.weight == 1).all()
            and columns.numeric.all()
        ):
            return None, chosen
    profile = fitting.profile()
    if not recipe.cosine and auto.any():
        judged = np.flatnonzero(auto & columns.numeric)
        chosen = choose_scale(profile, judged, columns.weight[judged])
        if fitting.compressed and chosen[0] == "none" and not fitting.all_compressed:
            chosen = "standard", "only some columns are compressed"
        columns.scale[auto] = chosen[0]
    moments = fitting.moments(profile.median)
    whitened = (columns.scale == "whiten") & columns.numeric
    offset = _centre(profile, moments, whitened | recipe.cosine)
    # Sparse rows keep their zeros, and unscaled columns the origin that angles are measured at.
    offset[recipe.sparse | (recipe.cosine & ((columns.scale == "none") | ~columns.numeric))] = 0
    fitting.add(Affine(offset, _factors(columns, profile, moments)))
    for group in groups:
        places = np.searchsorted(fitting.sources, group.columns)
        if len(places := places[whitened[places]]):
            fitting.whiten(places, group.weight)
    return moments, chosen


def fit_transforms(
    table: RawTable, recipe: Recipe, seed: int, where: str, workers: Workers
) -> FittedTransforms:
    """Fit all the steps that the recipe asks for, and choose the scaled rows' precision."""
    fitting, before = _Fitting(table, where, workers), None
    fitting.transform(recipe)
    moments, chosen = _scale(fitting, recipe)
    if recipe.cosine:
        fitting.normalise()
    if recipe.axes and (recipe.sparse or recipe.axes < len(fitting.sources)):
        before = fitting.reduce(recipe.axes, recipe.cosine, seed)
    if recipe.cosine:  # float32 is finest about the origin, and the maps expect their rows there
        profile = fitting.profile()
        moments = fitting.moments(profile.median)
        ones = np.ones(len(moments.mean))
        fitting.add(Affine(_centre(profile, moments, ones > 0), ones))
    if moments and isinstance(last := fitting.steps[-1], Affine):
        factor = last.factor
    else:
        moments, factor = fitting.moments(), np.ones(1)
    power = moments.squares * factor**2 / moments.mass
    sample = np.ascontiguousarray(fitting.sample[:: -(-len(fitting.sample) // PRECISION_ROWS)])
    scale, reason = chosen or (None, None)
    return FittedTransforms(
        Transforms(tuple(fitting.steps), table.low, table.high),
        precision_for(sample, float((moments.reach * factor).max())),
        power,
        scale,
        reason,
        None if before is None else min(1.0, float(power.sum() / before) if before else 1.0),
        fitting.compressed,
    )


def refit(
    table: RawTable, earlier: Transforms, dtype: str, where: str, workers: Workers
) -> FittedTransforms:
    """Keep an earlier model's steps for new rows. The ranges are those of the new rows."""
    check_logarithms(earlier.steps, table, where)
    fitting = _Fitting(table, where, workers)
    fitting.sources = earlier.sources
    for step in earlier.steps:
        fitting.add(step)
    moments = fitting.moments()
    if moments.reach.max() > FLOAT32_RANGE[1] and dtype == "float32":
        name = table.rows.schema.names[earlier.sources[moments.reach.argmax()]]
        raise InputError(
            f"{where}: column {shown(name)} has values too far from those of the earlier model. "
            "Correct them, or train afresh without train.start."
        )
    transforms = Transforms(earlier.steps, table.low, table.high)
    return FittedTransforms(transforms, np.dtype(dtype), moments.squares / moments.mass)
