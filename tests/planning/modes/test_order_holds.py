"""Deliveries that would silently lose rows by their order are held, and each hold's advice works."""

from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import pytest

from loader.model.patterns.name_clues import part_in, words_in
from loader.model.patterns.name_dates import date_in
from loader.model.patterns.object_names import parse_pattern
from loader.replay.requests import Migrate

pytestmark = pytest.mark.analyzed(always=False)

UPSERT = "mode: upsert\nkey: [id]\n"
SCD2 = "mode: scd2\nkey: [id]\n"
IDENTITY = "mode: delete_insert\nidentity: [id]\n"
MERGE = "mode: merge\nkey: [id]\nclauses: [{when: matched, then: update}, {when: not_matched, then: insert}"
WHOLE = {
    "replace": "mode: replace\n",
    "upsert": UPSERT + "snapshot: true\n",
    "scd2": SCD2 + "snapshot: true\n",
    "merge": MERGE + ", {when: not_matched_by_source, then: delete}]\n",
}
KEYED = {"changes": UPSERT, "versions": SCD2, "identity": IDENTITY, "clauses": MERGE + "]\n"}
MODES = WHOLE | KEYED
IN_FOLDERS = "files: '{day}/*.csv'\nas_of: '{day}'\n"
LONG_AGO = datetime(2024, 12, 1, tzinfo=UTC)


def values(t):
    has_history = "scd2" in (t.root / "loader.yaml").read_text()
    return [v for (v,) in t.all("v", "is_current" if has_history else "TRUE")]


def codes(t, files, *, together):
    """Loads the files in one run or in one each, and returns the code of each that was stopped."""
    outcomes = []
    for name, rows in files.items():
        t.drop(name, f"id,v\n{rows}\n")
        outcomes += [] if together else t.run()
    outcomes += t.run() if together else []
    assert len(outcomes) == len(files), t.stops
    return {it.name: it.code for it in outcomes if it.state != "loaded"}


def each_way(*modes):
    """The first mode is tried both in one run and in several, and the others by turns."""
    pairs = [(modes[0], True), *((mode, bool(turn % 2)) for turn, mode in enumerate(modes))]
    return pytest.mark.parametrize(("mode", "together"), pairs)


@each_way("identity", *WHOLE)
def test_a_second_part_of_one_day_is_held(table, mode, together):
    t = table(IN_FOLDERS + MODES[mode])
    files = {"2025-03-01/all.csv": "1,a", "2025-03-02/eu.csv": "1,b", "2025-03-02/us.csv": "1,c"}
    assert codes(t, files, together=together) == {"2025-03-02/us.csv": "likely_part"}
    assert values(t) == ["b"]


def test_a_part_that_would_lose_is_held_and_the_marker_loads_both(table):
    t = table(IN_FOLDERS + "mode: replace")
    t.load("id,v / 2,b", "2025-03-01/part-1.csv")
    held = t.send("id,v / 1,a", "2025-03-01/part-0.csv", LONG_AGO)
    assert (held.code, "wait_for: _SUCCESS" in held.reason) == ("likely_part", True)
    t.configure(IN_FOLDERS + "mode: replace\nwait_for: _SUCCESS")
    t.drop("2025-03-01/_SUCCESS", "")
    t.run()
    assert values(t) == ["a", "b"]


def test_the_parts_of_an_older_day_of_a_history(table):
    t = table(IN_FOLDERS + WHOLE["scd2"])
    files = {"2025-03-09/a.csv": "1,a", "2025-03-02/a.csv": "1,b", "2025-03-02/b.csv": "1,c"}
    assert codes(t, files, together=False) == {"2025-03-02/b.csv": "likely_part"}


