"""Drains the tables of a group together, so that one transaction commits what a delivery brings to them all.

Each table's own drain reads, stages, plans and closes its batch. It turns to the group only where the tables
must agree: which deliveries to take, which of them load, and when the write is sent. The group answers with a
`Turn`.

The id of the transaction's job is in every table's head before the job is sent, so that one job decides for
all of them. After a crash, any loader learns how it ended by sending a job that fails under the same id:
BigQuery runs only the first job of an id, and reports on that one.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from random import Random

from loader.intake.landing import Landing
from loader.loading.errands import Replacement
from loader.loading.group_parts import GroupParts
from loader.loading.loop import Drain, Drains
from loader.model.errors import ConfigError, OutOfTime, ServiceError, TableHeld
from loader.model.ids import new_token
from loader.model.sql.statements import transaction
from loader.model.values import TableRef
from loader.state.protocol import actions as do
from loader.state.protocol import outcomes as did
from loader.state.protocol.batches import LOADED, BatchRecord, Member
from loader.state.protocol.cutting import cut_record
from loader.state.protocol.deliveries import Entry, Verdict
from loader.state.protocol.groups import (
    GroupQueue,
    PartState,
    SwapPart,
    agree,
    choose,
    stop_for_other_tables,
    with_announcements,
)
from loader.state.protocol.head import Head, Skip
from loader.state.protocol.next_action import Turn
from loader.state.protocol.phases import JointWrite
from loader.state.protocol.queue import EntryKey, Front


class _TryEnded(Exception):
    """Ends the try at a transaction, as a table has stopped or changed. The group then looks afresh."""


def new_group_job(random: Random) -> str:
    return f"loader_group_{new_token(random)}"


def send_together(drains: Iterable[Drain], job: str) -> None:
    """Joins the tables' planned writes into one transaction, and sends it under the id `job`.

    Each table's head must have that id already. Nothing is sent if some table does not get as far as its
    write. Every drain then sends the same script under the same id, so it runs once, and each takes its own
    counts.
    """
    plans = []
    for drain in (drains := list(drains)):
        if not (isinstance(at := drain.advance(Turn(job=job)), do.AwaitGroup) and at.plan):
            return
        plans.append(at.plan)
    writes = (plan.write.sql for plan in plans if plan.write)
    script = transaction(*writes, *(sql for plan in plans for sql in plan.guards))
    for drain in drains:
        drain.advance(Turn(job=job, script=script))


class GroupDrain:
    def __init__(self, name: str, drains: Mapping[TableRef, Drain], landing: Landing, random: Random) -> None:
        """`drains` must list each table after those that its checks look in."""
        self._name, self._drains, self._landing, self._random = name, drains, landing, random
        # Where each table's drain last came to rest: at a stop, or waiting for the group.
        self._paused_at: dict[TableRef, do.Stop | do.AwaitGroup] = {}
        self._parts = {table: GroupParts(it.decider.state, landing) for table, it in drains.items()}
        self._referenced = {
            table: [it for it in drain.errands.references.referenced_by(table) if it in drains]
            for table, drain in drains.items()
        }

    def run(self) -> Drains:
        """Commits one transaction after another until some table stops, and returns how each table ended."""
        try:
            while not self._has_stopped():
                with suppress(_TryEnded):
                    self._try_transaction()
        except (KeyboardInterrupt, ConfigError):
            for drain in self._drains.values():
                drain.release_if_possible()
            raise
        return {table: drain.run() for table, drain in self._drains.items()}

    def _has_stopped(self) -> bool:
        """True once one table cannot go on. The others are then stopped, and keep what they have staged."""
        stops = {table: it for table, it in self._paused_at.items() if isinstance(it, do.Stop)}
        for table, drain in self._drains.items() if stops else ():
            cause = next(iter(stops.items()))
            while table not in stops:
                if isinstance(stop := drain.advance(Turn(action=stop_for_other_tables(*cause))), do.Stop):
                    stops[table] = stop
        return bool(stops)

    def _try_transaction(self) -> None:
        """Takes the group through one transaction, or as far as the tables agree."""
        self._forget_replays(self._drains)
        self._advance(dict.fromkeys(self._drains, Turn()))
        fronts, picked = self._choose()
        if not (picked or self._staged_records()):
            return self._stop_all(fronts)
        unstaged = [table for table in picked if table not in self._staged_records()]
        if outdated := [it for it in self._checked() if set(unstaged).intersection(self._referenced[it])]:
            # Their checks saw the rows of a batch that has since been given up.
            return self._advance(dict.fromkeys(outdated, Turn(action=do.ChangeHead(did.BatchAbandoned()))))
        now = self._landing.time.now()
        is_due = bool(self._staged_records()) or any(
            fronts[it].full or (self._head(it).next_batch or now) <= now for it in picked
        )
        # If any table is due, each pick counts as a full batch, so that no table waits for its interval.
        self._advance({it: Turn(Front.of(picked[it], full=is_due)) for it in unstaged})
        return self._commit()

    def _choose(self) -> tuple[dict[TableRef, Front], dict[TableRef, list[EntryKey]]]:
        """Returns the front of each table's inbox, and the keys that each is to take next."""
        fronts, queues = {}, {}
        for table, drain in self._drains.items():
            self._parts[table].forget()
            with self._reading_state_of(table):
                fronts[table] = front = drain.decider.front()
                entries = self._landing.workers.map(drain.decider.state.inbox.get, front.keys)
                found = [(key, entry) for key, entry in zip(front.keys, entries, strict=True) if entry]
            settings, head = drain.decider.destination.settings, self._head(table)
            most = min((front.size if front.full else settings.batch.max_files, *head.split.sizes[:1]))
            found.sort(key=lambda it: it[1].position)
            queues[table] = GroupQueue(found, most, settings.traits.order_matters(settings))

        def find(table: TableRef, entry: Entry) -> Sequence[EntryKey] | None:
            with self._reading_state_of(table):
                return self._parts[table].keys_for(entry, fronts[table])

        picked = choose(queues, self._tables_of, find, self._referenced)
        if any(it.has_queued for it in self._parts.values()):
            raise _TryEnded
        return fronts, picked

    def _stop_all(self, fronts: Mapping[TableRef, Front]) -> None:
        """Stops every table, as nothing can be taken. A table that waits for another reports why."""
        blocking = next((it for it in fronts.values() if it.paused_by or it.awaits_files or it.ahead), None)
        for table, front in fronts.items():
            reason = blocking if front.keys and blocking else front
            self._paused_at[table] = self._drains[table].advance(Turn(reason.shortened(0)))
        if not all(isinstance(it, do.Stop) for it in self._paused_at.values()):  # An errand has found work.
            self._paused_at.clear()
            for drain in self._drains.values():
                drain.start_again()

    def _commit(self) -> None:
        """Checks, plans and writes the staged batches. After each step, each is cut to what all can load."""
        # The verdicts for which each table's plan has been tried. After a cut, the plan is tried again.
        tried: dict[TableRef, list[tuple[str, Verdict]]] = {}
        while staged := self._staged_records():
            if cuts := self._cuts(staged):
                self._advance(cuts)
                if forgotten := self._forget_replays(cuts):
                    self._advance(dict.fromkeys(forgotten, Turn()))
            elif table := next((it for it in staged if staged[it].awaits_checks), None):
                arriving = [
                    (it, self._head(it), staged[it])
                    for it in self._referenced[table]
                    if it in staged and staged[it].shape
                ]
                self._advance({table: Turn(action=do.CheckBatch(staged[table], tuple(arriving)))})
            elif table := next(
                (it for it in staged if staged[it].shape and tried.get(it) != _verdicts(staged[it])), None
            ):
                tried[table] = _verdicts(staged[table])
                self._advance({table: Turn(action=do.TryPlan(staged[table]))})
            else:
                return self._write(staged)
        return None

    def _cuts(self, staged: Mapping[TableRef, BatchRecord]) -> dict[TableRef, Turn]:
        """Returns the turns that cut each batch to what the group agrees on.

        A table's checks rely on the tables before it, so the last table is cut first.
        """
        ids = {table: {it.entry.id for it in record.members} for table, record in staged.items()}
        entries = {it.entry.id: it.entry for record in staged.values() for it in record.members}
        others: dict[str, dict[TableRef, PartState | Verdict]] = {}
        for id_, entry in entries.items():
            for table in self._tables_of(entry):
                if id_ not in ids.get(table, ()):
                    with self._reading_state_of(table):
                        others.setdefault(id_, {})[table] = self._parts[table].standing(entry)
        kept, cuts = self._announcing(agree(staged, others)), {}
        halving = len(entries) > 1 and not any(kept.values())
        for table, record in reversed(list(staged.items())):
            outcome: did.Outcome | None = did.BatchHalved(len(entries)) if halving else did.BatchAbandoned()
            if kept[table]:
                outcome = self._cut(table, record, kept[table])
            if outcome:
                cuts[table] = Turn(action=do.ChangeHead(outcome))
        return cuts

    def _cut(self, table: TableRef, record: BatchRecord, kept: tuple[Member, ...]) -> did.Outcome | None:
        """Returns the outcome that leaves only `kept` in the table's batch, or None if nothing changes."""
        head, decider = self._head(table), self._drains[table].decider
        if record.shape is None:
            # A delivery that is to be replayed has no batch that could write its receipt.
            first = kept[0]
            return None if first.verdict == LOADED else did.SkipOrdered(Skip(first.entry, first.verdict))
        if kept == record.members:
            return None
        cut = cut_record(record, kept, head, decider.destination.settings.volumes_kept)
        with self._reading_state_of(table):
            key = decider.state.batch(head.open_batch.id).save(cut)
        return did.BatchCut(key) if cut.shape else did.DeliveryRefused(key, head.split)

    def _write(self, staged: Mapping[TableRef, BatchRecord]) -> None:
        """Plans and sends the transaction. If a table falls short, the next try cancels the job."""
        resends = self._resends()
        replays = {table: self._drains[table].errands.replay_for(it) for table, it in resends.items()}
        for table, replay in replays.items():
            self._follow_replay(table, replay.propose(), replays.values())
        job = new_group_job(self._random)
        members = self._announcing({table: it.members for table, it in staged.items()})
        size = len({it.entry.id for own in members.values() for it in own})
        for place, (table, record) in enumerate(staged.items()):
            joint = JointWrite(self._name, job, place, size)
            if table in replays:
                part = SwapPart(joint, members[table][0].announces, resends[table].checked)
                self._follow_replay(table, replays[table].open(part), replays.values())
                continue
            self._advance({table: Turn(action=do.MakePlan(record, joint), job=job)})
            at = self._paused_at[table]
            is_planned = isinstance(at, do.AwaitGroup) and at.plan and at.record
            if not (is_planned and _verdicts(self._staged_records()[table]) == _verdicts(record)):
                return
        send_together((self._drains[it] for it in staged), job)
        for table, replay in replays.items():
            if reason := self._drains[table].take_swap_failure():
                replay.give_up(reason if size == 1 else None)

    def _follow_replay(self, table: TableRef, result: do.Stop | bool, replays: Iterable[Replacement]) -> None:
        """Has the table read its head again after a replay's step, and ends the try unless that gave True."""
        drain = self._drains[table]
        drain.start_again()
        if isinstance(result, do.Stop):
            drain.decider.agenda = drain.decider.agenda.stopped(result)
        for replay in replays if result is False else ():
            replay.give_up()
        if result is not True:
            raise _TryEnded

    def _announcing(
        self, members: Mapping[TableRef, tuple[Member, ...]]
    ) -> dict[TableRef, tuple[Member, ...]]:
        return with_announcements(members, {it: self._drains[it].reporter.topic for it in members})

    def _resends(self) -> dict[TableRef, did.ResendFound]:
        agendas = {table: drain.decider.agenda for table, drain in self._drains.items()}
        return {table: it.resend for table, it in agendas.items() if it.resend}

    def _forget_replays(self, tables: Collection[TableRef]) -> list[TableRef]:
        """Drops these tables' pending replays. Their deliveries stay in the inbox for a later try."""
        forgotten = [it for it in self._resends() if it in tables]
        for table in forgotten:
            self._drains[table].start_again()
        return forgotten

    def _advance(self, turns: Mapping[TableRef, Turn]) -> None:
        """Has each table go on until it needs the group again."""
        for table, turn in turns.items():
            self._paused_at[table] = self._drains[table].advance(turn)
            self._parts[table].forget()
            if isinstance(self._paused_at[table], do.Stop):
                raise _TryEnded

    @contextmanager
    def _reading_state_of(self, table: TableRef) -> Iterator[None]:
        """Hands any failure to read a table's state to that table's drain, which recovers from it."""
        try:
            yield
        except (ServiceError, OutOfTime, TableHeld) as error:
            self._paused_at[table] = self._drains[table].advance(Turn(), failure=error)
            raise _TryEnded from error

    def _staged_records(self) -> dict[TableRef, BatchRecord]:
        """Returns each table's staged record. A delivery to be replayed counts as a record with no shape."""
        staged = {}
        for table in self._drains:
            match self._paused_at.get(table):
                case do.AwaitGroup(record=BatchRecord() as record):
                    staged[table] = record
                case do.AwaitGroup(resend=did.ResendFound(entry)):
                    staged[table] = BatchRecord((Member(entry, 0, entry.files),))
        return staged

    def _checked(self) -> list[TableRef]:
        """Returns the staged tables that have no checks left to run."""
        return [table for table, record in self._staged_records().items() if not record.awaits_checks]

    def _tables_of(self, entry: Entry) -> list[TableRef]:
        routes = self._landing.router.routes(entry.file.name)
        return [it.table for it in routes if it.role != "member" and it.table in self._drains]

    def _head(self, table: TableRef) -> Head:
        return self._drains[table].writer.head


def _verdicts(record: BatchRecord) -> list[tuple[str, Verdict]]:
    return [(it.entry.id, it.verdict) for it in record.members]
