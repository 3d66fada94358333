"""What is recorded about the embedding and each level, beside their arrays."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

import numpy as np


class Anchors(NamedTuple):
    """The root's sample in both spaces, for LLI between them. These are training rows."""

    x: np.ndarray
    y: np.ndarray
    row: np.ndarray  # their source numbers


@dataclass(frozen=True)
class EmbeddingFacts:
    method: str  # isomap or none
    dim: int
    landmarks: int
    eigenvalues: list[float]
    residual_variance: list[float]


class StartFacts(TypedDict):
    """How a root that went on from an earlier model differs from it."""

    model: int  # the earlier model's id
    embedding: int | None  # its embedding's; None if that was made anew
    moved: float  # the nodes' mean move, in units of the quantization error
    changed_node: float  # the share of the rows
    changed_cluster: float | None  # only the model has it, since clusters need every level
    cluster_settings: dict[str, Any] | None  # of the earlier model, if that has clusters
    settled: list[list[float]]  # each node's share of the weight, and its noise, when it last moved


@dataclass(frozen=True)
class LevelFacts:
    level: int
    nodes: int
    dim: int  # the most axes that one of its maps uses
    maps: int
    routed_snr_db: float | None
    embedded: bool
    hexagonal: bool
    lli_neighbors: int
    spread: float | None = None  # at the root: the rows' mean distance from their centre
    bridges: int | None = None  # below it: the edges added to connect the patches' graphs
    start: StartFacts | None = None


def snr_db(signal: float, noise: float) -> float | None:
    """Eq. 4; None where it is not a finite number."""
    return float(10 * np.log10(signal / noise)) if signal > 0 and noise > 0 else None
