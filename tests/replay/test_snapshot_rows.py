"""A ledger stores only the cells that a snapshot changes, and must give each snapshot back whole."""

import json
import re
from collections import Counter
from contextlib import closing
from datetime import timedelta
from random import Random

import pytest

from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.app.loading import Loading
from loader.model.values import Counts, TableRef
from loader.planning.ledger.snapshot_rows import whole_rows
from loader.replay.requests import Erase, Migrate
from tests.replay.test_stories import TABLE, analyze_queries, archive, config_of
from tests.support.clock import FakeClock
from tests.support.project import Project

CHOICES = {
    "email": ["a@x", "b@x", "A@x", None],
    "price": [0.5, 1.5, None],
    "tags": [[], ["x"], ["x", "y"]],
    "place": [{"zip": 1}, {"zip": None}, None],
}
TYPES = {"id": "INT64", "email": "STRING", "price": "FLOAT64", "tags": "ARRAY<STRING>"}
SETTINGS = {
    "files": "{day}.jsonl",
    "as_of": "{day}",
    "columns": TYPES | {"place": "STRUCT<zip INT64>"},
    "max_delete_percent": 100,
    "keep_for": "10d",
}
KEYED = {"mode": "upsert", "key": ["id"], "snapshot": True, "duplicates": "last"}


class Snapshots:
    def __init__(self, project):
        self.project, self.sent = project, {}

    def load(self, *snapshots):
        for rows in snapshots:
            name = f"2024-01-{len(self.sent) + 1:02}.jsonl"
            self.project.drop(name, "".join(f"{json.dumps(it)}\n" for it in rows))
            self.sent[name] = rows
        assert [it.state for it in self.project.run()] == ["loaded"] * len(snapshots)

    @property
    def ledger(self):
        return self.project.warehouse.table(self.project.head(TABLE).memory.ledger.table).spec

    def check(self, first=0, without=lambda row: False):
        """The ledger must have exactly the snapshots from `first` on, and no row that none of them has."""
        entries = list(self.project.warehouse.query(whole_rows(self.ledger))[1])
        headers = {it["name"]: it["number"] for it in entries if it["upload"]}
        assert sorted(headers) == [*self.sent][first:]
        rows = [it for it in entries if not it["upload"]]

        def is_in(row, number):
            return row["number"] <= number < (row["until"] or number + 1)

        for name, number in headers.items():
            found = (
                {c: it[f"value_{c}"] or None for c in ("id", *CHOICES)} for it in rows if is_in(it, number)
            )
            sent = (
                {c: value or None for c, value in it.items()} for it in self.sent[name] if not without(it)
            )
            assert Counter(map(repr, found)) == Counter(map(repr, sent)), name
        assert all(any(is_in(row, it) for it in headers.values()) for row in rows)


@pytest.fixture
def snapshots(tmp_path, request):
    with closing(Project(tmp_path, config_of(SETTINGS | request.param), clock=FakeClock())) as project:
        yield Snapshots(project)


def row(id_, email="a@x", price=0.5):
    return {"id": id_, "email": email, "price": price, "tags": ["x"], "place": {"zip": 1}}


def drifting(random):
    """Yields snapshots in which a few cells change, and rows go, come back and repeat their key."""
    rows = [row(it % 8 + 1) for it in range(10)]
    while True:
        yield [it for it in rows if random.random() < 0.85]
        rows = [
            it | {name: random.choice(CHOICES[name])} for it in rows for name in random.sample([*CHOICES], 1)
        ]


@pytest.mark.parametrize("snapshots", [KEYED, {"mode": "replace"}], ids=["by key", "no key"], indirect=True)
def test_each_snapshot_comes_back_whole_however_it_was_batched_and_pruned(snapshots):
    days = drifting(Random(1))
    for size in (4, 1, 3):
        snapshots.load(*(next(days) for _ in range(size)))
    snapshots.check()
    snapshots.project.clock.advance(timedelta(days=20))
    snapshots.load(next(days), next(days))
    snapshots.check(first=7)


