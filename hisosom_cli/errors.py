"""The failures that users see as one line, each with its exit code.

Messages serve Python and the commands alike. They name an argument as Python does, such as
`known=`, and a setting as a config does, such as `data.header`. An error lists those names in
`settings`, so that a command can show its own options in their place.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any


class HisosomError(Exception):
    """A failure that is explained to the user without a traceback."""

    exit_code = 1

    def __init__(self, message: str, *settings: str) -> None:
        """`settings` are the arguments and config keys that the message names."""
        super().__init__(message)
        self.settings = settings

    def worded(self, names: Mapping[str, str]) -> str:
        """Return the message, with each of its settings called by its name in `names`."""
        message = str(self)
        for setting in self.settings:
            message = message.replace(setting, names.get(setting, setting))
        return message


class InputError(HisosomError):
    """Bad usage, config or data. The message names the file, the place and the remedy."""

    exit_code = 2


class RowError(InputError):
    """A fault in one of the rows that were put to a model. Whoever knows their source names it."""

    def __init__(self, row: int, problem: str, where: str = "The rows") -> None:
        super().__init__(f"{where}, data row {row + 1}{problem}")
        self.row, self.problem, self.where = row, problem, where  # `row` counts from 0

    def __reduce__(self) -> tuple[type, tuple[int, str, str]]:
        return RowError, (self.row, self.problem, self.where)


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


def listed(names: Sequence[str], limit: int = 8, notes: Sequence[str] = ()) -> str:
    """Quote the first names, each with its note in brackets if there are `notes`."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    items = (shown(n) + (f" ({notes[i]})" if notes else "") for i, n in enumerate(names[:limit]))
    return ", ".join(items) + more


def needs(module: str, extra: str, where: str) -> Any:
    """Import the library of an optional extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{where} needs the {module} library, which is missing. Install it with "
            f"pip install '.[{extra}]' in hisosom's source folder."
        ) from error
