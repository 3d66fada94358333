"""A folder that release 0.1.0 began keeps its settings where the defaults have changed."""

from collections.abc import Sequence
from pathlib import Path

from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.settings import load
from hisosom_cli.settings.load import Change

_CHANGED_DEFAULTS = (("data", "scale"), ("data", "holdout"))


def record_of(folder: RunFolder) -> Path:
    """The file that marks such a folder once its settings have been rewritten."""
    return folder.path / ".hisosom-upgrade.json"


def _is_upgraded(folder: RunFolder) -> bool:
    """Release 0.1.0 had no data.missing."""
    return folder.settings.exists() and (
        record_of(folder).exists() or b"\n  missing:" not in folder.settings.read_bytes()
    )


def keep_origin(folder: RunFolder) -> None:
    """Call before the folder's settings are rewritten."""
    if _is_upgraded(folder) and not record_of(folder).exists():
        record_of(folder).touch()


def kept_defaults(folder: RunFolder) -> Sequence[Change]:
    """What the folder goes on using, night after night, unless a config names another value."""
    remembered = load.from_file(folder.settings) if _is_upgraded(folder) else []
    return [change for change in remembered if change.key in _CHANGED_DEFAULTS]
