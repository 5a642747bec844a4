"""Decides what happens next to a table, from its head. The drain and `loader status` both ask here.

A drain works through a table's inbox by asking `next_action`, doing that action, and asking again. It first
runs the errands that may give the table work, then its batches until they stop, and then the errands that
follow from that stop. An errand that finds new work starts the batches again. Nothing here does I/O.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import assert_never

from loader.model.frozen import frozen
from loader.model.sql.statements import CANCELLING_SQL
from loader.model.values import TableRef
from loader.planning.modes.contract import Plan, Statement
from loader.planning.schema.conflicts import CONFIG_DIFFERS, TableConfig, reason_to_hold
from loader.state.protocol import actions as do
from loader.state.protocol.batches import BatchRecord, steps_of
from loader.state.protocol.head import Head, Lease
from loader.state.protocol.manifests import MISSING_FILES
from loader.state.protocol.outcomes import BatchAbandoned, BatchHalved, GoOnOrdered, LeaseTaken, ResendFound
from loader.state.protocol.phases import (
    WRITE_STEP,
    Batch,
    JointWrite,
    Planned,
    Reading,
    Restaging,
    Sealed,
    Staged,
)
from loader.state.protocol.queue import Front

MAX_STRIKES = 6
"""A delivery is too heavy to read once it has this many `Reading.strikes`."""
REFERENCES = "references"
BUSY = "another loader is working on it"


@frozen
class Turn:
    """What a group lets one of its tables do, before the table has to ask again."""

    front: Front | None = None
    """The deliveries to take into a new batch."""
    action: do.Action | None = None
    """An action to do once, where the table would otherwise ask its group."""
    job: str | None = None
    """The id of the transaction that the group is preparing."""
    script: str | None = None
    """The transaction, once every table's head has its id."""


@frozen
class Asker:
    """The loader that asks what is next: its clock, its config and whether it holds the lease."""

    now: datetime
    started: datetime
    work_until: datetime
    settings_digest: str
    holds_lease: bool = False
    rival_lease: Lease | None = None
    """The lease, if another loader holds it and may be alive."""
    skips_interval: bool = False
    opens_batches: bool = True
    """If false, the loader only finishes the work that is open."""
    config: TableConfig | None = None
    """The config to compare with the one by which the table's rows were loaded. A shadow has none."""
    is_in_group: bool = False
    turn: Turn | None = None
    """What the group lets this table do, or None unless the asker drains the whole group."""


@frozen
class BatchContents:
    """The record and the plan that a sealed batch's phase names by their keys."""

    record: BatchRecord
    plan: Plan | None = None


Seen = Front | BatchContents | None
"""The answer to the last `Look`, if it still holds."""


@frozen
class Ties:
    """The other tables and the manifests that can give a table work, apart from its own inbox."""

    table: TableRef
    referenced: tuple[TableRef, ...] = ()
    """The tables that this table's `references` checks look in."""
    with_manifests: tuple[TableRef, ...] = ()
    """Which of `table` and `referenced` are delivered by manifests."""


@frozen
class Agenda:
    """How far one drain has got. This is never stored, as every errand is safe to repeat."""

    ties: Ties | None = None
    """The table's ties, or None for a drain that runs no errands, such as one that a replay starts."""
    must_read_head: bool = False
    resend: ResendFound | None = None
    """The delivery that must replace earlier uploads before the next batch."""
    stop: do.Stop | None = None
    """Why the batches have ended, once they have."""
    done: tuple[do.Errand, ...] = ()
    """The errands that have been run since the batches last began or ended."""

    def stopped(self, stop: do.Stop) -> "Agenda":
        return Agenda(self.ties, stop=stop)

    def after(self, errand: do.Errand, *, found_work: bool) -> "Agenda":
        if found_work:
            return Agenda(self.ties, must_read_head=True, done=(errand,))
        return replace(self, done=(*self.done, errand))


def next_action(head: Head, seen: Seen, asker: Asker, agenda: Agenda) -> do.Action | do.Look:
    """Returns what to do next.

    A `Stop` ends the batches. Once the agenda has noted it, it is returned again after the last errand.
    """
    if agenda.ties:
        errands = _errands(agenda.ties, agenda, asker)
        if errand := next((it for it in errands if it not in agenda.done), None):
            return errand
    if agenda.resend and asker.turn and not agenda.must_read_head:
        return asker.turn.action or do.AwaitGroup(resend=agenda.resend)
    return agenda.stop or (do.ReadHead() if agenda.must_read_head else _for_batches(head, seen, asker))


