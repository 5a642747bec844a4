"""The undo in a mode that only adds rows. No other delivery matters there, so none is replayed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from loader.model.columns import staged
from loader.model.columns.names import find_field
from loader.model.sql.quoting import string_literal
from loader.model.sql.statements import INPUT, any_of, column
from loader.model.wording import listed
from loader.planning.ledger import amending
from loader.replay.sql.row_changes import RowChange
from loader.replay.sql.row_sets import Rows
from loader.replay.sql.three_way_merge import Sides
from loader.replay.swap.drafts import Refused, Risk
from loader.replay.undo.undoing import Undoing
from loader.replay.workspace.shadows import ShadowLoad
from loader.state.protocol.batches import LOADED
from loader.state.protocol.deliveries import Entry


def sides_of_added_rows(undoing: Undoing) -> Sides:
    """Returns the rows to remove, those to add, and the table's present rows."""
    past, wanted, own = undoing.past, undoing.wanted, undoing.recorded_to_undo
    # A file that another loaded manifest also lists keeps its rows, which pass to that delivery.
    heirs = {
        (it.entry.id, file.name): holder
        for it in undoing.to_undo
        for file in it.entry.parts or ()
        if (holder := undoing.other_holder(file))
    }
    if past.ledger and own:
        undoing.statements += [
            amending.hand_over(past.ledger, *it, heir.id, heir.file, heir.as_of) for it, heir in heirs.items()
        ]
    stays = _is_from(column(INPUT, staged.FILE.name), [name for _, name in heirs])
    old = Rows.union([it.where(f"NOT {stays}") for it in past.rows_of(own, wanted)], wanted.fields)
    new = past.replay(wanted).apply(past.stage(undoing.arriving, wanted))
    undoing.refuse_if_stopped(new)
    entries = [undoing.without_shared_files(past.dated(it.entry)) for it in undoing.unrecorded]
    entries += _inherited_unrecorded(undoing)
    if not entries:
        return past.sides(old, new.rows, undoing.live)
    earlier = undoing.added_by_files = _unrecorded_rows(undoing, entries)
    sides = past.sides(Rows.union([old, earlier]), new.rows, undoing.live, rereads=True)
    if past.ledger and past.baseline:
        # The baseline has the unrecorded rows too, and a later replay must not bring them back.
        held = earlier.as_columns(past.baseline.fields)
        removal = RowChange(held, Rows.none(held.fields), sides.unrepeatable.columns)
        undoing.statements.append(removal.merge_into(past.baseline))
        undoing.changes_baseline = True
    lacked = set.intersection(*(set(it.lacked) for it in undoing.unrecorded or undoing.to_undo))
    return replace(sides, filled_by_others=tuple(sorted(lacked.union(sides.filled_by_others))))


def _inherited_unrecorded(undoing: Undoing) -> Iterator[Entry]:
    """Yields recorded manifests with only the files that passed to them from one older than the ledger."""
    # A file that another of the undone deliveries accounts for is left to that one.
    seen = {file.name for it in undoing.unrecorded for file in it.entry.files}
    for entry in (it.entry for it in undoing.to_undo if it not in undoing.unrecorded):
        if entry.parts and undoing.past.has_unrecorded_files:
            names = undoing.misrecorded_files(entry, undoing.recorded_to_undo) - seen
            seen |= names
            if parts := tuple(it for it in undoing.without_shared_files(entry).files if it.name in names):
                yield replace(entry, parts=parts)


def _unrecorded_rows(undoing: Undoing, entries: Sequence[Entry]) -> Rows:
    """Finds the rows of these deliveries: in their files, or by a column that names the file.

    Raises `Refused` if neither is there.
    """
    past, wanted, taken = undoing.past, undoing.wanted, {it.entry.id for it in undoing.to_undo}
    rebuild = f"load the table again from the right files with `loader rebuild {past.ref} SOURCE`"
    if all(map(past.can_be_read, entries)):
        shadow = past.read(ShadowLoad.as_accepted("taken", entries, wanted, past.settings))
        if failed := shadow.failed:
            raise Refused(
                f"The rows of {failed[0].entry.file.uri} cannot be found, as it no longer loads "
                f"({failed[0].verdict.code}). Undo it under the config that loaded it, or {rebuild}."
            )
        return Rows.union(past.rows_of(past.deliveries_recorded_by(shadow), wanted), wanted.fields)
    named = (it.name for it in past.settings.columns if (it.expr or "").strip() == "$input._file")
    file_column = next(filter(None, (find_field(undoing.table.fields, it) for it in named)), None)
    namesakes = (
        it for entry in entries for it in past.receipts.named_like(entry.file) if it.verdict == LOADED
    )
    if file_column is None or any(it.entry.id not in taken for it in namesakes):
        raise Refused(
            f"The rows of {listed([it.file.uri for it in entries])} cannot be told from the others, as "
            f"the ledger does not have them and its bytes are gone. To remove them, {rebuild}."
        )
    names = [file.name for entry in entries for file in entry.files]
    of_files = undoing.live.where(_is_from(column(INPUT, file_column.name), names))
    rows = Rows.of(past.scratch.keep_current("named", of_files))
    loaded = sum(it.rows for it in undoing.unrecorded if not it.notes.get("filtered"))
    staying = "{count} of its rows do not name their file, so they would stay."
    undoing.risks.append(Risk(f"{loaded} - {rows.count()}", staying))
    return rows


def _is_from(file: str, names: Sequence[str]) -> str:
    """Returns the condition that the SQL value `file` is one of these names, or is in such an archive."""
    return any_of(
        f"STARTS_WITH(CONCAT({file}, '/'), {string_literal(f'{name}/')})" for name in dict.fromkeys(names)
    )
