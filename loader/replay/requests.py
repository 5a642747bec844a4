"""The requests that change a table's past (undo, erase, migrate and rebuild), and their results."""

from collections.abc import Mapping
from dataclasses import field
from datetime import datetime
from typing import Literal

from loader.model.frozen import frozen
from loader.model.values import Counts, SourceFile, TableRef
from loader.state.protocol.actions import Stop
from loader.state.protocol.deliveries import Entry, Receipt


@frozen
class Undo:
    """Takes these uploads back. A correction and a retry are undos with an `arriving` upload."""

    uploads: tuple[SourceFile, ...]
    arriving: Entry | None = None
    """An upload that is loaded in their place, in the same step."""
    force: bool = False
    if_harmless: bool = False
    """If true, `arriving` is only added, and is held unless that gives the same table as replacing would."""
    name = "undo"


@frozen
class Erase:
    """Removes some rows from the table and its past, and keeps them out of later loads."""

    values: Mapping[str, str] = field(repr=False)
    """Maps each column to the value that the rows to erase have in it."""
    force: bool = False
    name = "erase"
    files = ()


@frozen
class Migrate:
    """Applies today's config to the rows that are loaded."""

    force: bool = False
    from_now: bool = False
    """If true, today's config is accepted for later files, and no row is changed."""
    name = "migrate"
    files = ()


@frozen
class Rebuild:
    """Makes the table what these files give."""

    files: tuple[SourceFile, ...]
    known: tuple[str, ...]
    """The keys of the receipts from just before `files` were listed. Deliveries that end later are kept."""
    listed_at: datetime
    """When `files` were listed. A sweep still looks for the files that came later."""
    force: bool = False
    name = "rebuild"


Request = Undo | Erase | Migrate | Rebuild


ShownRow = dict[str, str | None]
"""A row's values as text, without those of private and protected columns."""
_MOST_COLUMNS, _LONGEST_VALUE = 8, 40


def row_text(row: ShownRow, *more: str) -> str:
    """Returns a shortened row for a message, as in `id=7, name=Ada`. `more` are further items to list."""
    values = [*(f"{name}={value_text(value)}" for name, value in row.items()), *more]
    return ", ".join(values[:_MOST_COLUMNS]) + (", ..." if len(values) > _MOST_COLUMNS else "")


def value_text(value: str | None) -> str:
    if value is None:
        return "NULL"
    return f"{value[:_LONGEST_VALUE]}..." if len(value) > _LONGEST_VALUE else value or "''"


@frozen
class Examples:
    """A few of the rows that a request would change."""

    added: tuple[ShownRow, ...] = ()
    changed: tuple[tuple[ShownRow, ShownRow], ...] = ()
    """Pairs of a row as it is, and as it would be."""
    removed: tuple[ShownRow, ...] = ()
    key: tuple[str, ...] = ()
    """The columns that say which row a changed one is."""


@frozen
class Change:
    """What a request would do to the table."""

    rows: Counts = field(default_factory=Counts)
    """How many rows are added, changed and removed."""
    schema: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    files_read: int = 0
    has_gap: bool = False
    """True if BigQuery cannot make the change in one step, so the table is missing for some seconds."""
    examples: Examples = field(default_factory=Examples)
    kept: TableRef | None = None
    """The table that keeps what the change destroys."""


@frozen
class Restated:
    """The result of a request: its change, and whether that was made, refused or interrupted."""

    state: Literal["done", "proposed", "refused", "stopped"]
    """How far the request got.

    "proposed" awaits a commit, and "done" also covers a request with nothing to do. A "stopped" request has
    to wait for the reason in `stop`. It goes on when it is asked for again, or by itself if `is_committed`.
    """
    change: Change | None = None
    objections: tuple[str, ...] = ()
    stop: Stop | None = None
    is_committed: bool = False
    """True once the swap is in the table's head, so that whoever drains the table next finishes it."""
    receipts: tuple[Receipt, ...] = ()
    may_force: bool = False
    """True if --force overrides all the reasons for the refusal."""
