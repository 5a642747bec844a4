"""What it takes to build a table beside another, and to put it in the other's place."""

from dataclasses import replace

import pytest

from loader.model.errors import ServiceError
from loader.model.sql.comparing import groupable
from loader.model.sql.defining import create_as
from loader.model.sql.quoting import cast, string_literal
from loader.model.values import Counts, Field, Partitioning, TableExtras, TableSpec
from tests.adapters.contracts.dataset import FIELDS, STAGED
from tests.support.analyzer import analyze

AWKWARD = 'it\'s "a" `b`; \\ é\n\t-- c'
OPTIONS = {
    "description": string_literal(AWKWARD),
    "friendly_name": "'Prices'",
    "labels": "[('cost', ''), ('team', 'finance')]",
    "expiration_timestamp": "TIMESTAMP '2099-01-02 03:04:05+00:00'",
}
TIMES = (Field("id", "INT64"), Field("day", "DATE"), Field("civil", "DATETIME"), Field("at", "TIMESTAMP"))
PARTITIONINGS = [
    Partitioning("day", "DAY", require_filter=True),
    Partitioning("day", "MONTH"),
    Partitioning("civil", "HOUR"),
    Partitioning("civil", "DAY"),
    Partitioning("at", "DAY"),
    Partitioning("at", "YEAR"),
    Partitioning("id", None, (-10, 100, 5)),
]


def replaced(d, spec, query, options=OPTIONS):
    """Returns the job's failure."""
    sql = create_as(spec, options, d.sql(query))
    analyze(sql, d.warehouse.table)
    return d.run(sql).failure


def test_a_table_is_replaced_from_itself_with_its_whole_definition(d):
    d.create(rows="(7, 'a')")
    members = (
        Field("a b", "STRING", "REQUIRED", max_length=3, description="inner"),
        Field("l", "DATE", "REPEATED", description="days"),
    )
    fields = (
        Field("id", "STRING", "REQUIRED", default="'none'", description=AWKWARD),
        Field("n", "NUMERIC", precision=9, scale=2),
        Field("whole", "NUMERIC", precision=9),
        Field("s", "STRUCT", "REPEATED", members),
        Field("r", "RANGE", range_of="DATE"),
    )
    spec = TableSpec(d.ref("t"), fields)
    query = f"""SELECT CONCAT('00', CAST(id AS STRING)), NUMERIC '1.5', NULL,
        [STRUCT(v AS `a b`, [DATE '2025-01-02'] AS l)], NULL FROM `{d.world.dataset}`.`t`"""
    assert replaced(d, spec, query) is None
    assert d.warehouse.table(spec.ref).spec == spec
    assert d.warehouse.extras(spec.ref) == TableExtras(OPTIONS, ())
    assert d.rows("SELECT id, n, whole, s[OFFSET(0)].`a b` FROM d.t") == [("007", 1.5, None, "a")]


def test_a_default_keeps_its_spelling_and_its_effect(d):
    d.world.unless_emulator("applies no defaults")
    fields = (FIELDS[0], Field("v", "STRING", default='"x"'), Field("day", "DATE", default="current_date()"))
    spec = TableSpec(d.ref("t"), fields)
    assert replaced(d, spec, "SELECT 1, 'a', NULL") is None
    assert d.warehouse.table(spec.ref).spec == spec
    d.run("INSERT INTO d.t (id) VALUES (2)")
    assert d.rows("SELECT v, day IS NULL FROM d.t ORDER BY id") == [("a", True), ("x", False)]


def test_every_partitioning_is_stated_again(d):
    for number, partitioning in enumerate(PARTITIONINGS):
        spec = TableSpec(d.ref(f"t{number}"), TIMES, partitioning, ("at", "id"))
        d.warehouse.create_table(spec)
        assert replaced(d, spec, f"SELECT {', '.join(cast('NULL', field) for field in TIMES)}", {}) is None
        assert d.warehouse.table(spec.ref).spec == spec
    with pytest.raises(ValueError, match="ingestion time"):
        create_as(replace(spec, partitioning=Partitioning(None)), {}, "SELECT 1")


