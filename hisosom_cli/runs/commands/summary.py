"""`summary`: counts, shares and means for each cluster or root node, or transitions."""

from pathlib import Path

from hisosom_cli.analysis.asking import CALENDAR
from hisosom_cli.io.outputs import is_hdf5
from hisosom_cli.model import Input, Model
from hisosom_cli.runs.answer import Arrays, as_written, model_writer


def data_has_column(model: Model, by: str | None) -> bool:
    """Say whether data.h5 has what `by` names. It lacks the files' names and untrained columns."""
    return by in (None, model.schema.label) or (
        by in CALENDAR and by not in model.schema.file_names
    )


def data_has_values(model: Model) -> bool:
    """Say whether the scaled rows in data.h5 give back the user's own values."""
    return model.data.width >= len(model.columns) and not model.transforms.cosine


def summary(
    model: Model,
    rows: Input,
    output: Path | None,
    by: str | None,
    per_node: bool,
    transitions: bool,
    known: tuple[str, ...],
) -> None:
    lines: Arrays
    if transitions:
        values, before, after, count, share = model.transitions(
            rows, by, per_node=per_node, known=known
        )
        lines = {"from": before, "to": after, "rows": count, "share": share}
    else:
        values, group, count, share, mean = model.summary(rows, by, per_node=per_node, known=known)
        lines = {"node" if per_node or model.clusters is None else "cluster": group}
        lines |= {"rows": count, "share": share, "x": as_written(model, mean, is_hdf5(output))}
    with model_writer(model, output, vectors=not transitions) as write:
        write(lines, None if by is None or values is None else {by: values})
