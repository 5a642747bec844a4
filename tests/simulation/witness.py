"""Watches one table, and keeps the list of what has been applied to it through loads and swaps."""

from collections import Counter
from dataclasses import dataclass

from loader.loading.destination import Destination
from loader.planning.schema.definition import RULE, definition_of
from loader.state.protocol.batches import LOADED, BatchRecord
from loader.state.protocol.deliveries import last_rounds
from loader.state.protocol.swaps import Swap
from loader.state.storage.table import TableState
from tests.simulation.cloud.bigquery import Write
from tests.simulation.engines.rows import StagedRow
from tests.simulation.expected import expected_rows
from tests.simulation.others import OtherWriter
from tests.simulation.workload import ERASED, ORDERED_MODES, SNAPSHOTS, has_debt, revision

_KEY, _MODE = RULE + "key", RULE + "mode"


class Broken(AssertionError):
    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


def identity(file):
    return file.created, file.name


@dataclass
class SeenSwap:
    batch: str
    job: str
    record: Swap
    rows_gained: int | None = None
    """None until it has taken effect."""
    is_closed: bool = False


class Witness:
    """A swap says which uploads it takes back, or which shadow it takes over. All else is checked."""

    def __init__(self, story, target):
        self.writes = []
        """Those whose rows the table should now hold, in order."""
        self.adopted = []
        self.inherited = []
        """The rows that a marker has taken over from an undone one, as both have their file."""
        self.swaps, self.epochs = [], [0]
        self.taken_back = Counter()
        """How often each delivery was, in this epoch."""
        self.ever_taken_back, self.ever_loaded = set(), set()
        self.replayed_receipts = set()
        self.cut_off_receipts = set()
        """Those of a batch that never closed, as a rebuild took its place."""
        self.broken = None
        self.others = OtherWriter()
        self.has_erased, self._erased_rows = False, []
        self._definition = None
        """The table's definition, which says what key and mode are in force."""
        self.knew_all_rows = self._rows_are_known = True
        self._story, self._target, self._cloud = story, target, story.cloud
        self._state, self._open = TableState(story.cloud.state, target.ref, None), None
        story.cloud.state.watchers[f"tables/{target.ref}/head.json"] = self._head_written
        story.cloud.bigquery.watchers[target.ref] = self._table_written

    @property
    def rows(self):
        return [*(row for write in self.writes for row in write.rows), *self.inherited]

    def has_seen(self, command):
        return any(it.record.workspace.command == command and it.rows_gained is not None for it in self.swaps)

    @property
    def mode(self):
        return self._story.new_mode if self._has_changed(_MODE) else self._target.mode

    def _has_changed(self, rule):
        if not self._definition:
            return False
        first = definition_of(revision(self._target)[1].settings_of(self._target.ref))
        return self._definition.get(rule) != first.get(rule)

    def check_table(self, when=""):
        expected = self.others.applied_to(self.made())
        found = [row for row in self.found() if row[0] not in self.others.contested]
        if self._rows_are_known and Counter(found) != Counter(expected):
            is_doubled = set(found) == set(expected) and len(found) > len(expected)
            kind = "doubled" if is_doubled else "wrong rows"
            self._note(kind, f"{when}{self._target.ref} holds {found}, not {expected}")

    def found(self):
        rows = self._cloud.bigquery.engine.contents(self._target.ref)
        if "scd2" not in self.mode and not self.has_seen("migrate"):
            # A table that was made for a history, and never loaded as one, keeps those columns empty.
            rows = [row[:3] if row[3:] == (None, None, None) else row for row in rows]
        return [row[:2] for row in rows] if self.mode == "merge" else rows

    def made(self):
        """The rows that the table should hold if nobody else had written to it."""
        mode = self.mode
        mode += " by id and src" if self._target.mode == mode == "upsert" and self._has_changed(_KEY) else ""
        applied = [*self.adopted, *self.rows]
        if mode == "delete_insert" and self.has_erased:
            # An erased row that arrives later replaces nothing.
            applied = [it for it in applied if it.id != ERASED or it in self._erased_rows]
        if self._target.dated:
            applied = [StagedRow(*self._target.position(*it[:2]), *it[2:]) for it in applied]
        rows = expected_rows(mode, applied)
        return [row for row in rows if not (self.has_erased and row[0] == ERASED)]

    def _note(self, kind, detail):
        """Raising here would only fail the loader's call."""
        self.broken = self.broken or Broken(kind, detail)

    def _table_written(self, write):
        swap = self._open
        if write.rows is not None:
            self._add(write)
            if self._story.restates:
                self._definition = self._definition or self._state.head().memory.definition
            if self._target.checked and has_debt(self._cloud.bigquery.engine.contents(self._target.ref)):
                self._note("wrong rows", f"{write.job.id} left a row that fails the table's check")
        elif swap and (swap.batch in write.job.id or swap.job == write.job.id) and swap.rows_gained is None:
            self._take_effect(swap, write.job)
        else:
            self._note("torn", f"{write.job.id} is neither a load nor the one write of an open swap")

    def _add(self, write):
        self.writes.append(write)
        identities, writes_all = {row.id // 3 for row in write.rows}, self.mode in ("replace", SNAPSHOTS)
        self.others.contest(lambda id_: writes_all or id_ // 3 in identities)
        self.ever_loaded.update((row.file, row.src) for row in write.rows)

    def _head_written(self, data):
        if not (self._open or b'"workspace":"' in data):
            return
        head, swap = self._state.head(), self._open
        if swap and not (head.batch and head.batch.id == swap.batch):
            self._open, swap.is_closed = None, bool(head.last_commit and head.last_commit.batch == swap.batch)
            if swap.is_closed and swap.rows_gained is None:
                self._take_effect(swap, None)
            elif swap.rows_gained is not None and not (swap.is_closed or (head.batch and head.batch.swap)):
                self._note("misreported", f"the swap {swap.batch} changed the table, and was given up")
        if head.batch and head.batch.swap and not self._open:
            record = self._state.batch(head.batch.id).load(head.batch.planned.record, BatchRecord)
            self._open = SeenSwap(head.batch.id, head.batch.job_id("write"), record.swap)
            self.swaps.append(self._open)

    def _take_effect(self, swap, job):
        record, before, mode = swap.record, len(self.made()), self.mode
        if self.has_erased and self.mode == "delete_insert":
            # Whether the rows that erased ones had replaced come back depends on which files are read again.
            self.knew_all_rows = self._rows_are_known = False
        elif record.workspace.command == "erase":
            self.has_erased, self._erased_rows = True, [*self.adopted, *self.rows]
        self._definition = record.memory.definition if record.memory.loaded else None
        if record.epoch == record.workspace.epoch:
            self._take_over_shadow(record)
        else:
            self._take_back(record, job)
            if self.mode != mode:
                self._change_mode(record, mode)
        swap.rows_gained = len(self.made()) - before
        self.check_table(f"after its {record.workspace.command}, ")

    def _take_over_shadow(self, record):
        config = self._cloud.revisions[-1][0]
        shadow = Destination(self._target.ref, None, config).shadow(record.workspace, "all")
        if self.adopted and self._target.mode != "replace" and not self._story.people.has_forced:
            self._note("lost", "a rebuild that was not forced removed the adopted rows")
        if self.others.edits and not self._story.people.has_forced:
            self._note("lost", "a rebuild that was not forced took back another writer's changes")
        self.others.forget()
        self.writes, self.adopted, self._rows_are_known = [], [], True
        self._erased_rows, self.inherited = [], []
        for write in self._cloud.bigquery.writes[shadow]:
            self._add(write)
        earlier, last = self._state.receipts(self.epochs[-1]), self._state.head().last_commit
        self.cut_off_receipts.update(
            earlier.key_of(it.entry) for it in earlier.all() if last is None or it.finished > last.at
        )
        self.epochs.append(record.epoch)
        self.replayed_receipts.update(self._state.receipts(record.epoch).listing())
        self.taken_back.clear()

    def _take_back(self, record, job):
        taken = {identity(it.entry.file) for it in record.receipts if it.verdict != LOADED}
        if any(it.verdict.is_problem for it in record.receipts) and not self._story.people.has_forced:
            self._note("lost", f"a {record.workspace.command} that was not forced left out {taken}")
        self.taken_back.update(taken)
        self.ever_taken_back |= taken
        going = [row for row in self.rows if row[:2] in taken]
        turns = {}
        for turn, write in enumerate(self.writes):
            for row in write.rows:
                if row[:2] in taken and (date := self._target.date_of(row.delivery)):
                    turns.setdefault(date, turn)
        self.writes = [Write(it.job, [row for row in it.rows if row[:2] not in taken]) for it in self.writes]
        self.inherited = [row for row in self.inherited if row[:2] not in taken]
        if self.mode == "append" and self._target.folders:
            self._hand_over(going, self._loaded(record))
        for receipt in record.receipts:
            if receipt.verdict == LOADED and record.workspace.command == "undo":
                rows = self._rows_of(file := receipt.entry.file)
                if self.mode == "append" and self._target.folders:
                    rows = [it for it in rows if all(it.file != row.file for row in self.rows)]
                self._add(Write(job, rows))
                # A correction takes the turn of the upload of the same date.
                if (turn := turns.get(self._target.date_of(file.name))) is not None:
                    self.writes.insert(turn, self.writes.pop())
        ledger = self._state.head().memory.ledger
        if self._story.people.has_forced and ledger and (ledger.began or not ledger.records):
            # Nothing tells adopted rows or another writer's changes apart, and whoever forced it was told so.
            self.others.contest(lambda id_: record.workspace.command == "migrate")
            if self.adopted:
                self.knew_all_rows = self._rows_are_known = False
        if not taken:
            return
        if self._story.people.has_forced and self._cannot_be_replayed():
            # Whoever forced it was told that rows would be lost.
            self.knew_all_rows = self._rows_are_known = False
        self._add_late_snapshots(record)

    def _loaded(self, record):
        """The receipts of the deliveries that were loaded before the swap and stay so, in that order."""
        taken = {it.entry.id for it in record.receipts if it.verdict != LOADED}
        last = last_rounds(self._state.receipts(record.epoch).all())
        return [it for it in last if it.verdict == LOADED and it.entry.id not in taken]

    def _add_late_snapshots(self, record):
        """One that came too late to be applied counts once the newer ones are undone, or in another mode."""
        applied = {row[:2] for row in self.rows}
        for receipt in self._loaded(record):
            if receipt.notes.get("superseded") and identity(receipt.entry.file) not in applied:
                self._add(Write(None, self._rows_of(receipt.entry.file)))

    def _hand_over(self, rows, loaded):
        """Rows stay if a loaded marker has their file too. They pass to the newest such marker."""
        markers = sorted((it.entry.file for it in loaded), key=identity)
        heirs = {part.name: it for it in markers for part in self._story.parts_of(it)}
        for row in rows:
            if heir := heirs.get(row.file):
                self.inherited.append(StagedRow(*identity(heir), *row[2:]))

    def _change_mode(self, record, old_mode):
        """The table becomes what the loaded deliveries would have given in the new mode."""
        self._add_late_snapshots(record)
        self.others.follow_new_mode(self.found())
        files = [it.entry.file for it in self._loaded(record)]
        if self._target.folders and "append" in (old_mode, self.mode):
            # Only `append` leaves out the files that an earlier marker has brought.
            self.writes, self.inherited, known = [], [], set()
            for file in files:
                rows = [it for it in self._rows_of(file) if it.file not in known]
                known.update(it.file for it in rows if self.mode == "append")
                self.writes.append(Write(None, rows))
        elif self.mode in ORDERED_MODES and old_mode not in ORDERED_MODES:
            # Deliveries that shared a statement are now applied one at a time.
            rows = self.rows
            self.writes = [Write(None, [it for it in rows if it[:2] == identity(file)]) for file in files]

    def _cannot_be_replayed(self):
        story, applied = self._story, {row[:2] for row in self.rows}
        return any(
            not self._cloud.landing.resolve(file.bucket, file.name, file.generation)
            or (content and content.kind == "bad" and story.has_new_config)
            for file, content in story.uploads.items()
            if identity(file) in applied
        )

    def _rows_of(self, file):
        return [
            StagedRow(*identity(file), part.name, line, *row)
            for part, content in self._story.parts_of(file).items()
            for line, row in enumerate(content.rows)
        ]
