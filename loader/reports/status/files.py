"""Works out a file's "story": how it stands in each table that wants it, and the records that show this.

A plain file has its own inbox entry and receipts. A file in a folder with `wait_for` has none, so its story
is that of the marker or manifest which delivers it.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from itertools import islice

from loader.intake.awaiting import ManifestWatcher
from loader.intake.landing import Landing, before_since
from loader.intake.places import Place, markers_of
from loader.intake.routing import Route
from loader.model.errors import ConfigError, DamagedState
from loader.model.faults import BadRow, Fault
from loader.model.frozen import frozen
from loader.model.ports import Workers
from loader.model.values import SourceFile, TableRef
from loader.reports.status.catalog import Catalog
from loader.reports.status.tables import TableStatusReader
from loader.state.protocol.deliveries import Entry, Receipt, content_id, last_rounds, name_id
from loader.state.protocol.manifests import missing_files
from loader.state.storage.table import State


@frozen
class NameRecords:
    """The receipts and queued entries that a table has under the name of one file or marker."""

    epoch: int
    receipts: list[Receipt]
    queued: list[Entry]

    @property
    def problems(self) -> list[Receipt]:
        """The receipts of the uploads that are rejected or held, and are not being retried."""
        retried = {entry.id for entry in self.queued}
        return [
            it for it in last_rounds(self.receipts) if it.verdict.is_problem and it.entry.id not in retried
        ]

    @property
    def entries(self) -> list[Entry]:
        return [*(receipt.entry for receipt in self.receipts), *self.queued]

    def of_deliveries(self, ids: set[str]) -> "NameRecords":
        receipts = [receipt for receipt in self.receipts if receipt.entry.id in ids]
        return NameRecords(self.epoch, receipts, [entry for entry in self.queued if entry.id in ids])

    def has(self, file: SourceFile) -> bool:
        return any(entry.file.generation == file.generation for entry in self.entries)


@frozen
class Story:
    """How one file stands in one table, with the records that show it."""

    table: TableRef | None
    delivery: Place
    """The file itself, or the marker of its folder."""
    records: NameRecords
    state: str
    """Loaded, skipped, rejected, held or undone if the file has a receipt. Otherwise pending or waiting."""
    code: str | None = None
    reason: str | None = None
    until: datetime | None = None
    receipt: Receipt | None = None
    """The receipt that gave the state, or None while the file is pending or waiting."""
    awaited: Fault | None = None
    """If the file's manifest lists files that have not come, the fault that names them."""


