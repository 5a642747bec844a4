"""Stores the receipts of a table: how each try at each delivery ended.

A try is a round, and `retry` or `skip` starts the next. A receipt is written only if its round has none, and
it is what keeps a file from loading twice. A second list names the deliveries that are rejected or held, so
that finding those needs no scan. A rebuild starts a new, empty set, under the next epoch number.
"""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import compress, count, islice, takewhile

from loader.model.errors import DamagedState
from loader.model.ports import Store, Workers
from loader.model.values import SourceFile, TableRef
from loader.state.protocol.deliveries import Entry, Receipt, delivery_id, name_id
from loader.state.protocol.queue import EntryKey
from loader.state.storage import codec
from loader.state.storage.journal import Journal, JournalEntry
from loader.state.storage.rechecks import HoldNotes

_SAMPLE = 500
_KEYS_PER_LISTING = 1000
_FEWEST_WORTH_LISTING = 4
_LISTED_FOR_ONE_READ = 200
"""Listing this many keys costs about as much as reading one object."""
_PAGE = 1000


class Receipts:
    def __init__(
        self,
        store: Store,
        owner: TableRef,
        folder: str,
        root: str = "",
        live_epoch: int | None = None,
        *,
        hides_values: bool = False,
    ) -> None:
        """The keys start with `root`, the kind of object and `folder`, as in receipts/TABLE/EPOCH/.

        `live_epoch` is the epoch under which new receipts go to the journal, and so to the history. It is
        None for a shadow, whose receipts do not. With `hides_values`, as for a table with private columns,
        receipts lose the values that they quote, both when stored and when read.
        """
        self._hides_values = hides_values
        self._store, self._owner, self._live_epoch = store, owner, live_epoch
        self.prefixes = [
            f"{root}{kind}/{folder}/" for kind in ("receipts", "problems", "uploads", "rechecks")
        ]
        self._receipts, self._problems, self.index_prefix, rechecks = self.prefixes
        self.hold_notes = HoldNotes(store, rechecks)

    def add_all(self, receipts: Sequence[Receipt], workers: Workers) -> list[Receipt]:
        """Stores and returns the receipts. A round that has a receipt keeps it, and that is returned."""
        receipts = [it.without_values() for it in receipts] if self._hides_values else receipts
        problems = [it for it in receipts if it.verdict.is_problem]
        self._create([(f"{self._problems}{EntryKey.of(it.entry)}", True) for it in problems], workers)
        are_first = self._create([(self.key_of(it.entry), it) for it in receipts], workers)

        def first_of_round(pair: tuple[Receipt, bool]) -> Receipt:
            receipt, is_first = pair
            return receipt if is_first else self.at(self.key_of(receipt.entry)) or receipt

        stored = list(workers.map(first_of_round, list(zip(receipts, are_first, strict=True))))
        if self._live_epoch is not None:
            Journal(self._store).add(self._owner, JournalEntry(self._live_epoch, tuple(stored)))
        return stored

    def are_finished(self, files: Sequence[SourceFile], workers: Workers) -> list[bool]:
        """Says of each file whether its first round has a receipt."""
        keys = [self._key(name_id(file.bucket, file.name), delivery_id(file), 0) for file in files]
        found = _existing_keys(self._store, self._receipts, keys, workers, self._can_be_read)
        return [key in found for key in keys]

    def get(self, file: SourceFile, round_: int) -> Receipt | None:
        return self._get(name_id(file.bucket, file.name), delivery_id(file), round_)

    def last_round(self, file: SourceFile) -> Receipt | None:
        rounds = takewhile(bool, (self.get(file, round_) for round_ in count()))
        return [None, *rounds][-1]

    def of_name(self, bucket: str, name: str) -> list[Receipt]:
        """Returns every round of every upload under a name, oldest first."""
        return self._read_under(self._name_prefix(name_id(bucket, name)))

    def all(self) -> list[Receipt]:
        """Reads every receipt, which is only affordable for a table that has few."""
        return self._read_under(self._receipts)

    def sample(self, workers: Workers) -> list[Receipt]:
        """Returns the first few hundred receipts. Keys start with a hash, so these are a fair sample."""
        keys = list(islice(self._store.keys(self._receipts), _SAMPLE))
        return [receipt for receipt in workers.map(self.at, keys) if receipt]

    def _read_under(self, prefix: str) -> list[Receipt]:
        found = map(self.at, self._store.keys(prefix))
        return sorted(
            filter(None, found), key=lambda it: (it.entry.file.created, it.entry.id, it.entry.round)
        )

    def listing(self) -> list[str]:
        """Returns the key of each receipt, which `at` takes."""
        return list(self._store.keys(self._receipts))

    def keys_from(self, start: str) -> Iterator[str]:
        return self._store.keys(self._receipts, start)

    def at(self, key: str) -> Receipt | None:
        receipt = codec.load(self._store, key, Receipt, self._owner)
        return receipt.without_values() if receipt and self._hides_values else receipt

    def key_of(self, entry: Entry) -> str:
        return self._key(name_id(entry.file.bucket, entry.file.name), entry.id, entry.round)

    def problem_keys(self) -> list[EntryKey]:
        """Lists the deliveries that were rejected or held, in order. `open_problem` says if one still is."""
        return [EntryKey.parse(key) for key in self._store.keys(self._problems)]

    def open_problem(self, key: EntryKey) -> Receipt | None:
        """Returns the receipt for a key of `problem_keys`, if its delivery is still rejected or held."""
        # A key proves nothing. It is written before its receipt, and another loader's receipt may have won.
        receipt = self.if_last_round(key.name_id, key.id, key.round)
        return receipt if receipt and receipt.verdict.is_problem else None

    def if_last_round(self, name: str, delivery: str, round_: int) -> Receipt | None:
        """Returns a round's receipt, by the ids of its name and delivery, unless a later round has ended."""
        return None if self._get(name, delivery, round_ + 1) else self._get(name, delivery, round_)

    def open_problems(self) -> list[Receipt]:
        return [receipt for key in self.problem_keys() if (receipt := self.open_problem(key))]

    def close_problem(self, receipt: Receipt) -> None:
        """Takes the round before this receipt's out of the index of rejected and held deliveries."""
        entry = receipt.entry
        earlier = self.get(entry.file, entry.round - 1) if entry.round else None
        if earlier:
            self._store.delete(f"{self._problems}{EntryKey.of(earlier.entry)}")

    def _create(self, objects: Sequence[tuple[str, object]], workers: Workers) -> list[bool]:
        return codec.put_all_new(self._store, [(key, codec.encode(it)) for key, it in objects], workers)

    def _can_be_read(self, key: str) -> bool:
        try:
            return self.at(key) is not None
        except DamagedState:  # Once its file is recorded, the drain meets it and holds the table.
            return False

    def _get(self, name: str, delivery: str, round_: int) -> Receipt | None:
        return self.at(self._key(name, delivery, round_))

    def _name_prefix(self, name: str) -> str:
        return f"{self._receipts}{name[:2]}/{name}-"

    def _key(self, name: str, delivery: str, round_: int) -> str:
        return f"{self._name_prefix(name)}{delivery}-{round_}"


