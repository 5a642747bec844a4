"""Shares out the memory of the decoders: the child processes that read Parquet, workbooks and the like."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition


class MemoryBudget:
    """Makes its users take turns, so that together they never reserve more than `total` bytes."""

    def __init__(self, total: float = math.inf) -> None:
        self.total = total
        self._reserved = 0
        self._changed = Condition()

    @contextmanager
    def reserve(self, wanted: int) -> Iterator[int]:
        """Waits until there is room, and yields the bytes granted, which are at most the whole budget."""
        granted = int(min(wanted, self.total))
        with self._changed:
            self._changed.wait_for(lambda: self._reserved + granted <= self.total)
            self._reserved += granted
        try:
            yield granted
        finally:
            with self._changed:
                self._reserved -= granted
                self._changed.notify_all()


DECODERS = MemoryBudget()
"""The decoders' budget. The Cloud Function sets its total, as an instance that overruns is killed."""
