import json
from datetime import timedelta

import pytest

from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.app.loading import Loading
from loader.app.session import Session
from loader.cli.replay.running import Restatements
from loader.model.errors import ConfigError
from loader.model.sql.statements import COMMIT
from loader.model.values import TableRef
from loader.planning.schema.config_warnings import tables_that_commit_apart
from loader.replay.requests import Erase, Undo
from tests.support.clock import FakeClock
from tests.support.packing import zipped
from tests.support.project import Project

ORDERS, LINES = TableRef("shop", "orders"), TableRef("shop", "lines")
ORDERED = {"ordered": {"references": {"columns": "order_id", "table": "shop.orders", "to": "id"}}}
TOTALS = "SELECT id FROM shop.orders AS o WHERE total != (SELECT SUM(n) FROM $target WHERE order_id = o.id)"


def config_of(group="shop", orders=(), lines=()):
    shared = {"files": "in/{day}.zip", "group": group, "notify": "loads"}
    tables = {
        "shop.orders": {"mode": "upsert", "read": {"members": "orders.csv"}, **dict(orders)},
        "shop.lines": {"mode": "append", "read": {"members": "lines.csv"}, **dict(lines)},
    }
    if tables["shop.orders"]["mode"] == "upsert":
        tables["shop.orders"]["key"] = "id"
    tables["shop.orders"]["columns"] = {"id": "INT64", "total": "INT64"}
    tables["shop.lines"]["columns"] = {"order_id": "INT64", "n": "INT64"}
    return json.dumps({"defaults": shared, "tables": tables}).replace("null", "none")


class Shop(Project):
    def send(self, day, orders=None, lines=None):
        """By default an archive has one order with two lines, whose id is the day."""
        members = {
            "orders.csv": "id,total\n" + (f"{day},3\n" if orders is None else orders),
            "lines.csv": "order_id,n\n" + (f"{day},1\n{day},2\n" if lines is None else lines),
        }
        self.drop(f"in/2025-01-{day:02}.zip", zipped(*members.items()))

    def outcomes(self, outcomes=None):
        found = self.run() if outcomes is None else outcomes
        return {(it.table[5:], int(it.name[-6:-4])): it.code or it.state for it in found}

    def ids(self):
        """Returns the ids of the orders, each of which must have its two lines."""
        orders = sorted(self.rows("SELECT id FROM shop.orders")) if self.warehouse.table(ORDERS) else []
        lines = sorted(self.rows("SELECT order_id FROM shop.lines")) if self.warehouse.table(LINES) else []
        assert lines == sorted(orders * 2)
        return [id_ for (id_,) in orders]

    def messages(self, event):
        lines = (self.root / ".loader/notifications.jsonl").read_text().splitlines()
        sent = (json.loads(json.loads(line)["data"]) for line in lines)
        return [it for it in sent if it["event"] == event]


@pytest.fixture
def shop(tmp_path):
    made = []

    def make(**settings):
        made.append(Shop(tmp_path, config_of(**settings), clock=FakeClock()))
        return made[-1]

    yield make
    for each in made:
        each.close()


def test_a_backlog_is_one_transaction_even_if_the_tables_order_it_differently(shop):
    project = shop(orders={"as_of": "{day}"}, lines={"checks": ORDERED})
    for day in (3, 1, 4, 2):
        project.send(day)
    outcomes = project.run()
    assert project.ids() == [1, 2, 3, 4]
    assert {(it.table, it.counts.inserted) for it in outcomes} == {("shop.orders", 4), ("shop.lines", 8)}
    jobs = {job for it in outcomes for job in it.receipt.job_ids if "group" in job}
    told = [
        (it["group"], it["file"][-6:], it["tables"], {it["job_id"]})
        for it in project.messages("delivery_committed")
    ]
    assert sorted(told) == [
        ("shop", f"0{day}.zip", ["shop.orders", "shop.lines"], jobs) for day in (1, 2, 3, 4)
    ]


