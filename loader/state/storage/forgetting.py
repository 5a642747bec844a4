"""Removes the values that a table's receipts and bad rows quote from its files.

`erase` removes those of some rows, and a migration that makes a column private removes all. Both can be
repeated, and can run beside a loader. They leave word in the journal, so that the next update of the history
blanks its own copies.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from loader.model.columns.names import match_key
from loader.model.errors import VersionConflict
from loader.model.faults import BadRow, Fault
from loader.model.ids import new_token
from loader.model.patterns.table_names import encoded_name
from loader.model.ports import Store, Workers
from loader.model.values import TableRef
from loader.state.protocol.deliveries import Receipt
from loader.state.storage import bad_rows, codec
from loader.state.storage.journal import Journal, JournalEntry
from loader.state.storage.table import State


def forget_all_values(state: State, table: TableRef, workers: Workers) -> None:
    """Removes every quoted value, as those of a private column may have been quoted as another's."""
    _forget(state, table, workers, BadRow.without_values, lambda receipt: True)


def forget_matching_values(state: State, table: TableRef, pairs: Mapping[str, str], workers: Workers) -> None:
    """Removes the bad rows that `erase` is meant for, and the values that receipts quote of such rows.

    `pairs` maps columns to values, such as {"id": "7"}. A row must have all of them.
    """
    patterns = {match_key(column): _pattern(value) for column, value in pairs.items()}

    def matches(values: Mapping[str, str | None]) -> bool:
        """True if the row has all the values.

        Where it lacks the column, as a line that could not be split does, any of its text may match.
        """
        by_column = {match_key(column): text or "" for column, text in values.items()}
        whole = "\n".join(by_column.values())
        return all(
            it.fullmatch(by_column[column].strip()) if column in by_column else it.search(whole)
            for column, it in patterns.items()
        )

    def unless_matching(row: BadRow) -> BadRow | None:
        return None if matches(row.row or {"": row.faults[0].value}) else row

    def may_quote_erased_row(receipt: Receipt) -> bool:
        # A fault quotes one value of its row. Once the row has expired, nobody can tell whose that was.
        if any(not state.store.read(key, 0, 1) for key in receipt.bad_row_keys):
            return True
        return any(it.search(text) for text in _quoted(receipt.faults) for it in patterns.values())

    _forget(state, table, workers, unless_matching, may_quote_erased_row)


def _pattern(value: str) -> re.Pattern[str]:
    """Matches the value as a whole word, in any case. A file may spell the number 7 as 007 or 7.0."""
    spelled = rf"0*{value}(?:\.0+)?" if value.isdigit() else re.escape(value)
    return re.compile(rf"(?<![^\W_]){spelled}(?![^\W_])", re.IGNORECASE)


def _quoted(faults: Iterable[Fault]) -> Iterator[str]:
    for fault in faults:
        yield from filter(None, (fault.value, fault.quote))
        yield from filter(None, (value for it in fault.examples for value in it.values.values()))


def _forget(
    state: State,
    table: TableRef,
    workers: Workers,
    edit_row: Callable[[BadRow], BadRow | None],
    is_affected: Callable[[Receipt], bool],
) -> None:
    """Rewrites the table's bad rows by `edit_row`, and takes the values out of the affected receipts.

    The receipts go first, so that after a crash the bad rows still show which receipts are affected.
    """
    store, folder = state.store, encoded_name(table)

    def edited_bad_rows(data: bytes) -> bytes:
        rows = list(bad_rows.decode(data.split(b"\n")))
        edited = list(filter(None, map(edit_row, rows)))
        return data if edited == rows else b"".join(map(bad_rows.encode, edited)) or b"\n"

    def needs_edit(key: str) -> bool:
        stored = store.get(key)
        return stored is not None and edited_bad_rows(stored.data) != stored.data

    def edited(receipt: Receipt) -> Receipt:
        is_hit = not row_keys.isdisjoint(receipt.bad_row_keys) or is_affected(receipt)
        return receipt.without_values() if is_hit else receipt

    def edited_entry(entry: JournalEntry) -> JournalEntry:
        return replace(entry, receipts=tuple(map(edited, entry.receipts)))

    row_keys = {key for key in store.keys(f"bad-rows/{folder}/") if needs_edit(key)}
    for prefix, edit in (
        (f"receipts/{folder}/", partial(_edited_object, Receipt, edited)),
        (Journal.prefix_of(table), partial(_edited_object, JournalEntry, edited_entry)),
        # An earlier release kept a copy of each reason in this index. Only the keys are read, so it can go.
        (f"problems/{folder}/", lambda data: codec.encode(True)),
    ):
        list(workers.map(partial(_rewrite, store, edit), list(store.keys(prefix))))
    for key in row_keys:
        _rewrite(store, edited_bad_rows, key)
    Journal(store).add(table, JournalEntry(0, rewrite=new_token(state.random)))


def _edited_object(kind: type[codec.Value], edit: Callable[[codec.Value], codec.Value], data: bytes) -> bytes:
    """Returns a stored object's bytes after `edit`. A damaged object is left for whoever restores it."""
    with suppress(ValueError, KeyError, TypeError):
        value = codec.decode(kind, data)[1]
        if value is not None and (edited := edit(value)) != value:
            return codec.encode(edited)
    return data


def _rewrite(store: Store, edit: Callable[[bytes], bytes], key: str) -> None:
    while (stored := store.get(key)) and (data := edit(stored.data)) != stored.data:
        with suppress(VersionConflict):
            store.put(key, data, replacing=stored.version)
            return
