"""The colours of categories and of scales, and the range of values that a scale spans."""

import colorsys

import numpy as np

# From low to high. None ends in black or white, so all can be seen on a dark page and a light one.
RAMPS = {
    "value": ("#574aa6", "#3d6aa8", "#2a8896", "#1fa187", "#4ac16d", "#a0da39", "#f2de26"),
    "distance": ("#fde0a4", "#fdb479", "#f9825f", "#e6566a", "#c43a86", "#962ba6"),
    "count": ("#cfe2f7", "#9fc7ec", "#6aa9de", "#3f86d0", "#235fbd"),
    "signed": ("#1c57a4", "#4393c3", "#a7d0e4", "#f7f7f7", "#f7b799", "#d6604d", "#a81529"),
}
GREYS = ("#000000", "#ffffff")  # for images, which are shown as they were taken
MASKED = "#8d939e"  # the cells of a field that never have a value, such as land
TAIL = 0.02  # a scale leaves out this share at each end, so that one odd node cannot take it all
# Tableau's ten colours, then paler and darker ones like them.
_CATEGORIES = (
    *("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#76b7b2", "#edc948", "#b07aa1", "#ff9da7"),
    *("#9c755f", "#667085", "#a0cbe8", "#ffbe7d", "#8cd17d", "#ad3133", "#1f7a74", "#b6992d"),
    *("#d4a6c8", "#d37295", "#d7b5a6", "#7656a6"),
)
# For regions: all of middle lightness, so that small points and names show on any page.
REGION_COLOURS = (
    *("#3b7dd8", "#e8791e", "#2fa05a", "#d9435f", "#8a5fd3", "#c79a12", "#14a3a8", "#d455b0"),
    *("#7d9c22", "#a5643c", "#5b6ee1", "#ef6a4c", "#3c8f7c", "#a8468a", "#38a3e0", "#7a8499"),
)


def category_colour(code: int) -> str:
    """Return a category's colour, which is the same in every picture.

    Past the fixed colours, hues step by the golden angle, so that close codes differ most.
    """
    if code < len(_CATEGORIES):
        return _CATEGORIES[code]
    parts = colorsys.hls_to_rgb(code * 0.381966 % 1, (0.46, 0.58, 0.74)[code % 3], 0.55)
    return "#" + "".join(f"{round(255 * part):02x}" for part in parts)


def channels(colour: str) -> list[int]:
    """Return the red, green and blue bytes of #rrggbb."""
    return list(bytes.fromhex(colour[1:]))


def ramp_table(ramp: tuple[str, ...], steps: int) -> np.ndarray:
    """Return the red, green and blue bytes (steps, 3) at even steps along the ramp."""
    stops = np.array([channels(colour) for colour in ramp])
    at, known = np.linspace(0, 1, steps), np.linspace(0, 1, len(ramp))
    return np.column_stack([np.interp(at, known, part) for part in stops.T]).round().astype("u1")


def scale_range(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """Return the weighted quantiles that leave out each `TAIL`, or the extremes if they meet."""
    known = np.isfinite(values)
    if not known.any():
        return 0.0, 1.0
    weights = weights[known] if weights is not None and weights[known].any() else None
    low, high = np.quantile(values[known], [TAIL, 1 - TAIL], weights=weights, method="inverted_cdf")
    return (low, high) if low < high else (values[known].min(), values[known].max())