@pytest.mark.parametrize(
    ("settings", "bad", "codes"),
    [
        ({}, {"lines": "2,many\n"}, ("group", "bad_rows")),
        ({}, {"orders": "2,many\n"}, ("bad_rows", "group")),
        (
            {"lines": {"checks": {"o": {**ORDERED["ordered"], "on_fail": "reject"}}}},
            {"lines": "3,2\n"},
            ("group", "check_failed"),
        ),
        ({"lines": {"checks": {"sum": {"result": TOTALS}}}}, {"orders": "2,4\n"}, ("check_failed",) * 2),
        ({"orders": {"duplicates": "reject"}}, {"orders": "2,3\n2,4\n"}, ("duplicate_key", "group")),
        ({"lines": {"where": "DIV(1, $input.n) >= 0"}}, {"lines": "2,0\n"}, ("statement_failed",) * 2),
    ],
)
def test_a_fault_in_one_table_changes_none_and_the_other_deliveries_load(shop, settings, bad, codes):
    project = shop(**settings)
    project.send(1), project.send(2, **bad), project.send(3)
    found = project.outcomes()
    assert project.ids() == [1, 3]
    assert (found["orders", 2], found["lines", 2]) == codes
    project.send(2)
    project.run()
    assert project.ids() == [1, 2, 3]
    assert not any(Session(project.invocation()).tables.status(it).problems for it in (ORDERS, LINES))


def test_tables_that_each_need_another_order_still_load_every_delivery_whole(shop):
    by_sql = {"mode": "sql", "sql": "INSERT INTO $target SELECT * FROM $input -- one at a time"}
    project = shop(orders={**by_sql, "as_of": "{day}"}, lines={**by_sql, "batch": {"max_files": 1}})
    for day in (3, 1, 4, 2):
        project.send(day)
    project.run()
    assert project.ids() == [1, 2, 3, 4]


def test_a_table_that_pauses_keeps_later_deliveries_out_of_the_others(shop):
    project = shop(lines={"on_reject": "pause"})
    project.send(1), project.send(2, lines="2,many\n"), project.send(3)
    project.run()
    assert (project.ids(), {it.state for it in project.stops.values()}) == ([1], {"paused"})
    project.send(2)
    project.run()
    assert project.ids() == [1, 2, 3]


def test_a_stopped_first_delivery_makes_no_table_and_a_retry_of_one_table_brings_all(shop):
    project = shop(lines={"checks": {"few": {"delivery": "COUNT(*) < 2"}}})
    project.send(1)
    [_, beside] = sorted(project.run(), key=lambda it: it.table)
    assert "its part for shop.lines is held (check_failed)" in beside.reason
    assert (project.warehouse.table(ORDERS), project.warehouse.table(LINES)) == (None, None)
    assert set(project.outcomes(project.retry("shop.lines", force=True)).values()) == {"loaded"}
    assert project.ids() == [1]


def test_a_file_that_awaits_a_later_delivery_follows_it_and_gets_no_receipts_meanwhile(shop):
    project = shop(lines={"checks": ORDERED})
    project.send(1, orders="", lines="5,1\n5,2\n")
    project.send(2, lines="2,1\n2,2\n6,1\n6,2\n")
    project.run()
    project.send(3)
    assert project.outcomes() == {("orders", 3): "loaded", ("lines", 3): "loaded"}
    project.send(4, orders="5,3\n6,3\n", lines="")
    project.run()
    assert project.ids() == [2, 3, 5, 6]


def test_a_check_does_not_see_the_rows_that_a_snapshot_of_the_same_delivery_removes(shop):
    project = shop(orders={"snapshot": True, "max_delete_percent": 100}, lines={"checks": ORDERED})
    project.send(1), project.send(2, lines="1,1\n")
    assert project.outcomes()["lines", 2] == "check_failed"
    assert project.ids() == [1]


def test_a_held_table_keeps_its_group_waiting_and_status_says_so(shop):
    project = shop(lines={"create_table": False})
    project.send(1)
    assert project.run() == []
    standing = Session(project.invocation()).tables.status(ORDERS).standing
    assert (project.stops["shop.orders"].code, standing.code, project.ids()) == ("group", "group", [])
    assert "shop.lines, of the same group, is held" in standing.reason
    project.configure(config_of())
    project.retry("shop.orders")
    assert project.ids() == [1]


def test_tables_join_with_one_of_them_ahead_and_leave_again(shop):
    project = shop(group=None)
    project.send(1), project.send(2)
    it = project.invocation()
    list(it.recorder.record_new(it.landing.wanted_files("landing")))
    Loading(it).drain(ORDERS)
    for day, group in ((3, "shop"), (4, None)):
        project.configure(config_of(group))
        project.send(day)
        project.run()
        assert project.ids() == list(range(1, day + 1))


