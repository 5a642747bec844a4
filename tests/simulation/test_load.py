"""Bursts, quotas and the work that each event costs, on the simulated services with their real limits."""

import math
from collections import Counter
from functools import partial

import pytest

from loader.intake.events.parsing import FINALIZED
from tests.simulation import checks
from tests.simulation.cloud.bigquery import DAY, TABLE_LOADS_A_DAY
from tests.simulation.engines.shortcuts import model_engine
from tests.simulation.story import Story
from tests.simulation.workload import MARKER, Content, Target
from tests.support.repository import FULL_SIZE

SHARE = 1 if FULL_SIZE else 1 / 12
"""Of the sizes that the two longest tests name. Their limits shrink alike."""


@pytest.fixture
def story_of():
    with model_engine() as engine:

        def story_of(*targets):
            story = Story(0, engine, targets)
            story.cloud.most_instances = 10
            story.cloud.bigquery.job_seconds = (2, 6)
            return story

        yield story_of


def drop_many(story, count, *, start=1, every, folder="in", name=None, contents=10**6):
    """Each distinct content is really read once, so few of them make a long test quicker."""
    for number in range(len(story.uploads), len(story.uploads) + count):
        story.drop(start, name or f"{folder}/{number}.csv", Content(number % contents))
        start += every


def outcomes(story):
    lines = (
        line for line in story.cloud.log if line.event.startswith("file_") and line.event != "file_recorded"
    )
    return {
        line.fields["file"].removeprefix("gs://landing/"): line.fields["code"] or "loaded" for line in lines
    }


def seconds_until(story, event, table):
    line = [it for it in story.cloud.log if (it.event, it.fields.get("table")) == (event, table)][-1]
    return (line.time - min(file.created for file in story.uploads)).total_seconds()


class PlainTarget(Target):
    """Has no computed column, so a batch needs no job that computes its values first."""

    def as_yaml(self):
        return super().as_yaml().replace('share: {type: INT64, expr: "DIV(100, $input.qty)"}', "")


@pytest.mark.parametrize(
    ("target", "jobs_a_batch", "trials"),
    [(PlainTarget("append"), 3, 0), (PlainTarget("upsert"), 3, 0), (Target("upsert"), 4, 1)],
)
def test_a_burst_of_10000_files_in_a_minute_takes_11_batches(story_of, target, jobs_a_batch, trials):
    story, mode = story_of(target), target.mode
    files = round(10_000 * SHARE)
    drop_many(story, files, every=60 / 10_000, contents=files if mode == "append" else 10)
    story.play()
    assert Counter(outcomes(story).values()) == {"loaded": files}
    assert len(story.cloud.bigquery.jobs) <= trials + jobs_a_batch * (1 + math.ceil(files / 1000))
    assert not story.cloud.bigquery.refusals
    assert not [line for line in story.cloud.log if line.event == "table_waiting"]


