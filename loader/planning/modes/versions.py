"""Writes the scd2 MERGE for the usual case, in which each key's change is newer than all its history.

If the change differs from the key's open version, that version is closed at the change's time and a new one
begins. `Versions` holds what this shares with `splice.py`, which handles late changes.
"""

from collections.abc import Sequence
from functools import cached_property

from loader.model.frozen import frozen
from loader.model.sql import statements as sql
from loader.model.sql.comparing import differs
from loader.model.sql.quoting import cast
from loader.model.sql.statements import INPUT, TARGET, column, columns, select, select_all, subquery
from loader.planning.modes.incoming import DELETED, IS_DELETE, Incoming
from loader.planning.modes.target import target_in_write
from loader.planning.modes.version_bounds import OLD, TIME, Bounds

CHANGES = "_changes"
"""The step that holds the rows to apply, each with its time."""


@frozen
class Versions:
    """The incoming rows and the stored versions that one scd2 statement works on."""

    incoming: Incoming
    bounds: Bounds
    partitions: Sequence[str]
    """Conditions that limit the statement to the partitions which it can touch."""

    @cached_property
    def overwritten(self) -> list[str]:
        """The columns whose change updates the open version in place."""
        key = self.incoming.key.column_names
        return [name for name in self.incoming.values if self.bounds.overwrites(name) and name not in key]

    @cached_property
    def tracked(self) -> list[str]:
        """The columns whose change makes a version."""
        incoming = self.incoming
        untracked = {*incoming.key.column_names, *(p.source.name for p in incoming.order), *self.overwritten}
        return [name for name in incoming.values if name not in untracked]

    def stored(self, condition: str) -> str:
        """Returns a FROM item for the stored versions that meet the condition."""
        return target_in_write(self.incoming.context, [*self.partitions, condition])

    def merge(self, steps: sql.Steps, rows: str, clauses: list[str], end: str) -> str:
        """Returns the MERGE whose source is the query `rows`, with the WITH clause `steps`.

        A source row's column `OLD` has the start of the stored version that it is about, and `clauses` say
        what becomes of that version. A row that matches none is inserted as a version that ends at `end`.
        """
        incoming, bounds = self.incoming, self.bounds
        same_start = f"{bounds.stored_start} = {column(INPUT, OLD)}"
        on = [*incoming.key.finds(TARGET, INPUT), same_start, *self.partitions]
        values = incoming.inserted() | bounds.new_version(column(INPUT, TIME), end)
        clauses = [*clauses, sql.when("NOT MATCHED", [], sql.insert(values))]
        return sql.merge(incoming.context.target.ref, sql.with_steps(steps, rows), on, clauses)


def extend(versions: Versions, steps: sql.Steps) -> str:
    """Returns the MERGE for a batch with one change per key, which is later than all of the key's history.

    A change may both end the open version and insert a new one, so it is sent as two source rows.
    """
    incoming, bounds, key = versions.incoming, versions.bounds, versions.incoming.key
    deleted, had_one = IS_DELETE, f"{bounds.stored_start} IS NOT NULL"
    values = {name: incoming.value_over(name, column(TARGET, name), had_one) for name in incoming.values}

    def changed(names: Sequence[str]) -> str:
        return sql.any_of(differs(values[n], column(TARGET, n), incoming.values[n].field) for n in names)

    verdicts = {
        "_loader_begun": bounds.stored_start,
        "_loader_ends": f"({deleted} OR {changed(versions.tracked)})",
        "_loader_edits": changed(versions.overwritten),
    }
    begun, ends, edits = columns(INPUT, verdicts).values()
    open_version = f"{versions.stored(bounds.is_open)} ON {sql.all_of(key.finds(TARGET, INPUT))}"
    compared = select(
        values | columns(INPUT, (*key.names, TIME, DELETED)) | verdicts,
        f"{CHANGES} AS {INPUT}\nLEFT JOIN {open_version}",
    )
    about_old = f"{begun} IS NOT NULL AND ({ends} OR {edits})"
    about_new = f"NOT {deleted} AND ({begun} IS NULL OR {ends})"
    rows = select_all(
        f"{subquery(compared)} CROSS JOIN UNNEST([TRUE, FALSE]) AS _loader_about_old",
        [f"IF(_loader_about_old, {about_old}, {about_new})"],
        plus={OLD: f"IF(_loader_about_old, {begun}, NULL)"},
    )
    clauses = [sql.when("MATCHED", [ends], sql.update(bounds.ending(column(INPUT, TIME))))]
    if versions.overwritten:
        clauses.append(sql.when("MATCHED", [], sql.update(columns(INPUT, versions.overwritten))))
    return versions.merge(steps, rows, clauses, cast("NULL", bounds.start))
