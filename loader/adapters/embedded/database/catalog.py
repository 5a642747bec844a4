"""Records each table of the embedded warehouse with its BigQuery definition, which DuckDB cannot hold.

Partitioning, clustering, descriptions and expiry are kept as JSON in a table of the same file, so that they
change in the same transaction as the table itself.
"""

import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from datetime import datetime

from pydantic import TypeAdapter

from loader.adapters.embedded.database.engine import Engine
from loader.adapters.embedded.translation.quoting import (
    DATABASE,
    LOADER_SCHEMA,
    name,
    schema_of,
    table_name,
    text,
)
from loader.adapters.embedded.translation.types import column_definition
from loader.config.role_types import CLUSTERABLE, MAX_CLUSTERING
from loader.model.errors import ServiceError
from loader.model.frozen import frozen
from loader.model.values import EXPIRY, Field, Partitioning, TableRef, TableSpec


@frozen
class StoredTable:
    spec: TableSpec
    """The table's definition. Its ref has no project if the table is in the warehouse's own."""
    etag: str
    is_view: bool = False
    """True for a view, and for a staging table, which is a view on its files and also has `expires`."""
    expires: datetime | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    """The table's OPTIONS, as SQL. Only the table's expiry has any effect."""
    changed: datetime | None = None
    """When a statement last wrote the table's rows."""
    owner: str | None = None
    """The label that says which loader's state feeds the table."""

    def has_expired(self, now: datetime) -> bool:
        expires = _time_of_literal(self.options[EXPIRY]) if EXPIRY in self.options else self.expires
        return expires is not None and expires <= now


def _time_of_literal(sql: str) -> datetime | None:
    """Parses a stored expiry. Returns None for any other SQL, which only an earlier release stored."""
    literal = re.fullmatch(r"TIMESTAMP '([-\d]+[ T][:.\d]+\+00(:00)?)'", sql)
    return datetime.fromisoformat(literal[1]) if literal else None


_STORED_TABLE = TypeAdapter(StoredTable)


class DatabaseCatalog:
    """Creates, finds and drops tables. A change must be made inside a transaction."""

    def __init__(self, engine: Engine, project: str | None, now: Callable[[], datetime]) -> None:
        self._engine = engine
        self._now = now
        self._project = project
        self._loaded: dict[str, StoredTable] | None = None

    def forget(self) -> None:
        """Empties the cache, after a rollback."""
        self._loaded = None

    def entries(self) -> dict[str, StoredTable]:
        if self._loaded is None:
            rows = self._engine.execute(f"SELECT name, entry FROM {LOADER_SCHEMA}.tables")
            self._loaded = {key: _STORED_TABLE.validate_json(entry) for key, entry in rows}
        return self._loaded

    def find(self, ref: TableRef) -> StoredTable | None:
        return self.entries().get(str(self._without_own_project(ref)))

    def get(self, ref: TableRef) -> StoredTable:
        entry = self.find(ref)
        if entry is None:
            raise ServiceError("notFound", f"Not found: Table {self.full_name(ref)}")
        return entry

    def spec(self, ref: TableRef) -> TableSpec:
        return self.get(ref).spec

    def full_name(self, ref: TableRef) -> str:
        project = ref.project or self._project
        return f"{project}:{ref.dataset}.{ref.table}" if project else f"{ref.dataset}.{ref.table}"

    def create(
        self,
        spec: TableSpec,
        *,
        view: str | None = None,
        expires: datetime | None = None,
        options: Mapping[str, str] | None = None,
    ) -> StoredTable:
        """Creates an empty table or, given a SELECT in DuckDB's SQL, a view that stands in for one."""
        spec = replace(spec, ref=self._without_own_project(spec.ref))
        check_definition(spec)
        self._refuse_other_case(spec.ref)
        columns = ", ".join(map(column_definition, spec.fields))
        table = table_name(spec.ref)
        self._engine.execute(
            f"CREATE SCHEMA IF NOT EXISTS {DATABASE}.{name(schema_of(spec.ref))};"
            + (f"CREATE VIEW {table} AS {view}" if view else f"CREATE TABLE {table} ({columns})")
        )
        return self.save(StoredTable(spec, "", view is not None, expires, options or {}, self._now()))

    def save(self, entry: StoredTable) -> StoredTable:
        """Stores a table's changed definition under a new etag. It does not alter the table in DuckDB."""
        # BigQuery does not report an empty collation.
        fields = tuple(replace(it, collation=None) if it.collation == "" else it for it in entry.spec.fields)
        return self._store(replace(entry, spec=replace(entry.spec, fields=fields), etag=uuid.uuid4().hex))

    def note_change(self, ref: TableRef) -> None:
        """Records that the table's rows have just been written."""
        self._store(replace(self.get(ref), changed=self._now()))

    def has_rows(self, entry: StoredTable) -> bool:
        """True if the table has a row. A view counts as empty, as its files may be gone."""
        probe = f"SELECT 1 FROM {table_name(entry.spec.ref)} LIMIT 1"
        return not entry.is_view and bool(self._engine.execute(probe))

    def expired(self) -> list[TableRef]:
        now = self._now()
        return [entry.spec.ref for entry in self.entries().values() if entry.has_expired(now)]

    def _store(self, entry: StoredTable) -> StoredTable:
        key = str(entry.spec.ref)
        stored = text(_STORED_TABLE.dump_json(entry, exclude_defaults=True).decode())
        if key in self.entries():
            self._engine.execute(
                f"UPDATE {LOADER_SCHEMA}.tables SET entry = {stored} WHERE name = {text(key)}"
            )
        else:
            self._engine.execute(f"INSERT INTO {LOADER_SCHEMA}.tables VALUES ({text(key)}, {stored})")
        self.entries()[key] = entry
        return entry

    def drop(self, ref: TableRef) -> None:
        if entry := self.find(ref):
            key = str(entry.spec.ref)
            self._engine.execute(
                f"DROP {'VIEW' if entry.is_view else 'TABLE'} IF EXISTS {table_name(entry.spec.ref)};"
                f"DELETE FROM {LOADER_SCHEMA}.tables WHERE name = {text(key)}"
            )
            del self.entries()[key]

    def writable(self, ref: TableRef) -> StoredTable:
        """Returns the table. A staging table, which is stored as a view, is first turned into a real one."""
        entry = self.get(ref)
        if not entry.is_view:
            return entry
        if entry.expires is None:
            raise ServiceError("invalid", f"{self.full_name(ref)} is a view, and cannot be changed.")
        table = table_name(entry.spec.ref)
        self._engine.execute(f"CREATE TEMP TABLE copied AS FROM {table}")
        self.drop(ref)
        entry = self.create(entry.spec, expires=entry.expires, options=entry.options)
        self._engine.execute(f"INSERT INTO {table} FROM temp.copied; DROP TABLE temp.copied")
        return entry

    def _without_own_project(self, ref: TableRef) -> TableRef:
        return replace(ref, project=None) if ref.project and ref.project == self._project else ref

    def _refuse_other_case(self, ref: TableRef) -> None:
        wanted = str(ref).lower()
        if twin := next((key for key in self.entries() if key.lower() == wanted), None):
            raise ServiceError(
                "invalid",
                f"The embedded warehouse cannot hold both {twin} and {ref}, "
                "whose names differ only in letter case. Rename one.",
            )


