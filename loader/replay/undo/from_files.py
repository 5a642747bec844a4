"""Undoes a delivery that the ledger lacks: one of an earlier release, a pruned one, or any with no ledger.

Its rows are found by reading files again. If its own file is gone, as it is once a correction has overwritten
it, the marks or a column that names the file tell which rows were its.
"""

from collections.abc import Container, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from loader.model.columns.names import find_field
from loader.model.frozen import frozen
from loader.model.sql.quoting import string_literal
from loader.model.sql.statements import INPUT, any_of, column, nested
from loader.model.values import TableSpec
from loader.model.wording import listed
from loader.planning.ledger.layout import can_record, plain
from loader.planning.ledger.state import Ledger
from loader.planning.modes.marked_keys import marked_keys, row_key, without_marks
from loader.planning.schema.definition import ACCEPTED
from loader.replay.past.ledger_reader import Recorded
from loader.replay.past.replaying import Replay
from loader.replay.past.rereading import FileReplays
from loader.replay.past.table_past import Past
from loader.replay.sql.row_changes import RowChange
from loader.replay.sql.row_sets import Rows
from loader.replay.sql.three_way_merge import Sides
from loader.replay.swap.drafts import Ending, Refused, Risk, lost_files
from loader.replay.workspace.shadows import ShadowLoad
from loader.state.protocol.batches import LOADED
from loader.state.protocol.deliveries import Entry, Receipt

_OVERWRITTEN = (
    "The table had rows that no file explains, and this upload may have overwritten or deleted some. "
    "It was loaded with no ledger, so those values would not come back."
)


@frozen
class ReplayedFromFiles:
    """The merge for an undo, with all that speaks against it."""

    table: TableSpec
    """The table after the undo."""
    sides: Sides
    new: Replay
    """The replay without the undone deliveries, whose ledger becomes the table's."""
    risks: Sequence[Risk]
    overridable: Sequence[str]
    """The reasons to refuse that --force overrides."""
    baseline: TableSpec | None = None
    """Set if lost files leave rows that no replay gives. The table is copied here, for a new ledger."""

    def ending(self, ending: Ending, now: datetime) -> Ending:
        """Returns the undo's ending, changed so that the table takes over the replay's ledger."""
        ledger, mode = self.new.ledger, self.new.memory
        if self.baseline:
            # The ledger begins again from a copy of the table. It begins just after `now`, so that the
            # receipts of this very swap also count as older.
            began = now + timedelta.resolution
            ledger, mode = Ledger(ledger.table, True, self.baseline.ref, began), without_marks(mode)
            after = (*ending.after, Rows.of(self.table).in_place_of_all(self.baseline))
            ending = replace(ending, after=after, side_table=self.baseline)
        # The new ledger knows nothing of the table before now, and its first pruning is timed from now.
        ledger = replace(ledger, exact_from=now, tidied=now)
        return replace(ending, memory=replace(ending.memory, ledger=ledger, mode=mode))


def replayed_from_files(
    past: Past,
    wanted: TableSpec,
    taken: Sequence[Receipt],
    arrival: Receipt | None,
    arriving: Sequence[Recorded],
) -> ReplayedFromFiles:
    """Replays the whole table without the deliveries `taken`, and prepares the merge of the difference.

    `wanted` is the table's schema afterwards. If an upload replaces them, `arrival` is its receipt, and
    `arriving` has its rows, which have been read already.
    """
    assert past.table is not None
    ids, keeps_history = {it.entry.id for it in taken}, past.settings.traits.keeps_history
    staying = [*(it for it in past.receipts.loaded if it.entry.id not in ids), *filter(None, [arrival])]
    staying.sort(key=lambda it: (it.applied or it.finished, it.entry.position))
    # Replay 0 is the table as it should be. Replay 1, the table as it was loaded, is made from files if the
    # ledger began too late to give it, and the files to undo can still be read.
    can_replay_both = past.has_unrecorded_files and all(past.can_be_read(it.entry) for it in taken)
    choices = [staying, past.receipts.loaded] if can_replay_both else [staying]
    reread = FileReplays(past, wanted, choices, arriving)
    overridable = [*_loaded_by_another_config(past, taken), *lost_files(reread.lost)]
    new = reread.replay(0, is_kept=True)
    old = reread.replay(1).rows if can_replay_both else past.replayed(past.counted(), wanted)
    sides = past.sides(old, new.rows, Rows.of(past.table, wanted.fields), rereads=True)
    if not past.has_unrecorded_files:
        return ReplayedFromFiles(wanted, sides, new, (), overridable)
    # The old side then includes others' changes. Only these uploads' keys are merged, so the rest stays.
    if not can_replay_both and (touched := _is_marked(past, wanted, taken, arrival, new)):
        sides = replace(sides, old=old.where(touched), new=new.rows.where(touched))
    risks = []
    if keeps_history or not (can_replay_both and all(map(past.receipts.only_inserted, taken))):
        risks.append(Risk(f"{old.count()} - {past.rows_written}", _OVERWRITTEN, "rows go or change"))
    if keeps_history:
        risks.append(Risk(_adopted_versions(past, sides), _OVERWRITTEN))
    sides = sides if can_replay_both else sides.keeping(reread.unfilled_columns)
    baseline = None
    if not reread.explains_table:
        if past.marks:  # The lost files' rows stay, and must still win over older ones.
            new.start_with_marks(past.marks, without=[it.entry.file for it in taken])
        if can_record(past.settings):
            ref = past.scratch.new_table("baseline", is_lasting=True)
            baseline = TableSpec(ref, tuple(map(plain, wanted.fields)))
    return ReplayedFromFiles(wanted, sides, new, risks, overridable, baseline)


