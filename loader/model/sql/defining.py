"""Writes the CREATE TABLE AS statement that makes or replaces a table, definition and rows at once."""

from collections.abc import Mapping
from dataclasses import replace

from loader.model.sql.quoting import identifier, string_literal, table_name, type_name
from loader.model.values import DEFAULT_COLLATION, Field, Partitioning, TableSpec


def create_as(spec: TableSpec, options: Mapping[str, str], query: str, *, replaces: bool = True) -> str:
    """Makes a table from a query, which gives the spec's columns in order and may read the old table.

    `options` are as in `TableExtras`. DDL cannot state access rules, so the table has none.
    Raises ValueError for a table partitioned by ingestion time.
    """
    options = dict(options)
    default_collation = options.pop(DEFAULT_COLLATION, None)
    fields = tuple(map(_never_inheriting, spec.fields)) if default_collation else spec.fields
    columns = ", ".join(_column(field, field.default) for field in fields)
    verb = "CREATE OR REPLACE TABLE" if replaces else "CREATE TABLE IF NOT EXISTS"
    lines = [f"{verb} {table_name(spec.ref)} ({columns})"]
    if default_collation:
        lines.append(f"DEFAULT COLLATE {default_collation}")
    if spec.partitioning:
        lines.append(f"PARTITION BY {_partition_key(spec.partitioning, spec.fields)}")
        if spec.partitioning.require_filter:
            options["require_partition_filter"] = "TRUE"
    if spec.clustering:
        lines.append(f"CLUSTER BY {', '.join(map(identifier, spec.clustering))}")
    if options:
        lines.append(f"OPTIONS ({', '.join(f'{name} = {value}' for name, value in options.items())})")
    return "\n".join([*lines, f"AS {query}"])


def _column(field: Field, default: str | None = None) -> str:
    """Defines a column, with its parts in the only order that BigQuery takes. A nested one has no default."""
    parts = [identifier(field.name), _column_type(field)]
    if default:
        parts.append(f"DEFAULT {default}")
    if field.mode == "REQUIRED":
        parts.append("NOT NULL")
    given = {"description": field.description, "rounding_mode": field.rounding_mode}
    if options := [f"{name} = {string_literal(text)}" for name, text in given.items() if text]:
        parts.append(f"OPTIONS ({', '.join(options)})")
    return " ".join(parts)


def _column_type(field: Field) -> str:
    if field.mode == "REPEATED":
        return f"ARRAY<{_column_type(replace(field, mode='NULLABLE'))}>"
    if field.type == "STRUCT":
        return f"STRUCT<{', '.join(map(_column, field.fields))}>"
    if field.precision is not None and field.scale is None:
        return f"{field.type}({field.precision})"
    if field.collation is not None:
        return f"{type_name(field)} COLLATE {string_literal(field.collation)}"
    return type_name(field)


def _never_inheriting(field: Field) -> Field:
    """Gives each STRING an explicit collation, so that it does not take the table's default one."""
    if field.type == "STRING":
        return replace(field, collation=field.collation or "")
    return replace(field, fields=tuple(map(_never_inheriting, field.fields)))


def _partition_key(partitioning: Partitioning, fields: tuple[Field, ...]) -> str:
    if partitioning.column is None:
        raise ValueError("CREATE TABLE AS cannot make a table that is partitioned by ingestion time")
    column = identifier(partitioning.column)
    if partitioning.range:
        return f"RANGE_BUCKET({column}, GENERATE_ARRAY({', '.join(map(str, partitioning.range))}))"
    kind = {field.name.lower(): field.type for field in fields}[partitioning.column.lower()]
    # DATE_TRUNC is allowed here only by month or year.
    if kind == "DATE" and partitioning.unit == "DAY":
        return column
    return f"{kind}_TRUNC({column}, {partitioning.unit})"
