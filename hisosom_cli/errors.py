"""The failures that users see as one line, each with its exit code."""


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