@pytest.mark.parametrize("mode", ["replace", "merge"])
def test_parts_are_told_apart_by_scope(table, mode):
    t = table(f"{WHOLE[mode]}files: '{{r}}/{{day}}/*'\nas_of: '{{day}}'\npath_columns: [r]\nscope: [r]")
    files = {"eu/2025-03-01/a.csv": "1,a", "us/2025-03-01/a.csv": "1,b", "eu/2025-03-01/b.csv": "1,c"}
    assert codes(t, files, together=False) == {"eu/2025-03-01/b.csv": "likely_part"}


@pytest.mark.parametrize(
    ("first", "second", "is_held"),
    [
        ("out/part-0.csv", "out/part-1.csv", True),
        ("stock_20250301_eu.csv", "stock_20250301_us.csv", True),
        ("eu/stock.csv", "us/stock.csv", True),
        ("eu.csv", "us.csv", True),
        ("eu_20250301T020000.csv", "us_20250301T020005.csv", True),
        ("stock.csv", "stock_us.csv", True),
        ("store_1.csv", "store_2.csv", True),
        ("Branch07/stock.csv", "Branch12/stock.csv", True),
        ("store_1_20250301T020000.csv", "store_2_20250301T020005.csv", True),
        ("market_2025.csv", "junior_2025.csv", True),
        ("store_03-31.csv", "store_04-01.csv", False),
        ("acct_1512345678_2025-03-01.csv", "acct_1512345678_2025-03-02.csv", False),
        ("run1/stock.csv", "run2/stock.csv", False),
        ("1/part-0.csv", "2/part-0.csv", False),
        ("stock_20250301_0900.csv", "stock_20250301_1000.csv", False),
        ("monday.csv", "tuesday.csv", False),
    ],
)
def test_parts_without_as_of_and_the_setting_that_allows_them(table, first, second, is_held):
    t = table("mode: replace")
    assert codes(t, {first: "1,a", second: "1,b"}, together=False) == (
        {second: "likely_part"} if is_held else {}
    )
    if is_held:
        t.configure("mode: replace\nallow: [likely_part]")
        t.retry(second)
    assert values(t) == ["b"]


@each_way("replace", "upsert", "scd2")
def test_a_name_with_other_words_replaces_only_a_snapshot_whose_rows_it_shares(table, mode, together):
    t = table(WHOLE[mode])
    files = {"eu.csv": "1,a\n2,b\n3,c", "eu_checked.csv": "1,a\n2,b\n3,d", "us.csv": "1,a\n2,x\n3,y"}
    assert codes(t, files, together=together) == {"us.csv": "likely_part"}
    assert values(t) == ["a", "b", "d"]


def numbered(ids, value):
    return "\n".join(f"{id_},{value}" for id_ in ids)


@pytest.mark.parametrize("together", [True, False])
def test_numbered_names_are_parts_if_they_come_together_and_share_no_id(table, together):
    t = table("mode: replace")
    files = {"orders_1.csv": numbered(range(5), "a"), "orders_2.csv": numbered(range(5, 10), "b")}
    assert codes(t, files, together=together) == {"orders_2.csv": "likely_part"}
    t.load("id,v / " + numbered(range(4, 9), "c"), "orders_3.csv")
    t.load("id,v / " + numbered(range(20, 25), "d"), "orders_4.csv", datetime(2025, 1, 2, tzinfo=UTC))
    assert values(t) == ["d"] * 5


def test_a_backlog_of_numbered_snapshots_takes_one_look_at_their_ids(table):
    t = table("mode: replace")
    assert codes(t, {f"stock_{n}.csv": numbered(range(5), n) for n in range(4)}, together=True) == {}
    assert (values(t), sum("row_text" in it for it in t.statements)) == ([3] * 5, 1)


@pytest.mark.parametrize(
    ("columns", "first", "second", "code"),
    [
        ("{}", "id,v / 1,a", "id,v,w / 1,a,x", None),
        ("{}", "id,v,w / 1,a,x", "id,v / 1,a", None),
        ("{source: {expr: $input._file}}", "id,v / 1,a", "id,v / 1,a", None),
        ("{v: {expr: UPPER($input.v)}}", "id,v / 1,a", "id,v / 1,b", "likely_part"),
    ],
)
def test_rows_are_compared_by_the_values_that_both_files_give(table, columns, first, second, code):
    t = table(f"mode: replace\ncolumns: {columns}")
    t.load(first, "eu.csv")
    assert t.send(second, "other.csv").code == code


