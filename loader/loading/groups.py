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
    stop_beside,
    with_announcements,
)
from loader.state.protocol.head import Head, Skip
from loader.state.protocol.next_action import Turn
from loader.state.protocol.phases import JointWrite
from loader.state.protocol.queue import EntryKey, Front


class _Disturbed(Exception):
    """A table's drain has stopped, or has a failure to recover from, so the round ends."""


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
        self._at: dict[TableRef, do.Stop | do.AwaitGroup] = {}
        self._others = {table: GroupParts(it.decider.state, landing) for table, it in drains.items()}
        self._referenced = {
            table: [it for it in drain.errands.references.referenced_by(table) if it in drains]
            for table, drain in drains.items()
        }

    def run(self) -> Drains:
        """Commits one transaction after another until some table stops, and returns how each table ended."""
        try:
            while not self._has_stopped():
                with suppress(_Disturbed):
                    self._round()
        except (KeyboardInterrupt, ConfigError):
            for drain in self._drains.values():
                drain.release_if_possible()
            raise
        return {table: drain.run() for table, drain in self._drains.items()}

    def _has_stopped(self) -> bool:
        """True once one table cannot go on. The others are then stopped, and keep what they have staged."""
        stops = {table: it for table, it in self._at.items() if isinstance(it, do.Stop)}
        for table, drain in self._drains.items() if stops else ():
            cause = next(iter(stops.items()))
            while table not in stops:
                if isinstance(stop := drain.advance(Turn(action=stop_beside(*cause))), do.Stop):
                    stops[table] = stop
        return bool(stops)

    def _round(self) -> None:
        """Takes the group through one transaction, or as far as the tables agree."""
        self._forget_replays(self._drains)
        self._advance(dict.fromkeys(self._drains, Turn()))
        fronts, offers = self._choose()
        if not (offers or self._staged()):
            return self._end(fronts)
        free = [table for table in offers if table not in self._staged()]
        if outdated := [it for it in self._checked() if set(free).intersection(self._referenced[it])]:
            # Their checks saw the rows of a batch that has since been given up.
            return self._advance(dict.fromkeys(outdated, Turn(action=do.ChangeHead(did.BatchAbandoned()))))
        now = self._landing.time.now()
        is_due = bool(self._staged()) or any(
            fronts[it].full or (self._head(it).next_batch or now) <= now for it in offers
        )
        # If any table is due, each offer counts as a full batch, so that none waits for its own interval.
        self._advance({it: Turn(Front.of(offers[it], full=is_due)) for it in free})
        return self._commit()

    def _choose(self) -> tuple[dict[TableRef, Front], dict[TableRef, list[EntryKey]]]:
        """Returns the front of each table's inbox, and the keys that each is to take next."""
        fronts, queues = {}, {}
        for table, drain in self._drains.items():
            self._others[table].forget()
            with self._asking(table):
                fronts[table] = front = drain.decider.front()
                entries = self._landing.workers.map(drain.decider.state.inbox.get, front.keys)
                found = [(key, entry) for key, entry in zip(front.keys, entries, strict=True) if entry]
            settings, head = drain.decider.destination.settings, self._head(table)
            most = min((front.size if front.full else settings.batch.max_files, *head.split.sizes[:1]))
            found.sort(key=lambda it: it[1].position)
            queues[table] = GroupQueue(found, most, settings.traits.order_matters(settings))

        def find(table: TableRef, entry: Entry) -> Sequence[EntryKey] | None:
            with self._asking(table):
                return self._others[table].keys_for(entry, fronts[table])

        offers = choose(queues, self._tables_of, find, self._referenced)
        if any(it.has_queued for it in self._others.values()):
            raise _Disturbed
        return fronts, offers

    def _end(self, fronts: Mapping[TableRef, Front]) -> None:
        """Stops every table, as nothing can be taken. One that waits for another gives that one's reason."""
        blocking = next((it for it in fronts.values() if it.paused_by or it.awaits_files or it.ahead), None)
        for table, front in fronts.items():
            reason = blocking if front.keys and blocking else front
            self._at[table] = self._drains[table].advance(Turn(reason.shortened(0)))
        if not all(isinstance(it, do.Stop) for it in self._at.values()):  # An errand has found work.
            self._at.clear()
            for drain in self._drains.values():
                drain.start_again()

    def _commit(self) -> None:
        """Checks, plans and writes the staged batches. After each step, all are cut to what all take."""
        tried: dict[TableRef, list[tuple[str, Verdict]]] = {}
        while staged := self._staged():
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
                (it for it in staged if staged[it].shape and tried.get(it) != _taken(staged[it])), None
            ):
                tried[table] = _taken(staged[table])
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
                    with self._asking(table):
                        others.setdefault(id_, {})[table] = self._others[table].standing(entry)
        kept, cuts = self._announcing(agree(staged, others)), {}
        halves = len(entries) > 1 and not any(kept.values())
        for table, record in reversed(list(staged.items())):
            outcome: did.Outcome | None = did.BatchHalved(len(entries)) if halves else did.BatchAbandoned()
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
        with self._asking(table):
            key = decider.state.batch(head.open_batch.id).save(cut)
        return did.BatchCut(key) if cut.shape else did.DeliveryRefused(key, head.split)

    def _write(self, staged: Mapping[TableRef, BatchRecord]) -> None:
        """Plans and sends the transaction. If a table falls short, the next round cancels the job."""
        resends = self._resends()
        replays = {table: self._drains[table].errands.replay_for(it) for table, it in resends.items()}
        for table, replay in replays.items():
            self._heed(table, replay.propose(), replays.values())
        job = new_group_job(self._random)
        members = self._announcing({table: it.members for table, it in staged.items()})
        size = len({it.entry.id for own in members.values() for it in own})
        for place, (table, record) in enumerate(staged.items()):
            joint = JointWrite(self._name, job, place, size)
            if table in replays:
                part = SwapPart(joint, members[table][0].announces, resends[table].checked)
                self._heed(table, replays[table].open(part), replays.values())
                continue
            self._advance({table: Turn(action=do.MakePlan(record, joint), job=job)})
            at = self._at[table]
            is_planned = isinstance(at, do.AwaitGroup) and at.plan and at.record
            if not (is_planned and _taken(self._staged()[table]) == _taken(record)):
                return
        send_together((self._drains[it] for it in staged), job)
        for table, replay in replays.items():
            if reason := self._drains[table].take_swap_failure():
                replay.give_up(reason if size == 1 else None)

    def _heed(self, table: TableRef, result: do.Stop | bool, replays: Iterable[Replacement]) -> None:
        """Acts on what a replay returned: it has changed the table's head, and may end the round."""
        drain = self._drains[table]
        drain.start_again()
        if isinstance(result, do.Stop):
            drain.decider.agenda = drain.decider.agenda.stopped(result)
        for replay in replays if result is False else ():
            replay.give_up()
        if result is not True:
            raise _Disturbed

    def _announcing(
        self, members: Mapping[TableRef, tuple[Member, ...]]
    ) -> dict[TableRef, tuple[Member, ...]]:
        return with_announcements(members, {it: self._drains[it].reporter.topic for it in members})

    def _resends(self) -> dict[TableRef, did.ResendFound]:
        agendas = {table: drain.decider.agenda for table, drain in self._drains.items()}
        return {table: it.resend for table, it in agendas.items() if it.resend}

    def _forget_replays(self, tables: Collection[TableRef]) -> list[TableRef]:
        """Drops these tables' pending replays. Their deliveries stay in the inbox for a later round."""
        forgotten = [it for it in self._resends() if it in tables]
        for table in forgotten:
            self._drains[table].start_again()
        return forgotten

    def _advance(self, turns: Mapping[TableRef, Turn]) -> None:
        """Has each table go on until it needs the group again."""
        for table, turn in turns.items():
            self._at[table] = self._drains[table].advance(turn)
            self._others[table].forget()
            if isinstance(self._at[table], do.Stop):
                raise _Disturbed

    @contextmanager
    def _asking(self, table: TableRef) -> Iterator[None]:
        """Hands any failure to read a table's state to that table's drain, which recovers from it."""
        try:
            yield
        except (ServiceError, OutOfTime, TableHeld) as error:
            self._at[table] = self._drains[table].advance(Turn(), failure=error)
            raise _Disturbed from error

    def _staged(self) -> dict[TableRef, BatchRecord]:
        """Returns each table's staged record. A delivery to be replayed counts as a record with no shape."""
        staged = {}
        for table in self._drains:
            match self._at.get(table):
                case do.AwaitGroup(record=BatchRecord() as record):
                    staged[table] = record
                case do.AwaitGroup(resend=did.ResendFound(entry)):
                    staged[table] = BatchRecord((Member(entry, 0, entry.files),))
        return staged

    def _checked(self) -> list[TableRef]:
        return [table for table, record in self._staged().items() if not record.awaits_checks]

    def _tables_of(self, entry: Entry) -> list[TableRef]:
        routes = self._landing.router.routes(entry.file.name)
        return [it.table for it in routes if it.role != "member" and it.table in self._drains]

    def _head(self, table: TableRef) -> Head:
        return self._drains[table].writer.head


def _taken(record: BatchRecord) -> list[tuple[str, Verdict]]:
    return [(it.entry.id, it.verdict) for it in record.members]
