"""Records each job that has ended, so that sending its id again has no effect.

Results and errors quote rows, which `loader erase` could not find here. So they stay in the memory of the
process that ran the job, and the file gets only what keeps a change from being made twice.
"""

from dataclasses import field, replace

from pydantic import TypeAdapter

from loader.adapters.embedded.database.engine import Engine
from loader.adapters.embedded.database.results import SelectedRows
from loader.adapters.embedded.translation.quoting import LOADER_SCHEMA, text
from loader.model.frozen import frozen
from loader.model.service_failures import Kind, kind_of
from loader.model.sql.statements import CANCELLED
from loader.model.values import Counts, Failure, Job

_JOB = TypeAdapter(Job)
_MOST_REMEMBERED = 256
# Whoever finds this failure runs the statement again under a new id, and so learns the real cause.
_FORGOTTEN_CAUSE = Failure("backendError", "The job failed in another process, and changed nothing")

RecentJobs = dict[str, tuple[Job, SelectedRows | None]]
"""The last jobs of this process by their ids, oldest first, each with its result."""


@frozen
class JobOutput:
    counts: Counts = field(default_factory=Counts)
    result: SelectedRows | None = None
    statements: tuple[Job, ...] = ()
    """One job for each statement, with its own counts, if the script was a transaction."""
    only_reads: bool = False
    """True if the job changed nothing, so another process may run it again."""


class JobLog:
    def __init__(self, engine: Engine, recent: RecentJobs) -> None:
        self._engine, self.recent = engine, recent

    def find(self, job_id: str) -> Job | None:
        if job_id in self.recent:
            return self.recent[job_id][0]
        found = self._engine.execute(f"SELECT outcome FROM {LOADER_SCHEMA}.jobs WHERE id = {text(job_id)}")
        return _JOB.validate_json(found[0][0]) if found else None

    def store(self, job: Job) -> None:
        """Records the job in the file, for all processes, without any message that may quote a value."""
        self._engine.execute(
            f"INSERT INTO {LOADER_SCHEMA}.jobs VALUES ({text(job.id)}, {_as_redacted_literal(job)}, NULL)"
        )

    def remember(self, job: Job, result: SelectedRows | None) -> None:
        """Keeps the whole job and its result in this process's memory, in place of the oldest if need be."""
        self.recent[job.id] = job, result
        if len(self.recent) > _MOST_REMEMBERED:
            del self.recent[next(iter(self.recent))]


def remove_stored_values(engine: Engine) -> None:
    """Removes the results and messages that an earlier release stored. A forgotten look-up runs again."""
    engine.execute(f"DELETE FROM {LOADER_SCHEMA}.jobs WHERE result IS NOT NULL AND contains(id, '_lookup')")
    # A write that ends in a check has a result too. Its job must stay, or it would be applied again.
    engine.execute(f"UPDATE {LOADER_SCHEMA}.jobs SET result = NULL WHERE result IS NOT NULL")
    failed = f"""SELECT outcome FROM {LOADER_SCHEMA}.jobs WHERE contains(outcome, '"failure":{{')"""
    for (outcome,) in engine.execute(failed):
        job = _JOB.validate_json(outcome)
        engine.execute(
            f"UPDATE {LOADER_SCHEMA}.jobs SET outcome = {_as_redacted_literal(job)} WHERE id = {text(job.id)}"
        )


def _as_redacted_literal(job: Job) -> str:
    """Returns the job as an SQL literal, without a failure's message if that may quote a value."""
    failure = job.failure
    if failure and kind_of(failure) in (Kind.DATA, Kind.CHECK) and CANCELLED not in failure.message:
        job = replace(job, failure=_FORGOTTEN_CAUSE)
    return text(_JOB.dump_json(job).decode())
