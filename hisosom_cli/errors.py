"""The failures that users see as one line, each with its exit code."""

from collections.abc import Sequence


class HisosomError(Exception):
    """A failure that is explained to the user without a traceback."""

    exit_code = 1


class InputError(HisosomError):
    """Bad usage, config or data. The message names the file, the place and the remedy."""

    exit_code = 2


class DamagedError(InputError):
    """One of our own files fails its checks."""


class TryAgainError(HisosomError):
    """Nothing is wrong with the call: it was interrupted, or what it needs is busy."""

    exit_code = 75


def shown(text: str) -> str:
    """Quote a user's text for a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str], limit: int = 8) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(shown, names[:limit])) + more
