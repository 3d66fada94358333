"""`summary`: counts, shares and statistics for each cluster or root node, or transitions."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hisosom_cli.analysis.summary import SummaryRequest
from hisosom_cli.analysis.validation import CALENDAR
from hisosom_cli.errors import InputError
from hisosom_cli.io.inputs import training_source
from hisosom_cli.io.outputs import is_hdf5
from hisosom_cli.io.readers import Source
from hisosom_cli.model import Input, Model
from hisosom_cli.runs.answer import Arrays, model_writer
from hisosom_cli.runs.content import CONTENT, content_digest
from hisosom_cli.runs.folder import RunFolder

LINES_AT_A_TIME = 1 << 14  # so that their text is small beside the sums


def choose_source(
    model: Model, folder: RunFolder, files: list[Path], by: str | None, known: Any, columns: Any
) -> Source | None:
    """Return the training files if the summary of a run's rows needs them; None if data.h5 serves.

    data.h5 lacks the files' names and the untrained columns, and after a cosine or a reduction it
    does not give back the user's own values. `files` says where the data is now, if that is known.
    """
    schema, source = model.schema, training_source(model)
    wanted = {by, *SummaryRequest.of(model.data, "mean", columns).others} - {None, schema.label}
    in_data = not known and wanted <= set(CALENDAR) - set(schema.file_names)
    if in_data and model.data.width >= len(model.columns) and not model.transforms.cosine:
        return None
    paths, problem = tuple(files or source.paths), "are not at hand"
    if paths and all(path.exists() for path in paths):
        stored, problem = folder.meta("data"), "have changed since"
        of_model = stored and stored["digest"] == model.origin.data_digest
        if stored and of_model and stored["own"][CONTENT] == content_digest(paths):
            return replace(source, paths=paths)
    if not in_data:
        raise InputError(
            f"This command needs the training files, which {problem}. Give rows with -i."
        )
    return None


def summary(
    model: Model,
    rows: Input,
    output: Path | None,
    by: str | None,
    transitions: bool,
    **options: Any,
) -> None:
    lines: Arrays
    names, hdf5 = [], is_hdf5(output)
    if transitions:
        values, before, after, count, share = model.transitions(
            rows, by, per_node=options["per_node"], known=options["known"]
        )
        lines, columns = {"from": before, "to": after, "rows": count, "share": share}, {}
    else:
        found = model.summary(rows, by, **options)
        values, columns = found.by, found.statistics
        lines = found.groups | {"rows": found.rows, "share": found.share}
        if hdf5:  # the statistics are one matrix, in which a category is its index
            names = list(columns)[: found.mean.shape[1]]
            lines["x"] = found.mean
            shares = list(columns.items())[len(names) :]
            lines |= {f"shares/{name.replace('/', '%2F')}": column for name, column in shares}
    with model_writer(model, output, names=names) as write:
        for start in range(0, len(lines["rows"]), LINES_AT_A_TIME):
            some = slice(start, start + LINES_AT_A_TIME)
            block = {name: column[some] for name, column in lines.items()}
            block |= {} if hdf5 else {"x": {name: c[some] for name, c in columns.items()}}
            write(block, None if by is None or values is None else {by: values[some]})
