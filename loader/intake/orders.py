"""Stores what a person asks for with `loader retry` and `loader skip`. The next drain carries it out."""

from collections.abc import Callable
from dataclasses import replace

from loader.intake.landing import Landing
from loader.model.frozen import frozen
from loader.model.values import TableRef
from loader.state.protocol.deliveries import Entry, Verdict
from loader.state.protocol.head import Skip
from loader.state.protocol.outcomes import GoOnOrdered, SkipOrdered
from loader.state.storage.head_writer import HeadWriter
from loader.state.storage.table import State


@frozen
class Orders:
    state: State
    landing: Landing
    writer_for: Callable[[TableRef], HeadWriter]

    def retry(
        self,
        table: TableRef,
        stopped: Entry,
        epoch: int,
        *,
        force: bool = False,
        is_correction: bool = False,
        was_undone: bool = False,
    ) -> None:
        """Queues the next round of a delivery whose last round was `stopped`.

        `epoch` is the one under which that round's receipt was found. The entry is made afresh by today's
        config, so a marker's folder is listed again. `force` (`--force`) loads the delivery in spite of what
        held it. `is_correction` (`--replace`) lets it take the place of the upload that it repeats.
        `was_undone` says that it is being brought back, after an undo or after being skipped for the table's
        `since`.
        """
        route = self.landing.router.route_to(table, stopped.file.name)
        if route and was_undone:
            entry = self.landing.entry_after_undo(stopped, route, force=force)
        elif route:
            entry = self.landing.entry_for(stopped.file, route, force=force)
        else:
            entry = replace(stopped, recorded=self.landing.time.now(), verdict=None, force=force)
        self.state.table(table).inbox.add(
            replace(
                entry,
                round=stopped.round + 1,
                epoch=epoch,
                is_correction=is_correction,
                was_undone=was_undone,
            )
        )

    def go_on(self, table: TableRef) -> None:
        """Lifts the table's hold or wait, and those of its group, as a failed transaction stops them all."""
        for member in self.landing.router.group_of(table):
            self.writer_for(member).order(lambda head: GoOnOrdered() if head.hold or head.wait else None)

    def skip(self, table: TableRef, entry: Entry, epoch: int) -> None:
        """Orders that a round which has no receipt yet be given up.

        The order comes too late if the delivery's statement has been sent. It is not stored if the table has
        been rebuilt since `epoch`, as the round then belongs to the old receipts.
        """
        skip = Skip(entry, Verdict("skipped", "skipped", f"{entry.file.uri}: given up with `loader skip`."))
        self.writer_for(table).order(lambda head: SkipOrdered(skip) if head.epoch == epoch else None)
