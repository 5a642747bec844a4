"""Holds each table's ledger to what was applied to the table, and looks for what was left behind."""

from collections import Counter

from loader.app.loading import Loading
from loader.loading.destination import Destination
from loader.model.values import Counts
from loader.state.storage.table import TableState
from tests.simulation.expected import expected_rows
from tests.simulation.witness import Broken


def check_ledgers(story):
    engine = story.cloud.bigquery.engine
    for target in story.targets:
        memory = TableState(story.cloud.state, target.ref, None).head().memory
        if not (memory.loaded and memory.ledger.records and memory.ledger.eras):
            continue
        if gone := memory.ledger.tables - engine.tables():
            raise Broken("lost", f"the ledger of {target.ref} lacks {gone}")
        recorded = engine.recorded(memory.ledger.table)
        if repeated := [row for row, count in Counter(recorded).items() if count > 1]:
            raise Broken("doubled", f"the ledger of {target.ref} has a row twice: {repeated[0]}")
        if story.is_real:
            _verify(story, target.ref, memory.ledger)
        else:
            _check_model(story, target, memory.ledger, set(recorded))


def check_leftovers(story):
    """After a fault, a table may be left to expire with the staging dataset, or to the next batch.

    A `skip` may also give up the batch that was beginning a ledger, which the next batch then drops.
    """
    cloud, config = story.cloud, story.cloud.revisions[-1][0]
    is_upset = cloud.faults.struck or cloud.deadly
    left = {it for it in cloud.bigquery.engine.tables() if it.dataset != config.state_dataset}
    for target in story.targets:
        state = TableState(cloud.state, target.ref, None)
        memory = state.head().memory
        left -= {target.ref, Destination(target.ref, None, config).erasures, *state.workspaces.kept_copies()}
        left -= memory.ledger.tables if memory.ledger else set()
        left -= set(state.workspaces.ledger_tables() if is_upset or story.people.skipped else ())
    if is_upset:
        left = {it for it in left if it.dataset != config.staging_dataset}
    if left:
        raise Broken("left behind", f"nothing will remove {sorted(map(str, left))}")


def _verify(story, ref, ledger):
    found = []
    story.cloud.command(lambda invocation: found.append(Loading(invocation).inspector(ref).verify()))
    story.come_to_rest()
    others, counts = story.witnesses[ref].others, found[0].by_others
    if others.contested or (others.has_written and ledger.began):
        return  # A ledger that began later takes what the table held then as right.
    if (counts != Counts(), counts.inserted - counts.deleted) != (bool(others.edits), others.rows_gained()):
        raise Broken("wrong ledger", f"`verify` finds {found[0]} in {ref}, for the edits {others.edits}")


def _check_model(story, target, ledger, recorded):
    """The model has no replay. Its ledger must have the last rows applied, and its baseline the others."""
    applied, adopted = story.witnesses[target.ref].rows, story.witnesses[target.ref].adopted
    before = len(applied) - len(recorded)
    baseline = story.cloud.bigquery.engine.contents(ledger.baseline)
    if target.mode == "merge":
        baseline = [row[:2] for row in baseline]
    if recorded != {row[:4] for row in applied[before:]}:
        raise Broken("wrong ledger", f"the ledger of {target.ref} has {recorded}, and the table {applied}")
    if Counter(baseline) != Counter(expected_rows(target.mode, [*adopted, *applied[:before]])):
        raise Broken("wrong ledger", f"the baseline of {target.ref} is {baseline}, for {applied[:before]}")
