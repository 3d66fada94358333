"""The errors by level that the plots and the report show."""

from typing import Any, NamedTuple

from hisosom_cli.hierarchy.facts import snr_db
from hisosom_cli.model import Model

MetricLines = list[dict[str, Any]]  # one for each level and set of rows, as `eval` gives them
ROW_NAMES = {"train": "training", "holdout": "held out", "routed": "training, routed"}


class MetricText(NamedTuple):
    """How a metric is named, formatted and explained."""

    name: str
    form: str
    meaning: str


METRICS = {
    "nodes": MetricText("Nodes", "{:,}", "This level's nodes, and shallower ones without children"),
    "mqe": MetricText("MQE", "{:#.4g}", "Mean quantisation error: a row's distance from its node"),
    "stdqe": MetricText("STDQE", "{:#.4g}", "The standard deviation of that distance"),
    "snr_db": MetricText(
        "SNR", "{:.1f} dB", "The data's variance over the mean squared error, in dB"
    ),
    "topographic_error": MetricText(
        "Topographic error", "{:.1%}", "Rows whose two best nodes are not neighbours"
    ),
    "accuracy": MetricText("Accuracy", "{:.1%}", "Rows that have their node's label"),
    "commonest": MetricText(
        "Commonest label", "{:.1%}", "The accuracy of always answering the commonest label"
    ),
}


def routed_metrics(model: Model) -> MetricLines:
    """Return the nodes' own statistics, which stand in where `eval` has saved nothing."""
    tree = model.tree
    return [
        {
            "level": level,
            "rows": "routed",
            "nodes": len(tree.at_level(level)),
            "mqe": tree.routed_mean(tree.nodes.mqe, level),
            "snr_db": snr_db(model.data.power, tree.routed_mean(tree.nodes.noise, level)),
        }
        for level in range(1, tree.depth + 1)
    ]


def metrics_in(lines: MetricLines) -> dict[str, MetricText]:
    """Return those of the `METRICS` for which some line has a value."""
    return {
        key: text
        for key, text in METRICS.items()
        if any(line.get(key) is not None for line in lines)
    }
