"""Compares a table's deliveries with its `expect`, and reports those that are overdue or missing."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, time
from itertools import chain, islice, takewhile

from loader.config.settings.sections import ExpectSettings
from loader.intake.arrivals.gaps import gaps, is_excused
from loader.intake.arrivals.schedule import due_after, times_missed
from loader.intake.routing import Router
from loader.model.errors import DamagedState, ServiceError
from loader.model.frozen import frozen
from loader.model.ports import Workers
from loader.model.values import TableRef
from loader.runtime.timing import TimeBudget
from loader.state.storage.dates import DeliveryDates
from loader.state.storage.expectations import Expectation, StoredExpectation
from loader.state.storage.table import State

_MOST_TOLD_AT_ONCE = 100


@frozen
class Arrivals:
    """How a table's deliveries stand against its `expect`."""

    due: datetime | None = None
    """When the next delivery is or was expected, before any grace."""
    is_overdue: bool = False
    last: datetime | None = None
    """When the newest loaded delivery came."""
    missing: tuple[str, ...] = ()
    """The dates or times between the first and the newest delivery for which none has come."""
    excused: Collection[str] = ()
    """The dates and times for which nothing is expected any longer."""


@frozen
class ArrivalMonitor:
    state: State
    router: Router
    workers: Workers
    time: TimeBudget

    def expecting_tables(self) -> list[TableRef]:
        """Returns the tables with `expect` that the config names in full, even before their first file."""
        return [table for table in self.router.literal_tables() if self._expect_of(table)]

    def start_expecting(self) -> None:
        """Notes the time from which each table's first delivery is awaited, unless that is noted already."""
        for table in self.expecting_tables():
            self._expectation(StoredExpectation(self.state.store, table))

    def of(self, table: TableRef) -> Arrivals:
        """Returns how the table stands, or a blank result if it has no `expect` or its state is damaged."""
        if expect := self._expect_of(table):
            with suppress(DamagedState):  # The table is held for it.
                stored = StoredExpectation(self.state.store, table)
                found, dates = self._timeliness(table, expect, stored), self._dates(table)
                excused = _excused(stored, dates)
                missing = gaps(expect, dates.delivered, dates.given_up, excused)
                return replace(
                    self._past_excused_times(found, expect, excused), missing=tuple(missing), excused=excused
                )
        return Arrivals()

    def excuse(self, table: TableRef, times: Collection[str]) -> None:
        """Accepts that no delivery will come for these dates or times, which are in ISO 8601."""
        stored = StoredExpectation(self.state.store, table)
        while True:
            before = stored.get() or Expectation(self.time.now())
            if stored.put(replace(before, excused=tuple(sorted({*before.excused, *times})))):
                return

    def tell_missed(
        self, table: TableRef, tell: Callable[[datetime, datetime | None], None]
    ) -> datetime | None:
        """Calls `tell(due, last_arrival)` for each delivery that has become overdue since the last call.

        What was told is stored afterwards, so a crash may repeat a call. Only the latest 100 are told.
        Returns when the next delivery becomes overdue if none comes, or None if the table has no `expect` or
        its state is damaged.
        """
        if (expect := self._expect_of(table)) is None:
            return None
        with suppress(DamagedState):
            stored, excused = StoredExpectation(self.state.store, table), set[str]()
            found = self._timeliness(table, expect, stored)
            if found.is_overdue:
                excused = _excused(stored, self._dates(table))
                found = self._past_excused_times(found, expect, excused)
            if not (found.due and found.is_overdue):
                return found.due and found.due + expect.grace
            before = stored.get() or Expectation(self.time.now())
            missed = times_missed(expect, found.due, self.time.now())
            latest = next(missed, found.due)
            newer = takewhile(lambda it: before.told is None or it > before.told, chain([latest], missed))
            untold = (it for it in newer if not is_excused(it, expect, excused))
            if latest_first := list(islice(untold, _MOST_TOLD_AT_ONCE)):
                for due in reversed(latest_first):
                    tell(due, found.last)
                stored.put(replace(before, told=latest))
            return due_after(expect, latest, is_delivery=False) + expect.grace
        return None

    def _timeliness(self, table: TableRef, expect: ExpectSettings, stored: StoredExpectation) -> Arrivals:
        last = self.state.table(table).head().last_arrival
        since = last or self._expectation(stored).since
        due = due_after(expect, since, is_delivery=last is not None)
        return Arrivals(due, self.time.now() >= due + expect.grace, last)

    def _past_excused_times(
        self, found: Arrivals, expect: ExpectSettings, excused: Collection[str]
    ) -> Arrivals:
        due = found.due
        assert due is not None
        while is_excused(due, expect, excused):
            due = due_after(expect, due, is_delivery=False)
        return replace(found, due=due, is_overdue=self.time.now() >= due + expect.grace)

    def _expectation(self, stored: StoredExpectation) -> Expectation:
        found = stored.get()
        if found is None:
            found = Expectation(self.time.now())
            try:
                stored.put(found)
            except ServiceError as error:
                # Someone who may only read the state can still ask how a table stands.
                if error.failure.reason != "accessDenied":
                    raise
        return found

    def _dates(self, table: TableRef) -> DeliveryDates:
        settings, state = self.router.settings_of(table), self.state.table(table)
        if settings and settings.as_of:
            return state.delivery_dates(state.head(), self.workers)
        return DeliveryDates([], [])

    def _expect_of(self, table: TableRef) -> ExpectSettings | None:
        settings = self.router.settings_of(table)
        return settings.expect if settings else None


def _excused(stored: StoredExpectation, dates: DeliveryDates) -> set[str]:
    """Gives what `skip --missing` has excused, and the days whose only file was skipped or undone."""
    expectation = stored.get()
    are_dates = all(it.time() == time() for it in (*dates.delivered, *dates.given_up))
    days = set(dates.given_up).difference(dates.delivered) if are_dates else set()
    return {*(expectation.excused if expectation else ()), *(it.date().isoformat() for it in days)}
