"""Carries out `loader retry` and `loader skip`, by working out which deliveries need which orders."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import compress

from loader.intake.orders import Orders
from loader.intake.places import Place
from loader.intake.recorder import Recorder
from loader.loading.loop import Drains
from loader.model.errors import ConfigError, DamagedState
from loader.model.values import SourceFile, TableRef
from loader.reports.status.files import FileStatusReader, Story
from loader.runtime.threads import for_each
from loader.state.protocol.deliveries import BEFORE_SINCE, UNDONE, Receipt

_SKIP_ROUNDS = 3


class Retries:
    def __init__(
        self,
        recorder: Recorder,
        orders: Orders,
        files: FileStatusReader,
        drain: Callable[[list[TableRef]], Drains],
    ) -> None:
        self._recorder, self._orders, self._files, self._drain = recorder, orders, files, drain
        self._state, self._landing, self._workers = recorder.state, recorder.landing, recorder.workers

    def retry_table(self, table: TableRef, *, force: bool = False, replaces: bool = False) -> None:
        """Queues the table's rejected and held deliveries again, and lifts its hold or wait.

        `force` (`--force`) loads them in spite of what held them. `replaces` (`--replace`) takes each as a
        correction of the upload that it repeats. The caller must drain the table afterwards.
        """
        state = self._state.table(table)
        epoch = state.head().epoch
        self._retry(table, state.receipts(epoch).open_problems(), epoch, force, replaces)
        self._orders.go_on(table)

    def retry_stopped(self, tables: list[TableRef]) -> list[TableRef]:
        """Retries each table that is held, waits, or has a rejected or held file.

        Returns the tables to drain, which are those and any whose state is damaged.
        """

        def retry(table: TableRef) -> bool:
            state = self._state.table(table)
            # The drain reports a damaged table, which must not keep the others back.
            with suppress(DamagedState):
                head = state.head()
                if not (head.hold or head.wait or state.receipts(head.epoch).open_problems()):
                    return False
                self.retry_table(table)
            return True

        return list(compress(tables, self._workers.map(retry, tables)))

    def retry_file(
        self, stories: list[Story], *, force: bool = False, replaces: bool = False
    ) -> list[TableRef]:
        """Queues one file again in each table of its `stories`, and returns the tables to drain.

        That covers a file that was rejected, held, undone, skipped for the table's `since`, or never
        recorded. `force` and `replaces` are as in `retry_table`.
        """
        tables = []
        for story in stories:
            table, records, place = story.table, story.records, story.delivery
            if table is None or story.code == "no_marker":
                continue
            self._retry(table, records.problems, records.epoch, force, replaces)
            is_new = story.code == "not_recorded" and not records.problems
            if is_new and (live := self._landing.live(place.bucket, place.name)):
                self._record(table, live, records.epoch)
            comes_back = story.code in (UNDONE, BEFORE_SINCE) and story.receipt is not None
            if comes_back and story.receipt:
                self._orders.retry(
                    table,
                    story.receipt.entry,
                    records.epoch,
                    force=force or story.receipt.entry.force,
                    was_undone=True,
                )
            if is_new or comes_back or records.problems or records.queued or story.code == "state_damaged":
                self._orders.go_on(table)
                tables.append(table)
        return tables

    def skip_file(self, place: Place, stories: list[Story]) -> Drains:
        """Gives up the file's queued, rejected or held uploads, and drains its tables to write the receipts.

        An upload that was never recorded is given up too. Raises `ConfigError` for a file that is loaded with
        its folder, as only the whole delivery can be skipped.
        """
        if whole := next((story.delivery for story in stories if story.delivery != place), None):
            raise ConfigError(
                f"{place} is loaded together with the rest of its folder. Give up all of it by skipping "
                f"{whole}, or remove the file and upload that marker again."
            )
        tables = [story.table for story in stories if story.table]
        drains: Drains = {}
        # A round that was under way may end rejected in spite of the order, and then its next is skipped.
        for _ in range(_SKIP_ROUNDS):
            ordered = [table for table in tables if self._order_skips(table, place)]
            for table, drained in self._drain(ordered).items():
                earlier = drains[table].receipts if table in drains else []
                drains[table] = replace(drained, receipts=[*earlier, *drained.receipts])
            tables = [table for table in ordered if self._files.records_of(table, place).problems]
        return drains

    def _retry(
        self, table: TableRef, problems: list[Receipt], epoch: int, force: bool, replaces: bool
    ) -> None:
        receipts = self._state.table(table).receipts(epoch)
        stopped = {problem.entry.file for problem in problems}

        def retry(problem: Receipt) -> None:
            file = problem.entry.file
            live = self._landing.live(file.bucket, file.name)
            # The name may have been uploaded again. A marker's bytes say nothing about its folder, so its
            # checksum is not compared.
            if live and (problem.entry.parts is not None or live.checksum != file.checksum):
                if receipts.get(live, 0) is None:
                    # A corrected upload, which settles this one. Nobody has judged it, so it is not forced.
                    self._record(table, live, epoch)
                    return
                if live.generation != file.generation and live in stopped and file.is_local:
                    return  # A folder keeps no old versions, so only the reason for the stop would be lost.
            # A correction that was then stopped for another cause is still one.
            is_correction = replaces or (problem.entry.is_correction and problem.verdict.code != "resent")
            entry = problem.entry
            self._orders.retry(
                table, entry, epoch, force=force, is_correction=is_correction, was_undone=entry.was_undone
            )

        for_each(self._workers, retry, problems)

    def _record(self, table: TableRef, file: SourceFile, epoch: int) -> None:
        if route := self._landing.router.route_to(table, file.name):
            self._recorder.record(file, route, epoch=epoch)

    def _order_skips(self, table: TableRef, place: Place) -> bool:
        """Orders a skip for each unfinished or stopped upload of the name. True if there was any."""
        records, live = self._files.records_of(table, place), self._landing.live(place.bucket, place.name)
        entries, route = list(records.queued), self._landing.router.route_to(table, place.name)
        if live and route and not records.has(live):
            entries.append(replace(self._landing.entry_for(live, route, epoch=records.epoch), parts=None))
        entries += (problem.entry.next_round(records.epoch) for problem in records.problems)
        for entry in entries:
            self._orders.skip(table, entry, records.epoch)
        return bool(entries)
