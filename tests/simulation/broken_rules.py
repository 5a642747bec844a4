"""Patches that break each rule of docs/internals/protocol.md. The simulation must notice every one."""

from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import patch

from loader.intake.orders import Orders
from loader.loading import deciding, wakeups
from loader.loading.cleanup import Cleaner
from loader.loading.group_parts import GroupParts
from loader.loading.jobs import JobFailed, JobRunner
from loader.loading.steps import perform
from loader.loading.steps.load import Stager
from loader.loading.steps.select import Selector
from loader.model.errors import HeadMoved, ServiceError
from loader.model.ids import new_token
from loader.model.values import Failure, Job, TableSpec
from loader.replay.restater import Restater
from loader.replay.workspace.scratch import Scratch
from loader.replay.workspace.workbench import Workbench
from loader.state.protocol import next_action
from loader.state.protocol.actions import ChangeHead, RunStatement, Stop
from loader.state.protocol.batches import LOADED, BatchRecord
from loader.state.protocol.deliveries import Receipt, Verdict
from loader.state.protocol.groups import PartState
from loader.state.protocol.outcomes import BatchAbandoned, HeadTouched
from loader.state.protocol.phases import WRITE_STEP
from loader.state.protocol.queue import EntryKey
from loader.state.storage.batch_objects import BatchObjects
from loader.state.storage.head_writer import HeadWriter
from loader.state.storage.table import TableState
from loader.state.storage.uploads import Uploads
from tests.simulation import scenes

BREAKS = {}
SCENES = {}
"""For the breaks that only a replay meets: the scene that shows each."""
HARMS = {
    **dict.fromkeys((1, 2, 3, 4), "doubled"),
    **dict.fromkeys((5, 8, 11, 12), "lost"),
    **dict.fromkeys((6, 7, 13), "misreported"),
    **dict.fromkeys((9, 10), "stranded"),
    **{14: "doubled", 15: "torn", 16: "doubled", 17: "doubled", 18: "lost"},
}


def rule_of(name):
    return int(name.split()[0])


def harm_of(name):
    return HARMS[rule_of(name)]


def _instead_of(owner, name, *, rule, scene=None):
    """Registers a function that gets the original first, and then its arguments."""

    def register(broken):
        def patched():
            original = getattr(owner, name)
            return patch.object(owner, name, lambda *given, **named: broken(original, *given, **named))

        title = f"{rule} {broken.__name__.replace('_', ' ')}"
        BREAKS[title] = patched
        if scene:
            SCENES[title] = scene
        return broken

    return register


@_instead_of(Selector, "_entry_to_load", rule=1)
def sealing_ignores_receipts(original, selector, key):
    return selector.state.inbox.get(key)


@_instead_of(Uploads, "has_loaded", rule=1)
def append_ignores_checksums(original, uploads, file):
    return False


@_instead_of(Selector, "_without_overlap", rule=1)
def a_batch_takes_the_same_file_twice(original, selector, entries):
    return entries


@_instead_of(perform.Steps, "perform", rule=2)
def a_job_id_is_not_from_the_head(original, steps, step, head):
    if not isinstance(step, RunStatement):
        return original(steps, step, head)
    query = steps.jobs.query
    with patch.object(
        steps.jobs, "query", lambda id_, *given: query(f"{new_token(steps.random)}_{id_}", *given)
    ):
        outcome = original(steps, step, head)
    # The closing finds a step's counts by its job's id.
    steps.jobs.succeeded[-1] = replace(steps.jobs.succeeded[-1], id=head.batch.job_id(step.step))
    return outcome


@_instead_of(JobRunner, "_send_and_wait", rule=2)
def a_failed_call_counts_as_a_failed_job(original, jobs, job_id, start):
    try:
        return original(jobs, job_id, start)
    except ServiceError as error:
        raise JobFailed(job_id, error.failure, None) from error


@_instead_of(JobRunner, "_send_and_wait", rule=2)
def an_unknown_job_counts_as_a_failed_job(original, jobs, job_id, start):
    start()
    if jobs.warehouse.job(job_id) is None:
        raise JobFailed(job_id, Failure("backendError", "Not found: Job"), None)
    return original(jobs, job_id, start)


@_instead_of(perform.Steps, "perform", rule=3)
def resuming_looks_at_staging_first(original, steps, step, head):
    is_statement = isinstance(step, RunStatement) and not head.batch.swap
    if is_statement and steps.jobs.warehouse.table(steps.destination.staging(head.batch.id)) is None:
        return BatchAbandoned()
    return original(steps, step, head)


@_instead_of(TableState, "write_head", rule=4)
def a_lost_swap_is_tried_again(original, state, head, version):
    return original(state, head, state.read_head()[1])


@_instead_of(Stager, "load", rule=5)
def staging_is_created_before_the_load(original, stager, batch, job_id, record):
    stager.jobs.warehouse.create_table(TableSpec(stager.destination.staging(batch.id), record.shape.staged))
    return original(stager, batch, job_id, record)


