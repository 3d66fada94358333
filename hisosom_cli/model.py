"""All that a trained model can answer: arrays in the user's units, in and out.

The commands call these methods for each block of a file. NaN is an unknown cell throughout, and
`known` names the only columns that count.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
import xxhash

from hisosom_cli.analysis import asking
from hisosom_cli.analysis.asking import Columns
from hisosom_cli.analysis.filled_rows import FilledRows, filled_rows
from hisosom_cli.analysis.matching.searcher import Method
from hisosom_cli.analysis.misfit import Misfit
from hisosom_cli.analysis.node_table import MatchTable, NodeTable
from hisosom_cli.analysis.trained import Trained
from hisosom_cli.columns.images import with_images
from hisosom_cli.errors import InputError, rows_from
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.streams.workers import Threads

if TYPE_CHECKING:
    from hisosom_cli.settings.schema import Cluster

Result = TypeVar("Result")
ROWS = "The rows"  # as messages call them


class Coordinates(NamedTuple):
    y: np.ndarray  # (rows, dim) in the root's embedding
    z: np.ndarray  # (rows, 2) on the root's lattice
    layout: np.ndarray  # (rows, 2) in one picture of all the levels
    embedding: int  # the model's `embedding_id`


class RowScores(NamedTuple):
    score: np.ndarray  # higher is stranger
    p: np.ndarray  # the share of ordinary rows that score as high
    why: np.ndarray  # the name of the column most to blame


def _joined(parts: Iterable[np.ndarray]) -> np.ndarray:
    first, *rest = parts
    return np.concatenate([first, *rest]) if rest else first


def _side_by_side(results: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Each field of the blocks' results, joined."""
    return [_joined(parts) for parts in zip(*results, strict=True)]


