"""Declares the actions, which are all that `next_action` can tell a drain to do.

A `Step` works on the table's batch, and `loading/steps/` performs it. An `Errand` comes before, between or
after batches, and `loading/errands.py` performs it. The drain does the few others itself.
"""

from datetime import datetime
from typing import Literal

from loader.model.frozen import frozen
from loader.model.values import TableRef
from loader.planning.modes.contract import Plan, Statement
from loader.state.protocol.batches import BatchRecord
from loader.state.protocol.head import Head
from loader.state.protocol.outcomes import Outcome, ResendFound
from loader.state.protocol.phases import JointWrite, Reading
from loader.state.protocol.queue import Front


@frozen
class Stop:
    """Nothing can be done now.

    A table is `busy` while another loader has its lease, and `paused` while `on_reject` keeps files waiting.
    """

    state: Literal["idle", "busy", "waiting", "paused", "held"]
    code: str | None = None
    reason: str | None = None
    until: datetime | None = None


@frozen
class ReadHead:
    """Read the head, as the drain has yet to do so or another loader may have changed it."""


@frozen
class Look:
    """Fetch the sealed batch's record and plan or, if there is no such batch, the front of the inbox."""


@frozen
class Sleep:
    until: datetime


@frozen
class ChangeHead:
    """Apply this outcome to the head. No other work is needed."""

    outcome: Outcome


@frozen
class AwaitGroup:
    """The table cannot go on before its group says how. The fields say how far the table has got."""

    record: BatchRecord | None = None
    """The record of the batch, once its rows are staged."""
    plan: Plan | None = None
    """The plan, once its write is the next statement."""
    resend: ResendFound | None = None
    """The delivery that the table takes by a replay, and so has no batch for."""


# A step works on the table's batch, and gives an outcome that changes the head.


@frozen
class OpenBatch:
    reading: Reading


@frozen
class IndexReceipts:
    """Add the next receipts that an earlier release wrote to the index of uploads."""

    start: str
    """The key of the first receipt to index, or "" to start with the table's first."""


@frozen
class ReadFiles:
    front: Front
    is_too_heavy: bool
    """True if loaders have died or run out of time too often while reading the first delivery."""


@frozen
class LoadStaging:
    job_id: str
    record: BatchRecord


@frozen
class CheckBatch:
    record: BatchRecord
    arriving: tuple[tuple[TableRef, Head, BatchRecord], ...] = ()
    """The staged batches of the group's tables that this table's checks look in."""


@frozen
class TryPlan:
    """Find out which deliveries the plan would take, before any table of the group is changed."""

    record: BatchRecord


@frozen
class MakePlan:
    record: BatchRecord
    joint: JointWrite | None = None


@frozen
class RunStatement:
    step: str
    statement: Statement


@frozen
class CloseBatch:
    record: BatchRecord
    plan: Plan


@frozen
class SettleSkips:
    """Write a receipt for each delivery that the head lists as to be skipped."""


Step = (
    IndexReceipts | OpenBatch | ReadFiles | LoadStaging | CheckBatch | TryPlan | MakePlan | RunStatement
    | CloseBatch | SettleSkips
)  # fmt: skip


# An errand comes before, between or after batches. It needs no lease, and is safe to repeat.


@frozen
class ReviewManifests:
    """Look whether the missing or corrected files of a table's manifests have come."""

    table: TableRef


@frozen
class NameMissingFiles:
    """Find out which files the table's manifests wait for, to say so in the stop."""


@frozen
class ReplaceUploads:
    """Take earlier uploads back, and load the upload that corrects them."""

    resend: ResendFound
    """The correcting upload, and the uploads whose place it takes."""


@frozen
class RecheckHeld:
    """Queue the deliveries that a `references` check held, if the other table has committed since."""


@frozen
class WakeForOtherConfig:
    """Wake the table for an instance that runs another config, as this config may not load its files."""


@frozen
class Wake:
    """Have the table drained again at that time."""

    table: TableRef
    at: datetime


Errand = ReviewManifests | NameMissingFiles | ReplaceUploads | RecheckHeld | WakeForOtherConfig | Wake
Action = Stop | AwaitGroup | ReadHead | Sleep | ChangeHead | Step | Errand
