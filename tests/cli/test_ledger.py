"""What the ledger is for, as a person meets it: taking back with the files gone, and explaining."""

import hashlib
import shutil
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.app.wiring import SystemClock
from loader.model.columns.traits import is_protected
from loader.model.errors import ServiceError
from loader.model.values import TableRef
from loader.replay.requests import Erase, Migrate
from tests.support.project import Project

DATED = "files: '{day}.csv', as_of: '{day}'"
APPEND = f"{DATED}, mode: append"
UPSERT = f"{DATED}, mode: upsert, key: [id]"
HISTORY = f"{DATED}, mode: scd2, key: [id]"
SNAPSHOTS = f"{HISTORY}, snapshot: true, max_delete_percent: 100"
HASHED = "email: {expr: TO_HEX(SHA256($input.email))}"


def send(shell, day, text, status=0):
    """Loads a file, and then lets it expire."""
    file = shell.drop(f"2025-01-{day:02}.csv", text.replace(" / ", "\n") + "\n")
    shell.run(status)
    if not status:
        (shell.root / file).unlink()
    return file


def rows(shell, columns="*", table="t"):
    return sorted(shell.rows(f"SELECT {columns} FROM DS.{table}"), key=repr)


def do(shell, *words, status=0):
    return shell(*words, "--yes", "--json", status=status).json["tables"][0]


def origins(shell, *values):
    found = shell("blame", "shop.t", *values, "--json").json["rows"]
    return [
        {it["column"]: (it["value"], it["source"], it["file"], it["line"]) for it in row["values"]}
        for row in found
    ]


def everything_kept(shell):
    """The text of every table in the warehouse, the jobs among them, and of every object of the state."""
    warehouse = DuckWarehouse(shell.root / ".loader/warehouse.duckdb", None, SystemClock())
    with warehouse._turns.take() as session:
        tables = session.engine.execute("SELECT database_name, schema_name, table_name FROM duckdb_tables()")
        texts = [
            repr(session.engine.execute(f'SELECT CAST(it AS VARCHAR) FROM "{a}"."{b}"."{c}" AS it'))
            for a, b, c in tables
        ]
    warehouse.close()
    files = (it for it in (shell.root / ".loader").rglob("*") if it.is_file() and "duckdb" not in it.name)
    return "".join([*texts, *(it.read_bytes().decode("latin-1") for it in files)])


def is_on_disk(shell, text):
    return any(text.encode() in it.read_bytes() for it in (shell.root / ".loader").rglob("*") if it.is_file())


def test_verify_shows_what_others_have_done_to_an_adopted_table(shell):
    shell.configure({"t": UPSERT})
    shell("query", "CREATE TABLE shop.t AS SELECT id, 0 AS v FROM UNNEST([1, 8, 9]) AS id")
    send(shell, 1, "id,v / 1,10 / 2,20")
    assert "equals what was delivered" in shell("verify").out
    for change in (
        "UPDATE shop.t SET v = 1 WHERE id = 8",
        "DELETE FROM shop.t WHERE id = 2",
        "INSERT INTO shop.t VALUES (7, 70)",
    ):
        shell("query", change)
    [table] = shell("verify", "shop.*", "--json", status=1).json["tables"]
    assert (table["added"], table["changed"], table["removed"]) == (1, 1, 1)
    assert table["examples"]["removed"] == [{"id": "2", "v": "20"}]
    assert "id=8, v=0 -> 1" in shell("verify", "shop.t", status=1).out


def test_the_rows_of_a_file_that_a_forced_undo_could_not_read_become_the_baseline(shell):
    shell.configure({"t": f"{UPSERT}, keep_for: 0s"})
    lost = send(shell, 2, "id,v / 1,10")
    wrong = shell.drop("2025-01-03.csv", "id,v\n2,20\n")
    shell.drop("2025-01-04.csv", "id,v\n3,30\n")
    shell.run()
    shell.configure({"t": UPSERT})
    do(shell, "undo", wrong, "--force")
    assert rows(shell) == [(1, 10), (3, 30)]
    assert "taken as right" in shell("verify").out
    do(shell, "undo", send(shell, 5, "id,v / 1,11"))
    send(shell, 1, "id,v / 1,9 / 2,9")
    assert rows(shell) == [(1, 10), (2, 9), (3, 30)]
    shell("verify")
    do(shell, "undo", lost)
    assert rows(shell) == [(1, 9), (2, 9), (3, 30)]