@pytest.mark.parametrize("snapshots", [KEYED], indirect=True)
def test_erasing_a_value_that_keys_had_for_a_while_spoils_none_of_their_other_rows(snapshots, monkeypatch):
    analyze_queries(monkeypatch)
    emails = {1: "gggaa", 2: "aggaa", 3: "aaagg", 4: "aaaaa"}
    days = [[row(id_, f"{it[day]}@x", day + 0.5) for id_, it in emails.items()] for day in range(5)]
    snapshots.load(days[0])
    snapshots.load(*days[1:])
    stored = f"SELECT COUNT(value_id), COUNTIF(value_email = 'g@x') FROM {snapshots.ledger.ref}"
    assert snapshots.project.rows(stored) == [(4, 3)]

    assert snapshots.project.restate(TABLE, Erase({"email": "g@x"})).state == "done"
    assert snapshots.project.rows(stored)[0][1] == 0
    snapshots.check(without=lambda it: it["email"] == "g@x" or it["id"] == 3)
    snapshots.project.clock.advance(timedelta(days=20))
    snapshots.load(days[0])
    snapshots.check(first=4, without=lambda it: it["email"] == "g@x" or it["id"] == 3)


@pytest.mark.parametrize("snapshots", [KEYED], indirect=True)
def test_a_new_key_with_the_values_of_the_old_one_makes_other_slots(snapshots):
    rows = [row(1, "2"), row(2, "1")]
    snapshots.load(rows)
    snapshots.project.configure(config_of(SETTINGS | KEYED | {"key": ["email"]}))
    assert snapshots.project.restate(TABLE, Migrate(from_now=True)).state == "done"
    snapshots.load(rows)
    snapshots.check()


def test_rows_without_a_key_are_recorded_only_if_they_differ_however_their_texts_join(tmp_path):
    with closing(Project(tmp_path, config_of({"mode": "replace"}))) as project:
        for day, rows in enumerate(['"a,;b",c\n,c\n', 'a,"b,;c"\n",n",c\n']):
            project.drop(f"{day}.csv", f"v,w\nsame,same\n{rows}")
            assert [it.state for it in project.run()] == ["loaded"]
        ledger = project.head(TABLE).memory.ledger.table
        added = project.rows(f"SELECT value_v FROM {ledger} WHERE number = 1 AND line > 0 ORDER BY 1")
    assert added == [(",n",), ("a",)]


def test_rows_keep_their_file_where_that_is_a_member_of_an_archive(tmp_path):
    with closing(Project(tmp_path, config_of({"mode": "replace", "files": "*"}))) as project:
        project.drop("1.csv", "id\n1\n")
        project.run()
        project.drop("2.csv", "id\n1\n2\n")
        project.drop("3.zip", archive(a="id\n1\n2\n3\n", b="id\n4\n"))
        project.run()
        ledger = project.head(TABLE).memory.ledger.table
        found = project.rows(f"SELECT value_id, file, line FROM {ledger} WHERE upload IS NULL ORDER BY 1")
    assert found == [(1, None, 2), (2, None, 3), (3, "3.zip/a.csv", 4), (4, "3.zip/b.csv", 2)]


def test_erasing_an_adopted_row_that_has_no_key_spares_the_snapshots_of_its_scope(tmp_path):
    scoped = {"files": "{region}/*.csv", "path_columns": ["region"], "scope": ["region"]}
    settings = KEYED | scoped | {"max_delete_percent": 100, "since": "1970-01-01"}
    with closing(Project(tmp_path, config_of(settings))) as project:
        project.rows(f"CREATE TABLE {TABLE} AS SELECT 'eu' AS region, CAST(NULL AS INT64) AS id, 'g' AS v")
        project.drop("eu/1.csv", "id,v\n1,a\n")
        assert [it.state for it in project.run()] == ["loaded"]
        assert project.restate(TABLE, Erase({"v": "g"})).state == "done"
        assert Loading(project.invocation()).inspector(TableRef.parse(TABLE)).verify().by_others == Counts()


@pytest.fixture
def project(tmp_path):
    with closing(Project(tmp_path, config_of(KEYED | {"max_delete_percent": 100}))) as project:
        yield project


def load_and_delete(project, files):
    paths = [project.drop(name, text) for name, text in files.items()]
    assert [it.state for it in project.run()] == ["loaded"] * len(files)
    for path in paths:
        path.unlink()


def migrate(project, settings, **options):
    project.configure(config_of(settings | {"max_delete_percent": 100}))
    return project.restate(TABLE, Migrate(**options))


