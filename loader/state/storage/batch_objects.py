"""Stores the objects of one open batch: its record, its plan, its Parquet files and its bad rows.

Two loaders may work on the same batch after a crash. So each object gets a random key, which nobody
overwrites, and the table's head says which of them count.
"""

from random import Random
from typing import Any

from loader.model.ids import new_token
from loader.model.ports import Store
from loader.model.values import TableRef
from loader.state.storage import codec
from loader.state.storage.codec import Value


class BatchObjects:
    def __init__(self, store: Store, owner: TableRef, folder: str, random: Random) -> None:
        self.store, self.owner, self._random = store, owner, random
        self.records_prefix = f"batches/{folder}/"
        self.staged_prefix = f"staged/{folder}/"
        self.bad_rows_prefix = f"bad-rows/{folder}/"
        self._known: dict[str, Any] = {}

    def new_key(self, prefix: str, suffix: str) -> str:
        return f"{prefix}{new_token(self._random)}{suffix}"

    def save(self, value: object) -> str:
        """Stores a record or a plan, and returns the key for the head to name."""
        key = self.new_key(self.records_prefix, ".json")
        codec.create(self.store, key, value)
        self._known[key] = value
        return key

    def load(self, key: str, kind: type[Value]) -> Value | None:
        """Returns a saved record or plan, or None if it is gone, as it is once the batch has closed."""
        value: Value | None = self._known.get(key) or codec.load(self.store, key, kind, self.owner)
        self._known[key] = value
        return value