def test_with_no_ledger_the_files_explain_the_table(shell):
    shell.configure({"t": f"{UPSERT}, keep_for: 0s"})
    file = shell.drop("2025-01-01.csv", "id,v\n1,10\n")
    shell.run()
    assert "no ledger" in shell("verify").out
    assert origins(shell, "id=1")[0]["v"] == (10, "file", "2025-01-01.csv", 2)
    (shell.root / file).unlink()
    assert "gone" in shell("verify", status=1).err


def test_blame_names_the_file_the_baseline_or_somebody_else_for_each_value(shell):
    shell.configure({"t": UPSERT})
    shell("query", "CREATE TABLE shop.t AS SELECT 1 AS id, 0 AS a, 0 AS b, 'gold' AS tier, 'x' AS note")
    send(shell, 2, "id,a,b / 5,0,0 / 1,2,2")
    send(shell, 3, "id,a / 1,3")
    send(shell, 1, "id,a,b / 1,1,1")
    do(shell, "undo", send(shell, 4, "id,a,b / 1,4,4"))
    shell("query", "UPDATE shop.t SET note = 'y' WHERE id = 1")
    assert origins(shell, "id=1") == [
        {
            "id": (1, "file", "2025-01-03.csv", 2),
            "a": (3, "file", "2025-01-03.csv", 2),
            "b": (2, "file", "2025-01-02.csv", 3),
            "tier": ("gold", "baseline", None, None),
            "note": ("y", "other", None, None),
        }
    ]
    [row] = shell("blame", "shop.t", "tier=gold", "a=3", "--json").json["rows"]
    assert [(it["file"][8:10], bool(it["undone"])) for it in row["deliveries"]] == [
        ("01", False), ("02", False), ("03", False), ("04", True),
    ]  # fmt: skip
    assert "2025-01-02.csv, line 3" in shell("blame", "shop.t", "id=1").out
    assert "No row matches" in shell("blame", "shop.t", "id=77").out
    for wrong, said in (("id", "COLUMN=VALUE"), ("id=x", "INT64"), ("nope=1", "no column")):
        assert said in shell("blame", "shop.t", wrong, status=2).err


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("append", [(10, "01", 2), (10, "02", 3), (11, "03", 2)]),
        ("scd2, key: [id]", [(10, "01", 2), (11, "03", 2)]),
        ("scd2, key: [id], snapshot: true", [(10, "01", 2), (11, "03", 2)]),
        ("replace", [(11, "03", 2)]),
        ("delete_insert, identity: [id]", [(11, "03", 2)]),
    ],
)
def test_blame_names_the_line_that_set_a_value_in_other_modes(shell, mode, expected):
    shell.configure({"t": f"{DATED}, mode: {mode}"})
    for day, text in enumerate(("1,10 / 2,20", "2,20 / 1,10", "1,11 / 2,20"), 1):
        send(shell, day, f"id,v / {text}")
    blamed = origins(shell, "id=1")
    if "scd2" in mode:  # The file that began a version did not end it.
        assert [row["valid_to"][2] for row in blamed] == [None, "2025-01-03.csv"]
    found = [row["v"] for row in blamed]
    assert sorted((value, file[8:10], line) for value, _, file, line in found) == expected


@pytest.mark.parametrize("mode", ["replace", "upsert, key: [id], snapshot: true"])
def test_a_row_that_a_snapshot_repeats_never_gets_the_line_that_it_had_in_another_file(shell, mode):
    shell.configure({"t": f"{DATED}, mode: {mode}"})
    first = send(shell, 2, "id,v / 1,10 / 2,20")
    send(shell, 1, "id,v / 2,20 / 1,10")
    shell.drop("2025-01-03.csv", "id,v\n3,30\n2,20\n1,10\n")
    shell.run()
    assert origins(shell, "id=1")[0]["v"] == (10, "file", "2025-01-02.csv", 2)
    do(shell, "undo", first)
    shell.configure({"t": f"{DATED}, mode: {mode}, columns: {{v: NUMERIC}}"})
    do(shell, "migrate")
    assert origins(shell, "id=1")[0]["v"][3] is None
    shell.configure({"t": f"{DATED}, mode: {mode}, columns: {{v: NUMERIC, line: {{expr: $input._line}}}}"})
    do(shell, "migrate")
    assert rows(shell, "id, line") == [(1, 4), (2, 3), (3, 2)]


