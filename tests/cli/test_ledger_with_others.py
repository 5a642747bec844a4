"""Adopted rows and other writers' changes, through late files, corrections and changes of mode."""

import hashlib
import shutil

import pytest

from tests.cli.test_ledger import APPEND, HASHED, HISTORY, UPSERT, do, everything_kept, rows, send

DELETES = f"{UPSERT}, delete_when: $input.v = 0"


def versions(shell, start="valid_from", end="valid_to", *more):
    days = (f"CAST(DATE({it}) AS STRING) AS {it}" for it in (start, end))
    return rows(shell, ", ".join(("id", "v", *days, *more)))


def test_adopted_rows_and_those_of_others_become_versions_and_follow_their_spelling(shell):
    shell.configure({"t": UPSERT})
    shell("query", "CREATE TABLE shop.t AS SELECT 1 AS id, 10 AS v")
    send(shell, 1, "id,v / 1,11 / 2,20")
    shell("query", "INSERT INTO shop.t VALUES (7, 70)")
    shell("query", "UPDATE shop.t SET v = 21 WHERE id = 2")
    shell.configure({"t": HISTORY})
    do(shell, "migrate")
    assert versions(shell, "valid_from", "valid_to", "is_current") == [
        (1, 10, "1970-01-01", "2025-01-01", False),
        (1, 11, "2025-01-01", None, True),
        (2, 21, "2025-01-01", None, True),
        (7, 70, "1970-01-01", None, True),
    ]
    shell.configure({"t": f"{HISTORY}, history: {{from: f, to: e, current: c, open_end: 9999-12-31}}"})
    do(shell, "migrate")
    send(shell, 2, "id,v / 7,71")
    assert versions(shell, "f", "e", "c") == [
        (1, 10, "1970-01-01", "2025-01-01", False),
        (1, 11, "2025-01-01", "9999-12-31", True),
        (2, 21, "2025-01-01", "9999-12-31", True),
        (7, 70, "1970-01-01", "2025-01-02", False),
        (7, 71, "2025-01-02", "9999-12-31", True),
    ]


def test_adopted_versions_get_an_id_and_keep_it_under_a_new_name(shell):
    shell.configure({"t": UPSERT})
    shell("query", "CREATE TABLE shop.t AS SELECT 9 AS id, 90 AS v")
    send(shell, 1, "id,v / 1,10")
    ids = []
    for name in ("sk", "version_id"):
        shell.configure({"t": f"{HISTORY}, history: {{surrogate_key: {name}}}"})
        do(shell, "migrate")
        ids.append(dict(rows(shell, f"id, {name}")))
    assert ids[0] == ids[1] and len(set(ids[0].values()) - {None}) == 2


@pytest.mark.parametrize(
    ("settings", "own"),
    [
        (f"{DELETES}, soft_delete: gone", "id = 9 AS gone"),
        (
            HISTORY,
            "DATE '2020-01-01' AS valid_from, IF(id = 9, DATE '2021-01-01', NULL) AS valid_to, "
            "id != 9 AS is_current",
        ),
    ],
)
def test_an_adopted_row_that_had_ended_does_not_become_current_in_a_mode_that_forgets(shell, settings, own):
    shell.configure({"t": settings})
    shell("query", f"CREATE TABLE shop.t AS SELECT id, 5 AS v, {own} FROM UNNEST([8, 9]) AS id")
    send(shell, 1, "id,v / 1,10")
    shell.configure({"t": DELETES})
    assert "would be lost, such as: id=9" in do(shell, "migrate", status=1)["objections"][0]
    do(shell, "migrate", "--force")
    assert rows(shell) == [(1, 10), (8, 5)]


@pytest.mark.parametrize(
    ("before", "after", "said"), [(UPSERT, APPEND, "would come back"), (APPEND, UPSERT, "keys would go")]
)
def test_a_new_mode_neither_takes_back_nor_widens_a_delete_by_hand(shell, before, after, said):
    shell.configure({"t": before})
    send(shell, 1, "id,v / 1,10")
    send(shell, 2, "id,v / 1,11")
    shell("query", "DELETE FROM shop.t WHERE v = 11")
    shell.configure({"t": after})
    assert f"{said}, such as: id=1, v=10" in do(shell, "migrate", status=1)["objections"][0]


def test_the_advice_for_adopted_rows_that_repeat_a_new_key_works(shell):
    shell.configure({"t": APPEND})
    shell("query", "CREATE TABLE shop.t AS SELECT 9 AS id, v FROM UNNEST([1, 2]) AS v")
    send(shell, 1, "id,v / 1,10")
    shell.configure({"t": UPSERT})
    [objection] = do(shell, "migrate", status=1)["objections"]
    assert "shop.t is not unique" in objection
    shell("query", "DELETE FROM shop.t WHERE v = 1")
    do(shell, *objection.split("`")[1].split()[1:])
    send(shell, 2, "id,v / 9,3")
    assert rows(shell) == [(1, 10), (9, 3)]


