"""The statements by which a table takes over the rows of a replay. Exactly one of them changes the table."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from loader.loading.destination import Destination
from loader.model.columns.traits import is_protected
from loader.model.frozen import frozen
from loader.model.service_failures import CHANGED_MEANWHILE
from loader.model.sql.defining import create_as
from loader.model.sql.quoting import string_literal, table_name
from loader.model.sql.statements import nested, select
from loader.model.values import PARTITION_EXPIRY, Row, TableExtras, TableSpec
from loader.planning.modes.contract import Plan, Statement
from loader.planning.schema.adapting import (
    describe_differences,
    has_same_columns,
    only_gains_columns,
    same_partitions,
)
from loader.planning.schema.changes import describe_field
from loader.replay.sql.row_sets import Rows


@frozen
class Takeover:
    """Chooses, among BigQuery's three ways to change a table, the one that keeps the most.

    A MERGE keeps everything about the table, but cannot change its columns or partitions. CREATE OR REPLACE
    can change the columns, and loses the table's access rules. Those of columns it keeps only by copying a
    table that has them. Other partitions need a DROP, and so leave a gap.
    """

    destination: Destination
    table: TableSpec | None
    """The table as it is, or None if it does not exist. `wanted` is the table as it is to be."""
    wanted: TableSpec
    read_extras: Callable[[], TableExtras]
    """Fetches the table's options and protections, such as row policies. It is called only if needed."""
    always_merges: bool
    """True if the command changes rows in place or not at all, and so never replaces the table."""
    workspace: str
    """The id of this run of the command, which goes into the names of its helper tables."""

    @cached_property
    def extras(self) -> TableExtras:
        return self.read_extras()

    @property
    def has_gap(self) -> bool:
        """True if the table must be dropped to get other partitions, and so is missing for some seconds."""
        return bool(
            self.table
            and not self.always_merges
            and not same_partitions(self.table.partitioning, self.wanted.partitioning)
        )

    @property
    def is_protected(self) -> bool:
        """True if some column is to have access rules, such as a policy tag."""
        return is_protected(*self.wanted.fields)

    @cached_property
    def merges(self) -> bool:
        """True if the rows are written by a MERGE, and false if the table is replaced.

        New columns alone also replace the table, unless that would lose something or a column is protected.
        """
        if self.table is None or self.always_merges:
            return True
        if self.has_gap or has_same_columns(self.table, self.wanted):
            return not self.has_gap
        # Readers then see the new columns empty for a moment, as they do in any load.
        return only_gains_columns(self.table, self.wanted) and bool(self._losses or self.is_protected)

    @property
    def fatal(self) -> list[str]:
        """The reasons to refuse that --force does not override."""
        if self.merges or not self._losses:
            return []
        return [
            f"BigQuery can only make this change by replacing {self.wanted.ref}, which would lose its "
            f"{'; '.join(self._losses)}. Make the change to the table yourself, and run this again."
        ]

    @property
    def schema_changes(self) -> list[str]:
        return describe_differences(self.destination.settings, self.table, self.wanted)

    @property
    def remarks(self) -> list[str]:
        if not self.has_gap:
            return []
        return [
            f"BigQuery cannot change a table's partitions in one step, so {self.wanted.ref} is missing for "
            "some seconds."
        ]

    @property
    def clustering_meanwhile(self) -> tuple[str, ...]:
        """The clustering for the moment of replacing, when the old and the new table must share one."""
        usable = {describe_field(it) for it in (self.table.fields if self.table else ()) if not it.collation}
        shared = {it.name for it in self.wanted.fields if describe_field(it) in usable}
        is_possible = shared.issuperset(self.wanted.clustering)
        return self.wanted.clustering if is_possible else ()

    @property
    def clustering_to_set(self) -> tuple[str, ...] | None:
        """The clustering to set after the swap. It is None to leave it as it is, and empty to remove it."""
        if self.table is None or self.always_merges or self.has_gap:
            return None
        by_then = self.table.clustering if self.merges else self.clustering_meanwhile
        return None if by_then == self.wanted.clustering else self.wanted.clustering

    @property
    def successor(self) -> TableSpec:
        """The table that is filled beside this one, if one statement cannot both make and replace it."""
        clustering = self.wanted.clustering if self.has_gap else self.clustering_meanwhile
        return replace(
            self.wanted, ref=self.destination.beside("next", self.workspace), clustering=clustering
        )

    def empty_successor(self, rows: Rows) -> str:
        """Returns the statement that creates the successor, empty and with the columns of `rows`.

        An existing successor is left alone, as another process may have filled it and be about to copy it.
        """
        nothing = rows.where("FALSE").query
        return create_as(self.successor, self.extras.options, nothing, replaces=False)

    def replacing(self, rows: Rows, look_up: Callable[[str], Row]) -> Plan:
        """Returns the plan that replaces the table with one that has `rows`.

        `look_up` runs a query now, for the checksum by which the plan notices a write by somebody else. If
        the table is protected, its successor must exist already.
        """
        new, successor = rows, self.successor
        if not (self.has_gap or self.is_protected):
            spec = replace(successor, ref=self.wanted.ref)
            return Plan(Statement(create_as(spec, self.extras.options, new.query), mutating=True))
        table, made = table_name(self.wanted.ref), table_name(successor.ref)
        if self.is_protected:
            before = [new.in_place_of_all(successor)]
        else:
            before = [create_as(successor, self.extras.options, new.query)]
        # Rows that others write while the successor is filled would be lost by the copy.
        guards = [failing_if_changed(self.table, look_up)] if self.table else []
        write = ";\n".join((*guards, f"CREATE OR REPLACE TABLE {table} COPY {made}"))
        if self.has_gap:
            before += guards  # The write may have to be repeated when the table is already gone.
            # Both statements are one job, so that no crash of the loader can leave the table dropped.
            write = f"DROP TABLE IF EXISTS {table};\nCREATE TABLE {table} COPY {made}"
        return Plan(
            Statement(write, mutating=True),
            before=tuple(map(Statement, before)),
            after=(Statement(f"DROP TABLE IF EXISTS {made}"),),
        )

    @property
    def _losses(self) -> tuple[str, ...]:
        """What the table would lose by being replaced, in words for a message."""
        partitioning = self.wanted.partitioning
        by_ingestion = ("partitions by ingestion time",) if partitioning and not partitioning.column else ()
        # BigQuery refuses an expiry without partitions by time. By another column, it deletes other rows.
        before = self.table.partitioning if self.table else None
        by_same_column = (
            before and partitioning and same_partitions(before, replace(partitioning, unit=before.unit))
        )
        expiry = (
            ("partition expiry",) if PARTITION_EXPIRY in self.extras.options and not by_same_column else ()
        )
        return (*self.extras.protections, *by_ingestion, *expiry)


def failing_if_changed(table: TableSpec, look_up: Callable[[str], Row]) -> str:
    """Returns a query that fails unless the table still has the rows that it has now.

    `look_up` runs a query and returns its one row. It is called at once, for the present checksum.
    """
    rows = Rows.of(table)
    text = rows.text(it.name for it in rows.fields)
    number = f"CAST(CONCAT('0x', SUBSTR(TO_HEX(MD5({text})), 1, 15)) AS INT64)"
    checksum = (
        f"CONCAT(CAST(COUNT(*) AS STRING), ' ', CAST(IFNULL(SUM(CAST({number} AS NUMERIC)), 0) AS STRING))"
    )
    query = select({"checksum": checksum}, rows.source)
    now = string_literal(look_up(query)["checksum"])
    return f"SELECT IF(checksum = {now}, 0, ERROR({string_literal(CHANGED_MEANWHILE)})) FROM {nested(query)}"
