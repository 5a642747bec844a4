"""Gives `loader check --cloud` tables and a folder of its own to write in, and a way to run SQL."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property, partial

from loader.app.invocation import Invocation
from loader.cli.subfolder import Subfolder
from loader.loading.jobs import Arguments, JobRunner, outside_drain
from loader.model.errors import ServiceError
from loader.model.ids import new_token
from loader.model.ports import Admin, Deadline, Result, Store, Warehouse
from loader.model.values import Field, Job, Partitioning, TableRef, TableSpec
from loader.reports.status.catalog import Catalog
from loader.runtime.timing import TimeBudget

_LONGEST_JOB = timedelta(minutes=5)


@dataclass
class ScratchArea:
    """The places where one run of the check may write. Its tables, jobs and folder are named after `name`."""

    invocation: Invocation
    admin: Admin
    name: str
    dataset: str
    made_dataset: bool = False
    tables: set[TableRef] = field(default_factory=set)
    """The tables to drop afterwards, unless their whole dataset is deleted."""

    @property
    def root(self) -> str:
        # The bucket deletes old objects under staged/, so an interrupted check leaves nothing for good.
        return f"staged/{self.name}/"

    @property
    def store(self) -> Store:
        return Subfolder(self.invocation.state.store, self.root)

    @property
    def warehouse(self) -> Warehouse:
        return self.invocation.ports.warehouse

    def retried(self, call: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Makes a call, and repeats it through a few seconds of errors such as a rate limit."""
        return self.invocation.retrier.call(lambda: call(*arguments))

    @cached_property
    def configured_tables(self) -> list[TableRef]:
        invocation = self.invocation
        try:
            known = Catalog(invocation.config, invocation.router, invocation.state).all()
        except ServiceError:  # The trials of the state bucket report this error.
            return list(invocation.router.literal_tables())
        return [it for it in known if invocation.router.settings_of(it)]

    def ref(self, label: str) -> TableRef:
        """Returns a name for a scratch table, and lists it for the cleanup. The table is not made."""
        ref = TableRef(self.dataset, f"{self.name}_{label}")
        self.tables.add(ref)
        return ref

    def new_table(self, label: str, *fields: Field, partitioning: Partitioning | None = None) -> TableRef:
        spec = TableSpec(self.ref(label), fields, partitioning)
        self.retried(self.warehouse.create_table, spec)
        return spec.ref

    def job_id(self) -> str:
        return f"{self.name}_{new_token(self.invocation.random)}"

    def run(self, sql: str, *, job_id: str | None = None, max_bytes_billed: int | None = None) -> Job:
        name = job_id or self.job_id()
        start = partial(self.warehouse.start_query, name, sql, max_bytes_billed=max_bytes_billed)
        return self.run_job(name, start)

    def run_job(self, job_id: str, start: Callable[[], None]) -> Job:
        """Starts a job and waits for it. Raises ServiceError whether the call or the job fails."""
        clock = self.invocation.time.deadline.clock
        time = TimeBudget(clock.now(), Deadline(clock, clock.now() + _LONGEST_JOB))
        jobs = JobRunner(self.warehouse, time.sleep)
        return outside_drain(lambda: self.retried(jobs.run, job_id, start))

    def rows(self, sql: str) -> list[tuple[object, ...]]:
        return [tuple(row.values()) for row in self.warehouse.rows(self.run(sql).id)]
