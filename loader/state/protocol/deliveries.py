"""Declares what is stored about a delivery, which is one upload of a file or of a folder's marker.

Until it is finished, a delivery is an `Entry` in its table's inbox. Each try at it is a "round", which ends
with a `Verdict` that is stored in a `Receipt`. `loader retry` and `loader skip` start the next round.
"""

from collections.abc import Iterable, Mapping
from dataclasses import field, replace
from datetime import datetime
from functools import lru_cache
from typing import Final, Literal

from loader.model.errors import DeliveryError, Held
from loader.model.faults import Fault, Note, describe
from loader.model.frozen import frozen
from loader.model.ids import digest
from loader.model.values import Counts, SourceFile
from loader.state.protocol.manifests import Listed

FinalState = Literal["loaded", "skipped", "rejected", "held", "undone"]
GROUP: Final = "group"
"""The code of a delivery or a table that is only stopped because another table of its group is."""
UNDONE: Final = "undone"
"""This is both the state and the code of an upload that was taken back."""
BEFORE_SINCE: Final = "before_since"
"""The code of a file that was created before its table's `since`."""
MAX_FILES = 9_999  # A load job takes 10,000 URIs, and the batch's small files need one.
_remembered = lru_cache(maxsize=4096)
"""Caches the ids below, as each step of a batch asks for those of its files again."""
_upload_id = _remembered(digest)


@_remembered
def name_id(bucket: str, name: str) -> str:
    """Returns an id that all uploads under this name share."""
    return digest(bucket, name, length=16)


def delivery_id(file: SourceFile) -> str:
    """Returns the id of this one upload."""
    return _upload_id(file.bucket, file.name, file.generation)


def content_id(file: SourceFile) -> str:
    """Returns an id that all uploads with the same name and bytes share."""
    return digest(file.bucket, file.name, file.size, file.checksum or file.generation, length=32)


def bytes_id(file: SourceFile) -> str:
    """Returns an id that all uploads with the same size and checksum share, whatever their names."""
    return digest(file.size, file.checksum or delivery_id(file), length=16)


@frozen
class Verdict:
    """How a round of a delivery ends, and why."""

    state: FinalState
    code: str | None = None
    note: str | None = None
    """Why a delivery was skipped or undone. It holds no value of the file."""
    faults: tuple[Fault, ...] = ()
    """Why a delivery was rejected or held."""

    @property
    def reason(self) -> str | None:
        return describe(self.faults) if self.faults else self.note

    def without_values(self, file: SourceFile) -> "Verdict":
        """Drops the values from the faults. Of an earlier release's reason, only the code and file remain."""
        faults = (replace(it.without_values(), file=it.file or file.uri) for it in self.faults)
        return replace(self, faults=tuple(faults))

    @property
    def is_problem(self) -> bool:
        return self.state in ("rejected", "held")

    @property
    def is_repeat(self) -> bool:
        """True if the upload was skipped because the table already had its files."""
        return self.state == "skipped" and self.code == "duplicate"

    @property
    def is_for_group(self) -> bool:
        """True if the delivery is only stopped because another table of the group has stopped it."""
        return self.code == GROUP

    @property
    def is_by_person(self) -> bool:
        """True if the delivery was skipped on request, or was undone."""
        return self.code in ("skipped", UNDONE)


def replaced_verdict(file: SourceFile) -> Verdict:
    """Returns the verdict for a loaded upload that is taken back because a later one corrects it."""
    return Verdict(UNDONE, UNDONE, f"{file.uri}: a later upload took its place.")


def verdict_for(error: DeliveryError, file: SourceFile) -> Verdict:
    faults = error.in_file(file.uri).faults
    return Verdict("held" if isinstance(error, Held) else "rejected", error.code, faults=faults)


@frozen
class SetAside:
    """The rows of a loaded delivery that checks kept out of the table."""

    lines: tuple[tuple[str, tuple[int, ...]], ...]
    """Each file's name, with the numbers of the lines that were kept out."""
    rows: int


