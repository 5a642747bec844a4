"""Rows that lose are counted, and a file that loses whole is told to which."""

from contextlib import closing

import pytest

from tests.support.project import Project

pytestmark = pytest.mark.analyzed(always=False)

UPSERT = "mode: upsert\nkey: [id]\n"
DATED = "files: '{day}.csv'\nas_of: '{day}'\n"


def remarks(outcome):
    return " ".join(outcome.remarks)


@pytest.mark.parametrize(
    "settings",
    [UPSERT, UPSERT + "snapshot: true", "mode: replace", "mode: delete_insert\nidentity: [id]"],
)
def test_a_file_that_loses_to_a_newer_one(table, settings):
    t = table(DATED + settings)
    t.load("id,v / 1,a / 2,a", "2025-02-01.csv")
    late = t.load("id,v / 1,b / 2,b", "2025-01-02.csv")
    assert (late.notes, t.all("v")) == ({"superseded": 2}, [("a",), ("a",)])
    assert "superseded by 2025-02-01.csv, newer as of 2025-02-01" in remarks(late)


def test_the_winner_is_found_through_the_bigquery_client(tmp_path, emulators):
    table = f"{emulators.new_dataset()}.t: {{files: '{{day}}.csv', as_of: '{{day}}', mode: upsert, key: id}}"
    with closing(Project(tmp_path, f"tables: {{{table}}}", emulators)) as project:
        for day in ("2025-01-05", "2025-01-02"):
            project.drop(f"{day}.csv", "id,v\n1,a\n")
            [outcome] = project.run()
    assert "superseded by 2025-01-05.csv, newer as of 2025-01-05 00:00:00" in remarks(outcome)


def test_a_file_that_loses_in_part_is_only_counted(table):
    t = table(DATED + UPSERT)
    assert remarks(t.load("id,v / 1,a", "2025-01-05.csv")) == ""
    late = t.load("id,v / 1,b / 1,c / 2,b", "2025-01-02.csv")
    assert (late.notes, remarks(late)) == ({"superseded": 1, "duplicates": 1}, "")


@pytest.mark.parametrize("more", ["", "delete_when: $input.v = 'gone'", "where: $input.v != 'x'"])
def test_rows_that_lose_by_order_by_to_a_table_made_by_hand(table, more):
    t = table(UPSERT + "order_by: [n]\n" + more)
    t.create("id INT64, v STRING, n INT64", "(1, 'a', 5), (2, 'a', 5)")
    partly = t.load("id,v,n / 1,b,3 / 1,b,4 / 2,b,5 / 3,b,1")
    assert (partly.notes, remarks(partly)) == ({"superseded": 1, "duplicates": 1}, "")
    whole = t.load("id,v,n / 1,c,4")
    assert (whole.notes, "newer by n" in remarks(whole)) == ({"superseded": 1}, True)


def test_a_batch_counts_as_its_files_would_one_at_a_time(table):
    t = table(UPSERT + "order_by: [n]")
    for name, rows in [("a", "1,5\n2,1"), ("b", "1,4"), ("c", "2,2")]:
        t.drop(f"{name}.csv", f"id,n\n{rows}\n")
    outcomes = t.run()
    assert [outcome.notes for outcome in outcomes] == [{"superseded": 1}] * 3
    assert ["superseded by a.csv" in remarks(outcome) for outcome in outcomes] == [False, True, False]


@pytest.mark.parametrize("snapshot", ["true", "false"])
def test_in_a_history_only_a_row_of_the_same_time_wins(table, snapshot):
    dated = "files: '{day}/{n}.csv'\nas_of: '{day}'\n"
    t = table(f"{dated}mode: scd2\nkey: [id]\nsnapshot: {snapshot}\nallow: [likely_part]")
    newer = t.load("id,v / 1,a", "2025-01-05/1.csv").receipt.entry.file.created
    assert t.load("id,v / 1,b", "2025-01-02/1.csv").notes == {}
    late = t.load("id,v / 1,c", "2025-01-05/0.csv", created=newer.replace(year=2024))
    assert (late.notes, "superseded by 2025-01-05/1.csv" in remarks(late)) == ({"superseded": 1}, True)


@pytest.mark.parametrize(
    ("settings", "rows"),
    [("mode: replace", []), (UPSERT + "snapshot: true", []), ("mode: scd2\nkey: id\nsnapshot: true", [(1,)])],
)
def test_an_empty_snapshot_counts_though_it_came_before_the_table(table, settings, rows):
    t = table(f"{DATED}max_delete_percent: 100\n{settings}")
    assert t.send("id,v", "2025-01-02.csv").code == "no_rows"
    t.drop("2025-01-01.csv", "id,v\n1,a\n")
    assert [outcome.state for outcome in t.run()] == ["loaded", "loaded"]
    assert t.all("id", "NOT is_current" if rows else "TRUE") == rows
