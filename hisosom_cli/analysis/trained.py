"""All that training leaves behind, and the searchers and other tools that are built from it.

Each tool is imported and built when it is first used, so that a small query does not wait for all.
"""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import xxhash

from hisosom_cli.analysis import asking
from hisosom_cli.analysis.asking import Columns
from hisosom_cli.analysis.matching.searcher import Method, Searcher
from hisosom_cli.analysis.misfit import MisfitMeter
from hisosom_cli.columns.schema import Schema
from hisosom_cli.hierarchy.facts import Anchors, EmbeddingFacts, LevelFacts
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.preprocess.facts import DataFacts, Reference
from hisosom_cli.preprocess.scaling import Transforms

if TYPE_CHECKING:
    from hisosom_cli.analysis.anomaly import Anomalies
    from hisosom_cli.analysis.codec import Codec
    from hisosom_cli.analysis.fill import Filler
    from hisosom_cli.analysis.layout import Layout

Tool = TypeVar("Tool")
_building = threading.RLock()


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


def _short_id(*arrays: np.ndarray) -> int:
    """Ten digits, which a spreadsheet shows and saves whole."""
    hasher = xxhash.xxh3_64()
    for array in arrays:
        hasher.update(array.tobytes())
    return 10**9 + hasher.intdigest() % (9 * 10**9)


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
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
    _tools: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self))

    @property
    def schema(self) -> Schema:
        return self.data.schema

    @property
    def columns(self) -> list[str]:
        """The names of the columns that it was trained on."""
        return self.schema.names

    @cached_property
    def id(self) -> int:
        """Two models with the same id have the same nodes and clusters."""
        clusters = np.empty(0) if self.clusters is None else self.clusters.astype(np.int64)
        nodes = self.tree.nodes
        # Every node's hits and the root's vectors tell models apart, and are quick to hash.
        return _short_id(self.tree.level(1).x, nodes.x[:, 0], nodes.hits, clusters)

    @cached_property
    def embedding_id(self) -> int:
        """Models with the same one can decode each other's coordinates."""
        root, start = self.tree.level(1), self.levels[0].start
        inherited = self.origin.embedding_id or (start["embedding"] if start else None)
        return inherited or _short_id(root.x, root.z)

    def known_mask(self, known: Columns | None) -> np.ndarray | None:
        return asking.known_mask(self.data, self.transforms, known)

    def scaled(self, x: Any) -> np.ndarray:
        return asking.scaled(self.data, self.transforms, x)

    def by_name(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """The columns of rows in the user's units, with each category as its text."""
        columns = dict(zip(self.columns, x.T, strict=True))
        for name in self.data.categories:
            columns[name] = asking.category_names(self.data, name, columns[name])
        return columns

    def tool(self, key: Hashable, build: Callable[[], Tool]) -> Tool:
        """What `build` gives, which is called once for each `key`."""
        with _building:
            if key not in self._tools:
                self._tools[key] = build()
            return self._tools[key]

    def searcher(self, method: Method) -> Searcher:
        method = method._replace(level=self.tree.checked_level(method.level))
        return self.tool(method, lambda: Searcher(self.tree, self.transforms, method))

    @property
    def misfit_meter(self) -> MisfitMeter:
        return self.tool("misfit", lambda: MisfitMeter(self.tree.level(1)))

    def root_nodes(self, rows: np.ndarray) -> np.ndarray:
        """Each scaled row's nearest node in the root map; -1 for a row with nothing known."""
        return self.searcher(Method(1)).nearest(rows, 1).node[:, 0]

    @property
    def codec(self) -> "Codec":
        from hisosom_cli.analysis.codec import Codec

        parts = self.tree, self.anchors, self.embedding.dim, self.levels[0]
        return self.tool("codec", lambda: Codec(*parts))

    @property
    def layout(self) -> "Layout":
        from hisosom_cli.analysis.layout import Layout

        return self.tool("layout", lambda: Layout(self.tree, [f.hexagonal for f in self.levels]))

    @cached_property
    def known_rows(self) -> Reference | None:
        """The reference rows; a model of release 0.1.0 has only its anchors."""
        if self.reference or not self.anchors:
            return self.reference
        count = len(self.anchors.x)
        return Reference(self.anchors.x, np.ones(count), np.zeros(count, bool))

    @property
    def anomalies(self) -> "Anomalies":
        from hisosom_cli.analysis.anomaly import Anomalies

        return self.tool("anomalies", lambda: Anomalies(self.tree, self.known_rows))

    def filler(self, level: int | None) -> "Filler":
        from hisosom_cli.analysis.fill import Filler

        level = level and self.tree.checked_level(level)
        return self.tool(("fill", level), lambda: Filler(self.tree, self.known_rows, level))
