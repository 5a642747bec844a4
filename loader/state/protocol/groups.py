"""Decides which deliveries the tables of a group take together, and what becomes of each in all of them.

Each table keeps its own head, inbox and receipts, so a table can join or leave a group between any two
batches. A delivery loads only if every table that wants it either loads it in the same transaction, or is
already done with it. What one table takes of a delivery is called its "part".
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto

from loader.model.errors import Held, Rejected
from loader.model.frozen import frozen
from loader.model.values import SourceFile, TableRef
from loader.planning.modes.contract import Statement
from loader.state.protocol.actions import Stop
from loader.state.protocol.batches import LOADED, BatchRecord, Member
from loader.state.protocol.deliveries import GROUP, Entry, Receipt, Verdict, verdict_for
from loader.state.protocol.phases import JointWrite
from loader.state.protocol.queue import EntryKey

NO_WRITE = Statement("SELECT 1")
"""The statement that stands for a table in a transaction that changes none of its rows."""


class PartState(Enum):
    """How a delivery stands in one of the tables that want it, unless a verdict has stopped it there."""

    DONE = auto()
    """The table has loaded the delivery, or has found nothing new in it."""
    QUEUED = auto()
    """The table has yet to take the delivery, so no other may load it now."""


def stops_group(verdict: Verdict) -> bool:
    """True if this verdict in one table keeps the delivery out of the others. A mere repeat does not."""
    return verdict.is_problem or verdict.is_by_person or verdict.code == "superseded"


def follows_retry(entry: Entry, last: Receipt) -> bool:
    """Says whether a table that has stopped a delivery must take it again, now that another has it queued.

    `last` is this table's last receipt of the delivery, and `entry` is the other table's entry. A retry in
    one table is a retry in all. A table that was only stopped for another's sake always follows.
    """
    is_retried_since = entry.round > 0 and entry.recorded > last.entry.recorded
    return last.verdict.is_for_group or (stops_group(last.verdict) and is_retried_since)


def verdict_for_other_tables(cause: Verdict, table: TableRef, file: SourceFile) -> Verdict:
    """Returns the verdict for the other tables of a delivery that has been stopped in `table`."""
    if not cause.is_problem:
        code = "skipped" if cause.is_by_person else cause.code
        return Verdict(
            "skipped", code, f"{file.uri}: its part for {table}, of the same group, is {cause.state}."
        )
    error = (Held if cause.state == "held" else Rejected)(
        GROUP,
        "it is loaded whole or not at all",
        f"Settle it for {table}, and this table follows",
        detail=f", and its part for {table} is {cause.state} ({cause.code})",
    )
    return verdict_for(error, file)


@frozen
class GroupQueue:
    """The deliveries that one table of a group could take next."""

    front: Sequence[tuple[EntryKey, Entry]]
    """The start of its inbox, in the table's order."""
    most: int
    """How many deliveries may share a transaction that this table is part of."""
    keeps_order: bool
    """True if the result depends on the order of applying, so that no delivery may pass another."""


def choose(
    queues: Mapping[TableRef, GroupQueue],
    tables_of: Callable[[Entry], Sequence[TableRef]],
    find: Callable[[TableRef, Entry], Sequence[EntryKey] | None],
    referenced: Mapping[TableRef, Sequence[TableRef]],
) -> dict[TableRef, list[EntryKey]]:
    """Picks the deliveries of the group's next batch, and returns the inbox keys that each table is to read.

    `tables_of` gives the tables that want a delivery. `referenced` gives, for each table, those that its
    `references` checks look in. `find` looks for a delivery that is not in a table's front. It returns the
    keys that the table can take, an empty list if the table needs nothing more, or None if the delivery has
    to wait.
    """
    keys: dict[TableRef, dict[str, list[EntryKey]]] = {table: {} for table in queues}
    entries: dict[str, Entry] = {}
    # Tables may date a delivery differently. The date in a table with `keeps_order` counts.
    for table in sorted(queues, key=lambda it: not queues[it].keeps_order):
        for key, entry in queues[table].front:
            keys[table].setdefault(key.id, []).append(key)
            entries.setdefault(key.id, entry)

    chosen: dict[TableRef, list[EntryKey]] = {}
    taken: set[str] = set()
    first_ready: dict[TableRef, list[EntryKey]] = {}
    must_wait = False

    def next_id(table: TableRef) -> str | None:
        return next((id_ for id_ in keys[table] if id_ not in taken), None)

    for entry in sorted(entries.values(), key=lambda it: it.position):
        wanting = [it for it in queues if entry.id in keys[it] or it in tables_of(entry)]
        found = {it: keys[it].get(entry.id) or find(it, entry) for it in wanting}
        if None in found.values():
            must_wait = True
            continue
        parts = {table: list(own) for table, own in found.items() if own}
        first_ready = first_ready or parts
        if any(queues[it].keeps_order and next_id(it) != entry.id for it in parts):
            continue
        is_full = any(len(taken) >= queues[it].most for it in (*chosen, *parts))
        # A check sees the rows that this batch brings to another table only if that table has a part in the
        # delivery being checked. Otherwise the delivery waits for the next batch, when those rows are in.
        misses_rows = any(other in chosen and other not in parts for it in parts for other in referenced[it])
        if is_full or misses_rows:
            break
        taken.add(entry.id)
        for table, own in parts.items():
            chosen.setdefault(table, []).extend(own)
    # Two tables that keep the order may each want another delivery first. One of them has to give way.
    return chosen or ({} if must_wait else first_ready)


