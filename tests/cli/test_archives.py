"""One archive feeds several tables, through the commands."""

import pytest

from tests.support.packing import tarred, zipped

pytestmark = pytest.mark.usefixtures("without_history")

ORDERS = "files: '*.zip', mode: append, read: {members: 'orders*.csv'}"
SOURCE = "columns: {source: {expr: $input._file}}"


def test_an_archive_feeds_each_table_its_members_once(shell):
    shell.configure(
        {
            "orders": f"{ORDERS}, {SOURCE}",
            "people": "files: '*.zip', mode: upsert, key: [id], read: {members: '**/people.json'}",
        }
    )
    odd = "orders '); DROP TABLE x; --\n`${HOME}`.csv"
    members = [("orders.csv", "id\n1\n"), (odd, "id\n2\n"), ("crm/people.json", '{"id": 7, "name": "Ada"}')]
    file = shell.drop("a.zip", zipped(*members))
    plans = shell("plan", file, "--json").json["tables"]
    assert [(it["table"], it["rows"]) for it in plans] == [("shop.orders", 2), ("shop.people", 1)]

    assert [(it["table"], it["rows"]) for it in shell.run()["files"]] == [
        ("shop.orders", 2),
        ("shop.people", 1),
    ]
    assert shell.run()["files"] == []
    assert shell.rows("SELECT id, source FROM DS.orders ORDER BY id") == [
        (1, "a.zip/orders.csv"),
        (2, f"a.zip/{odd}"),
    ]
    assert shell.rows("SELECT id, name FROM DS.people") == [(7, "Ada")]


def test_a_zip_of_one_file_keeps_its_own_name(shell):
    shell.configure({"orders": f"files: '*.zip', mode: append, {SOURCE}"})
    shell.drop("a.zip", zipped(("orders.csv", "id\n1\n")))
    shell.run()
    assert shell.rows("SELECT source FROM DS.orders") == [("a.zip",)]


MERGE = "clauses: [{when: matched, then: update}, {when: not_matched, then: insert}]"
INSERT = "sql: 'INSERT INTO $target (id, v) SELECT id, v FROM $input'"
ALL_ROWS = [(1, "old"), (2, "new"), (2, "old"), (3, "new"), (9, "old")]


@pytest.mark.parametrize(
    ("settings", "where", "expected"),
    [
        ("mode: append", "TRUE", ALL_ROWS),
        (f"mode: sql, {INSERT}", "TRUE", ALL_ROWS),
        ("mode: replace", "TRUE", [(2, "new"), (3, "new")]),
        ("mode: upsert, key: [id]", "TRUE", [(1, "old"), (2, "new"), (3, "new"), (9, "old")]),
        (f"mode: merge, key: [id], {MERGE}", "TRUE", [(1, "old"), (2, "new"), (3, "new"), (9, "old")]),
        ("mode: delete_insert, identity: [id]", "TRUE", [(1, "old"), (2, "new"), (3, "new"), (9, "old")]),
        (
            "mode: upsert, key: [id], snapshot: true, max_delete_percent: 100",
            "TRUE",
            [(2, "new"), (3, "new")],
        ),
        (
            "mode: scd2, key: [id], snapshot: true, max_delete_percent: 100",
            "valid_to IS NULL",
            [(2, "new"), (3, "new")],
        ),
    ],
    ids=range(8),
)
def test_the_members_are_one_delivery_in_every_mode(shell, settings, where, expected):
    shell.configure({"t": f"files: '*.tgz', read: {{members: 't*'}}, {settings}"})
    for name, first, second in (("a", "1,old\n2,old", "9,old"), ("b", "2,new", "3,new")):
        members = [("t1", f"id,v\n{first}\n"), ("other", "x\n1\n"), ("t2", f"id,v\n{second}\n")]
        shell.drop(f"{name}.tgz", tarred(*members, compression="gz"))
    shell.run()
    assert shell.rows(f"SELECT id, v FROM DS.t WHERE {where} ORDER BY id, v") == expected


