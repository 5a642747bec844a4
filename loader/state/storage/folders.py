"""Remembers the local folders that commands have used as buckets.

A receipt names a file as gs://FOLDER/name, with only the folder's own name. A later command, such as `retry`,
looks here for the folder's whole path.
"""

from contextlib import suppress
from pathlib import Path

from loader.model.errors import VersionConflict
from loader.model.frozen import frozen
from loader.model.ids import digest
from loader.state.storage import codec
from loader.state.storage.table import State

_PREFIX = "folders/"


@frozen
class KnownFolder:
    path: str


def _key(bucket: str) -> str:
    return f"{_PREFIX}{digest(bucket)}.json"


class KnownFolders:
    """Stores local folders by bucket name. A path means nothing elsewhere, so none goes to the cloud.

    Paths that the first release wrote there are read in place, as nothing tells whose machine they are on.
    """

    def __init__(self, state: State) -> None:
        self._stores = (state.machine_store, state.store) if state.machine_store else (state.store,)

    def remember(self, folder: Path) -> None:
        store, key, data = self._stores[0], _key(folder.name), codec.encode(KnownFolder(str(folder)))
        stored = store.get(key)
        if stored is None or stored.data != data:
            with suppress(VersionConflict):
                store.put(key, data, replacing=stored.version if stored else None)

    def forget(self, bucket: str) -> None:
        for store in self._stores:
            store.delete(_key(bucket))

    def of_bucket(self, bucket: str) -> Path | None:
        found = (codec.load(store, _key(bucket), KnownFolder) for store in self._stores)
        return next((Path(known.path) for known in found if known), None)

    def all(self) -> list[Path]:
        found = (codec.load(store, key, KnownFolder) for store in self._stores for key in store.keys(_PREFIX))
        return [Path(known.path) for known in found if known]
