"""What a batch reads: statements, partitions and marks."""

import re
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest

from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.model.values import Field, Partitioning
from loader.planning.modes import key_ranges, marks
from loader.planning.modes.partitions import MAX_RANGES, partition_filter
from loader.replay.requests import Migrate
from tests.support.clock import FakeClock
from tests.support.project import Project

pytestmark = pytest.mark.analyzed(always=False)

UPSERT = "mode: upsert\nkey: [id]\n"
ONLY_MARKS = "keep_for: 0s\n"
BY_DAY = "partition_by: {column: day, require_filter: true}\n"
ANY_DAY = "day IS NULL OR day IS NOT NULL"
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def days_named(t):
    [write] = (sql for sql in t.statements if sql.startswith("MERGE INTO `d`.`t`"))
    return re.findall(r"DATE '2025-(.*?)'", write)


@pytest.mark.parametrize("order_by", ["", "order_by: [ts]"])
def test_a_plain_upsert_is_three_statements_and_reads_marks_only_when_late(table, order_by):
    t = table(UPSERT + ONLY_MARKS + order_by)
    t.load("id,v,ts / 1,a,5")
    outcome = t.load("id,v,ts / 1,b,5 / 1,c,5")
    assert (len(t.statements), t.marks_were_read(), outcome.notes) == (3, False, {"duplicates": 1})
    assert t.load("id,v,ts / 1,late,5 / 2,new,5", created=LONG_AGO).notes == {"superseded": 1}
    assert (len(t.statements), t.marks_were_read()) == (3, True)
    assert t.all("v") == [("c",), ("new",)]


@pytest.mark.parametrize("mode", ["upsert", "scd2"])
def test_changes_above_all_before_them_read_no_marks(table, mode):
    t = table(f"mode: {mode}\nkey: [id]\norder_by: [day]\ndelete_when: $input.v = 'gone'")
    t.load("id,v,day / 1,a,2025-01-01 / 2,gone,2025-01-05")
    t.load("id,v,day / 1,b,2025-01-06")
    assert not t.marks_were_read()
    t.load("id,v,day / 2,late,2025-01-04")
    assert t.marks_were_read()


@pytest.mark.parametrize(("settings", "count"), [(UPSERT, 3), ("mode: append", 1)])
def test_many_deliveries_share_one_statement(table, settings, count):
    t = table(ONLY_MARKS + settings)
    for number in range(1000):
        t.drop(f"{number:04}.csv", f"id,v\n{number % 50},{number}\n")
    assert len({outcome.batch for outcome in t.run()}) == 1
    assert len(t.statements) == count
    assert len("".join(t.statements)) < 4000
    assert t.all("v")[-50:] == [(number,) for number in range(950, 1000)]


def test_a_row_that_changes_partition_is_moved(table):
    t = table(UPSERT + BY_DAY)
    t.load("id,day / 1,2025-01-01 / 2,2025-02-01 / 3,")
    t.load("id,day / 1,2025-03-01 / 3,2025-03-02")
    assert t.all(where=ANY_DAY) == [(1, date(2025, 3, 1)), (2, date(2025, 2, 1)), (3, date(2025, 3, 2))]
    assert days_named(t) == ["01-01", "01-02", "03-01", "03-03"]
    assert len(t.statements) == 3


def test_pruning_late_files_and_settling_through_the_bigquery_client(tmp_path, emulators, monkeypatch):
    monkeypatch.setattr(marks, "SETTLE_AFTER_BATCHES", 3)
    monkeypatch.setattr(key_ranges, "WORTHWHILE_BYTES", 0)
    settings = 'files: "{on}.csv", as_of: "{on}", mode: upsert, key: [id], partition_by: day'
    with closing(Project(tmp_path, f"tables: {{moving.items: {{{settings}}}}}", emulators)) as project:
        for name, rows in [
            ("02", "1,2025-01-01\n2,"),
            ("03", "1,2025-03-01\n2,2025-03-02"),
            ("01", "1,\n3,"),
        ]:
            project.drop(f"2025-06-{name}.csv", f"id,day\n{rows}\n")
            assert [outcome.state for outcome in project.run()] == ["loaded"], project.stops
        moved = [(1, date(2025, 3, 1)), (2, date(2025, 3, 2)), (3, None)]
        assert project.rows("SELECT id, day FROM moving.items ORDER BY id") == moved


