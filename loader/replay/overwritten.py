"""Finds what others had written before an upload overwrote it, so that an undo can put that back.

The ledger has only the loader's own rows. To record the others, every batch would have to read the table
once more before its write. BigQuery's time travel has them at no cost, for two to seven days.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

from loader.model.errors import ServiceError
from loader.model.frozen import frozen
from loader.model.ports import Result
from loader.model.service_failures import Kind, kind_of
from loader.model.sql.quoting import literal, table_name
from loader.model.sql.statements import TARGET, select
from loader.model.values import TableSpec
from loader.planning.ledger.layout import LOADED, upload_number
from loader.planning.modes.target import any_partition
from loader.replay.past.ledger_reader import Recorded, Selection
from loader.replay.past.table_past import Past
from loader.replay.sql.row_sets import Rows
from loader.state.protocol.deliveries import Receipt
from loader.state.protocol.phases import WRITE_STEP


@frozen
class RowsBefore:
    """The table's rows just before an upload was written, with all that others had changed by then."""

    rows: Rows
    deliveries: frozenset[Recorded]
    """The deliveries that had been applied by then."""


def rows_before(
    past: Past,
    own: Sequence[Recorded],
    taken: Sequence[Receipt],
    others: Sequence[Recorded],
    wanted: TableSpec,
    selection: Selection | None,
) -> RowsBefore | None:
    """Reads the table as it was just before the first of `own`, the deliveries to undo, was written.

    `taken` are their receipts. `others` are the other deliveries to replay, undone ones included. The rows
    get the columns of `wanted`, and are limited to the keys of `selection` if that is given.

    The result is None if the rows can no longer be read. It is also None if they would mislead: after an
    erasure, a migration, a rebuild or the undo of an earlier delivery, or if a later delivery belongs before
    an earlier one.
    """
    ledger = past.ledger
    if not (own and ledger and past.table):
        return None
    first = min(own, key=lambda it: it.loaded)
    if any(first.loaded <= it for it in (ledger.exact_from, ledger.rewritten) if it):
        return None
    [receipt] = [it for it in taken if upload_number(it.entry.id) == first.upload]
    if (time := _start_of_write(past, receipt)) is None:
        return None
    if any(it.undone and it.loaded < first.loaded <= it.undone for it in others):
        return None
    ordered = past.in_order(dict.fromkeys(it for it in (*own, *others) if not it.undone))
    earlier = frozenset(it for it in ordered if it.loaded < first.loaded)
    if not earlier.issuperset(ordered[: len(earlier)]):  # A late delivery belongs among the earlier ones.
        return None
    source = f"{table_name(past.ref)} AS {TARGET} FOR SYSTEM_TIME AS OF {literal(time, LOADED)}"
    every_column = select({}, source, any_partition(past.table), star="*")
    warehouse = past.scratch.queries.jobs.warehouse
    # The table may have gained columns since. This query names those that it had, and bills nothing.
    if not (names := _unless_refused(past, lambda: warehouse.query(f"{every_column}\nLIMIT 0")[0])):
        return None
    then = Rows(every_column, tuple(it for it in wanted.fields if it.name in names)).as_columns(wanted.fields)
    stored = past.scratch.keep("before", selection.of(then) if selection else then)
    return RowsBefore(replace(Rows.of(stored), fields=wanted.fields), earlier)


def _start_of_write(past: Past, receipt: Receipt) -> datetime | None:
    """Returns the time by BigQuery's clock. By the loader's, it might fall after the write."""
    warehouse = past.scratch.queries.jobs.warehouse
    # A group's transaction is the only job that is not named after the table's own batch.
    writes = [it for it in receipt.job_ids if f"_{WRITE_STEP}_" in it or (receipt.batch or "") not in it]
    job = _unless_refused(past, lambda: warehouse.job(writes[0])) if writes else None
    return job.started if job else None


def _unless_refused(past: Past, call: Callable[[], Result]) -> Result | None:
    """Returns None if the time is too long ago, or if this account may not look back."""
    try:
        return past.scratch.queries.retrier.call(call)
    except ServiceError as error:
        if kind_of(error.failure) is Kind.DATA or error.failure.reason in ("accessDenied", "notFound"):
            return None
        raise
