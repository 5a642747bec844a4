"""Takes deliveries back, and loads an upload in their place or brings an undone one back.

The table is replayed twice, with them and without them, and the difference is merged into it.

The replays use the ledger, a side table that records each delivered row, and start from the baseline, a copy
of the table from before the first recorded delivery. An "arriving" upload is one that is loaded in the same
step, such as a correction.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from loader.model.columns import staged
from loader.model.errors import ConfigError, DeliveryError
from loader.model.sql.statements import INPUT, column, columns, distinct, nested, select
from loader.model.values import SourceFile, TableSpec
from loader.planning.ledger import amending
from loader.planning.ledger.layout import STAGED_PASSES, upload_number
from loader.planning.ledger.recording import era_of, stores_snapshots
from loader.planning.ledger.state import Ledger
from loader.planning.modes.guards.delete_brake import refuse_removal
from loader.planning.modes.marked_keys import without_marks
from loader.planning.schema.definition import orders_by_as_of
from loader.replay.drawn_defaults import DrawnDefaults
from loader.replay.overwritten import rows_before
from loader.replay.past.ledger_reader import Recorded, Selection
from loader.replay.past.replaying import Replay
from loader.replay.past.table_past import Past
from loader.replay.requests import Undo
from loader.replay.sql.row_changes import RowChange
from loader.replay.sql.row_sets import Rows
from loader.replay.sql.three_way_merge import ByRow, Sides
from loader.replay.swap.drafts import Draft, Ending, Refused, Risk
from loader.replay.undo.affected_keys import affected_by, changed_keys
from loader.replay.undo.from_files import ReplayedFromFiles, is_from, replayed_from_files, unrecorded_rows
from loader.replay.workspace.shadows import Shadow, ShadowLoad, for_shadow
from loader.state.protocol.batches import LOADED
from loader.state.protocol.deliveries import (
    UNDONE,
    Entry,
    Receipt,
    Verdict,
    content_id,
    replaced_verdict,
    verdict_for,
)
from loader.state.protocol.head import Memory
from loader.state.protocol.resending import held_as_resent

_TAKEN_OVER = (
    "This upload overwrote {count} rows that somebody else had inserted, which would now be deleted. "
    "They are among the rows such as:"
)
_REINSERTED = (
    "This upload brought back {count} rows that somebody had deleted, which would stay with older values. "
    "They are among the rows such as:"
)


def draft_undo(past: Past, request: Undo, other_holder: Callable[[SourceFile], Entry | None]) -> Draft | None:
    """Works out the undo and all that speaks against it, without changing the table.

    Returns None if somebody else has done it meanwhile. Raises `Refused` if it cannot be done even with
    --force, as when the arriving upload is rejected.

    `other_holder` finds a loaded delivery, not among the request's, that has a given file too. Two manifests
    may list one file, whose appended rows must then stay.
    """
    entry = request.arriving
    files = (*request.uploads, *([entry.file] if entry else []))
    last = {it.entry.file: it for file in files for it in past.receipts.named_like(file)}
    taken = [it for file in request.uploads if (it := last.get(file)) and it.verdict == LOADED]
    arrived = last.get(entry.file) if entry else None
    if entry and arrived and (arrived.verdict == LOADED or arrived.entry.round >= entry.round):
        return None
    if not taken and (request.uploads or not entry):
        return None
    if past.table is None:
        raise ConfigError(
            f"{past.ref} no longer exists. Load it again with `loader rebuild {past.ref} SOURCE`."
        )
    return _Undoing(past, request, taken, other_holder, past.table).draft()


@dataclass
class _Undoing:
    """Drafts one undo. It uses the ledger where that has the deliveries, and their files where not."""

    past: Past
    request: Undo
    taken: list[Receipt]
    """The receipts of the deliveries to take back."""
    other_holder: Callable[[SourceFile], Entry | None]
    wanted: TableSpec
    """The table's schema afterwards. An arriving upload may add columns to it."""
    arriving: list[Recorded] = field(default_factory=list)
    arrival: Receipt | None = None
    """The receipt for the upload that is loaded in the same step. `arriving` has its recorded rows."""
    shadow: Shadow | None = None
    """The shadow into which the arriving upload was read, unless it comes back from the ledger."""
    overridable: list[str] = field(default_factory=list)
    """The reasons to refuse that --force overrides."""
    risks: list[Risk] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    """The statements that run after the write, apart from the ledger's own."""
    from_files: ReplayedFromFiles | None = None
    """Set only if files had to be read again. Their replay's ledger then becomes the table's."""

    def draft(self) -> Draft:
        """Finds the rows with and without the deliveries, in the cheapest of three ways, and merges them."""
        past, settings = self.past, self.past.settings
        # Throughout this class, `own` are the deliveries to take back, as the ledger lists them.
        own = past.counted(of=[it.entry for it in self.taken])
        by_upload = {it.upload: it for it in own}
        unrecorded = [
            it for it in self.taken if past.may_lack_rows(it, by_upload.get(upload_number(it.entry.id)))
        ]
        # Only the ledger can show that adding the upload gives the same table as replacing would.
        if self.request.if_harmless and (unrecorded or past.ledger is None):
            raise self._held_as_resent()
        if self.request.arriving:
            self._read_arrival(self.request.arriving, own)
        if settings.traits.only_adds_rows and past.has_one_matching_rule:
            sides = self._sides_of_added_rows(own, unrecorded)
        elif unrecorded or past.ledger is None:
            sides = self._sides_from_files()
        else:
            sides = self._sides_from_ledger(own)
        merge = sides.merged(past.scratch, force=self.request.force)
        if not (isinstance(merge, ByRow) and self._others_only_deleted(merge)):
            self.risks.append(Risk.of_conflicts(merge.conflicts))
        return Draft(
            wanted=self.wanted,
            change=merge.change,
            write=merge.write,
            risks=self.risks,
            overridable=self.overridable,
            ending=self._ending,
        )

    def _read_arrival(self, entry: Entry, own: Sequence[Recorded]) -> None:
        """Gets the rows of the upload to load: from the ledger if it was undone, and else from its file."""
        past = self.past
        undone = [it for it in past.recorded(of=[entry]) if it.undone] if entry.was_undone else []
        last = max(undone, key=lambda it: it.loaded, default=None)
        if last and not self.taken and self._can_come_back(last, entry):
            self.arriving = self._with_marks(replace(last, undone=None))
            self.arrival = replace(past.receipts.last_loaded(entry.file), entry=entry)
            return
        load = ShadowLoad(
            "arriving",
            (for_shadow(self._without_shared_files(entry)),),
            self.wanted,
            settings={"resent": "add"},
        )
        self.shadow, read = past.read(load)
        [receipt] = [it for it in self.shadow.receipts if it.entry.round == 0]
        if receipt.verdict != LOADED and not receipt.verdict.is_repeat:
            raise Refused(receipts=(receipt,))
        self.wanted = replace(self.shadow.table or self.wanted, ref=past.ref)
        arrived = replace(entry, set_aside=receipt.entry.set_aside)
        self.arrival = replace(receipt, entry=arrived, verdict=LOADED, notes={})
        # The upload is applied last, unless it corrects one of the same date, whose turn it then takes.
        place = past.ledger.count if past.ledger else 0
        if corrected := [it for it in self.taken if it.entry.as_of == entry.as_of]:
            first = min(corrected, key=lambda it: it.applied or it.finished)
            self.arrival = replace(self.arrival, applied=first.applied or first.finished)
            place = next((it.place for it in own if it.upload == upload_number(first.entry.id)), place)
        self.arriving = [replace(it, place=place, is_judged=not entry.force) for it in read]

    def _can_come_back(self, recorded: Recorded, entry: Entry) -> bool:
        """True if the undone delivery can be restored from the ledger, without reading its file again."""
        past = self.past
        if entry.parts is not None and not self._has_its_parts(recorded, entry):
            return False
        return recorded.rules == era_of(past.settings) or not past.can_be_read(entry)

    def _has_its_parts(self, recorded: Recorded, entry: Entry) -> bool:
        """True if the recorded rows are those of the files that the marker now brings to the table."""
        past = self.past
        if set(map(content_id, entry.files)) != set(
            map(content_id, past.receipts.last_loaded(entry.file).entry.files)
        ):
            return False
        if not past.settings.traits.only_adds_rows:
            return True
        # The rows of a file that several deliveries list are recorded under only one of them.
        others = (
            it.entry for it in past.receipts.every_round if it.verdict == LOADED and it.entry.id != entry.id
        )
        shared = {file.name for it in others for file in it.files} & {it.name for it in entry.files}
        due = {it.name for it in self._without_shared_files(entry).files}
        [rows] = past.rows_of([recorded], self.wanted)
        files = distinct(select(columns(INPUT, [staged.FILE.name]), rows.source))
        found = [f"{it[staged.FILE.name]}/" for it in past.scratch.look_up(files)] if shared else []
        return all(any(it.startswith(f"{name}/") for it in found) == (name in due) for name in shared)

    def _with_marks(self, recorded: Recorded) -> list[Recorded]:
        """Records an undone delivery anew if a migration kept it without the marks that its mode needs."""
        past, stated = self.past, dict.fromkeys(recorded.source.ledger.stated, 0)
        if recorded.layout is not None or not orders_by_as_of(past.settings):
            return [recorded]
        replay = past.replay(self.wanted, Ledger(past.scratch.new_table("ledger"), True, stated=stated))
        replay.apply(past.stage([recorded], self.wanted), era=recorded.rules)
        if error := replay.stopped.get(recorded.upload):
            raise self._stopped(error)
        return [
            replace(it, place=recorded.source.ledger.count) for it in past.listed(replay.marks, replay.ledger)
        ]

    def _sides_from_ledger(self, own: list[Recorded]) -> Sides:
        """Replays the keys that the recorded deliveries `own` touched, with them and without them."""
        past, wanted, settings = self.past, self.wanted, self.past.settings
        affected = affected_by(past, wanted, own, self.arriving)
        counted = affected.counted
        compared = own
        if self.shadow and self.arriving and not self.taken and settings.snapshot:
            # A late snapshot goes before those that it should have preceded.
            [late] = self.arriving
            places = [it.place for it in counted if it.position > late.position]
            self.arriving = [replace(late, place=min([late.place, *places]))]
            if settings.traits.keeps_history:
                compared = sorted(
                    (it for it in counted if it.position < late.position), key=lambda it: it.position
                )
        self._apply_brake(compared)
        others = [it for it in counted if it not in own]
        # These are the deliveries of the table as it is, as it is to be, and with the upload only added.
        choices = [counted, [*others, *self.arriving]]
        choices += [[*counted, *self.arriving]] if self.request.if_harmless else []
        choices = [past.without_replaced_snapshots(it) for it in choices]
        every = dict.fromkeys(it for choice in choices for it in choice)
        deliveries = [*affected.deliveries, *self.arriving]
        before = rows_before(past, own, self.taken, deliveries, wanted, affected.selection)
        selection = changed_keys(past, wanted, affected, own, self.arriving, before.rows if before else None)
        runs = past.stage(every, wanted, selection)

        def replayed(choice: list[Recorded]) -> Replay:
            replay, left_out = past.from_baseline(wanted, selection), every.keys() - choice
            # If the table's rows from just before the upload are known, they replace the replay's at that
            # point. What others had written, and the upload overwrote, then comes back.
            if before is None:
                return replay.apply(runs, left_out)
            replay.apply(runs, left_out | (every.keys() - before.deliveries), goes_on=True)
            replay.replace_rows(selection.of(before.rows) if selection else before.rows)
            return replay.apply(runs, left_out | before.deliveries)

        old, new, *added = map(replayed, choices)
        self._refuse_if_stopped(new)
        live = Rows.of(self._table, wanted.fields)
        sides = past.sides(old.rows, new.rows, selection.of(live) if selection else live)
        if own and selection and not (added or before) and settings.key and not stores_snapshots(settings):
            self.risks += self._unseen_changes(own, affected.deliveries, selection, sides)
        # Under `if_harmless`, the upload is held unless adding it gives the same rows as replacing. If it
        # does, it is only added, and nothing is taken back.
        if added:
            difference = RowChange(new.rows, added[0].rows, sides.unrepeatable.columns)
            if past.scratch.queries.row(select({"differing": difference.count_differing()}))["differing"]:
                raise self._held_as_resent()
            self.taken = []
        return DrawnDefaults(past, wanted.fields, deliveries).compared_in(sides)

    def _unseen_changes(
        self, own: list[Recorded], deciding: list[Recorded], selection: Selection, sides: Sides
    ) -> Iterator[Risk]:
        """Finds the inserts and deletes by others that these uploads wrote over.

        This is for when the table's earlier rows cannot be read. The ledger never saw those changes, but they
        show in how many rows the uploads' batches inserted.
        """
        past, ledger, key, wanted = self.past, self.past.ledger, selection.key, self.wanted
        assert ledger is not None
        if any(it.loaded < time for it in own for time in (ledger.exact_from, ledger.rematched) if time):
            return  # The counts are by other rules, or rest on deliveries that are forgotten.
        inserted = sum({it.batch: it.counts.inserted for it in self.taken}.values())
        going = sides.old.absent_from(sides.new, key)
        surplus = past.scratch.queries.row(select({"going": going.count()}))["going"] - inserted
        uploads = {it.upload for it in own}
        others = [it for it in deciding if it.upload not in uploads]
        # More rows would go than the batches inserted, so the uploads may have updated rows that others
        # inserted.
        if surplus > 0:
            baseline = [Rows.of(past.baseline, wanted.fields)] if past.baseline else []
            if explained := [*past.rows_of(others, wanted, selection), *baseline]:
                going = going.absent_from(Rows.union([it.as_columns(wanted.fields) for it in explained]), key)
            yield Risk(f"{going.count()} - {inserted}", _TAKEN_OVER, "rows go", going)
        # A batch that inserted more than the ledger explains brought back rows that others had deleted. Its
        # counts can only be laid to this upload if it was alone in the batch.
        is_lone = [it.batch_files for it in self.taken] == [1] and not self.arriving
        is_in_doubt = inserted and (surplus < 0 or any(it.undone for it in others))
        if is_lone and is_in_doubt and not past.settings.traits.keeps_history:
            before = past.replayed([it for it in others if it.counted_at(own[0].loaded)], wanted, selection)
            reinserted = f"{inserted} + {before.count()} - {self.taken[0].rows}"
            yield Risk(reinserted, _REINSERTED, "rows go or change", before)

    def _apply_brake(self, own: Sequence[Recorded]) -> None:
        """Refuses an arriving snapshot that would remove more rows than the config allows.

        It is compared by key with the last of `own`. Without that or a key, its number of rows is compared
        with that of the newest upload that it replaces.
        """
        past, settings, entry = self.past, self.past.settings, self.request.arriving
        if not (entry and self.arrival and settings.deletes_absent_rows) or entry.force:
            return
        current = max(self.taken, key=lambda it: it.entry.file.created).rows if self.taken else 0
        removed = current - self.arrival.rows
        if own and self.arriving and settings.key:
            key = past.key_of((*settings.scope, *settings.key), self.wanted)
            passes = column(INPUT, STAGED_PASSES.name)
            before, after = (
                Selection.keys_of(key, (rows.where(passes) for rows in past.rows_of(it, self.wanted)))
                for it in (own[-1:], self.arriving)
            )
            absent = Rows(f"{nested(before.query)} EXCEPT DISTINCT {nested(after.query)}", before.fields)
            [found] = past.scratch.look_up(select({"had": before.count(), "lacks": absent.count()}))
            current, removed = found["had"], found["lacks"]
        try:
            refuse_removal(settings, current, removed)
        except DeliveryError as error:
            raise self._stopped(error) from None

    def _sides_of_added_rows(self, own: list[Recorded], unrecorded: list[Receipt]) -> Sides:
        """Finds the rows to remove and add in a mode that only adds, where no other delivery matters."""
        past, wanted = self.past, self.wanted
        # A file that another loaded manifest also lists keeps its rows, which pass to that delivery.
        live, holders = Rows.of(self._table, wanted.fields), {}
        for receipt in self.taken:
            for file in receipt.entry.parts or ():
                if holder := self.other_holder(file):
                    holders[receipt.entry.id, file.name] = holder
        if past.ledger and own:
            self.statements += [
                amending.hand_over(past.ledger, *it, heir.id, heir.file, heir.as_of)
                for it, heir in holders.items()
            ]
        going = [
            rows.where(f"NOT {is_from(column(INPUT, staged.FILE.name), [name for _, name in holders])}")
            for rows in past.rows_of(own, wanted)
        ]
        old = Rows.union([it.as_columns(wanted.fields) for it in going] or [Rows.none(wanted.fields)])
        new = past.replay(wanted).apply(past.stage(self.arriving, wanted))
        self._refuse_if_stopped(new)
        if not unrecorded:
            return past.sides(old, new.rows, live)
        entries = [self._without_shared_files(it.entry) for it in unrecorded]
        earlier, risks = unrecorded_rows(
            past, wanted, unrecorded, entries, {it.entry.id for it in self.taken}
        )
        self.risks += risks
        sides = past.sides(Rows.union([old, earlier]), new.rows, live, rereads=True)
        if past.ledger and past.baseline:
            # The baseline has the unrecorded rows too, and a later replay must not bring them back.
            held = earlier.as_columns(past.baseline.fields)
            self.statements.append(
                RowChange(held, Rows.none(held.fields), sides.unrepeatable.columns).merge_into(past.baseline)
            )
        lacked = set.intersection(*(set(it.lacked) for it in unrecorded))
        return replace(
            sides, filled_by_others=(*sides.filled_by_others, *sorted(lacked - set(sides.filled_by_others)))
        )

    def _sides_from_files(self) -> Sides:
        """Reads the files that the ledger lacks, and replays the whole table into a new ledger."""
        past, wanted = self.past, self.wanted
        self._apply_brake([])
        found = replayed_from_files(past, wanted, self.taken, self.arrival, self.arriving)
        self.overridable += found.overridable
        self.risks += found.risks
        self.from_files = found
        self._refuse_if_stopped(found.new)
        return found.sides

    def _others_only_deleted(self, merge: ByRow) -> bool:
        """True if the rows that are missing were deleted by others, and not changed. That is no conflict.

        Rows have no identity here, so any row of others that shares a value with one may be that row.
        """
        past, queries, sides = self.past, self.past.scratch.queries, merge.sides
        if not queries.row(select({"absent": merge.conflicts.count()}))["absent"]:
            return True
        if past.ledger is None:
            return False
        made = past.replayed(past.counted(), self.wanted)
        foreign = RowChange(Rows.of(self._table, self.wanted.fields), made, sides.unrepeatable.columns)
        missing, theirs = (
            Rows.of(past.scratch.keep_current("unmatched", it)).cells(foreign.compared)
            for it in (merge.conflicts, foreign.going_from(foreign.old))
        )
        return not queries.rows(
            f"SELECT 1 AS found FROM {nested(f'{missing} INTERSECT DISTINCT {theirs}')} LIMIT 1"
        )

    def _without_shared_files(self, entry: Entry) -> Entry:
        """Leaves out the files that another loaded manifest lists, as `append` added those only once."""
        if entry.parts is None or not self.past.settings.traits.only_adds_rows:
            return entry
        return replace(entry, parts=tuple(it for it in entry.parts if not self.other_holder(it)))

    def _refuse_if_stopped(self, replay: Replay) -> None:
        """Refuses an arriving upload that the replay has stopped, and objects to the loss of any other."""
        for upload, error in replay.stopped.items():
            if any(it.upload == upload for it in self.arriving):
                raise self._stopped(error)
            self.overridable.append(f"A later file cannot be applied without it: {error}")

    def _stopped(self, error: DeliveryError) -> Refused:
        entry = self.request.arriving
        assert entry is not None
        return Refused(receipts=(Receipt(entry, verdict_for(error, entry.file), entry.recorded),))

    def _held_as_resent(self) -> Refused:
        assert self.request.arriving is not None
        return self._stopped(held_as_resent(self.request.arriving.file, self.past.settings))

    @property
    def _table(self) -> TableSpec:
        assert self.past.table is not None
        return self.past.table

    def _ending(self, now: datetime) -> Ending:
        """Returns the receipts, and the statements that make the ledger agree with the table afterwards."""
        past = self.past

        def verdict(file: SourceFile) -> Verdict:
            by_command = Verdict(UNDONE, UNDONE, f"{file.uri}: taken back with `loader undo`.")
            return replaced_verdict(file) if self.arrival else by_command

        receipts = [
            Receipt(replace(it, round=it.round + 1, recorded=now), verdict(it.file), now)
            for it in (receipt.entry for receipt in self.taken)
        ]
        ending = Ending(
            self._memory(), (*receipts, *filter(None, [self.arrival])), after=tuple(self.statements)
        )
        if self.from_files:
            return self.from_files.ending(ending, now)
        if not (ledger := past.ledger):
            return ending
        statements, side_table = list(self.statements), None
        if self.taken and past.reader:
            statements.append(amending.mark_undone(ledger, [it.entry.id for it in self.taken], now))
        for it in self.arriving:
            if it.source is not past.reader:
                ledger, statement = amending.add_arrival(
                    ledger, it.source.spec, it.source.ledger, it.place, now
                )
                side_table = replace(it.source.spec, ref=ledger.table)
            else:
                ledger, statement = amending.bring_back(ledger, it.source.spec, it.upload, it.loaded, now)
            statements.append(statement)
        memory = replace(ending.memory, ledger=ledger)
        return replace(ending, memory=memory, after=tuple(statements), side_table=side_table)

    def _memory(self) -> Memory:
        """Returns what the head is to hand on to later batches.

        What it knows of the marks and of recent row counts is now outdated. It is dropped, so that the next
        batch looks it up again.
        """
        memory = self.past.head.memory
        if self.shadow:
            memory = replace(memory, inferred=self.shadow.memory.inferred, habits=self.shadow.memory.habits)
        elif memory.habits and not (self.arrival or self.past.receipts.has_loaded_besides(self.taken)):
            memory = replace(memory, habits={})  # No file is left that could have taught them.
        return replace(memory, mode=without_marks(memory.mode), volumes=None)
