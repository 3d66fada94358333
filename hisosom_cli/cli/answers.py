"""The commands that put rows to a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hisosom_cli.cli import options
from hisosom_cli.cli.options import COUNT, Distance, command
from hisosom_cli.cli.printing import print_scores

if TYPE_CHECKING:
    from hisosom_cli.model import Input
    from hisosom_cli.runs.session import Session

TABLE = "An .h5, .csv, .tsv or .parquet file. Without it, a table is printed."
result_option = options.output_option(
    "An .h5, .csv, .tsv or .parquet file, or FOLDER/ for Parquet parts. Without it, a table is "
    "printed.",
    None,
    parts=True,
)
method_options = options.together(
    options.level_option,
    click.option("--beam", type=COUNT, metavar="N", help="Follow only each level's N best nodes."),
    click.option(
        "--distinct",
        type=Distance(),
        help="Skip a match whose unknown part is this near a better one's, in your units.",
    ),
)


@command("eval")
@options.input_options("Measure these rows, not the run's own.", required=False)
@options.output_option("Also write the figures to this .json file.", [".json"])
@options.model_option
@options.known_option
@click.option("--tolerance", type=Distance(), help="A match this near the truth is correct.")
@click.option("--top", type=COUNT, default=10, metavar="N", help="Matches to judge. [default: 10]")
@click.option("--all-rows", is_flag=True, help="Measure every training row, however many.")
@method_options
def evaluate(session: "Session", output: Path | None, model: Path | None, **given: Any) -> None:
    """Measure each level's error and order.

    With --known, also how well the other columns are found; with --beam, what the beam misses.
    """
    from hisosom_cli.io.outputs import write_json

    rows, all_rows = options.take_input(session, given, "eval"), given.pop("all_rows")
    if rows.source.paths:
        found = session.model(model, output).evaluate(rows, **given)
    elif model:
        raise click.UsageError("A model file holds no rows to measure. Give some with -i FILE.")
    else:
        from hisosom_cli.runs.commands.evaluate import evaluate_run
        from hisosom_cli.runs.commands.train import current_model

        session.check_output(output, current := current_model(session.store))
        found = evaluate_run(session.store, current, all_rows, **given)
    if output:
        write_json(output, found)
    print_scores(found)


@command("query")
@options.input_options("The rows to match; - for standard input. Empty cells are unknown.")
@options.output_option(
    "An .h5, .csv, .tsv or .parquet file, FOLDER/ for Parquet parts, or an .h5ad or .fcs copy of "
    "the input with the results in it. Without it, a table is printed.",
    None,
    parts=True,
    copies=True,
)
@options.model_option
@click.option("-k", type=COUNT, default=1, metavar="K", help="Matches for each row. [default: 1]")
@options.known_option
@click.option("--complete", is_flag=True, help="Fill in each row's unknown cells.")
@click.option(
    "--details",
    is_flag=True,
    help="Add the row's layout, and each match's vector, or in an .h5 its path, z and example.",
)
@click.option("--score", is_flag=True, help="Add how strange each row is, its p, and why.")
@click.option("--proba", is_flag=True, help="Add a probability for each class of the label.")
@click.option(
    "--keep",
    multiple=True,
    metavar="COLUMNS|all",
    help="Carry these of the input's columns, separated by commas, to the output.",
)
@method_options
def query(session: "Session", output: Path | None, model: Path | None, **given: Any) -> None:
    """Find each row's best nodes, and its unknown cells."""
    from hisosom_cli.runs.commands.query import Question, query

    rows = options.take_input(session, given, "query", bool(output))
    loaded, asked = session.model(model, output), Question(**given)
    if asked.score or asked.proba:
        rows = session.beside_calibration(rows, loaded, asked.proba, asked.score)
    query(loaded, rows, asked, output)


@command("fill")
@options.input_options("The table whose gaps are to be filled.")
@result_option
@options.model_option
@options.known_option
@options.level_option
@click.option("--sd", is_flag=True, help="Add NAME_sd: each estimate's standard deviation.")
def fill(session: "Session", output: Path | None, model: Path | None, **given: Any) -> None:
    """Return your own table with its gaps filled."""
    from hisosom_cli.runs.commands.fill import fill

    rows = options.take_input(session, given, "fill", bool(output))
    loaded = session.model(model, output)
    rows = session.beside_calibration(rows, loaded, bool(loaded.data.categories))
    fill(loaded, rows, output, **given)


@command("summary")
@options.input_options("Summarise these rows, not the run's own.", required=False)
@options.output_option(TABLE, None)
@options.model_option
@options.known_option
@click.option("--by", metavar="COLUMN", help="A column of the input, or file, month or season.")
@click.option(
    "--stat",
    type=click.Choice(["mean", "median", "sd"], case_sensitive=False),
    default="mean",
    help="The statistic of each numeric column. [default: mean]",
)
@click.option(
    "--columns",
    multiple=True,
    metavar="COLUMNS",
    help="Describe these, trained on or not, separated by commas.",
)
@click.option("--per-node", is_flag=True, help="By the root's nodes, even if there are clusters.")
@click.option("--transitions", is_flag=True, help="Count the steps from each row to the next.")
def summary(session: "Session", output: Path | None, model: Path | None, **given: Any) -> None:
    """Count the rows of each cluster or root node, and describe their columns."""
    from hisosom_cli.runs.commands.summary import choose_source, summary
    from hisosom_cli.runs.own_rows import OwnInput

    table = options.take_input(session, given, "summary")
    if model and not table.source.paths:
        raise click.UsageError("A model file holds no rows to summarise. Give some with -i FILE.")
    loaded, asked = session.model(model, output), map(given.get, ("by", "known", "columns"))
    rows: Input = table
    if not table.source.paths:
        if source := choose_source(loaded, session.folder, session.data_files(), *asked):
            rows = session.table_input(source, None, "summary")
        else:
            rows = OwnInput(session.folder, session.workers(), table.room)
    summary(loaded, rows, output, **given)


@command("encode")
@options.input_options("The rows to encode.")
@result_option
@options.model_option
@options.known_option
def encode(session: "Session", output: Path | None, model: Path | None, **given: Any) -> None:
    """Take rows to the root's embedding (y), its lattice (z) and the layout of all levels."""
    from hisosom_cli.runs.commands.coordinates import encode

    rows = options.take_input(session, given, "encode", bool(output))
    encode(session.model(model, output), rows, output, **given)


@command("decode")
@options.input_options("Coordinates, as `encode` writes them.")
@result_option
@options.model_option
@click.option(
    "--from",
    "space",
    type=click.Choice(["embedding", "lattice"], case_sensitive=False),
    default="embedding",
    show_default=True,
    help="Read y or z.",
)
def decode(
    session: "Session", output: Path | None, model: Path | None, space: str, **given: Any
) -> None:
    """Take embedding or lattice coordinates back to rows."""
    from hisosom_cli.runs.commands.coordinates import decode

    rows = options.take_input(session, given, "decode", bool(output))
    decode(session.model(model, output), rows, output, space == "lattice")


COMMANDS = (evaluate, query, fill, summary, encode, decode)
