"""The failures that users see as one line, each with its exit code.

Messages serve Python and the commands alike. They name an argument as Python does, like `known=`,
and the command line shows that as `--known`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class HisosomError(Exception):
    """A failure that is explained to the user without a traceback."""

    exit_code = 1


class InputError(HisosomError):
    """Bad usage, config or data. The message names the file, the place and the remedy."""

    exit_code = 2


class RowError(InputError):
    """A fault in one of the rows that were put to a model. Whoever knows their source names it."""

    def __init__(self, row: int, problem: str, where: str = "The rows") -> None:
        super().__init__(row, problem, where)
        self.row, self.problem, self.where = row, problem, where  # `row` counts from 0

    def __str__(self) -> str:
        return f"{self.where}, data row {self.row + 1}{self.problem}"


@contextmanager
def rows_from(start: int, where: str) -> Iterator[None]:
    """For work on a block of rows that begins at row `start` of `where`."""
    try:
        yield
    except RowError as error:
        raise RowError(start + error.row, error.problem, where) from None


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
