"""Users' text and our counts, as both the plots and the report write them."""

import re
from pathlib import Path

from hisosom_cli.model import Model


def shorten(text: str, most: int) -> str:
    """Put text on one line of at most `most` letters, without the characters that XML forbids.

    The middle is what goes, because long names tend to differ at their ends.
    """
    if len(text) > most:
        tail = (most - 1) // 3
        text = f"{text[: most - 1 - tail]}…{text[len(text) - tail :]}"
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)


def format_count(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 node" and "1,200 nodes"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_compact(count: int) -> str:
    """Write a count in four letters at most, as in 999, 1.2k, 18k and 3.4M."""
    value, unit = float(count), 0
    while value >= 999.5:
        value, unit = value / 1000, unit + 1
    return f"{round(value, 1 if value < 10 else 0):g}{' kMGT'[unit]}".strip()


def format_percent(share: float) -> str:
    """Write a share so that a small one does not look like none."""
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def data_name(model: Model) -> str:
    """Name what the model was trained on, for a title."""
    files, generated = model.origin.files, model.origin.settings["data"].get("generate")
    if not files:
        return generated["name"] if generated else "Rows from Python"
    name = shorten(Path(files[0]).name, 60)
    return f"{name} and {format_count(len(files) - 1, 'more file')}" if files[1:] else name


def users_texts(model: Model) -> list[str]:
    """List every name and label that a picture of the model may show."""
    kinds = [name for names in model.data.categories.values() for name in names]
    units = (model.schema.geo or {}).get("units", "")
    return [data_name(model), units, *model.columns, *model.data.labels, *kinds]
