"""The kinds of value in a config. YAML's scalars arrive as text and take these types."""

import re
from decimal import Decimal, DecimalException
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import PydanticCustomError

T = TypeVar("T")
LARGEST = 1 << 53


def _whole(value: Any) -> Any:
    """Let 1e6 be a whole number."""
    try:
        number = Decimal(value) if isinstance(value, str) else None
        return int(number) if number and abs(number) <= LARGEST and number % 1 == 0 else value
    except DecimalException:
        return value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return () if value is None else value if isinstance(value, list | tuple) else [value]


def _none_as_word(value: Any) -> Any:
    return "none" if value is None else _lower(value)


def _grid(value: Any) -> Any:
    """Let 3x4 be 3 rows and 4 columns."""
    found = (
        re.fullmatch(r"\s*(\d+)\s*[xX\u00d7*,]\s*(\d+)\s*", value)
        if isinstance(value, str)
        else None
    )
    if not (found or (isinstance(value, list | tuple) and len(value) == 2)):
        raise PydanticCustomError("grid", "Input should be rows x columns, such as 3x4")
    return found.groups() if found else value


Word = Annotated[T, BeforeValidator(_lower)]
WordOrNone = Annotated[T, BeforeValidator(_none_as_word)]
Several = Annotated[tuple[T, ...], BeforeValidator(_listed)]  # one item needs no brackets
Auto = Word[Literal["auto"]]
Count = Annotated[int, Field(ge=1, le=LARGEST), BeforeValidator(_whole)]
Seed = Annotated[int, Field(ge=0, le=LARGEST), BeforeValidator(_whole)]
GridShape = Annotated[tuple[Count, Count], BeforeValidator(_grid)]
Positive = Annotated[float, Field(gt=0)]
Column = str | int
NumberOrText = Annotated[float | str, Field(union_mode="left_to_right")]
Scale = WordOrNone[Literal["auto", "none", "standard", "whiten"]]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
