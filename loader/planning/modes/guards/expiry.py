"""Holds a delivery with rows that the table's partition expiry would delete as soon as they were written.

BigQuery accepts a row whose partition has expired, and drops it without a word. The receipt would then say
that the row was loaded, so such rows are looked for before the write.
"""

from datetime import datetime, timedelta

from loader.model.columns import staged
from loader.model.errors import Held
from loader.model.faults import FORCE, Remedy
from loader.model.sql.converting import convert
from loader.model.sql.quoting import literal
from loader.model.sql.statements import INPUT, all_of, column
from loader.model.values import Partitioning
from loader.planning.modes.contract import Asking, BatchContext, BatchEnds, is_of
from loader.planning.modes.incoming import IS_DELETE, Incoming
from loader.planning.modes.inputs import Inputs
from loader.planning.modes.lookups import ask, first_place
from loader.planning.modes.version_bounds import TIME, Bounds


def oldest_kept(partitioning: Partitioning, expiry: timedelta, now: datetime) -> datetime:
    """Returns the start of the oldest partition that is left. A partition's age counts from its end."""
    hour = (now - expiry).replace(minute=0, second=0, microsecond=0)
    day = hour.replace(hour=0)
    starts = {"HOUR": hour, "DAY": day, "MONTH": day.replace(day=1), "YEAR": day.replace(month=1, day=1)}
    return starts[partitioning.unit or "DAY"]


def check_expiry(context: BatchContext) -> Asking[None]:
    """Ends the batch at the first delivery with a row whose partition has expired."""
    partitioning, oldest = context.target.partitioning, context.oldest_kept
    judged = [it for it in context.deliveries if not it.force]
    if not (oldest and partitioning and partitioning.column and judged):
        return
    inputs = Inputs(context)
    field = inputs.target_field(partitioning.column)
    if "past_expiry" in context.settings.allow or not inputs.is_stored(field.name):
        return
    incoming, name = Incoming(inputs), field.name
    if context.settings.traits.keeps_history and (bounds := Bounds(inputs)).start == field:
        # No file has the start of a version, as the mode fills it.
        name, incoming.extras[TIME] = TIME, bounds.time_of_change(incoming)
    limit = convert(literal(oldest, staged.AS_OF), staged.AS_OF, field)
    expired = [f"{column(INPUT, name)} < {limit}", f"NOT {IS_DELETE}", is_of(judged)]
    answers = yield from ask(incoming.steps, {"expired": first_place(all_of(expired))})
    for row in answers["expired"] or ():
        held = Held(
            "past_expiry",
            f"it is before {oldest:%Y-%m-%d %H:%M} UTC, so the table's partition expiry would delete the row "
            "at once",
            "To keep such rows, raise the table's partition_expiration_days",
            Remedy("To load only the others", command=FORCE),
            Remedy("To do so always", adds={"allow": ["past_expiry"]}),
            file=row["file"],
            line=row["line"],
            column=field.name,
        )
        raise BatchEnds(row["delivery"], held)
