"""The typed facts of a model, to and from the JSON in our files (docs/formats.md)."""

from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from hisosom_cli.columns.schema import Schema
from hisosom_cli.hierarchy.facts import LevelFacts
from hisosom_cli.io.artifact import Meta
from hisosom_cli.preprocess.facts import DataFacts, RowCounts


def as_json(facts: Any) -> Meta:
    """Optional facts are left out at their defaults, so that older releases can read the file."""
    if isinstance(facts, Schema):
        return facts.stored()
    written = {}
    for field in fields(facts):
        value = getattr(facts, field.name)
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if value != default:
            written[field.name] = as_json(value) if is_dataclass(value) else value
    return written


def data_facts(content: Meta) -> DataFacts:
    typed: Meta = {
        "schema": Schema(**content["schema"]),
        "rows": RowCounts(**content["rows"]),
        "dominant": tuple(content["dominant"]),
    }
    return DataFacts(**content | typed)


def level_facts(content: Meta) -> LevelFacts:
    return LevelFacts(**content)