def test_words_count_within_a_scope_and_not_between_scopes(table):
    t = table("mode: replace\nfiles: '{r}/*'\npath_columns: [r]\nscope: [r]")
    files = {"eu/nuts_1.csv": "1,a", "us/nuts_1.csv": "1,b", "eu/nuts_2.csv": "1,c", "eu/bolts.csv": "2,d"}
    assert codes(t, files, together=False) == {"eu/bolts.csv": "likely_part"}
    t.load("id,v / 2,e", "asia/bolts.csv")
    assert t.send("id,v / 2,f", "us/bolts.csv").code == "likely_part"


def test_a_unit_that_is_the_scope_is_no_other_part(table):
    t = table("mode: replace\nfiles: 'store_{store}_*'\npath_columns: [store]\nscope: [store]")
    files = {"store_1_mon.csv": "1,a", "store_2_mon.csv": "1,b", "store_1_tue.csv": "1,c"}
    assert (codes(t, files, together=True), values(t)) == ({}, ["b", "c"])


@pytest.mark.parametrize(
    "names",
    [
        ("export_1.csv", "Export-2.csv.gz"),
        ("vendor/001.csv", "vendor/002.csv"),
        ("stock_Jan.csv", "stock_february.xlsx", "stock_Sept.csv", "stock_März.csv", "stock_fe\u0301vr.csv"),
        ("stock.csv", "stock_final.csv", "stock_v2.csv", "stock - Copy.csv", "stock_miércoles_pm.csv"),
        ("x_20250301T090000Z.csv", "x_20250302T100000Z.csv"),
        ("dump_9f3a71c2.csv", "dump_ab123456.csv", "dump_k2J9xq1.csv"),
        ("3f2b8c1e-aaaa-4bbb-8ccc-0123456789ab/all.csv", "00000000-dead-4eef-9ace-ba9876543210/all.csv"),
    ],
)
def test_numbers_dates_ids_versions_and_formats_are_no_words(names):
    assert all(words_in(it) == words_in(names[0]) for it in names)


@pytest.mark.parametrize("together", [True, False])
def test_one_unit_does_not_replace_the_identities_of_another(table, together):
    t = table(IDENTITY)
    files = {"store_1.csv": "1,a", "store_2.csv": "2,b", "store_2_fixes.csv": "2,c", "store_2_b.csv": "1,d"}
    assert (codes(t, files, together=together), values(t)) == ({"store_2_b.csv": "likely_part"}, ["a", "c"])


def test_parts_that_share_no_identity_load(table):
    t = table(IN_FOLDERS + IDENTITY)
    assert codes(t, {"2025-03-01/part-0.csv": "1,a", "2025-03-01/part-1.csv": "2,b"}, together=False) == {}


@each_way("changes", "replace", "scd2", "versions", "identity", "clauses")
def test_an_older_day_that_comes_late_is_held(table, mode, together):
    t = table("files: '{day:%Y-%m-%d}.csv'\n" + MODES[mode])
    files = {"2025-01-01.csv": "1,a", "2025-01-03.csv": "1,c", "2025-01-02.csv": "1,b"}
    assert codes(t, files, together=together) == {"2025-01-02.csv": "out_of_order"}
    assert values(t) == ["c"]


@each_way("changes", "replace", "clauses")
def test_a_late_day_with_no_year_is_held_and_new_year_is_not(table, mode, together):
    t = table(MODES[mode] + "on_reject: continue")
    files = {"12-30.csv": "1,a", "01-02.csv": "1,c", "12-31.csv": "1,b"}
    assert (codes(t, files, together=together), values(t)) == ({"12-31.csv": "out_of_order"}, ["c"])
    t.load("id,v / 1,d", "11-15.csv", datetime(2025, 11, 15, tzinfo=UTC))
    assert values(t) == ["d"]


