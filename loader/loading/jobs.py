"""Sends jobs under ids that are fixed beforehand, so that sending one again finds out how it ended."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeVarTuple

from loader.model.errors import ServiceError
from loader.model.ids import digest
from loader.model.ports import Result, Warehouse
from loader.model.service_failures import CHANGED_MEANWHILE, Kind, kind_of
from loader.model.sql.statements import CANCELLED, CANCELLING_SQL
from loader.model.sql.variables import Variables, masked
from loader.model.values import Failure, Job, Row
from loader.runtime.retrying import LONGEST_POLL_SECONDS, poll_job
from loader.state.protocol.phases import Batch

Arguments = TypeVarTuple("Arguments")
_KIND_OF_ERROR = re.compile(r"division by zero|Bad \w+ value|\w+ overflow|Invalid (date|timestamp|NUMERIC)")
_VALUE_FREE = re.compile(
    r"^(Query error: )?(UPDATE/MERGE must match at most one|Required field \S+ cannot be null"
    rf"|Resources exceeded|No matching signature|{CHANGED_MEANWHILE})"
)


class JobFailed(Exception):
    """A job is DONE with an error. Nothing else proves that a job has changed nothing and never will."""

    def __init__(self, job_id: str, failure: Failure, sql: str | None) -> None:
        super().__init__(failure.message)
        self.job_id, self.failure, self.sql = job_id, failure, sql


@dataclass
class JobRunner:
    warehouse: Warehouse
    pause: Callable[[float], None]
    """Sleeps for that many seconds between two looks at a job."""
    max_bytes_billed: int | None = None
    hides_values: Callable[[], bool] = lambda: False
    """Says whether an error's message must not quote a value, which may be a private column's."""
    variables: Variables = ()
    """The config's variables, whose values may be secret, and so are masked in errors."""
    succeeded: list[Job] = field(default_factory=list)
    """The jobs that succeeded. After each step the drain moves them to the batch, for its receipts."""

    def run(
        self, job_id: str, start: Callable[[], None], sql: str | None = None, place: int | None = None
    ) -> Job:
        """Calls `start` to send the job, waits for it, and returns it or raises `JobFailed`.

        If a job with this id exists already, that job's result is returned. `sql` is only passed on in
        `JobFailed`, so that recovery can try it in a dry run. If the job is a group's transaction, `place` is
        the index of this table's statement, whose counts are returned in place of the whole job's.
        """
        job = self._send_and_wait(job_id, start)
        if is_cancelled(job):
            # Another loader cancelled this job on purpose, so it is simply tried again.
            raise JobFailed(job.id, Failure("backendError", CANCELLED), sql)
        if job.failure and kind_of(job.failure) is Kind.CHECK:
            raise JobFailed(job.id, job.failure, sql)
        if job.failure:
            # A change of the schema reads no row.
            may_quote = kind_of(job.failure) is Kind.DATA and not (sql or "").startswith("ALTER TABLE")
            failure = _without_value(job.failure) if may_quote and self.hides_values() else job.failure
            raise JobFailed(job.id, replace(failure, message=masked(failure.message, self.variables)), sql)
        job = replace(job if place is None else job.statements[place], id=job.id, statements=())
        self.succeeded.append(job)
        return job

    def query(self, job_id: str, sql: str, place: int | None = None) -> Job:
        def start() -> None:
            self.warehouse.start_query(job_id, sql, max_bytes_billed=self.max_bytes_billed)

        return self.run(job_id, start, None if sql == CANCELLING_SQL else sql, place)

    def unplanned_query(self, batch: Batch, step: str, sql: str) -> Job:
        """Runs a statement that changes no row of the target, and so is in no stored plan.

        The job's id is made from the batch, the label `step` and the SQL. Planning again after a crash may
        ask something else, and must not get the old answer.
        """
        return self.query(batch.job_id(f"{step}{digest(sql, length=12)}"), sql)

    def look_up(self, batch: Batch, sql: str) -> list[Row]:
        """Runs a query for the batch, and returns its rows."""
        job = self.unplanned_query(batch, "lookup", sql)
        try:
            return self.warehouse.rows(job.id)
        except ServiceError as error:
            # A result lasts a day, and only the account that ran the job may read it.
            if error.failure.reason not in ("notFound", "accessDenied"):
                raise
            unreadable = Failure("backendError", "The look-up's result cannot be read")
            raise JobFailed(job.id, unreadable, sql) from error

    def optional_look_up(self, batch: Batch, sql: str) -> list[Row]:
        """Like `look_up`, but a failed job gives no rows. It is for answers that only improve a message."""
        try:
            return self.look_up(batch, sql)
        except JobFailed:
            return []

    def cancel(self, job_id: str) -> Job:
        """Makes sure that a job which may have been sent cannot start later, and returns how its id ended.

        It sends a failing statement under the same id, and BigQuery runs only the first job of an id.
        `is_cancelled` tells whether the result is that statement's or the real job's.
        """

        def start() -> None:
            self.warehouse.start_query(job_id, CANCELLING_SQL)

        start()
        return self._wait_for(job_id, start)

    def _send_and_wait(self, job_id: str, start: Callable[[], None]) -> Job:
        try:
            start()
        except ServiceError as refusal:
            if kind_of(refusal.failure) in (Kind.RETRY, Kind.QUOTA):
                raise
            # A refused request proves nothing about an earlier one with the same id.
            with suppress(ServiceError):
                job = self.cancel(job_id)
                return replace(job, failure=refusal.failure) if is_cancelled(job) else job
            raise
        return self._wait_for(job_id, start)

    def _wait_for(self, job_id: str, start: Callable[[], None]) -> Job:
        job: Job | None = None

        def look() -> Job | None:
            nonlocal job
            job = self.warehouse.job(job_id)
            return job

        def wait(seconds: float) -> None:
            self.pause(seconds)
            if job is None and seconds == LONGEST_POLL_SECONDS:  # The request may never have arrived.
                start()

        return poll_job(look, wait)


def outside_drain(call: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """Makes a call, and turns a `JobFailed` into a `ServiceError`, for jobs that no drain recovers."""
    try:
        return call(*arguments)
    except JobFailed as failed:
        raise ServiceError(failed.failure.reason, failed.failure.message) from failed


def is_cancelled(job: Job) -> bool:
    return job.failure is not None and CANCELLED in job.failure.message


def _without_value(failure: Failure) -> Failure:
    """Removes the value that an error quotes, as nothing says which column it came from."""
    if _VALUE_FREE.search(failure.message):
        return failure
    kind = _KIND_OF_ERROR.match(failure.message)
    cause = kind[0] if kind else "The statement failed on a value"
    return replace(
        failure, message=f"{cause}. Only the job shows the value, as it may be an excluded column's"
    )
