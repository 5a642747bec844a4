"""Tells a new version of a snapshot from another part of it, by the rows that the two have in common.

If stock.csv and inventory.csv share most rows, the second may replace the first. If eu.csv and us.csv share
none, loading one over the other would lose rows. `rivals.py` decides by this.

One side is a delivery. The other is `earlier`, the scope's previous delivery in this batch, or else the
scope's rows in the table.
"""

from loader.model.columns.names import find_field, match_key
from loader.model.columns.types import TIME_TYPES
from loader.model.sql.comparing import fingerprint
from loader.model.sql.references import input_columns
from loader.model.sql.statements import INPUT, TARGET, column, distinct, nested, select
from loader.model.values import Field
from loader.planning.modes.contract import Asking, StagedDelivery, is_of
from loader.planning.modes.incoming import INCOMING_ROWS, Incoming
from loader.planning.modes.lookups import ask
from loader.planning.modes.scope import Scopes
from loader.planning.modes.target import target_in_lookup


def shares_rows(
    incoming: Incoming, scopes: Scopes, delivery: StagedDelivery, earlier: StagedDelivery | None
) -> Asking[bool]:
    """Says whether at least half the rows of the smaller side are also on the other."""
    fields = _comparable(incoming, delivery, earlier)
    return bool(fields) and (yield from _overlap(incoming, scopes, delivery, earlier, fields)) >= 0.5


def shares_ids(
    incoming: Incoming, scopes: Scopes, delivery: StagedDelivery, earlier: StagedDelivery | None
) -> Asking[bool]:
    """Says whether the sides share any value of the first column that is no time, which is mostly an id."""
    first = [it for it in _comparable(incoming, delivery, earlier) if it.type not in TIME_TYPES][:1]
    return not first or (yield from _overlap(incoming, scopes, delivery, earlier, first)) > 0


def _overlap(
    incoming: Incoming,
    scopes: Scopes,
    delivery: StagedDelivery,
    earlier: StagedDelivery | None,
    fields: list[Field],
) -> Asking[float]:
    """Returns the share of the smaller side's values that the other has too, or 1 if a side is empty."""
    context = incoming.context

    def texts(alias: str, rows: str, *where: str) -> str:
        text = fingerprint([(column(alias, it.name), it) for it in fields])
        return nested(distinct(select({"row_text": text}, rows, where)))

    own = texts(INPUT, INCOMING_ROWS, is_of([delivery]))
    if earlier:
        other = texts(INPUT, INCOMING_ROWS, is_of([earlier]))
    else:
        assert context.existing is not None  # Or no column would be comparable.
        other = texts(TARGET, target_in_lookup(context, context.existing, scopes.only([delivery]).conditions))
    smaller = "LEAST(COUNT(_own.row_text), COUNT(_other.row_text))"
    share = f"IFNULL(COUNTIF(_own.row_text = _other.row_text) / NULLIF({smaller}, 0), 1)"
    joined = f"{own} AS _own\nFULL JOIN {other} AS _other ON _own.row_text = _other.row_text"
    answers = yield from ask(incoming.steps, {"overlap": nested(select({"share": share}, joined))})
    return float(answers["overlap"])


def _comparable(incoming: Incoming, delivery: StagedDelivery, earlier: StagedDelivery | None) -> list[Field]:
    """Returns the columns that both sides have, without those that hold the time or the file's name."""
    context = incoming.context
    stamps = (it.name for it in context.settings.columns if it.expr and not input_columns(it.expr))
    lacked = (*context.missing, *delivery.also_missing, *(earlier.also_missing if earlier else ()))
    left_out = set(map(match_key, (*stamps, *lacked)))
    standing = context.target if earlier else context.existing
    return [
        it.field
        for name, it in incoming.values.items()
        if match_key(name) not in left_out and standing and find_field(standing.fields, name)
    ]
