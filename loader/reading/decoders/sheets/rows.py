"""Defines the messages that pass between the workbook reader and its decoder."""

from typing import Any, NamedTuple

from loader.reading import limits

Row = tuple[int, list[Any]]
"""A row's number in its sheet, and its cells. An empty row has none."""


class SheetSearch(NamedTuple):
    """Says which sheet to read: the one with this name or, with none, one whose top has known columns."""

    name: str | None
    known_columns: frozenset[str]
    header_within: int
    """A header is among this many rows that are not empty."""


class Sheet(NamedTuple):
    name: str
    filled_sheets: int
    """How many sheets were seen to hold rows."""
    margin: int
    """The empty columns to the left of its rows."""


class SheetRows(NamedTuple):
    rows: list[Row]
    size: int


def row_size(row: Row) -> int:
    return limits.VALUE_BYTES * (len(row[1]) + 1) + sum([len(it) for it in row[1] if type(it) is str])
