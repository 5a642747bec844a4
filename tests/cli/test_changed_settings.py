"""A config that changes under its table, or that is valid but unlikely to be meant."""

import re

import pytest

pytestmark = pytest.mark.usefixtures("without_history")

FILES = "files: '*.csv', "


def follow(shell, reason):
    command = re.search(r"`(loader migrate .*?)`", reason)[1]
    shell.paste(f"{command} --yes")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("mode: upsert, key: id", "mode: upsert, key: u"),
        ("mode: append", "mode: upsert, key: u"),
        ("mode: upsert, key: id, snapshot: true", "mode: upsert, key: u, snapshot: true, duplicates: last"),
    ],
)
def test_a_table_that_is_not_unique_on_its_new_key_is_held_until_migrated(shell, before, after):
    shell.configure({"t": FILES + before})
    shell.drop("1.csv", "id,u,v\n1,9,a\n2,9,b\n")
    shell.run()
    shell.configure({"t": FILES + after})
    shell.drop("2.csv", "id,u,v\n3,9,c\n")
    [table] = shell.run(status=1)["tables"]
    assert (table["state"], "`key` has changed" in table["reason"]) == ("held", True)
    assert shell.rows("SELECT v FROM shop.t ORDER BY v") == [("a",), ("b",)]
    follow(shell, table["reason"])
    assert shell.rows("SELECT * FROM shop.t") == [(3, 9, "c")]


@pytest.mark.parametrize("snapshot", ["true", "false"])
def test_a_history_that_overlaps_on_its_new_key_is_held_until_migrated(shell, snapshot):
    history = f"{FILES}mode: scd2, duplicates: last, snapshot: {snapshot}, key: "
    shell.configure({"t": history + "id"})
    shell.drop("1.csv", "id,u\n1,9\n2,9\n")
    shell.run()
    shell.configure({"t": history + "u"})
    shell.drop("2.csv", "id,u\n3,9\n")
    follow(shell, shell.run(status=1)["tables"][0]["reason"])
    assert shell.rows("SELECT id, is_current FROM shop.t ORDER BY id") == [(2, False), (3, True)]


def test_a_table_that_is_unique_on_its_new_key_goes_on_from_now_with_a_remark(shell):
    shell.configure({"t": FILES + "mode: upsert, key: id"})
    shell.drop("1.csv", "id,u\n1,8\n2,9\n")
    shell.run()
    shell.configure({"t": FILES + "mode: upsert, key: u"})
    shell("migrate", "shop.t", "--from-now", "--yes")
    shell.drop("2.csv", "id,u\n3,9\n")
    assert "forgotten" in shell.run()["files"][0]["remarks"][0]
    assert shell.rows("SELECT * FROM shop.t ORDER BY id") == [(1, 8), (3, 9)]


def test_a_declared_type_that_the_table_lacks_holds_it_until_migrated(shell):
    shell.configure({"t": FILES + "mode: append"})
    shell.drop("1.csv", "id,zip\n1,123\n")
    shell.run()
    shell.configure({"t": FILES + "mode: append, columns: {zip: STRING}"})
    shell.drop("2.csv", "id,zip\n2,007\n")
    [table] = shell.run(status=1)["tables"]
    assert "declares zip as STRING, but the table has it as INT64" in table["reason"]
    assert "change zip from INT64 to STRING" in shell("rebuild", "shop.t", shell.source, status=2).out
    follow(shell, table["reason"])
    assert shell.rows("SELECT zip FROM shop.t ORDER BY id") == [("123",), ("007",)]


def test_a_value_that_the_table_cannot_widen_for_stops_only_its_file(shell):
    shell.configure({"t": FILES + "mode: append"})
    for number, value in enumerate(["1234567890123456789", "0.123456789012", "5.5"]):
        shell.drop(f"{number}.csv", f"n\n{value}\n")
    files = shell.run(status=1)["files"]
    assert [it["state"] for it in files] == ["loaded", "rejected", "loaded"]
    assert "column n to be BIGNUMERIC" in files[1]["reason"]
    shell.configure({"t": FILES + "mode: append, columns: {n: STRING}"})
    shell("migrate", "--yes")
    assert len(shell.rows("SELECT n FROM shop.t")) == 3


HISTORY = "mode: scd2, key: id, snapshot: true, "


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ("mode: upsert, key: idd, columns: {id: INT64, v: STRING}", "key names idd"),
        ("mode: upsert, key: code, new_columns: reject, columns: {id: INT64}", "key names code"),
        ("mode: append, exclude: emial, columns: {email: STRING}", "Did you mean email"),
        ("mode: upsert, key: id, columns: {zip: STRING}", None),
        (HISTORY + "columns: {src: {expr: $input._file}}", "List src under history.overwrite"),
        (HISTORY + "columns: {at: {expr: CURRENT_TIMESTAMP()}}", "List at under history.overwrite"),
        (HISTORY + "columns: {twice: {expr: $input.id * 2}}", None),
    ],
)
def test_check_warns(shell, settings, says):
    shell.configure({"t": FILES + settings})
    report = shell("check", "--json").json
    assert (report["ok"], [says in it for it in report["warnings"]]) == (True, [True] if says else [])
    assert (says or "is valid") in shell("check").out


def test_lineage_that_is_overwritten_makes_no_version(shell):
    shell.configure(
        {"t": FILES + HISTORY + "columns: {src: {expr: $input._file}}, history: {overwrite: src}"}
    )
    assert shell("check", "--json").json["warnings"] == []
    for name in "12":
        shell.drop(f"{name}.csv", "id,v\n1,a\n")
    shell.run()
    assert shell.rows("SELECT src FROM shop.t") == [("2.csv",)]


@pytest.mark.parametrize("salt", ["pepper-4711", "1"])
def test_a_variable_in_an_expression_is_printed_by_its_name(shell, monkeypatch, salt):
    monkeypatch.setenv("SALT", salt)
    columns = """columns: {h: {expr: "TO_HEX(SHA256(CONCAT($input.v, 'x${SALT}')))"}}"""
    shell.configure({"t": f"{FILES}mode: upsert, key: id, keep_for: 0s, {columns}"})
    file = shell.drop("1.csv", "id,v\n1,a\n")
    for out in (shell("plan", file).out, shell("plan", file, "--json").out):
        assert ("'x${SALT}'" in out, f"x{salt}" in out, "_loader_key_1" in out) == (True, False, True)


def test_a_variable_is_in_no_error(shell, monkeypatch):
    monkeypatch.setenv("SALT", "pepper-4711")
    columns = """columns: {h: {expr: "CAST(CONCAT($input.v, '${SALT}') AS INT64)"}}"""
    shell.configure({"t": f"{FILES}mode: append, {columns}"})
    file = shell.drop("1.csv", "id,v\n1,a\n")
    results = [shell("plan", file, status=1), shell("run", shell.source, status=1), shell("status", file)]
    shell.configure({"t": FILES + """mode: append, where: "$input.v = ('${SALT}'" """})
    for result in (*results, shell("check", status=2)):
        assert "pepper" not in result.out + result.err
    assert "${SALT}" in results[1].out
