"""Sets a manifest's delivery going once its missing or corrected files have come.

A manifest that must wait leaves a watch, which is a note of a name that it needs. The watch is always stored
before the last look at the bucket, so an upload is either seen by that look, or its event finds the watch.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from operator import attrgetter
from os.path import commonprefix

from loader.intake.landing import Landing, superseded_manifest
from loader.model.errors import DamagedState
from loader.model.frozen import frozen
from loader.model.values import SourceFile, TableRef
from loader.state.protocol.deliveries import Entry, Receipt, content_id
from loader.state.protocol.manifests import MISMATCH, REUSED_FILES, missing_files, missing_names
from loader.state.protocol.queue import EntryKey
from loader.state.storage.table import State, TableState
from loader.state.storage.watches import Watch, Watches

_MOST_DESCRIBED = 3


@frozen
class ManifestWatcher:
    state: State
    landing: Landing

    def tables_awaiting(self, bucket: str, names: Iterable[str]) -> list[TableRef]:
        """Returns the tables whose manifests watch any of these names. Without manifests it makes no call."""
        if not (self.landing.router.has_manifests and (names := list(names))):
            return []
        watches = (it for it in self._watches.all() if any(it.covers(bucket, name) for name in names))
        return list(dict.fromkeys(watch.table for watch in watches))

    def review(self, table: TableRef) -> bool:
        """Queues the table's manifests that can now go on, and returns whether the inbox changed.

        A waiting manifest can go on once its files have all come, and a rejected or held one once a file that
        may be at fault has changed. The watches of finished deliveries are removed. Several loaders may do
        this at once.
        """
        state = self.state.table(table)
        with suppress(DamagedState):  # The drain reports it.
            # They are read in the order in which a delivery passes through them, so that none is missed.
            watches, keys, epoch = (
                list(self._watches.all(table)),
                list(state.inbox.keys()),
                state.head().epoch,
            )
            queued, problems = {key.id for key in keys}, state.receipts(epoch).open_problems()
            changes = [self._review_waiting(state, key, epoch) for key in keys if key.waits]
            changes += [
                self._review_stopped(state, it, epoch) for it in problems if it.entry.id not in queued
            ]
            unfinished = queued | {problem.entry.id for problem in problems}
            for watch in watches:
                if watch.delivery not in unfinished:
                    self._watches.remove(watch)
            return any(changes)
        return False

    def as_it_stands(self, table: TableRef, entry: Entry) -> Entry:
        """Returns a waiting entry as it is after a fresh look at its files, and stores nothing."""
        return self._with_files_found_now(table, entry) if self._is_visible_here(entry) else entry

    def describe(self, table: TableRef) -> str | None:
        """Names the files that the table waits for, or returns None if all have come."""
        inbox = self.state.table(table).inbox
        keys = [key for key in inbox.keys() if key.waits]  # noqa: SIM118
        entries = (self.as_it_stands(table, it) for it in map(inbox.get, islice(keys, _MOST_DESCRIBED)) if it)
        reasons = [str(missing_files(it.file, it.listed)) for it in entries if it.waits and it.listed]
        more = (
            [f"{len(keys) - _MOST_DESCRIBED:,} more manifests wait."] if len(keys) > _MOST_DESCRIBED else []
        )
        return " ".join([*reasons, *more]) or None

    def _review_waiting(self, state: TableState, key: EntryKey, epoch: int) -> bool:
        entry = state.inbox.get(key)
        if entry is None or not self._is_visible_here(entry):
            return False
        # A rebuild forgets the rounds before it.
        if state.receipts(epoch).get(entry.file, entry.round if entry.epoch >= epoch else 0) is None:
            ready = self._once_ready(state.ref, entry)
            if ready is None:
                return False
            state.inbox.add(ready)
        state.inbox.remove(key)
        return True

    def _once_ready(self, table: TableRef, entry: Entry) -> Entry | None:
        """Returns the entry once its files have come. Until then it watches one of them, as all must come."""
        if self._is_replaced(entry.file):
            return replace(entry, waits=False, verdict=superseded_manifest(entry.file))
        entry = self._with_files_found_now(table, entry)
        while entry.waits:
            awaited = missing_names(entry.listed or ())[-1]
            self._watches.add(Watch.on(table, entry.id, entry.file.bucket, awaited))
            if self.landing.live(entry.file.bucket, awaited) is None:
                return None
            entry = self.landing.with_listed_files(table, entry)
        return entry

    def _with_files_found_now(self, table: TableRef, entry: Entry) -> Entry:
        if entry.listed:
            return self.landing.with_listed_files(table, entry)
        route = self.landing.router.route_to(table, entry.file.name)
        if route is None:
            return replace(entry, waits=False, parts=None)  # The drain rejects it for having no route.
        read = self.landing.entry_for(entry.file, route, epoch=entry.epoch, force=entry.force)
        return replace(read, round=entry.round, recorded=entry.recorded)

    def _review_stopped(self, state: TableState, problem: Receipt, epoch: int) -> bool:
        """Starts the next round of a stopped delivery, if a file that may be at fault has changed."""
        entry = problem.entry
        if not (entry.listed and self._is_visible_here(entry)):
            return False
        is_any_at_fault = problem.verdict.code in (MISMATCH, "overwritten")
        suspects = [it.found for it in entry.listed if it.found] if is_any_at_fault else entry.files
        names = [file.name for file in suspects]
        self._watches.add(Watch.on(state.ref, entry.id, entry.file.bucket, commonprefix(names)))  # noqa: RUF071
        now = self.landing.with_listed_files(state.ref, replace(entry, verdict=None))
        # Tonight's file may well have last night's bytes, and then only its generation shows that it came.
        version = attrgetter("generation") if problem.verdict.code == REUSED_FILES else content_id
        live = {it.name: version(it.found) for it in now.listed or () if it.found}
        if all(live.get(file.name) in (None, version(file)) for file in suspects):
            return False
        if self._is_replaced(entry.file):
            return False
        # Nobody has judged the new files, so they are not forced.
        again = replace(
            now, round=entry.round + 1, epoch=epoch, force=False, recorded=self.landing.time.now()
        )
        return state.inbox.add(again)

    def _is_replaced(self, manifest: SourceFile) -> bool:
        live = self.landing.live(manifest.bucket, manifest.name)
        return live is not None and live.generation != manifest.generation

    def _is_visible_here(self, entry: Entry) -> bool:
        """True if this machine can see the entry's files. A local folder is on only one machine."""
        return entry.file.is_local == self.landing.is_folder(entry.file.bucket)

    @property
    def _watches(self) -> Watches:
        return Watches(self.state.store)
