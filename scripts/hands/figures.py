"""The paper's Figures 3 to 5."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hisosom_cli.datasets.hands import render_gesture, view_angles

STYLES = {
    "H-ISOSOM, interpolated": ("#0072B2", "-"),
    "H-ISOSOM": ("#0072B2", "--"),
    "GHSOM": ("#009E73", "-"),
    "SOM": ("#E69F00", "-"),
    "k-NN": ("#D55E00", "-"),
    "k-NN, no roll copies": ("#D55E00", ":"),
    "k-means": ("#CC79A7", "-."),
    "chance": ("#777777", ":"),
}
DPI = 110


def draw_hands(path: Path) -> None:
    angles = np.random.default_rng(0).permutation(view_angles("test"))[:16]
    batches = render_gesture("pick", angles, shaded=True)
    cells = [cell.clip(0, 1) for b in batches for cell in np.hstack([b.shaded, b.silhouette])]
    figure = Figure(figsize=(8, 4))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(np.block([cells[:8], cells[8:]]), cmap="gray")
    axes.set_axis_off()
    figure.savefig(path, dpi=128)


def draw_recall_precision(curves: dict[str, tuple[np.ndarray, np.ndarray]], path: Path) -> None:
    figure = Figure(figsize=(6.5, 4.2), layout="constrained")
    axes = figure.add_subplot(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1))
    for name, (colour, line) in STYLES.items():
        axes.plot(*curves[name], line, color=colour, label=name)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 0.04), fontsize="small")
    figure.savefig(path, dpi=DPI)


def draw_rates(panels: dict[str, dict[str, np.ndarray]], path: Path) -> None:
    """Chance lies below the axes for most N, so it is left to the tables."""
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    both = figure.subplots(1, len(panels), sharey=True)
    for axes, (title, rates) in zip(both, panels.items(), strict=True):
        for name, (colour, line) in STYLES.items():
            if name != "chance":
                tops = np.arange(1, len(rates[name]) + 1)
                axes.plot(tops, 100 * rates[name], line, color=colour, label=name)
        axes.set(title=title, xlabel="top N", xticks=[1, *tops[4::5]])
        axes.grid(alpha=0.3)
    both[0].set_ylabel("correct retrieval rate (%)")
    both[-1].legend(loc="lower right", fontsize="small")
    figure.savefig(path, dpi=DPI)
