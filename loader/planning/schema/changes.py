"""Works out and describes the changes that a load makes to a table's schema.

`existing` is the table as it stands, and `target` is what it must become. Adding a column or making one
NULLABLE is a "patch", which takes one API call. Widening a type, as from INT64 to NUMERIC, takes an ALTER
TABLE.
"""

from collections.abc import Iterator
from dataclasses import replace

from loader.model.columns.fields import widened
from loader.model.errors import Rejected, TableHeld
from loader.model.sql.quoting import identifier, table_name, type_name
from loader.model.values import Field, Partitioning, TableInfo, TableSpec


def patched_fields(existing: TableSpec, target: TableSpec) -> tuple[Field, ...] | None:
    """Returns the table's fields after the patch, or None if none is needed.

    A patch also gives a column the target's access rules and rounding mode, if it has none of its own.
    """
    patched = _patched(existing.fields, target.fields)
    return None if patched == existing.fields else patched


def _patched(existing: tuple[Field, ...], target: tuple[Field, ...]) -> tuple[Field, ...]:
    wanted = {field.name.lower(): field for field in target}
    kept = []
    for field in existing:
        new = wanted.pop(field.name.lower(), field)
        mode = "NULLABLE" if (field.mode, new.mode) == ("REQUIRED", "NULLABLE") else field.mode
        members = field.fields and _patched(field.fields, new.fields)
        rules, rounding = field.access_rules or new.access_rules, field.rounding_mode or new.rounding_mode
        kept.append(replace(field, mode=mode, fields=members, access_rules=rules, rounding_mode=rounding))
    return (*kept, *wanted.values())


def _widenings(existing: TableSpec, target: TableSpec) -> list[tuple[Field, Field]]:
    """Returns the old and the new field of each column whose type widens."""
    wanted = {field.name.lower(): field for field in target.fields}
    pairs = ((field, widened(field, wanted.get(field.name.lower(), field))) for field in existing.fields)
    return [(old, new) for old, new in pairs if old != new]


def widening_statement(existing: TableSpec, target: TableSpec) -> str | None:
    changes = [
        f"ALTER COLUMN {identifier(old.name)} SET DATA TYPE {new.type}"
        for old, new in _widenings(existing, target)
    ]
    return f"ALTER TABLE {table_name(existing.ref)} {', '.join(changes)}" if changes else None


def cannot_widen(existing: TableInfo, target: TableSpec, cause: str) -> Rejected | TableHeld:
    """Returns the error to raise when BigQuery has refused the ALTER TABLE, for the reason `cause`.

    If streaming is the cause, the table is held, as the file will load later. Otherwise the file is rejected.
    """
    needs = " and ".join(f"{old.name} to be {new.type}" for old, new in _widenings(existing.spec, target))
    if existing.streaming_buffer or "streaming" in cause.lower():
        return TableHeld(
            "streamed_table",
            f"A file needs the column {needs}, and BigQuery changes no type while rows are streamed in: "
            f"{cause.rstrip('.')}",
            f"Stop streaming into {target.ref}, and retry about 5 hours later",
        )
    return Rejected(
        "unusable_column",
        f"Its values need the column {needs}, and the table could not be changed: {cause.rstrip('.')}",
        "Mend the file, or declare the column as STRING and run `loader migrate`",
    )


def describe_changes(existing: TableSpec | None, target: TableSpec) -> list[str]:
    if existing is None:
        changes = [f"create the table with {', '.join(describe_field(field) for field in target.fields)}"]
        if target.partitioning:
            changes.append(f"partition by {describe_partitions(target.partitioning)}")
        if target.clustering:
            changes.append(f"cluster by {', '.join(target.clustering)}")
        return changes
    widenings = [
        f"widen {old.name} from {old.type} to {new.type}" for old, new in _widenings(existing, target)
    ]
    return [*_patches(existing.fields, _patched(existing.fields, target.fields), ""), *widenings]


def _patches(existing: tuple[Field, ...], patched: tuple[Field, ...], parent: str) -> Iterator[str]:
    for old, new in zip(existing, patched, strict=False):
        if old.mode != new.mode:
            yield f"relax {parent}{old.name} to NULLABLE"
        yield from _patches(old.fields, new.fields, f"{parent}{old.name}.")
    for field in patched[len(existing) :]:
        yield f"add {parent}{describe_field(field)}"


def describe_field(field: Field) -> str:
    return f"{field.name} {describe_type(field)}{' NOT NULL' if field.mode == 'REQUIRED' else ''}"


def describe_type(field: Field) -> str:
    return type_name(field).replace("`", "")


def describe_partitions(partitioning: Partitioning) -> str:
    if partitioning.range:
        start, end, step = partitioning.range
        return f"{partitioning.column}, from {start} to {end} in steps of {step}"
    return f"{(partitioning.unit or 'day').lower()} of {partitioning.column or 'ingestion'}"
