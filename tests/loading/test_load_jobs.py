"""`read.engine: bigquery`, through the real client on the emulators."""

import gzip
import io
import json
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loader.app.loading import Loading
from loader.cli.check.cloud.mode_cases import CASES
from loader.loading.staging import load_jobs
from loader.model.values import TableRef
from loader.reading import limits
from tests.support.clock import FakeClock
from tests.support.packing import tarred, zipped
from tests.support.project import Project

pytestmark = pytest.mark.usefixtures("without_history")


@pytest.fixture
def make(tmp_path, emulators):
    def make(settings="mode: append", files="in/*", read=""):
        table = f"{emulators.new_dataset()}.items"
        config = f"tables:\n  {table}: {{files: '{files}', read: {{engine: bigquery, {read}}}, {settings}}}"
        shop = Project(tmp_path, config, emulators, clock=FakeClock())
        shop.table = table
        return shop

    return make


def test_csv_columns_match_by_name_and_merge(make, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 10)
    shop = make("mode: upsert, key: [id], path_columns: [day], exclude: [pin]", files="in/{day}/*")
    shop.drop("in/2025-01-01/a.csv", 'id,Unit Cost,pin,note\n1,1.50,1234,"a,b"\n2,2,1234,x\n')
    shop.drop("in/2025-01-02/b.csv.gz", gzip.compress(b"note;pin;unit_cost;ID\ny;1;3;2\n"))
    assert [(it.state, it.rows) for it in shop.run()] == [("loaded", 2), ("loaded", 1)]
    assert shop.rows(f"SELECT id, unit_cost, note, day FROM {shop.table} ORDER BY id") == [
        (1, Decimal("1.5"), "a,b", date(2025, 1, 1)),
        (2, Decimal(3), "y", date(2025, 1, 2)),
    ]


def test_labels_below_the_header_are_left_out_of_a_load_job(make):
    shop = make(read="skip_below_header: 1")
    shop.drop("in/a.csv", "part,mass\n,kg\na,1\n")
    assert [(it.state, it.rows) for it in shop.run()] == [("loaded", 1)]
    assert shop.rows(f"SELECT part, mass FROM {shop.table}") == [("a", 1)]


def test_json_keys_are_matched_as_written_and_times_as_spelled(make):
    case = CASES["append, by a load job, with keys as written and local times"]
    read, columns = case.settings["read"], case.settings["columns"] | {"late_one": "STRING"}
    spellings = ", ".join(f"{name}: '{it}'" for name, it in read.items() if name != "engine")
    shop = make(f"mode: append, new_columns: ignore, columns: {json.dumps(columns)}", read=spellings)
    shop.drop("in/a.json", case.files[1])
    [outcome] = shop.run()
    assert shop.rows(f"SELECT {case.columns} FROM {shop.table}") == case.rows
    assert "The first rows lack late_one" in outcome.remarks[0]


def test_json_lines_and_parquet_load(make):
    shop = make()
    shop.drop("in/a.jsonl", '{"id": 1, "o": {"tags": ["a", "b"]}}\n')
    parquet = io.BytesIO()
    pq.write_table(pa.table({"o": [{"tags": ["c"]}], "ID": [2]}), parquet)
    shop.drop("in/b.parquet", parquet.getvalue())
    assert [it.state for it in shop.run()] == ["loaded", "loaded"]
    rows = shop.rows(f"SELECT id, o.tags FROM {shop.table} ORDER BY id")
    assert rows == [(1, ["a", "b"]), (2, ["c"])]


@pytest.mark.parametrize(
    ("row", "cause"), [("007,1", "007"), ("1,0.1234567891", "0.1234567891"), (",1", "key")]
)
def test_a_value_past_the_sample_is_exact_or_refused(make, monkeypatch, row, cause):
    shop = make("mode: upsert, key: [id], columns: {amount: NUMERIC}")
    shop.drop("in/a.csv", f"id,amount\n5,1\n{row}\n")
    invocation = shop.invocation()
    sources = invocation.ports.sources
    monkeypatch.setattr(type(sources), "open", lambda self, file: io.BytesIO(b"id,amount\n5,1\n"))
    [outcome] = shop.run()
    assert outcome.state == "rejected"
    assert cause in outcome.reason
    assert shop.warehouse.table(TableRef.parse(shop.table)) is None


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("in/a*.csv", "id\n1\n", "'*'"),
        ("in/a.json", '[{"id": 1}]', "JSON Lines"),
        ("in/a.csv", "id;amount\n1;1.234,50\n", "read.decimal"),
        ("in/a.json", '{"o": {"@type": 1}}', "'@type'"),
        ("in/a.json", '{"o": {"a-b": 1}}\n{"o": {"a_b": 1}}', "both 'a-b' and 'a_b'"),
        ("in/big.csv", "id\n" + "1\n" * 100, "15 TB"),
    ],
)
def test_what_a_load_job_would_misread_is_refused(make, monkeypatch, name, content, cause):
    monkeypatch.setattr(load_jobs, "MAX_LOAD_BYTES", 100)
    shop = make()
    shop.drop(name, content)
    [outcome] = shop.run()
    assert (outcome.code, cause in outcome.reason) == ("load_job", True)


