"""Stores a table's unfinished deliveries, as one small object each.

An event adds an entry, and the batch that finishes the delivery removes it. Adding the same entry again
changes nothing, so a repeated event is harmless.
"""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import groupby

from loader.model.errors import DamagedState
from loader.model.frozen import frozen
from loader.model.ports import Store, Workers
from loader.model.values import TableRef
from loader.state.protocol.deliveries import Entry
from loader.state.protocol.queue import EntryKey
from loader.state.storage import codec
from loader.state.storage.upgrades import with_upgraded_inbox_keys

_SAMPLE = 10


@frozen
class Backlog:
    files: int
    since: datetime | None
    """The earliest time at which one of the first few in line was recorded."""


class Inbox:
    def __init__(self, shared: Store, machine_store: Store | None, owner: TableRef, prefix: str) -> None:
        """`shared` is the state's own store. If that is in the cloud, `machine_store` is a local folder.

        The folder takes the entries of local files, which no other machine could read.
        """
        self._stores = (shared, machine_store) if machine_store else (shared,)
        self._owner, self._prefix = owner, prefix

    def add(self, entry: Entry) -> bool:
        return codec.put_new(self._store_for(entry), *self._encoded(entry))

    def add_all(self, entries: Sequence[Entry], workers: Workers) -> list[bool]:
        """Says of each entry whether it was new."""
        added = []
        for store, some in groupby(entries, self._store_for):
            added += codec.put_all_new(store, [self._encoded(it) for it in some], workers)
        return added

    def keys(self) -> Iterator[EntryKey]:
        listings = (with_upgraded_inbox_keys(store, store.keys(self._prefix)) for store in self._stores)
        return map(EntryKey.parse, heapq.merge(*listings))

    def get(self, key: EntryKey) -> Entry | None:
        found = (codec.load(it, f"{self._prefix}{key}", Entry, self._owner) for it in reversed(self._stores))
        return next(filter(None, found), None)

    def remove(self, key: EntryKey) -> None:
        for store in self._stores:
            store.delete(f"{self._prefix}{key}")

    def remove_if_damaged(self, key: EntryKey) -> None:
        try:
            self.get(key)
        except DamagedState:
            self.remove(key)

    def backlog(self, workers: Workers) -> Backlog:
        keys, since = list(self.keys()), None
        with suppress(DamagedState):  # The drain reports it.
            since = min((it.recorded for it in workers.map(self.get, keys[:_SAMPLE]) if it), default=None)
        return Backlog(len(keys), since)

    def _store_for(self, entry: Entry) -> Store:
        return self._stores[-1] if len(self._stores) > 1 and entry.file.is_local else self._stores[0]

    def _encoded(self, entry: Entry) -> tuple[str, bytes]:
        return f"{self._prefix}{EntryKey.of(entry)}", codec.encode(entry)
