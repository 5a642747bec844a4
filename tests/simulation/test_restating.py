"""Stories of undo, migrate, rebuild and `resent` that are too rare to leave to a sample of seeds."""

from dataclasses import replace
from functools import partial

import pytest

from loader.app.loading import Loading
from loader.cli.replay.running import Restatements, rebuild_from
from loader.model.values import Counts
from loader.replay.requests import Migrate
from loader.replay.restater import Restater
from loader.replay.workspace.shadows import Interrupted
from loader.state.protocol.actions import Stop
from loader.state.protocol.deliveries import Verdict
from loader.state.storage.table import TableState
from tests.simulation.cloud.connection import Connection
from tests.simulation.cloud.project import BUCKET, TIMEOUT
from tests.simulation.engines.real import real_engine
from tests.simulation.story import Story
from tests.simulation.workload import ERASED, MARKER, Content, Target, revision


@pytest.fixture
def story_of():
    with real_engine() as engine:

        def story_of(target, *uploads):
            story = Story(0, engine, (target,))
            story.cloud.landing.versioning = True
            for name, content in uploads:
                story.drop(1, name, content)
                story.play()
            return story

        yield story_of


def order(story, command, **named):
    story.cloud.command(partial(getattr(story.people, command), ref=story.targets[0].ref, **named))
    story.play()


def rebuild_slowly(story, after_listing):
    ref = story.targets[0].ref

    def rebuild(invocation):
        landing = invocation.landing
        request = rebuild_from(invocation.state.table(ref), landing, landing.wanted_files(BUCKET), force=True)
        after_listing()
        invocation.time.sleep(120)
        Restatements(Loading(invocation).restater, invocation.time).carry_out(
            {ref: request}, lambda results: True
        )

    story.cloud.command(rebuild)
    story.play()
    assert story.witnesses[ref].has_seen("rebuild")


def sources(story):
    return {row[2] for row in story.cloud.bigquery.engine.contents(story.targets[0].ref)}


def ledger_dataset(story):
    return {it for it in story.cloud.bigquery.engine.tables() if it.dataset.endswith("_ledger")}


def receipts(story):
    return TableState(story.cloud.state, story.targets[0].ref, None).receipts(0)


def test_a_resent_file_takes_its_place_over_several_invocations(story_of):
    story = story_of(Target("sql", resent="replace"), *((f"in/{src}.csv", Content(src)) for src in range(4)))
    story.cloud.bigquery.job_seconds, started = (100, 100), story.cloud.scheduler.time
    story.drop(1, "in/1.csv", Content(8))
    story.play()
    assert story.cloud.scheduler.time - started > 3 * TIMEOUT
    [swap] = story.witnesses[story.targets[0].ref].swaps
    assert swap.record.rows != Counts()
    assert 8 in sources(story)


@pytest.mark.parametrize("command", ["migrate", "rebuild"])
def test_a_second_upload_of_undone_bytes_does_not_bring_them_back(story_of, command):
    wrong = ("in/1.csv", Content(1))
    story = story_of(Target("append"), ("in/0.csv", Content(0)), wrong, wrong)
    order(story, "undo", upload=list(story.uploads)[1])
    order(story, command)
    assert story.people.answers == [("undo", "done"), (command, "done")]
    assert sources(story) == {0}


def test_a_migration_does_not_load_a_refused_upload_beside_the_one_it_was_to_replace(story_of):
    target = Target("append", resent="replace")
    story = story_of(target, ("in/0.csv", Content(0)), ("in/0.csv", Content(1, "bad")))
    story.cloud.deploy(revision(replace(target, lenient=True)), 0)
    order(story, "migrate")
    assert story.people.answers == [("migrate", "done")]
    assert sources(story) == {0}


def test_a_late_refusal_of_a_loaded_round_does_not_pause_the_table(story_of):
    story = story_of(Target("sql"), ("in/0.csv", Content(0)))
    [loaded] = receipts(story).all()

    def refuse(invocation):
        late = replace(loaded, verdict=Verdict("held", "resent", "too late"))
        invocation.state.table(story.targets[0].ref).receipts(0).add_all([late], invocation.ports.workers)

    story.cloud.command(refuse, 2)
    story.drop(10, "in/1.csv", Content(1))
    story.play()
    assert not story.people.skipped
    assert sources(story) == {0, 1}


