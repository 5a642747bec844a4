"""Describes, creates, changes and drops BigQuery's tables and datasets. `warehouse.py` adds the jobs."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from loader.adapters.gcp import resources
from loader.adapters.gcp.calls import call
from loader.adapters.gcp.clients import bigquery_client, bigquery_library
from loader.adapters.gcp.failures import as_version_conflict, ignoring
from loader.adapters.gcp.replacement import table_options, table_protections, would_gain_expiry
from loader.adapters.gcp.resources import ApiJson
from loader.model.errors import ServiceError, VersionConflict
from loader.model.frozen import frozen
from loader.model.ids import digest
from loader.model.ports import Deadline
from loader.model.sql.references import tables_read
from loader.model.values import (
    OWNER_LABEL,
    ROW_POLICIES,
    UNSEEN_RULES,
    Field,
    TableExtras,
    TableInfo,
    TableRef,
    TableSpec,
)

SCRATCH_EXPIRY = timedelta(days=1)


@frozen
class BigQueryTables:
    project: str
    location: str | None
    deadline: Deadline
    lasting_datasets: Collection[str] = ()
    """The loader's own datasets whose tables must never expire."""

    def table(self, ref: TableRef) -> TableInfo | None:
        table = self._table_resource(ref)
        return None if table is None else resources.table_info(ref, table)

    def extras(self, ref: TableRef) -> TableExtras:
        table = self._table_resource(ref)
        if table is None:
            raise ServiceError("notFound", f"Not found: Table {ref}")
        protections, dataset = table_protections(table), {}
        try:
            dataset = self._dataset_resource(ref.project, ref.dataset)
            protections.extend(self._protections_kept_elsewhere(ref, table, dataset))
        except ServiceError as error:
            if error.failure.reason != "accessDenied":
                raise
            protections.append(UNSEEN_RULES)
        return TableExtras(table_options(table, dataset), tuple(protections))

    def _protections_kept_elsewhere(self, ref: TableRef, table: ApiJson, dataset: ApiJson) -> Iterator[str]:
        """Names what a replacement would lose, among the things that the table's own resource omits."""
        if would_gain_expiry(table, dataset):
            yield "an exemption from its dataset's default expiry"
        yield from (f"materialized view {view}" for view in self._materialized_views_of(ref))
        if self._call("get_iam_policy", self._table(ref)).to_api_repr().get("bindings"):
            yield "IAM bindings of its own"
        if self._row_policies(ref):
            yield ROW_POLICIES

    def _materialized_views_of(self, ref: TableRef) -> Iterator[TableRef]:
        """A table does not name its views, so this searches each dataset that the account can see."""
        project = ref.project or self.project
        for dataset in self._listing(f"/projects/{project}/datasets", "datasets"):
            name = dataset["datasetReference"]["datasetId"]
            with ignoring("accessDenied", "notFound"):
                for listed in self._listing(f"/projects/{project}/datasets/{name}/tables", "tables"):
                    view = TableRef(name, listed["tableReference"]["tableId"], ref.project)
                    found = self._table_resource(view) if listed.get("type") == "MATERIALIZED_VIEW" else None
                    bases = tables_read(found["materializedView"]["query"]) if found else ()
                    if replace(ref, project=project) in _in_project(bases, project):
                        yield view

    def hides_data(self, ref: TableRef, columns: Collection[str]) -> bool:
        """Unlike a query, `tabledata.list` is refused unless the caller sees every row and each value."""
        wanted = {name.lower() for name in columns}
        for base, table in self._stored_tables_behind(ref):
            fields = table.get("schema", {}).get("fields", ())
            named = [it["name"] for it in fields if it["name"].lower() in wanted]
            selected = named or [it["name"] for it in fields if not it.get("policyTags")][:1]
            try:
                self._get(f"{self._table(base).path}/data", maxResults=1, selectedFields=",".join(selected))
            except ServiceError as error:
                if error.failure.reason != "accessDenied":
                    raise
                return True
        return False

    def _stored_tables_behind(self, ref: TableRef) -> list[tuple[TableRef, ApiJson]]:
        """Returns the table, or those that a view reads, as far as the account may describe them."""
        table: ApiJson = {}
        with ignoring("accessDenied", "invalid"):
            table = self._table_resource(ref) or {}
        if view := table.get("view") or table.get("materializedView"):
            bases = _in_project(tables_read(view["query"]), ref.project)
            return [found for base in bases if base != ref for found in self._stored_tables_behind(base)]
        return [(ref, table)] if table.get("type") in ("TABLE", "SNAPSHOT") else []

    def purge_deleted(self) -> None:
        """BigQuery does this by itself, once its time travel and fail-safe storage have run out."""

    def copy_row_policies(self, table: TableRef, copy: TableRef) -> None:
        """The copy gets one policy, which is named after its grantees so that a change of them shows."""
        policies = {}
        with ignoring("notFound", "accessDenied"):
            policies = self._row_policies(table)
        if not policies:
            return
        unfiltered = (
            name for name, condition in policies.items() if condition.strip("() ").upper() == "TRUE"
        )
        grantees = sorted({it for name in unfiltered for it in self._grantees(table, name)})
        if not grantees:
            raise ServiceError("accessDenied", f"{table} has no row access policy with FILTER USING (TRUE)")
        own, path = f"loader_{digest(*grantees, length=12)}", self._row_policies_path(copy)
        with ignoring("notFound"):
            standing = self._row_policies(copy)
            if own not in standing:
                reference = resources.table_reference(copy, self.project) | {"policyId": own}
                policy = {
                    "rowAccessPolicyReference": reference,
                    "filterPredicate": "TRUE",
                    "grantees": grantees,
                }
                with ignoring("duplicate"):
                    self._call("_call_api", method="POST", path=path, data=policy)
            # The others go last, as a table with no policy shows all its rows.
            for name in sorted(standing.keys() - {own}):
                self._call("_call_api", method="DELETE", path=f"{path}/{name}")

    def _row_policies(self, ref: TableRef) -> dict[str, str]:
        """Maps the name of each of the table's row access policies to its condition."""
        policies = self._listing(self._row_policies_path(ref), "rowAccessPolicies", size="pageSize")
        return {it["rowAccessPolicyReference"]["policyId"]: it["filterPredicate"] for it in policies}

    def _grantees(self, ref: TableRef, policy: str) -> list[str]:
        path = f"{self._row_policies_path(ref)}/{policy}:getIamPolicy"
        bindings = self._call("_call_api", method="POST", path=path, data={}).get("bindings", ())
        return [member for it in bindings for member in it["members"]]

    def _row_policies_path(self, ref: TableRef) -> str:
        return f"{self._table(ref).path}/rowAccessPolicies"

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
        """A new table takes its dataset's default expiry, and the call that makes it cannot say "none"."""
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

    def _table_resource(self, ref: TableRef) -> ApiJson | None:
        with ignoring("notFound"):
            return dict(self._call("get_table", self._table(ref)).to_api_repr())
        return None

    def _dataset_resource(self, project: str | None, dataset: str) -> ApiJson:
        return dict(self._call("get_dataset", self._dataset(project, dataset)).to_api_repr())

    def _get(self, path: str, **parameters: object) -> ApiJson:
        """Makes a call for which the client has no method, or none that takes a single try."""
        return dict(self._call("_call_api", method="GET", path=path, query_params=parameters))

    def _listing(self, path: str, key: str, size: str = "maxResults") -> Iterator[ApiJson]:
        """`size` is the name that this method of the API has for the length of a page."""
        page = self._get(path, **{size: 1000})
        yield from page.get(key) or ()
        while token := page.get("nextPageToken"):
            page = self._get(path, pageToken=token, **{size: 1000})
            yield from page.get(key) or ()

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

    def _table(self, ref: TableRef, resource: ApiJson | None = None) -> Any:
        reference = resources.table_reference(ref, self.project)
        return bigquery_library().Table.from_api_repr({"tableReference": reference, **(resource or {})})

    def _dataset(self, project: str | None, dataset: str) -> Any:
        bigquery = bigquery_library()
        return bigquery.Dataset(bigquery.DatasetReference(project or self.project, dataset))

    def _call(self, method: str, /, *arguments: Any, **options: Any) -> Any:
        """Makes one try of a method of Google's client, whose own retries would outlast a function."""
        return call(self.deadline, partial(self._request, method, arguments, options))

    def _request(self, method: str, arguments: Sequence[Any], options: ApiJson, timeout: float) -> Any:
        return getattr(self._client(), method)(*arguments, **options, retry=None, timeout=timeout)

    def _client(self) -> Any:
        return bigquery_client(self.project, self.location)


def _in_project(tables: Iterable[TableRef], project: str | None) -> list[TableRef]:
    """Gives the project to each table that names none, as BigQuery does for the tables that a view reads."""
    return [replace(it, project=it.project or project) for it in tables]
