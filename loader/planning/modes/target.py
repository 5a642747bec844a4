"""Writes the FROM clauses that read the target table.

A table may demand a partition filter in every query, which is added here. And a look-up runs before the table
gains the batch's new columns, so it reads those as NULL.
"""

from collections.abc import Iterable

from loader.model.sql.converting import member_of
from loader.model.sql.quoting import table_name
from loader.model.sql.statements import TARGET, column, columns, select, select_all, subquery
from loader.model.values import TableSpec
from loader.planning.modes.contract import BatchContext


def any_partition(table: TableSpec, alias: str = TARGET) -> list[str]:
    """Returns a condition that satisfies `require_partition_filter` and still reads every partition."""
    partitioning = table.partitioning
    if not (partitioning and partitioning.require_filter):
        return []
    value = column(alias, partitioning.column) if partitioning.column else f"{alias}._PARTITIONTIME"
    return [f"({value} IS NULL OR {value} IS NOT NULL)"]


def target_in_write(context: BatchContext, where: Iterable[str]) -> str:
    """Returns the target for the FROM clause of a write. `where` must include a partition filter."""
    rows = select_all(f"{table_name(context.target.ref)} AS {TARGET}", where, alias=TARGET)
    return subquery(rows, TARGET)


def target_in_lookup(context: BatchContext, existing: TableSpec, where: Iterable[str] = ()) -> str:
    """Returns the target for the FROM clause of a look-up, with the columns that it is about to have."""
    in_table = {field.name: (field,) for field in existing.fields}
    values = {f.name: member_of(TARGET, in_table.get(f.name, ()), f) for f in context.target.fields}
    if values == columns(TARGET, values):
        return target_in_write(context, [*any_partition(existing), *where])
    rows = select(values, f"{table_name(existing.ref)} AS {TARGET}", any_partition(existing))
    return subquery(select_all(subquery(rows, TARGET), where, alias=TARGET), TARGET)
