"""Users' text and our figures, as both the plots and the report show them."""

import colorsys
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

from hisosom_cli.hierarchy.facts import snr_db
from hisosom_cli.model import Model

Line = dict[str, Any]
ROW_NAMES = {"train": "training", "holdout": "held out", "routed": "training, routed"}
# Tableau's ten, then paler and darker kin of them.
_COLOURS = (
    *("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#76b7b2", "#edc948", "#b07aa1", "#ff9da7"),
    *("#9c755f", "#3b4252", "#a0cbe8", "#ffbe7d", "#8cd17d", "#9e2a2b", "#1f7a74", "#b6992d"),
    *("#d4a6c8", "#d37295", "#d7b5a6", "#6a4c93"),
)


def clipped(text: str, most: int) -> str:
    """On one line. The middle goes, because long names tend to differ at one of their ends."""
    if len(text) > most:
        tail = (most - 1) // 3
        text = f"{text[: most - 1 - tail]}…{text[len(text) - tail :]}"
    if text.isprintable():
        return text
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def label_colour(code: int) -> str:
    """The same in every map and picture. Past the fixed ones, hues step by the golden angle."""
    if code < len(_COLOURS):
        return _COLOURS[code]
    parts = colorsys.hls_to_rgb(code * 0.381966 % 1, (0.42, 0.58, 0.74)[code % 3], 0.55)
    return "#" + "".join(f"{round(255 * part):02x}" for part in parts)


def data_name(model: Model) -> str:
    files, generated = model.origin.files, model.origin.settings["data"].get("generate")
    if not files:
        return generated["name"] if generated else "Rows from Python"
    more = f" and {counted(len(files) - 1, 'more file')}" * (len(files) > 1)
    return clipped(Path(files[0]).name, 60) + more


class Figures(NamedTuple):
    """One line for each level and set of rows, as `eval` gives them."""

    lines: list[Line]
    evaluated: bool

    @classmethod
    def of(cls, model: Model, saved: list[Line] | None) -> "Figures":
        """`saved` is from `eval`. Without it, the nodes' own statistics stand in."""
        if saved:
            return cls(saved, True)
        return cls([_routed(model, level) for level in range(1, model.tree.depth + 1)], False)


def _routed(model: Model, level: int) -> Line:
    tree = model.tree
    return {
        "level": level,
        "rows": "routed",
        "nodes": len(tree.at_level(level)),
        "mqe": tree.routed_mean(tree.nodes.mqe, level),
        "snr_db": snr_db(model.data.power, tree.routed_mean(tree.nodes.noise, level)),
    }
