"""The staged rows of the simulation's files, as its checks see them."""

import re
from datetime import timedelta
from typing import NamedTuple

from loader.model.columns.staged import CREATED, DELIVERY, FILE, LINE, NAME
from tests.simulation.cloud.scheduler import START

COMPUTED = "_computed"
"""Ends the name of the table that holds a batch's computed values."""
_NAMES = (NAME.name, FILE.name, LINE.name, "id", "qty", "src")
_START_MICROSECONDS = int(START.timestamp()) * 10**6
_NUMBERS = re.compile(rf"(?:WHERE|AND) \(*\w+\.`{DELIVERY.name}` IN \(([\d, ]+)\)")


class StagedRow(NamedTuple):
    """Sorts by position. The first two fields identify the delivery."""

    created: object
    delivery: str
    file: str
    line: int
    id: int
    qty: int
    src: int


class _NumberedRow(StagedRow):
    """Also has the `number` of its delivery in the batch, which no comparison sees."""


def named_rows(sql, rows):
    """Those of the deliveries that a statement names, or all if it names none."""
    lists = [set(map(int, found.split(","))) for found in _NUMBERS.findall(sql)]
    return [row for row in rows if all(row.number in it for it in lists)] if lists else rows


def applied_rows(sql, rows):
    """A write of the newest snapshot also stands for those before it in its batch."""
    named = named_rows(sql, rows)
    return rows if named is rows else [row for row in rows if row.number <= max(it.number for it in named)]


def staged_rows(table):
    if not set(_NAMES) <= set(table.column_names):
        return []
    # Arrow is slow to make a datetime with a zone.
    ticks = [value.value for value in table.column(CREATED.name)]
    created = [START + timedelta(microseconds=tick - _START_MICROSECONDS) for tick in ticks]
    *others, sources = (table.column(name).to_pylist() for name in _NAMES)
    rows = list(map(_NumberedRow, created, *others, map(int, sources)))  # A migration may change its type.
    for row, number in zip(rows, table.column(DELIVERY.name).to_pylist(), strict=True):
        row.number = number
    return rows
