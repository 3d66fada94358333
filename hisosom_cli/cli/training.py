"""The commands that train."""

from typing import TYPE_CHECKING

from hisosom_cli.cli.options import command
from hisosom_cli.cli.pictures import report_after_run
from hisosom_cli.cli.printing import print_scores

if TYPE_CHECKING:
    from hisosom_cli.runs.session import Session


@command("run")
def run(session: "Session") -> None:
    """Train, evaluate and write the report.

    This is `graph embed train refine eval report`. Stages that are current are skipped.
    """
    from hisosom_cli.analysis.evaluation.scores import Asked
    from hisosom_cli.runs.answers import evaluate as evaluation
    from hisosom_cli.runs.session import TRAINING
    from hisosom_cli.runs.stages import clusters

    for stage in TRAINING:
        session.train(stage)
    model = session.stages_now()
    clusters.report(model)
    print_scores(evaluation.of_run(session.run, model, Asked()))
    session.release_workers()
    report_after_run(session, model)


@command("graph")
def graph(session: "Session") -> None:
    """Prepare the rows, and join a sample of them to their neighbours."""
    session.train("graph")


@command("embed")
def embed(session: "Session") -> None:
    """Unroll the graph by Isomap."""
    session.train("embed")


@command("train")
def train(session: "Session") -> None:
    """Fit the root map in the embedding, and take it back to the data."""
    session.train("train")


@command("refine")
def refine(session: "Session") -> None:
    """Fit a finer map to each node's rows, level by level."""
    session.train("refine")


COMMANDS = (run, graph, embed, train, refine)
