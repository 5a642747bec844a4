"""Declares the record of a batch: its deliveries, the verdict on each, and the columns that they share.

A delivery in a batch is a member. The record can be large, so it is stored as an object of its own, which the
table's head names. When the batch has been written, its record becomes the members' receipts.
"""

from collections.abc import Iterable, Mapping
from dataclasses import field, replace
from datetime import datetime

from loader.model.errors import DeliveryError
from loader.model.faults import Fault, Note
from loader.model.frozen import frozen
from loader.model.values import Counts, Field, FileLoad, SourceFile, TableSpec, TimeSpellings
from loader.planning.modes.contract import Plan, Statement
from loader.state.protocol.deliveries import Entry, Receipt, Verdict, verdict_for
from loader.state.protocol.phases import WRITE_STEP, Batch
from loader.state.protocol.swaps import Swap

LOADED = Verdict("loaded")


@frozen
class Copy:
    """A file of a delivery that seems to have the content of `original`, which is loaded or in the batch."""

    file: SourceFile
    original: SourceFile
    gives_same_rows: bool
    """False if the two paths give another `as_of` or path column."""


@frozen
class Member:
    """One delivery in a batch, with what has been found out about it so far."""

    entry: Entry
    number: int
    """The delivery's place in the batch. Each of its staged rows carries this number."""
    files: tuple[SourceFile, ...]
    """The entry's files, less those that the table already holds."""
    verdict: Verdict = LOADED
    """The delivery's outcome, once the batch commits."""
    rows: int = 0
    bad_rows: int = 0
    bad_row_keys: tuple[str, ...] = ()
    remarks: tuple[Note, ...] = ()
    path_values: Mapping[str, str | None] = field(default_factory=dict)
    """The columns' values that the files' paths give, where all of the delivery's files agree."""
    replaces: tuple[SourceFile, ...] | None = None
    """The loaded uploads that are taken back when this delivery loads.

    It is None for an ordinary load. Anything else means that a replay must load the delivery, even an empty
    tuple, as for a file that is retried after an undo.
    """
    if_harmless: bool = False
    """If true, the delivery loads only if adding it gives the same table as replacing those would."""
    copies: tuple[Copy, ...] = ()
    failed_checks: tuple[Fault, ...] = ()
    """The checks that it failed, even those that did not stop it, which `loader plan` shows."""
    also_missing: tuple[str, ...] = ()
    """The inputs that this delivery lacks, beyond those that the whole batch lacks."""
    dated_ahead: bool = False
    """True if the reader saw a first `order_by` value that may be far ahead, which the plan then checks."""
    announces: tuple[str, ...] = ()
    """The group's tables that load the delivery. It is empty unless this table is to announce that."""
    empty_lists: int = 0
    """How many of `rows` only stand for a parent whose list is empty."""
    is_plain_file: bool = False
    """True if the delivery is known to be one file, and no folder or archive."""
    blank: tuple[str, ...] = ()
    """The columns that the table lacks so far, and in which all the delivery's rows are NULL."""

    @property
    def delivered_rows(self) -> int:
        return self.rows - self.empty_lists

    def stopped_by(self, error: DeliveryError) -> "Member":
        """Returns the member as held or rejected. It then takes no earlier upload back."""
        return replace(self, verdict=verdict_for(error, self.entry.file), replaces=None)


@frozen
class Shape:
    """What the deliveries that share a staging table have in common."""

    target: TableSpec
    """The table as it must be to take these deliveries."""
    inputs: tuple[Field, ...]
    """The staged columns that come from files."""
    missing: tuple[str, ...]
    """The names of the inputs that the deliveries lack."""
    staged: tuple[Field, ...]
    """All the columns of the staging table, the loader's own included."""


@frozen
class Handover:
    """How a BigQuery load job is to read a user's own files, in place of the loader's readers."""

    load: FileLoad
    sources: Mapping[str, str]
    """Maps each staged column to the loaded column that feeds it."""
    path_literals: Mapping[str, str]
    """The columns whose values come from the file's path, as SQL literals."""
    guessed: tuple[str, ...]
    """Columns whose types were inferred."""
    times: TimeSpellings | None = None
    """The config's formats and time zone, if SQL has to parse the loaded dates and times by them."""
    remarks: tuple[str, ...] = ()


