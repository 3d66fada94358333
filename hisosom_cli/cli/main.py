"""The `hisosom` command: parse the whole chain, run it, and turn failures into exit codes."""

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from io import TextIOWrapper
from typing import NoReturn, cast

import click

from hisosom_cli.cli import answers, compiling, files, logs, pictures, signals, sweep, training
from hisosom_cli.cli.logs import log
from hisosom_cli.cli.options import LATER_CALLS, SHARED, Call, shared_options
from hisosom_cli.cli.training import STAGE_HELP
from hisosom_cli.runs.failures import EXPLAINED, explained
from hisosom_cli.version import __version__

OWN_PROCESS = "own process"  # nobody else's allocations are affected by our settings
COMMANDS = [
    c for part in (training, answers, files, pictures, sweep, compiling) for c in part.COMMANDS
]


class InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    "hisosom",
    cls=InOrder,
    chain=True,
    commands=COMMANDS,
    params=shared_options(hidden=False),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="hisosom")
def hisosom() -> None:
    """Map large, curved data with hierarchical isometric self-organizing maps.

    \b
      hisosom -d table.csv -r runs/a run
      hisosom -r runs/a query -i new.csv -k 5 -o matches.csv
      hisosom -c experiment.yaml graph embed train

    Exit codes: 0 done; 2 bad usage, config or data; 75 try again; 1 any other failure.
    """


@hisosom.result_callback()
@click.pass_context
def _run_chain(ctx: click.Context, calls: list[Call]) -> None:
    from hisosom_cli.neighbors.numba_internals import stop_timing_llvm
    from hisosom_cli.runs.machine import allocator
    from hisosom_cli.runs.machine.compilation import announcing_compilation
    from hisosom_cli.runs.session import Session

    shared = ctx.meta[SHARED]
    logs.configure(quiet=shared.pop("quiet", False), as_json=shared.pop("log_json", False))
    names = [name for call in calls for name in (STAGE_HELP if call.name == "run" else [call.name])]
    read = [path for call in calls for path in call.options.get("paths", ())]
    read += filter(None, (call.options.get("model") for call in calls))
    stages = [name for name in names if name in STAGE_HELP]
    written = [path for call in calls if (path := call.options.get("output"))]
    with Session(**shared, stages=stages, inputs=read, outputs=written) as session:
        if ctx.obj == OWN_PROCESS:
            allocator.tune(session.resources.room, session.resources.jobs)
            stop_timing_llvm()
        session.enter_context(announcing_compilation(session.resources))
        if session.config or session.overrides:
            session.check_settings()
        for path in written:
            session.check_output(path)
        for at, call in enumerate(calls):
            ctx.meta[LATER_CALLS] = calls[at + 1 :]
            call.work(session, **call.options)


def run_command_line(arguments: Sequence[str], role: str | None = None) -> int:
    """Run one call in this process, and return its exit code."""
    logs.configure(as_json="--log-json" in arguments)
    try:
        code = hisosom.main(arguments, "hisosom", standalone_mode=False, obj=role)
        sys.stdout.flush()
        return code or 0
    except click.ClickException as error:
        logs.show_usage_error(error)
        return error.exit_code
    except EXPLAINED as error:
        failure = explained(error)
    log.error("%s", failure, extra={"exit_code": failure.exit_code})
    return failure.exit_code


def main() -> NoReturn:
    # Our threads share out the work. BLAS's own would compete, and sum in another order.
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
    gc.set_threshold(1_000_000)  # imports make many objects and hardly any garbage
    sys.setswitchinterval(0.0002)  # or a thread that leaves a kernel waits 5 ms for its turn
    logs.open_closed_streams()
    for stream in sys.stdout, sys.stderr:  # whatever the locale, as in our files
        cast(TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="backslashreplace")
    signals.watch()
    code = 1
    try:
        code = run_command_line(sys.argv[1:], OWN_PROCESS)
    except SystemExit as error:  # click's answer to a closed pipe
        code = error.code if isinstance(error.code, int) else 1
    except BaseException:
        log.exception("This is a fault in hisosom. Please report it with the lines above.")
    for stream in sys.stdout, sys.stderr:
        with suppress(OSError, AttributeError):
            stream.flush()
    os._exit(code)  # unloading numba and HDF5 takes as long as a small query
