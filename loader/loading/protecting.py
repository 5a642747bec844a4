"""Gives a ledger's tables the policy tags and row policies that their table has gained or changed since."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from loader.config.column_roles import matching_roles, ordering_roles
from loader.config.settings.tables import TableSettings
from loader.loading.fitting import fit_side_table, without_access_rules
from loader.loading.jobs import JobRunner
from loader.model.columns.fields import by_key
from loader.model.columns.names import find_field, match_key
from loader.model.columns.traits import protected_like
from loader.model.values import Field, TableRef, TableSpec
from loader.planning.ledger.layout import value_column
from loader.state.protocol.phases import Batch


def protect_baseline(
    jobs: JobRunner, batch: Batch, baseline: TableRef, table: TableSpec, warn: Callable[[str], None]
) -> None:
    """Gives each column of the baseline the access rules of the table's column with the same name.

    `warn` is called if the account may not set them. `batch` only gives ids to any jobs.
    """
    own = by_key(table.fields)
    _copy_access_rules(jobs, batch, baseline, table.ref, lambda it: own.get(match_key(it.name)), warn)


def protect_ledger(
    jobs: JobRunner,
    batch: Batch,
    ledger: TableRef,
    table: TableSpec,
    settings: TableSettings,
    warn: Callable[[str], None],
) -> None:
    """Gives each column of the ledger the access rules of the table's column whose values it holds.

    Every batch does this as it fits the ledger. This is for the daily sweep, as the next batch may be far
    off. `batch` and `warn` are as in `protect_baseline`.
    """
    values = by_key(map(value_column, table.fields))
    roles = (*matching_roles(settings), *ordering_roles(settings))
    marked = [find_field(table.fields, name) for _, name in roles]

    def source_of(field: Field) -> Field | None:
        # A mark's columns are numbered and not named, so an unprotected one takes the rules of any of them.
        is_mark = field.name.startswith(("key_", "order_"))
        return reduce(protected_like, marked, field) if is_mark else values.get(field.name)

    _copy_access_rules(jobs, batch, ledger, table.ref, source_of, warn)


def _copy_access_rules(
    jobs: JobRunner,
    batch: Batch,
    copy: TableRef,
    table: TableRef,
    source_of: Callable[[Field], Field | None],
    warn: Callable[[str], None],
) -> None:
    if info := jobs.warehouse.table(copy):
        pairs = zip(without_access_rules(info.spec).fields, map(source_of, info.spec.fields), strict=True)
        wanted = replace(info.spec, fields=tuple(protected_like(*it) for it in pairs))
        fit_side_table(jobs, batch, wanted, info, table, warn)
