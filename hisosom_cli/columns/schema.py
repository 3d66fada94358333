"""What a model remembers about the columns that it was trained on."""

from dataclasses import dataclass, field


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
