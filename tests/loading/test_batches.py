from datetime import UTC, datetime

import pytest

from loader.app.loading import Loading
from loader.app.session import Session
from loader.model.values import TableRef
from loader.state.protocol.phases import Planned, Reading, Sealed
from loader.state.storage.table import TableState

ITEMS = TableRef("shop", "items")
IDS = "SELECT id FROM shop.items ORDER BY id"
DIVIDES = 'mode: append, columns: {id: INT64, n: INT64, share: {type: FLOAT64, expr: "1 / $input.n"}}'


def states(outcomes):
    return {outcome.name.removeprefix("items/"): outcome.state for outcome in outcomes}


def test_files_with_the_same_columns_in_any_order_share_a_batch(project):
    shop = project("mode: append")
    shop.drop("items/1.csv", "z,id\na,1\n")
    shop.drop("items/2.csv", "id,z\n2,b\n")
    shop.drop("items/3.csv", "id,z,extra\n3,c,x\n")
    first, second, third = shop.run()
    assert first.batch == second.batch != third.batch
    assert shop.rows("SELECT id, z, extra FROM shop.items ORDER BY id") == [
        (1, "a", None),
        (2, "b", None),
        (3, "c", "x"),
    ]


def test_max_bytes_bounds_a_batch_but_never_strands_a_larger_file(project):
    shop = project("mode: append, batch: {max_bytes: 12}")
    for name, content in [("1", "id\n1\n"), ("2", "id\n2\n"), ("3", "id\n" + "3\n" * 20), ("4", "id\n4\n")]:
        shop.drop(f"items/{name}.csv", content)
    assert [outcome.receipt.batch_files for outcome in shop.run()] == [2, 2, 1, 1]


def test_a_bad_file_is_named_and_the_others_load(project):
    shop = project("mode: append, columns: {id: INT64}")
    shop.drop("items/1.csv", "id\n1\n")
    shop.drop("items/2.csv", "id\n2\ntwo\n")
    shop.drop("items/3.csv", "id\n3\n")
    outcomes = shop.run()
    assert states(outcomes) == {"1.csv": "loaded", "2.csv": "rejected", "3.csv": "loaded"}
    assert all(part in outcomes[1].reason for part in ("items/2.csv", "line 3", "id", "two"))
    assert shop.rows(IDS) == [(1,), (3,)]
    assert shop.run() == []


def test_a_percentage_of_bad_rows_is_judged_on_the_whole_file(project):
    shop = project("mode: append, columns: {id: INT64}, max_bad_rows: 25%")
    shop.drop("items/few.csv", "id\nx\n1\n2\n3\n")
    shop.drop("items/many.csv", "id\n4\n5\ny\n")
    few, many = shop.run()
    assert (few.state, few.rows, few.bad_rows, many.state) == ("loaded", 3, 1, "rejected")
    assert "line 4" in many.reason
    [key] = few.receipt.bad_row_keys
    assert b'"line": 2, "column": "id", "value": "x"' in shop.invocation().state.store.get(key).data


def test_a_batch_that_fails_on_its_data_is_split_until_the_culprits_stand_alone(project):
    shop = project(DIVIDES)
    for number in range(8):
        shop.drop(f"items/{number}.csv", f"id,n\n{number},{0 if number in (2, 6) else 1}\n")
    rejected = [outcome.name for outcome in shop.run() if outcome.state == "rejected"]
    assert rejected == ["items/2.csv", "items/6.csv"]
    assert shop.rows(IDS) == [(0,), (1,), (3,), (4,), (5,), (7,)]


@pytest.mark.parametrize(
    "settings",
    [
        'mode: append, where: "1 / $input.n > 0"',
        "mode: merge, key: [id], on_reject: continue, "
        "clauses: [{when: not_matched, if: 1 / $input.n > 0, then: insert}]",
    ],
)
def test_a_file_that_fails_in_its_write_leaves_no_column_and_no_table(project, settings):
    shop = project(settings)
    for id_, text in enumerate(["id,n,first\n1,0,a\n", "id,n\n2,1\n", "id,n,later\n3,0,b\n"]):
        shop.drop(f"items/{id_}.csv", text)
        assert [it.state for it in shop.run()] == ["loaded" if id_ == 1 else "rejected"]
    assert shop.rows("SELECT * FROM shop.items") == [(2, 1)]


