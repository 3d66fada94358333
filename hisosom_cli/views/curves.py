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

from hisosom_cli.views.panel import Panel
from hisosom_cli.views.scene import Scene
from hisosom_cli.views.wording import ROW_NAMES, counted, label_colour

MEASURES = {
    "mqe": ("Error by level", "Mean distance of a row from its node (MQE)"),
    "snr_db": ("Signal to noise", "The data's variance over the mean squared error, in dB"),
    "topographic_error": ("Topographic error", "Rows whose two best nodes are not neighbours"),
    "accuracy": ("Accuracy", "Rows that have their node's label"),
}
_LINE: dict[str, Any] = {"marker": "o", "markersize": 6, "markeredgecolor": "white", "linewidth": 2}


def residual_variance(scene: Scene, panel: Panel) -> None:
    panel.head("Residual variance", "What the first dimensions miss of the geodesic distances")
    residual, axes = scene.model.embedding.residual_variance, panel.chart()
    axes.plot(range(1, len(residual) + 1), residual, color=label_colour(0), clip_on=False, **_LINE)
    axes.set(xlabel="Dimensions", xlim=(0.5, len(residual) + 0.5))
    axes.set_ylim(0, 1.1 * max([1e-3, *residual]))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(axis="y")


def measured(scene: Scene) -> list[str]:
    return [
        key for key in MEASURES if any(line.get(key) is not None for line in scene.figures.lines)
    ]


def by_level(scene: Scene, key: str, panel: Panel) -> None:
    panel.head(*MEASURES[key])
    axes, lines = panel.chart(), [line for line in scene.figures.lines if line.get(key) is not None]
    for code, rows in enumerate(dict.fromkeys(line["rows"] for line in lines)):
        points = np.array([(line["level"], line[key]) for line in lines if line["rows"] == rows])
        name = ROW_NAMES[rows] + " (not evaluated)" * (not scene.figures.evaluated)
        axes.plot(*points.T, color=label_colour(code), label=name, clip_on=False, **_LINE)
    sizes = {line["level"]: line["nodes"] for line in scene.figures.lines}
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
