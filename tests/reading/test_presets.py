"""Files in the shapes that producers write, through the whole loader where order matters."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal as D
from pathlib import Path
from random import Random

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loader.model.errors import Held, Rejected
from loader.model.values import Field
from tests.support.project import Project
from tests.support.reading import read, refusal, written

EXAMPLES = Path(__file__).parents[2] / "examples" / "presets"
PRODUCTS = [(1, 'Nail, 6"', None, True), (2, "Hinge", "", False), (3, "Clamp", "C:\\parts", True)]
ANSWERS = {
    "dms": (
        "id, plan, since FROM shop.customers",
        [(1, "team", date(2024, 3, 1)), (3, "team", None), (4, "basic", date(2025, 1, 6))],
    ),
    "datastream": ("id, plan FROM shop.customers", [(1, "basic"), (3, "team")]),
    "debezium": (
        "id, day, total, note FROM shop.orders",
        [(1, date(2025, 1, 1), D("24.99"), "Leave at the gate"), (3, date(2025, 1, 6), D("-7.5"), "Refund")],
    ),
    **dict.fromkeys(("postgres", "mysql", "bcp"), ("id, name, note, in_stock FROM shop.products", PRODUCTS)),
}


@pytest.fixture
def load(tmp_path):
    """Loads the files one at a time, and returns the query's rows."""

    def run(config, files, query):
        project = Project(tmp_path, config)
        try:
            for name, content in files:
                project.drop(name, content)
                assert [outcome.reason for outcome in project.run() if outcome.state != "loaded"] == []
            return project.rows(query)
        finally:
            project.close()

    return run


@pytest.mark.parametrize(
    ("preset", "backwards"), [*((name, False) for name in ANSWERS), ("dms", True), ("datastream", True)]
)
def test_example(load, preset, backwards):
    landing = EXAMPLES / preset / "landing"
    paths = sorted((path for path in landing.rglob("*") if path.is_file()), reverse=backwards)
    files = [(path.relative_to(landing).as_posix(), path.read_bytes()) for path in paths]
    query, expected = ANSWERS[preset]
    assert (
        load((landing.parent / "loader.yaml").read_text(), files, f"SELECT {query} ORDER BY id") == expected
    )


@pytest.mark.parametrize("backwards", [False, True])
def test_datastreams_own_files(load, public_data, backwards):
    paths = sorted((public_data / "datastream").glob("*.avro"), reverse=backwards)
    config = "tables: {d.users: {files: '*.avro', mode: upsert, key: [id], read: {preset: datastream}}}"
    rows = load(
        config,
        [(path.name, path.read_bytes()) for path in paths],
        "SELECT id, age, plan FROM d.users ORDER BY id",
    )
    assert rows == [(1, 30, "A"), (3, 50, "Z"), (4, 38, "D")]


@pytest.mark.parametrize(
    ("preset", "content", "rows"),
    [
        ("postgres", '1,"a\tb",t\n2,,f\n3,"",\n', [(1, "a\tb", True), (2, None, False), (3, "", None)]),
        ("postgres", '1,"a,b",t\n2,,f\n', [(1, "a,b", True), (2, None, False)]),
        ("postgres", "1|a,b|t\n", [(1, "a,b", True)]),
        ("postgres", "1,a\tb,t\n", [(1, "a\tb", True)]),
        ("mysql", "1\ta\\\tb\\\nc\rd\\0\t1\n2\tNULL\t\\N\n", [(1, "a\tb\nc\rd\0", 1), (2, "NULL", None)]),
        ("mysql", '1,"a\\"b",\\N\n2,"\\\\",0\n', [(1, 'a"b', None), (2, "\\", 0)]),
        (
            "mysql",
            '1,"N,"N\n2,"N",0\n3,"No, a""b"0",1\n',
            [(1, None, None), (2, "N", 0), (3, 'No, a"b\0', 1)],
        ),
        (
            "bcp",
            '1|"a|1\r\n2|\0|\r\n3||0\r\n'.encode("utf-16-le"),
            [(1, '"a', 1), (2, "", None), (3, None, 0)],
        ),
    ],
)
def test_database_dialects(preset, content, rows):
    assert read(content, preset=preset, names=("id", "v", "b")).rows == rows


