"""Removes what a batch made. A failure here is ignored, since leftovers do no harm."""

from contextlib import suppress

from loader.loading.destination import Destination
from loader.model.errors import DamagedState, ServiceError
from loader.model.frozen import frozen
from loader.model.ports import Store, Warehouse, Workers
from loader.model.values import TableRef
from loader.runtime.threads import for_each
from loader.state.protocol.head import Memory
from loader.state.protocol.phases import COMPUTING_STEP, Batch, Reading
from loader.state.protocol.swaps import Workspace
from loader.state.storage.batch_objects import BatchObjects
from loader.state.storage.receipts import Receipts
from loader.state.storage.table import TableState


@frozen
class Cleaner:
    store: Store
    warehouse: Warehouse
    workers: Workers

    def remove_staged(self, destination: Destination, batch: Batch, objects: BatchObjects) -> None:
        """Removes a batch's staged Parquet, its staging table, and any other scratch tables of its own."""
        # A batch that is still reading has made no table. One that got as far as its write has dropped its
        # trial copy, and its jobs show whether it computed values.
        if not isinstance(batch.phase, Reading):
            self.drop(destination.staging(batch.id))
            if destination.settings.uses_load_jobs:
                self.drop(destination.raw(batch.id))
            if any(COMPUTING_STEP in job.id for job in batch.jobs) or not batch.written:
                self.drop(destination.computed(batch.id))
            if not batch.written:
                self.drop(destination.trial(batch.id))
        self.remove(objects.staged_prefix)

    def remove_workspace(
        self,
        destination: Destination,
        state: TableState,
        workspace: Workspace,
        memory: Memory,
        *,
        is_taken_over: bool,
    ) -> None:
        """Removes the shadows, scratch tables and state of a workspace, once its command has ended.

        The ledger and baseline that the table's `memory` names are kept, as they may have been made in this
        workspace. `is_taken_over` is true if the swap took place. A rebuild's shadow then keeps its receipts,
        which have become the table's own.
        """
        for name in state.workspaces.shadow_names(workspace):
            shadow, table = state.shadow(workspace, name), destination.shadow(workspace, name)
            with suppress(DamagedState):
                if batch := shadow.head().batch:
                    self.remove_staged(destination, batch, shadow.batch(batch.id))
                    self.remove(shadow.batch(batch.id).records_prefix)
            for_each(self.workers, shadow.inbox.remove, list(shadow.inbox.keys()))
            self.drop(table)
            if not (is_taken_over and workspace.epoch_of(name)):
                self._remove_receipts(shadow.receipts(0), state, workspace.arriving)
        with suppress(ServiceError):
            spared = memory.ledger.tables if memory.ledger else set()
            for_each(
                self.workers, self.drop, [it for it in state.workspaces.tables(workspace) if it not in spared]
            )
        self.drop(destination.beside("next", workspace.id))
        self.remove(state.workspaces.prefix(workspace))

    def _remove_receipts(self, receipts: Receipts, state: TableState, arriving: str | None) -> None:
        """Removes a shadow's receipts and their bad rows, except bad rows that the table's own receipts name.

        `arriving` is the id of the correction that the workspace was to load, if there is one.
        """
        with suppress(ServiceError, DamagedState):
            stored = filter(None, self.workers.map(receipts.at, receipts.listing()))
            # A correction that was refused gets its receipt, with these bad rows, after its shadow is gone.
            naming = [it for it in stored if it.bad_row_keys and it.entry.id != arriving]
            own = state.receipts(state.head().epoch)
            files = {it.entry.file for it in naming}
            of_names = self.workers.map(lambda it: own.of_name(it.bucket, it.name), files)
            spared = {key for found in of_names for it in found for key in it.bad_row_keys}
            unused = {key for it in naming for key in it.bad_row_keys} - spared
            for_each(self.workers, self.store.delete, sorted(unused))
        for prefix in receipts.prefixes:
            self.remove(prefix)

    def drop(self, table: TableRef) -> None:
        with suppress(ServiceError):
            self.warehouse.drop_table(table)

    def remove(self, prefix: str) -> None:
        """Deletes every state object whose key starts with `prefix`."""
        with suppress(ServiceError):
            for_each(self.workers, self.store.delete, list(self.store.keys(prefix)))