def differences(project):
    return Loading(project.invocation()).inspector(TableRef.parse(TABLE)).verify().by_others


def test_the_last_row_of_a_repeated_key_still_wins_in_a_migrated_ledger_even_if_it_was_undone(project):
    repeated = "id,v\n1,a\n1,b\n1,c\n"
    load_and_delete(project, {"1.csv": repeated, "2.csv": f"{repeated}2,d\n"})
    assert project.undo(TABLE, "2.csv").state == "done"
    assert migrate(project, KEYED | {"columns": {"id": {"expr": "-$input.id"}}}).state == "done"
    assert project.rows(f"SELECT v FROM {TABLE}") == [("c",)]
    assert differences(project) == Counts()
    project.retry("2.csv")
    assert project.rows(f"SELECT v FROM {TABLE} ORDER BY v") == [("c",), ("d",)]


@pytest.mark.parametrize(
    ("change", "files"),
    [
        ({"key": ["x"]}, {"1.csv": "id,x,v\n1,p,first\n2,p,last\n2,q,other\n"}),
        (
            {"columns": {"id": {"expr": "ABS($input.id)"}}},
            {"1.csv": "id,v\n1,a\n-1,b\n", "2.csv": "id,v\n-1,b\n1,a\n"},
        ),
    ],
    ids=["another column", "an expression"],
)
def test_a_migration_does_not_guess_which_row_of_a_new_key_came_last(project, change, files):
    load_and_delete(project, files)
    assert "their order is not recorded" in migrate(project, KEYED | change).objections[-1]


def test_rows_with_no_line_are_numbered_alike_each_time_that_bigquery_runs_their_query(project, monkeypatch):
    start_query, rewritten = DuckWarehouse.start_query, []

    def start(warehouse, job_id, sql, **options):
        """Gives each mention of `_sighted` a copy of that query, which meets the rows in its own order."""
        if found := re.search(r"_sighted AS \((.*?\) AS _loader_input)\n\)\nSELECT", sql, re.S):
            orders = iter(("ASC", "DESC"))
            sql, count = re.subn(r"_sighted(?= AS _row)", lambda _: sorted_by(found[1], next(orders)), sql)
            rewritten.append(count)
        start_query(warehouse, job_id, sql, **options)

    def sorted_by(query, order):
        return f"({query.replace('_incoming', f'(SELECT * FROM _incoming ORDER BY v {order} LIMIT 99)')})"

    history = KEYED | {"mode": "scd2", "max_delete_percent": 100}
    project.configure(config_of(history))
    # Under the new key, the second snapshot has two rows for each key, and neither has a line.
    both = "id,x,v\n1,p,a\n2,p,b\n3,q,a\n4,q,b\n"
    load_and_delete(
        project, {"1.csv": both, "2.csv": f"{both}5,r,c\n", "3.csv": "id,x,v\n1,p,a\n4,q,b\n5,r,c\n"}
    )
    monkeypatch.setattr(DuckWarehouse, "start_query", start)
    assert migrate(project, history | {"key": ["x"]}, force=True).state == "done"
    assert 2 in rewritten
    assert differences(project) == Counts()


def test_erasure_reaches_the_rows_that_were_recorded_before_the_table_took_snapshots(project):
    project.configure(config_of({"mode": "upsert", "key": ["id"]}))
    load_and_delete(project, {"1.csv": "id,email,street\n1,old,a\n2,bo,b\n"})
    load_and_delete(project, {"2.csv": "id,email,street\n1,ada,a\n2,ada,hers\n3,cy,c\n"})
    assert migrate(project, KEYED, from_now=True).state == "done"
    load_and_delete(project, {"3.csv": "id,email\n2,bo\n3,cy\n"})

    assert project.restate(TABLE, Erase({"email": "ada"})).state != "done"
    assert project.restate(TABLE, Erase({"email": "ada"}, force=True)).state == "done"
    assert project.rows(f"SELECT * FROM {TABLE} ORDER BY id") == [(2, "bo", "b"), (3, "cy", "c")]
    ledger = project.head(TABLE).memory.ledger.table
    assert project.rows(f"SELECT COUNTIF(value_id = 1) FROM {ledger}") == [(0,)]
