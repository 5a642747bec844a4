"""Declares a table's open batch, with its kind and its phase.

A batch goes through Reading, Sealed, Staged and Planned, and is then closed. Until it is planned, nothing can
change the target's rows, so it may be given up. Most batches are a `Load` of deliveries. A "swap" instead
puts the result of an undo, a migration or a rebuild into the table. Its `workspace` is the id of the run of
that command, which has prepared the result in scratch tables.
"""

from datetime import datetime
from random import Random
from typing import Literal, assert_never

from loader.model.frozen import frozen
from loader.model.ids import new_token
from loader.model.values import Job


@frozen
class Reading:
    """The deliveries are being read. Which of them the batch takes is not yet fixed."""

    first: str
    """The id of the first delivery, which `strikes` count against."""
    size: int
    """How many deliveries the batch was opened for."""
    strikes: int = 0
    """Grows when a loader dies or runs out of time while reading. Too many reject that delivery."""
    kind: Literal["reading"] = "reading"


@frozen
class Sealed:
    """The members and their verdicts are fixed, and a load job is to fill the staging table."""

    record: str
    """The key of the batch's `BatchRecord`."""
    load_job: str
    kind: Literal["sealed"] = "sealed"


@frozen
class Staged:
    """The batch's rows, if it has any, are in the staging table."""

    record: str
    kind: Literal["staged"] = "staged"


@frozen
class Planned:
    """The statements are fixed. The one at `step`, and any after it, may have been sent."""

    record: str
    plan: str
    """The key of the batch's `Plan`."""
    step: int = 0
    written: Job | None = None
    """The job that changed the target's rows, once it is known to have succeeded."""
    kind: Literal["planned"] = "planned"


@frozen
class Restaging:
    """The staging table expired after the write, and the remaining statements need it."""

    planned: Planned
    load_job: str
    kind: Literal["restaging"] = "restaging"

    @property
    def record(self) -> str:
        return self.planned.record


Phase = Reading | Sealed | Staged | Planned | Restaging


@frozen
class Load:
    """The batch loads deliveries from the inbox."""

    name: Literal["load"] = "load"


@frozen
class JointWrite:
    """The transaction that holds the writes of several tables of a group. It is sent at most once."""

    group: str
    job: str
    place: int
    """Which of the transaction's statements is this table's write, counting from 0."""
    deliveries: int
    """How many deliveries the transaction commits, in all its tables together."""


@frozen
class GroupLoad:
    """A planned load whose write is part of its group's transaction. If that fails, it is a `Load` again."""

    joint: JointWrite
    name: Literal["group_load"] = "group_load"


@frozen
class GroupSwap:
    """A swap whose write is part of its group's transaction. If that fails, the swap is given up."""

    workspace: str
    joint: JointWrite
    announces: tuple[str, ...] = ()
    """The group's tables that load a correction, if this table is to tell the `notify` topic of it."""
    name: Literal["group_swap"] = "group_swap"


@frozen
class RevocableSwap:
    """The batch ends an undo, a migration or a rebuild. It may be given up until its write has run."""

    workspace: str
    name: Literal["revocable_swap"] = "revocable_swap"


@frozen
class FinalSwap:
    """The batch is a swap that the table cannot go on without, so it is never given up."""

    workspace: str
    name: Literal["final_swap"] = "final_swap"


@frozen
class Emptying:
    """The first release left this batch open, and may have sent its DELETE. Only an upgrade makes one."""

    name: Literal["emptying"] = "emptying"


BatchKind = Load | GroupLoad | GroupSwap | RevocableSwap | FinalSwap | Emptying
WRITE_STEP = "write"
COMPUTING_STEP = "compute"


@frozen
class Batch:
    id: str
    opened: datetime
    settings_digest: str
    """A digest of the settings under which the batch is read."""
    phase: Phase
    attempt: int = 0
    """How many jobs are known to have failed. Each failure gives every step a new job id."""
    jobs: tuple[Job, ...] = ()
    """The jobs that have succeeded."""
    kind: BatchKind = Load()

    @property
    def swap(self) -> str | None:
        """The id of the workspace that the table takes over, if the batch is a swap."""
        match self.kind:
            case GroupSwap(workspace) | RevocableSwap(workspace) | FinalSwap(workspace):
                return workspace
            case Load() | GroupLoad() | Emptying():
                return None
            case _:
                assert_never(self.kind)

    @property
    def is_revocable_swap(self) -> bool:
        """True if this is a swap that may still be given up, once its write is known not to run."""
        if isinstance(self.kind, GroupSwap):
            return self.written is None
        return isinstance(self.kind, RevocableSwap) and self.planned is not None and self.planned.step == 0

    @property
    def has_fixed_plan(self) -> bool:
        """True if a failed statement must be sent again as it is, because no other plan can replace it."""
        match self.kind:
            case Load() | GroupLoad():
                return self.written is not None
            case GroupSwap() | RevocableSwap() | FinalSwap() | Emptying():
                return True
            case _:
                assert_never(self.kind)

    @property
    def joint(self) -> JointWrite | None:
        """The group's transaction that holds this batch's write, or None if the table writes alone."""
        return self.kind.joint if isinstance(self.kind, GroupLoad | GroupSwap) else None

    @property
    def planned(self) -> Planned | None:
        phase = self.phase.planned if isinstance(self.phase, Restaging) else self.phase
        return phase if isinstance(phase, Planned) else None

    @property
    def written(self) -> Job | None:
        """The job that changed the table's rows, or None until it is known to have succeeded."""
        return self.planned.written if self.planned else None

    def job_id(self, step: str, attempt: int | None = None) -> str:
        """Returns the id of a step's job. Every loader gets the same, so BigQuery runs the job only once."""
        if step == WRITE_STEP and self.joint:
            return self.joint.job
        return f"loader_{self.id}_{step}_{self.attempt if attempt is None else attempt}"

    def job_of(self, step: str) -> Job:
        """Returns the job with which a finished step last succeeded."""
        ids = {self.job_id(step, attempt) for attempt in range(self.attempt + 1)}
        return next(job for job in reversed(self.jobs) if job.id in ids)


def new_batch(now: datetime, random: Random, settings_digest: str, phase: Phase | None = None) -> Batch:
    """Returns a batch with a new id. Unless a phase is given, it is `Reading` with no delivery yet."""
    return Batch(f"{now:%Y%m%d%H%M%S}_{new_token(random)}", now, settings_digest, phase or Reading("", 0))
