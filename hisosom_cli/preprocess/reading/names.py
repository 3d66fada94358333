"""The names of the labels and categories, settled once every shard has been read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hisosom_cli.columns.labels import NO_VALUE, match_spellings, merge_spellings
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError, shown
from hisosom_cli.preprocess.missing import is_code

MOST_CATEGORIES = 1000  # each takes a column of its own
EARLY_CHECK = 20_000  # with so many distinct values in a shard, do not wait for the rest
# Numbers as labels are measurements where there are more kinds than classes plausibly have.
MOST_FRACTIONS = 100  # such as the section numbers 1.1, 1.2, ...
FEW_FRACTIONS = 20  # above this, they must at least repeat
FEW_WHOLE = 100  # above this, they must repeat or be numbered without many gaps
MOST_UNREPEATED = 1000  # above this, even consecutive numbers must repeat
ROWS_A_CLASS = 4  # values count as repeating if they have this many rows on average


class ValueNames(NamedTuple):
    """The distinct values of a label or categorical column, over all shards."""

    names: list[str]
    recoded: list[np.ndarray]  # for each shard, from its own codes to an index into `names` or -1
    unseen: list[str]  # those that an earlier model lacks, if it could take no more


def _sort_key(text: str) -> tuple[int, str]:
    """Return a key that sorts whole numbers by size, before all other texts."""
    return len(text) if text.isdecimal() else 99, text


def merge_names(
    by_shard: Sequence[list[str]],
    plain_text: bool,
    missing: Sequence[float],
    earlier: list[str] | None = None,
    may_grow: bool = True,
) -> ValueNames:
    """Merge the shards' distinct values into one list. `earlier` names keep their indices."""
    written = sorted({text for texts in by_shard for text in texts})
    final = merge_spellings(written) if plain_text else written
    if earlier:
        matches = zip(final, match_spellings(final, earlier), strict=True)
        final = [match or name for name, match in matches]
    final = ["" if is_code(name, missing) else name for name in final]
    new = sorted(set(final) - {"", *(earlier or ())}, key=_sort_key)
    names = [*(earlier or ()), *(new if may_grow else ())]
    index = {name: at for at, name in enumerate(names)}
    code = {text: index.get(name, -1) for text, name in zip(written, final, strict=True)}
    recoded = [np.array([code[text] for text in texts], np.int32) for texts in by_shard]
    return ValueNames(names, recoded, [] if may_grow else new)


def check_categories(column: str, count: int, where: str) -> None:
    """Refuse a column that has too many categories."""
    if count > MOST_CATEGORIES:
        raise InputError(
            f"{where}: column {shown(column)} has more than {MOST_CATEGORIES:,} categories. Merge "
            "the rare ones, or take it out of data.categorical."
        )


def _continuous(names: Sequence[str], rows: int | None) -> bool:
    """Tell whether the labels are numbers that look like measurements."""
    try:
        texts = (name.replace(",", ".") for name in names if name.lower() not in NO_VALUE)
        values = np.array([float(text) for text in texts])
    except ValueError:
        return False
    count = len(values)
    if not np.isfinite(values).all():
        return False
    if (values % 1).any():
        rare = rows is not None and count * ROWS_A_CLASS > rows
        return count > (FEW_FRACTIONS if rare else MOST_FRACTIONS)
    if count > MOST_UNREPEATED and np.ptp(values) > 2 * count:  # such as prices
        return True
    if rows is None or count <= FEW_WHOLE or count * ROWS_A_CLASS <= rows:
        return False
    return np.ptp(values) > 1.2 * count or (count > MOST_UNREPEATED and 2 * count > rows)


def check_labels(names: Sequence[str], rows: int | None, schema: Schema, where: str) -> None:
    """Refuse a measurement that is given as the class. `rows` is None while some are unread."""
    if _continuous(names, rows):
        what = f"the label column {shown(schema.label)} holds" if schema.label else "the labels are"
        more = " or more" if rows is None else ""
        raise InputError(
            f"{where}: {what} {len(names):,} different numbers{more}, which "
            "are measurements, not classes. To predict them, train on them as an ordinary column "
            "(data.label: null) and use completion: `fill`, or `query --complete`. If they only "
            "name the rows, give them as data.id."
        )
