"""Distinct matches: the top N as N different answers (the paper's section 4, note 8)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.distance import squared_distance
from hisosom_cli.neighbors.jit import kernel, leaf
from hisosom_cli.neighbors.matches import Matches, no_matches

Search = Callable[[np.ndarray, int], Matches]

MOST_CANDIDATES = 4096  # or 16 k; the search widens until it has seen at least this many
WIDER = 4  # each search asks for this many times the candidates of the last
CANDIDATE_CELLS = 1 << 20  # rows times candidates at a time, to bound the memory


class DistinctRule(NamedTuple):
    """What is needed to tell whether one match repeats another."""

    x: np.ndarray  # every node, in the user's units
    label: np.ndarray  # numbered from 0, with a number for "none" too
    radius: float
    low: np.ndarray  # (labels, d): the box around each label's nodes
    high: np.ndarray


def build_distinct_rule(x: np.ndarray, label: np.ndarray, radius: float) -> DistinctRule:
    """Gather the nodes, their labels and the box around each label's nodes."""
    label = np.unique(label, return_inverse=True)[1]
    order, x = np.argsort(label), np.ascontiguousarray(x, np.float64)
    starts = np.searchsorted(label[order], np.arange(label.max() + 1))
    low, high = (extreme.reduceat(x[order], starts) for extreme in (np.minimum, np.maximum))
    return DistinctRule(x, label, float(radius), low, high)


@leaf
def _covers_its_label(answers: DistinctRule, part: np.ndarray, label: int) -> bool:
    """Tell whether every node with the label repeats a match with the cells `part`."""
    squared = 0.0
    for c in range(len(part)):
        if part[c] == part[c]:
            squared += max(part[c] - answers.low[label, c], answers.high[label, c] - part[c]) ** 2
    return squared * (1 + 1e-9) <= answers.radius**2


@kernel
def _thin(near: Matches, compared: np.ndarray, answers: DistinctRule, kept: Matches) -> np.ndarray:
    """Keep each row's candidates that repeat no better one. Returns which rows may find more."""
    (x, label, radius), k = answers[:3], kept.node.shape[1]
    parts, unfinished = np.empty((k, x.shape[1])), np.empty(len(compared), np.bool_)
    for i in range(len(compared)):
        count, open_labels = 0, len(answers.low)
        for rank in range(near.node.shape[1]):
            node, better = near.node[i, rank], 0
            if node < 0 or count == k or not open_labels:
                break
            while better < count and not (
                label[node] == label[kept.node[i, better]]
                and squared_distance(parts, better, x, node) <= radius**2
            ):
                better += 1
            if better == count:
                kept.node[i, count], kept.distance[i, count] = node, near.distance[i, rank]
                for c in range(x.shape[1]):
                    parts[count, c] = x[node, c] if compared[i, c] else np.nan
                open_labels -= _covers_its_label(answers, parts[count], label[node])
                count += 1
        unfinished[i] = 0 < count < k and open_labels > 0
    return unfinished


def _widths(k: int) -> list[int]:
    """Return how many candidates to ask for in each turn."""
    widths = [WIDER * k]
    while widths[-1] < max(MOST_CANDIDATES, WIDER**2 * k):
        widths.append(WIDER * widths[-1])
    return widths


def distinct(
    search: Search, rows: np.ndarray, unknown: np.ndarray, k: int, answers: DistinctRule
) -> Matches:
    """Return each row's best `k` matches, skipping any that repeats a better one.

    A repeat has the same label, and lies within the radius over the user's columns that are
    `unknown`; for a row with nothing unknown, over all. Rows with fewer answers end in node -1.
    """
    found, short = no_matches(len(rows), k), np.arange(len(rows))
    compared = unknown | ~unknown.any(axis=1, keepdims=True)
    for asked in _widths(k):
        step, unfinished = max(1, CANDIDATE_CELLS // asked), np.zeros(len(rows), bool)
        for some in (short[start : start + step] for start in range(0, len(short), step)):
            kept = no_matches(len(some), k)
            unfinished[some] = _thin(search(rows[some], asked), compared[some], answers, kept)
            found.node[some], found.distance[some] = kept
        short = np.flatnonzero(unfinished & (asked < len(answers.x)))
    return found
