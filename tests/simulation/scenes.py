"""Races around a swap, played on cue. Replays need the real engine, which is too slow for a search."""

from functools import partial

from tests.simulation.engines.real import real_engine
from tests.simulation.story import Story, opens_swap
from tests.simulation.workload import Content, Target, revision


def perform(scene):
    """Plays the scene on a table that has loaded one file. Raises `Broken` unless every promise is kept."""
    with real_engine() as engine:
        story = Story(0, engine, (Target("append"),))
        story.drop(1, "in/0.csv", Content(0))
        story.come_to_rest()
        scene(story)
        story.play()
        assert not story.cloud.cues, "the scene did not go as it was written"


def a_file_loads_while_a_rebuild_asks(story):
    def load():
        story.drop(0, "in/1.csv", Content(1))
        story.cloud.scheduler.sleep(200)

    _order(story, "rebuild", meanwhile=load)


def a_swap_opens_while_its_workspace_is_removed(story):
    _cancel_at(story, opens_swap, 30)
    _stall_at(story, lambda call, text: call == "drop_table" and "_all'" in text, 600)
    _order(story, "rebuild")


def a_swap_opens_just_before_its_workspace_is_discarded(story):
    def wait_for_the_announcement(connection):
        story.cloud.scheduler.wait_for(waiting.append)

    def wake_the_cancel(connection):
        waiting.pop()()
        story.cloud.scheduler.sleep(1000)

    waiting = []
    _cancel_at(story, opens_swap, 30)
    story.cloud.cues += [
        (lambda call, text: call == "delete" and "/open/" in text, wait_for_the_announcement),
        (lambda call, text: call == "publish" and "table_restated" in text, wake_the_cancel),
    ]
    _order(story, "rebuild")


def a_cancel_follows_the_write_of_a_swap(story):
    swaps = story.witnesses[story.targets[0].ref].swaps
    _cancel_at(story, lambda call, text: swaps and swaps[0].rows_gained is not None, 60)
    _order(story, "undo", upload=next(iter(story.uploads)))


def a_migration_dies_in_its_replay(story):
    def has_replayed(call, text):
        return any(ref.table.endswith("_replay") for ref, it in story.cloud.bigquery.writes.items() if it)

    story.cloud.cues.append((has_replayed, lambda connection: connection.crash()))
    story.cloud.deploy(revision(Target("append", change="computed")), 0)
    _order(story, "migrate")


def _order(story, command, **named):
    story.cloud.command(partial(getattr(story.people, command), ref=story.targets[0].ref, **named), 1)


def _stall_at(story, is_cue, seconds):
    story.cloud.cues.append((is_cue, lambda connection: story.cloud.scheduler.sleep(seconds)))


def _cancel_at(story, is_cue, seconds):
    def cancel(connection):
        _order(story, "cancel")
        story.cloud.scheduler.sleep(seconds)

    story.cloud.cues.append((is_cue, cancel))
