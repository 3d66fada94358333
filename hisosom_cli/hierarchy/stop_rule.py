"""Which nodes get a map of their own, and how large (Algorithm 3, step III)."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.hierarchy.patches import Patches
from hisosom_cli.hierarchy.tree import Nodes, Tree

AUTO_MOST = 256  # nodes in one map; two such levels are quicker than one large map
AUTO_ROWS_PER_NODE = 8  # with fewer, nodes memorise their rows
AUTO_ROOT_FACTOR = 1.5  # times the square root of the rows, so that two levels are of a size
AUTO_STEP = 16  # towards a target, small maps overshoot it least
AUTO_DEEP_ROWS = 128  # a third or later level is not worth it for fewer
FEWEST_USED = 256  # a smaller sample would save next to nothing


class StopRule(NamedTuple):
    """The limits and targets for one new level."""

    nodes: int | None  # the most in one map; None chooses from the patch's rows
    budget: int | None  # the most in the model at the new level
    min_samples: int | None
    target_noise: float | None  # the mean squared error that meets `target_snr`
    target_mqe: float | None
    rows_per_node: int
    tau2: float | None = None  # GHSOM: a unit stays a leaf under this share of `spread`
    spread: float = 0.0


def auto_nodes(rows: np.ndarray) -> np.ndarray:
    """Return the default size of a map for that many `rows`."""
    most = np.minimum(AUTO_MOST, rows // AUTO_ROWS_PER_NODE)
    return np.minimum(most, np.round(AUTO_ROOT_FACTOR * np.sqrt(rows)).astype(np.int64))


def _misses_targets(level: Nodes, rule: StopRule) -> np.ndarray:
    """Tell, for each node, whether the map that holds it has met none of the targets."""
    which = level.parent - level.parent[0]
    mass = np.bincount(which, level.mass)[which]
    short = np.ones(len(which), bool)
    for target, mean in (rule.target_noise, level.noise), (rule.target_mqe, level.mqe):
        if target is not None:
            short &= np.bincount(which, level.mass * mean)[which] > target * mass
    return short


def target_is_met(tree: Tree, noise: float | None, mqe: float | None) -> bool:
    """Tell whether the whole model meets either target on the routed rows."""
    pairs = (noise, tree.nodes.noise), (mqe, tree.nodes.mqe)
    return any(target is not None and tree.routed_mean(mean) <= target for target, mean in pairs)


def share_budget(error: np.ndarray, most: np.ndarray, budget: int, dim: int) -> np.ndarray:
    """Return sizes from 1 to `most` that sum to at most `budget` and minimise the error.

    On a `dim`-dimensional manifold m nodes cut a patch's squared error by m^(2 / dim), which
    makes the best m proportional to error^(dim / (dim + 2)).
    """
    if most.sum() <= budget:
        return most
    claim = (error / error.max()) ** (dim / (dim + 2))

    def sizes(scale: float) -> np.ndarray:
        return np.clip(np.round(scale * claim), 1, most).astype(np.int64)

    low, high = 0.0, float((most / claim).max())
    for _ in range(100):
        middle = (low + high) / 2
        low, high = (middle, high) if sizes(middle).sum() <= budget else (low, middle)
    # Patches with equal errors all step up at once, so the first of them take what is left.
    shares = sizes(low)
    shares[np.flatnonzero(sizes(high) > shares)[: max(0, budget - shares.sum())]] += 1
    return shares


def choose_patches(tree: Tree, rule: StopRule) -> Patches:
    """Choose the nodes of the last level that are to be refined, and their maps' sizes."""
    level, first = tree.level(tree.depth), tree.starts[-2]
    targeted = rule.target_noise is not None or rule.target_mqe is not None
    if rule.nodes is not None:
        nodes = np.minimum(rule.nodes, level.hits)
    elif rule.budget is not None:
        nodes = level.hits
    elif rule.tau2 is not None:
        nodes = level.hits // AUTO_ROWS_PER_NODE
    elif targeted:
        nodes = np.minimum(AUTO_STEP, level.hits // 2)
    else:
        worthwhile = tree.depth == 1 or rule.min_samples or level.hits >= AUTO_DEEP_ROWS
        nodes = np.where(worthwhile, auto_nodes(level.hits), 0)
    wanted = (nodes > 1) & (level.noise > 0) & (level.hits >= (rule.min_samples or 2))
    if rule.nodes is None and tree.depth > 1:  # a map that split nothing would recur without end
        wanted &= level.hits < tree.nodes.hits[level.parent]
    if rule.tau2 is not None:
        wanted &= level.mqe > rule.tau2 * rule.spread
    chosen = np.flatnonzero(wanted & _misses_targets(level, rule))
    nodes = nodes[chosen]
    if rule.budget is not None and len(chosen):
        others = len(tree.at_level(tree.depth)) - len(chosen)
        dim = max(2, tree.level(1).y.any(axis=0).sum())
        nodes = share_budget((level.noise * level.mass)[chosen], nodes, rule.budget - others, dim)
        chosen, nodes = chosen[nodes > 1], nodes[nodes > 1]
    rows = level.hits[chosen]
    used = np.minimum(rows, np.maximum(FEWEST_USED, rule.rows_per_node * nodes))
    noise = level.noise[chosen].astype(np.float64)
    return Patches(first + chosen, rows, used, nodes, level.x[chosen], level.mass[chosen], noise)
