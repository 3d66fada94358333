"""Tell the numbers that say when a row came from those that say what it is.

A map that is trained on a clock finds every later row strange.
"""

import re
from collections.abc import Sequence

import numpy as np

MOSTLY = 0.9  # of the steps from row to row; the rest are pauses, restarts and late rows
FEWEST_ROWS = 10  # fewer are in step too easily
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_DATE_WORDS = {"date", "datetime", "timestamp", "unixtime"}
_TIME_WORDS = {"t", "time", "epoch", "second", "sec", "minute", "hour", "day", "week"}
_TIME_WORDS |= {"cycle", "tick", "step", "frame", "seq", "sequence", "counter", "iteration"}
_UNIX_TIMES = 0.9e9, 2.5e9  # seconds, from 1998 to 2049
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d\d){0,3}")  # 20240131, 2024013123


def _are_dates(values: np.ndarray) -> bool:
    """Say whether they are Unix times, from seconds to nanoseconds, or dates without separators."""
    low, high = _UNIX_TIMES
    if any(low * unit < values.min() and values.max() < high * unit for unit in (1, 1e3, 1e6, 1e9)):
        return True
    return all(_COMPACT_DATE.fullmatch(f"{value:.15g}") for value in values.tolist())


def _is_clock(words: list[str], values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    if len(known) < FEWEST_ROWS or not np.ptp(known):
        return False
    steps = np.diff(known)
    usual = np.median(steps)
    regular = usual and np.isclose(steps, usual, rtol=0.01).mean() >= MOSTLY
    named = any(word.removesuffix("s") in _TIME_WORDS for word in words)
    in_order = max((steps >= 0).mean(), (steps <= 0).mean()) >= MOSTLY
    counts = (steps * usual > 0).all() and (values % 1 == 0).all()
    return bool((regular and (named or counts)) or ((named or in_order) and _are_dates(known)))


def find_clocks(names: Sequence[str], x: np.ndarray) -> list[int]:
    """List the columns of the first rows, `x`, that are dates by their name or act as a clock."""
    steps = np.diff(x, axis=0)
    one_way = np.minimum((steps > 0).mean(axis=0), (steps < 0).mean(axis=0)) <= 1 - MOSTLY
    suspects, found = one_way & ((steps != 0).any(axis=0)), []
    for at, name in enumerate(names):
        words = [word.lower() for word in _WORD.findall(name)]
        if _DATE_WORDS.intersection(words[-1:]) or (
            (suspects[at] or _TIME_WORDS.intersection(words))
            and _is_clock(words, x[:, at].astype(float))
        ):
            found.append(at)
    return found
