"""Notes which file names a waiting manifest needs, so that their upload can wake its table.

A manifest may come before the files that it lists. The event of such a file belongs to no delivery of its
own, so it looks here for the tables that are waiting for it.
"""

from collections.abc import Iterator

from loader.model.frozen import frozen
from loader.model.ids import digest
from loader.model.patterns.table_names import decoded_name, encoded_name
from loader.model.ports import Store
from loader.model.values import TableRef
from loader.state.storage import codec

_PREFIX = "watches/"


@frozen
class Watch:
    """Notes that a delivery waits for the upload of a name that starts with a certain text.

    Only the text's length and digest are kept. They fit into a key, so one listing reads all the watches.
    """

    table: TableRef
    delivery: str
    length: int
    start_id: str

    @classmethod
    def on(cls, table: TableRef, delivery: str, bucket: str, start: str) -> "Watch":
        return cls(table, delivery, len(start), digest(bucket, start))

    def covers(self, bucket: str, name: str) -> bool:
        return digest(bucket, name[: self.length]) == self.start_id


class Watches:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, watch: Watch) -> None:
        codec.create(self._store, _key(watch), True)

    def remove(self, watch: Watch) -> None:
        self._store.delete(_key(watch))

    def all(self, table: TableRef | None = None) -> Iterator[Watch]:
        for key in self._store.keys(_folder(table) if table else _PREFIX):
            _, folder, name = key.split("/")
            delivery, length, start_id = name.split("-")
            yield Watch(decoded_name(folder), delivery, int(length), start_id)


def _folder(table: TableRef) -> str:
    return f"{_PREFIX}{encoded_name(table)}/"


def _key(watch: Watch) -> str:
    return f"{_folder(watch.table)}{watch.delivery}-{watch.length}-{watch.start_id}"
