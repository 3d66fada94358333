"""A copy of an .h5ad or FCS file with our results in it, for Scanpy, FlowJo and the like."""

import shutil
from array import array
from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np

from hisosom_cli.analysis.results import as_frame, spread_matrices
from hisosom_cli.errors import InputError, needs
from hisosom_cli.io.atomic import replacing
from hisosom_cli.io.readers import Source

ENDINGS = (".h5ad", ".fcs")
PREFIX = "hisosom_"  # so that no column of the user's is replaced
_GROUPS = ("cluster", "cluster_name", "label")  # categories, which Scanpy then colours as such

Results = Mapping[str, np.ndarray]  # one entry a row; `layout` and `y` are matrices


def is_annotated(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in ENDINGS


def check_source(source: Source, output: Path) -> None:
    """Refuse, before any work, an input of which `output` cannot be a copy."""
    ending = output.suffix.lower()
    if [path.suffix.lower() for path in source.paths if path.is_file()] != [ending]:
        raise InputError(
            f"{output} would be a copy of the input with the results in it. Give one {ending} file "
            "with -i, or write a table."
        )
    needs(*(("anndata", "anndata") if ending == ".h5ad" else ("flowio", "fcs")), str(output))


def write_annotated(source: Source, results: Results, model_id: int, output: Path) -> None:
    with replacing(output) as partial:
        write = _write_anndata if output.suffix.lower() == ".h5ad" else _write_fcs
        write(source, results, model_id, partial)


def _write_anndata(source: Source, results: Results, model_id: int, path: Path) -> None:
    """Only `obs` is rewritten, so the matrices are never in memory."""
    import anndata
    from anndata.io import read_elem, write_elem

    with h5py.File(source.paths[0], "r", locking=False) as given:
        is_current = "encoding-type" in given.attrs
    if is_current:
        shutil.copyfile(source.paths[0], path)
    else:  # the layouts before anndata 0.8 cannot be added to
        anndata.read_h5ad(source.paths[0]).write_h5ad(path)
    with h5py.File(path, "r+", locking=False) as file:
        obs = read_elem(file["obs"])
        if len(obs) != len(results["node"]):
            raise InputError(f"{source.paths[0]}: the rows that were read are not those of obs.")
        obs = obs.drop(columns=[name for name in obs if name.startswith(PREFIX)])
        columns = as_frame({name: column for name, column in results.items() if column.ndim == 1})
        for name, column in columns.items():
            obs[PREFIX + name] = (column.astype("category") if name in _GROUPS else column).array
        write_elem(file, "obs", obs)
        write_elem(file.require_group("obsm"), "X_hisosom", results["layout"])
        write_elem(file.require_group("uns"), "hisosom", {"model": model_id})


def _read_as_floats(source: Source) -> tuple[dict[str, str], np.ndarray]:
    """Give an FCS file's keywords and stored values. Floats cannot be logarithmic, so none is."""
    from hisosom_cli.io.readers import fcs  # late, since every query imports this module

    with source.paths[0].open("rb") as stream:
        text, start, stop = fcs.choose_set(stream, stream.name, source.key)
        events = fcs.stored_events(stream, text, start, stop, stream.name).whole().astype("f4")
    for n, values in enumerate(events.T, 1):
        decades, lowest, _ = fcs.amplifier(text, n)
        if decades:
            values[:] = lowest * 10 ** (decades * values / float(text[f"p{n}r"]))
            text |= {f"p{n}r": str(round(lowest * 10**decades)), f"p{n}g": "1"}
        text |= {f"p{n}e": "0,0", f"p{n}datatype": ""}
    return text, events


def _write_fcs(source: Source, results: Results, model_id: int, path: Path) -> None:
    """Channels hold numbers, so the clusters' names go into a keyword."""
    import flowio

    keywords, events = _read_as_floats(source)
    numbers = range(1, events.shape[1] + 1)
    channels = [keywords[f"p{n}n"] for n in numbers]
    if any(channel.startswith(PREFIX) for channel in channels):
        raise InputError(f"{source.paths[0]} has our results already. Give the original file.")
    added = spread_matrices({n: c for n, c in results.items() if c.dtype.kind in "iuf"})
    values = np.column_stack([np.ma.filled(column, -1) for column in added.values()])
    ranges = np.ceil(np.nanmax(values, axis=0, initial=0)).astype(int) + 1
    keywords |= {f"p{n}r": str(top) for n, top in enumerate(ranges, len(channels) + 1)}
    keywords[f"{PREFIX}model"] = str(model_id)
    if "cluster_name" in results:
        names = dict(zip(results["cluster"].tolist(), results["cluster_name"], strict=True))
        keywords |= {f"{PREFIX}cluster_{n}": name for n, name in names.items() if name}
    markers = [keywords.get(f"p{n}s") for n in numbers] + [None] * len(added)
    channels += [PREFIX + name for name in added]
    cells = array("f", np.hstack([events, values], dtype=np.float32).tobytes())
    with path.open("wb") as stream:
        flowio.create_fcs(
            stream, cells, channels, markers, {k: v for k, v in keywords.items() if v}
        )
