"""Retry and skip. Each only records a person's order, which the next drain carries out."""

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
        """Starts the round after `stopped`, whose receipt was found under `epoch`, by today's config."""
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
        """Lifts a hold or a wait. A failed transaction stops a whole group, so it is lifted in all."""
        for member in self.landing.router.group_of(table):
            self.writer_for(member).order(lambda head: GoOnOrdered() if head.hold or head.wait else None)

    def skip(self, table: TableRef, entry: Entry, epoch: int) -> None:
        """Gives up a round that has no receipt yet. It is too late once its statement has been sent."""
        skip = Skip(entry, Verdict("skipped", "skipped", f"{entry.file.uri}: given up with `loader skip`."))
        self.writer_for(table).order(lambda head: SkipOrdered(skip) if head.epoch == epoch else None)
