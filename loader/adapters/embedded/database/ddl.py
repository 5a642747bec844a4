"""Runs GoogleSQL's CREATE, ALTER and DROP on the embedded warehouse, and keeps its catalog in step."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC

from sqlglot import exp

from loader.adapters.embedded.database.altering import drop_column, patch_fields, set_options, widen_column
from loader.adapters.embedded.database.session import DatabaseSession
from loader.adapters.embedded.translation.assignments import check_assignments
from loader.adapters.embedded.translation.declarations import (
    column_field,
    declared_options,
    field_of_type,
    table_spec,
    with_options,
)
from loader.adapters.embedded.translation.nodes import duck_sql
from loader.adapters.embedded.translation.parsing import parse, table_ref, unsupported
from loader.adapters.embedded.translation.quoting import table_name
from loader.adapters.embedded.translation.statement import UNNAMED, translate
from loader.adapters.embedded.translation.types import field_named, field_of_duck_type
from loader.model.errors import ServiceError
from loader.model.values import EXPIRY, TableRef, TableSpec


def run_ddl(session: DatabaseSession, statement: exp.Expr, query: exp.Expr | None) -> None:
    """Runs a CREATE, ALTER or DROP. For CREATE TABLE AS, `query` is its SELECT, already translated."""
    kind = statement.text("kind").upper()
    if isinstance(statement, exp.Create) and kind == "SCHEMA":
        return  # There is nothing to do: a dataset is created along with its first table.
    if kind != "TABLE" and not (kind == "VIEW" and isinstance(statement, exp.Drop)):
        raise unsupported(f"{statement.key.upper()} {kind}")
    if isinstance(statement, exp.Create):
        _create(session, statement, query)
        return
    ref = table_ref(statement.args["tables"][0] if isinstance(statement, exp.Drop) else statement.this)
    if statement.args.get("exists") and session.catalog.find(ref) is None:
        return
    session.catalog.get(ref)
    if isinstance(statement, exp.Drop):
        session.catalog.drop(ref)
    for action in statement.args.get("actions") or ():
        _alter(session, ref, action)


def _create(session: DatabaseSession, create: exp.Create, query: exp.Expr | None) -> None:
    spec, options = with_options(table_spec(create), _options(session, create.args.get("properties")))
    existing = session.catalog.find(spec.ref)
    if existing and not create.args.get("replace"):
        if create.args.get("exists"):
            return
        raise ServiceError("duplicate", f"Already Exists: Table {session.catalog.full_name(spec.ref)}")
    if clone := create.args.get("clone"):
        source = session.catalog.get(table_ref(clone.this))
        if source is not existing:
            table = _replace_with_empty(
                session, replace(source.spec, ref=spec.ref), {**source.options, **options}
            )
            session.engine.execute(f"INSERT INTO {table} FROM {table_name(source.spec.ref)}")
    elif query:
        spec = _fill_temporary_table(session, spec, query)
        table = _replace_with_empty(session, spec, options)
        session.engine.execute(f"INSERT INTO {table} FROM temp.main.created; DROP TABLE temp.main.created")
    else:
        _replace_with_empty(session, spec, options)


def _options(session: DatabaseSession, properties: exp.Properties | None) -> dict[str, str]:
    """Returns the declared options.

    An expiry may be any expression, such as a week from now, so it is worked out when it is declared.
    """
    options = dict(declared_options(properties))
    if options.get(EXPIRY, "NULL").upper() != "NULL":
        query = translate(parse(f"SELECT CAST({options[EXPIRY]} AS TIMESTAMP)"), session.catalog.spec)
        [time] = session.engine.select(duck_sql(query.tree))[1].column(0).to_pylist()
        options[EXPIRY] = f"TIMESTAMP '{time.astimezone(UTC).isoformat(' ')}'" if time else "NULL"
    return options


def _fill_temporary_table(session: DatabaseSession, spec: TableSpec, query: exp.Expr) -> TableSpec:
    """Runs the query into `temp.main.created`, as it may read the very table that it replaces.

    Returns the spec, with the query's columns if it declared none.
    """
    if spec.fields:
        insert = exp.Insert(this=exp.Table(), expression=query)
        check_assignments(insert, spec)
        query = insert.expression
    session.engine.execute(f"CREATE TEMP TABLE created AS {duck_sql(query)}")
    if spec.fields:
        return spec
    columns, _ = session.engine.select("FROM temp.main.created LIMIT 0")
    if any(column.startswith(UNNAMED) for column, _ in columns):
        raise ServiceError("invalidQuery", "CREATE TABLE columns must be named")
    return replace(spec, fields=tuple(field_of_duck_type(*column) for column in columns))


def _replace_with_empty(session: DatabaseSession, spec: TableSpec, options: Mapping[str, str]) -> str:
    """Creates the table, in place of any of that name, and returns its name in DuckDB."""
    existing = session.catalog.find(spec.ref)
    if existing and _storage_layout(existing.spec) != _storage_layout(spec):
        raise ServiceError(
            "invalid",
            "Cannot replace a table with a different partitioning spec. Instead, DROP the table, and then "
            f"recreate it. New partitioning spec is {_storage_layout(spec)} "
            f"and existing spec is {_storage_layout(existing.spec)}",
        )
    session.catalog.drop(spec.ref)
    return table_name(session.catalog.create(spec, options=options).spec.ref)


def _storage_layout(spec: TableSpec) -> str:
    parts = []
    if by := spec.partitioning:
        parts.append(f"interval(type:{by.unit or by.range},field:{by.column})")
    if spec.clustering:
        parts.append(f"clustering({','.join(spec.clustering)})")
    return " ".join(parts).lower() or "none"


def _alter(session: DatabaseSession, ref: TableRef, action: exp.Expr) -> None:
    entry = session.catalog.get(ref)
    fields = entry.spec.fields
    names = {field.name.lower() for field in fields}
    if isinstance(action, exp.ColumnDef):
        if action.name.lower() not in names:
            patch_fields(session, entry, (*fields, column_field(action)))
        elif not action.args.get("exists"):
            raise ServiceError("invalidQuery", f"Column already exists: {action.name}")
    elif isinstance(action, exp.AlterColumn) and action.args.get("dtype"):
        widen_column(session, entry, field_of_type(action.name, action.args["dtype"]))
    elif isinstance(action, exp.AlterColumn) and action.args.get("allow_null"):
        relaxed = field_named(fields, action.name)
        patch_fields(
            session, entry, tuple(replace(f, mode="NULLABLE") if f is relaxed else f for f in fields)
        )
    elif isinstance(action, exp.AlterSet) and (changes := _options(session, action.find(exp.Properties))):
        set_options(session, entry, changes)
    elif isinstance(action, exp.Drop) and action.text("kind") == "COLUMN":
        column = action.args["tables"][0].name
        if column.lower() in names or not action.args.get("exists"):
            drop_column(session, entry, column)
    else:
        raise unsupported(f"ALTER TABLE {action.sql('bigquery')}")
