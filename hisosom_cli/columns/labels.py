"""Labels and categories are text. Only whole numbers may be spelt in several ways."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

NO_VALUE = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "null", "?"})

_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*([eE][-+]?[0-9]{1,2})?|,0{1,2})?")
_TRUTHS = ("true", "false")


def _composed(text: str) -> str:
    """An accent may be stored apart from its letter, which no reader can see."""
    return unicodedata.normalize("NFC", text)


def _whole(text: str) -> str | None:
    """'8' for 8, +8, 08 or 8.0; '' for a word like NA; None for anything else."""
    if text.lower() in NO_VALUE:
        return ""
    if not _NUMBER.fullmatch(text):
        return None
    value = Decimal(text.replace(",", "."))
    whole = value.to_integral_value()
    return (f"{whole:f}" if whole else "0") if value == whole else None


def merge_spellings(written: Sequence[str]) -> list[str]:
    """The name for each of a column's distinct values, as plain text writes them.

    If every value of the whole input is a whole number or a word like NA, then 8 and 8.0 are
    both '8' and NA is '' (no value). Otherwise each stays as it is written.
    """
    merged = []
    for text in written:
        if (whole := _whole(text)) is None:
            return [_composed(text) for text in written]
        merged.append(whole)
    return merged


def match_spellings(written: Iterable[str], known: Sequence[str]) -> list[str]:
    """A query's labels or categories in the spelling of the `known` ones, where they have one."""
    exact = set(known)
    wholes = {_whole(text): text for text in known}
    if None in wholes or len(wholes) < len(exact):
        wholes = {}
    truths = {text.lower(): text for text in known if text.lower() in _TRUTHS}

    def matched(text: str) -> str:
        if text in exact:
            return text
        if wholes and (whole := _whole(text)) is not None:
            return wholes.get(whole, whole)
        return "" if text.lower() in NO_VALUE else truths.get(text.lower(), _composed(text))

    texts = list(written)
    found = {text: matched(text) for text in set(texts)}
    return [found[text] for text in texts]