@frozen
class BatchRecord:
    """All that reading a batch found. It is never changed: a new finding makes a new record."""

    members: tuple[Member, ...] = ()
    shape: Shape | None = None
    """The columns of the staged rows and of the target, or None if there is nothing to load."""
    parquet_keys: tuple[str, ...] = ()
    handover: Handover | None = None
    cut_short: bool = False
    """True if the batch left some of the deliveries that it was opened for to the next batch."""
    detected: Mapping[str, str] = field(default_factory=dict)
    """The `read` settings with which the first file was read, which `loader plan` shows."""
    habits: Mapping[str, str] | None = None
    """How the table's files spell things, such as dates, once the batch commits.

    It is None if the batch teaches the table nothing new. Only its first delivery may do so.
    """
    swap: Swap | None = None
    awaits_checks: bool = False
    """True if the table has checks, and the verdicts of the members do not reflect them yet."""
    rows_to_take: str | None = None
    """The SQL condition that picks the staged rows to load, or None if all are loaded."""
    volumes: tuple[int, ...] | None = None
    """What the head is to remember for `volume` checks, once the batch commits."""
    schema_changes: tuple[str, ...] = ()
    """The changes to the table's columns. They are noted first, as a second plan would find none left."""
    read_in_vain: bool = False
    """True if deliveries went back to the inbox after they had been read and staged."""

    @property
    def staged_members(self) -> list[Member]:
        """The members that are to load, as opposed to being skipped, held or rejected."""
        return [member for member in self.members if member.verdict == LOADED]

    def missing_in(self, member: Member) -> list[str]:
        """Returns the inputs that a staged member lacks."""
        assert self.shape is not None
        missing = {*self.shape.missing, *member.also_missing}
        return [field.name for field in self.shape.inputs if field.name in missing]


def volumes_after(
    earlier: tuple[int, ...] | None, loaded: Iterable[Member], kept: int
) -> tuple[int, ...] | None:
    """Returns the row counts of the last `kept` deliveries, which `volume` checks compare new ones with.

    `earlier` has the counts before this batch. If it is None, no counts are being kept, and this returns
    None. A delivery that a replay loads again as it once was is not counted.
    """
    if earlier is None:
        return None
    return (*earlier, *(member.delivered_rows for member in loaded if not member.entry.accepted))[-kept:]


def steps_of(plan: Plan) -> list[tuple[str, Statement]]:
    """Returns the plan's statements in order, each with the name that its job ids carry."""
    return [
        *((f"before{number}", statement) for number, statement in enumerate(plan.before)),
        *([(WRITE_STEP, plan.write)] if plan.write else []),
        *((f"after{number}", statement) for number, statement in enumerate(plan.after)),
    ]


def with_counts(plan: Plan, batch: Batch, record: BatchRecord) -> Plan:
    """Completes a finished plan with the numbers that only its jobs' row counts can give.

    A statement may name three such numbers. Its `tally` is a running total of rows in the plan's memory,
    which goes to the next batch. Its `remainder` is a note, for the receipts, of the staged rows that it did
    not insert. The write's `unwritten` is a note of the staged rows that were neither written nor counted in
    another note. Notes of 0 are dropped.
    """
    memory, notes = dict(plan.memory), dict(plan.notes)
    rows = sum(it.rows for it in record.staged_members)
    for step, statement in steps_of(plan):
        counts = batch.job_of(step).counts
        if tally := statement.tally:
            memory[tally] = str(int(memory.get(tally, "0")) + counts.inserted - counts.deleted)
        if statement.remainder:
            notes[statement.remainder] = rows - counts.inserted
    if plan.write and plan.write.unwritten:
        counts = batch.job_of(WRITE_STEP).counts
        # One row may update several, in a table that is not unique on its key.
        notes[plan.write.unwritten] = max(0, rows - counts.inserted - counts.updated - sum(notes.values()))
    notes = {name: count for name, count in notes.items() if count}
    return replace(plan, memory=memory, notes=notes)


def receipts_of(batch: Batch, record: BatchRecord, plan: Plan, now: datetime) -> list[Receipt]:
    """Returns a receipt for each member of a finished batch. The loaded ones share its counts and jobs."""
    job_ids, batch_files = tuple(job.id for job in batch.jobs), len(record.staged_members)
    bytes_billed = sum(job.bytes_billed for job in batch.jobs)

    stored = [field.name for field in record.shape.target.fields] if record.shape else []

    def receipt_of(member: Member) -> Receipt:
        receipt = Receipt(
            member.entry, member.verdict, now, 0, member.bad_rows, member.bad_row_keys, batch=batch.id
        )
        if member.verdict != LOADED:
            return receipt
        return replace(
            receipt,
            rows=member.delivered_rows,
            empty_lists=member.empty_lists,
            remarks=(*member.remarks, *plan.remarks_on(member.number)),
            job_ids=job_ids,
            batch_files=batch_files,
            counts=batch.written.counts if batch.written else Counts(),
            notes=plan.notes,
            bytes_billed=bytes_billed,
            schema_changes=record.schema_changes,
            lacked=tuple(name for name in record.missing_in(member) if name in stored),
            last_column=stored[-1] if stored else None,
        )

    return [receipt_of(member) for member in record.members]
