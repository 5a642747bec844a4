"""Finds what guards a BigQuery table or depends on it, such as row access policies, IAM bindings and views.

The loader asks for three reasons: to say what replacing the table would lose, to learn whether this account
sees all of a table's data, and to guard its own copies of a table's rows as the table is guarded.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from loader.adapters.gcp import resources
from loader.adapters.gcp.bigquery_api import BigQueryApi
from loader.adapters.gcp.failures import ignoring
from loader.adapters.gcp.replacement import table_options, table_protections, would_gain_expiry
from loader.adapters.gcp.resources import ApiJson
from loader.model.errors import ServiceError
from loader.model.ids import digest
from loader.model.sql.references import tables_read
from loader.model.values import ROW_POLICIES, UNSEEN_RULES, TableExtras, TableRef


class BigQueryProtections(BigQueryApi):
    def extras(self, ref: TableRef) -> TableExtras:
        """Returns the options and the protections that the table would lose by being replaced."""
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
        """Searches each dataset that the account can see for views of the table, which does not name them."""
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
        """True if this account's queries would miss rows of the table, or get masks in those columns.

        A query would not say so. `tabledata.list` is refused unless the caller sees all, so this tries that.
        """
        wanted = {name.lower() for name in columns}
        for base, table in self._stored_tables_behind(ref):
            fields = table.get("schema", {}).get("fields", ())
            named = [it["name"] for it in fields if it["name"].lower() in wanted]
            # With no column to ask about, one without a policy tag still shows whether rows are hidden.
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

    def copy_row_policies(self, table: TableRef, copy: TableRef) -> None:
        """Lets only those who see all rows of `table` see any row of `copy`, if `table` has row policies.

        The copy gets one policy, for all who are granted a policy of `table` whose filter is TRUE. Its name
        is a digest of those grantees, so a policy that is out of date shows by its name, and is replaced.
        """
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


def _in_project(tables: Iterable[TableRef], project: str | None) -> list[TableRef]:
    """Gives the project to each table that names none, as BigQuery does for the tables that a view reads."""
    return [replace(it, project=it.project or project) for it in tables]
