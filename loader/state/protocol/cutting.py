"""Shortens a batch to the deliveries that its plan takes, and sizes the batches that follow it.

A plan may stop at a delivery that it refuses. The deliveries after that one were read and staged in vain, and
go back to the inbox. If that happened to every batch of a long backlog, the work would grow with the square
of its length, so the next batches start small.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from loader.model.columns.staged import DELIVERY
from loader.model.sql.statements import INPUT, all_of, column
from loader.planning.modes.contract import BatchContext, Plan
from loader.state.protocol.batches import LOADED, BatchRecord, Member, volumes_after
from loader.state.protocol.head import Head

_LOOK_AHEAD = 8
_FIRST_GROWTH, _LATER_GROWTH = 2, 4


def cut_to_plan(record: BatchRecord, plan: Plan, context: BatchContext, head: Head) -> BatchRecord:
    """Keeps the deliveries that the plan takes, and the one that it refuses.

    Later members go back to the inbox, as they were judged as if that one would load.
    """
    staged = record.staged_members
    if plan.takes is None or plan.takes == len(staged):
        return record
    first_left = staged[plan.takes]
    members = [member for member in record.members if member.number < first_left.number]
    if plan.refusal:
        members.append(first_left.stopped_by(plan.refusal.error))
    return cut_record(record, members, head, context.settings.volumes_kept)


def cut_record(record: BatchRecord, members: Sequence[Member], head: Head, volumes_kept: int) -> BatchRecord:
    """Returns the record with only these members, which are its first ones and may have new verdicts.

    The rows of the others are in the staging table already, so the record gains a condition that leaves them
    out. `volumes_kept` is how many deliveries' row counts the table remembers for its `volume` checks.
    """
    taken, leaves_some = [it for it in members if it.verdict == LOADED], len(members) < len(record.members)
    cut = record if taken else BatchRecord(awaits_checks=record.awaits_checks)
    if 0 < len(taken) < len(record.staged_members):
        is_taken = f"{column(INPUT, DELIVERY.name)} IN ({', '.join(str(it.number) for it in taken)})"
        earlier = None if record.volumes is None else head.memory.volumes
        cut = replace(
            record,
            rows_to_take=all_of(filter(None, (record.rows_to_take, is_taken))),
            volumes=volumes_after(earlier, taken, volumes_kept),
        )
    return replace(
        cut,
        members=tuple(members),
        cut_short=record.cut_short or leaves_some,
        read_in_vain=record.read_in_vain or leaves_some,
    )


def next_size(record: BatchRecord, head: Head, most: int) -> int | None:
    """Returns the most deliveries for the batch after this one, or None for the usual limit, `most`.

    A batch may end early while it is read, and then some of its reading ahead was wasted. Once may just be a
    new column, so this returns `most`, which limits nothing but notes the early end in the head. After two in
    a row, the next batch takes only a small multiple of what this one took. A batch that was cut after it had
    been staged is left to `growing_sizes`.
    """
    if not record.cut_short or record.read_in_vain:
        return None
    return _LOOK_AHEAD * len(record.members) if head.next_size else most


def growing_sizes(record: BatchRecord, most: int) -> Iterator[int]:
    """Yields the sizes of the next batches, if this one sent staged deliveries back to the inbox.

    After a batch that kept 3 deliveries, they are 6, 24, 96 and so on, up to `most`, the usual limit. So
    however many deliveries end a batch, the work stays in proportion to their number.
    """
    size = _FIRST_GROWTH * len(record.members)
    while record.read_in_vain:
        yield size
        if (size := size * _LATER_GROWTH) >= most:
            return
