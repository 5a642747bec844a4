"""`since`, and the hold on files that an adopted table may have already."""

import os
import re

import pytest

pytestmark = pytest.mark.real_table_times
IDS = "SELECT id FROM shop.t ORDER BY id"


def configure(shell, settings="mode: append"):
    (shell.root / "loader.yaml").write_text(f'tables: {{shop.t: {{files: "**/*.csv", {settings}}}}}')


def drop_now(shell, name, content):
    file = shell.drop(name, content)
    os.utime(shell.root / file)
    return file


def ids(shell):
    return [row["id"] for row in shell("query", IDS, "--json").json]


@pytest.mark.parametrize(("choice", "wanted"), [(0, [1, 3]), (1, [1, 2, 3]), ("force", [1, 2, 3])])
def test_an_older_file_is_held_and_each_remedy_settles_it(shell, choice, wanted):
    configure(shell)
    shell("query", "CREATE TABLE shop.t AS SELECT 1 AS id")
    drop_now(shell, "new.csv", "id,note\n3,x\n")
    shell.run()
    # The loader's own write is now the table's last change, and does not move the line.
    old = shell.drop("old.csv", "id\n2\n")
    assert shell("plan", old, "--json", status=1).json["tables"][0]["code"] == "may_be_loaded"
    [held] = shell.run(status=1)["files"]
    assert (held["state"], held["code"], shell.run()["files"]) == ("held", "may_be_loaded", [])
    if choice != "force":
        times = re.findall('`since` to (".*?")', held["reason"])
        configure(shell, f"mode: append, since: {times[choice]}")
    shell("retry", old, *["--force"] * (choice == "force"))
    assert ids(shell) == wanted
    if choice == 0:
        assert shell.story(old)["code"] == "before_since"
        configure(shell, "mode: append, since: 2020-01-01")
        shell("retry", old)
        assert ids(shell) == [1, 2, 3]


@pytest.mark.parametrize("mode", ["replace", "upsert, key: [id]", "delete_insert, identity: [id]"])
def test_an_old_file_is_held_in_other_modes_until_the_table_is_emptied(shell, mode):
    configure(shell, f"mode: {mode}")
    shell("query", "CREATE TABLE shop.t AS SELECT 1 AS id")
    old = shell.drop("old.csv", "id\n2\n")
    assert [it["code"] for it in shell.run(status=1)["files"]] == ["may_be_loaded"]
    shell("query", "DELETE FROM shop.t WHERE TRUE")
    shell("retry", old)
    assert ids(shell) == [2]


@pytest.mark.parametrize(
    ("command", "wanted"), [(["migrate", "shop.t"], [1, 2, 3]), (["erase", "shop.t", "id=3"], [1, 2])]
)
def test_the_loaders_own_change_does_not_make_a_waiting_file_seem_old(shell, command, wanted):
    configure(shell, "mode: append, columns: {twice: {expr: $input.id * 2, type: INT64}}")
    shell("query", "CREATE TABLE shop.t AS SELECT 1 AS id UNION ALL SELECT 3")
    drop_now(shell, "new.csv", "id\n2\n")
    shell(*command, "--yes")
    shell.run()
    assert ids(shell) == wanted


def test_no_command_takes_a_file_from_before_since(shell):
    configure(shell, "mode: append, since: 2025-01-01T01:00:02+01:00")
    old, _ = shell.drop("a.csv", "id\n1\n"), shell.drop("b.csv", "id\n2\n")
    assert shell("plan", "landing", "--json").json["before_since"] == 1
    assert shell("plan", old, "--json").json["tables"][0]["code"] == "before_since"
    assert shell.run()["before_since"] == 1
    shell("retry", old, "--force")
    shell("rebuild", "shop.t", "landing", "--yes")
    assert ids(shell) == [2]
    assert not shell("wait", old, "--json", status=1).json["timed_out"]
    assert "`since` on, which is 2025-01-01 00:00:02" in shell.story(old)["reason"]
    configure(shell, "mode: append, since: 2025-01-01")
    shell.run()
    assert ids(shell) == [1, 2]


@pytest.mark.parametrize(("mode", "wanted"), [("append", [3]), ("replace", [2, 3])])
def test_a_folder_goes_by_its_marker_unless_its_parts_are_added_singly(shell, mode, wanted):
    configure(shell, f"mode: {mode}, wait_for: _SUCCESS, since: 2025-01-01 00:00:04")
    early = shell.drop("x/a.csv", "id\n1\n")
    shell.drop("x/_SUCCESS", "")
    for name, content in (("a.csv", "id\n2\n"), ("b.csv", "id\n3\n"), ("_SUCCESS", "")):
        shell.drop(f"y/{name}", content)
    shell.run()
    assert (ids(shell), shell.story(early)["code"]) == (wanted, "before_since")
