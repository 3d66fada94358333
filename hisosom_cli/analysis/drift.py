"""The guard of a warm start: whether tonight's rows are still what the earlier model mapped.

Real drift moves the rows a little each night, and a new group is a minority. A change of unit or a
dead sensor changes a whole column, and a map that followed it would be lost for good.
"""

import numpy as np

from hisosom_cli.analysis.misfit import MisfitMeter
from hisosom_cli.errors import InputError, shown
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.neighbors.random import pick
from hisosom_cli.preprocess.facts import Reference
from hisosom_cli.preprocess.reading.raw import RawRows
from hisosom_cli.preprocess.scaling import Transforms

ROWS_JUDGED, MOST_CELLS = 2000, 1 << 21  # enough for quartiles, and little memory
SPREAD_CHANGE = 10.0  # the least change of a metric unit; a column's real spread seldom doubles
FAR = 4.0  # times the usual distance from the root map; twice what a query is warned at


class DriftError(InputError):
    def __init__(self, problem: str) -> None:
        super().__init__(
            f"{problem}. Check its units and its sensors; nothing is replaced. If the data is "
            "right, add allow_drift= to train a new map.",
            "allow_drift=",
        )
        self.problem = problem


def check_drift(
    rows: RawRows, transforms: Transforms, tree: Tree, sample: Reference | None, where: str
) -> None:
    """Refuse `rows` that the earlier model's `tree` and `sample` of scaled rows do not fit."""
    count = max(100, min(ROWS_JUDGED, MOST_CELLS // rows.width))
    now = transforms.apply(rows.take(pick(rows.count, count, 0)).x)
    if sample is not None and not transforms.mixed:
        then = sample.x[:count].astype(float)
        (old_width, old_sd), (width, sd) = map(_spreads, (then, now))
        wider = width > SPREAD_CHANGE * old_sd
        # A column that was mostly one value, such as a rare flag, may well be constant for a night.
        for column in np.flatnonzero((old_width > 0) & (wider | (SPREAD_CHANGE * sd < old_width)))[
            :1
        ]:
            name = shown(rows.schema.names[transforms.sources[column]])
            change = f"{sd[column] / old_sd[column]:.3g} times the spread that it had"
            raise DriftError(f"{where}: column {name} has {change} in the model of train.start")
    ratios = MisfitMeter(tree.level(1)).ratios(now)
    if len(ratios) and (ratio := np.median(ratios)) > FAR:
        raise DriftError(
            f"{where}: most rows lie {ratio:.3g} times as far from the model of train.start as its "
            "own did"
        )


def _spreads(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's interquartile range and standard deviation; NaN if it is unknown."""
    known = ~np.isnan(x).all(axis=0)
    spreads = np.full((2, x.shape[1]), np.nan)
    spreads[0, known] = np.ptp(np.nanquantile(x[:, known], [0.25, 0.75], axis=0), axis=0)
    spreads[1, known] = np.nanstd(x[:, known], axis=0)
    return spreads[0], spreads[1]
