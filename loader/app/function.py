"""The function's process: its start, its events, and its own timers where no service wakes it."""

import os
import sys
from collections.abc import Mapping
from contextlib import closing
from datetime import timedelta
from threading import Event, Thread

from loader.app.triggers.events import handle_event
from loader.app.wiring import Installation, SystemClock
from loader.config.options import read_options
from loader.intake.events.own import SWEEP, WAKEUP
from loader.model.errors import ConfigError, LoaderError, OutOfTime, ServiceError
from loader.model.ports import Clock
from loader.model.service_failures import Kind, kind_of
from loader.runtime.logs import LogLine, Severity, write_to_stdout
from loader.runtime.memory import DECODERS

_MARGIN = timedelta(seconds=5)
_START_PATIENCE = timedelta(seconds=200)
"""Direct VPC egress can take over a minute to connect, and Cloud Run allows 240 seconds for a start."""
_FIRST_SWEEP_SECONDS, _SWEEP_SECONDS = 2, 60


class Function:
    """Handles the events of one instance of the function.

    With no Cloud Tasks queue, it wakes tables by its own timers and, unless it is deployed, sweeps every
    minute.
    """

    def __init__(self, environ: Mapping[str, str]) -> None:
        options = read_options(environ)
        self._installation = Installation(
            options, wake=lambda table: self._on_timer(WAKEUP, {"table": table})
        )
        self._time_per_event = options.timeout - _MARGIN
        self._dead_letters = options.dead_letters_topic
        self._stop_sweeping = Event()
        if options.decoders_mib:
            DECODERS.total = options.decoders_mib * 1024**2
        if options.deployed and self._installation.embedded:
            raise ConfigError(
                f"LOADER_STATE is the folder {options.state}, which a deployed function would lose. Set it to gs://bucket."
            )
        if self._installation.embedded:
            # This refuses another project's state at the start. It uses a throwaway installation, because the
            # locks that it opens could not be used after the server forks.
            with closing(Installation(options)) as trial:
                trial.invocation(self._time_per_event)
        if not options.buckets:
            _log("WARNING", "start", "LOADER_BUCKETS is not set, so every upload will be ignored")
        if options.tasks is None and options.deployed:
            _log(
                "WARNING",
                "start",
                "LOADER_TASKS_QUEUE is not set, so a table that waits needs the next sweep",
            )
        elif options.tasks is None:
            self._start_sweeping()
            # The server forks after it imports the function, and only the child takes events.
            os.register_at_fork(after_in_parent=self._stop_sweeping.set, after_in_child=self._start_sweeping)

    def handle(self, kind: str, data: object) -> None:
        """Handles a CloudEvent of the type `kind`. Raising an error has the event delivered again."""
        try:
            handle_event(self._installation.invocation(self._time_per_event), kind, data, self._dead_letters)
        except LoaderError as error:
            _log("ERROR", "event_failed", f"The event will be delivered again: {error}")
            raise

    def _on_timer(self, kind: str, data: object) -> None:
        """Handles an event from the process's own timers. An error is only logged, as none is resent."""
        try:
            handle_event(self._installation.invocation(self._time_per_event), kind, data)
        except LoaderError as error:
            _log("ERROR", "event_failed", f"The next sweep will try again: {error}")

    def _start_sweeping(self) -> None:
        self._stop_sweeping = stop = Event()

        def sweep_now_and_then() -> None:
            pause = _FIRST_SWEEP_SECONDS
            while not stop.wait(pause):
                self._on_timer(SWEEP, {})
                pause = _SWEEP_SECONDS

        Thread(target=sweep_now_and_then, daemon=True).start()


def start(clock: Clock | None = None) -> Function:
    """Builds the function, and keeps trying for 200 seconds while the failure is a temporary one.

    If it fails, the process ends: with status 2 if it is set up wrongly, and otherwise with 1, as when the
    config cannot be fetched.
    """
    clock = clock or SystemClock()
    give_up_at = clock.now() + _START_PATIENCE
    while True:
        try:
            return Function(os.environ)
        except LoaderError as error:
            if not _is_temporary(error) or clock.now() >= give_up_at:
                _log("ERROR", "start", str(error))
                print(error, file=sys.stderr)
                raise SystemExit(2 if isinstance(error, ConfigError) else 1) from None
        clock.sleep(1)


def _is_temporary(error: LoaderError) -> bool:
    if isinstance(error, ServiceError):
        return kind_of(error.failure) is Kind.RETRY
    return isinstance(error, OutOfTime)


def _log(severity: Severity, event: str, message: str) -> None:
    write_to_stdout(LogLine(SystemClock().now(), severity, event, message, {}))
