"""matplotlib, set up to draw the same anywhere: without a display, a home or the user's style."""

import logging
import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INK, QUIET, LINE, EMPTY = "#1d2433", "#5f6b80", "#d5d9e2", "#eceef3"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a label is a $
    "font.family": ["DejaVu Sans", "sans-serif"],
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


@contextmanager
def drawing() -> Iterator[None]:
    """Import matplotlib only inside this block."""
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
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def add_fonts(figure: "Figure") -> str:
    """Give the figure's texts any installed fonts that they need. Returns what none can draw."""
    from matplotlib import font_manager as fonts
    from matplotlib.text import Text

    def lacking(path: str, letters: set[str]) -> set[str]:
        font = fonts.get_font(path)
        return {letter for letter in letters if not font.get_char_index(ord(letter))}

    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    letters = {letter for text in texts for letter in text.get_text() if letter.isprintable()}
    letters, families = lacking(fonts.findfont("DejaVu Sans"), letters), []
    for path in sorted(fonts.findSystemFonts()) if letters else ():
        try:
            if (left := lacking(path, letters)) != letters and fonts.get_font(path).scalable:
                fonts.fontManager.addfont(path)
                letters = left
                families.append(fonts.get_font(path).family_name)
        except (OSError, RuntimeError):  # a font that FreeType cannot use
            continue
        if not letters:
            break
    for text in texts:
        text.set_fontfamily(["DejaVu Sans", *families, "sans-serif"])
    return "".join(sorted(letters))
