"""The trained model, and all that it can answer.

Python users and the commands call the same methods. Each takes rows in the user's units, in which
NaN is an unknown cell. The searchers and other tools behind them are imported and built when they
are first used, so that a small query does not wait for them all.
"""

import math
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, TypeVar

import numpy as np
import xxhash

from hisosom_cli.analysis import validation
from hisosom_cli.analysis.batches import Batch, Collected, Notes, Work
from hisosom_cli.analysis.clusters.stored import Clustering, Links
from hisosom_cli.analysis.matching.searcher import Method, Searcher
from hisosom_cli.analysis.misfit import MisfitMeter
from hisosom_cli.analysis.node_table import MatchTable, NodeTable
from hisosom_cli.analysis.results import Coordinates, FilledRows, RowScores, Summary, Transitions
from hisosom_cli.analysis.validation import Columns
from hisosom_cli.columns.images import with_images
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.facts import Anchors, EmbeddingFacts, LevelFacts
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.interrupts import interruptible, warn
from hisosom_cli.preprocess.cells import dense, nothing_known
from hisosom_cli.preprocess.facts import DataFacts, Reference
from hisosom_cli.preprocess.scaling import Transforms
from hisosom_cli.streams.rows import InputBlock, RowSource
from hisosom_cli.streams.workers import Threads, one_blas_thread

if TYPE_CHECKING:
    from hisosom_cli.analysis.codec import Codec
    from hisosom_cli.analysis.evaluation.evaluator import Evaluator, Scores
    from hisosom_cli.analysis.layout import TreeLayout
    from hisosom_cli.analysis.summary import SummaryRequest
    from hisosom_cli.settings.schema import Cluster

Tool = TypeVar("Tool")
_building_a_tool = threading.RLock()


@dataclass(frozen=True)
class Origin:
    """Where a model came from."""

    digest: str  # names its nodes
    data_digest: str  # of the data.h5 that it was trained on; empty if Python trained it
    files: list[str]
    settings: dict[str, Any]  # as a config would have them
    made: dict[str, Any]  # the time, the cost and the versions
    derived: tuple[str, ...] = ()  # what has been done to it since
    embedding_id: int | None = None  # if it is that of a model which this one came from


class Input(ABC):
    """Rows that a model has not read yet: files, a run's own rows, or an array or data frame."""

    room: float = math.inf  # the bytes that the merged result may take

    @abstractmethod
    def reduce(
        self, model: "Model", work: Work, mask: np.ndarray | None, keep: Sequence[str], hide: bool
    ) -> Any:
        """Merge the results of `work` on every batch, and give the user the warnings.

        The rows must have the columns in `mask`, and with `hide` the others count as unknown.
        Each block has the columns in `keep`, which may also name `file`, `month` or `season`.
        """


class Frontend(Protocol):
    """What Python users' calls need from the layers above the model, which know of files."""

    def as_input(self, rows: Any, jobs: int) -> Input: ...

    def save(self, model: "Model", path: str | os.PathLike[str]) -> None: ...

    def plot(self, model: "Model", kind: str | None, rows: Any, **options: Any) -> Any: ...

    def report(self, model: "Model", path: Any, rows: Any, **options: Any) -> Any: ...


def _short_id(*arrays: np.ndarray) -> int:
    """Hash the arrays to ten digits, which a spreadsheet shows and saves whole."""
    return 10**9 + xxhash.xxh3_64_intdigest(b"".join(a.tobytes() for a in arrays)) % (9 * 10**9)


def _index_of(rows: Any) -> Any:
    """Return the index of a pandas frame or of an AnnData, and None for other rows."""
    index = getattr(rows, "obs_names", getattr(rows, "index", None))
    return None if callable(index) else index


