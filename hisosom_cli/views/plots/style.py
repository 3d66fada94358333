"""matplotlib, set up to draw the same anywhere: without a display, a home or the user's style."""

import logging
import os
import re
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

INK, QUIET, LINE, EMPTY = "#1d2433", "#5f6b80", "#d5d9e2", "#eceef3"
FONT = "DejaVu Sans"  # comes with matplotlib
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a label is a $
    "font.size": 8.5,
    "text.color": INK,
    "axes.edgecolor": LINE,
    "axes.labelcolor": QUIET,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 6),
    "grid.color": EMPTY,
    "xtick.color": LINE,
    "ytick.color": LINE,
    "xtick.labelcolor": QUIET,
    "ytick.labelcolor": QUIET,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "hisosom",  # equal calls give equal files
}


def _has_folders() -> bool:
    """Whether matplotlib can write where it keeps its settings and its list of fonts."""
    if chosen := os.environ.get("MPLCONFIGDIR"):
        folders = [Path(chosen)]
    else:
        folders = [
            Path(os.environ.get(f"XDG_{name.upper()}_HOME") or f"~/.{name}", "matplotlib")
            for name in ("config", "cache")
        ]
    try:
        for folder in folders:
            folder.expanduser().mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return False
    return all(os.access(folder.expanduser(), os.W_OK) for folder in folders)


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        del os.environ[name]
        os.environ.update({} if before is None else {name: before})


def _families(texts: Iterable[str]) -> list[str]:
    """Those of matplotlib's fonts that the texts need. Falling back on all of them is too slow."""
    from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

    lacking = {ord(letter) for text in texts if not text.isascii() for letter in text}
    names = {font.name for font in fontManager.ttflist if not font.name.startswith("Last Resort")}
    families = [FONT]
    for name in [FONT, *sorted(names)]:
        if not lacking:
            break
        if (
            found := lacking
            & get_font(findfont(FontProperties(family=[name]))).get_charmap().keys()
        ):
            families.append(name)
            lacking -= found
    return [*dict.fromkeys(families), "sans-serif"]


@contextmanager
def drawing(texts: Iterable[str] = ()) -> Iterator[set[str]]:
    """Import matplotlib only inside this block. `texts` are the user's, which may be drawn.

    Afterwards, the set holds the letters that no font had.
    """
    missing: set[str] = set()
    with ExitStack() as stack:
        stack.enter_context(_variable("MPLBACKEND", "agg"))
        if not _has_folders():
            # matplotlib's own stand-in comes with a warning, and is removed by an exit handler,
            # which this program does not run.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hisosom-"))
            stack.enter_context(_variable("MPLCONFIGDIR", folder))
        logging.getLogger("matplotlib").setLevel(logging.ERROR)
        from matplotlib import style

        stack.enter_context(style.context(["default", STYLE]))
        stack.enter_context(style.context({"font.family": _families(texts)}))
        caught = stack.enter_context(warnings.catch_warnings(record=True))
        warnings.filterwarnings("always", "Glyph .* missing|Matplotlib currently does not support")
        yield missing
    codes = re.findall(r"Glyph (\d+)", " ".join(str(warning.message) for warning in caught))
    missing.update(chr(int(code)) for code in codes)