def test_a_replacement_that_fails_leaves_the_table(d):
    spec = d.create(rows="(1, 'a')").spec
    for other in (
        replace(spec, clustering=("id",)),
        replace(spec, partitioning=Partitioning("id", None, (0, 9, 1))),
    ):
        assert "different partitioning spec" in replaced(d, other, "SELECT 2, 'b'").message
    assert "null" in replaced(d, spec, "SELECT NULL, 'b'").message.lower()
    assert (d.warehouse.table(spec.ref).spec, d.rows()) == (spec, [(1, "a")])
    assert d.warehouse.extras(spec.ref).options == {}


def test_a_replacement_keeps_to_the_limits(d):
    d.world.unless_emulator("checks neither lengths nor bytes billed")
    spec = d.create(rows="(1, 'long')").spec
    short = replace(spec, fields=(FIELDS[0], Field("v", "STRING", max_length=3)))
    assert "maximum length 3" in d.run(create_as(short, {}, "SELECT * FROM d.t")).failure.message
    sql = create_as(spec, {}, "SELECT * FROM d.t")
    assert d.run(sql, max_bytes_billed=1).failure.reason == "bytesBilledLimitExceeded"
    assert d.warehouse.dry_run(d.sql(sql)) == 14


def test_clustering_is_set_and_removed(d):
    spec = d.create(rows="(1, 'a')").spec
    for columns in (("v", "id"), ("id",), ()):
        d.warehouse.set_clustering(spec.ref, columns)
        assert d.warehouse.table(spec.ref).spec == replace(spec, clustering=columns)
    assert d.rows() == [(1, "a")]


def test_an_owner_is_set_and_changed_and_all_else_stays(d):
    table = d.create(rows="(1, 'a')")
    d.run("ALTER TABLE d.t SET OPTIONS (labels = [('a', 'b')])")
    for owner in ("one", "two"):
        d.warehouse.set_owner(table.spec.ref, owner)
        found = d.warehouse.table(table.spec.ref)
        assert (table.owner, found.owner, found.spec) == (None, owner, table.spec)
    assert "('a', 'b')" in d.warehouse.extras(table.spec.ref).options["labels"]


def test_options_are_set_and_removed(d):
    ref = d.create().spec.ref
    d.run("ALTER TABLE d.t SET OPTIONS (description = 'old', labels = [('a', 'b')], friendly_name = 'T')")
    d.run(f"ALTER TABLE d.t SET OPTIONS (expiration_timestamp = {OPTIONS['expiration_timestamp']})")
    changes = "description = 'new', friendly_name = NULL, expiration_timestamp = NULL"
    assert d.run(f"ALTER TABLE d.t SET OPTIONS ({changes})").failure is None
    assert d.warehouse.extras(ref) == TableExtras({"description": "'new'", "labels": "[('a', 'b')]"}, ())
    with pytest.raises(ServiceError) as raised:
        d.warehouse.extras(d.ref("missing"))
    assert raised.value.failure.reason == "notFound"


def test_a_clone_has_the_definition_and_rows_of_its_own(d):
    spec = TableSpec(d.ref("t"), FIELDS, Partitioning("id", None, (0, 9, 1)), ("v",))
    d.warehouse.create_table(spec)
    assert replaced(d, spec, "SELECT 1, 'a'") is None
    assert d.run("CREATE TABLE d.c CLONE d.t").failure is None
    assert d.warehouse.table(d.ref("c")).spec == replace(spec, ref=d.ref("c"))
    assert d.warehouse.extras(d.ref("c")).options == OPTIONS
    d.run("INSERT INTO d.c (id) VALUES (2)")
    assert d.run("CREATE TABLE d.t CLONE d.c").failure.reason == "duplicate"
    assert d.run("CREATE TABLE IF NOT EXISTS d.t CLONE d.c").failure is None
    assert d.run("CREATE OR REPLACE TABLE d.t CLONE d.missing").failure.reason == "notFound"
    assert d.rows() == [(1, "a")]
    d.world.clock.sleep(10)  # A table takes five updates in ten seconds.
    assert d.run("CREATE OR REPLACE TABLE d.t CLONE d.c").failure is None
    assert d.rows() == [(1, "a"), (2, None)]


def test_a_script_swaps_in_another_layout_once(d):
    d.create(rows="(1, 'a')")
    spec = TableSpec(d.ref("n"), STAGED, clustering=("id",))
    replaced(d, spec, "SELECT 2, 'b; c'")
    assert "different partitioning spec" in d.run("CREATE OR REPLACE TABLE d.t CLONE d.n").failure.message
    script = "DROP TABLE IF EXISTS d.t; CREATE TABLE d.t CLONE d.n;"
    job = d.run(script)
    d.run("INSERT INTO d.t (id) VALUES (3)")
    assert (job.failure, d.run(script, job.id)) == (None, job)
    assert d.warehouse.table(d.ref("t")).spec == replace(spec, ref=d.ref("t"))
    assert d.rows() == [(2, "b; c"), (3, None)]


