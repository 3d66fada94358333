"""A trained model, and all that it can answer: arrays in the user's units, in and out.

The commands call these methods for each block of a file. NaN is an unknown cell throughout.
Kernels are imported by the method that needs them, so that a small query does not wait for all.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np
import xxhash

from hisosom_cli.analysis import asking
from hisosom_cli.analysis.asking import Columns
from hisosom_cli.analysis.node_table import MatchTable, NodeTable
from hisosom_cli.analysis.searcher import Method, Searcher
from hisosom_cli.columns.images import with_images
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError, rows_from
from hisosom_cli.hierarchy.facts import Anchors, EmbeddingFacts, LevelFacts
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.preprocess.facts import DataFacts, Reference
from hisosom_cli.preprocess.scaling import Transforms
from hisosom_cli.streams.rows import InputBlock, NumberedRows, block_rows
from hisosom_cli.streams.workers import Threads

if TYPE_CHECKING:
    from hisosom_cli.analysis.codec import Codec
    from hisosom_cli.analysis.scores import Scorer, Scores

Result = TypeVar("Result")
FEW_ROWS = 32  # for a first query of no more, a search index would cost more than it saves
_building = threading.Lock()


@dataclass(frozen=True)
class Origin:
    """Where a model came from."""

    digest: str  # names its nodes
    data_digest: str  # of the data.h5 that it was trained on; empty if Python trained it
    files: list[str]
    settings: dict[str, Any]  # as a config would have them
    made: dict[str, Any]  # the time, the cost and the versions
    derived: tuple[str, ...] = ()  # what has been done to it since


class Coordinates(NamedTuple):
    y: np.ndarray  # (rows, dim) in the root's embedding
    z: np.ndarray  # (rows, 2) on the root's lattice


class _ArrayBlock(NamedTuple):
    x: np.ndarray
    label: np.ndarray | None = None
    id: np.ndarray | None = None
    weight: np.ndarray | None = None


def _joined(parts: Iterable[np.ndarray]) -> np.ndarray:
    first, *rest = parts
    return np.concatenate([first, *rest]) if rest else first


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    tree: Tree
    transforms: Transforms
    anchors: Anchors | None
    data: DataFacts
    embedding: EmbeddingFacts
    levels: list[LevelFacts]
    origin: Origin
    reference: Reference | None = None
    clusters: np.ndarray | None = None  # each root node's cluster, from 0
    jobs: int = 1  # the threads that share out a call's rows
    _searchers: dict[Method, Searcher | None] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{level.nodes:,}" for level in self.levels)
        return f"<hisosom model of {len(self.columns)} columns, with {sizes} nodes by level>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self))

    @property
    def schema(self) -> Schema:
        return self.data.schema

    @property
    def columns(self) -> list[str]:
        """The names of the columns that it was trained on."""
        return self.schema.names

    def nodes(self, level: int | None = None, *, all_levels: bool = False) -> NodeTable:
        """The model at `level`, or at the deepest; with `all_levels`, their ancestors too."""
        level = self.tree.checked_level(level)
        ids = np.arange(self.tree.starts[level]) if all_levels else self.tree.at_level(level)
        return self.describe(ids)

    def describe(self, ids: np.ndarray) -> NodeTable:
        return NodeTable(np.asarray(ids), self.tree, self.transforms, self.data)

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
        """Each row's `k` nearest nodes over its known cells, exactly unless there is a `beam`.

        `distinct` skips a match whose unknown part is that near a better one's.
        """
        method = Method(level, beam, distinct).checked(k)
        found = self._each(
            rows, known, lambda x: self.searcher(method, len(x)).matches(self.scaled(x), k)
        )
        node, distance = map(_joined, zip(*found, strict=True))
        table = MatchTable(node, self.tree, self.transforms, self.data)
        table.distance = distance
        return table

    def complete(
        self,
        rows: Any,
        *,
        known: Columns | None = None,
        level: int | None = None,
        beam: int | None = None,
    ) -> np.ndarray:
        """The rows, with their unknown cells interpolated from their nearest nodes."""
        method = Method(level, beam).checked()
        return _joined(
            self._each(
                rows, known, lambda x: self.searcher(method, len(x)).completed(x, self.scaled(x))
            )
        )

    def encode(self, rows: Any, *, known: Columns | None = None) -> Coordinates:
        found = self._each(rows, known, lambda x: self.placed(self.codec.embed(self.scaled(x))))
        return Coordinates(*map(_joined, zip(*found, strict=True)))

    def placed(self, y: np.ndarray) -> Coordinates:
        return Coordinates(y, self.codec.place(y))

    def decode(self, coordinates: Any, *, lattice: bool = False) -> np.ndarray:
        """The rows at `encode`'s y, or with `lattice` at its z."""
        given = coordinates
        if isinstance(given, Coordinates):
            given = given.z if lattice else given.y
        given, width = np.array(given, float, ndmin=2), 2 if lattice else self.codec.dim
        if given.shape[1:] != (width,) or np.isinf(given).any():
            hint = " For positions on the lattice, add lattice=." * (not lattice)
            raise InputError(f"Give finite coordinates of the shape (rows, {width}).{hint}")
        y = self.codec.lift(given) if lattice else given
        return self.transforms.invert(self.codec.restore(y))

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
        """Each level's error and order. With `known`, also how well the other columns are found."""
        mask = self.known_mask(known)
        scorer = self.scorer(Method(level, beam, distinct).checked(top), mask, tolerance, top)
        numbered = self.measurable(self._blocks(rows, mask), "The rows")
        return scorer.scores("input", Threads(self.jobs).map(scorer.measure, numbered))

    # Models that are derived from this one.

    def cut_at(self, level: int | None) -> Self:
        """Without the levels below `level`."""
        level = self.tree.checked_level(level)
        if level == self.tree.depth:
            return self
        tree = Tree.of([self.tree.level(at) for at in range(1, level + 1)])
        return self._derived(tree, f"cut at level {level}")

    def interpolated(self, factor: int) -> Self:
        """With the last level `factor` times denser along each axis of its lattices."""
        from hisosom_cli.hierarchy.interpolation import densified

        last, codec = self.levels[-1], self.codec
        anchors = (codec.x, codec.y) if self.tree.depth == 1 and self.anchors else None
        k = last.lli_neighbors if last.embedded else 0
        tree = densified(self.tree, factor, last.hexagonal, anchors, k)
        return self._derived(tree, f"interpolated {factor} times")

    def without_rows(self) -> Self:
        """Without its sample of the training rows, and the folders that their files were in."""
        files, settings = (
            [path.rpartition("/")[2] for path in self.origin.files],
            self.origin.settings,
        )
        settings = settings | {"data": settings["data"] | {"path": files}}
        origin = replace(self.origin, files=files, settings=settings)
        return replace(self, anchors=None, reference=None, origin=origin)

    def with_images(self, shape: Sequence[int]) -> Self:
        return replace(self, data=replace(self.data, schema=with_images(self.schema, shape)))

    def _derived(self, tree: Tree, how: str) -> Self:
        digest = xxhash.xxh3_128_hexdigest(f'"{self.origin.digest}""{how}"'.encode())
        origin = replace(self.origin, digest=digest, derived=(*self.origin.derived, how))
        return replace(self, tree=tree, levels=self.levels[: tree.depth], origin=origin)

    # The parts that the methods above are made of.

    def known_mask(self, known: Columns | None) -> np.ndarray | None:
        return asking.known_mask(self.data, self.transforms, known)

    def scaled(self, x: np.ndarray) -> np.ndarray:
        return asking.scaled(self.data, self.transforms, x)

    def searcher(self, method: Method, rows: int = FEW_ROWS + 1) -> Searcher:
        """It is built once, but a first call for a few `rows` gets one without an index."""
        method = method._replace(level=self.tree.checked_level(method.level))
        with _building:
            if rows <= FEW_ROWS and method not in self._searchers:
                self._searchers[method] = None
                return Searcher(self.tree, self.transforms, method, few_rows=True)
            searcher = self._searchers.get(method) or Searcher(self.tree, self.transforms, method)
            self._searchers[method] = searcher
        return searcher

    @cached_property
    def codec(self) -> "Codec":
        from hisosom_cli.analysis.codec import Codec

        return Codec(self.tree, self.anchors, self.embedding.dim, self.levels[0])

    def scorer(
        self,
        method: Method,
        mask: np.ndarray | None = None,
        tolerance: float | None = None,
        top: int = 10,
    ) -> "Scorer":
        from hisosom_cli.analysis.evaluate import LevelMeter
        from hisosom_cli.analysis.retrieval import RetrievalMeter, Trial
        from hisosom_cli.analysis.scores import Scorer

        if mask is None and (tolerance is not None or method.distinct is not None):
            raise InputError("tolerance= and distinct= judge unknown columns. Add known=.")
        last = self.tree.checked_level(method.level)
        levels = range(method.level or 1, last + 1)
        meter = LevelMeter([self.searcher(Method(level)) for level in levels])
        if mask is None and not method.beam:
            return Scorer(meter, None)
        return Scorer(meter, RetrievalMeter(self.searcher(method), Trial(mask, tolerance, top)))

    def measurable(self, blocks: Iterable[InputBlock], where: str) -> Iterator[NumberedRows]:
        """The rows that are neither empty nor weightless, scaled, with their labels as codes."""
        start, any_kept = 0, False
        for block in blocks:
            with rows_from(start, where):
                rows = asking.numbered(self.data, self.transforms, block, start)
            start, any_kept = start + len(block.x), any_kept or bool(len(rows.x))
            if len(rows.x):
                yield rows
        if not any_kept:
            raise InputError(f"{where}: every row is empty or has weight 0. Give rows to measure.")

    def _blocks(self, rows: Any, mask: np.ndarray | None) -> Iterator[InputBlock]:
        """`rows` is a float array in the model's columns."""
        step = block_rows(len(self.columns))
        return (_ArrayBlock(rows[at : at + step]) for at in range(0, len(rows), step))

    def _each(
        self, rows: Any, known: Columns | None, answer: Callable[[np.ndarray], Result]
    ) -> list[Result]:
        """The `answer` to each block of the rows, of which only the `known` columns count."""
        mask = self.known_mask(known)

        def starts() -> Iterator[tuple[int, np.ndarray]]:
            start = 0
            for block in self._blocks(rows, mask):
                yield start, block.x
                start += len(block.x)

        def work(item: tuple[int, np.ndarray]) -> Result:
            with rows_from(item[0], "The rows"):
                return answer(asking.masked(item[1], mask))

        return list(Threads(self.jobs).map(work, starts()))
