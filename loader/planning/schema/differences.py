"""Lists the ways in which a table differs from its config, which may have changed since the table was made.

`differences` compares only the schema and the layout. `drift` adds the renames, and the settings that have
changed since the rows were loaded. Commands show those, and `loader migrate` mends them.
"""

from collections.abc import Iterator, Mapping

from loader.config.column_roles import declared_fields, matching_roles, ordering_roles, own_columns
from loader.config.settings.tables import TableSettings
from loader.model.columns.fields import by_key
from loader.model.columns.names import find_field, match_key
from loader.model.columns.traits import gained_traits
from loader.model.columns.types import WIDENING
from loader.model.errors import TableHeld
from loader.model.faults import Remedy
from loader.model.frozen import frozen
from loader.model.values import Field, TableSpec
from loader.planning.schema.adapting import old_names, same_partitions
from loader.planning.schema.changes import describe_partitions, describe_type
from loader.planning.schema.conflicts import CONFIG_DIFFERS, TableConfig, describe_change
from loader.planning.schema.definition import COMPUTED, EXCLUDED, LAYOUT_SETTINGS, ROW_SETTINGS, definition_of


@frozen
class Difference:
    setting: str
    column: str | None
    """The column's name, or the dotted path of a nested field."""
    message: str
    of_rows: bool = False
    """True if settling the difference changes the table's rows, and not only its schema."""
    stops: bool = False
    """True if the table must be held, as a load would store other values than the config asks for."""


def differences(settings: TableSettings, table: TableSpec) -> list[Difference]:
    """Lists how the table differs from its config, except for what the next batch mends by itself."""
    stored, excluded = by_key(table.fields), settings.excluded_columns
    own = {match_key(column) for _, column in own_columns(settings)}
    found = [
        difference
        for key, declared in declared_fields(settings).items()
        if key in stored and key not in excluded
        for difference in _type_differences(declared, stored[key], stored[key].name)
    ]
    found += [
        Difference(
            "exclude",
            it.name,
            f"The config excludes {it.name}, but the table still has that column",
            of_rows=settings.traits.keeps_history,
        )
        for key, it in stored.items()
        if key in excluded and key not in own
    ]
    found += [
        Difference("schema", path, f"The schema file gives {path} {trait}, but the table does not")
        for key, declared in declared_fields(settings).items()
        if key in stored and key not in excluded
        for path, trait in gained_traits(stored[key], declared)
    ]
    found += [
        Difference(
            setting,
            field.name,
            f"`{setting}` tells `a` from `A` in {field.name}, but its collation in the table does not",
            stops=True,
        )
        for setting, name in (*matching_roles(settings), *ordering_roles(settings))
        if (field := stored.get(match_key(name))) and field.collation
    ]
    return [*found, *_layout_differences(settings, table)]


def drift(
    settings: TableSettings,
    table: TableSpec,
    definition: Mapping[str, str] | None,
    mode_memory: Mapping[str, str] = {},
) -> list[Difference]:
    """Lists all that `loader migrate` would mend.

    `definition` holds digests of the settings that loaded the rows. It is None if no file has been loaded,
    and empty if none were stored. `mode_memory` is what the mode noted at its last write, such as the key.
    """
    found, declared = differences(settings, table), declared_fields(settings)
    ordering = {match_key(name) for _, name in (*matching_roles(settings), *ordering_roles(settings))}
    for new, old in old_names(settings, table).items():
        # A rename affects the rows if it merges two columns, changes the type, or may touch a column by
        # which the ledger matches and orders rows, as the ledger knows those by name.
        typed, stored = declared.get(match_key(new)), by_key(table.fields)[match_key(old)]
        of_rows = (
            bool(find_field(table.fields, new))
            or match_key(new) in ordering
            or isinstance(settings.identity, str)
            or (typed is not None and describe_type(typed) != describe_type(stored))
        )
        found.append(
            Difference(
                "columns", new, f"The config renames {old} to {new}, but the table still has {old}", of_rows
            )
        )
    if definition is None:
        return found
    config = TableConfig(table.ref, settings)
    found += _definition_changes(definition or definition_of(settings, table), config.definition)
    said = {it.column or it.setting for it in found if it.of_rows}
    unsaid = (it for it in config.conflicts(definition, mode_memory) if (it.column or it.setting) not in said)
    return found + [Difference(*it, of_rows=True) for it in unsaid]


def hold_if_different(settings: TableSettings, table: TableSpec) -> None:
    """Raises `TableHeld` if a difference would make a load store other values than the config asks for."""
    if stopping := [it.message for it in differences(settings, table) if it.stops]:
        raise TableHeld(
            CONFIG_DIFFERS,
            f"The config and the table {table.ref} disagree. {'. '.join(stopping)}",
            "Declare what the table has",
            Remedy("Or", command=f"migrate {table.ref}"),
        )


def _definition_changes(then: Mapping[str, str], now: Mapping[str, str]) -> Iterator[Difference]:
    for key in dict.fromkeys((*then, *now)):
        if then.get(key) == now.get(key):
            continue
        if key in ROW_SETTINGS or key.startswith(COMPUTED):
            yield Difference(*describe_change(key), of_rows=True)
        elif key in LAYOUT_SETTINGS and key not in now:
            yield Difference(key, None, f"The config no longer has the `{key}` that the table was made with")
        elif key.startswith(EXCLUDED) and key not in now:
            name = key.removeprefix(EXCLUDED)
            yield Difference("exclude", name, f"The rows were loaded while {name} was excluded", of_rows=True)


def _type_differences(declared: Field, stored: Field, path: str) -> Iterator[Difference]:
    same_shape = (declared.mode == "REPEATED") == (stored.mode == "REPEATED")
    if same_shape and declared.type == stored.type == "STRUCT":
        members = by_key(stored.fields)
        for key, member in by_key(declared.fields).items():
            if key in members:
                yield from _type_differences(member, members[key], f"{path}.{members[key].name}")
    elif describe_type(declared) != describe_type(stored):
        # Another limit, or a wider number, still stores each value exactly or refuses it.
        wider = WIDENING[WIDENING.index(declared.type) :] if declared.type in WIDENING else ()
        yield Difference(
            "columns",
            path,
            f"The config declares {path} as {describe_type(declared)}, "
            f"but the table has it as {describe_type(stored)}",
            of_rows=True,
            stops=not (same_shape and stored.type in (declared.type, *wider)),
        )


def _layout_differences(settings: TableSettings, table: TableSpec) -> Iterator[Difference]:
    """Compares partitions and clustering, but only where the config names them."""
    wanted, actual = settings.partition_by, table.partitioning
    if wanted and not same_partitions(wanted, actual):
        how = f"is partitioned by {describe_partitions(actual)}" if actual else "is not partitioned"
        message = f"The config partitions by {describe_partitions(wanted)}, but the table {how}"
        yield Difference("partition_by", wanted.column, message)
    columns = settings.cluster_by
    if columns is not None and [*map(match_key, columns)] != [*map(match_key, table.clustering)]:
        asked, has = (", ".join(names) or "nothing" for names in (columns, table.clustering))
        yield Difference("cluster_by", None, f"The config clusters by {asked}, but the table by {has}")
