"""Defines the figures that a page shows of one table's past deliveries. `queries.py` fills them in."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import NamedTuple

from loader.model.values import Row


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


@dataclass
class TableHistory:
    """One table's history. Each list holds the result of the query of the same name in `queries.py`."""

    days: dict[date, Tally] = field(default_factory=dict)
    """The tally of each day of `as_of`, in UTC."""
    cost: Cost = field(default_factory=Cost)
    latest: list[Row] = field(default_factory=list)
    checks: list[Row] = field(default_factory=list)
    schema_changes: list[Row] = field(default_factory=list)
    bad_rows: list[Row] = field(default_factory=list)

    @cached_property
    def tally(self) -> Tally:
        return Tally(*map(sum, zip(*self.days.values(), strict=True)))
