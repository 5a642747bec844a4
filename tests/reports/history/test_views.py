"""What `loads` and `bad_rows` say once a command has ended."""

import os
import re
from contextlib import closing
from datetime import timedelta

from loader.adapters.gcp.warehouse import BigQueryWarehouse
from loader.app.wiring import Installation
from loader.config.options import read_options
from loader.state.storage import bad_rows
from tests.cli.manual import page
from tests.support.analyzer import analyze

ORDERS = 'files: "orders/*", mode: append, columns: {id: INT64}'
LOADS = (
    "SELECT REGEXP_EXTRACT(file, r'orders/(.*)') AS name, state, code, row_count, bad_row_count "
    "FROM {}.loads ORDER BY 1"
)
BAD_ROWS = "SELECT REGEXP_EXTRACT(file, r'orders/(.*)') AS name, line, column_name, value FROM {}.bad_rows"


def asked(shell, sql):
    """Straight from the warehouse, as `loader query` would first bring the history up to date."""
    with closing(Installation(read_options(os.environ))) as installation:
        warehouse = installation.invocation(timedelta(hours=1)).ports.warehouse
        found = warehouse.query(sql.format(installation.config.state_dataset))[1]
        return sorted((tuple(row.values()) for row in found), key=repr)


def test_each_command_leaves_the_latest_outcome_of_each_delivery(shell):
    shell.configure({"orders": ORDERS})
    first = shell.drop("orders/1.csv", "id\n1\n2\n")
    bad, worse = shell.drop("orders/2.csv", "id,v\n3,a\n');--,b\n"), shell.drop("orders/3.csv", "id\nx\ny\n")
    shell.run(status=1)
    rejected = [("2.csv", "rejected", "bad_rows", 0, 1), ("3.csv", "rejected", "bad_rows", 0, 2)]
    assert asked(shell, LOADS) == [("1.csv", "loaded", None, 2, 0), *rejected]
    assert len(asked(shell, BAD_ROWS)) == 3

    examples = re.findall(r'^loader query "(SELECT.*?)"$', page("history.md"), re.M | re.S)
    assert [len(shell.rows(sql)) for sql in examples] == [2, 3]

    shell.configure({"orders": f"{ORDERS}, max_bad_rows: 1"})
    shell("retry", bad)
    batch = "SELECT file_bytes, batch_files, inserted, schema_changes FROM {}.loads WHERE state = 'loaded'"
    assert asked(shell, batch) == [
        (17, 1, 1, ["add v STRING"]),
        (7, 1, 2, ["create the table with id INT64"]),
    ]
    shell("skip", worse)
    assert asked(shell, BAD_ROWS) == [("2.csv", 3, "id", "');--")]
    shell("undo", first, "--yes")
    loads = [
        ("1.csv", "undone", "undone", 0, 0),
        ("2.csv", "loaded", None, 1, 1),
        ("3.csv", "skipped", "skipped", 0, 0),
    ]
    assert asked(shell, LOADS) == loads

    # A shadow's receipts count only once the table has taken it over.
    shell.configure({"orders": ORDERS.replace("INT64", "STRING")})
    shell("migrate", "--dry-run")
    assert shell.rows(LOADS.format("loader_state")) == loads
    shell("migrate", "--yes")
    assert asked(shell, LOADS) == [loads[0], ("2.csv", "loaded", None, 2, 0), loads[2]]
    assert asked(shell, BAD_ROWS) == []
    (shell.root / bad).unlink()
    shell("rebuild", "shop.orders", "landing", "--yes", "--force")
    assert "2.csv" not in [name for name, *_ in asked(shell, LOADS)]


