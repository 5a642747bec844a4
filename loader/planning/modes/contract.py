"""Declares what a mode is given, a `BatchContext`, and what it gives back, a `Plan`.

The "target" is the user's table, and the "staging" table holds the batch's rows as they were read. A
"look-up" is a SELECT that a mode asks its caller to run. The "ledger" is a side table with "marks", which
say how new each row is. Unless `keep_for` is 0, it also has the delivered rows, from which an undo replays.
"""

from collections.abc import Generator, Iterable, Mapping
from dataclasses import field, replace
from datetime import datetime, timedelta
from typing import NamedTuple, TypeVar

from loader.config.settings.tables import TableSettings
from loader.model.columns import staged
from loader.model.errors import DeliveryError, Held, Rejected
from loader.model.faults import Fault, Note
from loader.model.frozen import frozen
from loader.model.sql.statements import INPUT, all_of, column
from loader.model.values import Field, Row, TableRef, TableSpec
from loader.planning.ledger.state import Erasures, Ledger

FAR_AHEAD = timedelta(days=90)
"""A date further ahead than this is likely a slip, and would outrank all that follows."""


class Position(NamedTuple):
    """A delivery's place in the order of its table. Positions compare as tuples, and the greater is newer."""

    as_of: datetime
    created: datetime
    name: str


@frozen
class StagedDelivery:
    """One delivery of the batch, as a mode sees it. It may have no rows."""

    number: int
    """Its value in the staged DELIVERY column. Numbers rise in delivery order, with gaps."""
    name: str
    as_of: datetime
    """The time that its data is from, by the setting `as_of`. Without that setting, it is `created`."""
    created: datetime
    """When its file was uploaded."""
    rows: int
    path_values: Mapping[str, str | None] = field(default_factory=dict)
    """The path columns that all its files agree on, as text."""
    force: bool = False
    """True if a person has told the loader to take it in spite of a hold."""
    recorded: datetime | None = None
    """When the loader learned of it. A local file's `created` may be much earlier."""
    also_missing: tuple[str, ...] = ()
    """The file columns that it lacks, but that some other delivery of the batch has."""
    dated_ahead: bool = False
    """True if the reader saw a value in the first `order_by` column that may be beyond `FAR_AHEAD`."""
    is_plain_file: bool = False
    """True if it is known to be one file, and no folder or archive."""
    blank: tuple[str, ...] = ()
    """The columns that its files have with no value at all, so that their type is not yet known.

    For JSON and XML it holds one name that stands for any column.
    """

    upload: int = 0
    """A number made from the delivery's id, by which the ledger tells its rows from those of others."""
    loaded: datetime | None = None
    """The time of loading that the ledger is to record for it."""
    place: int | None = None
    """In a replay, its original place in the order of applying. None puts it after all earlier deliveries."""
    undone: datetime | None = None
    """When it was undone, if a replay is copying an undone delivery into a new ledger."""

    @property
    def position(self) -> Position:
        return Position(self.as_of, self.created, self.name)


def is_of(deliveries: Iterable[StagedDelivery]) -> str:
    """Returns the condition that a staged row belongs to one of these deliveries."""
    numbers = ", ".join(str(it.number) for it in deliveries)
    return f"{column(INPUT, staged.DELIVERY.name)} IN ({numbers})" if numbers else "FALSE"


@frozen
class Computed:
    """Says that the staged rows have their final values already, so that no expression is to be run again.

    A row may leave a column out, and the table then keeps its value. `always_kept` has the columns that every
    row leaves out, and `sometimes_kept` those that only some may. Both hold `match_key`s, which are names in
    the form in which they are compared.
    """

    always_kept: frozenset[str]
    sometimes_kept: frozenset[str]
    query: str | None = None
    """The query that computed them, unless they come from the ledger."""


@frozen
class BatchContext:
    """Everything that a mode may know about a batch, its table and the table's marks."""

    settings: TableSettings
    deliveries: tuple[StagedDelivery, ...]
    staging: TableRef
    inputs: tuple[Field, ...]
    """The file columns, with the types that SQL reads. Staging may use others: see `columns/staged.py`."""
    missing: tuple[str, ...]
    """The inputs that all the deliveries lack, which are staged as NULL."""
    target: TableSpec
    """The target as it will be once its schema is fitted."""
    existing: TableSpec | None
    """The target as it stands. Look-ups run before any change, so they can only read this."""
    marks: TableRef
    """The ledger's table, which holds the marks and any recorded rows."""
    existing_marks: TableSpec | None
    """That table as it stands, or None if it does not exist yet."""
    memory: Mapping[str, str] = field(default_factory=dict)
    """The short texts that the last plan which was carried out left for this one, as `Plan.memory`."""
    loaded_before: bool = False
    """True if the loader has loaded into this table before."""
    rows_to_take: str | None = None
    """A condition on the staging table, if it holds rows that are not to be loaded."""
    has_stand_ins: bool = False
    """True if the staging table has its columns under substitute names, from `columns.staged.stand_in`."""
    oldest_kept: datetime | None = None
    """If the target's partitions expire: the start of the oldest one that has not."""
    computed: Computed | None = None
    """Set if the config's expressions have been run on the staged rows already."""
    recording: Ledger | None = None
    """The ledger, if the batch's rows are to be recorded in it."""
    prune_before: datetime | None = None
    """If the ledger is due to be pruned, the time of loading before which its rows may go."""
    erasures: Erasures | None = None
    """What `loader erase` has erased from the table, if anything. Such rows are left out of the batch."""
    may_replay: bool = False
    """True if a mode may raise `MustReplay`."""
    existing_bytes: int = 0
    """The size of the target as it stands."""

    def only(self, deliveries: Iterable[StagedDelivery]) -> "BatchContext":
        """Returns the batch with only these of its deliveries. The others' staged rows are skipped."""
        kept = tuple(sorted(deliveries, key=lambda it: it.number))
        if len(kept) == len(self.deliveries):
            return self
        conditions = filter(None, (self.rows_to_take, is_of(kept)))
        return replace(self, deliveries=kept, rows_to_take=all_of(conditions))


