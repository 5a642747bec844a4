"""Gives the checks a dataset and a folder of the state bucket to write in."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import BinaryIO

from loader.app.invocation import Invocation
from loader.loading.jobs import JobFailed, JobRunner
from loader.model.errors import ServiceError
from loader.model.frozen import frozen
from loader.model.ids import new_token
from loader.model.ports import Admin, Deadline, Store, Stored
from loader.model.values import Field, Job, Partitioning, TableRef, TableSpec
from loader.reports.status.catalog import Catalog
from loader.runtime.timing import TimeBudget

_LONGEST_JOB = timedelta(minutes=5)


@frozen
class Subfolder:
    """Presents one folder of a store as a store of its own."""

    store: Store
    root: str

    def get(self, key: str) -> Stored | None:
        return self.store.get(self.root + key)

    def put(self, key: str, data: bytes, *, replacing: str | None) -> str:
        return self.store.put(self.root + key, data, replacing=replacing)

    def creating(self, objects: Mapping[str, bytes]) -> AbstractContextManager[None]:
        return self.store.creating({self.root + key: data for key, data in objects.items()})

    def delete(self, key: str) -> None:
        self.store.delete(self.root + key)

    def read(self, key: str, start: int, size: int) -> bytes:
        return self.store.read(self.root + key, start, size)

    def keys(self, prefix: str, start: str = "") -> Iterator[str]:
        return (key.removeprefix(self.root) for key in self.store.keys(self.root + prefix, self.root + start))

    def versions(self, prefix: str) -> dict[str, str]:
        return {
            key.removeprefix(self.root): it for key, it in self.store.versions(self.root + prefix).items()
        }

    def folders(self, prefix: str) -> list[str]:
        return self.store.folders(self.root + prefix)

    def writer(self, key: str) -> AbstractContextManager[BinaryIO]:
        return self.store.writer(self.root + key)

    def uri(self, key: str) -> str:
        return self.store.uri(self.root + key)


@dataclass
class TrialGround:
    invocation: Invocation
    admin: Admin
    name: str
    dataset: str
    made_dataset: bool = False
    tables: set[TableRef] = field(default_factory=set)
    """The tables to drop afterwards, unless their whole dataset is deleted."""

    @property
    def root(self) -> str:
        # Under staged/, what an interrupted check leaves will expire.
        return f"staged/{self.name}/"

    @property
    def store(self) -> Store:
        return Subfolder(self.invocation.state.store, self.root)

    @cached_property
    def configured_tables(self) -> list[TableRef]:
        invocation = self.invocation
        try:
            known = Catalog(invocation.config, invocation.router, invocation.state).all()
        except ServiceError:  # The state bucket's own findings say why.
            return list(invocation.router.literal_tables())
        return [it for it in known if invocation.router.settings_of(it)]

    def ref(self, label: str) -> TableRef:
        ref = TableRef(self.dataset, f"{self.name}_{label}")
        self.tables.add(ref)
        return ref

    def new_table(self, label: str, *fields: Field, partitioning: Partitioning | None = None) -> TableRef:
        spec = TableSpec(self.ref(label), fields, partitioning)
        self.invocation.retrier.call(lambda: self.invocation.ports.warehouse.create_table(spec))
        return spec.ref

    def job_id(self) -> str:
        return f"{self.name}_{new_token(self.invocation.random)}"

    def run(self, sql: str, *, job_id: str | None = None, max_bytes_billed: int | None = None) -> Job:
        name, warehouse = job_id or self.job_id(), self.invocation.ports.warehouse
        return self.run_job(name, lambda: warehouse.start_query(name, sql, max_bytes_billed=max_bytes_billed))

    def run_job(self, job_id: str, start: Callable[[], None]) -> Job:
        """Raises ServiceError whether the call or the job fails."""
        clock = self.invocation.time.deadline.clock
        time = TimeBudget(clock.now(), Deadline(clock, clock.now() + _LONGEST_JOB))
        jobs = JobRunner(self.invocation.ports.warehouse, time.sleep)
        try:
            return self.invocation.retrier.call(lambda: jobs.run(job_id, start))
        except JobFailed as failed:
            raise ServiceError(failed.failure.reason, failed.failure.message) from failed

    def rows(self, sql: str) -> list[tuple[object, ...]]:
        return [tuple(row.values()) for row in self.invocation.ports.warehouse.rows(self.run(sql).id)]
