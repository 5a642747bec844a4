"""Makes a table's "definition": a digest of each setting that decides its rows, so that a change is noticed.

The table's head stores it. For an upsert that excludes `ssn`, it has entries such as these:

    {"mode": "5d5cf7", "rule mode": "df32ae", "exclude ssn": "8894cd", "private ssn": "8894cd"}

Most entries say how the stored rows were made. If the config differs from those, loading goes on, and `loader
status` advises a migration. The entries that start with `RULE`, `PRIVATE`, `CHECK` or `FORMER` say which
configs may write to the table at all: see `conflicts.py`.
"""

import json
from collections.abc import Mapping

from loader.config.column_roles import matching_roles, ordering_roles, own_columns
from loader.config.private_columns import hidden_columns
from loader.config.settings.tables import TableSettings
from loader.model.columns.names import find_field, match_key
from loader.model.ids import digest
from loader.model.sql.references import canonical, names
from loader.model.values import TableSpec

Definition = Mapping[str, str]

COMPUTED, EXCLUDED, OWN, FROM_PATH = "expr ", "exclude ", "own ", "path "
"""The prefixes for a column that has an `expr`, is excluded, is the mode's own, or comes from the path."""
RULE = "rule "
"""Starts the key of a setting on which new rows must agree with old ones. Its digest ignores spelling."""
PRIVATE = "private "
"""Starts the key of a column that has been excluded or hidden by its expression."""
CHECK = "check "
"""Starts the key of a check that keeps rows out of the table."""
FORMER = "was "
"""Starts the key of the digest that a setting had before a migration changed it, empty if it was unset."""
ACCEPTED = "accepted"
"""The key of the time at which the definition was accepted without being applied to the older rows."""

ROW_SETTINGS = (
    "mode", "key", "order_by", "as_of", "where", "delete_when", "soft_delete", "snapshot", "scope", "history",
    "clauses", "identity", "watermark", "sql", "path_columns", "feed_order", "missing_columns",
)  # fmt: skip
"""The settings that decide which rows the table has."""
LAYOUT_SETTINGS = ("partition_by", "cluster_by")
"""The settings that only decide how its rows are stored."""
_RULES = (
    "mode", "key", "order_by", "as_of", "delete_when", "soft_delete", "snapshot", "scope", "history",
    "identity", "watermark",
)  # fmt: skip


def definition_of(settings: TableSettings, loaded: TableSpec | None = None) -> dict[str, str]:
    """Returns the digests of these settings.

    If `loaded` is a table that already has rows, the computed columns that it lacks are left out.
    """
    given = settings.model_dump(mode="json", include={*ROW_SETTINGS, *LAYOUT_SETTINGS}, exclude_defaults=True)
    given |= {RULE + name: value for name, value in _rules(settings, given).items()}
    if settings.missing_columns != "clear":  # A file that `reject` lets in gives the same rows as `keep`.
        given.pop("missing_columns", None)
    given |= {
        COMPUTED + match_key(column.name): column.expr
        for column in settings.columns
        if column.expr and (loaded is None or find_field(loaded.fields, column.name))
    }
    given |= {EXCLUDED + match_key(name): True for name in settings.exclude}
    given |= {OWN + match_key(name): True for _, name in own_columns(settings)}
    given |= {PRIVATE + match_key(name): True for name in (*settings.exclude, *hidden_columns(settings))}
    given |= {
        CHECK + match_key(it.name): it.model_dump(mode="json", exclude={"name"}, exclude_defaults=True)
        for it in settings.checks
        if it.on_fail != "warn"
    }
    return {name: digest(" ".join(json.dumps(value).split()), length=6) for name, value in given.items()}


def after_batch(stored: Definition, settings: TableSettings, table: TableSpec | None) -> dict[str, str]:
    """Returns the definition to store once these settings have added rows to a table that had some.

    The entries on how the rows were made stay as `stored`, since the older rows have not changed. Today's
    rules and private columns are added, and today's checks replace the stored ones. If nothing was stored, it
    is today's definition, less the computed columns that `table` lacks.
    """
    today = definition_of(settings, table)
    binding = {key: value for key, value in today.items() if key.startswith((RULE, PRIVATE, CHECK))}
    kept = {key: value for key, value in stored.items() if not key.startswith(CHECK)}
    return kept | binding if stored else today


def after_migration(stored: Definition, settings: TableSettings) -> dict[str, str]:
    """Returns the definition to store after a migration to these settings.

    The old digest of each changed setting stays under `FORMER`, so that a config from before the migration
    is recognised and cannot write.
    """
    today = definition_of(settings)
    earlier = {key: stored[FORMER + key] for key in named(stored, FORMER)}
    earlier |= {
        key: stored.get(key, "")
        for key in ((*stored, *today) if stored else ())
        if (key in ROW_SETTINGS or key.startswith((COMPUTED, EXCLUDED))) and stored.get(key) != today.get(key)
    }
    return today | {FORMER + key: value for key, value in earlier.items() if value != today.get(key, "")}


def named(definition: Definition, kind: str) -> list[str]:
    """Returns the keys that start with the prefix `kind`, without it: "exclude ssn" gives "ssn"."""
    return [key.removeprefix(kind) for key in definition if key.startswith(kind)]


def own_columns_of(definition: Definition) -> list[str]:
    """Returns the columns that the mode filled or, if no definition was stored, scd2's default ones."""
    return named(definition, OWN) if definition else ["valid_from", "valid_to", "is_current"]


def has_rules(definition: Definition) -> bool:
    """Returns False if an earlier release stored the definition, and no batch has been loaded since."""
    return RULE + "mode" in definition


def orders_by_as_of(settings: TableSettings) -> bool:
    """True if a delivery's `as_of` decides whether its rows beat those that were loaded earlier."""
    return not (settings.traits.only_adds_rows or settings.traits.order_matters(settings))


def deciding_columns(settings: TableSettings) -> set[str]:
    """Returns the `match_key` of each column that says which rows are the same, or which is newer."""
    in_identity = names(settings.identity) if isinstance(settings.identity, str) else []
    in_roles = (name for _, name in (*matching_roles(settings), *ordering_roles(settings)))
    return set(map(match_key, (*in_identity, *in_roles)))


def binding_settings(settings: TableSettings) -> list[str]:
    """Returns the settings on which new rows must agree with old ones."""
    return [name for name in _RULES if name != "as_of" or orders_by_as_of(settings)]


def _rules(settings: TableSettings, given: Mapping[str, object]) -> dict[str, object]:
    """Returns the values for the `RULE` entries, spelled so that case and spacing make no difference."""
    rules = {name: given[name] for name in binding_settings(settings) if name in given}
    for name, value in rules.items():
        if isinstance(value, list):
            rules[name] = [match_key(column) for column in value]
        elif isinstance(value, str) and name != "as_of":
            rules[name] = canonical(value)
    # A merge's other clauses may be corrected freely, as they remove no row.
    if deletes := [
        (it.when, canonical(it.condition or "")) for it in settings.clauses if it.then == "delete"
    ]:
        rules["clauses"] = deletes
    deciding = deciding_columns(settings)
    for column in settings.columns:
        if column.expr and match_key(column.name) in deciding:
            rules[COMPUTED + match_key(column.name)] = canonical(column.expr)
    return rules | {FROM_PATH + it: True for it in map(match_key, settings.path_columns) if it in deciding}