def test_a_new_key_that_a_snapshot_repeats_takes_the_last_line_of_its_file(shell):
    shell.configure({"t": f"{DATED}, mode: replace"})
    shell.drop("2025-01-01.csv", "id,v\n1,a\n1,b\n")
    shell.drop("2025-01-02.csv", "id,v\n1,b\n1,a\n")
    shell.run()
    shell.configure({"t": UPSERT})
    do(shell, "migrate")
    assert rows(shell) == [(1, "a")]


def test_restore_shows_a_mistake_that_was_undone_from_its_file(shell):
    shell.configure({"t": f"{UPSERT}, keep_for: 0s"})
    shell.drop("2025-01-01.csv", "id,v\n1,10\n")
    wrong = shell.drop("2025-01-02.csv", "id,v\n1,1000\n")
    shell.run()
    then = datetime.now(UTC).isoformat()
    shell.configure({"t": UPSERT})
    do(shell, "undo", wrong)
    shell("restore", "shop.t", "--at", then, "--into", "shop.was")
    assert rows(shell, "id, v", "was") == [(1, 1000)]


def test_restore_shows_a_mistake_that_has_since_been_undone_and_migrated_over(shell):
    shell.configure({"t": UPSERT})
    send(shell, 1, "id,v / 1,10")
    wrong = send(shell, 2, "id,v / 1,1000 / 2,2000")
    then = datetime.now(UTC).isoformat()
    do(shell, "undo", wrong)
    send(shell, 3, "id,v / 3,30")
    shell.configure({"t": f"{UPSERT}, columns: {{v: NUMERIC}}"})
    do(shell, "migrate")
    assert shell("restore", "shop.t", "--at", then, "--into", "shop.was", "--json").json["rows"] == 2
    assert rows(shell, "id, CAST(v AS INT64)", "was") == [(1, 1000), (2, 2000)]
    shell("restore", "shop.t", "--at", "2020-01-01", "--into", "shop.empty")
    assert rows(shell, table="empty") == []
    for at, into in (("today", "shop.x"), (then, "shop.was"), (then, "shop.t"), (then, "x")):
        shell("restore", "shop.t", "--at", at, "--into", into, status=2)


@pytest.mark.parametrize("settings", [UPSERT, HISTORY, SNAPSHOTS, f"{DATED}, mode: append"])
def test_erase_leaves_no_trace_and_nothing_brings_the_person_back(shell, settings):
    # A snapshot cannot set a row aside, as that would delete its key.
    allowed, bad = ("", "") if "snapshot" in settings else (", max_bad_rows: 1", "43,erika@x,oops\n")
    shell.configure({"t": f"{settings}{allowed}, columns: {{v: INT64}}"})
    own = ", TIMESTAMP '2020-01-01' AS valid_from, CAST(NULL AS TIMESTAMP) AS valid_to, TRUE AS is_current"
    shell(
        "query",
        "CREATE TABLE shop.t AS SELECT 42 AS id, 'erika@x' AS email, 0 AS v" + own * ("scd2" in settings),
    )
    shell.drop("2025-01-01.csv", "id,email,v\n1,ada@x,1\n42,erika@x,1\n")
    last = shell.drop("2025-01-02.csv", f"id,email,v\n1,ada@x,2\n42,erika@x,2\n{bad}")
    shell.run()
    assert "erika@x" in everything_kept(shell) and is_on_disk(shell, "erika@x")
    shell("restore", "shop.t", "--at", "9999-01-01", "--into", "shop.earlier")
    erased = do(shell, "erase", "shop.t", "email=erika@x")
    assert erased["removed"] >= 1 and "also erased from shop.earlier" in str(erased)
    assert "erika@x" not in everything_kept(shell) and not is_on_disk(shell, "erika@x")
    assert rows(shell, "DISTINCT email", "earlier") == [("ada@x",)]
    shell.drop("2025-01-03.csv", "id,email,v\n1,ada@x,3\n44,erika@x,3\n")
    assert "`loader erase` erased earlier" in str(shell.run())
    do(shell, "undo", last)
    shell("verify")
    assert "erika@x" not in everything_kept(shell)
    shutil.rmtree(shell.root / ".loader/tables")  # Not even a lost head forgets an erasure.
    do(shell, "rebuild", "shop.t", "landing")
    assert rows(shell, "DISTINCT email") == [("ada@x",)]