@pytest.mark.parametrize(
    "settings", [UPSERT + "keys_stay_in_partition: true", "mode: upsert\nkey: [id, day]"]
)
def test_keys_that_stay_need_no_look_at_the_target(table, settings):
    t = table(BY_DAY + settings)
    t.load("id,day,v / 1,2025-01-01,a / 2,2025-02-01,b")
    t.load("id,day,v / 2,2025-02-01,c")
    assert [sql.split()[0] for sql in t.statements if "`d`.`t`" in sql] == ["MERGE"]
    assert days_named(t) == ["02-01", "02-02"]
    assert t.all("v", ANY_DAY) == [("a",), ("c",)]


def test_a_delete_that_holds_only_its_key_finds_its_partition(table):
    t = table(UPSERT + BY_DAY + "keys_stay_in_partition: true\ndelete_when: $input.v = 'gone'")
    t.load("id,day,v / 1,2025-01-01,a / 2,2025-02-01,b")
    t.load("id,day,v / 1,,gone")
    assert t.all("id", ANY_DAY) == [(2,)]


@pytest.mark.parametrize(
    "settings",
    [
        "mode: replace",
        UPSERT,
        UPSERT + "snapshot: true",
        "mode: scd2\nkey: [id]",
        "mode: delete_insert\nidentity: [id]",
        "mode: delete_insert\nwatermark: id",
    ],
)
def test_a_table_partitioned_by_ingestion_time_that_demands_a_filter(table, settings):
    t = table("partition_by: {unit: day, require_filter: true}\n" + settings)
    t.load("id,v / 1,a")
    t.load("id,v / 1,a")
    assert t.all("id, v", "_PARTITIONTIME IS NULL OR _PARTITIONTIME IS NOT NULL") == [(1, "a")]


def test_marks_settle_at_one_per_key(table, monkeypatch):
    monkeypatch.setattr(marks, "SETTLE_AFTER_BATCHES", 3)
    t = table(UPSERT + ONLY_MARKS)
    counts = []
    for number in range(2 * marks.SETTLE_AFTER_BATCHES):
        assert t.load(f"id,v / 1,{number} / 2,{number} / 2,{number}").notes == {"duplicates": 1}
        assert len(t.statements) == 3
        counts += t.rows(f"SELECT COUNT(*) FROM {t.marks}")[0]
    assert counts == [2, 4, 2, 4, 6, 2]
    t.load("id,v / 1,99", created=LONG_AGO)
    assert t.all() == [(1, 5), (2, 5)]


def test_marks_that_have_not_doubled_are_left_unread(table, monkeypatch):
    monkeypatch.setattr(marks, "SETTLE_AFTER_BATCHES", 2)
    t = table(UPSERT + ONLY_MARKS)
    t.load("id / 1 / 2 / 3 / 4")
    read = []
    for _ in range(6):
        t.load("id / 1")
        read.append(t.marks_were_read())
    assert read == [True, False, False, False, False, True]


def test_marks_are_recalled_when_a_change_of_config_loses_their_summary(table):
    t = table(UPSERT + "order_by: [ts]")
    t.load("id,v,ts / 1,a,5")
    t.configure(UPSERT + "order_by: [ts]\ndelete_when: $input.v = 'gone'")
    t.restate("d.t", Migrate(from_now=True))
    t.load("id,v,ts / 1,gone,5", created=LONG_AGO)
    assert t.all("v") == [("a",)]


