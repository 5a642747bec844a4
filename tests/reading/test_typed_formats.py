"""Parquet, ORC, Avro and xlsx."""

import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal as D

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loader.model.values import Field
from loader.reading.staged_parquet import parquet_writer
from tests.support.reading import read, refusal, workbook, written

MOMENT = datetime(2025, 2, 3, 4, 5, 6, 123456, tzinfo=UTC)
NANOS = 1738555506_123456789
ID = uuid.UUID(int=7)


def parquet(array, **options):
    return written(lambda out: pq.write_table(pa.table({"v": array}), out, **options))


def avro(kind, *values, **options):
    schema = {"type": "record", "name": "row", "fields": [{"name": "v", "type": kind}]}
    return written(lambda out: fastavro.writer(out, schema, [{"v": value} for value in values], **options))


@pytest.mark.parametrize(
    ("array", "kind", "expected"),
    [
        (pa.array([NANOS], pa.timestamp("ns", "Asia/Tokyo")), "TIMESTAMP", MOMENT),
        (pa.array([NANOS], pa.timestamp("ns")), "DATETIME", "2025-02-03 04:05:06.123456"),
        (pa.array([-1], pa.timestamp("ns")), "DATETIME", "1969-12-31 23:59:59.999999"),
        (pa.array([1999], pa.time64("ns")), "TIME", "00:00:00.000001"),
        (pa.array([timedelta(hours=-25)]), "INTERVAL", "0-0 0 -25:0:0.000000"),
        (pa.array([2**64 - 1], pa.uint64()), "NUMERIC", 2**64 - 1),
        (pa.array([D("1e-18")], pa.decimal128(38, 18)), "BIGNUMERIC", D("1e-18")),
        (pa.array(["007"], pa.large_string()).dictionary_encode(), "STRING", "007"),
        (pa.array(["2025-01-01"]), "STRING", "2025-01-01"),
        (pa.array([ID.bytes], pa.uuid()), "STRING", str(ID)),
        (pa.array(['{"a": 1.10}'], pa.json_()), "JSON", '{"a":1.10}'),
        (pa.array([[1, 2]], pa.list_(pa.int8(), 2)), "ARRAY<INT64>", [1, 2]),
        (pa.array([[{"a b": time(1)}]]), "ARRAY<STRUCT<a_b TIME>>", [{"a_b": "01:00:00.000000"}]),
        (
            pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64())),
            "ARRAY<STRUCT<key STRING, value INT64>>",
            [{"key": "k", "value": 1}],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_parquet_types(array, kind, expected):
    result = read(parquet(array))
    assert (result.types["v"], result.column("v")) == (kind, [expected])


def test_int96_keeps_far_dates():
    far = datetime(9999, 12, 31, tzinfo=UTC)
    data = parquet(pa.array([{"at": [far]}]), use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(data).column("v") == [{"at": [far]}]


@pytest.mark.parametrize(
    ("array", "kind", "expected"),
    [
        (pa.array([3.0, 0.1]), "INT64", [3]),
        (pa.array([0.1, 0.1 + 0.2, float("nan")]), "NUMERIC", [D("0.1")]),
        (pa.array([5, 2**53 + 1]), "FLOAT64", [5.0]),
        (pa.array([D("1.5"), D("1e-18")], pa.decimal128(38, 18)), "NUMERIC", [D("1.5")]),
        (pa.array([D("1.5"), D("1234.5")]), Field("v", "NUMERIC", precision=3, scale=1), [D("1.5")]),
        (pa.array([1, 2]), "BOOL", [True]),
        (pa.array(["2025-01-31", "x"]), "DATE", [date(2025, 1, 31)]),
        (pa.array([0, 3_000_000], pa.date32()), "DATE", [date(1970, 1, 1)]),
        (pa.array([0, 2**62], pa.timestamp("ms")), "TIMESTAMP", [datetime(1970, 1, 1, tzinfo=UTC)]),
        (pa.array([0, 1], pa.timestamp("ms")), "DATE", [date(1970, 1, 1)]),
        (pa.array([b"text", b"\xff"]), "STRING", ["text"]),
        (pa.array([[1], [None]]), Field("v", "INT64", "REPEATED"), [[1]]),
    ],
)
def test_a_typed_value_takes_its_columns_type_exactly_or_is_bad(array, kind, expected):
    result = read(parquet(array), {"v": kind}, max_bad_rows=None)
    assert result.column("v") == expected
    assert [bad.line for bad in result.bad] == list(range(2, len(array) + 1))


def test_staged_parquet_has_only_what_bigquery_reads_rightly():
    fields = [
        Field("at", "TIMESTAMP", "REQUIRED"),
        Field("local", "DATETIME"),
        Field("doc", "JSON"),
        Field("list", "INT64", "REPEATED"),
    ]
    schema = pq.ParquetFile(pa.BufferReader(written(lambda out: parquet_writer(out, fields).close()))).schema
    at, local, doc, items = (schema.column(index) for index in range(4))
    assert "isAdjustedToUTC=true, timeUnit=microseconds" in str(at.logical_type)
    assert at.max_definition_level == 1
    assert str(local.logical_type) == str(doc.logical_type) == "String"
    assert items.path == "list.list.element"


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def record(name, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": key, "type": kind} for key, kind in fields.items()],
    }


@pytest.mark.parametrize(
    ("schema", "value", "kind", "expected"),
    [
        (logical("int", "date"), 19723, "DATE", date(2024, 1, 1)),
        (["null", logical("long", "timestamp-nanos")], NANOS, "TIMESTAMP", MOMENT),
        (logical("long", "local-timestamp-millis"), 1000, "DATETIME", "1970-01-01 00:00:01"),
        (logical("bytes", "decimal", precision=9, scale=2), D("-1.25"), "NUMERIC", D("-1.25")),
        ({"type": "enum", "name": "e", "symbols": ["A"]}, "A", "STRING", "A"),
        (["string", "long"], "5", "JSON", '"5"'),
        (
            {"type": "map", "values": "long"},
            {"k": 1},
            "ARRAY<STRUCT<key STRING, value INT64>>",
            [{"key": "k", "value": 1}],
        ),
        (record("node", to=["null", "node"]), {"to": {"to": None}}, "STRUCT<to JSON>", {"to": '{"to":null}'}),
        (["string", logical("bytes", "decimal", precision=9, scale=2)], D("19.99"), "JSON", '"19.99"'),
        (
            record("node", day=logical("int", "date"), to=["null", "node"]),
            {"day": 0, "to": {"day": 1, "to": None}},
            "STRUCT<day DATE, to JSON>",
            {"day": date(1970, 1, 1), "to": '{"day":"1970-01-02","to":null}'},
        ),
        (
            record("datetime", date=logical("int", "date"), time=logical("long", "time-micros")),
            {"date": 1, "time": 1_000_000},
            "DATETIME",
            "1970-01-02 00:00:01",
        ),
    ],
)
def test_avro_types(schema, value, kind, expected):
    result = read(avro(schema, value))
    assert (result.types["v"], result.column("v")) == (kind, [expected])


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "xz"])
def test_an_avro_date_beyond_the_range_is_one_bad_row(codec):
    result = read(avro(logical("int", "date"), 0, 3_000_000, codec=codec), max_bad_rows=1)
    assert (result.lines, result.bad[0].line) == ([1], 2)


