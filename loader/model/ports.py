"""Declares what the loader needs from the world. `adapters/gcp/` and `adapters/embedded/` each provide it.

Every method is safe to call from several threads. It makes one try, as the caller owns all retries, so that
they follow one clock and one deadline. Only streams and listings retry inside, as nobody else could resume
them.

A failure is a `ServiceError` with a reason from BigQuery's list. A lost connection, a timeout, a 5xx or a
full disk is `backendError`, a 429 is `rateLimitExceeded`, and a missing permission is `accessDenied`.
"""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import BinaryIO, Protocol, TypeVar

from loader.model.errors import OutOfTime
from loader.model.frozen import frozen
from loader.model.values import (
    Field,
    FileLoad,
    Job,
    Row,
    SourceFile,
    TableExtras,
    TableInfo,
    TableRef,
    TableSpec,
)

Item = TypeVar("Item")
Result = TypeVar("Result")

CLOCK_SKEW = timedelta(seconds=2)
"""The clocks of two machines may differ by this much."""


class Clock(Protocol):
    def now(self) -> datetime: ...

    def sleep(self, seconds: float) -> None: ...


@frozen
class Deadline:
    """The moment by which every call of an invocation must have ended."""

    clock: Clock
    at: datetime

    def remaining(self) -> float:
        return (self.at - self.clock.now()).total_seconds()

    def timeout(self, at_most: float) -> float:
        """Returns the seconds that the next call may take, or raises `OutOfTime`."""
        remaining = self.remaining()
        if remaining <= 0:
            raise OutOfTime("the invocation's deadline has passed")
        return min(at_most, remaining)


@frozen
class Stored:
    """An object's content, and the version to name when replacing it."""

    data: bytes
    version: str


class Store(Protocol):
    """The loader's own objects. Keys are ASCII paths. Reads and listings see every finished write."""

    def get(self, key: str) -> Stored | None: ...

    def put(self, key: str, data: bytes, *, replacing: str | None) -> str:
        """Writes atomically over version `replacing` (None: create only), or raises `VersionConflict`.

        Returns the new version, which this key has never had before.
        """

    def creating(self, objects: Mapping[str, bytes]) -> AbstractContextManager[None]:
        """Announces the new objects that the block will `put`, so that a disk can sync them together."""

    def delete(self, key: str) -> None:
        """Deletes an object. A missing key is no error."""

    def read(self, key: str, start: int, size: int) -> bytes:
        """Reads part of an object. The result is shorter at its end, and empty if there is no such object."""

    def keys(self, prefix: str, start: str = "") -> Iterator[str]:
        """Yields the keys that start with `prefix`, in order from `start` on, fetched a page at a time."""

    def versions(self, prefix: str) -> dict[str, str]:
        """Returns the version of each small object whose key starts with `prefix`."""

    def folders(self, prefix: str) -> list[str]:
        """Returns the names of the non-empty folders directly under `prefix`, which ends in a slash."""

    def writer(self, key: str) -> AbstractContextManager[BinaryIO]:
        """Streams a large object under a unique key. It appears only if the block ends without error."""

    def uri(self, key: str) -> str:
        """Returns the address at which a load job, or a person, finds the object."""


class Sources(Protocol):
    """The landing buckets, read-only."""

    def stat(self, bucket: str, name: str) -> SourceFile | None:
        """Returns the object's live generation."""

    def resolve(self, bucket: str, name: str, generation: str | None) -> SourceFile | None:
        """Finds a generation, even a replaced one. None asks for the live one, which is all a folder has."""

    def files(self, bucket: str, prefix: str, start: str = "") -> Iterator[SourceFile]:
        """Yields the live objects whose names start with `prefix`, at any depth, in order from `start` on."""

    def open(self, file: SourceFile) -> BinaryIO:
        """Opens exactly that generation's stored bytes. The stream is seekable, and is never inflated.

        Opening or reading raises `FileGone` once that generation cannot be had. Reading it through from
        start to end raises `ServiceError` if the bytes do not match `file.checksum`.
        """