def test_a_file_every_5_seconds_for_a_day_stays_inside_every_quota(story_of):
    story = story_of(Target("upsert"))
    span = round(DAY * SHARE)
    drop_many(story, span // 5, every=5, contents=10)
    for seconds in range(0, span, 300):
        story.cloud.sweep(seconds)
    story.cloud.scheduler.run(span)
    story.play()
    assert Counter(outcomes(story).values()) == {"loaded": span // 5}
    assert not story.cloud.bigquery.refusals
    by_sweeps = span // 300  # Each adds to the history.
    assert len(story.cloud.bigquery.loads) - by_sweeps <= TABLE_LOADS_A_DAY * SHARE


def stream(cloud, ref):
    cloud.bigquery.stream_into(ref)


def crowd(cloud, ref):
    cloud.bigquery.crowd(ref, 22, 300)


def fill_all_but_one_place(cloud, ref):
    cloud.bigquery.crowd(ref, 21, 300)


@pytest.mark.parametrize("block", [stream, crowd, fill_all_but_one_place])
def test_a_stuck_table_does_not_delay_another(story_of, block):
    stuck, free = Target("upsert", "stuck"), Target("upsert", "free")
    story = story_of(stuck, free)
    story.cloud.most_instances = 1
    block(story.cloud, stuck.ref)
    drop_many(story, 20, every=10)
    story.play()
    assert seconds_until(story, "file_loaded", "shop.stuck") > 1800
    # The last file comes after 190 seconds, and may wait for one batch.interval.
    assert seconds_until(story, "file_loaded", "shop.free") < 190 + 60 + 30


@pytest.mark.parametrize(("mode", "name", "files"), [("append", None, 300), ("upsert", "in/latest.csv", 100)])
def test_work_does_not_grow_with_the_files_already_loaded(story_of, mode, name, files):
    story = story_of(Target(mode))
    cloud = story.cloud
    cloud.bigquery.job_seconds, cloud.page_size = (0.001, 0.001), 20
    head = partial(cloud.state.get, "tables/shop.orders/head.json")

    def work_for_one_more():
        before = cloud.calls.copy()
        drop_many(story, 1, every=0, name=name)
        story.play()
        # How often the head's write is refused for coming too soon is a matter of chance.
        return {call: count for call, count in (cloud.calls - before).items() if call != "put"}, len(
            head().data
        )

    work_for_one_more()
    calls, head_size = work_for_one_more()
    cloud.landing.versioning = True
    drop_many(story, files, every=0.01, name=name)
    story.play()
    later_calls, later_head_size = work_for_one_more()
    assert later_calls == calls
    assert later_head_size == pytest.approx(head_size, abs=20)


def test_an_event_for_a_busy_table_makes_at_most_4_calls(story_of):
    story = story_of(Target("append"))
    story.cloud.bigquery.job_seconds = (100, 100)
    story.drop(0, "in/first.csv", Content(0))
    drop_many(story, 50, start=5, every=1)
    story.cloud.scheduler.run(60)
    calls = [count for kind, count in story.cloud.invocations if kind == FINALIZED]
    assert len(calls) == 50
    assert max(calls) <= 4
    story.play()


def test_a_file_that_kills_every_instance_is_rejected_and_its_neighbours_load(story_of):
    story = story_of(Target("append"))
    for number in range(9):
        story.drop(1 + number / 100, f"in/{number}.csv", Content(number, "deadly" if number == 5 else "good"))
    story.play()
    assert outcomes(story) == {f"in/{n}.csv": "too_heavy" if n == 5 else "loaded" for n in range(9)}


def test_a_file_too_slow_for_one_invocation_is_rejected_and_its_neighbours_load(story_of):
    story = story_of(Target("append"))
    story.cloud.reading_seconds = {"in/1.csv": 600}
    drop_many(story, 3, every=0.01)
    story.play()
    assert outcomes(story) == {"in/0.csv": "loaded", "in/1.csv": "too_heavy", "in/2.csv": "loaded"}


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_a_folder_too_big_for_one_invocation_is_still_one_delivery(story_of, mode):
    story = story_of(Target(mode, folders=True))
    drop_many(story, 200, every=0, folder="in/day")
    story.cloud.reading_seconds = {f"in/day/{number}.csv": 100 for number in range(200)}
    story.drop(2, f"in/day/{MARKER}", None)
    story.play()
    assert outcomes(story) == {f"in/day/{MARKER}": "loaded"}
    assert seconds_until(story, "file_loaded", "shop.orders") > 4 * 540
    [write] = story.cloud.bigquery.writes[story.targets[0].ref]
    assert len(write.rows) == 600
    assert story.cloud.calls["download"] < 300


def test_the_checks_notice_a_row_that_no_delivery_brought(story_of):
    story = story_of(Target("append"))
    drop_many(story, 1, every=0)
    story.play()
    rows = story.cloud.bigquery.engine.rows_of(story.targets[0].ref)
    rows.append(rows[0]._replace(id=99))
    with pytest.raises(checks.Broken, match="wrong rows"):
        story.play()