def test_a_name_that_goes_back_to_its_earlier_bytes_ends_there_whatever_the_order_of_events(story_of):
    story = story_of(Target("replace"), ("in/latest.csv", Content(0)))
    between = story.upload("in/latest.csv", Content(1))
    story.drop(5, "in/latest.csv", Content(0))
    story.cloud.announce(between, 600)
    story.play()
    assert {row[2] for row in story.cloud.bigquery.engine.contents(story.targets[0].ref)} == {0}


def test_a_sweep_finds_a_file_that_came_unannounced_after_a_rebuild_listed_its_source(story_of):
    story = story_of(Target("append"), ("in/0.csv", Content(0)))
    rebuild_slowly(story, lambda: story.unannounced.add(story.upload("in/1.csv", Content(1))))
    assert sources(story) == {0, 1}


def test_a_migration_that_goes_on_after_an_undo_drops_the_file_that_it_had_queued(story_of):
    story = story_of(Target("sql"), ("in/0.csv", Content(0)), ("in/1.csv", Content(1)))
    ref, wrong = story.targets[0].ref, list(story.uploads)[1]

    def interrupted(destination, state):
        raise Interrupted(Stop("waiting"))

    def migrate_around_an_undo(invocation):
        first = Loading(invocation).restater(ref, Migrate())
        first.bench = replace(first.bench, drain_shadow=interrupted)
        assert first.propose().state == "stopped"
        story.people.undo(invocation, ref, wrong)
        story.people.migrate(invocation, ref)

    story.cloud.command(migrate_around_an_undo)
    story.play()
    assert story.people.answers == [("undo", "done"), ("migrate", "done")]
    assert sources(story) == {0}


@pytest.mark.parametrize(("mode", "new_mode"), [("append", "replace"), ("upsert", "append")])
def test_a_new_mode_takes_each_file_of_a_grown_folder_once(story_of, mode, new_mode):
    target = Target(mode, folders=True)
    story = story_of(target)
    for src in range(2):
        story.drop(1, f"in/0/{src}.csv", Content(src))
        story.drop(2, f"in/0/{MARKER}", None)
        story.come_to_rest()
    story.restates, story.new_mode = True, new_mode
    story.cloud.deploy(revision(replace(target, mode=new_mode)), 0)
    order(story, "migrate")
    assert sorted(row[2] for row in story.cloud.bigquery.engine.contents(target.ref)) == [0, 0, 0, 1, 1, 1]


def test_an_undone_file_whose_retry_is_rejected_stays_rejected(story_of):
    target = Target("append", lenient=True)
    story = story_of(target, ("in/0.csv", Content(0, "bad")))
    [upload] = story.uploads
    order(story, "undo", upload=upload)
    story.cloud.deploy(revision(replace(target, lenient=False)), 0)
    order(story, "retry_undone", upload=upload)
    assert [it.verdict.state for it in receipts(story).all()] == ["loaded", "undone", "rejected"]


def test_force_does_not_call_a_file_undone_whose_added_rows_cannot_be_found(story_of):
    target = Target("append", lenient=True, keep_for="0s")
    story = story_of(target, ("in/0.csv", Content(0, "bad")))
    [upload] = story.uploads
    story.cloud.deploy(revision(replace(target, lenient=False)), 0)
    order(story, "undo", upload=upload, force=True)
    assert (story.people.answers, sources(story)) == ([("undo", "refused")], {0})
    story.cloud.deploy(revision(target), 0)
    order(story, "undo", upload=upload)
    assert sources(story) == set()


def test_a_rebuild_loads_a_listed_file_that_was_meanwhile_skipped_as_a_repeat(story_of):
    story = story_of(Target("append", resent="replace"), ("in/0.csv", Content(0)))
    again = story.upload("in/0.csv", Content(0))
    rebuild_slowly(story, lambda: story.cloud.announce(again))
    assert sources(story) == {0}


def test_a_file_that_meets_only_instances_from_before_a_migration_is_left_to_a_new_one(story_of):
    story = story_of(Target("upsert"), ("in/0.csv", Content(0)))
    cloud, [old] = story.cloud, story.cloud.revisions
    new = revision(replace(story.targets[0], change="computed"))
    story.has_new_config, cloud.revisions = True, [new]
    order(story, "migrate")
    cloud.revisions, seen = [old], []
    story.drop(1, "in/1.csv", Content(1))
    cloud.scheduler.after(600, lambda: seen.append(sources(story)))
    cloud.scheduler.after(601, cloud.deploy, new, 0)
    story.play()
    assert seen == [{0}]
    assert 1 in sources(story)


