"""Advises on an XML element that has outgrown its column, as by repeating for the first time in a later file.

BigQuery cannot turn a column into an ARRAY or a STRUCT, so that takes a new type and a migration.
"""

from dataclasses import replace

from loader.model.columns.names import match_key
from loader.model.faults import MIGRATE, Remedy
from loader.model.sql.quoting import type_name
from loader.model.values import Field
from loader.reading.types.nesting import is_wrapper
from loader.reading.types.rule import bad_value, declaring
from loader.reading.types.values import VALUE, Values

REPEATS = bad_value("repeats, but its column holds one value")
HAS_PARTS = bad_value("has attributes or child elements, but its column holds only text")


def type_to_declare(column: Field, values: Values) -> Remedy:
    """Advises the type under which the whole column holds both these values and those of earlier files."""
    return declaring("To keep all of it", column.name, type_name(_grown(column, values)), MIGRATE)


def _grown(field: Field, values: Values) -> Field:
    if field.type == "JSON" or is_wrapper(field):
        return field
    if "list" in values.forms:
        field, values = replace(field, mode="REPEATED"), values.as_lists().elements[1]
    if "struct" not in values.forms:
        return field
    members = {match_key(name): it for name, it in values.as_structs().members}
    fields = field.fields or (replace(field, name=VALUE, mode="NULLABLE"),)
    grown = (_grown(it, members[key]) if (key := match_key(it.name)) in members else it for it in fields)
    return Field(field.name, "STRUCT", field.mode, tuple(grown))