def _errands(ties: Ties, agenda: Agenda, asker: Asker) -> Iterator[do.Errand]:
    """Yields the errands that are due, before the batches or after their stop."""
    if (stop := agenda.stop) is None:
        # The file that completed this table's manifest may have completed a referenced table's too.
        yield from map(do.ReviewManifests, ties.with_manifests)
        if agenda.resend and asker.turn is None:
            yield do.ReplaceUploads(agenda.resend)
        return
    is_left_to_next_drain = stop.state in ("busy", "held") or (stop.until and stop.until <= asker.now)
    if ties.referenced and not is_left_to_next_drain:
        yield do.RecheckHeld()
    if stop.code == CONFIG_DIFFERS:
        yield do.WakeForOtherConfig()
    if stop.until:
        yield do.Wake(ties.table, stop.until)
    if stop.until and stop.code == REFERENCES:
        # A request that landed late can leave an entry in their inbox, which no drain would look at.
        yield from (do.Wake(other, stop.until) for other in ties.referenced)
    if ties.table in ties.with_manifests or stop.code == MISSING_FILES:
        # A file may have been corrected while its delivery was being rejected.
        yield do.ReviewManifests(ties.table)
    if stop.code == MISSING_FILES:
        yield do.NameMissingFiles()


def _for_batches(head: Head, seen: Seen, asker: Asker) -> do.Action | do.Look:
    if asker.turn and isinstance(stop := asker.turn.action, do.Stop) and stop.state == "busy":
        return stop  # Taking this table's lease would only get in the way of the loader that has the group.
    if head.hold and head.hold.settings_digest in (None, asker.settings_digest):
        return do.Stop("held", head.hold.code, head.hold.reason)
    if barred := _stop_for_wrong_config(head, seen, asker):
        return barred
    if head.hold:  # The hold was placed on another config, which did not fit the table.
        return do.ChangeHead(GoOnOrdered())
    if blocked := _pause_if_blocked(head, asker):
        return blocked
    batch = head.batch
    if batch and not isinstance(batch.phase, Reading):
        return _for_sealed_batch(head, batch.phase, seen, asker)
    if batch and (head.skips or not asker.opens_batches or batch.settings_digest != asker.settings_digest):
        return do.ChangeHead(BatchAbandoned())
    if head.skips:
        return do.SettleSkips()
    if not asker.opens_batches:
        return do.Stop("idle")
    if turn := asker.turn:
        return _for_inbox(head, turn.front, asker) if turn.front else turn.action or do.AwaitGroup()
    return _for_inbox(head, seen, asker) if isinstance(seen, Front) else do.Look()


def held_by_config(head: Head, config: TableConfig | None) -> do.Stop | None:
    """Returns a hold if the config differs from the one that loaded the table's rows.

    The hold is never stored, so it binds no instance on another config, and ends with its cause.
    """
    memory = head.memory
    if config and memory.loaded and (conflicts := config.conflicts(memory.definition, memory.mode)):
        return do.Stop("held", CONFIG_DIFFERS, reason_to_hold(config.table, [it.message for it in conflicts]))
    return None


def can_give_up(batch: Batch, record: BatchRecord) -> bool:
    """Says whether nothing of a sealed batch can have reached the target or the receipts.

    A batch with nothing to load goes straight to its receipts, so some of those may have been written.
    """
    return batch.planned is None and record.shape is not None


def busy(lease: Lease, now: datetime) -> do.Stop:
    """Returns the stop for a table that another loader has.

    That loader may have died, so somebody must look again. All pick the same time, and so share a wake-up.
    """
    return do.Stop("busy", reason=BUSY, until=min(lease.expires, next_minute(now)))


def next_minute(now: datetime) -> datetime:
    return now.replace(second=0, microsecond=0) + timedelta(minutes=1)


def _stop_for_wrong_config(head: Head, seen: Seen, asker: Asker) -> do.Stop | do.Look | None:
    """Stops an asker whose config may not load the table, and leaves the files to one whose config may.

    Such an asker still carries out what no config has a say in: a stored plan, and a person's orders to skip.
    """
    config = asker.config
    if config is None or not asker.opens_batches or head.skips or (head.batch and head.batch.planned):
        return None
    if config.settings.files:
        return held_by_config(head, config)
    if head.batch is None:
        if not isinstance(seen, Front):
            return do.Look()
        if not seen.keys:
            return do.Stop("idle")
    reason = (
        "It has queued files, and is not in this config. Put it back, or give them up with `loader skip`."
    )
    return do.Stop("held", CONFIG_DIFFERS, reason)