def test_a_hashed_column_is_erased_by_its_plain_value_and_no_private_value_is_recorded(shell):
    shell.configure({"t": f"{UPSERT}, exclude: [ssn], where: $input.id < 9, columns: {{{HASHED}}}"})
    send(shell, 1, "id,email,ssn / 1,ada@x,s-111 / 2,erika@x,s-222 / 9,nine@x,s-999")
    kept = everything_kept(shell)
    assert not any(it in kept for it in ("ada@x", "s-111", hashlib.sha256(b"nine@x").hexdigest()))
    do(shell, "erase", "shop.t", "email=erika@x")
    send(shell, 2, "id,email,ssn / 3,erika@x,s-222 / 4,bo@x,s-444")
    assert rows(shell, "id") == [(1,), (4,)]


def test_one_hashed_value_may_be_given_as_stored_and_another_as_sent(shell):
    hashes = ", ".join(f"{it}: {{expr: 'TO_HEX(SHA256($input.{it}))'}}" for it in ("email", "phone"))
    shell.configure({"t": f"{UPSERT}, columns: {{{hashes}}}"})
    send(shell, 1, "id,email,phone / 1,ada@x,p1 / 2,erika@x,p2")
    do(shell, "erase", "shop.t", "email=erika@x", f"phone={hashlib.sha256(b'p2').hexdigest()}")
    assert rows(shell, "id") == [(1,)]


def test_hashing_a_column_needs_no_file_and_leaves_no_plain_value(shell):
    shell.configure({"t": UPSERT})
    shell("query", "CREATE TABLE shop.t AS SELECT 9 AS id, 'old@x' AS email")
    send(shell, 1, "id,email / 1,ada@x")
    second = send(shell, 2, "id,email / 1,bo@x")
    shell.configure({"t": f"{UPSERT}, columns: {{{HASHED}}}"})
    assert do(shell, "migrate")["files_read"] == 0
    assert "@x" not in everything_kept(shell) and not is_on_disk(shell, "ada@x")
    do(shell, "undo", second)
    assert rows(shell) == [
        (id_, hashlib.sha256(it).hexdigest()) for id_, it in ((1, b"ada@x"), (9, b"old@x"))
    ]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("append", [(1, 10), (1, 11), (2, 10)]),
        ("upsert, key: [v]", [(1, 11), (2, 10)]),
        ("scd2, key: [id]", [(1, 10), (1, 11), (2, 10)]),
        ("replace", [(1, 11)]),
    ],
)
def test_a_new_mode_or_key_needs_no_file(shell, mode, expected):
    shell.configure({"t": UPSERT})
    send(shell, 1, "id,v / 1,10 / 2,10")
    send(shell, 2, "id,v / 1,11")
    shell.configure({"t": f"{DATED}, mode: {mode}"})
    do(shell, "migrate")
    assert rows(shell, "id, v") == expected
    shell("verify")


def test_a_type_that_must_see_the_text_is_refused_once_the_files_are_gone(shell):
    shell.configure({"t": f"{UPSERT}, columns: {{zip: INT64}}"})
    send(shell, 1, "id,zip / 1,007")
    shell.configure({"t": f"{UPSERT}, columns: {{zip: STRING}}"})
    assert "must see the file's text" in do(shell, "migrate", status=1)["objections"][1]
    do(shell, "migrate", "--force")
    assert rows(shell) == [(1, "7")]


def test_a_new_type_does_not_round_an_adopted_value_and_keeps_the_columns_that_files_lack(shell):
    shell.configure({"t": UPSERT})
    shell(
        "query",
        "CREATE TABLE shop.t AS SELECT 1 AS id, 'gold' AS tier, 1.5 AS v UNION ALL SELECT 9, 'tin', 2.5",
    )
    shell.drop("2025-01-01.csv", "id,v\n1,2\n")
    shell.run()
    shell.configure({"t": f"{UPSERT}, columns: {{v: INT64}}"})
    assert "would change 1 of its values" in do(shell, "migrate", status=1)["objections"][0]
    shell.configure({"t": f"{UPSERT}, columns: {{id: STRING}}"})
    do(shell, "migrate")
    assert rows(shell) == [("1", "gold", 2), ("9", "tin", 2.5)]


