"""`data.transform: auto`: compress the columns whose tails would otherwise own the map."""

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.preprocess.fitting.groups import MOST_MEASURES, NARROW

# An amount is hardly ever negative, its middle 90% spans this factor, and it reaches this many
# times as far above its median as below. A log-normal column does so from a sigma of 1, and an
# exponential one (3.6) does not.
SPAN, SKEW = 25.0, 5.0
REACH = 1.3  # its 99th percentile is so many times its 95th, which a bounded coordinate's is not
FEWEST_CELLS = 40  # fewer cannot show a 5th and a 95th percentile
RAW_FLUORESCENCE = 100.0  # channels that have been transformed already end near 10
FLOW_COFACTOR, MASS_COFACTOR = 150.0, 5.0  # the customs of flow and of mass cytometry


def choose_cofactors(x: np.ndarray, schema: Schema) -> tuple[np.ndarray, str]:
    """Return each column's cofactor for arcsinh, or 0 to leave it, and the reason.

    `x` is a sample of the rows.
    """
    cofactor = np.zeros(x.shape[1])
    if (channels := np.isin(schema.names, schema.fluorescence)).any():
        cells = x[:, channels]
        if np.nanquantile(cells, 0.99, axis=0).max() > RAW_FLUORESCENCE:
            counts_ions = np.mean(cells == 0) > 0.2 and np.nanmin(cells) >= -1
            # Scatter too. In its own unit it would call for standardising, which gives an empty
            # channel as much say as a marker.
            cofactor[:] = MASS_COFACTOR if counts_ions else FLOW_COFACTOR
        return cofactor, "they are a cytometer's raw channels"
    if x.shape[1] > (NARROW if schema.named else MOST_MEASURES) or schema.image_shape or schema.geo:
        return cofactor, ""
    for at in np.flatnonzero(np.mean(x < 0, axis=0) < 0.05):
        if len(positive := x[x[:, at] > 0, at]) >= FEWEST_CELLS:
            low, median, high, top = np.quantile(positive, [0.05, 0.5, 0.95, 0.99])
            if high > SPAN * low and high - median > SKEW * (median - low) and top > REACH * high:
                cofactor[at] = float(f"{low:.2g}")
    return cofactor, "they are amounts with long tails"