def test_it_is_made_again_from_the_receipts_and_what_is_left_of_their_bad_rows(shell, monkeypatch):
    monkeypatch.setattr(bad_rows, "_PART_BYTES", 50)
    shell.configure({"orders": f"{ORDERS}, max_bad_rows: 5, exclude: ssn"})
    shell.drop("orders/1.csv", "id,ssn\n1,secret\nx,secret\n2,secret,extra\n")
    shell.drop("orders/2.jsonl", '{"id": 3}\n{"id": "\\ud800"}\n')
    shell.run()
    found = asked(shell, BAD_ROWS)
    assert found[:2] == [("1.csv", 3, "id", None), ("1.csv", 4, None, None)]
    assert [it[:2] for it in found[2:]] == [("2.jsonl", 2)]
    assert "secret" not in repr(asked(shell, "SELECT * FROM {}.history_rows"))
    loads = asked(shell, LOADS)

    shell("query", "INSERT INTO loader_state.history_rows SELECT * FROM loader_state.history_rows")
    assert (asked(shell, LOADS), asked(shell, BAD_ROWS)) == (loads, found)
    assert "is a view" in shell("query", "DELETE FROM loader_state.bad_rows WHERE TRUE", status=2).err

    [removal] = re.findall(r'^loader query "(DELETE.*?)"$', page("history.md"), re.M | re.S)
    for days, left in (("30", found), ("0", [])):
        shell("query", removal.replace("30 DAY", f"{days} DAY"))
        assert asked(shell, BAD_ROWS) == left

    for path in (shell.root / ".loader/bad-rows").rglob("*.jsonl"):
        if "1.csv" in path.read_text():
            path.unlink()
    shell("query", "DROP VIEW loader_state.loads")
    assert shell.rows(LOADS.format("loader_state")) == loads
    shell("query", "DROP TABLE loader_state.history_rows")
    shell.run()
    assert (asked(shell, LOADS), asked(shell, BAD_ROWS)) == (loads, found[2:])
    shell("query", "DELETE FROM loader_state.history_rows WHERE TRUE")
    shell.run()
    assert asked(shell, LOADS) == loads

    # It begins again if it cannot tell how far it has got.
    (shell.root / ".loader/history.json").write_text("damaged")
    shell.drop("orders/3.csv", "id\n4\n")
    shell.run()
    assert asked(shell, LOADS) == [*loads, ("3.csv", "loaded", None, 1, 0)]


def test_a_column_that_was_hidden_since_is_blanked(shell):
    checks = "checks: {short: {row: 'LENGTH($input.mail) < $input.id', on_fail: warn}}"
    shell.configure(
        {"orders": f"files: 'orders/*', mode: append, columns: {{id: INT64, pin: INT64}}, {checks}"}
    )
    shell.drop("orders/1.csv", "id,pin,mail\n1,2,secret's\n")
    shell.drop("orders/2.csv", "id,pin,mail\n1,secret,a\nx,2,a\n")
    shell.drop("orders/3.csv", "id,pin,mail\n1,2,a\n1,2,secret,extra\n")
    shell.run(status=1)
    everything = "SELECT * FROM {}.history_rows"
    assert repr(asked(shell, everything)).count("secret") == 5

    hiding = "exclude: PIN, columns: {mail: {expr: 'MD5($input.mail)'}}"
    shell.configure({"orders": f"files: 'orders/*', mode: append, {hiding}"})
    shell("report", "--out", "page.html")
    assert "secret" not in repr(asked(shell, everything)) + (shell.root / "page.html").read_text("utf-8")
    assert asked(shell, BAD_ROWS) == [
        ("2.csv", 2, "pin", None),
        ("2.csv", 3, "id", None),
        ("3.csv", 3, None, None),
    ]
    assert "FALSE for 1 row: line 2." in repr(asked(shell, "SELECT remarks FROM {}.loads"))


def test_a_users_table_in_its_place_is_left_alone_and_stops_no_load(shell):
    shell.configure({"orders": ORDERS})
    asked(shell, "CREATE TABLE {}.loads AS SELECT 7 AS mine")
    shell.drop("orders/1.csv", "id\n1\n")
    assert "loader_state.loads is not the loader's" in shell("run", "landing").err
    assert asked(shell, "SELECT * FROM {}.loads CROSS JOIN shop.orders") == [(7, 1)]
    shell("query", "DROP TABLE loader_state.loads")
    assert shell.rows(LOADS.format("loader_state")) == [("1.csv", "loaded", None, 1, 0)]


def test_it_answers_alike_in_the_cloud_with_views_that_google_accepts(cloud, monkeypatch):
    def analyzed(warehouse, ref, sql):
        views.append(analyze(sql, warehouse.table))
        create_view(warehouse, ref, sql)

    views, create_view = [], BigQueryWarehouse.create_view
    monkeypatch.setattr(BigQueryWarehouse, "create_view", analyzed)
    cloud.configure({"orders": f"{ORDERS}, max_bad_rows: 1"})
    cloud.drop("orders/1.csv", "id\n1\nx\n")
    assert cloud("run", cloud.source).err == ""
    assert len(views) == 2
    assert asked(cloud, LOADS) == [("1.csv", "loaded", None, 1, 1)]
    assert asked(cloud, BAD_ROWS) == [("1.csv", 3, "id", "x")]
    assert asked(cloud, "SELECT schema_changes FROM {}.loads") == [(["create the table with id INT64"],)]
