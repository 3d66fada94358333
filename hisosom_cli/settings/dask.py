"""The `dask` section: where tasks run. It never changes a result."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from hisosom_cli.settings.fields import Auto, Count, Section, Several

# Each batch system, and the name of its cluster in dask-jobqueue.
BATCH_SYSTEMS = {
    "slurm": "SLURMCluster",
    "pbs": "PBSCluster",
    "sge": "SGECluster",
    "lsf": "LSFCluster",
    "moab": "MoabCluster",
    "oar": "OARCluster",
    "htcondor": "HTCondorCluster",
}
_WORDS = ("threads", "local", *BATCH_SYSTEMS)
# YAML gives text, and dask-jobqueue converts nothing. Options that are not here stay text.
_KINDS: dict[str, Any] = {
    **dict.fromkeys(("cores", "job_cpu", "ncpus", "mem"), Count),
    **dict.fromkeys(("job_script_prologue", "job_directives_skip"), Several[str]),
    **dict.fromkeys(("submit_command_extra", "cancel_command_extra"), Several[str]),
    "worker_extra_args": Several[str],
    "job_extra_directives": dict[str, str] | Several[str],
    "use_stdin": bool,
}
_OURS = ("scheduler", "name", "processes", "nanny", "protocol", "security", "worker_command")


def _scheduler(text: str) -> str:
    if text.strip().lower() in _WORDS:
        return text.strip().lower()
    if re.fullmatch(r"((tcp|tls)://)?([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}|/.*\.json", text):
        return text
    wanted = "an address such as tcp://HOST:8786, or a scheduler file's absolute path (.json)"
    raise PydanticCustomError("scheduler", f"Input should be {', '.join(_WORDS)}, {wanted}")


class Dask(Section):
    scheduler: Annotated[str, AfterValidator(_scheduler)] = "threads"
    workers: Auto | Annotated[Count, Field(le=10_000)] = "auto"
    wait: Annotated[float, Field(gt=0, le=1e7)] = 600
    host: str | None = None
    jobqueue: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _options_have_kinds(self) -> Self:
        self.job_options()
        return self

    @property
    def is_queued(self) -> bool:
        """Whether the workers are jobs of a batch system."""
        return self.scheduler in BATCH_SYSTEMS

    def job_options(self) -> dict[str, Any]:
        """Return `jobqueue` as dask-jobqueue's keyword arguments."""
        options = {}
        for written, value in self.jobqueue.items():
            name = written.lower().replace("-", "_")
            if value is None:
                continue
            if name in _OURS:
                raise ValueError(f"has jobqueue.{written}, which hisosom sets itself. Remove it")
            if name in ("memory", "job_mem") and str(value).replace(".", "").strip().isdecimal():
                raise ValueError(f"has jobqueue.{written}: {value}. Add its unit, as in 8GB")
            try:
                typed = TypeAdapter(_KINDS.get(name, str)).validate_python(value)
            except ValidationError as error:
                why = error.errors()[-1]["msg"].partition(", unable")[0]
                raise ValueError(f"has jobqueue.{written}: {value!r}. {why}") from None
            options[name] = list(typed) if isinstance(typed, tuple) else typed
        return options
