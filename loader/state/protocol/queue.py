"""Orders a table's inbox, and says how much of it the next batch takes.

Each queued delivery is one small object, whose key spells out its date and size. Listing the inbox therefore
gives the deliveries in order, and a batch can be picked without reading any of them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from loader.config.settings.tables import TableSettings
from loader.model.frozen import frozen
from loader.model.values import SourceFile, TableRef
from loader.state.protocol.deliveries import Entry, name_id
from loader.state.protocol.head import Head

_YEAR_ONE = datetime.min.replace(tzinfo=UTC)
_NAME_BYTES = 64  # A key must fit a file name.


@dataclass(frozen=True, order=True)
class EntryKey:
    """An entry's name in the inbox. The name gives the order and the size, so one listing picks a batch."""

    place: str
    """The entry's `as_of`, creation time and name, as text that sorts in that order.

    Only the start of the name is used, so two long names may have the same place.
    """
    name_id: str
    """An id that all uploads under the file's name share. `id` is that of this one upload."""
    id: str
    round: int
    epoch: int
    size: int
    waits: bool
    """True for a manifest that is unread, or whose files have not all come."""
    is_recheck: bool = False
    """True if the loader has queued a held delivery by itself, to run its `references` checks again.

    Such a round may end with no receipt, so it must not have the same key as a retry by a person.
    """

    def __str__(self) -> str:
        numbers = f"{self.round}-{self.epoch}-{self.size}"
        flags = "-waits" * self.waits + "-recheck" * self.is_recheck
        return f"{self.place}-{self.name_id}-{self.id}-{numbers}{flags}"

    @classmethod
    def parse(cls, key: str) -> "EntryKey":
        place, name, delivery, round_, epoch, size, *flags = key.rpartition("/")[2].split("-")
        return cls(
            place, name, delivery, int(round_), int(epoch), int(size), "waits" in flags, "recheck" in flags
        )

    @classmethod
    def of(cls, entry: Entry) -> "EntryKey":
        file = entry.file
        times = (
            f"{(time - _YEAR_ONE) // timedelta(microseconds=1):018}" for time in (entry.as_of, file.created)
        )
        place = "".join(times) + file.name.encode()[:_NAME_BYTES].hex()
        size = sum(part.size for part in entry.files)
        name = name_id(file.bucket, file.name)
        return cls(place, name, entry.id, entry.round, entry.epoch, size, entry.waits, entry.is_recheck)


@frozen
class Ahead:
    """Another table whose queued files must load first, because this table's checks look in it."""

    table: TableRef
    until: datetime | None
    """When that table can go on, if it has to wait itself."""


@frozen
class Front:
    """The start of the inbox."""

    keys: tuple[EntryKey, ...]
    size: int
    """How many deliveries a batch takes.

    There may be more keys. One delivery can have several, such as for two rounds. And keys that tie with the
    last are included, as only their entries tell the order.
    """
    full: bool
    """True if the batch has reached its limit of files or of bytes."""
    paused_by: SourceFile | None
    """With `on_reject: pause`, the first held or rejected file, which later ones wait behind."""
    awaits_files: bool
    """True if a manifest in the inbox waits for its files."""
    ahead: Ahead | None = None

    @classmethod
    def of(cls, keys: Sequence[EntryKey], *, full: bool) -> "Front":
        """Returns the front of a batch that takes all these keys."""
        return cls(tuple(keys), len({key.id for key in keys}), full, None, False)

    def shortened(self, keys: int) -> "Front":
        """Returns the front with only that many of its keys."""
        kept = self.keys[:keys]
        return replace(self, keys=kept, size=min(self.size, len({key.id for key in kept})), full=False)


def front_of(
    inbox: Iterable[EntryKey], pausing: Sequence[Entry], head: Head, settings: TableSettings
) -> Front:
    """Picks the next batch's keys. `pausing` are the stopped deliveries that later ones wait behind."""
    if pausing:
        # What comes before all of them may pass, and so may the retry or corrected upload of one.
        stopped = [EntryKey.of(entry) for entry in pausing]
        first, names = min(stopped).place, {key.name_id for key in stopped}
        inbox = (key for key in inbox if key.place < first or key.name_id in names)
    limits = settings.batch
    most = min(limits.max_files, head.next_size or limits.max_files, *head.split.sizes[:1])
    keys: list[EntryKey] = []
    taken: set[str] = set()
    total_bytes = 0
    full = awaits_files = False
    for key in inbox:
        if key.waits:
            awaits_files = True
            # Later deliveries may pass a waiting manifest only where their order is free.
            if settings.on_reject == "pause" or settings.traits.order_matters(settings):
                break
            continue
        # The first key is always taken, however large its files are.
        full = full or (bool(taken) and total_bytes + key.size > limits.max_bytes)
        if full and key.place != keys[-1].place:
            break
        keys.append(key)
        if not full:
            taken.add(key.id)
            total_bytes += key.size
            full = len(taken) >= most or total_bytes >= limits.max_bytes
    return Front(tuple(keys), len(taken), full, pausing[0].file if pausing else None, awaits_files)
