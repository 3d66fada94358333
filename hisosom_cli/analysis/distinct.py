"""Distinct matches: the top N as N different answers (the paper's section 4, note 8)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.search import Matches

Search = Callable[[np.ndarray, int], Matches]

MOST_CANDIDATES = 4096
CANDIDATE_CELLS = 1 << 22  # rows times candidates at a time, to bound the memory


class Answers(NamedTuple):
    """What tells two matches apart."""

    x: np.ndarray  # every node, in the user's units
    label: np.ndarray
    radius: float


@kernel
def _thin(near: Matches, unknown: np.ndarray, answers: Answers, kept: Matches) -> None:
    x, label, radius = answers
    for i in range(len(unknown)):
        count = 0
        for rank in range(near.node.shape[1]):
            node, repeats = near.node[i, rank], False
            if node < 0 or count == kept.node.shape[1]:
                break
            for better in kept.node[i, :count]:
                squared = 0.0
                for c in range(x.shape[1]):
                    if unknown[i, c]:
                        squared += (x[node, c] - x[better, c]) ** 2
                repeats |= squared <= radius**2 and label[node] == label[better]
            if not repeats:
                kept.node[i, count], kept.distance[i, count] = node, near.distance[i, rank]
                count += 1


def distinct(search: Search, rows: np.ndarray, k: int, answers: Answers) -> Matches:
    """Each row's best `k` matches, skipping one that repeats a better one.

    A repeat has the same label and an unknown part within the radius; for a row with nothing
    unknown, all columns count. Rows with fewer different answers end in node -1.
    """
    found = Matches(np.full((len(rows), k), -1), np.full((len(rows), k), np.nan))
    unknown = np.isnan(rows)
    short, asked = np.flatnonzero(~unknown.all(axis=1)), 4 * k
    unknown[~unknown.any(axis=1)] = True
    while len(short):
        for some in np.array_split(short, 1 + len(short) * asked // CANDIDATE_CELLS):
            near = search(rows[some], asked)
            kept = Matches(np.full((len(some), k), -1), np.full((len(some), k), np.nan))
            _thin(near, unknown[some], answers, kept)
            found.node[some], found.distance[some] = kept
        if near.node.shape[1] < asked or asked >= max(MOST_CANDIDATES, 16 * k):
            break
        short, asked = short[found.node[short, -1] < 0], 4 * asked
    return found
