"""matplotlib, set up to draw the same anywhere, whatever the user's own style."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import style
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

INK, QUIET, LINE, EMPTY = "#1d2433", "#5f6b80", "#d5d9e2", "#eceef3"  # as on the report's page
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


def _choose_fonts(texts: Iterable[str]) -> list[str]:
    """Choose the font families that the texts need. Falling back on all of them is too slow."""
    lacking = {ord(letter) for text in texts if not text.isascii() for letter in text}
    names = {font.name for font in fontManager.ttflist if not font.name.startswith("Last Resort")}
    families = [FONT]
    for name in [FONT, *sorted(names)] if lacking else []:
        letters = get_font(findfont(FontProperties(family=[name]))).get_charmap().keys()
        if lacking & letters:
            families.append(name)
            lacking -= letters
    return [*dict.fromkeys(families), "sans-serif"]


@contextmanager
def drawing(texts: Iterable[str] = ()) -> Iterator[set[str]]:
    """Draw in our style inside this block. `texts` are the user's, which may be drawn.

    Afterwards, the set holds the letters that no font had.
    """
    missing: set[str] = set()
    with (
        style.context(["default", STYLE | {"font.family": _choose_fonts(texts)}]),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.filterwarnings("always", "Glyph .* missing|Matplotlib currently does not support")
        yield missing
    codes = re.findall(r"Glyph (\d+)", " ".join(str(warning.message) for warning in caught))
    missing.update(chr(int(code)) for code in codes)
