"""Queues the deliveries that a `references` check holds again, once they may pass.

Each has a note with the referenced tables' last commits from before it was judged, and with the "name" (a
hash of the key) of one record that it lacked. After a later commit, one query finds which of those records
have come, and only their deliveries are read again. So a commit costs the same however many deliveries stay
held. A table with private columns names no record, and all of its held deliveries are read again.

A referenced table sets a wake-up for this before it closes a batch, so a crash on either side only repeats a
look. A delivery that is still held gets a new note and no new receipt.
"""

from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from loader.config.settings.checks import Check
from loader.config.settings.tables import TableSettings
from loader.loading.jobs import JobFailed, JobRunner
from loader.loading.references import TableLinks, last_commit
from loader.model.columns.names import find_field
from loader.model.errors import DamagedState, ServiceError
from loader.model.frozen import frozen
from loader.model.ids import digest, new_token
from loader.model.values import TableRef
from loader.planning.checks.missing_records import name_prefix, present_query
from loader.runtime.threads import for_each
from loader.state.protocol.queue import EntryKey
from loader.state.storage.receipts import Receipts
from loader.state.storage.rechecks import HoldNote, subject_of


@frozen
class Rechecker:
    table: TableRef
    settings: TableSettings
    links: TableLinks
    jobs: JobRunner

    def queue_due(self, now: datetime) -> tuple[bool, bool]:
        """Queues the held deliveries that may pass now. Returns `(queued_any, must_look_again)`.

        The second is true while a referenced table has a batch under way. That batch may have set its wake-up
        already, and commit only after this look, so the caller must set another.
        """
        state = self.links.state.table(self.table)
        with suppress(DamagedState):  # The drain reports it.
            epoch = state.head().epoch
            receipts = state.receipts(epoch)
            problems = {subject_of(it.id, it.round): it for it in receipts.problem_keys()}
            stored = self._completed_notes(receipts, problems)
            notes = {it for it in stored if it.subject in problems}
            heads = self.links.heads(self.settings) if notes else {}
            commits = digest([(name, last_commit(head)) for name, head in heads.items()])
            still_true = self._notes_still_true(receipts, notes, stored, commits)
            due = {it.subject for it in notes} - {it.subject for it in still_true}
            held = self.links.workers.map(receipts.open_problem, [problems[it] for it in sorted(due)])
            entries = [
                replace(it.entry.for_recheck(), epoch=epoch, recorded=now) for it in filter(None, held)
            ]
            is_queued = any(state.inbox.add_all(entries, self.links.workers))
            receipts.hold_notes.remove(stored - still_true)
            return is_queued, any(it.batch and not (it.hold or it.wait) for it in heads.values())
        return False, False

    def _completed_notes(self, receipts: Receipts, problems: dict[str, EntryKey]) -> set[HoldNote]:
        """Returns the stored notes, after making one from the receipt of each held delivery that has none."""
        stored, workers = receipts.hold_notes.all(), self.links.workers
        noted = {it.subject for it in stored}
        found = workers.map(receipts.open_problem, [key for it, key in problems.items() if it not in noted])
        new = [HoldNote.of(it.entry, it.entry.round) for it in found if it and it.entry.awaited]
        for_each(workers, receipts.hold_notes.add, new)
        return stored.union(new)

    def _notes_still_true(
        self, receipts: Receipts, notes: Set[HoldNote], stored: Set[HoldNote], commits: str
    ) -> set[HoldNote]:
        """Returns the notes that still show that their delivery cannot pass."""
        current = {it for it in notes if it.commits == commits}
        names = {it.lacks for it in notes - current if it.lacks}
        # One more note says which records were found missing after these commits, to spare the next query.
        missing = names if _summary_note(names, commits) in stored else set(self._still_missing(names))
        still_true = current | {it for it in notes if it.lacks in missing}
        if missing:
            still_true.add(summary := _summary_note(missing, commits))
            if summary not in stored:
                receipts.hold_notes.add(summary)
        return still_true

    def _still_missing(self, names: Set[str]) -> Iterator[str]:
        for check in self.settings.checks if names else ():
            prefix = name_prefix(self.settings, check)
            if own := {it for it in names if it.startswith(prefix)}:
                yield from own - self._maybe_present(check, prefix, own)

    def _maybe_present(self, check: Check, prefix: str, names: Set[str]) -> Set[str]:
        """Returns those of the records' `names` that the referenced table now has.

        If the table cannot be asked, all are returned, so that a batch runs the check and reports the fault.
        """
        assert check.references is not None
        with suppress(JobFailed, ServiceError):
            if info := self.jobs.warehouse.table(TableRef.parse(check.references.table)):
                key = [find_field(info.spec.fields, it) for it in check.references.to or check.columns]
                if all(key):
                    sql = present_query(prefix, info.spec, list(filter(None, key)), names)
                    job = self.jobs.query(f"loader_recheck_{new_token(self.links.state.random)}", sql)
                    return {row["name"] for row in self.jobs.warehouse.rows(job.id)}
        return names


def _summary_note(names: Set[str], commits: str) -> HoldNote:
    return HoldNote(digest(sorted(names)), commits)
