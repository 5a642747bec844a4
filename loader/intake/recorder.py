"""Records files in the inboxes of the tables that want them.

An event records its one file without looking at the receipts, which the drain does later. A command or a
sweep may list thousands of files that are long finished, so it compares them with the receipts first.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import compress, count, islice, takewhile
from typing import Literal

from loader.intake.landing import Landing
from loader.intake.routing import Route
from loader.model.errors import DamagedState
from loader.model.frozen import frozen
from loader.model.patterns.object_names import folders_above, parent_folder
from loader.model.ports import Workers
from loader.model.values import SourceFile, TableRef
from loader.runtime.logs import Logger
from loader.runtime.threads import for_each
from loader.state.protocol.deliveries import content_id
from loader.state.protocol.head import Head
from loader.state.storage.table import State

Result = Literal["recorded", "finished", "member", "unwanted", "before_since", "table_damaged"]
"""What became of a file, for one table.

`recorded`: it is in the inbox now, or was already. `finished`: it has a receipt, or is older than the floor.
`member`: it is loaded with its folder's marker, and gets no entry of its own. `unwanted`: no table matches
its name. `before_since`: it is older than the table's `since`. `table_damaged`: the table's head is
unreadable.
"""
FILES_AT_ONCE = 100_000
"""How many files are compared with the receipts together. More take fewer calls, and more memory."""
_RECORDED_AT_ONCE = 500
_Delivery = tuple[SourceFile, Route]
Floor = Callable[[TableRef, Head, Sequence[SourceFile]], datetime | None]
"""Is shown a table's files that have no receipt, before any is recorded.

If it returns a time, files that were created earlier are not recorded. The sweep returns the time of the last
rebuild, so that old files which the rebuild left out do not come back. It may also raise, as `loader run`
does to stop at a table that another state has loaded.
"""


@frozen
class Sighting:
    """What came of finding a file, for one table."""

    file: SourceFile
    table: TableRef | None
    """The table, or None if no table wants the file."""
    result: Result
    missed_marker: SourceFile | None = None
    """The marker that must be uploaded again, if this file came or changed after its folder loaded."""


@frozen
class Recorder:
    state: State
    landing: Landing
    workers: Workers
    log: Logger

    def record(self, file: SourceFile, route: Route, *, epoch: int = 0) -> None:
        """Puts the file into the inbox of the route's table, without looking for a receipt.

        `epoch` is the table's epoch, if the caller has read its head. An event has not, and leaves it at 0.
        """
        if self.state.table(route.table).inbox.add(self.landing.entry_for(file, route, epoch=epoch)):
            self._log_recorded(file, route.table)

    def record_new(self, files: Iterable[SourceFile], floor: Floor | None = None) -> Iterator[Sighting]:
        """Records the files that have no receipt, and yields what became of each file in each of its tables.

        The recording happens as the result is iterated, so the caller must exhaust it. `floor` can keep old
        files out.
        """
        files = iter(files)
        while some := list(islice(files, FILES_AT_ONCE)):
            deliveries: dict[TableRef, list[_Delivery]] = defaultdict(list)
            members: dict[TableRef, list[SourceFile]] = defaultdict(list)
            for file in some:
                routes = self.landing.router.routes(file.name)
                if not routes:
                    yield Sighting(file, None, "unwanted")
                for route in routes:
                    if route.predates_table(file):
                        yield Sighting(file, route.table, "before_since")
                    elif route.role == "member":
                        members[route.table].append(file)
                    else:
                        deliveries[route.table].append((file, route))
            for table, parts in members.items():
                yield from self._sightings_of_members(
                    table, parts, [file for file, _ in deliveries.get(table, ())]
                )
            for table, own in deliveries.items():
                yield from self._record_for(table, own, floor)

    def _sightings_of_members(
        self, table: TableRef, members: list[SourceFile], markers: list[SourceFile]
    ) -> Iterator[Sighting]:
        """Yields a sighting for each file that belongs to a folder, and notes those that came too late.

        A file is too late if it is newer than the nearest marker above it, and that marker's delivery has
        ended without it.
        """
        by_folder = {parent_folder(marker.name): marker for marker in markers}
        brought: dict[SourceFile, set[str] | None] = {}
        for file in members:
            folders = folders_above(file.name)
            marker = next((by_folder[it] for it in reversed(folders) if it in by_folder), None)
            is_missed = False
            if marker and marker.created < file.created:
                if marker not in brought:
                    brought[marker] = self._brought_by(table, marker)
                contents = brought[marker]
                is_missed = contents is not None and content_id(file) not in contents
            yield Sighting(file, table, "member", marker if is_missed else None)

    def _brought_by(self, table: TableRef, marker: SourceFile) -> set[str] | None:
        """Returns the `content_id` of each file that the marker delivered.

        Returns None unless the marker's last round was loaded, or was skipped as a duplicate or as empty.
        """
        state = self.state.table(table)
        try:
            receipts = state.receipts(state.head().epoch)
            rounds = list(takewhile(bool, (receipts.get(marker, it) for it in count())))
        except DamagedState:  # Draining the table reports it.
            return None
        last = rounds[-1] if rounds else None
        if last and (last.verdict.state == "loaded" or last.verdict.code in ("duplicate", "empty_folder")):
            return set(map(content_id, last.entry.files))
        return None

    def _record_for(self, table: TableRef, found: list[_Delivery], floor: Floor | None) -> Iterator[Sighting]:
        state = self.state.table(table)
        try:
            head = state.head()
        except DamagedState:  # Draining the table reports it.
            yield from (Sighting(file, table, "table_damaged") for file, _ in found)
            return
        finished = state.receipts(head.epoch).are_finished([file for file, _ in found], self.workers)
        unknown = [file for (file, _), is_finished in zip(found, finished, strict=True) if not is_finished]
        oldest = floor(table, head, unknown) if floor and unknown else None
        new: list[_Delivery] = []
        for (file, route), is_finished in zip(found, finished, strict=True):
            if is_finished or (oldest and file.created < oldest):
                yield Sighting(file, table, "finished")
            else:
                new.append((file, route))
        for at in range(0, len(new), _RECORDED_AT_ONCE):
            some = new[at : at + _RECORDED_AT_ONCE]
            # Making a marker's entry means listing its folder or reading its manifest. So each is stored as
            # soon as it is made, and that work is not lost if time runs out.
            markers = [it for it in some if it[1].role == "marker"]
            for_each(self.workers, lambda it: self.record(*it, epoch=head.epoch), markers)
            entries = [self.landing.entry_for(*it, epoch=head.epoch) for it in some if it[1].role != "marker"]
            for entry in compress(entries, state.inbox.add_all(entries, self.workers)):
                self._log_recorded(entry.file, table)
            yield from (Sighting(file, table, "recorded") for file, _ in some)

    def _log_recorded(self, file: SourceFile, table: TableRef) -> None:
        fields = {"table": str(table), "file": file.uri, "generation": file.generation}
        self.log("INFO", "file_recorded", f"Recorded {file.uri} for {table}", **fields)
