"""Gives access to all that is stored about one table: its head, inbox, receipts and open batch.

A command that reads files again loads them into a temporary table, called a shadow. That has a state of the
same shape under keys of its own, so the same code can load it.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from random import Random

from loader.model.errors import HeadMoved, VersionConflict
from loader.model.faults import BadRow
from loader.model.frozen import frozen
from loader.model.patterns.table_names import decoded_name, encoded_name
from loader.model.ports import Store, Workers
from loader.model.values import SourceFile, TableRef
from loader.state.protocol.deliveries import last_rounds
from loader.state.protocol.head import Head
from loader.state.protocol.swaps import Workspace
from loader.state.storage import bad_rows, codec
from loader.state.storage.batch_objects import BatchObjects
from loader.state.storage.dates import DeliveryDates, date_keys, dates_in
from loader.state.storage.inbox import Inbox
from loader.state.storage.journal import Journal, JournalEntry, TableChange
from loader.state.storage.receipts import Receipts
from loader.state.storage.uploads import Uploads
from loader.state.storage.workspaces import Workspaces


@frozen
class ShadowKeys:
    """Says where a shadow's state is stored. `root` is the prefix of its own keys."""

    root: str
    epoch: int | None
    """The epoch for the shadow's receipts if it is to become the table, so that the table finds them."""


