"""Copies a table, by a clone where that is possible, as a clone is free and a query is billed."""

from collections.abc import Callable
from dataclasses import replace

from loader.loading.jobs import JobFailed
from loader.loading.lookup_tables import held_as_hidden
from loader.model.errors import ServiceError
from loader.model.ports import Warehouse
from loader.model.service_failures import Kind, kind_of
from loader.model.sql.defining import create_as
from loader.model.sql.quoting import table_name
from loader.model.sql.statements import TARGET, columns, select
from loader.model.values import TableRef, TableSpec
from loader.planning.modes.target import any_partition

Run = Callable[[str], object]
"""Runs one SQL statement, and waits for it."""


def copy_table(source: TableSpec, copy: TableRef, run: Run, *, replaces: bool) -> None:
    """Makes a copy on which to try a write. Without `replaces`, an existing copy is kept."""
    if not _clone(source.ref, copy, run, replaces=replaces):
        # CREATE TABLE AS cannot partition by ingestion time.
        partitioning = source.partitioning if source.partitioning and source.partitioning.column else None
        spec = replace(source, ref=copy, partitioning=partitioning)
        run(create_as(spec, {}, _all_rows(source), replaces=replaces))


def copy_all_rows(warehouse: Warehouse, source: TableSpec, copy: TableRef, run: Run) -> None:
    """Makes a copy that has every row, unless it exists. A clone would leave out the streaming buffer.

    A copy that a query makes has no partitions, as one query may fill only 4,000 of them.
    """
    info = warehouse.table(source.ref)
    if not (info and info.streaming_buffer) and _clone(source.ref, copy, run, replaces=False):
        return
    if warehouse.hides_data(source.ref, [field.name for field in source.fields]):
        raise held_as_hidden(f"The loader must copy all of {source.ref}")
    run(create_as(TableSpec(copy, source.fields), {}, _all_rows(source), replaces=False))


def _clone(source: TableRef, copy: TableRef, run: Run, *, replaces: bool) -> bool:
    """Clones the table, and returns False if BigQuery refuses.

    BigQuery cannot clone an Iceberg table, a table that has had fine-grained DML, or the third clone in a
    chain. A clone also takes the table's row policies, which the role Data Editor may not create.
    """
    verb = "CREATE OR REPLACE TABLE" if replaces else "CREATE TABLE IF NOT EXISTS"
    try:
        run(f"{verb} {table_name(copy)} CLONE {table_name(source)}")
    except (JobFailed, ServiceError) as refusal:
        if kind_of(refusal.failure) is not Kind.DATA and refusal.failure.reason != "accessDenied":
            raise
        return False
    return True


def _all_rows(table: TableSpec) -> str:
    values = columns(TARGET, (field.name for field in table.fields))
    return select(values, f"{table_name(table.ref)} AS {TARGET}", any_partition(table))
