"""Helps to undo a delivery that the ledger lacks, by finding its rows in other ways."""

from collections.abc import Container, Sequence
from dataclasses import replace

from loader.model.columns.names import find_field
from loader.model.sql.quoting import string_literal
from loader.model.sql.statements import INPUT, any_of, column
from loader.model.values import TableSpec
from loader.model.wording import listed
from loader.replay.drafts import Refused, Risk
from loader.replay.merging import Sides
from loader.replay.past import Past
from loader.replay.rows import RowChange, Rows
from loader.replay.shadows import ShadowLoad
from loader.state.protocol.batches import LOADED
from loader.state.protocol.deliveries import Entry, Receipt


def unrecorded_rows(
    past: Past,
    wanted: TableSpec,
    receipts: Sequence[Receipt],
    entries: Sequence[Entry],
    taken: Container[str],
) -> tuple[Rows, list[Risk]]:
    """Finds the rows of these deliveries in their files, or else by a column that names their file.

    `entries` list only the files whose rows are to go. `taken` are the ids of all that the undo takes back.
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


def adopted_versions(past: Past, sides: Sides) -> str:
    """Returns the SQL that counts the versions which no file gives, among the keys that can change."""
    settings, live, change = past.settings, sides.live, RowChange(sides.old, sides.new)
    if not settings.snapshot:
        key = (*settings.scope, *settings.key)
        touched = replace(change, ignored=sides.unrepeatable.columns).going_from(sides.old)
        live = live.where(f"{live.text(key)} IN (SELECT {touched.text(key)} FROM {touched.source})")
    return live.count_absent_from([sides.old], sides.identity)


def is_from(file: str, names: Sequence[str]) -> str:
    """Returns the condition that `file` is one of these names, or a member of an archive among them."""
    return any_of(
        f"STARTS_WITH(CONCAT({file}, '/'), {string_literal(f'{name}/')})" for name in dict.fromkeys(names)
    )
