"""Rules of BigQuery that replays must keep, although the embedded warehouse would let them pass."""

import re
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from hashlib import md5

import pytest

from loader.adapters.embedded.warehouse import DuckWarehouse
from loader.app.loading import Loading
from loader.model.columns.traits import traits_from_json
from loader.model.errors import ServiceError
from loader.model.values import Counts, Field, StreamingBuffer, TableRef
from loader.planning.ledger.width import characters_for
from loader.replay.requests import Erase, Migrate
from loader.replay.swap import preparing
from tests.replay.test_any_sequence import TABLE
from tests.replay.test_stories import UPSERT, analyze_queries, config_of
from tests.support.column_rules import TAG
from tests.support.project import FIRST_DROP, Project

REF = TableRef.parse(TABLE)


@pytest.fixture
def adopted(tmp_path):
    with closing(Project(tmp_path, config_of(UPSERT | {"since": "1970-01-01"}))) as project:
        project.rows(f"CREATE TABLE {TABLE} AS SELECT 1 AS id, 'adopted' AS v")
        yield project


def inspector(project):
    return Loading(project.invocation()).inspector(REF)


def on_clone(monkeypatch, rewrite):
    start_query = DuckWarehouse.start_query

    def start(warehouse, job_id, sql, **options):
        start_query(warehouse, job_id, rewrite(sql) if " CLONE " in sql else sql, **options)

    monkeypatch.setattr(DuckWarehouse, "start_query", start)


def stream_all_rows(monkeypatch):
    """Plays a table whose rows are all in the streaming buffer, which a clone leaves out."""
    describe = DuckWarehouse.table

    def table(warehouse, ref):
        info = describe(warehouse, ref)
        return replace(info, streaming_buffer=StreamingBuffer(FIRST_DROP)) if ref == REF else info

    monkeypatch.setattr(DuckWarehouse, "table", table)
    on_clone(monkeypatch, lambda sql: re.sub("CLONE (.*)", r"AS SELECT * FROM \1 WHERE FALSE", sql))


def add_row_policy(monkeypatch):
    def refuse(sql):
        raise ServiceError("accessDenied", "Permission bigquery.rowAccessPolicies.create denied")

    on_clone(monkeypatch, refuse)


@pytest.mark.parametrize("spoil_clones", [stream_all_rows, add_row_policy])
def test_the_baseline_and_verify_have_every_row_where_a_clone_would_not(adopted, monkeypatch, spoil_clones):
    spoil_clones(monkeypatch)
    adopted.drop("1.csv", "id,v\n1,wrong\n")
    assert [it.state for it in adopted.run()] == ["loaded"]
    assert inspector(adopted).verify().by_others == Counts()
    assert adopted.undo(TABLE, "1.csv").state == "done"
    assert adopted.rows(f"SELECT * FROM {TABLE}") == [(1, "adopted")]


def test_no_baseline_is_taken_of_only_the_rows_that_a_policy_shows(adopted, monkeypatch):
    add_row_policy(monkeypatch)
    monkeypatch.setattr(DuckWarehouse, "hides_data", lambda *arguments: True)
    adopted.drop("1.csv", "id,v\n2,b\n")
    assert adopted.run() == [] and adopted.stops[TABLE].code == "hidden_data"
    monkeypatch.setattr(DuckWarehouse, "hides_data", lambda *arguments: False)
    assert [it.state for it in adopted.retry(TABLE)] == ["loaded"]


def test_a_baseline_that_a_query_has_copied_gets_the_policy_tags(adopted, monkeypatch):
    table = adopted.warehouse.table(REF)
    tagged = traits_from_json(table.spec.fields[1], {"policyTags": TAG})
    adopted.warehouse.set_fields(table, (table.spec.fields[0], tagged))
    add_row_policy(monkeypatch)
    adopted.drop("1.csv", "id,v\n2,b\n")
    adopted.run()
    baseline = adopted.warehouse.table(adopted.head(TABLE).memory.ledger.baseline)
    assert [it.access_rules for it in baseline.spec.fields] == [(), tagged.access_rules]


