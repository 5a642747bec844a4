"""`loader undo` and `resent`, as a person meets them. tests/replay has the long sequences."""

import io
import json

import pytest

pytestmark = pytest.mark.usefixtures("without_history")

DATED = "files: '{day}.csv', as_of: '{day}'"
PRICES = f"{DATED}, mode: upsert, key: [id], delete_when: '$input.v < 0'"
HISTORY = f"{DATED}, mode: scd2, key: [id], snapshot: true, max_delete_percent: 100"
OPEN_VERSION = "TIMESTAMP '2020-01-01' AS valid_from, CAST(NULL AS TIMESTAMP) AS valid_to, TRUE AS is_current"
ADDS_UP = (
    "mode: merge, key: [id], clauses: [{when: not_matched, then: insert}, "
    "{when: matched, then: update, set: {v: '2 * $target.v + $input.v'}}]"
)


def load(shell, day, *rows, status=0):
    file = shell.drop(f"2025-01-0{day}.csv", "id,v\n" + "".join(f"{id_},{v}\n" for id_, v in rows))
    shell.run(status)
    return file


def rows(shell, table="t", columns="id, v"):
    return shell.rows(f"SELECT {columns} FROM DS.{table} ORDER BY {columns}")


def undo(shell, *words, status=0):
    return shell("undo", *words, "--yes", "--json", status=status).json["tables"][0]


def test_a_wrong_file_goes_and_later_ones_stay(shell, monkeypatch):
    shell.configure({"t": f"{PRICES}, notify: changes"})
    load(shell, 1, (1, 10), (2, 20), (3, 30))
    wrong = load(shell, 3, (1, 1000), (2, 2000), (3, -1), (4, 4000))
    load(shell, 4, (2, 21))
    before = rows(shell)

    assert "shop.t: 1 row added, 1 changed, 1 removed" in shell("undo", wrong, "--dry-run").out
    assert "--yes" in shell("undo", wrong, status=2).err
    monkeypatch.setattr("sys.stdin", io.StringIO("n\ny\n"))
    shell("undo", wrong, status=1)
    assert (rows(shell), shell.table("t")["unfinished"]) == (before, [])
    assert "was changed" in shell("undo", wrong).out
    assert (rows(shell), shell.story(wrong)["state"]) == ([(1, 10), (2, 21), (3, 30)], "undone")
    told = json.loads((shell.root / ".loader/notifications.jsonl").read_text().splitlines()[-1])
    assert json.loads(told["data"])["files"][0]["file"] == f"gs://{wrong}"

    assert "already" in shell("undo", wrong, "--yes").out
    # Its marks are gone too, so an older file is no longer beaten by it.
    load(shell, 2, (1, 11), (3, 31))
    shell("rebuild", "shop.t", "landing", "--yes")
    assert rows(shell) == [(1, 11), (2, 21), (3, 31)]
    shell("retry", wrong)
    assert rows(shell) == before


@pytest.mark.parametrize("settings", [PRICES, f"{DATED}, mode: append", f"{DATED}, {ADDS_UP}"])
def test_rows_and_columns_of_other_writers_stay(shell, settings):
    shell.configure({"t": settings})
    shell("query", "CREATE TABLE shop.t (id INT64, v INT64, note STRING)")
    shell("query", "INSERT INTO shop.t VALUES (9, 9, 'theirs')")
    load(shell, 1, (1, 10))
    shell("query", "UPDATE shop.t SET note = 'seen' WHERE id = 1")
    wrong = load(shell, 2, (1, 1000), (2, 2000))
    undo(shell, wrong)
    assert rows(shell, columns="id, v, note") == [(1, 10, "seen"), (9, 9, "theirs")]


@pytest.mark.parametrize("settings", [PRICES, f"{DATED}, mode: replace", f"{DATED}, {ADDS_UP}"])
def test_a_value_from_before_the_loader_comes_back(shell, settings):
    shell.configure({"t": settings})
    shell("query", "CREATE TABLE shop.t AS SELECT 1 AS id, 5 AS v")
    undo(shell, load(shell, 1, (1, 1000)))
    assert rows(shell) == [(1, 5)]


def test_it_refuses_for_every_table_if_one_needs_a_file_that_is_gone(shell):
    shell.configure({"log": f"{DATED}, mode: append", "t": f"{PRICES}, keep_for: 0s"})
    first = load(shell, 1, (1, 10))
    wrong = load(shell, 2, (1, 1000), (1, 1000))
    (shell.root / first).unlink()
    assert f"gone: gs://{first}" in shell("undo", wrong, "--yes", status=1).out
    assert (len(rows(shell, "log")), rows(shell)) == (3, [(1, 1000)])
    undo(shell, wrong, "--force")
    assert (rows(shell, "log"), rows(shell)) == ([(1, 10)], [])


