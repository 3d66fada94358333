"""One pass over the user's rows, which puts them on the map for the report or for a plot."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hisosom_cli.analysis.batches import (
    Answer,
    Batch,
    Notes,
    answer_block,
    place_blocks,
)
from hisosom_cli.errors import InputError, listed
from hisosom_cli.hierarchy.routing import route
from hisosom_cli.io.arrow import as_vector, from_column, from_vector, iso_times
from hisosom_cli.io.inputs import TableInput
from hisosom_cli.model import Model
from hisosom_cli.preprocess.cells import nothing_known
from hisosom_cli.views.clusters import cluster_centres
from hisosom_cli.views.grid import MapGrid
from hisosom_cli.views.words import MOST_COLUMNS, NodeWords, WordCounter

MOST_ROWS = 200_000  # a browser draws and searches so many without a pause
MOST_BYTES = 48_000_000  # of their cells; packed, they then about fill a page
SAMPLE_COPIES = 7  # at the peak, as its cells are joined and thinned, or become JSON
CELL_BYTES = 24  # of a block that a thread works on: as it was read, scaled, and compared
LARGER_BLOCKS = 4  # times the usual size: each child map then gets rows enough to route them fast
GOLDEN = 0.6180339887498949  # its multiples, less their whole parts, spread evenly over any rows


class PlacedRows(NamedTuple):
    """A fair sample of the rows, and what was counted over all of them."""

    # In order of `priority`, so that any leading part is a fair sample too. It has each `row`, its
    # place `x` and `y`, its `cluster`, its `node_L` at each level, its `distance_L` from that node
    # and `distance_0` from its cluster's mean, and each kept column as text in `cells/NAME`.
    sample: Any
    node_rows: np.ndarray  # (nodes,): how many rows were routed through each
    cluster_rows: np.ndarray  # (clusters,)
    words: NodeWords | None
    text: str | None  # the name of the column of texts
    label: str | None  # and that of the labels

    def numbers(self, name: str) -> np.ndarray:
        """Return one of the sample's columns."""
        return as_vector(self.sample[name])

    def places(self, grid: MapGrid) -> np.ndarray:
        """Return the sample's places (rows, 2) in a picture of the map `grid`."""
        places = np.column_stack([self.numbers("x"), self.numbers("y")])
        return grid.move(places, grid.model.layout.place[self.numbers(f"node_{grid.level}")])

    def cells(self) -> Iterator[tuple[str, list[str | None]]]:
        """Yield each kept column with its name. All at once, as Python's strings, would not fit."""
        names = [name for name in self.sample.schema.names if name.startswith("cells/")]
        return ((name.removeprefix("cells/"), self.sample[name].to_pylist()) for name in names)


def _as_text(column: Any) -> Any:
    """Convert a kept column to Arrow's text, with every digit, as a table of results has it."""
    array = from_column(column)
    return iso_times(array) if pa.types.is_temporal(array.type) else array.cast(pa.string())


class _Sampler:
    """Keeps the rows of lowest priority that fit. Which those are depends only on the rows."""

    def __init__(self, model: Model, names: list[str], text: str | None, count: int) -> None:
        self.model, self.names, self.text = model, names, text
        # No row with a higher priority can get in. The margin is for rows that do not count.
        self.limit, self.parts = 1.1 * MOST_ROWS / count, list[Any]()
        self.centres, self.added = cluster_centres(model), 0

    def place(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, Any, Any]:
        """Return the paths, clusters and texts of a batch's rows, and those that may be kept."""
        model, tree, block = self.model, self.model.tree, batch.block
        counts = ~nothing_known(batch.scaled) & (True if block.weight is None else block.weight > 0)
        x, row = (batch.scaled if counts.all() else batch.scaled[counts]), batch.row[counts]
        x = x.astype(tree.nodes.x.dtype, copy=False)
        path, cluster = route(x, tree.nodes.x, tree.maps, tree.starts), model.assign_clusters(x)
        given = {"id": block.id, model.schema.label: block.label} | (block.own or {})
        cells = {name: _as_text(given[name]).filter(from_vector(counts)) for name in self.names}
        some = np.flatnonzero(row * GOLDEN % 1 < self.limit)
        x, own = x[some], path[:, some]
        across, down = model.layout.of_rows(x, own.max(axis=0)).T.astype(np.float32)
        kept = [column.take(from_vector(some)) for column in cells.values()]
        columns = {"priority": row[some] * GOLDEN % 1, "row": row[some], "x": across, "y": down}
        columns |= {"cluster": cluster[some], "bytes": np.full(len(some), 4 * len(kept))}
        for column in kept:
            columns["bytes"] += np.diff(np.frombuffer(column.buffers()[1], "i4")[: len(some) + 1])
        unknown = np.flatnonzero(np.isnan(x))
        for level, ids in enumerate([cluster[some], *own]):
            gaps = (tree.nodes.x if level else self.centres)[ids] - x
            gaps.flat[unknown] = 0
            columns[f"distance_{level}"] = np.einsum("ij,ij->i", gaps, gaps).astype(np.float32)
            columns |= {f"node_{level}": ids} if level else {}
        arrays = [*map(from_vector, columns.values()), *kept]
        names = [*columns, *(f"cells/{name}" for name in cells)]
        return path, cluster, cells.get(self.text or ""), pa.RecordBatch.from_arrays(arrays, names)

    def add(self, part: Any) -> None:
        self.parts.append(part)
        self.added += part.nbytes
        if self.added > MOST_BYTES / 6:  # soon, since a lower limit spares work on later rows
            self.thin()

    def thin(self) -> Any:
        """Join the parts, drop the rows that do not fit, and return the rest."""
        rows = pa.Table.from_batches(self.parts).combine_chunks().to_batches()[0]
        priority = as_vector(rows["priority"])
        order = np.argsort(priority)[: np.count_nonzero(priority < self.limit)]
        fit = np.searchsorted(np.cumsum(as_vector(rows["bytes"])[order]), MOST_BYTES)
        if len(order) > (count := int(np.clip(fit, 1, MOST_ROWS))):
            self.limit = priority[order[count]]
        self.parts, self.added = [rows.take(from_vector(order[:count]))], 0
        return self.parts[0]


