"""The command that runs many experiments."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from hisosom_cli.cli.options import command, output_option

if TYPE_CHECKING:
    from hisosom_cli.runs.session import Session

ONLY_IN_FILE = ("run", "error", "train_topographic_error", "train_accuracy")


@command("sweep")
@click.option("--index", type=click.IntRange(0), metavar="N", help="Run only entry N, from 0.")
@click.option("--count", is_flag=True, help="Print the number of entries, and run none.")
@click.option("--list", "listing", is_flag=True, help="Print the table as it is, and run none.")
@output_option("Write the table here, not to sweep.csv in the sweep's folder.")
def sweep(
    session: "Session", index: int | None, count: bool, listing: bool, output: Path | None
) -> None:
    """Run a grid of settings, and compare the results.

    The grid is the config's `sweep` section, such as `sweep: {seed: [0, 1], train.nodes: [64,
    256]}`. Each entry gets a run folder, and the stages that entries have in common are made once.
    """
    if count + listing + (index is not None) > 1 or (output and (count or listing)):
        raise click.UsageError("--count and --list stand alone, without --index or -o.")
    if count:
        click.echo(len(session.entries))
        return
    from hisosom_cli.io.outputs import check_ending
    from hisosom_cli.io.source import source_files
    from hisosom_cli.io.tables import TABLE_ENDINGS, table_writer
    from hisosom_cli.runs.sweep.sweep import Sweep, final_error

    entries, folder = session.entries, session.folder.path
    check_ending(output := output or folder / "sweep.csv", TABLE_ENDINGS)
    sources = {entry.settings.data.path: entry.settings.data for entry in entries}
    session.inputs += [path for data in sources.values() for path in source_files(data)]
    session.check_output(output)
    work = Sweep(folder, entries, session.resources, session.pool, session.permissions)
    if not listing:
        work.run(index)
    columns = work.table() if listing else work.write_table(output)
    rows = slice(None) if index is None else slice(index, index + 1)
    with table_writer(None) as write:
        write({name: cells[rows] for name, cells in columns.items() if name not in ONLY_IN_FILE})
    if work.failures:
        raise final_error(work.failures, alone=index is not None)


COMMANDS = (sweep,)
