"""Finds out how a delivery stands in one table of a group, when another table of the group has it queued.

What one table takes of a delivery is called its "part". A table that wants a delivery, and has no entry for
it, gets one here.
"""

from dataclasses import dataclass, field, replace

from loader.intake.landing import Landing
from loader.state.protocol.deliveries import UNDONE, Entry, Receipt, Verdict
from loader.state.protocol.groups import PartState, follows_retry, stops_group
from loader.state.protocol.queue import EntryKey, Front
from loader.state.storage.table import TableState


@dataclass
class GroupParts:
    """Reads one table's inbox and receipts, and remembers them until `forget`."""

    state: TableState
    landing: Landing
    has_queued: bool = False
    """True if an entry was added to the table's inbox since `forget`."""
    _epoch: int = 0
    _keys: dict[str, list[EntryKey]] | None = None
    _receipts: dict[str, Receipt | None] = field(default_factory=dict)

    def forget(self) -> None:
        """Drops what was read of the table's inbox and receipts, which may have changed since."""
        self.has_queued, self._keys, self._receipts = False, None, {}

    def standing(self, entry: Entry) -> PartState | Verdict:
        """Returns this table's verdict if that stops the delivery for the group, or else DONE or QUEUED."""
        last = None if self._inbox_keys(entry) else self._last_receipt(entry)
        if last is None or last.verdict.is_for_group:
            return PartState.QUEUED
        return last.verdict if stops_group(last.verdict) else PartState.DONE

    def keys_for(self, entry: Entry, front: Front) -> list[EntryKey] | None:
        """Returns the inbox keys that this table must add to its batch for the group to take the delivery.

        An empty list means that the table needs nothing, as it does not want the delivery or is done with it.
        None means that the delivery must wait. If the table wants it and has no entry for it, one is queued
        here.
        """
        if keys := self._inbox_keys(entry):
            may_go = front.full and not front.paused_by and not any(key.waits for key in keys)
            return keys if may_go else None
        last = self._last_receipt(entry)
        route = self.landing.router.route_to(self.state.ref, entry.file.name)
        if route is None or (last and not follows_retry(entry, last)):
            return []
        was_undone = last is not None and (
            last.verdict.state == UNDONE or (last.entry.was_undone and last.verdict.is_problem)
        )
        if last and was_undone:
            own = self.landing.entry_after_undo(last.entry, route, epoch=self._epoch, force=entry.force)
        else:
            own = self.landing.entry_for(entry.file, route, epoch=self._epoch, force=entry.force)
        own = replace(own, recorded=entry.recorded, is_correction=entry.is_correction)
        if last:
            round_ = last.entry.round + 1
            own = replace(
                own,
                round=round_,
                was_undone=was_undone,
                recheck_round=round_ if entry.is_recheck else None,
            )
        self.state.inbox.add(own)
        self.has_queued = True
        return None

    def _inbox_keys(self, entry: Entry) -> list[EntryKey]:
        """Returns the delivery's keys in the inbox.

        Call this before reading the receipts. A receipt is written before its entry is removed, so in that
        order at least one of the two is seen.
        """
        if self._keys is None:
            keys: dict[str, list[EntryKey]] = {}
            for key in self.state.inbox.keys():  # noqa: SIM118
                keys.setdefault(key.id, []).append(key)
            self._keys, self._epoch = keys, self.state.head().epoch
        return self._keys.get(entry.id, [])

    def _last_receipt(self, entry: Entry) -> Receipt | None:
        if entry.id not in self._receipts:
            self._receipts[entry.id] = self.state.receipts(self._epoch).last_round(entry.file)
        return self._receipts[entry.id]
