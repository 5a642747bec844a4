"""Makes the next head from the last one and an outcome. No other code changes a head."""

from dataclasses import replace
from typing import assert_never

from loader.model.service_failures import Kind
from loader.state.protocol import outcomes as did
from loader.state.protocol.head import Head, Lease, Split
from loader.state.protocol.phases import Batch, GroupLoad, Load, Planned, Reading, Restaging, Sealed, Staged

_TIMEOUT_STRIKES = 2  # A crash may be another table's doing, so it counts once. A timeout is this batch's.


def advance(head: Head, outcome: did.Outcome, lease: Lease | None) -> Head:
    """Returns the next head. `lease` is the one that the writer gets if the outcome takes the lease."""
    if isinstance(outcome, did.TakesLease):
        head = replace(head, lease=lease, wait=None)
    elif isinstance(outcome, did.ReleasesLease):
        head = replace(head, lease=None)
    elif isinstance(outcome, did.Ordered):
        # A request such as `retry` clears all that would keep the table waiting.
        head = replace(
            head, hold=None, wait=None, streak=None, next_batch=None, split=Split(head.split.sizes)
        )
    return _changed_head(head, outcome)


def _changed_head(head: Head, outcome: did.Outcome) -> Head:
    """Applies the outcome. A case that does not return goes on to change the open batch too."""
    later_sizes = head.split.sizes[1:]
    match outcome:
        case did.LeaseTaken() | did.LeaseReleased() | did.GoOnOrdered() | did.HeadTouched():
            return head
        case did.WentIdle():
            return replace(head, wait=None, streak=None, split=replace(head.split, sizes=()))
        case did.SkipOrdered(skip):
            return replace(head, skips=(*head.skips, skip))
        case did.SkipsSettled():
            return replace(head, skips=())
        case did.ShadowStarted(memory):
            return replace(head, memory=memory)
        case did.SwapOpened(batch, wait):
            streak = head.streak if batch.joint else None  # Each try of a group's swap is a new batch.
            return replace(head, batch=batch, wait=wait, hold=None, streak=streak, skips=())
        case did.SwapClosed(epoch, memory, rebuilt, commit, superseded):
            # A swap starts from an empty head, and keeps only what still applies. Skips belong to one epoch.
            kept = Head(
                window_waited=head.window_waited,
                skips=(*head.skips, *superseded) if epoch == head.epoch else (),
                # An unfinished indexing of receipts starts over, which "" stands for. An earlier release may
                # have opened the swap, and written the receipts of its new epoch.
                unindexed_from=None if head.unindexed_from is None else "",
            )
            if epoch == head.epoch and memory.definition.get("mode") != head.memory.definition.get("mode"):
                kept = replace(kept, unindexed_from="")  # Only some modes index their files by their bytes.
            swapped = replace(kept, epoch=epoch, memory=memory, rebuilt=rebuilt or head.rebuilt)
            return replace(swapped, last_commit=commit, last_swap=head.open_batch.swap)
        case did.BatchOpened(batch):
            return replace(head, batch=batch)
        case did.BatchClosed():
            return _closed(head, outcome)
        case did.ReceiptsIndexed(next_start):
            return replace(head, unindexed_from=next_start)
        case did.BatchAbandoned() | did.ResendFound() | did.SwapFailed():
            return _without_batch(head)
        case did.NothingToRead():
            return replace(_without_batch(head), split=replace(head.split, sizes=later_sizes), next_size=None)
        case did.BatchHalved(size):
            # The failed batch's deliveries are tried again as two batches, to find the one at fault.
            split = replace(head.split, sizes=(size - size // 2, size // 2, *later_sizes))
            return replace(_without_batch(head), split=split, next_batch=None)
        case did.ShortWait(wait, streak) | did.LongWait(wait, streak):
            waited = wait.until if wait.code == Kind.BUFFER else head.window_waited
            return replace(head, wait=wait, streak=streak, window_waited=waited)
        case did.HoldPlaced(hold, abandons_batch):
            return replace(head, hold=hold, wait=None, batch=None if abandons_batch else head.batch)
        case did.BatchSealed(inferred=inferred, filled_by_others=filled):
            # Stored before the schema changes, or after a crash an inferred column would seem declared.
            head = replace(head, memory=replace(head.memory, inferred=inferred, filled_by_others=filled))
        case did.BatchChecked(volumes=volumes) | did.BatchStopped(volumes=volumes):
            head = replace(head, memory=replace(head.memory, volumes=volumes))
        case did.PlanStored(definition=definition):
            head = replace(head, memory=replace(head.memory, definition=definition))
        case did.WindowAwaited(wait):
            head = replace(head, wait=wait, window_waited=wait.until)
        case did.DeliveryRefused(split=split):
            head = replace(head, split=split)
        case did.JobsSucceeded() | did.ReadingTimedOut() | did.StagingLoaded() | did.RowsCounted():
            pass
        case did.BatchCut() | did.StatementDone() | did.StagingExpired() | did.AttemptFailed():
            pass
        case _:
            assert_never(outcome)
    return replace(head, batch=_changed_batch(head.open_batch, outcome))


def _changed_batch(batch: Batch, outcome: did.Outcome) -> Batch:
    match batch.phase, outcome:
        case _, did.JobsSucceeded(jobs):
            known = {job.id for job in batch.jobs}
            return replace(batch, jobs=(*batch.jobs, *(job for job in jobs if job.id not in known)))
        case Reading() as reading, did.ReadingTimedOut(progressed):
            strikes = 0 if progressed else reading.strikes + _TIMEOUT_STRIKES
            return replace(batch, phase=replace(reading, strikes=strikes))
        case Reading(), did.BatchSealed(record, has_rows):
            phase = Sealed(record, batch.job_id("load")) if has_rows else Staged(record)
            return replace(batch, phase=phase)
        case (Sealed(record), did.StagingLoaded()) | (Sealed(), did.RowsCounted(record)):
            return replace(batch, phase=Staged(record))
        case Restaging(planned), did.StagingLoaded() | did.RowsCounted():
            return replace(batch, phase=planned)
        case Sealed() | Staged(), did.DeliveryRefused(record):
            return replace(batch, phase=Staged(record))
        case Staged(), did.BatchChecked(record) | did.BatchStopped(record) | did.BatchCut(record):
            return replace(batch, phase=Staged(record))
        case Staged(record), did.PlanStored(plan, record=shorter, joint=joint):
            kind = GroupLoad(joint) if joint else batch.kind
            return replace(batch, phase=Planned(shorter or record, plan), kind=kind)
        case Planned(record, plan, step, written), did.StatementDone(write):
            return replace(batch, phase=Planned(record, plan, step + 1, write or written))
        case Staged(record), did.StagingExpired():
            return replace(batch, phase=Sealed(record, batch.job_id("load")))
        case Planned() as planned, did.StagingExpired():
            return replace(batch, phase=Restaging(planned, batch.job_id("load")))
        case Staged(), did.WindowAwaited():
            # The new attempt keeps the look-ups from being answered with what was found before the wait.
            return replace(batch, attempt=batch.attempt + 1)
        case _, did.AttemptFailed(keeps_plan):
            return _next_attempt(replace(batch, attempt=batch.attempt + 1), keeps_plan)
    raise AssertionError(f"{outcome} cannot follow {batch.phase}")


def _next_attempt(batch: Batch, keeps_plan: bool) -> Batch:
    """Readies a batch whose job has failed: a load gets a new job id, and a plan may be made afresh."""
    match batch.phase:
        case Sealed() | Restaging() as loading:
            return replace(batch, phase=replace(loading, load_job=batch.job_id("load")))
        case Planned(record) if not keeps_plan:
            return replace(batch, phase=Staged(record), kind=Load())
    return batch


def _without_batch(head: Head) -> Head:
    return replace(head, batch=None, wait=None)


def _closed(head: Head, closed: did.BatchClosed) -> Head:
    head = replace(
        _without_batch(head),
        streak=None,
        split=replace(head.split, sizes=closed.sizes or head.split.sizes[1:]),
        skips=(*head.skips, *closed.superseded),
        next_size=closed.next_size,
    )
    if closed.commit is None:
        return head
    memory = head.memory if closed.habits is None else replace(head.memory, habits=closed.habits)
    return replace(
        head,
        # A delivery has loaded, which ends the run of deliveries that failed alike.
        split=Split(head.split.sizes),
        next_batch=closed.next_batch,
        memory=replace(
            memory,
            loaded=True,
            mode=closed.mode_memory,
            ledger=closed.ledger or head.memory.ledger,
            volumes=closed.volumes,
        ),
        last_commit=closed.commit,
    )
