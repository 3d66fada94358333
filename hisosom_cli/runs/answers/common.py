"""What the commands that read an input share."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np

from hisosom_cli.analysis.asking import Columns
from hisosom_cli.io.outputs import ResultWriter, check_ending, result_writer
from hisosom_cli.io.parts import PartsFolder
from hisosom_cli.io.readers.query import Keep
from hisosom_cli.model import Model
from hisosom_cli.runs.answers.inputs import Input, OpenInput, open_input
from hisosom_cli.runs.answers.notes import Notes, lacking_columns
from hisosom_cli.runs.progress import log
from hisosom_cli.runs.session import Session

Arrays = dict[str, np.ndarray]


def check_output(output: Path | None) -> None:
    if not isinstance(output, PartsFolder):
        check_ending(output)


def with_memory(session: Session, given: Input) -> Input:
    return given._replace(source=replace(given.source, memory=session.resources.reader_bytes))


def opened(
    session: Session,
    model: Model,
    given: Input,
    known: Columns | None,
    most: int = 1 << 16,
    keep: Keep = None,
) -> OpenInput:
    """`open_input`, within the memory limit, and with a warning if columns are lacking."""
    source = open_input(model, with_memory(session, given), model.known_mask(known), most, keep)
    for warning in () if known else lacking_columns(source.plan.lacking):
        log.warning("%s: %s", given.where, warning)
    return source


def tell(notes: Notes, given: Input) -> None:
    for warning in notes.warnings():
        log.warning("%s: %s", given.where, warning)


def model_writer(
    model: Model, path: Path | None, vectors: bool = True, coordinates: bool = False
) -> AbstractContextManager[ResultWriter]:
    """For a result that says which model made it, and for `coordinates` in which embedding."""
    stamp = {"model": model.id} | ({"embedding": model.embedding_id} if coordinates else {})
    return result_writer(
        path, model.columns if vectors else (), stamp, category_arrays(model) if vectors else {}
    )


def category_arrays(model: Model) -> Arrays:
    """For HDF5, where a vector holds a category's index."""
    return {
        f"categories/{name.replace('/', '%2F')}": np.array(names, object)
        for name, names in model.data.categories.items()
    }


def vectors_for(model: Model, x: np.ndarray, hdf5: bool) -> np.ndarray | Mapping[str, np.ndarray]:
    """A table shows categories as text."""
    return model.by_name(x) if model.data.categories and not hdf5 else x