def test_copy_as_text():
    content = "1\ta\\tb\\nc\\\\N\tt\n2\t\\N\tf\n\\.\n"
    rows = read(content, preset="postgres", names=("id", "v", "b"), quote="").rows
    assert rows == [(1, "a\tb\nc\\N", True), (2, None, False)]


AWKWARD = [
    *("C:\\temp", "\\\\host\\share", "ends\\", "\\N", "N", "NULL", "0", "", None, " ", "plain"),
    *('"', '"a"', '6" nail', 'a"\n2,"b', "a\nb", "a\n", "\n", "a\n\n2,5", "a\r\nb", "a,b", "a|b", "a\tb"),
]


def copy_text(value, mark):
    escapes = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", mark: "\\" + mark, "\t": "\\t"}
    return "\\N" if value is None else "".join(escapes.get(it, it) for it in value)


def copy_csv(value, mark):
    needs_quotes = value is not None and (not value or set(value) & set(mark + '"\r\n'))
    return '"' + value.replace('"', '""') + '"' if needs_quotes else value or ""


def outfile(quote, escape):
    def spelled(value, mark):
        if value is None:
            return escape + "N"
        return quote + "".join(escape * (it in (escape, quote or mark, "\n")) + it for it in value) + quote

    return spelled


WRITERS = {
    "COPY as text": ("postgres", copy_text, {"quote": ""}),
    "COPY as CSV": ("postgres", copy_csv, {"quote": '"'}),
    "OUTFILE": ("mysql", outfile("", "\\"), {"quote": ""}),
    "OUTFILE with quotes": ("mysql", outfile('"', "\\"), {"quote": '"', "escape": "\\"}),
    "Cloud SQL": ("mysql", outfile('"', '"'), {"escape": '"'}),
}


def dump(writer, values, mark, names=("id", "v")):
    rows = [[WRITERS[writer][1](value, mark) if name == "v" else "1" for name in names] for value in values]
    return "".join(mark.join(row) + "\n" for row in rows)


@pytest.mark.parametrize("names", [("id", "v"), ("v", "id"), ("v",)])
@pytest.mark.parametrize("mark", ",|\t")
@pytest.mark.parametrize("writer", WRITERS)
def test_a_dump_of_awkward_values_is_read_exactly(writer, mark, names):
    preset, _, settings = WRITERS[writer]
    content = dump(writer, AWKWARD, mark, names)
    for told in ({}, settings):
        assert read(content, preset=preset, names=names, delimiter=mark, **told).column("v") == AWKWARD


@pytest.mark.parametrize(
    ("writer", "mark", "names", "values"),
    [
        ("OUTFILE with quotes", ",", ("id", "v"), ["C:\\temp"]),
        ("COPY as CSV", ",", ("v",), ["a", None, "b"]),
        ("COPY as CSV", "\t", ("id", "v"), ["C:\\temp", None]),
        ("COPY as text", "|", ("id", "v"), ["C:\\temp", ""]),
        ("COPY as text", "\t", ("id", "v"), ['"a"']),
        ("COPY as text", ",", ("id", "v"), ["C:\\temp", ""]),
        ("COPY as text", ",", ("id", "v"), ['"Ann"', ""]),
        ("COPY as CSV", "\t", ("v",), ["a", "\\N"]),
        ("OUTFILE", ",", ("id", "v"), ['"a"']),
        ("OUTFILE", ",", ("id", "v"), ["a", "NULL"]),
        ("OUTFILE with quotes", "\t", ("id", "v"), ["a", None]),
    ],
)
def test_a_dump_that_leaves_its_dialect_open_names_the_settings(writer, mark, names, values):
    preset, _, settings = WRITERS[writer]
    content = dump(writer, values, mark, names)
    remedies = refusal(content, preset=preset, names=names).faults[0].remedies
    assert {f"read.{name}": it for name, it in settings.items()} in [it.settings for it in remedies]
    assert read(content, preset=preset, names=names, **settings).column("v") == values