class Crash(BaseException):
    pass


@pytest.mark.parametrize("was_sent", [False, True])
@pytest.mark.parametrize("group", ["shop", None])
def test_after_a_crash_any_config_finds_out_what_became_of_the_transaction(
    shop, monkeypatch, was_sent, group
):
    project, start_query = shop(), DuckWarehouse.start_query
    project.send(1)

    def crash(warehouse, job_id, sql, **options):
        if was_sent or not sql.startswith("BEGIN"):
            start_query(warehouse, job_id, sql, **options)
        if sql.startswith("BEGIN"):
            raise Crash

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(DuckWarehouse, "start_query", crash)
        project.run()
    assert project.ids() == [1] * was_sent
    project.configure(config_of(group))
    project.clock.advance(timedelta(minutes=11))
    assert project.outcomes() == {("orders", 1): "loaded", ("lines", 1): "loaded"}
    assert project.ids() == [1]


def fail_transactions(monkeypatch):
    """Has every transaction fail at its very end."""
    start_query = DuckWarehouse.start_query

    def failing(warehouse, job_id, sql, **options):
        start_query(warehouse, job_id, sql.replace(f";\n{COMMIT}", f";\nSELECT 1 / 0;\n{COMMIT}"), **options)

    monkeypatch.setattr(DuckWarehouse, "start_query", failing)


def taken_back(project, request, tables=(ORDERS, LINES)):
    loading = Loading(project.invocation())
    results = Restatements(loading.restater, loading.invocation.time).carry_out(
        dict.fromkeys(tables, request), lambda results: True
    )
    return {it.state for it in results.values()}


def test_an_undo_and_its_retry_change_all_tables_or_none_with_the_file_gone(shop, monkeypatch):
    project = shop(lines={"checks": ORDERED})
    project.send(1), project.send(2)
    [file] = {it.receipt.entry.file for it in project.run() if "02" in it.name[-6:]}
    (project.root / "landing" / file.name).unlink()
    with monkeypatch.context() as patch:
        fail_transactions(patch)
        assert (taken_back(project, Undo((file,))), project.ids()) == ({"refused"}, [1, 2])
    assert (taken_back(project, Undo((file,))), project.ids()) == ({"done"}, [1])
    again = project.retry(file.name)
    assert (project.ids(), len({it.receipt.job_ids[0] for it in again})) == ([1, 2], 1)


def test_an_erasure_changes_all_tables_or_none(shop, monkeypatch):
    project = shop()
    project.configure(
        config_of().replace('"order_id": "INT64"', '"order_id": "INT64", "id": {"expr": "$input.order_id"}')
    )
    project.send(1), project.send(2)
    project.run()
    with monkeypatch.context() as patch:
        fail_transactions(patch)
        assert (taken_back(project, Erase({"id": "2"})), project.ids()) == ({"refused"}, [1, 2])
    assert (taken_back(project, Erase({"id": "2"})), project.ids()) == ({"done"}, [1])


def test_an_erased_row_that_comes_again_is_no_parent_for_the_rows_beside_it(shop):
    project = shop(lines={"checks": {"ordered": ORDERED["ordered"] | {"on_fail": "set_aside"}}})
    project.send(1), project.send(2, lines="")
    project.run()
    assert taken_back(project, Erase({"id": "2"}), [ORDERS]) == {"done"}
    project.send(3, orders="2,3\n3,3\n", lines="2,1\n3,1\n3,2\n")
    project.run()
    assert project.ids() == [1, 3]


