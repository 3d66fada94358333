"""Facts about chosen nodes, as users see them: the fields of `export` and of a query's matches."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from hisosom_cli.analysis.results import Table, as_frame, spread_matrices
from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.facts import LevelFacts
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.preprocess.facts import DataFacts
from hisosom_cli.preprocess.scaling import Transforms

if TYPE_CHECKING:
    from hisosom_cli.analysis.layout import TreeLayout


NODE_FIELDS = (
    *("node", "level", "parent", "hits", "example", "label", "share", "z"),
    *("grid_row", "grid_column", "layout", "cluster", "cluster_name"),
)


class NodeSource(Protocol):
    """The parts of a model that describe its nodes."""

    @property
    def tree(self) -> Tree: ...
    @property
    def data(self) -> DataFacts: ...
    @property
    def transforms(self) -> Transforms: ...
    @property
    def levels(self) -> list[LevelFacts]: ...
    @property
    def clusters(self) -> np.ndarray | None: ...
    @property
    def cluster_names(self) -> list[str] | None: ...
    @property
    def layout(self) -> "TreeLayout": ...
    def by_name(self, x: np.ndarray) -> Table: ...
    def cluster_columns(self, cluster: np.ndarray) -> Table: ...


class NodeTable:
    """Each field has the shape of `node`, and is worked out when it is first asked for.

    Where `node` is -1, which means no node, whole numbers are -1 and others NaN.
    """

    def __init__(self, node: np.ndarray, model: NodeSource) -> None:
        self.node, self._model, self._tree, self._data = node, model, model.tree, model.data

    def __len__(self) -> int:
        return len(self.node)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(node={self.node!r})"

    def _where_found(self, values: np.ndarray) -> np.ndarray:
        found = (self.node >= 0).reshape(self.node.shape + (1,) * (values.ndim - self.node.ndim))
        return (
            values
            if found.all()
            else np.where(found, values, -1 if values.dtype.kind == "i" else np.nan)
        )

    def _column(self, column: np.ndarray) -> np.ndarray:
        return self._where_found(column.take(self.node, axis=0))

    @cached_property
    def level(self) -> np.ndarray:
        return self._where_found(self._tree.level_of(self.node))

    @cached_property
    def parent(self) -> np.ndarray:
        return self._column(self._tree.nodes.parent)

    @cached_property
    def path(self) -> np.ndarray:
        """Of the shape (..., levels): the ancestor at each level, then the node itself, then -1."""
        return self._tree.paths(self.node)

    @cached_property
    def hits(self) -> np.ndarray:
        """How many training rows were routed to the node."""
        return self._column(self._tree.nodes.hits)

    @cached_property
    def example(self) -> np.ndarray:
        """The number, in the training data, of a row that is typical of the node."""
        return self._column(self._tree.nodes.example)

    @cached_property
    def label_text(self) -> np.ndarray:
        """`label` as text, which is empty where there is none."""
        return np.array([*self._data.labels, ""], object)[self._column(self._tree.nodes.label)]

    @cached_property
    def label(self) -> np.ndarray:
        """The majority label, in the type that training was given. Lacking numbers are masked."""
        if self._data.label_type is None:
            return self.label_text
        codes = self._column(self._tree.nodes.label)
        values = np.pad(self._data.classes, (0, 1))[codes]
        return np.ma.array(values, mask=codes < 0) if (codes < 0).any() else values

    @cached_property
    def share(self) -> np.ndarray:
        """That label's share of the node's labelled rows."""
        return self._column(self._tree.nodes.share)

    @cached_property
    def z(self) -> np.ndarray:
        """The place on its own map's lattice, of the shape (..., 2)."""
        return self._column(self._tree.nodes.z)

    @cached_property
    def _grid(self) -> np.ndarray:
        from hisosom_cli.isosom.lattice import cells_of

        z, level = self._tree.nodes.z[self.node.ravel()], self.level.ravel()
        hexagonal = np.array([facts.hexagonal for facts in self._model.levels])[level.clip(1) - 1]
        return np.where(hexagonal, cells_of(z, True), cells_of(z, False))

    @cached_property
    def grid_row(self) -> np.ndarray:
        """The row of its own map's lattice, from 0 at the top."""
        return self._where_found(self._grid[0].reshape(self.node.shape))

    @cached_property
    def grid_column(self) -> np.ndarray:
        return self._where_found(self._grid[1].reshape(self.node.shape))

    @cached_property
    def layout(self) -> np.ndarray:
        """The place in one picture of all the levels, of the shape (..., 2)."""
        return self._column(self._model.layout.place)

    @cached_property
    def cluster(self) -> np.ndarray:
        """The cluster of most of its rows. Below the clustered level, that of its ancestor."""
        clusters = self._require_clusters()
        return self._where_found(
            clusters[np.where(self.path < len(clusters), self.path, 0).max(-1)]
        )

    @cached_property
    def cluster_name(self) -> np.ndarray:
        """The name of `cluster`, or its number as text if the clusters have no names."""
        columns = self._model.cluster_columns(self.cluster)
        return columns.get("cluster_name", self.cluster.astype(str))

    @cached_property
    def x(self) -> np.ndarray:
        """The vector in the user's units, (..., columns). A category is its index."""
        x = self._model.transforms.invert(self._tree.nodes.x.take(self.node.ravel(), axis=0))
        return self._where_found(x.reshape(*self.node.shape, -1))

    def fields(self, *names: str) -> dict[str, np.ndarray]:
        """Return these fields for a file, but for labels or clusters that the model lacks."""
        labelled, clustered = bool(self._data.labels), self._model.clusters is not None
        has = {"label": labelled, "share": labelled, "cluster": clustered}
        has["cluster_name"] = self._model.cluster_names is not None
        wanted = (name for name in names if has.get(name, True))
        return {name: getattr(self, "label_text" if name == "label" else name) for name in wanted}

    def to_pandas(self) -> Any:
        """Return a data frame with a line for each node: its fields, and then its vector."""
        own = spread_matrices(self.fields(*NODE_FIELDS))
        vectors = self._model.by_name(self.x).items()
        return as_frame(own | {f"x_{name}" if name in own else name: x for name, x in vectors})

    def _require_clusters(self) -> np.ndarray:
        if self._model.clusters is None:
            raise InputError("This model has no clusters. `cluster` makes them.")
        return self._model.clusters


