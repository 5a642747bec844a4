"""Works out a table's columns and layout under a changed config, for `loader migrate` and `loader rebuild`.

`table` is always the table as it stands, and `made` or `wanted` the one that is to replace it. A column's
"traits" are what it has besides its name, type and mode: access rules, a collation and a rounding mode.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import starmap

from loader.config.column_roles import declared_fields, exact_roles, own_columns
from loader.config.role_types import CLUSTERABLE, MAX_CLUSTERING, is_one_of
from loader.config.settings.tables import TableSettings
from loader.model.columns.fields import by_key
from loader.model.columns.names import find_field, match_key
from loader.model.columns.traits import gained_traits, leaves, protected_like, unprotected, with_traits_of
from loader.model.values import Field, Partitioning, TableSpec
from loader.planning.schema.changes import (
    describe_changes,
    describe_field,
    describe_partitions,
    describe_type,
    patched_fields,
)
from loader.planning.schema.definition import definition_of


def old_names(settings: TableSettings, table: TableSpec) -> dict[str, str]:
    """Maps each declared column to the stored column that one of its aliases names."""
    declared, stored = {match_key(column.name) for column in settings.columns}, by_key(table.fields)
    return {
        column.name: stored[key].name
        for column in settings.columns
        for key in map(match_key, column.aliases)
        if key in stored and key not in declared
    }


def adapted_to_config(settings: TableSettings, table: TableSpec, definition: Mapping[str, str]) -> TableSpec:
    """Returns the table with the config's renames, exclusions, declared types and layout.

    `definition` holds digests of the settings that loaded the table, to show which have changed since.
    """
    new_names = {old: new for new, old in old_names(settings, table).items()}
    declared, own = declared_fields(settings), {match_key(name) for _, name in own_columns(settings)}
    excluded = settings.excluded_columns - own
    fields: dict[str, Field] = {}
    for field in table.fields:
        name = new_names.get(field.name, field.name)
        if (key := match_key(name)) not in excluded:
            typed = _inheriting(declared[key], field) if key in declared else field
            stays_required = (field.mode, typed.mode) == ("REQUIRED", "NULLABLE")
            fields[key] = replace(typed, name=name, mode="REQUIRED" if stays_required else typed.mode)
    return with_layout(settings, replace(table, fields=tuple(fields.values())), table, definition)


def with_inherited_traits(settings: TableSettings, made: TableSpec, table: TableSpec) -> TableSpec:
    """Gives a new table the descriptions, defaults and traits of the one that it replaces."""
    return replace(made, fields=tuple(starmap(_inheriting, _with_predecessors(settings, made, table))))


def with_rules_of(settings: TableSettings, made: TableSpec, table: TableSpec) -> TableSpec:
    """Gives each column of `made` the access rules and rounding mode of its predecessor in `table`."""
    fields = (
        replace(with_traits_of(new, old), collation=new.collation)
        for new, old in _with_predecessors(settings, made, table)
    )
    return replace(made, fields=tuple(fields))


def _with_predecessors(
    settings: TableSettings, made: TableSpec, table: TableSpec
) -> list[tuple[Field, Field | None]]:
    """Pairs each column of the new table with the old table's column that it comes from, if any."""
    renamed, stored = old_names(settings, table), by_key(table.fields)
    return [(it, stored.get(match_key(renamed.get(it.name, it.name)))) for it in made.fields]


def with_declared_traits(settings: TableSettings, table: TableSpec) -> TableSpec:
    """Gives each column the traits that the config declares for it."""
    declared = declared_fields(settings)
    fields = (with_traits_of(it, declared.get(match_key(it.name))) for it in table.fields)
    return with_exact_keys(settings, replace(table, fields=tuple(fields)))


def with_exact_keys(settings: TableSettings, table: TableSpec) -> TableSpec:
    """Gives keys and clustering columns no collation, so that they do not inherit their dataset's."""
    exact = {match_key(name) for _, name in exact_roles(settings)} | set(map(match_key, table.clustering))
    fields = (
        replace(it, collation="") if it.type == "STRING" and match_key(it.name) in exact else it
        for it in table.fields
    )
    return replace(table, fields=tuple(fields))


def _inheriting(field: Field, old: Field | None) -> Field:
    """Returns the field with the old one's traits, description and default, where it has none of its own."""
    if old is None:
        return field
    # The table's own access rules win, as someone may have made them stricter since.
    field = protected_like(with_traits_of(unprotected(field), old), field)
    return replace(
        field,
        description=field.description or old.description,
        default=field.default or (old.default if old.type == field.type else None),
        fields=tuple(_inheriting(member, find_field(old.fields, member.name)) for member in field.fields),
    )