def _loaded_by_another_config(past: Past, taken: Sequence[Receipt]) -> list[str]:
    accepted = past.head.memory.definition.get(ACCEPTED)
    if not (accepted and any(it.finished < datetime.fromisoformat(accepted) for it in taken)):
        return []
    return [
        "The upload was loaded by the config from before `migrate --from-now`, so its rows may not "
        f"be found. Run `loader migrate {past.ref}` first."
    ]


def _is_marked(
    past: Past, wanted: TableSpec, taken: Sequence[Receipt], arrival: Receipt | None, new: Replay
) -> str | None:
    """Returns the condition that the marks name one of these uploads for a row's key."""
    settings = past.settings
    if past.marks is None or settings.traits.order_matters(settings):
        return None
    keys = [marked_keys(settings, past.marks, [it.entry.file for it in taken])]
    if arrival and new.marks:
        keys.append(marked_keys(settings, new.marks, [arrival.entry.file]))
    return f"{row_key(settings, wanted.fields)} IN {nested(' UNION ALL '.join(keys))}"


def unrecorded_rows(
    past: Past,
    wanted: TableSpec,
    receipts: Sequence[Receipt],
    entries: Sequence[Entry],
    taken: Container[str],
) -> tuple[Rows, list[Risk]]:
    """Finds the rows that these deliveries appended: in their files, or by a column that names the file.

    Returns the rows, in the columns of `wanted`, and the risk that some were missed. Raises `Refused` if they
    cannot be found. `entries` are the deliveries of `receipts`, with only the files whose rows are to go.
    `taken` are the ids of all the deliveries that the undo takes back.
    """
    assert past.table is not None
    live = Rows.of(past.table, wanted.fields)
    rebuild = f"load the table again from the right files with `loader rebuild {past.ref} SOURCE`"
    if all(map(past.can_be_read, entries)):
        shadow, read = past.read(ShadowLoad.as_accepted("taken", entries, wanted, past.settings))
        if failed := shadow.failed:
            raise Refused(
                f"The rows of {failed[0].entry.file.uri} cannot be found, as it no longer loads "
                f"({failed[0].verdict.code}). Undo it under the config that loaded it, or {rebuild}."
            )
        return Rows.union(
            [it.as_columns(live.fields) for it in past.rows_of(read, wanted)] or [Rows.none(live.fields)]
        ), []
    named = (it.name for it in past.settings.columns if (it.expr or "").strip() == "$input._file")
    file_column = next(filter(None, (find_field(past.table.fields, it) for it in named)), None)
    namesakes = (
        it for entry in entries for it in past.receipts.named_like(entry.file) if it.verdict == LOADED
    )
    if file_column is None or any(it.entry.id not in taken for it in namesakes):
        raise Refused(
            f"The rows of {listed([it.file.uri for it in entries])} cannot be told from the others, as "
            f"the ledger does not have them and its bytes are gone. To remove them, {rebuild}."
        )
    names = [file.name for entry in entries for file in entry.files]
    rows = Rows.of(
        past.scratch.keep_current("named", live.where(is_from(column(INPUT, file_column.name), names)))
    )
    loaded = sum(it.rows for it in receipts if not it.notes.get("filtered"))
    staying = "{count} of its rows do not name their file, so they would stay."
    return rows, [Risk(f"{loaded} - {rows.count()}", staying)]


def _adopted_versions(past: Past, sides: Sides) -> str:
    """Returns the SQL that counts the versions which no file gives, among the keys that can change."""
    settings, live, change = past.settings, sides.live, RowChange(sides.old, sides.new)
    if not settings.snapshot:
        key = (*settings.scope, *settings.key)
        touched = replace(change, ignored=sides.unrepeatable.columns).going_from(sides.old)
        live = live.where(f"{live.text(key)} IN (SELECT {touched.text(key)} FROM {touched.source})")
    return live.count_absent_from([sides.old], sides.identity)


def is_from(file: str, names: Sequence[str]) -> str:
    """Returns the condition that the SQL value `file` is one of these names, or is in such an archive."""
    return any_of(
        f"STARTS_WITH(CONCAT({file}, '/'), {string_literal(f'{name}/')})" for name in dict.fromkeys(names)
    )
