"""`verify`, `blame`, `restore` and `erase` tell the truth, where defaults and kept values make that hard."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from loader.model.errors import LoaderError
from loader.model.values import Counts, TableRef
from loader.replay.requests import Erase, Migrate
from tests.replay.test_stories import BY_DAY, SNAPSHOTS, UPSERT, config_of
from tests.support.project import Project

TABLE, WAS = TableRef("shop", "t"), TableRef("shop", "was")
DRAWS = "CREATE TABLE shop.t (id INT64, n INT64, token STRING DEFAULT GENERATE_UUID())"
ADDS_UP = [
    {"when": "matched", "then": "update", "set": {"email": "$input.email", "n": "$target.n + $input.n"}},
    {"when": "not_matched", "then": "insert"},
]


class Shop(Project):
    def start(self, settings, *statements):
        self.configure(config_of(BY_DAY | {"since": "1970-01-01"} | settings))
        for statement in statements:
            self.rows(statement)

    def send(self, day, text):
        """Loads a file, and then lets it expire."""
        path = self.drop(f"2025-01-0{day}_1.csv", text.replace(" ", "\n") + "\n")
        assert [it.state for it in self.run()] == ["loaded"]
        path.unlink()
        return path.name

    def all(self, columns="*", table=TABLE):
        return self.rows(f"SELECT {columns} FROM {table} ORDER BY id")

    @property
    def inspector(self):
        return self.session().loading.inspector(TABLE)


@pytest.fixture
def shop(tmp_path):
    with closing(Shop(tmp_path, config_of(UPSERT))) as project:
        yield project


def test_a_hand_edit_of_a_generated_default_is_found(shop):
    shop.start(UPSERT | SNAPSHOTS, DRAWS)
    shop.send(1, "id,n 1,1 2,1")
    shop.send(2, "id,n 1,2 2,2")
    shop.rows("UPDATE shop.t SET token = 'theirs' WHERE id = 2")
    verified = shop.inspector.verify()
    assert (verified.by_others, verified.remarks) == (Counts(updated=1), ())
    assert [row.values[2].source for row in shop.inspector.blame({"n": "2"})] == ["file", "other"]


def test_a_value_that_a_file_gave_in_place_of_a_default_is_restored_and_undone(shop):
    shop.start(UPSERT, DRAWS)
    shop.send(1, "id,n 1,1 2,1")
    shop.send(2, "id,n,token 2,2,right")
    before, then = shop.all(), datetime.now(UTC)
    wrong = shop.send(3, "id,n,token 2,3,wrong")
    shop.send(4, "id,n 1,1")
    shop.inspector.restore(then, WAS)
    assert shop.undo(TABLE, wrong).state == "done"
    assert shop.all() == shop.all(table=WAS) == before


def test_a_dropped_column_and_a_copied_row_are_put_down_to_others(shop):
    shop.send(1, "id,n,amount 1,1,5")
    shop.rows("INSERT INTO shop.t SELECT * FROM shop.t")
    assert [row.values[1].source for row in shop.inspector.blame({"id": "1"})] == ["file", "other"]
    shop.rows("ALTER TABLE shop.t DROP COLUMN amount")
    assert shop.inspector.verify().by_others == Counts(inserted=1, updated=1)


def test_blame_shows_no_recorded_value_of_a_column_that_is_now_excluded(shop):
    shop.send(1, "id,ssn 1,secret")
    shop.configure(config_of(UPSERT | {"exclude": ["ssn"]}))
    [row] = shop.inspector.blame({"id": "1"})
    assert [it.values for it in row.entries] == [{"id": "1"}]


@pytest.mark.real_table_times
def test_restore_refuses_a_time_before_the_adopted_rows_and_claims_no_table(shop):
    shop.start(UPSERT, "CREATE TABLE shop.t AS SELECT 9 AS id")
    shop.send(1, "id 1")
    with pytest.raises(LoaderError, match="nothing older is known"):
        shop.inspector.restore(datetime.now(UTC) - timedelta(days=1), WAS)
    shop.rows("CREATE TABLE shop.was AS SELECT 1 AS id")
    assert shop.restate(TABLE, Erase({"id": "1"})).state == "done"
    assert (shop.all(), shop.all(table=WAS)) == ([(9,)], [(1,)])


@pytest.mark.parametrize(
    ("settings", "later", "left"),
    [
        (UPSERT, "id,email 1,bo 2,cy", None),
        ({"mode": "merge", "key": ["id"], "clauses": ADDS_UP}, "id,email,n 1,bo,2 2,cy,0", 2),
    ],
    ids=["kept", "summed"],
)
def test_what_a_key_keeps_of_an_erased_row_goes_only_by_force(shop, settings, later, left):
    shop.start(settings)
    shop.send(1, "id,email,n 1,ada,5 2,cy,7 3,ada,9")
    second = shop.send(2, later)
    refused = shop.restate(TABLE, Erase({"email": "ada"}))
    assert refused.state == "refused" and "such as: id=1, email=bo" in refused.objections[0]
    assert shop.restate(TABLE, Erase({"email": "ada"}, force=True)).change.rows == Counts(0, 1, 1)
    assert shop.all() == [(1, "bo", left), (2, "cy", 7)]
    assert shop.inspector.verify().by_others == Counts()
    assert shop.undo(TABLE, second).state == "done"
    assert shop.all() == [(2, "cy", 7)]


def test_a_row_that_keeps_nothing_or_that_somebody_has_changed_does_not_stop_an_erasure(shop):
    shop.send(1, "id,email,n 1,ada,5 2,ada,7")
    shop.send(2, "id,email,n 1,bo,6")
    shop.rows("UPDATE shop.t SET email = 'nobody' WHERE id = 2")
    assert shop.restate(TABLE, Erase({"email": "ada"})).state == "done"
    assert shop.all() == [(1, "bo", 6), (2, "nobody", 7)]


def test_a_whole_value_does_not_erase_the_people_who_share_its_stored_part(shop):
    shop.start(UPSERT | {"columns": {"card": {"expr": "RIGHT($input.card, 2)"}}})
    shop.send(1, "id,card 1,ab12 2,cd12")
    assert "only a part" in shop.restate(TABLE, Erase({"card": "ab12"})).objections[0]
    assert shop.restate(TABLE, Erase({"card": "12"})).change.rows == Counts(deleted=2)


@pytest.mark.parametrize(("read", "state"), [({}, "done"), ({"timezone": "Europe/Oslo"}, "refused")])
def test_dates_become_timestamps_with_the_files_gone_unless_a_zone_applies(shop, read, state):
    shop.send(1, "id,day 1,2025-03-01")
    shop.configure(config_of(UPSERT | {"read": read, "columns": {"day": "TIMESTAMP"}}))
    assert shop.restate(TABLE, Migrate()).state == state
    assert (shop.all() == [(1, datetime(2025, 3, 1, tzinfo=UTC))]) == (state == "done")


def test_a_row_with_no_key_is_not_erased_by_a_value_that_the_ledger_lacks(shop):
    shop.start({"mode": "append"})
    shop.send(1, "id,email 1,adaa 2,bo")
    shop.rows("UPDATE shop.t SET email = 'ada' WHERE id = 1")
    shop.rows("INSERT INTO shop.t VALUES (3, 'cy')")
    assert "which are: id=1, email=adaa" in shop.restate(TABLE, Erase({"email": "ada"})).objections[0]
    for values in ({"email": "cy"}, {"id": "1"}):
        assert shop.restate(TABLE, Erase(values)).state == "done"
    assert shop.all() == [(2, "bo")] and shop.inspector.verify().by_others == Counts()