def test_rows_are_told_apart_by_one_string(d):
    pairs = {
        "STRING": ("'a'", "'A'"),
        "BYTES": ("FROM_HEX('fe')", "FROM_HEX('ff')"),
        "INT64": ("9007199254740992", "9007199254740993"),
        "NUMERIC": ("NUMERIC '12345678901234567890.000000001'", "NUMERIC '12345678901234567890.000000002'"),
        "BIGNUMERIC": ("BIGNUMERIC '1234567890.00000000001'", "BIGNUMERIC '1234567890.00000000002'"),
        "FLOAT64": ("CAST('0.3' AS FLOAT64)", "CAST('0.30000000000000004' AS FLOAT64)"),
        "BOOL": ("TRUE", "FALSE"),
        "DATE": ("DATE '0001-01-01'", "DATE '9999-12-31'"),
        "TIME": ("TIME '03:04:05'", "TIME '03:04:05.000001'"),
        "DATETIME": ("DATETIME '2025-01-02 03:04:05'", "DATETIME '2025-01-02 03:04:05.000001'"),
        "TIMESTAMP": ("TIMESTAMP '2025-01-02 03:04:05+00'", "TIMESTAMP '2025-01-02 03:04:05.000001+00'"),
        "JSON": ("JSON '[1]'", "JSON 'null'"),
        "INTERVAL": ("INTERVAL 1 DAY", "INTERVAL 2 DAY"),
        "GEOGRAPHY": ("ST_GEOGFROMTEXT('POINT(1 2)')", "ST_GEOGFROMTEXT('POINT(1 3)')"),
    }
    values = {Field(f"a_{kind}", kind): pair for kind, pair in pairs.items()}
    values[Field("l", "INT64", "REPEATED")] = ("[1, 2]", "[2, 1]")
    values[Field("s", "STRUCT", fields=(Field("a", "INT64"),))] = ("STRUCT(1 AS a)", "STRUCT(2 AS a)")
    ranges = (f"RANGE(DATE '2025-01-01', DATE '2025-01-0{day}')" for day in (2, 3))
    values[Field("r", "RANGE", range_of="DATE")] = tuple(ranges)
    d.create(tuple(values))
    # Each row but the first differs from the first in one column, where it has another value or NULL.
    rows = [
        ", ".join(other if field == odd else pair[0] for field, pair in values.items())
        for odd, other in [(None, ""), *((f, v) for f, pair in values.items() for v in (pair[1], "NULL"))]
    ]
    assert d.run(f"INSERT INTO d.t VALUES ({'), ('.join([rows[0], *rows])})").failure is None
    members = (f"{groupable(f't.{field.name}', field)} AS c{number}" for number, field in enumerate(values))
    text = f"TO_JSON_STRING(STRUCT({', '.join(members)}))"
    merged = d.run(
        f"""MERGE d.t AS t USING (SELECT {text} AS whole FROM d.t AS t
        GROUP BY whole HAVING COUNT(*) = 1) AS s ON {text} = s.whole WHEN MATCHED THEN DELETE"""
    )
    assert (merged.failure, merged.counts) == (None, Counts(deleted=len(rows) - 1))
    assert d.rows("SELECT a_STRING FROM d.t") == [("a",), ("a",)]


def test_tables_are_compared_as_sets(d):
    d.create(rows="(1, 'a_'), (2, 'ab'), (2, 'ab'), (3, NULL)")
    assert d.rows(
        """SELECT COUNTIF(STARTS_WITH(v, 'a_')), COUNTIF(id IN (SELECT id FROM d.t WHERE v = 'ab')),
        MAX(LEAST(id, 2)), MIN(GREATEST(id, 2)), COUNT(GREATEST(v, 'a')) FROM d.t"""
    ) == [(1, 2, 2, 2, 3)]
    assert d.rows("SELECT * FROM d.t EXCEPT DISTINCT SELECT * FROM d.t WHERE id != 2") == [(2, "ab")]
    assert d.rows("SELECT COUNTIF(id > 0) FROM d.t WHERE FALSE") == [(0,)]
