"""The commands that put rows to a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hisosom_cli.cli import options
from hisosom_cli.cli.options import COUNT, Distance, command
from hisosom_cli.cli.printing import print_scores

if TYPE_CHECKING:
    from hisosom_cli.analysis.matching.searcher import Method
    from hisosom_cli.runs.session import Session

TABLE = "An .h5, .csv, .tsv or .parquet file. Without it, a table is printed."
result_option = options.output_option(
    "An .h5, .csv, .tsv or .parquet file, or FOLDER/ for Parquet parts. Without it, a table is "
    "printed.",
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


def _method(given: dict[str, Any]) -> "Method":
    from hisosom_cli.analysis.matching.searcher import Method

    return Method(*map(given.pop, Method._fields))


@command("eval")
@options.input_options("Measure these rows, not the run's own.", required=False)
@options.output_option("Also write the figures to this .json file.")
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
    from hisosom_cli.analysis.evaluation.scores import Asked
    from hisosom_cli.io.outputs import check_ending, write_json
    from hisosom_cli.runs.answers import evaluate as evaluation

    check_ending(output, [".json"])
    asked = Asked(_method(given), *map(given.pop, Asked._fields[1:]))
    all_rows = given.pop("all_rows")
    if given["paths"]:
        loaded, rows = session.model(model, output), options.input_from(**given)
        found = evaluation.of_file(session, loaded, rows, asked)
    elif model:
        raise click.UsageError("A model file holds no rows to measure. Give some with -i FILE.")
    else:
        now = session.guarded(session.stages_now(), output)
        found = evaluation.of_run(session.run, now, asked, all_rows)
    if output:
        write_json(output, found)
    print_scores(found)


@command("query")
@options.input_options("The rows to match; - for standard input. Empty cells are unknown.")
@result_option
@options.model_option
@click.option("-k", type=COUNT, default=1, metavar="K", help="Matches for each row. [default: 1]")
@options.known_option
@click.option("--complete", is_flag=True, help="Fill in each row's unknown cells.")
@click.option(
    "--details",
    is_flag=True,
    help="Add each match's path, z and example to an .h5, or its vector to a table.",
)
@click.option("--score", is_flag=True, help="Add how strange each row is, its p, and why.")
@click.option(
    "--keep",
    multiple=True,
    metavar="COLUMNS|all",
    help="Carry these of the input's columns, separated by commas, to the output.",
)
@method_options
def query(session: "Session", output: Path | None, model: Path | None, **given: Any) -> None:
    """Find each row's best nodes, and its unknown cells."""
    from hisosom_cli.runs.answers.query import Question, query

    question, method = Question(*map(given.pop, Question._fields)), _method(given)
    rows = options.input_from(**given)
    query(session, session.model(model, output), rows, question, method, output)


@command("fill")
@options.input_options("The table whose gaps are to be filled.")
@result_option
@options.model_option
@options.known_option
@options.level_option
@click.option("--sd", is_flag=True, help="Add NAME_sd: each estimate's standard deviation.")
def fill(session: "Session", output: Path | None, model: Path | None, **given: Any) -> None:
    """Return your own table with its gaps filled."""
    from hisosom_cli.runs.answers.fill import Filling, fill

    filling = Filling(*map(given.pop, Filling._fields))
    fill(session, session.model(model, output), options.input_from(**given), filling, output)


@command("summary")
@options.input_options("Summarise these rows, not the run's own.", required=False)
@options.output_option(TABLE)
@options.model_option
@options.known_option
@click.option("--by", metavar="COLUMN", help="A column of the input, or file, month or season.")
@click.option("--per-node", is_flag=True, help="By the root's nodes, even if there are clusters.")
@click.option("--transitions", is_flag=True, help="Count the steps from each row to the next.")
def summary(session: "Session", output: Path | None, model: Path | None, **given: Any) -> None:
    """Count the rows of each cluster or root node, and give their means."""
    from hisosom_cli.analysis.summary import Grouping
    from hisosom_cli.runs.answers.summary import summary

    grouping, by = Grouping(*map(given.pop, Grouping._fields)), given.pop("by")
    if model and not given["paths"]:
        raise click.UsageError("A model file holds no rows to summarise. Give some with -i FILE.")
    rows = options.input_from(**given) if given["paths"] else None
    summary(session, session.model(model, output), rows, by, grouping, output)


@command("cluster")
@click.option("-k", metavar="K|auto", help="How many clusters. [default: cluster.k, or auto]")
@options.model_option
@options.output_option("With --model: the .h5 model file to write.")
def cluster(session: "Session", k: str | None, model: Path | None, output: Path | None) -> None:
    """Group the root's nodes into clusters, and keep those in the model."""
    from hisosom_cli.runs.stages import clusters

    if bool(model) != bool(output):
        raise click.UsageError("--model and -o go together; a run's own model takes neither.")
    if model and output:
        clusters.cluster_file(session, model, output, k)
    else:
        clusters.cluster_run(session, k)


@command("encode")
@options.input_options("The rows to encode.")
@result_option
@options.model_option
@options.known_option
def encode(
    session: "Session",
    output: Path | None,
    model: Path | None,
    known: tuple[str, ...],
    **given: Any,
) -> None:
    """Take rows to the root's embedding (y), its lattice (z) and the layout of all levels."""
    from hisosom_cli.runs.answers.codec import encode

    rows = options.input_from(**given)
    encode(session, session.model(model, output), rows, known, output)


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
    from hisosom_cli.runs.answers.codec import decode

    rows = options.input_from(**given)
    decode(session, session.model(model, output), rows, space == "lattice", output)


COMMANDS = (cluster, evaluate, query, fill, summary, encode, decode)
