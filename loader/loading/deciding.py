"""Asks the scheduler what is next for a table, and fetches whatever the scheduler must see to answer.

`next_action` does no I/O. Where it needs the front of the inbox, or the open batch's record, it answers
`Look`, and is asked again with that in hand.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from loader.loading.destination import Destination
from loader.model.errors import TableHeld
from loader.planning.modes.contract import Plan
from loader.runtime.timing import TimeBudget
from loader.state.protocol.actions import Action, Look
from loader.state.protocol.batches import BatchRecord
from loader.state.protocol.next_action import Agenda, Asker, BatchContents, Seen, Turn, next_action
from loader.state.protocol.phases import Reading
from loader.state.protocol.queue import Front, front_of
from loader.state.storage.codec import Value
from loader.state.storage.head_writer import HeadWriter
from loader.state.storage.table import TableState


@dataclass
class Decider:
    """Holds one drain's view of its table, and asks `next_action` what to do."""

    destination: Destination
    state: TableState
    writer: HeadWriter
    time: TimeBudget
    skips_interval: bool = False
    """If true, a batch is opened without waiting for `batch.interval`."""
    opens_batches: bool = True
    """If false, the drain only finishes the work that is already open."""
    agenda: Agenda = field(default_factory=Agenda)
    turn: Turn | None = None
    """What the table's group lets it do now, or None if no group is directing the drain."""
    seen: Seen = None
    """The answer to the last `Look`."""
    behind_others: Callable[[Front], Front] = lambda front: front
    """Cuts the front of the inbox where other tables' files must go first."""

    def decide(self, *, keeps_seen: bool = False) -> Action:
        """Returns the next action, after answering any `Look`. It does not read the head again.

        `keeps_seen` reuses the last answer, which spares a second listing of the inbox just after a batch is
        opened.
        """
        self.seen = self.seen if keeps_seen else None
        while isinstance(
            action := next_action(self.writer.head, self.seen, self._asker(), self.agenda), Look
        ):
            batch = self.writer.head.batch
            self.seen = (
                self.front() if batch is None or isinstance(batch.phase, Reading) else self._contents()
            )
        return action

    def record(self) -> BatchRecord:
        """Returns the record of the open batch, which must be sealed."""
        phase = self.writer.head.open_batch.phase
        assert not isinstance(phase, Reading)
        return self._saved(phase.record, BatchRecord)

    def _asker(self) -> Asker:
        return Asker(
            now=self.time.now(),
            started=self.time.started,
            work_until=self.time.work_until,
            settings_digest=self.destination.settings_digest,
            holds_lease=self.writer.holds_lease,
            rival_lease=self.writer.rival_lease(),
            skips_interval=self.skips_interval,
            opens_batches=self.opens_batches,
            config=self.destination.table_config,
            is_in_group=self.destination.is_in_group,
            turn=self.turn,
        )

    def front(self) -> Front:
        """Lists the inbox, and returns the deliveries that the next batch may take.

        With `on_reject: pause`, those that come after a rejected or held delivery must wait.
        """
        head, settings = self.writer.head, self.destination.settings
        problems = self.state.receipts(head.epoch).open_problems() if settings.on_reject == "pause" else []
        front = front_of(self.state.inbox.keys(), [it.entry for it in problems], head, settings)
        return self.behind_others(front)

    def _contents(self) -> BatchContents:
        planned = self.writer.head.open_batch.planned
        return BatchContents(self.record(), self._saved(planned.plan, Plan) if planned else None)

    def _saved(self, key: str, kind: type[Value]) -> Value:
        objects = self.state.batch(self.writer.head.open_batch.id)
        found = objects.load(key, kind)
        if found is None:
            self.writer.check_unmoved()  # Another loader may have closed the batch, and removed it.
            raise TableHeld("state_lost", f"{objects.store.uri(key)} has been deleted", "Restore it")
        return found
