"""`encode` and `decode`: between the input space and the root's embedding and lattice."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.interpolation import NODE_NEIGHBOURS
from hisosom_cli.isosom.coordinates import from_lattice, to_lattice
from hisosom_cli.isosom.lli import interpolate
from hisosom_cli.runs.answers import inputs
from hisosom_cli.runs.answers.inputs import Input, Numbered
from hisosom_cli.runs.progress import tracked
from hisosom_cli.workers import Threads
from hisosom_cli.io.model_file import Model
from hisosom_cli.io.outputs import check_ending, result_writer
from hisosom_cli.columns.schema import Schema
from hisosom_cli.io.readers import Source
from hisosom_cli.io.rows import block_rows


class Codec:
    """LLI runs over the root's sample, or in a model without rows over the root's nodes.

    A SOM has no embedding, so there y is the scaled x.
    """

    def __init__(self, model: Model) -> None:
        root, self.k = model.tree.level(1), model.meta["levels"][0]["lli_neighbors"]
        self.embedded = model.meta["levels"][0]["embedded"]
        y = root.y[:, : model.meta["embedding"]["dim"]] if self.embedded else root.x
        self.node_y, self.node_z = np.ascontiguousarray(y), root.z
        self.x, self.y = model.anchors[:2] if model.anchors else (root.x, self.node_y)
        self.k = self.k if model.anchors else min(self.k, NODE_NEIGHBOURS)

    def _known_only(
        self, rows: np.ndarray, carry: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """A row with nothing known gives NaN."""
        rows = np.clip(rows, -1e18, 1e18) if self.x.dtype == np.float32 else rows
        out = carry(np.ascontiguousarray(rows, self.x.dtype))
        return np.where(np.isnan(rows).all(axis=1, keepdims=True), np.nan, out)

    def embed(self, x: np.ndarray) -> np.ndarray:
        if not self.embedded:
            return x
        return self._known_only(x, lambda rows: interpolate(rows, self.x, self.y, self.k))

    def restore(self, y: np.ndarray) -> np.ndarray:
        if not self.embedded:
            return y
        return self._known_only(y, lambda rows: interpolate(rows, self.y, self.x, self.k))

    def place(self, y: np.ndarray) -> np.ndarray:
        return self._known_only(y, lambda rows: to_lattice(rows, self.node_y, self.node_z))

    def lift(self, z: np.ndarray) -> np.ndarray:
        return self._known_only(z, lambda rows: from_lattice(rows, self.node_y, self.node_z))


def encode(
    model: Model, given: Input, known: tuple[str, ...], output: Path | None, jobs: int
) -> None:
    check_ending(output)
    codec, mask = Codec(model), inputs.known_columns(model, known)

    def encoded(rows: Numbered) -> dict[str, np.ndarray]:
        x = rows.block.x if mask is None else np.where(mask, rows.block.x, np.nan)
        y = codec.embed(inputs.scaled(model, given, rows.start, x))
        return rows.keys() | {"y": y, "z": codec.place(y)}

    blocks = inputs.model_rows(model, given, mask)
    with result_writer(output) as write:
        for arrays in tracked(Threads(jobs).map(encoded, blocks), "encode"):
            write(arrays)


def decode(model: Model, given: Input, lattice: bool, output: Path | None, jobs: int) -> None:
    check_ending(output)
    codec = Codec(model)
    letter, width = ("z", 2) if lattice else ("y", codec.node_y.shape[1])
    names = [f"{letter}{axis}" for axis in range(width)]
    schema, as_encoded = Schema(names, names, True, id="id"), Source((Path("-.h5"),), (letter,))
    try:
        step = block_rows(len(model.schema.names))
        present, blocks = inputs.open_rows(given, schema, as_encoded, step, lenient=True)
        if present != names:
            raise InputError(f"{given.where} lacks some of the columns {names[0]} to {names[-1]}.")
    except InputError as error:
        hint = " For positions on the lattice, add --from lattice." * (not lattice)
        raise InputError(f"{error}{hint}") from None

    def decoded(rows: Numbered) -> dict[str, np.ndarray]:
        y = codec.lift(rows.block.x) if lattice else rows.block.x
        return rows.keys() | {"x": model.scaling.invert(codec.restore(y))}

    with result_writer(output, model.schema.names) as write:
        for arrays in tracked(Threads(jobs).map(decoded, blocks), "decode"):
            write(arrays)
