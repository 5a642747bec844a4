"""DML and DDL in, rows or BigQuery's refusal out."""

import re
from datetime import date
from decimal import Decimal
from uuid import uuid4

import pytest

from loader.adapters.embedded.database.engine import Engine
from loader.model.errors import ServiceError
from loader.model.sql.statements import ONE_MATCH
from loader.model.values import Counts, Field, Partitioning, TableRef, TableSpec

T = TableRef("d", "t")


def job(warehouse, sql, **options):
    job_id = uuid4().hex
    warehouse.start_query(job_id, sql, **options)
    return warehouse.job(job_id)


@pytest.fixture
def pairs(run):
    run("CREATE TABLE d.t (id INT64, v STRING)", "INSERT d.t VALUES (1, 'a'), (2, 'b')")
    run("CREATE TABLE d.s (id INT64, v STRING)", "INSERT d.s VALUES (1, 'x'), (1, 'y'), (3, 'z')")


@pytest.mark.parametrize(
    ("clauses", "counts", "rows"),
    [
        ("WHEN MATCHED THEN DELETE", Counts(deleted=1), [(2, "b")]),
        ("WHEN MATCHED AND s.v = 'y' THEN UPDATE SET t.v = s.v", Counts(updated=1), [(1, "y"), (2, "b")]),
        ("WHEN NOT MATCHED THEN INSERT ROW", Counts(inserted=1), [(1, "a"), (2, "b"), (3, "z")]),
        (
            "WHEN NOT MATCHED THEN INSERT (v) VALUES (v)",
            Counts(inserted=1),
            [(None, "z"), (1, "a"), (2, "b")],
        ),
        (
            "WHEN MATCHED AND s.v = 'x' THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT ROW",
            Counts(inserted=1, updated=1),
            [(1, "x"), (2, "b"), (3, "z")],
        ),
        ("WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = v || '!'", Counts(updated=1), [(1, "a"), (2, "b!")]),
        (
            "WHEN MATCHED THEN DELETE WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = NULL",
            Counts(updated=1, deleted=1),
            [(2, None)],
        ),
    ],
)
@pytest.mark.parametrize("large_from", [1, 100])
def test_merge(warehouse, run, pairs, monkeypatch, large_from, clauses, counts, rows):
    monkeypatch.setattr("loader.adapters.embedded.database.dml.LARGE_ROWS", large_from)
    done = job(warehouse, f"MERGE d.t AS t USING d.s AS s ON t.id = s.id {clauses}")
    assert (done.failure, done.counts) == (None, counts)
    assert run("SELECT * FROM d.t ORDER BY id") == rows


@pytest.mark.parametrize(
    "sql",
    [
        "MERGE d.t USING d.s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = s.v",
        "MERGE d.t USING d.s ON t.id = s.id "
        "WHEN MATCHED AND s.v = 'x' THEN DELETE WHEN MATCHED THEN UPDATE SET v = ''",
        f"MERGE d.t USING d.s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = s.v {ONE_MATCH}",
        "UPDATE d.t AS a SET v = b.v FROM d.s AS b WHERE a.id = b.id",
        "UPDATE d.t AS a SET v = b.v FROM d.s AS b JOIN d.s AS c ON b.v = c.v WHERE a.id = c.id",
    ],
)
def test_several_matches_are_refused(run, pairs, sql):
    with pytest.raises(ServiceError, match="must match at most one source row"):
        run(sql)
    assert run("SELECT * FROM d.t ORDER BY id") == [(1, "a"), (2, "b")]


def test_counts_hold_across_many_chunks_of_rows(warehouse, run):
    numbers = "SELECT id FROM UNNEST(GENERATE_ARRAY({}, {})) AS id"
    run(f"CREATE TABLE d.t AS SELECT id, [id] AS l FROM ({numbers.format(1, 20_000)})")
    done = job(
        warehouse,
        f"""MERGE d.t AS t USING ({numbers.format(5001, 27_000)}) AS s ON t.id = s.id
        WHEN MATCHED AND MOD(s.id, 3) = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET l = [0]
        WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)
        WHEN NOT MATCHED BY SOURCE AND t.id <= 10 THEN DELETE""",
    )
    assert done.counts == Counts(inserted=7000, updated=10_000, deleted=5010)


def test_a_named_query_has_one_value_however_often_it_is_read(run, pairs):
    named = "WITH a AS (SELECT GENERATE_UUID() AS u FROM d.t), b AS (SELECT u FROM a)"
    assert run(f"{named} SELECT COUNT(*) FROM a JOIN b USING (u) JOIN b AS c USING (u)") == [(2,)]


