"""Notes when each delivery that a `references` check holds was last judged, to spare needless checks.

Such a delivery refers to records that another table lacks, so it is only worth checking again after that
table has committed. Each note is only a key, so one listing reads them all.
"""

from collections.abc import Iterable
from typing import NamedTuple

from loader.model.ids import digest
from loader.model.ports import Store
from loader.state.protocol.deliveries import Entry
from loader.state.storage import codec


class HoldNote(NamedTuple):
    """Says that a delivery was judged after certain commits of the referenced tables, and stayed held."""

    subject: str
    """DELIVERY.ROUND of the held receipt or, in a note that sums up all holds, a digest of the `lacks`."""
    commits: str
    """A digest of the referenced tables' last commits at the time."""
    lacks: str = ""
    """A hash of one key that the delivery refers to and the other table lacked, if that is known."""

    @classmethod
    def of(cls, entry: Entry, held_round: int) -> "HoldNote":
        return cls(subject_of(entry.id, held_round), digest(entry.awaited), entry.lacks or "")


def subject_of(delivery: str, held_round: int) -> str:
    return f"{delivery}.{held_round}"


class HoldNotes:
    def __init__(self, store: Store, prefix: str) -> None:
        self._store, self._prefix = store, prefix

    def all(self) -> set[HoldNote]:
        keys = self._store.keys(self._prefix)
        return {HoldNote(*key.removeprefix(self._prefix).split("-")) for key in keys}

    def add(self, note: HoldNote) -> None:
        codec.create(self._store, self._prefix + "-".join(note), True)

    def remove(self, notes: Iterable[HoldNote]) -> None:
        for note in sorted(notes):
            self._store.delete(self._prefix + "-".join(note))