def test_a_late_day_that_is_forced_in_does_not_let_the_next_one_pass(table):
    t = table(MODES["clauses"])
    assert codes(t, {"2025-01-09.csv": "1,c", "2025-01-01.csv": "2,a"}, together=False)
    t.retry("2025-01-01.csv", force=True)
    assert t.send("id,v / 1,b", "2025-01-02.csv").code == "out_of_order"


@pytest.mark.parametrize(("setting", "winner"), [("as_of: '{day}'", "c"), ("as_of: none", "b")])
def test_either_answer_to_an_ignored_date_works(table, setting, winner):
    t = table("files: '{day}.csv'\nmode: replace")
    assert codes(t, {"2025-01-03.csv": "1,c", "2025-01-02.csv": "1,b"}, together=True)
    t.configure(f"files: '{{day}}.csv'\nmode: replace\n{setting}")
    t.retry("2025-01-02.csv") if winner == "b" else t.restate("d.t", Migrate())
    assert values(t) == [winner]
    t.load("id,v / 1,d", "2025-01-04.csv")
    assert values(t) == ["d"]


def test_a_newer_day_that_would_lose_by_its_upload_time_is_held(table):
    t = table(UPSERT)
    t.load("id,v / 1,a", "2025-01-01.csv")
    assert t.send("id,v / 1,b", "2025-01-02.csv", LONG_AGO).code == "out_of_order"


@pytest.mark.parametrize(
    ("settings", "late"),
    [
        ("mode: append", "1,b"),
        (UPSERT, "2,b"),
        (UPSERT + "order_by: [v]", "1,b"),
        ("mode: replace\nfiles: '{day}.csv'\npath_columns: [day]\nscope: [day]", "1,b"),
        ("mode: merge\nkey: id\nclauses: [{when: matched, then: update, set: {v: $target.v || 'b'}}]", "1,b"),
    ],
)
def test_a_late_day_that_overwrites_nothing_newer_loads(table, settings, late):
    assert codes(table(settings), {"2025-01-03.csv": "1,c", "2025-01-02.csv": late}, together=False) == {}


@pytest.mark.parametrize("mode", ["replace", "identity"])
def test_days_in_order_take_no_more_statements_than_undated_files(table, mode):
    counts = []
    for names in (["a.csv", "b.csv"], ["2025-01-01.csv", "2025-01-02.csv"]):
        t = table(MODES[mode])
        assert codes(t, dict.fromkeys(names, "1,a"), together=False) == {}
        t.load("id,v / 1,b", names[1].replace("b", "c").replace("02.", "03."))
        counts.append((len(t.statements), t.marks_were_read()))
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    ("mode", "as_of"), [("replace", "as_of: '{day}'"), ("scd2", "as_of: '{day}'"), ("clauses", "")]
)
def test_a_file_dated_far_ahead_is_held(table, mode, as_of):
    t = table(f"files: '{{day}}.csv'\n{MODES[mode]}on_reject: continue\n{as_of}")
    files = {"2025-01-01.csv": "1,a", "2052-01-02.csv": "1,slip", "2025-01-03.csv": "1,c"}
    assert codes(t, files, together=True) == {"2052-01-02.csv": "far_ahead"}
    assert values(t) == ["c"]
    t.retry("2052-01-02.csv", force=True)
    assert values(t) == ["slip"]


