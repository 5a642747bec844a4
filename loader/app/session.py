"""The root for commands. It adds status, reports, retries and cancelling to what the function can do."""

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
    """Builds the parts that commands use, each when it is first asked for."""

    invocation: Invocation

    @cached_property
    def loading(self) -> Loading:
        """The part that drains tables, and builds their undos, migrations and rebuilds."""
        return Loading(self.invocation)

    @cached_property
    def catalog(self) -> Catalog:
        """The part that lists the tables of the config and the state, and finds one by name."""
        return Catalog(self.invocation.config, self.invocation.router, self.invocation.state)

    @cached_property
    def tables(self) -> TableStatusReader:
        """The part that tells how a table stands, for `loader status`."""
        it = self.invocation
        group_stop = self.loading.references.group_stop
        return TableStatusReader(
            self.loading.decider, group_stop, it.manifests, it.ports.warehouse, it.ports.workers
        )

    @cached_property
    def files(self) -> FileStatusReader:
        """The part that tells a file's story in each table, for `loader status FILE`."""
        it = self.invocation
        return FileStatusReader(
            it.state, it.landing, it.manifests, self.catalog, it.ports.workers, self.tables
        )

    @cached_property
    def retries(self) -> Retries:
        """The part that carries out `loader retry` and `loader skip`."""
        it = self.invocation
        return Retries(it.recorder, it.orders, self.files, self.loading.drain_until_stuck)

    @cached_property
    def report_inputs(self) -> ReportInputs:
        """All that `loader report` reads to make its pages."""
        it = self.invocation
        readers = self.catalog, self.tables, self.files, it.arrivals, self.loading.history
        return ReportInputs(*readers, it.ports, it.retrier, it.time)

    def cancel(self, table: TableRef) -> dict[str, list[str]]:
        """Gives up the table's unfinished undos, migrations and other replays, for `--cancel`.

        Returns the names of their commands in two lists, such as `{"cancelled": ["undo"], "too_late": []}`.
        It is too late for one whose swap has gone too far to be given up. The next drain finishes that swap.
        """
        bench = self.loading.workbench(table)
        # An open swap is cancelled first, as its workspace cannot be discarded while the swap is open.
        bench.cancel_swap(self.loading.job_runner(bench.destination))
        found: dict[str, list[str]] = {"cancelled": [], "too_late": []}
        for workspace in bench.state.workspaces.all():
            found["cancelled" if bench.discard(workspace) else "too_late"].append(workspace.command)
        return found
