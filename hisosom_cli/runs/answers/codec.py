"""`encode` and `decode`: between the input space and the root's embedding and lattice."""

from pathlib import Path

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError, rows_from
from hisosom_cli.io.outputs import check_ending, result_writer
from hisosom_cli.io.readers import Source
from hisosom_cli.model import Model
from hisosom_cli.runs.answers import inputs
from hisosom_cli.runs.answers.inputs import Input, Numbered
from hisosom_cli.runs.progress import tracked
from hisosom_cli.streams.rows import block_rows
from hisosom_cli.streams.workers import Threads


def encode(
    model: Model, given: Input, known: tuple[str, ...], output: Path | None, jobs: int
) -> None:
    check_ending(output)

    def encoded(rows: Numbered) -> dict[str, np.ndarray]:
        with rows_from(rows.start, given.where):
            return rows.keys() | model.encode(rows.block.x, known=known)._asdict()

    blocks = inputs.model_rows(model, given, model.known_mask(known))
    with result_writer(output) as write:
        for arrays in tracked(Threads(jobs).map(encoded, blocks), "encode"):
            write(arrays)


def decode(model: Model, given: Input, lattice: bool, output: Path | None, jobs: int) -> None:
    check_ending(output)
    letter, width = ("z", 2) if lattice else ("y", model.codec.dim)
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
        return rows.keys() | {"x": model.decode(rows.block.x, lattice=lattice)}

    with result_writer(output, model.schema.names) as write:
        for arrays in tracked(Threads(jobs).map(decoded, blocks), "decode"):
            write(arrays)
