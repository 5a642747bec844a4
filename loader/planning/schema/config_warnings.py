"""Finds settings that are valid, but unlikely to be what was meant."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from loader.config import column_roles as roles
from loader.config.settings.tables import TableSettings
from loader.model.columns.names import find_field, match_key
from loader.model.patterns.object_names import parse_pattern
from loader.model.sql.references import BUILT_IN, input_columns, references
from loader.planning.schema.assignments import is_volatile

_TYPO_SIMILARITY = 0.75


def table_warnings(settings: TableSettings) -> list[str]:
    return [*_unknown_names(settings), *_needless_versions(settings), *_unused_collations(settings)]


def tables_that_commit_apart(tables: Mapping[str, TableSettings]) -> Iterator[str]:
    """Yields a warning for tables that take their files from one manifest, but are not in one group."""
    sharing: dict[tuple[str | None, str], list[str]] = {}
    for name, settings in tables.items():
        for pattern in settings.files if settings.manifest and "{" not in name else ():
            top_folder = parse_pattern(pattern.path).folder.partition("/")[0]
            sharing.setdefault((settings.wait_for, top_folder), []).append(name)
    for marker, alike in dict.fromkeys((it, (*dict.fromkeys(own),)) for (it, _), own in sharing.items()):
        if len({tables[name].group or (name,) for name in alike}) > 1:
            yield (
                f"{', '.join(alike)} share the manifest {marker} but commit apart, so one may load without "
                "the others. To load them in one transaction, give them the same `group`."
            )


def _unused_collations(settings: TableSettings) -> Iterator[str]:
    """Warns of a collation in the schema file that a key or clustering column will not get."""
    for setting, name in roles.exact_roles(settings):
        if (field := find_field(settings.schema_fields, name)) and field.collation:
            yield f"{field.name} does not get the schema file's collation, as `{setting}` tells `a` from `A`."


def _unknown_names(settings: TableSettings) -> Iterator[str]:
    used = roles.stored_roles(settings) + roles.ordering_roles(settings)
    for path, text in settings.expressions:
        used += [(path[0], name) for name in sorted(input_columns(text) or ())]
    return doubted_names(settings, used + [("exclude", name) for name in settings.exclude])


def doubted_names(settings: TableSettings, used: roles.Roles) -> Iterator[str]:
    """Yields a warning for each column name that looks like a typo. `used` pairs settings with such names.

    Files may bring an undeclared column. So a name is only doubted if it is close to a declared one, or if
    the config seems to list every column.
    """
    listed = [it.name for it in settings.schema_fields] + [it.name for it in settings.columns]
    listed += [
        name
        for pattern in settings.files
        for name in (*pattern.read.column_names, *pattern.read.related_inputs)
    ]
    listed += [*settings.path_columns, *(column for _, column in roles.own_columns(settings))]
    known = {match_key(name): name for name in listed}
    excluded = settings.excluded_columns
    used = [it for it in used if it[0] == "exclude" or match_key(it[1]) not in excluded]

    typed = sum(column.field is not None and not column.expr for column in settings.columns)
    lists_all = (
        bool(settings.schema_fields)
        or (typed > 0 and settings.new_columns != "add")
        or all(pattern.read.column_names for pattern in settings.files)
    )
    computed = set(settings.computed_columns)
    for setting, name in dict.fromkeys(used):
        if match_key(name) in known:
            continue
        alike = get_close_matches(match_key(name), known.keys() - computed, n=1, cutoff=_TYPO_SIMILARITY)
        if alike or (lists_all and setting != "exclude"):
            fix = f"Did you mean {known[alike[0]]}? If not, list" if alike else "Correct the name, or list"
            yield f"{setting} names {name}, which is not among the declared columns. {fix} it under columns."


def _needless_versions(settings: TableSettings) -> Iterator[str]:
    """Warns of an scd2 column that changes with each delivery, and so would give every row a new version."""
    if not settings.traits.keeps_history:
        return
    history = settings.history
    untracked = (*settings.key, *settings.scope, *settings.order_by, *settings.exclude, *history.overwrite)
    steady = set(map(match_key, (*settings.key, *settings.scope)))
    # A capture that gives the delivery's time differs from one delivery to the next.
    dated = {match_key(it) for it in settings.path_columns if f"{{{it}" in (settings.as_of or "")} - steady
    columns = [name for name in settings.path_columns if match_key(name) in dated]
    columns += [it.name for it in settings.columns if it.expr and _varies_by_delivery(it.expr, dated)]
    for name in dict.fromkeys(columns):
        if match_key(name) not in map(match_key, untracked):
            yield (
                f"{name} differs from one delivery to the next, so each starts a new version of every row, "
                f"even of one that has not changed. List {name} under history.overwrite."
            )


def _varies_by_delivery(expression: str, dated: set[str]) -> bool:
    read = {(reference.column or "").lower() for reference in references(expression)}
    reads_delivery = read & (BUILT_IN.keys() - {"_deleted"}) or dated & set(map(match_key, read))
    return bool(reads_delivery) or is_volatile(expression)
