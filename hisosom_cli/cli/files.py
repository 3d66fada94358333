"""The commands that describe or write files."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hisosom_cli.cli import options
from hisosom_cli.cli.options import COUNT, FILE, Distance, command
from hisosom_cli.cli.printing import in_words, print_records

if TYPE_CHECKING:
    from hisosom_cli.runs.session import Session

DATASETS = ("roll_a", "roll_b", "roll_c", "open_box", "fish_bowl", "hands")


@command("inspect")
@click.option(
    "-i", "--input", "--model", "path", type=FILE, help="One artifact, not the whole run."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with the full provenance.")
def inspect(session: "Session", path: Path | None, as_json: bool) -> None:
    """Show each stage's state and cost, and the settings."""
    import yaml

    from hisosom_cli.runs.commands.inspection import inspect_file, inspect_run
    from hisosom_cli.runs.machine.resources import shown_size

    found = (
        inspect_file(path)
        if path
        else inspect_run(session.open_store(session.pool.workers(None), True))
    )
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    records = []
    for stage in found.get("stages") or [found | {"name": found["kind"], "state": "sound"}]:
        record = {"stage": stage["name"], "state": stage["state"]}
        if made := stage.get("made"):
            record |= {"size": shown_size(stage["bytes"]), "made": made["time"]}
            record |= {"seconds": made["seconds"], "memory": shown_size(made["peak_memory"])}
        records.append(record | {"notes": stage.get("why") or in_words(stage.get("facts", {}))})
    print_records(records)
    if path:
        click.echo()
        print_records([{"array": k, "shape": in_words(v)} for k, v in found["arrays"].items()])
    click.echo("\n" + yaml.safe_dump(found["settings"], sort_keys=False, default_flow_style=None))


@command("export")
@options.output_option(
    "An .h5, .csv, .tsv or .parquet file; .cod for the root; FOLDER/ for Parquet parts of rows.",
    required=True,
    parts=True,
)
@options.model_option
@options.level_option
@click.option("--all-levels", is_flag=True, help="Also the nodes that have children.")
@click.option(
    "--interpolate",
    type=click.IntRange(1, 1024),
    metavar="S",
    help="Make the last level S times denser along each axis. An .h5 is then a model too.",
)
@click.option(
    "--without-rows", is_flag=True, help="Write a model that holds no sample of the data."
)
@click.option("--rows", is_flag=True, help="Write each data row's node at each level instead.")
@click.option("--embedding", is_flag=True, help="Write each data row's y, z and layout instead.")
def export(session: "Session", output: Path, model: Path | None, **given: Any) -> None:
    """Write the nodes, a derived model, or where the rows went."""
    from hisosom_cli.io.outputs import HDF5_ENDINGS, check_ending
    from hisosom_cli.io.parts import PartsFolder
    from hisosom_cli.runs.commands import export

    derived = given["interpolate"] or given["without_rows"]
    if given["rows"] + given["embedding"] + bool(derived or given["all_levels"]) > 1:
        raise click.UsageError("--rows and --embedding each need a file of their own.")
    if output.suffix.lower() == ".cod":
        if (given["level"] or 1) > 1 or given["all_levels"]:
            raise click.UsageError("A .cod file holds only the root map. Write a table instead.")
        given["level"] = 1
    loaded = session.model(model, output).cut_at(given["level"])
    if given["rows"] or given["embedding"]:
        if not isinstance(output, PartsFolder):
            check_ending(output)
        export.export_rows(loaded, session.folder, session.workers(), output, given["embedding"])
        return
    if given["interpolate"]:
        loaded = export.interpolate(loaded, given["interpolate"], session.resources)
    if given["without_rows"]:
        check_ending(output, HDF5_ENDINGS)
        loaded = loaded.without_rows()
    export.export_nodes(loaded, output, given["all_levels"], bool(derived))


@command("generate")
@click.option("--name", type=click.Choice(DATASETS, case_sensitive=False), required=True)
@options.output_option("An .npy, .h5, .csv, .tsv or .parquet file; for hands, a table.")
@click.option(
    "-n",
    "--n-samples",
    type=COUNT,
    default=10_000,
    metavar="N",
    help="Rows; for hands, random views of each gesture. [default: 10000]",
)
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="[default: 0]")
@click.option("--gesture", "gestures", multiple=True, help="For hands. [default: all 15]")
@click.option(
    "--views",
    type=click.Choice(["train", "test", "random"]),
    default="train",
    help="For hands: the paper's two grids, or anywhere. [default: train]",
)
@click.option(
    "--jitter", type=Distance(), default=0.0, metavar="DEGREES", help="Noise on each joint."
)
@click.option("--shaded", is_flag=True, help="Add the moments of a shaded image.")
def generate(
    session: "Session", name: str, output: Path | None, n_samples: int, seed: int, **hands: Any
) -> None:
    """Sample one of the paper's five surfaces, or render its hands."""
    from hisosom_cli.runs.commands import generate

    if name == "hands":
        generate.write_hands(generate.Hands(**hands), n_samples, seed, output)
    elif hands.pop("views") != "train" or any(hands.values()):
        raise click.UsageError("--gesture, --views, --jitter and --shaded are for --name hands.")
    else:
        generate.write_surface(name, n_samples, seed, output)


COMMANDS = (inspect, export, generate)