def test_undo_restores_a_dbt_snapshot_with_its_ids(shell):
    history = "history: {from: dbt_valid_from, to: dbt_valid_to, current: none, surrogate_key: dbt_scd_id}"
    shell.configure({"t": f"{SNAPSHOTS}, {history}"})
    shell(
        "query",
        "CREATE TABLE shop.t AS SELECT id, 0 AS v, CONCAT('k', CAST(id AS STRING)) AS dbt_scd_id, "
        "TIMESTAMP '2020-01-01' AS dbt_updated_at, TIMESTAMP '2020-01-01' AS dbt_valid_from, "
        "CAST(NULL AS TIMESTAMP) AS dbt_valid_to FROM UNNEST([1, 2, 3]) AS id",
    )
    send(shell, 1, "id,v / 1,1 / 2,0 / 3,0")
    before = rows(shell)
    do(shell, "undo", send(shell, 2, "id,v / 1,2 / 2,2 / 4,2"))
    assert rows(shell) == before


def test_a_value_is_computed_once_and_undo_is_exact_after_a_lookup_has_changed(shell):
    lookup = "where: '$input.id IN (SELECT id FROM shop.known)'"
    shell.configure({"t": f"{UPSERT}, {lookup}, columns: {{token: {{expr: GENERATE_UUID()}}}}"})
    shell("query", "CREATE TABLE shop.known AS SELECT id FROM UNNEST([1, 2]) AS id")
    send(shell, 1, "id,v / 1,10 / 3,30")
    before, wrong = rows(shell), send(shell, 2, "id,v / 1,11 / 2,21")
    shell("query", "UPDATE shop.known SET id = 3 WHERE TRUE")
    do(shell, "undo", wrong)
    assert rows(shell) == before
    shell("verify")


def test_a_cell_that_somebody_else_changed_stays_and_one_that_both_changed_is_shown(shell):
    shell.configure({"t": UPSERT})
    send(shell, 1, "id,a,b / 1,1,1 / 2,1,1 / 3,1,1")
    wrong = send(shell, 2, "id,a,b / 1,2,1 / 2,2,1 / 3,2,1")
    shell("query", "UPDATE shop.t SET b = 7, a = IF(id = 2, 7, a) WHERE TRUE")
    shell("query", "DELETE FROM shop.t WHERE id = 3")
    assert do(shell, "undo", wrong, status=1)["objections"][0].endswith("such as: id=2, a=7, b=7.")
    kept = do(shell, "undo", wrong, "--force")["kept"]
    assert rows(shell) == [(1, 1, 7), (2, 1, 7)]
    assert (2, 7, 7) in shell.rows(f"SELECT * FROM {kept}")


def test_an_appended_row_that_somebody_deleted_is_no_conflict(shell):
    shell.configure({"t": f"{DATED}, mode: append"})
    send(shell, 1, "id,v / 1,a")
    wrong = send(shell, 2, "id,v / 2,b / 3,c")
    shell("query", "UPDATE shop.t SET v = 'x' WHERE id = 2")
    assert "id=2, v=b" in do(shell, "undo", wrong, status=1)["objections"][0]
    shell("query", "UPDATE shop.t SET id = 9 WHERE id = 2")  # That is a delete and an unrelated insert.
    do(shell, "undo", wrong)
    assert rows(shell) == [(1, "a"), (9, "x")]


@pytest.mark.parametrize(
    "mode", ["upsert, key: [id]", "upsert, key: [id], snapshot: true", "upsert, key: [id], order_by: [a]"]
)
def test_a_late_file_gives_the_value_that_a_newer_one_kept(shell, mode):
    shell.configure({"t": f"{DATED}, mode: {mode}"})
    for day, text in ((1, "id,a,b / 1,1,one"), (3, "id,a / 1,3"), (2, "id,a,b / 1,2,two")):
        send(shell, day, text)
    assert rows(shell) == [(1, 3, "two")]
    shell("verify")


def test_a_correction_loads_unasked_only_if_it_covers_the_earlier_upload(shell):
    shell.configure({"t": UPSERT})
    send(shell, 1, "id,v / 1,10 / 99,990")
    send(shell, 1, "id,v / 1,11 / 99,991 / 2,20")
    held = send(shell, 1, "id,v / 1,12 / 2,22", status=1)
    assert (shell.story(held)["code"], rows(shell)) == ("resent", [(1, 11), (2, 20), (99, 991)])
    shell("retry", held, "--replace")
    assert rows(shell) == [(1, 12), (2, 22)]


