"""Finds the rows that a snapshot has, and the stored ones that it lacks and therefore deletes."""

from collections.abc import Iterable, Sequence

from loader.model.sql import statements as sql
from loader.model.sql.statements import INPUT, TARGET, column, columns, nested, select, subquery
from loader.planning.modes.contract import StagedDelivery, is_of
from loader.planning.modes.incoming import DELETED, DELIVERY, INCOMING, IS_DELETE, Incoming
from loader.planning.modes.target import target_in_write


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
