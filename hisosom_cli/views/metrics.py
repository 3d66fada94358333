"""The errors by level that the plots and the report show."""

from typing import Any, NamedTuple

from hisosom_cli.hierarchy.facts import snr_db
from hisosom_cli.model import Model

Line = dict[str, Any]
ROW_NAMES = {"train": "training", "holdout": "held out", "routed": "training, routed"}


class Measure(NamedTuple):
    name: str
    form: str
    meaning: str


MEASURES = {
    "nodes": Measure("Nodes", "{:,}", "This level's nodes, and shallower ones without children"),
    "mqe": Measure("MQE", "{:#.4g}", "Mean quantisation error: a row's distance from its node"),
    "stdqe": Measure("STDQE", "{:#.4g}", "The standard deviation of that distance"),
    "snr_db": Measure("SNR", "{:.1f} dB", "The data's variance over the mean squared error, in dB"),
    "topographic_error": Measure(
        "Topographic error", "{:.1%}", "Rows whose two best nodes are not neighbours"
    ),
    "accuracy": Measure("Accuracy", "{:.1%}", "Rows that have their node's label"),
}


class Metrics(NamedTuple):
    """One line for each level and set of rows, as `eval` gives them."""

    lines: list[Line]
    evaluated: bool

    @classmethod
    def of(cls, model: Model, saved: list[Line] | None = None) -> "Metrics":
        """`saved` is from `eval`. Without it, the nodes' own statistics stand in."""
        if saved:
            return cls(saved, True)
        return cls([_routed(model, level) for level in range(1, model.tree.depth + 1)], False)

    def has(self, key: str) -> bool:
        return any(line.get(key) is not None for line in self.lines)


def _routed(model: Model, level: int) -> Line:
    tree = model.tree
    return {
        "level": level,
        "rows": "routed",
        "nodes": len(tree.at_level(level)),
        "mqe": tree.routed_mean(tree.nodes.mqe, level),
        "snr_db": snr_db(model.data.power, tree.routed_mean(tree.nodes.noise, level)),
    }
