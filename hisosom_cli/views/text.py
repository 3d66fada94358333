"""Users' text and our counts, as both the plots and the report write them."""

import unicodedata
from pathlib import Path

from hisosom_cli.model import Model


def printable(text: str) -> str:
    """On one line, without the control characters that XML forbids."""
    if text.isprintable():
        return text
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text)


def clipped(text: str, most: int) -> str:
    """At most `most` letters. The middle goes, because long names tend to differ at their ends."""
    if len(text) > most:
        tail = (most - 1) // 3
        text = f"{text[: most - 1 - tail]}…{text[len(text) - tail :]}"
    return printable(text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def compact(count: int) -> str:
    """In four letters at most: 999, 1.2k, 18k, 3.4M."""
    value, unit = float(count), 0
    while value >= 999.5:
        value, unit = value / 1000, unit + 1
    return f"{round(value, 1 if value < 10 else 0):g}{' kMGT'[unit]}".strip()


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def data_name(model: Model) -> str:
    """What the model was trained on, for a title."""
    files, generated = model.origin.files, model.origin.settings["data"].get("generate")
    if not files:
        return generated["name"] if generated else "Rows from Python"
    more = f" and {counted(len(files) - 1, 'more file')}" * (len(files) > 1)
    return clipped(Path(files[0]).name, 60) + more


def users_texts(model: Model) -> list[str]:
    """Every name and label that a picture of the model may show."""
    kinds = [name for names in model.data.categories.values() for name in names]
    units = (model.schema.geo or {}).get("units", "")
    return [data_name(model), units, *model.columns, *model.data.labels, *kinds]
