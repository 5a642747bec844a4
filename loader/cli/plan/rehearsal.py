"""Sets up a rehearsal: a run of the real loading code in which nothing real changes.

It gets the usual ports, except that the store keeps its changes in memory, the warehouse writes to clones,
and no message or wake-up is sent. So a plan cannot differ from the load that it predicts.
"""

from contextlib import ExitStack, suppress
from dataclasses import replace

from loader.app.invocation import Invocation
from loader.app.loading import Loading, Perform
from loader.app.session import Session
from loader.app.wiring import NoWakeups
from loader.cli.plan.copying_warehouse import CopyingWarehouse
from loader.cli.plan.overlay_store import OverlayStore
from loader.loading.steps.adoption import filled_by_others
from loader.loading.steps.perform import Steps
from loader.loading.wakeups import Alarms
from loader.model.errors import DamagedState, HeadMoved
from loader.model.ids import new_token
from loader.model.values import TableRef
from loader.state.protocol.actions import RunStatement, Step
from loader.state.protocol.head import Head
from loader.state.protocol.outcomes import Outcome
from loader.state.storage.identity import claim_state

_WORK_UNDER_WAY = ("batches/", "restating/")
"""A rehearsal never sees these parts of the state, which hold other loaders' work under way."""
_QUEUES = ("inbox/", "problems/", "watches/")


class Rehearsal(ExitStack):
    """A rehearsal starts from the real state and tables. Leaving its block removes all that it made."""

    def __init__(
        self, real: Invocation, *, for_one_file: bool = False, perform: Perform | None = None
    ) -> None:
        """With `for_one_file`, the real table's queued files and its hold are ignored.

        `perform` replaces the function that does each step of the drain, so that the caller can watch them.
        """
        super().__init__()
        name, ports = f"plan_{new_token(real.random)}", real.ports
        self._real, self._for_one_file, self._perform = real, for_one_file, perform or Loading(real).perform
        # The bucket deletes old objects under staged/, so a plan that is killed leaves nothing for good.
        self._scratch, hidden = f"staged/{name}/", (*_WORK_UNDER_WAY, *(_QUEUES if for_one_file else ()))
        self._warehouse = CopyingWarehouse(ports, real.config, name, real.time.sleep)
        own_ports = replace(
            ports,
            store=OverlayStore(ports.store, self._scratch, hidden),
            machine_store=ports.machine_store and OverlayStore(ports.machine_store, self._scratch, hidden),
            warehouse=self._warehouse,
            file_loads=ports.file_loads and self._warehouse,
            wakeups=NoWakeups(),
            notifier=_SilentNotifier(),
        )
        self.invocation = replace(real, ports=own_ports, alarms=Alarms())
        self.loading = Loading(self.invocation, self._perform_on_clones)
        self.session = Session(self.invocation)
        claim_state(self.invocation.state.store, real.config.project, real.time.now())
        self.callback(self._clean_up)

    def copy_head(self, table: TableRef) -> Head:
        """Copies the table's head (its state) without any lease, wait or open batch. Returns the real head.

        The deliveries of an open batch are still in the inbox, so they are planned too.
        """
        with suppress(DamagedState):  # The drain reports it.
            real = self._real.state.table(table).head()
            # This reads when the table last changed, which a fresh clone would get wrong.
            filled = filled_by_others(real.memory, self._real.ports.warehouse, table)
            own = Head(
                epoch=real.epoch,
                memory=replace(real.memory, filled_by_others=filled),
                last_commit=real.last_commit,
                unindexed_from=real.unindexed_from,
            )
            if not self._for_one_file:
                own = replace(own, hold=real.hold, skips=real.skips, rebuilt=real.rebuilt)
            state = self.invocation.state.table(table)
            while True:
                with suppress(HeadMoved):
                    state.write_head(replace(own, token=self._scratch), state.read_head()[1])
                    return real
        return Head()

    def _perform_on_clones(self, steps: Steps, step: Step, head: Head) -> Outcome:
        # The target is cloned first, in case a user's SQL writes it in a way that is not recognised.
        if isinstance(step, RunStatement):
            for table in self._real.router.group_of(steps.destination.ref):
                self._warehouse.copy_of(steps.destination.target if steps.destination.shadow_table else table)
        return self._perform(steps, step, head)

    def _clean_up(self) -> None:
        cleaner = Loading(self._real).cleaner
        for copy in self._warehouse.undropped:
            cleaner.drop(copy)
        cleaner.remove(self._scratch)


class _SilentNotifier:
    def publish(self, topic: str, data: bytes, attributes: object) -> None:
        pass
