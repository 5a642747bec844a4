"""Holds a snapshot that would delete too many rows.

A snapshot deletes the stored rows that it lacks, and a cut-off export looks just the same. So the "brake"
counts those rows first, and holds the delivery if they are more than `max_delete_percent` of its scope.
"""

from collections.abc import Sequence
from fractions import Fraction

from loader.config.settings.tables import TableSettings
from loader.model.errors import Held
from loader.model.faults import FORCE, SKIP, Remedy
from loader.model.sql import statements as sql
from loader.model.sql.statements import TARGET, column, nested
from loader.planning.modes.absent import present_keys
from loader.planning.modes.contract import BatchContext, StagedDelivery
from loader.planning.modes.incoming import DELIVERY, Incoming
from loader.planning.modes.lookups import per_delivery
from loader.planning.modes.scope import FIRST, Constants, Scopes, no_constants
from loader.planning.modes.target import target_in_lookup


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
