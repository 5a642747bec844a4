"""An undo gives back what others had written before the upload overwrote it."""

from contextlib import closing

import pytest

from loader.model.values import TableRef
from loader.replay.requests import Erase
from tests.replay.model import MODES
from tests.replay.test_stories import BY_DAY, UPSERT, config_of
from tests.replay.time_travel import allow_time_travel
from tests.support.project import Project

TABLE = TableRef("shop", "t")


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Takes a table's settings, and gives a project that has loaded one file, and a way to load more."""
    allow_time_travel(monkeypatch, TABLE)
    with closing(Project(tmp_path, config_of(UPSERT))) as project:

        def send(day, rows):
            project.drop(f"2025-01-0{day}_1.csv", "id,n,code\n" + rows.replace(" ", "\n") + "\n")
            assert [it.state for it in project.run()] == ["loaded"]
            return f"2025-01-0{day}_1.csv"

        def start(settings):
            project.configure(config_of(BY_DAY | settings))
            send(1, "1,1,a 2,1,a 3,1,a")
            return project, send

        yield start


def rows(project):
    return sorted(project.rows("SELECT * FROM shop.t"), key=repr)


@pytest.mark.parametrize("mode", ["upsert", "replace", "upsert snapshots", "scd2", "delete_insert"])
def test_their_updates_deletes_and_inserts_come_back(load, mode):
    project, send = load(MODES[mode])
    project.rows("UPDATE shop.t SET code = 'theirs' WHERE id = 1")
    project.rows("UPDATE shop.t SET id = 7 WHERE id = 2")
    before = rows(project)
    assert project.undo(TABLE, send(2, "1,2,b 2,2,b 3,2,b 7,2,b")).state == "done"
    assert rows(project) == before


def test_a_snapshot_that_repeats_a_row_of_a_history_has_overwritten_it_too(load):
    project, send = load(MODES["scd2 snapshots"])
    send(2, "1,1,a 2,1,a 3,2,a")
    project.rows("UPDATE shop.t SET code = 'theirs' WHERE id = 1")
    before = rows(project)
    assert project.undo(TABLE, send(3, "1,1,a 2,1,a 3,3,a")).state == "done"
    assert rows(project) == before


def test_a_value_that_a_later_file_overwrites_too_does_not_come_back(load):
    project, send = load(UPSERT)
    project.rows("UPDATE shop.t SET code = 'theirs' WHERE TRUE")
    wrong, _ = send(2, "1,2,b 2,2,b"), send(3, "2,1,a")
    assert project.undo(TABLE, wrong).state == "done"
    assert rows(project) == [(1, 1, "theirs"), (2, 1, "a"), (3, 1, "theirs")]


def test_the_earlier_rows_bring_back_nothing_that_was_since_erased_or_undone(load):
    project, send = load(MODES["replace"])
    second = send(2, "1,2,b 2,2,b")
    assert project.restate(TABLE, Erase({"id": "2"})).state == "done"
    assert project.undo(TABLE, second).state == "done"
    assert rows(project) == [(1, 1, "a"), (3, 1, "a")]
    for file in send(3, "1,3,c"), send(4, "1,4,d"):
        assert project.undo(TABLE, file).state == "done"
    assert rows(project) == [(1, 1, "a"), (3, 1, "a")]
