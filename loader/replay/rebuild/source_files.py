"""Decides which deliveries a rebuild loads, and which keep the verdict that a person gave them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from loader.model.errors import DamagedState
from loader.model.frozen import frozen
from loader.model.patterns.name_clues import without_version
from loader.model.values import SourceFile
from loader.replay.past.table_past import Past
from loader.replay.workspace.shadows import for_shadow
from loader.state.protocol.batches import LOADED, BatchRecord
from loader.state.protocol.deliveries import UNDONE, Entry, Receipt, content_id, delivery_id, replaced_verdict

_JUDGED_AGAIN = ("duplicate", "no_rows")
"""The codes of skips that depend on other deliveries or on the mode."""


@frozen
class SourceFiles:
    """Makes the inbox entries of the shadow, the temporary table that a rebuild loads."""

    past: Past

    def entries(self, files: Iterable[SourceFile]) -> tuple[Entry, ...]:
        """Returns the deliveries of the source's `files`, and those of a batch that cannot be finished.

        A delivery that ended after the source was listed is added, as the listing may have missed it. So are
        those that a person has decided on, and repeats of undone files. An entry with a `verdict` is not
        loaded, and only gets that receipt again.
        """
        past, known_rounds = self.past, set(self.past.workspace.known)
        earlier = {it.entry.id: it for it in past.receipts.last}
        entries = {entry.id: for_shadow(entry) for entry in self._stuck()}
        for file in files:
            if route := past.route_of(file.name):
                was = earlier.get(delivery_id(file))
                entry = past.landing.entry_for(file, route, force=bool(was and was.entry.force))
                if not entry.waits:  # It stays in the table's own inbox until its files come.
                    entries[entry.id] = entry
        rivals = {without_version(it.entry.file.uri) for it in past.receipts.loaded if it.entry.id in entries}
        later = [
            it
            for it in past.receipts.last
            if not past.receipts.is_among(it, known_rounds)
            or it.verdict.is_by_person
            or self._repeats_undone(it)
            or (it.verdict.code == "resent" and without_version(it.entry.file.uri) in rivals)
        ]
        entries |= {entry.id: entry for entry in self._by_todays_config(later, beside=entries)}
        return self._without_replaced(tuple(entries.values()))

    def _stuck(self) -> list[Entry]:
        """Returns a held table's planned deliveries, which may have left the inbox already."""
        batch = self.past.head.batch
        if batch and batch.planned and self.past.head.hold:
            with suppress(DamagedState):
                record = self.past.bench.state.batch(batch.id).load(batch.planned.record, BatchRecord)
                return [member.entry for member in record.members] if record else []
        return []

    def _by_todays_config(self, receipts: Sequence[Receipt], beside: Iterable[str]) -> list[Entry]:
        """Turns receipts into entries for the shadow. `beside` are the ids of its other deliveries."""
        past, replayed = self.past, {*beside, *(it.entry.id for it in receipts)}
        loaded_names = {it.entry.file.uri for it in past.receipts.loaded if it.entry.id in replayed}
        versioned = set(map(without_version, loaded_names))
        entries = []
        for receipt in receipts:
            entry, verdict, file = for_shadow(past.dated(receipt.entry)), receipt.verdict, receipt.entry.file
            has_rival = file.uri in loaded_names or (verdict.state, verdict.code) == ("held", "duplicate")
            has_rival |= verdict.code == "resent" and without_version(file.uri) in versioned
            if verdict != LOADED and past.settings.resent != "add" and has_rival:
                stands = True  # A shadow might prefer it to the other upload. A retry judges it properly.
            elif verdict.code in _JUDGED_AGAIN:
                stands = self._repeats_undone(receipt) or not past.can_be_read(entry)
            else:
                stands = verdict.state in ("skipped", UNDONE)
            entries.append(replace(entry, verdict=verdict) if stands else entry)
        return entries

    def _without_replaced(self, entries: tuple[Entry, ...]) -> tuple[Entry, ...]:
        """Under `resent: replace`, only the last upload of each name is loaded."""
        if self.past.settings.resent != "replace":
            return entries
        to_load = sorted((it.file for it in entries if it.verdict is None), key=lambda it: it.created)
        newest = {file.uri: file for file in to_load}
        return tuple(
            it
            if it.verdict or newest[it.file.uri] == it.file
            else replace(it, verdict=replaced_verdict(it.file))
            for it in entries
        )

    def _repeats_undone(self, receipt: Receipt) -> bool:
        """True for a second upload of undone bytes, which must not bring back the removed rows."""
        return receipt.verdict.is_repeat and content_id(receipt.entry.file) in self._undone_contents

    @cached_property
    def _undone_contents(self) -> set[str]:
        receipts = self.past.receipts
        undone = {content_id(it.entry.file) for it in receipts.last if it.verdict.code == UNDONE}
        return undone - {content_id(it.entry.file) for it in receipts.loaded}