@pytest.mark.parametrize("orders", [{"resent": "replace"}, {"resent": "add"}])
def test_a_correction_is_checked_against_its_own_rows_and_changes_all_tables_or_none(
    shop, monkeypatch, orders
):
    checks = ORDERED | {"plus": {"row": "$input.n > 0", "on_fail": "set_aside"}}
    project = shop(orders=orders, lines={"resent": "replace", "checks": checks})
    project.send(1)
    project.run()
    project.send(1, orders="1,3\n7,3\n", lines="1,1\n1,2\n8,1\n8,2\n")
    assert project.outcomes() == {("orders", 1): "group", ("lines", 1): "check_failed"}
    project.send(1, orders="1,3\n7,3\n", lines="1,1\n1,2\n7,1\n7,2\n7,0\n")
    with monkeypatch.context() as patch:
        fail_transactions(patch)
        assert {it.state for it in project.run()} <= {"held", "rejected"}
    assert project.ids() == [1]
    loaded = {
        it.table: (it.rows, it.bad_rows) for it in project.retry("in/2025-01-01.zip") if it.state == "loaded"
    }
    assert (loaded, project.ids()) == ({"shop.orders": (2, 0), "shop.lines": (4, 1)}, [1, 7])
    assert [it["tables"] for it in project.messages("delivery_committed")] == [
        ["shop.orders", "shop.lines"]
    ] * 2
    statuses = map(Session(project.invocation()).tables.status, (ORDERS, LINES))
    assert [(it.problems, it.workspaces) for it in statuses] == [([], [])] * 2


def test_retry_with_replace_in_one_table_corrects_the_whole_delivery(shop):
    project = shop()
    project.send(1)
    project.run()
    project.send(1, orders="7,3\n", lines="7,1\n7,2\n")
    assert ({it.state for it in project.run()}, project.ids()) == ({"held"}, [1])
    Session(project.invocation()).retries.retry_table(LINES, replaces=True)
    project.drain()
    assert project.ids() == [7]


def test_a_correction_does_not_make_an_adopted_table_forget_its_older_files(shop):
    project = shop(orders={"resent": "replace"}, lines={"resent": "replace"})
    project.rows("CREATE TABLE shop.lines AS SELECT 9 AS order_id, 1 AS n")
    project.send(1)
    project.run()
    filled = project.head(LINES).memory.filled_by_others
    project.send(1, orders="7,3\n", lines="7,1\n7,2\n")
    assert project.outcomes()["lines", 1] == "loaded"
    assert project.head(LINES).memory.filled_by_others == filled is not None


def tables_of(count, name="shop.t{}", **more):
    return {
        name.format(n): {"files": "*.csv", "mode": "append", "group": "all", **more} for n in range(count)
    }


def test_twenty_tables_take_a_file_in_one_job(tmp_path):
    project = Project(tmp_path, json.dumps({"tables": tables_of(20)}))
    project.drop("1.csv", "id\n1\n2\n")
    outcomes = project.run()
    project.close()
    assert [(it.state, it.counts.inserted) for it in outcomes] == [("loaded", 2)] * 20
    assert (
        len(
            {
                job
                for it in outcomes
                for job in it.receipt.job_ids
                if "_after" not in job and "_load_" not in job
            }
        )
        == 1
    )


def looking_in(table, **more):
    checks = {"known": {"references": {"columns": "id", "table": table}}}
    return {"files": "*.csv", "mode": "append", "checks": checks, **more}


@pytest.mark.parametrize(
    ("tables", "fault"),
    [
        (tables_of(21), "shop.t20: group: a group may have 20 tables, and this has 21"),
        (tables_of(1, "shop.t_{{land}}", files="{land}.csv"), "has captures cannot be in a group"),
        (
            tables_of(1) | {"shop.a": looking_in("shop.b", group="all"), "shop.b": looking_in("shop.t0")},
            "shop.a: group: the group's checks wait for shop.b",
        ),
    ],
)
def test_a_group_that_cannot_work_is_refused(tmp_path, tables, fault):
    with pytest.raises(ConfigError, match=fault):
        Project(tmp_path, json.dumps({"tables": tables}))


@pytest.mark.parametrize(("groups", "warnings"), [((None, None), 1), (("a", None), 1), (("a", "a"), 0)])
def test_check_suggests_a_group_where_tables_share_a_manifest(tmp_path, groups, warnings):
    listed = {"mode": "append", "wait_for": "list.csv", "manifest": {"file": "file"}}
    tables = {f"shop.t{n}": {"files": f"in/*/{n}.csv", "group": it, **listed} for n, it in enumerate(groups)}
    tables["shop.other"] = {"files": "elsewhere/*/1.csv", **listed}
    config = Project(tmp_path, json.dumps({"tables": tables}).replace("null", "none")).installation.config
    found = list(tables_that_commit_apart(config.tables))
    assert [it.startswith("shop.t0, shop.t1 share the manifest list.csv") for it in found] == [
        True
    ] * warnings
