"""Works out how a table stands: whether it is idle, waiting or held, its backlog and its stopped files."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Literal

from loader.intake.awaiting import ManifestWatcher
from loader.loading.deciding import Decider
from loader.loading.destination import UNCONFIGURED
from loader.model.errors import DamagedState, ServiceError, TableHeld
from loader.model.frozen import frozen
from loader.model.ports import Warehouse, Workers
from loader.model.values import TableRef
from loader.planning.schema.differences import drift
from loader.planning.schema.habits import Habits, in_force
from loader.state.protocol.actions import Stop
from loader.state.protocol.deliveries import Receipt
from loader.state.protocol.head import Commit
from loader.state.protocol.manifests import MISSING_FILES
from loader.state.protocol.swaps import READING_COMMANDS, Workspace
from loader.state.storage.inbox import Backlog


@frozen
class Standing:
    """What a table is doing, and why.

    `pending` means that files are due and no loader is at work. `paused` means that `on_reject: pause` keeps
    them behind a stopped file. `held` means that the table itself has a fault.
    """

    state: Literal["idle", "pending", "loading", "waiting", "paused", "held"]
    code: str | None = None
    reason: str | None = None
    until: datetime | None = None


@frozen
class TableStatus:
    table: TableRef
    standing: Standing
    backlog: Backlog
    problems: list[Receipt]
    """The deliveries that are rejected or held now."""
    last_commit: Commit | None
    workspaces: list[Workspace]
    """The unfinished commands that change the table, such as an interrupted migration."""
    habits: Habits
    """What the table has learned of how its files are written, such as their date format."""


@frozen
class TableStatusReader:
    decider_for: Callable[[TableRef], Decider]
    group_stop: Callable[[TableRef], Stop | None]
    manifests: ManifestWatcher
    warehouse: Warehouse
    workers: Workers

    def status(self, table: TableRef) -> TableStatus:
        decider, problems = self.decider_for(table), []
        try:
            decider.writer.refresh()
            problems = _last_of_each_name(decider.state.receipts(decider.writer.head.epoch).open_problems())
            standing = _standing(decider)
            if standing.state == "pending" and (stop := self.group_stop(table)):
                standing = _standing_at(stop)
            if standing.code == MISSING_FILES:
                reason = self.manifests.describe(table)
                standing = replace(standing, reason=reason) if reason else Standing("pending")
        except TableHeld as error:
            standing = Standing("held", error.code, str(error))
        if standing.reason is None and decider.destination.settings is UNCONFIGURED:
            standing = replace(standing, reason="it is no longer in the config")
        backlog, last_commit = decider.state.inbox.backlog(self.workers), decider.writer.head.last_commit
        habits = in_force(decider.writer.head.memory.habits, decider.destination.settings)
        workspaces = [it for it in decider.state.workspaces.all() if it.command not in READING_COMMANDS]
        return TableStatus(table, standing, backlog, problems, last_commit, workspaces, habits)

    def drift(self, table: TableRef) -> list[str]:
        """Says how the table differs from its config. It says nothing if the table cannot be read."""
        decider = self.decider_for(table)
        settings = decider.destination.settings
        with suppress(DamagedState, ServiceError):
            memory = decider.state.head().memory
            if info := None if settings is UNCONFIGURED else self.warehouse.table(table):
                found = drift(settings, info.spec, memory.definition if memory.loaded else None, memory.mode)
                return [difference.message for difference in found]
        return []


def _last_of_each_name(problems: list[Receipt]) -> list[Receipt]:
    """Lists a file that was sent again only once, as `retry` and `skip` settle all uploads of a name."""
    last = {it.entry.file.uri: it for it in sorted(problems, key=lambda it: it.entry.file.created)}
    return [it for it in problems if last[it.entry.file.uri] is it]


def _standing(decider: Decider) -> Standing:
    """Returns the table's state as a drain would find it."""
    head, action = decider.writer.head, decider.decide()
    if isinstance(action, Stop):
        return _standing_at(action)
    if head.batch and head.batch.swap:
        return Standing("pending", reason="an undo, migration or rebuild has yet to be swapped in")
    return Standing("pending", reason=f"batch {head.batch.id} was left unfinished" if head.batch else None)


def _standing_at(stop: Stop) -> Standing:
    if stop.state == "busy":
        return Standing("loading")
    return Standing(stop.state, stop.code, stop.reason, stop.until)
