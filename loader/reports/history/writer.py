"""Copies new receipts to the history table in the warehouse, with one load job.

Sweeps and commands call this, and any number may do so at once. A bookmark in the state says how far the
copying has come. It moves only after the job, so a crash at worst copies a row twice, which the views hide.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import field, replace
from datetime import datetime, timedelta
from itertools import chain

from loader.model.errors import DamagedState, LoaderError, OutOfTime, ServiceError, describe_bug
from loader.model.frozen import frozen
from loader.model.ids import new_token
from loader.model.ports import Workers
from loader.model.service_failures import Kind, is_full_disk, kind_of
from loader.model.sql.quoting import literal, string_literal, table_name
from loader.model.sql.statements import any_of
from loader.model.values import Field, Row
from loader.reports.history.gathering import NewRows, TableProgress
from loader.reports.history.tables import HistoryTables
from loader.runtime.logs import Logger
from loader.runtime.retrying import poll_job
from loader.runtime.threads import for_each
from loader.runtime.timing import TimeBudget
from loader.state.storage import codec
from loader.state.storage.journal import Journal
from loader.state.storage.table import State

_BOOKMARK_KEY = "history.json"
_LONGEST_GATHERING = timedelta(minutes=2)
_OUT_OF_DATE = "The history may be out of date, and is tried again by the next sweep or command"
_TIME = Field("time", "TIMESTAMP")
_RETRY_PAUSES = (1, 4, 10)
"""The seconds that a command waits after each transient failure."""


@frozen
class Bookmark:
    """Records how far the receipts of all tables have been copied."""

    dataset: str
    series: datetime
    """When the history was last started from nothing. Every row carries this time as its series.

    The views show only a table's latest series, so starting anew never has to delete rows.
    """
    tables: Mapping[str, TableProgress] = field(default_factory=dict)


@frozen
class Update:
    """The outcome of one update. `is_current` is true if nothing is left to copy."""

    is_current: bool
    failure: str | None = None
    is_transient: bool = False
    gaps: tuple[str, ...] = ()
    """A message for each receipt that could not be read."""


@frozen
class HistoryWriter:
    """Copies receipts to the history. No method raises, as the history must never stop a load."""

    state: State
    tables: HistoryTables
    workers: Workers
    time: TimeBudget
    log: Logger

    def catch_up(self) -> list[str]:
        """Updates the history for as long as that takes, and returns what went wrong."""
        pauses = iter(_RETRY_PAUSES)
        gaps: list[str] = []
        while True:
            update = self.update()
            gaps += update.gaps
            if update.is_current:
                return gaps
            if update.failure:
                if not (update.is_transient and (seconds := next(pauses, None))):
                    return [*gaps, update.failure]
                self.time.sleep(seconds)

    def update(self) -> Update:
        """Copies as much as there is time for."""
        try:
            return self._update()
        except OutOfTime:
            return Update(False)
        except Exception as error:
            cause = str(error) if isinstance(error, LoaderError) else describe_bug(error, with_message=False)
            failure = f"{_OUT_OF_DATE}: {cause}"
            self.log("WARNING", "history_failed", failure)
            return Update(False, failure, isinstance(error, ServiceError) and _is_transient(error))

    def expire_bad_rows(self, kept: timedelta) -> None:
        """Deletes the copies of older bad rows. The state bucket's own rule deletes the originals."""
        oldest = literal(self.time.now() - kept, _TIME)
        rows = table_name(self.tables.spec.ref)
        try:
            if self.tables.find():
                self._run_statement(f"DELETE FROM {rows} WHERE place IS NOT NULL AND finished < {oldest}")
        except LoaderError as error:
            message = f"Old bad rows may stay in the history until the next reconciling sweep: {error}"
            self.log("WARNING", "history_failed", message)

    def _update(self) -> Update:
        self.time.check()
        journal = Journal(self.state.store)
        stored = codec.Rewritable(self.state.store, _BOOKMARK_KEY, Bookmark, replaces_damaged=True)
        # The journal is listed first. If another writer then starts anew, its scan finds these receipts too.
        keys = journal.keys()
        bookmark = self._current_bookmark(stored)
        if bookmark is None:
            return Update(False)
        now, gaps = self.time.now(), []
        until = now + min(_LONGEST_GATHERING, (self.time.work_until - now) / 4)

        def warn(error: DamagedState) -> None:
            gaps.append(f"The history lacks an outcome, as {error}")
            self.log("WARNING", "history_failed", gaps[-1])

        found = NewRows(
            self.state,
            self.workers,
            bookmark.series,
            lambda: self.time.now() >= until,
            warn,
            dict(bookmark.tables),
        )
        with closing(found.rows(keys)) as rows:
            if first := next(rows, None):
                self._append(chain([first], rows))
        if found.rewritten:
            self._blank_rows_before(
                {name: found.progress[name].series(bookmark.series) for name in found.rewritten}
            )
        if found.progress != bookmark.tables and not stored.put(replace(bookmark, tables=found.progress)):
            return Update(False)
        if found.left_over:
            journal.add(Journal.table_of(found.read_journal_keys[-1]), found.left_over)
        for_each(self.workers, self.state.store.delete, found.read_journal_keys)
        self.tables.create_missing_views()
        return Update(found.is_complete, gaps=tuple(gaps))

    def _current_bookmark(self, stored: codec.Rewritable[Bookmark]) -> Bookmark | None:
        """Returns the bookmark, or None if another writer changed it first.

        The history starts anew if the bookmark or the table is missing, or if the table has lost all the
        rows that were copied to it, as when it is dropped and made again.
        """
        bookmark, table = stored.get(), self.tables.find()
        is_intact = bookmark and table and (table.filled or not bookmark.tables)
        if bookmark and is_intact and bookmark.dataset == self.tables.spec.ref.dataset:
            return bookmark
        bookmark = self._fresh_bookmark(bookmark)
        # The bookmark comes first. Otherwise a crash would leave an empty table that seems up to date.
        if not stored.put(bookmark):
            return None
        if not table:
            self.tables.create()
            # Another writer may meanwhile have filled a table that was then dropped, and this one is empty.
            while (found := stored.get()) != bookmark:
                bookmark = self._fresh_bookmark(found)
                if stored.put(bookmark):
                    break
        return bookmark

    def _fresh_bookmark(self, last: Bookmark | None) -> Bookmark:
        used = [last.series, *(it.series(last.series) for it in last.tables.values())] if last else []
        series = max([self.time.now(), *(it + timedelta(microseconds=1) for it in used)])
        return Bookmark(self.tables.spec.ref.dataset, series)

    def _append(self, rows: Iterator[Row]) -> None:
        # A run with nothing new does not wait for pyarrow, which takes a tenth of a second to import.
        from loader.reports.history.parquet import write_rows

        store, warehouse = self.state.store, self.tables.warehouse
        token = new_token(self.state.random)
        key, job_id = f"staged/history/{token}.parquet", f"loader_history_{token}"
        with store.writer(key) as out:
            write_rows(out, rows)
        try:
            self._run(job_id, lambda: warehouse.start_append(job_id, [store.uri(key)], self.tables.spec))
        finally:
            with suppress(LoaderError):
                store.delete(key)

    def _blank_rows_before(self, series: Mapping[str, datetime]) -> None:
        """Removes the values from each table's earlier rows. The report still needs their counts."""
        earlier = any_of(
            f"(table_name = {string_literal(name)} AND series < {literal(time, _TIME)})"
            for name, time in sorted(series.items())
        )
        blanks = "reason = NULL, value = NULL, remarks = []"
        self._run_statement(f"UPDATE {table_name(self.tables.spec.ref)} SET {blanks} WHERE {earlier}")

    def _run_statement(self, sql: str) -> None:
        job_id = f"loader_history_{new_token(self.state.random)}"
        self._run(job_id, lambda: self.tables.warehouse.start_query(job_id, sql))

    def _run(self, job_id: str, start: Callable[[], None]) -> None:
        warehouse, retrier = self.tables.warehouse, self.tables.retrier
        retrier.call(start)
        job = poll_job(lambda: retrier.call(lambda: warehouse.job(job_id)), self.time.sleep)
        if job.failure:
            raise ServiceError(job.failure.reason, job.failure.message)


def _is_transient(error: ServiceError) -> bool:
    return kind_of(error.failure) is Kind.RETRY and not is_full_disk(error.failure)