@pytest.mark.parametrize(
    ("writer", "mark", "values"),
    [
        ("COPY as text", "\t", ["C:\\temp", None, ""]),
        ("COPY as CSV", ",", ["a", None]),
        ("Cloud SQL", ",", ["a", "b"]),
    ],
)
def test_a_database_s_usual_dump_needs_no_setting(writer, mark, values):
    preset, _, settings = WRITERS[writer]
    options = {"content": dump(writer, values, mark), "preset": preset, "names": ("id", "v")}
    result = read(**options)
    assert (result.column("v"), "usual dump" in result.report.notes[0]) == (values, True)
    assert read(**options, **settings).report.notes == ()


@pytest.mark.parametrize("writer", WRITERS)
def test_a_dump_may_show_its_dialect_late_and_break_a_value_between_blocks(small_blocks, writer):
    values = ["plain"] * 300 + ["C:\\temp", "a\nb\nc"] * 200 + AWKWARD
    assert read(dump(writer, values, ","), preset=WRITERS[writer][0], names=("id", "v")).column("v") == values


@pytest.mark.parametrize("writer", WRITERS)
def test_a_short_dump_is_exact_or_names_a_setting(writer):
    random = Random(1)
    for _ in range(40):
        values, names = random.sample(AWKWARD, 2), random.choice([("id", "v"), ("v", "id"), ("v",)])
        content = dump(writer, values, mark := random.choice(",|\t"), names)
        try:
            result = read(content, {"v": "STRING"}, preset=WRITERS[writer][0], names=names)
            if result.column("v") != values:  # No byte tells it from PostgreSQL's default for other values.
                usual = {"\t": "COPY as text", ",": "COPY as CSV"}[mark]
                assert dump(usual, result.column("v"), mark, names) == content
                assert "usual dump" in result.report.notes[0]
        except Rejected as error:
            assert any(f"`read.{name}`" in str(error) for name in ("quote", "escape", "delimiter"))


@pytest.mark.parametrize(
    ("content", "values"), [("1\t\\N\n\\N\ta\n", [None, "a"]), ('1,"a"\n,\n', ["a", None])]
)
def test_a_null_in_a_column_of_numbers_shows_the_dialect(content, values):
    assert read(content, {"id": "INT64"}, preset="postgres", names=("id", "v")).column("v") == values


@pytest.mark.parametrize("values", [("a\nb", "Nancy"), ("a\n", "NULL"), ("a\n", "02134"), ("a\n", None)])
def test_cloud_sql_s_line_ends_in_a_value_before_any_other(values):
    content = ",".join(WRITERS["Cloud SQL"][1](it, ",") for it in values) + "\n"
    assert read(content * 2, preset="mysql", names=("a", "b"), escape='"').rows == [values] * 2


def test_a_dump_s_header_gives_its_width_and_its_delimiter():
    options = {"preset": "postgres", "header": True, "positions": ("v",)}
    assert read('id,v\n1,"a,b|c"\n2,\n', **options).rows == [(1, "a,b|c"), (2, None)]
    assert read("v\na,b\n\\N\n", quote="", **options).rows == [("a,b",), (None,)]


def test_mysql_s_bytes_are_raw():
    options = {"columns": {"v": "BYTES"}, "preset": "mysql", "names": ("id", "v")}
    content = "1\tabcd\n2\t é\\0\n3\t\n4\t\\N\n"
    assert read(content, **options).column("v") == [b"abcd", " é\0".encode(), b"", None]
    assert "latin-1" in str(refusal(b"1\tcaf\xe9\n", **options))
    assert read(b"1\t\x81\xff\n", encoding="latin-1", **options).column("v") == [b"\x81\xff"]


