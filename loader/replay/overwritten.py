"""Finds what others had written before an upload overwrote it, so that an undo can put that back.

The ledger has only the loader's own rows. To record the others, every batch would have to read the table
once more before its write. BigQuery's time travel has them at no cost, for two to seven days. The
embedded warehouse has the copies that `loading/other_writers.py` makes.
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
from loader.planning.ledger.recording import stores_snapshots
from loader.planning.ledger.state import Ledger
from loader.planning.modes.target import any_partition
from loader.replay.past.ledger_reader import Recorded, Selection
from loader.replay.past.table_past import Past
from loader.replay.sql.row_sets import Rows
from loader.state.protocol.deliveries import Receipt
from loader.state.protocol.phases import WRITE_STEP

_IN_DOUBT = (
    "Somebody else had written to the table before this was loaded, and its rows of that time can no longer "
    "be read. Wherever this overwrote their values, you get those of earlier files instead."
)


@frozen
class RowsBefore:
    """The table's rows at some time before an upload was written, with others' changes up to then."""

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
    """Reads the table as others had left it before the first of `own`, the deliveries to undo, was written.

    `taken` are their receipts. `others` are the other deliveries to replay, undone ones included. The rows
    get the columns of `wanted`, and are limited to the keys of `selection` if that is given.

    The result is None if the rows can no longer be read, or if they would mislead.
    """
    ledger = past.ledger
    if not (own and ledger and past.table):
        return None
    first, deliveries = min(own, key=lambda it: it.loaded), list(dict.fromkeys((*own, *others)))
    [receipt] = [it for it in taken if upload_number(it.entry.id) == first.upload]
    copies = [it for it in (ledger.others.copies if ledger.others else ()) if it.taken <= first.loaded]
    earlier = _applied_before(past, ledger, first.loaded, deliveries)
    then = None if earlier is None else _by_time_travel(past, past.table, receipt, wanted)
    if then is None and copies and (copy := past.scratch.queries.spec(copies[-1].table)):
        then = Rows.of(copy, wanted.fields)
        earlier = _applied_before(past, ledger, copies[-1].taken, deliveries)
    if then is None or earlier is None:
        return None
    stored = past.scratch.keep("before", selection.of(then) if selection else then)
    return RowsBefore(replace(Rows.of(stored), fields=wanted.fields), earlier)


def doubts(past: Past, taken: Sequence[Receipt], before: RowsBefore | None) -> list[str]:
    """Returns a remark if the uploads `taken` may have overwritten values that cannot be given back."""
    others = past.ledger and past.ledger.others
    if not (others and taken) or past.settings.traits.only_adds_rows:
        return []
    first, last = min(it.finished for it in taken), max(it.finished for it in taken)
    # `before` lacks what others wrote between two of the uploads.
    is_in_doubt = others.first <= last and (before is None or first < min(others.last, last))
    return [_IN_DOUBT] if is_in_doubt else []


def _applied_before(
    past: Past, ledger: Ledger, time: datetime, deliveries: Sequence[Recorded]
) -> frozenset[Recorded] | None:
    """Returns the deliveries that the table had at `time`, or None if no replay can go on from its rows then.

    None can after an erasure, a migration, a rebuild or the undo of one of those deliveries.
    """
    if any(time <= it for it in (ledger.exact_from, ledger.rewritten) if it):
        return None
    if any(it.undone and it.loaded < time <= it.undone for it in deliveries):
        return None
    ordered, settings = past.in_order(it for it in deliveries if not it.undone), past.settings
    earlier = frozenset(it for it in ordered if it.loaded < time)
    # Marks put a late row in its place, but a late snapshot or a correction may belong among the earlier.
    must_follow = stores_snapshots(settings) or settings.traits.order_matters(settings)
    return None if must_follow and not earlier.issuperset(ordered[: len(earlier)]) else earlier


def _by_time_travel(past: Past, table: TableSpec, receipt: Receipt, wanted: TableSpec) -> Rows | None:
    if (time := _start_of_write(past, receipt)) is None:
        return None
    source = f"{table_name(past.ref)} AS {TARGET} FOR SYSTEM_TIME AS OF {literal(time, LOADED)}"
    every_column = select({}, source, any_partition(table), star="*")
    warehouse = past.scratch.queries.jobs.warehouse
    # The table may have gained columns since. This query names those that it had, and bills nothing.
    if not (names := _unless_refused(past, lambda: warehouse.query(f"{every_column}\nLIMIT 0")[0])):
        return None
    return Rows(every_column, tuple(it for it in wanted.fields if it.name in names)).as_columns(wanted.fields)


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
