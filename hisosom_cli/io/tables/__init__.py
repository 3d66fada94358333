"""Write result tables, a block at a time: CSV, TSV, Parquet, or plain text on standard output."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from hisosom_cli.errors import InputError
from hisosom_cli.io.atomic import replacing
from hisosom_cli.io.tables.base import Columns, TableWriter
from hisosom_cli.io.tables.printed import Printer

__all__ = ["TABLE_ENDINGS", "Columns", "TableWriter", "join_tables", "table_writer"]

TABLE_ENDINGS = (".csv", ".tsv", ".parquet", ".csv.gz", ".tsv.gz")


@contextmanager
def table_writer(
    path: Path | None, metadata: Mapping[str, object] | None = None
) -> Iterator[TableWriter]:
    """Yield `write(columns)`, to be called with the same names each time.

    The file appears only if the block ends without an error. Only Parquet holds `metadata`.
    """
    if path is None:
        yield Printer()
        return
    name = path.name.lower()
    if not name.endswith(TABLE_ENDINGS):
        raise InputError(f"{path}: a table's name must end in one of {', '.join(TABLE_ENDINGS)}.")
    with replacing(path) as partial, partial.open("wb") as stream:
        if name.endswith(".parquet"):
            from hisosom_cli.io.tables.parquet import ParquetWriter

            writer: TableWriter = ParquetWriter(stream, metadata or {})
        else:
            from hisosom_cli.io.tables.delimited import DelimitedWriter

            delimiter = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            writer = DelimitedWriter(stream, delimiter, gzipped=name.endswith(".gz"))
        try:
            yield writer
        finally:
            writer.close()


def join_tables(parts: Sequence[Path], path: Path) -> None:
    """Put end to end the tables that `table_writer` made, with the same columns and ending."""
    with replacing(path) as partial, partial.open("wb") as stream:
        if path.suffix.lower() == ".parquet":
            from hisosom_cli.io.tables import parquet

            parquet.join(parts, stream)
        else:
            from hisosom_cli.io.tables import delimited

            delimited.join(parts, stream, gzipped=path.suffix.lower() == ".gz")