def test_two_corrections_and_an_earlier_day_in_one_run_all_load(shell):
    shell.configure({"t": f"{SNAPSHOTS}, resent: replace"})
    send(shell, 2, "id,v / 1,2")
    send(shell, 3, "id,v / 1,3")
    for day, v in ((2, 20), (3, 30), (1, 10)):
        shell.drop(f"2025-01-0{day}.csv", f"id,v\n1,{v}\n")
    shell.run()
    assert shell.rows("SELECT v FROM shop.t ORDER BY valid_from") == [(10,), (20,), (30,)]


def test_the_ledger_can_be_turned_off_and_on_again(shell):
    shell.configure({"t": UPSERT})
    send(shell, 2, "id,v / 1,secret")
    send(shell, 3, "id,v / 1,three")
    shell.configure({"t": f"{UPSERT}, keep_for: 0s"})
    send(shell, 1, "id,v / 1,late")
    assert ("secret" in everything_kept(shell), rows(shell)) == (False, [(1, "three")])
    shell.configure({"t": f"{UPSERT}, keep_for: forever"})
    do(shell, "undo", send(shell, 4, "id,v / 1,four"))
    assert rows(shell) == [(1, "three")]


def test_a_table_that_is_too_wide_for_a_ledger_says_so_at_its_first_load(shell):
    shell.configure({"t": UPSERT})
    names = ",".join(f"c{number}" for number in range(1000))
    shell.drop("2025-01-01.csv", f"id,{names}\n1{',1' * 1000}\n")
    assert "keep_for" in shell.run(status=1)["tables"][0]["reason"]


def test_an_erasure_outlives_a_new_type_and_a_new_name(shell):
    shell.configure({"t": f"{APPEND}, columns: {{id: INT64}}"})
    shell.drop("2025-01-01.csv", "id,v\n007,a\n008,b\n")
    shell.run()
    do(shell, "erase", "shop.t", "id=7")
    for declared in ("id: STRING", "agent: {type: STRING, aliases: [id]}"):
        shell.configure({"t": f"{APPEND}, columns: {{{declared}}}"})
        do(shell, "migrate")
    shell.configure({"t": f"{APPEND}, columns: {{agent: STRING}}"})
    send(shell, 2, "agent,v / 007,c / 009,d")
    assert rows(shell, "agent") == [("008",), ("009",)]


@pytest.mark.parametrize("change", ["columns: {id: INT64}", "exclude: [id]"])
@pytest.mark.parametrize("command", ["migrate", "rebuild shop.t landing"])
def test_a_change_after_which_erased_rows_would_come_back_is_refused(shell, change, command):
    shell.configure({"t": f"{APPEND}, columns: {{id: STRING}}"})
    shell.drop("2025-01-01.csv", "id,v\n007,a\n008,b\n")
    shell.run()
    do(shell, "erase", "shop.t", "id=007")
    shell.configure({"t": f"{APPEND}, {change}"})
    assert "erased by the column id" in " ".join(do(shell, *command.split(), status=1)["objections"])


def test_rows_are_erased_by_several_typed_values_and_no_later_bad_row_keeps_them(shell):
    check = "checks: {small: {row: $input.id < 9, on_fail: set_aside}}"
    typed = "columns: {id: INT64, who: STRING, born: DATE, n: NUMERIC}"
    shell.configure({"t": f"{APPEND}, max_bad_rows: 2, {typed}, {check}"})
    send(shell, 1, "id,who,born,n / 1,erika,1990-01-02,1.50 / 2,ada,1990-01-02,2")
    assert do(shell, "erase", "shop.t", "born=1990-01-02", "n=1.5")["removed"] == 1
    theirs = " / ".join(f"{id_},erika,1990-01-02,1.5" for id_ in (3, 9, "oops"))
    send(shell, 2, f"id,who,born,n / {theirs} / 4,bo,1990-01-03,1.5")
    assert (rows(shell, "id"), "erika" in everything_kept(shell)) == ([(2,), (4,)], False)


