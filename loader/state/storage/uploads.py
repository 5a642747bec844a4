"""An index of a table's receipts, which finds the newest upload with a given name or a given content.

A look-up costs the same however many receipts there are. Each entry is only a key that points to a receipt.
Entries are written before their receipts and never deleted, so a look-up checks each against the receipts.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice

from loader.model.ids import digest
from loader.model.patterns.name_clues import without_version
from loader.model.ports import Store, Workers
from loader.model.values import SourceFile
from loader.state.protocol.deliveries import Receipt, bytes_id, name_id
from loader.state.storage import codec
from loader.state.storage.dates import DeliveryDates, date_keys, dates_in
from loader.state.storage.receipts import Receipts

_END_OF_TIME = datetime.max.replace(tzinfo=UTC)
_INDEXED_AT_ONCE = 2000
_MOST_PASSED_OVER = 1000


class Uploads:
    """Writes and searches the index. A topic is the start of the keys for one name or one content."""

    def __init__(
        self,
        store: Store,
        receipts: Receipts,
        path_meaning: Callable[[SourceFile], object] | None,
        is_dated: bool,
    ) -> None:
        """`path_meaning` gives what a file's path says about its rows, such as their date or region.

        Without it, files are not indexed by their bytes. Deliveries are indexed by date if `is_dated`.
        """
        self._store, self._receipts, self._path_meaning = store, receipts, path_meaning
        self._is_dated, self._dates = is_dated, f"{receipts.index_prefix}dates/"
        # All the files of a folder point to one large receipt. An instance serves only one step of a batch.
        self._if_last_round = cache(receipts.if_last_round)

    def add(self, receipts: Sequence[Receipt], workers: Workers) -> None:
        keys = dict.fromkeys(self._key(topic, it) for it in receipts for topic in self._topics(it))
        dated = [self._dates + key for key in date_keys(receipts)] if self._is_dated else []
        content = codec.encode(True)
        codec.put_all_new(self._store, [(key, content) for key in (*keys, *dated)], workers)

    def dates(self) -> DeliveryDates:
        return dates_in(self._store.keys(self._dates))

    def add_stored(self, start: str, workers: Workers) -> str | None:
        """Indexes some stored receipts from the key `start` on, and returns the first key that is left."""
        keys = list(islice(self._receipts.keys_from(start), _INDEXED_AT_ONCE + 1))
        self.add([it for it in workers.map(self._receipts.at, keys[:_INDEXED_AT_ONCE]) if it], workers)
        return keys[-1] if len(keys) > _INDEXED_AT_ONCE else None

    def loaded_under_name(self, file: SourceFile) -> Iterator[Receipt]:
        """Yields the loaded uploads with the file's name, newest first."""
        return self._find(_name_topic(file, "loaded") + "-", "loaded")

    def loaded_versions(self, file: SourceFile) -> Iterator[Receipt]:
        """Yields the loaded uploads with the file's name or a version of it, such as a.csv and a_v2.csv."""
        return self._find(_versions_topic(file), "loaded")

    def repeats_under_name(self, file: SourceFile) -> Iterator[Receipt]:
        """Yields the uploads with the file's name that were skipped as repeats, newest first."""
        return self._find(_name_topic(file, "skipped"), "skipped")

    def has_loaded(self, file: SourceFile) -> bool:
        """True if a loaded delivery has a file with this name and these bytes."""
        return any(self.loaded_with_file(file))

    def loaded_with_file(self, file: SourceFile) -> Iterator[Receipt]:
        """Yields the loaded deliveries that have a file with this name and these bytes, newest first."""
        return self._find(self._file_topics(file)[0], "loaded")

    def loaded_with_content(self, file: SourceFile, delivery: SourceFile) -> Receipt | None:
        """Finds a loaded delivery of which `file` may be a copy, under another name than `delivery`.

        `delivery` is the file itself, or the marker of its folder. The first choice has the same bytes or
        text, and a path that means the same, such as the same date. Failing that, any with the same bytes
        will do.
        """

        def first(topic: str) -> Receipt | None:
            return next(self._find(topic, "loaded", name_id(delivery.bucket, delivery.name)), None)

        with_bytes = first(bytes_id(file))
        # If no file has these bytes, the first id, which is made of them, cannot match either.
        topics = self.copy_ids(file)[0 if with_bytes else 1 :]
        return next(filter(None, map(first, topics)), with_bytes)

    def has_had(self, copy_id: str) -> bool:
        """True if a file with this one of its `copy_ids` was ever loaded, even if it was undone since."""
        return any(self._store.keys(self._prefix(copy_id)))

    def loaded_with_id(self, copy_id: str) -> SourceFile | None:
        """Returns the newest loaded file that has this among its `copy_ids`."""
        files = (file for it in self._find(copy_id, "loaded") for file in it.entry.files)
        return next((it for it in files if copy_id in self.copy_ids(it)), None)

    def copy_ids(self, file: SourceFile) -> list[str]:
        """Returns the ids that the file shares with any that would put the same rows into the table.

        The first is made of its bytes and its path's meaning. A second has its text in place of its bytes, if
        the file has a `text_id`.
        """
        assert self._path_meaning is not None
        meaning = digest(self._path_meaning(file), length=12)
        return [content + meaning for content in (bytes_id(file), file.text_id) if content]

    def _file_topics(self, file: SourceFile) -> list[str]:
        return [id_ + name_id(file.bucket, file.name) for id_ in self.copy_ids(file)]

    def _topics(self, receipt: Receipt) -> Iterator[str]:
        verdict, entry = receipt.verdict, receipt.entry
        if verdict.state == "loaded" or verdict.is_repeat:
            yield _name_topic(entry.file, verdict.state)
        if verdict.state == "loaded" and without_version(entry.file.name) != entry.file.name:
            yield _versions_topic(entry.file) + "v"
        if verdict.state == "loaded" and self._path_meaning:
            yield from (topic for file in entry.files for topic in self._file_topics(file))

    def _key(self, topic: str, receipt: Receipt) -> str:
        entry, file = receipt.entry, receipt.entry.file
        # Counting back from the end of time makes a listing give the newest upload first.
        age = (_END_OF_TIME - file.created) // timedelta(microseconds=1)
        return f"{self._prefix(topic)}-{age:018}-{name_id(file.bucket, file.name)}-{entry.id}-{entry.round}"

    def _prefix(self, topic: str) -> str:
        return f"{self._receipts.index_prefix}{topic[:2]}/{topic}"

    def _find(self, topic: str, state: str, except_name: str | None = None) -> Iterator[Receipt]:
        """Yields the receipts in this state whose topic starts with `topic`."""
        keys = self._store.keys(self._prefix(topic))
        for key in islice(keys, _MOST_PASSED_OVER if except_name else None):
            _, name, delivery, round_ = key.rsplit("-", 3)
            receipt = None if name == except_name else self._if_last_round(name, delivery, int(round_))
            if receipt and receipt.verdict.state == state:
                yield receipt


def _name_topic(file: SourceFile, state: str) -> str:
    return digest(state, file.bucket, file.name)


def _versions_topic(file: SourceFile) -> str:
    """Returns the start of the topics of all versions of a name, such as a.csv and a_v2.csv.

    The plain name has exactly this topic, and a name with a version has this topic followed by "v".
    """
    return digest("loaded", file.bucket, without_version(file.name))
