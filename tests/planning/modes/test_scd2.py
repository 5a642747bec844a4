import json
import random
from datetime import date

import pytest

SNAPSHOTS = """
    files: "{day}/*.csv"
    as_of: "{day}"
    mode: scd2
    key: [id]
    snapshot: true
    allow: [likely_part]
    columns: {v: STRING, valid_from: DATE, valid_to: DATE}
"""
DAYS = "EXTRACT(DAY FROM valid_from) AS starts, EXTRACT(DAY FROM valid_to) AS ends, v"


def load_days(t, *snapshots):
    for day, rows in enumerate(snapshots, 1):
        t.load(f"id,v / {rows}", f"2025-01-0{day}/a.csv")


def test_a_key_that_returns(table):
    t = table(SNAPSHOTS)
    load_days(t, "1,a / 2,b", "2,b", "1,a / 2,b")
    assert t.all(DAYS, "id = 1") == [(1, 2, "a"), (3, None, "a")]
    assert t.all(DAYS, "id = 2") == [(1, None, "b")]


def test_reverts_and_nulls_make_versions(table):
    t = table(SNAPSHOTS)
    load_days(t, "1,a / 2,", "1,b / 2,x", "1,a / 2,")
    assert t.all(DAYS, "id = 1") == [(1, 2, "a"), (2, 3, "b"), (3, None, "a")]
    assert t.all(DAYS, "id = 2") == [(1, 2, None), (2, 3, "x"), (3, None, None)]


def test_a_correction_replaces_its_version_and_can_reopen_the_one_before(table):
    t = table(SNAPSHOTS)
    load_days(t, "1,a", "1,b")
    t.load("id,v / 1,c", "2025-01-02/corrected.csv")
    assert t.all(DAYS) == [(1, 2, "a"), (2, None, "c")]
    counts = t.load("id,v / 1,c", "2025-01-02/again.csv").counts
    assert (counts.inserted, counts.updated, counts.deleted) == (0, 0, 0)
    t.load("id,v / 1,a", "2025-01-02/restored.csv")
    assert t.all(f"{DAYS}, is_current") == [(1, None, "a", True)]


def test_a_customer_dimension(table):
    t = table("""
        files: "{day}/*.csv"
        as_of: "{day}"
        mode: scd2
        key: [CustomerNumber]
        snapshot: true
        allow: [likely_part]
        history:
          {from: StartDate, to: EndDate, current: IsCurrent, open_end: 9999-12-31, inclusive_end: true,
           surrogate_key: CustomerID}
    """)
    t.create(
        "CustomerID STRING NOT NULL, CustomerNumber STRING NOT NULL, Name STRING, IsCurrent BOOL NOT NULL, "
        "StartDate DATE NOT NULL, EndDate DATE NOT NULL",
        "(GENERATE_UUID(), '001', 'Raymond', TRUE, '2021-01-01', '9999-12-31'), "
        "(GENERATE_UUID(), '002', 'Jason', TRUE, '2021-02-01', '9999-12-31')",
    )
    t.load("CustomerNumber,Name / 001,Ray / 003,Celia", "2021-03-13/a.csv")
    assert t.all("CustomerNumber, StartDate, EndDate, Name, IsCurrent") == [
        ("001", date(2021, 1, 1), date(2021, 3, 12), "Raymond", False),
        ("001", date(2021, 3, 13), date(9999, 12, 31), "Ray", True),
        ("002", date(2021, 2, 1), date(2021, 3, 12), "Jason", False),
        ("003", date(2021, 3, 13), date(9999, 12, 31), "Celia", True),
    ]
    ids = dict(t.all("Name, CustomerID"))
    assert len(set(ids.values())) == 4

    t.load("CustomerNumber,Name / 001,Raymondo / 003,Celia", "2021-03-13/b.csv")
    ids["Raymondo"] = ids.pop("Ray")
    corrected = t.all()
    assert dict(t.all("Name, CustomerID")) == ids
    t.load("CustomerNumber,Name / 001,Raymondo / 003,Celia", "2021-03-13/c.csv")
    assert t.all() == corrected


HISTORY = "id INT64, v STRING, valid_from DATE, valid_to DATE, is_current BOOL"
CHANGES = "mode: scd2\nkey: [id]\norder_by: [day]\nexclude: [day]"


@pytest.mark.parametrize("snapshots", [True, False])
@pytest.mark.parametrize("order", [(2, 3), (3, 2)])
def test_a_bound_that_predates_the_loader_holds_after_it_has_moved(table, snapshots, order):
    t = table(SNAPSHOTS if snapshots else CHANGES)
    t.create(HISTORY, "(1, 'a', '2025-01-05', NULL, TRUE)")
    for day in order:
        value = {2: "a", 3: "b"}[day]
        content = f"id,v / 1,{value}" if snapshots else f"id,v,day / 1,{value},2025-01-0{day}"
        t.load(content, f"2025-01-0{day}/a.csv")
    assert t.all(DAYS) == [(2, 3, "a"), (3, 5, "b"), (5, None, "a")]


