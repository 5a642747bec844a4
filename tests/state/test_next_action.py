from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from loader.config.settings.tables import TableSettings
from loader.model.faults import Fault
from loader.model.sql.statements import CANCELLING_SQL
from loader.model.values import TableRef, TableSpec
from loader.planning.modes.contract import Plan, Statement
from loader.state.protocol import actions as do
from loader.state.protocol import outcomes as did
from loader.state.protocol.batches import BatchRecord, Shape
from loader.state.protocol.head import Head, Hold, Lease, Split, Wait
from loader.state.protocol.next_action import Agenda, Asker, BatchContents, Ties, Turn, next_action
from loader.state.protocol.phases import (
    Batch,
    GroupLoad,
    JointWrite,
    Planned,
    Reading,
    Restaging,
    Sealed,
    Staged,
)
from loader.state.protocol.queue import Ahead, EntryKey, Front, front_of

NOW = datetime(2025, 1, 1, 12, 0, 30, tzinfo=UTC)
NEXT_MINUTE, LATER = NOW + timedelta(seconds=30), NOW + timedelta(hours=1)
ITEMS, OWNERS = TableRef("shop", "items"), TableRef("shop", "owners")
ASKER = Asker(NOW, NOW, NOW + timedelta(minutes=8), "today")
HOLDER = replace(ASKER, holds_lease=True)
LEASE = Lease("process", "drain", LATER)

KEYS = tuple(EntryKey(name, name, name, 0, 0, 1, False) for name in "ab")
EMPTY, QUEUED = Front((), 0, False, None, False), Front(KEYS, 2, False, None, False)
RECORD = BatchRecord(shape=Shape(TableSpec(ITEMS, ()), (), (), ()))
UNCHECKED, NO_ROWS = replace(RECORD, awaits_checks=True), BatchRecord()
PLAN = Plan(Statement("MERGE"), after=(Statement("marks"),))
SEALED, PLANNED = BatchContents(RECORD), BatchContents(RECORD, PLAN)
ABANDON = do.ChangeHead(did.BatchAbandoned())


def head_in(phase, digest="today", **more):
    return Head(batch=Batch("batch", NOW, digest, phase), **more)