def test_append_loses_one_row_for_each_of_the_files(shell):
    shell.configure({"t": f"{DATED}, mode: append, columns: {{at: {{expr: 'CURRENT_TIMESTAMP()'}}}}"})
    load(shell, 1, (1, 1), (1, 1), (2, 2))
    wrong = load(shell, 2, (1, 1), (3, 3))
    assert undo(shell, wrong)["removed"] == 2
    assert rows(shell) == [(1, 1), (1, 1), (2, 2)]
    load(shell, 2, (1, 1), (3, 3))  # The same bytes are no longer a duplicate.
    assert len(rows(shell)) == 5


@pytest.mark.parametrize("day", [1, 3, 5])
def test_a_history_closes_up_and_keeps_its_surrogate_keys(shell, day):
    shell.configure({"t": f"{HISTORY}, history: {{surrogate_key: sk}}"})
    files = {it: load(shell, it, (1, 1), (2, 99 if it == day else 2)) for it in range(1, 6)}
    keys = dict(shell.rows("SELECT CONCAT(id, valid_from), sk FROM shop.t"))
    (shell.root / files[day]).unlink()
    assert undo(shell, files[day])["files_read"] == 0
    start = f"2025-01-0{2 if day == 1 else 1}T00:00:00+00:00"
    assert rows(shell, columns="id, v, valid_from, valid_to") == [(1, 1, start, None), (2, 2, start, None)]
    kept = dict(shell.rows("SELECT CONCAT(id, valid_from), sk FROM shop.t"))
    assert {version: keys.get(version, key) for version, key in kept.items()} == kept


def test_a_merge_is_replayed_in_the_order_of_arrival(shell):
    shell.configure({"t": f"{DATED}, {ADDS_UP}"})
    load(shell, 3, (1, 1))
    wrong = load(shell, 2, (1, 1000))
    load(shell, 1, (1, 5))
    undo(shell, wrong)
    assert rows(shell) == [(1, 2 * 1 + 5)]


def test_a_folder_is_undone_by_its_marker(shell):
    shell.configure({"t": "files: '*/*.csv', wait_for: _SUCCESS, mode: append"})
    for id_, folder in enumerate("ab", 1):
        part = shell.drop(f"{folder}/1.csv", f"id,v\n{id_},1\n")
        marker = shell.drop(f"{folder}/_SUCCESS", "")
    shell.run()
    assert marker in shell("undo", part, "--yes", status=2).err
    undo(shell, marker)
    assert (rows(shell), shell.story(part)["state"]) == ([(1, 1)], "undone")


def test_an_earlier_upload_is_undone_by_its_generation(shell):
    shell.configure({"t": f"{DATED}, mode: append, resent: add"})
    earlier = shell.story(load(shell, 1, (1, 1000)))["generation"]
    file = load(shell, 1, (1, 10))
    undo(shell, f"{file}#{earlier}")
    assert (rows(shell), shell.story(file)["state"]) == ([(1, 10)], "loaded")
    assert "No generation 7" in shell("undo", f"{file}#7", status=1).err


@pytest.mark.parametrize("remedy", ["in its place", "as well"])
def test_resent_hold_leaves_it_to_a_person(shell, remedy):
    shell.configure({"t": f"{PRICES}, resent: hold"})
    load(shell, 1, (1, 1000), (2, 2000))
    file = load(shell, 1, (1, 10), status=1)
    story = shell.story(file)
    assert (story["state"], story["code"]) == ("held", "resent")
    shell("retry", file, "--force" if remedy == "as well" else "--replace")
    assert rows(shell) == [(1, 10), *([(2, 2000)] if remedy == "as well" else [])]


def test_resent_replace_holds_the_file_if_the_earlier_rows_cannot_be_found(shell):
    shell.configure({"t": f"{DATED}, mode: append, resent: replace, keep_for: 0s"})
    load(shell, 1, (1, 1000))
    file = load(shell, 1, (1, 10), status=1)
    story = shell.story(file)
    assert (story["code"], rows(shell)) == ("resent", [(1, 1000)])
    assert "loader rebuild" in story["reason"]
    shell("rebuild", "shop.t", "landing", "--yes")
    assert (rows(shell), shell.story(file)["state"]) == ([(1, 10)], "loaded")


