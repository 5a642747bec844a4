"""`undo`, `migrate` and `rebuild` lose nothing unless forced, and then keep it."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.cli.replay import commands
from loader.loading.cleanup import Cleaner
from loader.model.values import TableRef

APPEND = "files: '*.csv', mode: append"
UPSERT = "files: '*.csv', mode: upsert, key: [id]"
ERASING = "where: '$input.id NOT IN (SELECT id FROM shop.erased)'"
REBUILD = ("rebuild", "shop.t", "landing")


class Killed(BaseException):
    pass


def kill(*given, **named):
    raise Killed


def load(shell, settings, *texts):
    shell.configure({"t": settings})
    files = [shell.drop(f"{number}.csv", text) for number, text in enumerate(texts, 1)]
    shell.run()
    return files


def rows(shell, table="shop.t"):
    return sorted(shell.rows(f"SELECT * FROM {table}"), key=repr)


def do(shell, *words, status=0):
    return shell(*words, "--yes", "--json", status=status).json["tables"][0]


def forget_state(shell):
    for path in (shell.root / ".loader").iterdir():
        if path.is_dir():
            shutil.rmtree(path)


@pytest.mark.parametrize(
    ("settings", "meddling", "lost"),
    [
        (APPEND, ["INSERT INTO shop.t VALUES (9, 90)", "DELETE FROM shop.t WHERE id = 1"], [(9, 90)]),
        (UPSERT, ["UPDATE shop.t SET v = 11 WHERE id = 1"], [(1, 11)]),
        (UPSERT, ["expire"], [(1, 10)]),
        (APPEND, ["expire", "forget"], [(1, 10)]),
        (
            UPSERT,
            ["ALTER TABLE shop.t ADD COLUMN tier STRING", "UPDATE shop.t SET tier = 'gold' WHERE id = 2"],
            [(2, 20, "gold")],
        ),
    ],
)
def test_a_rebuild_loses_rows_only_by_force_and_keeps_them(shell, settings, meddling, lost):
    first, _ = load(shell, settings, "id,v\n1,10\n", "id,v\n2,20\n")
    actions = {"expire": (shell.root / first).unlink, "forget": lambda: forget_state(shell)}
    for step in meddling:
        actions[step]() if step in actions else shell("query", step)
    before = rows(shell)
    refused = do(shell, *REBUILD, status=1)
    assert ("would be lost" in refused["objections"][0], refused["kept"], rows(shell)) == (True, None, before)
    assert rows(shell, do(shell, *REBUILD, "--force")["kept"]) == lost
    assert not set(lost) & set(rows(shell))


@pytest.mark.parametrize(
    ("meddling", "settings", "objection"),
    [
        ("UPDATE shop.t SET v = 11 WHERE id = 1", APPEND, "would be lost"),
        ("DELETE FROM shop.t WHERE id = 1", UPSERT, "would come back"),
    ],
)
def test_a_rebuild_minds_a_delete_and_under_a_new_mode_an_update(shell, meddling, settings, objection):
    load(shell, UPSERT, "id,v\n1,10\n2,20\n")
    shell("query", meddling)
    shell.configure({"t": settings})
    assert objection in do(shell, *REBUILD, status=1)["objections"][0]


@pytest.mark.parametrize("state", ["kept", "deleted"])
def test_the_same_files_in_another_place_need_no_force(shell, state):
    load(shell, f"{APPEND}, columns: {{at: {{expr: 'CURRENT_TIMESTAMP()'}}}}", "id\n1\n1\n", "id\n2\n")
    shutil.copytree(shell.root / "landing", shell.root / "archive", copy_function=shutil.copyfile)
    if state == "deleted":
        forget_state(shell)
    assert do(shell, "rebuild", "shop.t", "archive")["kept"] is None
    assert shell.rows("SELECT id FROM shop.t ORDER BY id") == [(1,), (1,), (2,)]


@pytest.mark.parametrize("settings", [UPSERT, "files: '*.csv', mode: replace"])
def test_rows_that_a_new_file_overwrites_are_no_loss(shell, settings):
    load(shell, settings, "id,v\n1,10\n")
    shell.drop("2.csv", "id,v\n1,11\n")
    do(shell, *REBUILD)
    assert rows(shell) == [(1, 11)]


def test_a_migration_carries_adopted_rows_and_brings_no_deleted_row_back(shell):
    shell.configure({"t": APPEND})
    shell("query", "CREATE TABLE shop.t AS SELECT 9 AS id, 90 AS v")
    load(shell, APPEND, "id,v\n1,10\n2,20\n")
    shell("query", "DELETE FROM shop.t WHERE id = 1")
    shell.configure({"t": f"{APPEND}, columns: {{id: STRING}}"})
    do(shell, "migrate")
    assert rows(shell) == [("2", 20), ("9", 90)]


def test_some_rows_are_shown_without_their_private_values(shell):
    hashed = "columns: {email: {expr: TO_HEX(SHA256($input.email))}}"
    load(shell, UPSERT, "id,v,email\n1,10,ada@x\n2,20,bob@x\n")
    shell("query", "DELETE FROM shop.t WHERE id = 2")
    shell("query", "UPDATE shop.t SET v = 11 WHERE TRUE")
    shell("query", "INSERT INTO shop.t VALUES (9, NULL, 'eve@x')")
    shell.configure({"t": f"{UPSERT}, {hashed}"})
    shown = shell(*REBUILD, "--dry-run", status=1).out
    assert all(it in shown for it in ("Added:    id=2, v=20", "id=1, v=11 -> 10", "Removed:  id=9, v=NULL"))
    result = do(shell, *REBUILD, "--force")
    assert result["examples"] == {
        "added": [{"id": "2", "v": "20"}],
        "changed": [{"before": {"id": "1", "v": "11"}, "after": {"id": "1", "v": "10"}}],
        "removed": [{"id": "9", "v": None}],
    }
    assert ("@x" in shown, rows(shell, result["kept"])) == (False, [(1, 11), (9, None)])


def test_erasures_and_exclusions_reach_new_and_earlier_copies(shell):
    shell.configure({"t": UPSERT})
    shell("query", "CREATE TABLE shop.erased (id INT64 NOT NULL)")
    load(shell, f"{UPSERT}, {ERASING}", "id,ssn,day\n1,a,2025-01-01\n2,b,2025-01-01\n")
    shell("query", "INSERT INTO shop.t (id, ssn) VALUES (8, 'c'), (9, 'd')")
    earlier = do(shell, *REBUILD, "--force")["kept"]
    shell("query", "INSERT INTO shop.erased VALUES (2), (8)")
    shell("query", "INSERT INTO shop.t (id) VALUES (7)")
    later = do(shell, *REBUILD, "--force")["kept"]
    shell.configure({"t": f"{UPSERT}, {ERASING}, exclude: [ssn], partition_by: day"})
    whole = do(shell, "migrate")["kept"]
    assert [rows(shell, it) for it in (earlier, later)] == [[(9, None)], [(7, None)]]
    assert rows(shell, whole) == rows(shell) == [(1, "2025-01-01")]


def test_a_copy_expires_after_30_days(shell):
    load(shell, APPEND, "id\n1\n")
    shell("query", "INSERT INTO shop.t VALUES (9)")
    kept = TableRef.parse(shell(*REBUILD, "--yes", "--force").out.partition("Old rows: ")[2].split()[0])
    for days, exists in ((29, True), (31, False)):
        clock = SimpleNamespace(now=lambda days=days: datetime.now(UTC) + timedelta(days=days))
        warehouse = DuckWarehouse(shell.root / ".loader/warehouse.duckdb", None, clock)
        assert (bool(warehouse.table(kept)), bool(warehouse.table(TableRef("shop", "t")))) == (exists, True)
        warehouse.close()


def test_a_second_undo_does_not_take_the_upload_before(shell):
    settings = f"{APPEND}, resent: add, columns: {{source: {{expr: $input._file}}}}"
    load(shell, settings, "id\n1\n")
    [file] = load(shell, settings, "id\n2\n")
    shell("undo", file, "--yes")
    assert "Nothing to undo" in shell("undo", file, "--yes").out
    assert rows(shell) == [(1, "1.csv")]


@pytest.mark.parametrize(("undone", "left"), [("bc", [1, 2]), ("ab", [2, 3])])
def test_a_file_that_another_manifest_lists_stays(shell, undone, left):
    manifest = "wait_for: manifest.json, manifest: {root: files, file: name}"
    shell.configure({"t": f"files: '*/*.csv', mode: append, {manifest}"})
    for number, name in enumerate("abc", 1):
        shell.drop(f"all/{name}.csv", f"id\n{number}\n")
    for name in ("ab", "bc"):
        listed = [{"name": f"gs://landing/all/{it}.csv"} for it in name]
        shell.drop(f"{name}/manifest.json", json.dumps({"files": listed}))
        shell.run()
    assert rows(shell) == [(1,), (2,), (3,)]
    do(shell, "undo", f"landing/{undone}/manifest.json")
    assert rows(shell) == [(it,) for it in left]
    shell("verify")


def test_an_undo_that_was_killed_after_its_receipts_is_finished(shell, monkeypatch):
    _, wrong = load(shell, UPSERT, "id\n1\n", "id\n2\n")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("loader.state.storage.head_writer.LEASE", timedelta(0))
        patch.setattr(Cleaner, "remove_workspace", kill)
        shell("undo", wrong, "--yes")
    shell("undo", wrong, "--yes")
    assert (rows(shell), shell.table("t")["state"], shell.table("t")["unfinished"]) == ([(1,)], "idle", [])


def test_a_migration_that_was_killed_at_its_question_looks_its_list_up_again(shell, monkeypatch):
    shell.configure({"t": UPSERT})
    shell("query", "CREATE TABLE shop.erased (id INT64 NOT NULL)")
    load(shell, f"{UPSERT}, {ERASING}", "id\n1\n2\n")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(commands, "_is_confirmed", kill)
        patch.setattr("loader.replay.restater.Restater.discard", lambda restater: None)
        shell("migrate", "shop.t")
    shell("query", "INSERT INTO shop.erased VALUES (2)")
    do(shell, "migrate", "shop.t")
    assert (rows(shell), shell.table("t")["unfinished"]) == ([(1,)], [])


@pytest.mark.parametrize("default", ["", "DEFAULT 'new'", "DEFAULT GENERATE_UUID()"])
def test_undo_leaves_the_original_of_a_row_that_the_file_repeated(shell, default):
    shell.configure({"t": APPEND})
    shell("query", f"CREATE TABLE shop.t (id INT64, v INT64, invoice STRING {default})")
    shell("query", "INSERT INTO shop.t VALUES (1, 10, 'INV-1')")
    [file] = load(shell, APPEND, "id,v\n1,10\n")
    do(shell, "undo", file)
    assert rows(shell) == [(1, 10, "INV-1")]
