"""The state store that `loader plan` uses. It reads the real state, and keeps its own changes in memory."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from itertools import count
from threading import Lock
from typing import BinaryIO

from loader.cli.subfolder import Subfolder
from loader.model.errors import VersionConflict
from loader.model.ports import Store, Stored

_AFTER_ASCII = "\x80"
_LARGE = ("staged/", "bad-rows/")
"""Objects under these prefixes may not fit in memory, and a load job must be able to read `staged/`."""


class OverlayStore:
    def __init__(self, real: Store, scratch: str, hidden: tuple[str, ...]) -> None:
        """Lays an empty overlay on the real store, whose `hidden` prefixes then appear to be empty.

        Large objects are written to the real store's folder `scratch`.
        """
        self._real, self._large, self._hidden = real, Subfolder(real, scratch), (*hidden, *_LARGE)
        self._changed: dict[str, Stored | None] = {}
        """Holds each object that was written, and None for each that was deleted."""
        self._sorted_keys: list[str] = []
        """The keys of `_changed` are kept sorted, as the drain lists a prefix for each file."""
        self._versions = count()
        self._lock = Lock()

    def get(self, key: str) -> Stored | None:
        if key.startswith(_LARGE):
            return self._large.get(key)
        if key in self._changed or key.startswith(self._hidden):
            return self._changed.get(key)
        return self._real.get(key)

    def put(self, key: str, data: bytes, *, replacing: str | None) -> str:
        if key.startswith(_LARGE):
            return self._large.put(key, data, replacing=replacing)
        current = self.get(key)
        with self._lock:
            current = self._changed.get(key, current)
            if (current.version if current else None) != replacing:
                raise VersionConflict(f"{key} has changed" if replacing else f"{key} exists")
            self._change(key, stored := Stored(data, f"overlay-{next(self._versions)}"))
        return stored.version

    def creating(self, objects: Mapping[str, bytes]) -> AbstractContextManager[None]:
        return nullcontext()

    def delete(self, key: str) -> None:
        if key.startswith(_LARGE):
            self._large.delete(key)
        else:
            with self._lock:
                self._change(key, None)

    def read(self, key: str, start: int, size: int) -> bytes:
        return self._large.read(key, start, size)

    def keys(self, prefix: str, start: str = "") -> Iterator[str]:
        if prefix.startswith(_LARGE):
            return self._large.keys(prefix, start)
        changed = self._changed_under(prefix)
        real = () if prefix.startswith(self._hidden) else self._real.keys(prefix, start)
        own = (key for key, stored in changed.items() if stored and key >= start)
        return heapq.merge(own, (key for key in real if key not in changed))

    def versions(self, prefix: str) -> dict[str, str]:
        return {key: stored.version for key in self.keys(prefix) if (stored := self.get(key))}

    def folders(self, prefix: str) -> list[str]:
        real = () if prefix.startswith(self._hidden) else self._real.folders(prefix)
        own = (key.removeprefix(prefix) for key, stored in self._changed_under(prefix).items() if stored)
        return sorted({*real, *(key.partition("/")[0] for key in own if "/" in key)})

    def writer(self, key: str) -> AbstractContextManager[BinaryIO]:
        return self._large.writer(key)

    def uri(self, key: str) -> str:
        return (self._large if key.startswith(_LARGE) else self._real).uri(key)

    def _change(self, key: str, stored: Stored | None) -> None:
        if key not in self._changed:
            insort(self._sorted_keys, key)
        self._changed[key] = stored

    def _changed_under(self, prefix: str) -> dict[str, Stored | None]:
        with self._lock:
            first, end = (bisect_left(self._sorted_keys, it) for it in (prefix, prefix + _AFTER_ASCII))
            return {key: self._changed[key] for key in self._sorted_keys[first:end]}
