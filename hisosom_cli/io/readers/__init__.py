"""Users' files as blocks of rows. Each format's library is imported only when it is needed.

A format is a module with a function `open_table`, which `formats` chooses. It describes its file
as a `table.Table`, with the help of `arrays` or `frames`. Then `roles` chooses the columns, `match`
lines further files up with them, and `blocks` checks the rows and hands them out.
"""

from hisosom_cli.io.readers.blocks import Plan as TrainingPlan
from hisosom_cli.io.readers.cells import as_text
from hisosom_cli.io.readers.files import check_file, describe, explained
from hisosom_cli.io.readers.formats import matching_paths, shard_files, source_files
from hisosom_cli.io.readers.query import Keep, QueryPlan, plan_query
from hisosom_cli.io.readers.training import plan_training
from hisosom_cli.io.readers.types import STDIN, Block, Roles, Source

__all__ = [
    "STDIN",
    "Block",
    "Keep",
    "QueryPlan",
    "Roles",
    "Source",
    "TrainingPlan",
    "as_text",
    "check_file",
    "describe",
    "explained",
    "matching_paths",
    "plan_query",
    "plan_training",
    "shard_files",
    "source_files",
]
