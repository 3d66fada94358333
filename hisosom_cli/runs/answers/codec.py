"""`encode` and `decode`: between the input space and the root's embedding and lattice."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import h5py

from hisosom_cli.analysis import asking
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError
from hisosom_cli.io.outputs import ResultWriter, is_hdf5
from hisosom_cli.io.readers import Block, Source
from hisosom_cli.model import Coordinates, Model
from hisosom_cli.runs.answers import common
from hisosom_cli.runs.answers.common import Arrays
from hisosom_cli.runs.answers.inputs import Input, OpenInput, row_keys
from hisosom_cli.runs.answers.notes import Notes
from hisosom_cli.runs.answers.streaming import written
from hisosom_cli.runs.session import Session
from hisosom_cli.streams.rows import block_rows

EMBEDDING = "embedding"  # the column or attribute that says which one coordinates belong to


def coordinate_arrays(found: Coordinates) -> Arrays:
    return {"y": found.y, "z": found.z, "layout": found.layout}


@dataclass(frozen=True)
class _Encoder:
    model: Model
    known: tuple[str, ...]

    def writer(self, path: Path | None) -> AbstractContextManager[ResultWriter]:
        return common.model_writer(self.model, path, vectors=False, coordinates=True)

    def answer(self, start: int, block: Block) -> tuple[Arrays, None, Notes]:
        x, unseen = asking.in_units(self.model.data, self.model.transforms, block)
        found = self.model.encode(x, known=self.known)
        return row_keys(start, block) | coordinate_arrays(found), None, Notes(unseen=unseen)


def encode(
    session: Session, model: Model, given: Input, known: tuple[str, ...], output: Path | None
) -> None:
    common.check_output(output)
    source = common.opened(session, model, given, known)
    common.tell(written(session, _Encoder(model, known), source, output, "encode"), given)


def _check_stamps(model: Model, block: Block, where: str | None) -> None:
    if where and block.label is not None:
        for embedding in set(block.label.tolist()) - {""}:
            model.check_embedding(embedding.removesuffix(".0"), where)


@dataclass(frozen=True)
class _Decoder:
    model: Model
    lattice: bool
    hdf5: bool
    stamped: str | None  # the input's name, if its blocks' `label` is their embedding

    def writer(self, path: Path | None) -> AbstractContextManager[ResultWriter]:
        return common.model_writer(self.model, path)

    def answer(self, start: int, block: Block) -> tuple[dict[str, Any], None, Notes]:
        _check_stamps(self.model, block, self.stamped)
        x = common.vectors_for(
            self.model, self.model.decode(block.x, lattice=self.lattice), self.hdf5
        )
        return {**row_keys(start, block), "x": x}, None, Notes()


def decode(
    session: Session, model: Model, given: Input, lattice: bool, output: Path | None
) -> None:
    common.check_output(output)
    for path in filter(h5py.is_hdf5, filter(is_hdf5, given.source.paths)):
        with h5py.File(path, locking=False) as file:
            model.check_embedding(file.attrs.get(EMBEDDING, model.embedding_id), str(path))
    letter, width = ("z", 2) if lattice else ("y", model.codec.dim)
    names = [f"{letter}{axis}" for axis in range(width)]
    schema = Schema(names, [*names, EMBEDDING], True, label=EMBEDDING, id="id")
    rules = {"fallback": Source((Path("-.h5"),), (letter,)), "lenient": True}
    hint = " For positions on the lattice, add lattice=." * (not lattice)
    try:
        step = block_rows(len(model.columns))
        source = OpenInput.of(common.with_memory(session, given), schema, step, **rules)
    except InputError as error:
        raise InputError(f"{error}{hint}") from None
    stamped = given.where if source.plan.schema.label == EMBEDDING else None
    if stamped and not source.plan.schema.named:
        raise InputError(f"{given.where} has {width + 1} columns, and needs {width}.{hint}")
    if source.plan.lacking:
        for block in islice(source.blocks(0), 1):  # another embedding may have fewer axes
            _check_stamps(model, block, stamped)
        raise InputError(
            f"{given.where} lacks some of the columns {names[0]} to {names[-1]}.{hint}"
        )
    written(session, _Decoder(model, lattice, is_hdf5(output), stamped), source, output, "decode")