def _join(parts: Iterable[np.ndarray]) -> np.ndarray:
    first, *rest = parts
    return np.concatenate([first, *rest]) if rest else first


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A tree of self-organizing maps, as `fit` and `load` return it.

    A model never changes, and threads may share it. Its methods have these parameters in common.

    Parameters
    ----------
    rows : array, sparse matrix or data frame of shape (rows, columns)
        It is matched to the model's columns as a query file is. NaN is an unknown cell.
    known : str, int or a list of them, optional
        The only groups, columns or ranges that count. The others are taken as unknown.
    level : int, optional
        Use the model down to this level. The default is the deepest.
    beam : int, optional
        Follow only this many best nodes of each level, instead of searching exactly.
    """

    tree: Tree
    transforms: Transforms
    anchors: Anchors | None
    data: DataFacts
    embedding: EmbeddingFacts
    levels: list[LevelFacts]
    origin: Origin
    reference: Reference | None = None
    clustering: Clustering | None = None
    links: Links | None = None  # what clusters are made from
    link_rows: RowSource | None = None  # training rows, from which links are made when needed
    jobs: int = 1  # the threads that share out a call's rows
    frontend: Frontend | None = None  # `fit` and `load` set it; the commands need none
    _tools: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{level.nodes:,}" for level in self.levels)
        return f"<hisosom model {self.id}: {len(self.columns)} columns; nodes by level: {sizes}>"

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the training rows, and the tools, which a copy builds again."""
        return vars(replace(self.linked() if self.link_rows else self))

    @property
    def schema(self) -> Schema:
        return self.data.schema

    @property
    def columns(self) -> list[str]:
        """The names of the columns that it was trained on."""
        return self.schema.names

    @property
    def clusters(self) -> np.ndarray | None:
        """The cluster of each node, down to the level that was clustered."""
        return self.clustering.cluster if self.clustering else None

    @property
    def cluster_names(self) -> list[str] | None:
        """The name of each cluster, by its number, if they have been named."""
        return self.clustering.names if self.clustering else None

    @cached_property
    def id(self) -> int:
        """A number of ten digits. Two models with the same one have the same nodes and clusters."""
        clusters = np.empty(0) if self.clusters is None else self.clusters.astype(np.int64)
        nodes = self.tree.nodes
        # Every node's hits and the root's vectors tell models apart, and are quick to hash.
        return _short_id(self.tree.level(1).x, nodes.x[:, 0], nodes.hits, clusters)

    @cached_property
    def embedding_id(self) -> int:
        """A number of ten digits. Models with the same one can decode each other's coordinates."""
        root, start = self.tree.level(1), self.levels[0].start
        inherited = self.origin.embedding_id or (start["embedding"] if start else None)
        return inherited or _short_id(root.x, root.z)

    def nodes(self, level: int | None = None, *, all_levels: bool = False) -> NodeTable:
        """Describe the nodes of the model at `level`; with `all_levels`, their ancestors too.

        Returns
        -------
        NodeTable
            Its fields have the shape (nodes,), and `x` (nodes, columns).
        """
        level = self.tree.checked_level(level)
        ids = np.arange(self.tree.starts[level]) if all_levels else self.tree.at_level(level)
        return NodeTable(ids, self)

    @interruptible
    def query(
        self,
        rows: Any,
        k: int = 1,
        *,
        known: Columns | None = None,
        level: int | None = None,
        beam: int | None = None,
        distinct: float | None = None,
    ) -> MatchTable:
        """Find each row's `k` nearest nodes over its known cells.

        Parameters
        ----------
        rows, known, level, beam : see `Model`.
        k : int
            The number of matches for each row.
        distinct : float, optional
            Skip a match whose unknown part is this near a better one's, in the user's units.

        Returns
        -------
        MatchTable
            `node`, `distance` and the nodes' fields have the shape (rows, k), best first.
            `cluster` has the shape (rows,).
        """
        searcher = self.searcher(Method(level, beam, distinct).checked(k))
        finds_the_leaf = beam is None and self.tree.checked_level(level) == self._clustered_level

        def answer(batch: Batch) -> tuple[np.ndarray, ...]:
            node, distance = searcher.matches(batch.scaled, k)
            leaf = node[:, 0] if finds_the_leaf else None
            return node, distance, self.assign_clusters(batch.scaled, leaf)

        node, distance, cluster = self._concatenate(rows, known, answer)
        return MatchTable(self, node, distance, cluster, _index_of(rows))

    @interruptible
    def complete(
        self,
        rows: Any,
        *,
        known: Columns | None = None,
        level: int | None = None,
        beam: int | None = None,
    ) -> np.ndarray:
        """Interpolate each row's unknown cells from its nearest nodes, as the paper does.

        Parameters
        ----------
        rows, known, level, beam : see `Model`.

        Returns
        -------
        ndarray of shape (rows, columns)
        """
        complete = self.searcher(Method(level, beam).checked()).completed
        return self._concatenate(rows, known, lambda b: [complete(dense(b.x), b.scaled)])[0]

    @interruptible
    @one_blas_thread()
    def fill(
        self, rows: Any, *, known: Columns | None = None, level: int | None = None
    ) -> FilledRows:
        """Estimate each unknown cell, and the standard deviation of that estimate.

        Parameters
        ----------
        rows, known, level : see `Model`.

        Returns
        -------
        FilledRows
            `x` and `sd` have the shape (rows, columns).
        """
        x, sd = self._concatenate(rows, known, lambda b: self._fill(level, b.x, b.scaled))
        return FilledRows(x, sd, by_name=self.by_name, index=_index_of(rows))

    def _fill(
        self, level: int | None, x: np.ndarray, scaled: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        from hisosom_cli.analysis.classes import fit_category_classifier
        from hisosom_cli.analysis.fill import Filler

        level = level and self.tree.checked_level(level)
        out = np.array(dense(x), float)
        gaps, sd = np.isnan(out), np.zeros(out.shape)
        if len(at := np.flatnonzero(gaps.any(axis=1))):
            parts = self.tree, self.sample, level, self.transforms.sources
            mean, spread = self._tool(("fill", level), lambda: Filler(*parts)).fill(scaled[at])
            estimate = self.transforms.clip(self.transforms.invert(mean))
            estimate[:, self.data.whole] = np.round(estimate[:, self.data.whole]) + 0.0
            out[at] = np.where(gaps[at], estimate, out[at])
            sd[at] = np.where(gaps[at], self.transforms.deviation(mean, spread), 0.0)
        for column in map(self.columns.index, self.data.categories):
            if len(at := np.flatnonzero(gaps[:, column])):
                fit = partial(
                    fit_category_classifier, self.tree, self.sample, self.transforms, column
                )
                proba = self._tool(("category", column), fit).predict(scaled[at])
                out[at, column], sd[at, column] = proba.argmax(axis=1), 1 - proba.max(axis=1)
        return out, sd

    @property
    def classes(self) -> np.ndarray:
        """The label's values, in the order of the columns of `proba`."""
        return self.data.classes

    @interruptible
    @one_blas_thread()
    def proba(self, rows: Any, *, known: Columns | None = None) -> np.ndarray:
        """Give each row a calibrated probability for each class of the label.

        Parameters
        ----------
        rows, known : see `Model`.

        Returns
        -------
        ndarray of shape (rows, classes)
            The columns are in the order of `classes`.
        """
        from hisosom_cli.analysis.classes import fit_label_classifier

        parts = self.tree, self.sample, len(self.data.labels)
        classifier = self._tool("label", lambda: fit_label_classifier(*parts))
        return self._concatenate(rows, known, lambda batch: [classifier.predict(batch.scaled)])[0]

    @interruptible
    @one_blas_thread()
    def score(self, rows: Any, *, known: Columns | None = None) -> RowScores:
        """Say how strange each row is, and which column is most to blame.

        Parameters
        ----------
        rows, known : see `Model`.

        Returns
        -------
        RowScores
            `score`, `p` and `why` have the shape (rows,).
        """
        from hisosom_cli.analysis.anomaly import Anomalies

        anomalies = self._tool("anomalies", lambda: Anomalies(self.tree, self.sample))
        names = np.array([*self.columns, ""], object)

        def answer(batch: Batch) -> tuple[np.ndarray, ...]:
            score, p, column = anomalies.score_batch(self.transforms, batch)
            return score, p, names[np.where(np.isnan(score), -1, column)]

        return RowScores(*self._concatenate(rows, known, answer), index=_index_of(rows))

    @interruptible
    def encode(self, rows: Any, *, known: Columns | None = None) -> Coordinates:
        """Take rows to the root's embedding, to its lattice, and to the layout of all levels.

        Parameters
        ----------
        rows, known : see `Model`.

        Returns
        -------
        Coordinates
            `y` has the shape (rows, dim), and `z` and `layout` (rows, 2).
        """

        def answer(batch: Batch) -> tuple[np.ndarray, ...]:
            y = self.codec.embed(batch.scaled)
            return y, self.codec.place(y), self.layout.of_rows(batch.scaled)

        y, z, layout = self._concatenate(rows, known, answer)
        return Coordinates(y, z, layout, self.embedding_id, index=_index_of(rows))

    @interruptible
    def decode(self, coordinates: Any, *, lattice: bool = False) -> np.ndarray:
        """Take coordinates back to rows in the user's units.

        Parameters
        ----------
        coordinates : array of shape (rows, dim), or what `encode` returned
        lattice : bool
            Read `z`, of the shape (rows, 2), instead of `y`.

        Returns
        -------
        ndarray of shape (rows, columns)
        """
        given = coordinates
        if isinstance(given, Coordinates):
            self.check_embedding(given.embedding, "The coordinates")
            given = given.z if lattice else given.y
        given, width = np.array(given, float, ndmin=2), 2 if lattice else self.codec.dim
        if given.shape[1:] != (width,) or np.isinf(given).any():
            hint = "" if lattice else " For positions on the lattice, add lattice=."
            message = f"Give finite coordinates of the shape (rows, {width}).{hint}"
            raise InputError(message, "lattice=")
        return self.transforms.invert(
            self.codec.restore(self.codec.lift(given) if lattice else given)
        )

    @interruptible
    @one_blas_thread()
    def evaluate(
        self,
        rows: Any,
        *,
        known: Columns | None = None,
        tolerance: float | None = None,
        top: int = 10,
        level: int | None = None,
        beam: int | None = None,
        distinct: float | None = None,
    ) -> "Scores":
        """Measure each level's error and order, and with `known` how well other columns are found.

        Parameters
        ----------
        rows, known, level, beam : see `Model`.
        tolerance : float, optional
            A match whose unknown part is this near the truth is correct.
        top : int
            The number of matches to judge.
        distinct : float, optional
            As for `query`.

        Returns
        -------
        dict
            The figures that `eval -o` writes as JSON.
        """
        trial = known, tolerance, top, level, beam, distinct
        evaluator = self.evaluator(*trial)
        total = self._reduce(rows, partial(self._measure, trial), known, hide=False)
        if total is None:
            raise InputError("Every row is empty or has weight 0. Give rows to measure.")
        return {"model": self.id} | evaluator.report("input", total)

    def _measure(self, trial: tuple[Any, ...], batch: Batch) -> Any:
        rows = validation.rows_that_count(self.data, batch)
        return self.evaluator(*trial).measure(rows) if len(rows.x) else None

    @interruptible
    def summary(
        self,
        rows: Any,
        by: Any = None,
        *,
        per_node: bool = False,
        known: Columns | None = None,
        stat: Literal["mean", "median", "sd"] = "mean",
        columns: Columns | None = None,
    ) -> Summary:
        """Count the rows of each cluster, and describe their columns.

        Parameters
        ----------
        rows, known : see `Model`.
        by : str or array of shape (rows,), optional
            Split the rows by a column of the frame, by these values, or by `month` or `season`
            where the ids are times.
        per_node : bool
            Group by the root's nodes even if there are clusters, as a model without any does.
        stat : "mean", "median" or "sd"
            The statistic of each numeric column.
        columns : str or list, optional
            The columns to describe, trained on or not. By default the model's, and the label.

        Returns
        -------
        Summary
            `by`, `group`, `rows` and `share` have the shape (lines,), and `mean`, which holds the
            statistic, (lines, columns). `statistics` has those by name, with the share of each
            value of a category or of the label as `Name=value`.
        """
        from hisosom_cli.analysis.summary import SummaryRequest

        asked = SummaryRequest.of(self.data, stat, columns)
        total = self._sum_groups(rows, by, per_node, known, asked)
        groups = {"node": np.arange(self.levels[0].nodes)}
        if self.clusters is not None and not per_node:
            groups = self.cluster_columns(np.unique(self.clusters))
        return total.summary(self.data, asked, groups, by is not None)

    @interruptible
    def transitions(
        self, rows: Any, by: Any = None, *, per_node: bool = False, known: Columns | None = None
    ) -> Transitions:
        """Count how often each cluster follows each from one row to the next.

        Parameters
        ----------
        rows, by, per_node, known : see `summary`. Both rows of a step have the same value of `by`.

        Returns
        -------
        Transitions
            `by`, `before`, `after`, `rows` and `share` have the shape (steps,).
        """
        return self._sum_groups(rows, by, per_node, known, None).transitions(by is not None)

    def _sum_groups(
        self,
        rows: Any,
        by: Any,
        per_node: bool,
        known: Columns | None,
        asked: "SummaryRequest | None",
    ) -> Any:
        """Sum the rows for a summary, or without a request count their transitions."""
        by, rows = by if by is None or isinstance(by, str) else np.asarray(by), self.as_input(rows)
        keep = [by] if isinstance(by, str) else []
        work = partial(self._sum_batch, by, per_node, asked, rows.room)
        total = self._reduce(rows, work, known, [*keep, *(asked.others if asked else ())])
        if isinstance(by, np.ndarray) and by.shape != (total.rows,):
            raise InputError(f"by= has the shape {by.shape}. Give one value for each row.", "by=")
        return total

    def _sum_batch(
        self, by: Any, per_node: bool, asked: "SummaryRequest | None", room: float, batch: Batch
    ) -> Any:
        from hisosom_cli.analysis.summary import sum_batch
        from hisosom_cli.analysis.transitions import StepCounts

        if per_node or self.clusters is None:
            group, count = self._nearest(batch.scaled, 1), self.levels[0].nodes
        else:
            group, count = self.assign_clusters(batch.scaled), int(self.clusters.max()) + 1
        if asked is None:
            return StepCounts.of(batch, group, by, room)
        return sum_batch(self.data, batch, group, count, by, asked, room)

    @interruptible
    def cluster(self, k: int | Literal["auto"] = "auto", method: str | None = None) -> Self:
        """Return a model whose nodes are grouped into clusters.

        Parameters
        ----------
        k : int or "auto"
            The number of clusters, as the setting `cluster.k`.
        method : str, optional
            As the setting `cluster.method`.
        """
        from hisosom_cli.settings.python import settings_of

        return self.cluster_as(
            settings_of({"cluster": {"k": k, "method": method or "auto"}}).cluster
        )

    @interruptible
    def name_clusters(self, names: Mapping[int, str]) -> Self:
        """Return a model whose clusters have these names, by their numbers.

        Clusters with one name merge, under the lowest of their numbers.
        """
        return self.named_from(names, "The names")

    @interruptible
    def cut_at(self, level: int | None) -> Self:
        """Return a model without the levels below `level`."""
        level = self.tree.checked_level(level)
        if level == self.tree.depth:
            return self
        tree = Tree.of([self.tree.level(at) for at in range(1, level + 1)])
        cut = self._derive(tree, f"cut at level {level}")
        if self.clustering is None:
            return cut
        found = self.clustering.found[: tree.starts[-1]]
        return replace(cut, clustering=replace(self.clustering, found=found))

    @interruptible
    def interpolated(self, factor: int) -> Self:
        """Return a model whose last level is `factor` times denser along each lattice axis."""
        from hisosom_cli.hierarchy.interpolation import densify

        if not (isinstance(factor, Integral) and factor >= 1):
            raise InputError(f"The factor is {factor!r}. Give a whole number from 1 up.")
        last, codec = self.levels[-1], self.codec
        anchors = (codec.x, codec.y) if self.tree.depth == 1 and self.anchors else None
        k = last.lli_neighbors if last.embedded else 0
        tree = densify(self.tree, factor, last.hexagonal, anchors, k)
        denser = self._derive(tree, f"interpolated {factor} times")
        return denser.with_clusters_of(self) if self._clustered_level == tree.depth else denser

    @interruptible
    def without_rows(self) -> Self:
        """Return a model that holds none of the training rows, and not the folders of its files.

        A node that stands for one row takes the vector of its parent, or in the root map that of
        the nearest node which stands for more.
        """
        from hisosom_cli.hierarchy.privacy import hide_single_rows

        files = [path.rpartition("/")[2] for path in self.origin.files]
        settings = self.origin.settings
        settings = settings | {"data": settings["data"] | {"path": files}}
        settings |= {"train": settings["train"] | {"start": None}}
        origin = replace(self.origin, files=files, settings=settings)
        tree = hide_single_rows(self.tree, self.data.power)
        model = self.linked() if self.link_rows else self
        return replace(model, tree=tree, anchors=None, reference=None, origin=origin)

    @interruptible
    def plot(self, kind: str | None = None, rows: Any = None, **options: Any) -> Any:
        """Draw the map, and return a matplotlib Figure, which a notebook shows.

        Parameters
        ----------
        kind : str, optional
            As `plot --kind`, such as "layout" or "clusters". The default is the overview.
        rows : see `Model`, optional
            The layout draws them as points, and the clusters' heat map has their numbers.
        **options
            `text`, `columns`, `node`, `angle` and `anomalies`, as the command's options.
        """
        assert self.frontend
        return self.frontend.plot(self, kind, rows, **options)

    @interruptible
    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        rows: Any = None,
        *,
        text: str | None = None,
        keep: Columns | None = None,
    ) -> Any:
        """Write the map's page, or without a `path` return it for a notebook to show.

        Parameters
        ----------
        path : str or path, optional
            An .html file.
        rows : see `Model`, optional
            The rows to list and to search. Without them the page holds none.
        text : str, optional
            The column whose words name the regions.
        keep : str or list, optional
            The other columns that the page holds, or "all".
        """
        assert self.frontend
        return self.frontend.report(self, path, rows, text=text, keep=keep)

    @interruptible
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `load` and the commands read."""
        assert self.frontend
        self.frontend.save(self.linked() if self.link_rows else self, path)

    def by_name(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Split `x` (rows, columns), in the user's units, into columns with categories as text."""
        columns = dict(zip(self.columns, x.T, strict=True))
        for name in self.data.categories:
            columns[name] = validation.category_names(self.data, name, columns[name])
        return columns

    # The rest serves the commands and the views, and is no part of the Python API.

    def describe(self, ids: np.ndarray) -> NodeTable:
        return NodeTable(np.asarray(ids), self)

    def known_mask(self, known: Columns | None) -> np.ndarray | None:
        return validation.known_mask(self.data, self.transforms, known)

    def prepare(self, block: InputBlock, start: int, mask: np.ndarray | None) -> Batch:
        """Mask and scale a block that begins at row `start`, and take notes on its rows."""
        given, unseen = validation.in_units(self.data, block)
        x = validation.masked(given, mask)
        scaled = validation.scaled(self.data, self.transforms, x)
        blank = nothing_known(scaled).nonzero()[0]
        misfit = self._tool("misfit", lambda: MisfitMeter(self.tree.level(1))).measure(scaled)
        counts = {self.columns[column]: len(rows) for column, rows in unseen.items()}
        notes = Notes(len(scaled), len(blank), int(blank[0]) if len(blank) else 0, counts, misfit)
        unseen = {column: rows for column, rows in unseen.items() if mask is None or mask[column]}
        return Batch(block, np.arange(start, start + len(scaled)), given, x, scaled, notes, unseen)

    @interruptible
    def in_units(self, rows: Any) -> np.ndarray:
        """Return the rows in the model's columns and the user's units. A category is its index."""
        return self._concatenate(rows, None, lambda batch: [dense(batch.x)])[0]

    def as_input(self, rows: Any) -> Input:
        if isinstance(rows, Input):
            return rows
        assert self.frontend
        return self.frontend.as_input(rows, self.jobs)

    def _reduce(
        self,
        rows: Any,
        work: Work,
        known: Columns | None,
        keep: Sequence[str] = (),
        hide: bool = True,
    ) -> Any:
        return self.as_input(rows).reduce(self, work, self.known_mask(known), keep, hide)

    def _concatenate(self, rows: Any, known: Columns | None, answer: Work) -> Sequence[np.ndarray]:
        """Join each of the arrays that `answer` gives for every batch of the rows."""
        if isinstance(rows, Batch):
            return answer(rows)
        results = self._reduce(rows, lambda batch: Collected([answer(batch)]), known)
        return [_join(parts) for parts in zip(*results, strict=True)]

    @interruptible
    def _tool(self, key: Hashable, build: Callable[[], Tool]) -> Tool:
        """Return what `build` gives, which is called once for each `key`."""
        with _building_a_tool:
            if key not in self._tools:
                self._tools[key] = build()
            return self._tools[key]

    def searcher(self, method: Method) -> Searcher:
        method = method._replace(level=self.tree.checked_level(method.level))
        return self._tool(method, lambda: Searcher(self.tree, self.transforms, method))

    def evaluator(
        self,
        known: Columns | None = None,
        tolerance: float | None = None,
        top: int = 10,
        level: int | None = None,
        beam: int | None = None,
        distinct: float | None = None,
    ) -> "Evaluator":
        """Return what measures scaled rows, for the options of `evaluate`."""
        from hisosom_cli.analysis.evaluation.evaluator import Evaluator
        from hisosom_cli.analysis.evaluation.retrieval import Trial

        def build() -> Evaluator:
            method = Method(level, beam, distinct).checked(top)
            trial = Trial(self.known_mask(known), tolerance, top)
            return Evaluator(self.searcher, method, trial, self.data, partial(self._fill, level))

        return self._tool(repr((known, tolerance, top, level, beam, distinct)), build)

    @property
    def codec(self) -> "Codec":
        from hisosom_cli.analysis.codec import Codec

        parts = self.tree, self.anchors, self.embedding.dim, self.levels[0]
        return self._tool("codec", lambda: Codec(*parts))

    @property
    def layout(self) -> "TreeLayout":
        from hisosom_cli.analysis.layout import TreeLayout

        return self._tool(
            "layout", lambda: TreeLayout(self.tree, [f.hexagonal for f in self.levels])
        )

    @cached_property
    def sample(self) -> Reference | None:
        """The reference rows, or the anchors of a file of format version 1, which has none."""
        if self.reference or not self.anchors:
            return self.reference
        count = len(self.anchors.x)
        return Reference(self.anchors.x, np.ones(count), np.zeros(count, bool))

    def _nearest(self, scaled: np.ndarray, level: int) -> np.ndarray:
        """Find each row's nearest node in the model at `level`; -1 where nothing is known."""
        return self.searcher(Method(level)).nearest(scaled, 1).node[:, 0]

    @property
    def _clustered_level(self) -> int:
        """The deepest level whose nodes have clusters; 0 without any."""
        return (
            0 if self.clusters is None else int(self.tree.starts.searchsorted(len(self.clusters)))
        )

    def assign_clusters(self, scaled: np.ndarray, leaf: np.ndarray | None = None) -> np.ndarray:
        """Find each row's cluster; -1 for a row with nothing known, or if there are no clusters.

        `leaf` is each row's nearest node at the clustered level, if that has been found already.
        """
        if self.clusters is None:
            return np.full(len(scaled), -1)
        leaf = self._nearest(scaled, self._clustered_level) if leaf is None else leaf
        return np.where(leaf < 0, -1, self.clusters[leaf])

    def cluster_columns(self, cluster: np.ndarray) -> dict[str, np.ndarray]:
        """Return these clusters as a result's columns: `cluster`, and its name if it has one."""
        if self.cluster_names is None:
            return {"cluster": cluster}
        names = np.array([*self.cluster_names, ""], object)
        return {"cluster": cluster, "cluster_name": names[cluster]}

    @interruptible
    @one_blas_thread()
    def linked(self) -> Self:
        """Return a model that holds the links of its leaves, in place of the rows for them."""
        from hisosom_cli.analysis.clusters.links import link_leaves, rows_in_model

        def link() -> Links:
            rows = self.link_rows
            if rows and not rows.is_intact():
                problem = "The training array has changed, so clusters rest on the model's sample"
                warn(f"{problem}. Give `fit` a copy to prevent that.")
                rows = None
            rows = rows or rows_in_model(self.tree, self.sample)
            return link_leaves(self.tree, self.transforms, rows, Threads(self.jobs))

        return replace(self, links=self.links or self._tool("links", link), link_rows=None)

    @one_blas_thread()
    def cluster_as(self, settings: "Cluster") -> Self:
        from hisosom_cli.analysis.clusters.nodes import cluster_nodes

        model, seed = self.linked(), self.origin.settings.get("seed", 0)
        assert model.links
        how = settings.k or "auto", settings.method, seed
        found = cluster_nodes(self.tree, self.transforms, model.links, *how)
        return model.with_clusters(found, settings.model_dump(mode="json"))

    def with_clusters(self, clustering: Clustering, settings: dict[str, Any]) -> Self:
        """Return a model with these clusters, which the section `cluster` of `settings` gave."""
        origin = replace(self.origin, settings=self.origin.settings | {"cluster": settings})
        return replace(self, clustering=clustering, origin=origin)

    def with_clusters_of(self, old: "Model") -> Self:
        """Give each leaf the cluster that an earlier model, which is scaled alike, gives to it."""
        from hisosom_cli.analysis.clusters.nodes import with_inner_nodes

        assert old.clustering
        leaves = self.tree.at_level(min(old._clustered_level, self.tree.depth))
        x = self.tree.nodes.x[leaves].astype(old.tree.nodes.x.dtype)
        nearest = old._nearest(self.transforms.searched(x), old._clustered_level)
        found = with_inner_nodes(self.tree, leaves, old.clustering.found[nearest])
        clustering = replace(old.clustering, found=found)
        return self.with_clusters(clustering, old.origin.settings.get("cluster", {}))

    def named_from(self, names: Mapping[Any, Any], where: str) -> Self:
        if self.clustering is None:
            raise InputError(f"{where}: the model has no clusters to name. `cluster` makes them.")
        return replace(self, clustering=self.clustering.named(names, where))

    def with_images(self, shape: Sequence[int]) -> Self:
        return replace(self, data=replace(self.data, schema=with_images(self.schema, shape)))

    def check_embedding(self, embedding_id: object, where: str) -> None:
        if str(embedding_id) != str(self.embedding_id):
            raise InputError(
                f"{where}: these belong to the embedding {embedding_id}, but this model's is "
                f"{self.embedding_id}. Decode them with the model that encoded them, or encode the "
                "rows again. train.start keeps the embedding from one training to the next."
            )

    def _derive(self, tree: Tree, how: str) -> Self:
        origin = replace(
            self.origin,
            digest=xxhash.xxh3_128_hexdigest(f'"{self.origin.digest}""{how}"'.encode()),
            derived=(*self.origin.derived, how),
            embedding_id=self.embedding_id,
        )
        # Links name nodes, so they hold only above the level that has changed or gone.
        unchanged = tree.depth - (tree.depth == self.tree.depth)
        links = self.links if self.links and self.links.level <= unchanged else None
        return replace(
            self, tree=tree, levels=self.levels[: tree.depth], origin=origin, links=links
        )
