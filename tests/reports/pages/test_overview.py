"""The page of a deployment."""

import time
from datetime import date, timedelta

import pytest

from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.model.errors import ServiceError
from loader.reports.pages.calendars import calendar_of
from loader.reports.pages.plots import plot_of
from loader.reports.pages.table_history import Tally
from tests.support.analyzer import analyze

CHECKS = (
    "{big: {row: '$input.n < 100'}, odd: {row: 'MOD($input.n, 2) = 1', on_fail: warn}, one: {unique: [n]}}"
)
DAILY = f"files: 'a/{{day}}.csv', as_of: '{{day}}', mode: append, expect: {{every: 1d}}, checks: {CHECKS}"


@pytest.mark.parametrize("place", ["shell", "cloud"])
def test_it_shows_what_happened_and_its_commands_settle_it(request, place, report, monkeypatch):
    shell = request.getfixturevalue(place)
    shell.configure({"a": f"{DAILY}, columns: {{n: INT64}}"})
    days = {1: "n\n1\n3\n5\n7\n", 2: "n\n2\n", 4: "n\nx\ny\n", 5: "n\n101\n", 6: "n,note\n1,a\n3,b\n"}
    for day, content in days.items():
        shell.drop(f"a/2025-01-0{day}.csv", content)
    shell.run(status=1)
    query, asked = DuckWarehouse.query, []
    monkeypatch.setattr(DuckWarehouse, "query", lambda it, sql: asked.append(sql) or query(it, sql))

    page = report()
    assert page.all("h2")[0] == "3 things need a person"
    assert page.all("h3")[:3] == [
        "a/2025-01-05.csv check_failed",
        "a/2025-01-04.csv bad_rows",
        "1 delivery is missing",
    ]
    assert "Deliveries loaded 3 Rows loaded 7" in page.text
    table = page.table(f"{shell.dataset}.a")
    marks = {"2025-01-02": "warned", "2025-01-03": "missing", "2025-01-04": "rejected", "2025-01-05": "held"}
    assert table.marked_days == marks
    assert table.columns == [1, 0.25, 0.5]
    for fact in (
        "big row, hold Failed by 1 delivery, last on 2025-01-05",
        "odd row, warn Failed by 1 delivery, last on 2025-01-02",
        "one unique, hold No failures",
        "2 bad rows in n the value is not a number",
        "add note STRING",
        "in 2 batches Rows inserted 7",
        "Latest 5 of 5 deliveries",
    ):
        assert fact in table.text
    if place == "cloud":
        return
    warehouse = shell.another_loader().ports.warehouse
    assert len(asked) == 6
    for sql in asked:
        analyze(sql, warehouse.table)

    _, force, _, tell, _, skip, _ = page.all("kbd")
    for command in (force, force.replace("loader plan", "loader retry"), tell, skip):
        shell.paste(command)
    assert "Your file was not loaded" in (shell.root / "sender.html").read_text()
    shell.drop("a/2025-01-03.csv", "n\n9\n")
    shell.drop("a/2025-01-04.csv", "n\n11\n")
    shell.run()
    page = report("shop.a")
    assert (page.all("h1"), page.all("h2")[0]) == (["shop.a"], "Nothing needs a person")
    assert page.marked_days == {"2025-01-02": "warned", "2025-01-05": "warned"}


def test_a_held_table_comes_first_and_no_problem_is_lost_to_a_cap_or_with_the_history(
    shell, report, monkeypatch
):
    tables = {"a": "files: 'a/*', mode: append, columns: {n: INT64}", "b": "files: 'b/*', mode: append"}
    shell.configure(tables | {"b": f"{tables['b']}, create_table: false"})
    assert "Nothing needs a person" in report().text
    for number in range(7):
        shell.drop(f"a/{number}.csv", "n\nx\n")
    shell.drop("b/1.csv", "n\n1\n")
    shell.run(status=1)

    page = report()
    assert page.all("h3")[:2] == [
        "The table is held, with 1 delivery queued table_missing",
        "a/6.csv bad_rows",
    ]
    assert page.all("kbd")[0] == "loader retry shop.b"
    assert "2 earlier files rejected or held" in page.text and "a/0.csv" not in page.text
    assert "a/0.csv bad_rows" in report("shop.a").all("h3")
    assert shell("report", "--out", "x.html", "--json").json["problems"] == 8

    def refuse(self, sql):
        raise ServiceError("accessDenied", "Access Denied: loads")

    monkeypatch.setattr(DuckWarehouse, "query", refuse)
    page = report(status=1)
    assert page.all("h2")[:2] == ["8 things need a person", "The history could not be read"]


def test_one_fault_is_listed_once_and_a_silent_sender_and_a_changed_config_are_noticed(shell, report):
    typed = "files: 'a/*', mode: append, columns: {n: INT64}"
    daily = "files: 'c/*', mode: append, expect: {every: 1s}"
    shell.configure({"a": typed, "b": typed, "c": daily})
    shell.drop("a/1.csv", "n\nx\n")
    shell.drop("c/1.csv", "n\n1\n")
    shell.run(status=1)
    shell.configure({"a": typed, "b": typed, "c": f"{daily}, cluster_by: [n]"})
    time.sleep(1)
    page = report()
    assert "3 things need a person Rejected shop.a shop.b a/1.csv" in page.text
    assert "Overdue shop.c A delivery was due" in page.text
    assert page.all("kbd")[-1] == "loader migrate shop.c"


def test_it_overwrites_nothing_but_a_page(shell):
    shell.configure({"a": "files: 'a/*', mode: append"})
    file = shell.drop("a/1.html", "n\n1\n")
    for out, cause in (
        (file, "is about"),
        ("loader.yaml", "exists"),
        ("landing", "is a folder"),
        ("loader.yaml/r.html", "Not a directory"),
        ("gs://b/r.html", "on this machine"),
    ):
        assert cause in shell("report", file, "--out", out, status=2).err
    assert (shell.root / file).read_text() == "n\n1\n"


TODAY = date(2025, 6, 30)


@pytest.mark.parametrize(
    ("days", "end", "unit", "outside"),
    [
        ([TODAY - timedelta(30)], TODAY, "day", 0),
        ([TODAY - timedelta(400), TODAY - timedelta(200)], TODAY - timedelta(200), "week", 1),
        ([date(2015, 1, 1), TODAY + timedelta(1)], TODAY + timedelta(1), "month", 1),
        ([date.min, TODAY, date.max], TODAY, "day", 2),
        ([date.min], date(1, 7, 2), "week", 1),
        ([date.max], date.max, "day", 0),
    ],
)
def test_the_charts_follow_the_deliveries_and_count_what_they_leave_out(days, end, unit, outside):
    tallies = dict.fromkeys(days, Tally(loaded=1, rows=1))
    calendar = calendar_of(tallies, (), TODAY)
    assert (calendar.cells[-1].day, calendar.outside) == (end, outside)
    assert calendar.counts.get("loaded", 0) == len(days) - outside
    assert plot_of(tallies, end, TODAY).unit == unit
