"""Remembers the checksums of a folder's files, so that a file is read again only after a change."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import google_crc32c

from loader.model.errors import LoaderError
from loader.model.ids import digest
from loader.model.ports import Store

_CHUNK = 1024 * 1024
_CLOCK_TICK_NS = 2 * 10**9
"""File times are coarse: two writes this close together may leave the same times."""
_COST_OF_OPENING = 32 * 1024
"""Opening a file takes about as long as reading this many bytes."""
WORTH_STORING = 16 * 1024 * 1024
"""The checksums are stored once it would cost this many bytes to work out the new ones again."""


class Status(NamedTuple):
    """What the file system says of a file. If all of it is as before, the file has not changed."""

    size: int
    modified: int
    changed: int
    """The time of the last change to the file. Unlike `modified`, no program can set it back."""
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Status":
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


class Checksums:
    def __init__(self, folder: Path, store: Store | None) -> None:
        # On Windows, a file's status does not tell when it last changed.
        self._store = store if os.name == "posix" else None
        self._key = f"listings/{digest(str(folder))}.json"
        self._version: str | None = None
        self._is_loaded = False
        self._unstored_cost = 0
        self._settled: dict[str, list[int]] = {}
        """Maps a file's name to its status, followed by its checksum."""
        self._recent: dict[str, list[int]] = {}
        """Holds the same for large files that had only just changed, which are too uncertain to store."""

    def known(self, name: str, status: Status) -> int | None:
        """Returns the file's remembered checksum, or None if it has none or has changed since."""
        found = self._settled.get(name) or self._recent.get(name)
        return found[-1] if found and tuple(found[:-1]) == status else None

    def compute(self, name: str, path: str, status: Status) -> int:
        """Reads the file for its CRC32C, and remembers that unless the file is small and just written."""
        is_settled = time.time_ns() - status.changed > _CLOCK_TICK_NS
        checksum, left = 0, status.size
        with open(path, "rb", buffering=0) as file:
            while left > 0 and (chunk := file.read(min(left, _CHUNK))):
                checksum = google_crc32c.extend(checksum, chunk)
                left -= len(chunk)
        self._settled.pop(name, None)
        if is_settled:
            self._settled[name] = [*status, checksum]
            self._unstored_cost += _COST_OF_OPENING + status.size
        elif status.size > _CHUNK:
            self._recent[name] = [*status, checksum]
        return checksum

    @contextmanager
    def listing(self, prefix: str, start: str) -> Iterator[set[str]]:
        """Wraps a listing of the names that start with `prefix`, from `start` on.

        The caller adds each name that it finds to the yielded set. Other names in that range are of deleted
        files, and are forgotten. The checksums are then stored, if enough new ones have been computed.
        """
        self._load()
        seen: set[str] = set()
        yield seen
        for known in (self._settled, self._recent):
            for name in known.keys() - seen:
                if name.startswith(prefix) and name >= start:
                    known.pop(name, None)
        if self._store and self._unstored_cost >= WORTH_STORING:
            self._unstored_cost = 0
            with suppress(LoaderError):  # Checksums that are not stored are simply computed again.
                data = json.dumps(dict(self._settled), separators=(",", ":")).encode()
                self._version = self._store.put(self._key, data, replacing=self._version)

    def _load(self) -> None:
        if self._store and not self._is_loaded:
            self._is_loaded = True
            with suppress(LoaderError, ValueError, TypeError, AttributeError):
                if stored := self._store.get(self._key):
                    self._version = stored.version
                    found = {name: list(map(int, it)) for name, it in json.loads(stored.data).items()}
                    self._settled = found | self._settled
