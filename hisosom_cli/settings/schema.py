"""Every setting, with its default. docs/config.md explains them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from hisosom_cli.settings.dask import Dask
from hisosom_cli.settings.fields import (
    Auto,
    Column,
    Count,
    GridShape,
    NumberOrText,
    Positive,
    Scale,
    Section,
    Seed,
    Several,
    Word,
    WordOrNone,
)

PREVIOUS = "previous"  # as train.start: the run folder's own model
Transform = Literal["auto", "none", "log1p", "arcsinh"]
Surface = Literal["roll_a", "roll_b", "roll_c", "open_box", "fish_bowl"]


class Generate(Section):
    name: Word[Surface]
    n_samples: Count = 10_000
    seed: Seed = 0


class Group(Section):
    columns: Annotated[Several[Column], Field(min_length=1)]
    scale: Word[Literal["auto", "none", "standard", "whiten"]] | None = None  # None: as data.scale
    weight: Annotated[float, Field(ge=1e-12, le=1e12)] = 1.0
    transform: Word[Transform] | None = None  # None: as data.transform
    cofactor: Positive | None = None


class Data(Section):
    path: Several[str] = ()
    generate: Generate | None = None
    key: Several[str] = ()
    header: Auto | bool = "auto"
    skip: Several[Column] = ()  # lines from 1, and ranges such as 3-10
    transpose: bool = False
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    columns: Several[Column] = ()
    exclude: Several[Column] = ()
    label: Column | None = "auto"
    id: Column | None = "auto"
    weight: Column | None = None
    missing: Auto | Several[NumberOrText] = "auto"
    categorical: Auto | Several[Column] = "auto"
    compensate: bool = False
    latitude_weight: bool = False
    transform: WordOrNone[Transform] = "auto"
    cofactor: Positive = 5.0
    metric: Word[Literal["euclidean", "cosine"]] = "euclidean"
    reduce: Auto | Count | None = "auto"
    scale: Scale = "auto"
    groups: dict[str, Group] = Field(default_factory=dict)
    holdout: Auto | Annotated[float, Field(ge=0, lt=1)] = "auto"
    image_shape: Several[Count] = ()

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and self.generate:
            raise ValueError("has both path and generate. Keep one")
        return self


class Graph(Section):
    n_neighbors: Count = 10
    max_samples: Auto | Count = "auto"


class Embed(Section):
    method: WordOrNone[Literal["isomap", "none"]] = "isomap"
    dim: Auto | Count = "auto"
    landmarks: Word[Literal["auto", "all"]] | Annotated[Count, Field(ge=2)] = "auto"


class MapTraining(Section):
    """How one map is trained, at any level."""

    algorithm: Word[Literal["batch", "online", "ghsom"]] = "batch"
    lattice: Word[Literal["hex", "rect"]] = "hex"
    epochs: Auto | Count = "auto"
    radius: Auto | Annotated[float, Field(ge=0.05, le=1000)] = "auto"
    inverse: Word[Literal["lli", "nearest"]] = "lli"
    lli_neighbors: Annotated[Count, Field(le=1000)] = 12
    polish: bool = True
    rows_per_node: Auto | Count = "auto"
    tau1: Annotated[float, Field(gt=0, le=1)] = 0.3
    tau2: Annotated[float, Field(ge=0, le=1)] = 0.03


class Train(MapTraining):
    nodes: Auto | Count = "auto"
    shape: GridShape | None = None
    start: str | None = None  # a model file or run folder, or `previous`

    @model_validator(mode="after")
    def _shape_fits(self) -> Self:
        if self.shape and self.algorithm == "ghsom":
            raise ValueError("has a shape, but a GHSOM chooses its own. Remove one")
        return self


class Refine(Section):
    nodes: Auto | Several[Auto | Count] = "auto"
    budget: Several[Count | None] = ()
    target_snr: Annotated[float, Field(ge=-300, le=300)] | None = None
    target_mqe: Positive | None = None
    min_samples: Auto | Count = "auto"
    # Only the keys that were given count; the rest are inherited from the root's sections.
    graph: Graph = Field(default_factory=Graph)
    embed: Embed = Field(default_factory=Embed)
    train: MapTraining = Field(default_factory=MapTraining)

    @model_validator(mode="after")
    def _budgets_have_levels(self) -> Self:
        if self.nodes != "auto" and len(self.budget) > len(self.nodes):
            raise ValueError("has more entries in budget than in nodes. Give each level one")
        return self

    @property
    def last_level(self) -> int | None:
        """None where only the stop rule ends the hierarchy."""
        if self.nodes == "auto":
            return 1 + len(self.budget) if self.budget else None
        return 1 + len(self.nodes)


class Cluster(Section):
    k: Auto | Count | None = None
    method: Word[
        Literal["auto", "leiden", "kmeans", "ward", "graph", "average", "complete", "single"]
    ] = "auto"


class Settings(Section):
    run_dir: str | None = None
    seed: Seed = 0
    data: Data = Field(default_factory=Data)
    graph: Graph = Field(default_factory=Graph)
    embed: Embed = Field(default_factory=Embed)
    train: Train = Field(default_factory=Train)
    refine: Refine = Field(default_factory=Refine)
    cluster: Cluster = Field(default_factory=Cluster)
    dask: Dask = Field(default_factory=Dask)

    def below_root(self) -> tuple[Graph, Embed, MapTraining]:
        """Return the sections as child maps see them."""
        graph, embed, train = (
            getattr(self, name).model_copy(update=self._overrides(name)) for name in INHERITED
        )
        return graph, embed, train

    def _overrides(self, name: str) -> dict[str, Any]:
        return getattr(self.refine, name).model_dump(exclude_unset=True)

    def plain(self) -> dict[str, Any]:
        """Return a complete config that gives these settings again, wherever it is kept."""
        tree = self.model_dump(mode="json", exclude={"run_dir"})
        tree["refine"] |= {name: self._overrides(name) for name in INHERITED}
        return tree

    def given(self) -> dict[str, Any]:
        """Return a config of only the keys that the user gave."""
        return self.model_dump(mode="json", exclude={"run_dir"}, exclude_unset=True)

    def recorded(self) -> dict[str, Any]:
        """Return the settings as artifacts keep them. Where tasks ran is no part of a result."""
        return {key: value for key, value in self.plain().items() if key != "dask"}


INHERITED = ("graph", "embed", "train")
