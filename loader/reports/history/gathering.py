"""Finds the receipts that the history lacks.

The journal has each new receipt of a table's live epoch. The receipts of a new epoch, or of a table
that the history has not seen yet, are found by a scan.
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
class Progress:
    """Records how far one table's receipts have been copied."""

    head_version: str
    epoch: int
    scan_from: str | None
    """The key at which the table's scan goes on, or None once the scan has ended."""
    hides_values: bool = False
    rewrites: int = 0
    """How often the table's rows were begun anew, because the earlier ones quoted values."""

    def series(self, first: datetime) -> datetime:
        """Returns the table's series.

        Writers that race must agree on it, so it does not come from a clock.
        """
        return first + timedelta(microseconds=self.rewrites)


@dataclass
class NewRows:
    """Yields the new rows, and then says in its fields what to record once they are in the warehouse."""

    state: State
    workers: Workers
    series: datetime
    is_time_up: Callable[[], bool]
    warn: Callable[[DamagedState], None]
    progress: dict[str, Progress]
    used_keys: list[str] = field(default_factory=list)
    left_over: JournalEntry | None = None
    """The receipts of the last used entry that there was no time for."""
    is_complete: bool = True
    rewritten: set[str] = field(default_factory=set)
    """The tables whose earlier rows must be blanked."""
    _copied: set[str] = field(default_factory=set)

    def rows(self, journal_keys: list[str]) -> Generator[Row, None, None]:
        self._notice_changed_heads()
        self._notice_private_columns()
        yield from self._from_journal(journal_keys)
        for name, progress in self.progress.items():
            if self.is_complete and progress.scan_from is not None:
                yield from self._scan(TableRef.parse(name), progress)

    def _notice_changed_heads(self) -> None:
        versions = self.state.head_versions()

        def look_at(table: TableRef) -> None:
            name, known = str(table), self.progress.get(str(table))
            try:
                head = self.state.table(table).head()
            except DamagedState:  # The table is held for it, and its rebuild starts a new epoch.
                return
            known = known or Progress("", head.epoch, scan_from="")
            scan_from = known.scan_from if known.epoch == head.epoch else ""
            self.progress[name] = replace(
                known, head_version=versions[table], epoch=head.epoch, scan_from=scan_from
            )

        seen = {name: it.head_version for name, it in self.progress.items()}
        list(self.workers.map(look_at, [it for it in versions if versions[it] != seen.get(str(it))]))

    def _notice_private_columns(self) -> None:
        for name, known in self.progress.items():
            hides_values = self.state.hides_values(TableRef.parse(name))
            self.progress[name] = replace(known, hides_values=hides_values)
            if hides_values and not known.hides_values:
                self._begin_anew(name)

    def _begin_anew(self, name: str) -> None:
        if known := self.progress.get(name):
            self.progress[name] = replace(known, scan_from="", rewrites=known.rewrites + 1)
            self.rewritten.add(name)
            self._copied.clear()

    def _from_journal(self, keys: list[str]) -> Iterator[Row]:
        with closing(self.workers.map(self._entry_at, keys)) as entries:
            for key, entry in zip(keys, entries, strict=True):
                self.used_keys.append(key)
                if entry is None:
                    continue
                table = Journal.table_of(key)
                if entry.rewrite:
                    self._begin_anew(str(table))
                state, epoch = self.state.table(table), self._epoch(table, entry.epoch)
                stored = state.receipts(entry.epoch)
                if entry.change:
                    yield change_row(entry.change, epoch)
                needs_scan = str(table) in self.progress and self.progress[str(table)].scan_from is not None
                for done, receipt in enumerate(entry.receipts, start=1):
                    yield from rows_of(receipt, epoch, state)
                    if needs_scan:
                        self._copied.add(stored.key_of(receipt.entry))
                    if self.is_time_up():
                        self.left_over, self.is_complete = (
                            replace(entry, receipts=entry.receipts[done:]),
                            False,
                        )
                        return

    def _entry_at(self, key: str) -> JournalEntry | None:
        """Returns None if another writer has copied the entry since, or if a scan must make up for it."""
        try:
            return Journal(self.state.store).get(key)
        except DamagedState:
            if known := self.progress.get(name := str(Journal.table_of(key))):
                self.progress[name] = replace(known, scan_from="")
            return None

    def _scan(self, table: TableRef, progress: Progress) -> Iterator[Row]:
        state, epoch = self.state.table(table), self._epoch(table, progress.epoch)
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
                    # No key holds a space, so this is the first that could follow.
                    self.progress[str(table)], self.is_complete = (
                        replace(progress, scan_from=f"{key} "),
                        False,
                    )
                    return
        self.progress[str(table)] = replace(progress, scan_from=None)

    def _epoch(self, table: TableRef, epoch: int) -> Row:
        known = self.progress.get(str(table))
        return epoch_row(table, known.series(self.series) if known else self.series, epoch)
