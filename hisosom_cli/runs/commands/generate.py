"""`generate`: the paper's surfaces and hand images as files."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hisosom_cli.datasets.surfaces import surface_blocks
from hisosom_cli.io.outputs import ENDINGS, check_ending, is_hdf5, result_writer, write_npy
from hisosom_cli.io.tables import TABLE_ENDINGS, table_writer
from hisosom_cli.runs.progress import tracked


class Hands(NamedTuple):
    gestures: tuple[str, ...]  # empty for all
    views: str
    jitter: float
    shaded: bool


def write_surface(name: str, count: int, seed: int, output: Path | None) -> None:
    check_ending(output, (".npy", *ENDINGS))
    blocks: Iterator[np.ndarray] = tracked(surface_blocks(name, count, seed), "generate")
    if output and output.suffix.lower() == ".npy":
        write_npy(output, blocks, (count, 3))
        return
    with result_writer(output, () if is_hdf5(output) else "xyz") as write:
        for block in blocks:
            write({"x": block})


def write_hands(hands: Hands, count: int, seed: int, output: Path | None) -> None:
    from hisosom_cli.datasets.hands import GESTURES, check_gestures, hand_table

    check_ending(output, TABLE_ENDINGS)
    gestures = hands.gestures or GESTURES
    check_gestures(gestures, hands.jitter)
    with table_writer(output) as write:
        for gesture in tracked(gestures, "rendering", len(gestures)):
            table = hand_table(
                [gesture],
                hands.views,  # type: ignore[arg-type]
                n_samples=count,
                jitter=hands.jitter,
                shaded=hands.shaded,
                seed=seed,
            )
            write(table)