def test_equal_versions_that_predate_the_loader_stay_apart(table):
    t = table(CHANGES)
    t.create(HISTORY, "(1, 'a', '2025-01-03', '2025-01-05', FALSE), (1, 'a', '2025-01-05', NULL, TRUE)")
    t.load("id,v,day / 1,z,2025-01-01")
    assert t.all(DAYS) == [(1, 3, "z"), (3, 5, "a"), (5, None, "a")]


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("(1, 'a', '2025-01-01', NULL, TRUE), (1, 'b', '2025-01-02', NULL, TRUE)", "overlap"),
        ("(1, 'a', NULL, NULL, NULL)", "have no valid_from"),
        ("(1, 'a', '2025-01-01', '9999-12-31', TRUE)", "history.open_end"),
    ],
)
def test_a_history_that_cannot_be_extended_holds_the_table(table, rows, said):
    t = table(CHANGES)
    t.create(HISTORY, rows)
    before = t.all()
    t.drop("a.csv", "id,v,day\n1,c,2025-02-01\n")
    assert t.run() == []
    assert said in t.stops["d.t"].reason
    assert t.all() == before


def test_a_change_without_a_time_is_refused(table):
    outcome = table(CHANGES).send("id,v,day / 1,a,2025-01-01 / 2,b,")
    assert (outcome.state, outcome.code) == ("rejected", "null_time")
    assert "line 3" in outcome.reason


def test_a_missing_column_takes_the_value_of_its_own_time(table):
    t = table(CHANGES)
    t.load("id,v,note,day / 1,a,early,2025-01-01 / 1,c,late,2025-01-05")
    t.load("id,v,day / 1,b,2025-01-03")
    t.load("id,v,day / 1,d,2025-01-07")
    assert t.all("v, note") == [("a", "early"), ("b", "early"), ("c", "late"), ("d", "late")]


def test_a_number_can_bound_versions(table):
    t = table(
        "mode: scd2\nkey: [id]\norder_by: [rev]\n"
        "columns: {valid_from: INT64, valid_to: INT64}\nhistory: {open_end: 999}"
    )
    t.load("id,v,rev / 1,a,10 / 1,c,30")
    t.load("id,v,rev / 1,b,20")
    assert t.all("valid_from, valid_to, v") == [(10, 20, "a"), (20, 30, "b"), (30, 999, "c")]


@pytest.mark.full_size
def test_the_index_history_is_the_same_in_any_order(table, public_data):
    files = sorted((public_data / "sp500").glob("*.csv"))
    expected = json.loads((public_data / "sp500" / "expected_counts.json").read_text())
    shuffled = random.Random(3).sample(files, len(files))
    histories = []
    for order, singly in [(files, True), (shuffled, True), (shuffled, False)]:
        t = table(
            'files: "constituents_{day}.csv"\nas_of: "{day}"\nmode: scd2\nkey: [Symbol]\nsnapshot: true'
        )
        for number, file in enumerate(order):
            t.drop(file.name, file.read_bytes())
            if singly:
                assert [outcome.state for outcome in t.run()] == ["loaded"]
            if order is files:
                assert t.all("COUNT(*)") == [(expected[number]["scd2_rows"],)]
        t.run()
        assert t.all("COUNT(*), COUNTIF(is_current)") == [(522, 503)]
        assert len(t.all(where="Symbol = 'AOS'")) == 4
        assert t.all("is_current", "Symbol = 'DISH'") == [(False,), (False,)]
        histories.append(t.all())
    assert all(history == histories[0] for history in histories)


def test_a_full_load_that_is_uploaded_last_does_not_undo_the_changes(table):
    t = table("mode: scd2\nkey: [id]\nread: {preset: dms, names: [id, v]}")
    t.load("U,1,changed / D,2,", "20250102-000000000.csv")
    t.load("1,a / 2,b / 3,c", "LOAD00000001.csv")
    assert t.all("id, v, is_current") == [(1, "changed", True), (3, "c", True)]


def test_a_wide_table(table):
    t = table("mode: scd2\nkey: [id]")
    header = ",".join(["id", *(f"c{number}" for number in range(150))])
    t.load(f"{header} / 1{',a' * 150}")
    t.load(f"{header} / 1{',a' * 149},b")
    assert t.all("c149, is_current") == [("a", False), ("b", True)]
