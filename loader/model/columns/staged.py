"""Declares the columns of a staging table, which holds a batch's rows until they are written to their table.

The file's columns come first, and then the loader's own. Staged columns are never REQUIRED and have no length
or precision. JSON, GEOGRAPHY, INTERVAL, RANGE, DATETIME and TIME are staged as STRING at any depth, as
BigQuery does not reliably take them from Parquet. The statement that writes the rows converts them.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import replace

from loader.model.values import Field

# The reader adds this column.
LINE = Field("_loader_line", "INT64")

# The reader adds these for a change feed only.
DELETED = Field("_loader_deleted", "BOOL")
SEQUENCE = Field("_loader_sequence", "STRING")
"""The text that orders the changes of a key. A full load's is lowest."""
KEY_MOVED = " moved"
"""The suffix of a sequence whose row takes its left-out values from the key deleted just above it."""
CHANGED_AT = Field("_loader_changed_at", "TIMESTAMP")
"""The time at which the source changed, if the feed says."""
UNCHANGED = Field("_loader_unchanged", "STRING", "REPEATED")
"""Columns that are staged as NULL because the feed left them out as unchanged."""
CHANGE_FIELDS = (DELETED, SEQUENCE, CHANGED_AT, UNCHANGED)

# Staging adds these. Inside a batch, (DELIVERY, PART, LINE) orders all rows.
DELIVERY = Field("_loader_delivery", "INT64")
PART = Field("_loader_part", "INT64")
FILE = Field("_loader_file", "STRING")
AS_OF = Field("_loader_as_of", "TIMESTAMP")
CREATED = Field("_loader_created", "TIMESTAMP")
NAME = Field("_loader_name", "STRING")
"""The delivery's name: the file's, or its folder's marker."""
ORIGIN_FIELDS = (DELIVERY, PART, FILE, AS_OF, CREATED, NAME)

STAGED_AS_TEXT = frozenset({"JSON", "GEOGRAPHY", "INTERVAL", "RANGE", "DATETIME", "TIME"})


def staged_field(field: Field) -> Field:
    """Returns the field in which staging holds a column of this type."""
    bare = Field(field.name, field.type, "REPEATED" if field.mode == "REPEATED" else "NULLABLE")
    if field.type in STAGED_AS_TEXT:
        return replace(bare, type="STRING")
    return replace(bare, fields=tuple(staged_field(child) for child in field.fields))


_STAND_IN = "_loader_name_"


def stand_in(name: str) -> str:
    """Returns the name under which a column is staged, which is a hash unless the name is plain ASCII.

    BigQuery has loaded Parquet columns with names such as `Größe` as all NULL.
    """
    if name.isascii() and name.isidentifier():
        return name
    return _STAND_IN + hashlib.sha256(name.encode()).hexdigest()[:16]


def with_stand_ins(fields: Iterable[Field]) -> tuple[Field, ...]:
    return tuple(replace(it, name=stand_in(it.name), fields=with_stand_ins(it.fields)) for it in fields)


def has_stand_ins(fields: Iterable[Field]) -> bool:
    """Says whether Parquet uses stand-ins. The first release and `read.engine: bigquery` use none."""
    return any(it.name.startswith(_STAND_IN) or has_stand_ins(it.fields) for it in fields)
