"""Keeps what a swap destroys, for 30 days, in a table that then expires by itself."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from loader.model.columns.names import find_field, match_key
from loader.model.columns.traits import protected_like
from loader.model.frozen import frozen
from loader.model.sql.defining import create_as
from loader.model.sql.quoting import identifier, table_name
from loader.model.sql.statements import INPUT
from loader.model.values import EXPIRY, KEPT_COPY_LABELS, Field, TableSpec
from loader.planning.modes.contract import Statement
from loader.replay.sql.row_changes import RowChange
from loader.replay.sql.row_sets import Rows
from loader.replay.swap.takeover import Takeover
from loader.replay.withheld import Withheld
from loader.replay.workspace.scratch import Queries

KEPT_FOR = timedelta(days=30)
NO_COPY = (
    "No copy of the old rows is kept, as the table's own columns do not show which of them `where` erases. "
    "Copy what you need first."
)


@frozen
class KeptCopy:
    """A table that is to keep the `rows` which a swap destroys."""

    table: TableSpec
    rows: Rows
    encryption_key: str | None

    def create(self, queries: Queries, now: datetime) -> Statement:
        """Makes the table empty, and returns the statement that fills it, which can be repeated.

        No statement can give a column its policy tags, so they are set before the table has any value.
        """
        expires = f"TIMESTAMP '{(now + KEPT_FOR).astimezone(UTC):%Y-%m-%d %H:%M:%S}+00:00'"
        options = {EXPIRY: expires, "labels": KEPT_COPY_LABELS}
        if self.encryption_key:
            options["kms_key_name"] = self.encryption_key
        queries.run(create_as(self.table, options, self.rows.where("FALSE").query, replaces=False))
        queries.fit(self.table)
        queries.restrict_rows(self.table.ref)
        return Statement(self.rows.in_place_of_all(self.table))


def rows_to_keep(takeover: Takeover, change: RowChange, withheld: Withheld) -> Rows | None:
    """Returns the rows that `change` destroys, without the rows and columns that no copy may hold.

    `withheld` knows those: the rows that today's `where` drops, and the columns that are now excluded or
    hashed. The result is None if those rows cannot be told apart, or if no column is left. Every row counts
    as destroyed if another column goes, or if the table is dropped in order to be partitioned anew.
    """
    assert takeover.table
    live, wanted = Rows.of(takeover.table), takeover.wanted.fields
    is_spared = withheld.is_spared(live.fields, wanted)
    fields = tuple(_plain(it) for it in live.fields if match_key(it.name) not in withheld.unkept_columns)
    if is_spared is None or not fields:
        return None
    takes_all = takeover.has_gap or not all(find_field(wanted, it.name) for it in fields)
    return (live if takes_all else change.going_from(live)).where(is_spared).as_columns(fields)


def copy_of(rows: Rows, takeover: Takeover) -> KeptCopy:
    """Places the copy beside the table, where the same people can read it.

    If the table may have rules that a copy cannot carry, such as row policies, it goes to the staging dataset
    instead. The table's readers have no access there.
    """
    ref = takeover.destination.beside("before", takeover.workspace)
    if takeover.extras.protections:
        ref = takeover.destination.staging(takeover.workspace, "_before")
    fields = tuple(protected_like(it, find_field(takeover.wanted.fields, it.name)) for it in rows.fields)
    return KeptCopy(TableSpec(ref, fields), rows, takeover.extras.options.get("kms_key_name"))


def purging(copy: TableSpec, wanted: Sequence[Field], withheld: Withheld) -> Iterator[str]:
    """Yields the statements that remove from an earlier kept copy what no copy may hold any longer.

    `wanted` are the table's columns after the swap. The whole copy is dropped if the rows that `where` now
    drops cannot be told apart in it, or if no column would be left.
    """
    name, is_spared = table_name(copy.ref), withheld.is_spared(copy.fields, wanted)
    unkept = [it.name for it in copy.fields if match_key(it.name) in withheld.unkept_columns]
    if is_spared is None or len(unkept) == len(copy.fields):
        yield f"DROP TABLE IF EXISTS {name}"
        return
    if withheld.may_erase:
        yield f"DELETE FROM {name} AS {INPUT} WHERE NOT {is_spared}"
    if unkept:
        yield f"ALTER TABLE {name} {', '.join(f'DROP COLUMN IF EXISTS {identifier(it)}' for it in unkept)}"


def _plain(field: Field) -> Field:
    return replace(field, default=None, mode="NULLABLE" if field.mode == "REQUIRED" else field.mode)