def test_a_folder_is_one_load_job_unless_its_headers_differ(make):
    shop = make("mode: append, wait_for: _SUCCESS", files="in/*/part-*")
    for folder, second in [("same", "a,b\n3,4\n"), ("swapped", "b,a\n4,3\n")]:
        shop.drop(f"in/{folder}/part-0", "a,b\n1,2\n")
        shop.drop(f"in/{folder}/part-1", second)
        shop.drop(f"in/{folder}/_SUCCESS", "")
    assert [(it.state, it.rows) for it in shop.run()] == [("loaded", 2), ("rejected", 0)]
    assert shop.rows(f"SELECT a, b FROM {shop.table} ORDER BY a") == [(1, 2), (3, 4)]


def test_a_bad_row_does_not_make_the_loader_read_the_rest_of_a_folder_whole(make, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1000)
    shop = make("mode: append, wait_for: _SUCCESS, columns: {a: INT64}", files="in/part-*")
    for name, text in (("part-0", "a,b\n1,1\nx,2\n"), ("part-1", "a,b\n1,1\n" + "1,2\n" * 20_000 + "y,3\n")):
        shop.drop(f"in/{name}", text)
    shop.drop("in/_SUCCESS", "")
    assert [(it.state, it.bad_rows) for it in shop.run()] == [("rejected", 1)]


@pytest.mark.parametrize(("overwritten", "state"), [(False, "loaded"), (True, "rejected")])
def test_a_long_load_is_followed_across_invocations(make, monkeypatch, overwritten, state):
    shop = make()
    shop.drop("in/a.csv", "id\n1\n")
    invocation, table = shop.invocation(), TableRef.parse(shop.table)
    list(invocation.recorder.record_new(invocation.landing.wanted_files(shop.bucket)))
    warehouse = type(shop.warehouse)
    real_job = warehouse.job
    with monkeypatch.context() as slow:
        slow.setattr(warehouse, "job", lambda self, job_id: replace(real_job(self, job_id), done=False))
        assert Loading(shop.invocation(timedelta(seconds=40))).drain(table).stop.state == "waiting"
    load = shop.head(table).batch.phase.load_job
    if overwritten:
        shop.drop("in/a.csv", "id\n2\n")
    [outcome] = shop.drain()
    assert outcome.state == state
    assert overwritten or outcome.receipt.job_ids[0] == load


def test_embedded_the_loader_reads_a_file_of_any_size(project, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 5)
    shop = project("mode: append")
    shop.drop("items/a.csv", "id\n1\n2\n")
    assert '`read.engine` to "bigquery"' in shop.run()[0].reason
    shop = project("mode: append, read: {engine: bigquery}")
    shop.retry("items/a.csv")
    assert shop.rows("SELECT id FROM shop.items ORDER BY id") == [(1,), (2,)]


def test_what_only_the_loader_reads_rightly_is_refused(make):
    shop = make(read="nulls: [NA]")
    julian = io.BytesIO()
    dates = pa.table(
        {"day": pa.array([-354280], pa.date32())}, metadata={"org.apache.spark.legacyDateTime": ""}
    )
    pq.write_table(dates, julian)
    shop.drop("in/a.parquet", julian.getvalue())
    shop.drop("in/b.tgz", tarred(("a.csv", "id\n1\n"), compression="gz"))
    shop.drop("in/c.zip", zipped(("a.csv", "id\n1\n"), ("b.csv", "id\n2\n")))
    shop.drop("in/d.json", '{"v": "NA"}\n')
    outcomes = shop.run()
    assert [it.code for it in outcomes] == ["load_job"] * 4
    assert "read.nulls" in outcomes[3].reason
    assert "Julian" in outcomes[0].reason and "archive" in outcomes[1].reason
