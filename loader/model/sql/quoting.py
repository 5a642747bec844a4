"""Writes names, types and values as GoogleSQL text, escaped so that nothing in them can be read as SQL."""

import re
from datetime import UTC, date, datetime, time
from decimal import Decimal

from loader.model.values import Field, TableRef

CONCEALED = "/*concealed*/"
"""Follows a constant that BigQuery is to be sent as a query parameter, which it leaves out of its logs."""

_CONTROLS = r"\x00-\x1f\x7f\\"
_UNSAFE_IN_NAME = re.compile(f"[{_CONTROLS}`]")
_UNSAFE_IN_STRING = re.compile(f"[{_CONTROLS}']")
_SHORT_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\", "'": "\\'", "`": "\\`"}


def _escape(match: re.Match[str]) -> str:
    return _SHORT_ESCAPES.get(match[0], f"\\x{ord(match[0]):02x}")


def identifier(name: str) -> str:
    return f"`{_UNSAFE_IN_NAME.sub(_escape, name)}`"


def table_name(ref: TableRef) -> str:
    return ".".join(identifier(part) for part in (ref.project, ref.dataset, ref.table) if part)


def string_literal(text: str) -> str:
    return f"'{_UNSAFE_IN_STRING.sub(_escape, text)}'"


def concealed_string(text: str) -> str:
    return string_literal(text) + CONCEALED


def type_name(field: Field, *, limits: bool = True) -> str:
    """Spells the field's type. CAST takes no length or precision, so it needs `limits=False`."""
    name: str = field.type
    if field.type == "STRUCT":
        members = (f"{identifier(child.name)} {type_name(child, limits=limits)}" for child in field.fields)
        name = f"STRUCT<{', '.join(members)}>"
    elif field.type == "RANGE":
        name = f"RANGE<{field.range_of}>"
    elif limits and field.max_length is not None:
        name += f"({field.max_length})"
    elif limits and field.precision is not None:
        name += f"({field.precision}, {field.scale or 0})"
    return f"ARRAY<{name}>" if field.mode == "REPEATED" else name


def cast(sql: str, field: Field) -> str:
    return f"CAST({sql} AS {type_name(field, limits=False)})"


def literal(value: object, field: Field) -> str:
    """Writes a scalar from a result row as a constant of the field's type, which can prune partitions."""
    if value is None:
        return cast("NULL", field)
    mark = CONCEALED if field.access_rules else ""
    if isinstance(value, bool):
        return ("TRUE" if value else "FALSE") + mark
    if isinstance(value, bytes):
        return f"FROM_HEX('{value.hex()}'{mark})"
    if isinstance(value, int) and field.type == "INT64":
        return str(value) + mark
    if isinstance(value, datetime):
        value = (value.astimezone(UTC) if value.tzinfo else value).isoformat(" ")
    elif isinstance(value, date | time):
        value = value.isoformat()
    elif isinstance(value, Decimal):
        value = format(value, "f")
    text = string_literal(str(value)) + mark
    if field.type in ("DATE", "TIME", "DATETIME", "TIMESTAMP"):
        return f"{field.type} {text}"
    return text if field.type == "STRING" else cast(text, field)