def test_names_that_duckdb_uses_itself_are_plain_names(warehouse, run):
    run('CREATE TABLE temp.`it\'s "x"` (rowid INT64, `order` STRING, `a b` STRING)')
    run("INSERT temp.`it's \"x\"` VALUES (1, 'a', ''), (1, 'b', '')")
    done = job(
        warehouse,
        """MERGE `home.temp.it's "x"` AS temp USING (SELECT 'a' AS `order` UNION ALL SELECT 'b') AS main
        ON temp.`order` = main.`order` WHEN MATCHED THEN UPDATE SET `a b` = '?'""",
    )
    assert (done.failure, done.counts) == (None, Counts(updated=2))


def test_projects_are_kept_apart_and_names_keep_their_case(run):
    run("CREATE TABLE d.t AS SELECT 1 AS n", "CREATE TABLE `example.com:other`.d.t AS SELECT 2 AS n")
    assert run("SELECT a.n, b.n FROM home.d.t AS a, `example.com:other.d.t` AS b") == [(1, 2)]
    with pytest.raises(ServiceError, match=r"Not found: Table home:d\.T"):
        run("SELECT * FROM d.T")
    with pytest.raises(ServiceError, match="differ only in letter case"):
        run("CREATE TABLE d.T (n INT64)")


@pytest.mark.parametrize(
    ("declared", "value", "stored"),
    [
        ("ARRAY<INT64>", "NULL", []),
        ("STRUCT<l ARRAY<INT64>>", "STRUCT(NULL AS l)", {"l": []}),
        ("STRUCT<a INT64, b INT64>", "STRUCT(1 AS b, 2 AS a)", {"a": 1, "b": 2}),
        ("STRUCT<a INT64 NOT NULL>", "NULL", None),
        ("NUMERIC", "0.1", Decimal("0.1")),
        ("NUMERIC(3, 1)", "NUMERIC '1.25'", Decimal("1.3")),
        ("BIGNUMERIC(50, 30)", "BIGNUMERIC '1.00000000000000000001'", Decimal("1.00000000000000000001")),
        ("FLOAT64", "1", 1.0),
        ("STRING(2)", "'éé'", "éé"),
        ("DATE", "'2025-01-02'", date(2025, 1, 2)),
        ("INT64 DEFAULT 40 + 2", "DEFAULT", 42),
    ],
)
@pytest.mark.parametrize("form", ["INSERT d.t (c) VALUES ({})", "UPDATE d.t SET c = {} WHERE TRUE"])
def test_a_value_is_stored_as_bigquery_would(run, form, declared, value, stored):
    run(f"CREATE TABLE d.t (id INT64, c {declared})", *(["INSERT d.t (id) VALUES (1)"] * ("UPDATE" in form)))
    assert run(form.format(value), "SELECT c, TO_JSON_STRING(c) LIKE '%:null%' FROM d.t") == [(stored, False)]


@pytest.mark.parametrize(
    ("declared", "value", "message"),
    [
        ("INT64", "1.5", "cannot be assigned to c, which has type INT64"),
        ("INT64", "NUMERIC '1.5'", "has type INT64"),
        ("NUMERIC", "CAST(1 AS FLOAT64)", "has type NUMERIC"),
        ("NUMERIC", "BIGNUMERIC '0.0000000001'", "has type NUMERIC"),
        ("STRING", "1", "has type STRING"),
        ("DATE", "TIMESTAMP '2025-01-01 12:00:00'", "has type DATE"),
        ("DATE", "DATE '9999-12-31' + 1", "outside the years 1 to 9999"),
        ("INT64 NOT NULL", "NULL", "Required field c cannot be null"),
        ("ARRAY<STRUCT<a INT64 NOT NULL>>", "[STRUCT(NULL AS a)]", "Required field c.a cannot be null"),
        ("ARRAY<INT64>", "[1, NULL]", "Array cannot have a null element"),
        ("STRING(2)", "'abc'", "has maximum length 2 but got a value with length 3"),
        ("NUMERIC(3, 1)", "NUMERIC '99.95'", "cannot hold 99.95"),
    ],
)
def test_a_value_that_bigquery_would_refuse_is_refused(run, declared, value, message):
    run(f"CREATE TABLE d.t (c {declared})")
    for sql in (
        f"INSERT d.t SELECT {value}",
        f"MERGE d.t USING (SELECT 1) ON FALSE WHEN NOT MATCHED THEN INSERT (c) VALUES ({value})",
    ):
        with pytest.raises(ServiceError, match=re.escape(message)):
            run(sql)