class Model(Trained):
    def __repr__(self) -> str:
        sizes = ", ".join(f"{level.nodes:,}" for level in self.levels)
        return f"<hisosom model {self.id}: {len(self.columns)} columns; nodes by level: {sizes}>"

    def nodes(self, level: int | None = None, *, all_levels: bool = False) -> NodeTable:
        """The model at `level`, or at the deepest; with `all_levels`, their ancestors too."""
        level = self.tree.checked_level(level)
        ids = np.arange(self.tree.starts[level]) if all_levels else self.tree.at_level(level)
        return self.describe(ids)

    def describe(self, ids: np.ndarray) -> NodeTable:
        return NodeTable(np.asarray(ids), self)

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
        searcher = self.searcher(Method(level, beam, distinct).checked(k))

        def answer(x: np.ndarray) -> tuple[tuple[np.ndarray, ...], Misfit]:
            scaled = self.scaled(x)
            root = np.empty(0, int) if self.clusters is None else self.root_nodes(scaled)
            return (*searcher.matches(scaled, k), root), self.misfit_meter.measure(scaled)

        arrays, misfits = zip(*self._each(rows, known, answer), strict=True)
        node, distance, root = _side_by_side(arrays)
        return MatchTable(self, node, distance, root, reduce(Misfit.merge, misfits))

    def complete(
        self,
        rows: Any,
        *,
        known: Columns | None = None,
        level: int | None = None,
        beam: int | None = None,
    ) -> np.ndarray:
        """The rows, with their unknown cells interpolated from their nearest nodes."""
        searcher = self.searcher(Method(level, beam).checked())
        return _joined(
            self._each(rows, known, lambda x: searcher.completed(asking.dense(x), self.scaled(x)))
        )

    def fill(
        self, rows: Any, *, known: Columns | None = None, level: int | None = None
    ) -> FilledRows:
        """The rows with their unknown cells estimated, and each estimate's standard deviation."""
        found = self._each(rows, known, lambda x: filled_rows(self, x, level))
        return FilledRows(*_side_by_side(found))

    def score(self, rows: Any, *, known: Columns | None = None) -> RowScores:
        """How strange each row is."""
        names = np.array([*self.columns, ""], object)

        def answer(x: np.ndarray) -> RowScores:
            score, p, blame = self.anomalies.score(self.scaled(x))
            column = self.transforms.by_column(blame).argmax(axis=1)
            return RowScores(score, p, names[np.where(np.isnan(score), -1, column)])

        return RowScores(*_side_by_side(self._each(rows, known, answer)))

    def encode(self, rows: Any, *, known: Columns | None = None) -> Coordinates:
        found = self._each(rows, known, lambda x: self.coordinates(self.scaled(x))[:3])
        y, z, layout = _side_by_side(found)
        return Coordinates(y, z, layout, self.embedding_id)

    def coordinates(self, scaled: np.ndarray) -> Coordinates:
        y = self.codec.embed(scaled)
        return Coordinates(y, self.codec.place(y), self.layout.of_rows(scaled), self.embedding_id)

    def decode(self, coordinates: Any, *, lattice: bool = False) -> np.ndarray:
        """The rows at `encode`'s y, or with `lattice` at its z."""
        given = coordinates
        if isinstance(given, Coordinates):
            self.check_embedding(given.embedding, "The coordinates")
            given = given.z if lattice else given.y
        given, width = np.array(given, float, ndmin=2), 2 if lattice else self.codec.dim
        if given.shape[1:] != (width,) or np.isinf(given).any():
            hint = " For positions on the lattice, add lattice=." * (not lattice)
            raise InputError(f"Give finite coordinates of the shape (rows, {width}).{hint}")
        y = self.codec.lift(given) if lattice else given
        return self.transforms.invert(self.codec.restore(y))

    def check_embedding(self, embedding_id: object, where: str) -> None:
        if str(embedding_id) != str(self.embedding_id):
            raise InputError(
                f"{where}: these belong to the embedding {embedding_id}, but this model's is "
                f"{self.embedding_id}. Decode them with the model that encoded them, or encode the "
                "rows again. train.start keeps the embedding from one training to the next."
            )

    def cluster(self, k: int | Literal["auto"] = "auto", method: str | None = None) -> Self:
        """A model whose root nodes are grouped into `k` clusters, as the `cluster` settings do."""
        from hisosom_cli.settings.python import settings_of

        given = {"k": k} | ({"method": method} if method else {})
        return self.clustered(settings_of({"cluster": given}).cluster)

    def clustered(self, settings: "Cluster") -> Self:
        from hisosom_cli.analysis.clusters import cluster_root

        found = cluster_root(self.tree, self.known_rows, settings.k or "auto", settings.method)
        return self.with_clusters(found, settings.model_dump(mode="json"))

    def with_clusters_for(self, settings: "Cluster") -> Self:
        """Clusters that it has, or that train.start brought, keep their numbers.

        They are made anew only if the settings ask for others.
        """
        model, start = self, self.levels[0].start
        if self.clusters is None and start and start["clusters"]:
            model = self.with_clusters(np.array(start["clusters"]), start["cluster_settings"] or {})
        had = None if model.clusters is None else model.origin.settings["cluster"]
        return (
            self.clustered(settings)
            if settings.k and had != settings.model_dump(mode="json")
            else model
        )

    def with_clusters(self, clusters: np.ndarray, settings: dict[str, Any]) -> Self:
        """`settings` are those of the section `cluster` that gave them."""
        origin = replace(self.origin, settings=self.origin.settings | {"cluster": settings})
        return replace(self, clusters=clusters, origin=origin)

    def cut_at(self, level: int | None) -> Self:
        """A model without the levels below `level`."""
        level = self.tree.checked_level(level)
        if level == self.tree.depth:
            return self
        tree = Tree.of([self.tree.level(at) for at in range(1, level + 1)])
        return self._derived(tree, f"cut at level {level}")

    def interpolated(self, factor: int) -> Self:
        """A model whose last level is `factor` times denser along each axis of its lattices."""
        from hisosom_cli.hierarchy.interpolation import densified

        last, codec = self.levels[-1], self.codec
        anchors = (codec.x, codec.y) if self.tree.depth == 1 and self.anchors else None
        k = last.lli_neighbors if last.embedded else 0
        tree = densified(self.tree, factor, last.hexagonal, anchors, k)
        dense = self._derived(tree, f"interpolated {factor} times")
        if tree.depth > 1 or self.clusters is None:
            return dense
        return replace(dense, clusters=self.clusters[self.root_nodes(tree.nodes.x)])

    def without_rows(self) -> Self:
        """A model without its samples of the training rows, or the folders of their files."""
        files = [path.rpartition("/")[2] for path in self.origin.files]
        settings = self.origin.settings
        settings = settings | {"data": settings["data"] | {"path": files}}
        settings |= {"train": settings["train"] | {"start": None}}
        origin = replace(self.origin, files=files, settings=settings)
        return replace(self, anchors=None, reference=None, origin=origin)

    def with_images(self, shape: Sequence[int]) -> Self:
        return replace(self, data=replace(self.data, schema=with_images(self.schema, shape)))

    def _derived(self, tree: Tree, how: str) -> Self:
        origin = replace(
            self.origin,
            digest=xxhash.xxh3_128_hexdigest(f'"{self.origin.digest}""{how}"'.encode()),
            derived=(*self.origin.derived, how),
            embedding_id=self.embedding_id,
        )
        return replace(self, tree=tree, levels=self.levels[: tree.depth], origin=origin)

    def _arrays(self, rows: Any, mask: np.ndarray | None) -> Iterator[np.ndarray]:
        """The rows block by block. Here they are one block, as `asking.in_units` gives it."""
        yield rows

    def _each(
        self, rows: Any, known: Columns | None, answer: Callable[[np.ndarray], Result]
    ) -> list[Result]:
        """The `answer` to each block of the rows, of which only the `known` columns count."""
        mask = self.known_mask(known)

        def numbered() -> Iterator[tuple[int, np.ndarray]]:
            start = 0
            for x in self._arrays(rows, mask):
                yield start, x
                start += x.shape[0]

        def work(block: tuple[int, np.ndarray]) -> Result:
            with rows_from(block[0], ROWS):
                return answer(asking.masked(block[1], mask))

        return list(Threads(self.jobs).map(work, numbered()))