def test_a_table_whose_files_all_fail_alike_is_held_until_the_config_is_right(project):
    shop = project(DIVIDES)
    for number in range(6):
        shop.drop(f"items/{number}.csv", f"id,n\n{number},0\n")
    assert len(shop.run()) == 2
    assert shop.stops["shop.items"].state == "held"

    shop = project(DIVIDES.replace("1 / $input.n", "SAFE_DIVIDE(1, $input.n)"))
    assert shop.run() == []
    assert set(states(shop.retry("shop.items")).values()) == {"loaded"}
    assert len(shop.rows(IDS)) == 6


def test_a_statement_that_cannot_run_holds_the_table_and_blames_no_file(project):
    shop = project('mode: append, where: "$input.id IN (SELECT id FROM shop.allowed)"')
    shop.drop("items/1.csv", "id\n1\n2\n")
    assert shop.run() == []
    assert "allowed" in shop.stops["shop.items"].reason

    shop.rows("CREATE TABLE shop.allowed AS SELECT 2 AS id")
    assert states(shop.retry("shop.items")) == {"1.csv": "loaded"}
    assert shop.rows(IDS) == [(2,)]


def test_later_files_wait_behind_a_rejected_one_until_it_is_corrected(project):
    shop = project("mode: append, columns: {id: INT64}, on_reject: pause")
    shop.drop("items/1.csv", "id\n1\n")
    shop.drop("items/2.csv", "id\ntwo\n")
    shop.drop("items/3.csv", "id\n3\n")
    assert states(shop.run()) == {"1.csv": "loaded", "2.csv": "rejected"}
    assert shop.stops["shop.items"].state == "paused"

    shop.drop("items/2.csv", "id\n2\n")
    assert [(it.name, it.state, it.code) for it in shop.run()] == [
        ("items/2.csv", "loaded", None),
        ("items/2.csv", "skipped", "superseded"),
        ("items/3.csv", "loaded", None),
    ]
    assert shop.rows(IDS) == [(1,), (2,), (3,)]


def test_under_resent_add_append_skips_the_same_name_and_bytes_only(project):
    shop = project("mode: append, resent: add")
    seen = []
    for name, content in [
        ("a", "id\n1\n"),
        ("a", "id\n1\n"),
        ("b", "id\n1\n"),
        ("a", "id\n2\n"),
        ("a", "id\n1\n"),
    ]:
        shop.drop(f"items/{name}.csv", content)
        seen += [outcome.state for outcome in shop.run()]
    assert seen == ["loaded", "skipped", "loaded", "loaded", "skipped"]
    assert shop.rows(IDS) == [(1,), (1,), (2,)]


def record_only(shop):
    invocation = shop.invocation()
    list(invocation.recorder.record_new(invocation.landing.wanted_files(shop.bucket)))


def test_a_file_that_is_overwritten_before_it_is_read_is_rejected_unless_its_bytes_are_the_same(project):
    shop = project("mode: append")
    shop.drop("items/changed.csv", "id\n1\n")
    shop.drop("items/same.csv", "id\n2\n")
    record_only(shop)
    shop.drop("items/changed.csv", "id\n3\n")
    shop.drop("items/same.csv", "id\n2\n")
    assert [(it.state, it.code) for it in shop.drain()] == [("rejected", "overwritten"), ("loaded", None)]
    shop.run()
    assert shop.rows(IDS) == [(2,), (3,)]
    assert shop.invocation().state.table(ITEMS).receipts(0).open_problems() == []


def test_a_backlog_whose_table_the_config_lacks_waits_for_a_config_that_has_it(project):
    shop = project("mode: append")
    shop.drop("items/1.csv", "id\n1\n")
    record_only(shop)
    shop.configure("tables:\n  shop.other: {files: 'other/*', mode: append}")
    assert (shop.drain(), [it.code for it in shop.stops.values()]) == ([], ["config_differs"])
    assert states(project("mode: append").drain()) == {"1.csv": "loaded"}