def test_a_merge_that_replaces_all_rows_does_not_try_every_pair(run, pairs, monkeypatch):
    plans, execute = [], Engine.execute

    def explaining(engine, sql):
        if sql.startswith("MERGE"):
            plans.append(execute(engine, f"EXPLAIN (FORMAT JSON) {sql}")[0][1])
        return execute(engine, sql)

    monkeypatch.setattr(Engine, "execute", explaining)
    clauses = "WHEN NOT MATCHED THEN INSERT ROW WHEN NOT MATCHED BY SOURCE THEN DELETE"
    run(f"MERGE d.t AS t USING (SELECT * FROM d.s) AS s ON FALSE {clauses}")
    assert [re.findall(r"\w+_JOIN|CROSS_PRODUCT", it) for it in plans] == [["HASH_JOIN"]]
    assert run("SELECT v FROM d.t ORDER BY v") == [("x",), ("y",), ("z",)]


def test_a_column_that_is_left_out_gets_its_default(run):
    run("CREATE TABLE d.t (id INT64, v STRING DEFAULT 'it\\'s', l ARRAY<DATE>)", "INSERT d.t (id) SELECT 1")
    run("ALTER TABLE d.t ADD COLUMN m ARRAY<INT64>")
    assert run("SELECT v, ARRAY_LENGTH(l), ARRAY_LENGTH(m) FROM d.t") == [("it's", 0, 0)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("INSERT d.t SELECT 1", "wrong column count"),
        ("INSERT d.t SELECT *, 1 FROM d.s", "column"),
        ("MERGE d.t USING (SELECT 1, 'a', 2) ON FALSE WHEN NOT MATCHED THEN INSERT ROW", "column"),
        ("DELETE FROM d.t", "must have a WHERE clause"),
        ("SELECT * FROM t", "must be qualified with a dataset"),
        ("SELECT * FROM read_csv('secret.csv')", "does not support"),
        ("SELECT 1; SELECT 2", "one statement at a time"),
        ("COPY d.t TO 'out.csv'", "does not support"),
        ("CREATE TABLE d.u AS SELECT 1", "columns must be named"),
        ("CREATE VIEW d.v AS SELECT 1", "does not support CREATE VIEW"),
        ("CREATE TABLE d.t (id INT64)", "Already Exists"),
        ("CREATE TABLE d.u (f FLOAT64) CLUSTER BY f", "clustering"),
        ("CREATE TABLE d.u (s STRING) PARTITION BY s", "partitioning"),
        ("ALTER TABLE d.t ALTER COLUMN id SET DATA TYPE STRING", "is assignable to the new type"),
        ("", "Syntax error"),
        ("SELECT hash FROM (SELECT id AS `hash` FROM d.t)", "Unexpected keyword HASH"),
        ("SELECT id AS new FROM d.t", "Unexpected keyword NEW"),
    ],
)
def test_a_wrong_statement_says_why(run, pairs, sql, message):
    with pytest.raises(ServiceError, match=message):
        run(sql)


def test_create_table_keeps_the_definition(warehouse, run):
    run(
        """CREATE TABLE d.t (id INT64 NOT NULL, at_time TIMESTAMP OPTIONS (description = 'when'),
        r RANGE<DATE>)
        PARTITION BY TIMESTAMP_TRUNC(at_time, HOUR) CLUSTER BY id
        OPTIONS (require_partition_filter = TRUE)""",
        "CREATE TABLE d.u (id INT64) PARTITION BY RANGE_BUCKET(id, GENERATE_ARRAY(-10, 100, 5))",
    )
    fields = (
        Field("id", "INT64", "REQUIRED"),
        Field("at_time", "TIMESTAMP", description="when"),
        Field("r", "RANGE", range_of="DATE"),
    )
    assert warehouse.table(T).spec == TableSpec(
        T, fields, Partitioning("at_time", "HOUR", None, True), ("id",)
    )
    assert warehouse.table(TableRef("d", "u")).spec.partitioning == Partitioning("id", None, (-10, 100, 5))


def test_a_table_is_replaced_from_itself_emptied_and_dropped(warehouse, run, pairs):
    assert run("CREATE OR REPLACE TABLE d.t AS SELECT MAX(v) AS top FROM d.t", "SELECT * FROM d.t") == [
        ("b",)
    ]
    assert run("TRUNCATE TABLE d.t", "SELECT * FROM d.t") == []
    run("DROP TABLE d.t", "DROP TABLE IF EXISTS d.t")
    assert warehouse.table(T) is None