def agree(
    records: Mapping[TableRef, BatchRecord], others: Mapping[str, Mapping[TableRef, PartState | Verdict]]
) -> dict[TableRef, tuple[Member, ...]]:
    """Returns the members that each table keeps of its staged batch, so that all load the same deliveries.

    A delivery that one table has stopped gets a matching verdict in the others. One that a table has yet to
    stage goes back to the inbox in all. `others` says, by delivery id, how each stands in the tables that
    want it and do not have it in `records`.

    Each table keeps only the start of its record, as its later members were judged as if the earlier ones
    would load.
    """
    parts: dict[str, dict[TableRef, PartState | Verdict]] = {id_: dict(it) for id_, it in others.items()}
    for table, record in records.items():
        for member in record.members:
            parts.setdefault(member.entry.id, {})[table] = member.verdict
    causes = {id_: _stopping_verdict(it) for id_, it in parts.items()}
    left_out = {id_ for id_, it in parts.items() if PartState.QUEUED in it.values() and not causes[id_]}
    # What one table cuts off, the others must leave out too, which may cut off more. Repeat until it settles.
    while True:
        kept = {table: _kept_members(record, causes, left_out) for table, record in records.items()}
        cut = {it.entry.id for table, own in kept.items() for it in records[table].members[len(own) :]}
        if cut <= left_out:
            return kept
        left_out |= cut


def _stopping_verdict(parts: Mapping[TableRef, PartState | Verdict]) -> tuple[Verdict, TableRef] | None:
    """Returns a verdict that stops the delivery for a reason of its own, with its table, if there is one."""
    stopped = [(it, table) for table, it in parts.items() if isinstance(it, Verdict) and stops_group(it)]
    return next((it for it in stopped if not it[0].is_for_group), None)


def _kept_members(
    record: BatchRecord, causes: Mapping[str, tuple[Verdict, TableRef] | None], left_out: set[str]
) -> tuple[Member, ...]:
    """Returns a record's members up to the first that must go back to the inbox, with their new verdicts."""
    kept, has_lost_rows = [], False
    for member in record.members:
        cause = causes[member.entry.id]
        # Once a member has lost its load, the later ones must be judged again. One that is stopped anyway
        # stays, unless its reading may rest on spellings ("habits") that the first member would have taught.
        if member.entry.id in left_out or (has_lost_rows and (not cause or record.habits is not None)):
            break
        if cause and member.verdict == LOADED:
            verdict, has_lost_rows = verdict_for_other_tables(*cause, member.entry.file), True
            kept.append(
                Member(
                    replace(member.entry, set_aside=None), member.number, member.files, verdict, member.rows
                )
            )
        else:
            kept.append(member)
    return tuple(kept)


def with_announcements(
    members: Mapping[TableRef, tuple[Member, ...]], topics: Mapping[TableRef, str | None]
) -> dict[TableRef, tuple[Member, ...]]:
    """Picks the tables that publish each loaded delivery's commit, so that each `notify` topic hears once.

    Of the loading tables that share a topic, the first gets the names of all loading tables in `announces`.
    """
    tables: dict[str, list[TableRef]] = {}
    for table, own in members.items():
        for member in own:
            if member.verdict == LOADED:
                tables.setdefault(member.entry.id, []).append(table)

    def announcing(table: TableRef, member: Member) -> Member:
        loading = tables.get(member.entry.id, [])
        is_first = table == next((it for it in loading if topics[it] == topics[table]), None)
        return replace(member, announces=tuple(map(str, loading)) if is_first and topics[table] else ())

    return {table: tuple(announcing(table, it) for it in own) for table, own in members.items()}


def stop_for_other_tables(table: TableRef, stop: Stop) -> Stop:
    """Returns the stop for the other tables of a group, when `table` cannot go on.

    The stop keeps `until`, so each table sets its own wake-up, in case it leaves the group meanwhile.
    """
    if stop.state == "busy":
        return stop
    return Stop("waiting", GROUP, f"{table}, of the same group, is {stop.state}: {stop.reason}", stop.until)


@frozen
class SwapPart:
    """Makes one table's undo, erasure or correction a part of its group's transaction."""

    joint: JointWrite
    announces: tuple[str, ...] = ()
    """The group's tables that load the arriving delivery, if this table is to publish that."""
    checked: Member | None = None
    """The arriving delivery, if the group has put it to the table's checks already."""

    def as_checked(self, receipt: Receipt) -> Receipt:
        """Adds to the arriving delivery's receipt what its checks found, as a replay does not run them."""
        if (member := self.checked) is None or receipt.entry.id != member.entry.id:
            return receipt
        remarks = (*member.remarks, *(it for it in receipt.remarks if it not in member.remarks))
        bad_rows, keys = member.bad_rows, member.bad_row_keys
        return replace(receipt, entry=member.entry, bad_rows=bad_rows, bad_row_keys=keys, remarks=remarks)
