"""Undoes a delivery that the ledger lacks: one of an earlier release, a pruned one, or any with no ledger.

The files are read again. If the delivery's own file is gone, as it is once a correction has overwritten it,
the marks tell which rows were its. A mark says which upload last decided a key.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from loader.model.sql.statements import INPUT, column, nested, select
from loader.model.values import TableSpec
from loader.planning.ledger import amending
from loader.planning.ledger.layout import STAGED_PASSES, can_record, plain
from loader.planning.ledger.recording import era_of, stores_snapshots
from loader.planning.ledger.state import Ledger
from loader.planning.modes.marked_keys import marked_keys, row_key, without_marks
from loader.replay.past.gathering import (
    Gathered,
    deciding_receipts,
    from_the_start,
    gather_as_loaded,
    upload_of,
)
from loader.replay.past.new_ledger import NewLedger
from loader.replay.past.replaying import Replay
from loader.replay.past.table_past import Past
from loader.replay.sql.row_changes import RowChange
from loader.replay.sql.row_sets import Rows
from loader.replay.sql.three_way_merge import Sides
from loader.replay.swap.drafts import Ending, Risk, lost_files
from loader.replay.undo.arrival import apply_brake
from loader.replay.undo.undoing import Undoing

_OVERWRITTEN = (
    "The table had rows that no file explains, and this upload may have overwritten or deleted some. "
    "It was loaded with no ledger, so those values would not come back."
)
_READ_OTHERWISE = (
    "Other files must be read again, and today's config reads them otherwise, so their rows would change "
    "too. Run `loader migrate {table}` first."
)


def sides_from_files(undoing: Undoing) -> Sides:
    """Replays the whole table without the deliveries, into a new ledger, and returns the sides to merge."""
    past, wanted, to_undo, arrival = undoing.past, undoing.wanted, undoing.to_undo, undoing.arrival
    apply_brake(undoing, [])
    ids, keeps_history = {it.entry.id for it in to_undo}, past.settings.traits.keeps_history
    staying = [*(it for it in past.receipts.loaded if it.entry.id not in ids), *filter(None, [arrival])]
    # The table as it was loaded is made from files too, if the ledger began too late to give it and the
    # files to undo can still be read.
    can_replay_both = past.has_unrecorded_files and all(past.can_be_read(it.entry) for it in to_undo)
    choices = [staying, past.receipts.loaded] if can_replay_both else [staying]
    gathered, lost = gather_as_loaded(past, wanted, choices, undoing.arriving)
    undoing.overridable += lost_files(lost)
    # The rows of a lost file that was never recorded stay in the table, although no replay gives them.
    is_explained = not (lost and past.has_unrecorded_files)
    undoing.new_ledger = ledger = NewLedger(gathered, wanted, gathered.stated, records=is_explained)
    adopted = _rows_of_no_file(undoing, gathered) if can_replay_both and is_explained else None
    old_replay = past.replay(wanted)
    if adopted:
        ledger.replay.ledger = replace(ledger.replay.ledger, baseline=adopted.ref)
        for replay in (old_replay, ledger.replay):
            replay.start_with(Rows.of(adopted, wanted.fields))
    new = from_the_start(ledger.replay, past, gathered.of(staying))
    undoing.refuse_if_stopped(new)
    if can_replay_both:
        as_loaded = gathered.of(deciding_receipts(past, past.receipts.loaded))
        old = from_the_start(old_replay, past, as_loaded).rows
    else:
        old = past.replayed(past.deliveries_not_undone(), wanted)
    sides = past.sides(old, new.rows, undoing.live, rereads=True)
    undone, rules = [*gathered.undone, *gathered.of(to_undo)], era_of(past.settings).rules
    # The ledger's last era must stay that of the table's mode.
    if not any(map(gathered.lacks, to_undo)) and all(it.rules.rules == rules for it in undone):
        ledger.add_undone(undone, lambda it: past.as_recorded(it, wanted))
    if not past.has_unrecorded_files:
        _object_if_read_otherwise(undoing, gathered, sides)
        return sides
    # The old side then includes others' changes. Only these uploads' keys are merged, so the rest stays.
    if not can_replay_both and (touched := _decided_by_these_uploads(undoing, new)):
        sides = replace(sides, old=old.where(touched), new=new.rows.where(touched))
    if keeps_history or not (can_replay_both and all(map(past.receipts.only_inserted, to_undo))):
        undoing.risks += _overwritten_rows(undoing, gathered, old, adopted)
    if keeps_history:
        undoing.risks.append(Risk(_adopted_versions(past, sides), _OVERWRITTEN))
    if past.ledger_table and not is_explained:  # The lost files' rows must still win over older ones.
        new.start_with_marks(past.ledger_table, without=[it.entry.file for it in to_undo])
    unfilled = [] if can_replay_both else past.unfilled(wanted, gathered.stated)
    return sides.keeping(it.name for it in unfilled)


def _rows_of_no_file(undoing: Undoing, gathered: Gathered) -> TableSpec | None:
    """Stores the baseline's rows whose keys no file from before the ledger has, as the next baseline.

    Returns None if there are none, or if a file may change other rows than those of its own keys.
    """
    past, wanted = undoing.past, undoing.wanted
    key = past.independent_key(wanted)
    if not (key and can_record(past.settings) and past.baseline) or stores_snapshots(past.settings):
        return None
    recorded = {it.upload for it in past.deliveries_not_undone()}
    earlier = [it for it in gathered.of(past.receipts.loaded) if it.upload not in recorded]
    rows = Rows.of(past.baseline, wanted.fields)
    if earlier:
        rows = RowChange(rows, past.select(key, past.rows_of(earlier, wanted)).of(rows)).going
    if not past.scratch.look_up(select({"found": rows.count()}))[0]["found"]:
        return None
    return past.scratch.fill(past.scratch.new_table("baseline", is_lasting=True), rows)


def _overwritten_rows(
    undoing: Undoing, gathered: Gathered, old: Rows, adopted: TableSpec | None
) -> Iterator[Risk]:
    """Finds signs that the uploads changed or deleted rows which no file gives, and so no replay has.

    `old` is the replay with the uploads, which began with the rows `adopted`.
    """
    past, wanted, counts = undoing.past, undoing.wanted, [it.counts for it in undoing.to_undo]
    surplus = f"{old.count()} - {Rows.of(adopted).count() if adopted else 0} - {past.rows_written}"
    # The delete of such a row leaves no trace in the replays, so the undo may seem to change nothing.
    yield Risk(surplus, _OVERWRITTEN, None if any(it.deleted for it in counts) else "rows go or change")
    # Nor does its update, by SQL that would not have inserted the row.
    if (past.settings.clauses or past.settings.sql) and any(it.updated for it in counts):
        loaded = past.replayed(past.deliveries_not_undone(), wanted)
        key, own = past.independent_key(wanted), gathered.of(undoing.to_undo)
        if key and own:
            selection = past.select(key, past.rows_of(own, wanted))
            loaded, old = selection.of(loaded), selection.of(old)
        yield Risk(f"{loaded.count()} - {old.count()}", _OVERWRITTEN)


def _object_if_read_otherwise(undoing: Undoing, gathered: Gathered, sides: Sides) -> None:
    """Keeps the undo from applying a changed config to the rows of the other files that it has read again.

    A change of `read` is stored nowhere, but shows in recorded rows that the file no longer gives.
    """
    past, wanted, shadow = undoing.past, undoing.wanted, gathered.shadow
    if shadow is None:
        return
    text = _READ_OTHERWISE.format(table=past.ref)
    uploads, accepted = set(map(upload_of, shadow.loaded)), past.accepted_at
    recorded = [it for it in past.deliveries_not_undone() if it.upload in uploads]
    loads = (it.finished for it in gathered.receipts if upload_of(it) in uploads)
    if accepted and any(it < accepted for it in loads):
        undoing.overridable.append(text)
    elif recorded:
        passes = column(INPUT, STAGED_PASSES.name)
        then, today = (
            Rows.union([rows.where(passes) for rows in past.rows_of(it, wanted)], wanted.fields)
            for it in (recorded, gathered.of(shadow.loaded))
        )
        undoing.risks.append(Risk(RowChange(then, today, sides.unrepeatable.columns).going.count(), text))


def with_new_ledger(undoing: Undoing, new: NewLedger, ending: Ending, now: datetime) -> Ending:
    """Returns the undo's ending, changed so that the table takes over the replay's ledger."""
    past, mode, ledger = undoing.past, new.replay.memory, new.state(now, forgets_now=not new.has_undone)
    if ledger.records:
        ledger = replace(ledger, baseline=past.adopted.ref if past.adopted else ledger.baseline)
        if undoing.to_undo and new.replay.ledger_table:
            marking = amending.mark_undone(ledger, [it.entry.id for it in undoing.to_undo], now)
            ending = replace(ending, after=(*ending.after, marking))
    elif can_record(past.settings):
        # Lost files have left rows that no replay gives, so the ledger begins again from a copy of the table.
        # It begins just after `now`, so that the receipts of this very swap also count as older.
        ref, began = past.scratch.new_table("baseline", is_lasting=True), now + timedelta.resolution
        ledger, mode = Ledger(ledger.table, True, ref, began, exact_from=now, tidied=now), without_marks(mode)
        baseline = TableSpec(ref, tuple(map(plain, undoing.wanted.fields)))
        copying = Rows.of(undoing.wanted).in_place_of_all(baseline)
        ending = replace(ending, after=(*ending.after, copying), side_table=baseline)
    return replace(ending, memory=replace(ending.memory, ledger=ledger, mode=mode))


def _decided_by_these_uploads(undoing: Undoing, new: Replay) -> str | None:
    """Returns the condition that an undone or arriving upload last decided a row's key, if marks can tell."""
    past, settings, arrival = undoing.past, undoing.past.settings, undoing.arrival
    if past.ledger_table is None or settings.traits.order_matters(settings):
        return None
    keys = [marked_keys(settings, past.ledger_table, [it.entry.file for it in undoing.to_undo])]
    if arrival and new.ledger_table:
        keys.append(marked_keys(settings, new.ledger_table, [arrival.entry.file]))
    return f"{row_key(settings, undoing.wanted.fields)} IN {nested(' UNION ALL '.join(keys))}"


def _adopted_versions(past: Past, sides: Sides) -> str:
    """Returns the SQL that counts the versions which no file gives, among the keys that can change."""
    settings, live = past.settings, sides.live
    if not settings.snapshot:
        touched = RowChange(sides.old, sides.new, sides.unrepeatable.columns).going
        live = live.among(touched, (*settings.scope, *settings.key))
    return live.count_absent_from([sides.old], sides.identity)
