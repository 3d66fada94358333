"""Facts about chosen nodes, as users see them: the fields of `export` and of a query's matches."""

from functools import cached_property

import numpy as np

from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.preprocess.facts import DataFacts
from hisosom_cli.preprocess.scaling import Transforms


class NodeTable:
    """Each field has the shape of `node`, and is worked out when it is first asked for.

    Where `node` is -1, which means no node, whole numbers are -1 and others NaN.
    """

    def __init__(
        self, node: np.ndarray, tree: Tree, transforms: Transforms, data: DataFacts
    ) -> None:
        self.node, self._tree, self._transforms, self._data = node, tree, transforms, data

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
        """(..., levels): the ancestor at each level, then the node itself, then -1."""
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
        kind, codes = np.dtype(self._data.label_type), self._column(self._tree.nodes.label)
        names = np.array([*self._data.labels, "0"])
        values = (names == "True" if kind.kind == "b" else names.astype(kind))[codes]
        return np.ma.array(values, mask=codes < 0) if (codes < 0).any() else values

    @cached_property
    def share(self) -> np.ndarray:
        """That label's share of the node's labelled rows."""
        return self._column(self._tree.nodes.share)

    @cached_property
    def z(self) -> np.ndarray:
        """(..., 2): the place on its own map's lattice."""
        return self._column(self._tree.nodes.z)

    @cached_property
    def x(self) -> np.ndarray:
        """(..., columns), in the user's units."""
        x = self._transforms.invert(self._tree.nodes.x.take(self.node.ravel(), axis=0))
        return self._where_found(x.reshape(*self.node.shape, -1))

    def fields(self, *names: str) -> dict[str, np.ndarray]:
        """For a file. A model without labels has no `label` and `share`."""
        wanted = (name for name in names if self._data.labels or name not in ("label", "share"))
        return {name: getattr(self, "label_text" if name == "label" else name) for name in wanted}


class MatchTable(NodeTable):
    """Each row's best nodes, (rows, k) and best first, and their `distance` in scaled space."""

    distance: np.ndarray
