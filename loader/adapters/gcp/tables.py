"""Describes, creates, changes and drops BigQuery's tables and datasets."""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta

from loader.adapters.gcp import resources
from loader.adapters.gcp.bigquery_api import BigQueryApi
from loader.adapters.gcp.calls import call
from loader.adapters.gcp.failures import as_version_conflict, ignoring
from loader.adapters.gcp.resources import ApiJson
from loader.model.errors import ServiceError, VersionConflict
from loader.model.frozen import frozen
from loader.model.values import OWNER_LABEL, Field, TableInfo, TableRef, TableSpec

SCRATCH_EXPIRY = timedelta(days=1)


@frozen
class BigQueryTables(BigQueryApi):
    lasting_datasets: Collection[str] = ()
    """The loader's own datasets whose tables must never expire."""

    def table(self, ref: TableRef) -> TableInfo | None:
        table = self._table_resource(ref)
        return None if table is None else resources.table_info(ref, table)

    def purge_deleted(self) -> None:
        """BigQuery does this by itself, once its time travel and fail-safe storage have run out."""

    def create_table(self, spec: TableSpec) -> None:
        resource = resources.layout(spec)
        if spec.partitioning and spec.partitioning.require_filter:
            resource["requirePartitionFilter"] = True

        with ignoring("duplicate"):
            try:
                self._call("create_table", self._table(spec.ref, resource))
            except ServiceError as error:
                if error.failure.reason != "notFound":
                    raise
                self._create_dataset(spec.ref.project, spec.ref.dataset)
                self._call("create_table", self._table(spec.ref, resource))
        if spec.ref.dataset in self.lasting_datasets and spec.ref.project in (None, self.project):
            self._remove_expiry(spec.ref)

    def _remove_expiry(self, ref: TableRef) -> None:
        """Removes the expiry that a new table took from its dataset, as creating it cannot opt out."""
        table = self._table_resource(ref) or {}
        if not resources.table_info(ref, table).expires:
            return
        lasting, changed = self._table(ref, {"expirationTime": None}), ["expires"]
        if by_time := table.get("timePartitioning"):
            lasting._properties["timePartitioning"] = by_time | {"expirationMs": None}
            changed.append("time_partitioning")
        self._call("update_table", lasting, changed)

    def create_view(self, ref: TableRef, sql: str) -> None:
        view = self._table(ref, {"view": {"query": sql, "useLegacySql": False}})
        with ignoring("duplicate"):
            self._call("create_table", view)

    def set_fields(self, table: TableInfo, fields: Sequence[Field]) -> None:
        """Gives the table these fields, or raises `VersionConflict` if it has changed since it was read."""
        ref = table.spec.ref
        current = self._table_resource(ref)
        if current is None:
            raise ServiceError("notFound", f"Not found: Table {ref}")
        if resources.table_info(ref, current).etag != table.etag:
            raise VersionConflict(f"table {ref} has changed")
        existing = current.get("schema", {}).get("fields", [])
        # BigQuery refuses a new column that has a default, but lets a column gain one.
        bare = resources.patched_fields(existing, fields, defaults=False)
        full = resources.patched_fields(existing, fields, defaults=True)
        etag = self._patch_schema(ref, bare, table.etag)
        if full != bare:
            self._patch_schema(ref, full, etag)

    def set_clustering(self, ref: TableRef, columns: Sequence[str]) -> None:
        table = self._table(ref, {"clustering": {"fields": list(columns)} if columns else None})
        self._call("update_table", table, ["clustering_fields"])

    def set_owner(self, ref: TableRef, owner: str) -> None:
        self._call("update_table", self._table(ref, {"labels": {OWNER_LABEL: owner}}), ["labels"])

    def drop_table(self, ref: TableRef) -> None:
        with ignoring("notFound"):
            self._call("delete_table", self._table(ref))

    def sign_in(self) -> None:
        """Makes the client, which fails if there are no credentials."""
        call(self.deadline, lambda timeout: self._client())

    def dataset_location(self, project: str | None, dataset: str) -> str | None:
        with ignoring("notFound"):
            return str(self._dataset_resource(project, dataset).get("location"))
        return None

    def groups_with_access(self, dataset: str) -> set[str]:
        entries = self._dataset_resource(None, dataset).get("access") or ()
        return {it["specialGroup"] for it in entries if "specialGroup" in it}

    def create_dataset(self, dataset: str) -> None:
        self._create_dataset(None, dataset, SCRATCH_EXPIRY)

    def delete_dataset(self, dataset: str) -> None:
        self._call("delete_dataset", self._dataset(None, dataset), delete_contents=True, not_found_ok=True)

    def stream_row(self, table: TableRef, row: Mapping[str, object]) -> None:

        if errors := self._call("insert_rows_json", self._table(table), [dict(row)]):
            raise ServiceError("invalid", str(errors))

    def _patch_schema(self, ref: TableRef, fields: list[ApiJson], etag: str) -> str:
        table = self._table(ref, {"schema": {"fields": fields}, "etag": etag})
        with as_version_conflict(f"table {ref} has changed"):
            return str(self._call("update_table", table, ["schema"]).etag)

    def _create_dataset(self, project: str | None, dataset: str, expiry: timedelta | None = None) -> None:
        resource = self._dataset(project, dataset)
        if expiry:
            resource.default_table_expiration_ms = expiry // timedelta(milliseconds=1)
        with ignoring("duplicate"):
            self._call("create_dataset", resource)