def test_erase_reaches_the_baseline_of_a_ledger_that_was_given_up(shell):
    shell.configure({"t": UPSERT})
    shell("query", "CREATE TABLE shop.t AS SELECT 42 AS id, 'erika@x' AS email")
    send(shell, 1, "id,email / 1,ada@x")
    shell.configure({"t": "files: '{day}.csv', mode: upsert, key: [id]"})
    do(shell, "migrate", "shop.t", "--from-now")
    do(shell, "erase", "shop.t", "id=42")
    assert "erika@x" not in everything_kept(shell)


def test_erase_reaches_the_rows_that_the_reason_for_a_hold_shows(shell):
    shell.configure({"t": f"{UPSERT}, resent: replace"})
    send(shell, 1, "id,email,v / 42,erika@x,1")
    shell("query", "UPDATE shop.t SET v = 7 WHERE TRUE")
    assert "erika@x" in shell.story(send(shell, 1, "id,email,v / 42,erika@x,2", status=1))["reason"]
    do(shell, "erase", "shop.t", "email=erika@x", status=None)
    assert "erika@x" not in everything_kept(shell)


def test_erase_refuses_a_column_that_only_the_tables_sql_fills(shell):
    statement = "INSERT INTO $target (id, mail) SELECT id, email FROM $input"
    shell.configure({"t": f"{DATED}, mode: sql, sql: '{statement}'"})
    shell("query", "CREATE TABLE shop.t (id INT64, mail STRING)")
    send(shell, 1, "id,email / 42,erika@x")
    assert "No file has" in do(shell, "erase", "shop.t", "mail=erika@x", status=1)["objections"][0]
    do(shell, "erase", "shop.t", "id=42")
    assert "erika@x" not in everything_kept(shell)


def test_an_erasure_that_waits_at_its_question_never_takes_the_rows_of_another(tmp_path):
    with closing(Project(tmp_path, f"tables: {{shop.t: {{{APPEND}}}}}")) as project:
        project.drop("2025-01-01.csv", "id\n1\n2\n")
        project.run()
        first, second = (
            project.session().loading.restater(TableRef("shop", "t"), Erase({"id": it})) for it in "12"
        )
        assert (first.propose().state, second.propose().state) == ("proposed", "proposed")
        assert (first.commit().state, second.commit().state) == ("stopped", "done")
        assert project.rows("SELECT id FROM shop.t") == [(1,)]


def test_undo_does_not_delete_a_row_that_somebody_else_inserted_and_the_file_overwrote(shell, monkeypatch):
    # No rows are copied for a warehouse with time travel, and here that reaches back to no job.
    describe = DuckWarehouse.table
    monkeypatch.setattr(
        DuckWarehouse, "table", lambda *it: (info := describe(*it)) and replace(info, has_time_travel=True)
    )
    shell.configure({"t": UPSERT})
    first, second = send(shell, 1, "id,v / 1,10"), send(shell, 2, "id,v / 1,11")
    shell("query", "INSERT INTO shop.t VALUES (7, 70)")
    wrong = send(shell, 3, "id,v / 7,71 / 8,81")
    assert "overwrote 1 rows" in do(shell, "undo", wrong, status=1)["objections"][0]
    for file in (first, second):  # The second inserted no row either, and yet its row is its own.
        do(shell, "undo", file)
    assert rows(shell) == [(7, 71), (8, 81)]


@pytest.mark.parametrize(
    ("meddling", "said"),
    [
        ("DELETE FROM shop.t WHERE id = 2", "would come back"),
        ("UPDATE shop.t SET id = 9 WHERE id = 2", "no file"),
    ],
)
def test_a_migration_from_files_takes_back_nothing_that_others_did_before_the_ledger(shell, meddling, said):
    shell.configure({"t": f"{APPEND}, keep_for: 0s, columns: {{zip: INT64}}"})
    shell.drop("2025-01-01.csv", "id,zip\n1,007\n2,008\n")
    shell.run()
    shell("query", meddling)
    shell.configure({"t": f"{APPEND}, columns: {{zip: STRING}}"})
    assert said in do(shell, "migrate", status=1)["objections"][0]


def test_a_plan_shows_the_sql_of_a_computed_column(shell):
    shell.configure({"t": f"{UPSERT}, columns: {{{HASHED}}}"})
    assert "TO_HEX(SHA256(" in shell("plan", shell.drop("2025-01-01.csv", "id,email\n1,a@x\n"), "--json").out