def test_a_vanished_table_is_held_until_it_is_rebuilt(project):
    shop = project("mode: upsert, key: [id], delete_when: '$input.id < 0'")
    shop.drop("items/1.csv", "id\n1\n")
    shop.run()
    shop.warehouse.drop_table(ITEMS)
    shop.drop("items/2.csv", "id\n2\n")
    assert shop.run() == []
    assert shop.head(ITEMS).hold.code == "table_vanished"

    shop.rebuild(ITEMS)
    shop.run()
    assert shop.rows(IDS) == [(1,), (2,)]


def test_a_file_with_no_rows_does_not_fix_a_new_tables_types(project):
    shop = project("mode: append")
    shop.drop("items/1.csv", "id,day\n")
    shop.drop("items/2.csv", "id,day\n1,2025-01-01\n")
    assert states(shop.run()) == {"1.csv": "skipped", "2.csv": "loaded"}
    assert shop.rows("SELECT id + 1 FROM shop.items") == [(2,)]


def test_files_with_one_time_and_long_names_keep_name_order(project):
    shop = project("mode: upsert, key: [id], batch: {max_files: 1}")
    for number in range(6):
        shop.drop(
            f"items/{'x' * 80}{number}.csv", f"id,v\n1,{number}\n", created=datetime(2025, 1, 1, tzinfo=UTC)
        )
    assert [outcome.name[-5] for outcome in shop.run()] == list("012345")


def test_a_finished_batch_leaves_nothing_but_receipts(project):
    shop = project("mode: upsert, key: [id]")
    shop.drop("items/1.csv", "id\n1\n")
    shop.run()
    store = shop.invocation().state.store
    assert [key for kind in ("inbox/", "staged/", "batches/") for key in store.keys(kind)] == []
    assert shop.head(ITEMS).lease is None


def test_repeated_keys_are_counted(project):
    shop = project("mode: upsert, key: [id]")
    shop.drop("items/1.csv", "id,v\n1,a\n1,b\n2,c\n")
    assert shop.run()[0].notes == {"duplicates": 1}


def test_a_statement_that_fails_on_an_excluded_value_does_not_show_it(project):
    shop = project('mode: append, exclude: [pin], where: "CAST($input.pin AS INT64) > 0"')
    shop.drop("items/1.csv", "id,pin\n1,SECRET\n")
    [outcome] = shop.run()
    assert outcome.code == "statement_failed"
    assert "Bad int64 value" in outcome.reason
    store = shop.invocation().state.store
    stored = [
        store.get(key).data.decode()
        for kind in ("receipts/", "problems/", "tables/")
        for key in store.keys(kind)
    ]
    assert "SECRET" not in "".join([*stored, *(line.as_json() for line in shop.log)])


def test_a_bad_value_from_the_path_is_blamed_on_the_path(project):
    shop = project("mode: append, path_columns: [day], columns: {day: DATE}", files="items/{day}.csv")
    shop.drop("items/someday.csv", "id\n1\n")
    assert "'someday': the value in the path" in shop.run()[0].reason


def test_a_batch_writes_the_head_four_times_and_goes_through_its_phases(project, monkeypatch):
    shop, written, swap = project("mode: upsert, key: [id]"), [], TableState.write_head

    def watched(state, head, version):
        written.append(head.batch and type(head.batch.phase))
        return swap(state, head, version)

    monkeypatch.setattr(TableState, "write_head", watched)
    shop.drop("items/1.csv", "id\n1\n")
    shop.run()
    shop.run()
    assert written == [Reading, Sealed, Planned, None]


@pytest.mark.parametrize(("max_bytes", "state", "loaded"), [(5, "pending", 1), (500, "waiting", 0)])
def test_status_says_what_a_drain_then_does(project, max_bytes, state, loaded):
    shop = project(f"mode: append, batch: {{max_bytes: {max_bytes}}}")
    shop.drop("items/1.csv", "id\n1\n")
    shop.run()
    shop.drop("items/2.csv", "id\n2\n")
    record_only(shop)
    assert Session(shop.invocation()).tables.status(ITEMS).standing.state == state
    assert len(Loading(shop.invocation()).drain(ITEMS).receipts) == loaded