def dms(content, name, **options):
    return read(content, name=f"db/t/{name}", preset="dms", **{"names": ("id", "v")} | options)


def test_dms_orders_a_full_load_then_changes_by_name_and_line():
    load = dms("1,NULL\n", "LOAD0000000A.csv")
    early = dms("I,1,a\n" * 9 + "D,1\n", "20250101-235959999.csv")
    late = dms('U,1,"NULL"\n', "20250102-000000000.csv")
    assert (load.rows, late.rows) == ([(1, None)], [(1, "NULL")])
    assert early.column("_loader_deleted") == [False] * 9 + [True]
    order = [key for result in (load, early, late) for key in result.column("_loader_sequence")]
    assert order == sorted(set(order))


@pytest.mark.parametrize("name", ["SEGMENT1_LOAD00000001.csv", "p_2025_LOAD0000000A.csv", "LOAD00001.csv"])
def test_dms_puts_a_parallel_load_before_all_changes(name):
    load, change = dms("I,1,a\n", name), dms("U,1,b\n", "20250101-000000000.csv")
    assert load.column("_loader_sequence") < change.column("_loader_sequence")


def test_dms_with_or_without_a_header_and_an_operation():
    table = pa.table({"Op": ["U"], "id": [1], "v": ["a"]})
    for content, name, options in [
        ("I,1,a\n", "LOAD00000001.csv", {}),
        ("1,a\n", "LOAD00000001.csv", {"names": ("Op", "id", "v")}),
        ("U,1,a\n", "2025.csv", {"names": ("Op", "id", "v")}),
        ("Op,id,v\nU,1,a\n", "2025.csv", {"names": None}),
        ("id,v\n1,a\n", "LOAD00000001.csv", {"names": None, "key": ("id",)}),
        ("id,v\n1,a\n", "LOAD00000001.csv", {"names": None, "key": ("id",), "positions": ("id",)}),
        (written(lambda out: pq.write_table(table, out)), "2025.parquet", {}),
    ]:
        result = dms(content, name, **options)
        assert (result.names, result.rows) == (["id", "v"], [(1, "a")])
    assert dms("X,1,a\n", "2025.csv", max_bad_rows=1).bad[0].line == 1


def lines(*events):
    return "".join(json.dumps(event) + "\n" for event in events)


def test_datastream_orders_alike_with_and_without_sort_keys():
    def event(position, keys=None, **more):
        metadata = {"log_file": "bin.9", "log_position": position, "is_deleted": False} | more
        start = {"source_timestamp": "2025-01-01T00:00:00", "payload": {"id": 1}, "source_metadata": metadata}
        return start | ({"sort_keys": keys} if keys else {})

    events = [
        event(0) | {"read_method": "mysql-backfill-incremental", "source_timestamp": "2026-01-01T00:00:00Z"},
        event(9),
        event(10, [1735689600000, "bin.9", 10]),
        event(11, change_type="UPDATE-DELETE"),
        event(11, change_type="UPDATE-INSERT"),
        event(1, log_file="bin.10"),
    ]
    result = read(lines(*events), preset="datastream")
    assert result.column("_loader_sequence") == sorted(set(result.column("_loader_sequence")))
    assert result.column("_loader_deleted") == [False, False, False, True, False, False]
    assert result.column("_loader_changed_at")[1] == datetime(2025, 1, 1, tzinfo=UTC)
    assert refusal('{"id":1}', preset="datastream").code == "wrong_format"


def debezium(op, row, lsn=1):
    side = "before" if op == "d" else "after"
    return {"op": op, "before": None, "after": None, side: row, "source": {"ts_ms": 1000, "lsn": lsn}}