def _pause_if_blocked(head: Head, asker: Asker) -> do.Stop | do.Sleep | None:
    """Returns a stop or a sleep if the table must wait, another loader has it, or time is up."""
    now, wait = asker.now, head.wait
    if wait and wait.until > now:
        if asker.holds_lease and wait.until < asker.work_until:
            return do.Sleep(wait.until)
        return do.Stop("waiting", wait.code, wait.reason, wait.until)
    if asker.rival_lease:
        return busy(asker.rival_lease, now)
    if now >= asker.work_until:
        return do.Stop("waiting", reason="the invocation is nearly over", until=now)
    return None


def _for_sealed_batch(
    head: Head, phase: Sealed | Staged | Planned | Restaging, seen: Seen, asker: Asker
) -> do.Action | do.Look:
    """Returns the next step of a batch whose deliveries are fixed, by its phase."""
    batch = head.open_batch
    if not asker.holds_lease or head.wait:
        return do.ChangeHead(LeaseTaken())
    if not isinstance(seen, BatchContents):
        return do.Look()
    is_outdated = head.skips or batch.settings_digest != asker.settings_digest
    if is_outdated and can_give_up(batch, seen.record):
        return do.ChangeHead(BatchAbandoned())
    match phase:
        case Sealed(load_job=job_id) | Restaging(load_job=job_id):
            return do.LoadStaging(job_id, seen.record)
        case Planned(step=step):
            assert seen.plan is not None
            left = steps_of(seen.plan)[step:]
            if left and left[0][0] == WRITE_STEP and batch.joint:
                return _for_joint_write(batch.joint, seen, asker.turn)
            return do.RunStatement(*left[0]) if left else do.CloseBatch(seen.record, seen.plan)
        case Staged() if asker.is_in_group and seen.record.shape:
            if asker.turn is None:
                return do.ChangeHead(BatchAbandoned())
            return asker.turn.action or do.AwaitGroup(seen.record)
        case Staged() if seen.record.awaits_checks:
            return do.CheckBatch(seen.record)
        case Staged():
            return do.MakePlan(seen.record) if seen.record.shape else do.CloseBatch(seen.record, Plan(None))
        case _:
            assert_never(phase)


def _for_joint_write(joint: JointWrite, seen: BatchContents, turn: Turn | None) -> do.Action:
    """Returns the action for a table whose next statement is its group's transaction.

    Only the loader that prepared the transaction may send it. Any other sends a failing statement under the
    same job id. Either that shows how the transaction ended, or the transaction can never run.
    """
    if turn is None or turn.job != joint.job:
        return do.RunStatement(WRITE_STEP, Statement(CANCELLING_SQL))
    if turn.script is None:
        return do.AwaitGroup(seen.record, seen.plan)
    return do.RunStatement(WRITE_STEP, Statement(turn.script))


def _for_inbox(head: Head, front: Front, asker: Asker) -> do.Action:
    """Returns the action for a table with no sealed batch: to open one, to read its files, or to stop."""
    now, batch = asker.now, head.batch
    if not front.keys:
        if batch:
            return do.ChangeHead(BatchAbandoned())
        if ahead := front.ahead:
            reason = f"the queued files of {ahead.table} go first, as a check looks in that table"
            return do.Stop("waiting", REFERENCES, reason, max(ahead.until or now, next_minute(now)))
        if front.paused_by:
            return do.Stop("paused", "paused", f"later files wait behind {front.paused_by.uri}")
        if front.awaits_files:
            return do.Stop("waiting", MISSING_FILES, "a manifest lists files that have not come")
        return do.Stop("idle")

    if head.unindexed_from is not None:
        return do.IndexReceipts(head.unindexed_from)
    fresh = Reading(front.keys[0].id, front.size)
    left = batch.phase if batch and isinstance(batch.phase, Reading) else None
    if left and left.first != fresh.first:
        left = None
    if left and left.size == fresh.size and asker.holds_lease and not head.wait:
        return do.ReadFiles(front, is_too_heavy=left.strikes >= MAX_STRIKES)

    if head.next_batch and head.next_batch > now and not (asker.skips_interval or front.full or batch):
        return do.Stop("waiting", "interval", "it was written less than batch.interval ago", head.next_batch)
    if now - asker.started > asker.work_until - now:
        return do.Stop("waiting", reason="too little of the invocation is left for another batch", until=now)
    if left is None:
        return do.OpenBatch(fresh)
    # A lease that was never released shows that its holder died while reading.
    strikes = left.strikes + (head.lease is not None and not asker.holds_lease)
    if strikes and left.size > 1:
        return do.ChangeHead(BatchHalved(left.size))
    return do.OpenBatch(Reading(fresh.first, fresh.size, strikes))
