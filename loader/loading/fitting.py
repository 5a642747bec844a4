"""Creates a table, or gives it the columns that it lacks."""

from collections.abc import Callable
from dataclasses import replace

from loader.config.settings.tables import TableSettings
from loader.loading.jobs import JobFailed, JobRunner
from loader.loading.reporter import Reporter
from loader.model.columns.names import find_field
from loader.model.columns.traits import is_protected, unprotected, with_rules_replaced
from loader.model.errors import ServiceError, TableHeld, VersionConflict
from loader.model.faults import Remedy
from loader.model.ports import Warehouse
from loader.model.service_failures import Kind, kind_of
from loader.model.values import TableInfo, TableRef, TableSpec
from loader.planning.ledger.layout import with_table_names
from loader.planning.schema.changes import cannot_widen, patched_fields, widening_statement
from loader.state.protocol.phases import Batch

TO_PROTECT = (
    "Grant `bigquery.dataOwner` on that dataset and, if the table has row policies, "
    "`bigquery.rowAccessPolicies.getIamPolicy` on the table"
)


def fit_table(
    jobs: JobRunner,
    batch: Batch,
    wanted: TableSpec,
    existing: TableInfo | None,
    *,
    replaces_rules: bool = False,
) -> None:
    """Creates the table if `existing` is None, and otherwise adds and widens columns to match `wanted`.

    An existing column keeps its access rules, such as policy tags. With `replaces_rules` it takes those of
    `wanted`, provided that `wanted` has any. `batch` only gives an id to the job that widens.
    """
    if existing is None:
        jobs.warehouse.create_table(wanted)
        return
    fields = patched_fields(existing.spec, wanted) or existing.spec.fields
    if replaces_rules and is_protected(*wanted.fields):
        fields = tuple(with_rules_replaced(it, find_field(wanted.fields, it.name)) for it in fields)
    if fields != existing.spec.fields:
        try:
            jobs.warehouse.set_fields(existing, fields)
        except VersionConflict as error:
            message = f"{wanted.ref} changed while its schema was being fitted"
            raise ServiceError("backendError", message) from error
    if sql := widening_statement(existing.spec, wanted):
        try:
            jobs.unplanned_query(batch, "widen", sql)
        except JobFailed as failed:
            if kind_of(failed.failure) not in (Kind.DATA, Kind.BUFFER):
                raise
            shown = replace(existing, spec=with_table_names(existing.spec))
            raise cannot_widen(shown, with_table_names(wanted), failed.failure.message) from failed


def fit_side_table(
    jobs: JobRunner,
    batch: Batch,
    wanted: TableSpec,
    existing: TableInfo | None,
    table: TableRef,
    warn: Callable[[str], None],
) -> None:
    """Fits a ledger, a shadow or a scratch table. It holds values of `table`, and so takes its access rules.

    If the account may not set those, `warn` is called before any value can be written without them.
    """
    if existing and existing.expires:  # Marks that expired would let an old file win.
        jobs.warehouse.create_table(without_access_rules(existing.spec))
        existing = jobs.warehouse.table(wanted.ref)
    try:
        fit_table(jobs, batch, wanted, existing, replaces_rules=True)
    except ServiceError as error:
        if error.failure.reason != "accessDenied" or not is_protected(*wanted.fields):
            raise
        warn(f"{wanted.ref} is for values of protected columns, and cannot be protected: {error}")
        fit_table(jobs, batch, without_access_rules(wanted), existing)
    restrict_rows(jobs.warehouse, wanted.ref, table, warn)


def restrict_rows(warehouse: Warehouse, copy: TableRef, table: TableRef, warn: Callable[[str], None]) -> None:
    """Restricts `copy` as the row access policies of `table` require, or calls `warn` if that is denied."""
    try:
        warehouse.copy_row_policies(table, copy)
    except ServiceError as error:
        if error.failure.reason != "accessDenied":
            raise
        warn(f"{copy} is for rows that the policies of {table} hide, and cannot be protected: {error}")


def hold_or_warn_unprotected(settings: TableSettings, reporter: Reporter, batch: Batch, problem: str) -> None:
    """Holds the table, or warns if that is allowed, when a copy of protected values cannot be protected."""
    if "table_unprotected" not in settings.allow:
        raise TableHeld(
            "table_unprotected",
            problem,
            f"{TO_PROTECT}, and retry",
            Remedy("If all its readers may see those values", adds={"allow": ["table_unprotected"]}),
        )
    reporter.log("WARNING", "table_unprotected", problem, batch=batch.id)


def without_access_rules(spec: TableSpec) -> TableSpec:
    return replace(spec, fields=tuple(map(unprotected, spec.fields)))