class MatchTable(NodeTable):
    """Each row's best nodes, (rows, k) and best first, and their `distance` in scaled space."""

    def __init__(
        self,
        model: NodeSource,
        node: np.ndarray,
        distance: np.ndarray,
        cluster: np.ndarray,
        index: Any,
    ) -> None:
        super().__init__(node, model)
        self.distance, self._cluster, self._index = distance, cluster, index

    @cached_property
    def cluster(self) -> np.ndarray:
        """Each row's one cluster, of the shape (rows,)."""
        self._require_clusters()
        return self._cluster

    @cached_property
    def lines(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the rank of each line of a table. A row without a match has an empty one."""
        row, rank = np.nonzero((self.node >= 0) | (np.arange(self.node.shape[1]) == 0))
        return row, rank

    def table(self) -> Table:
        """Return a line for each match. Whole numbers that stand for none are masked."""
        row, rank = self.lines
        nodes = NodeTable(self.node[row, rank], self._model)
        lines = {"rank": np.where(nodes.node < 0, -1, rank + 1), "node": nodes.node}
        lines |= {"distance": self.distance[row, rank]}
        lines |= nodes.fields("label", "share", "level", "example")
        lines |= {f"path_{at}": ids for at, ids in enumerate(nodes.path.T, 1)} | nodes.fields("z")
        clusters = self.fields("cluster", "cluster_name")
        lines |= {name: column[row] for name, column in clusters.items()}
        return {n: np.ma.masked_less(c, 0) if c.dtype.kind == "i" else c for n, c in lines.items()}

    def to_pandas(self) -> Any:
        """Return a data frame with a line for each match, under its row's index."""
        row, rank = self.lines
        table = self.table() | ({"label": self.label[row, rank]} if self._data.labels else {})
        return as_frame(table, row if self._index is None else self._index[row])
