"""Holds or skips old files if something else filled the table before the loader, perhaps from those files.

Every mode needs this. `append`, `merge` and `sql` would count the rows twice. The other modes know nothing
of how new the table's own rows are, so an old file would overwrite them, or bring deleted ones back.
"""

from collections.abc import Callable
from datetime import datetime

from loader.intake.landing import before_since
from loader.intake.routing import Route
from loader.loading.destination import Destination
from loader.model.errors import Held
from loader.model.faults import FORCE, Remedy
from loader.model.frozen import frozen
from loader.model.ports import Warehouse
from loader.model.values import SourceFile, TableRef
from loader.state.protocol.batches import LOADED, Member
from loader.state.protocol.head import Memory


def filled_by_others(memory: Memory, warehouse: Warehouse, table: TableRef) -> datetime | None:
    """Returns when the table was last changed before the loader came, or None if it had no rows.

    The first answer is kept, as the loader's own changes to the table's columns move that time too.
    """
    if memory.loaded:
        return memory.filled_by_others
    info = warehouse.table(table)
    return (memory.filled_by_others or info.filled) if info and info.filled else None


@frozen
class Adoption:
    destination: Destination
    warehouse: Warehouse
    route_of: Callable[[SourceFile], Route | None]

    def filled_by_others(self, memory: Memory) -> datetime | None:
        is_shadow = self.destination.shadow_table is not None
        return None if is_shadow else filled_by_others(memory, self.warehouse, self.destination.ref)

    def judged(self, member: Member, filled: datetime | None) -> Member:
        """Returns the member, skipped or held if the table may have had its rows before the loader came.

        A delivery from before the `since` setting is skipped. With no `since`, one that is older than
        `filled` is held unless it is forced. `filled` is what `filled_by_others` returned.
        """
        entry, settings = member.entry, self.destination.settings
        if self.destination.shadow_table:  # A replay is given only the deliveries that are to count.
            return member
        if settings.since and (route := self.route_of(entry.file)) and route.predates_table(entry.file):
            return Member(entry, member.number, (), before_since(entry.file, route))
        if settings.since or filled is None or entry.force or member.verdict != LOADED:
            return member
        files = member.files if settings.adds_parts_singly else (entry.file,)
        if all(file.created >= filled for file in files):
            return member
        return member.stopped_by(_may_be_loaded(filled))


def _may_be_loaded(filled: datetime) -> Held:
    return Held(
        "may_be_loaded",
        "the table may have its rows already",
        Remedy("If it has all files up to then", {"since": filled.isoformat()}, command="retry"),
        Remedy("If it has none of the files", {"since": "1970-01-01"}, command="retry"),
        Remedy("If it lacks just this one", command=FORCE),
        detail=f", as something else filled it until {filled:%Y-%m-%d %H:%M:%S} UTC, and this file is older",
    )