@pytest.mark.parametrize("mode", ["replace", "changes", "identity"])
def test_a_file_that_would_lose_to_a_date_some_weeks_ahead_is_held(table, mode):
    today, slip = (f"{datetime.now(UTC) + timedelta(days):%Y-%m-%d}.csv" for days in (0, 30))
    t = table(f"files: '{{day}}.csv'\nas_of: '{{day}}'\n{MODES[mode]}")
    assert codes(t, {slip: "1,slip", today: "1,a"}, together=False) == {today: "far_ahead"}
    t.undo("d.t", slip)
    t.retry(today)
    assert values(t) == ["a"]


@pytest.mark.parametrize(
    "settings",
    ["mode: append", "mode: replace\npath_columns: [day]\nscope: [day]", "mode: replace\nallow: [far_ahead]"],
)
def test_forecasts_load(table, settings):
    table(f"files: '{{day}}.csv'\nas_of: '{{day}}'\n{settings}").load("id,v / 1,a", "2052-01-01.csv")


@pytest.mark.parametrize(
    ("settings", "time"),
    [
        (UPSERT + "order_by: [at]", ""),
        (UPSERT + "order_by: [at]", " 10:00:00"),
        (UPSERT + "order_by: [at]", " 10:00:00Z"),
        (UPSERT + "order_by: [made]\ncolumns: {made: {type: DATE, expr: $input.at}}", ""),
        (SCD2 + "order_by: [at]", ""),
        (IDENTITY + "watermark: at", ""),
    ],
)
def test_a_row_dated_far_ahead_is_held_unless_it_is_left_out(table, settings, time):
    t = table(settings)
    t.drop("first.csv", f"id,v,at\n1,a,2025-06-01{time}\n")
    t.drop("slip.csv", f"id,v,at\n1,b,2025-06-02{time}\n2,slip,2052-06-02{time}\n")
    first, slip = t.run()
    assert (first.state, slip.code, "line 3" in slip.reason) == ("loaded", "far_ahead", True)
    t = table(f"{settings}\nwhere: $input.id = 1")
    t.load(f"id,v,at / 1,b,2025-06-02{time} / 2,slip,2052-06-02{time}")


def test_a_watermark_takes_an_identity_whole(table):
    t = table(IDENTITY + "watermark: n")
    t.load("id,v,n / 1,a,1 / 2,x,5")
    t.load("id,v,n / 1,a,1 / 1,b,6")
    assert t.all() == [(1, "a", 1), (1, "b", 6), (2, "x", 5)]


@pytest.mark.parametrize("row", ["3,new,2", "3,new,", "1,changed,3", "1,changed,", "1,a,1 / 1,more,1"])
def test_rows_that_a_watermark_would_drop_unseen(table, row):
    t = table(IDENTITY + "watermark: n")
    t.load("id,v,n / 1,a,1 / 2,x,5 / 4,undated,")
    assert t.load("id,v,n / 1,a,1 / 2,stale,4 / 4,undated,").notes == {"below_watermark": 3}
    assert t.send(f"id,v,n / {row} / 2,y,6", "late.csv").code == "below_watermark"
    t.configure(IDENTITY + "watermark: n\nallow: [below_watermark]")
    t.retry("late.csv")
    assert values(t) == ["a", "undated", "y"]


TENANTS = "files: '{tenant}/*.csv'\npath_columns: [tenant]\n"


@each_way(*MODES)
def test_tenants_that_collide_are_held_until_rows_may_move(table, mode, together):
    t = table(TENANTS + MODES[mode])
    files = {"acme/a.csv": "1,a", "acme/b.csv": "1,b", "zeta/a.csv": "1,z"}
    assert codes(t, files, together=together) == {"zeta/a.csv": "moved_rows"}
    assert values(t) == ["b"]
    t.configure(TENANTS + MODES[mode] + "allow: [moved_rows]")
    t.retry("zeta/a.csv")
    assert values(t) == ["z"]


def test_the_tenant_joins_the_key(table):
    t = table(TENANTS + UPSERT)
    assert codes(t, {"acme/a.csv": "1,a", "zeta/a.csv": "2,y", "zeta/b.csv": "1,z"}, together=True)
    t.configure(TENANTS + "mode: upsert\nkey: [tenant, id]")
    t.restate("d.t", Migrate())
    t.retry("d.t")
    assert values(t) == ["a", "y", "z"]