def test_a_bad_correction_leaves_the_earlier_rows(shell):
    shell.configure({"t": f"{PRICES}, resent: replace, columns: {{v: INT64}}"})
    load(shell, 1, (1, 1000), (2, 2000))
    file = load(shell, 1, (1, "ten"), status=1)
    story = shell.story(file)
    assert (story["code"], story["first_bad_rows"][0]["value"], len(rows(shell))) == ("bad_rows", "ten", 2)
    load(shell, 1, (1, 10))
    assert (rows(shell), shell.table("t")["rejected"]) == ([(1, 10)], 0)


@pytest.mark.parametrize(
    ("mode", "older", "days"),
    [
        ("upsert", "5 AS v", [5]),  # The file changed nothing, so no count shows that the row was there.
        ("upsert, order_by: [v]", "5 AS v", [4, 6]),
        ("scd2", f"5 AS v, {OPEN_VERSION}", [6, 7]),
        ("scd2, snapshot: true, history: {overwrite: [v]}", f"5 AS v, {OPEN_VERSION}", [6, 7]),
    ],
)
def test_with_no_ledger_a_row_from_before_the_loader_is_never_lost_without_a_word(shell, mode, older, days):
    shell.configure({"t": f"{DATED}, keep_for: 0s, key: [id], mode: {mode}"})
    shell("query", f"CREATE TABLE shop.t AS SELECT 1 AS id, {older}")
    *_, wrong = (load(shell, day, (1, v)) for day, v in enumerate(days, 1))
    assert "no ledger" in undo(shell, wrong, status=1)["objections"][0]


def test_a_file_that_only_added_rows_to_an_older_table_is_undone(shell):
    shell.configure({"t": PRICES})
    shell("query", "CREATE TABLE shop.t AS SELECT 1 AS id, 5 AS v")
    load(shell, 1, (1, 10))
    undo(shell, load(shell, 2, (2, 2000)))
    assert rows(shell) == [(1, 10)]


def test_a_correction_keeps_a_column_that_somebody_added_since(shell):
    shell.configure({"t": f"{PRICES}, resent: replace"})
    load(shell, 1, (1, 10), (2, 20))
    load(shell, 2, (1, 1000))
    shell("query", "ALTER TABLE shop.t ADD COLUMN note STRING")
    shell("query", "UPDATE shop.t SET note = 'seen' WHERE TRUE")
    load(shell, 2, (1, 11))
    assert rows(shell, columns="id, v, note") == [(1, 11, "seen"), (2, 20, "seen")]


def test_append_does_not_call_a_file_undone_while_its_rows_stay(shell):
    shell.configure({"t": f"{DATED}, mode: append"})
    wrong = load(shell, 1, (1, 1000), (2, 2000))
    shell("query", "UPDATE shop.t SET v = 20 WHERE id = 2")
    assert "such as: id=2, v=2000" in undo(shell, wrong, status=1)["objections"][0]
    undo(shell, wrong, "--force")
    assert rows(shell) == [(2, 20)]


@pytest.mark.parametrize(
    "mode",
    [
        "merge, key: [id], clauses: [{when: not_matched, then: insert, set: "
        "{id: $input.id, v: $input.v, at: 'CURRENT_TIMESTAMP()'}}]",
        "sql, sql: 'INSERT INTO $target (id, v, `at`) SELECT id, v, CURRENT_TIMESTAMP() FROM $input'",
    ],
)
def test_the_time_of_loading_is_not_taken_for_another_writers_change(shell, mode):
    shell.configure({"t": f"{DATED}, columns: {{id: INT64, v: INT64, at: TIMESTAMP}}, mode: {mode}"})
    load(shell, 1, (1, 10))
    before = shell.rows("SELECT * FROM DS.t")
    undo(shell, load(shell, 2, (2, 2000)))
    assert shell.rows("SELECT * FROM DS.t") == before


def test_a_forced_undo_does_not_double_a_key_that_somebody_else_has_changed(shell):
    shell.configure({"t": f"{DATED}, {ADDS_UP}"})
    load(shell, 1, (1, 10), (2, 20))
    wrong = load(shell, 2, (1, 1000))
    shell("query", "UPDATE shop.t SET v = 0 WHERE TRUE")
    assert "such as: id=1, v=0" in undo(shell, wrong, status=1)["objections"][0]
    undo(shell, wrong, "--force")
    assert rows(shell) == [(1, 10), (2, 0)]


@pytest.mark.parametrize("mode", ["replace", "upsert, key: [id], snapshot: true"])
def test_a_correction_of_the_newest_snapshot_does_not_need_the_one_before(shell, mode):
    shell.configure({"t": f"{DATED}, resent: replace, mode: {mode}"})
    old = load(shell, 1, (1, 10))
    load(shell, 2, (1, 1000), (2, 2000))
    (shell.root / old).unlink()
    load(shell, 2, (1, 11))
    assert rows(shell) == [(1, 11)]