class TableState:
    def __init__(
        self,
        store: Store,
        ref: TableRef,
        random: Random,
        machine_store: Store | None = None,
        shadow: ShadowKeys | None = None,
        hides_values: bool = False,
    ) -> None:
        """`machine_store` keeps the inbox entries of local files, and is given if `store` is in the cloud.

        With `shadow`, this is the state of one of the table's shadows. With `hides_values`, nothing that is
        read quotes a file's value, whatever was stored.
        """
        self.hides_values = hides_values
        self._store, self.ref, self._random = store, ref, random
        self._machine_store, self._shadow = machine_store, shadow
        self._folder = encoded_name(ref)
        self._head_key = f"{shadow.root}head.json" if shadow else f"tables/{self._folder}/head.json"
        self._batch: tuple[str, BatchObjects] | None = None
        self.inbox = Inbox(
            store, machine_store, ref, f"{shadow.root}inbox/" if shadow else f"inbox/{self._folder}/"
        )
        self.workspaces = Workspaces(store, self._folder)

    def shadow(self, workspace: Workspace, name: str) -> "TableState":
        """Returns the state of the shadow `name` in a workspace, which is one run of a command."""
        keys = ShadowKeys(f"{self.workspaces.prefix(workspace)}{name}/", workspace.epoch_of(name))
        return TableState(self._store, self.ref, self._random, self._machine_store, keys, self.hides_values)

    def receipts(self, epoch: int) -> Receipts:
        """Returns one epoch's receipts. A shadow has only one set, whatever the epoch."""
        receipts = partial(Receipts, self._store, self.ref, hides_values=self.hides_values)
        if self._shadow is None:
            return receipts(f"{self._folder}/{epoch}", live_epoch=epoch)
        if self._shadow.epoch is None:
            # This shadow will never become the table, so its receipts stay under its own keys.
            return receipts("own", self._shadow.root)
        return receipts(f"{self._folder}/{self._shadow.epoch}")

    def uploads(
        self, epoch: int, path_meaning: Callable[[SourceFile], object] | None, *, is_dated: bool
    ) -> Uploads:
        """Returns the index that finds an epoch's receipts by a file's name, content or date.

        `path_meaning` gives what a file's path says about its rows, such as their region. Without it, files
        are not indexed by content. They are indexed by date only if `is_dated`.
        """
        return Uploads(self._store, self.receipts(epoch), path_meaning, is_dated)

    def delivery_dates(self, head: Head, workers: Workers) -> DeliveryDates:
        """Returns the dates for which deliveries have come or were given up, for `expect`."""
        if head.unindexed_from is None:
            return self.uploads(head.epoch, None, is_dated=True).dates()
        # An earlier release wrote the receipts, and the table's next batch will index them.
        receipts = self.receipts(head.epoch)
        return dates_in(date_keys(filter(None, workers.map(receipts.at, receipts.listing()))))

    def record_change(self, epoch: int, change: TableChange) -> None:
        """Queues an undo, a migration or a rebuild for the history."""
        Journal(self._store).add(self.ref, JournalEntry(epoch, change=change))

    def bad_rows(self, keys: Iterable[str]) -> Iterator[BadRow]:
        for key in keys:
            yield from bad_rows.read(self._store, key, hides_values=self.hides_values)

    def batch(self, batch: str) -> BatchObjects:
        """Returns the same object while the batch stays the same, so that its record is fetched once."""
        if self._batch is None or self._batch[0] != batch:
            self._batch = batch, BatchObjects(self._store, self.ref, f"{self._folder}/{batch}", self._random)
        return self._batch[1]

    def head(self) -> Head:
        return self.read_head()[0]

    def volumes(self, head: Head, most: int, workers: Workers) -> tuple[int, ...] | None:
        """Returns the row counts of the last loaded deliveries, oldest first, for `volume` checks.

        `most` is how many the checks need. If it is 0, the table has no such check, and the result is None.
        The head has the counts, except when a check is new, and after an undo. They then come from a sample
        of the receipts.
        """
        if not most:
            return None
        if head.memory.volumes is not None or not head.memory.loaded:
            return head.memory.volumes or ()
        last = last_rounds(self.receipts(head.epoch).sample(workers))
        return tuple(it.rows for it in last if it.verdict.state == "loaded")[-most:]

    def read_head(self) -> tuple[Head, str | None]:
        """Returns the head and its version, or an empty head and None if none has been written."""
        head, version = codec.load_with_version(self._store, self._head_key, Head, self.ref)
        if head and head.hold and self.hides_values:
            head = replace(head, hold=head.hold.without_values())
        return head or Head(), version

    def write_head(self, head: Head, version: str | None) -> str | None:
        """Writes over that version of the head, and returns the new one. Only `HeadWriter` calls this."""
        try:
            return self._store.put(self._head_key, codec.encode(head), replacing=version)
        except VersionConflict:
            # The write may have been sent twice, with the first reply lost.
            current, version = self.read_head()
            if current.token != head.token:
                raise HeadMoved from None
            return version

    def head_in_place_of_damaged(self) -> tuple[Head, str | None]:
        """Returns an empty head with the last epoch that can be seen, and the damaged head's version."""
        stored = self._store.get(self._head_key)
        used = [*map(int, self._store.folders(f"receipts/{self._folder}/"))]
        used += (key.epoch for key in self.inbox.keys())  # noqa: SIM118
        return Head(epoch=max(used, default=0)), stored.version if stored else None


@frozen
class State:
    """The state of all tables."""

    store: Store
    random: Random
    machine_store: Store | None
    """A store on this machine for what concerns its local files, if `store` is in the cloud."""
    hides_values: Callable[[TableRef], bool]
    """True if today's config gives the table private columns."""

    def table(self, ref: TableRef) -> TableState:
        return TableState(
            self.store, ref, self.random, self.machine_store, hides_values=self.hides_values(ref)
        )

    def head_versions(self) -> dict[TableRef, str]:
        """Returns the version of each head, so that one listing tells which tables have changed."""
        listed = ((key.split("/"), version) for key, version in self.store.versions("tables/").items())
        return {decoded_name(key[1]): version for key, version in listed if key[2:] == ["head.json"]}

    def known_tables(self) -> list[TableRef]:
        """Returns every table that has, or ever had, a delivery."""
        return sorted({*map(decoded_name, self.store.folders("tables/")), *self.queued_tables()}, key=str)

    def queued_tables(self) -> set[TableRef]:
        """Returns the tables that have something in their inbox."""
        stores = (self.store, self.machine_store) if self.machine_store else (self.store,)
        return {decoded_name(folder) for store in stores for folder in store.folders("inbox/")}