CASES = {
    "the inbox is listed first": (Head(), None, ASKER, do.Look()),
    "an empty inbox": (Head(), EMPTY, ASKER, do.Stop("idle")),
    "queued files": (Head(), QUEUED, ASKER, do.OpenBatch(Reading("a", 2))),
    "an open batch": (head_in(Reading("a", 2)), QUEUED, HOLDER, do.ReadFiles(QUEUED, False)),
    "a death": (head_in(Reading("a", 2), lease=LEASE), QUEUED, ASKER, do.ChangeHead(did.BatchHalved(2))),
    "a death at one delivery with two keys": (
        head_in(Reading("a", 1), lease=LEASE), Front.of(KEYS[:1] * 2, full=False), ASKER,
        do.OpenBatch(Reading("a", 1, strikes=1)),
    ),
    "old receipts": (Head(unindexed_from="r"), QUEUED, ASKER, do.IndexReceipts("r")),
    "a sealed batch needs the lease": (head_in(Staged("r")), None, ASKER, do.ChangeHead(did.LeaseTaken())),
    "sealed": (head_in(Sealed("r", "job")), SEALED, HOLDER, do.LoadStaging("job", RECORD)),
    "unchecked": (head_in(Staged("r")), BatchContents(UNCHECKED), HOLDER, do.CheckBatch(UNCHECKED)),
    "staged": (head_in(Staged("r")), SEALED, HOLDER, do.MakePlan(RECORD)),
    "no rows": (head_in(Staged("r")), BatchContents(NO_ROWS), HOLDER, do.CloseBatch(NO_ROWS, Plan(None))),
    "planned": (head_in(Planned("r", "p")), PLANNED, HOLDER, do.RunStatement("write", PLAN.write)),
    "written": (head_in(Planned("r", "p", 2)), PLANNED, HOLDER, do.CloseBatch(RECORD, PLAN)),
    "expired": (head_in(Restaging(Planned("r", "p"), "job")), PLANNED, HOLDER, do.LoadStaging("job", RECORD)),
    "another config, unplanned": (head_in(Staged("r"), "old"), SEALED, HOLDER, ABANDON),
    "another config, planned": (
        head_in(Planned("r", "p"), "old"), PLANNED, HOLDER, do.RunStatement("write", PLAN.write),
    ),
    "a skip ends the reading": (head_in(Reading("a", 2), skips=("skip",)), None, HOLDER, ABANDON),
    "a skip": (Head(skips=("skip",)), None, ASKER, do.SettleSkips()),
    "a hold": (Head(hold=Hold((Fault("code", "why"),), NOW)), QUEUED, ASKER, do.Stop("held", "code", "why.")),
    "another config's hold": (
        Head(hold=Hold((Fault("code", "why"),), NOW, "old")), QUEUED, ASKER, do.ChangeHead(did.GoOnOrdered()),
    ),
    "a short wait": (Head(wait=Wait("retry", "why", NEXT_MINUTE)), None, HOLDER, do.Sleep(NEXT_MINUTE)),
    "a long wait": (Head(wait=Wait("a", "why", LATER)), None, HOLDER, do.Stop("waiting", "a", "why", LATER)),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_action_for_a_head(name):
    head, seen, asker, expected = CASES[name]
    assert next_action(head, seen, asker, Agenda()) == expected


def actions_of(ties, head=None, seen=EMPTY, asker=ASKER, finds_work=(), **agenda):
    """Plays a drain in which no batch is opened. The errands at the positions `finds_work` find work."""
    agenda, actions = Agenda(ties, **agenda), []
    while True:
        match action := next_action(head or Head(), seen, asker, agenda):
            case do.Stop() if agenda.stop:
                return actions
            case do.Stop():
                agenda = agenda.stopped(action)
            case do.ReadHead():
                agenda = replace(agenda, must_read_head=False)
            case _:
                agenda = agenda.after(action, found_work=len(actions) in finds_work)
        actions.append(action.state if isinstance(action, do.Stop) else action)


def test_a_plain_table_has_no_errands():
    assert actions_of(Ties(ITEMS)) == ["idle"]


def test_whoever_finds_the_lease_taken_sets_a_wakeup_and_leaves_held_files_to_the_holder():
    asker = replace(ASKER, rival_lease=LEASE)
    assert actions_of(Ties(ITEMS, (OWNERS,)), asker=asker) == ["busy", do.Wake(ITEMS, NEXT_MINUTE)]


def test_manifests_are_reviewed_before_and_after_the_batches_until_nothing_changes():
    review = do.ReviewManifests(ITEMS)
    found = actions_of(Ties(ITEMS, (), (ITEMS,)), seen=replace(EMPTY, awaits_files=True), finds_work=[2])
    assert found == [review, "waiting", review, do.ReadHead(), "waiting", review, do.NameMissingFiles()]


def test_a_table_that_lets_another_go_first_wakes_both():
    found = actions_of(Ties(ITEMS, (OWNERS,), (OWNERS,)), seen=replace(EMPTY, ahead=Ahead(OWNERS, LATER)))
    wakes = [do.Wake(ITEMS, LATER), do.Wake(OWNERS, LATER)]
    assert found == [do.ReviewManifests(OWNERS), "waiting", do.RecheckHeld(), *wakes]


def test_a_held_file_that_is_queued_again_starts_the_batches_again():
    recheck = do.RecheckHeld()
    found = actions_of(Ties(ITEMS, (OWNERS,)), finds_work=[1])
    assert found == ["idle", recheck, do.ReadHead(), "idle", recheck]


def test_a_correction_comes_before_the_next_batch():
    resend = did.ResendFound("entry", ("earlier",))
    assert next_action(Head(), QUEUED, ASKER, Agenda(Ties(ITEMS), resend=resend)) == do.ReplaceUploads(resend)


@pytest.mark.parametrize(
    ("turn", "expected"),
    [
        (None, do.RunStatement("write", Statement(CANCELLING_SQL))),
        (Turn(job="another", script="BEGIN"), do.RunStatement("write", Statement(CANCELLING_SQL))),
        (Turn(job="job"), do.AwaitGroup(RECORD, PLAN)),
        (Turn(job="job", script="BEGIN"), do.RunStatement("write", Statement("BEGIN"))),
    ],
)
def test_only_the_loader_that_prepared_a_transaction_sends_it(turn, expected):
    batch = Batch("batch", NOW, "today", Planned("r", "p"), kind=GroupLoad(JointWrite("shop", "job", 0, 1)))
    assert next_action(Head(batch=batch), PLANNED, replace(HOLDER, turn=turn), Agenda()) == expected


def test_a_table_of_a_group_never_plans_alone():
    asker = replace(HOLDER, is_in_group=True)
    assert next_action(head_in(Staged("r")), SEALED, asker, Agenda()) == ABANDON
    assert next_action(head_in(Staged("r")), SEALED, replace(asker, turn=Turn()), Agenda()) == do.AwaitGroup(
        RECORD
    )


def test_a_batch_is_sized_in_deliveries_however_many_keys_each_has():
    keys = [KEYS[0], replace(KEYS[0], round=1), KEYS[1], EntryKey("c", "c", "c", 0, 0, 1, False)]
    front = front_of(keys, (), Head(split=Split((2,))), TableSettings.model_construct(mode="append"))
    assert (front.keys, front.size) == (tuple(keys[:3]), 2)
    assert front.shortened(2).size == 1