@pytest.mark.parametrize("settings", [UPSERT, f"{DELETES}, soft_delete: gone"])
def test_a_late_file_hands_no_value_to_a_row_that_somebody_has_changed_or_deleted(shell, settings):
    shell.configure({"t": settings})
    send(shell, 1, "id,v,b / 1,1,1 / 2,1,1 / 3,1,1")
    send(shell, 3, "id,v / 1,3 / 2,3 / 3,3")
    shell("query", "UPDATE shop.t SET b = 7 WHERE id = 1")
    shell("query", "DELETE FROM shop.t WHERE id = 2")
    send(shell, 2, "id,v,b / 1,2,2 / 2,2,2 / 3,2,2 / 4,2,2")
    assert rows(shell, "id, v, b") == [(1, 3, 7), (3, 3, 2), (4, 2, 2)]


def test_the_advice_for_a_correction_that_conflicts_still_makes_it_a_correction(shell):
    shell.configure({"t": UPSERT})
    send(shell, 1, "id,v / 1,1 / 3,1")
    shell("query", "INSERT INTO shop.t VALUES (4, 4)")
    file = send(shell, 1, "id,v / 1,2 / 4,2", status=1)
    assert "both --replace and --force" in shell("retry", file, "--replace", status=1).out
    shell("retry", file, "--replace", "--force")
    assert rows(shell) == [(1, 2), (4, 2)]


@pytest.mark.parametrize("settings", [UPSERT, f"{UPSERT}, snapshot: true"])
def test_an_undone_file_that_is_gone_comes_back_after_a_migration(shell, settings):
    shell.configure({"t": settings})
    send(shell, 1, "id,v,d / 1,1,2025-01-01")
    wrong = send(shell, 3, "id,v,d / 1,3,2025-01-03")
    do(shell, "undo", wrong)
    shell.configure({"t": f"{settings}, columns: {{v: FLOAT64, d: DATETIME}}"})
    do(shell, "migrate")
    shell("retry", wrong)
    send(shell, 2, "id,v,d / 1,2,2025-01-02")
    assert rows(shell) == [(1, 3.0, "2025-01-03T00:00:00")]
    shell("verify")


def test_a_folder_comes_back_from_the_ledger_unless_its_files_have_changed(shell):
    shell.configure({"t": "files: '*/*.csv', wait_for: _SUCCESS, mode: append"})
    shell.drop("a/1.csv", "id\n1\n")
    marker = shell.drop("a/_SUCCESS", "")
    shell.run()
    do(shell, "undo", marker)
    shell.drop("a/1.csv", "id\n2\n")
    shell("retry", marker)
    do(shell, "undo", marker)
    shutil.rmtree(shell.root / "landing/a")
    shell("retry", marker)
    assert rows(shell) == [(2,)]


def test_a_manifest_comes_back_with_the_file_that_it_shares_once(shell):
    shell.configure({"t": "files: '**/*.csv', wait_for: list, manifest: {file: file}, mode: append"})
    for name in "abc":
        shell.drop(f"d/{name}.csv", f"id\n{name}\n")
    first = shell.drop("1/list", "file\n/d/a.csv\n/d/b.csv\n")
    second = shell.drop("2/list", "file\n/d/b.csv\n/d/c.csv\n")
    shell.run()
    for manifest in (second, first):
        do(shell, "undo", manifest)
    for manifest, expected in ((second, "bc"), (first, "abc")):
        shell("retry", manifest)
        assert rows(shell) == [(it,) for it in expected]
    do(shell, "undo", second)
    shutil.rmtree(shell.root / "landing/d")
    shell("retry", second)
    assert rows(shell) == [("a",), ("b",), ("c",)]


def test_a_column_that_was_only_tidied_is_hashed_in_every_row(shell):
    shell.configure({"t": f"{UPSERT}, columns: {{email: {{expr: TRIM($input.email)}}}}"})
    shell("query", "CREATE TABLE shop.t AS SELECT 9 AS id, 'old@x' AS email")
    send(shell, 1, "id,email / 1,ada@x")
    shell.configure({"t": f"{UPSERT}, columns: {{{HASHED}}}"})
    do(shell, "migrate", "--force")
    assert "@x" not in everything_kept(shell)
    assert rows(shell) == [(n, hashlib.sha256(it).hexdigest()) for n, it in ((1, b"ada@x"), (9, b"old@x"))]


def test_an_expression_of_another_type_does_not_wipe_adopted_values_unasked(shell):
    shell.configure({"t": f"{UPSERT}, columns: {{w: {{expr: 2 * $input.v}}}}"})
    shell("query", "CREATE TABLE shop.t AS SELECT 9 AS id, 1 AS v, 99 AS w")
    send(shell, 1, "id,v / 1,1")
    shell.configure({"t": f"{UPSERT}, columns: {{w: {{expr: $input.v > 0}}}}"})
    assert "empty in 1 more rows" in do(shell, "migrate", status=1)["objections"][0]


def test_a_migration_does_not_mix_two_readings_unasked(shell):
    shell.configure({"t": APPEND})
    send(shell, 1, "id,v / 1,-")
    shell.drop("2025-01-02.csv", "id,v\n2,-\n")
    shell.run()
    shell.configure({"t": f"{APPEND}, read: {{nulls: ['-']}}"})
    assert "2025-01-01.csv" in do(shell, "migrate", "shop.t", status=1)["objections"][0]
    assert rows(shell) == [(1, "-"), (2, "-")]
