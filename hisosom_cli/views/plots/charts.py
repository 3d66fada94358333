"""Charts: the embedding's residual variance, and the errors by level."""

from typing import Any

import numpy as np
from matplotlib.ticker import (
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    PercentFormatter,
)

from hisosom_cli.views.colours import category_colour
from hisosom_cli.views.metrics import MEASURES, ROW_NAMES
from hisosom_cli.views.plots.panel import Panel
from hisosom_cli.views.plots.request import Request
from hisosom_cli.views.text import counted

CHARTED = ("mqe", "snr_db", "topographic_error", "accuracy")
_LINE: dict[str, Any] = {"marker": "o", "markersize": 6, "markeredgecolor": "white", "linewidth": 2}


def residual_variance(request: Request, panel: Panel) -> None:
    panel.head("Residual variance", "What the first dimensions miss of the geodesic distances")
    residual, axes = request.model.embedding.residual_variance, panel.chart()
    axes.plot(
        range(1, len(residual) + 1), residual, color=category_colour(0), clip_on=False, **_LINE
    )
    axes.set(xlabel="Dimensions", xlim=(0.5, len(residual) + 0.5))
    axes.set_ylim(0, 1.1 * max([1e-3, *residual]))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(axis="y")


def by_level(request: Request, key: str, panel: Panel) -> None:
    panel.head(f"{MEASURES[key].name} by level", MEASURES[key].meaning)
    axes, lines = (
        panel.chart(),
        [line for line in request.metrics.lines if line.get(key) is not None],
    )
    for code, rows in enumerate(dict.fromkeys(line["rows"] for line in lines)):
        points = np.array([(line["level"], line[key]) for line in lines if line["rows"] == rows])
        name = ROW_NAMES[rows] + " (not evaluated)" * (not request.metrics.evaluated)
        axes.plot(*points.T, color=category_colour(code), label=name, clip_on=False, **_LINE)
    sizes = {line["level"]: line["nodes"] for line in request.metrics.lines}
    if len(sizes) <= panel.width:
        names = [f"Level {level}\n{counted(size, 'node')}" for level, size in sizes.items()]
        axes.set_xticks(list(sizes), names)
    else:
        axes.set_xlabel("Level")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlim(0.6, len(sizes) + 0.4)
    low, high = (extreme(line[key] for line in lines) for extreme in (min, max))
    if key == "mqe" and high > 10 * low > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1e3 * low else (1,)))
        # The usual formatters write mathtext, which is turned off.
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    elif key == "accuracy":
        axes.set_ylim(max(0, min(0.9, low - 0.05)), 1)
    else:
        axes.set_ylim(min(0, 1.1 * low), max(0, 1.25 * high) or 1)
    if key in ("topographic_error", "accuracy"):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    axes.legend()
