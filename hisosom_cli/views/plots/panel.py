"""One titled part of a figure, laid out in inches so that parts line up whatever they hold."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from hisosom_cli.views.colours import ramp_table
from hisosom_cli.views.plots.style import EMPTY, INK, QUIET
from hisosom_cli.views.text import shorten

HEAD, FOOT, PADDING = (
    0.5,
    0.68,
    0.07,
)  # inches above, below and inside a body, for its title and key
POINTS = 72  # in an inch
SMALLEST_TEXT, SMALL_TEXT = 5.5, 8  # points: the least that can be read, and that of remarks
KEY_LINES, KEY_LEADING = 3, 0.16  # as many lines of so many inches fit in the foot
KEY_NAME, KEY_SWATCH = 1.7, 0.3  # the inches that a name may always take, and those around it
LONGEST_TEXT = 300  # letters; no panel has room for more


def text_width(text: str, size: float, weight: str = "normal") -> float:
    """Measure a text's width in inches, at a `size` in points."""
    font = FontProperties(size=size, weight=weight)
    measure = text_to_path.get_text_width_height_descent
    return float(max(measure(line, font, ismath=False)[0] for line in text.split("\n"))) / POINTS


def fit_text(text: str, inches: float, size: float, weight: str = "normal") -> str:
    """Shorten a text until it is no wider than `inches`."""
    letters = min(len(text), LONGEST_TEXT)
    while letters > 2 and (width := text_width(shorten(text, letters), size, weight)) > inches:
        letters = max(2, int(letters * inches / width))
    return shorten(text, letters)


def colour_scale(ramp: tuple[str, ...], low: float, high: float) -> ScalarMappable:
    """Make a scale. Ends that differ only by rounding count as one value, in the middle."""
    margin = (abs(high) / 10 or 1.0) * (high - low <= 1e-14 * abs(high))
    colours = ListedColormap(ramp_table(ramp, 256) / 255).with_extremes(bad=EMPTY)
    return ScalarMappable(Normalize(low - margin, high + margin), colours)


def write_in_cells(
    axes: Axes, places: Iterable[Any], texts: Iterable[str], fills: np.ndarray, size: float
) -> None:
    """Write each text in a colour that can be read on its fill, unless `size` is too small."""
    for (x, y), text, fill in (
        zip(places, texts, fills, strict=True) if size >= SMALLEST_TEXT else ()
    ):
        colour = "white" if fill[:3] @ (0.3, 0.59, 0.11) < 0.55 else INK
        axes.text(x, y, text, size=size, color=colour, ha="center", va="center_baseline")


class Panel(NamedTuple):
    """A heading, then a body of `width` by `height` with this lower left corner, then a foot."""

    figure: Figure
    left: float
    bottom: float
    width: float
    height: float

    def write(self, x: float, y: float, text: str, **style: Any) -> None:
        at = self.left + x, self.bottom + y
        self.figure.text(*at, text, transform=self.figure.dpi_scale_trans, **style)

    def box(self, x: float, y: float, width: float, height: float, **style: Any) -> None:
        corner, inches = (self.left + x, self.bottom + y), self.figure.dpi_scale_trans
        self.figure.add_artist(Rectangle(corner, width, height, transform=inches, **style))

    def head(self, title: str, about: str = "") -> None:
        """Write the heading. Without `about`, the title is a small one."""
        size = 11 if about else 9
        title = fit_text(title, self.width, size, "bold")
        self.write(0, self.height + (0.3 if about else 0.1), title, size=size, weight="bold")
        while "; " in about and text_width(about, SMALL_TEXT) > self.width + 0.3:
            about = about.rpartition("; ")[0]
        about = fit_text(about, self.width + 0.3, SMALL_TEXT)
        self.write(0, self.height + 0.13, about, size=SMALL_TEXT, color=QUIET)

    def axes(self, x: float, y: float, width: float, height: float, **options: Any) -> Any:
        wide, high = self.figure.get_size_inches()
        box = (self.left + x) / wide, (self.bottom + y) / high, width / wide, height / high
        return self.figure.add_axes(box, **options)

    @property
    def inside(self) -> tuple[float, float]:
        return self.width - 2 * PADDING, self.height - 2 * PADDING

    def canvas(self) -> Axes:
        """Add bare axes in a faint frame, which keeps one map's islands apart from the next's."""
        self.box(0, 0, self.width, self.height, fill=False, ec=EMPTY)
        axes = self.axes(PADDING, PADDING, *self.inside, aspect="equal")
        axes.set_axis_off()
        return axes

    def chart(self) -> Axes:
        """Add axes with room for ticks and names."""
        return self.axes(0.62, -0.08, self.width - 0.67, self.height + 0.03)

    def colour_bar(
        self, scale: ScalarMappable, values: np.ndarray, name: str = "", whole: bool = False
    ) -> None:
        """Draw a scale in the foot. An end is pointed where some `values` lie beyond it."""
        width = min(max(2.6, self.width / 2), 0.75 * self.width)
        axes = self.axes((self.width - width) / 2, -0.2, width, 0.08)
        ticks = MaxNLocator(4 if width > 2 else 3, integer=whole, min_n_ticks=1 if whole else 2)
        under, over = (values < scale.norm.vmin).any(), (values > scale.norm.vmax).any()
        extend = ("neither", "min", "max", "both")[int(under) + 2 * int(over)]
        bar = self.figure.colorbar(
            scale, axes, orientation="horizontal", ticks=ticks, extend=extend, extendfrac=0.03
        )
        bar.set_label(fit_text(name, self.width, 8), size=8, labelpad=2)
        bar.outline.set_visible(False)

    def key(self, entries: Sequence[tuple[str, str]]) -> None:
        """List names and their colours in the foot. The last give way if it is too small."""
        candidates = entries[: KEY_LINES * int(self.width / KEY_SWATCH)]
        each = self.width / max(1, math.ceil(len(entries) / KEY_LINES)) - KEY_SWATCH
        names = [fit_text(name, max(KEY_NAME, each), SMALL_TEXT) for name, _ in candidates]
        widest = max((text_width(name, SMALL_TEXT) for name in names), default=0) + KEY_SWATCH
        across = max(1, min(len(names), int(self.width / widest)))
        lines = list(zip(names, (colour for _, colour in entries), strict=False))
        if len(entries) > across * KEY_LINES:
            shown = across * KEY_LINES - max(1, round(1 / widest))
            lines[shown:] = [(f"and {len(entries) - shown:,} more", "none")]
        for i, (name, colour) in enumerate(lines):
            x = (self.width - across * widest) / 2 + i % across * widest
            y = -0.2 - KEY_LEADING * (i // across)
            self.box(x, y - 0.01, 0.1, 0.1, facecolor=colour)
            self.write(x + 0.14, y, name, size=SMALL_TEXT)
