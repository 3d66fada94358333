"""Charts: the embedding's residual variance, and the errors by level."""

from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

from hisosom_cli.views.colours import category_colour
from hisosom_cli.views.metrics import METRICS, ROW_NAMES
from hisosom_cli.views.plots.panel import Panel
from hisosom_cli.views.plots.request import PlotRequest
from hisosom_cli.views.text import format_count

CHARTED = ("mqe", "snr_db", "topographic_error", "accuracy")  # the others say little in a chart
_LINE: dict[str, Any] = {"marker": "o", "markersize": 6, "markeredgecolor": "white", "linewidth": 2}


def draw_residual_variance(request: PlotRequest, panel: Panel) -> None:
    panel.head("Residual variance", "What the first dimensions miss of the geodesic distances")
    residual, axes = request.model.embedding.residual_variance, panel.chart()
    axes.plot(
        range(1, len(residual) + 1), residual, color=category_colour(0), clip_on=False, **_LINE
    )
    axes.set(xlabel="Dimensions", xlim=(0.5, len(residual) + 0.5), ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(axis="y")


def draw_by_level(key: str, request: PlotRequest, panel: Panel) -> None:
    panel.head(f"{METRICS[key].name} by level", METRICS[key].meaning)
    axes, lines = (
        panel.chart(),
        [line for line in request.metrics if line.get(key) is not None],
    )
    for code, rows in enumerate(dict.fromkeys(line["rows"] for line in lines)):
        points = np.array([(line["level"], line[key]) for line in lines if line["rows"] == rows])
        name = f"{ROW_NAMES[rows]} (not evaluated)" if rows == "routed" else ROW_NAMES[rows]
        axes.plot(*points.T, color=category_colour(code), label=name, clip_on=False, **_LINE)
    sizes = {line["level"]: line["nodes"] for line in request.metrics}
    roomy = len(sizes) <= panel.width
    names = [f"Level {at}\n{format_count(n, 'node')}" if roomy else at for at, n in sizes.items()]
    axes.set_xticks(list(sizes), names)
    axes.set(xlim=(0.6, len(sizes) + 0.4), xlabel="" if roomy else "Level")
    low, high = (extreme(line[key] for line in lines) for extreme in (min, max))
    if key == "mqe" and high > 10 * low > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1e3 * low else (1,)))
        # The usual formatters write mathtext, which is turned off.
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    elif key == "accuracy":
        axes.set_ylim(max(0, min(0.9, low - 0.05)), 1)
    else:
        axes.set_ylim(min(0, 1.1 * low), max(0, 1.25 * high) or 1)
    if key in ("topographic_error", "accuracy"):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    axes.legend()
