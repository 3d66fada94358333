"""From night to night: the model of a warm start, and a guard against files that were cut short."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hisosom_cli.errors import DamagedError, InputError
from hisosom_cli.io.artifact import reading
from hisosom_cli.io.model_file import read_model
from hisosom_cli.model import Model
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.settings.schema import PREVIOUS, Settings

FEWEST_ROWS = 0.5  # as a share of the published model's; real data seldom halves in a night


def _start_file(folder: RunFolder, settings: Settings) -> Path | None:
    start = settings.train.start
    if start is None or start == PREVIOUS:
        return folder.model if start and folder.model.exists() else None
    return RunFolder(Path(start)).model if Path(start).is_dir() else Path(start)


def load_starts(folder: RunFolder, settings: Settings) -> Iterator[Model]:
    """Yield the model of train.start and, if that is the run's own, the one that it replaced.

    So a good night that follows an allowed bad one goes on from the last good model.
    """
    if path := _start_file(folder, settings):
        yield read_model(path)
    if path == folder.model:
        with suppress(InputError):
            yield read_model(folder.artifact("model.previous"))


def start_key(folder: RunFolder, settings: Settings, check: bool) -> str | None:
    """Return what stands for train.start among the settings that the root's artifacts depend on.

    A folder's own model is replaced by what is trained from it. So its key begins with `previous`,
    which matches whatever an artifact was made from. Without `check`, another model that has served
    once is trusted not to have changed.
    """
    if (path := _start_file(folder, settings)) is None:
        return None
    own = path.resolve() == folder.model.resolve()
    if not own and not (check and path.exists()):
        with suppress(DamagedError):  # once it has served, the start may be out of reach
            known = folder.meta("level-1")
            if known and known["settings"]["train"].get("start") == settings.train.start:
                return known["own"]["train.start"]
    try:
        with reading(path, "model") as reader:
            name = str(reader.meta.get("id") or reader.meta["input"])
            return f"{PREVIOUS} {name}" if own else name
    except DamagedError:
        if not own:
            raise
        return PREVIOUS  # it is written again if the levels are current, and else refused
    except InputError as error:
        raise InputError(f"train.start: {error}") from None


def check_rows(folder: RunFolder, rows: int) -> None:
    """Refuse a source with far fewer usable rows than the published model had."""
    with suppress(DamagedError):
        published = folder.meta("model")
        counts = published["data"]["rows"] if published else {"train": 0, "holdout": 0}
        if rows < FEWEST_ROWS * (before := counts["train"] + counts["holdout"]):
            raise InputError(
                f"The data has {rows:,} rows, but {folder.model} was trained on {before:,}. A "
                "file may have been cut short, so nothing is replaced. If the data is right, "
                "repeat the command with --allow-fewer-rows."
            )
