"""Declares a table's head, which is the state object that each step of the table's work rewrites.

It says which loader is working on the table, how far the open batch has got, what the table waits for, and
what earlier batches have learned. `advance.py` makes each new head, and `next_action.py` reads it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import field, replace
from datetime import datetime

from loader.model.faults import Fault, describe
from loader.model.frozen import frozen
from loader.model.values import Counts
from loader.planning.ledger.state import Erasures, Ledger
from loader.state.protocol.deliveries import Entry, Receipt, Verdict
from loader.state.protocol.phases import Batch


@frozen
class Lease:
    """Says which loader is working on the table. It only saves repeated work: safety never rests on it."""

    process: str
    """The holder's process, by which another loader on the same machine can tell that it has died."""
    drain: str
    """A random name for the one drain, within that process, that holds the lease."""
    expires: datetime


@frozen
class Wait:
    """Why the table is left alone until a certain time, such as a rate limit."""

    code: str
    reason: str
    until: datetime


@frozen
class Hold:
    """Why nothing is written to the table until a person acts."""

    faults: tuple[Fault, ...]
    since: datetime
    settings_digest: str | None = None
    """If set, only these settings are at fault, and an instance with others goes on."""

    @property
    def code(self) -> str:
        return self.faults[0].code

    @property
    def reason(self) -> str:
        return describe(self.faults)

    def without_values(self) -> "Hold":
        return replace(self, faults=tuple(it.without_values() for it in self.faults))


@frozen
class FailureStreak:
    """Failures of one kind in a row."""

    kind: str
    since: datetime
    count: int


@frozen
class Skip:
    """A decision to skip, hold or reject a delivery outside any batch. Its receipt is yet to be written."""

    entry: Entry
    verdict: Verdict
    bad_rows: int = 0
    bad_row_keys: tuple[str, ...] = ()


@frozen
class Split:
    """The search for the delivery that made a batch fail, which goes by halving the batch."""

    sizes: tuple[int, ...] = ()
    """How many deliveries each of the next batches may take."""
    failure: str | None = None
    """A digest of the error with which the last delivery failed in a batch of its own."""
    alike: int = 0
    """How many deliveries in a row have failed with that error."""


@frozen
class Memory:
    """The table's "memory": the facts that earlier batches hand on to later ones."""

    loaded: bool = False
    """True once the target has been written, so that it must not be made afresh if it vanishes."""
    filled_by_others: datetime | None = None
    """When the table was last changed before the loader came to it, if it had rows."""
    inferred: Mapping[str, str] = field(default_factory=dict)
    """The columns whose types came from files, and so may still widen."""
    habits: Mapping[str, str] = field(default_factory=dict)
    """How the loaded files spell things, such as dates with the day first. Later files are read alike."""
    mode: Mapping[str, str] = field(default_factory=dict)
    """A few values that the table's mode left for its next batch, such as the newest position so far."""
    definition: Mapping[str, str] = field(default_factory=dict)
    """The settings by which the rows were made. It is empty if only an earlier release has loaded any."""
    volumes: tuple[int, ...] | None = None
    """The row counts of the last loaded deliveries for `volume` checks, or None if only receipts tell."""
    ledger: Ledger | None = None
    """The ledger's state. It is None before the first batch, or the first since an upgrade."""
    erasures: Erasures | None = None
    """Where the hashes of erased values are kept, or None if no rows are to be kept out."""
    last_erasure: str | None = None
    """The batch of the last erasure. A shadow from before it may still hold the erased rows."""
    rows_without_receipt: int = 0
    """How many rows migrations and erasures have added, less those that they have removed."""


@frozen
class Commit:
    """The last batch that loaded a delivery or made a swap."""

    batch: str
    at: datetime
    files: int
    counts: Counts
    arrived: datetime | None = None
    """When the newest loaded delivery so far came."""


@frozen
class Head:
    """A table's open work and memory. It is only ever replaced whole, by a conditional write."""

    token: str = ""
    """Each write has its own token, so that a writer can recognise it after a lost reply."""
    lease: Lease | None = None
    batch: Batch | None = None
    next_batch: datetime | None = None
    """When `batch.interval` allows the next batch."""
    next_size: int | None = None
    """The most deliveries that the next batch may take, if the last one ended early."""
    wait: Wait | None = None
    streak: FailureStreak | None = None
    window_waited: datetime | None = None
    """When the last wait for streamed rows ends. BigQuery cannot update those for 30 minutes."""
    hold: Hold | None = None
    split: Split = Split()
    skips: tuple[Skip, ...] = ()
    rebuilt: datetime | None = None
    """When the last rebuild was ordered. Older files that its source lacked stay forgotten."""
    epoch: int = 0
    memory: Memory = Memory()
    last_commit: Commit | None = None
    last_swap: str | None = None
    """The id of the workspace (one run of an undo, migration or the like) that last changed the table."""
    unindexed_from: str | None = None
    """The key of the first receipt that the index of uploads may still lack, as after an upgrade.

    An empty string means all the receipts, and None means that the index is complete.
    """

    @property
    def has_open_work(self) -> bool:
        """True if receipts or rows may change even if no new batch is opened."""
        return bool(self.batch or self.skips)

    @property
    def last_arrival(self) -> datetime | None:
        """When the newest loaded delivery came or, if that was not noted, the time of the last commit."""
        return (self.last_commit.arrived or self.last_commit.at) if self.last_commit else None

    def arrival_after(self, receipts: Iterable[Receipt]) -> datetime | None:
        """Returns what `last_arrival` will be once these receipts count.

        A file in a bucket arrives when it is created. A local one arrives when the loader records it.
        """
        entries = (it.entry for it in receipts if it.verdict.state == "loaded")
        times = (
            it.recorded if file.is_local else file.created for it in entries for file in (it.file, *it.files)
        )
        return max(filter(None, (self.last_arrival, *times)), default=None)

    @property
    def open_batch(self) -> Batch:
        """Returns the batch, for code that only runs while one is open."""
        assert self.batch is not None
        return self.batch