class Warehouse(Protocol):
    """Tables and jobs. All SQL is GoogleSQL."""

    def table(self, ref: TableRef) -> TableInfo | None:
        """Describes a table, or returns None if it does not exist."""

    def extras(self, ref: TableRef) -> TableExtras:
        """Describes what replacing an existing table would lose. This takes many calls."""

    def hides_data(self, ref: TableRef, columns: Collection[str]) -> bool:
        """Says whether this account's queries would miss rows of the table, or get masks in those columns."""

    def copy_row_policies(self, table: TableRef, copy: TableRef) -> None:
        """Lets only those who see all rows of `table` see any row of `copy`, if `table` has row policies.

        Nothing happens if either is missing, or if this account may not list the policies of `table`.
        """

    def create_table(self, spec: TableSpec) -> None:
        """Makes the dataset too, if it is missing. An existing table is left as it is, with one exception.

        A table in the state dataset, new or not, loses any expiry that it took from its dataset.
        """

    def create_view(self, ref: TableRef, sql: str) -> None:
        """Makes a view in a dataset that exists. A table or view of that name is left as it is."""

    def set_fields(self, table: TableInfo, fields: Sequence[Field]) -> None:
        """Adds fields and makes REQUIRED ones NULLABLE, nested ones too. `fields` is the whole schema.

        It raises `VersionConflict` if the table has changed since `table` was read. A field may gain access
        rules or a rounding mode, or get other rules. Its other properties are kept.
        """

    def set_clustering(self, ref: TableRef, columns: Sequence[str]) -> None:
        """Sets the table's clustering. An empty list removes it."""

    def set_owner(self, ref: TableRef, owner: str) -> None:
        """Sets the label that says which loader's state feeds the table, and keeps its other labels."""

    def drop_table(self, ref: TableRef) -> None:
        """Drops a table. A missing one is no error."""

    def purge_deleted(self) -> None:
        """Removes the bytes of deleted rows and dropped tables, if the service does not do so by itself."""

    def start_load(self, job_id: str, uris: Sequence[str], staging: TableSpec) -> None:
        """Starts a job that replaces `staging` with staged Parquet files. A used id starts nothing.

        A missing staging dataset is made, with a default table expiry.
        """

    def start_append(self, job_id: str, uris: Sequence[str], table: TableSpec) -> None:
        """Starts a load job that adds to a table, and fails if that is missing. A used id starts nothing."""

    def start_query(self, job_id: str, sql: str, *, max_bytes_billed: int | None = None) -> None:
        """Starts a job that runs a statement or a script. A used id starts nothing.

        On BigQuery, a script that fails keeps what its earlier statements did, and its job has no counts. A
        script that is one transaction is the exception: its job has failed only if it kept nothing, and has
        the counts.
        """

    def job(self, job_id: str) -> Job | None:
        """Returns None if the job is not known, which does not prove that it never will be."""

    def rows(self, job_id: str) -> list[Row]:
        """Returns the small result of a SELECT job that succeeded."""

    def dry_run(self, sql: str) -> int:
        """Checks a statement without running it, and returns the bytes that it would read."""

    def query(self, sql: str) -> tuple[list[str], Iterator[Row]]:
        """Runs a person's statement to its end. Returns the column names and the rows."""


class FileLoads(Protocol):
    """Load jobs that read users' own files. Only BigQuery has these."""

    def start_file_load(self, job_id: str, load: FileLoad, table: TableRef) -> None:
        """Starts a job that replaces `table`, in the staging dataset. A used id starts nothing."""


class Admin(Protocol):
    """Calls that only `check --cloud` makes."""

    def sign_in(self) -> None:
        """Looks for credentials, and raises `ServiceError` if there are none."""

    def dataset_location(self, project: str | None, dataset: str) -> str | None:
        """Returns None if there is no such dataset."""

    def groups_with_access(self, dataset: str) -> set[str]:
        """Returns BigQuery's special groups on the dataset's access list, such as `projectReaders`."""

    def create_dataset(self, dataset: str) -> None:
        """Makes a scratch dataset, whose tables expire after a day."""

    def delete_dataset(self, dataset: str) -> None: ...

    def stream_row(self, table: TableRef, row: Mapping[str, object]) -> None:
        """Adds one row by a streaming insert, which puts it in the table's streaming buffer."""


class Wakeups(Protocol):
    def schedule(self, table: str, at: datetime) -> None:
        """Has the table drained at or after `at`. Asking again for the same table and time adds nothing."""


class Notifier(Protocol):
    def publish(self, topic: str, data: bytes, attributes: Mapping[str, str]) -> None: ...


class Presence(Protocol):
    """Names this process in leases, and recognises the leases of dead ones where it can."""

    def name(self) -> str: ...

    def is_dead(self, name: str) -> bool:
        """True only if the process is known to have ended. That cannot be known on another machine."""


class Workers(Protocol):
    def map(self, call: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        """Yields the results in order, computed a few items ahead. Closing it waits for calls under way."""


@frozen
class Ports:
    """One implementation of each port, for one invocation."""

    store: Store
    sources: Sources
    warehouse: Warehouse
    wakeups: Wakeups
    notifier: Notifier
    presence: Presence
    workers: Workers
    """The threads that make small calls to the store."""
    readers: Workers
    """The threads that read files, which takes far more memory."""
    drainers: Workers
    """The threads that drain whole tables, so that a slow one does not keep the others waiting."""
    deleters: Workers
    """The threads that delete many objects. Each deletion blocks for a while, even on a local disk."""
    file_loads: FileLoads | None = None
    machine_store: Store | None = None
    """A local folder for what only this machine can use, if the store is in the cloud."""
