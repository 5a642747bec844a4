"""Comes back to a table later. The function sets alarms, and a command waits in its own process."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from threading import Lock
from typing import TYPE_CHECKING

from loader.model.ports import CLOCK_SKEW, Wakeups
from loader.model.values import TableRef
from loader.runtime.retrying import Retrier
from loader.runtime.timing import TimeBudget

if TYPE_CHECKING:
    from loader.loading.loop import Drains
    from loader.state.protocol.actions import Stop

SLOT_SECONDS = 5
_FURTHEST = timedelta(days=1)
_WORTH_WAITING = timedelta(seconds=60)
_POLL_SECONDS = 0.25


def slot_for(at: datetime, now: datetime) -> datetime:
    """Returns the time for which to set a wake-up that is wanted `at`: the next multiple of 5 seconds.

    A wake-up's task is named by its table and this time, so a burst of events shares a few tasks. The time is
    kept far enough after `now` that its task cannot have run yet, as a used name stays taken and would wake
    nobody. It is also at most about a day ahead. A table that must wait longer then sets another.
    """
    earliest = min(max(at, now + CLOCK_SKEW), now + _FURTHEST)
    return datetime.fromtimestamp((earliest.timestamp() // SLOT_SECONDS + 1) * SLOT_SECONDS, UTC)


class Alarms:
    """Sets wake-ups, and remembers those of this process so that none is sent twice."""

    def __init__(self) -> None:
        self._made: set[tuple[str, datetime]] = set()
        self._lock = Lock()

    def set(self, wakeups: Wakeups, retrier: Retrier, table: TableRef, at: datetime) -> None:
        """Has the table woken at the slot for `at`, unless this process has asked for that already."""
        now = retrier.deadline.clock.now()
        alarm = (str(table), slot_for(at, now))
        if alarm in self._made:
            return
        retrier.call(lambda: wakeups.schedule(*alarm))
        with self._lock:
            self._made = {made for made in self._made if made[1] > now} | {alarm}


def is_worth_waiting_for(stop: "Stop", now: datetime) -> bool:
    """True if the table is to be tried again within 60 seconds, so that a command waits and does not exit.

    Only the time counts, whatever the reason for the stop. It is False for a stop with no time, such as a
    hold.
    """
    return stop.until is not None and stop.until <= now + _WORTH_WAITING


def drain_until_stuck(
    drain: Callable[[TableRef], "Drains"], time: TimeBudget, tables: Iterable[TableRef]
) -> "Drains":
    """Drains the tables in order, again and again, until each is idle, needs a person or has a long wait.

    This does for a command what wake-ups do for the function. `drain` drains a table with its whole group. A
    table is drained again if another woke it, or if its wait is short. Returns each table's last stop, with
    the receipts of all its drains.
    """
    drains: Drains = {}
    due = list(tables)
    while due:
        waiting = []
        while due:
            group = drain(due[0])
            for table, drained in group.items():
                earlier = drains[table].receipts if table in drains else []
                drains[table] = replace(drained, receipts=[*earlier, *drained.receipts])
            woken = [other for it in group.values() for other in it.woken]
            # A table with a short wait, and those that it woke, are drained again only after the pause below.
            if any(is_worth_waiting_for(it.stop, time.now()) for it in group.values()):
                waiting += [*woken, due[0]]
                woken = []
            due = [it for it in dict.fromkeys((*due, *woken)) if it not in group]
        if due := list(dict.fromkeys(waiting)):
            time.sleep(_POLL_SECONDS)
    return drains