def test_the_last_name_wins_a_key_within_an_archive_and_within_a_folder(shell):
    shell.configure({"t": "files: 'in/*.zip', wait_for: _SUCCESS, mode: upsert, key: [id]"})
    shell.drop(
        "in/1.zip", zipped(("c.csv", "id,v\n1,c\n"), ("a.csv", "id,v\n2,a\n1,a\n"), ("d.csv", "id,v\n2,d\n"))
    )
    shell.drop("in/2.zip", zipped(("a.csv", "id,v\n2,second\n")))
    shell.drop("in/_SUCCESS", "")
    shell.run()
    assert shell.rows("SELECT id, v FROM DS.t ORDER BY id") == [(1, "c"), (2, "second")]


def test_a_change_feed_is_ordered_by_its_members_names(shell):
    shell.configure({"t": "files: '*.zip', mode: upsert, key: [id], read: {preset: dms, names: [id, v]}"})
    members = [("20250102.csv", "U,1,new\n"), ("20250101.csv", "U,1,old\nD,2\n"), ("20250103.csv", "")]
    shell.drop("a.zip", zipped(*members, ("LOAD00000001.csv", "1,first\n2,first\n")))
    shell.run()
    assert shell.rows("SELECT id, v FROM DS.t") == [(1, "new")]


def test_an_archive_without_the_member_does_not_empty_a_snapshot(shell):
    shell.configure({"t": "files: '*.zip', mode: replace, max_delete_percent: 100, read: {members: t.csv}"})
    shell.drop("a.zip", zipped(("t.csv", "id\n1\n")))
    shell.drop("b.zip", zipped(("T.CSV", "id\n2\n")))
    outcome = shell.run(status=1)["files"][-1]
    assert (outcome["code"], "'T.CSV'" in outcome["reason"]) == ("no_members", True)
    assert shell.rows("SELECT id FROM DS.t") == [(1,)]


def test_the_advice_for_unlike_members_works(shell):
    shell.configure({"orders": "files: '*.zip', mode: append"})
    file = shell.drop("a.zip", zipped(("orders.csv", "id\n1\n"), ("people.csv", "name\nAda\n")))
    assert "`read.members`" in shell.run(status=1)["files"][0]["reason"]
    shell.configure({"orders": ORDERS})
    shell("retry", file)
    assert shell.rows("SELECT * FROM DS.orders") == [(1,)]


def test_a_member_that_lacks_a_column_cannot_keep_its_values(shell):
    table = "files: '*.zip', mode: upsert, key: [id], read: {members: '*'}"
    shell.configure({"t": table})
    shell.drop("a.zip", zipped(("a.csv", "id,v\n1,a\n2,a\n")))
    file = shell.drop("b.zip", zipped(("a.csv", "id,v\n1,b\n"), ("b.csv", "id\n2\n")))
    assert "b.zip/b.csv: it lacks the column v" in shell.run(status=1)["files"][-1]["reason"]
    shell.configure({"t": f"{table}, missing_columns: clear"})
    shell("retry", file)
    assert shell.rows("SELECT id, v FROM DS.t ORDER BY id") == [(1, "b"), (2, None)]


def test_bad_rows_name_their_member_and_count_together(shell):
    table = f"{ORDERS}, columns: {{id: INT64}}, max_bad_rows: "
    shell.configure({"orders": table + "1"})
    members = [("orders1.csv", "id\n1\n"), ("orders2.csv", "id\n2\nx\n"), ("orders3.csv", "id\ny\n")]
    file = shell.drop("a.zip", zipped(*members))
    assert "a.zip/orders2.csv: line 3" in shell.run(status=1)["files"][0]["reason"]
    shell.configure({"orders": table + "2"})
    shell("retry", file)
    shown = shell("status", file).out
    assert "  a.zip/orders2.csv: line 3" in shown and "  a.zip/orders3.csv: line 2" in shown
    assert shell.rows("SELECT id FROM DS.orders ORDER BY id") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("read", "cause"),
    [
        ("members: '{day}.csv'", "captured"),
        ("members: /a.csv", "top of the archive"),
        ("members: a.csv, engine: bigquery", "load job"),
    ],
)
def test_a_pattern_that_cannot_work_is_an_error_in_the_config(shell, read, cause):
    shell.configure({"t": f"files: '*.zip', mode: append, read: {{{read}}}"})
    assert cause in shell("check", status=2).err
