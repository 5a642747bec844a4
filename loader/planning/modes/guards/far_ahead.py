"""Holds a delivery that is dated so far ahead that it would outrank all that follow it.

The newest date wins, so one file named 2052 in place of 2025 would beat every real delivery for years. The
same goes for a single row whose `order_by` or watermark value is far ahead.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from loader.model.columns import staged
from loader.model.columns.names import match_key
from loader.model.columns.types import TIME_TYPES
from loader.model.errors import Held
from loader.model.faults import FORCE, SKIP, Remedy
from loader.model.sql.converting import convert
from loader.model.sql.quoting import literal
from loader.model.sql.statements import INPUT, column
from loader.model.values import Field
from loader.planning.modes.contract import FAR_AHEAD, BatchContext, BatchEnds, StagedDelivery
from loader.planning.modes.guards.clashes import delivery_order_decides, stated_date
from loader.planning.modes.guards.path_owners import is_date_part, matching_columns
from loader.planning.modes.incoming import DELIVERY
from loader.planning.modes.lookups import first_place

_REMEDIES = (
    Remedy("If that is a slip, send it again corrected and, for this one", command=SKIP),
    Remedy("If it is right", command=FORCE),
    Remedy("If all such dates are right", adds={"allow": ["far_ahead"]}),
)


def check_delivery_dates(context: BatchContext) -> None:
    """Ends the batch at the first delivery whose own date is far ahead."""
    settings = context.settings
    if not delivery_order_decides(settings):
        return
    # Where each date has rows of its own, as in a table of forecasts, a delivery outranks no other date.
    matching = matching_columns(settings)
    if any(match_key(name) in matching and is_date_part(context, name) for name in settings.path_columns):
        return
    for delivery in _guarded_deliveries(context):
        date = stated_date(settings, delivery)
        if date and date.has_full_year and date.earliest > _latest_allowed(delivery):
            raise BatchEnds(
                delivery.number,
                Held(
                    "far_ahead",
                    f"its name dates it {date.earliest:%Y-%m-%d}, over {FAR_AHEAD.days} days ahead, so "
                    f"it would outrank every delivery until then",
                    *_REMEDIES,
                ),
            )


def far_row_question(context: BatchContext, name: str, field: Field) -> dict[str, str]:
    """Returns a named subquery for the first row whose column `name`, typed as `field`, is far ahead."""
    judged = _guarded_deliveries(context)
    if not judged or field.type not in TIME_TYPES or field.mode == "REPEATED":
        return {}
    horizons = " ".join(
        f"WHEN {it.number} THEN {literal(_latest_allowed(it), staged.AS_OF)}" for it in judged
    )
    horizon = convert(f"(CASE {column(INPUT, DELIVERY)} {horizons} END)", staged.AS_OF, Field("", field.type))
    return {"far_row": first_place(f"{column(INPUT, name)} > {horizon}")}


def refuse_far_row(answers: Mapping[str, Any], what: str) -> None:
    """Ends the batch if `far_row_question` found a row. `what` names the value in the message."""
    for row in answers.get("far_row") or ():
        raise BatchEnds(
            row["delivery"],
            Held(
                "far_ahead",
                f"{what} is over {FAR_AHEAD.days} days ahead, so the row would outrank every change "
                "until then",
                *_REMEDIES,
                file=row["file"],
                line=row["line"],
            ),
        )


def _guarded_deliveries(context: BatchContext) -> list[StagedDelivery]:
    return [it for it in context.deliveries if not (it.force or "far_ahead" in context.settings.allow)]


def _latest_allowed(delivery: StagedDelivery) -> datetime:
    return (delivery.recorded or delivery.created) + FAR_AHEAD
