"""Declares the plain values that every package shares, such as `Field`, `TableRef` and `SourceFile`.

Those that state objects hold are part of the stored format.
"""

from collections.abc import Mapping
from dataclasses import field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from loader.model.frozen import frozen

UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

ROW_POLICIES = "row access policies"
UNSEEN_RULES = "access rules, if it has any: to see them, this account needs bigquery.rowAccessPolicies.list"
"""Stands in `TableExtras.protections` if the account may not list the table's row policies."""

OWNER_LABEL = "loader_owner"
"""The label that says which loader's state feeds a table, so that a second loader notices the first."""

KEPT_COPY_LABELS = "[('loader', 'kept')]"
"""The `labels` option of a backup table, which holds what a command removed or replaced."""

EXPIRY = "expiration_timestamp"
PARTITION_EXPIRY = "partition_expiration_days"
DEFAULT_COLLATION = "default_collation"
"""The key of the default collation among a table's options, though DDL gives it its own clause."""

Row = dict[str, Any]
"""One row of a query's result.

A STRUCT is a dict, an ARRAY a list, a NUMERIC a Decimal, and JSON its parsed value. A TIMESTAMP is a datetime
with a zone, and a DATETIME is one without.
"""

TypeName = Literal[
    "STRING", "BYTES", "INT64", "NUMERIC", "BIGNUMERIC", "FLOAT64", "BOOL", "DATE", "TIME", "DATETIME",
    "TIMESTAMP", "INTERVAL", "RANGE", "JSON", "GEOGRAPHY", "STRUCT",
]  # fmt: skip


@frozen
class Field:
    """A column, or a field of a STRUCT. An ARRAY is its element's type with mode REPEATED."""

    name: str
    type: TypeName
    mode: Literal["NULLABLE", "REQUIRED", "REPEATED"] = "NULLABLE"
    fields: tuple["Field", ...] = ()
    precision: int | None = None
    scale: int | None = None
    max_length: int | None = None
    range_of: TypeName | None = None
    default: str | None = None
    description: str | None = None
    access_rules: tuple[tuple[str, str], ...] = ()
    """Policy tags and the like: each key of BigQuery's schema, with its value as JSON."""
    collation: str | None = None
    """The collation. For a new column, "" means none, even if the dataset has a default."""
    rounding_mode: str | None = None
    is_generated: bool = field(default=False, compare=False)
    """True if BigQuery fills the column itself, and refuses a statement that gives it a value."""


@frozen
class TableRef:
    """A table's name. With no project, it is in the warehouse's own."""

    dataset: str
    table: str
    project: str | None = None

    def __str__(self) -> str:
        return ".".join(filter(None, (self.project, self.dataset, self.table)))

    @classmethod
    def parse(cls, name: str) -> "TableRef":
        # A domain-scoped project, such as example.com:sales, holds a dot of its own.
        *project, dataset, table = name.rsplit(".", 2)
        return cls(dataset, table, project[0] if project else None)


@frozen
class Partitioning:
    """Partitions by time, where no `column` means the time of ingestion, or by a range of integers."""

    column: str | None
    unit: Literal["HOUR", "DAY", "MONTH", "YEAR"] | None = "DAY"
    range: tuple[int, int, int] | None = None
    """The start, the end and the step."""
    require_filter: bool = False


@frozen
class TableSpec:
    """A table's name, columns and layout."""

    ref: TableRef
    fields: tuple[Field, ...]
    partitioning: Partitioning | None = None
    clustering: tuple[str, ...] = ()


@frozen
class StreamingBuffer:
    oldest_entry: datetime | None


@frozen
class TableInfo:
    """A table as it stands in the warehouse."""

    spec: TableSpec
    etag: str
    streaming_buffer: StreamingBuffer | None = None
    partition_expiry: timedelta | None = None
    expires: bool = False
    """True if the table or its partitions will be deleted in time."""
    stored_bytes: int = 0
    """The bytes that reading the whole table is billed as. The embedded warehouse gives 0."""
    filled: datetime | None = None
    """When the table was last changed, or None if it has no rows."""
    owner: str | None = None
    """The value of its `OWNER_LABEL`."""
    changed: datetime | None = field(default=None, compare=False)
    """When the table was last changed, even if that left it empty."""
    has_time_travel: bool = True
    """True if a query can read the table as it was earlier, which the embedded warehouse cannot."""


@frozen
class TableExtras:
    """What a table has besides its spec and its rows, and would lose by being replaced or dropped."""

    options: Mapping[str, str]
    """The options that DDL can state again, as GoogleSQL literals under their names in OPTIONS."""
    protections: tuple[str, ...]
    """The protections that DDL cannot state again. Each is a phrase that completes "The table has"."""


@frozen
class SourceFile:
    """One generation of one object in a landing bucket."""

    bucket: str
    name: str
    generation: str
    size: int
    checksum: str | None
    """CRC32C of the stored bytes, in base64, as Cloud Storage gives it."""
    created: datetime
    text_id: str | None = field(default=None, compare=False)
    """An id that a copy of the file shares, even with other compression or line ends.

    It is None until a batch has looked for copies, and if it would equal the id of the file's bytes.
    """

    @property
    def uri(self) -> str:
        return f"gs://{self.bucket}/{self.name}"

    @property
    def is_local(self) -> bool:
        """True if the file is in a local folder, and not in a bucket."""
        # A local file's generation is its time in microseconds, followed by ten digits of its checksum.
        return self.generation[:-10] == str(max(0, (self.created - UNIX_EPOCH) // timedelta(microseconds=1)))


def split_uri(uri: str) -> tuple[str, str]:
    """Splits `gs://bucket/name` into the bucket and the name."""
    bucket, _, name = uri.removeprefix("gs://").partition("/")
    return bucket, name


@frozen
class Counts:
    """How many rows a statement changed."""

    inserted: int = 0
    updated: int = 0
    deleted: int = 0


@frozen
class Failure:
    """An error as a service words it. `reason` is from BigQuery's list, whatever the service."""

    reason: str
    message: str


@frozen
class Job:
    id: str
    done: bool
    failure: Failure | None = None
    counts: Counts = Counts()
    bytes_billed: int = 0
    statements: tuple["Job", ...] = ()
    """The outcome of each statement between a transaction's BEGIN and COMMIT, in order."""
    started: datetime | None = field(default=None, compare=False)
    """When it began, by the warehouse's clock. Only a warehouse that can read a table's past gives this."""


@frozen
class TimeSpellings:
    """The `read` settings for dates and times, with which SQL parses the text that a load job staged."""

    date_format: str | None = None
    timestamp_format: str | None = None
    timezone: str | None = None


@frozen
class FileLoad:
    """Users' files, as a load job is told to read them."""

    uris: tuple[str, ...]
    format: str
    fields: tuple[Field, ...] = ()
    """The schema, which is empty for a format that carries its own."""
    ignores_unknown: bool = False
    encoding: str = "UTF-8"
    delimiter: str = ","
    quote: str = '"'
    quoted_newlines: bool = True
    skip_rows: int = 0
    nulls: tuple[str, ...] = ()
