"""Handles the scheduled sweep, which is the safety net for lost events and wake-ups.

It drains each table that may have work, reports overdue deliveries, and brings the history up to date. Once a
day it also compares the buckets with the receipts. An idle table costs no call of its own.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import field
from datetime import datetime
from functools import partial

from loader.app.loading import Loading
from loader.app.triggers.reconciling import Reconciler
from loader.model.errors import LoaderError
from loader.model.frozen import frozen
from loader.model.ids import digest
from loader.model.values import TableRef
from loader.runtime.threads import for_each
from loader.state.protocol.phases import new_batch
from loader.state.storage import codec
from loader.state.storage.inbox import Backlog
from loader.state.storage.watches import Watches


@frozen
class Idle:
    """A table that a sweep found nothing to do for."""

    stamp: str
    """A digest of all that could give the table work, except for a new file and the time."""
    until: datetime | None
    """When a delivery next becomes overdue."""


@frozen
class Notes:
    """What one sweep hands on to the next. Losing it only costs a visit to each table."""

    idle: Mapping[str, Idle] = field(default_factory=dict)
    history_goes_first: bool = False
    """True if the last sweep had too little time left to update the history."""


def sweep(loading: Loading, *, reconcile: bool = False) -> None:
    """Runs one sweep. If a table fails, the others are still visited, and its error is raised at the end.

    `reconcile` marks the daily sweep. That one also starts a search for files whose events were lost, passes
    new access rules on to the ledgers, and removes expired bad rows from the history.
    """
    invocation = loading.invocation
    Reconciler(invocation).go_on(starts=reconcile)
    stored = codec.Rewritable(invocation.state.store, "sweep.json", Notes, replaces_damaged=True)
    notes = stored.get() or Notes()
    if notes.history_goes_first:
        loading.history.update()
    found = _visit_all(loading, notes.idle)
    is_history_behind = False
    if found and not notes.history_goes_first:
        update = loading.history.update()
        is_history_behind = not (update.is_current or update.failure)
    if reconcile:
        for_each(invocation.ports.drainers, partial(_protect_ledger, loading), list(found))
    if reconcile and invocation.bad_rows_kept:
        loading.history.expire_bad_rows(invocation.bad_rows_kept)
    idle = {str(table): it for table, it in found.items() if isinstance(it, Idle)}
    if (new_notes := Notes(idle, is_history_behind)) != notes:
        with suppress(LoaderError):
            stored.put(new_notes)
    if errors := [it for it in found.values() if isinstance(it, LoaderError)]:
        raise errors[0]
    invocation.log("INFO", "sweep_done", f"Swept {len(found)} tables")


def _visit_all(loading: Loading, idle: Mapping[str, Idle]) -> dict[TableRef, Idle | LoaderError | None]:
    """Visits each table that may have work. A few listings tell which, so the others cost no call."""
    invocation = loading.invocation
    state, now = invocation.state, invocation.time.now()
    versions, awaiting = state.head_versions(), state.queued_tables()
    if invocation.router.has_manifests:
        awaiting.update(watch.table for watch in Watches(state.store).all())

    def look_at(table: TableRef) -> Idle | LoaderError | None:
        referenced = loading.references.referenced_by(table)
        settings = loading.destination(table).settings_digest
        stamp, last = digest(settings, *map(versions.get, (table, *referenced))), idle.get(str(table))
        if last and last.stamp == stamp and table not in awaiting and not (last.until and last.until <= now):
            _log_backlog(loading, table, Backlog(0, None))
            return last
        return _visit(loading, table, stamp)

    tables = sorted({*versions, *awaiting, *invocation.arrivals.expecting_tables()}, key=str)
    return dict(zip(tables, invocation.ports.drainers.map(look_at, tables), strict=True))


def _visit(loading: Loading, table: TableRef, stamp: str) -> Idle | LoaderError | None:
    """Drains one table, and reports its backlog and overdue deliveries.

    Returns `Idle` if later sweeps may pass the table over while its `stamp` stays the same, and None if the
    next must visit it. An error is returned too, so that it does not keep the sweep from the other tables.
    """
    invocation, reporter = loading.invocation, loading.reporter(table)
    try:
        drained = loading.drain(table)
        if drained.standing_hold:
            reporter.log_hold(drained.standing_hold)
        _log_backlog(loading, table, invocation.state.table(table).inbox.backlog(invocation.ports.workers))
        next_overdue = invocation.arrivals.tell_missed(table, reporter.overdue)
    except LoaderError as error:
        return error
    return Idle(stamp, next_overdue) if drained.stop.state in ("idle", "paused") else None


def _protect_ledger(loading: Loading, table: TableRef) -> None:
    """Passes new access rules on to the ledger of a table that may not get another batch for long."""
    from loader.loading.protecting import protect_baseline, protect_ledger

    invocation, destination = loading.invocation, loading.destination(table)
    warn = partial(loading.reporter(table).log, "WARNING", "table_unprotected")
    with suppress(LoaderError):  # Tomorrow's sweep tries again.
        ledger = invocation.state.table(table).head().memory.ledger
        if ledger and (info := invocation.ports.warehouse.table(table)):
            # This batch is never opened. It only gives ids to the jobs.
            batch = new_batch(invocation.time.now(), invocation.random, "")
            jobs = loading.job_runner(destination)
            protect_ledger(jobs, batch, ledger.table, info.spec, destination.settings, warn)
            if ledger.baseline:
                protect_baseline(jobs, batch, ledger.baseline, info.spec, warn)


def _log_backlog(loading: Loading, table: TableRef, backlog: Backlog) -> None:
    age = round((loading.invocation.time.now() - backlog.since).total_seconds()) if backlog.since else 0
    message = f"{table} has {backlog.files} files waiting"
    loading.reporter(table).log("INFO", "backlog", message, files=backlog.files, backlog_age_seconds=age)
