"""The paper's five surfaces, sampled uniformly by area.

The paper gives no formulas. These reconstructions match the signal power that its tables imply.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

# The points are drawn this many at a time. Another number would give other points.
BLOCK = 1 << 18
Curve = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def _spiral(scale: float) -> Curve:
    """Return an Archimedean spiral that is shrunk by `scale`."""
    return lambda t: (t * np.cos(t) / scale, t * np.sin(t) / scale)


def _loops(t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the points of a circle whose centre drifts sideways."""
    return 0.42 * np.cos(t) + 0.055 * t, 0.42 * np.sin(t)


def _roll(
    curve: Curve,
    turns: tuple[float, float],
    height: float,
    hole: tuple[float, float],
    rng: np.random.Generator,
    n: int,
) -> np.ndarray:
    """Sample `curve` over `turns` of pi, extruded. `hole` is in shares of length and height."""
    grid = np.linspace(turns[0] * np.pi, turns[1] * np.pi, 4097)
    arc = np.append(0, np.cumsum(np.hypot(*np.diff(curve(grid)))))
    flat = np.empty((0, 2))
    while len(flat) < n:
        drawn = rng.random((n, 2))
        flat = np.vstack([flat, drawn[(np.abs(drawn - 0.5) * 2 >= hole).any(axis=1)]])
    along, up = flat[:n].T
    return np.column_stack([*curve(np.interp(along * arc[-1], arc, grid)), up * height])


def _open_box(rng: np.random.Generator, n: int) -> np.ndarray:
    """Sample five faces of the unit cube."""
    x, face = rng.random((n, 3)), rng.integers(5, size=n)
    x[np.arange(n), face // 2] = face % 2
    return x


def _fish_bowl(rng: np.random.Generator, n: int) -> np.ndarray:
    """Sample a unit sphere that is cut open at the top and has a flat floor."""
    wall, floor = 2 * np.pi * 1.6, np.pi * 0.6**2
    on_wall, u = rng.random(n) < wall / (wall + floor), rng.random(n)
    z = np.where(on_wall, 1.6 * u - 0.8, -0.8)
    radius, angle = (
        np.where(on_wall, np.sqrt(1 - z**2), 0.6 * np.sqrt(u)),
        rng.random(n) * 2 * np.pi,
    )
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), z])


SURFACES: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "roll_a": partial(_roll, _spiral(17.5), (1.5, 4.5), 1.6, (0.3, 0.4)),
    "roll_b": partial(_roll, _loops, (0.0, 5.0), 1.05, (0.0, 0.0)),
    "roll_c": partial(_roll, _spiral(19.5), (1.5, 5.5), 1.4, (0.0, 0.0)),
    "open_box": _open_box,
    "fish_bowl": _fish_bowl,
}
# The surfaces' areas give the least error that a number of nodes can reach.
AREAS = {"roll_a": 7.19, "roll_b": 6.84, "roll_c": 9.97, "open_box": 5.0, "fish_bowl": 11.18}


def surface_blocks(name: str, n: int, seed: int = 0) -> Iterator[np.ndarray]:
    """Yield `n` float32 points in blocks, so that any number fits in memory."""
    rng = np.random.default_rng(seed)
    for start in range(0, n, BLOCK):
        yield SURFACES[name](rng, min(BLOCK, n - start)).astype(np.float32)


def surface(name: str, n: int, seed: int = 0) -> np.ndarray:
    """Return `n` float32 points of the named surface."""
    return np.concatenate(list(surface_blocks(name, n, seed)))
