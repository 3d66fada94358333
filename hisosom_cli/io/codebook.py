"""The root map as a SOM_PAK codebook."""

from pathlib import Path

import numpy as np

from hisosom_cli.io.atomic import replacing
from hisosom_cli.isosom.lattice import Lattice, cells_of, positions
from hisosom_cli.model import Model
from hisosom_cli.neighbors.nearest import bmus, prepare

FILLER = "(copy)"


def _word(text: str) -> str:
    return "_".join(text.split())


def write_codebook(path: Path, model: Model) -> None:
    """The format has no holes, so an empty cell repeats its nearest node under the label (copy)."""
    z, hexagonal = model.tree.level(1).z.astype(np.float64), model.levels[0].hexagonal
    height, width = (int(axis.max()) + 1 for axis in cells_of(z, hexagonal))
    grid = Lattice(height, width, hexagonal, np.arange(height * width))
    node, apart = bmus(prepare(positions(grid)), z)
    labels = np.where(apart < 0.01, model.describe(node).label_text, FILLER)
    names = model.schema.names
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as stream:
        stream.write(f"{len(names)} {'hexa' if hexagonal else 'rect'} {width} {height} gaussian\n")
        stream.write(f"#n {' '.join(map(_word, names))}\n")
        for vector, label in zip(model.describe(node).x.tolist(), labels, strict=True):
            stream.write(" ".join([*map(repr, vector), _word(label)]).rstrip() + "\n")
