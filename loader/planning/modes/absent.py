"""Deletes the rows that a snapshot lacks, and holds a snapshot that would delete too many.

A snapshot holds all rows of its table or scope, so a stored row whose key is not in it is absent, and must
go. A cut-off export looks just the same. The "brake" is the guard against that: it counts the absent rows
first, and holds the delivery if they are more than `max_delete_percent` of the scope.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction

from loader.config.settings.tables import TableSettings
from loader.model.errors import Held
from loader.model.faults import FORCE, SKIP, Remedy
from loader.model.sql import statements as sql
from loader.model.sql.statements import INPUT, TARGET, column, columns, nested, select, subquery
from loader.planning.modes.contract import BatchContext, StagedDelivery, is_of
from loader.planning.modes.incoming import DELETED, DELIVERY, INCOMING, IS_DELETE, Incoming
from loader.planning.modes.scope import FIRST, Constants, Scopes, no_constants
from loader.planning.modes.survey import per_delivery
from loader.planning.modes.target import target_in_lookup, target_in_write


def present_rows(incoming: Incoming, *, repeats: bool) -> str:
    """Returns a query for one row per key of each snapshot. A row that meets `delete_when` is absent.

    `repeats` is false if the caller knows that no snapshot has a key twice, which saves ranking the rows.
    """
    rows = incoming.newest(INCOMING, repeats=repeats, in_each_delivery=True)
    if not incoming.settings.delete_when:
        return rows
    return f"SELECT * FROM {subquery(rows)}\nWHERE NOT {IS_DELETE}"


def present_keys(incoming: Incoming, deliveries: Iterable[StagedDelivery]) -> str:
    """Returns a query for the keys that `present_rows` gives, each with its delivery's number."""
    rows = nested(present_rows(incoming, repeats=True)) if incoming.settings.delete_when else INCOMING
    keys = columns(INPUT, (DELIVERY, *incoming.key.names))
    return sql.distinct(select(keys, f"{rows} AS {INPUT}", [is_of(deliveries)]))


def with_absent(incoming: Incoming, among: Sequence[str]) -> str:
    """Returns a query for the rows to write, plus a delete for each key that only the target table has.

    The caller's WITH clause must have the rows to write under the name `_winners`. Only the target's rows
    that meet `among` count. WHEN NOT MATCHED BY SOURCE would say the same, but BigQuery cannot skip
    partitions for it beside an insert.
    """
    key = incoming.key
    stored = sql.distinct(select(key.computed(TARGET), target_in_write(incoming.context, among)))
    same_key = sql.all_of(key.joins(INPUT, "_held"))
    values = {name: f"IFNULL({column(INPUT, name)}, {column('_held', name)})" for name in key.names}
    return select(
        values | {DELETED: f"IFNULL({IS_DELETE}, TRUE)"},
        f"_winners AS {INPUT}\nFULL JOIN {subquery(stored, '_held')} ON {same_key}",
        star=f"{INPUT}.* EXCEPT ({', '.join((*key.names, DELETED))})",
    )


def brake_is_on(context: BatchContext) -> bool:
    return context.settings.max_delete_percent < 100 and not all(it.force for it in context.deliveries)


def brake_questions(
    incoming: Incoming,
    scopes: Scopes,
    among: Sequence[str] = (),
    removes: Sequence[str] = (),
    more: Constants = no_constants,
) -> dict[str, str]:
    """Returns the named subquery that counts rows for the brake, for the first delivery of each scope.

    It counts the scope's rows in the target that meet `among`. With a key, it also counts those that the
    delivery lacks and that meet `removes`. `more` gives further constants about the delivery, such as its
    time, for those conditions to read. The result is empty if the brake is off or there is no table yet.
    """
    context, key = scopes.context, incoming.key
    if context.existing is None or not brake_is_on(context):
        return {}
    rows = target_in_lookup(context, context.existing, scopes.conditions)
    rows += scopes.join(scopes.key.computed(TARGET), more)
    counts = {"current_rows": "COUNT(*)"}
    if key.parts:
        kept = present_keys(incoming, scopes.firsts)
        rows += f"\nLEFT JOIN {nested(kept)} AS _kept ON {sql.all_of(key.finds(TARGET, '_kept'))}"
        is_absent = f"{column('_kept', DELIVERY)} IS NULL"
        counts["removed_rows"] = f"COUNTIF({sql.all_of([is_absent, *removes])})"
    return {"standing": per_delivery(FIRST, counts, rows, among)}


def apply_brake(context: BatchContext, delivery: StagedDelivery, current: int, removed: int) -> None:
    if not delivery.force:
        refuse_removal(context.settings, current, removed)


def refuse_removal(settings: TableSettings, current: int, removed: int) -> None:
    """Raises `Held` if removing that many of the `current` rows would exceed `max_delete_percent`."""
    limit = settings.max_delete_percent
    if removed * 100 > Fraction(str(limit)) * current:
        raise Held(
            "delete_brake",
            f"it would remove {removed:,} of {current:,} rows ({removed / current:.1%}), and "
            f"`max_delete_percent` is {limit:g}",
            Remedy("If it is complete and right", command=FORCE),
            Remedy("If not", command=SKIP),
        )