def place_rows(
    model: Model, rows: TableInput | None, keep: list[str], text: str | None, count: int = 1
) -> PlacedRows | None:
    """Route every row, count the words of the column `text`, and sample the columns in `keep`.

    The id and the label are always kept. Of a wide table, `all` leaves out the trained columns.
    A caller that knows the `count` of the rows spares the work on those that cannot be sampled.
    """
    if rows is None:
        if keep or text:
            raise InputError("Columns of rows are named, but no rows. Give rows=.", "rows=")
        return None
    wanted = [*filter(None, [text]), *(name for name in keep if name != "all")]
    source = rows.open(model, None, "all" if "all" in keep else wanted or None)
    schema, kept = source.plan.schema, list(source.plan.kept_names)
    if "all" in keep and len(model.columns) > MOST_COLUMNS:
        kept = [name for name in kept if name not in schema.names or name in wanted]
    width = len(model.columns)  # a block's size counts these, but its kept columns take room too
    cells = LARGER_BLOCKS * source.plan.block_cells * width // (width + len(kept))
    source = replace(source, plan=replace(source.plan, block_cells=max(1, cells)))
    text = text and next((name for name in kept if name in (text, f"obs/{text}")), "")
    if text == "":
        problem = f"{rows.where}: text= must be the name of one column, such as {listed(kept)}."
        raise InputError(problem, "text=")
    label = model.schema.label if schema.label else None
    names = [*dict.fromkeys(filter(None, [schema.id and "id", *kept, label]))]
    sampler, words, notes = _Sampler(model, names, text, count), WordCounter(model), Notes()
    node_rows = np.zeros(len(model.tree.nodes.x), int)
    cluster_rows = np.zeros(len(sampler.centres), int)
    # Unlike `reduce`, this loop gives each row its number in the whole input, as the sample needs.
    blocks, work = place_blocks(source, range(source.n_shards)), sampler.place
    for _, answer in rows.workers.map(partial(answer_block, work, source), blocks, rows.what):
        (path, cluster, texts, part), notes = answer.result, notes.merge(answer.notes)
        np.add.at(node_rows, path[path >= 0], 1)
        np.add.at(cluster_rows, cluster, 1)
        sampler.add(part)
        if text:
            words.add(texts, path.max(axis=0))
        need = SAMPLE_COPIES * sum(held.nbytes for held in sampler.parts) + words.need
        if need + CELL_BYTES * len(cluster) * width * rows.workers.count > rows.room:
            raise InputError(
                f"{rows.where}: putting these rows on the map would need over "
                f"{rows.room / 2**20:,.0f} MiB of memory. Keep fewer columns, or raise --memory."
            )
    rows.conclude(Answer(None, notes))
    if not node_rows.any():
        raise InputError(f"{rows.where} has no row with a known cell. Give at least one.")
    found = words.finish(node_rows) if text else None
    return PlacedRows(sampler.thin(), node_rows, cluster_rows, found, text, label)
