"""Makes changed copies of a `Field`, such as a wider or a NULLABLE one."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from loader.model.columns.names import find_field, match_key
from loader.model.columns.types import WIDENING
from loader.model.values import Field


def by_key(fields: Iterable[Field]) -> dict[str, Field]:
    """Maps each field's `match_key` to the field."""
    return {match_key(field.name): field for field in fields}


def nullable(field: Field) -> Field:
    """Returns the field with nothing REQUIRED in it."""
    if field.mode != "REQUIRED" and not field.fields:
        return field
    mode = "NULLABLE" if field.mode == "REQUIRED" else field.mode
    return replace(field, mode=mode, fields=tuple(map(nullable, field.fields)))


def required(field: Field) -> Field:
    return replace(field, mode="REQUIRED") if field.mode == "NULLABLE" else field


def relaxed(field: Field, nulls: Collection[str], parent: str = "") -> Field:
    """Returns the field, in which those at the dotted paths `nulls` are made NULLABLE."""
    path = parent + field.name
    mode = "NULLABLE" if field.mode == "REQUIRED" and path in nulls else field.mode
    return replace(
        field, mode=mode, fields=tuple(relaxed(child, nulls, f"{path}.") for child in field.fields)
    )


def extended(field: Field, other: Field) -> Field:
    """Adds the nested fields that only `other` has, at the end and NULLABLE, as BigQuery does."""
    if not (field.fields and other.fields):
        return field
    others = by_key(other.fields)
    kept = [extended(child, others.pop(match_key(child.name), child)) for child in field.fields]
    return replace(field, fields=(*kept, *map(nullable, others.values())))


def can_widen(field: Field) -> bool:
    """True for a whole or decimal number that is no ARRAY and has no precision."""
    return field.type in WIDENING and field.mode != "REPEATED" and field.precision is None


def holds_exactly(new: Field, old: Field) -> bool:
    """True if converting a value to the new type gives what reading its file again would give."""
    if (new.mode == "REPEATED") != (old.mode == "REPEATED"):
        return False
    if new.fields and old.fields:
        return all(
            holds_exactly(it, before) for it in new.fields if (before := find_field(old.fields, it.name))
        )
    is_wider = new.type in WIDENING and old.type in WIDENING[: WIDENING.index(new.type)]
    return is_wider or (new.type, new.range_of) == (old.type, old.range_of)


def widened(field: Field, other: Field) -> Field:
    """Returns the field with the type of `other` if that is a wider number, and otherwise as it is."""
    if can_widen(field) and can_widen(other) and WIDENING.index(other.type) > WIDENING.index(field.type):
        return replace(field, type=other.type)
    return field