@frozen
class FileStatusReader:
    state: State
    landing: Landing
    manifests: ManifestWatcher
    catalog: Catalog
    workers: Workers
    tables: TableStatusReader

    def records_of(self, table: TableRef, place: Place) -> NameRecords:
        state, wanted = self.state.table(table), name_id(place.bucket, place.name)
        epoch = state.head().epoch
        # A receipt is written before its inbox entry is deleted, so reading the inbox first misses neither.
        listed = state.inbox.keys()
        entries = [entry for key in listed if key.name_id == wanted and (entry := state.inbox.get(key))]
        receipts = state.receipts(epoch).of_name(place.bucket, place.name)
        finished = {(receipt.entry.id, receipt.entry.round) for receipt in receipts}
        return NameRecords(
            epoch, receipts, [entry for entry in entries if (entry.id, entry.round) not in finished]
        )

    def stories_of(self, place: Place) -> list[Story]:
        """Tells the file's story in each table that wants it or once did, or raises ConfigError."""
        live = self._live(place)
        routed = [route.table for route in self.landing.router.routes(place.name)]
        tables = [*routed, *(table for table in self.state.known_tables() if table not in routed)]
        told = self.workers.map(lambda table: self.story_in(table, place, live), tables)
        if stories := [story for story in told if story]:
            return stories
        if live is None:
            hint = "" if "/" in str(place) else self.catalog.did_you_mean(str(place))
            raise ConfigError(f"There is no file or table {place}, and no record of one.{hint}")
        return [Story(None, place, NameRecords(0, [], []), "skipped", "no_table", self.why_unwanted(place))]

    def why_unwanted(self, place: Place) -> str:
        patterns = [it.path for settings in self.catalog.config.tables.values() for it in settings.files]
        shown = ", ".join(patterns[:5]) + (", ..." if len(patterns) > 5 else "")
        return (
            f"No table wants it: {place.name}, its name in the bucket {place.bucket}, matches no `files` "
            f"({shown}). Wildcards pass over names that start with . or _, and unfinished uploads."
        )

    def bad_rows_of(self, table: TableRef | None, keys: tuple[str, ...], most: int) -> list[BadRow]:
        return list(islice(self.state.table(table).bad_rows(keys), most)) if table else []

    def story_in(self, table: TableRef, place: Place, live: SourceFile | None) -> Story | None:
        """Returns the file's story in one table, or None if the table neither wants nor knows the file.

        `live` is the upload that the bucket has now, if any.
        """
        route = self.landing.router.route_to(table, place.name)
        story = self._story_by_records(table, route, place, live)
        if story is None or story.code not in ("no_marker", "not_recorded"):
            return story
        # A file from before the table's `since` is never recorded, so it must not seem to be on its way.
        if route and live and route.predates_table(live):
            return _before_since(story, live, route)
        if story.code == "not_recorded" and story.delivery != place:
            marker, own = self._live(story.delivery), self.landing.router.route_to(table, story.delivery.name)
            if marker and own and own.predates_table(marker):
                return _before_since(story, marker, own)
        return story

    def _story_by_records(
        self, table: TableRef, route: Route | None, place: Place, live: SourceFile | None
    ) -> Story | None:
        try:
            if route and route.role == "member" and route.settings.manifest:
                return self._story_by_manifest(table, place, live, str(route.settings.wait_for))
            if route and route.role == "member":
                return self._story_by_marker(table, place, live)
            records = self.records_of(table, place)
        except DamagedState as error:
            reason = f"{table} is held: {error}"
            return (
                Story(table, place, NameRecords(0, [], []), "waiting", error.code, reason) if route else None
            )
        if route and live and not records.has(live):
            return _not_recorded(table, place, records)
        return self._story_from(table, place, records, live)

    def _story_from(
        self, table: TableRef, place: Place, records: NameRecords, live: SourceFile | None
    ) -> Story | None:
        """Tells the story from a name's records: by its queued entry, or else by its last receipt."""
        for entry in (self.manifests.as_it_stands(table, it) for it in records.queued if it.waits):
            if entry.waits and entry.listed:
                fault = missing_files(entry.file, entry.listed)
                return Story(table, place, records, "waiting", fault.code, str(fault), awaited=fault)
        if records.queued:
            standing = self.tables.status(table).standing
            if standing.state in ("held", "paused", "waiting"):
                reason = f"{table} is {standing.state}: {standing.reason}"
                return Story(table, place, records, "waiting", standing.code, reason, standing.until)
            return Story(table, place, records, "pending", reason="It is queued for the table's next batch.")
        if not records.receipts:
            return None
        current = [it for it in records.receipts if live and it.entry.file.generation == live.generation]
        last = (current or records.receipts)[-1]
        verdict = last.verdict
        return Story(table, place, records, verdict.state, verdict.code, verdict.reason, receipt=last)

    def _story_by_marker(self, table: TableRef, member: Place, live: SourceFile | None) -> Story | None:
        """Tells the story of a file in a folder, from the uploads of the folder's marker that include it."""
        markers = markers_of(self.landing.router, member, table) or [member]
        found = [(place, self._live(place), self.records_of(table, place)) for place in markers]
        place, marker, records = next((it for it in found if it[1] or it[2].entries), found[0])

        def includes_file(entry: Entry) -> bool:
            if not entry.parts:  # The marker was stopped or skipped before its files were listed.
                return live is not None and entry.verdict is not None and entry.verdict.is_problem
            return any(part == live if live else part.name == member.name for part in entry.parts)

        ids = {entry.id for entry in records.entries if includes_file(entry)}
        if ids or live is None:
            return self._story_from(table, place, records.of_deliveries(ids), marker)
        if marker is None:
            reason = f"Its folder is loaded once the marker {place} is uploaded."
            return Story(table, place, records, "waiting", "no_marker", reason)
        if not records.has(marker):
            return _not_recorded(table, place, records)
        uploads = [it for it in records.receipts if it.entry.file.generation == marker.generation]
        given_up_unlisted = any(it.verdict.code == "skipped" for it in uploads) and not any(
            it.entry.parts for it in uploads
        )
        was_there = live.created <= marker.created or marker.is_local
        if records.problems or (given_up_unlisted and was_there):
            return self._story_from(table, place, records, marker)
        reason = f"It came after its folder's marker. Upload {place} again to load it."
        return Story(table, place, records, "waiting", "no_marker", reason)

    def manifest_listing(self, table: TableRef, member: Place) -> Place | None:
        """Finds the last manifest that lists the file. Manifests in its parent folders are tried first."""

        def last_listing(entries: Iterable[Entry]) -> Place | None:
            files = [it.file for it in entries if it.file.bucket == member.bucket and it.lists(member.name)]
            return member.sibling(max(files, key=lambda it: it.created).name) if files else None

        state, above = self.state.table(table), markers_of(self.landing.router, member, table)
        if found := last_listing(it for place in above for it in self.records_of(table, place).entries):
            return found
        queued = list(self.workers.map(state.inbox.get, state.inbox.keys()))
        receipts = state.receipts(state.head().epoch)
        finished = [it.entry for it in self.workers.map(receipts.at, receipts.listing()) if it]
        return last_listing(filter(None, (*queued, *finished)))

    def _story_by_manifest(
        self, table: TableRef, member: Place, live: SourceFile | None, name: str
    ) -> Story | None:
        place = self.manifest_listing(table, member)
        if place is None:
            # A manifest may be there but not yet read, or unreadable. It is then treated as a plain marker.
            story = self._story_by_marker(table, member, live)
            reason = f"It is loaded once a manifest named {name} lists it."
            return replace(story, reason=reason) if story and story.code == "no_marker" else story
        records, manifest = self.records_of(table, place), self._live(place)
        if manifest and not records.has(manifest):
            return _not_recorded(table, place, records)
        ids = {entry.id for entry in records.entries if entry.lists(member.name)}
        story = self._story_from(table, place, records.of_deliveries(ids), manifest)
        loaded = story.receipt.entry.files if story and story.receipt and story.state == "loaded" else None
        if live and loaded and content_id(live) not in map(content_id, loaded):
            reason = f"It was changed after its manifest was loaded. Upload {place} again to load it."
            return Story(table, place, records, "waiting", "no_marker", reason)
        return story

    def _live(self, place: Place) -> SourceFile | None:
        return self.landing.live(place.bucket, place.name)


def _before_since(story: Story, file: SourceFile, route: Route) -> Story:
    verdict = before_since(file, route)
    return replace(story, state=verdict.state, code=verdict.code, reason=verdict.reason)


def _not_recorded(table: TableRef, place: Place, records: NameRecords) -> Story:
    reason = f"No event or `loader run` has brought this upload of {place} yet."
    return Story(table, place, records, "pending", "not_recorded", reason)