def _existing_keys(
    store: Store, prefix: str, keys: Collection[str], workers: Workers, is_there: Callable[[str], bool]
) -> set[str]:
    """Finds out which of the keys exist, by listing them where that is cheaper than asking for each.

    `is_there` asks for one key. The cost follows the number of `keys`, however many other keys start with
    `prefix`.
    """
    wanted = sorted(keys)

    def listed(some: list[str]) -> tuple[set[str], list[str]]:
        """Returns the keys that a listing showed, and those for which it was not worth listing further."""
        if len(some) < _FEWEST_WORTH_LISTING:
            return set(), some
        seen = set()
        for number, key in enumerate(store.keys(prefix, some[0]), start=1):
            seen.add(key)
            if key >= some[-1]:
                break
            # After each page, give up if listing has cost more than reading the wanted keys that it passed.
            if number % _PAGE == 0 and number > _LISTED_FOR_ONE_READ * (passed := bisect_right(some, key)):
                return seen.intersection(some), some[passed:]
        return seen.intersection(some), []

    runs = [wanted[at : at + _KEYS_PER_LISTING] for at in range(0, len(wanted), _KEYS_PER_LISTING)]
    found: set[str] = set()
    unsettled: list[str] = []
    for shown, rest in workers.map(listed, runs):
        found |= shown
        unsettled += rest
    return found.union(compress(unsettled, workers.map(is_there, unsettled)))
