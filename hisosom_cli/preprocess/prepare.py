"""From the user's rows to scaled ones: read them, fit the transforms, scale them.

Each pass runs on the workers. The caller sees only sums and bounded samples.
"""

from dataclasses import replace

import numpy as np

from hisosom_cli.errors import InputError, listed
from hisosom_cli.preprocess.facts import DataFacts, Earlier, RowCounts
from hisosom_cli.preprocess.fitting.fit import FittedTransforms, fit_transforms, refit
from hisosom_cli.preprocess.fitting.groups import Recipe, build_recipe
from hisosom_cli.preprocess.reading.census import ReadOptions
from hisosom_cli.preprocess.reading.read import RawTable, read_table
from hisosom_cli.preprocess.scaling import Transforms
from hisosom_cli.settings.schema import Settings
from hisosom_cli.streams.rows import Shards
from hisosom_cli.streams.scratch import Scratch
from hisosom_cli.streams.workers import Workers


class Preparation:
    """One training's way from shards to transforms. `where` names the data in messages.

    With an `earlier` model, its transforms, categories and label codes are kept.
    """

    def __init__(
        self, shards: Shards, settings: Settings, where: str, earlier: Earlier | None = None
    ) -> None:
        self.shards, self.settings, self.where, self.earlier = shards, settings, where, earlier
        self.recipe: Recipe = build_recipe(settings.data, shards.schema)
        named = settings.data.missing
        self.missing = sorted({code for code in named if isinstance(code, float)})
        if earlier:
            self._follow(earlier)

    def _follow(self, earlier: Earlier) -> None:
        schema, before = self.shards.schema, earlier.facts.schema
        if (schema.names, schema.categorical) != (before.names, before.categorical):
            raise InputError(
                f"{self.where}: the earlier model needs the columns {listed(before.names)}, "
                f"with {listed(before.categorical) or 'none'} as categories. Choose them in "
                "data.columns and data.categorical, or train afresh without train.start."
            )
        if self.settings.data.missing == "auto":
            self.missing = earlier.facts.missing
        sparse = schema.sparse and earlier.transforms.keeps_sparse
        self.recipe = self.recipe._replace(sparse=sparse, cosine=earlier.transforms.cosine)

    def read(self, scratch: Scratch, workers: Workers, ids: bool = False) -> RawTable:
        """Refuses what cannot be trained on as it is."""
        recipe, earlier = self.recipe, self.earlier
        as_given = all(group.scale in ("auto", "none") for group in recipe.groups.values())
        directed, threads = recipe.cosine and as_given, 1 if workers.remote else workers.count
        how = ReadOptions(self.where, self.missing, recipe.sparse, directed, ids, threads)
        facts = earlier.facts if earlier else None
        return read_table(self.shards, how, self.settings, scratch, workers, facts)

    def fit(self, table: RawTable, workers: Workers) -> tuple[DataFacts, Transforms]:
        if self.earlier is None:
            fitted = fit_transforms(table, self.recipe, self.settings.seed, self.where, workers)
            return self._facts(table, fitted), fitted.transforms
        before, transforms = self.earlier
        fitted = refit(table, transforms, before.dtype, self.where, workers)
        facts = replace(
            self._facts(table, fitted),
            scale=before.scale,
            scale_reason=before.scale_reason,
            compressed=before.compressed,
            variance_kept=before.variance_kept,
        )
        return facts, fitted.transforms

    def _facts(self, table: RawTable, fitted: FittedTransforms) -> DataFacts:
        raw, schema, transforms, power = (
            table.rows,
            table.rows.schema,
            fitted.transforms,
            fitted.power,
        )
        deviations = np.diag(np.sqrt(power)) if transforms.reduced else np.sqrt(power)[None]
        by_column = transforms.by_column(deviations).sum(axis=0)
        groups = self.recipe.groups.items()
        return DataFacts(
            schema=schema,
            groups={name: group.columns.tolist() for name, group in groups if name is not None},
            labels=table.labels,
            dtype=fitted.dtype.name,
            rows=RowCounts(raw.read, raw.count - len(raw.held_out), len(raw.held_out)),
            dropped=table.dropped,
            power=float(power.sum()),
            dominant=(
                schema.names[by_column.argmax()],
                float(by_column.max() / (power.sum() or 1)),
            ),
            scale=fitted.scale,
            scale_reason=fitted.scale_reason,
            compressed=fitted.compressed,
            whole=[] if raw.sparse else _whole_columns(table),
            missing=self.missing,
            categories=table.categories,
            scaled_width=None if len(power) == raw.width else len(power),
            variance_kept=fitted.variance_kept,
            row_cells=raw.row_cells if raw.sparse else None,
        )


def _whole_columns(table: RawTable) -> list[int]:
    """Find the columns in which the sample and the ends of the range are whole numbers."""
    parts = table.sample, np.array([table.low, table.high])
    fractions = [(np.floor(x) < x).any(axis=0) for x in parts]
    return np.flatnonzero(~(fractions[0] | fractions[1]) & np.isfinite(table.low)).tolist()
