"""Finds, makes and removes a table's workspaces.

A workspace is the stored record of one run of an undo, an erasure, a migration or a rebuild. It owns that
run's temporary tables, so that a run which was interrupted can be resumed or cleaned up.
"""

from collections.abc import Callable
from contextlib import suppress
from random import Random

from loader.intake.landing import Landing
from loader.loading.cleanup import Cleaner
from loader.loading.destination import Destination
from loader.loading.jobs import JobRunner, is_cancelled
from loader.loading.loop import Drained
from loader.loading.ownership import Ownership
from loader.model.errors import DamagedState, HeadMoved
from loader.model.frozen import frozen
from loader.model.ids import digest, new_token
from loader.planning.schema.assignments import reads_a_table
from loader.replay.past.receipt_log import ReceiptCache
from loader.replay.requests import Erase, Migrate, Rebuild, Request, Undo
from loader.replay.workspace.scratch import Queries
from loader.runtime.timing import TimeBudget
from loader.state.protocol.head import Head
from loader.state.protocol.outcomes import BatchAbandoned, HeadTouched
from loader.state.protocol.phases import WRITE_STEP
from loader.state.protocol.swaps import Workspace
from loader.state.storage.head_writer import HeadWriter
from loader.state.storage.table import TableState


@frozen
class Workbench:
    """What a command that replays one table works with: its state, its warehouse and its files."""

    destination: Destination
    state: TableState
    writer: HeadWriter
    queries: Queries
    landing: Landing
    receipts: ReceiptCache
    cleaner: Cleaner
    ownership: Ownership
    time: TimeBudget
    random: Random
    shadow_writer: Callable[[TableState], HeadWriter]
    drain_shadow: Callable[[Destination, TableState], Drained]

    def workspace_for(self, request: Request, head: Head, own: Workspace | None) -> Workspace:
        """Returns the workspace of an earlier call that asked for the same, or else a new one.

        `own` is the workspace that this caller has used so far, if any. It matters for an erasure, and for a
        config whose SQL reads another table, since work that another run did for those may be out of date.
        Such work is discarded. An undo that loads an arriving upload always resumes, as it may take several
        invocations of the function.

        Making a workspace also discards those that can never finish, and any earlier migration that a new one
        supersedes.
        """
        files = request.uploads if isinstance(request, Undo) else request.files
        arriving = request.arriving.id if isinstance(request, Undo) and request.arriving else None
        uploads = digest(*(f"{file.uri}#{file.generation}" for file in files), arriving)
        asked = "from now" if isinstance(request, Migrate) and request.from_now else request.name
        purpose = digest(asked, uploads, self.destination.settings_digest, head.epoch)
        if same := next((it for it in self.state.workspaces.all() if it.purpose == purpose), None):
            may_be_stale = any(map(reads_a_table, self.destination.settings.sql_texts))
            may_be_stale |= isinstance(request, Erase)  # Another erasure has other hashes in it.
            if arriving or not may_be_stale or (own and own.id == same.id):
                return same
            self.discard(same)
        makes_table = isinstance(request, Rebuild)
        for other in self.state.workspaces.all():
            can_never_finish = other.base_epoch != head.epoch or (makes_table and other.epoch)
            if can_never_finish or request.name == other.command == "migrate":
                self.discard(other)
        # Only a rebuild starts a new set of receipts, and so needs an epoch.
        epoch = self.state.workspaces.claim_epoch(head.epoch) if makes_table else None
        known = request.known if isinstance(request, Rebuild) else ()
        name = new_token(self.random)[:12]
        workspace = Workspace(
            name, request.name, purpose, self.time.now(), head.epoch, epoch, known, arriving
        )
        self.state.workspaces.add(workspace)
        return workspace

    def discard(self, workspace: Workspace) -> bool:
        """Removes the workspace and its tables. Returns False, and leaves the tables, if its swap has begun.

        Another process may be just about to open that swap. It looks for the workspace first, and then writes
        the head on condition that the head is unchanged. So we remove the workspace and then touch the head:
        either that opening now fails, or we see that it has happened. A swap that has begun cleans up by
        itself.
        """
        self.state.workspaces.remove(workspace)
        with suppress(DamagedState):
            self.writer.order(lambda head: HeadTouched())
            head = self.writer.head
            is_swapping = head.batch is not None and head.batch.swap == workspace.id
            if is_swapping or head.epoch == workspace.epoch or head.last_swap == workspace.id:
                return False
        self.cleaner.remove_workspace(
            self.destination, self.state, workspace, self.writer.head.memory, is_taken_over=False
        )
        return True

    def cancel_swap(self, jobs: JobRunner) -> None:
        """Gives up the open swap, unless its statement has run or the table cannot go on without it."""
        while True:
            self.writer.refresh()
            batch = self.writer.head.batch
            if batch is None or not batch.is_revocable_swap:
                return
            with suppress(HeadMoved):
                if is_cancelled(jobs.cancel(batch.job_id(WRITE_STEP))):
                    self.writer.apply(BatchAbandoned())
                    self.cleaner.remove(self.state.batch(batch.id).records_prefix)
                return
