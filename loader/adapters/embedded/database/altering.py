"""Alters a table in DuckDB and in the catalog together, and refuses what BigQuery would refuse."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from loader.adapters.embedded.database.catalog import StoredTable, check_definition
from loader.adapters.embedded.database.session import DatabaseSession
from loader.adapters.embedded.translation.declarations import with_options
from loader.adapters.embedded.translation.quoting import name, table_name
from loader.adapters.embedded.translation.storing import stored_value
from loader.adapters.embedded.translation.types import column_definition, duck_type, field_named
from loader.model.columns.traits import with_traits_of
from loader.model.columns.types import NUMBER_TYPES
from loader.model.errors import ServiceError
from loader.model.values import Field


def patch_fields(session: DatabaseSession, entry: StoredTable, fields: tuple[Field, ...]) -> None:
    """Adds and relaxes fields. Those that exist keep their place."""
    try:
        patched = _patched(entry.spec.fields, fields, "")
    except ValueError as error:
        table = session.catalog.full_name(entry.spec.ref)
        raise ServiceError("invalid", f"Provided Schema does not match Table {table}. {error}") from None
    _change_fields(session, entry, patched)


def widen_column(session: DatabaseSession, entry: StoredTable, wanted: Field) -> None:
    """Changes the column with the name of `wanted` to that field's type, if BigQuery would allow it."""
    old = field_named(entry.spec.fields, wanted.name)
    new = replace(wanted, name=old.name, mode=old.mode, default=old.default, description=old.description)
    new = with_traits_of(new, old)
    if (old.mode == "REPEATED") != (wanted.mode == "REPEATED") or not _is_assignable(old, new):
        raise ServiceError(
            "invalidQuery",
            f"ALTER TABLE ALTER COLUMN SET DATA TYPE requires that the existing column type ({old.type}) "
            f"is assignable to the new type ({new.type})",
        )
    partition_column = entry.spec.partitioning and entry.spec.partitioning.column
    keys = {column.lower() for column in (*entry.spec.clustering, partition_column) if column}
    if new.type != old.type and old.name.lower() in keys:
        raise ServiceError(
            "invalidQuery",
            f"ALTER TABLE ALTER COLUMN SET DATA TYPE cannot change {old.name}, "
            "which the table is partitioned or clustered by",
        )
    _change_fields(session, entry, tuple(new if field is old else field for field in entry.spec.fields))


def drop_column(session: DatabaseSession, entry: StoredTable, column: str) -> None:
    dropped = field_named(entry.spec.fields, column)
    entry = session.catalog.writable(entry.spec.ref)
    spec = replace(entry.spec, fields=tuple(field for field in entry.spec.fields if field != dropped))
    check_definition(spec)
    session.engine.execute(f"ALTER TABLE {table_name(spec.ref)} DROP COLUMN {name(dropped.name)}")
    session.catalog.save(replace(entry, spec=spec))


def set_clustering(session: DatabaseSession, entry: StoredTable, columns: tuple[str, ...]) -> None:
    spec = replace(entry.spec, clustering=columns)
    check_definition(spec)
    session.catalog.save(replace(entry, spec=spec))


def set_options(session: DatabaseSession, entry: StoredTable, changes: Mapping[str, str]) -> None:
    spec, options = with_options(entry.spec, {**entry.options, **changes})
    session.catalog.save(replace(entry, spec=spec, options=options))


def _change_fields(session: DatabaseSession, entry: StoredTable, fields: tuple[Field, ...]) -> None:
    entry = session.catalog.writable(entry.spec.ref)
    spec = replace(entry.spec, fields=fields)
    check_definition(spec)
    actions = []
    for old, new in zip(entry.spec.fields, fields, strict=False):
        column = name(old.name)
        if old.mode == "REQUIRED" and new.mode == "NULLABLE":
            actions.append(f"ALTER {column} DROP NOT NULL")
        if duck_type(old) != duck_type(new):
            value = stored_value(f"CAST({column} AS {duck_type(new)})", new)
            actions.append(f"ALTER {column} TYPE {duck_type(new)} USING {value}")
    actions += [f"ADD COLUMN {column_definition(new)}" for new in fields[len(entry.spec.fields) :]]
    for action in actions:
        session.engine.execute(f"ALTER TABLE {table_name(spec.ref)} {action}")
    session.catalog.save(replace(entry, spec=spec))


def _patched(existing: Sequence[Field], wanted: Sequence[Field], parent: str) -> tuple[Field, ...]:
    """Returns the existing fields with the wanted changes, or raises ValueError in BigQuery's words."""
    remaining = {field.name.lower(): field for field in wanted}
    kept = []
    for old in existing:
        path = parent + old.name
        new = remaining.pop(old.name.lower(), None)
        if new is None:
            raise ValueError(f"Field {path} is missing in new schema")
        if new.type != old.type:
            raise ValueError(f"Field {path} has changed type from {old.type} to {new.type}")
        if new.mode != old.mode and (old.mode, new.mode) != ("REQUIRED", "NULLABLE"):
            raise ValueError(f"Field {path} has changed mode from {old.mode} to {new.mode}")
        children = _patched(old.fields, new.fields, f"{path}.")
        rules, rounding = new.access_rules or old.access_rules, old.rounding_mode or new.rounding_mode
        kept.append(replace(old, mode=new.mode, fields=children, access_rules=rules, rounding_mode=rounding))
    for new in remaining.values():
        if new.mode == "REQUIRED":
            raise ValueError(f"Cannot add required fields to an existing schema. (field: {parent}{new.name})")
    return (*kept, *remaining.values())


def _is_assignable(old: Field, new: Field) -> bool:
    """True if BigQuery lets a column change from the old type to the new, because every value fits."""
    if old.type != new.type:
        wider = NUMBER_TYPES[NUMBER_TYPES.index(old.type) :] if old.type in NUMBER_TYPES else ()
        return new.type in wider and new.precision is None
    if old.type == "STRUCT":
        return len(old.fields) == len(new.fields) and all(
            before.name.lower() == after.name.lower() and _is_assignable(before, after)
            for before, after in zip(old.fields, new.fields, strict=True)
        )
    if new.max_length is not None:
        return old.max_length is not None and old.max_length <= new.max_length
    if new.precision is not None:
        more_decimals = (new.scale or 0) - (old.scale or 0)
        return old.precision is not None and 0 <= more_decimals <= new.precision - old.precision
    return old.range_of == new.range_of
