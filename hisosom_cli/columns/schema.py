"""What a model remembers about the columns that it was trained on."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any


@dataclass(frozen=True)
class Schema:
    """The columns of a training file. It is kept in the model, as JSON."""

    names: list[str]  # the columns trained on, in the order of `x`
    file_names: list[str]  # every column of the file; positions count these
    named: bool  # false where the file has no names and we made them up
    label: str | None = None
    id: str | None = None
    weight: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # name -> reason
    image_shape: list[int] | None = None  # where each row is a flattened image

    categorical: list[str] = field(default_factory=list)  # those of `names` that are categories
    sparse: bool = False  # blocks hold a SciPy CSR array
    aliases: dict[str, str] = field(default_factory=dict)  # other name -> name
    column_weights: list[float] | None = None  # a factor for each of `names`
    pixels: list[int] | None = None  # each column's flat place in the image, if some are left out
    geo: dict[str, Any] | None = None  # lat, lon, units and variable of a gridded field

    # How the training file wrote its cells. Queries are held to the same reading.
    decimal: str | None = None  # the decimal mark, if it was set or is a comma
    units: dict[str, str] = field(default_factory=dict)  # name -> unit, such as kg
    na_is_category: list[str] = field(default_factory=list)  # columns of codes like EU and NA
    first_index: int | None = None  # of a libsvm file
    # What a field measures and where: its quantity, unit, level and coordinates.
    axes: dict[str, Any] = field(default_factory=dict)
    fluorescence: list[str] = field(default_factory=list)  # those of `file_names` that are
    why_categorical: dict[str, str] = field(default_factory=dict)  # name -> why `auto` chose it

    @cached_property
    def is_plain(self) -> bool:
        """Whether the columns that were trained on are dense numbers, in the file's order."""
        trained = set(self.names)
        in_order = self.names == [name for name in self.file_names if name in trained]
        return in_order and not (self.categorical or self.sparse)
