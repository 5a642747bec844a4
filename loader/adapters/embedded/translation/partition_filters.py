"""Finds a statement's conditions on a table's partitions, to estimate its cost as BigQuery would.

As in BigQuery, a statement with no such condition is refused if the table requires one. A table that is
partitioned by ingestion time is exempt, as its rows have no such time here.
"""

from collections.abc import Iterator

from sqlglot import exp

from loader.adapters.embedded.translation.expressions import rewrite_expressions
from loader.adapters.embedded.translation.nodes import duck_sql
from loader.model.errors import ServiceError
from loader.model.values import TableSpec


def partition_filter(table: exp.Table, spec: TableSpec) -> str | None:
    """Returns the statement's conditions on the table's partitioning column, or None if it has none.

    `table` is one mention of the table in the parsed statement. The result is DuckDB's SQL, without an alias.
    """
    if spec.partitioning is None or spec.partitioning.column is None:
        return None
    column = spec.partitioning.column
    filters = [
        found for condition, alias in _conditions(table) if (found := _on_column(condition, alias, column))
    ]
    if not filters and spec.partitioning.require_filter:
        raise ServiceError(
            "invalidQuery",
            f"Cannot query over table '{spec.ref}' without a filter over column(s) '{column}' "
            "that can be used for partition elimination",
        )
    return f"({' AND '.join(filters)})" if filters else None


def _conditions(table: exp.Table) -> Iterator[tuple[exp.Expr, str]]:
    """Yields the WHERE and ON conditions of each query around the table, with its alias there."""
    source: exp.Expr = table
    while query := source.find_ancestor(exp.Select, exp.Merge, exp.Update, exp.Delete):
        joins = query.args.get("joins") or ()
        where = query.args.get("where")
        for condition in (
            where and where.this,
            query.args.get("on"),
            *(join.args.get("on") for join in joins),
        ):
            if condition:
                yield condition, source.alias_or_name
        holder = query.parent
        if isinstance(holder, exp.Subquery) and holder.arg_key in ("this", "using"):
            source = holder
        elif isinstance(holder, exp.CTE) and (reader := _only_reader(holder)):
            source = reader
        else:
            return


def _only_reader(named: exp.CTE) -> exp.Table | None:
    """Returns the place where a WITH query is read, if there is just one and it is outside that query."""
    tables = named.root().find_all(exp.Table)
    readers = [it for it in tables if not it.db and it.name.lower() == named.alias.lower()]
    return readers[0] if len(readers) == 1 and readers[0].find_ancestor(exp.CTE) is not named else None


def _on_column(condition: exp.Expr, alias: str, column: str) -> str | None:
    """Returns what the condition implies about this column alone."""
    condition = condition.unnest()
    if isinstance(condition, exp.And | exp.Or):
        parts = [_on_column(part, alias, column) for part in condition.flatten()]
        known = [part for part in parts if part]
        if not known or (isinstance(condition, exp.Or) and len(known) < len(parts)):
            return None
        return "(" + f" {condition.key.upper()} ".join(known) + ")"
    if condition == exp.false():
        return "false"
    mentioned = list(condition.find_all(exp.Column))
    is_own = all(
        c.name.lower() == column.lower() and c.table.lower() in ("", alias.lower()) for c in mentioned
    )
    if not mentioned or not is_own or condition.find(exp.Select):
        return None
    bare = condition.copy()
    for reference in bare.find_all(exp.Column):
        reference.set("table", None)
    return f"({duck_sql(rewrite_expressions(bare, ()), last_use=True)})"
