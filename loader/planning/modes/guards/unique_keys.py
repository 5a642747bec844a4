"""Holds a table in which several rows share a key, as one staged row would overwrite them all.

That can only be so if the table had rows before the loader, or if `key` has changed. So each plan notes the
key in the "memory" that it hands to the next, and the table is only read before the first write under a new
key.
"""

from loader.config.settings.tables import TableSettings
from loader.model.columns.names import match_key
from loader.model.errors import TableHeld
from loader.model.sql.references import target_columns
from loader.model.sql.statements import TARGET, nested, select
from loader.planning.modes.contract import Asking, BatchContext
from loader.planning.modes.incoming import Incoming
from loader.planning.modes.lookups import ask
from loader.planning.modes.target import target_in_lookup

KEY_MEMORY = "key"


def key_text(settings: TableSettings) -> str:
    """Returns the key as text for the mode's memory. It is empty in a mode without a key."""
    if not settings.key:
        return ""
    columns = sorted(set(map(match_key, (*settings.scope, *settings.key))))
    return " ".join([*columns, "(each version)"] if settings.traits.keeps_history else columns)


def key_is_new(context: BatchContext, *, if_unknown: bool) -> bool:
    """True if the key differs from that of the last write.

    Returns `if_unknown` if no key was noted, as for a table that the loader or this release has not written
    yet.
    """
    earlier = context.memory.get(KEY_MEMORY)
    return if_unknown if earlier is None else earlier != key_text(context.settings)


def check_key(incoming: Incoming, *, unchanged_if_unknown: bool) -> Asking[None]:
    """Raises `TableHeld` if the key is new to the table, and several of its rows share a value of it.

    If no key was noted, `unchanged_if_unknown` says to take it for unchanged. Even so, a table that the
    loader has never written is checked if one of the user's clauses overwrites whole rows.
    """
    context, key = incoming.context, incoming.key
    is_adopted = not (context.memory or context.loaded_before)
    is_new = key_is_new(context, if_unknown=not unchanged_if_unknown)
    if context.existing is None or not (is_new or (is_adopted and _overwrites_whole_rows(context.settings))):
        return
    values = key.computed(TARGET)
    # No staged row has a NULL in a required part, so the table's rows that do are never matched.
    reachable = [f"{values[it.name]} IS NOT NULL" for it in key.parts if it.field.mode == "REQUIRED"]
    keys = nested(select(values, target_in_lookup(context, context.existing), reachable))
    repeated = f"SELECT 1 AS one FROM {keys} GROUP BY {', '.join(key.names)} HAVING COUNT(*) > 1"
    count = (yield from ask({}, {"repeated": f"(SELECT COUNT(*) FROM {nested(repeated)})"}))["repeated"]
    if not count:
        return
    ref = context.target.ref
    other_way = (
        "add the column that tells them apart to `key`"
        if is_adopted
        else f"load the table's files again by this key with `loader migrate {ref}`"
    )
    raise TableHeld(
        "config_differs",
        f"{ref} is not unique on its key ({', '.join(key.column_names)}): several rows share {count:,} of "
        "its values, and a change would overwrite them all",
        f"Delete the rows that repeat a key, or {other_way}",
    )


def _overwrites_whole_rows(settings: TableSettings) -> bool:
    """True if a clause updates every column of any matching row, which only suits one row per key."""
    return any(
        (it.when, it.then, it.assignments) == ("matched", "update", None)
        and not target_columns(it.condition or "")
        for it in settings.clauses
    )