def test_a_key_that_one_tenant_deleted_is_free_in_the_same_batch(table):
    t = table(TENANTS + UPSERT + "delete_when: $input.v = 'gone'")
    assert codes(t, {"acme/a.csv": "1,a", "acme/b.csv": "1,gone", "zeta/a.csv": "1,z"}, together=True) == {}
    assert values(t) == ["z"]


@pytest.mark.parametrize("mode", ["replace", "changes"])
def test_a_date_in_the_path_is_no_tenant(table, mode):
    t = table("files: '{sent}/*.csv'\npath_columns: [sent]\n" + MODES[mode])
    assert codes(t, {"2025-01-01/a.csv": "1,a", "2025-01-02/a.csv": "1,b"}, together=False) == {}
    assert t.all("sent") == [(date(2025, 1, 2),)]


@pytest.mark.parametrize(
    ("name", "moment"),
    [
        ("a/stock20250304.csv", "2025-03-04T00:00"),
        ("2025-03-04T05:06:07Z.json", "2025-03-04T05:06"),
        ("year=2025/month=3/day=4/hour=05/a.csv", "2025-03-04T05:00"),
        ("2025-01-01_2025-03-04.csv", "2025-03-04T00:00"),
        ("sales 4 March 2025.xlsx", "2025-03-04T00:00"),
        ("03-25-2025.csv", "2025-03-25T00:00"),
        ("1741064760.csv", "2025-03-04T05:06"),
        ("2025-03.csv", "2025-03-01T00:00"),
        ("2025-03-04_1741064760.csv", "2025-03-04T05:06"),
        ("order_2025.csv", None),
        ("marketing_2025.csv", None),
        ("20451203-1111-4222-8333-444455556666.csv", None),
        ("fixed-2020-01-01/monday.csv", None),
    ],
)
def test_dates_in_names(name, moment):
    found = date_in(name, [parse_pattern("fixed-2020-01-01/*")])
    assert (found and f"{found.earliest:%Y-%m-%dT%H:%M}") == moment


@pytest.mark.parametrize(
    "names",
    [
        "01-03-2025 02-03-2025",
        "03-09-2025 03-15-2025",
        "25-03-2025 03-26-2025",
        "03-01 03-02 03-15 04-01",
        "28.02 01.03",
        "25-02-28 25-03-01 25-03-21",
        "28.02.25 01.03.25",
        "Dec-31 Jan-1 5jan",
        "november december january",
    ],
)
def test_each_date_is_before_the_next(names):
    for one, other in pairwise(date_in(f"stock_{it}.csv") for it in names.split()):
        assert (one.is_before(other), other.is_before(one)) == (True, False)


def test_a_format_with_no_year_settles_the_order_of_the_numbers():
    one, other = (date_in(it, [parse_pattern("{day:%m%d}.csv")]) for it in ("0302.csv", "0401.csv"))
    assert one.is_before(other)


def test_a_date_that_reads_two_ways_is_earlier_only_if_both_say_so():
    assert not date_in("03-01.csv").is_before(date_in("2025-03-02.csv"))
    assert not date_in("02-01-2025.csv").is_before(date_in("01-12-2025.csv"))
    assert not date_in("01-02-2025.csv").is_before(date_in("12-01-2025.csv"))


@pytest.mark.parametrize(
    "form",
    [
        "part-0000{}-ab.parquet",
        "x-00000000000{}.csv",
        "000{}_part_00",
        "00000{}_0",
        "data_0_{}_0.csv",
        "x_{}of3.csv",
    ],
)
def test_the_names_that_exporters_give_to_parts(form):
    one, two = (part_in("out/" + form.format(number)) for number in (1, 2))
    assert one[0] == two[0] and one[1] != two[1]