def test_a_sheet_as_people_keep_it():
    rows = [
        ["Stock"],
        [],
        [None, "Code", "Price", "Since", "Sold"],
        [None, "007", 19.99 * 3, date(2025, 1, 31), True],
        [],
        [None, 12, "1,5", date(2025, 2, 1), False],
    ]
    result = read(workbook({"Empty": [], "Notes": [["Read me"]], "Stock": rows}))
    assert result.rows == [
        ("007", D("59.97"), date(2025, 1, 31), True),
        ("12", D("1.5"), date(2025, 2, 1), False),
    ]
    assert (result.names, result.lines) == (["Code", "Price", "Since", "Sold"], [4, 6])


def test_which_sheet():
    data = workbook({"A": [["x", "y"], [1, 2]], "B": [["id", "v"], [3, 4], ["Total", 4]]})
    assert "read.sheet" in str(refusal(data))
    assert read(data, sheet="a").rows == [(1, 2)]
    assert read(data, {"id": "INT64"}, skip_footer=1).rows == [(3, 4)]
    assert "read.skip_footer" in str(refusal(data, sheet="B"))
    assert "'A', 'B'" in str(refusal(data, sheet="C"))


def test_error_values_and_shown_zeros_are_not_lost():
    def finish(book, sheet):
        sheet.write(1, 0, 501, book.add_format({"num_format": "00000"}))
        sheet.write_formula(2, 1, "=1/0", None, "#DIV/0!")

    result = read(workbook({"A": [["zip", "n"], [None, 1], [90210]]}, finish), {"n": "INT64"}, max_bad_rows=1)
    assert result.rows == [(1, "00501")]
    assert (result.bad[0].line, result.bad[0].value) == (3, "#DIV/0!")


@pytest.mark.parametrize(
    ("finish", "code"),
    [
        (lambda book, sheet: sheet.write(1_000_000, 16_000, 1), "file_too_large"),
        (lambda book, sheet: sheet.write_formula(1, 1, "=A2", None, ""), "corrupt_file"),
    ],
)
def test_a_sheet_is_refused_rather_than_misread(finish, code):
    assert refusal(workbook({"A": [["id", "v"], [1, 2]]}, finish)).code == code


def test_a_value_right_of_the_header_is_a_column_unless_the_config_names_them_all():
    sheet = workbook({"A": [["id", "v"], [1, 2, None, "stray"]]})
    assert read(sheet).column("column_4") == ["stray"]
    assert refusal(sheet, names=("id", "v")).code == "bad_rows"
