"""Defines the figures that a page shows of one table's past deliveries. `queries.py` fills them in."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from typing import NamedTuple


class Tally(NamedTuple):
    """Counts deliveries by their latest outcome, and the rows of those that loaded."""

    loaded: int = 0
    warned: int = 0
    """The number of loaded deliveries that failed a check or had bad rows."""
    rejected: int = 0
    held: int = 0
    left_out: int = 0
    """The number of deliveries that were skipped or undone."""
    rows: int = 0

    @property
    def deliveries(self) -> int:
        return self.loaded + self.rejected + self.held + self.left_out


class Cost(NamedTuple):
    batches: int = 0
    bytes_billed: int = 0
    file_bytes: int = 0
    inserted: int = 0
    updated: int = 0
    deleted: int = 0


class Delivery(NamedTuple):
    file: str
    state: str
    code: str | None
    finished: datetime
    rows: int
    bad_rows: int


class CheckRecord(NamedTuple):
    failures: int
    last: datetime


class SchemaChange(NamedTuple):
    time: datetime
    text: str


class BadRowKind(NamedTuple):
    column: str | None
    reason: str
    rows: int


@dataclass
class TableHistory:
    """One table's history. Each list starts with the latest, or the most common."""

    days: dict[date, Tally] = field(default_factory=dict)
    """The tally of each day of `as_of`, in UTC."""
    cost: Cost = field(default_factory=Cost)
    latest: list[Delivery] = field(default_factory=list)
    checks: dict[str, CheckRecord] = field(default_factory=dict)
    schema_changes: list[SchemaChange] = field(default_factory=list)
    bad_rows: list[BadRowKind] = field(default_factory=list)
    totals: Counter[str] = field(default_factory=Counter)
    """How long `schema_changes` and `bad_rows` would be if they were not cut short, by those names."""

    @cached_property
    def tally(self) -> Tally:
        return Tally(*map(sum, zip(*self.days.values(), strict=True)))
