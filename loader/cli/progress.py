"""Shows a progress bar on standard error if that is a terminal, and otherwise a line now and then."""

import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

from loader.runtime.logs import LogLine

if TYPE_CHECKING:
    from rich.progress import Progress

_FINISHED_FILE_EVENTS = ("file_loaded", "file_skipped", "file_rejected", "file_held", "file_replayed")
_LINE_EVERY = 10_000


class ProgressBar(ExitStack):
    """Counts files from `start` on. Closing it removes the bar, and it can then be started again."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: Progress | None = None
        self._done = 0
        self._label = ""

    def start(self, label: str, total: int | None = None) -> None:
        self._label, self._done = label, 0
        if not sys.stderr.isatty():
            return
        if self._bar is None:
            from rich import progress
            from rich.console import Console

            columns = (*progress.Progress.get_default_columns()[:2], progress.MofNCompleteColumn())
            bar = progress.Progress(
                *columns, progress.TimeElapsedColumn(), console=Console(stderr=True), transient=True
            )
            self._bar = self.enter_context(bar)
            self.callback(setattr, self, "_bar", None)
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
        self._bar.add_task(label, total=total)

    def advance(self) -> None:
        self._done += 1
        if self._bar:
            self._bar.advance(self._bar.task_ids[0])
        elif self._label and self._done % _LINE_EVERY == 0:
            print(f"{self._label}: {self._done:,} files", file=sys.stderr, flush=True)

    def on_log_line(self, line: LogLine) -> None:
        if line.event in _FINISHED_FILE_EVENTS:
            self.advance()
