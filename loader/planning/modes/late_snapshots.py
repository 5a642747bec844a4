"""Finds the snapshots that came too late, because a newer one of their scope has loaded already.

Each loaded snapshot leaves a mark in the ledger, with its scope and date. A late one changes no row, and its
receipt names the snapshot that it lost to.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from loader.model.columns import staged
from loader.model.sql.statements import columns, only_newest, select, subquery
from loader.planning.ledger.layout import MARK
from loader.planning.modes.contract import Asking
from loader.planning.modes.incoming import DELIVERY, DELIVERY_ORDER
from loader.planning.modes.lookups import ask, by_delivery, listing
from loader.planning.modes.marks import Marks
from loader.planning.modes.scope import FIRST, Constants, Scopes, no_constants
from loader.planning.modes.superseded import lost_to

Late = Mapping[int, str]
"""Maps the number of each late delivery to the remark for its receipt."""


def recall_newest(scopes: Scopes) -> Asking[tuple[Marks, Late]]:
    """Returns the table's marks and the batch's late deliveries, for a mode that keeps one mark per scope.

    A scope is the part of the table that a snapshot replaces. This yields a query for the caller to run only
    if what the last batch remembered does not show that all deliveries are the newest.
    """
    marks = Marks(scopes.context, "whole", scopes.key.parts)
    yield from marks.recall()
    if marks.batch_is_newest():
        return marks, {}
    return marks, late_among(scopes, (yield from ask({}, newest_question(scopes, marks))))


def newest_question(
    scopes: Scopes, marks: Marks, among: Sequence[str] = (), more: Constants = no_constants
) -> dict[str, str]:
    """Returns a named subquery for each scope's newest mark that meets `among`.

    Marks dated before the batch's first delivery are skipped. `more` gives further constants about a scope's
    first delivery, such as its time, for `among` to read.
    """
    rows = subquery(marks.rows([marks.since_first_delivery()], in_lookup=True), MARK)
    position = columns(MARK, DELIVERY_ORDER)
    newest = select({DELIVERY: FIRST} | position, rows + scopes.join(scopes.key.carried(MARK), more), among)
    return {"newest": listing(newest + only_newest([FIRST], position.values()))}


def late_among(scopes: Scopes, answers: Mapping[str, Any]) -> dict[int, str]:
    """Returns the deliveries that are older than the mark which `newest_question` found for their scope."""
    marks = by_delivery(answers, "newest")
    late: dict[int, str] = {}
    for series in scopes.series.values():
        if mark := marks.get(series[0].number):
            position = tuple(mark[name] for name in DELIVERY_ORDER)
            remark = lost_to(scopes.context.settings, mark[staged.NAME.name], mark[staged.AS_OF.name])
            late |= {it.number: remark for it in series if it.position < position}
    return late
