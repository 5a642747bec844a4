"""Finds the receipts that have yet to be copied to the history, and yields them as rows.

Most come from the journal, a queue in the state to which each batch adds its receipts. If the history has not
seen a table yet, or the table was rebuilt, all of its receipts are listed instead. That is a "scan", and it
can stop when time is up and go on in the next update.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from loader.model.errors import DamagedState
from loader.model.frozen import frozen
from loader.model.ports import Workers
from loader.model.values import Row, TableRef
from loader.reports.history.rows import change_row, epoch_row, rows_of
from loader.state.protocol.deliveries import Receipt
from loader.state.storage.journal import Journal, JournalEntry
from loader.state.storage.table import State


@frozen
class TableProgress:
    """Records how far one table's receipts have been copied."""

    head_version: str
    """The version of the table's head as last read. While it stays the same, so does the epoch."""
    epoch: int
    """The epoch rises with each rebuild of the table, and each epoch has its own receipts."""
    scan_from: str | None
    """The key at which the table's scan goes on, or None once the scan has ended."""
    hides_values: bool = False
    rewrites: int = 0
    """How often the table's rows were all copied again, to replace ones that quoted private values."""

    def series(self, first: datetime) -> datetime:
        """Returns the timestamp for the rows' `series` column. `first` is when the history was started.

        The views show only the rows of a table's latest series. Each rewrite adds a microsecond, so that two
        writers which race come to the same value.
        """
        return first + timedelta(microseconds=self.rewrites)


@dataclass
class NewRows:
    """`rows()` yields the history's new rows, and fills in the fields that the caller must then store."""

    state: State
    workers: Workers
    series: datetime
    is_time_up: Callable[[], bool]
    warn: Callable[[DamagedState], None]
    progress: dict[str, TableProgress]
    read_journal_keys: list[str] = field(default_factory=list)
    """The journal's entries that have been read, which can then be deleted."""
    left_over: JournalEntry | None = None
    """The part of the last entry that there was no time for, which must go back into the journal."""
    is_complete: bool = True
    rewritten: set[str] = field(default_factory=set)
    """The tables that started a new series, whose earlier rows must have their values blanked."""
    _copied: set[str] = field(default_factory=set)
    """The keys of the receipts that came from the journal, which a scan need not copy again."""

    def rows(self, journal_keys: list[str]) -> Generator[Row, None, None]:
        self._start_scans_of_new_epochs()
        self._notice_private_columns()
        yield from self._from_journal(journal_keys)
        for name, progress in self.progress.items():
            if self.is_complete and progress.scan_from is not None:
                yield from self._scan(TableRef.parse(name), progress)

    def _start_scans_of_new_epochs(self) -> None:
        """Starts a scan of each table that is new to the history, or has been rebuilt."""
        versions = self.state.head_versions()

        def look_at(table: TableRef) -> None:
            name, known = str(table), self.progress.get(str(table))
            try:
                head = self.state.table(table).head()
            except DamagedState:  # The table is held for it, and its rebuild starts a new epoch.
                return
            known = known or TableProgress("", head.epoch, scan_from="")
            scan_from = known.scan_from if known.epoch == head.epoch else ""
            self.progress[name] = replace(
                known, head_version=versions[table], epoch=head.epoch, scan_from=scan_from
            )

        seen = {name: it.head_version for name, it in self.progress.items()}
        list(self.workers.map(look_at, [it for it in versions if versions[it] != seen.get(str(it))]))

    def _notice_private_columns(self) -> None:
        """Copies a table's history again if a column has become private, as old rows may quote its values."""
        for name, known in self.progress.items():
            hides_values = self.state.hides_values(TableRef.parse(name))
            self.progress[name] = replace(known, hides_values=hides_values)
            if hides_values and not known.hides_values:
                self._start_new_series(name)

    def _start_new_series(self, name: str) -> None:
        if known := self.progress.get(name):
            self.progress[name] = replace(known, scan_from="", rewrites=known.rewrites + 1)
            self.rewritten.add(name)
            self._copied.clear()

    def _from_journal(self, keys: list[str]) -> Iterator[Row]:
        with closing(self.workers.map(self._entry_at, keys)) as entries:
            for key, entry in zip(keys, entries, strict=True):
                self.read_journal_keys.append(key)
                if entry is None:
                    continue
                table = Journal.table_of(key)
                if entry.rewrite:
                    self._start_new_series(str(table))
                state, epoch = self.state.table(table), self._epoch_row(table, entry.epoch)
                stored = state.receipts(entry.epoch)
                if entry.change:
                    yield change_row(entry.change, epoch)
                needs_scan = str(table) in self.progress and self.progress[str(table)].scan_from is not None
                for done, receipt in enumerate(entry.receipts, start=1):
                    yield from rows_of(receipt, epoch, state)
                    if needs_scan:
                        self._copied.add(stored.key_of(receipt.entry))
                    if self.is_time_up():
                        self.left_over = replace(entry, receipts=entry.receipts[done:])
                        self.is_complete = False
                        return

    def _entry_at(self, key: str) -> JournalEntry | None:
        """Reads a journal entry. Returns None if it is gone, or is damaged, which also starts a scan."""
        try:
            return Journal(self.state.store).get(key)
        except DamagedState:
            if known := self.progress.get(name := str(Journal.table_of(key))):
                self.progress[name] = replace(known, scan_from="")
            return None

    def _scan(self, table: TableRef, progress: TableProgress) -> Iterator[Row]:
        state, epoch = self.state.table(table), self._epoch_row(table, progress.epoch)
        stored = state.receipts(progress.epoch)

        def read(key: str) -> tuple[str, Receipt | None]:
            try:
                return key, stored.at(key)
            except DamagedState as error:
                self.warn(error)
                return key, None

        yield epoch
        keys = (key for key in stored.keys_from(progress.scan_from or "") if key not in self._copied)
        with closing(self.workers.map(read, keys)) as receipts:
            for key, receipt in receipts:
                if receipt:
                    yield from rows_of(receipt, epoch, state)
                if self.is_time_up():
                    # A space sorts before any character of a key, so the scan goes on just after this one.
                    self.progress[str(table)] = replace(progress, scan_from=f"{key} ")
                    self.is_complete = False
                    return
        self.progress[str(table)] = replace(progress, scan_from=None)

    def _epoch_row(self, table: TableRef, epoch: int) -> Row:
        known = self.progress.get(str(table))
        return epoch_row(table, known.series(self.series) if known else self.series, epoch)
