"""Converts the parsed types, columns and options of CREATE and ALTER TABLE into the loader's values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlglot import exp

from loader.adapters.embedded.translation.parsing import AS_WRITTEN, table_ref, unsupported
from loader.model.errors import ServiceError
from loader.model.sql.parsing import DECLARED_TYPES
from loader.model.values import Field, Partitioning, TableSpec

_Type = exp.DataType.Type


def field_of_type(name: str, declared: exp.Expr) -> Field:
    """Returns a field with this name, of a parsed type such as ARRAY<NUMERIC(10, 2)>."""
    parts = declared.expressions
    if declared.this == _Type.ARRAY and parts:
        return replace(field_of_type(name, parts[0]), mode="REPEATED")
    if declared.this == _Type.RANGE and parts:
        return Field(name, "RANGE", range_of=field_of_type(name, parts[0]).type)
    if declared.this == _Type.STRUCT:
        children = (
            column_field(part) if isinstance(part, exp.ColumnDef) else field_of_type(f"_field_{number}", part)
            for number, part in enumerate(parts, 1)
        )
        return Field(name, "STRUCT", fields=tuple(children))
    if declared.this not in DECLARED_TYPES:
        raise ServiceError("invalidQuery", f"Type not found: {declared.sql()}")
    field = Field(name, DECLARED_TYPES[declared.this], collation=declared.text("collate") or None)
    if not all(part.name.isdecimal() for part in parts):
        raise ServiceError("invalidQuery", f"Invalid parameters of a type: {declared.sql('bigquery')}")
    sizes = [int(part.name) for part in parts]
    if sizes and field.type in ("NUMERIC", "BIGNUMERIC"):
        return replace(field, precision=sizes[0], scale=sizes[1] if len(sizes) > 1 else None)
    return replace(field, max_length=sizes[0]) if sizes else field


def column_field(column: exp.ColumnDef) -> Field:
    field = field_of_type(column.name, column.args["kind"])
    for constraint in column.args.get("constraints") or ():
        kind = constraint.args.get("kind")
        if isinstance(kind, exp.NotNullColumnConstraint):
            field = replace(field, mode="REQUIRED")
        elif isinstance(kind, exp.DefaultColumnConstraint):
            field = replace(field, default=kind.meta[AS_WRITTEN])
        elif isinstance(kind, exp.CollateColumnConstraint):
            field = replace(field, collation=kind.name or None)
        elif isinstance(kind, exp.Properties):
            description, mode = _option(kind, "description"), _option(kind, "rounding_mode")
            field = replace(field, description=description, rounding_mode=mode)
    return field


def table_spec(create: exp.Create) -> TableSpec:
    """Returns the declared table, which has no fields if it takes its columns from AS SELECT."""
    has_columns = isinstance(create.this, exp.Schema)
    columns = create.this.expressions if has_columns else ()
    spec = TableSpec(
        table_ref(create.this),
        tuple(column_field(column) for column in columns if isinstance(column, exp.ColumnDef)),
    )
    properties = create.args.get("properties") or exp.Properties()
    if properties.find(exp.LikeProperty):
        raise unsupported("CREATE TABLE with LIKE")
    if partition_by := properties.find(exp.PartitionedByProperty):
        spec = replace(spec, partitioning=_partitioning(partition_by.this))
    if cluster_by := properties.find(exp.ClusterProperty):
        spec = replace(spec, clustering=tuple(column.name for column in cluster_by.expressions))
    return spec


def declared_options(properties: exp.Expr | None) -> dict[str, str]:
    """Returns each option's value as the SQL in which it was written, by the option's name."""
    items = properties.expressions if properties else ()
    return {item.name.lower(): item.meta[AS_WRITTEN] for item in items if AS_WRITTEN in item.meta}


def with_options(spec: TableSpec, options: Mapping[str, str]) -> tuple[TableSpec, dict[str, str]]:
    """Moves `require_partition_filter` from the options into the spec, and returns both.

    Options that are set to NULL are dropped, as that is how GoogleSQL removes one.
    """
    rest = dict(options)
    required = rest.pop("require_partition_filter", None)
    if spec.partitioning and required:
        spec = replace(
            spec, partitioning=replace(spec.partitioning, require_filter=required.upper() == "TRUE")
        )
    return spec, {option: value for option, value in rest.items() if value.upper() != "NULL"}


def _partitioning(expression: exp.Expr) -> Partitioning:
    identifier = expression.find(exp.Identifier)
    column = identifier.name if identifier else ""
    if series := expression.find(exp.GenerateSeries):
        start, end, step = (
            int(series.args[part].sql()) if series.args.get(part) else 1 for part in ("start", "end", "step")
        )
        return Partitioning(column, None, (start, end, step))
    unit: Any = expression.text("unit").upper() or "DAY"
    return Partitioning(None if column.upper().startswith("_PARTITION") else column, unit)


def _option(properties: exp.Expr, option: str) -> str | None:
    return next((it.text("value") for it in properties.expressions if it.name.lower() == option), None)