def test_debezium_reads_types_from_the_schema():
    fields = [
        {"field": "day", "name": "io.debezium.time.Date"},
        {"field": "at", "name": "io.debezium.time.MicroTimestamp"},
        {"field": "t", "name": "io.debezium.time.MicroTime"},
        {"field": "n", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
        {"field": "m", "name": "io.debezium.data.VariableScaleDecimal"},
    ]
    row = {"day": 19723, "at": 1, "t": 60_000_000, "n": "/4M=", "m": {"scale": 1, "value": "Dw=="}}
    wrapped = {"schema": {"fields": [{"field": "after", "fields": fields}]}, "payload": debezium("c", row)}
    result = read(lines(wrapped, {"schema": None, "payload": None}), preset="debezium")
    assert result.rows == [(date(2024, 1, 1), "1970-01-01T00:00:00.000001", "00:01:00", D("-1.25"), D("1.5"))]


def test_debezium_never_stores_its_placeholder_and_orders_by_position():
    columns = {"id": "INT64", "Big_Text": Field("Big_Text", "STRING", "REQUIRED")}
    events = [
        debezium("r", {"id": 1, "big text": "x"}, 50),
        debezium("u", {"id": 1, "big text": "__debezium_unavailable_value"}, 9),
        debezium("d", {"id": 1}, 10),
    ]
    result = read(lines(*events), columns, preset="debezium")
    assert result.rows == [(1, "x"), (1, None), (1, None)]
    assert result.column("_loader_unchanged") == [[], ["Big_Text"], []]
    assert result.column("_loader_sequence") == sorted(set(result.column("_loader_sequence")))


def test_oracle_s_xstream_orders_the_changes_of_one_scn_by_their_own_position():
    sources = (
        {"ts_ms": 1000, "scn": "7", "ssn": 0, "lcr_position": it} for it in ("009f01", "00a001", "010000")
    )
    result = read(lines(*(debezium("u", {"id": 1}) | {"source": it} for it in sources)), preset="debezium")
    assert result.column("_loader_sequence") == sorted(set(result.column("_loader_sequence")))


def test_debezium_does_not_guess_a_scale():
    assert "NUMERIC(precision, scale)" in str(
        refusal(lines(debezium("c", {"n": "B88="})), {"n": "NUMERIC"}, preset="debezium")
    )


def decimals(*texts):
    return lines(*(debezium("c", {"n": text}) for text in texts))


MONEY = {"n": Field("n", "NUMERIC", precision=12, scale=2)}


@pytest.mark.parametrize(
    ("texts", "mode", "values"),
    [
        (["2500", "19.99"], None, ["2500", "19.99"]),
        (["2500", "250", "-1000"], None, ["2500", "250", "-1000"]),
        (["2500", "B88="], None, ["-23845.88", "19.99"]),
        (["12345678"], None, ["12345678"]),  # as base64, it has too many digits for the column
        (["2500"], "string", ["2500"]),
        (["2500"], "precise", ["-23845.88"]),
    ],
)
def test_debezium_tells_text_from_base64_by_the_column(texts, mode, values):
    result = read(decimals(*texts), MONEY, preset="debezium", decimal_handling=mode)
    assert result.column("n") == list(map(D, values))


@pytest.mark.parametrize("texts", [["2500"], ["2500", "19.99", "B88="]])
def test_debezium_does_not_guess_between_text_and_base64(texts):
    assert "`read.decimal_handling`" in str(refusal(decimals(*texts), MONEY, preset="debezium"))


def test_the_setting_keeps_a_stray_word_from_making_base64_of_a_column():
    error = refusal(decimals("2500", "none"), MONEY, preset="debezium", decimal_handling="string")
    assert (error.code, "line 2" in str(error)) == ("bad_rows", True)


def test_a_debezium_truncate_holds_the_file():
    error = refusal(lines(debezium("c", {"id": 1}), debezium("t", None)), preset="debezium")
    assert (type(error), error.code) == (Held, "truncate")
    assert "line 2" in str(error)


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


def in_avro(types, values):
    source = record("Source", ts_ms="long", lsn="long")
    schema = record("Envelope", op="string", after=record("Value", **types), source=source)
    return written(lambda out: fastavro.writer(out, schema, [debezium("u", values)]))


def connect(kind, name):
    return {"type": kind, "connect.name": f"io.debezium.time.{name}"}


def test_debezium_in_avro_goes_by_the_schema():
    types = {
        "day": connect("int", "Date"),
        "at": connect("long", "MicroTimestamp"),
        "t": connect("int", "Time"),
    }
    types |= {"n": record("VariableScaleDecimal", scale="int", value="bytes"), "text": "string"}
    values = {"day": 19723, "at": 1, "t": 60_000, "n": {"scale": 1, "value": b"2500"}, "text": "2500"}
    columns = {"at": "DATETIME", "t": "TIME", "text": Field("text", "NUMERIC", precision=12, scale=2)}
    result = read(in_avro(types, values), columns, preset="debezium")
    assert [result.column(name) for name in values] == [
        [date(2024, 1, 1)],
        ["1970-01-01 00:00:00.000001"],
        ["00:01:00"],
        [D("84234654.4")],
        [2500],
    ]
    assert refusal(in_avro(types, values | {"t": 90_000_000}), columns, preset="debezium").code == "bad_rows"


def test_debezium_knows_its_placeholder_in_each_kind_of_array():
    marker = b"__debezium_unavailable_value"
    values = {"uuids": ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"], "ints": list(marker), "blobs": [marker]}
    kinds = {"uuids": "string", "ints": "int", "blobs": "bytes"}
    avro = in_avro({name: {"type": "array", "items": kind} for name, kind in kinds.items()}, values)
    text = lines(debezium("u", values | {"blobs": ["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="]}))
    columns = {name: Field(name, "STRING", "REPEATED") for name in values}
    for content in (avro, text):
        assert read(content, columns, preset="debezium").column("_loader_unchanged") == [sorted(values)]


def test_debezium_knows_its_placeholder_for_a_shape():
    shape = {"wkb": "AQEAACDmEAAAAAAA/IPXl8EAAAD8g9eXwQ==", "srid": 4326}
    result = read(lines(debezium("u", {"id": 1, "area": shape})), preset="debezium")
    assert result.column("_loader_unchanged") == [["area"]]


def test_debezium_in_avro():
    row = record(
        "Value", id="long", n={"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}
    )
    source = record("Source", ts_ms="long", lsn="long")
    schema = record("Envelope", op="string", before=["null", row], after=["null", "Value"], source=source)
    events = [debezium("c", {"id": 1, "n": D("1.25")}), debezium("d", {"id": 2, "n": D("0.00")})]
    result = read(written(lambda out: fastavro.writer(out, schema, events)), preset="debezium")
    assert (result.rows, result.column("_loader_deleted")) == ([(1, D("1.25")), (2, 0)], [False, True])


def test_debezium_keeps_every_digit_of_a_time_for_text():
    names = {"at": "NanoTimestamp", "span": "MicroTime"}
    fields = [{"field": field, "name": f"io.debezium.time.{name}"} for field, name in names.items()]
    payload = debezium("c", {"at": -100, "span": -90_000_000_000})
    text = lines({"schema": {"fields": [{"field": "after", "fields": fields}]}, "payload": payload})
    as_text = read(text, dict.fromkeys(names, "STRING"), preset="debezium")
    assert as_text.rows == [("1969-12-31T23:59:59.999999900", "-25:00:00")]
    assert "is not a time of day" in str(refusal(text, {"span": "TIME"}, preset="debezium"))


def test_debezium_in_avro_takes_no_bytes_for_a_number_and_no_nan_for_text():
    def record(name, **types):
        return {
            "type": "record",
            "name": name,
            "fields": [{"name": k, "type": it} for k, it in types.items()],
        }

    source, after = record("s", ts_ms="long", lsn="long"), record("a", b="bytes", f="double")
    schema = record("e", op="string", source=source, after=after)
    event = debezium("c", {"b": b"\xd7m\xf8", "f": float("nan")})  # As base64, the bytes are 1234.
    data = written(lambda out: fastavro.writer(out, schema, [event]))
    assert read(data, preset="debezium").types == {"b": "STRING", "f": "FLOAT64"}