@pytest.mark.parametrize(
    ("field", "partitioning", "labels", "expected"),
    [
        ("DATE", Partitioning("p"), [], "(p IS NULL)"),
        ("DATE", Partitioning("p"), ["9999-12-31"], "((p >= DATE '9999-12-31'))"),
        (
            "DATE",
            Partitioning("p", "MONTH"),
            ["2024-12", "2025-01"],
            "((p >= DATE '2024-12-01' AND p < DATE '2025-02-01'))",
        ),
        (
            "TIMESTAMP",
            Partitioning("p", "YEAR"),
            ["null", "0001"],
            "(p IS NULL OR (p >= TIMESTAMP '0001-01-01 00:00:00+00:00' "
            "AND p < TIMESTAMP '0002-01-01 00:00:00+00:00'))",
        ),
        ("INT64", Partitioning("p", None, (0, 25, 10)), ["-1", "2"], "((p < 0) OR (p >= 20))"),
    ],
)
def test_partition_bounds(field, partitioning, labels, expected):
    assert (
        partition_filter(Field("p", field), partitioning, labels).replace("_loader_target.`p`", "p")
        == expected
    )


def test_scattered_partitions_give_a_short_filter_that_covers_them_all():
    days = [str(date(2000, 1, 1) + timedelta(days=3 * number + number % 2)) for number in range(3000)]
    text = partition_filter(Field("p", "DATE"), Partitioning("p"), days)
    ranges = re.findall(r">= DATE '(.*?)' AND .*?< DATE '(.*?)'", text)
    assert len(ranges) == MAX_RANGES
    assert all(any(low <= day < high for low, high in ranges) for day in days)


@pytest.mark.parametrize(
    ("settings", "gib", "files_kept"),
    [
        ("", (1, 1, 1), (2, 2, 2)),
        ("", (20, 39, 40), (2, 3, 2)),
        (", snapshot: true", (20, 21, 22), (2, 2, 2)),
    ],
    ids=["small", "large", "large, but read by each snapshot"],
)
def test_a_large_ledger_is_pruned_only_once_it_has_doubled(tmp_path, monkeypatch, settings, gib, files_kept):
    config = f"tables: {{d.t: {{files: '*.csv', mode: upsert, key: [id], keep_for: 1d{settings}}}}}"
    describe, kept = DuckWarehouse.table, []

    def of_size(warehouse, ref):
        info = describe(warehouse, ref)
        return replace(info, stored_bytes=size * 2**30) if info and "ledger" in ref.dataset else info

    monkeypatch.setattr(DuckWarehouse, "table", of_size)
    with closing(Project(tmp_path, config, clock=FakeClock())) as project:
        for day, size in enumerate((0, *gib)):  # noqa: B007
            project.drop(f"{day}.csv", f"id,v\n1,{day}\n")
            project.run()
            kept += project.rows(
                f"SELECT COUNT(DISTINCT name) FROM {project.head('d.t').memory.ledger.table}"
            )[0]
            project.clock.advance(timedelta(days=2))
    assert tuple(kept[1:]) == files_kept


def test_pruning_tells_files_of_one_date_apart_by_their_upload(tmp_path):
    settings = "files: '{day}_*.csv', as_of: '{day}', mode: upsert, key: [id], keep_for: 1d"
    with closing(Project(tmp_path, f"tables: {{d.t: {{{settings}}}}}", clock=FakeClock())) as project:
        for name, id_, days in (("01_1", 1, 0), ("01_2", 1, 2), ("02_1", 2, 0)):
            project.drop(f"2025-01-{name}.csv", f"id,v\n{id_},x{name}\n")
            assert [it.state for it in project.run()] == ["loaded"]
            project.clock.advance(timedelta(days=days))
        ledger = project.head("d.t").memory.ledger.table
        assert project.rows(f"SELECT value_v FROM {ledger} ORDER BY 1") == [("x01_2",), ("x02_1",)]
