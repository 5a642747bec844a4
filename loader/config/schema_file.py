"""Reads the BigQuery JSON schema file that a table's `schema` setting names, as `bq show` writes it."""

import json
from typing import Any

from loader.config.files import Read, Unreadable, read_text
from loader.config.settings.faults import shown, suggestion
from loader.model.columns.names import name_problem
from loader.model.columns.traits import (
    ACCESS_RULES,
    DECIMAL_TYPES,
    IGNORES_CASE,
    ROUNDING_MODES,
    traits_from_json,
)
from loader.model.columns.types import MAX_COLUMNS, MAX_DEPTH, checked, refuse_repeats, type_named
from loader.model.values import Field

_PROPERTIES = (
    "name", "type", "mode", "fields", "description", "precision", "scale", "maxLength", "rangeElementType",
    "defaultValueExpression", "collation", "roundingMode", *ACCESS_RULES,
)  # fmt: skip
_MUST_NOT_BE_LOST = ("mode", "fields", "precision", "scale", "policyTags", "dataPolicies")
"""A misspelling of one of these is refused, as ignoring it would change or expose a column."""


def read_schema_file(location: str, read: Read) -> tuple[Field, ...]:
    """Returns the fields of a schema file, or raises `Unreadable`."""
    try:
        document = json.loads(read_text(location, read))
        for wrapper in ("schema", "fields"):
            if isinstance(document, dict):
                document = document.get(wrapper, document)
        fields = _fields(document, 0)
        refuse_repeats(fields)
    except json.JSONDecodeError as error:
        found = error.doc[error.pos :].partition("\n")[0][:20]
        found = shown(found) if found else "the end"
        raise Unreadable(
            f"not valid JSON: {error.msg} at column {error.colno}, found {found}. "
            "JSON has no comments, and no comma after a last item",
            error.lineno,
        ) from None
    except RecursionError:
        raise Unreadable(f"fields nest at most {MAX_DEPTH} deep") from None
    except ValueError as error:
        raise Unreadable(str(error)) from None
    return fields


def _fields(entries: Any, depth: int) -> tuple[Field, ...]:
    if depth > MAX_DEPTH:
        raise RecursionError
    if not isinstance(entries, list) or not 0 < len(entries) <= MAX_COLUMNS:
        raise ValueError(
            f'expected a list of 1 to {MAX_COLUMNS:,} fields: [{{"name": "id", "type": "INT64"}}]'
        )
    fields = []
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict) or not all(isinstance(entry.get(k), str) for k in ("name", "type")):
            raise ValueError(f"field {number} needs a name and a type")
        try:
            fields.append(_field({key: value for key, value in entry.items() if value is not None}, depth))
        except ValueError as error:
            raise ValueError(f"field {shown(entry['name'])}: {error}") from None
    return tuple(fields)


def _field(entry: dict[str, Any], depth: int) -> Field:
    if problem := name_problem(entry["name"]):
        raise ValueError(problem)
    for key in entry:
        # BigQuery keeps gaining properties, so only a near miss is a fault.
        if key not in _PROPERTIES and (hint := suggestion(key, _MUST_NOT_BE_LOST)):
            raise ValueError(f"unknown property {shown(key)}{hint}")
    mode: Any = str(entry.get("mode") or "NULLABLE").strip().upper()
    if mode not in ("NULLABLE", "REQUIRED", "REPEATED"):
        raise ValueError(f"expected mode NULLABLE, REQUIRED or REPEATED, found {shown(mode)}")
    element = entry.get("rangeElementType")
    field = Field(
        entry["name"].strip(),
        type_named(entry["type"].strip()),
        mode,
        _fields(entry["fields"], depth + 1) if entry.get("fields") else (),
        precision=_number(entry, "precision"),
        scale=_number(entry, "scale"),
        max_length=_number(entry, "maxLength"),
        range_of=type_named(str(element.get("type"))) if isinstance(element, dict) else None,
        default=str(entry.get("defaultValueExpression", "")) or None,
        description=str(entry.get("description", "")) or None,
    )
    return checked(_with_traits(field, entry))


def _with_traits(field: Field, entry: dict[str, Any]) -> Field:
    field, tags = traits_from_json(field, entry), entry.get("policyTags")
    if tags and not (isinstance(tags, dict) and isinstance(tags.get("names"), list)):
        raise ValueError('expected policyTags such as {"names": ["projects/…/policyTags/1"]}')
    if field.access_rules and field.fields:
        raise ValueError("a RECORD takes no policy tag or data policy. Put it on the fields inside")
    if field.collation and (field.type, field.collation) != ("STRING", IGNORES_CASE):
        raise ValueError(f"only a STRING takes a collation, and only {IGNORES_CASE}")
    if field.rounding_mode and (field.type not in DECIMAL_TYPES or field.rounding_mode not in ROUNDING_MODES):
        raise ValueError(f"only NUMERIC and BIGNUMERIC take a roundingMode: {' or '.join(ROUNDING_MODES)}")
    return field


def _number(entry: dict[str, Any], key: str) -> int | None:
    if key not in entry:
        return None
    if not str(entry[key]).isdecimal():
        raise ValueError(f"expected a whole number as {key}, found {shown(str(entry[key]))}")
    return int(entry[key])
