"""The root map as a SOM_PAK codebook."""

from pathlib import Path

import numpy as np

from hisosom_cli.io.atomic import replacing
from hisosom_cli.io.model_file import Model
from hisosom_cli.isosom.lattice import HEX_PITCH
from hisosom_cli.neighbors.nearest import bmus, tile

FILLER = "(copy)"


def _word(text: str) -> str:
    return "_".join(text.split())


def write_codebook(path: Path, model: Model) -> None:
    """The format has no holes, so an empty cell repeats its nearest node under the label (copy)."""
    z, hexagonal = model.tree.level(1).z.astype(np.float64), model.hexagonal(1)
    shift, pitch = (0.5, HEX_PITCH) if hexagonal else (0.0, 1.0)
    taken = np.round(z[:, 1] / pitch)
    height, width = int(taken.max()) + 1, int(np.round(z[:, 0] - shift * (taken % 2)).max()) + 1
    row, column = np.divmod(np.arange(height * width), width)
    node, apart = bmus(tile(np.column_stack([column + shift * (row % 2), row * pitch])), z)
    labels = np.where(apart < 0.01, model.label_names(node), FILLER)
    names = model.schema.names
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as stream:
        stream.write(f"{len(names)} {'hexa' if hexagonal else 'rect'} {width} {height} gaussian\n")
        stream.write(f"#n {' '.join(map(_word, names))}\n")
        for vector, label in zip(model.vectors(node).tolist(), labels, strict=True):
            stream.write(" ".join([*map(repr, vector), _word(label)]).rstrip() + "\n")
