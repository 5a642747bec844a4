"""Declares the outcomes, which are the only things that can change a table's head.

A step returns one to say what it did, and `advance.py` makes the next head from it. A field called `record`
or `plan` is the key of a stored object. The unions at the end say when each outcome is written, and what
becomes of the lease.
"""

from collections.abc import Mapping
from datetime import datetime

from loader.model.frozen import frozen
from loader.model.values import Job, SourceFile
from loader.planning.ledger.state import Ledger
from loader.state.protocol.batches import Member
from loader.state.protocol.deliveries import Entry
from loader.state.protocol.head import Commit, FailureStreak, Hold, Memory, Skip, Split, Wait
from loader.state.protocol.phases import Batch, JointWrite

# A batch that goes well


@frozen
class BatchOpened:
    batch: Batch


@frozen
class BatchSealed:
    """The files have been read, and the record fixes the batch's deliveries and their verdicts."""

    record: str
    has_rows_to_load: bool
    inferred: Mapping[str, str]
    """The columns whose types came from files, and not from the config or the table."""
    filled_by_others: datetime | None = None
    """When the table was last changed before the loader came to it, if it had rows."""


@frozen
class StagingLoaded:
    pass


@frozen
class RowsCounted:
    """A load job has read the user's file itself, and a new record holds the number of its rows."""

    record: str


@frozen
class BatchChecked:
    record: str
    """A new record, with the verdicts of the checks."""
    volumes: tuple[int, ...] | None
    """The row counts that `volume` checks compared the deliveries with."""


@frozen
class BatchStopped:
    """The checks left nothing to load. Receipts come next, so the verdicts must be in the head first."""

    record: str
    volumes: tuple[int, ...] | None


@frozen
class PlanStored:
    plan: str
    definition: Mapping[str, str]
    """The settings by which the plan makes rows. The head keeps them, to notice a changed config."""
    record: str | None = None
    """A new record, if the plan is for only the first of the deliveries."""
    joint: JointWrite | None = None
    """The group's transaction that is to hold the plan's write, if the table does not write alone."""


@frozen
class BatchCut:
    record: str
    """The record with only those deliveries that the table's plan and the rest of its group take."""


@frozen
class JobsSucceeded:
    jobs: tuple[Job, ...]


@frozen
class StatementDone:
    write: Job | None
    """The statement's job, if it is the one that changes the target's rows."""


@frozen
class BatchClosed:
    commit: Commit | None
    """The commit, or None if the batch loaded no delivery."""
    mode_memory: Mapping[str, str]
    """The few values that the table's mode hands on to its next batch."""
    next_batch: datetime | None
    """The earliest time for the next batch, by `batch.interval`, or None for at once."""
    next_size: int | None
    """The most deliveries for the next batch, or None for the usual limit."""
    superseded: tuple[Skip, ...]
    """The held or rejected uploads to skip, as a later upload of their name has now been loaded."""
    volumes: tuple[int, ...] | None = None
    """The row counts of the last deliveries, for `volume` checks to compare new ones with."""
    sizes: tuple[int, ...] = ()
    """How many deliveries each of the next batches may take. It is empty if the head's limits stay."""
    habits: Mapping[str, str] | None = None
    """How the table's files spell things, such as dates, or None if the batch taught nothing new."""
    ledger: Ledger | None = None
    """The ledger's new state, or None if it stays as it is."""


@frozen
class ReceiptsIndexed:
    next_start: str | None
    """The key of the first receipt that is left, or None if all are indexed."""


@frozen
class SkipsSettled:
    pass


# Undo, migrate and rebuild


@frozen
class ResendFound:
    """The batch is given up, because its first delivery is to take the place of earlier uploads."""

    entry: Entry
    replaces: tuple[SourceFile, ...]
    """The uploads to take back. It is empty if the delivery needs a replay but replaces nothing."""
    if_harmless: bool = False
    """If true, the delivery loads only if adding it gives the same table as replacing those would."""
    checked: Member | None = None
    """The delivery as its table's checks left it, if a group has had it staged first."""

    @classmethod
    def of(cls, member: Member, *, is_checked: bool = False) -> "ResendFound":
        return cls(member.entry, member.replaces or (), member.if_harmless, member if is_checked else None)


