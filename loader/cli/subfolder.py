"""Gives `loader plan` and `loader check --cloud` a folder of the state in which they can write freely."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import BinaryIO

from loader.model.frozen import frozen
from loader.model.ports import Store, Stored


@frozen
class Subfolder:
    """Presents one folder of a store as a store of its own."""

    store: Store
    root: str

    def get(self, key: str) -> Stored | None:
        return self.store.get(self.root + key)

    def put(self, key: str, data: bytes, *, replacing: str | None) -> str:
        return self.store.put(self.root + key, data, replacing=replacing)

    def creating(self, objects: Mapping[str, bytes]) -> AbstractContextManager[None]:
        return self.store.creating({self.root + key: data for key, data in objects.items()})

    def delete(self, key: str) -> None:
        self.store.delete(self.root + key)

    def read(self, key: str, start: int, size: int) -> bytes:
        return self.store.read(self.root + key, start, size)

    def keys(self, prefix: str, start: str = "") -> Iterator[str]:
        return (key.removeprefix(self.root) for key in self.store.keys(self.root + prefix, self.root + start))

    def versions(self, prefix: str) -> dict[str, str]:
        return {
            key.removeprefix(self.root): it for key, it in self.store.versions(self.root + prefix).items()
        }

    def folders(self, prefix: str) -> list[str]:
        return self.store.folders(self.root + prefix)

    def writer(self, key: str) -> AbstractContextManager[BinaryIO]:
        return self.store.writer(self.root + key)

    def uri(self, key: str) -> str:
        return self.store.uri(self.root + key)
