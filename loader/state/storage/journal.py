"""Queues the receipts that have yet to be copied into the history, which users query as `loads`.

Receipts are stored by a hash of their file's name, so nothing shows which are new. Each batch therefore also
adds its receipts here, and the next update of the history takes them and deletes the entry.
"""

from datetime import datetime

from loader.model.frozen import frozen
from loader.model.ids import digest
from loader.model.patterns.table_names import decoded_name, encoded_name
from loader.model.ports import Store
from loader.model.values import Counts, TableRef
from loader.state.protocol.deliveries import Receipt
from loader.state.storage import codec

_PREFIX = "journal/"


@frozen
class TableChange:
    """An undo, a migration or a rebuild, which no delivery's receipt accounts for."""

    command: str
    batch: str
    finished: datetime
    rows: Counts
    bytes_billed: int
    schema_changes: tuple[str, ...]


@frozen
class JournalEntry:
    epoch: int
    receipts: tuple[Receipt, ...] = ()
    change: TableChange | None = None
    rewrite: str | None = None
    """A unique token, set if values were removed from the receipts. The history then copies them anew."""


class Journal:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, table: TableRef, entry: JournalEntry) -> None:
        """Queues an entry unless it is empty. Queuing the same rounds again adds nothing."""
        names: list[object] = [
            (it.entry.file.uri, it.entry.file.generation, it.entry.round) for it in entry.receipts
        ]
        names += filter(None, (entry.change and entry.change.batch, entry.rewrite))
        if names:
            codec.create(self._store, f"{self.prefix_of(table)}{digest(entry.epoch, names)}", entry)

    @staticmethod
    def prefix_of(table: TableRef) -> str:
        return f"{_PREFIX}{encoded_name(table)}/"

    def keys(self) -> list[str]:
        return list(self._store.keys(_PREFIX))

    def get(self, key: str) -> JournalEntry | None:
        return codec.load(self._store, key, JournalEntry, self.table_of(key))

    @staticmethod
    def table_of(key: str) -> TableRef:
        return decoded_name(key.split("/")[1])