@_instead_of(Orders, "retry", rule=6)
def retry_deletes_the_receipt(original, orders, ref, entry, epoch, **named):
    for prefix in (f"receipts/{ref}/{epoch}/", f"problems/{ref}/{epoch}/"):
        for key in list(orders.state.store.keys(prefix)):
            if f"{entry.id}-{entry.round}" in key:
                orders.state.store.delete(key)
    original(orders, ref, replace(entry, round=entry.round - 1), epoch, **named)


@_instead_of(Orders, "skip", rule=7)
def skip_writes_the_receipt_itself(original, orders, ref, entry, epoch):
    receipt = Receipt(entry, Verdict("skipped", "skipped", "given up"), orders.landing.time.now())
    orders.state.table(ref).receipts(epoch).add_all([receipt], orders.landing.workers)
    orders.state.table(ref).inbox.remove(EntryKey.of(entry))


@_instead_of(BatchObjects, "save", rule=8)
def verdicts_stay_in_memory(original, objects, value):
    if not isinstance(value, BatchRecord) or value.shape is None:
        return original(objects, value)
    key = original(
        objects, replace(value, members=tuple(replace(it, verdict=LOADED) for it in value.members))
    )
    objects._known[key] = value
    return key


@_instead_of(BatchObjects, "save", rule=8)
def readers_share_a_parquet_name(original, objects, value):
    if isinstance(value, BatchRecord) and len(value.parquet_keys) == 1:
        store, shared = objects.store, f"{objects.staged_prefix}rows.parquet"
        if stored := store.get(value.parquet_keys[0]):
            with store.writer(shared) as out:
                out.write(stored.data)
            value = replace(value, parquet_keys=(shared,))
    return original(objects, value)


@_instead_of(wakeups, "slot_for", rule=9)
def a_wakeup_may_take_a_slot_that_has_run(original, at, now):
    return original(at, now) - timedelta(seconds=wakeups.SLOT_SECONDS)


@_instead_of(deciding, "next_action", rule=10)
def a_taken_lease_sets_no_wakeup(original, *given):
    action = original(*given)
    return replace(action, until=None) if isinstance(action, Stop) and action.state == "busy" else action


@_instead_of(Restater, "_open_swap", rule=11, scene=scenes.a_file_loads_while_a_rebuild_asks)
def a_swap_is_written_over_a_later_head(original, restater, proposal, workspace):
    restater._writer.refresh()
    if restater._writer.head.has_open_work:
        raise HeadMoved
    original(restater, proposal, workspace)


@_instead_of(HeadWriter, "apply", rule=12, scene=scenes.a_swap_opens_while_its_workspace_is_removed)
def a_discard_does_not_touch_the_head(original, writer, outcome):
    if not isinstance(outcome, HeadTouched):
        original(writer, outcome)


@_instead_of(Workbench, "discard", rule=12, scene=scenes.a_swap_opens_just_before_its_workspace_is_discarded)
def a_discard_does_not_look_for_the_swap(original, bench, workspace):
    bench.state.workspaces.remove(workspace)
    bench.writer.order(lambda head: HeadTouched())
    memory = bench.writer.head.memory
    bench.cleaner.remove_workspace(bench.destination, bench.state, workspace, memory, is_taken_over=False)
    return True


@_instead_of(Workbench, "cancel_swap", rule=13, scene=scenes.a_cancel_follows_the_write_of_a_swap)
def a_swap_is_given_up_while_its_write_may_run(original, bench, jobs):
    cancelled = Job("", True, Failure("invalidQuery", "withdrawn by the loader"))
    original(bench, SimpleNamespace(cancel=lambda job_id: cancelled))


@_instead_of(next_action, "_for_joint_write", rule=14)
def a_left_transaction_is_given_up_unseen(original, joint, seen, turn):
    return original(joint, seen, turn) if turn and turn.job == joint.job else ChangeHead(BatchAbandoned())


@_instead_of(GroupParts, "standing", rule=15)
def a_table_does_not_ask_how_the_others_stand(original, others, entry):
    return PartState.DONE


@_instead_of(perform.Steps, "perform", rule=16)
def the_ledger_is_written_under_a_new_job_id(original, steps, step, head):
    if isinstance(step, RunStatement) and step.step != WRITE_STEP:
        return a_job_id_is_not_from_the_head(original, steps, step, head)
    return original(steps, step, head)


@_instead_of(Scratch, "run", rule=17, scene=scenes.a_migration_dies_in_its_replay)
def a_replay_runs_its_statements_again(original, scratch, sql):
    return scratch.queries.jobs.query(new_token(scratch.queries.retrier.random), sql)


@_instead_of(Cleaner, "remove_workspace", rule=18, scene=scenes.a_migration_dies_in_its_replay)
def a_workspace_takes_the_ledger_with_it(original, cleaner, destination, state, workspace, memory, **named):
    original(cleaner, destination, state, workspace, replace(memory, ledger=None), **named)
