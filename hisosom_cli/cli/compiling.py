"""The command that compiles every kernel, by putting the other commands through small tables."""

import io
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hisosom_cli.cli import logs
from hisosom_cli.cli.options import command
from hisosom_cli.errors import InputError

if TYPE_CHECKING:
    from hisosom_cli.runs.session import Session

PRECISIONS = ("float32", "float64")
WIDTHS = (3, 48)  # narrow and wide rows have kernels of their own
ROWS = 3000  # enough for a few hundred nodes, from which searches use an index
SPARSE_ROWS, SPARSE_WIDTH = 300, 600  # narrower rows would be made dense
GAP_SHARE = 0.01
TOO_LARGE_FOR_FLOAT32 = 1e17  # their squares would overflow
_SIZES = "-s train.nodes=16 -s refine.nodes=[48] -s graph.max_samples=300"
_TRAINING = (
    f"-d {{whole}} -r {{run}} {_SIZES} -s cluster.k=auto run",
    f"-d {{gaps}} -r {{run}}-gaps {_SIZES} -s train.start={{run}} run",
    "-d {whole} -r {run}-online -s train.algorithm=online -s train.shape=3x4 graph embed train",
    "-d {whole} -r {run}-ghsom -s train.algorithm=ghsom -s train.nodes=9 graph embed train refine",
    "-d {gaps} -r {run}-axes -s data.reduce=2 -s data.scale=whiten graph",
    "-d {whole} -r {run}-cosine -s data.metric=cosine -s train.nodes=9 graph embed train eval",
    "-d {sparse} -r {run}-sparse -s data.reduce=2 graph",
)
_ASKING = (
    "query -i {rows} -o {run}.h5 --score",
    "query -i {rows} -o {run}.h5 -k 10 --complete",
    "query -i {rows} -o {run}.h5 -k 3 --beam 2",
    "query -i {rows} -o {run}.h5 -k 3 --known c0,c1 --distinct 0.1",
    "fill -i {rows} -o {run}.parquet --sd",
    "eval -i {rows} --known c0,c1 --tolerance 0.1",
    "summary -i {rows} -o {run}.csv",
    "encode -i {rows} -o {run}-y.h5",
    "decode -i {run}-y.h5 -o {run}.h5",
    "decode -i {run}-y.h5 -o {run}.h5 --from lattice",
    "export --rows -o {run}.h5",
    "export --embedding -o {run}.h5",
    "export --interpolate 8 -o {run}-large.h5",
    "query -i {whole} -o {run}.h5 --model {run}-large.h5",
    "plot -o {run}.png",
)
_HANDS = "generate --name hands --views random -n 1 --shaded -o"


def _write_tables(stem: Path, precision: str, width: int, stored: str) -> dict[str, str]:
    """Write a whole table, one with gaps and a sparse one, which train in this `precision`."""
    import numpy as np
    from scipy.sparse import csr_array, save_npz

    rng = np.random.default_rng(0)
    x = np.sin(rng.random((ROWS, 2)) @ rng.normal(size=(2, width)))
    x *= TOO_LARGE_FOR_FLOAT32 if precision == "float64" else 1
    tables = {"whole": x, "gaps": np.where(rng.random(x.shape) < GAP_SHARE, np.nan, x)}
    for name, table in tables.items():
        np.save(f"{stem}-{name}.npy", table.astype(stored))
    save_npz(
        f"{stem}.npz", csr_array(np.tile(x[:SPARSE_ROWS], SPARSE_WIDTH // width).astype(stored))
    )
    return {name: f"{stem}-{name}.npy" for name in tables} | {"sparse": f"{stem}.npz"}


def _calls(folder: Path, precision: str) -> Iterator[list[str]]:
    for width, stored in product(WIDTHS, PRECISIONS):
        run = folder / f"{precision}-{width}-{stored}"
        files = _write_tables(run, precision, width, stored)
        for line in *_TRAINING, *(f"-r {{run}} {line}" for line in _ASKING):
            for rows in (files["whole"], files["gaps"]) if "{rows}" in line else [None]:
                yield [word.format(run=run, rows=rows, **files) for word in line.split()]


def _call(arguments: list[str]) -> None:
    program = click.get_current_context().find_root().command
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), logs.set_aside():
        program.main(["-q", "-j", "1", *arguments], standalone_mode=False)


@command("compile")
def compile_all(session: "Session") -> None:
    """Compile all kernels now, for an image or a cluster.

    Otherwise each is compiled when it is first needed. Run this once on each kind of CPU.
    """
    import compileall
    import tempfile

    from hisosom_cli.neighbors import ahead
    from hisosom_cli.neighbors.jit import cache_folder

    if (cache := cache_folder()) is None:
        raise InputError("No folder can keep the kernels. Set HISOSOM_CACHE_DIR to one of yours.")
    compileall.compile_dir(Path(__file__).parents[1], quiet=2)  # in case the installer did not
    # Even on one core, since that also marks the cache as filled.
    ahead.compile_ahead(ahead.count_processes(session.resources.jobs, session.resources.room) or 1)
    with tempfile.TemporaryDirectory() as folder:
        for precision in PRECISIONS:
            logs.log.info("compiling for rows in %s", precision)
            for arguments in _calls(Path(folder), precision):
                _call(arguments)
        _call([*_HANDS.split(), f"{folder}/hands.csv"])
    click.echo(click.format_filename(cache))


COMMANDS = (compile_all,)
