"""The options that all commands share, and the way a command waits for its turn in a chain."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

if TYPE_CHECKING:
    from hisosom_cli.io.inputs import TableInput
    from hisosom_cli.runs.session import Session

Decorator = Callable[[Any], Any]
SHARED = "hisosom.shared"
LATER_CALLS = "hisosom.later"  # those that follow the running one in the chain


class File(click.Path):
    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        """An unset shell variable must not come to mean the working folder."""
        return super().convert(value, param, ctx) if value != "" else self.fail("it is empty.")


class Count(click.ParamType):
    name = "count"

    def convert(self, value: Any, param: Any, ctx: Any) -> int:
        """As in a config, 1e6 is a whole number."""
        number = click.FLOAT.convert(value, param, ctx)
        if not (1 <= number <= 1e12 and number.is_integer()):
            self.fail(f"{value} is not a whole number from 1 to 1e12.")
        return int(number)


class Output(File):
    def __init__(self, endings: Sequence[str] | None, parts: bool, copies: bool) -> None:
        super().__init__(path_type=Path)
        self._endings, self._parts = endings, parts
        self._copies = (".h5ad", ".fcs") if copies else ()

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        """Check the ending before any work. A slash asks for a folder of Parquet parts."""
        from hisosom_cli.io.outputs import ENDINGS, check_ending
        from hisosom_cli.io.parts import PartsFolder

        path = super().convert(value, param, ctx)
        if self._parts and str(value).endswith("/"):
            return PartsFolder(path)
        if self._endings != () and not path.is_dir():  # a folder gets its own message
            check_ending(path, self._endings or (*ENDINGS, *self._copies))
        return path


FILE = File(path_type=Path)
COUNT = Count()


class Size(click.ParamType):
    name = "size"

    def convert(self, value: Any, param: Any, ctx: Any) -> int:
        match = re.fullmatch(r"(\d+\.?\d*)\s*([kmgt])i?b?|(\d{7,})b?", str(value).strip().lower())
        size = match and (match[3] or float(match[1]) * 1024 ** " kmgt".index(match[2]))
        return int(size) if size else self.fail(f"{value!r} is no size such as 800M or 4G.")


class Distance(click.ParamType):
    name = "distance"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        number = click.FLOAT.convert(value, param, ctx)
        return number if 0 <= number < 1e150 else self.fail(f"{value} is not 0 or more.")


def _keep(ctx: click.Context, option: click.Parameter, given: Any) -> None:
    shared = ctx.meta.setdefault(SHARED, {})
    if option.name in ("data", "overrides"):
        shared[option.name] = (*shared.get(option.name, ()), *given)
        return
    for value in given:
        if shared.setdefault(option.name, value) != value:
            raise click.UsageError(f"{option.opts[0]} holds for the whole call. Give it once.")


def shared_options(hidden: bool) -> list[click.Option]:
    """They may stand before or after any command."""

    def option(*names: str, **details: Any) -> click.Option:
        # All are `multiple`, or click would drop the first of two configs in silence.
        return click.Option(
            names, multiple=True, hidden=hidden, expose_value=False, callback=_keep, **details
        )

    return [
        option(
            "-c", "--config", type=FILE, help="YAML settings; they replace the remembered ones."
        ),
        option("-d", "--data", metavar="FILE", help="The training data, or a shard."),
        option("-r", "--run-dir", type=FILE, help="The folder that holds the experiment."),
        option("-s", "--set", "overrides", metavar="KEY=VALUE", help="One setting."),
        option("-j", "--jobs", type=click.IntRange(1, 4096), metavar="N", help="Threads to use."),
        option("--memory", type=Size(), help="The memory to stay within, such as 4G."),
        option("--overwrite", is_flag=True, help="Redo the stages that are stale or damaged."),
        option(
            "--allow-fewer-rows",
            is_flag=True,
            help="Replace the model even if the data has lost most of its rows.",
        ),
        option(
            "--allow-drift",
            is_flag=True,
            help="Train a new map if the model in train.start fits the data far worse.",
        ),
        option("-q", "--quiet", is_flag=True, help="Log only warnings and errors."),
        option("--log-json", is_flag=True, help="Log one JSON object a line."),
    ]


class Call(NamedTuple):
    """A parsed command. Nothing runs until the whole chain has been parsed."""

    name: str
    work: Callable[..., None]
    options: dict[str, Any]


def command(name: str, text: str | None = None) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command of `work(session, **options)`, whose help is `text` or its docstring."""

    def decorate(work: Callable[..., None]) -> click.Command:
        epilog = "The options in `hisosom --help` work here too."
        made = click.command(name, help=text, epilog=epilog)(work)
        made.callback = lambda **options: Call(name, work, options)
        made.params += shared_options(hidden=True)
        return made

    return decorate


def together(*decorators: Decorator) -> Decorator:
    def decorate(work: Any) -> Any:
        for decorator in reversed(decorators):
            work = decorator(work)
        return work

    return decorate


model_option = click.option("--model", type=FILE, help="A model file, instead of the run's.")
level_option = click.option("--level", type=COUNT, metavar="L", help="Stop at this level.")
known_option = click.option(
    "--known",
    multiple=True,
    metavar="GROUP_OR_COLUMNS",
    help="Use only these, separated by commas; the other columns count as unknown.",
)


def output_option(
    text: str,
    endings: Sequence[str] | None = (),
    required: bool = False,
    parts: bool = False,
    copies: bool = False,
) -> Decorator:
    """`endings` is None for those of any result, and empty if the command checks them itself."""
    return click.option(
        "-o", "--output", type=Output(endings, parts, copies), required=required, help=text
    )


def input_options(text: str, required: bool = True) -> Decorator:
    return together(
        click.option(
            "-i", "--input", "paths", type=FILE, multiple=True, required=required, help=text
        ),
        click.option(
            "--id", "id_column", metavar="COLUMN", help="Carry this column to the output."
        ),
        click.option("--key", multiple=True, help="The input's array, in HDF5, NPZ or MAT."),
        click.option("--header/--no-header", default=None, help="Whether text has column names."),
        click.option("--skip", multiple=True, metavar="LINES", help="Pass over lines, as 1,3-10."),
        click.option("--transpose", is_flag=True, help="The input's samples are its columns."),
        click.option("--delimiter", help="The separator in text."),
        click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark in text."),
    )


def take_input(
    session: "Session", given: dict[str, Any], what: str, shared: bool = True
) -> "TableInput":
    """Remove the values of `input_options` from `given`, and return the input that they name."""
    from hisosom_cli.io.readers import Source

    names = "paths", "key", "header", "skip", "transpose", "delimiter", "decimal"
    source = Source(**{name: given.pop(name) for name in names})
    return session.table_input(source, given.pop("id_column"), what, shared)