def with_layout(
    settings: TableSettings, made: TableSpec, table: TableSpec, definition: Mapping[str, str]
) -> TableSpec:
    """Gives `made` its partitions and clustering, and the traits that the config declares.

    A layout that the config names wins. Otherwise that of `table` is kept, with two exceptions. If the config
    has dropped `partition_by`, there are no partitions. If it has dropped `cluster_by` or changed `key`, the
    key gives the clustering. `definition` shows such changes: it has digests of the settings that loaded
    `table`.
    """
    renamed = {old: new for new, old in old_names(settings, table).items()}

    def now_called(name: str) -> Field | None:
        return find_field(made.fields, renamed.get(name, name))

    partitioning = settings.partition_by or (None if "partition_by" in definition else table.partitioning)
    if partitioning and partitioning.column:
        column, old = now_called(partitioning.column), find_field(table.fields, partitioning.column)
        fits = column and (settings.partition_by or (old and old.type == column.type))
        partitioning = replace(partitioning, column=column.name) if column and fits else None
    if (
        partitioning
        and table.partitioning
        and table.partitioning.require_filter
        and "partition_by" not in definition
    ):
        partitioning = replace(partitioning, require_filter=True)
    today = definition_of(settings)
    follows_key = bool(definition) and any(
        definition.get(it) != today.get(it) for it in ("key", "cluster_by")
    )
    names = (
        settings.cluster_by
        if settings.cluster_by is not None
        else settings.key
        if follows_key
        else table.clustering
    )
    clustering = [field.name for field in map(now_called, names) if field and is_one_of(field, CLUSTERABLE)]
    made = replace(made, partitioning=partitioning, clustering=tuple(clustering[:MAX_CLUSTERING]))
    return with_declared_traits(settings, made)


def same_partitions(one: Partitioning | None, other: Partitioning | None) -> bool:
    """True if both have the same column and the same unit or range. `require_filter` does not count."""

    def comparable(it: Partitioning | None) -> object:
        return it and (match_key(it.column or ""), it.range or it.unit)

    return comparable(one) == comparable(other)


def has_same_columns(table: TableSpec, wanted: TableSpec) -> bool:
    """True if the names, types and modes agree, in any order, and the same fields have a collation."""

    def comparable(it: TableSpec) -> object:
        collated = {path for path, field in leaves(it.fields) if field.collation}
        return sorted(map(describe_field, it.fields)), collated

    return comparable(table) == comparable(wanted)


def only_gains_columns(table: TableSpec, wanted: TableSpec) -> bool:
    """Returns whether adding and relaxing columns, as a load does, gives the wanted ones."""
    return has_same_columns(replace(table, fields=patched_fields(table, wanted) or table.fields), wanted)


def describe_differences(settings: TableSettings, table: TableSpec | None, wanted: TableSpec) -> list[str]:
    """Lists the steps from the table to the wanted one, such as "rename a to b", for a person to approve."""
    if table is None:
        return describe_changes(None, wanted)
    changes = list(_column_changes(settings, table, wanted))
    if not same_partitions(table.partitioning, wanted.partitioning):
        changes.append(
            f"partition by {describe_partitions(wanted.partitioning) if wanted.partitioning else 'nothing'}"
        )
    if table.clustering != wanted.clustering:
        changes.append(f"cluster by {', '.join(wanted.clustering) or 'nothing'}")
    return changes


def _column_changes(settings: TableSettings, table: TableSpec, wanted: TableSpec) -> Iterator[str]:
    renamed, left = old_names(settings, table), by_key(table.fields)
    for field in wanted.fields:
        old = left.pop(match_key(field.name), None) or left.pop(match_key(renamed.get(field.name, "")), None)
        if old is None:
            yield f"add {describe_field(field)}"
            continue
        if old.name != field.name:
            yield f"rename {old.name} to {field.name}"
        if describe_type(old) != describe_type(field):
            yield f"change {field.name} from {describe_type(old)} to {describe_type(field)}"
        elif old.mode != field.mode:
            yield f"make {field.name} {field.mode}"
        yield from (f"give {path} {trait}" for path, trait in gained_traits(old, field))
        if old.collation and not field.collation and field.type == "STRING":
            yield f"remove the collation of {field.name}"
    yield from (f"drop {field.name}" for field in left.values())
