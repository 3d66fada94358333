"""From night to night: the model that a run goes on from, and a guard against files cut short."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hisosom_cli.errors import DamagedError, InputError
from hisosom_cli.hierarchy.fit import Stages
from hisosom_cli.io.artifact import reading
from hisosom_cli.io.model_file import read_model
from hisosom_cli.io.transforms import read_transforms
from hisosom_cli.model import Model
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.settings.schema import PREVIOUS, Settings

if TYPE_CHECKING:
    from hisosom_cli.runs.experiment import Experiment

FEWEST_ROWS = 0.5  # as a share of the published model's


def _start_file(folder: RunFolder, settings: Settings) -> Path | None:
    start = settings.train.start
    if start is None or start == PREVIOUS:
        return folder.model if start and folder.model.exists() else None
    return RunFolder(Path(start)).model if Path(start).is_dir() else Path(start)


def start_key(run: "Experiment") -> str | None:
    """What stands for train.start among the settings that the root's artifacts depend on.

    A folder's own model is replaced by what is trained from it. So its key begins with `previous`,
    and `steps.changes` lets that match whatever an artifact was made from.
    """
    if (path := _start_file(run.folder, run.settings)) is None:
        return None
    own = path.resolve() == run.folder.model.resolve()
    if not own and not (run.check_source and path.exists()):
        with suppress(DamagedError):  # once it has served, the start may be out of reach
            known = run.folder.meta("level-1")
            if known and known["settings"]["train"].get("start") == run.settings.train.start:
                return known["own"]["train.start"]
    try:
        with reading(path, "model") as reader:
            return f"{PREVIOUS} " * own + str(reader.meta.get("id") or reader.meta["input"])
    except DamagedError:
        if not own:
            raise
        return PREVIOUS  # it is written again if the levels are current, and else refused
    except InputError as error:
        raise InputError(f"train.start: {error}") from None


def start_model(run: "Experiment") -> Model | None:
    if (path := _start_file(run.folder, run.settings)) is None:
        return None
    from hisosom_cli.warm_start.checks import check_settings

    model = read_model(path)
    check_settings(model, run.settings)
    return model


def stages_for(run: "Experiment") -> Stages:
    """The start's nodes mean something only among rows that are scaled as its own were."""
    if run.start is not None:
        from hisosom_cli.warm_start.stages import WarmStages

        with reading(run.folder.artifact("data")) as reader:
            if read_transforms(reader).same_as(run.start.transforms):
                return WarmStages(run.start)
    return Stages()


def check_rows(run: "Experiment", rows: int) -> None:
    """Call with the usable rows of the source, before anything is replaced."""
    if run.allow_fewer_rows or run.settings.data.generate:
        return
    with suppress(DamagedError):
        published = run.folder.meta("model")
        counts = published["data"]["rows"] if published else {"train": 0, "holdout": 0}
        if rows < FEWEST_ROWS * (before := counts["train"] + counts["holdout"]):
            raise InputError(
                f"The data has {rows:,} rows, but {run.folder.model} was trained on {before:,}. A "
                "file may have been cut short, so nothing is replaced. If the data is right, "
                "repeat the command with --allow-fewer-rows."
            )
