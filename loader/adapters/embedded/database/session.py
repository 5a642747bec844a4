"""Holds the open DuckDB file with its catalog and job log, and runs each job once, in a transaction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from loader.adapters.embedded.database import file_format
from loader.adapters.embedded.database.catalog import DatabaseCatalog
from loader.adapters.embedded.database.engine import Engine
from loader.adapters.embedded.database.jobs import JobLog, JobOutput, RecentJobs
from loader.model.errors import ServiceError
from loader.model.ports import Clock
from loader.model.values import Job


class DatabaseSession:
    """The open file, for one turn: the time during which this process has it and no other may.

    That is why the catalog can be cached.
    """

    def __init__(self, path: Path, project: str | None, clock: Clock, recent_jobs: RecentJobs) -> None:
        self.engine = Engine.for_file(path)
        try:
            file_format.attach(self.engine, path)
        except BaseException:
            self.engine.release()
            raise
        self.catalog = DatabaseCatalog(self.engine, project, clock.now)
        self.jobs = JobLog(self.engine, recent_jobs)

    @contextmanager
    def transaction(self, *, keep: bool = True) -> Iterator[None]:
        """Commits the block, unless it fails. Without `keep` it is always rolled back, as for a dry run."""
        committed = False
        try:
            self.engine.execute("BEGIN")
            yield
            if keep:
                self.engine.execute("COMMIT")
                committed = True
        finally:
            if not committed:
                self.engine.roll_back()
                self.catalog.forget()

    def drop_expired_tables(self) -> None:
        if expired := self.catalog.expired():
            with self.transaction():
                for ref in expired:
                    self.catalog.drop(ref)

    def run_job(self, job_id: str, work: Callable[[], JobOutput]) -> None:
        """Runs a job once. Its id is recorded in the same transaction, so a crash leaves both or neither."""
        if self.jobs.find(job_id):
            return
        try:
            with self.transaction():
                outcome = work()
                job = Job(job_id, True, counts=outcome.counts, statements=outcome.statements)
                if not outcome.only_reads:
                    self.jobs.store(job)
        except ServiceError as error:
            # After a disk error the commit may or may not have happened. Sending the id again finds out.
            if error.failure.reason in ("backendError", "accessDenied"):
                raise
            job, outcome = Job(job_id, done=True, failure=error.failure), JobOutput()
            self.jobs.store(job)
        self.jobs.remember(job, outcome.result)
