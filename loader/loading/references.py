"""Orders the drains of tables that a `references` check or a group links."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache, cached_property
from itertools import islice, takewhile

from loader.config.settings.tables import TableSettings
from loader.config.settings.top import Config
from loader.intake.routing import Router
from loader.loading.deciding import Decider
from loader.model.errors import DamagedState, TableHeld
from loader.model.frozen import frozen
from loader.model.patterns.table_names import without_project
from loader.model.ports import Workers
from loader.model.values import TableRef
from loader.state.protocol.actions import Stop
from loader.state.protocol.groups import stop_for_other_tables
from loader.state.protocol.head import Head
from loader.state.protocol.next_action import Ties
from loader.state.protocol.queue import Ahead, Front
from loader.state.storage.table import State

_SAMPLE = 10
_COUNTS_AS_TOGETHER = timedelta(minutes=1)
"""A referenced table's files go first even if they were recorded this much after the checked table's.

Later files do not, or a busy referenced table would keep the checked table waiting for ever.
"""


@frozen
class TableLinks:
    """Knows which tables are linked by `references` checks or by a group, and how those stand."""

    config: Config
    router: Router
    state: State
    workers: Workers
    decider_for: Callable[[TableRef], Decider]

    def referenced_by(self, table: TableRef) -> list[TableRef]:
        """Returns the tables that this table's checks look in, of those that the loader loads."""
        return [it for it in self._looked_in(self.router.settings_of(table)) if self.router.settings_of(it)]

    def referring_to(self, table: TableRef) -> list[TableRef]:
        """Returns the tables whose checks look in this table. It is the reverse of `referenced_by`."""
        entries = [name for name, named in self._referring_entries.items() if table in named]
        known = self.state.known_tables() if any("{" in name for name in entries) else []
        tables = dict.fromkeys((*self.router.literal_tables(), *known)) if entries else {}
        return [it for it in tables if table in self.referenced_by(it)]

    def group_of(self, table: TableRef) -> list[TableRef]:
        """Returns the tables that commit together with this one, each after those that it references."""
        return sorted(self.router.group_of(table), key=lambda it: (self._depth(it), str(it)))

    def one_of_each_group(self, tables: Iterable[TableRef]) -> list[TableRef]:
        """Returns one table of each group, as draining any table of a group drains them all."""
        return list({self.group_of(it)[0]: it for it in tables}.values())

    def group_stop(self, table: TableRef) -> Stop | None:
        """Tells why the table's files must wait, if another table of its group cannot go on."""
        for other in (it for it in self.group_of(table) if it != table):
            try:
                decider = self.decider_for(other)
                decider.writer.refresh()
                action = decider.decide()
            except TableHeld as error:
                action = Stop("held", error.code, str(error))
            if isinstance(action, Stop) and action.state != "idle":
                return stop_for_other_tables(other, action)
        return None

    def ties_of(self, table: TableRef) -> Ties:
        """Returns the tables that this one's checks look in, and which of them and itself have manifests."""
        referenced = tuple(self.referenced_by(table))
        settings = {it: self.router.settings_of(it) for it in (table, *referenced)}
        return Ties(table, referenced, tuple(ref for ref, it in settings.items() if it and it.manifest))

    def in_order(self, tables: Iterable[TableRef]) -> list[TableRef]:
        """Returns the tables and all that are tied to them, each after those that it references."""
        tied = sorted(set(tables), key=str)
        for table in tied:
            neighbours = (*self.referenced_by(table), *self.referring_to(table), *self.group_of(table))
            tied += [it for it in dict.fromkeys(neighbours) if it not in tied]
        return sorted(tied, key=self._depth)

    def last_commits(self, settings: TableSettings) -> dict[str, str]:
        """Maps each table of `heads` to the id of its last committed batch, or to "" if it has none."""
        return {name: last_commit(head) for name, head in self.heads(settings).items()}

    def behind_others(self, table: TableRef, front: Front) -> Front:
        """Shortens the front of the table's inbox, so that a referenced table's queued files load first.

        If orders and their customers arrive together, the orders wait, as their check would otherwise hold
        them for customers that are about to be loaded.
        """
        inbox = self.state.table(table).inbox
        for other in self.referenced_by(table):
            if other in self.group_of(table):  # The same transaction takes both.
                continue
            if not front.keys or (queued := self._queued_since(other)) is None:
                continue
            since, ahead = queued
            entries = self.workers.map(inbox.get, front.keys)
            may_go = (entry is None or entry.recorded + _COUNTS_AS_TOGETHER < since for entry in entries)
            if (free := len(list(takewhile(bool, may_go)))) < len(front.keys):
                front = replace(front.shortened(free), ahead=ahead)
        return front

    @cached_property
    def _depth(self) -> Callable[[TableRef], int]:
        """Gives the length of a table's longest chain of references, which is 0 if it has none."""
        return cache(lambda table: max((self._depth(it) + 1 for it in self.referenced_by(table)), default=0))

    @cached_property
    def _referring_entries(self) -> dict[str, list[TableRef]]:
        """Maps each name under the config's `tables`, which may be a template, to the tables it looks in."""
        return {name: named for name, it in self.config.tables.items() if (named := self._looked_in(it))}

    def _queued_since(self, other: TableRef) -> tuple[datetime, Ahead] | None:
        """Tells since when the other table has had files queued that need no person or further upload."""
        decider = self.decider_for(other)
        inbox = decider.state.inbox
        first = list(islice((key for key in inbox.keys() if not key.waits), _SAMPLE))  # noqa: SIM118
        try:
            since = min((it.recorded for it in self.workers.map(inbox.get, first) if it), default=None)
            if since is None:
                return None
            decider.writer.refresh()
            action = decider.decide()
        except TableHeld:
            return None
        if not isinstance(action, Stop):
            action = self.group_stop(other) or action
        if not isinstance(action, Stop):
            return since, Ahead(other, None)
        return (since, Ahead(other, action.until)) if action.until else None

    def heads(self, settings: TableSettings) -> dict[str, Head]:
        """Returns the head of each table that `references` checks name, if the loader loads that table."""
        names = sorted({it.references.table for it in settings.checks if it.references})
        return {name: head for name in names if (head := self._head(name))}

    def _head(self, name: str) -> Head | None:
        table = self.ref_of(name)
        if self.router.settings_of(table) is None:
            return None
        with suppress(DamagedState):  # Its rebuild will commit.
            return self.state.table(table).head()
        return Head()

    def _looked_in(self, settings: TableSettings | None) -> list[TableRef]:
        checks = settings.checks if settings else ()
        return list(dict.fromkeys(self.ref_of(it.references.table) for it in checks if it.references))

    def ref_of(self, name: str) -> TableRef:
        """Parses a table's name as a check gives it, and drops the project if that is the config's own."""
        return TableRef.parse(without_project(name, self.config.project))


def last_commit(head: Head) -> str:
    return head.last_commit.batch if head.last_commit else ""