def check_definition(spec: TableSpec) -> None:
    """Refuses a table that BigQuery would refuse, so that a config which works here works there."""
    _check_fields(spec.fields, str(spec.ref))
    columns = {field.name.lower(): field for field in spec.fields if field.mode != "REPEATED"}
    if spec.partitioning:
        _check_partitioning(spec.partitioning, columns)
    if len(spec.clustering) > MAX_CLUSTERING:
        raise _invalid(f"Too many clustering fields, only {MAX_CLUSTERING} are allowed.")
    for column in spec.clustering:
        field = columns.get(column.lower())
        if field is None or field.type not in CLUSTERABLE:
            raise _invalid(
                f"The field specified for clustering, {column}, must be a top-level column of one of "
                f"these types: {', '.join(sorted(CLUSTERABLE))}."
            )
        if field.collation:
            raise _invalid(
                f"CLUSTER BY STRING column {column} with collation {field.collation} isn't supported"
            )


def _check_fields(fields: Sequence[Field], owner: str) -> None:
    if not fields:
        raise _invalid(f"{owner} must have at least one field.")
    seen = set()
    for column in fields:
        if column.name.lower() in seen:
            raise _invalid(f"Field {column.name} already exists in schema")
        seen.add(column.name.lower())
        if column.type == "STRUCT":
            _check_fields(column.fields, f"Field {column.name}")


def _check_partitioning(partitioning: Partitioning, columns: dict[str, Field]) -> None:
    if partitioning.column is None:
        return
    allowed = ["INT64"] if partitioning.range else ["TIMESTAMP", "DATETIME"]
    if not partitioning.range and partitioning.unit != "HOUR":
        allowed.append("DATE")
    field = columns.get(partitioning.column.lower())
    if field is None or field.type not in allowed:
        raise _invalid(
            f"The field specified for partitioning, {partitioning.column}, must be a top-level column "
            f"of type {' or '.join(allowed)}."
        )


def _invalid(message: str) -> ServiceError:
    return ServiceError("invalid", message)
