"""One titled part of a figure, laid out in inches so that parts line up whatever they hold."""

import math
from collections.abc import Callable, Sequence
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
from hisosom_cli.views.text import clipped

HEAD, FOOT, PADDING = 0.5, 0.68, 0.07  # inches above, below and inside a panel's body
POINTS = 72  # in an inch
ABOUT_SIZE = 8  # points, for the line below a title
KEY_LINES, KEY_LEADING, KEY_SIZE = 3, 0.16, 8  # a key's most lines, their inches and their points
KEY_NAME, KEY_SWATCH = 1.7, 0.3  # the inches that a name may always take, and those around it
LONGEST_TEXT = 300  # letters; no panel has room for more


def text_width(text: str, size: float, weight: str = "normal") -> float:
    """In inches, at a `size` in points."""
    font = FontProperties(size=size, weight=weight)
    measure = text_to_path.get_text_width_height_descent
    return float(max(measure(line, font, ismath=False)[0] for line in text.split("\n"))) / POINTS


def fitted(text: str, inches: float, size: float, weight: str = "normal") -> str:
    """Clipped until it is no wider than `inches`."""
    letters = min(len(text), LONGEST_TEXT)
    while letters > 2 and (width := text_width(clipped(text, letters), size, weight)) > inches:
        letters = max(2, int(letters * inches / width))
    return clipped(text, letters)


def colour_scale(ramp: tuple[str, ...], low: float, high: float) -> ScalarMappable:
    """Ends that differ only by rounding count as one value, which gets the middle colour."""
    margin = (abs(high) / 10 or 1.0) * (high - low <= 1e-14 * abs(high))
    colours = ListedColormap(ramp_table(ramp, 256) / 255).with_extremes(bad=EMPTY)
    return ScalarMappable(Normalize(low - margin, high + margin), colours)


def ink_on(fill: np.ndarray) -> str:
    """The colour of text that can be read on this red, green and blue."""
    return "white" if fill[:3] @ (0.3, 0.59, 0.11) < 0.55 else INK


class Panel(NamedTuple):
    """A heading, then a body of `width` by `height` with this lower left corner, then a foot."""

    figure: Figure
    left: float
    bottom: float
    width: float
    height: float

    def write(self, x: float, y: float, text: str, **style: Any) -> None:
        inches = self.figure.dpi_scale_trans
        self.figure.text(self.left + x, self.bottom + y, text, transform=inches, **style)

    def head(self, title: str, about: str = "") -> None:
        """Without `about`, the title is a small one."""
        size = 11 if about else 9
        title = fitted(title, self.width, size, "bold")
        self.write(0, self.height + (0.3 if about else 0.1), title, size=size, weight="bold")
        about = fitted(about, self.width + 0.3, ABOUT_SIZE)
        self.write(0, self.height + 0.13, about, size=ABOUT_SIZE, color=QUIET)

    def axes(self, x: float, y: float, width: float, height: float, **options: Any) -> Any:
        wide, high = self.figure.get_size_inches()
        box = (self.left + x) / wide, (self.bottom + y) / high, width / wide, height / high
        return self.figure.add_axes(box, **options)

    @property
    def inside(self) -> tuple[float, float]:
        return self.width - 2 * PADDING, self.height - 2 * PADDING

    def canvas(self) -> Axes:
        """`inside` a faint frame, without which one map's islands seem to belong to the next."""
        corner, inches = (self.left, self.bottom), self.figure.dpi_scale_trans
        self.figure.add_artist(
            Rectangle(corner, self.width, self.height, fill=False, ec=EMPTY, transform=inches)
        )
        axes = self.axes(PADDING, PADDING, *self.inside, aspect="equal")
        axes.set_axis_off()
        return axes

    def chart(self) -> Axes:
        """With room for ticks and names."""
        return self.axes(0.62, -0.08, self.width - 0.67, self.height + 0.03)

    def colour_bar(
        self, scale: ScalarMappable, values: np.ndarray, name: str = "", whole: bool = False
    ) -> None:
        """An end is pointed where some of the `values` lie beyond it."""
        width = min(max(2.6, self.width / 2), 0.75 * self.width)
        axes = self.axes((self.width - width) / 2, -0.2, width, 0.08)
        ticks = MaxNLocator(4 if width > 2 else 3, integer=whole, min_n_ticks=1 if whole else 2)
        under, over = (values < scale.norm.vmin).any(), (values > scale.norm.vmax).any()
        extend = ("neither", "min", "max", "both")[int(under) + 2 * int(over)]
        bar = self.figure.colorbar(
            scale, axes, orientation="horizontal", ticks=ticks, extend=extend, extendfrac=0.03
        )
        bar.set_label(fitted(name, self.width, 8), size=8, labelpad=2)
        bar.outline.set_visible(False)

    def key(self, entries: Sequence[tuple[str, str]]) -> None:
        """Names and their colours. Those at the end give way if the foot is too small."""
        candidates = entries[: KEY_LINES * int(self.width / KEY_SWATCH)]
        each = self.width / max(1, math.ceil(len(entries) / KEY_LINES)) - KEY_SWATCH
        names = [fitted(name, max(KEY_NAME, each), KEY_SIZE) for name, _ in candidates]
        widest = max((text_width(name, KEY_SIZE) for name in names), default=0) + KEY_SWATCH
        across = max(1, min(len(names), int(self.width / widest)))
        room = across * KEY_LINES
        shown = len(entries) if len(entries) <= room else room - max(1, round(1 / widest))
        for i in range(min(shown + 1, len(entries))):
            x = (self.width - across * widest) / 2 + i % across * widest
            y = -0.2 - KEY_LEADING * (i // across)
            if i == shown:
                self.write(x, y, f"and {len(entries) - shown:,} more", size=KEY_SIZE, color=QUIET)
                continue
            corner, inches = (self.left + x, self.bottom + y - 0.01), self.figure.dpi_scale_trans
            swatch = Rectangle(corner, 0.1, 0.1, facecolor=entries[i][1], transform=inches)
            self.figure.add_artist(swatch)
            self.write(x + 0.14, y, names[i], size=KEY_SIZE)


Painter = Callable[[Panel], None]
