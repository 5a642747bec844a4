"""Lists the columns that a table's settings name, and the role that each has.

A column has a role if a setting names it, as `key: [id]` or `partition_by: day` do. The config's rules check
the roles against the declared columns, and planning checks them against each file's.
"""

from dataclasses import replace

from loader.config.settings.checks import Check
from loader.config.settings.tables import TableSettings
from loader.model.columns.fields import by_key
from loader.model.columns.names import match_key
from loader.model.columns.traits import with_traits_of
from loader.model.sql.references import input_columns
from loader.model.values import Field

Roles = list[tuple[str, str]]
"""Pairs of a setting and a column that it names, such as ("key", "id")."""


def declared_fields(settings: TableSettings) -> dict[str, Field]:
    """Returns the declared columns by `match_key`. A type under `columns` wins over the schema file's."""
    declared = by_key(settings.schema_fields)
    for column in settings.columns:
        if field := column.field:
            listed = declared.get(match_key(column.name), field)
            mode = "REQUIRED" if (listed.mode, field.mode) == ("REQUIRED", "NULLABLE") else field.mode
            declared[match_key(column.name)] = replace(
                with_traits_of(field, listed),
                name=listed.name,
                mode=mode,
                default=listed.default,
                description=listed.description,
            )
    for _, name in exact_roles(settings) if settings.schema_fields else ():
        if (field := declared.get(match_key(name))) and field.collation:
            declared[match_key(name)] = replace(field, collation=None)
    return declared


def own_columns(settings: TableSettings) -> Roles:
    """Returns the columns that the loader fills itself, such as `valid_from`, and never takes from a file."""
    history = settings.history
    named = {"soft_delete": settings.soft_delete}
    if settings.traits.keeps_history:
        named = {
            "history.surrogate_key": history.surrogate_key,
            "history.from": history.valid_from,
            "history.to": history.valid_to,
            "history.current": history.current,
        }
    return [(setting, column) for setting, column in named.items() if column]


def matching_roles(settings: TableSettings) -> Roles:
    """Returns the columns by which rows are matched, which each delivery must therefore bring."""
    identity = settings.identity if isinstance(settings.identity, tuple) else ()
    return [
        *(("key", column) for column in settings.key),
        *(("identity", column) for column in identity),
        *(("scope", column) for column in settings.scope),
    ]


def ordering_roles(settings: TableSettings) -> Roles:
    """Returns the columns that say which of two rows is newer."""
    watermark = [("watermark", settings.watermark)] if settings.watermark else []
    return [*(("order_by", column) for column in settings.order_by), *watermark]


def exact_roles(settings: TableSettings) -> Roles:
    """Returns the columns that must be compared exactly, and so can have no collation.

    Their values are also compared in staging tables and in the ledger, which have no collation, and BigQuery
    cannot cluster by a collated column.
    """
    clustered = [role for role in layout_roles(settings) if role[0] == "cluster_by"]
    return [*matching_roles(settings), *ordering_roles(settings), *clustered]


def layout_roles(settings: TableSettings) -> Roles:
    partition = settings.partition_by.column if settings.partition_by else None
    clustered = [("cluster_by", column) for column in settings.cluster_by or ()]
    return [("partition_by", partition), *clustered] if partition else clustered


def stored_roles(settings: TableSettings) -> Roles:
    """Returns the columns that the table must store, besides those that the loader fills itself."""
    return [
        *matching_roles(settings),
        *(role for role in ordering_roles(settings) if role[0] == "watermark"),
        *layout_roles(settings),
        *(("history.overwrite", column) for column in settings.history.overwrite),
    ]


def columns_checked_by(check: Check) -> list[str]:
    return [*check.columns, *sorted(input_columns(check.condition or "") or ())]


def checked_roles(settings: TableSettings) -> Roles:
    """Lists the file's columns that checks read. A computed one is left out, as no file need have it."""
    named = ((f"the check {it.name}", name) for it in settings.checks for name in columns_checked_by(it))
    return [role for role in named if match_key(role[1]) not in settings.computed_columns]


def identifying_columns(settings: TableSettings) -> list[str]:
    """Lists the columns that together identify a row. A mode with no key has none."""
    start = [settings.history.valid_from] if settings.traits.keeps_history else []
    return [*settings.scope, *settings.key, *start] if settings.key else []