@frozen
class Statement:
    """One SQL statement of a plan, and what to make of the row counts that the warehouse reports for it.

    A "note" is a named count in a receipt, such as `filtered`.
    """

    sql: str
    mutating: bool = False
    """True if it may update or delete rows of the target, which BigQuery refuses for newly streamed rows."""
    remainder: str | None = None
    """The name of a note that reports how many more rows were staged than this statement inserted."""
    tally: str | None = None
    """The name of a number in the plan's memory, which grows by the rows inserted less those deleted."""
    unwritten: str | None = None
    """The name of a note that counts the staged rows that were neither written nor in another note."""


@frozen
class Remark:
    """A sentence for the receipt of one delivery."""

    delivery: int
    text: Note


@frozen
class Refusal:
    """A `DeliveryError` in a form that can be stored in a plan."""

    faults: tuple[Fault, ...]
    is_held: bool

    @classmethod
    def of(cls, error: DeliveryError) -> "Refusal":
        return cls(error.faults, isinstance(error, Held))

    @property
    def error(self) -> DeliveryError:
        return (Held if self.is_held else Rejected).of(self.faults)


class BatchEnds(Exception):
    """Asks for the batch to be planned again without the delivery of this number and those after it.

    `error` holds or rejects that delivery. With no error, the delivery goes back to the inbox, which is not
    allowed for the batch's first.
    """

    def __init__(self, delivery: int, error: DeliveryError | None) -> None:
        self.delivery, self.error = delivery, error


class MustReplay(Exception):
    """Raised if the first delivery is late, and rows that were loaded since may depend on its values.

    It can then only be loaded rightly by replaying the ledger's deliveries with it in its proper place.
    """


@frozen
class Plan:
    """The work for one batch: `marks` is created or extended, then `before`, `write` and `after` run."""

    write: Statement | None
    """The one statement that changes the target's rows, or None if there is nothing to write."""
    marks: TableSpec | None = None
    """The columns that the ledger's table must have for these statements, if they need it."""
    before: tuple[Statement, ...] = ()
    """These statements must be harmless if the batch is then given up and planned again."""
    after: tuple[Statement, ...] = ()
    """These statements write the marks and the recorded rows to the ledger, and prune it."""
    notes: Mapping[str, int] = field(default_factory=dict)
    """Counts to report, such as `duplicates` or `below_watermark`."""
    memory: Mapping[str, str] = field(default_factory=dict)
    """A few short texts to hand to the next batch, such as the newest position so far, to save look-ups."""
    remarks: tuple[Remark, ...] = ()
    winners: str | None = None
    """A look-up for the files whose newer rows beat the delivery's. It runs last, if no row was written."""
    duplicates: str | None = None
    """A look-up that counts the rows which repeat a key. It runs last, unless every row was written."""
    ledger: Ledger | None = None
    """The ledger's state afterwards."""
    computing: str | None = None
    """The query that has already computed the batch's values. It is only here to be shown."""
    takes: int | None = None
    """How many leading deliveries the plan covers, or None for all. The others go back to the inbox."""
    refusal: Refusal | None = None
    """Why the delivery after those that the plan takes is held or rejected."""
    guards: tuple[str, ...] = ()
    """Queries that follow all the writes of a group's transaction, and fail if it must be rolled back."""

    def remarks_on(self, delivery: int) -> list[Note]:
        return [it.text for it in self.remarks if it.delivery == delivery]


T = TypeVar("T")
Asking = Generator[str, list[Row], T]
"""A generator that yields look-ups, is sent the rows of each, and returns a `T`. Use `yield from`."""

Planning = Asking[Plan]
"""A mode at work.

It raises `Rejected` or `Held` for the batch, which is split until one delivery stands alone, or `TableHeld`.
A mode that knows which delivery is at fault can end the plan there instead, with `takes` and `refusal`,
or by raising `BatchEnds`.
"""
