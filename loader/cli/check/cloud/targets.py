"""Checks that the config's own tables can be written, and what that costs. Dry runs change no row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from loader.adapters.gcp.permissions import Resource
from loader.app.loading import Loading
from loader.cli.check.cloud.findings import Finding, Unmet, attempt, needs_of
from loader.cli.check.cloud.scratch import ScratchArea
from loader.config.column_roles import matching_roles
from loader.config.settings.tables import TableSettings
from loader.loading.lookup_tables import lookup_tables, require_full_view
from loader.model.columns.names import find_field
from loader.model.columns.traits import is_protected, leaves
from loader.model.errors import ServiceError
from loader.model.sql import statements as sql
from loader.model.sql.comparing import fingerprint
from loader.model.sql.quoting import cast
from loader.model.values import Field, TableRef, TableSpec
from loader.planning.cost import DailyCost
from loader.planning.modes.target import any_partition
from loader.planning.schema.differences import differences, hold_if_different

_TO_WRITE = needs_of(Resource.DATASETS, "bigquery.tables.updateData")
_TO_READ_TAGGED = needs_of(Resource.POLICY_TAGS, "datacatalog.categories.fineGrainedGet")
_TO_TAG = (
    *needs_of(Resource.DATASETS, "bigquery.tables.setCategory"),
    *needs_of(Resource.POLICY_TAGS, "datacatalog.taxonomies.get"),
)


def check_targets(scratch: ScratchArea) -> Iterator[Finding]:
    invocation = scratch.invocation
    tables = list(enumerate(scratch.configured_tables))
    for findings in invocation.ports.drainers.map(lambda it: list(_check_target(scratch, *it)), tables):
        yield from findings


def _check_target(scratch: ScratchArea, number: int, ref: TableRef) -> Iterator[Finding]:
    settings = Loading(scratch.invocation).destination(ref).settings
    try:
        info = scratch.retried(scratch.warehouse.table, ref)
    except ServiceError as error:  # The findings about the table's dataset name the missing role.
        yield Finding("target", f"write to {ref}", "failed", str(error))
        return
    if lookup_tables(settings):
        see_all = partial(require_full_view, scratch.warehouse, settings)
        yield attempt("target", f"see all of the tables that {ref} reads", see_all)
    stored = info.spec.fields if info else ()
    if to_make := [
        it for it in settings.schema_fields if is_protected(it) and not find_field(stored, it.name)
    ]:
        probe = TableSpec(replace(ref, table=f"{scratch.name}_tags{number}"), tuple(to_make))
        yield attempt(
            "target", f"protect new columns of {ref}", partial(_try_policy_tags, scratch, probe), _TO_TAG
        )
    if info is None:
        yield Finding("target", f"write to {ref}", "skipped", "It does not exist yet.")
    else:
        yield from _check_existing_table(scratch, settings, info.spec)


def _try_policy_tags(scratch: ScratchArea, probe: TableSpec) -> None:
    """Makes a table with the protected columns, and checks that adding a column keeps their protection."""
    warehouse, retried = scratch.warehouse, scratch.retried
    scratch.tables.add(probe.ref)
    retried(warehouse.create_table, probe)
    if made := retried(warehouse.table, probe.ref):
        retried(warehouse.set_fields, made, (*made.spec.fields, Field("_loader_added", "INT64")))
    extended = retried(warehouse.table, probe.ref)
    kept = {path for path, it in leaves(extended.spec.fields if extended else ()) if it.access_rules}
    if lost := [path for path, it in leaves(probe.fields) if it.access_rules and path not in kept]:
        raise Unmet(f"After a column was added, these had no access rules: {', '.join(lost)}.")


def _check_existing_table(
    scratch: ScratchArea, settings: TableSettings, table: TableSpec
) -> Iterator[Finding]:
    matched = [it for _, name in matching_roles(settings) if (it := find_field(table.fields, name))]
    updates = not settings.traits.only_adds_rows

    def write() -> None:
        hold_if_different(settings, table)
        scratch.retried(
            scratch.warehouse.dry_run,
            _merge_of_nothing(table, matched) if updates else _insert_of_nothing(table),
        )
        if lacking := [it.message for it in differences(settings, table) if it.setting == "schema"]:
            raise Unmet(f"{'. '.join(lacking)}. Run `loader migrate {table.ref}`.", "warning")

    needs = _TO_READ_TAGGED if updates and is_protected(*matched) else _TO_WRITE
    yield (written := attempt("target", f"write to {table.ref}", write, needs))
    if written.state == "failed" or not updates:
        return
    try:
        cost = DailyCost(
            settings,
            table,
            scratch.retried(scratch.warehouse.dry_run, _merge_of_nothing(table, table.fields)),
        )
    except ServiceError as error:
        uses = "An update that keeps or compares values needs that, as `scd2`, `undo` and `migrate` do."
        missing = _TO_READ_TAGGED if is_protected(*table.fields) else ()
        yield Finding("target", f"read all of {table.ref}", "warning", f"{error} {uses}", missing)
        return
    name = f"the cost of {table.ref}"
    if table.partitioning:
        detail = f"At most {cost}. `loader plan FILE` counts only the partitions that a file touches."
        yield Finding("target", name, "ok", detail)
    else:
        yield Finding("target", name, "warning" if cost.warning else "ok", cost.warning or f"{cost}.")


def _insert_of_nothing(table: TableSpec) -> str:
    nothing = sql.select({it.name: cast("NULL", it) for it in table.fields}, "(SELECT 1)", ["FALSE"])
    return sql.insert_into(table.ref, (it.name for it in table.fields), nothing)


def _merge_of_nothing(table: TableSpec, read: Sequence[Field]) -> str:
    """Returns a MERGE that reads the columns in `read` and matches no row."""
    text = fingerprint([(sql.column(sql.TARGET, it.name), it) for it in read])
    on = [f"{text} = {sql.INPUT}.text", *any_partition(table)]
    return sql.merge(table.ref, "SELECT 'no row' AS text", on, [sql.when("MATCHED", [], "DELETE")])
