"""The commands that train."""

from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hisosom_cli.cli import options
from hisosom_cli.cli.options import command
from hisosom_cli.cli.pictures import report_afterwards
from hisosom_cli.cli.printing import print_records, print_scores

if TYPE_CHECKING:
    from hisosom_cli.runs.session import Session

SHOWN_TRIALS = 5  # on each side of the number that `k: auto` chose
STAGE_HELP = {
    "graph": "Prepare the rows, and join a sample of them to their neighbours.",
    "embed": "Unroll the graph by Isomap.",
    "train": "Fit the root map in the embedding, and take it back to the data.",
    "refine": "Fit a finer map to each node's rows, level by level.",
}


@command("run")
def run(session: "Session") -> None:
    """Train, evaluate and write the report.

    This is `graph embed train refine eval report`. Stages that are current are skipped.
    """
    from hisosom_cli.runs.commands.evaluate import evaluate_run
    from hisosom_cli.runs.commands.train import log_clusters, run_stages
    from hisosom_cli.streams.workers import meanwhile

    store = session.store
    run_stages(store, ["graph"], last=False)
    # The root leaves cores idle. It also imports no library, which two threads must not do at once.
    idle = session.resources.jobs > 1 and not store.workers.remote
    with meanwhile(partial(import_module, "hisosom_cli.views.report.page"), idle):
        run_stages(store, ["embed", "train"], last=False)
    model = run_stages(store, ["refine"])
    assert model
    log_clusters(model)
    with report_afterwards(session, model):
        print_scores(evaluate_run(store, model))
        session.pool.close()  # a cluster's machines would idle through what follows


def _run_stage(stage: str, session: "Session") -> None:
    from hisosom_cli.runs.commands.train import run_stages

    run_stages(session.store, [stage], last=stage == session.stages[-1])


@command("cluster")
@click.option("-k", metavar="K|auto", help="How many clusters. [default: cluster.k, or auto]")
@click.option(
    "--names",
    type=click.Path(dir_okay=False, path_type=Path),
    help="YAML from the clusters' numbers to their names. Clusters with one name merge.",
)
@options.model_option
@options.output_option("With --model: the .h5 model file to write.", (".h5", ".hdf5"))
def cluster(
    session: "Session", k: str | None, names: Path | None, model: Path | None, output: Path | None
) -> None:
    """Group the leaves into clusters, or name those, and keep them in the model."""
    from hisosom_cli.runs.commands.cluster import cluster_model

    if bool(model) != bool(output):
        raise click.UsageError("--model and -o go together; a run's own model takes neither.")
    clustering = cluster_model(session, k, names, model, output)
    if clustering.trials and not names:
        chosen = len(clustering.numbers)
        print_records(
            [
                trial._asdict() | {"chosen": "yes" if trial.k == chosen else ""}
                for trial in clustering.trials
                if abs(trial.k - chosen) <= SHOWN_TRIALS
            ]
        )


COMMANDS = (
    run,
    *(command(stage, text)(partial(_run_stage, stage)) for stage, text in STAGE_HELP.items()),
    cluster,
)
