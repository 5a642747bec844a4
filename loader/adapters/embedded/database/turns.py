"""Lets several loader processes share the DuckDB file, which only one may have open, by taking turns.

Opening and closing DuckDB costs far more than a small statement. So a process keeps its turn between calls,
until another asks for it or it has been idle for a moment. A process holds the lock `turn` while it has the
file, and the lock `queue` while it waits. Both are the operating system's, and so end with a process that is
killed.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakSet

from filelock import FileLock, Timeout

from loader.adapters.embedded.disk import disk_errors
from loader.model.errors import ServiceError
from loader.model.ports import Clock

if TYPE_CHECKING:
    from loader.adapters.embedded.database.jobs import RecentJobs
    from loader.adapters.embedded.database.session import DatabaseSession

IDLE_SECONDS = 2.0
LOOK_SECONDS = 0.05
TIMEOUT_SECONDS = 300.0
_POLL_SECONDS = 0.005


class Turns:
    def __init__(self, path: Path, project: str | None, clock: Clock) -> None:
        self._path = path
        self._project = project
        self._clock = clock
        self._recent_jobs: RecentJobs = {}
        self._turn = ExitStack()
        self._threads = threading.Lock()
        self._opened: DatabaseSession | None = None
        self._last_used = 0.0
        self._next_check_for_waiters = 0.0
        _every_instance.add(self)

    @contextmanager
    def take(self) -> Iterator["DatabaseSession"]:
        """Yields the open database to one thread at a time, after waiting for a turn if it has none.

        If another process has asked for the file, it is handed over first. The turn outlasts the block.
        """
        with self._threads:
            if self._opened and time.monotonic() >= self._next_check_for_waiters and self._is_asked_for():
                self._give_up()
            opened = self._opened or self._wait_and_open()
            try:
                # Nothing runs between commands, so a table expires when the warehouse is next used.
                opened.drop_expired_tables()
                yield opened
            finally:
                self._last_used = time.monotonic()
                if opened.engine.broken:
                    self._give_up()

    def end(self) -> None:
        with self._threads:
            self._give_up()

    def _wait_and_open(self) -> "DatabaseSession":
        from loader.adapters.embedded.database.session import DatabaseSession

        with disk_errors(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            try:
                # The queue lock tells the file's current user to hand it over, and not to retake it.
                with self._lock("queue", TIMEOUT_SECONDS):
                    self._turn.enter_context(self._lock("turn", TIMEOUT_SECONDS))
            except Timeout:
                raise ServiceError(
                    "backendError",
                    f"{self._path} has been in use by another loader process for {TIMEOUT_SECONDS:.0f} "
                    "seconds. Let that process finish, or resume it if it is suspended.",
                ) from None
            try:
                self._opened = DatabaseSession(self._path, self._project, self._clock, self._recent_jobs)
            except BaseException:
                self._turn.close()
                raise
        self._last_used = time.monotonic()
        self._next_check_for_waiters = self._last_used + LOOK_SECONDS
        ended = threading.Event()
        self._turn.callback(ended.set)
        threading.Thread(
            target=self._end_turn_when_due, args=(ended,), name="warehouse-turn", daemon=False
        ).start()
        return self._opened

    def _end_turn_when_due(self, ended: threading.Event) -> None:
        """Runs on a thread of its own, until this process is idle or another has asked for the file."""
        while not ended.wait(LOOK_SECONDS):
            with self._threads:
                if not ended.is_set() and (self._is_idle() or self._is_asked_for()):
                    self._give_up()

    def _is_idle(self) -> bool:
        exiting = not threading.main_thread().is_alive()
        return exiting or time.monotonic() - self._last_used > IDLE_SECONDS

    def _is_asked_for(self) -> bool:
        self._next_check_for_waiters = time.monotonic() + LOOK_SECONDS
        try:
            with self._lock("queue", 0):
                return False
        except OSError:  # This includes filelock's Timeout.
            return True

    def _lock(self, name: str, timeout: float) -> AbstractContextManager[object]:
        """Makes a new lock each time, because a server that forks cannot inherit one."""
        return FileLock(f"{self._path}.{name}", thread_local=False).acquire(timeout, _POLL_SECONDS)

    def _give_up(self) -> None:
        opened, self._opened = self._opened, None
        if opened is not None:
            try:
                opened.engine.release()
            finally:
                self._turn.close()


_every_instance: WeakSet[Turns] = WeakSet()


def _end_all() -> None:
    for turns in list(_every_instance):
        turns.end()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_end_all)