def test_undo_does_not_leave_a_row_that_somebody_deleted_and_the_file_brought_back(shell):
    shell.configure({"t": UPSERT})
    send(shell, 1, "id,v / 1,10 / 2,20")
    harmless = send(shell, 2, "id,v / 2,21 / 3,31")
    shell("query", "DELETE FROM shop.t WHERE id = 1")
    wrong = send(shell, 3, "id,v / 1,12 / 3,32")
    do(shell, "undo", harmless)
    assert "brought back 1 rows" in do(shell, "undo", wrong, status=1)["objections"][0]


def test_a_computed_number_is_erased_only_as_it_is_stored(shell):
    shell.configure({"t": f"{UPSERT}, columns: {{id: {{expr: $input.id + 1000}}}}"})
    send(shell, 1, "id,v / 5,a / 1005,b")
    do(shell, "erase", "shop.t", "id=1005")
    assert rows(shell) == [(2005, "b")]
    send(shell, 2, "id,v / 5,c / 1005,d")
    assert rows(shell) == [(2005, "d")]


def test_a_migration_hashes_the_adopted_rows_that_from_now_left_plain(shell):
    shell.configure({"t": UPSERT})
    shell("query", "CREATE TABLE shop.t AS SELECT 9 AS id, 'old@x' AS email")
    send(shell, 1, "id,email / 1,ada@x")
    shell.configure({"t": f"{UPSERT}, columns: {{{HASHED}}}"})
    do(shell, "migrate", "shop.t", "--from-now")
    do(shell, "migrate", "shop.t")
    assert "@x" not in everything_kept(shell)


def test_a_new_policy_tag_reaches_the_ledger_and_stops_a_copy_without_it(tmp_path, monkeypatch):
    table, tag = TableRef("shop", "t"), (("policyTags", '{"names": ["secret"]}'),)
    with closing(Project(tmp_path, f"tables: {{shop.t: {{{UPSERT}}}}}")) as project:
        warehouse = project.warehouse
        project.rows("CREATE SCHEMA IF NOT EXISTS shop")
        project.rows("CREATE TABLE shop.t AS SELECT 9 AS id, 'old@x' AS email")
        for day in (1, 2):
            project.drop(f"2025-01-0{day}.csv", f"id,email\n{day},ada@x\n")
            project.run()
            info = warehouse.table(table)
            warehouse.set_fields(info, (info.spec.fields[0], replace(info.spec.fields[1], access_rules=tag)))
        ledger = project.invocation().state.table(table).head().memory.ledger
        held = [it for ref in ledger.tables for it in warehouse.table(ref).spec.fields if "email" in it.name]
        assert [it.access_rules for it in held] == [tag, tag]

        def create_unless_tagged(self, spec, create=DuckWarehouse.create_table):
            if spec.ref.dataset == ledger.table.dataset and is_protected(*spec.fields):
                raise ServiceError("accessDenied", "Permission denied")
            create(self, spec)

        monkeypatch.setattr(DuckWarehouse, "create_table", create_unless_tagged)
        project.configure(f"tables: {{shop.t: {{{UPSERT}, columns: {{id: NUMERIC}}}}}}")
        assert "cannot be protected" in project.restate(table, Migrate()).objections[0]


def test_a_file_may_still_lack_a_column_that_a_migration_has_hashed(shell):
    shell.configure({"t": UPSERT})
    send(shell, 1, "id,email,v / 1,ada@x,1")
    shell.configure({"t": f"{UPSERT}, columns: {{{HASHED}}}"})
    do(shell, "migrate")
    send(shell, 2, "id,v / 1,2")
    assert rows(shell) == [(1, hashlib.sha256(b"ada@x").hexdigest(), 2)]


def test_a_bad_value_in_a_snapshot_that_a_newer_one_replaces_stops_only_that_file(shell):
    shell.configure({"t": f"{DATED}, mode: replace, columns: {{share: {{expr: 100 / $input.v}}}}"})
    bad = shell.drop("2025-01-01.csv", "id,v\n1,0\n")
    shell.drop("2025-01-02.csv", "id,v\n1,4\n")
    shell.run(status=1)
    assert (shell.story(bad)["state"], shell.table("t")["state"]) == ("rejected", "idle")
    assert rows(shell, "share") == [(25,)]