def test_columns_widen_together_or_not_at_all(warehouse, run):
    run("CREATE TABLE d.t (a INT64 NOT NULL, b INT64)", "INSERT d.t VALUES (1, 9223372036854775807)")
    before = warehouse.table(T)
    widen = "ALTER TABLE d.t ALTER COLUMN a SET DATA TYPE FLOAT64, ALTER COLUMN b SET DATA TYPE "
    with pytest.raises(ServiceError, match="embedded warehouse cannot hold"):
        run(widen + "BIGNUMERIC")
    assert warehouse.table(T) == before
    assert run(widen + "NUMERIC", "SELECT * FROM d.t") == [(1.0, Decimal(2**63 - 1))]
    assert warehouse.table(T).spec.fields == (Field("a", "FLOAT64", "REQUIRED"), Field("b", "NUMERIC"))
    assert warehouse.table(T).etag != before.etag


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ((Field("id", "INT64"),), "Field v is missing in new schema"),
        ((Field("id", "NUMERIC"), Field("v", "STRING")), "has changed type from INT64 to NUMERIC"),
        ((Field("id", "INT64", "REQUIRED"), Field("v", "STRING")), "has changed mode"),
    ],
)
def test_a_patch_only_adds_and_relaxes(warehouse, pairs, fields, message):
    with pytest.raises(ServiceError, match=message):
        warehouse.set_fields(warehouse.table(T), fields)


@pytest.fixture
def daily(run):
    run(
        "CREATE TABLE d.t (day DATE, v STRING) PARTITION BY day OPTIONS (require_partition_filter = TRUE)",
        "INSERT d.t VALUES ('2025-01-01', 'abc'), ('2025-01-02', 'é'), (NULL, NULL)",
    )


@pytest.mark.parametrize(
    ("sql", "size"),
    [
        ("SELECT * FROM d.t WHERE day = '2025-01-01'", 8 + 5),
        ("SELECT COUNT(*) FROM d.t AS a WHERE a.day IS NULL OR a.day IS NOT NULL", 16),
        ("SELECT v FROM (SELECT * FROM d.t) AS a WHERE a.day > DATE '2025-01-01' AND v <> ''", 8 + 4),
        ("MERGE d.t AS a USING (SELECT 1) ON a.day IN ('2025-01-02') WHEN MATCHED THEN DELETE", 8 + 4),
        ("INSERT d.t (v) VALUES ('x')", 0),
    ],
)
def test_bytes_are_those_of_the_columns_and_partitions_read(warehouse, daily, sql, size):
    assert warehouse.dry_run(sql) == size


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM d.t",
        "SELECT * FROM d.t WHERE day = '2025-01-01' OR v = 'a'",
        "SELECT * FROM d.t WHERE day IN (SELECT CURRENT_DATE())",
        "MERGE d.t AS a USING (SELECT CURRENT_DATE() AS day) AS b ON a.day = b.day WHEN MATCHED THEN DELETE",
    ],
)
def test_a_required_partition_filter_must_be_constant(run, daily, sql):
    with pytest.raises(ServiceError, match=r"without a filter over column\(s\) 'day'"):
        run(sql)


def test_a_required_partition_filter_may_stand_outside_a_with_query(run, daily):
    assert run("WITH x AS (SELECT * FROM d.t) SELECT * FROM x WHERE day = '1999-01-01'") == []
    with pytest.raises(ServiceError, match="without a filter"):
        run("WITH x AS (SELECT * FROM d.t) SELECT a.v FROM x AS a, x AS b WHERE a.day = '1999-01-01'")


def test_the_byte_cap_counts_the_minimum_for_each_table(warehouse, run, pairs):
    sql = "DELETE FROM d.t WHERE id IN (SELECT id FROM d.s)"
    failure = job(warehouse, sql, max_bytes_billed=20 * 2**20 - 1).failure
    assert failure.reason == "bytesBilledLimitExceeded"
    assert failure.message.endswith("20971520 or higher required.")
    assert job(warehouse, sql, max_bytes_billed=20 * 2**20).counts == Counts(deleted=1)


def test_a_dry_run_of_ddl_leaves_no_trace(warehouse):
    warehouse.dry_run("CREATE TABLE d.t (id INT64)")
    assert warehouse.table(T) is None


def test_a_script_sums_its_counts_and_is_all_or_nothing(warehouse, run, pairs):
    warehouse.start_query(
        "1", "INSERT d.t VALUES (3, ';'); /* ; */ DELETE d.t WHERE id < 3; INSERT d.t VALUES (4, '')"
    )
    assert warehouse.job("1").counts == Counts(inserted=2, deleted=2)
    warehouse.start_query("2", "DROP TABLE d.t; CREATE TABLE d.t CLONE d.missing")
    assert warehouse.job("2").failure.reason == "notFound"
    assert run("SELECT * FROM d.t ORDER BY id") == [(3, ";"), (4, "")]
