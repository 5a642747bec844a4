"""Turns the state's data classes into JSON and back, and stamps each object with its format's number.

An object of an older format is upgraded as it is read. One of a newer format is refused, so that an old
instance cannot misread it.
"""

from collections.abc import Sequence
from dataclasses import is_dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter
from pydantic_core import from_json

from loader.model.errors import ConfigError, DamagedObject, DamagedState, VersionConflict
from loader.model.ports import Store, Workers
from loader.model.values import TableRef
from loader.state.storage.upgrades import upgraded

FORMAT = 3
"""Every object is written in this format. Older releases refuse it, and `upgrades` reads theirs."""

Value = TypeVar("Value")


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    adapter: TypeAdapter[Any] = TypeAdapter(kind)
    if is_dataclass(kind):
        # Pydantic then reuses the schema for the classes that hold this one, as it does for its own classes.
        kind.__pydantic_core_schema__ = adapter.core_schema  # type: ignore[attr-defined]
    return adapter


def encode(value: object) -> bytes:
    kind: type = type(value)
    return b'{"format":%d,"data":%s}' % (FORMAT, _adapter(kind).dump_json(value))


def load(store: Store, key: str, kind: type[Value], owner: TableRef | None = None) -> Value | None:
    """Returns the object, or None if it is missing. `owner` is the table that damage to it would stop."""
    return load_with_version(store, key, kind, owner)[0]


def load_with_version(
    store: Store, key: str, kind: type[Value], owner: TableRef | None
) -> tuple[Value | None, str | None]:
    """Returns the object and its version. Damage to one that has an `owner` stops only that table."""
    stored = store.get(key)
    return (value_of(store, key, stored.data, kind, owner), stored.version) if stored else (None, None)


def value_of(store: Store, key: str, data: bytes, kind: type[Value], owner: TableRef | None) -> Value:
    """Decodes an object's bytes, and says which object it is if that fails."""
    try:
        format_, value = decode(kind, data)
    except (ValueError, KeyError, TypeError) as error:
        cause = f"{store.uri(key)} is damaged, or is not the loader's."
        if owner is None:
            raise DamagedObject(f"{cause} Delete it, and the loader writes it again.") from error
        remedy = f"Restore it, or start the table again with `loader rebuild {owner} SOURCE`."
        raise DamagedState("state_damaged", f"{cause} {remedy}") from error
    if value is None:
        raise ConfigError(
            f"{store.uri(key)} has state format {format_}, and this release reads up to {FORMAT}. "
            "Upgrade gcs-bigquery-loader."
        )
    return value


def decode(kind: type[Value], data: bytes) -> tuple[int, Value | None]:
    """Returns the format, and the value unless the format is newer than this release's."""
    stored_kind: type = kind
    document = from_json(data)
    format_, fields = document["format"], document["data"]
    if format_ > FORMAT:
        return format_, None
    current = fields if format_ == FORMAT else upgraded(fields)
    return format_, _adapter(stored_kind).validate_python(current)


def create(store: Store, key: str, value: object) -> bool:
    """Writes a value unless its key is taken, and says whether it did."""
    return put_new(store, key, encode(value))


def put_new(store: Store, key: str, data: bytes) -> bool:
    """Writes an object unless its key is taken, and says whether it did."""
    try:
        store.put(key, data, replacing=None)
    except VersionConflict:
        return False
    return True


def put_all_new(store: Store, objects: Sequence[tuple[str, bytes]], workers: Workers) -> list[bool]:
    """Writes each object unless its key is taken, and says of each whether it did."""
    with store.creating(dict(objects)):
        return list(workers.map(lambda it: put_new(store, *it), objects))


class Rewritable(Generic[Value]):
    """An object that several loaders read and write again.

    With `replaces_damaged`, a damaged object reads as missing, and the next `put` writes over it.
    """

    def __init__(self, store: Store, key: str, kind: type[Value], *, replaces_damaged: bool = False) -> None:
        self._store, self._key, self._kind, self._replaces_damaged = store, key, kind, replaces_damaged
        self._version: str | None = None

    def get(self) -> Value | None:
        try:
            found, self._version = load_with_version(self._store, self._key, self._kind, None)
        except DamagedObject:
            if not self._replaces_damaged:
                raise
            damaged = self._store.get(self._key)
            found, self._version = None, damaged.version if damaged else None
        return found

    def put(self, value: Value) -> bool:
        """Writes over the version last read or written, and returns False if another has written since."""
        try:
            self._version = self._store.put(self._key, encode(value), replacing=self._version)
        except VersionConflict:
            return False
        return True