def test_erasure_and_blame_pass_the_analyzer(adopted, monkeypatch):
    adopted.drop("1.csv", "id,v\n2,gone\n")
    adopted.run()
    analyze_queries(monkeypatch)
    assert adopted.restate(TABLE, Erase({"v": "gone"})).state == "done"
    adopted.drop("2.csv", "id,v\n2,back\n3,c\n")
    adopted.run()
    assert adopted.rows(f"SELECT id FROM {TABLE} ORDER BY id") == [(1,), (3,)]
    assert len(inspector(adopted).blame({"id": "3"})) == 1


def test_verify_does_not_blame_others_for_expired_partitions(tmp_path):
    today = datetime.now(UTC).date()
    with closing(Project(tmp_path, config_of({"mode": "append", "since": "1970-01-01"}))) as project:
        expiry = "OPTIONS (partition_expiration_days = 30)"
        project.rows(f"CREATE TABLE {TABLE} (id INT64, day DATE) PARTITION BY day {expiry}")
        project.drop("1.csv", f"id,day\n1,{today - timedelta(days=40)}\n2,{today}\n3,\n")
        project.run()
        assert [it.state for it in project.retry("1.csv", force=True)] == ["loaded"]
        project.rows(f"DELETE FROM {TABLE} WHERE TRUE")  # BigQuery would have deleted the first row.
        assert inspector(project).verify().by_others == Counts(deleted=2)


@pytest.mark.parametrize(
    ("mode", "kind", "cell"),
    [(UPSERT, "INT64", "1"), ({"mode": "append"}, "FLOAT64", "1.5e300")],
    ids=["cells", "rows"],
)
def test_a_migration_stays_within_the_limits_of_a_statement(tmp_path, monkeypatch, mode, kind, cell):
    """A wide table is slow to load, so the statements of two narrow ones show what each column adds."""
    monkeypatch.setattr(preparing, "_LONGEST_STATEMENT", 0)
    start_query, sent = DuckWarehouse.start_query, {}

    def start(warehouse, job_id, sql, **options):
        sent.setdefault(width, []).append(sql)
        start_query(warehouse, job_id, sql, **options)

    monkeypatch.setattr(DuckWarehouse, "start_query", start)
    for width in (1, 2):
        names = [f"customer_column_{it:04}" for it in range(width)]
        with closing(Project(tmp_path / str(width), config_of(mode))) as project:
            project.drop("1.csv", f"id,v,{','.join(names)}\n1,a,{','.join([cell] * width)}\n")
            project.run()
            project.configure(config_of(mode | {"columns": {"v": {"expr": "TO_HEX(MD5($input.v))"}}}))
            assert project.restate(TABLE, Migrate()).state == "done"
            assert project.rows(f"SELECT v FROM {TABLE}") == [(md5(b"a").hexdigest(),)]
    growth = max(len(wide) - len(narrow) for narrow, wide in zip(sent[1], sent[2], strict=True))
    assert 0.8 < growth / characters_for(Field(names[0], kind)) <= 1
    assert max(len(re.findall("(FROM|JOIN) `", sql)) for sql in sent[2]) <= 8


def test_a_migration_shows_the_rows_on_which_it_conflicts(adopted):
    adopted.drop("1.csv", "id,v\n2,b\n")
    adopted.run()
    adopted.rows(f"UPDATE {TABLE} SET v = 'theirs' WHERE id = 2")
    adopted.configure(config_of(UPSERT | {"since": "1970-01-01", "where": "$input.id != 2"}))
    assert adopted.restate(TABLE, Migrate()).objections[0].endswith("such as: id=2, v=theirs.")


def test_blame_reads_every_recorded_row_of_a_key(adopted):
    rows = 100_010
    adopted.drop("1.csv", "id,v\n" + "2,b\n" * (rows - 1) + "2,last\n")
    adopted.run()
    [found] = inspector(adopted).blame({"id": "2"})
    assert (found.values[1].line, len(found.entries)) == (rows + 1, rows)


def test_a_table_whose_long_names_no_migration_could_spell_is_held_at_its_first_load(tmp_path):
    names = [f"{'c' * 250}{number}" for number in range(130)]
    with closing(Project(tmp_path, config_of(UPSERT))) as project:
        project.drop("1.csv", f"id,{','.join(names)}\n1{',1' * len(names)}\n")
        assert project.run() == [] and project.stops[TABLE].code == "too_many_columns"
