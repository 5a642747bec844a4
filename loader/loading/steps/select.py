"""Chooses the members of a batch from the front of the inbox.

An entry of the inbox may be out of date: its delivery may have a receipt already, or it may have been
recorded before a rebuild or under another config. Such an entry is removed or written afresh here.
"""

from dataclasses import replace
from itertools import accumulate, islice, takewhile

from loader.loading.steps.repeats import BatchOverlap, Repeats
from loader.model.errors import HeadMoved
from loader.model.frozen import frozen
from loader.model.ports import Workers
from loader.planning.schema.definition import orders_by_as_of
from loader.runtime.timing import TimeBudget
from loader.state.protocol.batches import Member
from loader.state.protocol.deliveries import MAX_FILES, Entry
from loader.state.protocol.queue import EntryKey, Front
from loader.state.storage.table import TableState


@frozen
class Selector:
    state: TableState
    epoch: int
    repeats: Repeats
    workers: Workers
    time: TimeBudget

    def select(self, front: Front) -> list[Member]:
        """Returns the members of the next batch in order, and clears the inbox of what is already finished.

        A delivery whose verdict depends on how an earlier member ends stays in the inbox for a later batch.
        """
        entries = [entry for entry in self.workers.map(self._entry_to_load, front.keys) if entry]
        # A marker's repeated event may have found it gone. The entry that saw its folder goes first.
        entries.sort(key=lambda entry: (entry.position, entry.verdict is not None))
        batch_ids = set(islice(dict.fromkeys(it.id for it in entries), front.size))
        numbered = list(enumerate(_within_file_limit([it for it in entries if it.id in batch_ids])))
        return self._without_overlap(list(self.workers.map(lambda it: self.member_for(*it), numbered)))

    def member_for(self, number: int, entry: Entry) -> Member:
        """Makes the batch's member with this `number`, and judges it against the table's earlier uploads.

        If that shows that a later upload was wrongly skipped as a repeat, that one is queued again.
        """
        if entry.verdict:
            return Member(entry, number, (), entry.verdict)
        member = self.repeats.judged(Member(entry, number, entry.files))
        if skipped := self.repeats.skipped_too_soon(member):
            self.state.inbox.add(replace(skipped, round=skipped.round + 1, epoch=self.epoch))
        return member

    def _entry_to_load(self, key: EntryKey) -> Entry | None:
        """Returns the key's entry, or None after removing one that is finished or has to be queued afresh."""
        self.time.check()
        if key.epoch > self.epoch and self.state.head().epoch != self.epoch:
            raise HeadMoved
        entry = self.state.inbox.get(key)
        if entry is None:
            return None
        if entry.epoch > self.epoch or (entry.round and entry.epoch < self.epoch):
            # It was queued for a rebuild that never came, or retries a round that a rebuild has forgotten.
            self.state.inbox.add(replace(entry, round=0, epoch=self.epoch))
        elif self.repeats.settings.manifest and entry.parts is not None and entry.listed is None:
            # It was recorded as a plain folder, under a config from before the table had a manifest.
            self.state.inbox.add(replace(entry, parts=(), verdict=None, listed=(), waits=True))
        elif self.state.receipts(self.epoch).get(entry.file, entry.round) is None:
            if (dated := self._dated_by_this_config(entry)) == entry:
                return entry
            self.state.inbox.add(dated)
        self.state.inbox.remove(key)
        return None

    def _dated_by_this_config(self, entry: Entry) -> Entry:
        """Dates the entry again, as the instance that recorded it may have had another `as_of`."""
        is_compared = orders_by_as_of(self.repeats.settings) and not self.repeats.is_replay
        route = self.repeats.route_of(entry.file) if is_compared else None
        return replace(entry, as_of=route.as_of or entry.file.created) if route else entry

    def _without_overlap(self, members: list[Member]) -> list[Member]:
        settings, admitted = self.repeats.settings, map(BatchOverlap(self.repeats).admitted, members)
        if settings.traits.order_matters(settings):
            return list(filter(None, takewhile(bool, admitted)))
        return list(filter(None, admitted))


def _within_file_limit(entries: list[Entry]) -> list[Entry]:
    totals = accumulate(len(entry.files) for entry in entries)
    return [entry for entry, total in zip(entries, totals, strict=True) if total <= MAX_FILES] or entries[:1]
