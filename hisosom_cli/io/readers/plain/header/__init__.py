"""Tell the top of a table apart: titles, the header, a line of units, the first row."""

from hisosom_cli.io.readers.plain.header.top import TOP_ROWS, Top, find_top, mark_index

__all__ = ["TOP_ROWS", "Top", "find_top", "mark_index"]
