"""Replays a table whose ledger lacks some deliveries, by reading their files first.

A ledger lacks those from before it began, those that pruning has thinned out, and all if it is turned off.
"""

from collections.abc import Sequence
from dataclasses import replace

from loader.model.columns.names import match_key
from loader.model.values import UNIX_EPOCH, TableSpec
from loader.planning.ledger.layout import can_record, upload_number
from loader.planning.ledger.state import Ledger
from loader.replay.past.ledger_reader import Recorded
from loader.replay.past.replaying import Replay
from loader.replay.past.table_past import Past, in_order_of_receipts
from loader.replay.sql.row_sets import Rows
from loader.replay.unrepeatable import recorded_otherwise
from loader.replay.workspace.shadows import ShadowLoad
from loader.state.protocol.deliveries import Receipt


class FileReplays:
    """Replays one or more sets of deliveries, and reads each file that they need only once."""

    def __init__(
        self,
        past: Past,
        like: TableSpec,
        choices: Sequence[Sequence[Receipt]],
        known: Sequence[Recorded] = (),
    ) -> None:
        """Reads the files that are needed for one or more replays, which get the columns of `like`.

        Each of `choices` lists the loaded receipts of one replay, in the order of applying. An undo has two:
        without the upload, and with it. `known` are deliveries that have been read already. Afterwards,
        `lost` has the receipts of the files that are gone or no longer load.
        """
        self._past, self._like, self._choices = past, like, choices
        recorded = {it.upload: it for it in sorted(past.recorded(), key=lambda it: it.loaded)}
        needed = {it.entry.id: it for choice in choices for it in deciding_receipts(past, choice)}
        are_read = {it.upload for it in known}
        lacking = [
            it.entry
            for it in needed.values()
            if (upload := upload_number(it.entry.id)) not in are_read
            and past.may_lack_rows(it, recorded.get(upload))
        ]
        read: list[Recorded] = []
        self.lost: list[Receipt] = []
        if lacking:
            shadow, read = past.read(ShadowLoad.as_accepted("files", lacking, like, past.settings))
            self.lost = shadow.failed
        # What is left of a delivery whose file is gone is better than nothing.
        found = recorded | {it.upload: it for it in (*read, *known)}
        wanted = set(map(upload_number, needed))
        self._deliveries = [replace(it, undone=None) for upload, it in found.items() if upload in wanted]
        left_out = [it for it in choices[0] if it.entry.id not in needed] + self.lost
        self._is_whole = not left_out

    def replay(self, choice: int, *, is_kept: bool = False) -> Replay:
        """Replays `choices[choice]`. With `is_kept`, it also fills a ledger for the table to take over."""
        past, like, receipts = self._past, self._like, self._choices[choice]
        replay = past.replay(like, self._new_ledger(receipts) if is_kept else None)
        if past.ledger and past.baseline and not past.has_unrecorded_files:
            replay.start_with(Rows.of(past.baseline, like.fields))
        return replay.apply(past.stage(self.deliveries(choice), like))

    def deliveries(self, choice: int) -> list[Recorded]:
        """Returns the deliveries of `choices[choice]` that were needed and found, each with its turn."""
        return in_order_of_receipts(self._deliveries, self._choices[choice])

    @property
    def explains_table(self) -> bool:
        """False if the table may have rows that no replay gives: those of a lost file that is unrecorded."""
        return not (self.lost and self._past.has_unrecorded_files)

    @property
    def unfilled_columns(self) -> list[str]:
        """The table's columns to which neither these deliveries nor the config's SQL give values."""
        filled = self._stated() | self._past.filled_by_sql(self._like)
        return [it.name for it in self._like.fields if match_key(it.name) not in filled]

    def _stated(self) -> set[str]:
        return {key for it in self._deliveries for key in it.source.ledger.stated}

    def _new_ledger(self, receipts: Sequence[Receipt]) -> Ledger:
        past = self._past
        records = can_record(past.settings) and self.explains_table
        ledger = Ledger(past.scratch.new_table("ledger", is_lasting=True), records)
        if not ledger.records:
            return ledger
        unrepeatable = recorded_otherwise(past.settings, past.ledger, self._like.fields, rereads=True)
        return replace(
            ledger,
            baseline=past.ledger.baseline if past.ledger and not past.has_unrecorded_files else None,
            # Any time makes `Past.may_lack_rows` look for the files of the deliveries that were left out.
            pruned=None if self._is_whole else UNIX_EPOCH,
            count=len(receipts),
            stated=dict.fromkeys(sorted(self._stated()), 0),
            unrepeatable=tuple(sorted(unrepeatable)),
        )


def deciding_receipts(past: Past, receipts: Sequence[Receipt]) -> list[Receipt]:
    """Returns the receipts without the snapshots that a newer one of the same `scope` has replaced entirely.

    A replay does not need those, which matters as their files may be gone.
    """
    if not past.newest_decides(leaves_out=not all(it.brought_every_column for it in receipts)):
        return list(receipts)

    def scope_of(receipt: Receipt) -> object:
        route = past.route_of((receipt.entry.files or (receipt.entry.file,))[0].name)
        values = {match_key(name): text for name, text in route.path_values.items()} if route else {}
        return tuple(values.get(match_key(name)) for name in past.settings.scope)

    return list({scope_of(it): it for it in sorted(receipts, key=lambda it: it.entry.position)}.values())
