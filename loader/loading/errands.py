"""Performs the errands of a drain, which are the actions that do not belong to a batch.

They look for a manifest's missing files, replace an upload by its correction, queue held files again, and set
wake-ups. Each is safe to repeat, so none needs the table's lease or leaves a trace in its head.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Protocol, assert_never

from loader.intake.awaiting import ManifestWatcher
from loader.loading.destination import Destination
from loader.loading.rechecks import Rechecker
from loader.loading.references import TableLinks
from loader.model.ports import Workers
from loader.model.values import TableRef
from loader.runtime.timing import TimeBudget
from loader.state.protocol import actions as do
from loader.state.protocol.deliveries import Receipt
from loader.state.protocol.groups import SwapPart
from loader.state.protocol.head import Head
from loader.state.protocol.next_action import Agenda, next_minute
from loader.state.protocol.outcomes import ResendFound
from loader.state.protocol.phases import Batch
from loader.state.storage.inbox import Inbox

_LONGEST_ROLLOUT = timedelta(hours=1)


class Replacement(Protocol):
    """Takes earlier uploads back, and loads the one that corrects them. `replay/resending.py` does it.

    A table by itself needs only `commit`. A group has each table `propose` and then `open` its part. Those
    return True if all is well, a stop if the table must wait, and False if there is nothing to go on with.
    """

    def commit(self) -> tuple[do.Stop | None, Sequence[Receipt]]:
        """Returns why the table must wait, if it must, and the receipts that were written."""

    def propose(self) -> do.Stop | bool: ...

    def open(self, part: SwapPart) -> do.Stop | bool: ...

    def give_up(self, reason: str | None = None) -> None:
        """Discards the work. With a reason, it also holds the upload."""


@dataclass(frozen=True, kw_only=True)
class Errands:
    destination: Destination
    inbox: Inbox
    manifests: ManifestWatcher
    references: TableLinks
    rechecker: Rechecker
    replay_for: Callable[[ResendFound], Replacement]
    set_alarm: Callable[[TableRef, datetime], None]
    workers: Workers
    time: TimeBudget
    woken: list[TableRef] = field(default_factory=list)
    """The tables that have been woken. A command drains them itself, as no service does that for it."""

    def perform(self, errand: do.Errand, agenda: Agenda, head: Head, receipts: list[Receipt]) -> Agenda:
        """Does the errand, and returns the drain's `agenda` with that noted.

        The agenda lists the errands that are done, and says whether the batches have stopped. If the errand
        finds work, the batches start again. Any receipt that is written is appended to `receipts`.
        """
        table, found_work = self.destination.ref, False
        match errand:
            case do.ReviewManifests(reviewed) if reviewed == table:
                found_work = self.manifests.review(table)
            case do.ReviewManifests(other):
                if self.manifests.review(other):
                    self._wake(other, self.time.now())
            case do.NameMissingFiles():
                if agenda.stop and (reason := self.manifests.describe(table)):
                    agenda = replace(agenda, stop=replace(agenda.stop, reason=reason))
            case do.ReplaceUploads(resend):
                stop, written = self.replay_for(resend).commit()
                receipts += written
                if stop:
                    return agenda.stopped(stop)
                return replace(agenda, resend=None, must_read_head=True)
            case do.RecheckHeld():
                found_work, must_look_again = self.rechecker.queue_due(self.time.now())
                if must_look_again:
                    self._wake(table, next_minute(self.time.now()))
            case do.WakeForOtherConfig():
                self._wake_for_other_config(head)
            case do.Wake(woken, at):
                self._wake(woken, at)
            case _:
                assert_never(errand)
        return agenda.after(errand, found_work=found_work)

    def wake_referring(self, closing: Batch) -> None:
        """Wakes the tables whose `references` checks look in this one, as their held files may now pass.

        `closing` is the batch that is about to close. If it is a swap, a table with such checks wakes itself
        too, as the swap may have brought it other held files. A shadow wakes nobody.
        """
        destination = self.destination
        if not destination.shadow_table:
            own = [destination.ref] if closing.swap and destination.settings.has_references else []
            for table in (*self.references.referring_to(destination.ref), *own):
                self._wake(table, self.time.now())

    def _wake_for_other_config(self, head: Head) -> None:
        """Wakes the table for an instance with another config, but only for as long as a rollout may last."""
        now, backlog = self.time.now(), self.inbox.backlog(self.workers)
        times = (backlog.since, head.last_commit.at if head.last_commit else None)
        if (backlog.files or head.batch) and any(now - it < _LONGEST_ROLLOUT for it in times if it):
            self._wake(self.destination.ref, next_minute(now))

    def _wake(self, table: TableRef, at: datetime) -> None:
        self.set_alarm(table, at)
        self.woken.append(table)
