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
        if not isinstance(batch.phase, Reading):
            self.drop(destination.staging(batch.id))
            if destination.settings.uses_load_jobs:
                self.drop(destination.raw(batch.id))
            if any(COMPUTING_STEP in job.id for job in batch.jobs) or not batch.written:
                self.drop(destination.computed(batch.id))
            if destination.settings.has_result_checks:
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
        """Keeps what the table has taken over: the ledger that `memory` names, and a new epoch's receipts."""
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
        def remove_bad_rows(key: str) -> None:
            """Spares the bad rows that a receipt of the table itself names, or is about to."""
            if (receipt := receipts.at(key)) and receipt.bad_row_keys and receipt.entry.id != arriving:
                file = receipt.entry.file
                own = state.receipts(state.head().epoch).of_name(file.bucket, file.name)
                named = {key for it in own for key in it.bad_row_keys}
                for_each(self.workers, self.store.delete, sorted(set(receipt.bad_row_keys) - named))

        with suppress(ServiceError, DamagedState):
            for_each(self.workers, remove_bad_rows, receipts.listing())
        for prefix in receipts.prefixes:
            self.remove(prefix)

    def drop(self, table: TableRef) -> None:
        with suppress(ServiceError):
            self.warehouse.drop_table(table)

    def remove(self, prefix: str) -> None:
        with suppress(ServiceError):
            for_each(self.workers, self.store.delete, list(self.store.keys(prefix)))
