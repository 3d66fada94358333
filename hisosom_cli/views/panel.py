"""One titled part of a figure, laid out in inches so that parts line up whatever they hold."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from hisosom_cli.views.style import EMPTY, INK, QUIET
from hisosom_cli.views.wording import clipped

HEAD, FOOT, PADDING = 0.5, 0.68, 0.07
LETTER = 0.072  # the width of an average one, at the usual size
MOST_KEY_LINES = 3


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
        title = clipped(title, int(self.width / (LETTER * size / 7.5)))
        self.write(0, self.height + (0.3 if about else 0.1), title, size=size, weight="bold")
        self.write(0, self.height + 0.13, about, size=8, color=QUIET)

    def axes(self, x: float, y: float, width: float, height: float, **options: Any) -> Any:
        wide, high = self.figure.get_size_inches()
        box = (self.left + x) / wide, (self.bottom + y) / high, width / wide, height / high
        return self.figure.add_axes(box, **options)

    @property
    def inside(self) -> tuple[float, float]:
        return self.width - 2 * PADDING, self.height - 2 * PADDING

    def canvas(self) -> Axes:
        """`inside` a faint frame, without which one map's islands seem to belong to the next."""
        style: dict[str, Any] = {
            "fill": False,
            "edgecolor": EMPTY,
            "transform": self.figure.dpi_scale_trans,
        }
        self.figure.add_artist(
            Rectangle((self.left, self.bottom), self.width, self.height, **style)
        )
        axes = self.axes(PADDING, PADDING, *self.inside, aspect="equal")
        axes.set_axis_off()
        return axes

    def chart(self) -> Axes:
        """With room for ticks and names."""
        return self.axes(0.62, -0.08, self.width - 0.67, self.height + 0.03)

    def scale(self, colours: ScalarMappable, whole: bool = False) -> None:
        width = min(2.6, 0.75 * self.width)
        axes = self.axes((self.width - width) / 2, -0.2, width, 0.08)
        ticks = MaxNLocator(4 if width > 2 else 3, integer=whole, min_n_ticks=1 if whole else 2)
        bar = self.figure.colorbar(colours, axes, orientation="horizontal", ticks=ticks)
        bar.outline.set_visible(False)

    def key(self, entries: Sequence[tuple[str, str]]) -> None:
        """Names and their colours. Those at the end give way if the foot is too small."""
        each = self.width / max(1, math.ceil(len(entries) / MOST_KEY_LINES))
        names = [clipped(name, max(26, int((each - 0.27) / LETTER))) for name, _ in entries]
        widest = max((text_width(name) for name in names), default=0) * LETTER + 0.27
        across = max(1, min(len(names), int(self.width / widest)))
        room = across * MOST_KEY_LINES
        shown = len(names) if len(names) <= room else room - max(1, round(1 / widest))
        for i in range(min(shown + 1, len(names))):
            x = (self.width - across * widest) / 2 + i % across * widest
            y = -0.2 - 0.16 * (i // across)
            if i == shown:
                self.write(x, y, f"and {len(names) - shown:,} more", size=8, color=QUIET)
                continue
            corner, inches = (self.left + x, self.bottom + y - 0.01), self.figure.dpi_scale_trans
            swatch = Rectangle(corner, 0.1, 0.1, facecolor=entries[i][1], transform=inches)
            self.figure.add_artist(swatch)
            self.write(x + 0.14, y, names[i], size=8, color=INK)


def text_width(text: str) -> float:
    """In average letters. Capitals are wider, and East Asian letters twice as wide."""
    return sum(1.7 if ord(c) > 0x2E7F else 1.15 if c.isupper() else 0.9 for c in text)


Painter = Callable[[Panel], None]