@frozen
class ShadowStarted:
    """Gives a new shadow's head its first `Memory`: what it is to know before its first batch."""

    memory: Memory


@frozen
class SwapOpened:
    """A swap has become the open batch. That lifts any hold, as the table is about to change."""

    batch: Batch
    wait: Wait | None


@frozen
class SwapFailed:
    """The swap was given up, and the table goes on as it was."""

    reason: str


@frozen
class SwapClosed:
    """The table has taken over the result of an undo, an erasure, a migration or a rebuild."""

    epoch: int
    memory: Memory
    rebuilt: datetime | None
    """When the rebuild was ordered, or None if the swap is no rebuild."""
    commit: Commit
    superseded: tuple[Skip, ...]


@frozen
class HeadTouched:
    """Nothing changes, but any write of the head that was prepared before this one fails."""


# Giving a batch up, which leaves its deliveries in the inbox


@frozen
class BatchAbandoned:
    pass


@frozen
class NothingToRead:
    """Every delivery that the batch was opened for has a receipt already."""


@frozen
class BatchHalved:
    """A batch of `size` deliveries failed. They are tried again in two halves, to find the one at fault."""

    size: int


# Failures


@frozen
class ReadingTimedOut:
    progressed: bool
    """True if the next drain will find some of the work done."""


@frozen
class AttemptFailed:
    keeps_plan: bool
    """True if the same statement is sent again under a new job id. Otherwise the plan is made afresh."""


@frozen
class StagingExpired:
    pass


@frozen
class DeliveryRefused:
    record: str
    """A record with nothing to load, in which the delivery at fault has its verdict."""
    split: Split


@frozen
class ShortWait:
    """The drain sleeps through this wait, and keeps the lease."""

    wait: Wait
    streak: FailureStreak


@frozen
class LongWait:
    """The drain ends, and a wake-up goes on with the table after this wait."""

    wait: Wait
    streak: FailureStreak


@frozen
class WindowAwaited:
    """The table has newly streamed rows, which BigQuery cannot update yet. The batch is planned later."""

    wait: Wait


@frozen
class HoldPlaced:
    hold: Hold
    abandons_batch: bool


# The lease alone


@frozen
class LeaseTaken:
    pass


@frozen
class LeaseReleased:
    pass


@frozen
class WentIdle:
    """Nothing is left to load, so past failures are forgotten."""


# Orders. Each also lifts a hold or a wait.


@frozen
class GoOnOrdered:
    """The table is to try again now, as when a person runs `loader retry`."""


@frozen
class SkipOrdered:
    skip: Skip


TakesLease = (
    BatchOpened | BatchSealed | RowsCounted | BatchStopped | PlanStored | ReceiptsIndexed | DeliveryRefused
    | ShortWait | LeaseTaken
)  # fmt: skip
"""These are written at once. The same write takes or renews the lease, and ends any wait."""
ReleasesLease = (
    BatchClosed | SkipsSettled | ResendFound | SwapOpened | SwapFailed | SwapClosed | BatchAbandoned
    | NothingToRead | BatchHalved | ReadingTimedOut | LongWait | WindowAwaited | HoldPlaced | LeaseReleased
    | WentIdle
)  # fmt: skip
"""These are written at once. The same write gives the lease up."""
Unwritten = (
    StagingLoaded | BatchChecked | BatchCut | JobsSucceeded | StatementDone | AttemptFailed | StagingExpired
)
"""A job that anyone can ask about again proves each of these, so they wait for the next write."""
Ordered = GoOnOrdered | SkipOrdered
"""These are requests such as `retry` and `skip`. They are written at once, whoever holds the lease."""
BesideLease = ShadowStarted | HeadTouched
"""These are written at once, and leave the lease as it is."""
Outcome = TakesLease | ReleasesLease | Unwritten | Ordered | BesideLease
