"""The root for commands: recording and loading, with the reports and a person's orders on top."""

from functools import cached_property

from loader.app.invocation import Invocation
from loader.app.loading import Loading
from loader.app.retries import Retries
from loader.model.frozen import frozen
from loader.model.values import TableRef
from loader.reports.inputs import ReportInputs
from loader.reports.status.catalog import Catalog
from loader.reports.status.files import FileStatusReader
from loader.reports.status.tables import TableStatusReader


@frozen
class Session:
    """All that a command can do with a config and its state."""

    invocation: Invocation

    @cached_property
    def loading(self) -> Loading:
        return Loading(self.invocation)

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(self.invocation.config, self.invocation.router, self.invocation.state)

    @cached_property
    def tables(self) -> TableStatusReader:
        it = self.invocation
        group_stop = self.loading.references.group_stop
        return TableStatusReader(
            self.loading.decider, group_stop, it.manifests, it.ports.warehouse, it.ports.workers
        )

    @cached_property
    def files(self) -> FileStatusReader:
        it = self.invocation
        return FileStatusReader(
            it.state, it.landing, it.manifests, self.catalog, it.ports.workers, self.tables
        )

    @cached_property
    def retries(self) -> Retries:
        it = self.invocation
        return Retries(it.recorder, it.orders, self.files, self.loading.drain_until_stuck)

    @cached_property
    def report_inputs(self) -> ReportInputs:
        it = self.invocation
        readers = self.catalog, self.tables, self.files, it.arrivals, self.loading.history
        return ReportInputs(*readers, it.ports, it.retrier, it.time)

    def cancel(self, table: TableRef) -> dict[str, list[str]]:
        """Cancels the table's unfinished commands. Returns those `cancelled`, and those `too_late` for it."""
        bench = self.loading.workbench(table)
        bench.cancel_swap(self.loading.job_runner(bench.destination))
        found: dict[str, list[str]] = {"cancelled": [], "too_late": []}
        for workspace in bench.state.workspaces.all():
            found["cancelled" if bench.discard(workspace) else "too_late"].append(workspace.command)
        return found
