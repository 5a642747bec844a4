"""Stands in for Cloud Tasks on one machine, by calling back on a thread when a table's time has come."""

import logging
import threading
from collections.abc import Callable
from datetime import datetime, timedelta

from loader.model.ports import Clock

_LOOK_SECONDS = 0.1
_REMEMBERED = timedelta(days=1)
_RETRY_AFTER = timedelta(seconds=10)


class TimerWakeups:
    """Wake-ups end with the process. The next process finds their work in the state, by its sweep.

    The clock is polled rather than slept on, which keeps wake-ups on time across a laptop's sleep.
    """

    def __init__(self, clock: Clock, wake: Callable[[str], None]) -> None:
        self._clock = clock
        self._wake = wake
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._used: set[tuple[str, datetime]] = set()
        self._waiting: set[tuple[str, datetime]] = set()
        self._running: dict[str, threading.Thread] = {}
        self._timer: threading.Thread | None = None

    def schedule(self, table: str, at: datetime) -> None:
        with self._lock:
            if (table, at) in self._used or self._closed.is_set():
                return
            oldest = self._clock.now() - _REMEMBERED
            self._used = {used for used in self._used if used[1] > oldest} | {(table, at)}
            self._waiting.add((table, at))
            # Started late, as a server forks after it is set up, and threads do not cross a fork.
            if self._timer is None or not self._timer.is_alive():
                self._timer = threading.Thread(target=self._keep_time, name="wakeups", daemon=True)
                self._timer.start()

    def close(self) -> None:
        """Drops the wake-ups that are not yet due, and waits for those that are running."""
        with self._lock:
            self._closed.set()
            threads = [*self._running.values(), self._timer]
        for thread in threads:
            if thread and thread is not threading.current_thread():
                thread.join()

    def _keep_time(self) -> None:
        while not self._closed.wait(_LOOK_SECONDS):
            with self._lock:
                now = self._clock.now()
                for table, at in sorted(self._waiting):
                    # Each table has a thread of its own, so that a slow one delays no other.
                    if at <= now and table not in self._running and not self._closed.is_set():
                        self._waiting.remove((table, at))
                        thread = threading.Thread(
                            target=self._run, args=(table,), name=f"wake {table}", daemon=True
                        )
                        self._running[table] = thread
                        thread.start()

    def _run(self, table: str) -> None:
        try:
            self._wake(table)
        except Exception:
            logging.getLogger(__name__).exception("The wake-up of %s failed, and will be tried again", table)
            with self._lock:
                self._waiting.add((table, self._clock.now() + _RETRY_AFTER))
        finally:
            with self._lock:
                del self._running[table]
