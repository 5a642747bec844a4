"""Builds a table's drain, and the commands that replay it, from the parts that they need.

An event that finds its table busy or waiting also comes here. So whatever needs pyarrow, DuckDB or sqlglot is
imported only once there is work for it.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from loader.app.invocation import Invocation
from loader.config.private_columns import hides_values
from loader.loading.cleanup import Cleaner
from loader.loading.deciding import Decider
from loader.loading.destination import UNCONFIGURED, Destination
from loader.loading.errands import Errands, Replacement
from loader.loading.groups import GroupDrain, send_together
from loader.loading.jobs import JobRunner
from loader.loading.loop import Drain, Drained, Drains
from loader.loading.ownership import Ownership
from loader.loading.rechecks import Rechecker
from loader.loading.recovery import Recovery
from loader.loading.references import TableLinks
from loader.loading.reporter import Reporter
from loader.loading.wakeups import drain_until_stuck
from loader.model.frozen import frozen
from loader.model.values import TableRef
from loader.runtime.logs import Logger, LogLine
from loader.state.protocol.actions import Step
from loader.state.protocol.head import Head
from loader.state.protocol.next_action import Agenda
from loader.state.protocol.outcomes import Outcome, ResendFound
from loader.state.storage.head_writer import HeadWriter
from loader.state.storage.table import TableState

if TYPE_CHECKING:
    from loader.loading.steps.perform import Steps
    from loader.replay.inspecting import Inspector
    from loader.replay.requests import Request
    from loader.replay.restater import Restater
    from loader.replay.workspace.workbench import Workbench
    from loader.reports.history.writer import HistoryWriter

Perform = Callable[["Steps", Step, Head], Outcome]


@frozen
class Loading:
    """Builds drains and replays for one invocation."""

    invocation: Invocation
    perform: Perform = lambda steps, step, head: steps.perform(step, head)
    """Performs one step. `loader plan` replaces it in order to watch each step."""

    def drain(self, table: TableRef, *, skips_interval: bool = False) -> Drained:
        """Does what `drain_group` does, and returns the result of this table alone."""
        return self.drain_group(table, skips_interval=skips_interval)[table]

    def drain_group(self, table: TableRef, *, skips_interval: bool = False) -> Drains:
        """Drains the table, and with it any others of its group.

        `skips_interval` opens a batch without waiting for `batch.interval`, as a person is waiting for a
        command.
        """
        drains = {}
        for member in self.references.group_of(table):
            agenda = Agenda(self.references.ties_of(member))
            decider = replace(self.decider(member), skips_interval=skips_interval, agenda=agenda)
            drains[member] = self._drain_of(decider, self.reporter(member))
        if group := self.destination(table).settings.group:
            return GroupDrain(group, drains, self.invocation.landing, self.invocation.random).run()
        return {table: drains[table].run()}

    def drain_until_stuck(self, tables: Iterable[TableRef]) -> Drains:
        """Drains the tables for a command, and sleeps through short waits until none can go on.

        Tables that a `references` check or a group links to them are drained too. Such a table is in the
        result only if it got receipts, waits until some time, or is held.
        """
        asked, drain = set(tables), partial(self.drain_group, skips_interval=True)
        drains = drain_until_stuck(drain, self.invocation.time, self.references.in_order(asked))
        return {table: it for table, it in drains.items() if table in asked or it.has_news}

    @cached_property
    def cleaner(self) -> Cleaner:
        it = self.invocation
        return Cleaner(it.state.store, it.ports.warehouse, it.ports.workers)

    @cached_property
    def references(self) -> TableLinks:
        it = self.invocation
        return TableLinks(it.config, it.router, it.state, it.ports.workers, self.decider)

    @cached_property
    def history(self) -> "HistoryWriter":
        from loader.reports.history.tables import HistoryTables
        from loader.reports.history.writer import HistoryWriter

        it = self.invocation
        tables = HistoryTables(it.config, it.ports.warehouse, it.retrier)
        return HistoryWriter(it.state, tables, it.ports.workers, it.time, it.log)

    def destination(self, table: TableRef) -> Destination:
        """Returns the table with its settings, which match no file if the table is not in the config."""
        it = self.invocation
        return Destination(table, it.router.settings_of(table) or UNCONFIGURED, it.config)

    def decider(self, table: TableRef) -> Decider:
        """Builds what tells the table's next action. Its head writer is new, and has read nothing yet."""
        it, behind_others = self.invocation, partial(self.references.behind_others, table)
        state = it.state.table(table)
        return Decider(self.destination(table), state, it.writer(state), it.time, behind_others=behind_others)

    def reporter(self, table: TableRef) -> Reporter:
        it = self.invocation
        return Reporter(table, self.destination(table).settings.notify, it.ports.notifier, it.retrier, it.log)

    def job_runner(
        self, destination: Destination, keep_lease: Callable[[], None] = lambda: None
    ) -> JobRunner:
        """Builds what runs the table's jobs. It calls `keep_lease` while it waits, so that the lease lasts.

        The tables of a group share a job, so the lowest of their `max_bytes_billed` applies.
        """
        it, sharing = self.invocation, destination.group_settings

        def pause(seconds: float) -> None:
            it.time.sleep(seconds)
            keep_lease()

        def is_private() -> bool:
            """True if errors must quote no value. A group's job may fail on a value of any of its tables."""
            tables = it.router.group_of(destination.ref) if destination.is_in_group else [destination.ref]
            specs = [info.spec if info else None for info in map(it.ports.warehouse.table, tables)]
            return any(hides_values(one, spec) for one in sharing for spec in specs)

        limit = min(filter(None, (one.max_bytes_billed for one in sharing)), default=None)
        return JobRunner(it.ports.warehouse, pause, limit, is_private, destination.variables)

    def restater(self, table: TableRef, request: "Request", writer: HeadWriter | None = None) -> "Restater":
        """Builds what carries out `request`: an undo, an erasure, a migration or a rebuild of the table.

        A drain that replays a correction passes its own `writer`, so that both see one head and share the
        lease.
        """
        from loader.replay.restater import Restater

        # A rebuild is the way out of damaged state, so a receipt that cannot be read must not stop it.
        bench = self.workbench(table, skips_damaged=request.name == "rebuild")
        return Restater(request, replace(bench, writer=writer or bench.writer), self._finish_work)

    def inspector(self, table: TableRef) -> "Inspector":
        """Builds what runs `verify`, `blame` and `restore` on the table."""
        from loader.replay.inspecting import Inspector

        return Inspector(self.workbench(table))

    def workbench(self, table: TableRef, *, skips_damaged: bool = False) -> "Workbench":
        """Builds what a replay of the table works with. `skips_damaged` passes over unreadable receipts."""
        from loader.replay.past.receipt_log import ReceiptCache
        from loader.replay.workspace.scratch import Queries
        from loader.replay.workspace.workbench import Workbench

        it = self.invocation
        destination, state = self.destination(table), it.state.table(table)
        return Workbench(
            destination=destination,
            state=state,
            writer=it.writer(state),
            queries=Queries(self.job_runner(destination), it.retrier, destination),
            landing=it.landing,
            receipts=ReceiptCache(it.ports.workers, skips_damaged=skips_damaged),
            cleaner=self.cleaner,
            ownership=Ownership(destination, it.state.store, it.ports.warehouse, it.time.now),
            time=it.time,
            random=it.random,
            shadow_writer=it.writer,
            drain_shadow=self._drain_shadow,
        )

    def _finish_work(self, writers: Mapping[TableRef, HeadWriter], job: str | None) -> Drains:
        """Finishes these tables' open batches, and opens no others.

        `job` is the id of the group's transaction that the caller has prepared, which is then sent. With
        None, any such transaction that has not run yet is cancelled.
        """
        drains = {
            table: self._drain_of(
                replace(self.decider(table), writer=it, opens_batches=False), self.reporter(table)
            )
            for table, it in writers.items()
        }
        if job:
            send_together(drains.values(), job)
        return {table: drain.run() for table, drain in drains.items()}

    def _drain_shadow(self, destination: Destination, state: TableState) -> Drained:
        it = self.invocation

        def log_progress(line: LogLine) -> None:
            """Logs only a shadow's progress, as what happens to it must not raise the table's alerts."""
            if line.event.startswith("file_"):
                fields = {name: line.fields[name] for name in ("table", "file", "generation")}
                it.log("INFO", "file_replayed", f"Replayed {fields['file']}", **fields)

        log = Logger(it.log.clock, log_progress)
        decider = Decider(destination, state, it.writer(state), it.time, skips_interval=True)
        return self._drain_of(
            decider, Reporter(destination.ref, None, it.ports.notifier, it.retrier, log)
        ).run()

    def _drain_of(self, decider: Decider, reporter: Reporter) -> Drain:
        it, destination = self.invocation, decider.destination
        jobs = self.job_runner(destination, decider.writer.keep_lease)

        @cache
        def steps() -> "Steps":
            from loader.app.steps import steps_for

            return steps_for(it, decider, jobs, reporter, self.cleaner, self.references)

        errands = Errands(
            destination=destination,
            inbox=decider.state.inbox,
            manifests=it.manifests,
            references=self.references,
            rechecker=Rechecker(
                destination.ref, destination.settings, self.references, self.job_runner(destination)
            ),
            replay_for=partial(self._replay, destination.ref, decider.writer),
            set_alarm=self._set_alarm,
            workers=it.ports.workers,
            time=it.time,
        )
        return Drain(
            decider=decider,
            perform=lambda step, head: self.perform(steps(), step, head),
            errands=errands,
            jobs=jobs,
            recovery=Recovery(destination, decider, it.ports.warehouse, it.time, it.random),
            reporter=reporter,
            cleaner=self.cleaner,
            check_config=it.check_config,
        )

    def _replay(self, table: TableRef, writer: HeadWriter, resend: ResendFound) -> Replacement:
        from loader.replay.resending import Resender

        return Resender(resend, partial(self.restater, table, writer=writer), writer)

    def _set_alarm(self, table: TableRef, at: datetime) -> None:
        it = self.invocation
        it.alarms.set(it.ports.wakeups, it.retrier, table, at)
