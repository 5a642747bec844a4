"""Tells a new version of a snapshot from another part of it, by the rows that the two have in common.

If stock.csv and inventory.csv share most rows, the second may replace the first. If eu.csv and us.csv share
none, loading one over the other would lose rows. `clashes.py` decides by this.
"""

from loader.model.columns.names import find_field, match_key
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
    """Says whether at least half the rows of the smaller side are also on the other.

    One side is the delivery. The other is `earlier`, the scope's previous delivery in this batch, or else the
    scope's rows in the table.
    """
    context, fields = incoming.context, _comparable(incoming, delivery, earlier)
    if not fields:
        return False

    def texts(alias: str, rows: str, *where: str) -> str:
        text = fingerprint([(column(alias, it.name), it) for it in fields])
        return nested(distinct(select({"row_text": text}, rows, where)))

    own = texts(INPUT, INCOMING_ROWS, is_of([delivery]))
    if earlier:
        other = texts(INPUT, INCOMING_ROWS, is_of([earlier]))
    elif context.existing:
        other = texts(TARGET, target_in_lookup(context, context.existing, scopes.only([delivery]).conditions))
    else:
        return False
    in_both = "COUNTIF(_own.row_text = _other.row_text)"
    enough = f"2 * {in_both} >= LEAST(COUNT(_own.row_text), COUNT(_other.row_text))"
    joined = f"{own} AS _own\nFULL JOIN {other} AS _other ON _own.row_text = _other.row_text"
    answers = yield from ask(incoming.steps, {"shares": nested(select({"enough": enough}, joined))})
    return answers["shares"] is not False  # With no rows on either side, nothing can be lost.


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