@frozen
class Entry:
    """An unfinished delivery. Each `retry` or `skip` of a stopped one starts its next round."""

    file: SourceFile
    """The file, or the marker of a folder."""
    as_of: datetime
    """The time that the delivery's data is for, by which the inbox is ordered."""
    recorded: datetime
    round: int = 0
    epoch: int = 0
    """The table's epoch as the entry's writer knew it. An event does not read the head, and says 0."""
    force: bool = False
    """True if a person gave `--force`, to load the delivery in spite of what would hold it."""
    parts: tuple[SourceFile, ...] | None = None
    """The files under a marker, or None if `file` is itself the one file to load."""
    verdict: Verdict | None = None
    """The delivery's outcome, if that is known without reading its files, as for a bad name."""
    listed: tuple[Listed, ...] | None = None
    """The files that the marker lists for all tables, if it was read as a manifest."""
    waits: bool = False
    """True while listed files are missing or the manifest is unread. No batch takes the entry then."""
    set_aside: SetAside | None = None
    awaited: tuple[tuple[str, str], ...] = ()
    """Each table that a `references` check looks in, with its last commit when the check failed.

    It is empty unless only such checks hold the delivery. A later commit may bring the missing records, so
    the loader then checks the delivery again, which is called a "recheck".
    """
    lacks: str | None = None
    """With `awaited`, a hash of one key that those tables lacked, unless this table has private columns."""
    recheck_round: int | None = None
    """The last round that the loader started by itself, because a referenced table had committed."""
    accepted: bool = False
    """True if a replay loads the delivery as it once was: with no checks, and without `set_aside`."""
    was_undone: bool = False
    """True if the delivery is retried after an undo, and so may come back from the ledger."""
    is_correction: bool = False
    """True if a person has said that this upload takes the place of the one that it was held for."""

    @property
    def id(self) -> str:
        return delivery_id(self.file)

    @property
    def files(self) -> tuple[SourceFile, ...]:
        return (self.file,) if self.parts is None else self.parts

    @property
    def position(self) -> tuple[datetime, datetime, str]:
        """The key that sorts deliveries into the order in which they are to be applied."""
        return self.as_of, self.file.created, self.file.name

    @property
    def is_recheck(self) -> bool:
        """True if the loader started this round by itself, to run the `references` checks again."""
        return self.round == self.recheck_round

    def lists(self, name: str) -> bool:
        return any(it.name == name for it in self.listed or ())

    def for_recheck(self) -> "Entry":
        """Returns the entry of the round in which the loader judges this held delivery again by itself."""
        return replace(self, round=self.round + 1, recheck_round=self.round + 1, awaited=(), lacks=None)

    def next_round(self, epoch: int) -> "Entry":
        """Returns the entry of a next round that ends without reading, and so needs no list of files."""
        return replace(self, round=self.round + 1, epoch=epoch, parts=None, listed=None, set_aside=None)


@frozen
class Receipt:
    """The stored outcome of one round of one delivery."""

    entry: Entry
    verdict: Verdict
    finished: datetime
    rows: int = 0
    bad_rows: int = 0
    bad_row_keys: tuple[str, ...] = ()
    remarks: tuple[Note, ...] = ()
    """What the reader thought worth telling, such as a column kept as text for being ambiguous."""
    batch: str | None = None
    job_ids: tuple[str, ...] = ()
    batch_files: int = 0
    """How many deliveries share `counts`, `notes` and `bytes_billed`, which are the whole batch's."""
    counts: Counts = field(default_factory=Counts)
    notes: Mapping[str, int] = field(default_factory=dict)
    bytes_billed: int = 0
    lacked: tuple[str, ...] = ()
    """The table's columns that the delivery did not bring."""
    last_column: str | None = None
    """The table's last column when this file loaded. The file had none of the later ones.

    It is None in the first release's receipts, where `lacked` is unknown too.
    """
    applied: datetime | None = None
    """If set, the delivery counts as applied at this earlier time, as a correction or a retry may."""
    schema_changes: tuple[str, ...] = ()
    """What the batch did to the table's columns. The first release's receipts have none."""
    empty_lists: int = 0
    """With `read.unnest`, how many parents had an empty list, which removes their rows."""

    @property
    def order_time(self) -> datetime:
        """The time that gives the delivery its place in the order of applying."""
        return self.applied or self.finished

    @property
    def staged_rows(self) -> int:
        """The rows and empty lists together, which is 0 only for a delivery with nothing in it."""
        return self.rows + self.empty_lists

    @property
    def repeats_hold(self) -> bool:
        """True if a recheck found the delivery still held. Such a receipt is never stored or announced."""
        awaits_commit = bool(self.entry.awaited) or self.verdict.is_for_group
        return self.entry.is_recheck and self.verdict.is_problem and awaits_commit

    @property
    def faults(self) -> tuple[Fault, ...]:
        """The faults that stopped the delivery, and those that it was loaded in spite of."""
        return (*self.verdict.faults, *(it for it in self.remarks if isinstance(it, Fault)))

    @property
    def failed_checks(self) -> list[str]:
        return [it.check for it in self.faults if it.check]

    def without_values(self) -> "Receipt":
        """Returns the receipt with nothing that quotes a file's values, for private or erased data."""
        entry, file = self.entry, self.entry.file
        remarks = (it if isinstance(it, str) else it.without_values() for it in self.remarks)
        return replace(
            self,
            entry=replace(entry, verdict=entry.verdict and entry.verdict.without_values(file), lacks=None),
            verdict=self.verdict.without_values(file),
            remarks=tuple(it for it in remarks if isinstance(it, str) or it.problem or it.check),
        )

    @property
    def brought_every_column(self) -> bool:
        """True if the delivery lacked no column. The first release's receipts cannot tell, and give False."""
        return self.last_column is not None and not self.lacked


def last_rounds(receipts: Iterable[Receipt]) -> list[Receipt]:
    """Returns the last receipt of each delivery, in the order in which they were applied."""
    last = {receipt.entry.id: receipt for receipt in sorted(receipts, key=lambda it: it.entry.round)}
    return sorted(last.values(), key=lambda it: (it.order_time, it.entry.position))
