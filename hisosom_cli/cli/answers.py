"""The commands that put rows to a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hisosom_cli.cli import options
from hisosom_cli.cli.options import COUNT, Distance, command
from hisosom_cli.cli.printing import print_scores

if TYPE_CHECKING:
    from hisosom_cli.analysis.searcher import Method
    from hisosom_cli.runs.session import Session

RESULT = "An .h5, .csv, .tsv or .parquet file. Without it, a table is printed."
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
    from hisosom_cli.analysis.searcher import Method

    return Method(*map(given.pop, Method._fields))


@command("eval")
@options.input_options("Measure these rows, not the run's own.", required=False)
@options.output_option("Also write the figures to this .json file.")
@options.model_option
@options.known_option
@click.option("--tolerance", type=Distance(), help="A match this near the truth is correct.")
@click.option("--top", type=COUNT, default=10, metavar="N", help="Matches to judge. [default: 10]")
@method_options
def evaluate(session: "Session", output: Path | None, model: Path | None, **given: Any) -> None:
    """Measure each level's error and order.

    With --known, also how well the other columns are found; with --beam, what the beam misses.
    """
    from hisosom_cli.io.outputs import check_ending, write_json
    from hisosom_cli.runs.answers import evaluate as evaluation

    check_ending(output, [".json"])
    asked = evaluation.Asked(*map(given.pop, evaluation.Asked._fields))
    method = _method(given)
    if given["paths"]:
        loaded, rows = session.model(model, output), options.input_from(**given)
        found = evaluation.of_file(loaded, rows, asked, method, session.resources.jobs)
    elif model:
        raise click.UsageError("A model file holds no rows to measure. Give some with -i FILE.")
    else:
        now = session.guarded(session.stages_now(), output)
        found = evaluation.of_run(session.run, now, asked, method)
    if output:
        write_json(output, found)
    print_scores(found)


@command("query")
@options.input_options("The rows to match; - for standard input. Empty cells are unknown.")
@options.output_option(RESULT)
@options.model_option
@click.option("-k", type=COUNT, default=1, metavar="K", help="Matches for each row. [default: 1]")
@options.known_option
@click.option("--complete", is_flag=True, help="Fill in each row's unknown cells.")
@click.option("--details", is_flag=True, help="Add each match's path, z and example to an .h5.")
@method_options
def query(session: "Session", output: Path | None, model: Path | None, **given: Any) -> None:
    """Find each row's best nodes, and its unknown cells."""
    from hisosom_cli.runs.answers.query import Question, query

    question, method = Question(*map(given.pop, Question._fields)), _method(given)
    rows = options.input_from(**given)
    query(session.model(model, output), rows, question, method, output, session.resources)


@command("encode")
@options.input_options("The rows to encode.")
@options.output_option(RESULT)
@options.model_option
@options.known_option
def encode(
    session: "Session",
    output: Path | None,
    model: Path | None,
    known: tuple[str, ...],
    **given: Any,
) -> None:
    """Take rows to the root's embedding (y) and lattice (z)."""
    from hisosom_cli.runs.answers.codec import encode

    rows = options.input_from(**given)
    encode(session.model(model, output), rows, known, output, session.resources.jobs)


@command("decode")
@options.input_options("Coordinates, as `encode` writes them.")
@options.output_option(RESULT)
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
    decode(session.model(model, output), rows, space == "lattice", output, session.resources.jobs)


COMMANDS = (evaluate, query, encode, decode)