def test_a_rebuild_that_an_erasure_overtakes_does_not_bring_the_rows_back(story_of, monkeypatch):
    """An erasure cancels the other commands that it finds. This one begins too late to be found."""
    monkeypatch.setattr(Restater, "_discard_others", lambda *given: None)
    story = story_of(Target("append"), ("in/0.csv", Content(0)))
    cloud, ref = story.cloud, story.targets[0].ref

    def start_rebuild():
        cloud.command(partial(story.people.rebuild, ref=ref, meanwhile=lambda: cloud.scheduler.sleep(900)))
        cloud.scheduler.sleep(300)

    order(story, "erase", meanwhile=start_rebuild)
    assert story.people.answers == [("erase", "done"), ("rebuild", "done")]
    assert {row[0] for row in cloud.bigquery.engine.contents(ref)} == {0, 2, 4} - {ERASED}


@pytest.mark.parametrize("keep_for", ["90d", "0s"])
def test_a_ledger_that_was_begun_for_a_rejected_file_is_dropped(story_of, keep_for):
    target = Target("append", keep_for=keep_for)
    story = story_of(target)
    story.adopt()
    if keep_for == "0s":
        story.drop(1, "in/0.csv", Content(0))
        story.play()
        story.cloud.deploy(revision(replace(target, keep_for="90d")), 0)
    story.drop(1, "in/1.csv", Content(1, "poison"))
    story.play()
    assert ledger_dataset(story) == set()


def test_the_next_batch_drops_the_ledger_of_a_migration_that_died_as_it_was_discarded(story_of):
    story = story_of(Target("append"), ("in/0.csv", Content(0)))
    cloud, ref, before = story.cloud, story.targets[0].ref, ledger_dataset(story)
    cloud.cues.append((lambda call, text: call == "drop_table" and "_files'" in text, Connection.crash))
    cloud.command(partial(story.people.migrate, ref=ref, approves=False), after_failure=lambda it: None)
    story.come_to_rest()
    assert ledger_dataset(story) > before
    story.drop(1, "in/1.csv", Content(1))
    story.come_to_rest()
    assert ledger_dataset(story) == before


def test_a_ledger_goes_on_after_a_migration_has_left_it_no_file(story_of):
    target = Target("append", lenient=True)
    story = story_of(target, ("in/0.csv", Content(0, "bad")))
    story.cloud.deploy(revision(replace(target, lenient=False, change="retyped")), 0)
    order(story, "migrate", force=True)
    story.drop(1, "in/1.csv", Content(1))
    story.play()
    assert sources(story) == {1}
    assert TableState(story.cloud.state, target.ref, None).head().memory.ledger.began is None


def test_a_correction_whose_workspace_is_removed_while_it_reads_is_loaded_later(story_of):
    story = story_of(Target("append", resent="replace"), ("in/0.csv", Content(0)))
    cloud, ref = story.cloud, story.targets[0].ref

    def has_read(call, text):
        return call == "page" and "/arriving/receipts/" in text and cloud.log[-1].event == "file_replayed"

    def cancel(connection):
        cloud.command(partial(story.people.cancel, ref=ref))
        cloud.scheduler.sleep(60)

    cloud.cues.append((has_read, cancel))
    story.drop(1, "in/0.csv", Content(1))
    story.play()
    assert (cloud.cues, sources(story)) == ([], {1})


@pytest.mark.parametrize("adopts", [False, True])
def test_erasing_the_last_row_of_an_identity_leaves_no_older_rows_for_a_replay(story_of, adopts):
    story = story_of(Target("delete_insert"))
    if adopts:
        story.adopt()
    for src in (1, 2):
        story.drop(1, f"in/{src}.csv", Content(src))
        story.come_to_rest()
    order(story, "erase")  # This ends with `verify`.
    assert story.people.answers == [("erase", "done")]
    assert not [it for it in story.cloud.bigquery.engine.contents(story.targets[0].ref) if it[0] in (3, 4, 5)]
